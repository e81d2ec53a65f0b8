//! Names for files and folders that keep the processes of one job apart.
//!
//! In a name, `%r` is the rank (0 outside a job), `%p` the process id, `%h` the host and `%%` a
//! percent sign. Any other `%` stands for itself.

use std::ffi::{OsStr, OsString};
use std::os::unix::ffi::{OsStrExt, OsStringExt};
use std::path::{Path, PathBuf};

use crate::{parse, read_text};

/// Each launcher's variables for the rank and the number of ranks. MPI's come first, because an
/// `mpirun` inside a Slurm job inherits Slurm's.
const LAUNCHERS: [(&str, &[&str]); 7] = [
    ("OMPI_COMM_WORLD_RANK", &["OMPI_COMM_WORLD_SIZE"]),
    ("MV2_COMM_WORLD_RANK", &["MV2_COMM_WORLD_SIZE"]),
    ("PMI_RANK", &["PMI_SIZE"]),
    ("PALS_RANKID", &[]),
    ("PMIX_RANK", &["SLURM_STEP_NUM_TASKS"]),
    ("FLUX_TASK_RANK", &["FLUX_JOB_SIZE"]),
    ("SLURM_PROCID", &["SLURM_STEP_NUM_TASKS", "SLURM_NTASKS"]),
];

/// Which process of which job this is.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Process {
    /// Its rank, if a launcher started it as one of several.
    pub rank: Option<u32>,
    /// Its process id.
    pub id: u32,
    /// The name of its host.
    pub host: String,
}

impl Process {
    /// The calling process.
    pub fn current() -> Self {
        let number = |name: &&str| parse::<u32>(&read_text(name)?);
        let place =
            |(rank, sizes): &(&str, &[&str])| Some((number(rank)?, sizes.iter().find_map(number)));
        let rank = LAUNCHERS.iter().find_map(place).filter(|&place| place != (0, Some(1)));
        Self { rank: rank.map(|(rank, _)| rank), id: std::process::id(), host: host_name() }
    }

    /// This process's file. If `pattern` has neither `%r` nor `%p`, rank 3's `out.json` is
    /// `out.rank3.json`.
    pub fn file(&self, pattern: &Path) -> PathBuf {
        let (path, rank) = self.expand(pattern);
        let Some((rank, stem)) = rank.zip(path.file_stem()).filter(|_| !is_stream(&path)) else {
            return path;
        };
        let mut name = stem.to_owned();
        name.push(format!(".rank{rank}"));
        if let Some(extension) = path.extension() {
            name.extend([OsStr::new("."), extension]);
        }
        path.with_file_name(name)
    }

    /// This process's folder. If `pattern` has neither `%r` nor `%p`, rank 3's `out` is `out/rank3`.
    pub fn folder(&self, pattern: &Path) -> PathBuf {
        match self.expand(pattern) {
            (path, Some(rank)) => path.join(format!("rank{rank}")),
            (path, None) => path,
        }
    }

    /// The path, and the rank if that is still needed to tell it from those of other ranks.
    fn expand(&self, pattern: &Path) -> (PathBuf, Option<u32>) {
        let (mut rest, mut path) = (pattern.as_os_str().as_bytes(), Vec::new());
        let mut missing = self.rank;
        while let [first, after @ ..] = rest {
            let value = match (first, after.first()) {
                (b'%', Some(b'r')) => self.rank.unwrap_or(0).to_string(),
                (b'%', Some(b'p')) => self.id.to_string(),
                (b'%', Some(b'h')) => self.host.clone(),
                (b'%', Some(b'%')) => "%".to_owned(),
                _ => {
                    path.push(*first);
                    rest = after;
                    continue;
                }
            };
            missing = missing.filter(|_| !b"rp".contains(&after[0]));
            path.extend(value.bytes());
            rest = &after[1..];
        }
        (OsString::from_vec(path).into(), missing)
    }

    /// The pattern in which every `%` of `path` stands for itself.
    pub fn escape(path: &Path) -> PathBuf {
        let pieces: Vec<&[u8]> = path.as_os_str().as_bytes().split(|&byte| byte == b'%').collect();
        OsString::from_vec(pieces.join(&b"%%"[..])).into()
    }
}

/// Whether `path` is a pipe, a device or an open descriptor, which the ranks are meant to share.
fn is_stream(path: &Path) -> bool {
    const DESCRIPTORS: [&str; 4] = ["/dev/stdout", "/dev/stderr", "/dev/fd", "/proc/self/fd"];
    DESCRIPTORS.iter().any(|prefix| path.starts_with(prefix))
        || path.metadata().is_ok_and(|it| !it.is_file())
}

fn host_name() -> String {
    let mut name = [0u8; 256];
    // SAFETY: the buffer is writable for its length. After a failure it is still empty.
    unsafe { libc::gethostname(name.as_mut_ptr().cast(), name.len()) };
    let name = name.split(|&byte| byte == 0).next().unwrap_or_default();
    String::from_utf8_lossy(name).replace('/', "_")
}

#[cfg(test)]
mod tests {
    use super::*;

    fn process(rank: Option<u32>) -> Process {
        Process { rank, id: 42, host: "node7".to_owned() }
    }

    #[test]
    fn ranks_never_share_a_file() {
        let names = [
            ("out.json", "out.json", "out.rank3.json"),
            ("a.b/out", "a.b/out", "a.b/out.rank3"),
            ("%h/out.json", "node7/out.json", "node7/out.rank3.json"),
            ("out-%r.json", "out-0.json", "out-3.json"),
            ("%p/%h", "42/node7", "42/node7"),
            ("100%%r%x%", "100%r%x%", "100%r%x%.rank3"),
            ("/dev/stderr", "/dev/stderr", "/dev/stderr"),
            ("/dev/null", "/dev/null", "/dev/null"),
            ("/dev/shm/out.json", "/dev/shm/out.json", "/dev/shm/out.rank3.json"),
        ];
        for (pattern, alone, ranked) in names {
            assert_eq!(process(None).file(Path::new(pattern)), Path::new(alone));
            assert_eq!(process(Some(3)).file(Path::new(pattern)), Path::new(ranked));
        }
    }

    #[test]
    fn ranks_never_share_a_folder() {
        assert_eq!(process(None).folder(Path::new("out")), Path::new("out"));
        assert_eq!(process(Some(3)).folder(Path::new("out")), Path::new("out/rank3"));
        assert_eq!(process(Some(3)).folder(Path::new("out%r")), Path::new("out3"));
    }

    #[test]
    fn an_escaped_path_stands_for_itself() {
        let path = Path::new("%r/50%%/%p%");
        assert_eq!(process(None).file(&Process::escape(path)), path);
    }
}
