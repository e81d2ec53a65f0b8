//! The buffers of MPI's calls. MPI is looked up, and not linked.

use std::ffi::{CStr, c_int, c_void};
use std::mem;
use std::ops::Range;
use std::sync::LazyLock;

fn find(name: &CStr) -> *mut c_void {
    // SAFETY: the name is a C string.
    unsafe { libc::dlsym(libc::RTLD_DEFAULT, name.as_ptr()) }
}

/// Such a program may hand device memory to a library that reads and writes it in its own way.
pub fn is_mpi_loaded() -> bool {
    static IS_LOADED: LazyLock<bool> = LazyLock::new(|| !find(c"MPI_Init").is_null());
    *IS_LOADED
}

/// Three arguments of a call.
pub struct Message {
    /// The address of its data.
    pub buffer: usize,
    /// How many elements there are. Fortran passes the address of that.
    pub count: usize,
    /// The handle of their type, or likewise.
    pub datatype: usize,
    /// Whether the call is in Fortran.
    pub is_fortran: bool,
}

/// A handle is a pointer or an `int`, and fits a register either way. Only Fortran uses the last parameter.
type Size = Option<unsafe extern "C" fn(usize, &mut c_int, &mut c_int)>;
type Extent = Option<unsafe extern "C" fn(usize, &mut isize, &mut isize, &mut c_int)>;

impl Message {
    /// Its bytes, and those of one element. `None` if the type has gaps.
    ///
    /// # Safety
    /// The arguments are valid for MPI.
    pub(crate) unsafe fn extent(&self) -> Option<(Range<usize>, u32)> {
        static ROUTINES: LazyLock<[(Size, Extent); 2]> = LazyLock::new(|| {
            [
                [c"PMPI_Type_size", c"PMPI_Type_get_extent"],
                [c"pmpi_type_size_", c"pmpi_type_get_extent_"],
            ]
            // SAFETY: MPI defines them so, and null stands for `None`.
            .map(|[size, extent]| unsafe {
                (
                    mem::transmute::<*mut c_void, Size>(find(size)),
                    mem::transmute::<*mut c_void, Extent>(find(extent)),
                )
            })
        });
        let count = if self.is_fortran {
            // SAFETY: the caller's promise.
            unsafe { *(self.count as *const c_int) }
        } else {
            self.count as c_int
        };
        // With no elements, or with `MPI_IN_PLACE`, the type need not be one.
        let count = usize::try_from(count)
            .ok()
            .filter(|&it| it != 0 && self.buffer >> 12 != 0 && self.buffer >> 47 == 0)?;
        let (size_of, extent_of) = ROUTINES[usize::from(self.is_fortran)];
        let (mut size, mut lower, mut extent) = (0, 0, 0);
        // SAFETY: the caller's promise.
        unsafe {
            size_of?(self.datatype, &mut size, &mut 0);
            extent_of?(self.datatype, &mut lower, &mut extent, &mut 0);
        }
        let size = u32::try_from(size).ok().filter(|&it| lower == 0 && extent == it as isize)?;
        Some((self.buffer..self.buffer.saturating_add(count * size as usize), size))
    }
}
