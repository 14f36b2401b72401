//! Rebuilds a program with stores forwarded to loads, short loops unrolled and invariant work outside loops.

mod memory;
mod routines;

use rustc_hash::{FxHashMap, FxHashSet};

use self::memory::Memory;
use crate::compiler::ir::dependence::Dependence;
use crate::compiler::ir::*;

/// The largest loop that is unrolled.
#[derive(Clone, Copy)]
struct Unrolling {
    passes: i64,
    statements: usize,
}

/// Inside another loop, which may then be vectorised, with small local arrays in registers.
const INNER_UNROLLING: Unrolling = Unrolling { passes: 12, statements: 1000 };
/// An outermost loop gains less.
const OUTER_UNROLLING: Unrolling = Unrolling { passes: 5, statements: 160 };
/// The most passes of an outermost loop that calls a function, beyond which a SIMD kernel is faster.
const MOST_UNROLLED_CALLS: i64 = 3;
/// No loop is unrolled or duplicated once the program has grown by this many values.
const MOST_GROWTH: usize = 10_000;

/// Also drops the messages of checks, which only the lowered program needs.
pub fn simplify(program: &Program) -> Program {
    let mut writes = vec![0; program.buffers.len()];
    program.walk(|statement| {
        statement.touches(program, |buffer, access| writes[buffer.index()] += u32::from(access == Access::Write))
    });
    let pass = Simplifier {
        writes,
        copier: Copier::new(program),
        active: Dependence::active(program),
        memory: Memory::default(),
        sums: FxHashSet::default(),
        locals: FxHashMap::default(),
        loops: Vec::new(),
        unswitched: 0,
        has_certain_failure: false,
    };
    Copier::rewrite(pass, Simplifier::copier, |pass, body| {
        pass.memory = Memory::default();
        pass.block(body);
    })
}

struct Simplifier<'a> {
    copier: Copier<'a>,
    active: Dependence,
    /// How many statements write each old buffer.
    writes: Vec<u32>,
    memory: Memory,
    /// Values of elements that were only added to, so that adding more need not read them.
    sums: FxHashSet<Value>,
    /// The length of each local buffer, and the depth of its block.
    locals: FxHashMap<Buffer, (Value, usize)>,
    /// The depth of each open loop's body, and the buffers that it writes.
    loops: Vec<(usize, Vec<Buffer>)>,
    /// How many enclosing branches were taken out of loops.
    unswitched: usize,
    /// Some check so far always fails, so what follows it may be unsound.
    has_certain_failure: bool,
}

