//! The text form. Values and buffers are numbered in order of appearance, so unused ones leave no gaps.

use std::fmt::{self, Write};

use rustc_hash::FxHashMap;

use super::*;

impl fmt::Display for Program {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        let mut printer = Printer {
            program: self,
            values: FxHashMap::default(),
            buffers: FxHashMap::default(),
            declarations: String::new(),
            text: String::new(),
        };
        printer.body("main", &self.main)?;
        for (number, body) in self.functions.iter().enumerate() {
            printer.body(&format!("f{number}"), body)?;
        }
        write!(out, "{}{}", printer.declarations, printer.text)
    }
}

struct Printer<'a> {
    program: &'a Program,
    values: FxHashMap<Value, usize>,
    buffers: FxHashMap<Buffer, String>,
    declarations: String,
    text: String,
}

fn snake_case(item: impl fmt::Debug) -> String {
    let mut name = String::new();
    for letter in format!("{item:?}").chars() {
        if letter.is_uppercase() && !name.is_empty() {
            name.push('_');
        }
        name.push(letter.to_ascii_lowercase());
    }
    name
}

impl Printer<'_> {
    fn body(&mut self, name: &str, body: &Block) -> fmt::Result {
        writeln!(self.text, "{name} {{")?;
        self.block(body, 1)?;
        writeln!(self.text, "}}")
    }

    fn block(&mut self, block: &Block, depth: usize) -> fmt::Result {
        let indent = "  ".repeat(depth);
        for statement in block {
            let head = self.statement(statement);
            let mut blocks = statement.blocks();
            let Some(first) = blocks.next() else {
                writeln!(self.text, "{indent}{head}")?;
                continue;
            };
            writeln!(self.text, "{indent}{head} {{")?;
            self.block(first, depth + 1)?;
            for otherwise in blocks.filter(|block| !block.is_empty()) {
                writeln!(self.text, "{indent}}} else {{")?;
                self.block(otherwise, depth + 1)?;
            }
            writeln!(self.text, "{indent}}}")?;
        }
        Ok(())
    }

    fn value(&mut self, value: Value) -> String {
        let next = self.values.len();
        match self.program.as_number(value) {
            Some(number) => number.to_string(),
            None => format!("v{}", self.values.entry(value).or_insert(next)),
        }
    }

    fn list(&mut self, values: impl IntoIterator<Item = Value>) -> String {
        values.into_iter().map(|value| self.value(value)).collect::<Vec<_>>().join(", ")
    }

    fn buffer(&mut self, buffer: Buffer) -> String {
        if let Some(name) = self.buffers.get(&buffer) {
            return name.clone();
        }
        let info = self.program.buffer(buffer);
        let (name, ty) = (format!("{}#{}", info.name, self.buffers.len()), snake_case(info.ty));
        self.declarations += &match &info.storage {
            Storage::Constant(numbers) => format!("constant {name}: {ty}[{}]\n", numbers.bits.len()),
            Storage::Input(length) => format!("input {name}: {ty}[{length}]\n"),
            Storage::Output(length) => format!("output {name}: {ty}[{length}]\n"),
            Storage::Shared => format!("shared {name}: {ty}[]\n"),
            Storage::Local => String::new(),
        };
        self.buffers.insert(buffer, name.clone());
        name
    }

    fn element(&mut self, buffer: Buffer, index: Value) -> String {
        format!("{}[{}]", self.buffer(buffer), self.value(index))
    }

    fn matrices(&mut self, matrices: impl IntoIterator<Item = Matrix>) -> String {
        let mut show = |m: Matrix| format!("{}({})", self.element(m.buffer, m.offset), self.list([m.rows, m.columns]));
        matrices.into_iter().map(&mut show).collect::<Vec<_>>().join(", ")
    }

    fn op(&mut self, op: Op) -> String {
        let name = match op {
            Op::Load(buffer, index) => return self.element(buffer, index),
            Op::Unary(op, _) => snake_case(op),
            Op::Binary(op, ..) => snake_case(op),
            Op::Special(function, _) => function.name().into(),
            Op::Select(..) => "select".into(),
            Op::Derive { .. } => "derive".into(),
            Op::Constant(..) | Op::Opaque => "undefined".into(),
        };
        format!("{name} {}", self.list(op.operands()))
    }

    fn statement(&mut self, statement: &Statement) -> String {
        match statement {
            &Statement::Let(value) => format!("{} = {}", self.value(value), self.op(self.program.op(value))),
            &Statement::Allocate { buffer, length, fill } => {
                let ty = snake_case(self.program.buffer(buffer).ty);
                let head = format!("allocate {}: {ty}[{}]", self.buffer(buffer), self.value(length));
                fill.map_or(head.clone(), |fill| format!("{head} = {}", self.value(fill)))
            }
            &Statement::Store { buffer, index, value } => {
                format!("{} = {}", self.element(buffer, index), self.value(value))
            }
            &Statement::Accumulate { buffer, index, value } => {
                format!("{} += {}", self.element(buffer, index), self.value(value))
            }
            &Statement::Target(value) => format!("target += {}", self.value(value)),
            Statement::Check { condition, site, .. } => {
                format!("check {} else {}", self.value(*condition), snake_case(self.program.sites[site.index()].kind))
            }
            &Statement::For { index, start, end, .. } => {
                format!("for {} in {}..{}", self.value(index), self.value(start), self.value(end))
            }
            Statement::While { condition, .. } => format!("while {}", self.buffer(*condition)),
            Statement::If { condition, .. } => format!("if {}", self.value(*condition)),
            Statement::Call(function) => format!("call f{}", function.0),
            Statement::Routine { routine, inputs, output } => {
                format!("{} = {} {}", self.matrices([*output]), routine.name(), self.matrices(inputs.iter().copied()))
            }
            Statement::RoutineAdjoint(call) => {
                let read = call.primal().filter_map(|(matrix, is_read)| is_read.then_some(matrix));
                let (adjoint, read) = (self.matrices([call.adjoint]), self.matrices(read.chain([call.output_adjoint])));
                format!("{adjoint} += {}_adjoint_{} {read}", call.routine.name(), call.which)
            }
            Statement::Solve(solve) => {
                let jacobian = solve.sensitivity.and_then(|sensitivity| sensitivity.jacobian);
                let results: Vec<_> =
                    [solve.outputs].into_iter().chain(jacobian).map(|buffer| self.buffer(buffer)).collect();
                let systems: String = statement.functions().map(|function| format!("f{}, ", function.0)).collect();
                let (inputs, settings) = (self.buffer(solve.inputs), self.list(solve.settings()));
                format!("{} = solve_{} {systems}{inputs}, {settings}", results.join(", "), snake_case(solve.solver))
            }
            &Statement::Map { function, input, output, length } => {
                format!(
                    "{} = map {} {}, {}",
                    self.buffer(output),
                    function.name(),
                    self.buffer(input),
                    self.value(length)
                )
            }
            &Statement::Random { result, draw, arguments } => {
                format!("{} = draw {} {}", self.value(result), draw.name(), self.list(arguments))
            }
            Statement::Write { channel, fragment: Fragment::Text(text) } => {
                format!("write {} {text:?}", snake_case(channel))
            }
            Statement::Write { channel, fragment: Fragment::Number(number) } => {
                format!("write {} {}", snake_case(channel), self.value(*number))
            }
        }
    }
}
