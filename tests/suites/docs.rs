//! Runs the commands that the README and the pages of `docs` show.

use std::fs;
use std::process::ExitCode;

use anyhow::{Context, Result};
use ferry_builder::files;
use ferry_setup::vendor;
use ferry_tests::{Page, source_path};
use libtest_mimic::{Arguments, Trial};

fn main() -> Result<ExitCode> {
    let mut paths = files::walk(&source_path("docs"))?;
    paths.push(source_path("README.md"));
    let mut trials = Vec::new();
    for path in paths.iter().filter(|path| path.extension().is_some_and(|end| end == "md")) {
        let name = path.strip_prefix(source_path(""))?.display().to_string();
        let text = fs::read_to_string(path).context(name.clone())?;
        let (page, needs_cuda) =
            (Page::parse(&text).context(name.clone())?, text.contains("$ ferry nvcc"));
        if page.has_commands() {
            let follow =
                move || needs_cuda.then(vendor::cuda).transpose().and_then(|_| page.follow());
            let trial = Trial::test(name, move || follow().map_err(|e| format!("{e:#}").into()));
            trials.push(trial.with_ignored_flag(needs_cuda && ferry_tests::lacks_vendor_tools()));
        }
    }
    Ok(libtest_mimic::run(&Arguments::from_args(), trials).exit_code())
}
