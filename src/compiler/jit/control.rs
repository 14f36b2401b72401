//! Translates a function's statements: checks, branches and loops.

use std::mem::offset_of;

use cranelift::codegen::ir::{SigRef, StackSlot};
use cranelift::codegen::isa::TargetIsa;
use cranelift::prelude::types::{F64, F64X2, I32, I64};
use cranelift::prelude::{self as clif, FunctionBuilder, InstBuilder, IntCC, Variable};
use rustc_hash::{FxHashMap, FxHashSet};

use super::layout::Layout;
use super::machine::{self, Machine};
use super::memory::{ALIGNED, Local, Role};
use crate::compiler::ir::host::Halt;
use crate::compiler::ir::parallel::ParallelLoop;
use crate::compiler::ir::*;

/// A loop that may take more passes, or nanoseconds, than this looks for Ctrl-C on each pass.
const MOST_UNWATCHED_PASSES: f64 = 1e8;
/// A paired loop with a sum and no more statements than this is written out twice, to hide the latency of adding.
const MOST_INTERLEAVED: usize = 12;

/// How a value is held.
#[derive(Clone, Copy)]
pub enum Form {
    Real(clif::Value),
    /// A truth value, as a lane of ones or zeros.
    Mask(clif::Value),
    Int([clif::Value; 2]),
}

/// What a paired loop adds to on every pass: an element, or else the log density.
type Sum = Option<(Buffer, Value)>;

pub struct Translator<'a> {
    pub code: FunctionBuilder<'a>,
    pub isa: &'a dyn TargetIsa,
    pub program: &'a Program,
    pub layout: &'a Layout,
    pub careful: bool,
    pub hides_addresses: bool,
    pub machine: clif::Value,
    pub frame: clif::Value,
    pub input: clif::Value,
    pub output: clif::Value,
    /// Returns the status that it is passed.
    pub failure: clif::Block,
    pub forms: Vec<Option<Form>>,
    /// How many blocks enclose each value, and the statement that is being translated.
    pub depths: Vec<u32>,
    pub depth: u32,
    pub locals: FxHashMap<Buffer, Local>,
    pub variables: FxHashMap<(Role, usize), Variable>,
    pub signatures: FxHashMap<(clif::Type, usize), SigRef>,
    /// Room for the operands of a call.
    pub words: Option<StackSlot>,
    /// The loop whose passes are being run two at a time, if one is.
    pub rows: Option<ParallelLoop>,
    /// Where that loop gathers its sums.
    sums: FxHashMap<Sum, Variable>,
    target: Variable,
    /// For each `Halt`, a block that returns it.
    halts: [Option<clif::Block>; 8],
    /// The conjunction of rejecting checks that have been put off, so that they share one branch.
    unchecked: Option<clif::Value>,
}

impl<'a> Translator<'a> {
    pub fn new(
        mut code: FunctionBuilder<'a>,
        isa: &'a dyn TargetIsa,
        program: &'a Program,
        layout: &'a Layout,
        careful: bool,
    ) -> Self {
        let (entry, failure) = (code.create_block(), code.create_block());
        code.append_block_params_for_function_params(entry);
        code.append_block_param(failure, I64);
        code.set_cold_block(failure);
        code.switch_to_block(entry);
        code.seal_block(entry);
        let (machine, frame) = (code.block_params(entry)[0], code.block_params(entry)[1]);
        let [input, output] = [offset_of!(Machine, input), offset_of!(Machine, output)]
            .map(|offset| code.ins().load(I64, ALIGNED, machine, offset as i32));
        Self {
            target: code.declare_var(F64X2),
            code,
            isa,
            program,
            layout,
            careful,
            hides_addresses: false,
            machine,
            frame,
            input,
            output,
            failure,
            forms: vec![None; program.values.len()],
            depths: vec![0; program.values.len()],
            depth: 0,
            locals: FxHashMap::default(),
            variables: FxHashMap::default(),
            signatures: FxHashMap::default(),
            words: None,
            rows: None,
            sums: FxHashMap::default(),
            halts: [None; 8],
            unchecked: None,
        }
    }

