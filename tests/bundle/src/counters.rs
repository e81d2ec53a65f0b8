//! Compares the counts of `ferry profile --counters` with those that Nsight Compute takes on the card.

use std::collections::BTreeMap;
use std::path::Path;
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use ferry_tests::{Build, Device, Finish, command, ferry};
use serde::Deserialize;

use crate::bundle::Bundle;

const PATTERNS: &str = "profile/support/patterns.cu";

/// Each of our counts, and the metrics that add up to it.
const METRICS: [(&str, &[&str]); 4] = [
    (
        "requests",
        &[
            "l1tex__t_requests_pipe_lsu_mem_global_op_ld.sum",
            "l1tex__t_requests_pipe_lsu_mem_global_op_st.sum",
            "l1tex__t_requests_pipe_lsu_mem_global_op_atom.sum",
            "l1tex__t_requests_pipe_lsu_mem_global_op_red.sum",
        ],
    ),
    (
        "sectors",
        &[
            "l1tex__t_sectors_pipe_lsu_mem_global_op_ld.sum",
            "l1tex__t_sectors_pipe_lsu_mem_global_op_st.sum",
            "l1tex__t_sectors_pipe_lsu_mem_global_op_atom.sum",
            "l1tex__t_sectors_pipe_lsu_mem_global_op_red.sum",
        ],
    ),
    (
        "shared_requests",
        &["smsp__inst_executed_op_shared_ld.sum", "smsp__inst_executed_op_shared_st.sum"],
    ),
    (
        "bank_conflicts",
        &[
            "l1tex__data_bank_conflicts_pipe_lsu_mem_shared_op_ld.sum",
            "l1tex__data_bank_conflicts_pipe_lsu_mem_shared_op_st.sum",
        ],
    ),
];

/// By kernel, in the order of [`METRICS`].
pub type Counts = BTreeMap<String, [u64; METRICS.len()]>;

/// Ours. They are taken as the bundle is made, since the card's machine will have no LLVM.
pub fn model(bundle: &Bundle<'_>) -> Result<Counts> {
    if bundle.device != Device::Nvptx {
        return Ok(Counts::new());
    }
    let build =
        Build::new(PATTERNS, bundle.device).flags([format!("--offload-arch={}", bundle.gpus[0])]);
    let mut profile = ferry("profile");
    profile.args(["--counters=exact", "--json", "report.json", "--"]);
    let mut run = build.compile()?.run_under(profile)?;
    run.succeed()?;
    let report: serde_json::Value =
        serde_json::from_slice(&std::fs::read(run.folder().join("report.json"))?)?;
    let of_kernel = |it: &serde_json::Value| {
        let counts = METRICS.map(|(field, _)| it["counters"][field].as_u64().unwrap_or(0));
        Some((it["name"].as_str()?.to_owned(), counts))
    };
    Ok(report["kernels"].as_array().context("no kernels")?.iter().filter_map(of_kernel).collect())
}

/// Builds the patterns in `sources` with `nvcc`, and fails unless `ncu` counts what `ours` says.
pub fn compare(ours: &Counts, sources: &Path, limit: Duration) -> Result<()> {
    let folder = tempfile::tempdir()?;
    let (program, log) = (folder.path().join("patterns"), folder.path().join("log.csv"));
    let mut nvcc = command("nvcc");
    nvcc.args(["-arch=native", "-std=c++17", "-I"]).arg(sources.join("include"));
    nvcc.arg(sources.join(PATTERNS)).arg("-o").arg(&program).finish_within(limit)?.success()?;
    let (metrics, mut ncu) = (METRICS.map(|it| it.1.join(",")).join(","), command("ncu"));
    // The machine's clocks are not ours to set, and no count depends on them.
    ncu.args(["--csv", "--clock-control", "none", "--print-units", "base", "--metrics", &metrics]);
    let outcome = ncu.arg("--log-file").arg(&log).arg(program).finish_within(limit)?;
    let text = std::fs::read_to_string(log).unwrap_or_default();
    outcome.success().with_context(|| text.clone())?;
    let theirs = parse(&text)?;
    let difference = |(kernel, ours): (&String, &[u64; 4])| {
        let theirs = theirs.get(kernel);
        (theirs != Some(ours)).then(|| format!("{kernel}: {ours:?} here, {theirs:?} on the card\n"))
    };
    let differences = String::from_iter(ours.iter().filter_map(difference));
    ensure!(differences.is_empty(), "{:?} differ\n{differences}", METRICS.map(|it| it.0));
    Ok(())
}

fn parse(text: &str) -> Result<Counts> {
    #[derive(Deserialize)]
    struct Row {
        #[serde(rename = "Kernel Name")]
        kernel: String,
        #[serde(rename = "Metric Name")]
        metric: String,
        #[serde(rename = "Metric Value")]
        value: String,
    }

    // Its own messages start with `==`.
    let mut reader = csv::ReaderBuilder::new().comment(Some(b'=')).from_reader(text.as_bytes());
    let mut counts = Counts::new();
    for row in reader.deserialize() {
        let Row { kernel, metric, value } = row?;
        let index =
            METRICS.iter().position(|it| it.1.contains(&&*metric)).context("an unknown metric")?;
        let value: f64 =
            value.replace(',', "").parse().with_context(|| format!("{metric} is {value}"))?;
        counts.entry(kernel).or_default()[index] += value as u64;
    }
    Ok(counts)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn metrics_add_up_to_our_counts() {
        let text = r#"==PROF== Connected to process 7
"ID","Kernel Name","Metric Name","Metric Unit","Metric Value"
"0","k","l1tex__t_sectors_pipe_lsu_mem_global_op_ld.sum","sector","8,000"
"0","k","l1tex__t_sectors_pipe_lsu_mem_global_op_st.sum","sector","16"
"0","k","smsp__inst_executed_op_shared_st.sum","inst","2"
"#;
        assert_eq!(parse(text).unwrap(), [("k".to_owned(), [0, 8016, 2, 0])].into());
    }
}
