//! One byte of [`state`](super::state) for each byte of the process, made as it is needed.
//!
//! ```text
//! | for each 4 GiB of addresses, the distance from the empty chunk to theirs | the empty chunk |
//! ```
//!
//! A chunk holds its states, and then a plane of [`race`](crate::race) cells for each of their widths.
//! So the table starts out as zeros, and compiled code can look up any address without a test.
//! States are atomics, since cores that only read the same memory still both change its states.

use std::ops::Range;
use std::sync::atomic::{AtomicU8, AtomicU64, AtomicUsize, Ordering};
use std::sync::{Mutex, OnceLock};
use std::{io, iter, process, slice};

use ferry_os::lock;
use ferry_settings::stderr;

use super::bulk::{self, common, union};
use super::pages;
use super::state::UNREAD;

const CHUNK_BYTES: usize = 1 << 32;
const CHUNKS: usize = 1 << 16;
const TABLE_BYTES: usize = CHUNKS * size_of::<usize>();

/// The processor takes a load for dependent on any store whose address has the same low 12 bits.
const STAGGER_BYTES: usize = (1 << 11) + 64;

/// An access that runs off a chunk reads zeros, and so takes the slow path.
const SLACK_BYTES: usize = 64 << 10;

/// The bytes that one cell of each plane stands for.
pub const CELL_WIDTHS: [usize; 3] = [8, 4, 1];

const RESERVED_BYTES: usize = plane_offset(CELL_WIDTHS.len());

/// From a chunk's states to one of its planes. Planes are staggered as well.
pub const fn plane_offset(plane: usize) -> usize {
    match plane.checked_sub(1) {
        None => CHUNK_BYTES + SLACK_BYTES - 1024,
        Some(before) => plane_offset(before) + CHUNK_BYTES * 8 / CELL_WIDTHS[before] + SLACK_BYTES,
    }
}

/// States that are tested together.
const BATCH: usize = 256;

static TABLE: OnceLock<usize> = OnceLock::new();

/// The table's address.
#[inline]
pub fn table() -> usize {
    *TABLE.get_or_init(|| reserve(TABLE_BYTES + RESERVED_BYTES))
}

/// As [`pages::reserve`], but a failure ends the process.
pub fn reserve(bytes: usize) -> usize {
    pages::reserve(bytes).unwrap_or_else(|error: io::Error| {
        stderr::write(&format!(
            "ferry: error: cannot reserve addresses for checking: {error}\n\
             help: they cost no memory, so {}\n",
            pages::remedy()
        ));
        process::abort()
    })
}

fn entry(address: usize) -> &'static AtomicUsize {
    // SAFETY: the table has this many aligned entries, and lasts for ever.
    unsafe { &*(table() as *const AtomicUsize).add(address / CHUNK_BYTES % CHUNKS) }
}

fn locate(address: usize) -> usize {
    let distance = entry(address).load(Ordering::Acquire);
    (table() + TABLE_BYTES).wrapping_add(distance) + address % CHUNK_BYTES
}

#[inline]
pub fn create_chunk(address: usize) {
    static CREATING: Mutex<()> = Mutex::new(());
    if entry(address).load(Ordering::Acquire) == 0 {
        let _turn = lock(&CREATING);
        if entry(address).load(Ordering::Acquire) == 0 {
            let chunk = reserve(RESERVED_BYTES) + STAGGER_BYTES;
            entry(address).store(chunk.wrapping_sub(table() + TABLE_BYTES), Ordering::Release);
        }
    }
}

/// The cell of `plane` that holds `address`.
#[inline]
pub fn cell(plane: usize, address: usize) -> &'static AtomicU64 {
    let low = address % CHUNK_BYTES;
    const OFFSETS: [usize; CELL_WIDTHS.len()] = [plane_offset(0), plane_offset(1), plane_offset(2)];
    let offset = OFFSETS[plane] + (low >> CELL_WIDTHS[plane].trailing_zeros()) * size_of::<u64>();
    // SAFETY: the chunk has room for all its planes, aligned, and lasts for ever.
    unsafe { &*((locate(address) - low + offset) as *const AtomicU64) }
}

/// Where the cells of `plane` for `piece` are.
fn cells(plane: usize, piece: &Range<usize>) -> Range<usize> {
    let at = |address| std::ptr::from_ref(cell(plane, address)).addr();
    at(piece.start)..at(piece.end - 1) + size_of::<u64>()
}

/// Zeroes the cells of `piece`, and gives back what memory it can.
fn forget_cells(piece: &Range<usize>) {
    // A cell is split only if those below it are in use, so every plane must lose the same bytes.
    let whole = piece.start.next_multiple_of(8)..piece.end / 8 * 8;
    for plane in (0..CELL_WIDTHS.len()).filter(|_| !whole.is_empty()) {
        let all = cells(plane, &whole);
        // SAFETY: they are part of a chunk, and are to be zero.
        let gone = unsafe { pages::release(&all) };
        for edge in [all.start..gone.start, gone.end..all.end] {
            // SAFETY: as in `cell`.
            let words =
                unsafe { slice::from_raw_parts(edge.start as *const AtomicU64, edge.len() / 8) };
            words
                .iter()
                .filter(|it| it.load(Ordering::Relaxed) != 0)
                .for_each(|it| it.store(0, Ordering::Relaxed));
        }
    }
}

/// Empties every cell of the process.
pub fn forget_all_cells() {
    let starts = (0..CHUNKS).map(|it| it * CHUNK_BYTES);
    starts
        .filter(|&it| entry(it).load(Ordering::Acquire) != 0)
        .for_each(|it| forget_cells(&(it..it + CHUNK_BYTES)));
}

