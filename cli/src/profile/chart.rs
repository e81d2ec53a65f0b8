//! The timeline as the page draws it. However long the run, it has a bounded number of bars: close
//! neighbours are merged, ever more coarsely.

use std::collections::{BTreeMap, HashMap};
use std::path::PathBuf;

use anyhow::Result;
use ferry_advice::{Event, Report, Timeline};
use serde_json::{Value, json};

use super::summary::{file_name, is_about_copies};

const MOST_BARS: usize = 100_000;
const MOST_TRACKS: usize = 256;

#[derive(Default)]
pub struct Chart {
    /// By file, process and track. A counter's track is its name.
    tracks: BTreeMap<(usize, u64, TrackKey), Track>,
    processes: HashMap<(usize, u64), String>,
    labels: Vec<Value>,
    label_numbers: HashMap<String, usize>,
    bars: usize,
    /// Bars that start within this many microseconds of each other are one.
    resolution: f64,
}

#[derive(PartialEq, Eq, PartialOrd, Ord)]
enum TrackKey {
    Work(u64),
    Counter(String),
}

#[derive(Default)]
struct Track {
    name: String,
    bars: Vec<Bar>,
}

#[derive(Clone, Copy)]
struct Bar {
    start: f64,
    end: f64,
    /// That of the longest of its events.
    label: usize,
    longest: f64,
    /// The bytes of its copies, or the counter's last value.
    bytes: u64,
    /// How many events it stands for, or the counter's greatest value.
    count: u64,
}

impl Chart {
    pub fn read(paths: &[PathBuf], report: &Report) -> Result<Self> {
        let beginning = Timeline::earliest_beginning(paths)?;
        let mut chart = Self::default();
        for (file, path) in paths.iter().enumerate() {
            let timeline = Timeline::open(path)?;
            let delay = timeline.beginning.saturating_sub(beginning) as f64;
            timeline.read(|event| chart.add(file, delay, event, report))?;
        }
        Ok(chart)
    }

    fn add(&mut self, file: usize, delay: f64, event: &Event<'_>, report: &Report) {
        let (about, start) = (&event.arguments, event.start + delay);
        let (end, longest) = (start + event.duration, event.duration);
        let bar = Bar { start, end, label: 0, longest, bytes: about.bytes, count: 1 };
        let (key, bar) = match (event.phase, &*event.name) {
            ("M", "process_name") => {
                self.processes.insert((file, event.process), about.name.to_string());
                return;
            }
            ("M", _) => (TrackKey::Work(event.track), None),
            ("C", name) => {
                (TrackKey::Counter(name.to_owned()), Some(Bar { count: about.bytes, ..bar }))
            }
            ("X", _) => {
                (TrackKey::Work(event.track), Some(Bar { label: self.label(event, report), ..bar }))
            }
            _ => return,
        };
        let (is_counter, key) = (matches!(key, TrackKey::Counter(_)), (file, event.process, key));
        // A trace of every device thread would leave no room for the queues.
        let is_crowded = self.tracks.len() >= MOST_TRACKS && about.name.contains(" team ");
        if !self.tracks.contains_key(&key) && (is_crowded || event.category == "device-runtime") {
            return;
        }
        let track = self.tracks.entry(key).or_default();
        match bar {
            Some(bar) => self.bars += usize::from(track.push(bar, self.resolution, is_counter)),
            None => track.name = about.name.to_string(),
        }
        while self.bars > MOST_BARS.max(4 * self.tracks.len()) && self.resolution.is_finite() {
            self.coarsen();
        }
    }

