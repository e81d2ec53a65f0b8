//! `--baseline`: whether a program has come to do more than it did.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use anyhow::{Result, ensure};
use ferry_advice::{Kernel, Report};
use ferry_settings::stderr;

use crate::table::{align, printable};

/// How many of the causes of a growth are named.
const MOST_CAUSES: usize = 3;

pub struct Baseline {
    path: PathBuf,
    report: Report,
    tolerance: f64,
}

/// Reads `10%`, `10` or `0.1`.
pub fn share(text: &str) -> Result<f64, &'static str> {
    let (text, is_percent) = text.trim().strip_suffix('%').map_or((text, false), |it| (it, true));
    let number = text.trim().parse().ok().filter(|it| (0.0..1e9).contains(it));
    let number: f64 = number.ok_or("use a share such as 10% or 0.1")?;
    Ok(if is_percent || number >= 1.0 { number / 100.0 } else { number })
}

/// Amounts by function and variable, as lines move when a file is edited.
type Amounts = BTreeMap<String, u64>;

fn amounts(rows: impl Iterator<Item = (String, u64)>) -> Amounts {
    rows.fold(Amounts::new(), |mut all, (name, amount)| {
        all.entry(name).and_modify(|it| *it = it.saturating_add(amount)).or_insert(amount);
        all
    })
}

fn of_kernels(report: &Report, amount: fn(&Kernel) -> Option<u64>) -> Amounts {
    let name =
        |it: &Kernel| format!("the kernels of `{}`", it.start().function.unwrap_or_default());
    amounts(report.kernels.iter().filter_map(|it| Some((name(it), amount(it)?))))
}

fn measures(report: &Report) -> [(&'static str, Amounts); 3] {
    let copies = report.transfers.iter().map(|it| {
        let name = it.variable.as_ref().map_or("unnamed data".to_owned(), |it| format!("`{it}`"));
        (format!("{name} ({})", it.direction.replace('-', " ")), it.cost.bytes)
    });
    [
        ("Copied bytes", amounts(copies)),
        ("Launches", of_kernels(report, |it| Some(it.cost.count))),
        ("Sectors", of_kernels(report, |it| Some(it.counters.as_ref()?.totals.counts.sectors))),
    ]
}

fn architectures(report: &Report) -> Vec<&str> {
    let mut all = Vec::from_iter(
        report.kernels.iter().flat_map(|it| &it.counters).map(|it| &*it.totals.architecture),
    );
    all.sort_unstable();
    all.dedup();
    all
}

impl Baseline {
    pub fn read(path: &Path, tolerance: f64) -> Result<Self> {
        Ok(Self {
            path: path.to_owned(),
            report: super::read_all(&[path.to_owned()])?.0,
            tolerance,
        })
    }

    pub fn has_counters(&self) -> bool {
        !architectures(&self.report).is_empty()
    }

    /// Prints the comparison, and returns whether anything has grown too much.
    pub fn compare(&self, report: &Report) -> Result<bool> {
        let (path, [then, now]) = (self.path.display(), [&self.report, report].map(architectures));
        ensure!(
            self.report.kernels.is_empty() || !report.kernels.is_empty(),
            "no kernel ran, so there is nothing to compare with {path}\nhelp: build the program with `ferry cc`"
        );
        ensure!(
            then.is_empty() || then == now,
            "{path} has counts for {}, and this run has none for that\n\
             help: build for the same architecture, and profile with `--counters`",
            then.join(", ")
        );
        let (mut rows, mut failures) =
            (vec![["Before", "Now", "Change", ""].map(String::from)], Vec::new());
        for ((name, before), (_, after)) in measures(&self.report).into_iter().zip(measures(report))
        {
            if name == "Sectors" && then.is_empty() {
                continue;
            }
            let [old, new] =
                [&before, &after].map(|it| it.values().copied().fold(0, u64::saturating_add));
            let change = match old {
                0 if new > 0 => "new".to_owned(),
                _ => format!("{:+.1}%", 100.0 * (new as f64 - old as f64) / old.max(1) as f64),
            };
            rows.push([old.to_string(), new.to_string(), change, name.to_owned()]);
            if new.saturating_sub(old) as f64 > old as f64 * self.tolerance {
                failures.push(format!(
                    "{} grew by more than {}%{}",
                    name.to_lowercase(),
                    percent(self.tolerance),
                    causes(&before, &after)
                ));
            }
        }
        let mut lines = vec![String::new(), format!("Against {path}")];
        lines.extend(align(rows, 3).into_iter().map(|line| format!("  {line}")));
        lines.extend(failures.iter().map(|it| format!("ferry: error: {it}")));
        stderr::write(&String::from_iter(lines.iter().map(|line| printable(line) + "\n")));
        Ok(!failures.is_empty())
    }
}

/// Without the noise in the last digits of a product.
fn percent(share: f64) -> f32 {
    (100.0 * share) as f32
}

fn causes(before: &Amounts, after: &Amounts) -> String {
    let growth = |(name, amount): (&String, &u64)| {
        (amount.saturating_sub(*before.get(name).unwrap_or(&0)), name.clone())
    };
    let mut all = Vec::from_iter(after.iter().map(growth).filter(|it| it.0 > 0));
    all.sort_by(|a, b| b.cmp(a));
    let named =
        all.iter().take(MOST_CAUSES).map(|(growth, name)| format!("{growth} more for {name}"));
    format!(": {}", Vec::from_iter(named).join(", "))
}
