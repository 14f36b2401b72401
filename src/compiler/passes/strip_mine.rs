//! Cuts a loop into strips, and each strip into stages, so that exp, log and the like run in SIMD kernels between them.

use rustc_hash::{FxHashMap, FxHashSet};

use crate::compiler::ir::parallel::ParallelLoop;
use crate::compiler::ir::*;
use crate::math::special::Special;

/// Rows in a strip: enough to spread a kernel's start-up, and few enough that all stages stay in the L1 cache.
const STRIP: i64 = 128;
/// Each stage is a loop to compile, so a longer chain of calls stays one loop.
const MOST_STAGES: usize = 32;

pub fn strip_mine(program: &Program) -> Program {
    Copier::rewrite(Copier::new(program), |copier| copier, block)
}

fn block<'a>(copier: &mut Copier<'a>, body: &'a Block) {
    for statement in body {
        match Schedule::of(copier.old, statement) {
            Some(plan) => plan.build(copier),
            None => Copier::nest(copier, |copier| copier, statement, block),
        }
    }
}

/// The function and argument of a value that a kernel can compute.
fn kernel_call(program: &Program, rows: &ParallelLoop, value: Value) -> Option<(Special, Value)> {
    match program.op(value) {
        Op::Special(function, [argument, ..]) if function.kernel().is_some() && rows.strides.varies(value) => {
            Some((function, argument))
        }
        _ => None,
    }
}

struct Schedule<'a> {
    program: &'a Program,
    index: Value,
    bounds: [Value; 2],
    rows: ParallelLoop,
    /// What each stage must do, in order. For a kernel call, that is to compute its argument.
    stages: Vec<Vec<&'a Statement>>,
    /// The body's values, each with the first stage that computes it.
    computed: FxHashMap<Value, Option<usize>>,
    /// The values that a later stage reads from a buffer.
    carried: FxHashSet<Value>,
}

/// The state of one stage while it is built.
struct OpenStage<'s> {
    number: usize,
    row: Value,
    done: FxHashSet<Value>,
    buffers: &'s FxHashMap<Value, Buffer>,
}

impl<'a> Schedule<'a> {
    fn of(program: &'a Program, statement: &'a Statement) -> Option<Self> {
        let &Statement::For { index, start, end, ref body } = statement else { return None };
        let rows = ParallelLoop::of(program, statement)?;
        let (mut ready, mut last_touch) = (FxHashMap::default(), FxHashMap::default());
        let (mut stages, mut added) = (Vec::<Vec<&Statement>>::new(), Vec::new());
        for statement in body {
            let (mut stage, mut is_pinned) = (0, statement.defines().is_none());
            statement.uses(program, |value| stage = stage.max(ready.get(&value).copied().unwrap_or(0)));
            statement.touches(program, |buffer, _| {
                if rows.is_ordered(buffer) {
                    stage = stage.max(last_touch.get(&buffer).copied().unwrap_or(0));
                    last_touch.insert(buffer, stage);
                    is_pinned = true;
                }
            });
            if let Statement::Accumulate { buffer, index, .. } = *statement
                && rows.strides.stride(index) == Some(1)
                && !rows.is_ordered(buffer)
            {
                // A pair of elements that straddles two pairs just stored would have to wait for both.
                let (base, offset) = program.split_offset(index);
                let straddles = |other: i64| (other ^ offset) & 1 == 1 && other.abs_diff(offset) < 32;
                while added.iter().any(|&(place, other)| place == (stage, buffer, base) && straddles(other)) {
                    stage += 1;
                }
                added.push(((stage, buffer, base), offset));
            }
            let is_call = statement.defines().is_some_and(|value| kernel_call(program, &rows, value).is_some());
            ready.extend(statement.defines().map(|value| (value, stage + usize::from(is_call))));
            if is_pinned || is_call {
                stages.resize_with(stages.len().max(stage + 1), Vec::new);
                stages[stage].push(statement);
            }
        }
        if !(2..=MOST_STAGES).contains(&stages.len()) {
            return None;
        }
        let computed = ready.into_keys().map(|value| (value, None)).collect();
        let mut plan =
            Self { program, index, bounds: [start, end], rows, stages, computed, carried: FxHashSet::default() };
        for (number, statements) in plan.stages.clone().into_iter().enumerate() {
            let mut seen = FxHashSet::default();
            for statement in statements {
                plan.needs(statement).into_iter().for_each(|value| plan.schedule(value, number, &mut seen));
            }
        }
        Some(plan)
    }