    fn label(&mut self, event: &Event<'_>, report: &Report) -> usize {
        let about = &event.arguments;
        let key = format!(
            "{} {}:{} {} {}",
            event.name, about.file, about.line, about.teams, about.threads
        );
        *self.label_numbers.entry(key).or_insert_with(|| {
            let is_advised = report.advice.iter().filter(|it| is_about_copies(it)).any(|it| {
                it.place.line == Some(about.line)
                    && it.place.file.as_deref() == Some(&about.file)
                    && it.expression.as_deref() == Some(&about.variable)
            });
            self.labels.push(json!({
                "name": event.name,
                "kind": if event.category == "copy" { about.direction } else { event.category },
                "place": (about.line > 0).then(|| format!("{}:{}", file_name(&about.file), about.line)),
                "grid": (about.teams > 0).then(|| format!("{} x {}", about.teams, about.threads)),
                "advised": is_advised,
            }));
            self.labels.len() - 1
        })
    }

    fn coarsen(&mut self) {
        self.resolution = (self.resolution * 2.0).max(0.1);
        self.bars = 0;
        for ((.., key), track) in &mut self.tracks {
            for bar in std::mem::take(&mut track.bars) {
                self.bars += usize::from(track.push(
                    bar,
                    self.resolution,
                    matches!(key, TrackKey::Counter(_)),
                ));
            }
        }
    }

    pub fn is_empty(&self) -> bool {
        self.bars == 0
    }

    /// Each bar is its start and length in nanoseconds, then its label, bytes and count.
    pub fn to_json(&self) -> Value {
        let nanoseconds = |microseconds: f64| (microseconds * 1e3).round() as u64;
        let numbers = |it: &Bar| {
            [
                nanoseconds(it.start),
                nanoseconds(it.end - it.start),
                it.label as u64,
                it.bytes,
                it.count,
            ]
        };
        let tracks = self.tracks.iter().filter(|(_, track)| !track.bars.is_empty());
        let tracks = tracks.map(|((file, process, key), track)| {
            json!({
                "process": self.processes.get(&(*file, *process)).filter(|_| self.processes.len() > 1),
                "name": if let TrackKey::Counter(name) = key { name } else { &track.name },
                "isCounter": matches!(key, TrackKey::Counter(_)),
                "bars": Vec::from_iter(track.bars.iter().map(numbers)),
            })
        });
        json!({ "labels": self.labels, "tracks": Vec::from_iter(tracks) })
    }
}

impl Track {
    /// Adds `bar`, and tells whether that made a new one.
    fn push(&mut self, bar: Bar, resolution: f64, is_counter: bool) -> bool {
        let Some(last) =
            self.bars.last_mut().filter(|last| (bar.end - last.start).abs() < resolution)
        else {
            self.bars.push(bar);
            return true;
        };
        if is_counter {
            (last.bytes, last.count) = (bar.bytes, last.count.max(bar.count));
        } else {
            (last.bytes, last.count) =
                (last.bytes.saturating_add(bar.bytes), last.count + bar.count);
        }
        if bar.longest > last.longest {
            (last.label, last.longest) = (bar.label, bar.longest);
        }
        last.end = last.end.max(bar.end);
        false
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_same_line_of_two_files_has_two_labels() {
        let (mut chart, mut event) = (Chart::default(), Event::default());
        (event.phase, event.arguments.line) = ("X", 12);
        for file in ["a.c", "b.c"] {
            event.arguments.file = file.into();
            chart.add(0, 0.0, &event, &Report::default());
        }
        assert_eq!(
            Vec::from_iter(chart.labels.iter().map(|it| &it["place"])),
            ["a.c:12", "b.c:12"]
        );
    }

    #[test]
    fn a_long_run_loses_detail_but_no_event() {
        const EVENTS: u64 = MOST_BARS as u64 + 1000;
        let (mut chart, mut event, report) =
            (Chart::default(), Event::default(), Report::default());
        (event.phase, event.duration, event.arguments.bytes) = ("X", 0.5, 3);
        (0..EVENTS).for_each(|number| chart.add(0, number as f64, &event, &report));
        let bars = &chart.tracks.values().next().unwrap().bars;
        assert!((MOST_BARS / 4..=MOST_BARS).contains(&bars.len()));
        let total = |get: fn(&Bar) -> u64| bars.iter().map(get).sum::<u64>();
        assert_eq!((total(|it| it.count), total(|it| it.bytes)), (EVENTS, 3 * EVENTS));
    }
}
