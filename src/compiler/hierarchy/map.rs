//! The map from standardised coordinates to the model's, as IR. `interface::hierarchy` gives its formula and layouts.

use std::sync::Arc;

use rustc_hash::FxHashMap;

use super::Structure;
use super::links::Link;
use super::pool::UNKNOWN;
use crate::compiler::ir::*;
use crate::math::special::Special;

/// With precisions kept between these and locations finite, the map is a bijection wherever the model is.
const LEAST_PRECISION: f64 = 1e-150;
const MOST_PRECISION: f64 = 1e150;
/// A member that is more of its own scales than this from zero rounds to its location, where the density would be
/// flat for ever. Such points are rejected.
const RESOLUTION: f64 = 1e14;
/// The step, in scales, of the difference that gives a kernel's slope.
const STEP: f64 = 1e-3;

struct Emitter<'a> {
    structure: &'a Structure,
    new: &'a mut Builder,
    input: Buffer,
    point: Buffer,
    is_member: Vec<bool>,
    members: usize,
    /// The index of the open loop, and the values in it of columns: an expression for each pass, or one for all.
    pass: Value,
    columns: FxHashMap<Vec<Value>, Value>,
}

impl Structure {
    /// A density as a function of an input. `with_jacobian` says whether it gains the map's.
    pub fn before(&self, density: &Program, with_jacobian: bool) -> Program {
        let mut density = density.clone();
        let point = density.buffers.iter().position(|info| matches!(info.storage, Storage::Input(_)));
        let point = point.expect("a density has a point");
        density.buffers[point].storage = Storage::Local;
        let mut copier = Copier::new(&density);
        copier.functions();
        Emitter::new(self, &mut copier.new, Buffer(point as u32)).place(with_jacobian);
        copier.block(&density.main);
        copier.new.finish()
    }

    /// The program behind a `Placer`.
    pub fn placer(&self) -> Program {
        let mut new = Builder::default();
        let point = new.declare("point", Type::Real, Storage::Local);
        let mut emitter = Emitter::new(self, &mut new, point);
        emitter.place(true);
        emitter.describe();
        new.finish()
    }
}

impl<'a> Emitter<'a> {
    fn new(structure: &'a Structure, new: &'a mut Builder, point: Buffer) -> Self {
        let mut is_member = vec![false; structure.dimension];
        structure.runs.iter().flatten().for_each(|link| is_member[link.coordinate] = true);
        let members = structure.runs.iter().map(Vec::len).sum();
        let input = new.declare("input", Type::Real, Storage::Input(structure.dimension + 2 * members));
        Self { structure, new, input, point, is_member, members, pass: UNKNOWN, columns: FxHashMap::default() }
    }

    /// Builds a loop for each run. `body` also gets the member's number.
    fn each_run(&mut self, mut body: impl FnMut(&mut Self, &[Link], Value)) {
        let mut first = 0;
        for run in &self.structure.runs {
            self.begin(run.len());
            let member = self.new.add_int(self.pass, first);
            body(self, run, member);
            self.new.end();
            first += run.len() as i64;
        }
    }

    fn begin(&mut self, passes: usize) {
        let passes = self.new.int(passes as i64);
        self.pass = self.new.begin_count(passes);
        self.columns.clear();
    }

    fn copy(&mut self, from: Buffer, to: Buffer, range: std::ops::Range<usize>) {
        self.begin(range.len());
        let index = self.new.add_int(self.pass, range.start as i64);
        let value = self.new.load(from, index);
        self.new.store(to, index, value);
        self.new.end();
    }

    /// Where a member is in the `section`-th list that follows the point.
    fn slot(&mut self, section: usize, member: Value) -> Value {
        self.new.add_int(member, (self.structure.dimension + section * self.members) as i64)
    }

    fn place(&mut self, with_jacobian: bool) {
        let (length, mut start) = (self.new.int(self.structure.dimension as i64), 0);
        self.new.push(Statement::Allocate { buffer: self.point, length, fill: None });
        for stretch in self.is_member.clone().chunk_by(|a, b| a == b) {
            if !stretch[0] {
                self.copy(self.input, self.point, start..start + stretch.len());
            }
            start += stretch.len();
        }
        self.each_run(|this, run, member| {
            let ([location, precision], index) = (this.distribution(run), this.own_index(run));
            let [information, pull] = [0, 1].map(|section| {
                let slot = this.slot(section, member);
                this.new.load(this.input, slot)
            });
            let new = &mut *this.new;
            let information = new.unary(Unary::Detach, information);
            let (one, total) = (new.real(1.0), new.add(precision, information));
            let root = new.unary(Unary::Sqrt, total);
            let scale = new.divide(one, root);
            let prior_pull = new.multiply(precision, location);
            let pulls = new.add(prior_pull, pull);
            let (centre, standardized) = (new.multiply(pulls, scale), new.load(this.input, index));
            let shifted = new.add(centre, standardized);
            let written = new.multiply(scale, shifted);
            new.store(this.point, index, written);
            if with_jacobian {
                let log_scale = new.special(Special::Log, &[scale]);
                new.target(log_scale);
                let [zero, never, resolution] = [0.0, f64::NEG_INFINITY, RESOLUTION].map(|x| new.real(x));
                let distance = new.unary(Unary::Abs, centre);
                let is_lost = new.binary(Binary::Less, resolution, distance);
                let wall = new.select(is_lost, never, zero);
                new.target(wall);
            }
        });
    }

