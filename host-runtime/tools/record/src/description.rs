//! All that a record says of its launch, apart from the bytes of memory and code.
//!
//! The names that serde gives these fields are part of the format.

use std::collections::BTreeMap;
use std::fmt;
use std::ops::Range;

use ferry_runtime::mapping::SourceLocation;
use ferry_runtime::plugin::{DeviceAddr, Grid, HostAddr};
use serde::{Deserialize, Serialize};

use crate::unsaved::Unsaved;
use crate::{Error, Limits, Result, hex};

/// The variables that change what a kernel does, and so are recorded with it.
pub(crate) const KERNEL_VARIABLES: [&str; 5] = [
    "FERRY_VGPU_SEED",
    "LIBOMPTARGET_DEVICE_RTL_DEBUG",
    "LIBOMPTARGET_HEAP_SIZE",
    "LIBOMPTARGET_SHARED_MEMORY_SIZE",
    "LIBOMPTARGET_STACK_SIZE",
];

/// One recorded launch. What a record of LLVM's does not say is `None` or empty.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct Description {
    /// The kernel's symbol.
    pub kernel: String,
    /// Its directive, if the program had debug information.
    pub source: Option<Source>,
    /// Which of the kernel's launches this was, from 1.
    pub launch: Option<u64>,
    /// Where it ran.
    pub origin: Option<Origin>,
    /// The device's index within its plugin.
    pub device_index: usize,
    /// The teams and threads that it got.
    pub grid: Grid,
    /// The numbers of teams that the program allows; `None` for any.
    pub team_limits: Option<Limits>,
    /// The numbers of threads, likewise.
    pub thread_limits: Option<Limits>,
    /// Bytes of dynamic shared memory per team.
    pub dynamic_shared_bytes: u32,
    /// Iterations of the distributed loop; 0 if unknown.
    pub trip_count: u64,
    /// The parameters, as the kernel takes them.
    pub arguments: Vec<u8>,
    /// Where the snapshot starts.
    pub arena: DeviceAddr,
    /// How many addresses were reserved there.
    pub arena_bytes: usize,
    /// How many of them the snapshot covers.
    pub snapshot_bytes: usize,
    /// What is in the snapshot, by offset. The rest of it was not allocated.
    pub variables: Vec<Variable>,
    /// The image's `declare target` variables.
    pub globals: Vec<Global>,
    /// Its `static` variables, as far as the device could find them.
    pub statics: Vec<Global>,
    /// The environment variables that changed what the kernel did, such as the heap's size.
    pub environment: BTreeMap<String, String>,
    /// How the launch ended.
    pub outcome: Option<Outcome>,
    /// Nanoseconds from the launch to the end of the wait for it.
    pub nanoseconds: Option<u64>,
    pub(crate) indirect: Vec<Indirect>,
    pub(crate) unsaved: Vec<Unsaved>,
}

impl Description {
    /// The recorded grid, with other numbers of teams or threads along x.
    pub fn grid_with(&self, teams: Option<u32>, threads: Option<u32>) -> Grid {
        let mut grid = self.grid;
        grid.teams[0] = teams.unwrap_or(grid.teams[0]);
        grid.threads[0] = threads.unwrap_or(grid.threads[0]);
        grid
    }

    /// Checks that the program allows `grid`.
    pub fn check_limits(&self, grid: Grid) -> Result<()> {
        let check = |what, count, limits: Option<Limits>| match limits {
            Some(limits) if !(limits.min..=limits.max).contains(&count) => {
                Err(Error::OutOfLimits { what, count, limits })
            }
            _ => Ok(()),
        };
        check("teams", grid.teams[0], self.team_limits)?;
        check("threads", grid.threads[0], self.thread_limits)
    }

    /// The arguments, 8 bytes at a time.
    pub fn argument_words(&self) -> impl Iterator<Item = u64> {
        self.arguments.chunks(size_of::<u64>()).map(|bytes| {
            let mut word = [0; size_of::<u64>()];
            word[..bytes.len()].copy_from_slice(bytes);
            u64::from_ne_bytes(word)
        })
    }

    /// The variable that holds `address`.
    pub fn variable_at(&self, address: DeviceAddr) -> Option<&Variable> {
        self.index_at(address - self.arena).map(|index| &self.variables[index])
    }

