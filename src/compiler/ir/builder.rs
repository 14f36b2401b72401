//! Builds a program in order. Every operation is folded, shared with an equal one and hoisted out of loops on the way in.

use std::sync::Arc;

use rustc_hash::FxHashMap;

use super::*;

pub struct Builder {
    program: Program,
    /// The open blocks, outermost first.
    scopes: Vec<Scope>,
    /// For each value, the position in `scopes` of the block that defines it.
    depths: Vec<u32>,
    shared: FxHashMap<Op, Value>,
    /// Conditions that an earlier check or an enclosing branch has settled.
    settled: FxHashMap<Value, bool>,
    /// The functions whose building `begin_function` interrupted.
    suspended: Vec<Suspended>,
}

struct Suspended {
    scopes: Vec<Scope>,
    shared: FxHashMap<Op, Value>,
    settled: FxHashMap<Value, bool>,
}

struct Scope {
    opener: Opener,
    block: Block,
    shared: Vec<Op>,
    settled: Vec<Value>,
}

enum Opener {
    Main,
    Function(Function),
    For { index: Value, start: Value, end: Value },
    While(Buffer),
    Then(Value),
    Otherwise(Value, Block),
}

impl Scope {
    fn new(opener: Opener) -> Self {
        Self { opener, block: Block::new(), shared: Vec::new(), settled: Vec::new() }
    }

    fn is_loop(&self) -> bool {
        matches!(self.opener, Opener::For { .. } | Opener::While(_))
    }
}

impl Default for Builder {
    fn default() -> Self {
        Self::with_tables(Vec::new(), Vec::new())
    }
}

/// Reading the program so far, such as `as_int`, needs no detour.
impl std::ops::Deref for Builder {
    type Target = Program;

    fn deref(&self) -> &Program {
        &self.program
    }
}

/// Values.
impl Builder {
    pub fn number(&mut self, number: Number) -> Value {
        let op = Op::Constant(number.ty(), number.bits());
        if let Some(&value) = self.shared.get(&op) {
            return value;
        }
        let value = self.define(op, number.ty(), Range::of(number), 0);
        self.shared.insert(op, value);
        value
    }

    pub fn int(&mut self, n: i64) -> Value {
        self.number(Number::Int(n))
    }

    pub fn real(&mut self, x: f64) -> Value {
        self.number(Number::Real(x))
    }

    pub fn unary(&mut self, op: Unary, a: Value) -> Value {
        self.emit(Op::Unary(op, a))
    }

    pub fn binary(&mut self, op: Binary, a: Value, b: Value) -> Value {
        self.emit(Op::Binary(op, a, b))
    }

    pub fn add(&mut self, a: Value, b: Value) -> Value {
        self.binary(Binary::Add, a, b)
    }

    pub fn subtract(&mut self, a: Value, b: Value) -> Value {
        self.binary(Binary::Subtract, a, b)
    }

    pub fn multiply(&mut self, a: Value, b: Value) -> Value {
        self.binary(Binary::Multiply, a, b)
    }

    pub fn divide(&mut self, a: Value, b: Value) -> Value {
        self.binary(Binary::Divide, a, b)
    }

    pub fn add_int(&mut self, a: Value, n: i64) -> Value {
        let n = self.int(n);
        self.add(a, n)
    }

    pub fn select(&mut self, condition: Value, then: Value, otherwise: Value) -> Value {
        self.emit(Op::Select(condition, then, otherwise))
    }

    pub fn special(&mut self, function: Special, arguments: &[Value]) -> Value {
        self.emit(Op::Special(function, std::array::from_fn(|k| *arguments.get(k).unwrap_or(&arguments[0]))))
    }

    /// `value`, whose derivative is given by pairs of an input and a partial instead of by how it was computed.
    pub fn derive(&mut self, value: Value, partials: &[(Value, Value)]) -> Value {
        let detached = self.unary(Unary::Detach, value);
        partials.iter().fold(detached, |value, &(input, partial)| self.emit(Op::Derive { value, input, partial }))
    }

