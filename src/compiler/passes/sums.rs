//! Sends the terms of a sum straight to the log density, where that is all the sum is for.
//!
//! The loop that gathered it then passes on no derivative, so it fuses with its reverse, and its rows can merge.

use rustc_hash::FxHashMap;

use super::prune;
use crate::compiler::ir::*;

const MOST_ROUNDS: usize = 3;

/// Returns nothing if there is no such sum.
pub fn send_sums_to_target(program: &Program) -> Option<Program> {
    // A sum may feed another.
    std::iter::successors(send_once(program), send_once).take(MOST_ROUNDS).last()
}

fn send_once(program: &Program) -> Option<Program> {
    let mut finder = Finder {
        program,
        users: vec![User::None; program.values.len()],
        touches: FxHashMap::default(),
        sent: FxHashMap::default(),
    };
    walk(&program.main, &mut |statement| {
        statement.uses(program, |value| {
            let user = &mut finder.users[value.index()];
            *user = if matches!(user, User::None) { User::One(statement) } else { User::Many };
        });
        if !matches!(statement, Statement::Accumulate { .. }) {
            statement.touches(program, |buffer, _| *finder.touches.entry(buffer).or_default() += 1);
        }
    });
    finder.search(&program.main);
    if finder.sent.is_empty() {
        return None;
    }
    let mut copier = Copier::new(program);
    copier.functions();
    copy(&mut copier, &program.main, &finder.sent);
    Some(prune(copier.new.finish(), &[]))
}

#[derive(Clone, Copy)]
enum User<'a> {
    None,
    One(&'a Statement),
    Many,
}

/// One of the operations between a sum and the log density, as it applies to each term.
#[derive(Clone, Copy)]
enum Step {
    Negate,
    Scale(Binary, Value),
}

struct Finder<'a> {
    program: &'a Program,
    users: Vec<User<'a>>,
    /// How many statements touch each buffer other than to add to it.
    touches: FxHashMap<Buffer, usize>,
    sent: FxHashMap<Buffer, Vec<Step>>,
}

impl Finder<'_> {
    fn search(&mut self, block: &Block) {
        // The cells of this block that one statement reads, with the position of the last that adds to each.
        let mut last_added = FxHashMap::default();
        for (position, statement) in block.iter().enumerate() {
            statement.blocks().for_each(|inner| self.search(inner));
            if let Statement::Allocate { buffer, length, fill: Some(_) } = *statement
                && self.program.as_int(length) == Some(1)
                && self.program.is_local(buffer)
                && self.touches[&buffer] == 2
            {
                last_added.insert(buffer, position);
            }
            statement.walk(&mut |inner| {
                if let Statement::Accumulate { buffer, .. } = inner {
                    last_added.entry(*buffer).and_modify(|last| *last = position);
                }
            });
        }
        for (position, statement) in block.iter().enumerate() {
            if let Statement::Let(total) = *statement
                && let Op::Load(buffer, _) = self.program.op(total)
                && last_added.get(&buffer).is_some_and(|&last| last < position)
                && let Some(steps) = self.path(total, &block[position..])
            {
                self.sent.insert(buffer, steps);
            }
        }
    }

    /// How a value reaches the log density within `rest`, if it does so linearly and does nothing else.
    fn path(&self, mut value: Value, rest: &[Statement]) -> Option<Vec<Step>> {
        let mut steps = Vec::new();
        loop {
            let User::One(user) = self.users[value.index()] else { return None };
            let result = match *user {
                _ if !rest.as_ptr_range().contains(&std::ptr::from_ref(user)) => return None,
                Statement::Target(_) => return Some(steps),
                Statement::Let(result) => result,
                _ => return None,
            };
            // An infinite factor would make NaN of a term that is 0, so only a constant may scale.
            let is_scale = |factor| self.program.as_real(factor).is_some_and(f64::is_normal);
            match self.program.op(result) {
                Op::Binary(Binary::Subtract, _, b) if b == value => steps.push(Step::Negate),
                Op::Binary(Binary::Add | Binary::Subtract, ..) => {}
                Op::Unary(Unary::Negate, _) => steps.push(Step::Negate),
                Op::Binary(op @ (Binary::Multiply | Binary::Divide), _, factor) if is_scale(factor) => {
                    steps.push(Step::Scale(op, factor))
                }
                _ => return None,
            }
            value = result;
        }
    }
}

fn copy<'a>(copier: &mut Copier<'a>, block: &'a Block, sent: &FxHashMap<Buffer, Vec<Step>>) {
    for statement in block {
        match *statement {
            Statement::Accumulate { buffer, value, .. } if let Some(steps) = sent.get(&buffer) => {
                let term = steps.iter().fold(copier.value(value), |term, &step| match step {
                    Step::Negate => copier.new.unary(Unary::Negate, term),
                    Step::Scale(op, factor) => {
                        let factor = copier.value(factor);
                        copier.new.binary(op, term, factor)
                    }
                });
                copier.new.target(term);
            }
            _ => Copier::nest(copier, |copier| copier, statement, |copier, inner| copy(copier, inner, sent)),
        }
    }
}
