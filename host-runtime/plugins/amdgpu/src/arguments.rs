//! A kernel's argument block: the program's arguments, then the hidden ones that describe the launch.

use std::ops::Range;

use ferry_plugin::{Grid, Launch, Result};

use crate::code_object::KernelMetadata;

/// A hidden argument that is not zero. The remainders and offsets of a grid always are, and so are
/// the pointers to HIP's and OpenCL's services, which the compiler lists unless it can prove them unused.
#[derive(Clone, Copy)]
enum Hidden {
    Teams(usize),
    Threads(usize),
    Dimensions,
    DynamicSharedBytes,
    Queue,
}

impl Hidden {
    fn named(kind: &str) -> Option<Self> {
        Some(match kind {
            "block_count_x" => Self::Teams(0),
            "block_count_y" => Self::Teams(1),
            "block_count_z" => Self::Teams(2),
            "group_size_x" => Self::Threads(0),
            "group_size_y" => Self::Threads(1),
            "group_size_z" => Self::Threads(2),
            "grid_dims" => Self::Dimensions,
            "dynamic_lds_size" => Self::DynamicSharedBytes,
            "queue_ptr" => Self::Queue,
            _ => return None,
        })
    }
}

pub struct Layout {
    /// The size of the whole block.
    pub bytes: usize,
    explicit_bytes: usize,
    hidden: Vec<(Hidden, Range<usize>)>,
}

impl Layout {
    pub fn of(kernel: &KernelMetadata) -> Self {
        let mut layout =
            Self { bytes: kernel.argument_bytes as usize, explicit_bytes: 0, hidden: Vec::new() };
        for parameter in &kernel.parameters {
            let (start, bytes) = (parameter.offset as usize, parameter.bytes as usize);
            match parameter.kind.strip_prefix("hidden_") {
                Some(kind) => {
                    let place = start..start + bytes.min(size_of::<u64>());
                    layout.hidden.extend(Hidden::named(kind).map(|hidden| (hidden, place)));
                }
                None => layout.explicit_bytes = layout.explicit_bytes.max(start + bytes),
            }
        }
        layout
    }

    /// Writes all of `block`, which has [`Layout::bytes`].
    pub fn write(&self, block: &mut [u8], launch: &Launch<'_>, queue: usize) -> Result<()> {
        let (explicit, rest) = block.split_at_mut(self.explicit_bytes);
        explicit.copy_from_slice(ferry_plugin_common::arguments(launch, self.explicit_bytes)?);
        rest.fill(0);
        for (hidden, place) in &self.hidden {
            let value: u64 = match *hidden {
                Hidden::Teams(axis) => launch.grid.teams[axis].into(),
                Hidden::Threads(axis) => launch.grid.threads[axis].into(),
                Hidden::Dimensions => dimensions(launch.grid).into(),
                Hidden::DynamicSharedBytes => launch.dynamic_shared_bytes.into(),
                Hidden::Queue => queue as u64,
            };
            block[place.clone()].copy_from_slice(&value.to_le_bytes()[..place.len()]);
        }
        Ok(())
    }
}

/// How many axes count, from x on.
pub fn dimensions(Grid { teams, threads }: Grid) -> u16 {
    (1..3)
        .rev()
        .find(|&axis| teams[axis] > 1 || threads[axis] > 1)
        .map_or(1, |axis| axis as u16 + 1)
}
