//! How flang describes a derived type: the structures of its module `__fortran_type_info`.

use super::descriptor::{Declaration, Descriptor, code};
use crate::gpu::debug::report;

/// A pointer to a list, whose descriptor has `WORDS` after its first dimension.
#[repr(C)]
struct List<T, const WORDS: usize> {
    start: *const T,
    header: [u64; 2],
    lower: i64,
    len: usize,
    stride_bytes: i64,
    rest: [u64; WORDS],
}

impl<T, const WORDS: usize> List<T, WORDS> {
    fn get(&self, index: usize) -> Option<&'static T> {
        // SAFETY: the compiler's lists are contiguous constants.
        (index < self.len()).then(|| unsafe { &*self.start.add(index) })
    }

    fn len(&self) -> usize {
        if self.start.is_null() { 0 } else { self.len }
    }
}

#[repr(C)]
pub struct DerivedType {
    bindings_and_name: [u64; 11],
    pub bytes: usize,
    parameters: [u64; 17],
    components: List<Component, 2>,
    procedures: List<ProcedurePointer, 2>,
    special_bindings: [u64; 8],
    special_bits: u32,
    has_parent: u8,
    no_initialisation: u8,
    no_destruction: u8,
    no_finalisation: u8,
    no_defined_assignment: u8,
}

#[repr(C)]
struct Component {
    name: [u64; 3],
    genre: u8,
    category: u8,
    kind: u8,
    rank: u8,
    offset: usize,
    length: Value,
    derived: Option<&'static DerivedType>,
    rest_of_derived: [u64; 4],
    length_parameters: [u64; 8],
    /// The lower and upper bound of each dimension.
    bounds: *const [Value; 2],
    rest_of_bounds: [u64; 10],
    initial: *const u8,
}

#[repr(C)]
struct ProcedurePointer {
    name: [u64; 3],
    offset: usize,
    initial: *const u8,
}

/// A length or bound. It is 0 if it is deferred.
#[repr(C)]
struct Value {
    genre: u8,
    number: i64,
}

const _: () = assert!(size_of::<DerivedType>() == 440 && size_of::<Component>() == 256);

/// One component of a derived type.
#[derive(Clone, Copy)]
pub struct Part {
    pub offset: usize,
    /// The room that it takes in its object.
    pub bytes: usize,
    /// Its default value, or null.
    pub initial: *const u8,
    /// The type of its elements, if that is derived.
    pub derived: Option<&'static DerivedType>,
    /// For a pointer or allocatable, whose room holds a descriptor.
    pub declared: Option<Declaration>,
}

impl Part {
    pub fn is_allocatable(&self) -> bool {
        self.declared.is_some_and(|declared| declared.is_allocatable)
    }
}

impl DerivedType {
    /// The type of what `descriptor` describes, if that is derived.
    ///
    /// A descriptor that was mapped from the host points at the host's description. So this is only
    /// for one that the kernel has made, as it does for the value of every expression.
    pub fn of(descriptor: Descriptor) -> Option<&'static Self> {
        // SAFETY: such a descriptor has null, or the address of a constant of this image.
        unsafe { descriptor.derived_type().cast::<Self>().as_ref() }
    }

    /// The type of as much of `value` as `variable` can hold: a polymorphic value may be of an
    /// extension of the variable's type. Only the value's descriptor has to be the kernel's own.
    pub fn of_stored(value: Descriptor, variable: Descriptor) -> Option<&'static Self> {
        let mut ancestors = core::iter::successors(Self::of(value), |child| child.parent());
        ancestors.find(|ancestor| ancestor.bytes <= variable.element_bytes())
    }

    fn parent(&self) -> Option<&'static Self> {
        self.components.get(0).filter(|_| self.has_parent != 0)?.derived
    }

    pub fn needs_initialisation(&self) -> bool {
        self.no_initialisation == 0
    }

    /// Whether it has allocatable components or a finaliser, at any depth.
    pub fn needs_destruction(&self) -> bool {
        self.no_destruction == 0
    }

    pub fn has_finaliser(&self) -> bool {
        self.no_finalisation == 0
    }

    /// Whether it, or a component at any depth, has an `assignment(=)` bound to it.
    pub fn has_defined_assignment(&self) -> bool {
        self.no_defined_assignment == 0
    }

    pub fn parts(&self) -> impl Iterator<Item = Part> {
        (0..).map_while(|index| self.part(index))
    }

    #[cold]
    pub fn part(&self, index: usize) -> Option<Part> {
        if let Some(component) = self.components.get(index) {
            return Some(component.part());
        }
        let ProcedurePointer { offset, initial, .. } =
            self.procedures.get(index - self.components.len())?;
        let (bytes, initial) = (size_of_val(initial), core::ptr::from_ref(initial).cast());
        Some(Part { offset: *offset, bytes, initial, derived: None, declared: None })
    }
}

impl Component {
    fn part(&self) -> Part {
        const DATA: u8 = 1;
        const POINTER: u8 = 2;
        const ALLOCATABLE: u8 = 3;
        let (type_code, element_bytes) = self.element();
        let declared = match self.genre {
            DATA => None,
            POINTER | ALLOCATABLE => Some(Declaration {
                type_code,
                element_bytes,
                rank: self.rank,
                is_allocatable: self.genre == ALLOCATABLE,
                derived_type: self.derived.map_or(core::ptr::null(), core::ptr::from_ref).cast(),
            }),
            _ => report::unsupported("a component whose size depends on a length parameter"),
        };
        let bytes =
            declared.map_or_else(|| element_bytes * self.len(), Declaration::descriptor_bytes);
        Part { offset: self.offset, bytes, initial: self.initial, derived: self.derived, declared }
    }

    /// The type code and size of one element.
    fn element(&self) -> (i8, usize) {
        const INTEGER: u8 = 0;
        const REAL: u8 = 2;
        const COMPLEX: u8 = 3;
        const CHARACTER: u8 = 4;
        const LOGICAL: u8 = 5;
        const DERIVED: u8 = 6;
        let (kind, doublings) = (usize::from(self.kind), self.kind.trailing_zeros() as i8);
        match (self.category, kind) {
            (INTEGER, _) => (code::INTEGER_1 + doublings, kind),
            (REAL, 4) => (code::REAL_4, 4),
            (REAL, 8) => (code::REAL_8, 8),
            (COMPLEX, 4) => (code::COMPLEX_4, 8),
            (COMPLEX, 8) => (code::COMPLEX_8, 16),
            (CHARACTER, 1) => (code::CHARACTER, self.length.number.max(0) as usize),
            (LOGICAL, 1) => (code::LOGICAL_1, 1),
            (LOGICAL, _) => (code::LOGICAL_2 + doublings - 1, kind),
            (DERIVED, _) => (code::DERIVED, self.derived.map_or(0, |derived| derived.bytes)),
            _ => report::unsupported("a derived type with a component of this kind"),
        }
    }

    /// The elements of a component that lies in its object.
    fn len(&self) -> usize {
        // SAFETY: such a component has bounds for each dimension.
        let bounds = (0..self.rank).map(|index| unsafe { &*self.bounds.add(index.into()) });
        bounds.map(|[lower, upper]| (upper.number - lower.number + 1).max(0) as usize).product()
    }
}
