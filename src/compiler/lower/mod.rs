//! From the checked program to the IR.
//!
//! A container is a shape with either a strided view of a buffer or a function from indices to an element, so chains
//! of elementwise operations become one loop. Calls are inlined, and loops are never unrolled here.

mod builtins;
mod calls;
mod constants;
mod constraints;
mod control;
mod draws;
mod expressions;
mod failures;
mod gaps;
mod indexing;
mod intractable;
mod observations;
mod operators;
mod prior;
mod programs;
mod sampling;
mod slots;
mod solvers;
mod switches;
mod terms;
mod variables;

use std::rc::Rc;
use std::sync::Arc;

pub use constants::{Constant, Evaluation, Fitted};
pub use observations::observed;
pub use programs::{Findings, SAVED};
use rustc_hash::FxHashMap;

use crate::compiler::check::typed::{self, FunctionId, Locals, ON_PARAMETERS};
use crate::compiler::check::{Functions, Instance};
use crate::compiler::ir::{Buffer, Builder, Program, Value};
use crate::interface::density::Part;
use crate::interface::source::{Diagnostic, Sources, Span};
use slots::Slot;
use terms::{Label, Term};

type Result<T> = std::result::Result<T, Vec<Diagnostic>>;

/// Operations in one program, after inlining.
pub const MOST_OPERATIONS: usize = 2_000_000;
/// Loops, branches and calls within each other, after inlining.
pub const DEEPEST_NESTING: usize = 400;

/// What lowering reads. All but the program grow as the data are bound.
pub struct Context {
    pub sources: Arc<Sources>,
    pub program: Arc<typed::Program>,
    /// The values of data and transformed data, by variable.
    pub constants: FxHashMap<typed::VariableId, Constant>,
    /// The shapes of the variables that a run saves.
    pub shapes: FxHashMap<typed::VariableId, Vec<usize>>,
    pub fitted: Fitted,
}

/// Builds one program.
pub struct Lowering<'a> {
    ir: Builder,
    context: &'a Context,
    functions: &'a mut Functions,
    frame: Frame,
    /// The functions being inlined, outermost first.
    inlining: Vec<FunctionId>,
    recursions: Vec<calls::Recursion>,
    blame: Blame,
    /// The values in the message being composed.
    shown: Vec<Value>,
    /// What the expression being lowered has read so far.
    taint: Taint,
    goal: Goal,
    switches: switches::Switches,
    gaps: gaps::Gaps,
    keeps_jacobian: bool,
    /// The running total, for a model that calls `target()`.
    total: Option<Buffer>,
    findings: Findings,
    /// Results of branches whose size proved constant, or which were never used.
    settled_slots: FxHashMap<Buffer, Option<Value>>,
    steps: usize,
}

/// What becomes of the terms of the density.
enum Goal {
    /// They are dropped.
    Values,
    Density(Part),
    Observations(observations::Observations),
    Prior(prior::PriorPass),
    Task(intractable::Row),
}

/// The variables of the blocks, or of one call.
struct Frame {
    locals: Arc<Locals>,
    bindings: Vec<Option<Term>>,
    /// The bits of `Variable::depends` that mean a dependence on parameters in this call.
    varying: u64,
    /// The buffers of mutable variables, in increasing order.
    mutable: Vec<Buffer>,
    /// How many IR blocks were open at the call.
    depth: usize,
    /// Records a jump out of the innermost loop's pass, or out of the function.
    exit: Option<Buffer>,
    /// The result, if a return is reached unconditionally, and otherwise where it is put.
    result: Option<Term>,
    slot: Option<Slot>,
}

/// Where in the user's text a failure is reported.
#[derive(Clone, Default)]
struct Blame {
    span: Span,
    /// The library function that the user called there.
    function: Option<Arc<Instance>>,
    /// The variable whose constraint the library is checking.
    subject: Option<Rc<Label>>,
}

#[derive(Clone, Copy, Default, PartialEq)]
struct Taint {
    /// It may depend on the parameters.
    varies: bool,
    /// It involves a density whose variate is data.
    is_likelihood: bool,
}

impl std::ops::BitOrAssign for Taint {
    fn bitor_assign(&mut self, other: Self) {
        self.varies |= other.varies;
        self.is_likelihood |= other.is_likelihood;
    }
}

impl Frame {
    fn new(locals: &Arc<Locals>, varying: u64, depth: usize) -> Self {
        Self {
            locals: locals.clone(),
            bindings: vec![None; locals.variables.len()],
            varying: varying | ON_PARAMETERS,
            mutable: Vec::new(),
            depth,
            exit: None,
            result: None,
            slot: None,
        }
    }
}

impl<'a> Lowering<'a> {
    pub fn new(context: &'a Context, functions: &'a mut Functions) -> Self {
        Self {
            ir: Builder::default().literal(true),
            context,
            functions,
            frame: Frame::new(&context.program.locals, u64::MAX, 0),
            inlining: Vec::new(),
            recursions: Vec::new(),
            blame: Blame::default(),
            shown: Vec::new(),
            taint: Taint::default(),
            goal: Goal::Values,
            switches: Default::default(),
            gaps: Default::default(),
            keeps_jacobian: true,
            total: None,
            findings: Findings::default(),
            settled_slots: FxHashMap::default(),
            steps: 0,
        }
    }

    fn finish(self) -> Program {
        let mut program = self.ir.finish();
        slots::localize(&mut program, self.settled_slots);
        program
    }

    /// Lowers a piece of text. Failures inside it are reported there, if it is the user's.
    fn at<T>(&mut self, span: Span, inside: impl FnOnce(&mut Self) -> Result<T>) -> Result<T> {
        self.steps += 1;
        if self.steps.max(self.ir.values.len()) > MOST_OPERATIONS {
            return self
                .refuse(format!("with its calls inlined, the model passes the limit of {MOST_OPERATIONS} operations"));
        }
        if self.ir.depth().max(self.inlining.len()) > DEEPEST_NESTING {
            return self.refuse(format!("loops, branches and calls nest past the limit of {DEEPEST_NESTING} here"));
        }
        let outer = self.blame.span;
        if !span.is_in_library() {
            self.blame.span = span;
        }
        let result = crate::compiler::syntax::with_stack(|| inside(self));
        self.blame.span = outer;
        result
    }

    fn refuse<T>(&self, message: impl Into<String>) -> Result<T> {
        Err(vec![Diagnostic::new(self.blame.span, message)])
    }
}
