//! Flags that only the host can honour, which the compiler would apply to devices too.

use std::ffi::{OsStr, OsString};

use super::invocation::takes_value;

/// Keeps those flags of `words` away from the devices.
pub fn confine(words: &[OsString]) -> Vec<OsString> {
    let (mut confined, mut rest) = (Vec::new(), words);
    while let Some(word) = rest.first() {
        if let Some(after) = after_precompiled_header(rest) {
            rest = after;
            continue;
        }
        let length = if takes_value(&word.to_string_lossy()) { rest.len().min(2) } else { 1 };
        let (option, after) = rest.split_at(length);
        let joined = option.join(OsStr::new(""));
        if is_for_host(&joined.to_string_lossy()) {
            confined.extend(["-Xarch_host".into(), joined]);
        } else {
            confined.extend_from_slice(option);
        }
        rest = after;
    }
    confined
}

/// The starts of the options that instrument or harden code, with a library that no device has.
const INSTRUMENTING: &str = "--coverage -coverage -fcf-protection -fcoverage-m -fcs-profile- \
    -finstrument-function -fmemory-profile -fpatchable-function-entry -fprofile- -fsanitize \
    -fsplit-stack -fstack-clash-protection -fstack-protector -ftest-coverage -fveclib -fxray- \
    -fzero-call-used-regs -mfentry";

pub fn is_for_host(option: &str) -> bool {
    // It turns `printf` and `memcpy` into calls that only the host's C library has.
    let fortifies = option.contains("-D_FORTIFY_SOURCE")
        && (option.starts_with("-D") || option.starts_with("-Wp,"));
    let instruments = INSTRUMENTING.split(' ').any(|start| option.starts_with(start));
    // The device link fails on split debug information.
    fortifies || instruments || option == "-pg" || option.starts_with("-gsplit-dwarf")
}

/// No device can read the host's precompiled header. CMake includes the header's text as well, so
/// leaving it out costs only time.
fn after_precompiled_header(words: &[OsString]) -> Option<&[OsString]> {
    let (option, after) = words.split_at_checked(4)?;
    let includes_text = after.get(..2)? == ["-Xclang", "-include"];
    (option[..3] == ["-Xclang", "-include-pch", "-Xclang"] && includes_text).then_some(after)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_whole_options_are_confined() {
        let line = "-D _FORTIFY_SOURCE=2 -Xarch_host -gsplit-dwarf -DX -fcf-protection=full \
                    -Xclang -include-pch -Xclang a.pch -Xclang -include -Xclang a.h -o";
        let confined = confine(&Vec::from_iter(line.split(' ').map(OsString::from)));
        assert_eq!(
            confined.join(" ".as_ref()),
            "-Xarch_host -D_FORTIFY_SOURCE=2 -Xarch_host -gsplit-dwarf -DX \
             -Xarch_host -fcf-protection=full -Xclang -include -Xclang a.h -o"
        );
    }
}
