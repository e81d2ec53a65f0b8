//! A kernel's parameters, and the device memory that exists only for one launch.

use std::mem::offset_of;
use std::ptr;

use ferry_abi::environment::{
    FALLBACK_ALIGNMENT, Fallback, LaunchEnvironment, PARAMETERS_BY_POINTER, WideLaunchEnvironment,
};
use ferry_abi::map_type::MapType;
use ferry_core::{PluginKind, Result, Stream};
use ferry_mapping::{Backend, HostRange, Item, Region, Role, Variable};
use ferry_plugin::{ALLOCATION_ALIGNMENT, DeviceAddr, Grid, HostAddr};

use super::backend::MappingStream;
use crate::{Allocation, LoadedImage, Purpose, Transfer};

/// `firstprivate` items up to this size share one block and one copy.
const PACKED_BYTES: usize = 1024;
const MAX_ALIGNMENT: usize = 64;

/// A variable that a lambda captures by reference. The base is the lambda's pointer to it.
const CAPTURE: MapType =
    MapType::POINTER_AND_OBJECT.union(MapType::LITERAL).union(MapType::IMPLICIT);

const LAUNCH_ENVIRONMENT: &Variable = &Variable::named("KernelLaunchEnv");

/// Where a kernel takes the pointer to its launch environment.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum ImplicitParameter {
    /// Nowhere.
    #[default]
    None,
    /// Before its other parameters.
    First,
    /// After them. A kernel for a CPU then takes one array, of pointers to them all.
    Last,
}

/// The index of a word that holds an `indirect` function, with the host's address for it.
type FunctionWord = (usize, HostAddr);

#[derive(Default)]
pub struct Arguments {
    words: Vec<[u8; 8]>,
    blocks: Vec<Allocation>,
    packed: Vec<u8>,
    /// The words that hold an offset into `packed`, rather than an address.
    packed_words: Vec<usize>,
    functions: Vec<FunctionWord>,
}

impl Arguments {
    /// The parameters for the items of `region`, which has been entered, and which are functions.
    ///
    /// # Safety
    /// The items' host memory is valid until the stream has waited.
    #[inline]
    pub unsafe fn build(
        &mut self,
        implicit: ImplicitParameter,
        environment: u64,
        image: &LoadedImage,
        region: &mut Region<'_>,
        stream: &mut Stream,
    ) -> Result<(&[u8], &[FunctionWord])> {
        self.words.clear();
        self.packed.clear();
        self.packed_words.clear();
        self.functions.clear();
        if implicit == ImplicitParameter::First {
            self.words.push(environment.to_ne_bytes());
        } else if implicit == ImplicitParameter::Last && stream.device().kind() == PluginKind::Host
        {
            self.words.push(PARAMETERS_BY_POINTER.to_ne_bytes());
        }
        let (first_word, mut has_captures) = (self.words.len(), false);
        for index in 0..region.items.len() {
            let Item { kind, base, range, .. } = region.items[index];
            let value = if !kind.contains(MapType::KERNEL_PARAMETER) {
                has_captures |= kind.contains(CAPTURE);
                continue;
            } else if kind.contains(MapType::LITERAL) {
                DeviceAddr::shared(base)
            } else if kind.contains(MapType::PRIVATE) {
                // SAFETY: the same contract.
                unsafe { self.private_copy(region.items[index], region, stream)? }
            } else if range.is_empty()
                && let Some(function) = image.device_function(base)
            {
                self.functions.push((self.words.len(), base));
                function
            } else {
                region.device_base(index, &MappingStream(stream))
            };
            self.words.push(value.0.to_ne_bytes());
        }
        if !self.packed_words.is_empty() {
            self.send_packed(stream)?;
        }
        if has_captures {
            self.point_captures_at_device(first_word, region, stream)?;
        }
        if implicit == ImplicitParameter::Last {
            self.words.push(environment.to_ne_bytes());
        }
        Ok((self.words.as_flattened(), &self.functions))
    }

