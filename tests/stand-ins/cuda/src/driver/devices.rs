//! Cards and their primary contexts.

use std::collections::BTreeSet;

use cudarc::driver::sys::CUdevice_attribute::*;
use cudarc::driver::sys::CUlimit;
use ferry_stand_in::control::Live;
use ferry_stand_in::{Memory, Misuse, require};

use super::*;

pub const MAX_THREADS: u32 = 1024;
pub const DEFAULT_SHARED_BYTES: u32 = 48 << 10;
pub const MAX_SHARED_BYTES: u32 = 99 << 10;
const MAX_STACK_BYTES: usize = 512 << 10;

/// `cuda.h` lets the driver raise a limit to a minimum of its own, which it does not name.
const MIN_HEAP_BYTES: usize = 4 << 20;
const DEFAULT_HEAP_BYTES: u64 = 8 << 20;

/// A primary context keeps its handle while it is inactive.
const FIRST_CONTEXT: usize = 0xc0de_0000_0000_0000;

#[derive(Default)]
pub struct Card {
    /// The 90 of `sm_90`.
    pub capability: u32,
    pub retains: Vec<Live>,
    pub fault: Option<u32>,
    peers: BTreeSet<usize>,
    stack_bytes: Option<usize>,
    pub heap_bytes: Option<u64>,
}

impl Card {
    pub fn from_environment() -> Outcome<Vec<Self>> {
        let list = ferry_settings::read_text("STAND_IN_GPUS").unwrap_or("90,90".into());
        let capabilities = list.split(',').filter_map(ferry_settings::parse);
        let cards =
            Vec::from_iter(capabilities.map(|capability| Self { capability, ..Self::default() }));
        if cards.is_empty() { Err(CUDA_ERROR_NO_DEVICE.into()) } else { Ok(cards) }
    }

    fn attribute(&self, wanted: u32) -> Option<u32> {
        let attributes = [
            (CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR, self.capability / 10),
            (CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR, self.capability % 10),
            (CU_DEVICE_ATTRIBUTE_WARP_SIZE, 32),
            (CU_DEVICE_ATTRIBUTE_MAX_THREADS_PER_BLOCK, MAX_THREADS),
            (CU_DEVICE_ATTRIBUTE_MAX_GRID_DIM_X, i32::MAX as u32),
            (CU_DEVICE_ATTRIBUTE_MAX_SHARED_MEMORY_PER_BLOCK, DEFAULT_SHARED_BYTES),
            (CU_DEVICE_ATTRIBUTE_MAX_SHARED_MEMORY_PER_BLOCK_OPTIN, MAX_SHARED_BYTES),
            (CU_DEVICE_ATTRIBUTE_MULTIPROCESSOR_COUNT, 2),
            (CU_DEVICE_ATTRIBUTE_MAX_THREADS_PER_MULTIPROCESSOR, 2048),
            (CU_DEVICE_ATTRIBUTE_PAGEABLE_MEMORY_ACCESS, 1),
        ];
        attributes.into_iter().find(|(name, _)| *name as u32 == wanted).map(|(_, value)| value)
    }
}

impl Driver {
    pub fn card(&mut self, device: i32) -> Outcome<&mut Card> {
        let card = self.cards.get_mut(device as usize);
        card.ok_or_else(|| Misuse(format!("there is no device {device}")).into())
    }

    /// The device of an active context.
    pub fn device_of(&self, context: usize) -> Outcome<usize> {
        let device = context.wrapping_sub(FIRST_CONTEXT);
        let active = self.cards.get(device).is_some_and(|card| !card.retains.is_empty());
        require!(active, "{context:#x} is no active context");
        Ok(device)
    }
}

