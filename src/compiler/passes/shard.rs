//! Cuts a large log density into shards that threads can evaluate apart.
//!
//! Each shard runs a share of the rows of the long loops, and all of what little else there is. How many there are
//! depends on the program alone, so their sum is the same on any number of threads.

use std::sync::Arc;

use crate::compiler::ir::*;

const MOST_SHARDS: usize = 16;
/// The least estimated nanoseconds of a shard, so that handing it to another thread pays.
const LEAST_COST: f64 = 300_000.0;
/// The most work that the shards may repeat, as a share of what they divide.
const MOST_REPEATED: f64 = 0.05;

fn is_divided(program: &Program, statement: &Statement) -> bool {
    matches!(*statement, Statement::For { start, end, .. } if program.as_int(start).and(program.as_int(end)).is_some())
        && program.statement_cost(statement, 0) > LEAST_COST / 10.0
        && program.outer_buffers(std::slice::from_ref(statement), Access::Write).is_empty()
}

/// How many shards `shard` makes, if it makes any.
pub fn shard_count(program: &Program) -> usize {
    let divided = program.main.iter().filter(|statement| is_divided(program, statement));
    let divided: f64 = divided.map(|statement| program.statement_cost(statement, 0)).sum();
    let repeated = program.cost() - divided + program.input().map_or(0, |(_, dimension)| dimension) as f64;
    ((divided / LEAST_COST).min(MOST_REPEATED * divided / repeated) as usize).min(MOST_SHARDS)
}

/// A program whose input ends with the number of a shard.
pub fn shard(program: &Program) -> Option<Program> {
    let ((input, dimension), count) = (program.input()?, shard_count(program));
    let must_run_once =
        |inner: &Statement| matches!(inner, Statement::Call(_) | Statement::Random { .. } | Statement::Write { .. });
    if count < 2 || program.has_output() || program.any(must_run_once) {
        return None;
    }

    let mut longer = program.clone();
    longer.buffers[input.index()].storage = Storage::Input(dimension + 1);
    let mut copier = Copier::new(&longer);
    copier.functions();
    let new = &mut copier.new;
    let (last, zero) = (new.int(dimension as i64), new.int(0));
    let number = new.load(input, last);
    let number = new.unary(Unary::ToInt, number);
    let is_first = new.binary(Binary::Equal, number, zero);
    for statement in &longer.main {
        let (true, &Statement::For { index, start, end, ref body }) = (is_divided(program, statement), statement)
        else {
            count_once(&mut copier, statement, is_first);
            continue;
        };
        let (first, passes) = (program.as_int(start)?, program.trip_count(start, end)?);
        // Counted in pairs of rows where possible, so that the compiled loop has no odd one left over.
        let unit = 2 - passes % 2;
        let bound = |shard: usize| (i128::from(passes / unit) * shard as i128 / count as i128) as i64;
        let tables = [
            Numbers::ints((0..count).map(bound)),
            Numbers::ints((0..count).map(|shard| bound(shard + 1) - bound(shard))),
        ];
        let new = &mut copier.new;
        let [skipped, length] = tables.map(|table| {
            let (table, unit) = (new.constant("shards", Arc::new(table)), new.int(unit));
            let units = new.load(table, number);
            new.multiply(units, unit)
        });
        let (start, pass) = (new.add_int(skipped, first), new.begin_count(length));
        let at = new.add(start, pass);
        copier.bind(index, at);
        copier.block(body);
        copier.new.end();
    }
    Some(copier.new.finish())
}

/// Copies a statement whose terms of the log density only the first shard adds.
fn count_once<'a>(copier: &mut Copier<'a>, statement: &'a Statement, is_first: Value) {
    if let Statement::Target(term) = *statement {
        let (term, zero) = (copier.value(term), copier.new.real(0.0));
        let counted = copier.new.select(is_first, term, zero);
        return copier.new.target(counted);
    }
    Copier::nest(
        copier,
        |copier| copier,
        statement,
        |copier, block| {
            block.iter().for_each(|inner| count_once(copier, inner, is_first));
        },
    );
}
