//! `ferry hipcc`. AMD's compiler is clang with a few options and defaults of its own.

use std::ffi::OsString;
use std::path::Path;

use anyhow::{Result, bail};

use super::{Dialect, toolkit};
use crate::compile::invocation::takes_value;

/// It takes these for HIP.
const EXTENSIONS: [&str; 6] = ["cpp", "cc", "cxx", "C", "cu", "hip"];

/// Options that choose a part of ROCm, where Ferry has its own.
const REPLACED: [&str; 6] = [
    "--hip-link",
    "--rocm-path",
    "--hip-path",
    "--rocm-device-lib-path",
    "--hip-device-lib-path",
    "--driver-mode",
];

/// clang's options for `words`.
pub fn translate(words: Vec<OsString>) -> Result<Vec<OsString>> {
    if words.iter().any(|it| it == "--version" || it == "-v") {
        let [major, minor] = Dialect::Hip.release()?;
        match words.iter().any(|it| it == "-v") {
            // CMake learns from this line where the runtime is.
            true => eprintln!(
                "Found HIP installation: {}, version {major}.{minor}.0",
                toolkit::folder(Dialect::Hip)?.display()
            ),
            false => println!(
                "HIP version: {major}.{minor}.0, as Ferry {} has it",
                env!("CARGO_PKG_VERSION")
            ),
        }
    }
    let mut translated = vec!["-Qunused-arguments".into(), "-O3".into()];
    let (mut words, mut is_language_named) = (words.into_iter(), false);
    while let Some(word) = words.next() {
        let text = word.to_string_lossy().into_owned();
        let (name, value) = text.split_once('=').unwrap_or((&text, ""));
        let is_source =
            Path::new(&word).extension().is_some_and(|end| EXTENSIONS.iter().any(|it| end == *it));
        is_language_named |= text.starts_with("-x");
        match name {
            "--amdgpu-target" | "--cuda-gpu-arch" => {
                translated.push(format!("--offload-arch={value}").into())
            }
            "--genco" | "--offload-device-only" | "--cuda-device-only" => {
                bail!(
                    "`{name}` asks for device code alone, which `ferry hipcc` does not write\nhelp: use AMD's `hipcc` for that"
                )
            }
            _ if REPLACED.contains(&name) => {}
            _ if takes_value(&text) => translated.extend([word].into_iter().chain(words.next())),
            _ if text.starts_with('-') || is_language_named => translated.push(word),
            _ if is_source => {
                translated.extend(["-x".into(), "hip".into(), word, "-x".into(), "none".into()])
            }
            _ => translated.push(word),
        }
    }
    Ok(translated)
}
