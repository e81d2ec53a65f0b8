//! flang's own IR, in MLIR's generic text. OpenMP's clauses are still whole there.
//!
//! No library offers FIR's dialects, but the generic form needs none: each operation is a line, and
//! each value has a name of its own. Types and attributes stay text. New code is text too, which is
//! printed around the operations that were read, and which later queries do not see.

mod clauses;
mod code;
mod text;

use std::collections::HashMap;
use std::ops::Index;

pub(crate) use clauses::{Clause, Item};
pub(crate) use code::Code;
pub use text::Malformed;
pub(crate) use text::split_list;

use crate::Refusal;

/// The code of one source, for the host or for one device.
#[derive(Debug, Default)]
pub struct Module {
    /// In the order of the text. The first is the module itself.
    operations: Vec<Operation>,
    definitions: HashMap<String, Definition>,
    /// Whatever follows the module's last line.
    trailer: String,
    is_edited: bool,
    names_given: usize,
}

/// An operation of a [`Module`].
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) struct Id(usize);

/// What gives a value.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Definition {
    Result(Id),
    /// It is an argument of one of the operation's blocks.
    Argument(Id),
}

#[derive(Clone, Debug, Default)]
pub(crate) struct Operation {
    pub name: String,
    /// Such as `%3` or `%3:2`, or empty.
    pub results: String,
    pub operands: Vec<String>,
    pub regions: Vec<Vec<Block>>,
    pub parent: Option<Id>,
    successors: String,
    /// What is between `<{` and `}>`.
    properties: String,
    /// Its other attributes, its type and its location.
    tail: String,
    /// One past the last operation inside it.
    end: usize,
    code_before: String,
    code_after: String,
}

#[derive(Clone, Debug, Default)]
pub(crate) struct Block {
    label: String,
    /// Each one's name, and its type with its location.
    pub arguments: Vec<(String, String)>,
    pub operations: Vec<Id>,
    code_at_start: String,
}

const ROOT: Id = Id(0);

impl Index<Id> for Module {
    type Output = Operation;

    fn index(&self, id: Id) -> &Operation {
        &self.operations[id.0]
    }
}

impl Module {
    /// Whether a repair has changed it.
    pub fn is_edited(&self) -> bool {
        self.is_edited
    }

    pub(crate) fn is_for_device(&self) -> bool {
        self[ROOT].tail.contains("omp.is_target_device = true")
    }

    pub(crate) fn edit(&mut self, id: Id) -> &mut Operation {
        self.is_edited = true;
        &mut self.operations[id.0]
    }

    /// The operations with one of `names`, outer ones first.
    pub(crate) fn all(&self, names: &[&str]) -> Vec<Id> {
        self.inside(ROOT).filter(|&id| names.contains(&&*self[id].name)).collect()
    }

    /// The operations at any depth in the regions of `id`.
    pub(crate) fn inside(&self, id: Id) -> impl Iterator<Item = Id> + use<> {
        (id.0 + 1..self[id].end).map(Id)
    }

    /// The operations directly in the regions of `id`.
    pub(crate) fn children(&self, id: Id) -> impl Iterator<Item = Id> {
        self[id].regions.iter().flatten().flat_map(|block| block.operations.iter().copied())
    }

    /// The operations around `id`, the nearest first.
    pub(crate) fn around(&self, id: Id) -> impl Iterator<Item = Id> {
        std::iter::successors(self[id].parent, |&it| self[it].parent)
    }

    /// The operation that defines `@name`.
    pub(crate) fn symbol(&self, name: &str) -> Option<Id> {
        let name = name.trim_start_matches('@').trim_matches('"');
        self.children(ROOT).find(|&id| self[id].text("sym_name") == Some(name))
    }

    pub(crate) fn definition(&self, value: &str) -> Option<Definition> {
        self.definitions.get(value.split('#').next()?).copied()
    }

    /// The operation of which `value` is a result.
    pub(crate) fn producer(&self, value: &str) -> Option<Id> {
        match self.definition(value)? {
            Definition::Result(id) => Some(id),
            Definition::Argument(_) => None,
        }
    }

    /// The variable of which `address` names the whole or a part. A pointer's target is its own.
    pub(crate) fn variable<'a>(&'a self, mut address: &'a str) -> &'a str {
        while let Some(id) = self.producer(address).filter(|&id| self[id].names_its_operand()) {
            address = &self[id].operands[0];
        }
        address
    }

    /// The global variable or common block that `address` points into.
    pub(crate) fn global(&self, address: &str) -> Option<&Operation> {
        let source = &self[self.producer(self.variable(address))?];
        Some(&self[self.symbol(source.property("symbol")?)?])
    }

    /// The outermost of the loop directives that `id` is combined with, or `id` itself.
    pub(crate) fn outermost_wrapper(&self, id: Id) -> Id {
        let is_wrapper = |&it: &Id| {
            ["omp.distribute", "omp.wsloop", "omp.simd", "omp.taskloop"].contains(&&*self[it].name)
        };
        self.around(id).take_while(is_wrapper).last().unwrap_or(id)
    }

    pub(crate) fn refuse(&self, id: Id, cause: &str, remedy: &str) -> Refusal {
        let (file, line) = self[id].place().unwrap_or_default();
        Refusal { file, line, cause: cause.into(), remedy: remedy.into() }
    }
}

impl Operation {
    /// The first block of its first region.
    pub fn entry(&self) -> &Block {
        &self.regions[0][0]
    }

    /// The name of the variable that it declares.
    pub fn declared_name(&self) -> Option<&str> {
        self.text("uniq_name").filter(|name| !name.is_empty())
    }

    /// Whether its result is the storage of its first operand, or a part of that.
    pub fn names_its_operand(&self) -> bool {
        match &*self.name {
            "hlfir.declare" | "hlfir.designate" | "fir.convert" | "fir.embox" | "fir.rebox"
            | "fir.box_addr" | "fir.coordinate_of" | "fir.array_coor" | "fir.unboxchar" => true,
            "fir.load" => {
                let loaded = self.result_type();
                loaded.starts_with("!fir.box<") && !loaded.starts_with("!fir.box<!fir.ptr<")
            }
            _ => false,
        }
    }

    /// The address that it assigns to.
    pub fn destination(&self) -> Option<&str> {
        match &*self.name {
            "hlfir.assign" | "fir.store" | "omp.atomic.read" => Some(&self.operands[1]),
            "omp.atomic.update" | "omp.atomic.write" => Some(&self.operands[0]),
            _ => None,
        }
    }
}
