//! What a device says of itself. The virtual GPU answers for the card that the program was built for.
//!
//! What Ferry does not know, such as the clock of the memory, is zero.

use std::ffi::{c_int, c_void};
use std::sync::LazyLock;

use ferry_core::{Device, PluginKind};
use ferry_plugin_vgpu::{Card, Vendor, events};

use super::{Call, Out, Status, devices, int, libraries, size};

/// Few enough that every block of a cooperative launch can be resident on the virtual GPU.
const VIRTUAL_MULTIPROCESSORS: u32 = 8;
pub const MOST_THREADS: u32 = 1024;
pub const MOST_PITCH: usize = i32::MAX as usize;
pub const PITCH_ALIGNMENT: usize = 512;

/// Whether the program has a call of a cooperative launch.
static MAY_COOPERATE: LazyLock<bool> = LazyLock::new(|| {
    let mut found = false;
    ferry_os::for_each_object(|object| {
        found |= object.imports().any(|(name, _)| {
            [c"cudaLaunchCooperativeKernel", c"hipLaunchCooperativeKernel"].contains(&name)
        });
    });
    found
});

pub fn card(call: Call, device: &Device) -> Card {
    let (vendor, family, default) = if call.is_hip() {
        (Vendor::Amd, "gfx", "gfx90a")
    } else {
        (Vendor::Nvidia, "sm_", "sm_90")
    };
    let processor = match device.kind() {
        PluginKind::Vgpu => libraries::processor(family).unwrap_or(default.to_owned()),
        _ => device.info().processor.clone(),
    };
    Card::new(vendor, processor.split(':').next().unwrap_or_default().to_owned(), "")
}

pub fn multiprocessors(device: &Device, card: &Card) -> u32 {
    match device.kind() {
        PluginKind::Vgpu if events::uses_card_grids() && !*MAY_COOPERATE => {
            card.model().multiprocessors
        }
        PluginKind::Vgpu => VIRTUAL_MULTIPROCESSORS,
        _ => (device.info().hardware_parallelism as u32 / (card.residents().0 / card.warp_size))
            .max(1),
    }
}

/// Its major and minor number.
pub fn capability(card: &Card) -> [u32; 2] {
    let minor = || card.processor.chars().rev().nth(1)?.to_digit(16);
    match card.vendor {
        Vendor::Nvidia => [card.generation() / 10, card.generation() % 10],
        Vendor::Amd => [card.generation(), minor().unwrap_or(0)],
    }
}

/// Marks a fact that has no attribute, or no field.
const NONE: usize = usize::MAX;

/// A value, the function that makes its field, and for CUDA and for HIP its attribute and its field's offset.
type Fact = (u64, fn(usize, u64) -> (usize, Vec<u8>), [[usize; 2]; 2]);

