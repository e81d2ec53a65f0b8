//! Assignment of arrays, characters and derived types, and the copies that arguments need.

use core::mem::MaybeUninit;

use super::descriptor::{Category, Descriptor};
use super::types::DerivedType;
use super::{File, components};
use crate::gpu::debug::report;

type Derived = Option<&'static DerivedType>;

/// What is on the left of an assignment.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Target {
    Variable,
    /// A character that keeps its length, even if it is allocated anew.
    FixedLength,
    /// The compiler's own memory, which holds no value yet.
    Temporary,
}

/// Gives `to` fresh memory that holds the bytes of `from`.
fn allocate_copy(to: Descriptor, from: Descriptor) {
    to.shape_like(from);
    to.allocate();
    to.copy_elements(from);
}

fn discard(of: Derived, array: Descriptor) {
    components::release(of, array);
    array.deallocate();
}

#[cold]
fn assign(to: Descriptor, from: Descriptor, target: Target) {
    let of = DerivedType::of_stored(from, to);
    if target != Target::Temporary {
        refuse_procedures(of);
    }
    let takes_length = target != Target::FixedLength && to.category() == Category::Character;
    let bytes = if takes_length { from.element_bytes() } else { to.element_bytes() };
    let fits = !to.base().is_null() && to.conforms_to(from) && to.element_bytes() == bytes;
    let mut spare = MaybeUninit::uninit();
    if to.is_allocatable() && !fits {
        // `from` may describe the old memory, so that goes last.
        let old = to.copy_into(&mut spare);
        to.set_element_bytes(bytes);
        allocate_copy(to, from);
        components::duplicate(of, to);
        discard(of, old);
    } else if may_overlap(of, to, from) {
        let staged = from.copy_into(&mut spare);
        allocate_copy(staged, from);
        components::duplicate(of, staged);
        store(of, to, staged, target);
        discard(of, staged);
    } else {
        store(of, to, from, target);
    }
}

fn store(of: Derived, to: Descriptor, from: Descriptor, target: Target) {
    if target == Target::Temporary {
        to.copy_elements(from);
        components::duplicate(of, to);
    } else {
        components::assign(of, to, from);
    }
}

/// Ends the kernel if assigning this type would have to call procedures of the program.
fn refuse_procedures(of: Derived) {
    components::refuse_finaliser(of);
    if of.is_some_and(|of| {
        of.has_defined_assignment() && has_part(of, DerivedType::has_defined_assignment)
    }) {
        report::unsupported("assigning a derived type whose component has a defined assignment");
    }
}

/// Whether it owns a component of a derived type that passes `test`.
fn has_part(of: &DerivedType, test: impl Fn(&DerivedType) -> bool) -> bool {
    let mut owned = of.parts().filter(|part| part.declared.is_none() || part.is_allocatable());
    owned.any(|part| part.derived.is_some_and(&test))
}

fn may_overlap(of: Derived, to: Descriptor, from: Descriptor) -> bool {
    let ((to_start, to_end), (from_start, from_end)) = (to.footprint(), from.footprint());
    // In a recursive type, either side can lie in memory that the other owns.
    (to_start < from_end && from_start < to_end)
        || of.is_some_and(|of| {
            of.needs_destruction() && has_part(of, DerivedType::needs_destruction)
        })
}

/// Makes the contiguous copy that a procedure needs of its argument.
fn copy_in(temporary: Descriptor, variable: Descriptor) {
    temporary.set_element_bytes(variable.element_bytes());
    allocate_copy(temporary, variable);
}

fn copy_out(variable: Descriptor, temporary: Descriptor) {
    if let Some(variable) = variable.if_present() {
        variable.copy_elements(temporary);
    }
    temporary.deallocate();
}

fortran! {
    fn Assign(to: Descriptor, from: Descriptor, _: File, _: i32) = assign(to, from, Target::Variable);
    fn AssignTemporary(to: Descriptor, from: Descriptor, _: File, _: i32) =
        assign(to, from, Target::Temporary);
    fn AssignExplicitLengthCharacter(to: Descriptor, from: Descriptor, _: File, _: i32) =
        assign(to, from, Target::FixedLength);
    fn CopyInAssign(temporary: Descriptor, variable: Descriptor, _: File, _: i32) =
        copy_in(temporary, variable);
    fn CopyOutAssign(variable: Descriptor, temporary: Descriptor, _: File, _: i32) =
        copy_out(variable, temporary);
    fn ShallowCopyDirect(to: Descriptor, from: Descriptor, _: File, _: i32) = to.copy_elements(from);
}
