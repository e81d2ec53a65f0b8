//! Reads the comments in which a test program says how to build, run and check it.
//! docs/contributing.md lists them.

use std::fs;
use std::path::Path;
use std::time::Duration;

use anyhow::{Context, Result, bail, ensure};
use ferry_toolchain::llvm::{MAJOR_VERSION, Release};

use crate::{Build, Case, Device, Launches, Pattern, Status, TIMEOUT};

/// The directives up to the first `RUN`, or those and the ones of a single run.
#[derive(Clone)]
struct Section {
    /// Empty before the first `RUN`.
    run: String,
    devices: Vec<Device>,
    optimisations: Vec<String>,
    skips: Vec<(Vec<Device>, String)>,
    /// What is the same on each device and at each level.
    case: Case,
}

/// The cases of the program at `source`, whose names start with `name`.
pub fn parse(source: &Path, name: &str, text: &str) -> Result<Vec<Case>> {
    let mut sections = vec![Section::new(source)];
    for (index, line) in text.lines().enumerate() {
        let Some((key, value)) = directive(line) else { continue };
        if key == "RUN" {
            let is_new = !value.is_empty() && sections.iter().all(|section| section.run != value);
            ensure!(is_new, "line {}: each RUN needs a name of its own", index + 1);
            sections.push(Section { run: value.into(), ..sections[0].clone() });
        } else if let Some(section) = sections.last_mut() {
            section.apply(key, value).with_context(|| format!("line {}", index + 1))?;
        }
    }
    let runs = if sections.len() > 1 { &sections[1..] } else { &sections };
    Ok(runs.iter().flat_map(|section| section.cases(name)).collect())
}

/// A comment at the start of a line, of the form `// KEY: value` or `! KEY: value`.
fn directive(line: &str) -> Option<(&str, &str)> {
    let comment = line.strip_prefix("// ").or_else(|| line.strip_prefix("! "))?;
    let (key, value) = comment.split_once(':')?;
    let is_key = key.len() > 2 && key.chars().all(|c| c.is_ascii_uppercase() || c == '-');
    is_key.then_some((key, value.trim()))
}

impl Section {
    fn new(source: &Path) -> Self {
        let build = Build::new(source, Device::Host);
        // For a CPU, flang calls a device runtime that does not exist, and CUDA has no code.
        let devices = if ["fortran", "nvcc"].contains(&build.compiler()) {
            &Device::GPUS[..]
        } else {
            &Device::ALL
        };
        Self {
            run: String::new(),
            devices: devices.to_vec(),
            optimisations: vec![build.optimisation.clone()],
            skips: Vec::new(),
            case: Case {
                name: String::new(),
                build,
                arguments: Vec::new(),
                variables: Vec::new(),
                status: Status::SUCCESS,
                launches: Launches::OnDevice,
                exact_stdout: None,
                stdout: Vec::new(),
                stderr: Vec::new(),
                timeout: TIMEOUT,
                any_schedule: true,
                on_hardware: true,
                skip: None,
            },
        }
    }

    fn apply(&mut self, key: &str, value: &str) -> Result<()> {
        let case = &mut self.case;
        let words = || shlex::split(value).context("unbalanced quotes");
        let source = case.build.sources[0].clone();
        let beside_source = |name: &String| source.with_file_name(name);
        match (key, value) {
            (_, "") => bail!("{key} needs a value"),
            ("DEVICES", _) => self.devices = devices(value)?,
            ("OPT", _) => self.optimisations = words()?,
            ("FLAGS", _) => case.build.flags.extend(words()?),
            ("CLANG", _) => {
                let releases = value.split(' ').map(|it| it.parse().map(Release));
                let releases = releases.collect::<Result<Vec<_>, _>>()?;
                case.build.release =
                    Some(releases[0]).filter(|_| !releases.contains(&Release::chosen()));
            }
            ("SOURCES", _) => case.build.sources.extend(words()?.iter().map(beside_source)),
            ("LIBRARY", _) => case.build.libraries.extend(words()?.iter().map(beside_source)),
            ("ARGS", _) => case.arguments.extend(words()?),
            ("ENV", _) => {
                for word in words()? {
                    let (name, value) = word.split_once('=').context("write NAME=value")?;
                    case.variables.push((name.into(), value.into()));
                }
            }
            ("STATUS", "failure") => case.status = Status::Failure,
            ("STATUS", _) => {
                case.status = match value.strip_prefix("signal ") {
                    Some(signal) => Status::Signal(signal.parse()?),
                    None => Status::Code(value.parse()?),
                }
            }
            ("LAUNCHES", "device") => case.launches = Launches::OnDevice,
            ("LAUNCHES", "fallback") => case.launches = Launches::Fallback,
            ("LAUNCHES", "none") => case.launches = Launches::None,
            ("TIMEOUT", _) => case.timeout = Duration::from_secs(value.parse()?),
            ("SEEDS", "no") => case.any_schedule = false,
            ("HARDWARE", "no") => case.on_hardware = false,
            ("SKIP", _) => {
                let (names, reason) = value.split_once(':').context("write DEVICES: reason")?;
                self.skips.push((devices(names)?, reason.trim().into()));
            }
            _ => match key.split_at_checked("STDOUT".len()) {
                Some(("STDOUT", kind)) => case.stdout.push(pattern(kind, value)?),
                Some(("STDERR", kind)) => case.stderr.push(pattern(kind, value)?),
                _ => bail!("`{key}: {value}` is no directive"),
            },
        }
        Ok(())
    }