    pub fn load(&mut self, buffer: Buffer, index: Value) -> Value {
        self.emit(Op::Load(buffer, index))
    }

    /// Loads at the end of an enclosing block, for a caller who knows that this is safe and gives the same.
    pub fn load_at(&mut self, depth: usize, buffer: Buffer, index: Value) -> Value {
        let ty = self.buffer(buffer).ty;
        let value = self.define(Op::Load(buffer, index), ty, Range::any(ty), depth);
        self.push_at(depth, Statement::Let(value));
        value
    }

    /// A value that no statement defines, for a builder that only serves as a pool of expressions.
    pub fn unknown(&mut self, ty: Type, range: Range) -> Value {
        self.define(Op::Opaque, ty, range, 0)
    }

    pub fn get(&mut self, cell: Buffer) -> Value {
        let first = self.int(0);
        self.load(cell, first)
    }

    pub fn random(&mut self, draw: Draw, arguments: [Value; 2]) -> Value {
        let result = self.define(Op::Opaque, Type::Real, Range::any(Type::Real), self.depth());
        self.push(Statement::Random { result, draw, arguments });
        result
    }

    /// The value of any operation but `Opaque`.
    pub fn emit(&mut self, op: Op) -> Value {
        if let Op::Constant(ty, bits) = op {
            return self.number(Number::from_bits(ty, bits));
        }
        if let Some(&value) = self.shared.get(&op) {
            return self.refined(value);
        }
        if let Some(value) = self.fold(op) {
            return value;
        }
        let (ty, range) = self.describe(op);
        let range = if self.is_literal && ty == Type::Real { Range::any(ty) } else { range };
        if ty == Type::Int && range.low == range.high {
            return self.int(range.low as i64);
        }
        let changes = matches!(op, Op::Load(buffer, _) if !self.is_read_only(buffer));
        let depth = if changes { self.depth() } else { self.home(op) };
        let value = self.define(op, ty, range, depth);
        self.scopes[depth].block.push(Statement::Let(value));
        if !changes {
            self.scopes[depth].shared.push(op);
            self.shared.insert(op, value);
        }
        value
    }

    /// A constant, where the value is a condition that is settled here.
    pub fn refined(&mut self, value: Value) -> Value {
        match self.settled.get(&value) {
            Some(&truth) => self.int(truth.into()),
            None => value,
        }
    }

    /// How many open blocks enclose the one that defines `value`.
    pub fn depth_of(&self, value: Value) -> usize {
        self.depths[value.index()] as usize
    }

    /// Whether `value` is the same throughout some loop that is open.
    pub fn is_invariant(&self, value: Value) -> bool {
        self.scopes[self.depth_of(value) + 1..].iter().any(Scope::is_loop)
    }

    /// How many open blocks enclose the current one.
    pub fn depth(&self) -> usize {
        self.scopes.len() - 1
    }

    fn define(&mut self, op: Op, ty: Type, range: Range, depth: usize) -> Value {
        self.program.values.push(ValueInfo { op, ty, range });
        self.depths.push(depth as u32);
        Value(self.depths.len() as u32 - 1)
    }

    fn describe(&self, op: Op) -> (Type, Range) {
        match op {
            Op::Load(buffer, _) => {
                let ty = self.buffer(buffer).ty;
                (ty, self.contents(buffer).map_or(Range::any(ty), |numbers| numbers.range))
            }
            Op::Unary(op, a) => (op.result_type(self.ty(a)), Range::unary(op, self.ty(a), self.range(a))),
            Op::Binary(op, a, b) => {
                (op.result_type(self.ty(a)), Range::binary(op, self.ty(a), self.range(a), self.range(b)))
            }
            Op::Select(_, a, b) => (self.ty(a), self.range(a).union(self.range(b))),
            Op::Special(function, [a, ..]) => (Type::Real, Range::special(function, self.range(a))),
            Op::Derive { value, .. } => (Type::Real, self.range(value)),
            Op::Constant(..) | Op::Opaque => unreachable!("these have their own constructors"),
        }
    }

