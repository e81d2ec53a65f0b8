//! Windows of spaces at the end of a file.
//!
//! A fresh page costs more than the events that fill it. So once a run has shown that it is long, a
//! thread makes the windows ahead of their use, and unmaps the full ones.

use std::fs::File;
use std::mem::MaybeUninit;
use std::os::unix::fs::FileExt;
use std::sync::Arc;
use std::sync::mpsc::{self, Receiver, Sender};
use std::thread::{self, JoinHandle};
use std::{io, ptr};

use memmap2::{Advice, MmapMut, MmapOptions};

pub const WINDOW_BYTES: usize = 256 << 10;
/// A run that needs no more than these has no thread.
const WINDOWS_WITHOUT_THREAD: u64 = 4;
const WINDOWS_AHEAD: usize = 3;

pub struct Supply {
    /// Stays behind once there is a helper.
    maker: Maker,
    taken: u64,
    helper: Option<Helper>,
}

#[derive(Clone)]
struct Maker {
    file: Arc<File>,
    /// The length of the file.
    end: u64,
    spaces: Vec<u8>,
}

struct Helper {
    requests: Sender<Request>,
    windows: Receiver<io::Result<MmapMut>>,
    thread: JoinHandle<()>,
}

enum Request {
    Make,
    Unmap(MmapMut),
}

/// Maps `bytes` of a file that has them, and whose lock this process holds.
pub fn map(file: &File, offset: u64, bytes: usize) -> io::Result<MmapMut> {
    // SAFETY: the lock keeps other profiled processes away, and each range has one writer here.
    unsafe { MmapOptions::new().offset(offset).len(bytes).map_mut(file) }
}

impl Supply {
    /// `file` has `end` bytes.
    pub fn new(file: Arc<File>, end: u64) -> Self {
        Self { maker: Maker { file, end, spaces: Vec::new() }, taken: 0, helper: None }
    }

    /// The window that follows the last one.
    pub fn take(&mut self) -> io::Result<MmapMut> {
        if self.taken == WINDOWS_WITHOUT_THREAD {
            self.helper = Helper::start(self.maker.clone());
        }
        self.taken += 1;
        let Some(helper) = &self.helper else { return self.maker.make() };
        _ = helper.requests.send(Request::Make);
        helper.windows.recv().map_err(io::Error::other)?
    }

    pub fn give_back(&self, full: MmapMut) {
        if let Some(helper) = &self.helper {
            _ = helper.requests.send(Request::Unmap(full));
        }
    }

    /// Returns once the file has stopped growing. No window may be taken after that.
    pub fn stop(&mut self) {
        if let Some(Helper { requests, thread, .. }) = self.helper.take() {
            drop(requests);
            _ = thread.join();
        }
    }
}

impl Maker {
    /// Since the spaces are written, a full disk is an error here and never a fault later.
    fn make(&mut self) -> io::Result<MmapMut> {
        let page = ferry_os::page_bytes() as u64;
        let (start, end) = (self.end, (self.end + page).next_multiple_of(WINDOW_BYTES as u64));
        self.spaces.resize((end - start) as usize, b' ');
        self.file.write_all_at(&self.spaces, start)?;
        let window = map(&self.file, start, self.spaces.len())?;
        // One call in place of a fault for each page. Kernels before 5.14 refuse, and do the faults.
        _ = window.advise(Advice::PopulateWrite);
        self.end = end;
        Ok(window)
    }
}

impl Helper {
    /// `None` if the process can have no more threads.
    fn start(mut maker: Maker) -> Option<Self> {
        let ((requests, asked), (made, windows)) = (mpsc::channel(), mpsc::channel());
        (0..WINDOWS_AHEAD).for_each(|_| _ = requests.send(Request::Make));
        let serve = move || {
            for request in asked {
                match request {
                    Request::Make => _ = made.send(maker.make()),
                    Request::Unmap(full) => drop(full),
                }
            }
        };
        let builder = thread::Builder::new().name("ferry-timeline".to_owned());
        let thread = without_signals(|| builder.spawn(serve)).ok()?;
        Some(Self { requests, windows, thread })
    }
}

/// A thread that `spawn` starts inherits the full mask, and so leaves all signals to the program.
fn without_signals<T>(spawn: impl FnOnce() -> T) -> T {
    let (mut all, mut before) = (MaybeUninit::uninit(), MaybeUninit::uninit());
    // SAFETY: both sets are writable, and the first is filled before it is read.
    unsafe {
        libc::sigfillset(all.as_mut_ptr());
        libc::pthread_sigmask(libc::SIG_SETMASK, all.as_ptr(), before.as_mut_ptr());
    }
    let result = spawn();
    // SAFETY: the call above, which cannot fail, filled `before`.
    unsafe { libc::pthread_sigmask(libc::SIG_SETMASK, before.as_ptr(), ptr::null_mut()) };
    result
}
