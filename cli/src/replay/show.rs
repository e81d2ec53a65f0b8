//! `ferry replay --show`.

use ferry_plugin::DeviceAddr;
use ferry_record::{Description, Global, Limits, Outcome, Record, Variable, VariableKind};

use crate::table::{printable, table};
use crate::units::time;

/// How many variables are listed, of what may be millions.
const LISTED: usize = 100;

pub fn describe(record: &Record) -> String {
    let about = record.description();
    let arguments = about.argument_words().enumerate();
    let arguments = arguments.map(|(index, word)| {
        [index.to_string(), format!("{word:#018x}"), pointee(about, word).unwrap_or_default()]
    });
    let mut variables: Vec<_> = about.variables.iter().take(LISTED).map(variable).collect();
    if let more @ 1.. = about.variables.len() - variables.len() {
        variables.push([format!("and {more} more"), "".into(), "".into(), "".into(), "".into()]);
    }
    let global = |it: &Global| [it.name.clone(), it.bytes.to_string()];
    let files = record.files().into_iter().map(|path| {
        let bytes = path.metadata().map_or(0, |file| file.len());
        [path.file_name().unwrap_or_default().display().to_string(), bytes.to_string()]
    });
    let facts = facts(record).into_iter().filter_map(|(label, fact)| Some((label, fact?)));
    [
        facts.map(|(label, fact)| format!("{label:12}{}\n", printable(&fact))).collect(),
        table(["Argument", "Value", "Points at"], arguments),
        table(["Variable", "Kind", "Offset", "Bytes", "Mapped at"], variables),
        table(["Global", "Bytes"], about.globals.iter().map(global)),
        table(["Static", "Bytes"], about.statics.iter().map(global)),
        table(["File", "Bytes"], files),
    ]
    .concat()
}

fn facts(record: &Record) -> Vec<(&'static str, Option<String>)> {
    let about = record.description();
    let known = |number: u64| (number > 0).then(|| number.to_string());
    let device = about.origin.as_ref().map_or(about.device_index.to_string(), |it| {
        format!("{} {}: {} ({})", it.plugin, about.device_index, it.device, it.processor)
    });
    let after = about.nanoseconds.map(|it| format!(" after {}", time(it))).unwrap_or_default();
    let outcome = about.outcome.map(|outcome| match outcome {
        Outcome::Finished => format!("finished{after}"),
        Outcome::Failed => format!("failed{after}"),
        _ => "the process ended during the launch".to_owned(),
    });
    let code = if record.has_bitcode() { "bitcode, for any device" } else { "native code only" };
    let variables = about.environment.iter().map(|(name, value)| format!("{name}={value}"));
    let runtime = about.origin.as_ref().map_or("another runtime", |origin| &origin.runtime);
    vec![
        ("Kernel", Some(about.kernel.clone())),
        ("Source", about.source.as_ref().map(|it| format!("{it}, in {}", it.function))),
        ("Launch", about.launch.map(|number| number.to_string())),
        ("Device", Some(device)),
        ("Teams", Some(extent(about.grid.teams, about.team_limits))),
        ("Threads", Some(extent(about.grid.threads, about.thread_limits))),
        ("Shared", known(about.dynamic_shared_bytes.into()).map(|bytes| bytes + " bytes")),
        ("Trip count", known(about.trip_count)),
        ("Outcome", outcome),
        ("Snapshot", Some(format!("{} bytes at {}", about.snapshot_bytes, about.arena))),
        ("Code", Some(code.to_owned())),
        ("Settings", variables.reduce(|all, next| format!("{all} {next}"))),
        ("Format", Some(format!("version {}, by {runtime}", record.format_version()))),
    ]
}

fn extent(xyz: [u32; 3], limits: Option<Limits>) -> String {
    let count = match xyz {
        [x, 1, 1] => x.to_string(),
        [x, y, z] => format!("{x} x {y} x {z}"),
    };
    match limits {
        None => format!("{count} (any number allowed)"),
        Some(Limits { min, max }) if min == max => format!("{count} (only {min} allowed)"),
        Some(Limits { min, max }) => format!("{count} ({min} to {max} allowed)"),
    }
}

fn pointee(about: &Description, word: u64) -> Option<String> {
    let variable = about.variable_at(DeviceAddr(word))?;
    let name = variable.name.clone().unwrap_or(format!("offset {}", variable.offset));
    Some(match DeviceAddr(word) - (about.arena + variable.offset) {
        0 => name,
        bytes => format!("{name} + {bytes} bytes"),
    })
}

fn variable(variable: &Variable) -> [String; 5] {
    let kind = match variable.kind {
        VariableKind::Mapped => "mapped",
        VariableKind::Private => "private",
        VariableKind::Explicit => "allocated",
        VariableKind::Scratch => "scratch",
        _ => "other",
    };
    [
        variable.name.clone().unwrap_or("-".into()),
        kind.into(),
        variable.offset.to_string(),
        variable.bytes.to_string(),
        variable.mapped_at.as_ref().map(ToString::to_string).unwrap_or_default(),
    ]
}
