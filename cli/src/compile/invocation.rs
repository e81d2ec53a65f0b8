//! What a compiler command line asks for, as far as offloading cares.

use std::ffi::{OsStr, OsString};
use std::fs::File;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};
use std::{env, io};

use anyhow::Result;

use super::pipeline::Level;
use super::runtime_options::RuntimeOptions;
use super::targets::Targets;

/// Options whose value is the next word, which is therefore no input file.
const TAKE_A_VALUE: &str = "-o -x -B -D -F -I -J -T -U -e -u -z -MF -MJ -MQ -MT -arch -dumpdir \
    -idirafter -imacros -include -include-pch -iprefix -iquote -isysroot -isystem -isystem-after \
    -ivfsoverlay -iwithprefix -iwithprefixbefore -iwithsysroot -mllvm -mmlir -module-dir -rpath \
    -resource-dir -target -fintrinsic-modules-path -working-directory --config --output --param \
    --serialize-diagnostics --sysroot";

/// Options that stop the driver before the link.
const STOP_EARLY: &str = "-c -S -fsyntax-only --analyze --assemble --compile \
    --precompile --preprocess --offload-device-only";

/// A command line, with our own options taken out of it.
#[derive(Debug, Default)]
pub struct Invocation {
    /// The words for the driver, in their order.
    pub passed_on: Vec<OsString>,
    pub targets: Targets,
    /// Whether the user chose by triple, which other flags of theirs may rely on.
    pub names_triples: bool,
    pub runtime_options: RuntimeOptions,
    /// Whether to embed native code in place of bitcode.
    pub aot: bool,
    pub level: Level,
    pub links: bool,
    pub only_preprocesses: bool,
    /// Whether the driver is only to print its jobs.
    pub dry_run: bool,
    pub links_statically: bool,
    pub records_command_line: bool,
    openmp_disabled: bool,
    /// Sources, objects and archives named by path.
    files: Vec<PathBuf>,
    /// The place of the input `-` in `passed_on`.
    stdin: Option<usize>,
    library_folders: Vec<PathBuf>,
    libraries: Vec<OsString>,
}

impl Invocation {
    pub fn parse(arguments: Vec<OsString>) -> Result<Self> {
        let mut invocation = Self { links: true, ..Self::default() };
        let mut words = arguments.into_iter();
        while let Some(word) = words.next() {
            let text = word.to_string_lossy().into_owned();
            let takes_value = listed(TAKE_A_VALUE, &text)
                || listed("-L -l --offload-arch", &text)
                || text.starts_with("-X");
            let value = takes_value.then(|| words.next()).flatten();
            let value_text = value.as_deref().map(OsStr::to_string_lossy);
            if !invocation.take_own(&text, value_text.as_deref())? {
                invocation.note(&word, value.as_deref());
                invocation.passed_on.extend([word].into_iter().chain(value));
            }
        }
        Ok(invocation)
    }

    /// Takes an option that we restate in the form that the driver needs.
    fn take_own(&mut self, option: &str, value: Option<&str>) -> Result<bool> {
        let (name, joined) = option.split_once('=').unwrap_or((option, ""));
        let nested_gpu = value.and_then(|value| {
            value.strip_prefix("-march=").or_else(|| value.strip_prefix("--offload-arch="))
        });
        match (name, nested_gpu) {
            ("--offload-arch", _) => self.targets.add_gpus(value.unwrap_or(joined))?,
            ("--aot", _) if joined.is_empty() => self.aot = true,
            ("--no-offload-arch", _) => self.targets.remove_gpus(joined),
            ("-fopenmp-targets" | "--offload-targets", _) => {
                self.names_triples = true;
                self.targets.add_triples(joined);
            }
            // For a CPU's triple, `-march` is the driver's business.
            ("-Xopenmp-target", Some(gpu)) => return Ok(self.targets.add_gpus(gpu).is_ok()),
            _ => return self.runtime_options.apply(option),
        }
        Ok(true)
    }

    /// Learns from a word that the driver gets too.
    fn note(&mut self, word: &OsStr, value: Option<&OsStr>) {
        let joined_or_next = |joined| value.unwrap_or(OsStr::from_bytes(joined)).to_owned();
        match word.as_bytes() {
            [b'-', b'L', rest @ ..] => self.library_folders.push(joined_or_next(rest).into()),
            [b'-', b'l', rest @ ..] => self.libraries.push(joined_or_next(rest)),
            [b'-', b'W', b'l', b',', list @ ..] => {
                list.split(|&byte| byte == b',').for_each(|word| self.note_linker_word(word));
            }
            [b'-', b'O', level @ ..] => self.level = Level::parse(level),
            b"-Xlinker" => self.note_linker_word(value.unwrap_or_default().as_bytes()),
            b"-static" | b"-static-pie" => self.links_statically = true,
            b"-E" | b"-M" | b"-MM" => (self.only_preprocesses, self.links) = (true, false),
            b"-###" => self.dry_run = true,
            b"-" => self.stdin = Some(self.passed_on.len()),
            b"-fopenmp" => self.openmp_disabled = false,
            b"-fno-openmp" => self.openmp_disabled = true,
            b"-frecord-command-line" | b"-frecord-gcc-switches" => self.records_command_line = true,
            [b'-', _, ..] => self.links &= !listed(STOP_EARLY, &word.to_string_lossy()),
            _ => self.files.push(word.into()),
        }
    }