impl<'a> Simplifier<'a> {
    fn copier(&mut self) -> &mut Copier<'a> {
        &mut self.copier
    }

    fn block(&mut self, block: &'a Block) {
        for statement in block {
            match *statement {
                Statement::Let(value) => {
                    let new = self.value(value);
                    self.copier.bind(value, new);
                }
                Statement::For { .. } => self.count(statement),
                Statement::While { .. } => self.repeat(statement),
                Statement::If { condition, ref then, ref otherwise } => {
                    self.branch(statement, condition, then, otherwise)
                }
                Statement::Check { condition, site, .. } => {
                    let condition = self.copier.value(condition);
                    self.check(condition, site);
                }
                Statement::Write { channel: Channel::Failure, .. } => {}
                Statement::Target(_) | Statement::Random { .. } => self.copier.statement(statement),
                _ => self.effect(statement),
            }
        }
    }

    /// One check for each part of a conjunction, since other passes may prove or move them apart.
    fn check(&mut self, condition: Value, site: Site) {
        self.has_certain_failure |= self.copier.new.is_zero(condition);
        match self.copier.new.op(condition) {
            Op::Binary(Binary::And, a, b) if !self.copier.new.is_proved(condition) => {
                [a, b].into_iter().for_each(|part| self.check(part, site))
            }
            _ => self.copier.new.check(condition, site, Vec::new()),
        }
    }

    fn value(&mut self, old: Value) -> Value {
        let op = self.copier.op(old);
        let new = &mut self.copier.new;
        match op {
            Op::Load(buffer, index) => self.load(buffer, index),
            // Data keep exact quotients, since a model may round or compare them.
            Op::Binary(Binary::Divide, a, b)
                if self.active.value(old) && new.is_invariant(b) && !new.is_invariant(a) =>
            {
                let one = new.real(1.0);
                let reciprocal = new.divide(one, b);
                if new.as_real(reciprocal).is_some_and(|x| !x.is_normal()) {
                    new.emit(op)
                } else {
                    new.multiply(a, reciprocal)
                }
            }
            Op::Derive { value, .. } if matches!(self.copier.old.op(old), Op::Derive { input, .. } if !self.active.value(input)) => {
                value
            }
            Op::Unary(Unary::Detach, a) if !self.copier.old.op(old).operands().any(|a| self.active.value(a)) => a,
            _ => new.emit(op),
        }
    }

    fn load(&mut self, buffer: Buffer, index: Value) -> Value {
        if self.copier.new.is_read_only(buffer) {
            return self.copier.new.load(buffer, index);
        }
        if let Some(value) = self.memory.get(&self.copier.new, buffer, index) {
            return value;
        }
        let depth = self.earliest_load(buffer, index).unwrap_or(self.copier.new.depth());
        let value = self.copier.new.load_at(depth, buffer, index);
        self.memory.learn(&self.copier.new, buffer, index, value, depth);
        value
    }

    /// The block outside the outermost loop that a load is safe before and does not change in.
    fn earliest_load(&self, buffer: Buffer, index: Value) -> Option<usize> {
        let (new, &(length, allocated)) = (&self.copier.new, self.locals.get(&buffer)?);
        let is_safe = new.range(index).is_within(0.0, new.range(length).low - 1.0);
        let needed = allocated.max(new.depth_of(index));
        let (depth, _) = self.loops.iter().find(|(depth, written)| *depth > needed && !written.contains(&buffer))?;
        is_safe.then_some(depth - 1)
    }

    fn store(&mut self, buffer: Buffer, index: Value, value: Value) {
        let new = &mut self.copier.new;
        let current = self.memory.get(new, buffer, index);
        if current == Some(value) {
            return;
        }
        let running = current.filter(|sum| new.op(*sum) == Op::Load(buffer, index) || self.sums.contains(sum));
        match running.and_then(|sum| increment(new, value, sum, 4)) {
            Some(increment) => {
                new.accumulate(buffer, index, increment);
                self.sums.insert(value);
            }
            None => new.store(buffer, index, value),
        }
        self.memory.overwrite(new, buffer, index);
        self.memory.learn(new, buffer, index, value, new.depth());
    }

    fn accumulate(&mut self, buffer: Buffer, index: Value, value: Value) {
        let new = &mut self.copier.new;
        if new.is_zero(value) {
            return;
        }
        match self.memory.get(new, buffer, index) {
            Some(current) => {
                let sum = new.add(current, value);
                self.store(buffer, index, sum);
            }
            None => {
                new.accumulate(buffer, index, value);
                self.memory.overwrite(new, buffer, index);
            }
        }
    }

    fn effect(&mut self, statement: &Statement) {
        match self.copier.renamed(statement) {
            Statement::Store { buffer, index, value } => self.store(buffer, index, value),
            Statement::Accumulate { buffer, index, value } => self.accumulate(buffer, index, value),
            allocate @ Statement::Allocate { buffer, length, fill } => {
                self.memory.fill(buffer, fill);
                if self.copier.new.is_local(buffer) {
                    self.locals.insert(buffer, (length, self.copier.new.depth()));
                }
                self.copier.new.push(allocate);
            }
            renamed if self.expand_product(&renamed) || self.hoist_routine(statement, &renamed).is_some() => {}
            renamed => {
                self.copier.new.push(renamed);
                self.written(statement).into_iter().for_each(|buffer| self.memory.forget(buffer));
            }
        }
    }

    fn written(&self, statement: &Statement) -> Vec<Buffer> {
        let written = self.copier.old.outer_buffers(std::slice::from_ref(statement), Access::Write);
        written.into_iter().map(|buffer| self.copier.buffer(buffer)).collect()
    }

    fn branch(&mut self, statement: &Statement, condition: Value, then: &'a Block, otherwise: &'a Block) {
        let condition = self.copier.value(condition);
        let condition = self.copier.new.refined(condition);
        if let Some(truth) = self.copier.new.as_int(condition) {
            return self.block(if truth != 0 { then } else { otherwise });
        }
        if let Some(site) = self.certain_failure(then) {
            let holds = self.copier.new.unary(Unary::Not, condition);
            self.check(holds, site);
            return self.block(otherwise);
        }
        self.either(statement, condition, |this, taken| this.block(if taken { then } else { otherwise }));
    }

    /// Where a block fails, if that is all it does.
    fn certain_failure(&self, block: &Block) -> Option<Site> {
        match block[..] {
            [Statement::Check { condition, site, .. }] if self.copier.old.is_zero(condition) => Some(site),
            _ => None,
        }
    }

    /// Builds a branch whose two sides write no more than `statement` does.
    fn either(&mut self, statement: &Statement, condition: Value, mut side: impl FnMut(&mut Self, bool)) {
        let written = self.written(statement);
        let before: Vec<_> = written.iter().map(|&buffer| (buffer, self.memory.save(buffer))).collect();
        self.copier.new.begin_if(condition);
        side(self, true);
        self.memory.close(&self.copier.new, self.copier.new.depth());
        before.into_iter().for_each(|(buffer, contents)| self.memory.restore(buffer, contents));
        self.copier.new.otherwise();
        side(self, false);
        self.end(&written);
    }

    fn end(&mut self, written: &[Buffer]) {
        self.memory.close(&self.copier.new, self.copier.new.depth());
        self.copier.new.end();
        written.iter().for_each(|&buffer| self.memory.forget(buffer));
    }

    fn repeat(&mut self, statement: &'a Statement) {
        self.copier.begin(statement);
        self.loop_body(self.written(statement), |this| statement.blocks().for_each(|body| this.block(body)));
    }

    /// Builds the body of the loop that was just opened, and closes it.
    fn loop_body(&mut self, written: Vec<Buffer>, body: impl FnOnce(&mut Self)) {
        written.iter().for_each(|&buffer| self.memory.forget(buffer));
        self.loops.push((self.copier.new.depth(), written));
        body(self);
        let (_, written) = self.loops.pop().expect("it was pushed above");
        self.end(&written);
    }

    fn count(&mut self, statement: &'a Statement) {
        let &Statement::For { index, start, end, ref body } = statement else { return };
        let (start, end) = (self.copier.value(start), self.copier.value(end));
        let may_grow = self.copier.new.values.len() < self.copier.old.values.len() + MOST_GROWTH;
        let is_call = |inner: &Statement| matches!(*inner, Statement::Let(value) if matches!(self.copier.old.op(value), Op::Special(..)));
        let most = match self.loops.is_empty() {
            true if body.iter().any(is_call) => Unrolling { passes: MOST_UNROLLED_CALLS, ..OUTER_UNROLLING },
            true => OUTER_UNROLLING,
            false => INNER_UNROLLING,
        };
        let is_short = |passes| {
            may_grow
                && passes <= most.passes
                && passes as usize * unrolled_size(self.copier.old, body) <= most.statements
        };
        if let Some(passes) = self.copier.new.trip_count(start, end).filter(|&passes| passes <= 1 || is_short(passes)) {
            for pass in 0..passes {
                let at = self.copier.new.add_int(start, pass);
                self.copier.bind(index, at);
                self.block(body);
            }
        } else if let Some(condition) = self.invariant_condition(statement).filter(|_| may_grow) {
            self.unswitched += 1;
            self.either(statement, condition, |this, _| this.count(statement));
            self.unswitched -= 1;
        } else {
            self.repeat(statement);
        }
    }

    /// The condition of a branch that goes the same way throughout a small loop.
    fn invariant_condition(&mut self, statement: &Statement) -> Option<Value> {
        let (mut defined, mut conditions) = (FxHashSet::default(), Vec::new());
        statement.walk(&mut |inner| match *inner {
            Statement::If { condition, .. } if !defined.contains(&condition) => conditions.push(condition),
            _ => defined.extend(inner.defines()),
        });
        if self.unswitched == 2 || defined.len() > 400 {
            return None;
        }
        conditions.into_iter().find_map(|condition| {
            let condition = self.copier.value(condition);
            let condition = self.copier.new.refined(condition);
            self.copier.new.as_int(condition).is_none().then_some(condition)
        })
    }
}

