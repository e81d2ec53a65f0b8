//! Taking figures from programs.

use std::process::{Command, Output};
use std::time::Instant;

use anyhow::{Context, Result, ensure};
use ferry_builder::setup::Need;
use ferry_builder::{Run, shell_line};
use ferry_setup::apt;

/// The median of `rounds` samples of each contender, taken in turns.
pub fn alternate<T, const N: usize>(
    rounds: usize,
    mut contenders: [T; N],
    mut sample: impl FnMut(&mut T) -> Result<f64>,
) -> Result<[f64; N]> {
    let mut samples = [const { Vec::new() }; N];
    for _ in 0..rounds {
        for (contender, samples) in contenders.iter_mut().zip(&mut samples) {
            samples.push(sample(contender)?);
        }
    }
    Ok(samples.map(median))
}

/// Runs `command`, and returns the number on its line `<name><TAB><number>`.
pub fn figure(command: &mut Command, name: &str) -> Result<f64> {
    Ok(figures(command, &[name])?[0])
}

/// The same for several names, in one run.
pub fn figures(command: &mut Command, names: &[&str]) -> Result<Vec<f64>> {
    let output = command.read()?;
    let find = |name: &&str| {
        let value = output.lines().find_map(|line| line.strip_prefix(name)?.strip_prefix('\t'));
        let value = value.and_then(|value| value.parse().ok());
        value.with_context(|| format!("`{}` printed no figure for {name}", shell_line(command)))
    };
    names.iter().map(find).collect()
}

/// Runs `command`, and returns how long it took from start to exit. Its stderr shows only on failure.
pub fn milliseconds(command: &mut Command) -> Result<f64> {
    let start = Instant::now();
    let output = command.output();
    let (took, line) = (start.elapsed(), shell_line(command));
    let Output { status, stderr, .. } = output.with_context(|| format!("cannot start `{line}`"))?;
    ensure!(
        status.success(),
        "`{line}` failed with {status}\n{}",
        String::from_utf8_lossy(&stderr)
    );
    Ok(took.as_secs_f64() * 1e3)
}

/// Runs the program of `command` with its arguments and variables, and returns the most memory
/// that was resident at once.
pub fn peak_kib(command: &Command) -> Result<f64> {
    apt::install(&[Need::Program("time", "time")])?;
    let mut time = Command::new("time");
    time.args(["--format=%M", "--append", "--output=/dev/stdout"]);
    time.arg(command.get_program()).args(command.get_args());
    for (name, value) in command.get_envs() {
        match value {
            Some(value) => time.env(name, value),
            None => time.env_remove(name),
        };
    }
    let peak = time.read()?.lines().last().and_then(|line| line.parse().ok());
    peak.context("`time` gave no figure for memory")
}

pub fn geometric_mean(values: &[f64]) -> f64 {
    (values.iter().map(|value| value.ln()).sum::<f64>() / values.len() as f64).exp()
}

pub fn median(mut values: Vec<f64>) -> f64 {
    values.sort_by(f64::total_cmp);
    values[(values.len() - 1) / 2].midpoint(values[values.len() / 2])
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn contenders_take_turns_and_get_their_own_median() {
        let mut clock = 0.0;
        let medians = alternate(4, [1.0, 100.0], |scale| {
            clock += 1.0;
            Ok(clock * *scale)
        });
        assert_eq!(medians.unwrap(), [4.0, 500.0]);
        assert!((geometric_mean(&[2.0, 8.0]) - 4.0).abs() < 1e-12);
    }
}