    pub fn function(mut self, body: &Block) {
        let zero = self.real_constant(0.0);
        self.code.def_var(self.target, zero);
        self.block(body);
        let own = self.code.use_var(self.target);
        if own != zero {
            let (own, offset) = (self.code.ins().extractlane(own, 0), offset_of!(Machine, target) as i32);
            let before = self.code.ins().load(F64, ALIGNED, self.machine, offset);
            let after = self.code.ins().fadd(own, before);
            self.code.ins().store(ALIGNED, after, self.machine, offset);
        }
        let success = self.constant(0);
        self.code.ins().return_(&[success]);
        for (status, block) in (0..).zip(self.halts) {
            let Some(block) = block else { continue };
            self.code.set_cold_block(block);
            self.enter(block);
            let status = self.constant(status);
            self.code.ins().return_(&[status]);
        }
        self.enter(self.failure);
        let status = self.code.block_params(self.failure)[0];
        self.code.ins().return_(&[status]);
        self.code.finalize(self.isa.frontend_config());
    }

    /// Continues in a block that no further jump will lead to.
    pub(super) fn enter(&mut self, block: clif::Block) {
        self.code.switch_to_block(block);
        self.code.seal_block(block);
    }

    fn block(&mut self, block: &Block) {
        self.depth += 1;
        block.iter().for_each(|statement| self.statement(statement));
        self.catch_up();
        self.depth -= 1;
    }

    fn statement(&mut self, statement: &Statement) {
        match *statement {
            Statement::Let(value) => {
                self.forms[value.index()] = Some(self.operation(self.program.op(value)));
                self.depths[value.index()] = self.depth;
            }
            Statement::Store { buffer, index, value } => self.store(buffer, index, value),
            Statement::Accumulate { buffer, index, value } => {
                match self.sums.get(&Some((buffer, index))).copied().or(self.real_register(buffer, index)) {
                    Some(sum) => self.add_to_variable(sum, value),
                    None => self.accumulate(buffer, index, value),
                }
            }
            Statement::Target(value) => {
                self.add_to_variable(self.sums.get(&None).copied().unwrap_or(self.target), value)
            }
            Statement::Check { condition, site, .. } => {
                self.check(condition, Halt::of(self.program.sites[site.index()].kind))
            }
            Statement::Map { function, input, output, length } => self.map(function, input, output, length),
            Statement::Allocate { buffer, length, fill } if self.program.as_int(length).is_some() => {
                self.allocate(buffer, length, fill)
            }
            _ => {
                // What follows may take long, or go wrong, on values that a check refuses.
                self.catch_up();
                self.guarded(statement);
            }
        }
    }

    fn guarded(&mut self, statement: &Statement) {
        match *statement {
            Statement::Allocate { buffer, length, fill } => self.allocate(buffer, length, fill),
            Statement::For { .. } => self.count(statement),
            Statement::While { condition, ref body } => {
                let [head, pass, done] = [(); 3].map(|()| self.code.create_block());
                self.code.ins().jump(head, &[]);
                self.code.switch_to_block(head);
                let continues = self.first_int(condition);
                self.code.ins().brif(continues, pass, &[], done, &[]);
                self.enter(pass);
                self.watch_for_interrupt();
                self.block(body);
                self.code.ins().jump(head, &[]);
                self.code.seal_block(head);
                self.enter(done);
            }
            Statement::If { condition, ref then, ref otherwise } => {
                let [first, second, done] = [(); 3].map(|()| self.code.create_block());
                let condition = self.int(condition);
                self.code.ins().brif(condition, first, &[], second, &[]);
                for (start, body) in [(first, then), (second, otherwise)] {
                    self.enter(start);
                    self.block(body);
                    self.code.ins().jump(done, &[]);
                }
                self.enter(done);
            }
            Statement::Call(function) => {
                let function = self.constant(function.0.into());
                self.attempt(machine::call as *const (), &[self.machine, function]);
            }
            _ => self.perform(statement),
        }
    }

