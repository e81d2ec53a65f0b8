//! Products, with the sizes and peaks that their vendors publish.

use super::{Card, Vendor};

/// One product. Its peaks leave out the matrix units, which plain code does not use.
#[derive(Debug)]
#[non_exhaustive]
pub struct Model {
    /// As people call it.
    pub name: &'static str,
    /// AMD calls them compute units.
    pub multiprocessors: u32,
    /// The bandwidth of its memory, in bytes a nanosecond.
    pub bandwidth: f64,
    /// Operations on `float` in a nanosecond.
    pub float_peak: f64,
    /// The same on `double`.
    pub double_peak: f64,
}

const fn model(name: &'static str, multiprocessors: u32, peaks: [f64; 3]) -> Model {
    let [bandwidth, float_peak, double_peak] = peaks;
    Model { name, multiprocessors, bandwidth, float_peak, double_peak }
}

/// NVIDIA's are the SXM boards with 80 GB. An MI250X is two devices, and this is one of them. AMD's
/// `float` peaks are those of packed instructions.
pub static MODELS: [Model; 4] = [
    model("A100", 108, [2039.0, 19_500.0, 9_700.0]),
    model("H100", 132, [3350.0, 66_900.0, 33_500.0]),
    model("MI250X", 110, [1638.4, 47_900.0, 23_950.0]),
    model("MI300X", 304, [5300.0, 163_400.0, 81_700.0]),
];

impl Card {
    /// The product that is most like it.
    pub fn model(&self) -> &'static Model {
        let [a100, h100, mi250x, mi300x] = &MODELS;
        match self.vendor {
            Vendor::Nvidia if self.generation() < 90 => a100,
            Vendor::Nvidia => h100,
            Vendor::Amd if self.is_cdna3() => mi300x,
            Vendor::Amd => mi250x,
        }
    }
}