    fn note_linker_word(&mut self, word: &[u8]) {
        let is_library_option = matches!(word, [b'-', b'L' | b'l', _, ..]);
        let word = OsStr::from_bytes(word);
        if is_library_option || is_linker_input(word.as_ref()) {
            self.note(word, None);
        }
    }

    /// Whether to add our flags. With no input the driver is only being asked about itself, and a
    /// linker flag would make it link.
    pub fn offloads(&self) -> bool {
        let has_input =
            self.stdin.is_some() || !self.files.is_empty() || !self.libraries.is_empty();
        has_input && !self.openmp_disabled
    }

    /// Whether any input is compiled by this very command.
    pub fn has_sources(&self) -> bool {
        let is_source = |file: &PathBuf| !is_linker_input(file) && !is_shared_library(file);
        self.stdin.is_some() || self.files.iter().any(is_source)
    }

    /// Moves a source on stdin to a file in `folder`, as it is read again for each device.
    pub fn spool_stdin(&mut self, folder: &Path) -> io::Result<()> {
        if let Some(at) = self.stdin.filter(|_| !self.only_preprocesses) {
            let path = folder.join("-");
            io::copy(&mut io::stdin(), &mut File::create(&path)?)?;
            self.passed_on.splice(at..=at, ["-I.".into(), path.into()]);
        }
        Ok(())
    }

    /// The objects and archives that the link reads, apart from the system's own.
    pub fn linker_inputs(&self) -> Vec<PathBuf> {
        let named = self.files.iter().filter(|file| is_linker_input(file)).cloned();
        named.chain(self.libraries.iter().filter_map(|name| self.find_archive(name))).collect()
    }

    fn find_archive(&self, library: &OsStr) -> Option<PathBuf> {
        let name = match library.as_bytes().strip_prefix(b":") {
            Some(exact) => OsStr::from_bytes(exact).to_owned(),
            None => OsString::from_iter(["lib".as_ref(), library, ".a".as_ref()]),
        };
        let library_path = env::var_os("LIBRARY_PATH").unwrap_or_default();
        let folders = self.library_folders.iter().cloned().chain(env::split_paths(&library_path));
        let found = folders.map(|folder| folder.join(&name)).find(|path| path.is_file());
        found.filter(|path| is_linker_input(path))
    }
}

fn listed(list: &str, word: &str) -> bool {
    list.split(' ').any(|listed| listed == word)
}

fn is_linker_input(path: &Path) -> bool {
    path.extension().is_some_and(|extension| listed("o a obj lo", &extension.to_string_lossy()))
}

fn is_shared_library(path: &Path) -> bool {
    path.file_name().is_some_and(|name| name.to_string_lossy().split('.').any(|part| part == "so"))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn parse(line: &str) -> Invocation {
        Invocation::parse(line.split(' ').map(OsString::from).collect()).unwrap()
    }

    #[test]
    fn values_of_options_are_neither_inputs_nor_options() {
        let invocation = parse("-v -o a.c -MT -c -Xlinker -E -isystem x -mllvm --offload-arch=x");
        assert!(invocation.links && !invocation.offloads());
        assert_eq!(invocation.passed_on.len(), 11);
    }

    #[test]
    fn gpus_are_found_in_every_spelling() {
        let invocation = parse(
            "--offload-arch=SM_80,sm_70 --offload-arch gfx90a:xnack+ --no-offload-arch=sm_70 \
             -fopenmp-targets=nvptx64 -Xopenmp-target=nvptx64 -march=sm_120 a.c",
        );
        assert_eq!(invocation.targets.gpus(None), ["sm_120", "sm_80", "gfx90a:xnack+"]);
        assert_eq!(invocation.targets.ptx_version(), Some(87));
        assert_eq!(invocation.passed_on, ["a.c"]);
    }

    #[test]
    fn the_last_runtime_option_wins() {
        let invocation = parse(
            "-fopenmp-target-debug -fopenmp-target-debug=0x6 -fopenmp-assume-no-thread-state \
             -fopenmp-assume-teams-oversubscription -fno-openmp-assume-teams-oversubscription",
        );
        assert_eq!(invocation.runtime_options, RuntimeOptions { debug: 6, assumptions: 4 });
    }

    #[test]
    fn archives_are_found_behind_linker_options() {
        let invocation = parse("a.o libx.so.1 -Wl,--whole-archive,b.a,-rpath,c -Xlinker d.a");
        assert_eq!(invocation.linker_inputs(), ["a.o", "b.a", "d.a"].map(PathBuf::from));
        assert!(!invocation.has_sources());
    }
}
