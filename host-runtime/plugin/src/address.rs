//! Addresses that know which side they belong to.

use std::fmt;
use std::ops::{Add, Sub};
use std::ptr;

/// An address in the program's own memory.
#[derive(Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
#[repr(transparent)]
pub struct HostAddr(pub usize);

/// Meaningful only to the device that issued it; the host never dereferences one.
#[derive(Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
#[repr(transparent)]
pub struct DeviceAddr(pub u64);

impl HostAddr {
    /// The address that `pointer` holds.
    #[inline]
    pub fn of<T: ?Sized>(pointer: *const T) -> Self {
        Self(pointer.cast::<u8>().expose_provenance())
    }

    /// A pointer to this address.
    #[inline]
    pub fn as_ptr<T>(self) -> *mut T {
        ptr::with_exposed_provenance_mut(self.0)
    }
}

impl DeviceAddr {
    /// How a device that shares the host's address space names `host`.
    #[inline]
    pub fn shared(host: HostAddr) -> Self {
        Self(host.0 as u64)
    }

    /// The reverse of [`DeviceAddr::shared`], for memory that both sides can reach.
    #[inline]
    pub fn on_host(self) -> HostAddr {
        HostAddr(self.0 as usize)
    }
}

// Arithmetic wraps: the base of an array section may lie far outside its mapping.
macro_rules! address_operations {
    ($($address:ident($word:ty)),*) => {$(
        impl $address {
            /// The null address.
            pub const NULL: Self = Self(0);

            /// Whether this is the null address.
            #[inline]
            pub fn is_null(self) -> bool {
                self.0 == 0
            }
        }

        impl Add<usize> for $address {
            type Output = Self;

            #[inline]
            fn add(self, bytes: usize) -> Self {
                Self(self.0.wrapping_add(bytes as $word))
            }
        }

        impl Sub<usize> for $address {
            type Output = Self;

            #[inline]
            fn sub(self, bytes: usize) -> Self {
                Self(self.0.wrapping_sub(bytes as $word))
            }
        }

        impl Sub for $address {
            type Output = usize;

            #[inline]
            fn sub(self, origin: Self) -> usize {
                self.0.wrapping_sub(origin.0) as usize
            }
        }

        impl fmt::Display for $address {
            fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
                write!(f, "{:#018x}", self.0)
            }
        }

        impl fmt::Debug for $address {
            fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
                write!(f, "{}({:#x})", stringify!($address), self.0)
            }
        }
    )*};
}
address_operations!(HostAddr(usize), DeviceAddr(u64));
