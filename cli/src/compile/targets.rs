//! The devices that a program is built for.

use std::collections::BTreeSet;

use anyhow::{Result, bail};
use ferry_runtime::PluginKind;

/// Sets the GPUs to build for when the command line names none.
const DEFAULT_VARIABLE: &str = "FERRY_OFFLOAD_ARCH";

/// A family of GPUs that shares a triple and a device runtime.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Vendor {
    Nvidia,
    Amd,
}

impl Vendor {
    pub const ALL: [Self; 2] = [Self::Nvidia, Self::Amd];

    pub fn triple(self) -> &'static str {
        match self {
            Self::Nvidia => "nvptx64-nvidia-cuda",
            Self::Amd => "amdgcn-amd-amdhsa",
        }
    }

    pub fn of_triple(triple: &str) -> Option<Self> {
        let processor = triple.split('-').next();
        Self::ALL.into_iter().find(|vendor| vendor.triple().split('-').next() == processor)
    }

    pub fn of_gpu(gpu: &str) -> Option<Self> {
        Self::ALL.into_iter().find(|vendor| match vendor {
            Self::Nvidia => gpu.starts_with("sm_"),
            Self::Amd => gpu.starts_with("gfx"),
        })
    }

    /// What to build for when no GPU of this vendor is named or present.
    fn default_gpu(self) -> &'static str {
        match self {
            Self::Nvidia => "sm_90",
            Self::Amd => "gfx90a",
        }
    }
}

/// The GPUs and other triples to build for.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Targets {
    gpus: BTreeSet<(Vendor, String)>,
    /// Vendors named by their triple, which need a GPU chosen if none is named.
    vendors: BTreeSet<Vendor>,
    /// Triples that need nothing from us, such as the host's own.
    other_triples: BTreeSet<String>,
}

impl Targets {
    /// Adds the value of `--offload-arch`.
    pub fn add_gpus(&mut self, list: &str) -> Result<()> {
        for gpu in split(list) {
            match Vendor::of_gpu(&gpu) {
                Some(vendor) => self.gpus.extend([(vendor, gpu)]),
                None if gpu == "native" => self.gpus.extend(or_default(present_gpus(), None)),
                None => bail!(
                    "`{gpu}` is no GPU architecture that Ferry knows\n\
                     help: name one such as sm_90 or gfx90a; for the `host` device use \
                     -fopenmp-targets={}-pc-linux-gnu",
                    std::env::consts::ARCH
                ),
            }
        }
        Ok(())
    }

    /// Applies the value of `--no-offload-arch`.
    pub fn remove_gpus(&mut self, list: &str) {
        split(list).for_each(|name| self.gpus.retain(|(_, gpu)| name != "all" && name != *gpu));
    }

    /// Adds the value of `-fopenmp-targets`.
    pub fn add_triples(&mut self, list: &str) {
        for triple in split(list) {
            match Vendor::of_triple(&triple) {
                Some(vendor) => self.vendors.extend([vendor]),
                None => self.other_triples.extend([triple]),
            }
        }
    }

    pub fn merge(&mut self, other: &Self) {
        self.gpus.extend(other.gpus.iter().cloned());
        self.other_triples.extend(other.other_triples.iter().cloned());
    }

    /// Each GPU's model, without features such as `:xnack+`, and each other triple.
    pub fn models(&self) -> BTreeSet<&str> {
        self.gpus(None).into_iter().map(model).chain(self.other_triples()).collect()
    }

    /// Chooses GPUs where the user left the choice open.
    pub fn complete(&mut self) -> Result<()> {
        let mut open: Vec<_> = self.vendors.iter().copied().map(Some).collect();
        open.retain(|vendor| !self.gpus.iter().any(|(named, _)| Some(*named) == *vendor));
        if *self == Self::default() {
            open.push(None);
        }
        for vendor in open {
            let mut preferred = Self::default();
            preferred
                .add_gpus(&ferry_settings::read_text(DEFAULT_VARIABLE).unwrap_or("native".into()))
                .map_err(|error| error.context(DEFAULT_VARIABLE))?;
            self.gpus.extend(or_default(preferred.gpus, vendor));
        }
        Ok(())
    }

