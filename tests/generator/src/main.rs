//! Tests Ferry with generated programs. `cargo xtask generated` runs this.
//!
//! A seed makes one [`model::Program`], in C if it is even and in Fortran if it is odd. The program
//! is valid and deterministic, so its serial build tells what it must print on a device.

mod generate;
mod model;
mod mutate;
mod print;
mod trial;

use std::ops::Range;
use std::process::ExitCode;

use anyhow::{Result, ensure};
use clap::Parser;
use libtest_mimic::{Arguments, Trial};
use trial::Configuration;

#[derive(Parser)]
#[command(bin_name = "cargo xtask generated")]
struct Options {
    /// One seed, or a range such as 0..500, which leaves out its end
    #[arg(value_parser = seeds)]
    seeds: Range<u64>,
    /// Build each program in every configuration, and not only in the one that its seed picks
    #[arg(long)]
    all_configurations: bool,
    /// Drop one clause or barrier from each program, and require that `ferry check` finds the race
    #[arg(long)]
    mutants: bool,
    /// Print the programs, and run nothing
    #[arg(long)]
    print: bool,
}

fn seeds(text: &str) -> Result<Range<u64>> {
    let seeds = match text.split_once("..") {
        Some((first, end)) => first.parse()?..end.parse()?,
        None => text.parse()?..text.parse::<u64>()?.saturating_add(1),
    };
    ensure!(!seeds.is_empty(), "the range is empty, as it leaves out its end");
    Ok(seeds)
}

fn main() -> ExitCode {
    let options = Options::parse();
    if options.print {
        options.seeds.for_each(|seed| print!("{}", trial::source(seed, Configuration::of(seed))));
        return ExitCode::SUCCESS;
    }
    let mut trials = Vec::new();
    for seed in options.seeds {
        let own = Configuration::of(seed);
        let chosen = Configuration::all().filter(|it| options.all_configurations || *it == own);
        trials.extend(chosen.map(|configuration| {
            let test = if options.mutants { trial::run_mutant } else { trial::run };
            let run = move || test(seed, configuration).map_err(|it| format!("{it:#}").into());
            let dropped = options.mutants.then(|| format!("{:?}", mutate::Dropped::of(seed)));
            Trial::test(trial::name(seed, configuration), run)
                .with_kind(dropped.unwrap_or_default())
        }));
    }
    libtest_mimic::run(&Arguments::default(), trials).exit_code()
}
