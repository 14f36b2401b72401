//! The meaning of a program. It also explains failures, and runs work too small to be worth compiling.

use bytemuck::{cast_slice, cast_slice_mut};

use super::host::{Caller, Halt, Host, MOST_CALLS, MOST_ELEMENTS, SolveSizes, System, with_stack};
use super::noise::Noise;
use super::*;
use crate::interface::density::Rng;
use crate::interface::interrupt;
use crate::math::{routines, solvers};

pub struct Interpreter<'a> {
    program: &'a Program,
    pub host: Host,
    values: Vec<u64>,
    buffers: Vec<Vec<u64>>,
    /// The values and local buffers of each function, which a call saves and restores.
    activations: Vec<(Vec<Value>, Vec<Buffer>)>,
    rng: Rng,
    target: f64,
    elements: usize,
    depth: usize,
    pub noise: Option<Noise>,
    /// Where and why the last run failed.
    pub failure: Option<(Site, String)>,
}

impl<'a> Interpreter<'a> {
    pub fn new(program: &'a Program) -> Self {
        let activation = |body: &Block| {
            let (mut values, mut buffers) = (Vec::new(), Vec::new());
            walk(body, &mut |statement| match *statement {
                Statement::Allocate { buffer, .. } if program.is_local(buffer) => buffers.push(buffer),
                _ => values.extend(statement.defines()),
            });
            (values, buffers)
        };
        Self {
            program,
            host: Host::default(),
            values: program
                .values
                .iter()
                .map(|info| if let Op::Constant(_, bits) = info.op { bits } else { 0 })
                .collect(),
            buffers: vec![Vec::new(); program.buffers.len()],
            activations: program.functions.iter().map(activation).collect(),
            rng: rand::SeedableRng::seed_from_u64(0),
            target: 0.0,
            elements: 0,
            depth: 0,
            noise: None,
            failure: None,
        }
    }

    /// Returns the log density.
    pub fn run(&mut self, input: &[f64], output: &mut [f64], rng: &mut Rng) -> Result<f64, Halt> {
        let program = self.program;
        for (info, buffer) in program.buffers.iter().zip(&mut self.buffers) {
            match info.storage {
                Storage::Input(_) => cast_slice(input).clone_into(buffer),
                Storage::Output(_) => cast_slice(output).clone_into(buffer),
                _ => {}
            }
        }
        (self.target, self.failure) = (0.0, None);
        self.host.failure_text.clear();
        self.host.routines.forget();
        std::mem::swap(rng, &mut self.rng);
        let ended = self.block(&program.main);
        std::mem::swap(rng, &mut self.rng);
        if let Some(at) = program.buffers.iter().position(|info| matches!(info.storage, Storage::Output(_))) {
            output.copy_from_slice(cast_slice(&self.buffers[at]));
        }
        ended.map(|()| self.target)
    }

    /// The contents of a shared buffer after a run.
    pub fn take(&mut self, buffer: Buffer) -> Vec<u64> {
        std::mem::take(&mut self.buffers[buffer.index()])
    }

    fn bits(&self, value: Value) -> u64 {
        self.values[value.index()]
    }

    fn size(&self, value: Value) -> usize {
        self.bits(value) as usize
    }

    fn real(&self, value: Value) -> f64 {
        f64::from_bits(self.bits(value))
    }

    fn number(&self, value: Value) -> Number {
        Number::from_bits(self.program.ty(value), self.bits(value))
    }

    fn contents(&self, buffer: Buffer) -> &[u64] {
        contents(self.program, &self.buffers, buffer)
    }

    fn element(&mut self, buffer: Buffer, index: Value) -> Result<&mut u64, Halt> {
        let index = self.size(index);
        self.buffers[buffer.index()].get_mut(index).ok_or(Halt::Bug)
    }

    fn evaluate(&self, op: Op) -> Result<u64, Halt> {
        Ok(match op {
            Op::Constant(..) | Op::Opaque => return Err(Halt::Bug),
            Op::Load(buffer, index) => *self.contents(buffer).get(self.size(index)).ok_or(Halt::Bug)?,
            Op::Unary(op, a) => op.apply(self.number(a)).bits(),
            Op::Binary(op, a, b) => op.apply(self.program.ty(a), self.bits(a), self.bits(b)),
            Op::Select(condition, a, b) => self.bits(if self.bits(condition) != 0 { a } else { b }),
            Op::Special(function, arguments) => {
                let [a, b, c, d] = arguments.map(|argument| self.real(argument));
                function.scalar()(a, b, c, d).to_bits()
            }
            Op::Derive { value, .. } => self.bits(value),
        })
    }

