//! Whole-module steps: reading, linking, checking, optimising and generating code.

use std::ffi::CStr;
use std::mem::ManuallyDrop;
use std::ptr;

use ferry_plugin::Result;

use super::sys::{self, Ref, api};
use super::{Context, FileKind, TargetMachine};
use crate::enums;
use crate::ir::AttributeIndex;

/// An LLVM module.
pub struct Module<'c> {
    pub(super) raw: Ref,
    pub(super) context: &'c Context,
}

impl Context {
    /// Reads bitcode or IR text. Messages call it `name`.
    pub fn parse(&self, bytes: &[u8], name: &str) -> Result<Module<'_>> {
        let (api, name) = (api(), sys::c_string(name));
        // SAFETY: the buffer is a copy of `bytes`, and the module keeps no reference to it.
        let raw = self.attempt("read the image", || unsafe {
            let copy = api.CreateMemoryBufferWithMemoryRangeCopy;
            let buffer = copy(bytes.as_ptr().cast(), bytes.len(), name.as_ptr());
            let (mut module, mut message) = (ptr::null_mut(), ptr::null_mut());
            let failed = (api.ParseIRInContext2)(self.raw, buffer, &mut module, &mut message);
            if api.release >= sys::PARSER_KEEPS_NO_BUFFER {
                (api.DisposeMemoryBuffer)(buffer);
            }
            if failed == 0 { Ok(module) } else { Err(sys::take_message(message)) }
        })?;
        Ok(Module { raw, context: self })
    }
}

impl Module<'_> {
    /// The target triple.
    pub fn triple(&self) -> String {
        // SAFETY: the module is live, and the C string is copied at once.
        unsafe { CStr::from_ptr((api().GetTarget)(self.raw)) }.to_string_lossy().into_owned()
    }

    /// Gives the module the triple and data layout of `machine`.
    pub fn retarget(&mut self, machine: &TargetMachine) {
        let api = api();
        // SAFETY: both handles are live, and the module copies the triple and the layout.
        unsafe {
            (api.SetTarget)(self.raw, machine.triple.as_ptr());
            let layout = (api.CreateTargetDataLayout)(machine.raw);
            (api.SetModuleDataLayout)(self.raw, layout);
            (api.DisposeTargetData)(layout);
        }
    }

    /// Moves the contents of `other`, a module of the same context, into this one.
    pub fn link(&mut self, other: Self) -> Result<()> {
        assert!(ptr::eq(self.context, other.context), "modules of two contexts were linked");
        let other = ManuallyDrop::new(other);
        self.context.attempt("link the image", || {
            // SAFETY: both modules are live, and the call frees `other`.
            let failed = unsafe { (api().LinkModules2)(self.raw, other.raw) };
            if failed == 0 { Ok(()) } else { Err(String::new()) }
        })
    }

    /// Adds what the IR `text` defines. It is taken to be for this module's target.
    pub fn link_text(&mut self, text: &str) -> Result<()> {
        self.link(self.context.parse(text.as_bytes(), "added code")?)
    }

    /// Checks that the module is well formed, as passes and code generators assume.
    pub fn verify(&self) -> Result<()> {
        // SAFETY: the module is live, and the message is ours to free.
        self.context.attempt("accept the image", || unsafe {
            let mut message = ptr::null_mut();
            let failed = (api().VerifyModule)(self.raw, enums::ReturnStatusAction, &mut message);
            let message = sys::take_message(message);
            if failed == 0 { Ok(()) } else { Err(message) }
        })
    }

    /// Runs a pipeline, written as for `opt -passes`.
    pub fn run_passes(&mut self, pipeline: &str, machine: Option<&TargetMachine>) -> Result<()> {
        let (api, pipeline) = (api(), sys::c_string(pipeline));
        let machine = machine.map_or(ptr::null_mut(), |machine| machine.raw);
        // SAFETY: the handles are live, the machine may be null, and each object is freed once.
        self.context.attempt("optimise the image", || unsafe {
            let options = (api.CreatePassBuilderOptions)();
            let error = (api.RunPasses)(self.raw, pipeline.as_ptr(), machine, options);
            (api.DisposePassBuilderOptions)(options);
            if error.is_null() {
                return Ok(());
            }
            let message = (api.GetErrorMessage)(error);
            let text = CStr::from_ptr(message).to_string_lossy().into_owned();
            (api.DisposeErrorMessage)(message);
            Err(text)
        })
    }

    /// Keeps locals in registers, also in unoptimised code, which has every value in memory.
    pub fn promote_locals(&mut self) -> Result<()> {
        let place = AttributeIndex::Function;
        let mut names = Vec::new();
        for function in
            self.definitions().into_iter().filter(|it| it.has_attribute(place, "optnone"))
        {
            function.remove_attribute(place, "optnone");
            names.push(function.name());
        }
        self.run_passes("always-inline,globaldce,function(sroa<preserve-cfg>)", None)?;
        for function in names.iter().filter_map(|name| self.function(name)) {
            function.add_attribute(place, "optnone", 0);
        }
        Ok(())
    }

    /// Makes variadic functions take their arguments through a `va_list`, as on the module's GPU.
    /// In a pipeline, only one of LLVM's command-line options would make that pass do anything.
    pub fn lower_variadics(&mut self) -> Result<()> {
        let api = api();
        // SAFETY: the module is live, and the manager frees the pass.
        self.context.attempt("optimise the image", || unsafe {
            let manager = (api.CreatePassManager)();
            let pass = (api.CreateExpandVariadicsPass)(enums::ExpandVariadicsModeLowering);
            (api.AddPass)(manager, pass);
            (api.RunPassManager)(manager, self.raw);
            (api.DisposePassManager)(manager);
            Ok(())
        })
    }

    /// Generates code, which uses the module up.
    pub fn emit(self, machine: &TargetMachine, kind: FileKind) -> Result<Vec<u8>> {
        // SAFETY: the handles are live, and the buffer and the message are ours to free.
        self.context.attempt("compile the image", || unsafe {
            let (mut message, mut buffer) = (ptr::null_mut(), ptr::null_mut());
            let emit = api().TargetMachineEmitToMemoryBuffer;
            let failed = emit(machine.raw, self.raw, kind as u32, &mut message, &mut buffer);
            let code = sys::take_buffer(buffer);
            if failed == 0 { Ok(code) } else { Err(sys::take_message(message)) }
        })
    }

    /// The module as IR text.
    pub fn to_text(&self) -> String {
        // SAFETY: the module is live, and the message is ours to free.
        unsafe { sys::take_message((api().PrintModuleToString)(self.raw)) }
    }

    /// The module as bitcode.
    pub fn to_bitcode(&self) -> Vec<u8> {
        // SAFETY: the module is live, and the buffer is ours to free.
        unsafe { sys::take_buffer((api().WriteBitcodeToMemoryBuffer)(self.raw)) }
    }
}

