//! What a derived type needs beyond its bytes: default values, and the memory of its allocatable
//! components.
//!
//! Each function here takes the elements of arrays that have the type which is given with them.

use core::ptr;

use super::copy_bytes;
use super::descriptor::Descriptor;
use super::types::{DerivedType, Part};
use crate::gpu::debug::report;
use crate::gpu::memory;

/// A recursive function would leave every kernel that assigns an array with no known stack size.
const MAX_DEPTH: usize = 16;

/// Objects in a row, and as many others that they are made from.
#[derive(Clone, Copy)]
struct Run {
    of: &'static DerivedType,
    to: *mut u8,
    from: *const u8,
    len: usize,
    /// Null, or a block to free once the run has been visited.
    then_free: *mut u8,
}

impl Run {
    fn new(of: &'static DerivedType, to: *mut u8, from: *const u8, len: usize) -> Self {
        Self { of, to, from, len, then_free: ptr::null_mut() }
    }

    /// Calls `visit` on each component of each object, and then on those of any run that it returns.
    #[inline(always)]
    fn walk(self, visit: impl Fn(ComponentRef) -> Option<Run>) {
        let (mut stack, mut depth) = ([(self, 0); MAX_DEPTH], 0usize);
        while let Some((run, index)) = stack.get_mut(depth) {
            if run.len == 0 {
                // SAFETY: only `release` sets it, to a block that nothing refers to any more.
                unsafe { memory::free(run.then_free) };
                depth = depth.wrapping_sub(1);
            } else if let Some(part) = run.of.part(*index) {
                *index += 1;
                let (to, from) =
                    (run.to.wrapping_add(part.offset), run.from.wrapping_add(part.offset));
                if let Some(inner) = visit(ComponentRef { part, to, from }) {
                    depth += 1;
                    let Some(frame) = stack.get_mut(depth) else {
                        report::unsupported(
                            "a derived type whose components nest more than 16 deep",
                        )
                    };
                    *frame = (inner, 0);
                }
            } else {
                (run.to, run.from) =
                    (run.to.wrapping_add(run.of.bytes), run.from.wrapping_add(run.of.bytes));
                (run.len, *index) = (run.len - 1, 0);
            }
        }
    }
}

/// One component, in an object and in the one that it is made from.
#[derive(Clone, Copy)]
struct ComponentRef {
    part: Part,
    to: *mut u8,
    from: *const u8,
}

impl ComponentRef {
    /// The objects that lie in the component itself, if their type `needs` a visit.
    fn inner(self, needs: impl Fn(&DerivedType) -> bool) -> Option<Run> {
        let of = self.part.derived.filter(|of| self.part.declared.is_none() && needs(of))?;
        Some(Run::new(of, self.to, self.from, self.part.bytes.checked_div(of.bytes)?))
    }

    /// The two descriptors, if the component is allocatable.
    fn allocatables(self) -> Option<(Descriptor, Descriptor)> {
        // SAFETY: such a component is a descriptor.
        self.part
            .is_allocatable()
            .then(|| unsafe { (Descriptor::at(self.to), Descriptor::at(self.from)) })
    }

    /// The objects in the memory of an allocatable component, if they own memory in turn.
    fn owned(self, to: Descriptor, from: Descriptor) -> Option<Run> {
        if self.part.derived.is_some_and(|of| of.bytes != from.element_bytes()) {
            report::unsupported("a polymorphic component that holds an extended type");
        }
        let of = self.part.derived.filter(|of| of.needs_destruction())?;
        Some(Run::new(of, to.base(), from.base(), from.len()))
    }

    fn copy_from(self, source: *const u8) {
        // SAFETY: callers pass the other object's component, or its default value.
        unsafe { copy_bytes(self.to, source, self.part.bytes) }
    }

    fn initialise(self) -> Option<Run> {
        if !self.part.initial.is_null() {
            self.copy_from(self.part.initial);
            return None;
        }
        if let Some(declared) = self.part.declared {
            // SAFETY: the component is room for that descriptor.
            unsafe { Descriptor::establish(self.to, declared) };
        }
        self.inner(DerivedType::needs_initialisation)
    }

