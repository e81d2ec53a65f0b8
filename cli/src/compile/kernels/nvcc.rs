//! `ferry nvcc`: turns the options of NVIDIA's compiler into clang's.

use std::collections::VecDeque;
use std::ffi::OsString;
use std::path::Path;

use anyhow::{Context, Result, bail};

use super::{Dialect, toolkit};
use crate::compile::invocation::{Invocation, takes_value};
use crate::compile::response;

/// Ours, for `-dlink`.
pub const DEVICE_LINK: &str = "--device-link";

/// What an option becomes. `{}` stands for its value, or for each item of that.
#[derive(Clone, Copy)]
enum Meaning {
    Flag(&'static str),
    Value(&'static str),
    List(&'static str),
    /// It has a value, and is handled by its long name.
    Special,
    /// It asks for a product that Ferry does not make.
    Refused,
}
use Meaning::{Flag, List, Refused, Special, Value};

/// By short and long name. Those that become nothing only tune NVIDIA's own tools, or allow what clang always does.
const OPTIONS: &[(&str, &str, Meaning)] = &[
    ("o", "output-file", Value("-o {}")),
    ("c", "compile", Flag("-c")),
    ("E", "preprocess", Flag("-E")),
    ("M", "generate-dependencies", Flag("-M")),
    ("MM", "generate-nonsystem-dependencies", Flag("-MM")),
    ("MD", "generate-dependencies-with-compile", Flag("-MD")),
    ("MMD", "generate-nonsystem-dependencies-with-compile", Flag("-MMD")),
    ("MF", "dependency-output", Value("-MF {}")),
    ("MT", "dependency-target-name", Value("-MT {}")),
    ("I", "include-path", List("-I{}")),
    ("isystem", "system-include", List("-isystem {}")),
    ("include", "pre-include", List("-include {}")),
    ("D", "define-macro", Special),
    ("U", "undefine-macro", List("-U{}")),
    ("l", "library", List("-l{}")),
    ("L", "library-path", List("-L{}")),
    ("O", "optimize", Value("-O{}")),
    ("std", "std", Value("-std={}")),
    ("g", "debug", Flag("-g")),
    ("G", "device-debug", Flag("-g -Xarch_device -O0")),
    ("lineinfo", "generate-line-info", Flag("")),
    ("pg", "profile", Flag("-pg")),
    ("w", "disable-warnings", Flag("-w")),
    ("shared", "shared", Flag("-shared")),
    ("link", "link", Flag("")),
    ("dc", "device-c", Flag("-fgpu-rdc -c")),
    ("dw", "device-w", Flag("-fno-gpu-rdc -c")),
    ("dlink", "device-link", Flag(DEVICE_LINK)),
    ("use_fast_math", "use_fast_math", Flag("-fgpu-approx-transcendentals")),
    ("extended-lambda", "extended-lambda", Flag("")),
    ("expt-extended-lambda", "expt-extended-lambda", Flag("")),
    ("expt-relaxed-constexpr", "expt-relaxed-constexpr", Flag("")),
    ("forward-unknown-to-host-compiler", "forward-unknown-to-host-compiler", Flag("")),
    ("forward-unknown-to-host-linker", "forward-unknown-to-host-linker", Flag("")),
    ("allow-unsupported-compiler", "allow-unsupported-compiler", Flag("")),
    ("extra-device-vectorization", "extra-device-vectorization", Flag("")),
    ("restrict", "restrict", Flag("")),
    ("dlto", "dlink-time-opt", Flag("")),
    ("keep", "keep", Flag("")),
    ("res-usage", "resource-usage", Flag("")),
    ("src-in-ptx", "source-in-ptx", Flag("")),
    ("Wno-deprecated-gpu-targets", "Wno-deprecated-gpu-targets", Flag("")),
    ("Wext-lambda-captures-this", "Wext-lambda-captures-this", Flag("")),
    ("v", "verbose", Flag("")),
    ("keep-dir", "keep-dir", Value("")),
    ("ccbin", "compiler-bindir", Value("")),
    ("cudart", "cudart", Value("")),
    ("cudadevrt", "cudadevrt", Value("")),
    ("maxrregcount", "maxrregcount", Value("")),
    ("t", "threads", Value("")),
    ("ftz", "ftz", Value("")),
    ("prec-div", "prec-div", Value("")),
    ("prec-sqrt", "prec-sqrt", Value("")),
    ("diag-suppress", "diag-suppress", Value("")),
    ("code", "gpu-code", Value("")),
    ("Xptxas", "ptxas-options", Value("")),
    ("Xnvlink", "nvlink-options", Value("")),
    ("Xcudafe", "Xcudafe", Value("")),
    ("Xfatbin", "Xfatbin", Value("")),
    ("Xlinker", "linker-options", List("-Xlinker {}")),
    ("Xcompiler", "compiler-options", Special),
    ("optf", "options-file", Special),
    ("x", "x", Special),
    ("arch", "gpu-architecture", Special),
    ("gencode", "generate-code", Special),
    ("rdc", "relocatable-device-code", Special),
    ("fmad", "fmad", Special),
    ("default-stream", "default-stream", Special),
    ("ptx", "ptx", Refused),
    ("cubin", "cubin", Refused),
    ("fatbin", "fatbin", Refused),
    ("cuda", "cuda", Refused),
    ("optix-ir", "optix-ir", Refused),
    ("ltoir", "ltoir", Refused),
    ("lib", "lib", Refused),
    ("run", "run", Refused),
    ("dryrun", "dryrun", Refused),
    ("m32", "m32", Refused),
    ("odir", "output-directory", Refused),
];

/// Device code is optimised whatever `-O` says. The warnings are for what NVIDIA's front end accepts.
const DEFAULTS: &str = "-Qunused-arguments -Xarch_device -O3 -Wno-c++11-narrowing -Wno-register \
    -Wno-deprecated-attributes -Wno-unknown-warning-option -Wno-reserved-user-defined-literal";

#[derive(Default)]
struct Translation {
    words: Vec<OsString>,
    /// These come last, so that the host's `-O` does not override them.
    for_devices: Vec<OsString>,
    language: Option<&'static str>,
}

/// clang's options for `words`. `None` if they only ask for the version, which is then printed.
pub fn translate(words: Vec<OsString>) -> Result<Option<Vec<OsString>>> {
    let has = |names: &[&str]| words.iter().any(|word| names.iter().any(|it| word == it));
    let [major, minor] = Dialect::Cuda.release()?;
    if has(&["--version", "-V"]) {
        // Build systems know the compiler by the second line, and its release by the third.
        println!(
            "ferry nvcc {}, which builds with clang and stands in for\n\
             nvcc: NVIDIA (R) Cuda compiler driver\n\
             Cuda compilation tools, release {major}.{minor}, V{major}.{minor}.0",
            env!("CARGO_PKG_VERSION")
        );
        return Ok(None);
    }
    let mut translation = Translation::default();
    translation.for_devices.extend(DEFAULTS.split_whitespace().map(OsString::from));
    if has(&["-lineinfo", "--generate-line-info"]) {
        translation.words.push("-gline-tables-only".into());
    }
    // CMake takes the compiler for clang otherwise, and then gives it clang's options.
    if words.iter().any(|it| Path::new(it).ends_with("CMakeCUDACompilerId.cu")) {
        translation.words.extend(["-D__NVCC__", "-D__CUDACC_VER_BUILD__=0"].map(OsString::from));
    }
    let is_verbose = has(&["-v", "--verbose"]);
    let mut pending = VecDeque::from(words);
    while let Some(word) = pending.pop_front() {
        translation.take(word, &mut pending)?;
    }
    if is_verbose {
        describe_toolkit(&translation.words)?;
    }
    Ok(Some([translation.words, translation.for_devices].concat()))
}

impl Translation {
    fn take(&mut self, word: OsString, pending: &mut VecDeque<OsString>) -> Result<()> {
        let text = word.to_string_lossy().into_owned();
        if let Some(definition) = text.strip_prefix("-D").filter(|it| !it.is_empty()) {
            return self.take_special("define-macro", definition);
        }
        let Some(option) = text.strip_prefix("--").or(text.strip_prefix('-')) else {
            self.take_input(word);
            return Ok(());
        };
        let (name, joined) = option.split_once('=').map_or((option, None), |it| (it.0, Some(it.1)));
        let Some(&(_, long, meaning)) = OPTIONS.iter().find(|it| it.0 == name || it.1 == name)
        else {
            // `-Werror` takes a value here, and none as an option of the host's compiler.
            let is_kind = |it: &str| {
                ["all-warnings", "cross-execution-space-call", "reorder"]
                    .iter()
                    .any(|kind| it.contains(kind))
            };
            let has_kind = name == "Werror"
                && (joined.is_some_and(is_kind)
                    || pending.pop_front_if(|it| is_kind(&it.to_string_lossy())).is_some());
            let value = takes_value(&text).then(|| pending.pop_front()).flatten();
            self.words.extend([word].into_iter().chain(value).filter(|_| !has_kind));
            return Ok(());
        };
        let mut value = || {
            let next = || Some(pending.pop_front()?.to_string_lossy().into_owned());
            joined
                .map(str::to_owned)
                .or_else(next)
                .with_context(|| format!("`{text}` needs a value"))
        };
        match meaning {
            Flag(form) => self.add(form, ""),
            Value(form) => self.add(form, &value()?),
            List(form) => value()?.split(',').for_each(|item| self.add(form, item)),
            Special if long == "options-file" => {
                let files =
                    Vec::from_iter(value()?.split(',').map(|it| OsString::from(format!("@{it}"))));
                response::expand(&files)?.into_iter().rev().for_each(|it| pending.push_front(it));
            }
            Special => self.take_special(long, &value()?)?,
            Refused => bail!(
                "`{text}` is not supported: `ferry nvcc` makes only objects, programs and shared libraries\nhelp: use NVIDIA's `nvcc` for that"
            ),
        }
        Ok(())
    }

    fn add(&mut self, form: &str, value: &str) {
        let words =
            if form.contains("-Xarch_device") { &mut self.for_devices } else { &mut self.words };
        words.extend(form.split_whitespace().map(|it| it.replace("{}", value).into()));
    }

    fn take_input(&mut self, path: OsString) {
        let extension = Path::new(&path).extension().and_then(|it| it.to_str()).unwrap_or_default();
        let language = match extension {
            "o" | "a" | "so" | "obj" => None,
            "c" => self.language.or(Some("c")),
            _ => self.language,
        };
        match language {
            Some(language) => {
                self.words.extend(["-x".into(), language.into(), path, "-x".into(), "none".into()])
            }
            None => self.words.push(path),
        }
    }

    fn take_special(&mut self, name: &str, value: &str) -> Result<()> {
        match (name, value) {
            ("compiler-options", _) => {
                // A comma separates options, unless it is escaped or inside `-Wl,`.
                let words = response::split(value.replace("\\,", "\0").as_bytes());
                for word in words.iter().map(|it| it.to_string_lossy()) {
                    let options = if word.starts_with("-Wl,") {
                        vec![&*word]
                    } else {
                        word.split(',').collect()
                    };
                    self.words.extend(
                        options
                            .iter()
                            .filter(|it| !it.is_empty())
                            .map(|it| it.replace('\0', ",").into()),
                    );
                }
            }
            ("define-macro", _) => self.add("-D{}", &value.replace("\\,", ",")),
            ("x", "cu") => self.language = Some("cuda"),
            ("x", "c++") => self.language = Some("c++"),
            ("x", "c") => self.language = Some("c"),
            ("gpu-architecture", "native" | "all" | "all-major") => {}
            ("gpu-architecture", _) => self
                .add("--offload-arch={}", &value.replace("compute_", "sm_").replace("lto_", "sm_")),
            ("generate-code", _) => {
                let arch =
                    value.split(',').find_map(|it| it.trim_matches('"').strip_prefix("arch="));
                self.take_special("gpu-architecture", arch.context("`-gencode` needs `arch=`")?)?;
            }
            ("relocatable-device-code", "true") => self.add("-fgpu-rdc", ""),
            ("relocatable-device-code", "false") => self.add("-fno-gpu-rdc", ""),
            ("fmad", "false") => self.add("-Xarch_device -ffp-contract=off", ""),
            ("default-stream", "per-thread") => {
                self.add("-DCUDA_API_PER_THREAD_DEFAULT_STREAM=1", "")
            }
            ("fmad", "true") | ("default-stream", "legacy" | "null") => {}
            _ => bail!("`--{name}` cannot be `{value}`\nhelp: see NVIDIA's manual for its values"),
        }
        Ok(())
    }
}

/// Prints the lines of NVIDIA's `-v` from which CMake learns the toolkit, the default GPU and how to link.
fn describe_toolkit(words: &[OsString]) -> Result<()> {
    let root = toolkit::folder(Dialect::Cuda)?;
    let (top, libraries) = (root.display(), format!("\"-L{}/lib\"", root.display()));
    let named = Invocation::parse(words.to_vec())?.targets;
    eprintln!("#$ TOP={top}\n#$ PATH={}", std::env::var("PATH").unwrap_or_default());
    eprintln!("#$ INCLUDES=\"-I{top}/include\"\n#$ LIBRARIES=  {libraries}");
    for gpu in Dialect::Cuda.gpus(&named)? {
        eprintln!("#$ clang -arch {}", gpu.replace("sm_", "compute_"));
    }
    eprintln!("#$ c++ -m64 {libraries} -lcudadevrt -lcudart_static -lrt -lpthread -ldl");
    Ok(())
}
