//! What a compiler command line asks for, as far as offloading cares.

use std::ffi::{OsStr, OsString};
use std::fs::File;
use std::io;
use std::os::unix::ffi::OsStrExt;
use std::path::Path;

use anyhow::Result;

use super::inputs::Inputs;
use super::pipeline::Level;
use super::runtime_options::RuntimeOptions;
use super::targets::{Targets, Vendor};

/// Options whose value is the next word, which is therefore no input file.
const TAKE_A_VALUE: &str = "-o -x -B -D -F -I -J -L -T -U -e -l -u -z -MF -MJ -MQ -MT -arch -dumpdir \
    -idirafter -imacros -include -include-pch -iprefix -iquote -isysroot -isystem -isystem-after \
    -ivfsoverlay -iwithprefix -iwithprefixbefore -iwithsysroot -mllvm -mmlir -module-dir -rpath \
    -resource-dir -target -fintrinsic-modules-path -working-directory --config --output --param \
    --offload-arch --serialize-diagnostics --sysroot";

/// Options that stop the driver before the link.
const STOP_EARLY: &str = "-c -S -fsyntax-only --analyze --assemble --compile --precompile";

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
    /// Whether to build in the checks of the host's own code.
    pub checks_host: bool,
    pub level: Level,
    pub links: bool,
    pub only_preprocesses: bool,
    /// Whether the output is a device's code alone, which is never packaged.
    pub only_for_devices: bool,
    /// Whether the driver prints its jobs as it runs them.
    pub verbose: bool,
    pub links_statically: bool,
    pub records_command_line: bool,
    pub inputs: Inputs,
    pub openmp_disabled: bool,
    /// The place in `passed_on` of the input that stands for stdin.
    stdin: Option<usize>,
}

