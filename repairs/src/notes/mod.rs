//! What only the front end's own output shows, and `ferry check` needs: the bounds of Fortran's arrays, and results
//! that go to a kernel's copy of a scalar.
//!
//! They are no repairs, but take the same stages. Each note is a call in the host's code, which does nothing
//! under a runtime that lacks its function.

mod clang;
mod flang;

use ferry_llvm::Module;
use ferry_llvm::ir::Builder;
pub use flang::in_fir;

const SHAPE: &str = "__ferry_note_shape";
const LOST_SCALAR: &str = "__ferry_note_lost_scalar";

/// Starts the name of a function that stands for a call of [`LOST_SCALAR`]. FIR has no easy way to pass text,
/// so that follows in hexadecimal.
const MARKER: &str = "__ferry_lost_";

/// A scalar that is `firstprivate` because no clause names it. The kernel gives it a value, never uses that, and
/// the host then reads its own.
struct LostScalar {
    name: String,
    file: String,
    store_line: u32,
    directive_line: u32,
}

impl LostScalar {
    /// As `ferry_check::hooks::note_lost_scalar` takes it.
    fn description(&self) -> String {
        format!("{}\n{}\n{}\n{}", self.name, self.file, self.store_line, self.directive_line)
    }

    fn marker(&self) -> String {
        MARKER.to_owned()
            + &String::from_iter(self.description().bytes().map(|it| format!("{it:02x}")))
    }
}

/// Finishes the notes in the unoptimised code of the host, and tells whether there are any.
pub fn in_host_code(module: &mut Module<'_>) -> ferry_plugin::Result<bool> {
    for (launch, lost) in clang::lost_scalars(module) {
        note_lost(&Builder::before(module, launch), module, lost.description().as_bytes());
    }
    for marker in module.functions().into_iter().filter(|it| it.name().starts_with(MARKER)) {
        let name = marker.name();
        let digits = (MARKER.len()..name.len()).step_by(2).filter_map(|at| name.get(at..at + 2));
        let text = Vec::from_iter(digits.filter_map(|it| u8::from_str_radix(it, 16).ok()));
        for call in module.calls_of(&name) {
            note_lost(&Builder::before(module, call), module, &text);
            call.erase();
        }
        marker.erase();
    }
    let notes =
        Vec::from_iter([SHAPE, LOST_SCALAR].into_iter().filter(|it| module.function(it).is_some()));
    for note in &notes {
        let hook = note.replace("_note_", "_check_");
        module.link_text(&format!(
            "declare extern_weak void @{hook}(ptr)
             define void @{note}(ptr %argument) nounwind {{
               %is_there = icmp ne ptr @{hook}, null
               br i1 %is_there, label %call, label %done
             call:
               call void @{hook}(ptr %argument)
               br label %done
             done:
               ret void
             }}"
        ))?;
        module.function(note).inspect(|it| it.make_local());
    }
    Ok(!notes.is_empty())
}

fn note_lost<'m>(b: &Builder<'m>, module: &'m Module<'m>, description: &[u8]) {
    let text = module.add_variable("", module.c_string(description));
    text.set_constant(true);
    text.make_local();
    b.call_named(LOST_SCALAR, module.void_type(), &[text.value()]);
}