    fn add_to_variable(&mut self, variable: Variable, value: Value) {
        let before = self.code.use_var(variable);
        let after = self.add_to(before, value);
        self.code.def_var(variable, after);
    }

    fn check(&mut self, condition: Value, halt: Halt) {
        if halt == Halt::Rejected
            && let Some(mask) = self.as_mask(condition)
        {
            self.unchecked = Some(self.unchecked.map_or(mask, |earlier| self.code.ins().band(earlier, mask)));
            return;
        }
        self.catch_up();
        let [first, second] = self.ints(condition);
        let holds = if first == second { first } else { self.code.ins().band(first, second) };
        self.halt_unless(holds, halt);
    }

    /// Makes the checks that were put off.
    fn catch_up(&mut self) {
        if let Some(mask) = self.unchecked.take() {
            let lanes = self.code.ins().vhigh_bits(I32, mask);
            let holds = self.code.ins().icmp_imm_u(IntCC::Equal, lanes, 3);
            self.halt_unless(holds, Halt::Rejected);
        }
    }

    fn halt_unless(&mut self, holds: clif::Value, halt: Halt) {
        let failed = *self.halts[halt as usize].get_or_insert_with(|| self.code.create_block());
        let next = self.code.create_block();
        self.code.ins().brif(holds, next, &[], failed, &[]);
        self.enter(next);
    }

    fn watch_for_interrupt(&mut self) {
        let flag = self.code.ins().load(I64, ALIGNED, self.machine, offset_of!(Machine, interrupt) as i32);
        let is_requested = self.code.ins().uload8(I32, ALIGNED, flag, 0);
        let continues = self.code.ins().icmp_imm_u(IntCC::Equal, is_requested, 0);
        self.halt_unless(continues, Halt::Interrupted);
    }

    fn count(&mut self, statement: &Statement) {
        let &Statement::For { index, start, end, ref body } = statement else { return };
        let passes = self.program.trip_count(start, end);
        let (mut first, last) = (self.int(start), self.int(end));
        let is_bounded = passes.is_none_or(|passes| passes as f64 <= MOST_UNWATCHED_PASSES);
        let mut may_be_empty = passes.is_none_or(|passes| passes == 0);
        if let Some(rows) = ParallelLoop::of(self.program, statement).filter(|_| is_bounded) {
            let sums = self.sums_of(&rows, body);
            let copies =
                if !sums.is_empty() && body.len() <= MOST_INTERLEAVED && passes.is_none_or(|passes| passes >= 16) {
                    2
                } else {
                    1
                };
            let step: i64 = 2 * copies;
            let is_multiple = |value| self.program.is_multiple(value, step, 4);
            let is_whole = passes.map_or(is_multiple(start) && is_multiple(end), |passes| passes % step == 0);
            let paired_end = match passes {
                _ if is_whole => last,
                Some(passes) => self.code.ins().iadd_imm_s(first, passes - passes % step),
                None => {
                    let last = self.code.ins().smax(first, last);
                    let count = self.code.ins().isub(last, first);
                    let left_over = self.code.ins().band_imm_u(count, step - 1);
                    self.code.ins().isub(last, left_over)
                }
            };
            self.unless_empty(first, paired_end, passes.is_none_or(|passes| passes < step), |this| {
                this.paired_loop(rows, &sums, index, [first, paired_end], copies, body);
            });
            if is_whole {
                return;
            }
            (first, may_be_empty) = (paired_end, passes.is_none());
            if passes.map_or(step == 2, |passes| passes % step == 1) {
                return self.unless_empty(first, last, may_be_empty, |this| {
                    this.forms[index.index()] = Some(Form::Int([first; 2]));
                    this.block(body);
                });
            }
        }
        let most = self.program.range(end).high - self.program.range(start).low;
        let is_watched =
            most > MOST_UNWATCHED_PASSES || body.iter().any(|inner| matches!(inner, Statement::For { .. }));
        self.unless_empty(first, last, may_be_empty, |this| {
            this.repeat([first, last], 1, |this, at| {
                if is_watched {
                    this.watch_for_interrupt();
                }
                this.forms[index.index()] = Some(Form::Int([at; 2]));
                this.block(body);
            });
        });
    }

