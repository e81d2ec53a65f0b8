//! LLVM's tools take `-verify` for `--verify`, and `--verify=false` for nothing.

use std::ffi::OsString;

use clap::{Args, Command};

/// The arguments of `llvm-omp-kernel-replay`, as `ferry replay` takes them.
pub fn translate(arguments: impl IntoIterator<Item = OsString>) -> Vec<OsString> {
    let command = super::Options::augment_args(Command::new("replay"));
    let translate = |argument: &str| -> Option<Option<String>> {
        let option = argument.strip_prefix("--").or(argument.strip_prefix('-'))?;
        let (name, value) = option.split_once('=').unzip();
        let name = name.unwrap_or(option);
        let known = command.get_arguments().find(|known| known.get_long() == Some(name));
        let takes_value = name != "help" && known?.get_action().takes_values();
        Some(match value.filter(|_| !takes_value) {
            Some(value) => ferry_settings::parse::<bool>(value)?.then(|| format!("--{name}")),
            None => Some(format!("--{option}")),
        })
    };
    let each = |argument: OsString| match argument.to_str().and_then(translate) {
        Some(translated) => translated.map(OsString::from),
        None => Some(argument),
    };
    arguments.into_iter().filter_map(each).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn one_dash_will_do_and_switches_take_values() {
        let given =
            "-verify --save-output=false --load-bitcode=1 -num-teams=2 -device-id -1 a.json";
        let expected = "--verify --load-bitcode --num-teams=2 --device-id -1 a.json";
        let words = |line: &str| Vec::from_iter(line.split(' ').map(OsString::from));
        assert_eq!(translate(words(given)), words(expected));
    }
}
