//! Which iterations of a loop fall to which thread or team.
//!
//! Compilers number the iterations from 0 in steps of 1, whatever the source says, and choose a type
//! that holds their count. So bounds are never negative, and `upper + 1` never overflows.

use super::count::Count;

/// One of `size` threads or teams.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Member<M = u32> {
    pub rank: M,
    pub size: M,
}

impl Member {
    pub const ALONE: Self = Self { rank: 0, size: 1 };

    /// The place of this thread among those of all teams, which may be more than 2^32.
    pub fn across(self, team: Self) -> Member<u64> {
        let threads = u64::from(self.size);
        let rank = u64::from(team.rank) * threads + u64::from(self.rank);
        Member { rank, size: u64::from(team.size) * threads }
    }
}

impl<M: Count> Member<M> {
    /// In a loop's own type. No loop has an iteration for a rank that this has to cut short.
    pub fn counted_in<N: Count>(self) -> Member<N> {
        Member { rank: self.rank.saturate(), size: self.size.saturate() }
    }
}

/// The iterations from `lower` to `upper`, both included.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Span<N> {
    pub lower: N,
    pub upper: N,
}

/// A member's part of a static schedule. Compiled code cuts `first` off at the loop's end, runs it,
/// adds `stride` to both bounds, and repeats.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Share<N> {
    pub first: Span<N>,
    pub stride: N,
    pub has_last: bool,
}

/// The methods that divide a span need one that is not empty, and a chunk size of at least 1.
impl<N: Count> Span<N> {
    /// One less than the number of iterations.
    fn extent(self) -> N {
        self.upper - self.lower
    }

    pub fn is_empty(self) -> bool {
        self.lower > self.upper
    }

    /// The empty span just after this one.
    pub fn beyond(self) -> Self {
        Self { lower: self.upper + N::ONE, upper: self.upper }
    }

    /// `schedule(static)`: one block for each member, in sizes that differ by at most 1.
    pub fn block(self, member: Member) -> Share<N> {
        let (rank, size) = (N::from(member.rank), N::from(member.size).max(N::ONE));
        let trips = self.extent() + N::ONE;
        let (each, extra) = (trips / size, trips % size);
        let lower = self.lower + rank * each + rank.min(extra);
        let end = lower + each + N::from(u32::from(rank < extra));
        Share {
            first: Self { lower, upper: end - N::ONE },
            stride: (self.upper + N::ONE - lower).max(N::ONE),
            has_last: lower <= self.upper && end > self.upper,
        }
    }

    /// `schedule(static, chunk)`: chunks dealt in turn.
    ///
    /// Compiled code adds the stride to the start of its last chunk too, and must not pass `limit`,
    /// the largest value of the loop's type. Where it would, fewer members take part. That changes
    /// who runs what only in loops that use more than half of the type's range.
    pub fn deal<M: Count>(self, member: Member<M>, chunk: N, limit: N) -> Share<N> {
        let (rank, room): (u64, N) = (member.rank.into(), limit - self.upper);
        let at_most = |most: N| N::truncate(member.size.min(most.saturate()).into());
        let (size, chunk) = if chunk == N::ONE {
            (at_most(room), chunk)
        } else {
            let size = at_most(room / chunk).max(N::ONE);
            (size, if chunk <= room { chunk } else { self.extent() + N::ONE })
        };
        let lower = if rank < size.into() { self.lower + N::truncate(rank) * chunk } else { limit };
        Share {
            first: Self { lower, upper: lower.wrapping_add(chunk - N::ONE) },
            stride: size * chunk,
            has_last: (self.extent() / chunk.max(N::ONE) % size.max(N::ONE)).into() == rank,
        }
    }

    /// The whole loop, for a `team` whose `threads` will [`Span::deal`] single iterations across all teams.
    pub fn whole(self, team: Member, threads: u32, limit: N) -> Share<N> {
        let first = Member { rank: 0, size: threads }.across(team);
        let size = self.deal(first, N::ONE, limit).stride;
        let last: u64 = (self.extent() % size.max(N::ONE)).into();
        let has_last = last.wrapping_sub(first.rank) < threads.into();
        Share { first: self, stride: N::ZERO, has_last }
    }

    /// Chunks of 1, for a counter that has room for one more round beyond the loop's end.
    pub fn cycle(self, member: Member) -> Share<N> {
        let (rank, size) = (N::from(member.rank), N::from(member.size));
        let lower = self.lower + rank;
        let has_last = self.extent() % size.max(N::ONE) == rank;
        Share { first: Self { lower, upper: lower }, stride: size, has_last }
    }

    /// Gives the whole loop to the first member.
    pub fn all_to_first(self, rank: u32, chunk: N) -> Share<N> {
        // With chunks of 1, compiled code may ignore the upper bound and only add the stride.
        let stride = if chunk == N::ONE { chunk } else { self.extent() + N::ONE };
        let first = Self { upper: self.lower + (stride - N::ONE), ..self };
        Share { first: if rank == 0 { first } else { self.beyond() }, stride, has_last: rank == 0 }
    }

    /// Chunk number `index`, if the loop has that many.
    pub fn chunk(self, index: N, chunk: N) -> Option<Self> {
        self.chunk_at(index.saturating_mul(chunk), chunk)
    }

    /// The chunk that starts `offset` iterations in, if the loop is that long.
    pub fn chunk_at(self, offset: N, chunk: N) -> Option<Self> {
        (offset <= self.extent()).then(|| {
            let lower = self.lower + offset;
            Self { lower, upper: lower + (chunk - N::ONE).min(self.upper - lower) }
        })
    }

    /// The chunk that is one round after `previous`, if the loop is that long.
    pub fn chunk_after(self, previous: Self, members: N, chunk: N) -> Option<Self> {
        let round = members.saturating_mul(chunk);
        self.chunk_at((previous.lower - self.lower).saturating_add(round), chunk)
    }

    /// A multiple of `chunk` that leaves at most 2^31 chunks, so that 32 bits can count them even
    /// after every thread has asked for one too many.
    pub fn countable_chunk(self, mut chunk: N) -> N {
        while self.extent() >> 31 >= chunk {
            chunk = chunk + chunk;
        }
        chunk
    }

    /// The chunks that `schedule(static, chunk)` gives a member.
    pub fn dealt(self, member: Member<N>, chunk: N) -> impl Iterator<Item = Self> {
        let first = self.chunk(member.rank, chunk);
        core::iter::successors(first, move |&last| self.chunk_after(last, member.size, chunk))
    }
}

#[cfg(test)]
mod tests;
