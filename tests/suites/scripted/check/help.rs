//! Each kind of help is applied to its program, which must then compile, be right and draw nothing.

use std::collections::BTreeSet;
use std::fs;

use anyhow::{Context, Result, ensure};
use ferry_tests::{Build, Device, Status, cache_folder};
use regex_lite::Regex;
use serde_json::Value;

use super::{check, compare, promised, settings, summarise};

/// `source` with each `CURE` comment carried out, by the help that `findings` give for its variable.
fn cured(source: &str, findings: &[Value]) -> Result<String> {
    let comment = Regex::new(r"^(.*?)(?://|! ).*CURE (\S+): (.*?) ?=> (.*)$")?;
    let name = |finding: &'_ Value| finding["variable"].as_str().unwrap_or("-").to_owned();
    let mut uncured = BTreeSet::from_iter(findings.iter().map(name));
    let mut cure = |line: &str| {
        let Some(found) = comment.captures(line).filter(|_| !line.contains('`')) else {
            return Ok(line.to_owned());
        };
        let (_, [code, variable, old, new]) = found.extract();
        let finding = findings.iter().find(|it| name(it) == variable);
        let help = finding.and_then(|it| it["help"].as_str()).context(line.to_owned())?;
        let quotes = help.split('`').skip(1).step_by(2).zip(1..);
        let new = quotes.fold(new.to_owned(), |new, (it, n)| new.replace(&format!("${n}"), it));
        ensure!(code.contains(old), "no `{old}` in {line}");
        uncured.remove(variable);
        Ok(code.replacen(old, &new, 1))
    };
    let lines = source.lines().map(&mut cure).collect::<Result<Vec<_>>>()?;
    ensure!(uncured.is_empty(), "nothing cures {uncured:?}");
    Ok(lines.join("\n") + "\n")
}

/// Returns all that the checker said before the cure.
fn cures(build: &Build, runs: &[&str]) -> Result<String> {
    let name = build.sources[0].file_name().context("no name")?.to_string_lossy();
    let (binary, mut all, mut said) = (build.compile()?, Vec::new(), String::new());
    for run in runs {
        let (outcome, report) = check(&binary, &[], [run, ""])?;
        for (list, word) in [("findings", "FINDS"), ("notes", "NOTES")] {
            compare(&summarise(&report[list]), &promised(&name, word, run)?, &outcome)?;
            all.extend(report[list].as_array().into_iter().flatten().cloned());
        }
        said += &outcome.ended(Status::Code(1))?.stderr;
    }
    let folder = cache_folder().join(format!("cured-{:?}{}", build.device, build.optimisation));
    fs::create_dir_all(&folder)?;
    let source = folder.join(&*name);
    fs::write(&source, cured(&fs::read_to_string(&build.sources[0])?, &all)?)?;
    let binary = Build { sources: vec![source], ..build.clone() }.compile()?;
    for run in runs {
        let (outcome, _) = check(&binary, &[], [run, ""])?;
        outcome.success()?.stderr_has(&["^ferry check: no findings in"])?;
    }
    Ok(said)
}

/// The two builds between which each architecture and each level occurs.
fn both(program: &str, flags: &[&str]) -> [Build; 2] {
    [(Device::Nvptx, "-O2"), (Device::Amdgpu, "-O0")]
        .map(|(device, level)| settings(program, device, level, flags))
}

fn cures_and_says(builds: [Build; 2], runs: &[&str], texts: &[&str]) -> Result<()> {
    for build in builds {
        let said = cures(&build, runs)?;
        for text in texts {
            ensure!(said.contains(text), "no `{text}` in\n{said}");
        }
    }
    Ok(())
}

#[test]
fn in_c() -> Result<()> {
    let texts = ["the program was stopped before that", "calls the host's `cube`"];
    cures_and_says(both("help.c", &[]), &["all", "to", "from"], &texts)
}

#[test]
fn in_cpp() -> Result<()> {
    cures_and_says(both("help.cpp", &[]), &["all"], &["a virtual call on `spring`"])
}

#[test]
fn in_fortran() -> Result<()> {
    let texts = ["reads grid(3, 7) ", "with results that the host never got", "maps 8000 bytes"];
    cures_and_says(both("help.f90", &[]), &["all"], &texts)
}

#[test]
fn for_the_host_in_c() -> Result<()> {
    let texts = ["reads element 5 (bytes 40 to 47)", "reads element 63 "];
    cures_and_says(both("host.c", &["--check"]), &["all"], &texts)
}

#[test]
fn for_the_host_in_cpp() -> Result<()> {
    cures_and_says(both("host.cpp", &["--check"]), &["all"], &["reads element 9 "])
}

#[test]
fn for_the_host_in_fortran() -> Result<()> {
    cures_and_says(both("host.f90", &["--check"]), &["all"], &["reads field(3, 5) "])
}
