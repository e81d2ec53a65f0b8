//! The results of a sweep, as a table and as JSON.

use std::fmt;

use ferry_counters::Totals;
use ferry_record::Description;
use serde_json::{Value, json};

use super::worker::{Machine, Measured};
use super::{Options, counts};
use crate::profile::limiter;
use crate::replay::tolerance_for;
use crate::table::table;
use crate::units::{amount, counted, time};

pub struct Row {
    pub teams: u32,
    pub threads: u32,
    pub result: Measured,
    pub counts: Option<Totals>,
}

/// Nanoseconds.
#[derive(Clone, Copy)]
struct Times {
    least: f64,
    median: f64,
    most: f64,
}

impl Row {
    fn samples(&self) -> &[u64] {
        match &self.result {
            Measured::Verified(times) | Measured::Wrong { times, .. } => times,
            _ => &[],
        }
    }

    fn times(&self) -> Option<Times> {
        let mut sorted: Vec<_> = self.samples().iter().map(|&time| time as f64).collect();
        sorted.sort_by(f64::total_cmp);
        let (&least, &most, length) = (sorted.first()?, sorted.last()?, sorted.len());
        Some(Times { least, most, median: sorted[(length - 1) / 2].midpoint(sorted[length / 2]) })
    }

    /// What it is ranked by: its counts on the virtual GPU, and otherwise its median time.
    fn cost(&self) -> Option<u64> {
        let median = self.times()?.median as u64;
        Some(self.counts.as_ref().map_or(median, counts::cost))
    }

    fn is_verified(&self) -> bool {
        matches!(self.result, Measured::Verified(_))
    }

    fn status(&self) -> &'static str {
        match self.result {
            Measured::Verified(_) => "verified",
            Measured::Wrong { .. } => "wrong",
            Measured::Crashed(_) => "crashed",
            Measured::Refused(_) => "refused",
            Measured::TimedOut(_) => "timeout",
        }
    }

    fn rounding(&self) -> Option<f64> {
        if let Measured::Wrong { rounding, .. } = self.result { rounding } else { None }
    }

    /// Its status for people, who tell rounding from a wrong result.
    fn result(&self) -> &'static str {
        if self.rounding().is_some() { "rounding" } else { self.status() }
    }

    fn problem(&self) -> Option<String> {
        match &self.result {
            Measured::Verified(_) => None,
            Measured::Wrong { why, .. } | Measured::Refused(why) => Some(why.clone()),
            Measured::Crashed(why) => Some(why.replace("failed to replay kernel\n", "")),
            Measured::TimedOut(seconds) => Some(format!("no end after {seconds:.1} s")),
        }
    }
}

pub struct Report<'a> {
    about: &'a Description,
    machine: &'a Machine,
    options: &'a Options,
    /// Those that verified, then those that differ by rounding, then the rest; each best first.
    rows: Vec<Row>,
    /// The index of the recorded grid's.
    recorded: usize,
}

impl<'a> Report<'a> {
    /// The first of `rows` is the recorded grid's.
    pub fn new(
        about: &'a Description,
        machine: &'a Machine,
        options: &'a Options,
        mut rows: Vec<Row>,
    ) -> Self {
        let first = (rows[0].teams, rows[0].threads);
        rows.sort_by_cached_key(|it| {
            (!it.is_verified(), it.rounding().is_none(), it.cost().unwrap_or(u64::MAX))
        });
        let recorded = rows.iter().position(|row| (row.teams, row.threads) == first).unwrap_or(0);
        Self { about, machine, options, rows, recorded }
    }

    pub fn best(&self) -> Option<&Row> {
        self.rows.first().filter(|row| row.is_verified())
    }

    /// The card for which grids are ranked, if they ran on the virtual GPU.
    fn card(&self) -> Option<&str> {
        self.rows.iter().find_map(|row| Some(&*row.counts.as_ref()?.card))
    }

    /// What the first grid of a ranking is called.
    fn superlative(&self) -> String {
        self.card().map_or("Fastest".to_owned(), |card| format!("Best for an {card}"))
    }

    fn speed_up(&self, row: &Row) -> Option<f64> {
        Some(self.rows[self.recorded].times()?.median / row.times()?.median.max(1.0))
    }

    /// A `target` without `teams` takes no `num_teams`, and one with `num_teams(1)` has it already.
    fn clause(&self, row: &Row) -> String {
        let is_single = self.about.team_limits.is_some_and(|it| it.max == 1) && row.teams == 1;
        let teams = if is_single { String::new() } else { format!("num_teams({}) ", row.teams) };
        format!("{teams}thread_limit({})", row.threads)
    }

    pub fn to_json(&self) -> Value {
        let candidate = |row: &Row| {
            let times = row.times();
            json!({
                "teams": row.teams,
                "threads": row.threads,
                "status": row.status(),
                "verified": row.is_verified(),
                "times_ns": row.samples(),
                "min_ns": times.map(|it| it.least as u64),
                "median_ns": times.map(|it| it.median as u64),
                "max_ns": times.map(|it| it.most as u64),
                "speedup": self.speed_up(row),
                "clause": self.clause(row),
                "rounding": row.rounding(),
                "problem": row.problem(),
                "counters": row.counts,
                "cost": row.cost(),
            })
        };
        json!({
            "version": 1,
            "kernel": self.about.kernel,
            "source": self.about.source.as_ref().map(ToString::to_string),
            "plugin": self.machine.plugin,
            "device": self.machine.name,
            "ranked_by": if self.card().is_some() { "counters" } else { "time" },
            "warm_up": self.options.warm_up,
            "repetitions": self.options.repetitions,
            "recorded": candidate(&self.rows[self.recorded]),
            "best": self.best().map(candidate),
            "candidates": Value::from_iter(self.rows.iter().map(candidate)),
        })
    }