impl Invocation {
    pub fn parse(arguments: Vec<OsString>) -> Result<Self> {
        let mut invocation = Self { links: true, ..Self::default() };
        let mut words = arguments.into_iter();
        while let Some(word) = words.next() {
            let text = word.to_string_lossy().into_owned();
            let value = takes_value(&text).then(|| words.next()).flatten();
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
        match name {
            "--offload-arch" => self.targets.add_gpus(value.unwrap_or(joined))?,
            "--aot" if joined.is_empty() => self.aot = true,
            "--check" if joined.is_empty() => self.checks_host = true,
            "--no-offload-arch" => self.targets.remove_gpus(joined),
            "-fopenmp-targets" | "--offload-targets" => {
                self.names_triples = true;
                self.targets.add_triples(joined);
            }
            "-Xopenmp-target" => match value.and_then(|nested| nested_gpus(joined, nested)) {
                Some(list) => self.targets.add_gpus(list)?,
                None => return Ok(false),
            },
            _ => return self.runtime_options.apply(option),
        }
        Ok(true)
    }

    /// Learns from a word that the driver gets too.
    fn note(&mut self, word: &OsStr, value: Option<&OsStr>) {
        let inputs = &mut self.inputs;
        let joined_or_next = |joined| value.unwrap_or(OsStr::from_bytes(joined));
        match word.as_bytes() {
            [b'-', b'L', rest @ ..] => inputs.add_library_folder(joined_or_next(rest)),
            [b'-', b'l', rest @ ..] => inputs.add_library(joined_or_next(rest)),
            [b'-', b'x', rest @ ..] => inputs.name_language(joined_or_next(rest)),
            [b'-', b'W', b'l', b',', list @ ..] => {
                list.split(|&byte| byte == b',').for_each(|word| inputs.add_linker_word(word));
            }
            [b'-', b'O', level @ ..] => self.level = Level::parse(level),
            b"-Xlinker" => inputs.add_linker_word(value.unwrap_or_default().as_bytes()),
            b"-static" | b"--static" | b"-static-pie" => self.links_statically = true,
            b"-E" | b"--preprocess" | b"-M" | b"-MM" => {
                (self.only_preprocesses, self.links) = (true, false);
            }
            b"--offload-device-only" => (self.only_for_devices, self.links) = (true, false),
            b"-v" | b"--verbose" => self.verbose = true,
            b"-" | b"/dev/stdin" => self.stdin = Some(self.passed_on.len()),
            b"-fopenmp" | b"-fopenmp=libomp" | b"-fopenmp=libiomp5" => self.openmp_disabled = false,
            b"-fno-openmp" => self.openmp_disabled = true,
            b"-frecord-command-line" | b"-frecord-gcc-switches" => self.records_command_line = true,
            [b'-', _, ..] => self.links &= !listed(STOP_EARLY, &word.to_string_lossy()),
            _ => inputs.add_file(word.as_ref()),
        }
    }

    /// Whether to add our flags. With no input the driver is only being asked about itself, and a
    /// linker flag would make it link.
    pub fn offloads(&self) -> bool {
        (self.stdin.is_some() || !self.inputs.is_empty()) && !self.openmp_disabled
    }

    /// Whether any input is compiled by this very command.
    pub fn has_sources(&self) -> bool {
        self.stdin.is_some() || !self.inputs.sources.is_empty()
    }

    /// Moves a source on stdin to a file in `folder`, as it is read again for each device.
    pub fn spool_stdin(&mut self, folder: &Path) -> io::Result<()> {
        if let Some(at) = self.stdin.take_if(|_| !self.only_preprocesses) {
            let path = folder.join("-");
            io::copy(&mut io::stdin(), &mut File::create(&path)?)?;
            self.passed_on.splice(at..=at, ["-I.".into(), path.clone().into()]);
            self.inputs.sources.push(path);
        }
        Ok(())
    }
}

/// Whether the word after `option` is its value.
pub fn takes_value(option: &str) -> bool {
    let passes_one_on = option.starts_with("-X") && !option.starts_with("-Xclang=");
    passes_one_on || listed(TAKE_A_VALUE, option)
}

/// The GPUs in `-Xopenmp-target=<triple> <option>`. A CPU's `-march` is the driver's business.
fn nested_gpus<'a>(triple: &str, option: &'a str) -> Option<&'a str> {
    let list = option.strip_prefix("-march=").or_else(|| option.strip_prefix("--offload-arch="))?;
    let vendor = Vendor::of_triple(triple).or_else(|| Vendor::of_gpu(list));
    vendor.map(|_| list)
}

fn listed(list: &str, word: &str) -> bool {
    list.split(' ').any(|listed| listed == word)
}

#[cfg(test)]
mod tests {
    use std::path::PathBuf;

    use super::*;

    fn parse(line: &str) -> Invocation {
        Invocation::parse(line.split(' ').map(OsString::from).collect()).unwrap()
    }

    #[test]
    fn values_of_options_are_neither_inputs_nor_options() {
        let invocation = parse("-v -o a.c -MT -c -Xlinker -E -isystem x -mllvm --offload-arch=x");
        assert!(invocation.links && !invocation.offloads());
        assert_eq!(invocation.passed_on.len(), 11);
        assert!(!parse("-Xclang=-fno-validate-pch -c a.c").links);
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
    fn the_processor_of_the_host_device_is_no_gpu() {
        let invocation = parse("-Xopenmp-target=x86_64-pc-linux-gnu -march=native");
        assert_eq!((invocation.targets, invocation.passed_on.len()), (Targets::default(), 2));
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
    fn objects_are_found_under_any_name_and_behind_linker_options() {
        let invocation = parse("a.os libx.so.1 -Wl,--whole-archive,b.a,-rpath,c -Xlinker d.a");
        assert_eq!(invocation.inputs.objects(), ["a.os", "b.a", "d.a"].map(PathBuf::from));
        assert!(!invocation.has_sources());
        let named = parse("-x c a.o -xnone b.F90 c").inputs;
        assert_eq!(named.sources, ["a.o", "b.F90"].map(PathBuf::from));
    }
}
