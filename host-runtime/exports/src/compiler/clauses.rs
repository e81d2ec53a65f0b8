//! A directive's parallel arrays, turned into items. User-defined mappers are expanded here.

use std::ffi::{c_char, c_void};
use std::{mem, ptr};

use ferry_repairs::clang::section_descriptor;
use ferry_runtime::abi::map_type::{Dimension, MapType};
use ferry_runtime::mapping::{HostRange, Item, Role, Variable};
use ferry_runtime::plugin::HostAddr;
use ferry_runtime::{Error, Result};
use smallvec::SmallVec;

use super::strided::Section;
use super::{labels, slice};

/// Each array has `count` elements; the last two may be null.
#[derive(Clone, Copy)]
pub struct Clauses {
    pub count: usize,
    pub bases: *mut *mut c_void,
    pub begins: *const *mut c_void,
    pub sizes: *const i64,
    pub types: *const MapType,
    pub names: *const *const c_char,
    pub mappers: *const *const c_void,
}

type Mapper =
    unsafe extern "C" fn(*mut Expansion<'_>, *mut c_void, *mut c_void, i64, MapType, *const c_char);

/// A mapper's call in progress.
struct Expansion<'a> {
    items: &'a mut Vec<Item>,
    /// The index of the first component.
    first: usize,
    whole: Item,
    failure: Option<Error>,
}

impl Clauses {
    /// Appends the items, each followed by the components of its mapper.
    ///
    /// # Safety
    /// The arrays are a compiler's.
    #[inline]
    pub unsafe fn read_into(&self, items: &mut Vec<Item>) -> Result<()> {
        // Where components have moved an item from its position: that position, and by how much.
        let mut shifts = SmallVec::<[(usize, usize); 4]>::new();
        for position in 0..self.count {
            // SAFETY: the position is within the arrays.
            let (mut item, mapper) =
                unsafe { (self.item(position)?, element(self.mappers, position)) };
            if let Some(parent) = parent_of(item.kind).filter(|&parent| parent < position) {
                let shift = shifts.iter().rev().find(|(after, _)| *after < parent);
                let parent = parent + shift.map_or(0, |(_, shift)| *shift);
                item.role = Role::MemberOf(parent);
                // SAFETY: as above.
                if parent + 1 == items.len() && unsafe { self.are_members_implicit(position) } {
                    items[parent].kind |= MapType::IMPLICIT;
                }
                // On `target`, clang leaves the item that encloses several members unnamed.
                if !self.names.is_null() && !items[parent].variable.is_known() {
                    // SAFETY: as above.
                    let structure = unsafe { labels::structure(element(self.names, position)) };
                    if structure.is_known() {
                        items[parent].variable = structure;
                    }
                }
            }
            if mapper.is_null()
                || !item.names_storage()
                || item.kind.contains(MapType::NON_CONTIGUOUS)
            {
                items.push(item);
                continue;
            }
            // SAFETY: such an element is a mapper for just this item.
            unsafe {
                let mapper = mem::transmute::<*const c_void, Mapper>(mapper);
                expand(item, mapper, element(self.names, position), items)?;
            }
            shifts.push((position, items.len() - position - 1));
        }
        Ok(())
    }

    /// Whether the member at `first` and its siblings are all implicit. flang does not mark their structure.
    unsafe fn are_members_implicit(&self, first: usize) -> bool {
        // SAFETY: the caller's position is within the arrays.
        let kinds = unsafe { slice(self.types.add(first), self.count - first) };
        let mut members = kinds.iter().take_while(|it| parent_of(**it) == parent_of(kinds[0]));
        members.all(|it| it.contains(MapType::IMPLICIT))
    }

    #[inline]
    unsafe fn item(&self, position: usize) -> Result<Item> {
        // SAFETY: the caller's position is within the arrays.
        unsafe {
            let (base, kind) = (HostAddr::of(*self.bases.add(position)), *self.types.add(position));
            let variable = labels::variable(element(self.names, position));
            let range = match kind.contains(MapType::NON_CONTIGUOUS) {
                true => self.section(position)?.span(),
                false => range(*self.begins.add(position), *self.sizes.add(position), variable)?,
            };
            Ok(Item { base, range, kind, role: Role::Plain, variable })
        }
    }