entry_points! {
    Init fn cuDeviceGetCount(driver, out: Out<i32>) {
        out.set(driver.cards.len() as i32)
    }

    Init fn cuDeviceGet(driver, out: Out<i32>, ordinal: i32) {
        driver.card(ordinal)?;
        out.set(ordinal)
    }

    Init fn cuDeviceGetName(driver, out: Out<[u8; 13]>, room: i32, device: i32) {
        driver.card(device)?;
        require!(room >= 13, "there is no room for the name");
        out.set(*b"Stand-in GPU\0")
    }

    Init fn cuDeviceGetUuid_v2(driver, out: Out<[u8; 16]>, device: i32) {
        driver.card(device)?;
        out.set([0xa0 + device as u8; 16])
    }

    Init fn cuDeviceTotalMem_v2(driver, out: Out<usize>, device: i32) {
        driver.card(device)?;
        out.set(Memory::CAPACITY)
    }

    Init fn cuDeviceGetAttribute(driver, out: Out<u32>, attribute: u32, device: i32) {
        let value = driver.card(device)?.attribute(attribute);
        out.set(value.ok_or_else(|| Misuse(format!("attribute {attribute} is not modelled")))?)
    }

    Init fn cuDeviceCanAccessPeer(driver, out: Out<i32>, device: i32, peer: i32) {
        let alike = driver.card(device)?.capability == driver.card(peer)?.capability;
        out.set((alike && device != peer).into())
    }

    Init fn cuDevicePrimaryCtxRetain(driver, out: Out<usize>, device: i32) {
        driver.card(device)?.retains.push(Live::default());
        out.set(FIRST_CONTEXT + device as usize)
    }

    Init fn cuDevicePrimaryCtxRelease_v2(driver, device: i32) {
        let card = driver.card(device)?;
        require!(card.retains.pop().is_some(), "the context is not retained");
        if card.retains.is_empty() {
            *card = Card { capability: card.capability, ..Card::default() };
        }
        Ok(())
    }

    Init fn cuCtxGetCurrent(_, out: Out<usize>) {
        out.set(CURRENT.get().map_or(0, |device| FIRST_CONTEXT + device))
    }

    Init fn cuCtxSetCurrent(driver, context: usize) {
        let device = (context != 0).then(|| context.wrapping_sub(FIRST_CONTEXT));
        require!(device.is_none_or(|it| it < driver.cards.len()), "{context:#x} is no context");
        CURRENT.set(device);
        Ok(())
    }

    Context fn cuCtxGetLimit(driver, out: Out<usize>, limit: u32) {
        if limit == CUlimit::CU_LIMIT_MALLOC_HEAP_SIZE as u32 {
            return out.set(driver.cards[current()].heap_bytes.unwrap_or(DEFAULT_HEAP_BYTES) as usize);
        }
        require!(limit == CUlimit::CU_LIMIT_STACK_SIZE as u32, "limit {limit} is not modelled");
        out.set(driver.cards[current()].stack_bytes.unwrap_or(1024))
    }

    Context fn cuCtxSetLimit(driver, limit: u32, bytes: usize) {
        let most = match limit {
            _ if limit == CUlimit::CU_LIMIT_STACK_SIZE as u32 => MAX_STACK_BYTES,
            _ if limit == CUlimit::CU_LIMIT_MALLOC_HEAP_SIZE as u32 => Memory::CAPACITY,
            _ => return Err(Misuse(format!("limit {limit} is not modelled")).into()),
        };
        if bytes > most {
            return Err(CUDA_ERROR_INVALID_VALUE.into());
        }
        if limit == CUlimit::CU_LIMIT_STACK_SIZE as u32 {
            driver.cards[current()].stack_bytes = Some(bytes);
        } else {
            driver.cards[current()].heap_bytes = Some(bytes.max(MIN_HEAP_BYTES) as u64);
        }
        Ok(())
    }

    Context fn cuCtxEnablePeerAccess(driver, peer: usize, flags: u32) {
        let peer = driver.device_of(peer)?;
        let alike = driver.cards[peer].capability == driver.cards[current()].capability;
        require!(flags == 0 && peer != current() && alike, "the flags or the peer are wrong");
        let is_new = driver.cards[current()].peers.insert(peer);
        if is_new { Ok(()) } else { Err(CUDA_ERROR_PEER_ACCESS_ALREADY_ENABLED.into()) }
    }
}
