//! Copies a program through a builder, which is how every pass rewrites one.

use super::*;

/// The new program starts with the old one's buffers, sites and functions, under the same numbers.
pub struct Copier<'a> {
    pub old: &'a Program,
    pub new: Builder,
    values: Vec<Value>,
    buffers: Vec<Buffer>,
    is_allocated: Vec<bool>,
}

impl Program {
    /// A copy to which all the builder's algebra and proofs have been applied.
    pub fn folded(&self) -> Self {
        let mut copier = Copier::new(self);
        copier.new = copier.new.literal(false);
        Copier::rewrite(copier, |copier| copier, Copier::block)
    }
}

impl<'a> Copier<'a> {
    pub fn new(old: &'a Program) -> Self {
        let mut new = Builder::with_tables(old.buffers.clone(), old.sites.clone()).literal(old.is_literal);
        for _ in &old.functions {
            new.declare_function();
        }
        Self {
            old,
            new,
            values: vec![Value(u32::MAX); old.values.len()],
            buffers: (0..old.buffers.len() as u32).map(Buffer).collect(),
            is_allocated: vec![false; old.buffers.len()],
        }
    }

    /// Rewrites each function and `main` with `body`.
    pub fn rewrite<Pass>(
        mut pass: Pass,
        copier: fn(&mut Pass) -> &mut Self,
        body: fn(&mut Pass, &'a Block),
    ) -> Program {
        let old = copier(&mut pass).old;
        for (number, function) in old.functions.iter().enumerate() {
            copier(&mut pass).new.begin_function(Function(number as u32));
            body(&mut pass, function);
            copier(&mut pass).new.end();
        }
        body(&mut pass, &old.main);
        std::mem::take(&mut copier(&mut pass).new).finish()
    }

    /// Copies the functions as they are, for a pass that only rewrites `main`.
    pub fn functions(&mut self) {
        for (number, body) in self.old.functions.iter().enumerate() {
            self.new.begin_function(Function(number as u32));
            self.block(body);
            self.new.end();
        }
    }

    /// The latest copy of an old value.
    pub fn value(&mut self, old: Value) -> Value {
        match self.old.as_number(old) {
            Some(number) => self.new.number(number),
            None => self.values[old.index()],
        }
    }

    pub fn bind(&mut self, old: Value, new: Value) {
        self.values[old.index()] = new;
    }

    /// The latest copy of an old buffer.
    pub fn buffer(&self, old: Buffer) -> Buffer {
        self.buffers[old.index()]
    }

    pub fn bind_buffer(&mut self, old: Buffer, new: Buffer) {
        self.buffers[old.index()] = new;
    }

    /// The operation of an old value, on new operands.
    pub fn op(&mut self, old: Value) -> Op {
        match self.old.op(old) {
            Op::Load(buffer, index) => Op::Load(self.buffer(buffer), self.value(index)),
            op => op.map(|operand| self.value(operand)),
        }
    }

    /// A statement without blocks, on new operands. Each further copy of a local's `Allocate` gets its own buffer.
    pub fn renamed(&mut self, statement: &Statement) -> Statement {
        if let Statement::Allocate { buffer, .. } = *statement
            && self.old.is_local(buffer)
        {
            let info = self.old.buffer(buffer);
            let is_repeat = std::mem::replace(&mut self.is_allocated[buffer.index()], true);
            self.buffers[buffer.index()] =
                if is_repeat { self.new.declare(&info.name, info.ty, Storage::Local) } else { buffer };
        }
        let buffers = std::mem::take(&mut self.buffers);
        let renamed = statement.renamed(|value| self.value(value), |buffer, _| buffers[buffer.index()]);
        self.buffers = buffers;
        renamed
    }

    /// Opens the copy of a statement that has blocks.
    pub fn begin(&mut self, statement: &Statement) {
        match *statement {
            Statement::For { index, start, end, .. } => {
                let (start, end) = (self.value(start), self.value(end));
                self.values[index.index()] = self.new.begin_for(start, end);
            }
            Statement::While { condition, .. } => self.new.begin_while(self.buffer(condition)),
            Statement::If { condition, .. } => {
                let condition = self.value(condition);
                self.new.begin_if(condition);
            }
            _ => unreachable!("only loops and branches have blocks"),
        }
    }

    /// Copies one statement, leaving its blocks to `inner`.
    pub fn nest<Pass>(
        pass: &mut Pass,
        copier: fn(&mut Pass) -> &mut Self,
        statement: &'a Statement,
        mut inner: impl FnMut(&mut Pass, &'a Block),
    ) {
        let mut blocks = statement.blocks();
        let Some(first) = blocks.next() else { return copier(pass).simple(statement) };
        copier(pass).begin(statement);
        inner(pass, first);
        if let Some(otherwise) = blocks.next() {
            copier(pass).new.otherwise();
            inner(pass, otherwise);
        }
        copier(pass).new.end();
    }

    /// Copies a statement and all that is in it.
    pub fn statement(&mut self, statement: &'a Statement) {
        Self::nest(self, |this| this, statement, Self::block);
    }

    pub fn block(&mut self, block: &'a Block) {
        block.iter().for_each(|statement| self.statement(statement));
    }

    fn simple(&mut self, statement: &Statement) {
        if let Statement::Let(value) = *statement {
            let op = self.op(value);
            self.values[value.index()] = self.new.emit(op);
            return;
        }
        match self.renamed(statement) {
            Statement::Random { result, draw, arguments } => {
                self.values[result.index()] = self.new.random(draw, arguments)
            }
            Statement::Check { condition, site, shown } => self.new.check(condition, site, shown),
            Statement::Accumulate { buffer, index, value } => self.new.accumulate(buffer, index, value),
            Statement::Target(value) => self.new.target(value),
            statement => self.new.push(statement),
        }
    }
}
