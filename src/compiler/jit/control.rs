//! Translates a function's statements: checks, branches and `while` loops.

use std::mem::offset_of;

use cranelift::codegen::ir::{SigRef, StackSlot};
use cranelift::codegen::isa::TargetIsa;
use cranelift::prelude::types::{F64, F64X2, I32, I64};
use cranelift::prelude::{self as clif, FunctionBuilder, InstBuilder, IntCC, Variable};
use rustc_hash::FxHashMap;

use super::layout::Layout;
use super::loops::Sum;
use super::machine::{self, Machine};
use super::memory::{ALIGNED, Local, Role};
use crate::compiler::ir::host::Halt;
use crate::compiler::ir::parallel::ParallelLoop;
use crate::compiler::ir::*;

/// How a value is held.
#[derive(Clone, Copy)]
pub enum Form {
    Real(clif::Value),
    /// A truth value, as a lane of ones or zeros.
    Mask(clif::Value),
    Int([clif::Value; 2]),
}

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
    pub sums: FxHashMap<Sum, Variable>,
    pub target: Variable,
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

    pub(super) fn block(&mut self, block: &Block) {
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

    pub(super) fn watch_for_interrupt(&mut self) {
        let flag = self.code.ins().load(I64, ALIGNED, self.machine, offset_of!(Machine, interrupt) as i32);
        let is_requested = self.code.ins().uload8(I32, ALIGNED, flag, 0);
        let continues = self.code.ins().icmp_imm_u(IntCC::Equal, is_requested, 0);
        self.halt_unless(continues, Halt::Interrupted);
    }
}
