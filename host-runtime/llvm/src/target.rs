//! Code generators.

use std::ffi::CString;
use std::ptr;

use ferry_plugin::{Error, Result};

use super::sys::{self, Api, Ref, api, c_string};
use crate::{enums, fatal};

/// How hard to optimise.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
#[repr(u32)]
pub enum OptLevel {
    /// Not at all.
    O0 = enums::CodeGenLevelNone,
    /// A little.
    O1 = enums::CodeGenLevelLess,
    /// As usual.
    O2 = enums::CodeGenLevelDefault,
    /// As hard as LLVM can.
    O3 = enums::CodeGenLevelAggressive,
}

/// What a code generator writes.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[repr(u32)]
pub enum FileKind {
    /// Text, such as PTX.
    Assembly = enums::AssemblyFile,
    /// A relocatable object.
    Object = enums::ObjectFile,
}

/// A generator of position-independent code for one processor.
pub struct TargetMachine {
    pub(super) raw: Ref,
    pub(super) triple: CString,
}

impl TargetMachine {
    /// Makes one for an x86-64, NVPTX or AMDGPU `triple`. `features` is a list like `+ptx80,-xnack`.
    pub fn new(triple: &str, processor: &str, features: &str, level: OptLevel) -> Result<Self> {
        let api = sys::open()?;
        register_targets(api);
        let [triple, processor, features] = [triple, processor, features].map(c_string);
        // SAFETY: the arguments are C strings, and the message is ours to free.
        let outcome = fatal::catch(|| unsafe {
            let (mut target, mut message) = (ptr::null_mut(), ptr::null_mut());
            if (api.GetTargetFromTriple)(triple.as_ptr(), &mut target, &mut message) != 0 {
                return Err(sys::take_message(message));
            }
            Ok((api.CreateTargetMachine)(
                target,
                triple.as_ptr(),
                processor.as_ptr(),
                features.as_ptr(),
                level as u32,
                enums::RelocPIC,
                enums::CodeModelDefault,
            ))
        });
        match outcome.flatten() {
            Ok(raw) => Ok(Self { raw, triple }),
            Err(reason) => Err(Error::Image(format!("LLVM cannot target {triple:?}: {reason}"))),
        }
    }
}

impl Drop for TargetMachine {
    fn drop(&mut self) {
        // SAFETY: we own the machine, and no module keeps a reference to it.
        unsafe { (api().DisposeTargetMachine)(self.raw) };
    }
}

/// Registers those of our targets that this LLVM was built with.
fn register_targets(api: &Api) {
    api.targets.call_once(|| {
        for target in ["X86", "NVPTX", "AMDGPU"] {
            for part in ["TargetInfo", "Target", "TargetMC", "AsmPrinter", "AsmParser"] {
                let name = format!("LLVMInitialize{target}{part}");
                // SAFETY: `llvm-c/Target.h` declares each of these as `void(void)`.
                if let Ok(register) = unsafe { api.library.get::<extern "C" fn()>(name.as_bytes()) }
                {
                    register();
                }
            }
        }
    });
}
