//! What needs no GPU.

pub mod complex;
pub mod count;
pub mod fold;
#[cfg(not(target_arch = "nvptx64"))]
pub mod heap;
pub mod real;
pub mod schedule;
pub mod taskloop;

/// Settings under which a property test tries the same cases on every run.
#[cfg(test)]
fn seeded(cases: u32) -> proptest::test_runner::Config {
    let rng_seed = proptest::test_runner::RngSeed::Fixed(0x5eed);
    proptest::test_runner::Config { cases, rng_seed, failure_persistence: None, ..<_>::default() }
}