    /// Writes the placed point, and what each member's distribution is there.
    fn describe(&mut self) {
        let dimension = self.structure.dimension;
        let output = self.new.declare("placed", Type::Real, Storage::Output(dimension + 3 * self.members));
        self.copy(self.point, output, 0..dimension);
        self.each_run(|this, run, member| {
            let ([location, precision], index) = (this.distribution(run), this.own_index(run));
            let (own, root) = (this.new.load(this.point, index), this.new.unary(Unary::Sqrt, precision));
            let variates = collapsed(run.iter().map(|link| link.variate).collect());
            let [(above, high), (below, low)] = [STEP, -STEP].map(|step| {
                let step = this.new.real(step);
                let shift = this.new.divide(step, root);
                let moved = this.new.add(own, shift);
                this.columns = FxHashMap::from_iter([(variates.clone(), moved)]);
                (moved, this.column(run.iter().map(|link| link.kernel).collect()))
            });
            let (rise, width) = (this.new.subtract(high, low), this.new.subtract(above, below));
            let slope = this.new.divide(rise, width);
            for (section, value) in [location, precision, slope].into_iter().enumerate() {
                let slot = this.slot(section, member);
                this.new.store(output, slot, value);
            }
        });
    }

    fn own_index(&mut self, run: &[Link]) -> Value {
        self.indices(run.iter().map(|link| link.coordinate as i64).collect())
    }

    /// The location and the precision.
    fn distribution(&mut self, run: &[Link]) -> [Value; 2] {
        let mut location = self.column(run.iter().map(|link| link.location).collect());
        let precision = self.column(run.iter().map(|link| link.precision).collect());
        let new = &mut *self.new;
        let [zero, infinity, least, most] = [0.0, f64::INFINITY, LEAST_PRECISION, MOST_PRECISION].map(|x| new.real(x));
        if !matches!(new.op(location), Op::Load(..)) {
            let size = new.unary(Unary::Abs, location);
            let is_finite = new.binary(Binary::Less, size, infinity);
            location = new.select(is_finite, location, zero);
        }
        let precision = new.binary(Binary::Max, precision, least);
        [location, new.binary(Binary::Min, precision, most)]
    }

    /// In each pass, the next of some expressions of one form.
    fn column(&mut self, expressions: Vec<Value>) -> Value {
        let (pool, expressions) = (&self.structure.pool, collapsed(expressions));
        if let Some(&value) = self.columns.get(&expressions) {
            return value;
        }
        let value = match pool.op(expressions[0]) {
            op @ Op::Constant(..) if expressions.len() == 1 => self.new.emit(op),
            Op::Constant(ty, _) => {
                let bits = expressions.iter().filter_map(|&one| pool.as_number(one)).map(Number::bits).collect();
                self.table(Numbers::new(ty, bits))
            }
            Op::Load(..) => {
                let coordinates: Vec<_> = expressions.iter().filter_map(|&one| pool.as_coordinate(one)).collect();
                let are_written = coordinates.iter().all(|&coordinate| !self.is_member[coordinate]);
                let index = self.indices(coordinates.iter().map(|&coordinate| coordinate as i64).collect());
                // What every pass needs was placed before the loop.
                let depth = usize::from(expressions.len() > 1);
                if are_written { self.new.load(self.input, index) } else { self.new.load_at(depth, self.point, index) }
            }
            op => {
                let nth = |which| expressions.iter().filter_map(|&one| pool.op(one).operands().nth(which)).collect();
                let operands: Vec<_> = (0..op.operands().count()).map(|which| self.column(nth(which))).collect();
                let mut next = operands.iter().copied();
                self.new.emit(op.map(|_| next.next().unwrap_or(operands[0])))
            }
        };
        self.columns.insert(expressions, value);
        value
    }

    fn indices(&mut self, indices: Vec<i64>) -> Value {
        let stride = indices.get(1).map_or(0, |second| second - indices[0]);
        if indices.windows(2).any(|pair| pair[1] - pair[0] != stride) {
            return self.table(Numbers::ints(indices));
        }
        let stride = self.new.int(stride);
        let offset = self.new.multiply(self.pass, stride);
        self.new.add_int(offset, indices[0])
    }

    fn table(&mut self, numbers: Numbers) -> Value {
        let table = self.new.constant("column", Arc::new(numbers));
        self.new.load(table, self.pass)
    }
}

/// One expression, if all are the same.
fn collapsed(mut expressions: Vec<Value>) -> Vec<Value> {
    if expressions.iter().all(|&expression| expression == expressions[0]) {
        expressions.truncate(1);
    }
    expressions
}