    /// The block in which to compute `op`: just outside the outermost loop that it does not vary in.
    fn home(&self, op: Op) -> usize {
        if let Op::Load(buffer, index) = op
            && !self.is_safe_load(buffer, index)
        {
            return self.depth();
        }
        let needed = op.operands().map(|operand| self.depth_of(operand)).max().unwrap_or(0);
        (needed + 1..self.scopes.len()).find(|&depth| self.scopes[depth].is_loop()).map_or(self.depth(), |at| at - 1)
    }
}

/// Buffers and statements.
impl Builder {
    /// Starts a program that has another's buffers and sites.
    pub fn with_tables(buffers: Vec<BufferInfo>, sites: Vec<SiteInfo>) -> Self {
        Self {
            program: Program { buffers, sites, ..Program::default() },
            scopes: vec![Scope::new(Opener::Main)],
            depths: Vec::new(),
            shared: FxHashMap::default(),
            settled: FxHashMap::default(),
            suspended: Vec::new(),
        }
    }

    /// See `Program::is_literal`.
    pub fn literal(mut self, is_literal: bool) -> Self {
        self.program.is_literal = is_literal;
        self
    }

    pub fn finish(mut self) -> Program {
        self.program.main = self.close().1;
        self.program
    }

    pub fn declare(&mut self, name: &str, ty: Type, storage: Storage) -> Buffer {
        self.program.buffers.push(BufferInfo { name: name.into(), ty, storage });
        Buffer(self.program.buffers.len() as u32 - 1)
    }

    pub fn constant(&mut self, name: &str, numbers: Arc<Numbers>) -> Buffer {
        self.declare(name, numbers.ty, Storage::Constant(numbers))
    }

    /// Declares and allocates a local buffer.
    pub fn local(&mut self, name: &str, ty: Type, length: Value, fill: Option<Value>) -> Buffer {
        let buffer = self.declare(name, ty, Storage::Local);
        self.push(Statement::Allocate { buffer, length, fill });
        buffer
    }

    /// A mutable scalar.
    pub fn cell(&mut self, name: &str, initial: Value) -> Buffer {
        let one = self.int(1);
        self.local(name, self.ty(initial), one, Some(initial))
    }

    pub fn store(&mut self, buffer: Buffer, index: Value, value: Value) {
        self.push(Statement::Store { buffer, index, value });
    }

    pub fn set(&mut self, cell: Buffer, value: Value) {
        let first = self.int(0);
        self.store(cell, first, value);
    }

    pub fn accumulate(&mut self, buffer: Buffer, index: Value, value: Value) {
        if !self.is_zero(value) {
            self.push(Statement::Accumulate { buffer, index, value });
        }
    }

    pub fn target(&mut self, value: Value) {
        if !self.is_zero(value) {
            self.push(Statement::Target(value));
        }
    }

    pub fn site(&mut self, kind: Failure, span: Span, message: &str) -> Site {
        self.program.sites.push(SiteInfo { kind, span, message: message.into() });
        Site(self.program.sites.len() as u32 - 1)
    }

    /// Whether a check of `condition` would be dropped, so that the caller need not compose its message.
    pub fn is_proved(&self, condition: Value) -> bool {
        self.as_int(condition) == Some(1) || self.settled.get(&condition) == Some(&true)
    }

    pub fn check(&mut self, condition: Value, site: Site, shown: Vec<Value>) {
        if !self.is_proved(condition) {
            self.push(Statement::Check { condition, site, shown });
            self.settle(condition, true);
        }
    }

    /// Appends a statement as it is.
    pub fn push(&mut self, statement: Statement) {
        self.push_at(self.depth(), statement);
    }