    /// What to call `variable` in a sentence, whether or not its name is known.
    pub fn name_of(&self, variable: &Variable) -> String {
        if let Some(name) = &variable.name {
            return format!("`{name}`");
        }
        let points_in = |word| variable.range().contains(&(DeviceAddr(word) - self.arena));
        match self.argument_words().position(points_in) {
            Some(index) => format!("the variable of argument {index}"),
            None => format!("the variable at {}", self.arena + variable.offset),
        }
    }

    /// The index of the variable at `offset` of the snapshot.
    pub(crate) fn index_at(&self, offset: usize) -> Option<usize> {
        let index = self.variables.partition_point(|it| it.offset <= offset).checked_sub(1)?;
        self.variables[index].range().contains(&offset).then_some(index)
    }
}

/// A place in the program's source.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "PascalCase")]
#[non_exhaustive]
pub struct Source {
    /// The file, as it was named to the compiler.
    pub file: String,
    /// The enclosing function.
    pub function: String,
    /// The line, from 1.
    pub line: u32,
    /// The column, from 1.
    pub column: u32,
}

impl Source {
    pub(crate) fn of(location: &SourceLocation) -> Option<Self> {
        let &SourceLocation { file, function, line, column } = location;
        let source = || Self { file: file.into(), function: function.into(), line, column };
        location.is_known().then(source)
    }
}

impl fmt::Display for Source {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}:{}:{}", self.file, self.line, self.column)
    }
}

/// What made a record.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "PascalCase")]
#[non_exhaustive]
pub struct Origin {
    /// The runtime and its version.
    pub runtime: String,
    /// The plugin, as `FERRY_DEVICE` names it.
    pub plugin: String,
    /// The device's product name.
    pub device: String,
    /// Its processor, such as `sm_90`.
    pub processor: String,
}

/// A block of the snapshot.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "PascalCase")]
#[non_exhaustive]
pub struct Variable {
    /// As its clause has it, such as `a[0:n]`, if the program had debug information.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub name: Option<String>,
    /// Why it was allocated.
    pub kind: VariableKind,
    /// Where it starts in the snapshot.
    pub offset: usize,
    /// Its size.
    #[serde(rename = "Size")]
    pub bytes: usize,
    /// The directive that mapped it.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub mapped_at: Option<Source>,
}

impl Variable {
    /// Its bytes in the snapshot.
    pub fn range(&self) -> Range<usize> {
        self.offset..self.offset.saturating_add(self.bytes)
    }
}

/// Why a [`Variable`] was allocated.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
#[non_exhaustive]
pub enum VariableKind {
    /// For a `map` clause.
    Mapped,
    /// For a `private` or `firstprivate` clause.
    Private,
    /// By `omp_target_alloc` and its like.
    Explicit,
    /// For the runtime itself. What it holds afterwards depends on the grid, and is not compared.
    Scratch,
    /// For a reason that this release does not know.
    #[serde(other)]
    Other,
}

/// A variable of the image.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "PascalCase")]
#[non_exhaustive]
pub struct Global {
    /// Its symbol.
    pub name: String,
    /// Its size.
    #[serde(rename = "Size")]
    pub bytes: usize,
    /// Where it was; null in a record of LLVM's.
    #[serde(default, with = "hex")]
    pub(crate) address: DeviceAddr,
    /// The offsets of addresses in the image that it has held ever since that was loaded.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub(crate) initial_addresses: Vec<usize>,
}

impl Global {
    /// The offset in it of what was at `address`, if that lay in it.
    pub(crate) fn offset_of(&self, address: DeviceAddr) -> Option<usize> {
        Some(address - self.address)
            .filter(|&offset| !self.address.is_null() && offset < self.bytes)
    }
}

/// A function or virtual table that kernels reach through the host's address for it.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "PascalCase")]
pub(crate) struct Indirect {
    pub name: String,
    #[serde(with = "hex")]
    pub host_address: HostAddr,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub table_size: Option<usize>,
    /// The positions of the kernel's arguments that hold the device's address for it.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub arguments: Vec<usize>,
}

/// How a recorded launch ended.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
#[non_exhaustive]
pub enum Outcome {
    /// The kernel ran to its end.
    Finished,
    /// The device reported a fault.
    Failed,
    /// The process ended before the record was complete.
    #[serde(other)]
    Unfinished,
}
