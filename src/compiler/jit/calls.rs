//! Calls from compiled code into Rust.

use cranelift::codegen::isa::TargetIsa;
use cranelift::prelude::types::{F64, I64};
use cranelift::prelude::{self as clif, AbiParam, InstBuilder, Signature};

use super::control::{Form, Translator};
use super::machine;
use super::memory::ALIGNED;
use crate::compiler::ir::*;
use crate::math::random::Draw;
use crate::math::special::Special;

/// Takes `arguments` words and returns a status.
pub fn signature(isa: &dyn TargetIsa, arguments: usize) -> Signature {
    typed_signature(isa, I64, arguments)
}

fn typed_signature(isa: &dyn TargetIsa, ty: clif::Type, arguments: usize) -> Signature {
    let parameter = AbiParam::new(ty);
    Signature { params: vec![parameter; arguments], returns: vec![parameter], call_conv: isa.default_call_conv() }
}

impl Translator<'_> {
    /// Calls a function whose arguments and result have one type.
    pub(super) fn call(&mut self, function: *const (), arguments: &[clif::Value]) -> clif::Value {
        let ty = self.code.func.dfg.value_type(arguments[0]);
        let signature = *self
            .signatures
            .entry((ty, arguments.len()))
            .or_insert_with(|| self.code.import_signature(typed_signature(self.isa, ty, arguments.len())));
        let function = self.pointer(function);
        let call = self.code.ins().call_indirect(signature, function, arguments);
        self.code.inst_results(call)[0]
    }

    /// Calls a function that returns a status, and passes on any but 0.
    pub(super) fn attempt(&mut self, function: *const (), arguments: &[clif::Value]) {
        let (status, next) = (self.call(function, arguments), self.code.create_block());
        self.code.ins().brif(status, self.failure, &[status.into()], next, &[]);
        self.enter(next);
    }

    /// The unused arguments of a scalar function are left out, which the C convention allows.
    pub(super) fn special(&mut self, function: Special, arguments: &[Value], lane: u8) -> clif::Value {
        let arguments: Vec<_> = arguments.iter().map(|&argument| self.lane(argument, lane)).collect();
        self.call(function.scalar() as *const (), &arguments)
    }

    pub(super) fn map(&mut self, function: Special, input: Buffer, output: Buffer, length: Value) {
        let kernel = self.pointer(function.kernel().expect("only functions with a kernel are mapped") as *const ());
        let arguments = [kernel, self.start(input), self.start(output), self.int(length)];
        self.call(machine::map as *const (), &arguments);
    }

    /// Passes a statement's operands, as words on the stack, to `machine::perform`.
    pub(super) fn perform(&mut self, statement: &Statement) {
        let mut words = Vec::new();
        match statement {
            &Statement::Random { result, draw: draw @ (Draw::Uniform | Draw::Normal), .. } => {
                let function = if draw == Draw::Normal { machine::draw::<true> } else { machine::draw::<false> };
                let bits = self.call(function as *const (), &[self.machine]);
                let drawn = self.code.ins().bitcast(F64, clif::MemFlagsData::new(), bits);
                self.forms[result.index()] = Some(Form::Real(self.join([drawn; 2])));
                return;
            }
            Statement::Routine { inputs, output, .. } => {
                inputs.iter().chain([output]).for_each(|&matrix| words.extend(self.matrix(matrix, true)));
            }
            Statement::RoutineAdjoint(call) => {
                let matrices = call.primal().chain([(call.output_adjoint, true), (call.adjoint, true)]);
                matrices.for_each(|(matrix, is_read)| words.extend(self.matrix(matrix, is_read)));
            }
            Statement::Solve(solve) => {
                let jacobian = solve.sensitivity.and_then(|sensitivity| sensitivity.jacobian);
                for buffer in [Some(solve.inputs), Some(solve.outputs), jacobian] {
                    words.push(match buffer {
                        Some(buffer) => self.start(buffer),
                        None => self.constant(0),
                    });
                }
                words.extend(solve.settings().map(|setting| self.lane(setting, 0)));
            }
            _ => statement.uses(self.program, |value| words.push(self.lane(value, 0))),
        }
        let room = *self.words.get_or_insert_with(|| Self::stack_slot(&mut self.code, 16));
        let start = self.code.ins().stack_addr(I64, room, 0);
        for (offset, word) in (0..).step_by(8).zip(words) {
            self.code.ins().store(ALIGNED, word, start, offset);
        }
        let arguments = [self.machine, self.pointer(statement), start];
        self.attempt(machine::perform as *const (), &arguments);
        if let Some(result) = statement.defines() {
            let start = self.code.ins().stack_addr(I64, room, 0);
            let draw = self.code.ins().load(F64, ALIGNED, start, 0);
            self.forms[result.index()] = Some(Form::Real(self.join([draw; 2])));
        }
    }

    fn matrix(&mut self, matrix: Matrix, is_read: bool) -> [clif::Value; 3] {
        let start = if is_read {
            let (base, offset) = self.address(matrix.buffer, matrix.offset, 0);
            self.code.ins().iadd_imm_s(base, i64::from(offset))
        } else {
            self.constant(0)
        };
        [start, self.int(matrix.rows), self.int(matrix.columns)]
    }
}
