//! The command line that clang gives its linker wrapper.

use std::ffi::{OsStr, OsString};
use std::os::unix::ffi::OsStrExt;
use std::path::Path;

use crate::compile::inputs::Inputs;
use crate::compile::wrappers::job::Job;

/// The starts of the wrapper's own options that mean nothing to Ferry's link.
const IGNORED: [&str; 8] = [
    "--host-triple=",
    "--cuda-path=",
    "--rocm-path=",
    "--wrapper-",
    "--save-temps",
    "--offload-opt=",
    "--compress",
    "--no-canonical-prefixes",
];

pub struct LinkCommand {
    /// The host's linker, with all that is meant for it.
    pub host: Job,
    pub inputs: Inputs,
    /// The values of `--device-linker`, and of `--device-compiler`. Each may start with a triple and `=`.
    for_linkers: Vec<OsString>,
    for_compilers: Vec<OsString>,
    /// The GPUs whose code is to be taken from archives.
    extracted: Vec<OsString>,
    pub embeds_bitcode: bool,
}

impl LinkCommand {
    pub fn parse(arguments: &[OsString]) -> Self {
        let (inputs, for_linkers, for_compilers, extracted, embeds_bitcode) = Default::default();
        let host = Job { program: "ld".into(), arguments: Vec::new() };
        let mut command =
            Self { host, inputs, for_linkers, for_compilers, extracted, embeds_bitcode };
        for word in arguments {
            if let Some(path) = after("--linker-path=", word) {
                command.host.program = path.into();
            } else if let Some(value) = after("--device-linker=", word) {
                command.for_linkers.push(value.into());
            } else if let Some(value) = after("--device-compiler=", word) {
                command.for_compilers.push(value.into());
            } else if let Some(gpu) = after("--should-extract=", word) {
                command.extracted.push(gpu.into());
            } else if word == "--embed-bitcode" {
                command.embeds_bitcode = true;
            } else if word != "--" && IGNORED.iter().all(|it| after(it, word).is_none()) {
                // An object may have any name, and a file that is none has no device code.
                if word.as_bytes().starts_with(b"-") {
                    command.inputs.add_linker_word(word.as_bytes());
                } else if command.host.arguments.last().is_none_or(|it| it != "-o") {
                    command.inputs.add_object(word.as_ref());
                }
                command.host.arguments.push(word.clone());
            }
        }
        command
    }

    /// The system's folders come first in clang's search, and may hold the libomp of an older release.
    pub fn use_libomp(&mut self, path: &Path) {
        let words = &mut self.host.arguments;
        if let Some(word) = words.iter_mut().find(|it| *it == "-lomp") {
            *word = path.into();
            words.splice(..0, ["-rpath".into(), path.with_file_name("").into()]);
        }
    }

    pub fn extracts(&self, processor: &str) -> bool {
        self.extracted.is_empty()
            || processor == "generic"
            || self.extracted.iter().any(|it| it == processor)
    }

    pub fn for_linker(&self, triple: &str) -> Vec<OsString> {
        meant_for(triple, &self.for_linkers)
    }

    pub fn for_compiler(&self, triple: &str) -> Vec<OsString> {
        meant_for(triple, &self.for_compilers)
    }
}

pub fn after<'a>(start: &str, word: &'a OsStr) -> Option<&'a OsStr> {
    word.as_bytes().strip_prefix(start.as_bytes()).map(OsStr::from_bytes)
}

fn meant_for(triple: &str, values: &[OsString]) -> Vec<OsString> {
    let names_triple = |value: &OsStr| {
        let text = value.to_string_lossy();
        text.split_once('=')
            .is_some_and(|(start, _)| !start.starts_with('-') && !start.contains('/'))
    };
    let own = |value: &OsString| match names_triple(value) {
        true => after(&format!("{triple}="), value).map(OsString::from),
        false => Some(value.clone()),
    };
    values.iter().filter_map(own).collect()
}
