//! Each kind of advice is given on a slow kernel, and not on the twin that follows it.

use anyhow::Result;
use ferry_tests::{Build, Device};
use serde_json::Value;

use super::{HABITS, check_lines, count, kernel, list};

/// A slow kernel, its advice, words of that, its twin, and a count in which the twin is better.
type Pair = [&'static str; 5];

fn check(build: Build, pairs: &[Pair]) -> Result<Value> {
    let (report, outcome) = count(&build)?;
    check_lines(&build, &report)?;
    let advice = Vec::from_iter(list(&report["advice"]).iter().filter(|it| it["waste"].is_u64()));
    assert!(advice.is_sorted_by_key(|it| std::cmp::Reverse(it["waste"].as_u64())));
    assert_eq!(advice.len(), pairs.len(), "{outcome}");
    for [slow, kind, words, twin, field] in pairs {
        let found = advice.iter().find(|it| it["function"] == *slow && it["kind"] == *kind);
        assert!(found.is_some_and(|it| it.to_string().contains(words)), "{slow}: {outcome}");
        let [before, after] =
            [slow, twin].map(|it| kernel(&report, it)["counters"][field].as_u64());
        let (more, less) =
            if *field == "working_threads" { (after, before) } else { (before, after) };
        assert!(
            less.is_some() && more >= less.map(|it| (2 * it).max(1)),
            "{slow}: {field} go from {before:?} to {after:?}"
        );
    }
    Ok(report)
}

#[test]
fn following_the_advice_improves_kernels_in_c() -> Result<()> {
    let pairs = [
        ["across_rows", "strided-access", "Swap the loops", "along_rows", "sectors"],
        ["row_for_each_thread", "strided-access", "threads have work", "along_rows", "sectors"],
        ["transposes", "strided-access", "Store `a` transposed", "along_rows", "sectors"],
        ["structures", "array-of-structures", "Split `particles`", "arrays", "sectors"],
        ["column_for_each_thread", "small-grid", "collapse(2)", "along_rows", "working_threads"],
        ["teams_alone", "small-grid", "threads of each team", "arrays", "working_threads"],
        ["atomic_sum", "contended-atomic", "reduction(+: sum)", "reduced_sum", "atomics"],
        ["generic", "generic-kernel", "combined directive", "along_rows", "barriers"],
        ["on_heap", "heap-local", "1024 bytes", "on_stack", "heap_bytes"],
    ];
    for (device, grid) in [(Device::Nvptx, [2048, 32]), (Device::Amdgpu, [256, 256])] {
        let report = check(Build::new(HABITS, device), &pairs)?;
        let arrays = kernel(&report, "arrays");
        assert_eq!([&arrays["teams"], &arrays["threads"]], grid);
    }
    Ok(())
}

#[test]
fn following_the_advice_improves_kernels_in_fortran() -> Result<()> {
    let pair = [
        "across_columns",
        "strided-access",
        "values of the first subscript",
        "along_columns",
        "sectors",
    ];
    let check = |device| check(Build::new("profile/support/habits.f90", device), &[pair]).map(drop);
    [Device::Nvptx, Device::Amdgpu].into_iter().try_for_each(check)
}

#[test]
#[cfg_attr(feature = "no-vendor-tools", ignore = "needs CUDA's headers")]
fn following_the_advice_improves_kernels_in_cuda() -> Result<()> {
    let pairs = [
        ["unpadded", "bank-conflict", "Pad `tile`", "padded", "bank_conflicts"],
        ["across_rows", "strided-access", "use `grid` 1024 bytes apart", "along_rows", "sectors"],
        ["atomic_sum", "contended-atomic", "update `sum` atomically", "reduced_sum", "atomics"],
    ];
    check(Build::new("profile/support/habits.cu", Device::Nvptx), &pairs).map(drop)
}
