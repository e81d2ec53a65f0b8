//! The real card that an image was built for, whose limits the virtual GPU keeps.

mod model;
mod occupancy;

pub use model::{MODELS, Model};
pub use occupancy::{Demand, Limiter, Occupancy};
use serde::{Deserialize, Serialize};

pub const MAX_THREADS: u32 = 1024;

/// Who makes a card.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[expect(missing_docs, reason = "these are their names")]
pub enum Vendor {
    Nvidia,
    Amd,
}

/// A model of GPU, with the limits that its vendor publishes.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Card {
    /// Who makes it.
    pub vendor: Vendor,
    /// Such as `sm_90` or `gfx90a`; empty if the image does not say.
    pub processor: String,
    /// The threads of a warp.
    pub warp_size: u32,
}

impl Card {
    /// `features` is a function's `target-features`.
    pub fn new(vendor: Vendor, processor: String, features: &str) -> Self {
        let mut card = Self { vendor, processor, warp_size: 32 };
        let has = |feature| features.split(',').any(|it| it == feature);
        let wide_by_default = card.generation() < 10 && !has("+wavefrontsize32");
        if vendor == Vendor::Amd && (has("+wavefrontsize64") || wide_by_default) {
            card.warp_size = 64;
        }
        card
    }

    /// 90 for `sm_90a`; 9 for `gfx90a` and `gfx9-generic`; 11 for `gfx1100`.
    pub fn generation(&self) -> u32 {
        let number = match self.vendor {
            Vendor::Nvidia => {
                self.processor.trim_start_matches("sm_").trim_end_matches(char::is_alphabetic)
            }
            Vendor::Amd => {
                let model = self.processor.trim_start_matches("gfx");
                let family = model.split_once('-').map(|(family, _)| family);
                family.or(model.get(..model.len().saturating_sub(2))).unwrap_or_default()
            }
        };
        number.parse().unwrap_or(0)
    }

    /// Bytes of shared memory for one team, static and dynamic together.
    pub fn shared_bytes(&self) -> u64 {
        let kibibytes = match (self.vendor, self.generation()) {
            (Vendor::Nvidia, ..70) => 48,
            (Vendor::Nvidia, 70 | 72) => 96,
            (Vendor::Nvidia, 75) => 64,
            (Vendor::Nvidia, 80 | 87) => 163,
            (Vendor::Nvidia, 90..120) => 227,
            (Vendor::Nvidia, _) => 99,
            (Vendor::Amd, _) if self.processor == "gfx950" => 160,
            (Vendor::Amd, _) if self.processor.starts_with("gfx125") => 320,
            (Vendor::Amd, _) => 64,
        };
        kibibytes << 10
    }

    /// How much of that a kernel's own variables may take.
    pub fn static_shared_bytes(&self) -> u64 {
        match self.vendor {
            Vendor::Nvidia => 48 << 10,
            Vendor::Amd => self.shared_bytes(),
        }
    }

    /// Most threads along x, y and z of a team.
    pub fn team_extents(&self) -> [u32; 3] {
        match self.vendor {
            Vendor::Nvidia => [MAX_THREADS, MAX_THREADS, 64],
            Vendor::Amd => [MAX_THREADS; 3],
        }
    }

    /// Most teams along x, y and z of a grid.
    pub fn grid_extents(&self) -> [u32; 3] {
        match self.vendor {
            Vendor::Nvidia => [i32::MAX as u32, 65535, 65535],
            Vendor::Amd => [u32::MAX; 3],
        }
    }

    /// Most threads and teams that one multiprocessor keeps resident.
    pub fn residents(&self) -> (u32, u32) {
        match (self.vendor, self.generation()) {
            (Vendor::Nvidia, ..50) => (2048, 16),
            (Vendor::Nvidia, 75) => (1024, 16),
            (Vendor::Nvidia, 86..=88) => (1536, 16),
            (Vendor::Nvidia, 89 | 110..) => (1536, 24),
            _ => (2048, 32),
        }
    }

    /// The shared memory that the driver takes for itself from each resident team.
    pub fn reserved_shared_bytes(&self) -> u64 {
        if self.vendor == Vendor::Nvidia && self.generation() >= 80 { 1 << 10 } else { 0 }
    }

    /// The size of a line of the cache that is nearest to a multiprocessor.
    pub fn line_bytes(&self) -> u32 {
        let is_narrow = self.vendor == Vendor::Amd && self.generation() < 10 && !self.is_cdna3();
        if is_narrow { 64 } else { 128 }
    }

    /// Whether it is of the MI300's family, or the next.
    fn is_cdna3(&self) -> bool {
        ["gfx94", "gfx95", "gfx9-4"].iter().any(|it| self.processor.starts_with(it))
    }

    /// Its processor, or else its vendor, for messages.
    pub fn name(&self) -> &str {
        match (self.processor.as_str(), self.vendor) {
            ("", Vendor::Nvidia) => "an NVIDIA GPU",
            ("", Vendor::Amd) => "an AMD GPU",
            (processor, _) => processor,
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn warps_and_shared_memory_follow_the_processor() {
        let cases = [
            (Vendor::Nvidia, "sm_90a", "+ptx80", 32, 227),
            (Vendor::Nvidia, "sm_86", "", 32, 99),
            (Vendor::Nvidia, "", "", 32, 48),
            (Vendor::Amd, "gfx90a", "", 64, 64),
            (Vendor::Amd, "gfx950", "", 64, 160),
            (Vendor::Amd, "gfx9-4-generic", "", 64, 64),
            (Vendor::Amd, "gfx1100", "", 32, 64),
            (Vendor::Amd, "gfx11-generic", "", 32, 64),
            (Vendor::Amd, "gfx1030", "+dpp,+wavefrontsize64", 64, 64),
        ];
        for (vendor, processor, features, lanes, kibibytes) in cases {
            let card = Card::new(vendor, processor.to_owned(), features);
            assert_eq!((card.warp_size, card.shared_bytes() >> 10), (lanes, kibibytes), "{card:?}");
        }
    }
}