    /// Makes the launch environment of a teams reduction, with its buffer behind it.
    pub fn launch_environment(&mut self, buffer_bytes: usize, stream: &mut Stream) -> Result<u64> {
        let request = Allocation::new(ALLOCATION_ALIGNMENT + buffer_bytes, Purpose::Scratch);
        let block = self.allocate(request.of(HostAddr::NULL, LAUNCH_ENVIRONMENT), stream)?;
        let mut environment = [0; size_of::<LaunchEnvironment>()];
        environment[offset_of!(LaunchEnvironment, reduction_buffer)..]
            .copy_from_slice(&(block + ALLOCATION_ALIGNMENT).0.to_ne_bytes());
        // SAFETY: the block is larger, and is freed only after the wait.
        unsafe { stream.upload(block, &environment, Purpose::Scratch, LAUNCH_ENVIRONMENT)? };
        Ok(block.0)
    }

    /// Makes a wide environment, with the buffer behind it, and then any memory that stands in for shared memory.
    pub fn wide_environment(
        &mut self,
        grid: Grid,
        record_bytes: usize,
        (dynamic_bytes, fallback): (u32, Fallback),
        stream: &mut Stream,
    ) -> Result<u64> {
        // As LLVM 22 has, so that a replay with more teams seldom waits for a record.
        const FEWEST_RECORDS: usize = 1024;
        let teams = grid.teams.iter().fold(1usize, |all, &it| all.saturating_mul(it as usize));
        let records = teams.clamp(FEWEST_RECORDS, u32::MAX as usize);
        let dynamic_bytes = if fallback == Fallback::NULL { 0 } else { dynamic_bytes };
        let in_global = if fallback == Fallback::GLOBAL { dynamic_bytes as usize } else { 0 };
        let start =
            ALLOCATION_ALIGNMENT + (records * record_bytes).next_multiple_of(ALLOCATION_ALIGNMENT);
        let bytes = in_global
            .next_multiple_of(FALLBACK_ALIGNMENT)
            .saturating_mul(teams)
            .saturating_add(start);
        let request = Allocation::new(bytes, Purpose::Scratch);
        let block = self.allocate(request.of(HostAddr::NULL, LAUNCH_ENVIRONMENT), stream)?;
        let mut environment = [0; size_of::<WideLaunchEnvironment>()];
        macro_rules! set {
            ($($field:ident = $value:expr),*) => {$(
                let value = $value.to_ne_bytes();
                environment[offset_of!(WideLaunchEnvironment, $field)..][..value.len()].copy_from_slice(&value);
            )*};
        }
        set!(
            reduction_buffer = (block + ALLOCATION_ALIGNMENT).0,
            fallback_memory = (block + start).0,
            dynamic_bytes = dynamic_bytes,
            fallback = fallback.0,
            reduction_records = records as u32
        );
        // SAFETY: the block is larger, and is freed only after the wait.
        unsafe { stream.upload(block, &environment, Purpose::Scratch, LAUNCH_ENVIRONMENT)? };
        Ok(block.0)
    }

    #[inline]
    pub fn release(&mut self, stream: &mut Stream) -> Result<()> {
        if self.blocks.is_empty() {
            return Ok(());
        }
        // SAFETY: each block is ours, and the stream has waited.
        self.blocks.drain(..).try_for_each(|block| unsafe { stream.free(block) })
    }

    fn allocate(&mut self, request: Allocation, stream: &mut Stream) -> Result<DeviceAddr> {
        let block = stream.allocate(request)?;
        self.blocks.push(block);
        Ok(block.address)
    }