fn facts(call: Call, device: &Device) -> Vec<Fact> {
    let (card, info) = (card(call, device), device.info());
    let (block, grid) = (card.team_extents().map(u64::from), card.grid_extents().map(u64::from));
    let ([major, minor], (threads, blocks)) = (capability(&card).map(u64::from), card.residents());
    let (shared, reserved) = (card.shared_bytes(), card.reserved_shared_bytes());
    let kilohertz = info.clock_hz / 1000;
    vec![
        (info.memory_bytes, size, [[NONE, 288], [84, 256]]),
        (card.static_shared_bytes(), size, [[8, 296], [74, 264]]),
        (shared, size, [[97, 696], [75, NONE]]),
        (shared + reserved, size, [[81, 640], [10002, 376]]),
        (shared + reserved, size, [[NONE, NONE], [76, NONE]]),
        (reserved, size, [[111, 720], [73, NONE]]),
        // Constant memory, and the registers of a block and of a multiprocessor.
        (1 << 16, size, [[9, 352], [83, 320]]),
        (1 << 16, int, [[12, 304], [71, 272]]),
        (1 << 16, int, [[82, 648], [72, NONE]]),
        (card.warp_size.into(), int, [[10, 308], [87, 276]]),
        (MOST_PITCH as u64, size, [[11, 312], [58, 712]]),
        (PITCH_ALIGNMENT as u64, size, [[14, 368], [81, 720]]),
        (MOST_THREADS.into(), int, [[1, 320], [56, 280]]),
        (block[0], int, [[2, 324], [26, 284]]),
        (block[1], int, [[3, 328], [27, 288]]),
        (block[2], int, [[4, 332], [28, 292]]),
        (grid[0], int, [[5, 336], [29, 296]]),
        (grid[1], int, [[6, 340], [30, 300]]),
        (grid[2], int, [[7, 344], [31, 304]]),
        (kilohertz, int, [[13, 348], [5, 308]]),
        (kilohertz, int, [[NONE, NONE], [10000, 352]]),
        (major, int, [[75, 360], [23, 328]]),
        (minor, int, [[76, 364], [61, 332]]),
        (multiprocessors(device, &card).into(), int, [[16, 388], [63, 336]]),
        (threads.into(), int, [[39, 624], [57, 344]]),
        (blocks.into(), int, [[106, 712], [25, NONE]]),
        // The number of its bus.
        (devices::ordinal(call, device).map_or(0, |it| it as u64), int, [[33, 584], [NONE, NONE]]),
        // Overlapping copies, their engines, and concurrent kernels.
        (1, int, [[15, 384], [12, NONE]]),
        (1, int, [[40, 600], [2, NONE]]),
        (1, int, [[31, 576], [8, 360]]),
        // Mapped host memory, its registration, and unified addresses.
        (1, int, [[19, 400], [3, 388]]),
        (1, int, [[99, 728], [NONE, NONE]]),
        (1, int, [[41, 604], [85, NONE]]),
        // Managed memory, its use by both sides at once, and cooperative launches.
        (1, int, [[83, 652], [24, 772]]),
        (1, int, [[89, 676], [9, 780]]),
        (1, int, [[95, 688], [10, 656]]),
        // HIP's bits for atomics, doubles, warp operations, fences and grids of three dimensions.
        (0b1011_0111_1111_1111, int, [[NONE, NONE], [NONE, 356]]),
    ]
}

/// A C string that fits a field of `bytes`.
fn text(offset: usize, bytes: usize, text: &str) -> (usize, Vec<u8>) {
    (offset, text.bytes().take(bytes - 1).collect())
}

calls! {
    [cudaGetDeviceProperties_v2 hipGetDeviceProperties]
    fn get_device_properties(call, properties: Out<c_void>, ordinal: c_int) {
        let (device, side) = (devices::numbered(call, ordinal)?, usize::from(call.is_hip()));
        let (info, facts) = (device.info(), facts(call, device).into_iter());
        let numbers = facts.filter(|it| it.2[side][1] != NONE).map(|(value, field, at)| field(at[side][1], value));
        let (bytes, identity) = match call.is_hip() {
            true => (792, text(396, 256, &card(call, device).processor)),
            false => (1032, (256, info.uid.bytes().rev().take(16).collect())),
        };
        properties.set_fields(bytes, numbers.chain([text(0, 256, &info.name), identity]))
    }

    [cudaDeviceGetAttribute hipDeviceGetAttribute]
    fn device_get_attribute(call, value: Out<c_int>, attribute: c_int, ordinal: c_int) {
        let (device, side) = (devices::numbered(call, ordinal)?, usize::from(call.is_hip()));
        let is_known = match call.is_hip() {
            true => matches!(attribute, 0..=88 | 10000..=10016),
            false => matches!(attribute, 1..=143),
        };
        super::require(is_known, Status::INVALID_VALUE)?;
        let fact = facts(call, device).into_iter().find(|it| it.2[side][0] == attribute as usize);
        value.set(fact.map_or(0, |it| it.0.try_into().unwrap_or(c_int::MAX)))
    }
}