    fn kernel_call(&self, value: Value) -> Option<(Special, Value)> {
        kernel_call(self.program, &self.rows, value)
    }

    fn needs(&self, statement: &Statement) -> Vec<Value> {
        let mut needs = Vec::new();
        match statement.defines() {
            Some(value) => needs.push(self.kernel_call(value).map_or(value, |(_, argument)| argument)),
            None => statement.uses(self.program, |value| needs.push(value)),
        }
        needs
    }

    /// Whether to compute a value again in each stage that needs it, rather than carry it.
    fn is_repeated(&self, value: Value) -> bool {
        match self.program.op(value) {
            Op::Load(buffer, index) => {
                let is_gather = self.rows.strides.stride(index).is_none() && self.program.ty(value) == Type::Real;
                !self.rows.is_ordered(buffer) && !is_gather
            }
            _ => self.program.ty(value) == Type::Int,
        }
    }

    fn schedule(&mut self, value: Value, stage: usize, seen: &mut FxHashSet<Value>) {
        let Some(&first) = self.computed.get(&value).filter(|_| seen.insert(value)) else { return };
        if self.kernel_call(value).is_some() || first.is_some() && !self.is_repeated(value) {
            self.carried.insert(value);
        } else {
            self.computed.insert(value, Some(stage));
            self.program.op(value).operands().for_each(|operand| self.schedule(operand, stage, seen));
        }
    }

    fn build(mut self, copier: &mut Copier<'a>) {
        let [start, end] = self.bounds.map(|bound| copier.value(bound));
        let new = &mut copier.new;
        let (count, strip) = (new.subtract(end, start), new.int(STRIP));
        let calls = self.stages.iter().flatten().filter_map(|statement| statement.defines());
        let arguments: Vec<_> = calls.filter_map(|value| Some(self.kernel_call(value)?.1)).collect();
        self.carried.extend(arguments);
        let mut carried: Vec<_> = self.carried.iter().copied().collect();
        carried.sort_unstable();
        let room = new.int(new.range(count).high.clamp(0.0, STRIP as f64) as i64);
        let buffers =
            carried.into_iter().map(|value| (value, new.local("strip", self.program.ty(value), room, None))).collect();
        if new.range(count).high <= STRIP as f64 && new.range(count).low >= 0.0 {
            return self.build_strip(copier, start, count, &buffers);
        }
        let rounded_up = new.add_int(count, STRIP - 1);
        let strips = new.divide(rounded_up, strip);
        let number = new.begin_count(strips);
        let done = new.multiply(number, strip);
        let left = new.subtract(count, done);
        let (first, length) = (new.add(start, done), new.binary(Binary::Min, left, strip));
        self.build_strip(copier, first, length, &buffers);
        copier.new.end();
    }

    fn build_strip(&self, copier: &mut Copier<'a>, first: Value, length: Value, buffers: &FxHashMap<Value, Buffer>) {
        for (number, statements) in self.stages.iter().enumerate() {
            let mut stage =
                OpenStage { number, row: copier.new.begin_count(length), done: FxHashSet::default(), buffers };
            let index = copier.new.add(first, stage.row);
            copier.bind(self.index, index);
            let mut maps = Vec::new();
            for &statement in statements {
                self.needs(statement).into_iter().for_each(|value| self.compute(copier, value, &mut stage));
                match statement.defines() {
                    Some(value) => maps.extend(self.kernel_call(value).map(|(function, argument)| Statement::Map {
                        function,
                        input: buffers[&argument],
                        output: buffers[&value],
                        length,
                    })),
                    None => copier.statement(statement),
                }
            }
            copier.new.end();
            maps.into_iter().for_each(|map| copier.new.push(map));
        }
    }

    fn compute(&self, copier: &mut Copier<'a>, value: Value, stage: &mut OpenStage) {
        let Some(&first) = self.computed.get(&value).filter(|_| stage.done.insert(value)) else { return };
        let buffer = stage.buffers.get(&value).copied();
        let new = match buffer {
            Some(buffer) if first != Some(stage.number) && !self.is_repeated(value) => {
                copier.new.load(buffer, stage.row)
            }
            _ => {
                self.program.op(value).operands().for_each(|operand| self.compute(copier, operand, stage));
                let op = copier.op(value);
                let new = copier.new.emit(op);
                buffer.into_iter().for_each(|buffer| copier.new.store(buffer, stage.row, new));
                new
            }
        };
        copier.bind(value, new);
    }
}
