//! How many teams of a kernel one multiprocessor keeps resident.
//!
//! Tests compare NVIDIA's rules with `cuda_occupancy.h`, and AMD's with LLVM's code generator.

use serde::{Deserialize, Serialize};

use super::{Card, Vendor};

/// Both vendors deal a multiprocessor's warps and registers to four units.
const UNITS: u32 = 4;

/// What one team needs. A count of registers that is unknown is zero.
#[derive(Clone, Copy, Debug, Default)]
pub struct Demand {
    /// Its threads.
    pub threads: u32,
    /// The registers of each.
    pub registers: u32,
    /// The scalar registers of each AMD wave.
    pub scalar_registers: u32,
    /// Its shared memory, static and dynamic.
    pub shared_bytes: u64,
}

/// What leaves no room for another team.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
#[expect(missing_docs, reason = "the names say it all")]
pub enum Limiter {
    #[default]
    WarpSlots,
    TeamSlots,
    SharedMemory,
    Registers,
}

/// What one multiprocessor can hold.
#[derive(Clone, Copy, Debug, Default, Serialize, Deserialize)]
pub struct Occupancy {
    /// The resident teams.
    pub teams: u32,
    /// The share of its warp slots that they fill.
    pub share: f64,
    /// Why there are no more.
    pub limit: Limiter,
}

impl Card {
    /// The theoretical occupancy of teams that each need `demand`.
    pub fn occupancy(&self, demand: Demand) -> Occupancy {
        let (warps, slots) = (demand.threads.div_ceil(self.warp_size).max(1), self.warp_slots());
        let by_registers = self.warps_in_unit(demand).saturating_mul(UNITS) / warps;
        let limits = [
            (slots / warps, Limiter::WarpSlots),
            (self.team_slots(warps), Limiter::TeamSlots),
            (self.teams_in_shared_memory(demand.shared_bytes), Limiter::SharedMemory),
            (by_registers, Limiter::Registers),
        ];
        let (teams, limit) = limits.into_iter().min_by_key(|it| it.0).unwrap_or_default();
        Occupancy { teams, share: f64::from(teams * warps) / f64::from(slots), limit }
    }

    /// The most warps that one multiprocessor keeps resident. From gfx10 on, that is a pair of
    /// compute units.
    pub fn warp_slots(&self) -> u32 {
        match self.vendor {
            Vendor::Nvidia => self.residents().0 / self.warp_size,
            Vendor::Amd if self.has_unified_registers() => 8 * UNITS,
            Vendor::Amd if self.generation() < 10 => 10 * UNITS,
            Vendor::Amd if self.processor.starts_with("gfx101") => 20 * UNITS,
            Vendor::Amd => 16 * UNITS,
        }
    }

    fn has_unified_registers(&self) -> bool {
        self.processor == "gfx90a" || self.is_cdna3()
    }

    /// On AMD's cards a team takes one of a few barriers, unless it has just one wave.
    fn team_slots(&self, warps: u32) -> u32 {
        match self.vendor {
            Vendor::Nvidia => self.residents().1,
            Vendor::Amd if warps == 1 => u32::MAX,
            Vendor::Amd if self.generation() < 10 => 16,
            Vendor::Amd => 32,
        }
    }

    fn teams_in_shared_memory(&self, bytes: u64) -> u32 {
        let (reserved, one_team) = (self.reserved_shared_bytes(), self.shared_bytes());
        let (whole, unit) = match (self.vendor, self.generation()) {
            (Vendor::Nvidia, ..80) => (one_team, 256),
            (Vendor::Nvidia, _) => (one_team + reserved, 128),
            (Vendor::Amd, ..10) => (one_team, 512),
            (Vendor::Amd, _) => (2 * one_team, 512),
        };
        let each = (bytes + reserved).next_multiple_of(unit);
        whole.checked_div(each).map_or(u32::MAX, |teams| teams as u32)
    }

    /// The warps that the registers of one unit have room for.
    fn warps_in_unit(&self, demand: Demand) -> u32 {
        let is_large = ["gfx1100", "gfx1101", "gfx1151", "gfx1200", "gfx1201"];
        let halves = self.warp_size / 32;
        let (file, step) = match self.vendor {
            Vendor::Nvidia => (512, 8),
            Vendor::Amd if self.has_unified_registers() => (512, 8),
            Vendor::Amd if self.generation() < 10 => (256, 4),
            Vendor::Amd if is_large.contains(&&*self.processor) => (1536 / halves, 24 / halves),
            Vendor::Amd if self.processor.starts_with("gfx101") => (1024 / halves, 8 / halves),
            Vendor::Amd => (1024 / halves, 16 / halves),
        };
        let scalar_file = if self.generation() < 10 { 800 } else { u32::MAX };
        let fitting = |file: u32, each: u32| file.checked_div(each).unwrap_or(u32::MAX);
        fitting(file, demand.registers.next_multiple_of(step))
            .min(fitting(scalar_file, demand.scalar_registers))
    }
}