    fn unless_empty(&mut self, first: clif::Value, end: clif::Value, may_be_empty: bool, body: impl FnOnce(&mut Self)) {
        if !may_be_empty {
            return body(self);
        }
        let [start, done] = [(); 2].map(|()| self.code.create_block());
        let has_passes = self.code.ins().icmp(IntCC::SignedLessThan, first, end);
        self.code.ins().brif(has_passes, start, &[], done, &[]);
        self.enter(start);
        body(self);
        self.code.ins().jump(done, &[]);
        self.enter(done);
    }

    /// A loop of at least one pass.
    fn repeat(&mut self, [first, end]: [clif::Value; 2], step: i64, body: impl FnOnce(&mut Self, clif::Value)) {
        let [pass, done] = [(); 2].map(|()| self.code.create_block());
        let at = self.code.append_block_param(pass, I64);
        self.code.ins().jump(pass, &[first.into()]);
        self.code.switch_to_block(pass);
        body(self, at);
        let next = self.code.ins().iadd_imm_s(at, step);
        let continues = self.code.ins().icmp(IntCC::SignedLessThan, next, end);
        self.code.ins().brif(continues, pass, &[next.into()], done, &[]);
        self.code.seal_block(pass);
        self.enter(done);
    }

    fn sums_of(&self, rows: &ParallelLoop, body: &Block) -> Vec<Sum> {
        let inside: FxHashSet<_> = body.iter().filter_map(Statement::defines).collect();
        let mut sums: Vec<Sum> = (body.iter())
            .filter_map(|statement| match *statement {
                Statement::Target(_) => Some(None),
                Statement::Accumulate { buffer, index, value } if self.program.ty(value) == Type::Real => {
                    (!rows.strides.varies(index) && !inside.contains(&index)).then_some(Some((buffer, index)))
                }
                _ => None,
            })
            .collect();
        sums.sort_unstable();
        sums.dedup();
        sums
    }

    fn paired_loop(
        &mut self,
        rows: ParallelLoop,
        sums: &[Sum],
        index: Value,
        bounds: [clif::Value; 2],
        copies: i64,
        body: &Block,
    ) {
        let mut number = 0;
        let mut start_sum = |&sum| {
            number += 1;
            let (variable, zero) = (self.variable(Role::Sum, number), self.real_constant(0.0));
            self.code.def_var(variable, zero);
            (sum, variable)
        };
        let mut gathered: Vec<FxHashMap<_, _>> =
            (0..copies).map(|_| sums.iter().map(&mut start_sum).collect()).collect();
        self.rows = Some(rows);
        self.repeat(bounds, 2 * copies, |this, at| {
            for (copy, sums) in (0..).zip(&mut gathered) {
                let lanes = [2 * copy, 2 * copy + 1]
                    .map(|ahead| if ahead == 0 { at } else { this.code.ins().iadd_imm_s(at, ahead) });
                this.forms[index.index()] = Some(Form::Int(lanes));
                std::mem::swap(&mut this.sums, sums);
                this.block(body);
                std::mem::swap(&mut this.sums, sums);
            }
        });
        self.rows = None;
        for sum in sums {
            let parts: Vec<_> = gathered.iter().map(|variables| self.code.use_var(variables[sum])).collect();
            let pair = parts[1..].iter().fold(parts[0], |pair, &part| self.code.ins().fadd(pair, part));
            let [first, second] = [0, 1].map(|lane| self.code.ins().extractlane(pair, lane));
            let total = self.code.ins().fadd(first, second);
            match *sum {
                Some((buffer, index)) => self.add_scalar(buffer, index, 0, total),
                None => {
                    let (before, total) = (self.code.use_var(self.target), self.join([total; 2]));
                    let after = self.code.ins().fadd(before, total);
                    self.code.def_var(self.target, after);
                }
            }
        }
    }
}