    /// The GPUs of `vendor`, or of all.
    pub fn gpus(&self, vendor: Option<Vendor>) -> Vec<&str> {
        let chosen = self.gpus.iter().filter(|(of, _)| vendor.is_none_or(|vendor| vendor == *of));
        chosen.map(|(_, gpu)| gpu.as_str()).collect()
    }

    pub fn vendors(&self) -> impl Iterator<Item = Vendor> {
        Vendor::ALL.into_iter().filter(|&vendor| !self.gpus(Some(vendor)).is_empty())
    }

    pub fn other_triples(&self) -> Vec<&str> {
        self.other_triples.iter().map(String::as_str).collect()
    }

    /// The triples of the `host` device.
    pub fn cpu_triples(&self) -> impl Iterator<Item = &str> {
        self.other_triples().into_iter().filter(|&it| Some(it) != self.spirv_triple())
    }

    /// The triples whose objects hold bitcode, which are all but Intel's.
    pub fn bitcode_triples(&self) -> impl Iterator<Item = &str> {
        self.cpu_triples().chain(self.vendors().map(|vendor| vendor.triple()))
    }

    /// The triple for Intel GPUs, if it is among them.
    pub fn spirv_triple(&self) -> Option<&str> {
        self.other_triples().into_iter().find(|triple| triple.starts_with("spirv"))
    }

    /// The oldest PTX that knows all the NVIDIA GPUs.
    pub fn ptx_version(&self) -> Option<u32> {
        self.gpus(Some(Vendor::Nvidia)).into_iter().map(oldest_ptx).max()
    }
}

/// The oldest PTX that knows `gpu`, as in `+ptx80`. A newer one would rule out older drivers for nothing.
pub fn oldest_ptx(gpu: &str) -> u32 {
    match gpu {
        "sm_100" | "sm_100a" | "sm_101" | "sm_101a" => 86,
        "sm_120" | "sm_120a" => 87,
        "sm_88" | "sm_110" | "sm_110a" | "sm_110f" => 90,
        _ if gpu.starts_with("sm_1") => 88,
        _ => 80,
    }
}

/// The `gfx90a` of `gfx90a:xnack-`.
pub fn model(gpu: &str) -> &str {
    gpu.split_once(':').map_or(gpu, |(model, _)| model)
}

/// Orders one vendor's GPUs from the newest to the oldest.
pub fn age(gpu: &str) -> impl Ord + use<> {
    let model = model(gpu);
    let number = if model.starts_with("sm_") { model.trim_end_matches(['a', 'f']) } else { model };
    std::cmp::Reverse((number.len(), model.to_owned()))
}

fn split(list: &str) -> impl Iterator<Item = String> {
    list.split([',', ';', ' ']).filter(|name| !name.is_empty()).map(str::to_ascii_lowercase)
}

/// Those `gpus` that are `vendor`'s, if one is given. Where that leaves none, a default.
fn or_default(
    mut gpus: BTreeSet<(Vendor, String)>,
    vendor: Option<Vendor>,
) -> BTreeSet<(Vendor, String)> {
    gpus.retain(|(of, _)| vendor.is_none_or(|vendor| vendor == *of));
    if gpus.is_empty() {
        let vendor = vendor.unwrap_or(Vendor::Nvidia);
        gpus.insert((vendor, vendor.default_gpu().to_owned()));
    }
    gpus
}

fn present_gpus() -> BTreeSet<(Vendor, String)> {
    let plugins = [PluginKind::Cuda, PluginKind::Amdgpu].map(PluginKind::plugin);
    let devices = plugins.into_iter().flatten().flat_map(|plugin| plugin.devices());
    devices.filter_map(|it| Some((Vendor::of_gpu(&it.processor)?, it.processor.clone()))).collect()
}
