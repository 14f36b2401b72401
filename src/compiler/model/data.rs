//! Matches the values in data files to the declarations of the `data` block.

use std::sync::Arc;

use super::{Compiler, fault};
use crate::compiler::check::Element;
use crate::compiler::check::typed::{Declaration, Expression, Kind, Program, Variable, VariableId};
use crate::compiler::ir::Numbers;
use crate::compiler::lower::Constant;
use crate::compiler::syntax::tree::{Operator, SectionKind};
use crate::interface::data::{self, Data, Values};
use crate::interface::density::{Fault, Rng};
use crate::interface::source::{Diagnostic, did_you_mean};

/// Past this, a real may have been rounded from the integer that was meant.
const LARGEST_EXACT_INTEGER: f64 = (1u64 << 53) as f64;

fn describe(shape: &[usize]) -> String {
    match shape {
        [] => "a single number".into(),
        [1] => "a list of 1 number".into(),
        [length] => format!("a list of {length} numbers"),
        _ => format!("a table of size {}", shape.iter().map(usize::to_string).collect::<Vec<_>>().join(" x ")),
    }
}

/// Such as `[2, 1]`, for a position in the order of a data file.
fn indices(shape: &[usize], mut position: usize) -> String {
    let mut indices = vec![0; shape.len()];
    for (index, size) in indices.iter_mut().zip(shape).rev() {
        (*index, position) = (position % size + 1, position / size);
    }
    if shape.is_empty() { String::new() } else { format!("{indices:?}") }
}

/// Files do not tell a number from a list of one, nor say what an empty list would have held.
fn is_shape(found: &[usize], wanted: &[usize]) -> bool {
    let is_single = |shape: &[usize]| shape.iter().all(|&size| size == 1);
    let is_empty = wanted.contains(&0) && (found == [0] || found.last() == Some(&0) && wanted.starts_with(found));
    found == wanted || is_empty || is_single(found) && is_single(wanted)
}

/// The numbers of a variable, in the order of a buffer.
pub fn convert(variable: &Variable, shape: &[usize], found: data::Variable) -> Result<Numbers, Diagnostic> {
    let (name, origin) = (&variable.name, &found.origin);
    let error = |message: String| Diagnostic::new(variable.span, message);
    if let Values::Unusable(message) = found.values {
        return Err(error(message));
    }
    if !is_shape(&found.shape, shape) {
        let is_transposed = shape.len() == 2 && found.shape.iter().eq(shape.iter().rev());
        let message = format!("`{name}` must be {}, but in {origin} it is {}", describe(shape), describe(&found.shape));
        return Err(
            error(message).help(is_transposed.then(|| "transpose it: the outer list holds the rows".to_owned()))
        );
    }
    let mut numbers = match (found.values, variable.ty.is_integer()) {
        (Values::Ints(ints) | Values::Labelled { codes: ints, .. }, true) => Numbers::ints(ints),
        (Values::Ints(ints), false) => Numbers::reals(ints.into_iter().map(|n| n as f64)),
        (Values::Reals(reals), false) => Numbers::reals(reals),
        (Values::Reals(reals), true) => {
            if let Some(position) = reals.iter().position(|x| x.fract() != 0.0 || x.abs() > LARGEST_EXACT_INTEGER) {
                let (place, x) = (indices(shape, position), reals[position]);
                return Err(error(format!("`{name}{place}` must be an integer, but in {origin} it is {x:?}")));
            }
            Numbers::ints(reals.into_iter().map(|x| x as i64))
        }
        (Values::Labelled { labels, .. }, false) => {
            let example = labels.iter().find(|label| label.parse::<f64>().is_err()).or(labels.first());
            let message = format!(
                "`{name}` must be numbers, but in {origin} it has text, such as {:?}",
                example.map_or("", |one| one)
            );
            return Err(error(message).help("text is turned into codes only for an array of `int`".to_owned()));
        }
        (Values::Unusable(_), _) => unreachable!("this was reported above"),
    };
    if let (Element::Matrix, &[.., rows @ (2..), columns @ (2..)]) = (variable.ty.element, shape) {
        let mut transposed = Vec::with_capacity(numbers.bits.len());
        for matrix in numbers.bits.chunks(rows * columns) {
            (0..columns).for_each(|column| transposed.extend(matrix[column..].iter().step_by(columns)));
        }
        numbers.bits = transposed;
    }
    Ok(numbers)
}

/// `k`, if the expression is `variable + k`.
fn offset_from(expression: &Expression, variable: VariableId) -> Option<i64> {
    match &expression.kind {
        Kind::Variable(found) => (*found == variable).then_some(0),
        Kind::Binary(operator @ (Operator::Add | Operator::Subtract), operands) => {
            match (&operands[0].kind, &operands[1].kind) {
                (&Kind::Variable(found), &Kind::Int(k)) if found == variable => {
                    Some(if *operator == Operator::Add { k } else { -k })
                }
                _ => None,
            }
        }
        _ => None,
    }
}

