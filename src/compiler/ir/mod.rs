//! The log-density IR: structured loops and branches over scalar SSA values and flat buffers.
//!
//! Values are pure and visible in the rest of the block that defines them. Everything that changes lives in a
//! buffer, so blocks have no arguments: a mutable scalar is a buffer of one element, which the JIT keeps in a
//! register. Indices start at 0 and are not checked; lowering emits the `Check`s that keep them in range.

mod builder;
mod copier;
pub mod cost;
pub mod dependence;
mod fold;
pub mod host;
pub mod interpreter;
pub mod noise;
mod op;
pub mod parallel;
mod range;
mod text;
pub mod verify;
mod visit;

use std::sync::Arc;

pub use builder::Builder;
pub use copier::Copier;
pub use op::{Binary, Number, Op, Slope, Type, Unary};
pub use range::Range;
pub use visit::{Access, walk};

use crate::interface::source::Span;
use crate::math::random::Draw;
use crate::math::routines::Routine;
use crate::math::solvers::Solver;
use crate::math::special::Special;

macro_rules! index_type {
    ($($(#[$note:meta])* $name:ident),+) => {$(
        $(#[$note])*
        #[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
        pub struct $name(pub u32);

        impl $name {
            pub fn index(self) -> usize {
                self.0 as usize
            }
        }
    )+};
}

index_type!(Value, Buffer, Function, Site);

pub type Block = Vec<Statement>;

#[derive(Clone, Debug, Default)]
pub struct Program {
    pub main: Block,
    /// Recursive functions and solvers' systems; everything else is inlined.
    pub functions: Vec<Block>,
    pub values: Vec<ValueInfo>,
    pub buffers: Vec<BufferInfo>,
    pub sites: Vec<SiteInfo>,
    /// Arithmetic on reals stands as written, with no algebra and no proofs from ranges. Copies keep this.
    pub is_literal: bool,
}

#[derive(Clone, Copy, Debug)]
pub struct ValueInfo {
    pub op: Op,
    pub ty: Type,
    pub range: Range,
}

#[derive(Clone, Debug)]
pub struct BufferInfo {
    /// For the text form alone.
    pub name: Arc<str>,
    pub ty: Type,
    pub storage: Storage,
}

#[derive(Clone, Debug)]
pub enum Storage {
    Constant(Arc<Numbers>),
    /// This many reals from the caller, which are never written: the point.
    Input(usize),
    /// This many reals for the caller.
    Output(usize),
    /// Belongs to one call of one function, and is visible from its one `Allocate` to the end of that block.
    Local,
    /// Lasts for the whole run and is shared by all functions, which is how they pass arguments and results.
    /// It may be allocated any number of times, anywhere, so it also holds a result whose size a branch decides.
    Shared,
}

/// The contents of a buffer. Both types are kept as bits, so that all code that moves them is written once.
#[derive(Clone, Debug)]
pub struct Numbers {
    pub ty: Type,
    pub bits: Vec<u64>,
    pub range: Range,
    /// All have the same bits, which a range cannot tell of zeros.
    pub is_uniform: bool,
}

/// A place in the model that can fail.
#[derive(Clone, Debug)]
pub struct SiteInfo {
    pub kind: Failure,
    pub span: Span,
    /// Each `{}` stands for the next of the check's `shown` values.
    pub message: Arc<str>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Failure {
    /// Ends the run.
    Fatal,
    /// Rejects the proposal.
    Reject,
    /// Rejects if the condition depends on the parameters, and otherwise ends the run.
    Domain,
}

#[derive(Clone, Debug)]
pub enum Statement {
    /// Computes a value. Constants have no `Let`: they are visible everywhere.
    Let(Value),
    /// Gives a buffer `length` elements. Without `fill`, a local buffer's are unspecified, and a shared buffer
    /// keeps what it has and only ever grows, with zeros. The output can be filled, at its own length.
    Allocate {
        buffer: Buffer,
        length: Value,
        fill: Option<Value>,
    },
    Store {
        buffer: Buffer,
        index: Value,
        value: Value,
    },
    /// Adds to an element. Real sums may be taken in any order.
    Accumulate {
        buffer: Buffer,
        index: Value,
        value: Value,
    },
    /// Adds to the log density, which is what running a program returns. Only in `main` and functions it calls.
    Target(Value),
    /// Fails if `condition` is 0.
    Check {
        condition: Value,
        site: Site,
        shown: Vec<Value>,
    },
    /// `index` runs from `start` up to but not including `end`.
    For {
        index: Value,
        start: Value,
        end: Value,
        body: Block,
    },
    /// Repeats while element 0 of `condition` is not 0, testing it before each pass.
    While {
        condition: Buffer,
        body: Block,
    },
    If {
        condition: Value,
        then: Block,
        otherwise: Block,
    },
    Call(Function),
    Routine {
        routine: Routine,
        inputs: Vec<Matrix>,
        output: Matrix,
    },
    /// Adds to `adjoint`, which has the shape of input `which`.
    RoutineAdjoint(Box<RoutineAdjoint>),
    Solve(Box<Solve>),
    /// Applies a function to the first `length` elements of `input`.
    Map {
        function: Special,
        input: Buffer,
        output: Buffer,
        length: Value,
    },
    /// Defines the real `result`.
    Random {
        result: Value,
        draw: Draw,
        arguments: [Value; 2],
    },
    /// Appends to a line: `Channel::Print` is printed at a newline, `Channel::Failure` precedes a failed check's message.
    Write {
        channel: Channel,
        fragment: Fragment,
    },
}

/// A dense column-major run of reals in a buffer.
#[derive(Clone, Copy, Debug)]
pub struct Matrix {
    pub buffer: Buffer,
    pub offset: Value,
    pub rows: Value,
    pub columns: Value,
}

#[derive(Clone, Debug)]
pub struct RoutineAdjoint {
    pub routine: Routine,
    pub which: usize,
    pub inputs: Vec<Matrix>,
    pub output: Matrix,
    pub output_adjoint: Matrix,
    pub adjoint: Matrix,
}

/// See `Solver` for the layouts. All buffers are allocated beforehand.
#[derive(Clone, Debug)]
pub struct Solve {
    pub solver: Solver,
    /// Reads the shared buffer `argument` and fills the shared buffer `result`. Anything else that it reads from
    /// outside must not depend on the parameters.
    pub system: Function,
    pub argument: Buffer,
    pub argument_length: Value,
    pub result: Buffer,
    pub states: Value,
    pub times: Value,
    pub delays: Value,
    pub relative_tolerance: Value,
    pub absolute_tolerance: Value,
    pub most_steps: Value,
    pub inputs: Buffer,
    pub input_length: Value,
    pub outputs: Buffer,
    pub output_length: Value,
    pub start_varies: bool,
    pub site: Site,
    /// Added by autodiff.
    pub sensitivity: Option<Sensitivity>,
}

#[derive(Clone, Copy, Debug)]
pub struct Sensitivity {
    /// Like `Solve::system`, and also fills the shared buffer `system_jacobian`.
    pub system: Function,
    pub system_jacobian: Buffer,
    /// Receives the Jacobian of the outputs, if that is wanted.
    pub jacobian: Option<Buffer>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Channel {
    Print,
    Failure,
}

#[derive(Clone, Debug)]
pub enum Fragment {
    Text(Arc<str>),
    Number(Value),
}

impl Numbers {
    pub fn new(ty: Type, bits: Vec<u64>) -> Self {
        let (range, is_uniform) = (Range::covering(ty, &bits), bits.windows(2).all(|pair| pair[0] == pair[1]));
        Self { ty, bits, range, is_uniform }
    }

    pub fn reals(values: impl IntoIterator<Item = f64>) -> Self {
        Self::new(Type::Real, values.into_iter().map(f64::to_bits).collect())
    }

    pub fn ints(values: impl IntoIterator<Item = i64>) -> Self {
        Self::new(Type::Int, values.into_iter().map(i64::cast_unsigned).collect())
    }

    /// For a load that is evaluated ahead of its check. Out of range the result is never used, so any element will do.
    #[inline]
    pub fn bits_or_any(&self, index: u64) -> u64 {
        self.bits.get(index as usize).or(self.bits.first()).copied().unwrap_or(0)
    }

    pub fn get(&self, index: usize) -> Option<Number> {
        self.bits.get(index).map(|&bits| Number::from_bits(self.ty, bits))
    }
}

impl Program {
    pub fn op(&self, value: Value) -> Op {
        self.values[value.index()].op
    }

    pub fn ty(&self, value: Value) -> Type {
        self.values[value.index()].ty
    }

    pub fn range(&self, value: Value) -> Range {
        self.values[value.index()].range
    }

    pub fn buffer(&self, buffer: Buffer) -> &BufferInfo {
        &self.buffers[buffer.index()]
    }

    pub fn as_number(&self, value: Value) -> Option<Number> {
        match self.op(value) {
            Op::Constant(ty, bits) => Some(Number::from_bits(ty, bits)),
            _ => None,
        }
    }

    pub fn as_int(&self, value: Value) -> Option<i64> {
        match self.op(value) {
            Op::Constant(Type::Int, bits) => Some(bits.cast_signed()),
            _ => None,
        }
    }

    pub fn as_real(&self, value: Value) -> Option<f64> {
        match self.op(value) {
            Op::Constant(Type::Real, bits) => Some(f64::from_bits(bits)),
            _ => None,
        }
    }

    pub fn contents(&self, buffer: Buffer) -> Option<&Arc<Numbers>> {
        match &self.buffer(buffer).storage {
            Storage::Constant(numbers) => Some(numbers),
            _ => None,
        }
    }
}
