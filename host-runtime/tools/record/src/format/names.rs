//! The name that LLVM gives to the files of an instance.

use ferry_runtime::plugin::Grid;
use twox_hash::XxHash3_64;

/// `<hash of the kernel>_<hash of the launch>`.
pub fn stem(kernel: &str, grid: Grid, dynamic_shared_bytes: u32) -> String {
    let launch = [grid.teams[0], grid.threads[0], dynamic_shared_bytes];
    let launch = launch.map(|value| u64::from(value).to_le_bytes());
    let [kernel, launch] =
        [stable_name(kernel).as_bytes(), launch.as_flattened()].map(XxHash3_64::oneshot);
    format!("{kernel}_{launch}")
}

/// A symbol without the suffixes that differ from one build to the next.
fn stable_name(symbol: &str) -> &str {
    match symbol.rsplit_once(".content.") {
        Some((_, content)) if !content.is_empty() => content,
        _ => [".llvm.", ".__uniq."]
            .into_iter()
            .fold(symbol, |name, mark| name.rsplit_once(mark).map_or(name, |(before, _)| before)),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn stems_are_llvms() {
        let kernel = "__omp_offloading_10_20_main_l5";
        let suffixed = format!("{kernel}.__uniq.77.llvm.123");
        for symbol in [kernel, &suffixed, &format!("other.content.{kernel}")] {
            let expected = "5421985588376639901_11394386948394191288";
            assert_eq!(stem(symbol, Grid::linear(4, 64), 0), expected, "{symbol}");
        }
    }
}