    /// Appends to an enclosing block, so that the statement runs before the blocks that are open in it.
    pub fn push_at(&mut self, depth: usize, statement: Statement) {
        self.scopes[depth].block.push(statement);
    }

    fn settle(&mut self, condition: Value, truth: bool) {
        if self.as_int(condition).is_some() || self.settled.contains_key(&condition) {
            return;
        }
        let depth = self.depth();
        self.settled.insert(condition, truth);
        self.scopes[depth].settled.push(condition);
        match self.op(condition) {
            Op::Unary(Unary::Not, a) => self.settle(a, !truth),
            Op::Binary(op @ (Binary::And | Binary::Or), a, b) if truth == (op == Binary::And) => {
                self.settle(a, truth);
                self.settle(b, truth);
            }
            _ => {}
        }
    }
}

/// Control flow. Each `begin_` is closed by `end`.
impl Builder {
    /// Returns the index, which runs from `start` up to but not including `end`.
    pub fn begin_for(&mut self, start: Value, end: Value) -> Value {
        let (low, high) = (self.range(start).low, self.range(end).high - 1.0);
        let index = self.define(Op::Opaque, Type::Int, Range::between(low, high.max(low)), self.depth() + 1);
        self.scopes.push(Scope::new(Opener::For { index, start, end }));
        index
    }

    /// A loop from 0.
    pub fn begin_count(&mut self, count: Value) -> Value {
        let start = self.int(0);
        self.begin_for(start, count)
    }

    pub fn begin_while(&mut self, condition: Buffer) {
        self.scopes.push(Scope::new(Opener::While(condition)));
    }

    /// `condition` is a truth value.
    pub fn begin_if(&mut self, condition: Value) {
        self.scopes.push(Scope::new(Opener::Then(condition)));
        self.settle(condition, true);
    }

    pub fn otherwise(&mut self) {
        let (Opener::Then(condition), then) = self.close() else { unreachable!("`otherwise` follows `begin_if`") };
        self.scopes.push(Scope::new(Opener::Otherwise(condition, then)));
        self.settle(condition, false);
    }

    pub fn declare_function(&mut self) -> Function {
        self.program.functions.push(Block::new());
        Function(self.program.functions.len() as u32 - 1)
    }

    /// May come in the middle of another function. Of the values outside, only constants are visible inside.
    pub fn begin_function(&mut self, function: Function) {
        self.suspended.push(Suspended {
            scopes: std::mem::replace(&mut self.scopes, vec![Scope::new(Opener::Function(function))]),
            shared: std::mem::take(&mut self.shared),
            settled: std::mem::take(&mut self.settled),
        });
    }

    pub fn end(&mut self) {
        let (opener, body) = self.close();
        let statement = match opener {
            Opener::For { .. } | Opener::Then(_) if body.is_empty() => return,
            Opener::For { index, start, end } => Statement::For { index, start, end, body },
            Opener::While(condition) => Statement::While { condition, body },
            Opener::Then(condition) => Statement::If { condition, then: body, otherwise: Block::new() },
            Opener::Otherwise(_, then) if then.is_empty() && body.is_empty() => return,
            Opener::Otherwise(condition, then) => Statement::If { condition, then, otherwise: body },
            Opener::Function(function) => {
                self.program.functions[function.index()] = body;
                let outer = self.suspended.pop().expect("`begin_function` suspended one");
                (self.scopes, self.shared, self.settled) = (outer.scopes, outer.shared, outer.settled);
                return;
            }
            Opener::Main => unreachable!("`end` follows a `begin_`"),
        };
        self.push(statement);
    }

    fn close(&mut self) -> (Opener, Block) {
        let scope = self.scopes.pop().expect("a block is open");
        for op in &scope.shared {
            self.shared.remove(op);
        }
        for condition in &scope.settled {
            self.settled.remove(condition);
        }
        (scope.opener, scope.block)
    }
}
