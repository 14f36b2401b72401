//! Which values and buffers depend on the parameters.

use super::*;

pub struct Dependence {
    values: Vec<bool>,
    buffers: Vec<bool>,
    /// Whether each function runs under a condition that depends on the parameters.
    functions: Vec<bool>,
    /// Follow only what has a derivative.
    smooth: bool,
    /// Take whatever a `while` loop does to vary.
    shuns_while: bool,
    changed: bool,
}

fn is_from_outside(storage: &Storage) -> bool {
    !matches!(storage, Storage::Constant(_) | Storage::Local)
}

impl Dependence {
    /// All that can differ from one run to the next, through data flow or control flow.
    pub fn varying(program: &Program) -> Self {
        Self::seeded(program, |storage| matches!(storage, Storage::Input(_) | Storage::Output(_))).solved(program)
    }

    /// The same, with all that passes through a shared buffer. The rest can be worked out from `main` alone.
    pub fn varying_or_shared(program: &Program) -> Self {
        Self::seeded(program, is_from_outside).solved(program)
    }

    /// The same again, with all that comes from a loop that might not end.
    pub fn varying_or_unbounded(program: &Program) -> Self {
        Self { shuns_while: true, ..Self::seeded(program, is_from_outside) }.solved(program)
    }

    /// The reals whose derivative need not be zero.
    pub fn active(program: &Program) -> Self {
        Self { smooth: true, ..Self::seeded(program, |storage| matches!(storage, Storage::Input(_))) }.solved(program)
    }

    pub fn value(&self, value: Value) -> bool {
        self.values[value.index()]
    }

    pub fn buffer(&self, buffer: Buffer) -> bool {
        self.buffers[buffer.index()]
    }

    pub fn function(&self, function: Function) -> bool {
        self.functions[function.index()]
    }

    /// Whether anything that the statement itself uses or reads depends on the parameters.
    pub fn reads(&self, program: &Program, statement: &Statement) -> bool {
        let mut depends = false;
        statement.uses(program, |value| depends |= self.value(value));
        statement.touches(program, |buffer, access| depends |= access == Access::Read && self.buffer(buffer));
        depends
    }

    fn seeded(program: &Program, is_source: fn(&Storage) -> bool) -> Self {
        Self {
            values: vec![false; program.values.len()],
            buffers: program.buffers.iter().map(|info| is_source(&info.storage)).collect(),
            functions: vec![false; program.functions.len()],
            smooth: false,
            shuns_while: false,
            changed: true,
        }
    }

    fn solved(mut self, program: &Program) -> Self {
        while std::mem::take(&mut self.changed) {
            self.block(program, &program.main, false);
            for (number, body) in program.functions.iter().enumerate() {
                self.block(program, body, self.functions[number]);
            }
        }
        self
    }

    fn mark(&mut self, program: &Program, buffer: Buffer) {
        if !self.smooth || program.buffer(buffer).ty == Type::Real {
            self.changed |= !std::mem::replace(&mut self.buffers[buffer.index()], true);
        }
    }

    fn block(&mut self, program: &Program, block: &Block, controlled: bool) {
        for statement in block {
            if let Statement::Let(value) = *statement {
                self.values[value.index()] = self.result(program, value);
                continue;
            }
            let reads = self.reads(program, statement);
            let mut controls = !self.smooth && (controlled || reads);
            match statement {
                Statement::For { index, .. } => self.values[index.index()] = !self.smooth && reads,
                Statement::Random { result, .. } => self.values[result.index()] = !self.smooth,
                &Statement::While { condition, .. } if self.shuns_while => self.mark(program, condition),
                Statement::Solve(solve) => {
                    // A solver calls its system at points of its own choosing.
                    self.mark(program, solve.argument);
                    controls = !self.smooth;
                }
                _ => {}
            }
            let writes_vary = match statement {
                Statement::Solve(solve) if self.smooth => self.buffer(solve.inputs),
                _ => controls || reads,
            };
            if writes_vary {
                statement.touches(program, |buffer, access| {
                    if access == Access::Write {
                        self.mark(program, buffer);
                    }
                });
            }
            for function in statement.functions().filter(|_| controls) {
                self.changed |= !std::mem::replace(&mut self.functions[function.index()], true);
            }
            statement.blocks().for_each(|inner| self.block(program, inner, controls));
        }
    }

    fn result(&self, program: &Program, value: Value) -> bool {
        match program.op(value) {
            _ if self.smooth && program.ty(value) == Type::Int => false,
            Op::Unary(Unary::Detach | Unary::Floor | Unary::Ceil, _) if self.smooth => false,
            Op::Special(function, _) if self.smooth && Slope::of(function).is_none() => false,
            Op::Derive { value, input, .. } if self.smooth => self.value(value) || self.value(input),
            Op::Load(buffer, index) => self.buffer(buffer) || self.value(index),
            op => op.operands().any(|operand| self.value(operand)),
        }
    }
}
