//! Expressions in the coordinates of the point, each stored once.

use std::hash::BuildHasher;

use rustc_hash::{FxBuildHasher, FxHashMap};

use crate::compiler::ir::*;
use crate::math::special::Special;

/// Stands for whatever could not be traced.
pub const UNKNOWN: Value = Value(0);

/// Unlike a `Builder` it does no algebra with constants, so that the passes of a loop keep one form whatever their data are.
pub struct Pool {
    nodes: Vec<Node>,
    numbers: FxHashMap<Op, Value>,
}

struct Node {
    op: Op,
    ty: Type,
    /// A hash of all but which constants and coordinates it has.
    form: u64,
    /// It is a sum of coordinates times constants.
    is_combination: bool,
}

impl Pool {
    pub fn new() -> Self {
        Self {
            nodes: vec![Node { op: Op::Opaque, ty: Type::Real, form: 0, is_combination: false }],
            numbers: FxHashMap::default(),
        }
    }

    pub fn op(&self, value: Value) -> Op {
        self.nodes[value.index()].op
    }

    pub fn form(&self, value: Value) -> u64 {
        self.nodes[value.index()].form
    }

    pub fn as_number(&self, value: Value) -> Option<Number> {
        let Op::Constant(ty, bits) = self.op(value) else { return None };
        Some(Number::from_bits(ty, bits))
    }

    pub fn as_int(&self, value: Value) -> Option<i64> {
        let Number::Int(n) = self.as_number(value)? else { return None };
        Some(n)
    }

    pub fn as_coordinate(&self, value: Value) -> Option<usize> {
        let Op::Load(_, index) = self.op(value) else { return None };
        Some(self.as_int(index)? as usize)
    }

    pub fn varies(&self, value: Value) -> bool {
        self.as_number(value).is_none()
    }

    pub fn is_combination(&self, value: Value) -> bool {
        self.nodes[value.index()].is_combination
    }

    pub fn number(&mut self, number: Number) -> Value {
        self.intern(Op::Constant(number.ty(), number.bits()), number.ty())
    }

    pub fn real(&mut self, x: f64) -> Value {
        self.number(Number::Real(x))
    }

    pub fn coordinate(&mut self, coordinate: usize) -> Value {
        let index = self.number(Number::Int(coordinate as i64));
        self.intern(Op::Load(Buffer(0), index), Type::Real)
    }

    pub fn binary(&mut self, op: Binary, a: Value, b: Value) -> Value {
        self.apply(Op::Binary(op, a, b))
    }

    pub fn special(&mut self, function: Special, argument: Value) -> Value {
        self.apply(Op::Special(function, [argument; 4]))
    }

    /// Any operation but a constant or a load.
    pub fn apply(&mut self, op: Op) -> Value {
        if let Some(number) = op.evaluate(|operand| self.as_number(operand)) {
            return self.number(number);
        }
        let ty = |value: Value| self.nodes[value.index()].ty;
        let ty = match op {
            Op::Binary(Binary::Add, a, b) if let Op::Unary(Unary::Negate, subtracted) = self.op(b) => {
                return self.binary(Binary::Subtract, a, subtracted);
            }
            Op::Binary(Binary::Subtract, a, b) if let Some(Number::Real(subtracted)) = self.as_number(b) => {
                let added = self.real(0.0 - subtracted);
                return self.binary(Binary::Add, a, added);
            }
            Op::Select(condition, a, b) if let Some(truth) = self.as_int(condition) => {
                return if truth != 0 { a } else { b };
            }
            Op::Special(Special::Log, [x, ..]) if let Op::Special(Special::Exp, [exponent, ..]) = self.op(x) => {
                return exponent;
            }
            Op::Derive { value, input, .. } if !self.varies(input) => return value,
            Op::Unary(op, a) => op.result_type(ty(a)),
            Op::Binary(op, a, _) => op.result_type(ty(a)),
            Op::Select(_, a, _) => ty(a),
            _ => Type::Real,
        };
        self.intern(op, ty)
    }

    fn intern(&mut self, op: Op, ty: Type) -> Value {
        let Self { nodes, numbers } = self;
        *numbers.entry(op).or_insert_with(|| {
            let form = match op {
                Op::Constant(..) => FxBuildHasher.hash_one(ty),
                _ => op.operands().fold(FxBuildHasher.hash_one(op.map(|_| UNKNOWN)), |form, operand| {
                    FxBuildHasher.hash_one((form, nodes[operand.index()].form))
                }),
            };
            let is_combination = |value: Value| nodes[value.index()].is_combination;
            let is_constant = |value: Value| matches!(nodes[value.index()].op, Op::Constant(..));
            let is_combination = match op {
                Op::Load(..) | Op::Constant(Type::Real, 0) => true,
                Op::Unary(Unary::Negate, a) => is_combination(a),
                Op::Binary(Binary::Add | Binary::Subtract, a, b) => is_combination(a) && is_combination(b),
                Op::Binary(Binary::Multiply, a, b) => {
                    (is_combination(a) && is_constant(b)) || (is_constant(a) && is_combination(b))
                }
                _ => false,
            };
            nodes.push(Node { op, ty, form, is_combination });
            Value(nodes.len() as u32 - 1)
        })
    }
}