    fn block(&mut self, block: &'a Block) -> Result<(), Halt> {
        if interrupt::is_requested() {
            return Err(Halt::Interrupted);
        }
        for statement in block {
            match *statement {
                Statement::Let(value) => self.values[value.index()] = self.evaluate(self.program.op(value))?,
                Statement::Store { buffer, index, value } => *self.element(buffer, index)? = self.bits(value),
                Statement::Accumulate { buffer, index, value } => {
                    let (ty, addend) = (self.program.ty(value), self.bits(value));
                    let element = self.element(buffer, index)?;
                    *element = Binary::Add.apply(ty, *element, addend);
                }
                Statement::Target(value) => self.target += self.real(value),
                Statement::Check { condition, .. } if self.bits(condition) != 0 => {}
                Statement::For { index, start, end, ref body } => {
                    for at in self.bits(start).cast_signed()..self.bits(end).cast_signed() {
                        self.values[index.index()] = at.cast_unsigned();
                        self.block(body)?;
                    }
                }
                Statement::While { condition, ref body } => {
                    while self.contents(condition)[0] != 0 {
                        self.block(body)?;
                    }
                }
                Statement::If { condition, ref then, ref otherwise } => {
                    self.block(if self.bits(condition) != 0 { then } else { otherwise })?;
                }
                _ => self.rare(statement)?,
            }
            if self.noise.is_some() {
                self.disturb(statement);
            }
        }
        Ok(())
    }

    /// Rounds otherwise what a statement has just computed.
    #[inline(never)]
    fn disturb(&mut self, statement: &Statement) {
        let Self { program, values, buffers, noise: Some(noise), .. } = self else { return };
        let real = |value: Value| f64::from_bits(values[value.index()]);
        let (buffer, elements, source) = match *statement {
            Statement::Let(value) if program.ty(value) == Type::Real => {
                values[value.index()] = noise.round(value, program.op(value), real(value), real).to_bits();
                return;
            }
            Statement::Target(value) => return self.target = noise.disturb(value, self.target),
            Statement::Accumulate { buffer, index, value } if program.ty(value) == Type::Real => {
                let at = values[index.index()] as usize;
                (buffer, at..at + 1, value)
            }
            Statement::Routine { output, .. } => (output.buffer, extent(values, output), output.rows),
            Statement::RoutineAdjoint(ref call) => {
                (call.adjoint.buffer, extent(values, call.adjoint), call.adjoint.rows)
            }
            _ => return,
        };
        for bits in &mut buffers[buffer.index()][elements] {
            *bits = noise.disturb(source, f64::from_bits(*bits)).to_bits();
        }
    }

    /// Apart from `block`, to keep its stack frame small.
    #[inline(never)]
    fn rare(&mut self, statement: &'a Statement) -> Result<(), Halt> {
        match *statement {
            Statement::Allocate { buffer, length, fill } => {
                self.allocate(buffer, self.size(length), fill.map(|fill| self.bits(fill)))?;
            }
            Statement::Check { site, ref shown, .. } => {
                let mut pieces = self.program.sites[site.index()].message.splitn(shown.len() + 1, "{}");
                let mut message = pieces.next().unwrap_or_default().to_owned();
                message
                    .extend(shown.iter().zip(pieces).map(|(&value, piece)| format!("{}{piece}", self.number(value))));
                return Err(self.fail(site, &message));
            }
            Statement::Call(function) => self.activate(function)?,
            Statement::Routine { routine, ref inputs, output } => {
                let mut result = vec![0.0; self.extent(output).len()];
                let inputs: Vec<_> =
                    inputs.iter().map(|&input| view(self.program, &self.buffers, &self.values, input)).collect();
                routine.apply(&inputs, &mut result, &mut self.host.routines);
                self.overwrite(output, &result);
            }
            Statement::RoutineAdjoint(ref call) => {
                let view = |matrix| view(self.program, &self.buffers, &self.values, matrix);
                let shape = |matrix: Matrix| routines::Matrix {
                    data: &[],
                    rows: self.size(matrix.rows),
                    columns: self.size(matrix.columns),
                };
                let mut inputs: Vec<_> =
                    call.primal().map(|(matrix, is_read)| if is_read { view(matrix) } else { shape(matrix) }).collect();
                let mut sum = view(call.adjoint).data.to_vec();
                let (output, weights) = (inputs.pop().unwrap_or_default(), view(call.output_adjoint));
                call.routine.add_adjoint(call.which, &inputs, output, weights, &mut sum, &mut self.host.routines);
                self.overwrite(call.adjoint, &sum);
            }
            Statement::Solve(ref solve) => self.solve(solve)?,
            Statement::Map { function, input, output, length } => {
                for at in 0..self.size(length) {
                    let x = f64::from_bits(self.contents(input)[at]);
                    self.buffers[output.index()][at] = function.scalar()(x, x, x, x).to_bits();
                }
            }
            Statement::Random { result, draw, arguments } => {
                self.values[result.index()] =
                    draw.sample(arguments.map(|argument| self.real(argument)), &mut self.rng).to_bits();
            }
            Statement::Write { channel, fragment: Fragment::Text(ref text) } => self.host.write(channel, text),
            Statement::Write { channel, fragment: Fragment::Number(value) } => {
                self.host.write(channel, &self.number(value).to_string())
            }
            _ => unreachable!("`block` runs the common statements"),
        }
        Ok(())
    }

    fn fail(&mut self, site: Site, message: &str) -> Halt {
        self.failure = Some((site, std::mem::take(&mut self.host.failure_text) + message));
        Halt::of(self.program.sites[site.index()].kind)
    }

