//! A report as SARIF 2.1.0, which code hosts show beside the source.

use std::collections::BTreeSet;
use std::os::unix::ffi::OsStrExt;
use std::path::Path;

use ferry_check::{Ending, Finding, Location, Report};
use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, percent_encode};
use serde_json::{Value, json};

const SCHEMA: &str =
    "https://docs.oasis-open.org/sarif/sarif/v2.1.0/errata01/os/schemas/sarif-schema-2.1.0.json";

/// What a path in a URI cannot have.
const RESERVED: &AsciiSet = &NON_ALPHANUMERIC.remove(b'/').remove(b'-').remove(b'.').remove(b'_');

pub fn document(report: &Report, has_baseline: bool) -> String {
    let all = || {
        report
            .findings
            .iter()
            .map(|it| (it, "error"))
            .chain(report.notes.iter().map(|it| (it, "note")))
    };
    let kinds = BTreeSet::from_iter(all().map(|(it, _)| it.kind.name()));
    let driver = json!({
        "name": "ferry check",
        "version": env!("CARGO_PKG_VERSION"),
        "rules": Vec::from_iter(kinds.iter().map(|it| json!({"id": it}))),
    });
    let invocations = report.processes.iter().map(|it| {
        json!({"executionSuccessful": matches!(it.ended, Ending::Exit | Ending::Exec), "commandLine": ferry_toolchain::shell_words(&it.command)})
    });
    let root = root();
    let run = json!({
        "tool": {"driver": driver},
        "invocations": Vec::from_iter(invocations),
        "results": Vec::from_iter(all().map(|(it, level)| result(it, level, has_baseline, &root))),
    });
    format!("{:#}\n", json!({"$schema": SCHEMA, "version": "2.1.0", "runs": [run]}))
}

/// Code hosts take paths from the top of the repository.
fn root() -> std::path::PathBuf {
    let here = std::env::current_dir().unwrap_or_default();
    here.ancestors().find(|it| it.join(".git").exists()).unwrap_or(&here).to_owned()
}

fn result(finding: &Finding, level: &str, has_baseline: bool, root: &Path) -> Value {
    let related = finding.related.iter().filter_map(|it| location(&it.location, &it.label, root));
    let mut result = json!({
        "ruleId": finding.kind.name(),
        "level": level,
        "message": message(&format!("{}. Help: {}.", finding.message, finding.help)),
        "locations": Vec::from_iter(location(&finding.location, &finding.label, root)),
        "relatedLocations": Vec::from_iter(related.zip(1..).map(|(mut it, id)| {
            it["id"] = id.into();
            it
        })),
        "occurrenceCount": finding.count.max(1),
    });
    if has_baseline && level == "error" {
        result["baselineState"] = if finding.in_baseline { "unchanged" } else { "new" }.into();
    }
    result
}

/// In a message, brackets would make links and braces placeholders.
fn message(text: &str) -> Value {
    json!({"text": text.replace('[', "\\[").replace(']', "\\]").replace('{', "{{").replace('}', "}}")})
}

fn location(place: &Location, label: &str, root: &Path) -> Option<Value> {
    let path = Path::new(place.path.as_ref().or(place.file.as_ref())?);
    let path = path.strip_prefix(root).unwrap_or(path);
    let scheme = if path.is_absolute() { "file://" } else { "" };
    let uri = format!("{scheme}{}", percent_encode(path.as_os_str().as_bytes(), RESERVED));
    let mut physical = json!({"artifactLocation": {"uri": uri}});
    if let Some(line) = place.line {
        physical["region"] = json!({"startLine": line, "startColumn": place.column.unwrap_or(1)});
    }
    Some(json!({"physicalLocation": physical, "message": message(label)}))
}
