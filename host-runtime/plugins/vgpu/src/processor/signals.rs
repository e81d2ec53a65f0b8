//! Turns a crash in a kernel into a failed launch. Any other crash goes to whoever had it before.

use std::cell::{Cell, OnceCell};
use std::ffi::{c_int, c_void};
use std::sync::OnceLock;
use std::{io, mem, ptr};

use libc::{REG_ERR, REG_RBP, REG_RDI, REG_RIP, REG_RSP, sigaction, siginfo_t, stack_t};

use super::fiber;
use super::memory::Guarded;
use super::state::{Crash, Failure, Processor};
use crate::events::{self, PageFault};

const SIGNALS: [c_int; 4] = [libc::SIGSEGV, libc::SIGBUS, libc::SIGILL, libc::SIGFPE];
const SIGNAL_STACK_BYTES: usize = 128 << 10;

static PREVIOUS: OnceLock<[sigaction; SIGNALS.len()]> = OnceLock::new();

thread_local! {
    static WATCHED: Cell<*mut Processor> = const { Cell::new(ptr::null_mut()) };
    static SIGNAL_STACK: OnceCell<Option<SignalStack>> = const { OnceCell::new() };
}

/// While it lives, a crash on this thread resumes the processor's home.
pub struct Watch(());

/// Installs the handler that asks subscribers to mend a fault.
pub fn catch_faults() {
    PREVIOUS.get_or_init(|| SIGNALS.map(install));
}

pub fn watch(processor: *mut Processor) -> io::Result<Watch> {
    catch_faults();
    // A kernel that runs after this thread's locals are gone, as at exit, does without the stack.
    let ensure = |stack: &OnceCell<_>| -> io::Result<()> {
        if stack.get().is_none() {
            let _ = stack.set(SignalStack::unless_present()?);
        }
        Ok(())
    };
    SIGNAL_STACK.try_with(ensure).unwrap_or(Ok(()))?;
    WATCHED.set(processor);
    Ok(Watch(()))
}

impl Drop for Watch {
    fn drop(&mut self) {
        WATCHED.set(ptr::null_mut());
    }
}

/// Where the handler runs when a fiber has overflowed its own stack.
struct SignalStack(Guarded);

impl SignalStack {
    fn unless_present() -> io::Result<Option<Self>> {
        if Self::present().ss_flags & libc::SS_DISABLE == 0 {
            return Ok(None);
        }
        let memory = Guarded::new(SIGNAL_STACK_BYTES)?;
        let (ss_sp, ss_size) = (memory.window.start as *mut c_void, memory.window.bytes);
        // SAFETY: the memory stays mapped until `drop` has withdrawn it.
        unsafe { libc::sigaltstack(&stack_t { ss_sp, ss_flags: 0, ss_size }, ptr::null_mut()) };
        Ok(Some(Self(memory)))
    }

    fn present() -> stack_t {
        let mut stack = stack_t { ss_sp: ptr::null_mut(), ss_flags: 0, ss_size: 0 };
        // SAFETY: this only reads the thread's setting.
        unsafe { libc::sigaltstack(ptr::null(), &mut stack) };
        stack
    }
}

impl Drop for SignalStack {
    fn drop(&mut self) {
        let present = Self::present();
        if present.ss_sp as usize == self.0.window.start {
            let none = stack_t { ss_flags: libc::SS_DISABLE, ..present };
            // SAFETY: no handler is running on it, as we are not one.
            unsafe { libc::sigaltstack(&none, ptr::null_mut()) };
        }
    }
}

type Handler = unsafe extern "C" fn(c_int, *mut siginfo_t, *mut c_void);

fn install(signal: c_int) -> sigaction {
    // SAFETY: all zeroes is a valid `sigaction`, and `handle` has the type that `SA_SIGINFO` asks.
    unsafe {
        let (mut action, mut previous): (sigaction, sigaction) = mem::zeroed();
        action.sa_sigaction = handle as Handler as usize;
        action.sa_flags = libc::SA_SIGINFO | libc::SA_ONSTACK;
        sigaction(signal, &action, &mut previous);
        previous
    }
}

unsafe extern "C" fn handle(signal: c_int, info: *mut siginfo_t, context: *mut c_void) {
    const WRITE_ACCESS: i64 = 2;
    /// `SEGV_ACCERR`.
    const REFUSED: c_int = 2;
    let processor = WATCHED.get();
    // SAFETY: Linux passes a valid description.
    let (code, address) = unsafe { ((*info).si_code, (*info).si_addr() as usize) };
    let was_sent = code <= 0;
    // SAFETY: Linux passes a valid context.
    let registers = unsafe { (*context.cast::<libc::ucontext_t>()).uc_mcontext.gregs };
    let fault = PageFault {
        address,
        instruction: registers[REG_RIP as usize] as usize,
        is_write: registers[REG_ERR as usize] & WRITE_ACCESS != 0,
        is_in_kernel: !processor.is_null(),
    };
    if signal == libc::SIGSEGV && code == REFUSED && events::is_mended(&fault) {
        return;
    }
    if processor.is_null() || was_sent {
        // SAFETY: these are the handler's arguments.
        return unsafe { pass_on(signal, info, context, was_sent) };
    }
    // SAFETY: Linux passes a valid context. The interrupted fiber is abandoned, and with it any
    // borrow of the processor.
    let (context, processor) =
        unsafe { (&mut *context.cast::<libc::ucontext_t>(), &mut *processor) };
    let registers = &mut context.uc_mcontext.gregs;
    let register = |index: c_int| registers[index as usize] as usize;
    processor.failure = Some(Failure::Crash(Crash {
        signal,
        address: (code != libc::SI_KERNEL).then_some(address),
        is_write: fault.is_write,
        instruction: fault.instruction,
        stack: register(REG_RSP),
        frame: register(REG_RBP),
    }));
    // Home is suspended while the processor is watched.
    registers[REG_RDI as usize] = processor.home.0 as i64;
    registers[REG_RIP as usize] = fiber::resume as unsafe extern "C" fn(_) -> ! as usize as i64;
}

/// # Safety
/// The arguments are those of a running handler.
unsafe fn pass_on(signal: c_int, info: *mut siginfo_t, context: *mut c_void, was_sent: bool) {
    let index = SIGNALS.iter().position(|&it| it == signal);
    let Some(previous) = PREVIOUS.get().zip(index).map(|(all, index)| &all[index]) else { return };
    // SAFETY: the previous handler has the type that its flags say.
    unsafe {
        match previous.sa_sigaction {
            libc::SIG_IGN if was_sent => {}
            libc::SIG_DFL | libc::SIG_IGN => {
                sigaction(signal, previous, ptr::null_mut());
                // A fault happens again when we return; a signal that was sent does not.
                if was_sent {
                    libc::raise(signal);
                }
            }
            handler if previous.sa_flags & libc::SA_SIGINFO != 0 => {
                mem::transmute::<usize, Handler>(handler)(signal, info, context);
            }
            handler => mem::transmute::<usize, unsafe extern "C" fn(c_int)>(handler)(signal),
        }
    }
}