    fn allocate(&mut self, buffer: Buffer, length: usize, fill: Option<u64>) -> Result<(), Halt> {
        let contents = &mut self.buffers[buffer.index()];
        let old = contents.len();
        let keeps = fill.is_none() && self.program.is_shared(buffer);
        let length = if keeps { length.max(old) } else { length };
        self.elements = self
            .elements
            .saturating_sub(old)
            .checked_add(length)
            .filter(|&total| total <= MOST_ELEMENTS)
            .ok_or(Halt::TooLarge)?;
        if !keeps {
            contents.clear();
        }
        // NaN shows up a pass that reads what nothing wrote.
        contents.resize(length, fill.unwrap_or(if keeps { 0 } else { f64::NAN.to_bits() }));
        Ok(())
    }

    fn extent(&self, matrix: Matrix) -> std::ops::Range<usize> {
        extent(&self.values, matrix)
    }

    fn overwrite(&mut self, matrix: Matrix, reals: &[f64]) {
        let extent = self.extent(matrix);
        self.buffers[matrix.buffer.index()][extent].copy_from_slice(cast_slice(reals));
    }

    fn activate(&mut self, function: Function) -> Result<(), Halt> {
        if self.depth == MOST_CALLS {
            return Err(Halt::TooDeep);
        }
        let (values, buffers) = &self.activations[function.index()];
        let saved_values: Vec<_> = values.iter().map(|&value| (value, self.values[value.index()])).collect();
        let saved_buffers: Vec<_> =
            buffers.iter().map(|&buffer| (buffer, std::mem::take(&mut self.buffers[buffer.index()]))).collect();
        self.depth += 1;
        let ended = with_stack(|| self.block(&self.program.functions[function.index()]));
        self.depth -= 1;
        for (value, bits) in saved_values {
            self.values[value.index()] = bits;
        }
        for (buffer, contents) in saved_buffers {
            self.elements -= std::mem::replace(&mut self.buffers[buffer.index()], contents).len();
        }
        ended
    }

    fn solve(&mut self, solve: &'a Solve) -> Result<(), Halt> {
        let sizes = SolveSizes::new(solve.settings().map(|setting| self.bits(setting)));
        let inputs = cast_slice::<_, f64>(&self.contents(solve.inputs)[..sizes.inputs]).to_vec();
        let wanted = solve.sensitivity.and_then(|sensitivity| sensitivity.jacobian);
        let mut outputs = self.take(solve.outputs);
        let mut jacobian = wanted.map(|buffer| self.take(buffer));
        let mut scratch = self.host.solvers.pop().unwrap_or_default();
        let problem = sizes.problem(solve, &inputs).hurried_if(self.host.is_hurried);
        let mut system = System::new(&mut *self, solve);
        let solved = solve.solver.solve(
            &mut system,
            &problem,
            cast_slice_mut(&mut outputs[..sizes.outputs]),
            jacobian.as_mut().map(|jacobian| cast_slice_mut(&mut jacobian[..sizes.jacobian(solve)])),
            &mut scratch,
        );
        let halt = system.halt;
        self.host.solvers.push(scratch);
        for (buffer, contents) in [(solve.outputs, outputs)].into_iter().chain(wanted.zip(jacobian)) {
            self.buffers[buffer.index()] = contents;
        }
        match solved {
            _ if halt != Halt::Rejected => Err(halt),
            Ok(()) => Ok(()),
            Err(solvers::Failure::System) => Err(halt),
            Err(solvers::Failure::Solver(reason)) => {
                Err(self.fail(solve.site, &format!("the solver failed: {reason}")))
            }
        }
    }
}

fn contents<'b>(program: &'b Program, buffers: &'b [Vec<u64>], buffer: Buffer) -> &'b [u64] {
    program.contents(buffer).map_or(&buffers[buffer.index()], |numbers| &numbers.bits)
}

fn extent(values: &[u64], matrix: Matrix) -> std::ops::Range<usize> {
    let [offset, rows, columns] =
        [matrix.offset, matrix.rows, matrix.columns].map(|value| values[value.index()] as usize);
    if rows * columns == 0 { 0..0 } else { offset..offset + rows * columns }
}

fn view<'b>(program: &'b Program, buffers: &'b [Vec<u64>], values: &[u64], matrix: Matrix) -> routines::Matrix<'b> {
    routines::Matrix {
        data: cast_slice(&contents(program, buffers, matrix.buffer)[extent(values, matrix)]),
        rows: values[matrix.rows.index()] as usize,
        columns: values[matrix.columns.index()] as usize,
    }
}

impl Caller for &mut Interpreter<'_> {
    fn call(&mut self, function: Function, buffer: Buffer, argument: &[f64]) -> Result<(), Halt> {
        self.buffers[buffer.index()][..argument.len()].copy_from_slice(cast_slice(argument));
        self.activate(function)
    }

    fn read(&self, buffer: Buffer, into: &mut [f64]) {
        into.copy_from_slice(cast_slice(&self.contents(buffer)[..into.len()]));
    }
}