    /// The row at `index`, with five `figures`.
    fn cells(&self, index: usize, figures: Option<[String; 5]>) -> [String; 8] {
        let (row, [a, b, c, d, e]) =
            (&self.rows[index], figures.unwrap_or(["-"; 5].map(String::from)));
        let result =
            row.result().to_owned() + if index == self.recorded { " (recorded)" } else { "" };
        [row.teams.to_string(), row.threads.to_string(), a, b, c, d, e, result]
    }

    fn table_of_times(&self) -> String {
        let figures = |row: &Row| {
            let Times { least, median, most } = row.times()?;
            let [a, b, c] = [median, least, most].map(|it| time(it as u64));
            let speed_up = self.speed_up(row).map_or("-".into(), |factor| format!("{factor:.2}x"));
            Some([a, b, c, format!("{:.0}%", 100.0 * (most - least) / median.max(1.0)), speed_up])
        };
        let heading = ["Teams", "Threads", "Median", "Min", "Max", "Spread", "Speed-up", "Result"];
        table(
            heading,
            self.rows.iter().enumerate().map(|(index, row)| self.cells(index, figures(row))),
        )
    }

    fn table_of_counts(&self) -> String {
        let figures = |row: &Row| {
            let it = row.counts.as_ref().filter(|_| row.times().is_some())?;
            let (fill, occupancy) = (
                format!("{:.1}%", 100.0 * it.fill()),
                format!("{:.0}%", 100.0 * it.occupancy.share),
            );
            let instructions = amount(it.counts.instructions + it.runtime_instructions);
            Some([
                fill,
                occupancy,
                limiter(it.occupancy.limit).into(),
                amount(it.counts.sectors),
                instructions,
            ])
        };
        let heading = [
            "Teams",
            "Threads",
            "Filled",
            "Occupancy",
            "Limit",
            "Sectors",
            "Instructions",
            "Result",
        ];
        table(
            heading,
            self.rows.iter().enumerate().map(|(index, row)| self.cells(index, figures(row))),
        )
    }

    /// Names the best grid whose sums are merely reordered, if it beats those that verified.
    fn advise_on_rounding(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let rounded = self.rows.iter().find_map(|row| Some((row, row.rounding()?)));
        match rounded.filter(|(row, _)| self.best().is_none_or(|best| row.cost() < best.cost())) {
            Some((row, error)) => writeln!(
                f,
                "{} if results may differ by {error:.1e} ({}): {}",
                self.superlative(),
                tolerance_for(error),
                self.clause(row)
            ),
            None => Ok(()),
        }
    }

    fn advise(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Some(best) = self.best() else {
            writeln!(f, "No grid verified.")?;
            return self.advise_on_rounding(f);
        };
        let recorded = &self.rows[self.recorded];
        writeln!(f, "{}: {}", self.superlative(), self.clause(best))?;
        if self.recorded == 0 {
            writeln!(f, "That is the recorded grid.")?;
        } else if recorded.is_verified()
            && self.card().is_none()
            && best.times().zip(recorded.times()).is_some_and(|(a, b)| a.most >= b.least)
        {
            writeln!(f, "Its times overlap the recorded grid's, so the gain may be noise.")?;
        }
        self.advise_on_rounding(f)?;
        if best.threads == self.machine.max_threads && (2..1024).contains(&best.threads) {
            writeln!(f, "To try larger teams, add thread_limit(1024) and record again.")?;
        }
        if self.card().is_some() {
            writeln!(
                f,
                "Grids are ranked by occupancy and counts, which are a model. Tune on a card to time them."
            )?;
        }
        Ok(())
    }
}

impl fmt::Display for Report<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let place = self.about.source.as_ref().map(|it| format!(" ({it})")).unwrap_or_default();
        writeln!(f, "{}{place} on {}", self.about.kernel, self.machine.name)?;
        let grids = counted(self.rows.len() as u64, "grid", "grids");
        let launches = counted(self.options.repetitions.into(), "timed launch", "timed launches");
        match self.card() {
            Some(card) => {
                writeln!(f, "{grids}, counted for an {card}\n{}", self.table_of_counts())?
            }
            None => {
                let (warm_up, table) = (self.options.warm_up, self.table_of_times());
                writeln!(f, "{grids}, each with {launches} after {warm_up} to warm up\n{table}")?;
            }
        }

        // One example of each kind of failure says enough.
        let mut shown = Vec::new();
        for (row, problem) in self.rows.iter().filter_map(|row| Some((row, row.problem()?))) {
            if !shown.contains(&row.result()) {
                shown.push(row.result());
                let problem = problem.replace('\n', "\n  ");
                writeln!(f, "{}x{}, {}:\n  {problem}\n", row.teams, row.threads, row.result())?;
            }
        }
        self.advise(f)
    }
}
