//! What is known of an image's code before it runs. It is kept with the compiled image.

use serde::{Deserialize, Serialize};

#[derive(Default, Deserialize, Serialize)]
pub struct Code {
    /// Within a function, every branch leads to a later one, except those that repeat a loop. The
    /// segments of a loop lie together.
    pub segments: Vec<Segment>,
    /// The files and lines that a [`PlaceId`] stands for.
    pub files: Vec<String>,
    pub places: Vec<(u32, u32)>,
    /// The kernels whose counts would depend on the order in which their teams run.
    pub racing_kernels: Vec<String>,
    pub unoptimised_kernels: Vec<String>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Deserialize, Serialize)]
pub struct SegmentId(pub u32);

/// `None` is an unknown line.
pub type PlaceId = Option<u32>;

/// Straight code, in which no thread waits for another.
#[derive(Default, Deserialize, Serialize)]
pub struct Segment {
    pub start: Start,
    pub end: End,
    /// The words that follow its number in a trace.
    pub operands: Vec<Operand>,
    /// The program's own instructions, by line.
    pub work: Vec<Work>,
    pub runtime_instructions: u32,
}

#[derive(Clone, Copy, Default, PartialEq, Eq, Deserialize, Serialize)]
pub enum Start {
    #[default]
    Plain,
    Function,
    /// That of a loop, which ends with `last`.
    Loop {
        last: SegmentId,
        touches_memory: bool,
    },
}

#[derive(Clone, Copy, Default, PartialEq, Eq, Deserialize, Serialize)]
pub enum End {
    #[default]
    Plain,
    /// A conditional branch of the program's.
    Branch(PlaceId),
    Barrier,
    Return,
    Exit,
    /// Its last operand says whether the runtime now takes over, in code that the compiler made for it.
    Handover,
}

#[derive(Clone, Copy, Default, Deserialize, Serialize)]
pub struct Work {
    pub place: PlaceId,
    pub instructions: u32,
    pub float_operations: u32,
    pub double_operations: u32,
}

#[derive(Clone, Copy, Deserialize, Serialize)]
pub enum Operand {
    /// An address, or zero for one in the thread's own stack.
    Access(PlaceId, Access),
    /// The size of a block from the heap, which the program has not asked for if the flag is set.
    Allocation(PlaceId, bool),
    /// A number that belongs to the operand before it, or to the segment's end.
    Number,
}

#[derive(Clone, Copy, Default, Deserialize, Serialize)]
pub struct Access {
    pub reads: bool,
    pub writes: bool,
    /// `None` if the next operand has it.
    pub bytes: Option<u64>,
    /// The most that one instruction of the card moves.
    pub piece_bytes: u64,
    /// Whether it is an atomic update.
    pub is_update: bool,
    /// Whether a reduction could take its place.
    pub accumulates: bool,
    /// The size of the structures of an array that it indexes, or zero.
    pub structure_bytes: u64,
}

impl Code {
    #[inline]
    pub fn segment(&self, id: SegmentId) -> &Segment {
        &self.segments[id.0 as usize]
    }

    pub fn file_and_line(&self, place: PlaceId) -> (Option<String>, Option<u32>) {
        let place = place.map(|it| self.places[it as usize]);
        place.map(|(file, line)| (self.files[file as usize].clone(), line)).unzip()
    }
}