    /// The value of the next word: the base of the kernel's own copy of `item`.
    unsafe fn private_copy(
        &mut self,
        item: Item,
        region: &mut Region<'_>,
        stream: &mut Stream,
    ) -> Result<DeviceAddr> {
        let Item { kind, variable, base, range, .. } = item;
        let bytes = range.bytes();
        if bytes == 0 {
            return Ok(DeviceAddr::shared(base));
        }
        // With `ATTACH` the base is a pointer or descriptor, whose copy must point at device memory.
        let target = kind.contains(MapType::ATTACH).then(|| {
            let value = MappingStream(stream).read_pointer(base);
            let mapping = region.look_up(HostRange::new(range.begin, 0));
            mapping.map_or(DeviceAddr::shared(value), |mapping| mapping.translate(value))
        });
        let host = if target.is_some() { base } else { range.begin };
        let is_small = bytes <= PACKED_BYTES && !stream.is_intercepted();

        if target.is_some() || (is_small && kind.contains(MapType::TO)) {
            let alignment = 1 << (host.0 | MAX_ALIGNMENT).trailing_zeros();
            let offset = self.packed.len().next_multiple_of(alignment);
            self.packed.resize(offset + bytes, 0);
            let copy = &mut self.packed[offset..];
            // SAFETY: the caller vouches for the item, and the copy is as large.
            unsafe { ptr::copy_nonoverlapping(host.as_ptr(), copy.as_mut_ptr(), bytes) };
            if let Some((target, pointer)) = target.zip(copy.first_chunk_mut()) {
                *pointer = target.0.to_ne_bytes();
            }
            self.packed_words.push(self.words.len());
            return Ok(DeviceAddr::NULL + offset + (base - host));
        }
        let request = Allocation::new(bytes, Purpose::Private).of(host, variable);
        let device = self.allocate(request, stream)?;
        if kind.contains(MapType::TO) {
            let transfer = Transfer::new(host, device, bytes, Purpose::Private, variable);
            // SAFETY: the caller vouches for the item, and the block is freed only after the wait.
            unsafe { stream.send(transfer)? };
        }
        Ok(device + (base - host))
    }

    fn send_packed(&mut self, stream: &mut Stream) -> Result<()> {
        let request = Allocation::new(self.packed.len(), Purpose::Private);
        let host = HostAddr::of(self.packed.as_slice());
        let block = self.allocate(request.of(host, Variable::UNKNOWN), stream)?;
        for &index in &self.packed_words {
            let offset = usize::from_ne_bytes(self.words[index]);
            self.words[index] = (block + offset).0.to_ne_bytes();
        }
        // SAFETY: the block is as large, and is freed only after the wait.
        unsafe { stream.upload(block, &self.packed, Purpose::Private, Variable::UNKNOWN) }
    }

    fn point_captures_at_device(
        &self,
        first_word: usize,
        region: &mut Region<'_>,
        stream: &mut Stream,
    ) -> Result<()> {
        let is_parameter = |item: &&Item| item.kind.contains(MapType::KERNEL_PARAMETER);
        for index in 0..region.items.len() {
            let capture = region.items[index];
            let Role::MemberOf(parent) = capture.role else { continue };
            let lambda = region.items[parent];
            if !capture.kind.contains(CAPTURE) || !is_parameter(&&lambda) {
                continue;
            }
            let word = first_word + region.items[..parent].iter().filter(is_parameter).count();
            let on_device = DeviceAddr(u64::from_ne_bytes(self.words[word]));
            let mut captured = capture.range;
            // For `this`, clang names the lambda's pointer in place of the object.
            if captured.begin == capture.base {
                // SAFETY: that pointer is a member of the lambda, which the caller has.
                let object = unsafe { capture.base.as_ptr::<HostAddr>().read_unaligned() };
                captured = HostRange::new(object, 0);
            }
            let Some(mapping) = region.look_up(captured) else { continue };
            // Under unified shared memory the kernel uses the host's own lambda.
            if on_device != DeviceAddr::shared(lambda.base) {
                let value = mapping.translate(captured.begin).0.to_ne_bytes();
                let pointer = on_device + (capture.base - lambda.base);
                // SAFETY: the pointer is a member of the lambda, whose copy outlives the launch.
                unsafe { stream.upload(pointer, &value, Purpose::Attachment, capture.variable)? };
            }
        }
        Ok(())
    }
}
