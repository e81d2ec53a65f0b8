//! What to record, and where.

use std::ops::RangeInclusive;
use std::path::{Path, PathBuf};

use ferry_runtime::mapping::SourceLocation;
use ferry_runtime::plugin::DeviceAddr;
use ferry_settings::{ByteSize, Setting, expand_home, parse, read, read_path, read_text, reject};
use ferry_symbols::CallStack;

/// Names a file that gets an entry for each record, through which `ferry record` learns of them.
#[doc(hidden)]
pub const JOURNAL_VARIABLE: &str = "FERRY_RECORD_JOURNAL";

/// What [`start_recording`](crate::start_recording) records. The default is the first launch of
/// each kernel with each grid, into the working directory.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct RecordOptions {
    /// Where records go. `%r`, `%p` and `%h` are expanded, and each MPI rank gets its own.
    pub directory: PathBuf,
    /// The index, within its plugin, of the one device to record.
    pub device: usize,
    /// The most memory that the program can have on that device at once.
    pub arena_bytes: usize,
    /// Whether to save memory after the kernel too, which verification needs.
    pub save_output: bool,
    /// Where to list the records when the process ends.
    pub report: Option<ReportTarget>,
    /// Parts of the names of kernels to record.
    pub kernels: Vec<String>,
    /// Lines of further kernels to record. With neither these nor names, all are.
    pub lines: Vec<Line>,
    /// Which of their launches.
    pub launches: Launches,
    /// Where the arena should be, if not where LLVM puts it.
    pub(crate) base: Option<DeviceAddr>,
    pub(crate) journal: Option<PathBuf>,
}

/// Where the report goes.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum ReportTarget {
    /// To the program's standard output.
    Stdout,
    /// To this file in the records' directory.
    File(PathBuf),
}

impl Default for RecordOptions {
    fn default() -> Self {
        Self {
            directory: ".".into(),
            device: 0,
            arena_bytes: 8 << 30,
            save_output: true,
            report: None,
            kernels: Vec::new(),
            lines: Vec::new(),
            launches: Launches::First,
            base: None,
            journal: None,
        }
    }
}

impl RecordOptions {
    /// What the environment asks for; `None` unless `LIBOMPTARGET_RECORD` is on.
    pub fn from_environment() -> Option<Self> {
        if !read("LIBOMPTARGET_RECORD")? {
            return None;
        }
        let default = Self::default();
        let report_file = read_path("LIBOMPTARGET_RECORD_REPORT_FILENAME")
            .or_else(|| read_path("LIBOMPTARGET_RECORD_REPORT_FILE"));
        let prints_report = read("LIBOMPTARGET_RECORD_REPORT").unwrap_or(false);
        Some(Self {
            directory: read_path("LIBOMPTARGET_RECORD_DIR").unwrap_or(default.directory),
            device: read("LIBOMPTARGET_RECORD_DEVICE").unwrap_or(default.device),
            arena_bytes: read("LIBOMPTARGET_RECORD_MEMSIZE")
                .map_or(default.arena_bytes, |ArenaSize(bytes)| bytes),
            save_output: read("LIBOMPTARGET_RECORD_OUTPUT").unwrap_or(default.save_output),
            report: report_file
                .map(ReportTarget::File)
                .or(prints_report.then_some(ReportTarget::Stdout)),
            kernels: list(&read_text("FERRY_RECORD_KERNEL").unwrap_or_default())
                .map(String::from)
                .collect(),
            lines: read_lines("FERRY_RECORD_LINE"),
            launches: read("FERRY_RECORD_LAUNCH").unwrap_or(default.launches),
            base: None,
            journal: read_path(JOURNAL_VARIABLE),
        })
    }

    /// Whether the kernel called `name`, of the directive at `location`, is to be recorded.
    pub(super) fn selects(&self, name: &str, location: &SourceLocation) -> bool {
        (self.kernels.is_empty() && self.lines.is_empty())
            || self.kernels.iter().any(|part| names(part, name))
            || self.lines.iter().any(|line| line.holds(name, location))
    }

    /// Whether this thread has come to its launch through a call on one of the lines.
    pub(super) fn selects_caller(&self) -> bool {
        if self.lines.is_empty() {
            return false;
        }
        let frames = CallStack::capture().own_frames();
        let mut calls = frames.iter().skip(1).filter_map(|it| it.path.as_deref().zip(it.line));
        calls
            .any(|(path, number)| self.lines.iter().any(|it| it.number == number && it.is_in(path)))
    }
}

/// Whether `part` is part of `kernel`. `main_l1` does not name `main_l12`.
fn names(part: &str, kernel: &str) -> bool {
    let ends_in_line = line_in_name(part).is_some();
    let goes_on = |at: usize| kernel[at + part.len()..].starts_with(|c: char| c.is_ascii_digit());
    kernel.match_indices(part).any(|(at, _)| !(ends_in_line && goes_on(at)))
}