/// `range`, cut where chunks meet.
fn pieces(mut range: Range<usize>) -> impl Iterator<Item = Range<usize>> {
    iter::from_fn(move || {
        let piece = range.start..range.end.min((range.start | (CHUNK_BYTES - 1)).saturating_add(1));
        range.start = piece.end;
        (!piece.is_empty()).then_some(piece)
    })
}

fn states(piece: &Range<usize>) -> &'static [AtomicU8] {
    // SAFETY: a piece lies in one chunk, and chunks last for ever.
    unsafe { slice::from_raw_parts(locate(piece.start) as *const AtomicU8, piece.len()) }
}

/// Lends the states of each piece of `range`, with its address.
pub fn edit(range: Range<usize>, mut change: impl FnMut(usize, &[AtomicU8])) {
    for piece in pieces(range) {
        create_chunk(piece.start);
        change(piece.start, states(&piece));
    }
}

pub fn get(address: usize) -> u8 {
    states(&(address..address.saturating_add(1))).first().map_or(0, |it| it.load(Ordering::Relaxed))
}

pub fn fill(range: Range<usize>, state: u8) {
    edit(range, |_, states| bulk::fill(states, state));
}

/// As [`fill`], for memory that is new.
pub fn prepare(range: Range<usize>, state: u8) {
    edit(range, |start, states| {
        (0..2).for_each(|plane| pages::expect_dense(&cells(plane, &(start..start + states.len()))));
        pages::expect_dense(&(states.as_ptr().addr()..states.as_ptr_range().end.addr()));
        bulk::fill(states, state);
    });
}

pub fn update(range: Range<usize>, change: impl Fn(u8) -> u8) {
    edit(range, |_, states| bulk::update(states, &change));
}

/// Notes that `range` has been read. Returns the bits that some byte of it had.
pub fn note_read(range: Range<usize>) -> u8 {
    let states = some(range.clone());
    if states & UNREAD != 0 {
        update(range, |state| state & !UNREAD);
    }
    states
}

/// Zeroes `range`, and gives back what memory it can.
pub fn forget(range: Range<usize>) {
    for piece in pieces(range).filter(|piece| entry(piece.start).load(Ordering::Acquire) != 0) {
        forget_cells(&piece);
        edit(piece, |_, states| {
            let start = states.as_ptr().addr();
            // SAFETY: the states are part of a chunk, and are to be zero.
            let gone = unsafe { pages::release(&(start..start + states.len())) };
            let (before, rest) = states.split_at(gone.start - start);
            // Writing zeros over zeros would cost a page.
            for edge in [before, &rest[gone.len()..]] {
                if union(edge) != 0 {
                    bulk::fill(edge, 0);
                }
            }
        });
    }
}

/// The bits that some byte of `range` has.
pub fn some(range: Range<usize>) -> u8 {
    pieces(range).fold(0, |all, piece| all | union(states(&piece)))
}

/// The first byte of `range` that lacks `bit`.
pub fn first_without(range: Range<usize>, bit: u8) -> Option<usize> {
    let lacks = |(_, batch): &(usize, &[AtomicU8])| common(batch) & bit == 0;
    let (start, batch) = batches(range).find(lacks)?;
    Some(start + batch.iter().position(|state| state.load(Ordering::Relaxed) & bit == 0)?)
}

fn batches(range: Range<usize>) -> impl Iterator<Item = (usize, &'static [AtomicU8])> {
    pieces(range)
        .flat_map(|piece| (piece.start..piece.end).step_by(BATCH).zip(states(&piece).chunks(BATCH)))
}

/// Shows `visit` each longest run of bytes in `range` that have any of `bits`.
pub fn for_each_run(range: Range<usize>, bits: u8, mut visit: impl FnMut(Range<usize>)) {
    let mut open = None;
    let mut step = |address: usize, is_set: bool| match (open, is_set) {
        (None, true) => open = Some(address),
        (Some(start), false) => {
            visit(start..address);
            open = None;
        }
        _ => {}
    };
    for (start, batch) in batches(range.clone()) {
        let is_set = |state: &AtomicU8| state.load(Ordering::Relaxed) & bits != 0;
        if union(batch) & bits == 0 || common(batch) & bits != 0 {
            step(start, is_set(&batch[0]));
        } else {
            batch.iter().zip(start..).for_each(|(state, address)| step(address, is_set(state)));
        }
    }
    step(range.end, false);
}

/// From the first to the last of the runs that `matter`.
pub fn hull(
    range: Range<usize>,
    bits: u8,
    mut matters: impl FnMut(&Range<usize>) -> bool,
) -> Option<Range<usize>> {
    let mut hull: Option<Range<usize>> = None;
    for_each_run(range, bits, |run| {
        if matters(&run) {
            hull = Some(hull.as_ref().map_or(run.start, |hull| hull.start)..run.end);
        }
    });
    hull
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn runs_are_exact_across_batches_and_chunks() {
        let edge = 77 * CHUNK_BYTES;
        let all = edge - 3 * ferry_os::page_bytes()..edge + 3 * ferry_os::page_bytes();
        assert_eq!(some(all.clone()), 0);
        fill(all.clone(), 1);
        let wanted = [edge - 5000..edge - 4999, edge - 700..edge + 900, all.end - 1..all.end];
        wanted.iter().for_each(|run| fill(run.clone(), 2));
        let mut found = Vec::new();
        for_each_run(all.clone(), 2, |run| found.push(run));
        assert_eq!(found, wanted);
        assert_eq!(first_without(all.clone(), 1), Some(edge - 5000));

        forget(all.start + 1..all.end - 1);
        assert_eq!((get(all.start), some(all.start + 1..all.end - 1), get(all.end - 1)), (1, 0, 2));
    }
}
