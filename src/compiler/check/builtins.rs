//! Types the calls that the compiler lowers itself.

use super::calls::list;
use super::scope::Role;
use super::typed::*;
use super::{Checker, Element, Pattern, Type};
use crate::compiler::syntax::tree::{self, ExpressionKind, Name, SectionKind};
use crate::interface::source::Span;
use crate::math::random::Draw;
use crate::math::routines::Routine;
use crate::math::special::Special;

fn result_type(builtin: Builtin, types: &[Type]) -> Option<Type> {
    use Builtin::*;
    let scalars = types.iter().all(|ty| ty.is_scalar());
    let numbers = types.iter().all(|ty| ty.is_numeric());
    Some(match (builtin, types) {
        (Print | Reject | FatalError, _) if !types.contains(&Type::VOID) => Type::VOID,
        (Require, &[Type::INT, x, Type::TEXT, Type::TEXT]) if x.is_numeric() => Type::VOID,
        (RequireSize, [Type::INT, Type::INT, Type::TEXT, Type::TEXT]) => Type::VOID,
        (RequireIndex, [Type::INT, Type::INT, Type::TEXT]) => Type::VOID,
        _ if !numbers => return None,
        (Sqrt | Exp | Log | Log1p | Floor | Ceil, [x]) => x.promoted(),
        (Abs, &[x]) => x,
        (ToInt, [x]) if x.element.rank() == 0 => Element::Int.array(x.dimensions),
        (Size | NumElements | IsData, [_]) => Type::INT,
        (Rows | Cols, [x]) if x.is_dense() => Type::INT,
        (Dims, [_]) => Type::INTS,
        (Target, []) => Type::REAL,
        (Min | Max, &[a, b]) | (Select, &[Type::INT, a, b]) if scalars => a.join(b)?,
        (Times, [_, _]) if scalars => Type::REAL,
        (Derive, _) if scalars && types.len() % 2 == 1 => Type::REAL,
        (Repeat, [x, Type::INT]) => x.array(),
        (Flatten, [x]) => (if x.is_integer() { Type::INT } else { Type::REAL }).array(),
        (Reshape, [x, Type::INT, Type::INT]) if x.rank() == 1 => Type::MATRIX,
        (Concatenate, &[a, b]) if a.rank() > 0 => a.join(b)?,
        (AsVector, [x]) if x.rank() == 1 => Type::VECTOR,
        (AsMatrix, [x]) if x.rank() == 2 => Type::MATRIX,
        (AsArray, [x]) => Element::Real.array(x.rank()),
        _ => return None,
    })
}

impl Checker<'_> {
    /// A call of something built in, if `name` is one that this code may use.
    pub fn primitive(&mut self, name: &Name, arguments: &[tree::Expression], span: Span) -> Option<Expression> {
        let text = name.text.as_str();
        if text.ends_with('_') && !self.is_in_library() {
            return None;
        }
        let builtin = Builtin::from_text(text);
        let unread = match (builtin, text) {
            (Some(Builtin::Require), _) => Some(1),
            (Some(builtin), _) => builtin.measures().then_some(0),
            (None, "count_" | "is_lone_") => Some(0),
            (None, "item_" | "special_" | "draw_" | "routine_") => None,
            _ => return None,
        };
        let check = |(position, argument): (usize, &tree::Expression)| match &argument.kind {
            ExpressionKind::Name(name) if unread == Some(position) => self.variable(name, argument.span, None),
            _ => self.expression(argument),
        };
        let typed: Vec<_> = arguments.iter().enumerate().map(check).collect();
        if let Some(builtin) = builtin {
            return Some(self.builtin(builtin, typed, span));
        }
        if typed.iter().any(|argument| argument.ty.is_unknown()) {
            return Some(Expression::unknown(span));
        }
        let call =
            if typed.first()?.ty == Type::TEXT { native(text, typed, span) } else { self.item(text, typed, span) };
        Some(call.unwrap_or_else(|| self.error(span, format!("these are not valid arguments for `{text}`"))))
    }

    pub fn builtin(&mut self, builtin: Builtin, arguments: Vec<Expression>, span: Span) -> Expression {
        let types: Vec<_> = arguments.iter().map(|argument| argument.ty).collect();
        if builtin == Builtin::Target {
            if !self.may_add_to_target() && self.section != SectionKind::TransformedParameters {
                self.error(span, "`target()` is allowed only in `model`, `transformed parameters` and `_lp` functions");
            }
            self.functions.reads_target = true;
            let marker = self.marker(ON_PARAMETERS);
            self.sources.push(marker);
        }
        match result_type(builtin, &types) {
            Some(Type::VOID) => Expression { kind: Kind::Builtin(builtin, arguments), ty: Type::VOID, span },
            _ if types.iter().any(|ty| ty.is_unknown()) => Expression::unknown(span),
            Some(ty) => Expression { kind: Kind::Builtin(builtin, arguments), ty, span },
            None => self.error(span, format!("`{}` does not take ({})", builtin.text(), list(types.iter()))),
        }
    }

    /// `count_`, `is_lone_` and `item_`, which are settled by types. A vector is one item only in a `vectors` argument.
    fn item(&mut self, name: &str, mut arguments: Vec<Expression>, span: Span) -> Option<Expression> {
        let whole = arguments.remove(0);
        let is_vectors =
            matches!(whole.kind, Kind::Variable(id) if self.usages[id].role == Role::Argument(Pattern::Vectors));
        let is_lone = whole.ty.rank() == usize::from(is_vectors);
        let item = match (name, arguments.pop()) {
            ("is_lone_", None) => return Some(Expression::int(is_lone.into(), span)),
            ("count_", None) if is_lone => return Some(Expression::int(1, span)),
            ("count_", None) => return Some(self.builtin(Builtin::Size, vec![whole], span)),
            ("item_", Some(_)) if is_lone => whole,
            ("item_", Some(position)) if position.ty == Type::INT && whole.ty.rank() > 0 => {
                let ty = whole.ty.indexed([false]);
                Expression { kind: Kind::Index(Box::new(whole), vec![Index::At(position)]), ty, span }
            }
            _ => return None,
        };
        Some(if item.ty == Type::ROW_VECTOR { self.builtin(Builtin::AsVector, vec![item], span) } else { item })
    }
}

/// A call of Rust code, which the first argument names.
fn native(name: &str, mut arguments: Vec<Expression>, span: Span) -> Option<Expression> {
    let which = arguments.remove(0);
    let scalars = arguments.iter().all(|argument| argument.ty.is_scalar());
    let (kind, ty) = match (name, &arguments[..]) {
        ("special_", _) if scalars => {
            let special = Special::from_name(which.text()).filter(|special| special.arity() == arguments.len())?;
            (Kind::Special(special, arguments), Type::REAL)
        }
        ("draw_", [] | [_] | [_, _]) if scalars => (Kind::Draw(Draw::from_name(which.text())?, arguments), Type::REAL),
        ("routine_", [rows, columns, inputs @ ..])
            if [rows.ty, columns.ty] == [Type::INT; 2]
                && matches!(inputs.len(), 1 | 2)
                && inputs.iter().all(|input| input.ty.is_dense()) =>
        {
            (Kind::Routine(Routine::from_name(which.text())?, arguments), Type::MATRIX)
        }
        _ => return None,
    };
    Some(Expression { kind, ty, span })
}
