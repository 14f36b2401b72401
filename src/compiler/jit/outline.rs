//! Cuts a long `main` into functions, because Cranelift's time and memory grow with the square of a function's size.
//!
//! A value that passes from one function to another goes through memory, and a buffer that does becomes shared.

use rustc_hash::{FxHashMap, FxHashSet};

use crate::compiler::ir::parallel::ParallelLoop;
use crate::compiler::ir::*;

/// The most statements in a block that stays whole.
const LONGEST_BLOCK: usize = 2000;
/// The statements at which a function is ended.
const FUNCTION_SIZE: usize = 500;

/// What a long block is cut into.
enum Chunk<'a> {
    /// Becomes a function.
    Run(&'a [Statement]),
    /// A loop or branch that is itself long stays in `main`, with its blocks cut in turn.
    Long(&'a Statement, Vec<Vec<Chunk<'a>>>),
}

/// Returns nothing for a short program. The new functions follow the old.
pub fn outline(program: &Program) -> Option<Program> {
    if size(&program.main) <= LONGEST_BLOCK {
        return None;
    }
    let chunks = cut(program, &program.main);
    let mut crossings = Crossings::default();
    crossings.find(program, &chunks);
    let mut shared = Program { main: Block::new(), ..program.clone() };
    crossings.buffers.iter().for_each(|buffer| shared.buffers[buffer.index()].storage = Storage::Shared);
    let mut copier = Copier::new(&shared);
    copier.functions();
    let length = copier.new.int(crossings.slots.len() as i64);
    let passed = [Type::Int, Type::Real].map(|ty| {
        let buffer = copier.new.declare("passed", ty, Storage::Shared);
        copier.new.push(Statement::Allocate { buffer, length, fill: None });
        buffer
    });
    let mut outliner = Outliner { copier, slots: crossings.slots, passed };
    outliner.chunks(&chunks);
    Some(outliner.copier.new.finish())
}

fn size(statements: &[Statement]) -> usize {
    let mut size = 0;
    walk(statements, &mut |_| size += 1);
    size
}

fn cut<'a>(program: &Program, block: &'a [Statement]) -> Vec<Chunk<'a>> {
    let (mut chunks, mut start, mut filled) = (Vec::new(), 0, 0);
    for (at, statement) in block.iter().enumerate() {
        let own = size(std::slice::from_ref(statement));
        // Calls would keep a loop from running two passes at a time.
        let is_long = own > LONGEST_BLOCK && ParallelLoop::of(program, statement).is_none();
        if is_long || filled >= FUNCTION_SIZE {
            chunks.extend((start < at).then(|| Chunk::Run(&block[start..at])));
            (start, filled) = (at + usize::from(is_long), 0);
        }
        if is_long {
            chunks.push(Chunk::Long(statement, statement.blocks().map(|inner| cut(program, inner)).collect()));
        } else {
            filled += own;
        }
    }
    chunks.extend((start < block.len()).then(|| Chunk::Run(&block[start..])));
    chunks
}

/// The values and local buffers that are used outside the chunk that defines them.
#[derive(Default)]
struct Crossings {
    slots: FxHashMap<Value, i64>,
    buffers: FxHashSet<Buffer>,
}

impl Crossings {
    fn find(&mut self, program: &Program, chunks: &[Chunk]) {
        for chunk in chunks {
            let (mut values, mut buffers) = (FxHashSet::default(), FxHashSet::default());
            let mut note = |statement: &Statement| {
                statement.uses(program, |value| {
                    if program.as_number(value).is_none() && !values.contains(&value) {
                        let next = self.slots.len() as i64;
                        self.slots.entry(value).or_insert(next);
                    }
                });
                values.extend(statement.defines());
                if let Statement::Allocate { buffer, .. } = *statement {
                    buffers.insert(buffer);
                }
                statement.touches(program, |buffer, _| {
                    self.buffers.extend((program.is_local(buffer) && !buffers.contains(&buffer)).then_some(buffer))
                });
            };
            match chunk {
                Chunk::Run(statements) => walk(statements, &mut note),
                Chunk::Long(statement, blocks) => {
                    note(statement);
                    blocks.iter().for_each(|inner| self.find(program, inner));
                }
            }
        }
    }
}

struct Outliner<'a> {
    copier: Copier<'a>,
    slots: FxHashMap<Value, i64>,
    /// By type.
    passed: [Buffer; 2],
}

impl<'a> Outliner<'a> {
    fn chunks(&mut self, chunks: &[Chunk<'a>]) {
        for chunk in chunks {
            let mut at_hand = FxHashSet::default();
            match chunk {
                Chunk::Run(statements) => {
                    let function = self.copier.new.declare_function();
                    self.copier.new.begin_function(function);
                    for statement in *statements {
                        statement.walk(&mut |inner| self.fetch(inner, &mut at_hand));
                        self.copier.statement(statement);
                        self.pass_on(statement);
                        at_hand.extend(statement.defines());
                    }
                    self.copier.new.end();
                    self.copier.new.push(Statement::Call(function));
                }
                Chunk::Long(statement, blocks) => {
                    self.fetch(statement, &mut at_hand);
                    self.copier.begin(statement);
                    self.pass_on(statement);
                    self.chunks(&blocks[0]);
                    if let Some(otherwise) = blocks.get(1) {
                        self.copier.new.otherwise();
                        self.chunks(otherwise);
                    }
                    self.copier.new.end();
                }
            }
        }
    }

    fn slot(&mut self, value: Value) -> Option<(Buffer, Value)> {
        Some((self.passed[self.copier.old.ty(value) as usize], self.copier.new.int(*self.slots.get(&value)?)))
    }

    /// Loads what a statement uses of other chunks.
    fn fetch(&mut self, statement: &Statement, at_hand: &mut FxHashSet<Value>) {
        statement.uses(self.copier.old, |value| {
            if let Some((buffer, index)) = self.slot(value).filter(|_| at_hand.insert(value)) {
                let fetched = self.copier.new.load(buffer, index);
                self.copier.bind(value, fetched);
            }
        });
    }

    fn pass_on(&mut self, statement: &Statement) {
        if let Some((value, (buffer, index))) = statement.defines().and_then(|value| Some((value, self.slot(value)?))) {
            let copy = self.copier.value(value);
            self.copier.new.store(buffer, index, copy);
        }
    }
}
