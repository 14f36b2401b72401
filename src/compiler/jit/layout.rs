//! Decides where each buffer lives.

use crate::compiler::ir::*;

/// The longest buffer whose elements may be registers.
const MOST_REGISTERS: i64 = 256;
/// The longest buffer on the machine stack, and the most elements there in one function.
const MOST_ON_STACK: (i64, i64) = (1024, 8192);

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Home {
    Unused,
    /// A variable for each of this many elements.
    Registers(usize),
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
}

impl Layout {
    pub fn of(program: &Program) -> Self {
        let homes = vec![Home::Unused; program.buffers.len()];
        let mut this =
            Self { homes, globals: 0, frame_slots: 0, arguments: [0; 2], uses: vec![0; program.values.len()] };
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
            let mut room = MOST_ON_STACK.1;
            walk(body, &mut |statement| {
                let &Statement::Allocate { buffer, length, .. } = statement else { return };
                if program.is_local(buffer) {
                    this.homes[buffer.index()] = match program.as_int(length) {
                        Some(length @ 0..=MOST_REGISTERS) if reach[buffer.index()] <= length => {
                            Home::Registers(length as usize)
                        }
                        Some(length) if (0..=MOST_ON_STACK.0.min(room)).contains(&length) => {
                            room -= length;
                            Home::Stack(length as usize)
                        }
                        _ => this.slot(number == 0),
                    };
                }
            });
        }
        this
    }

    fn slot(&mut self, is_global: bool) -> Home {
        let count = if is_global { &mut self.globals } else { &mut self.frame_slots };
        *count += 1;
        if is_global { Home::Global(*count - 1) } else { Home::Frame(*count - 1) }
    }
}
