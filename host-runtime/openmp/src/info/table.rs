//! A device's mappings as a table.

use ferry_mapping::{Counts, Mapping, SourceLocation};

use super::prefixed;
use crate::Device;

/// The lines that list what is mapped on `device` after the directive at `location`.
pub fn describe_mappings(device: &Device, location: &SourceLocation) -> String {
    let rows = device.table().describe_all(row);
    if rows.is_empty() {
        let empty = "OpenMP Host-Device pointer mappings table empty";
        return prefixed(device.number(), [empty.to_owned()]);
    }
    let heading = [
        format!("OpenMP Host-Device pointer mappings after block at {}:", location.brief()),
        format!(
            "{:18} {:18} Size (B) DynRefCount HoldRefCount Declaration",
            "Host Ptr", "Target Ptr"
        ),
    ];
    prefixed(device.number(), heading.into_iter().chain(rows))
}

fn row(mapping: &Mapping) -> String {
    let Mapping { host, device, variable, .. } = mapping;
    let Counts { dynamic, hold } = mapping.counts();
    format!(
        "{} {device} {:<8} {:11} {:12} {} at {}",
        host.begin,
        host.bytes(),
        count(dynamic),
        count(hold),
        variable.expression,
        variable.declared.brief()
    )
}

pub(super) fn count(count: u32) -> String {
    if count == Counts::INFINITE { "INF".to_owned() } else { count.to_string() }
}
