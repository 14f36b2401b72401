//! Keeps what one pass of a loop stores, and the next loads, in a register as well.
//!
//! A recurrence then waits for no memory, forward or in reverse.

use rustc_hash::FxHashMap;

use crate::compiler::ir::parallel::Strides;
use crate::compiler::ir::*;

/// The most elements that one loop carries.
const MOST_CARRIED: usize = 12;

/// Returns nothing if no loop has such elements.
pub fn carry_elements(program: &Program) -> Option<Program> {
    let mut lengths = FxHashMap::default();
    let mut is_wanted = false;
    walk(&program.main, &mut |statement| match *statement {
        Statement::Allocate { buffer, length, .. } if program.is_local(buffer) => {
            _ = lengths.insert(buffer, program.range(length).low)
        }
        _ => is_wanted = is_wanted || !carried(program, &lengths, statement).is_empty(),
    });
    is_wanted.then(|| {
        let mut copier = Copier::new(program);
        copier.functions();
        copy(&mut copier, &program.main, &lengths);
        copier.new.finish()
    })
}

/// Each load of a loop's body that reads what the pass before stored, with the value that was stored.
fn carried(program: &Program, lengths: &FxHashMap<Buffer, f64>, statement: &Statement) -> Vec<(Value, Value)> {
    let &Statement::For { index, start, end, ref body } = statement else { return Vec::new() };
    if program.trip_count(start, end).is_none_or(|passes| passes == 0) {
        return Vec::new();
    }
    let strides = Strides::of(program, index, body);
    let source = |load: Value| {
        let Op::Load(buffer, at) = program.op(load) else { return None };
        let (base, offset) = program.split_offset(at);
        let stride = strides.stride(base).filter(|&stride| stride != 0 && is_computed(program, body, base))?;
        let (mut stored, mut stores) = (None, 0);
        for inner in body {
            if let Statement::Store { buffer: written, index, value } = *inner
                && written == buffer
            {
                let (from, ahead) = program.split_offset(index);
                (from == base && ahead != offset).then_some(())?;
                (stored, stores) =
                    (if ahead.checked_sub(offset) == Some(stride) { Some(value) } else { stored }, stores + 1);
            }
        }
        let (stored, mut writes) = (stored?, 0);
        walk(body, &mut |inner| {
            inner
                .touches(program, |touched, access| writes += usize::from(touched == buffer && access == Access::Write))
        });
        (writes == stores && program.range(at).is_within(0.0, lengths.get(&buffer)? - 1.0)).then_some((load, stored))
    };
    let carried: Vec<_> = body.iter().filter_map(Statement::defines).filter_map(source).collect();
    if carried.len() > MOST_CARRIED { Vec::new() } else { carried }
}

/// Whether an index comes from the loop's own by arithmetic alone.
fn is_computed(program: &Program, body: &Block, value: Value) -> bool {
    let op = program.op(value);
    !body.iter().any(|inner| inner.defines() == Some(value))
        || !matches!(op, Op::Load(..) | Op::Opaque) && op.operands().all(|operand| is_computed(program, body, operand))
}

/// Computes an index, or the load at it, before the loop.
fn compute_early(copier: &mut Copier, body: &Block, value: Value) -> Value {
    if !body.iter().any(|inner| inner.defines() == Some(value)) {
        return copier.value(value);
    }
    let op = copier.old.op(value).map(|operand| compute_early(copier, body, operand));
    copier.new.emit(op)
}

fn copy<'a>(copier: &mut Copier<'a>, block: &'a [Statement], lengths: &FxHashMap<Buffer, f64>) {
    for statement in block {
        let carried = carried(copier.old, lengths, statement);
        let (false, &Statement::For { index, start, ref body, .. }) = (carried.is_empty(), statement) else {
            Copier::nest(copier, |copier| copier, statement, |copier, inner| copy(copier, inner, lengths));
            continue;
        };
        let first = copier.value(start);
        copier.bind(index, first);
        let mut cells = FxHashMap::default();
        for &(load, _) in &carried {
            let initial = compute_early(copier, body, load);
            cells.insert(load, copier.new.cell("carried", initial));
        }
        copier.begin(statement);
        for inner in body {
            match inner.defines().and_then(|load| Some((load, *cells.get(&load)?))) {
                Some((load, cell)) => {
                    let element = copier.new.get(cell);
                    copier.bind(load, element);
                }
                None => copy(copier, std::slice::from_ref(inner), lengths),
            }
        }
        for (load, stored) in carried {
            let stored = copier.value(stored);
            copier.new.set(cells[&load], stored);
        }
        copier.new.end();
    }
}
