//! Several timelines as one.

use std::io::Write;
use std::path::PathBuf;

use rustc_hash::{FxHashMap, FxHashSet};

use crate::timeline::FORMAT;
use crate::{Error, Timeline};

/// Writes one timeline with the events of all `paths`, lined up by their hosts' clocks. Processes of
/// different hosts that had the same id are told apart.
pub fn join(paths: &[PathBuf], output: &mut impl Write) -> Result<(), Error> {
    let beginning = Timeline::earliest_beginning(paths)?;
    write!(
        output,
        "{{\"ferryTimeline\":{FORMAT},\"beginningOfTime\":{beginning},\
         \"displayTimeUnit\":\"ns\",\"traceEvents\":["
    )
    .map_err(Error::Write)?;

    let (mut taken, mut separator) = (FxHashSet::default(), "");
    for path in paths {
        let timeline = Timeline::open(path)?;
        let delay = timeline.beginning.saturating_sub(beginning) as f64;
        let mut ids = FxHashMap::default();
        timeline.read_with_text(|event, text| {
            let is_free = |id: &u64| taken.insert(*id);
            let free = || (0..).map(|step| event.process.wrapping_add(step)).find(is_free);
            let id = ids.entry(event.process).or_insert_with(free).unwrap_or_default();
            // A key with its quotes cannot occur inside a string, where quotes are escaped.
            let Some((head, rest)) = around_number(text, "\"pid\":") else { return Ok(()) };
            let Some((middle, tail)) = around_number(rest, "\"ts\":") else { return Ok(()) };
            let (start, separator) = (event.start + delay, std::mem::replace(&mut separator, ","));
            write!(output, "{separator}\n{head}{id}{middle}{start:.3}{tail}").map_err(Error::Write)
        })?;
    }
    output.write_all(b"\n]}\n").map_err(Error::Write)
}

/// The text up to the end of `key`, and the text after the number that follows it.
fn around_number<'a>(text: &'a str, key: &str) -> Option<(&'a str, &'a str)> {
    let (before, after) = text.split_at(text.find(key)? + key.len());
    Some((before, &after[after.find([',', '}'])?..]))
}
