//! Arithmetic on scalars, vectors and matrices.

use super::terms::{COMPUTED, Term};
use super::{Lowering, Result};
use crate::compiler::check::Type;
use crate::compiler::ir::{self, Binary, Failure, Matrix, Statement, Unary, Value};
use crate::compiler::syntax::tree::Operator;
use crate::math::routines::Routine;

/// Whole exponents up to this become products.
const LARGEST_PRODUCT_POWER: f64 = 8.0;

impl Lowering<'_> {
    pub(super) fn binary(&mut self, operator: Operator, [a, b]: [Term; 2], ty: Type) -> Result<Term> {
        if operator == Operator::Multiply && !a.is_scalar() && !b.is_scalar() {
            return self.product(a, b, ty);
        }
        self.zip(ty, vec![a, b], move |this, scalars| {
            let (a, b) = (scalars[0].value(), scalars[1].value());
            match operator {
                Operator::Power | Operator::PowerElements => match this.small_power(a, b) {
                    Some(power) => Ok(power),
                    None => Ok(this.call_library("pow", scalars)?.value()),
                },
                _ => Ok(this.arithmetic(operator, a, b)),
            }
        })
    }

    /// Both as reals, unless both are integers.
    pub(super) fn alike(&mut self, a: Value, b: Value) -> (Value, Value) {
        if self.ir.ty(a) == self.ir.ty(b) { (a, b) } else { (self.promote(a), self.promote(b)) }
    }

    pub(super) fn arithmetic(&mut self, operator: Operator, a: Value, b: Value) -> Value {
        use Operator::*;

        let (a, b) = self.alike(a, b);
        let (op, fits) = match operator {
            Add if let Some(gap) = self.exact_sum(a, b) => return gap,
            Subtract if let Some(gap) = self.exact_difference(a, b) => return gap,
            Greater => return self.ir.binary(Binary::Less, b, a),
            GreaterEqual => return self.ir.binary(Binary::LessEqual, b, a),
            Less => (Binary::Less, None),
            LessEqual => (Binary::LessEqual, None),
            Equal => (Binary::Equal, None),
            NotEqual => (Binary::NotEqual, None),
            Add => (Binary::Add, Some(Binary::AddFits)),
            Subtract => (Binary::Subtract, Some(Binary::SubtractFits)),
            Multiply | MultiplyElements => (Binary::Multiply, Some(Binary::MultiplyFits)),
            Remainder => (Binary::Remainder, None),
            _ => (Binary::Divide, None),
        };
        if self.ir.ty(a) == ir::Type::Int {
            if let Some(fits) = fits {
                let fits = self.ir.binary(fits, a, b);
                self.require(fits, Failure::Fatal, |this| {
                    format!("{} {} {} overflows a 64-bit integer", this.show(a), operator.text(), this.show(b))
                });
            } else if !op.is_comparison() {
                self.require_quotient(a, b);
            }
        }
        self.ir.binary(op, a, b)
    }

    fn require_quotient(&mut self, a: Value, b: Value) {
        let [zero, minus_one, least] = [0, -1, i64::MIN].map(|n| self.ir.int(n));
        let is_divisor = self.ir.binary(Binary::NotEqual, b, zero);
        self.require(is_divisor, Failure::Domain, |this| format!("the integer {} is divided by 0", this.show(a)));
        let escapes = [(a, least), (b, minus_one)].map(|(value, bad)| self.ir.binary(Binary::NotEqual, value, bad));
        let fits = self.ir.binary(Binary::Or, escapes[0], escapes[1]);
        self.require(fits, Failure::Fatal, |this| format!("{} / -1 overflows a 64-bit integer", this.show(a)));
    }

    /// Negation or the absolute value, which overflow for the least integer.
    pub(super) fn signed(&mut self, op: Unary, a: Value) -> Value {
        if self.ir.ty(a) == ir::Type::Int {
            let zero = self.int(0);
            let fits = self.ir.binary(Binary::SubtractFits, zero, a);
            self.require(fits, Failure::Fatal, |this| format!("-({}) overflows a 64-bit integer", this.show(a)));
        }
        self.ir.unary(op, a)
    }

    pub(super) fn small_power(&mut self, base: Value, exponent: Value) -> Option<Value> {
        let exponent = self.ir.as_number(exponent)?.to_real();
        if exponent.fract() != 0.0 || exponent.abs() > LARGEST_PRODUCT_POWER {
            return None;
        }
        let (one, base, whole) = (self.ir.real(1.0), self.promote(base), exponent.abs() as u32);
        let power = (0..u32::BITS - whole.leading_zeros()).rev().fold(one, |power, bit| {
            let square = self.ir.multiply(power, power);
            if whole >> bit & 1 == 1 { self.ir.multiply(square, base) } else { square }
        });
        Some(if exponent < 0.0 { self.ir.divide(one, power) } else { power })
    }

    /// Adds up the values that `body` passes to its last argument.
    pub(super) fn sum(
        &mut self,
        body: impl FnOnce(&mut Self, &dyn Fn(&mut Self, Value)) -> Result<()>,
    ) -> Result<Term> {
        let (first, zero) = (self.int(0), self.ir.real(0.0));
        let total = self.ir.cell("sum", zero);
        body(self, &|this, value| this.ir.accumulate(total, first, value))?;
        let value = self.ir.get(total);
        Ok(self.scalar(value))
    }

    fn product(&mut self, a: Term, b: Term, ty: Type) -> Result<Term> {
        if a.ty == Type::VECTOR {
            let shape = vec![a.shape[0], b.shape[0]];
            self.require_valid_shape(&shape, "the product");
            let inputs = vec![self.rereadable(a)?, self.rereadable(b)?];
            return self.lazy(ty, shape, COMPUTED, inputs, |this, inputs, at| {
                let (x, y) = (this.element(&inputs[0], &at[..1])?, this.element(&inputs[1], &at[1..])?);
                Ok(this.ir.multiply(x, y))
            });
        }
        self.require_match(&a, &b, (a.shape[a.shape.len() - 1], b.shape[0]));
        if ty.is_scalar() {
            return self.sum(|this, add| {
                this.each(&a, |this, at| {
                    let (x, y) = (this.element(&a, at)?, this.element(&b, at)?);
                    let product = this.ir.multiply(x, y);
                    add(this, product);
                    Ok(())
                })
            });
        }
        let (mut left, right) = (self.matrix(a)?, self.matrix(b)?);
        if ty == Type::ROW_VECTOR {
            left = Matrix { rows: left.columns, columns: left.rows, ..left };
        }
        let product = self.routine(Routine::Multiply, vec![left, right], vec![left.rows, right.columns])?;
        match ty {
            Type::VECTOR => self.reshaped(product, ty, vec![left.rows]),
            Type::ROW_VECTOR => self.reshaped(product, ty, vec![right.columns]),
            _ => Ok(product),
        }
    }

    pub(super) fn routine(&mut self, routine: Routine, inputs: Vec<Matrix>, shape: Vec<Value>) -> Result<Term> {
        let result = self.allocate(routine.name(), Type::MATRIX, shape, None);
        let output = self.matrix(result.clone())?;
        self.ir.push(Statement::Routine { routine, inputs, output });
        Ok(result)
    }
}