/// How many statements a block has once its short loops are unrolled. A long loop counts as very many, since
/// copies of it gain nothing.
fn unrolled_size(program: &Program, block: &Block) -> usize {
    const LONG: usize = 1 << 20;
    let size = |statement: &Statement| {
        let inner: usize = statement.blocks().map(|inner| unrolled_size(program, inner)).sum();
        match *statement {
            Statement::For { start, end, .. } => match program.trip_count(start, end) {
                Some(passes) if passes <= INNER_UNROLLING.passes => passes as usize * inner,
                None if program.range(end).high - program.range(start).low <= 2.0 * INNER_UNROLLING.passes as f64 => {
                    3 * inner
                }
                _ => LONG,
            },
            Statement::While { .. } | Statement::Solve(_) => LONG,
            _ => 1 + inner,
        }
    };
    block.iter().map(size).sum::<usize>().min(LONG)
}

/// What `sum` adds to `base`, looking through at most `depth` additions.
fn increment(new: &mut Builder, sum: Value, base: Value, depth: usize) -> Option<Value> {
    let Op::Binary(op @ (Binary::Add | Binary::Subtract), a, b) = new.op(sum) else { return None };
    match op {
        Binary::Add if a == base => Some(b),
        Binary::Add if b == base => Some(a),
        Binary::Subtract if a == base => Some(new.unary(Unary::Negate, b)),
        _ if depth == 0 => None,
        _ => {
            if let Some(rest) = increment(new, a, base, depth - 1) {
                return Some(new.binary(op, rest, b));
            }
            let rest = increment(new, b, base, depth - 1).filter(|_| op == Binary::Add)?;
            Some(new.add(a, rest))
        }
    }
}
