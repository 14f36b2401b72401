//! What is known of the contents of buffers at the point that is being built.

use rustc_hash::FxHashMap;

use crate::compiler::ir::*;

#[derive(Default)]
pub struct Memory {
    contents: FxHashMap<Buffer, Contents>,
    /// For each open block, the elements that were learned in it and so cannot outlive it.
    learned: Vec<Vec<(Buffer, Value)>>,
}

#[derive(Clone, Default)]
pub struct Contents {
    /// What every element holds that is not listed below.
    fill: Option<Value>,
    at_constants: FxHashMap<i64, Value>,
    at_variables: Vec<(Value, Value)>,
}

impl Memory {
    pub fn get(&self, program: &Program, buffer: Buffer, index: Value) -> Option<Value> {
        let contents = self.contents.get(&buffer)?;
        match program.as_int(index) {
            Some(at) => contents.at_constants.get(&at).copied().or(contents.fill),
            None => {
                let listed = contents.at_variables.iter().find(|(at, _)| *at == index).map(|&(_, value)| value);
                listed.or(contents.fill.filter(|_| contents.at_constants.is_empty()))
            }
        }
    }

    pub fn fill(&mut self, buffer: Buffer, fill: Option<Value>) {
        self.contents.insert(buffer, Contents { fill, ..Contents::default() });
    }

    /// Notes what an element holds, until the block at `depth` closes.
    pub fn learn(&mut self, program: &Program, buffer: Buffer, index: Value, value: Value, depth: usize) {
        let contents = self.contents.entry(buffer).or_default();
        match program.as_int(index) {
            Some(at) => drop(contents.at_constants.insert(at, value)),
            None => contents.at_variables.push((index, value)),
        }
        if self.learned.len() <= depth {
            self.learned.resize_with(depth + 1, Vec::new);
        }
        self.learned[depth].push((buffer, index));
    }

    /// Forgets every element that a write at `index` may change.
    pub fn overwrite(&mut self, program: &Program, buffer: Buffer, index: Value) {
        let Some(contents) = self.contents.get_mut(&buffer) else { return };
        let (base, offset) = program.split_offset(index);
        contents.at_variables.retain(|&(other, _)| {
            let (other_base, other_offset) = program.split_offset(other);
            other_base == base && other_offset != offset
        });
        match program.as_int(index) {
            Some(at) => drop(contents.at_constants.remove(&at)),
            None => (contents.fill, contents.at_constants) = Default::default(),
        }
    }

    pub fn forget(&mut self, buffer: Buffer) {
        self.contents.remove(&buffer);
    }

    pub fn save(&self, buffer: Buffer) -> Contents {
        self.contents.get(&buffer).cloned().unwrap_or_default()
    }

    pub fn restore(&mut self, buffer: Buffer, contents: Contents) {
        self.contents.insert(buffer, contents);
    }

    /// Forgets what was learned in the block at `depth`. The caller forgets the buffers that it wrote.
    pub fn close(&mut self, program: &Program, depth: usize) {
        for (buffer, index) in self.learned.get_mut(depth).map(std::mem::take).unwrap_or_default() {
            if let Some(contents) = self.contents.get_mut(&buffer) {
                match program.as_int(index) {
                    Some(at) => drop(contents.at_constants.remove(&at)),
                    None => contents.at_variables.retain(|&(other, _)| other != index),
                }
            }
        }
    }
}