/// The line that clang and flang put in a kernel's name, as in `…_main_l12` or `…_main_l12_1`.
fn line_in_name(kernel: &str) -> Option<u32> {
    kernel.rsplit_once("_l")?.1.split(['_', '.']).next()?.parse().ok()
}

fn list(text: &str) -> impl Iterator<Item = &str> {
    text.split(',').map(str::trim).filter(|item| !item.is_empty())
}

/// File names keep their case, so this is no [`Setting`].
fn read_lines(name: &str) -> Vec<Line> {
    let text = read_text(name).unwrap_or_default();
    list(&text).map(Line::parse).collect::<Option<_>>().unwrap_or_else(|| {
        reject(name, &text, "lines such as solver.c:42 or 42, separated by commas");
        Vec::new()
    })
}

struct ArenaSize(usize);

impl Setting for ArenaSize {
    fn forms() -> String {
        "a positive number of bytes such as 1073741824, 0x40000000 or 64G".to_owned()
    }

    fn parse(text: &str) -> Option<Self> {
        ByteSize::parse(text)?.0.try_into().ok().filter(|&bytes| bytes > 0).map(Self)
    }
}

/// The line of a `target` directive, or of a call that leads to one.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Line {
    /// The end of its file's path. Without debug information, any file matches.
    pub file: Option<PathBuf>,
    /// The line, from 1.
    pub number: u32,
}

impl Line {
    /// Reads `42`, `solver.c:42`, or `solver.c:42:1` as messages have it.
    pub fn parse(text: &str) -> Option<Self> {
        let split = |text| -> Option<(&str, u32)> {
            let (before, number) = str::rsplit_once(text, ':').unwrap_or(("", text));
            Some((before, parse(number).filter(|&number| number > 0)?))
        };
        let (file, number) = split(text)?;
        let (file, number) = split(file).unwrap_or((file, number));
        let file = file.trim();
        let file = Path::new(file).strip_prefix(".").unwrap_or(Path::new(file));
        Some(Self { file: (file != Path::new("")).then(|| expand_home(file.into())), number })
    }

    fn holds(&self, kernel: &str, location: &SourceLocation) -> bool {
        (location.line == self.number || line_in_name(kernel) == Some(self.number))
            && (!location.is_known() || self.is_in(Path::new(location.file)))
    }

    fn is_in(&self, compiled: &Path) -> bool {
        let compiled = compiled.strip_prefix(".").unwrap_or(compiled);
        self.file.as_ref().is_none_or(|file| compiled.ends_with(file) || file.ends_with(compiled))
    }
}

/// Which launches of a kernel to record.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Launches {
    /// The first with each grid.
    First,
    /// The last with each grid. Each is saved over the one before, so a crash leaves its own.
    Last,
    /// Those with these numbers. Each kernel's launches are counted from 1.
    Numbered(Vec<RangeInclusive<u64>>),
}

impl Setting for Launches {
    fn forms() -> String {
        "first, last, all, or launch numbers from 1, such as 3 or 1,10-12".to_owned()
    }

    fn parse(text: &str) -> Option<Self> {
        let range = |item: &str| {
            let (first, last) = item.split_once('-').unwrap_or((item, item));
            Some(parse(first)?..=parse(last)?).filter(|it| *it.start() > 0 && !it.is_empty())
        };
        match text {
            "first" => Some(Self::First),
            "last" => Some(Self::Last),
            "all" => Some(Self::Numbered(vec![1..=u64::MAX])),
            _ => text.split(',').map(range).collect::<Option<_>>().map(Self::Numbered),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const KERNEL: &str = "__omp_offloading_10_2f_solve_l12";

    #[test]
    fn a_name_is_matched_in_part_but_its_line_whole() {
        for (part, expected) in [("solve", true), ("solve_l12", true), ("solve_l1", false)] {
            assert_eq!(names(part, KERNEL), expected, "{part}");
        }
    }

    #[test]
    fn lines_match_with_or_without_debug_information() {
        let known = SourceLocation::parse(";./src/solver.c;solve;12;1;;").unwrap();
        let cases = [
            ("12", true, true),
            (" solver.c : 12", true, true),
            ("./src/solver.c:12:1", true, true),
            ("/work/src/solver.c:12", true, true),
            ("ver.c:12", false, true),
            ("solver.c:1", false, false),
        ];
        for (text, with, without) in cases {
            let line = Line::parse(text).unwrap();
            let found = [&known, SourceLocation::UNKNOWN].map(|at| line.holds(KERNEL, at));
            assert_eq!(found, [with, without], "{text}");
        }
        for text in ["", "solver.c", "solver.c:0", "solver.c:-1"] {
            assert_eq!(Line::parse(text), None, "{text}");
        }
    }

    #[test]
    fn launches_are_read_as_people_type_them() {
        assert_eq!(parse(" LAST\r"), Some(Launches::Last));
        assert_eq!(parse("3, 0x10 - 20"), Some(Launches::Numbered(vec![3..=3, 16..=20])));
        for text in ["0", "5-3", "-1", "1,", "x"] {
            assert_eq!(parse::<Launches>(text), None, "{text}");
        }
    }
}