    fn release(self) -> Option<Run> {
        let Some((array, _)) = self.allocatables() else {
            return self.inner(DerivedType::needs_destruction);
        };
        let Some(run) = is_allocated(array).then(|| self.owned(array, array))? else {
            array.deallocate();
            return None;
        };
        array.set_base(ptr::null_mut());
        Some(Run { then_free: run.to, ..run })
    }

    fn duplicate(self) -> Option<Run> {
        let Some((array, _)) = self.allocatables() else {
            return self.inner(DerivedType::needs_destruction);
        };
        let original = is_allocated(array).then(|| array.base())?;
        array.allocate();
        // SAFETY: an allocatable is contiguous, and the new block has its size.
        unsafe { copy_bytes(array.base(), original, array.total_bytes()) };
        self.owned(array, array)
    }

    /// Memory of the right shape stays where it is, for it may be mapped from the host.
    fn assign(self) -> Option<Run> {
        let Some((to, from)) = self.allocatables() else {
            let inner = self.inner(DerivedType::needs_destruction);
            if inner.is_none() {
                self.copy_from(self.from);
            }
            return inner;
        };
        let fits = to.conforms_to(from) && to.element_bytes() == from.element_bytes();
        if !(is_allocated(to) && is_allocated(from) && fits) {
            self.release().inspect(|&run| release_run(run));
            self.copy_from(self.from);
            self.duplicate().inspect(|&run| duplicate_run(run));
            return None;
        }
        to.shape_like(from);
        to.pack();
        let owned = self.owned(to, from);
        if owned.is_none() {
            to.copy_elements(from);
        }
        owned
    }

    fn allocate_like(self) -> Option<Run> {
        let Some((to, from)) = self.allocatables() else {
            return self.inner(DerivedType::needs_destruction);
        };
        is_allocated(from).then(|| self.copy_from(self.from))?;
        to.allocate();
        initialise(self.part.derived, to);
        self.owned(to, from)
    }
}

fn is_allocated(array: Descriptor) -> bool {
    !array.base().is_null()
}

#[cold]
fn release_run(run: Run) {
    run.walk(ComponentRef::release);
}

#[cold]
fn duplicate_run(run: Run) {
    run.walk(ComponentRef::duplicate);
}

/// Each element of `to`, with the one of `from` that is at its position.
fn elements(
    of: &'static DerivedType,
    to: Descriptor,
    from: Descriptor,
) -> impl Iterator<Item = Run> {
    let len = if is_allocated(to) { to.len() } else { 0 };
    (0..len).map(move |position| Run::new(of, to.element(position), from.element(position), 1))
}

/// Gives new objects their default values.
#[cold]
pub fn initialise(of: Option<&'static DerivedType>, array: Descriptor) {
    if let Some(of) = of.filter(|of| of.needs_initialisation()) {
        elements(of, array, array).for_each(|run| run.walk(ComponentRef::initialise));
    }
}

/// Deallocates their allocatable components.
#[cold]
pub fn release(of: Option<&'static DerivedType>, array: Descriptor) {
    if let Some(of) = of.filter(|of| of.needs_destruction()) {
        elements(of, array, array).for_each(release_run);
    }
}

/// Gives objects that are copies of others' bytes their own copies of the allocatable components.
#[cold]
pub fn duplicate(of: Option<&'static DerivedType>, array: Descriptor) {
    if let Some(of) = of.filter(|of| of.needs_destruction()) {
        elements(of, array, array).for_each(duplicate_run);
    }
}

/// Intrinsic assignment to objects that hold values, from others that share no memory with them.
#[cold]
pub fn assign(of: Option<&'static DerivedType>, to: Descriptor, from: Descriptor) {
    match of.filter(|of| of.needs_destruction()) {
        Some(of) => elements(of, to, from).for_each(|run| run.walk(ComponentRef::assign)),
        None => to.copy_elements(from),
    }
}

/// Allocates the components of new objects that are allocated in `original`, as `private` does.
#[cold]
pub fn allocate_like(of: Option<&'static DerivedType>, array: Descriptor, original: Descriptor) {
    if let Some(of) = of.filter(|of| of.needs_destruction()) {
        elements(of, array, original).for_each(|run| run.walk(ComponentRef::allocate_like));
    }
}

/// Ends the kernel if objects of this type would have to be finalised.
pub fn refuse_finaliser(of: Option<&DerivedType>) {
    if of.is_some_and(DerivedType::has_finaliser) {
        report::unsupported("a derived type with a finaliser");
    }
}
