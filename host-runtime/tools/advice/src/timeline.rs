//! The file that `LIBOMPTARGET_PROFILE` names: a head, then one event on each line.

use std::fs::File;
use std::io::{BufRead, BufReader, Read};
use std::path::{Path, PathBuf};
use std::{iter, panic, thread};

use serde::Deserialize;

use crate::{Error, Event, Process, reformatted};

pub(crate) const FORMAT: u32 = 1;
/// No event is nearly this long, even with the spaces that follow the last one after a crash.
const LONGEST_LINE: u64 = 16 << 20;
/// Parsing is most of the work, so each of a few threads takes about this much at a time.
const PIECE_BYTES: u64 = 128 << 10;
const MOST_THREADS: usize = 8;

/// A timeline that is open for reading.
pub struct Timeline {
    path: PathBuf,
    reader: BufReader<File>,
    /// When its times count from, in microseconds since 1970.
    pub beginning: u64,
}

impl Timeline {
    /// Opens the file and reads its head.
    pub fn open(path: &Path) -> Result<Self, Error> {
        let open = || File::open(path).map_err(Error::reading(path));
        Self::read_head(path, open()?).or_else(|error| match error {
            Error::Foreign(_) => Self::read_head(path, reformatted::restore(path, open()?)?),
            _ => Err(error),
        })
    }

    fn read_head(path: &Path, file: File) -> Result<Self, Error> {
        #[derive(Deserialize)]
        #[serde(rename_all = "camelCase")]
        struct Head {
            ferry_timeline: u32,
            #[serde(default)]
            beginning_of_time: u64,
        }

        let reader = BufReader::new(file);
        let (mut timeline, mut head) =
            (Self { path: path.into(), reader, beginning: 0 }, Vec::new());
        timeline.read_lines(0, &mut head)?;
        head.extend(b"]}");
        let head = head.strip_prefix("\u{feff}".as_bytes()).unwrap_or(&head);
        match serde_json::from_slice(head) {
            Ok(Head { ferry_timeline: FORMAT, beginning_of_time }) => {
                Ok(Self { beginning: beginning_of_time, ..timeline })
            }
            Ok(_) => Err(Error::Newer(path.into())),
            Err(_) => Err(Error::Foreign(path.into())),
        }
    }

    /// The `beginning` of the earliest of the timelines at `paths`, or 0 if there is none.
    pub fn earliest_beginning(paths: &[PathBuf]) -> Result<u64, Error> {
        let beginnings = paths.iter().map(|path| Ok(Self::open(path)?.beginning));
        Ok(beginnings.collect::<Result<Vec<_>, _>>()?.into_iter().min().unwrap_or(0))
    }

    /// The process that wrote it; the first, if it has several.
    pub fn first_process(mut self) -> Result<Process, Error> {
        let mut line = Vec::new();
        self.read_lines(0, &mut line)?;
        let process = parse(&line).next().flatten().map(|(event, _)| event.arguments.process());
        process.ok_or(Error::Foreign(self.path))
    }

    /// Calls `visit` for each event, and returns how many were damaged and left out.
    pub fn read(self, mut visit: impl FnMut(&Event<'_>)) -> Result<u64, Error> {
        self.read_with_text(|event, _| {
            visit(event);
            Ok(())
        })
    }

    pub(crate) fn read_with_text(
        mut self,
        mut visit: impl FnMut(&Event<'_>, &str) -> Result<(), Error>,
    ) -> Result<u64, Error> {
        let threads = thread::available_parallelism().map_or(1, usize::from).min(MOST_THREADS);
        let (mut pieces, mut damaged) = (vec![Vec::new(); threads], 0);
        loop {
            pieces.iter_mut().try_for_each(|piece| self.read_lines(PIECE_BYTES, piece))?;
            if pieces[0].is_empty() {
                return Ok(damaged);
            }
            parse_together(&pieces, |line| match line {
                Some((event, text)) => visit(event, text),
                None => {
                    damaged += 1;
                    Ok(())
                }
            })?;
        }
    }

    /// Makes `piece` the next `bytes`, and the rest of the line that follows them.
    fn read_lines(&mut self, bytes: u64, piece: &mut Vec<u8>) -> Result<(), Error> {
        piece.clear();
        let (reader, failed) = (&mut self.reader, Error::reading(&self.path));
        reader.take(bytes).read_to_end(piece).map_err(&failed)?;
        match reader.take(LONGEST_LINE).read_until(b'\n', piece).map_err(&failed)? as u64 {
            LONGEST_LINE => Err(Error::Foreign(self.path.clone())),
            _ => Ok(()),
        }
    }
}

/// An event and its text, unless it is damaged.
type Line<'a> = Option<(Event<'a>, &'a str)>;

fn parse(mut piece: &[u8]) -> impl Iterator<Item = Line<'_>> {
    let lines = iter::from_fn(move || {
        let start = piece;
        let length = piece.skip_until(b'\n').ok().filter(|&length| length > 0)?;
        let line = start[..length].trim_ascii();
        Some(line.strip_suffix(b",").unwrap_or(line))
    });
    lines.filter(|line| !matches!(*line, b"" | b"]}")).map(|line| {
        let text = str::from_utf8(line).ok()?;
        Some((serde_json::from_str(text).ok()?, text))
    })
}

/// Shows `visit` the lines of all `pieces` in order, while other threads parse the later ones.
fn parse_together(
    pieces: &[Vec<u8>],
    mut visit: impl FnMut(&Line<'_>) -> Result<(), Error>,
) -> Result<(), Error> {
    thread::scope(|scope| {
        let mut helpers = Vec::new();
        for (index, piece) in pieces.iter().enumerate() {
            let work = || Vec::from_iter(parse(piece));
            let is_shared_out = index > 0 && !piece.is_empty();
            let helper =
                is_shared_out.then(|| thread::Builder::new().spawn_scoped(scope, work).ok());
            helpers.push(helper.flatten());
        }
        iter::zip(pieces, helpers).try_for_each(|(piece, helper)| match helper {
            Some(helper) => {
                let lines = helper.join().unwrap_or_else(|cause| panic::resume_unwind(cause));
                lines.iter().try_for_each(&mut visit)
            }
            None => parse(piece).try_for_each(|line| visit(&line)),
        })
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn events_keep_their_order_and_damaged_ones_are_counted() {
        const EVENTS: u64 = 3000;
        let event = |number: u64| match number {
            700 | 2900 => ",\r\n{\"pid\":1,\"na   ".to_owned(),
            _ => format!(",\r\n{{\"pid\":{number},\"name\":\"{:200}\"}}", ""),
        };
        let events = String::from_iter((1..EVENTS).map(event));
        let file = tempfile::NamedTempFile::new().unwrap();
        let text =
            format!("{{\"ferryTimeline\":1,\"traceEvents\":[\n{{\"pid\":0}}{events}   \n]}}\n   ");
        std::fs::write(&file, text).unwrap();

        let mut seen = Vec::new();
        let damaged = Timeline::open(file.path()).unwrap().read(|event| seen.push(event.process));
        assert_eq!(damaged.unwrap(), 2);
        assert_eq!(seen, Vec::from_iter((0..EVENTS).filter(|it| ![700, 2900].contains(it))));
    }
}
