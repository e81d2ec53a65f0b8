//! Stacks and shared memory, each between pages that fault.
//!
//! ```text
//! | guard | usable bytes, of which a stack uses the end first | guard |
//! ```

use std::arch::asm;
use std::ops::Range;
use std::sync::OnceLock;
use std::{io, ptr};

use ferry_os::page_bytes;

use crate::registers::Window;

/// Compiled code probes each page of a large frame, but the C library does not.
const GUARD_BYTES: usize = 64 << 10;
/// Since Linux 6.13, it makes a guard without splitting the mapping.
const MADV_GUARD_INSTALL: libc::c_int = 102;
/// Stacks that one launch may make where each guard costs two of the process's 65530 mappings.
const STACKS_WITH_COSTLY_GUARDS: usize = 12_000;

/// Frames that are followed. Runaway recursion has thousands.
const MOST_FRAMES: usize = 64;

const REGISTER_STACK: usize = 0x1501;
const FORGET_STACK: usize = 0x1502;

pub struct Guarded {
    pub window: Window,
    /// Valgrind's name for it, if it is a stack.
    stack_id: Option<usize>,
}

impl Guarded {
    pub fn new(bytes: usize) -> io::Result<Self> {
        let bytes = bytes.next_multiple_of(page_bytes());
        let access = libc::PROT_READ | libc::PROT_WRITE;
        let flags = libc::MAP_PRIVATE | libc::MAP_ANONYMOUS | libc::MAP_NORESERVE | libc::MAP_STACK;
        // SAFETY: a new anonymous mapping replaces nothing.
        let start =
            unsafe { libc::mmap(ptr::null_mut(), bytes + 2 * GUARD_BYTES, access, flags, -1, 0) };
        if start == libc::MAP_FAILED {
            return Err(io::Error::last_os_error());
        }
        let memory =
            Self { window: Window { start: start as usize + GUARD_BYTES, bytes }, stack_id: None };
        for guard in memory.guards() {
            let guard = guard.start as *mut libc::c_void;
            // SAFETY: the guard lies in the mapping that was just made.
            let failed = unsafe {
                libc::madvise(guard, GUARD_BYTES, MADV_GUARD_INSTALL) != 0
                    && libc::mprotect(guard, GUARD_BYTES, libc::PROT_NONE) != 0
            };
            if failed {
                return Err(io::Error::last_os_error());
            }
        }
        // SAFETY: advice changes no contents. A huge page would back a stack's unused megabyte.
        unsafe { libc::madvise(start, bytes + 2 * GUARD_BYTES, libc::MADV_NOHUGEPAGE) };
        Ok(memory)
    }

    /// Valgrind would take a switch to a nearby stack for a change of the frame's size.
    fn stack(bytes: usize) -> io::Result<Self> {
        // Stacks lie side by side. An even number of pages apart, they would share a few TLB sets.
        let mut stack = Self::new((bytes.div_ceil(page_bytes()) | 1) * page_bytes())?;
        stack.stack_id =
            Some(ask_valgrind([REGISTER_STACK, stack.window.start, stack.end(), 0, 0, 0]));
        Ok(stack)
    }

    pub fn end(&self) -> usize {
        self.window.start + self.window.bytes
    }

    pub fn guards(&self) -> [Range<usize>; 2] {
        [self.window.start - GUARD_BYTES..self.window.start, self.end()..self.end() + GUARD_BYTES]
    }

    /// The word at `address`, if that lies in it.
    pub fn word(&self, address: usize) -> Option<usize> {
        let fits =
            address.wrapping_sub(self.window.start) <= self.window.bytes - size_of::<usize>();
        // SAFETY: the word lies in our own mapping.
        fits.then(|| unsafe { (address as *const usize).read_unaligned() })
    }

    /// An address within each call that led to `frame` of this stack, innermost first.
    pub fn callers(&self, mut frame: usize) -> Vec<usize> {
        let step = || {
            let (outer, return_address) =
                (self.word(frame)?, self.word(frame + size_of::<usize>())?);
            frame = outer;
            return_address.checked_sub(1)
        };
        std::iter::from_fn(step).take(MOST_FRAMES).collect()
    }
}

impl Drop for Guarded {
    fn drop(&mut self) {
        self.stack_id.inspect(|&id| _ = ask_valgrind([FORGET_STACK, id, 0, 0, 0, 0]));
        let [below, above] = self.guards();
        // SAFETY: this is the mapping that `new` made.
        unsafe { libc::munmap(below.start as *mut _, above.end - below.start) };
    }
}

/// Makes one of the client requests of `valgrind.h`. Without Valgrind it gives zero.
fn ask_valgrind(request: [usize; 6]) -> usize {
    let answer;
    // SAFETY: the rotations add up to two whole turns, so on a real processor nothing changes.
    unsafe {
        asm!(
            "rol rdi, 3; rol rdi, 13; rol rdi, 61; rol rdi, 51; xchg rbx, rbx",
            in("rax") request.as_ptr(),
            inout("rdx") 0usize => answer,
            options(nostack),
        );
    }
    answer
}

/// How many teams of `threads` can have their stacks at once.
pub fn most_resident_teams(threads: usize) -> usize {
    static GUARDS_ARE_FREE: OnceLock<bool> = OnceLock::new();
    // SAFETY: an empty range changes nothing; the call only tells whether the advice is known.
    let probe = || unsafe { libc::madvise(ptr::null_mut(), 0, MADV_GUARD_INSTALL) } == 0;
    if *GUARDS_ARE_FREE.get_or_init(probe) {
        usize::MAX
    } else {
        STACKS_WITH_COSTLY_GUARDS / threads
    }
}

/// The stacks of one core, which it keeps from team to team and from launch to launch.
#[derive(Default)]
pub struct Stacks {
    bytes: usize,
    all: Vec<Guarded>,
    free: Vec<u16>,
}

impl Stacks {
    /// Makes every stack free, and at least `bytes` large.
    pub fn reset(&mut self, bytes: usize) {
        if bytes != self.bytes {
            self.bytes = bytes;
            self.all.clear();
        }
        if self.free.len() != self.all.len() {
            self.free = (0..self.all.len() as u16).rev().collect();
        }
    }

    pub fn take(&mut self) -> io::Result<u16> {
        if let Some(stack) = self.free.pop() {
            return Ok(stack);
        }
        self.all.push(Guarded::stack(self.bytes)?);
        Ok(self.all.len() as u16 - 1)
    }

    pub fn give_back(&mut self, stack: u16) {
        self.free.push(stack);
    }

    #[inline]
    pub fn get(&self, stack: u16) -> &Guarded {
        &self.all[usize::from(stack)]
    }

    pub fn all(&self) -> impl Iterator<Item = Window> {
        self.all.iter().map(|stack| stack.window)
    }

    /// Where a fiber starts. It differs from stack to stack, or all would share a few cache sets.
    pub fn top(&self, stack: u16) -> usize {
        self.get(stack).end() - usize::from(stack) * 7 % 64 * 64
    }
}
