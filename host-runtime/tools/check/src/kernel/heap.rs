//! The blocks that stand in for those which kernels allocate.

use super::thread::Thread;
use crate::checker::checker;
use crate::guard::Allocator;
use crate::memory::Storage;
use crate::memory::state::{UNSET, VALID};
use crate::observations::{BadAccess, Problem};
use crate::position::Position;
use crate::race;

impl Thread<'_> {
    /// The block that the program gets in place of the `real` one.
    pub fn adopt(&mut self, real: usize, bytes: usize, allocator: Allocator) -> usize {
        if real == 0 {
            return 0;
        }
        let (storage, state) = match allocator {
            Allocator::Program => (Storage::Heap, UNSET),
            Allocator::Compiler => (Storage::Local, UNSET),
            Allocator::Runtime => (Storage::Local, VALID),
        };
        let (place, memory) = (Position::Kernel(self.core.backtrace()), &mut checker().memory);
        let Some(block) = memory.allocate(storage, bytes, state, None) else { return 0 };
        (block.real, block.subject.created) = (real, place);
        race::clear(block.subject.extent.clone(), 0);
        block.subject.extent.start
    }

    /// The real block for the allocator to take back, or null.
    pub fn release(&mut self, address: usize) -> usize {
        if address == 0 {
            return 0;
        }
        let place = Position::Kernel(self.core.backtrace());
        let site = place.identity() as usize;
        let mut checker = checker();
        let block = checker.memory.find(address);
        let own = block.filter(|it| it.real != 0 && it.subject.extent.start == address);
        if let Some((real, bytes)) =
            own.filter(|it| it.is_live()).map(|it| (it.real, it.subject.extent.len()))
        {
            checker.memory.free(address, bytes, place);
            return real;
        }
        let problem = if own.is_some() { Problem::FreedTwice } else { Problem::NeverAllocated };
        let subject = block.map(|block| block.subject.clone());
        drop(checker);
        let bytes = address..address;
        self.report(BadAccess {
            problem,
            is_write: false,
            subject,
            bytes,
            base: address,
            site,
            stride: 0,
        });
        0
    }
}