impl Drop for Module<'_> {
    fn drop(&mut self) {
        if !self.context.is_broken() {
            // SAFETY: we own the module, and its context is still there.
            unsafe { (api().DisposeModule)(self.raw) };
        }
    }
}

#[cfg(test)]
mod tests {
    use super::super::OptLevel;
    use super::*;

    /// The assembly for `ir`, or the error.
    fn compile(triple: &str, processor: &str, ir: &str) -> String {
        let attempt = || {
            let context = Context::new()?;
            let machine = TargetMachine::new(triple, processor, "", OptLevel::O1)?;
            let mut module = context.parse(ir.as_bytes(), "test")?;
            module.retarget(&machine);
            module.verify()?;
            module.run_passes("instsimplify", Some(&machine))?;
            module.emit(&machine, FileKind::Assembly)
        };
        attempt().map_or_else(|error| error.to_string(), |text| String::from_utf8(text).unwrap())
    }

    #[test]
    fn gpu_code_is_generated() {
        let ptx =
            compile("nvptx64-nvidia-cuda", "sm_70", "define ptx_kernel void @k() { ret void }");
        assert!(ptx.contains(".entry k"), "{ptx}");
    }

    #[test]
    fn every_kind_of_failure_is_an_error_and_llvm_goes_on_working() {
        let cases = [
            ("nonsense", "cannot read the image: test:1:1"),
            ("define void @f() { call void asm \"bogus\", \"{x}\"(i8 0) ret void }", "constraint"),
            ("define i32 @f() { %x = call i32 @llvm.amdgcn.workitem.id.x() ret i32 %x }", "select"),
            ("define void @f() { ret void }", "retq"),
        ];
        for (ir, expected) in cases {
            let outcome = compile("x86_64-unknown-linux-gnu", "x86-64", ir);
            assert!(outcome.contains(expected), "{outcome}");
        }
    }
}