    /// The strided section at `position`.
    ///
    /// # Safety
    /// The item there has [`MapType::NON_CONTIGUOUS`].
    #[cold]
    pub unsafe fn section(&self, position: usize) -> Result<Section> {
        // SAFETY: such an item points at its dimensions, and `rank` stops at the last. Its base is
        // the array, or a pointer to it, and any parent comes before it.
        unsafe {
            let (kind, base) = (*self.types.add(position), *self.bases.add(position));
            let first = (*self.begins.add(position)).cast::<Dimension>();
            let triple = |index| first.add(index).read();
            let rank = section_descriptor::rank(*self.sizes.add(position), triple);
            let dimensions = slice(first, rank);
            let variable = labels::variable(element(self.names, position));
            if kind.contains(MapType::POINTER_AND_OBJECT) {
                return Section::of_array(
                    base.cast::<HostAddr>().read_unaligned(),
                    dimensions,
                    variable,
                );
            }
            let Some(parent) = parent_of(kind).filter(|&parent| parent < position) else {
                return Section::of_array(HostAddr::of(base), dimensions, variable);
            };
            // The base is the structure's, and only its parent says where the member starts.
            let is_sibling =
                |other| other != position && parent_of(*self.types.add(other)) == Some(parent);
            if (0..self.count).any(is_sibling) {
                return Err(Error::Request(format!(
                    "clang 22 does not say where the strided section {} starts when the directive \
                     names other members of its structure\n\
                     help: give it a `target update` of its own",
                    variable.quoted()
                )));
            }
            Section::starting_at(HostAddr::of(*self.begins.add(parent)), dimensions, variable)
        }
    }
}

/// An element of an array that may be null.
#[inline]
unsafe fn element<T>(array: *const *const T, position: usize) -> *const T {
    // SAFETY: the caller's position is within the array, if there is one.
    if array.is_null() { ptr::null() } else { unsafe { *array.add(position) } }
}

#[inline]
fn parent_of(kind: MapType) -> Option<usize> {
    ((kind.bits() >> MapType::MEMBER_OF.bits().trailing_zeros()) as usize).checked_sub(1)
}

#[inline]
fn range(begin: *mut c_void, bytes: i64, variable: &Variable) -> Result<HostRange> {
    match usize::try_from(bytes) {
        Ok(bytes) => Ok(HostRange::new(HostAddr::of(begin), bytes)),
        Err(_) => Err(negative_size(variable, bytes)),
    }
}

#[cold]
fn negative_size(variable: &Variable, bytes: i64) -> Error {
    Error::Request(format!(
        "{} has a size of {bytes} bytes\n\
         help: a section is [lower bound : length]; check that the length is set and did not overflow",
        variable.quoted()
    ))
}

unsafe fn expand(
    whole: Item,
    mapper: Mapper,
    name: *const c_char,
    items: &mut Vec<Item>,
) -> Result<()> {
    items.push(Item { role: Role::Expanded, ..whole });
    let mut expansion = Expansion { first: items.len(), items, whole, failure: None };
    let Item { base, range, kind, .. } = whole;
    // SAFETY: the mapper reads the item, and hands the expansion back to the two exports below.
    unsafe {
        mapper(
            &mut expansion,
            base.as_ptr(),
            range.begin.as_ptr(),
            range.bytes() as i64,
            kind,
            name,
        )
    };
    expansion.failure.map_or(Ok(()), Err)
}

#[unsafe(no_mangle)]
extern "C" fn __tgt_mapper_num_components(expansion: Option<&Expansion<'_>>) -> i64 {
    expansion.map_or(0, |expansion| (expansion.items.len() - expansion.first) as i64)
}

#[unsafe(no_mangle)]
unsafe extern "C" fn __tgt_push_mapper_component(
    expansion: Option<&mut Expansion<'_>>,
    base: *mut c_void,
    begin: *mut c_void,
    bytes: i64,
    mut kind: MapType,
    name: *const c_char,
) {
    let Some(Expansion { items, first, whole, failure }) = expansion else { return };
    // `MEMBER_OF` has 16 bits, so it is wrong for large arrays. Components count by mapping instead.
    kind -= MapType::MEMBER_OF | MapType::KERNEL_PARAMETER | MapType::RETURN_PARAMETER;
    if !kind.contains(MapType::ATTACH) {
        // A mapper passes on only `to` and `from`.
        kind |= whole.kind & (MapType::ALWAYS | MapType::DELETE | MapType::HOLD | MapType::CLOSE);
    }
    if items.len() == *first {
        kind |= whole.kind & MapType::PRESENT;
    }
    // SAFETY: the name is null or a C string.
    let variable = Some(unsafe { labels::variable(name) })
        .filter(|it| it.is_known())
        .unwrap_or(whole.variable);
    match range(begin, bytes, variable) {
        Ok(range) => items.push(Item {
            base: HostAddr::of(base),
            range,
            kind,
            role: Role::Component,
            variable,
        }),
        Err(error) => *failure = Some(error),
    }
}