/// The value of a size that was left out, and the variable whose shape or labels give it away.
fn infer<'p>(size: VariableId, program: &'p Program, data: &Data) -> Option<(i64, &'p str)> {
    let given = || {
        program
            .declarations(SectionKind::Data)
            .filter_map(|(one, variable)| Some((one, variable, data.get(&*variable.name)?)))
    };
    let from_shape = given().find_map(|(declaration, variable, found)| {
        let is_comparable = found.shape.len() == declaration.sizes.len() || found.shape.last() == Some(&0);
        let mut pairs = declaration.sizes.iter().zip(&found.shape).filter(|_| is_comparable);
        pairs.find_map(|(expression, &length)| {
            Some(((length as i64).checked_sub(offset_from(expression, size)?)?, &*variable.name))
        })
    });
    let from_labels = || {
        given().find_map(|(declaration, variable, found)| {
            match (&found.values, offset_from(declaration.upper.as_ref()?, size)?) {
                (Values::Labelled { labels, .. }, 0) => Some((labels.len() as i64, &*variable.name)),
                _ => None,
            }
        })
    };
    from_shape.or_else(from_labels)
}

/// `length` copies of a whole number, as the variable's type.
fn copies(variable: &Variable, number: i64, length: usize) -> Numbers {
    if variable.ty.is_integer() {
        Numbers::ints(vec![number; length])
    } else {
        Numbers::reals(vec![number as f64; length])
    }
}

fn missing(variable: &Variable, shape: &[usize], program: &Program, data: &Data) -> Diagnostic {
    let is_unused = |name: &&String| program.declarations(SectionKind::Data).all(|(_, other)| *other.name != **name);
    let guess = did_you_mean(&variable.name, data.keys().filter(is_unused).map(String::as_str));
    let message = format!("the data has no `{}`, which must be {}", variable.name, describe(shape));
    Diagnostic::new(variable.span, message).help(guess)
}

impl Compiler {
    /// Gives the `optional` variables that were absent, and now hold placeholders.
    pub(super) fn bind(
        &mut self,
        mut data: Data,
        optional: &[VariableId],
        rng: &mut Rng,
    ) -> Result<Vec<VariableId>, Fault> {
        let program = self.context.program.clone();
        // These come first and alone, since a size that they would have given away is not the cause.
        let unusable = |(_, variable): (_, &Variable)| match &data.get(&*variable.name)?.values {
            Values::Unusable(message) => Some(Diagnostic::new(variable.span, message.clone())),
            _ => None,
        };
        let mut errors: Vec<_> = program.declarations(SectionKind::Data).filter_map(unusable).collect();
        if !errors.is_empty() {
            return Err(fault(&self.context.sources, &errors));
        }
        let (mut absent, mut inferred) = (Vec::new(), Vec::<(VariableId, String)>::new());
        for (declaration, variable) in program.declarations(SectionKind::Data) {
            if !errors.is_empty() && !self.has_sizes(declaration) {
                continue;
            }
            let (id, shape) = (declaration.variable, self.shape(declaration, rng)?);
            let length = shape.iter().product();
            let numbers = if let Some(found) = data.remove(&*variable.name) {
                let is_misshapen = !is_shape(&found.shape, &shape);
                convert(variable, &shape, found).map_err(|error| {
                    let uses = |size| declaration.sizes.iter().any(|one| offset_from(one, size).is_some());
                    let note =
                        inferred.iter().find(|(size, _)| is_misshapen && uses(*size)).map(|(_, note)| note.clone());
                    Diagnostic { help: error.help.or(note), ..error }
                })
            } else if let Some((size, witness)) = infer(id, &program, &data).filter(|_| shape.is_empty()) {
                let note = format!("`{}` was not given, and was taken to be {size} from `{witness}`", variable.name);
                inferred.push((id, note));
                Ok(copies(variable, size, 1))
            } else if length == 0 || optional.contains(&id) {
                absent.push(id);
                Ok(copies(variable, 1, length))
            } else {
                Err(missing(variable, &shape, &program, &data))
            };
            match numbers {
                Ok(numbers) => drop(self.context.constants.insert(id, Constant { shape, numbers: Arc::new(numbers) })),
                Err(error) => errors.push(error),
            }
        }
        if errors.is_empty() { Ok(absent) } else { Err(fault(&self.context.sources, &errors)) }
    }

    fn shape(&self, declaration: &Declaration, rng: &mut Rng) -> Result<Vec<usize>, Fault> {
        if declaration.sizes.is_empty() {
            return Ok(Vec::new());
        }
        Ok(self.evaluate(rng, |lowering| lowering.data_sizes(declaration))?.iter().map(Constant::as_size).collect())
    }

    /// Whether its sizes plainly use only variables that have been bound.
    fn has_sizes(&self, declaration: &Declaration) -> bool {
        declaration.sizes.iter().all(|size| match size.kind {
            Kind::Int(_) => true,
            Kind::Variable(variable) => {
                self.context.constants.get(&variable).is_some_and(|size| size.numbers.range.low >= 0.0)
            }
            _ => false,
        })
    }
}
