//! Counted loops. Independent passes run two at a time, one in each lane.

use cranelift::prelude::types::I64;
use cranelift::prelude::{self as clif, InstBuilder, IntCC};
use rustc_hash::{FxHashMap, FxHashSet};

use super::control::{Form, Translator};
use super::memory::Role;
use crate::compiler::ir::parallel::ParallelLoop;
use crate::compiler::ir::*;

/// A loop that may take more passes, or nanoseconds, than this looks for Ctrl-C on each pass.
const MOST_UNWATCHED_PASSES: f64 = 1e8;
/// A paired loop with a sum and no more statements than this is written out twice, to hide the latency of adding.
const MOST_INTERLEAVED: usize = 12;

/// What a paired loop adds to on every pass: an element, or else the log density.
pub type Sum = Option<(Buffer, Value)>;

impl Translator<'_> {
    pub(super) fn count(&mut self, statement: &Statement) {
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