    fn cases(&self, program: &str) -> Vec<Case> {
        let run = if self.run.is_empty() { String::new() } else { format!("::{}", self.run) };
        let mut cases = Vec::new();
        for &device in &self.devices {
            for optimisation in &self.optimisations {
                let mut case = self.case.clone();
                case.name = format!("{program}::{}{optimisation}{run}", device.name());
                (case.build.device, case.build.optimisation) = (device, optimisation.clone());
                if device == Device::Llvm || device == Device::Spirv {
                    let own = Release(MAJOR_VERSION);
                    case.build.release = Some(own).filter(|&it| it != Release::chosen());
                }
                case.exact_stdout = self.exact_stdout();
                let skip = self.skips.iter().find(|(devices, _)| devices.contains(&device));
                case.skip = skip.map(|(_, reason)| reason.clone());
                cases.push(case);
            }
        }
        cases
    }

    /// The run's own `.out` file. Failing that, a run that succeeds and has no patterns must print
    /// the program's `.out` file, or nothing if there is none.
    fn exact_stdout(&self) -> Option<String> {
        let read = |end: &str| fs::read_to_string(self.case.build.sources[0].with_extension(end));
        let own = if self.run.is_empty() { "out".into() } else { format!("{}.out", self.run) };
        let inherits = self.case.stdout.is_empty() && self.case.status == Status::SUCCESS;
        read(&own).ok().or_else(|| inherits.then(|| read("out").unwrap_or_default()))
    }
}

fn devices(names: &str) -> Result<Vec<Device>> {
    let mut devices = Vec::new();
    for name in names.split_whitespace() {
        let mut known = Device::ALL.into_iter().chain([Device::Spirv, Device::Llvm]);
        match name {
            "all" => devices.extend(Device::ALL),
            "gpu" => devices.extend(Device::GPUS),
            _ => devices.push(known.find(|it| it.name() == name).context("unknown device")?),
        }
    }
    Ok(devices)
}

fn pattern(kind: &str, value: &str) -> Result<Pattern> {
    Ok(match kind {
        "" => Pattern::Next(Pattern::regex(value)?),
        "-NOT" => Pattern::Count(0, Pattern::regex(value)?),
        "-COUNT" => {
            let (count, text) = value.split_once(' ').context("write a count, then a pattern")?;
            Pattern::Count(count.parse()?, Pattern::regex(text)?)
        }
        _ => bail!("`{kind}` is no kind of pattern"),
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn runs_inherit_the_header_but_not_each_other() {
        let text = "// DEVICES: gpu\n// ENV: A=1\n// RUN: a\n// ENV: B=2\n// OPT: -O0\n\
                    // RUN: b\n// DEVICES: host\n// STATUS: 3\n// SKIP: host: no reason";
        let cases = parse("p.c".as_ref(), "p", text).unwrap();
        let summary = cases.iter().map(|case| {
            (case.name.as_str(), case.variables.len(), case.status, case.skip.is_some())
        });
        let expected = [
            ("p::nvptx-O0::a", 2, Status::SUCCESS, false),
            ("p::amdgpu-O0::a", 2, Status::SUCCESS, false),
            ("p::host-O2::b", 1, Status::Code(3), true),
        ];
        assert_eq!(Vec::from_iter(summary), expected);
    }

    #[test]
    fn a_misspelt_directive_is_an_error() {
        for text in ["// STDER: x", "// STDERR-NO: x", "// DEVICES: hots", "// STDERR:"] {
            assert!(parse("p.c".as_ref(), "p", text).is_err(), "{text}");
        }
    }
}
