//! Guards that keep a slice on a device.
//!
//! Every copy has `always`, so a guard that was forgotten leaks its memory but feeds no stale data
//! to the next slice at its address.

use std::marker::PhantomData;
use std::mem;
use std::ptr::NonNull;

use ferry_runtime::abi::map_type::MapType;
use ferry_runtime::mapping::{HostRange, Item, SourceLocation, Variable};
use ferry_runtime::plugin::HostAddr;
use ferry_runtime::{ConstructKind, Place};
use ferry_settings::stderr;

use crate::{Device, Element, Result, labels};

impl Device {
    /// Copies `data` to the device, for kernels to read. `name` is for logs, profiles and records.
    #[track_caller]
    pub fn map_to<'a, T: Element>(self, name: &'static str, data: &'a [T]) -> Result<Input<'a, T>> {
        // SAFETY: the guard borrows the slice, and never copies back.
        unsafe { Mapped::new(self, name, data.into(), MapType::TO) }.map(Input::new)
    }

    /// Copies `data` to the device, and back when the guard goes.
    #[track_caller]
    pub fn map_to_from<'a, T: Element>(
        self,
        name: &'static str,
        data: &'a mut [T],
    ) -> Result<Output<'a, T>> {
        // SAFETY: the guard borrows the slice exclusively.
        unsafe { Mapped::new(self, name, data.into(), MapType::TO | MapType::FROM) }
            .map(Output::new)
    }

    /// Gives kernels zeros in place of `data`, and copies them back when the guard goes.
    #[track_caller]
    pub fn map_from<'a, T: Element>(
        self,
        name: &'static str,
        data: &'a mut [T],
    ) -> Result<Output<'a, T>> {
        // SAFETY: the guard borrows the slice exclusively.
        unsafe { Mapped::new(self, name, data.into(), MapType::FROM) }.map(Output::new)
    }
}

/// What both guards hold.
pub(crate) struct Mapped {
    pub device: Device,
    /// Empty once it is unmapped. Its map type is that of the exit.
    pub item: Item,
    pub length: usize,
    mapped_at: &'static SourceLocation,
}

impl Mapped {
    /// # Safety
    /// The slice stays valid while this lives, and nothing else uses it if `kind` has `FROM`.
    #[track_caller]
    unsafe fn new<T>(
        device: Device,
        name: &'static str,
        data: NonNull<[T]>,
        kind: MapType,
    ) -> Result<Self> {
        let (mapped_at, length) = (labels::caller(), data.len());
        let range = HostRange::new(HostAddr::of(data.as_ptr()), length * size_of::<T>());
        let variable = Variable::intern(name, mapped_at);
        let item = Item::new(range, kind | MapType::ALWAYS | MapType::CLOSE, variable);
        if range.is_empty() {
            return Ok(Self { device, item, length, mapped_at });
        }
        let mut entry = labels::construct(device.0, ConstructKind::EnterData, mapped_at)?;
        entry.items().push(item);
        // SAFETY: the caller vouches for the slice.
        let copy = unsafe { entry.enter().map(|()| entry.device_base(0))? };
        let mut mapped =
            Self { device, item: Item { kind: MapType::CLOSE, ..item }, length, mapped_at };
        entry.finish()?;
        if !kind.contains(MapType::TO) {
            // SAFETY: that is the slice's copy, which no kernel has been given yet.
            unsafe { Place::Device(device.0, copy).fill(0, range.bytes())? };
        }
        // Only now, so that a failure above copies nothing back.
        mapped.item = item;
        Ok(mapped)
    }

    #[track_caller]
    fn update(&self, kind: MapType) -> Result<()> {
        let mut update = labels::construct(self.device.0, ConstructKind::Update, labels::caller())?;
        let item = Item { kind, ..self.item };
        update.items().push(item);
        // SAFETY: an `Output` borrows the slice exclusively.
        unsafe { update.update(&item)? };
        update.finish()
    }

    fn unmap(&mut self, location: &'static SourceLocation) -> Result<()> {
        let range = mem::replace(&mut self.item.range, HostRange::new(HostAddr::NULL, 0));
        if range.is_empty() {
            return Ok(());
        }
        let mut exit = labels::construct(self.device.0, ConstructKind::ExitData, location)?;
        exit.items().push(Item { range, ..self.item });
        // SAFETY: the slice is still borrowed, exclusively if it is copied back.
        unsafe { exit.exit()? };
        exit.finish()
    }
}

impl Drop for Mapped {
    fn drop(&mut self) {
        if let Err(error) = self.unmap(self.mapped_at) {
            stderr::warn(format_args!("cannot unmap {}: {error}", self.item.variable.quoted()));
        }
    }
}

/// A slice that kernels may read. Dropping it frees the device's copy.
pub struct Input<'a, T>(pub(crate) Mapped, PhantomData<&'a [T]>);

impl<T> Input<'_, T> {
    fn new(mapped: Mapped) -> Self {
        Self(mapped, PhantomData)
    }
}

/// A slice that kernels may write. Dropping it copies it back, and prints any error;
/// [`Output::unmap`] returns that instead.
pub struct Output<'a, T>(pub(crate) Mapped, PhantomData<&'a mut [T]>);

impl<T: Element> Output<'_, T> {
    fn new(mapped: Mapped) -> Self {
        Self(mapped, PhantomData)
    }

    /// Copies the device's contents to the host, and lends them.
    #[track_caller]
    pub fn fetch(&mut self) -> Result<&[T]> {
        self.0.update(MapType::FROM)?;
        Ok(self.on_host())
    }

    /// Lets `fill` change the host's slice, which is as it was last copied, and sends all of it.
    #[track_caller]
    pub fn send(&mut self, fill: impl FnOnce(&mut [T])) -> Result<()> {
        fill(self.on_host());
        self.0.update(MapType::TO)
    }

    /// Copies it back, and frees the device's copy.
    #[track_caller]
    pub fn unmap(mut self) -> Result<()> {
        self.0.unmap(labels::caller())
    }

    fn on_host(&mut self) -> &mut [T] {
        // SAFETY: this is the slice that the guard borrows, and no copy is under way.
        unsafe { std::slice::from_raw_parts_mut(self.0.item.range.begin.as_ptr(), self.0.length) }
    }
}

// The borrow must last until the copy back, which the compiler only sees on the guard itself.
impl<T> Drop for Output<'_, T> {
    fn drop(&mut self) {}
}

impl<T> Drop for Input<'_, T> {
    fn drop(&mut self) {}
}
