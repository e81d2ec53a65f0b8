//! The file that `LIBOMPTARGET_PROFILE` names: a head, then one event on each line.

use std::borrow::Cow;
use std::fs::File;
use std::io::{BufRead, BufReader, Read};
use std::path::{Path, PathBuf};

use serde::Deserialize;

use crate::Error;

pub(crate) const FORMAT: u32 = 1;
/// No event is nearly this long, even with the spaces that follow the last one after a crash.
const LONGEST_LINE: u64 = 16 << 20;

/// A timeline that is open for reading.
pub struct Timeline {
    path: PathBuf,
    reader: BufReader<File>,
    line: Vec<u8>,
    /// When its times count from, in microseconds since 1970.
    pub beginning: u64,
}

/// One event. Fields that it lacks are empty.
#[derive(Debug, Default, Deserialize)]
#[serde(default)]
#[non_exhaustive]
pub struct Event<'a> {
    /// `X` if it lasts, `i` for a moment, `C` for a counter, `M` for a name.
    #[serde(rename = "ph")]
    pub phase: &'a str,
    /// Such as `kernel` or `copy`.
    #[serde(rename = "cat")]
    pub category: &'a str,
    /// What it is called.
    #[serde(borrow)]
    pub name: Cow<'a, str>,
    /// Tells its process from the others in the file.
    #[serde(rename = "pid")]
    pub process: u64,
    /// Tells its track from the others of the process.
    #[serde(rename = "tid")]
    pub track: u64,
    /// When it began, in microseconds.
    #[serde(rename = "ts")]
    pub start: f64,
    /// How long it lasted, in microseconds.
    #[serde(rename = "dur")]
    pub duration: f64,
    /// Its details.
    #[serde(borrow, rename = "args")]
    pub arguments: Arguments<'a>,
}

/// The details of an event.
#[derive(Debug, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
#[non_exhaustive]
pub struct Arguments<'a> {
    /// The name that a track, process or device gets.
    #[serde(borrow)]
    pub name: Cow<'a, str>,
    /// The device's number.
    pub device: u32,
    /// The directive's file.
    #[serde(borrow)]
    pub file: Cow<'a, str>,
    /// Its line.
    pub line: u32,
    /// Its function.
    #[serde(borrow)]
    pub function: Cow<'a, str>,
    /// What is copied, as its clause has it.
    #[serde(borrow)]
    pub variable: Cow<'a, str>,
    /// Such as `to-device`.
    pub direction: &'a str,
    /// The size of a copy, or the value of a counter.
    pub bytes: u64,
    /// A kernel's teams.
    pub teams: u64,
    /// The threads in each.
    pub threads: u64,
    #[serde(borrow)]
    pub(crate) declared: Cow<'a, str>,
    pub(crate) construct: &'a str,
    pub(crate) purpose: &'a str,
    pub(crate) plugin: &'a str,
    pub(crate) address: u64,
    pub(crate) host: Host,
    pub(crate) source: u64,
    pub(crate) source_device: u32,
    pub(crate) sample: Option<u64>,
    pub(crate) before: Option<u64>,
    pub(crate) hash: Option<u64>,
    pub(crate) uses: Vec<u64>,
    pub(crate) ns: u64,
    pub(crate) deleted: u8,
    #[serde(borrow)]
    pub(crate) program: Cow<'a, str>,
    #[serde(borrow)]
    pub(crate) host_name: Cow<'a, str>,
    pub(crate) rank: Option<u32>,
    pub(crate) id: u32,
    pub(crate) evidence: bool,
    pub(crate) failed: bool,
}

/// An address in the profiled program.
#[derive(Clone, Copy, Debug, Default, Deserialize, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(crate) struct Host(pub u64);

impl Event<'_> {
    pub(crate) fn nanoseconds(&self) -> u64 {
        (self.duration * 1e3).round() as u64
    }
}

impl Timeline {
    /// Opens the file and reads its head.
    pub fn open(path: &Path) -> Result<Self, Error> {
        #[derive(Deserialize)]
        #[serde(rename_all = "camelCase")]
        struct Head {
            ferry_timeline: u32,
            #[serde(default)]
            beginning_of_time: u64,
        }

        let reader =
            BufReader::with_capacity(1 << 16, File::open(path).map_err(Error::reading(path))?);
        let mut timeline = Self { path: path.into(), reader, line: Vec::new(), beginning: 0 };
        let head = [timeline.next_line()?.unwrap_or_default(), b"]}"].concat();
        let head = head.strip_prefix("\u{feff}".as_bytes()).unwrap_or(&head);
        match serde_json::from_slice(head) {
            Ok(Head { ferry_timeline: FORMAT, beginning_of_time }) => {
                Ok(Self { beginning: beginning_of_time, ..timeline })
            }
            Ok(_) => Err(Error::Newer(path.into())),
            Err(_) => Err(Error::Foreign(path.into())),
        }
    }

    /// The process that wrote it; the first, if it has several.
    pub fn first_process(mut self) -> Result<crate::Process, Error> {
        let event: Option<Event<'_>> =
            self.next_line()?.and_then(|it| serde_json::from_slice(it).ok());
        let process = event.map(|event| crate::totals::describe(&event.arguments));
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
        let mut damaged = 0;
        while let Some(line) = self.next_line()? {
            let text = str::from_utf8(line).unwrap_or("?");
            match serde_json::from_str(text) {
                Ok(event) => visit(&event, text)?,
                Err(_) => damaged += u64::from(!["", "]}"].contains(&text)),
            }
        }
        Ok(damaged)
    }

    /// Without its spaces or its comma.
    fn next_line(&mut self) -> Result<Option<&[u8]>, Error> {
        self.line.clear();
        let read = (&mut self.reader).take(LONGEST_LINE).read_until(b'\n', &mut self.line);
        match read.map_err(Error::reading(&self.path))? as u64 {
            0 => Ok(None),
            LONGEST_LINE => Err(Error::Foreign(self.path.clone())),
            _ => Ok(Some(self.line.trim_ascii()).map(|it| it.strip_suffix(b",").unwrap_or(it))),
        }
    }
}
