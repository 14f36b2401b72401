//! Decides where each buffer lives.

use super::rounding::decisive_values;
use crate::compiler::ir::dependence::Dependence;
use crate::compiler::ir::*;

/// The most variables that one block adds to those in scope. Cranelift's memory grows with their number times the
/// size of the function.
const MOST_VARIABLES: usize = 256;
/// The longest buffer on the machine stack.
const LONGEST_ON_STACK: i64 = 512;
/// The most elements there in one function.
const STACK_ROOM: i64 = 8192;

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Home {
    Unused,
    /// A numbered variable for each element. Numbers are used again once a block has ended.
    Registers {
        first: usize,
        count: usize,
    },
    Stack(usize),
    /// A growable slot that lasts as long as the machine.
    Global(usize),
    /// A growable slot of one depth of calls.
    Frame(usize),
}

pub struct Layout {
    pub homes: Vec<Home>,
    pub globals: usize,
    pub frame_slots: usize,
    /// The lengths of the input and the output.
    pub arguments: [usize; 2],
    /// How often each value is used.
    pub uses: Vec<u32>,
    /// Whether each value may be rounded otherwise than written.
    pub may_fuse: Vec<bool>,
    /// How many functions may call themselves or be called by a solver. Any after those are parts of `main`.
    reentrant: usize,
}

impl Layout {
    pub fn of(program: &Program, reentrant: usize) -> Self {
        let homes = vec![Home::Unused; program.buffers.len()];
        let (uses, varying) = (vec![0; program.values.len()], Dependence::varying(program));
        // Data are rounded as written too, since another program may make indices of them.
        let decisive = (0..).map(Value).zip(decisive_values(program));
        let may_fuse = decisive.map(|(value, is_decisive)| varying.value(value) && !is_decisive).collect();
        let mut this = Self { homes, globals: 0, frame_slots: 0, arguments: [0; 2], uses, may_fuse, reentrant };
        // One past the last element touched, which is unbounded unless every index is a constant.
        let mut reach = vec![0; program.buffers.len()];
        program.walk(|statement| {
            statement.uses(program, |value| this.uses[value.index()] += 1);
            let index = match *statement {
                Statement::Let(value) => program.op(value).operands().next().and_then(|index| program.as_int(index)),
                Statement::Store { index, .. } | Statement::Accumulate { index, .. } => program.as_int(index),
                Statement::Allocate { .. } | Statement::While { .. } => Some(0),
                _ => None,
            };
            let end = index.filter(|&index| index >= 0).map_or(i64::MAX, |index| index.saturating_add(1));
            statement.touches(program, |buffer, _| reach[buffer.index()] = end.max(reach[buffer.index()]));
        });
        for (number, info) in program.buffers.iter().enumerate() {
            match info.storage {
                Storage::Shared => this.homes[number] = this.slot(true),
                Storage::Input(length) if reach[number] > 0 => this.arguments[0] = length,
                Storage::Output(length) => this.arguments[1] = length,
                _ => {}
            }
        }
        for (number, body) in program.bodies().enumerate() {
            let is_main = this.is_main(number);
            Placer { layout: &mut this, program, reach: &reach, is_main, stack_room: STACK_ROOM }.block(body, 0);
        }
        this
    }

    /// Whether one of `Program::bodies` is `main` or a part of it.
    pub fn is_main(&self, body: usize) -> bool {
        body == 0 || body > self.reentrant
    }

    fn slot(&mut self, is_global: bool) -> Home {
        let count = if is_global { &mut self.globals } else { &mut self.frame_slots };
        *count += 1;
        if is_global { Home::Global(*count - 1) } else { Home::Frame(*count - 1) }
    }
}

/// Places the local buffers of one function.
struct Placer<'a> {
    layout: &'a mut Layout,
    program: &'a Program,
    reach: &'a [i64],
    is_main: bool,
    stack_room: i64,
}

impl Placer<'_> {
    fn block(&mut self, block: &Block, outer_variables: usize) {
        let mut variables = outer_variables;
        for statement in block {
            statement.blocks().for_each(|inner| self.block(inner, variables));
            let &Statement::Allocate { buffer, length, .. } = statement else { continue };
            let room = (outer_variables + MOST_VARIABLES - variables) as i64;
            self.layout.homes[buffer.index()] = match self.program.as_int(length) {
                _ if !self.program.is_local(buffer) => continue,
                Some(length) if (self.reach[buffer.index()]..=room).contains(&length) => {
                    variables += length as usize;
                    Home::Registers { first: variables - length as usize, count: length as usize }
                }
                Some(length) if (0..=LONGEST_ON_STACK.min(self.stack_room)).contains(&length) => {
                    self.stack_room -= length;
                    Home::Stack(length as usize)
                }
                _ => self.layout.slot(self.is_main),
            };
        }
    }
}
