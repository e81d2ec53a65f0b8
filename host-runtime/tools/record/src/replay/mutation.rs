//! Damages each file of the committed record in seeded ways. Readers may refuse, but never panic.

use std::fs;
use std::path::{Path, PathBuf};

use fastrand::Rng;
use serde_json::{Value, json};

use super::stale;
use crate::format::Part;
use crate::{Record, Result, statics};

const ROUNDS: u64 = 150;

/// Those that the committed record has.
const PARTS: [Part; 7] = [
    Part::Json,
    Part::Input,
    Part::Globals,
    Part::Image,
    Part::Bitcode,
    Part::Output,
    Part::GlobalsOutput,
];

fn copy_fixture(folder: &Path) -> PathBuf {
    let fixture = Path::new(env!("CARGO_MANIFEST_DIR")).join("../../../tests/fixtures/record-v1");
    let json = folder.join("record.json");
    for part in PARTS {
        fs::copy(part.beside(&fixture.join("record.json")), part.beside(&json)).unwrap();
    }
    json
}

/// All that replay does with a record before it runs any of its code.
fn read(json: &Path) -> Result<()> {
    let record = Record::open(json)?;
    let about = record.description();
    assert!(about.variables.iter().all(|variable| !about.name_of(variable).is_empty()));
    stale::find(&record, &about.unsaved, &Vec::from_iter(about.argument_words().map(|_| false)))?;
    super::compare::pieces(about).for_each(|(range, _)| assert!(range.end <= about.snapshot_bytes));
    statics::names(&record.image(Part::Bitcode)?);
    record.check().and(record.check_outputs())
}

fn damage(bytes: &[u8], random: &mut Rng) -> Vec<u8> {
    let mut bytes = bytes.to_vec();
    // Headers are where the sizes are.
    let reach = if random.bool() { bytes.len() } else { bytes.len().min(96) };
    let at = random.usize(..reach);
    match random.u8(..4) {
        0 => bytes.truncate(at),
        1 => bytes[at] ^= 1 << random.u8(..8),
        2 => bytes.iter_mut().skip(at).take(8).for_each(|byte| *byte = 0xff),
        _ => bytes.insert(at, random.u8(..)),
    }
    bytes
}

/// Damages each of `parts` in turn, and tells how often that changed it without being noticed.
fn unnoticed(json: &Path, parts: &[Part]) -> usize {
    let mut count = 0;
    for path in parts.iter().map(|part| part.beside(json)) {
        let whole = fs::read(&path).unwrap();
        for seed in 0..ROUNDS {
            let damaged = damage(&whole, &mut Rng::with_seed(seed));
            fs::write(&path, &damaged).unwrap();
            match read(json) {
                Ok(()) => count += usize::from(damaged != whole),
                Err(error) => assert!(error.to_string().contains("record."), "{seed}: {error}"),
            }
        }
        fs::write(&path, whole).unwrap();
    }
    count
}

#[test]
fn damaged_inputs_are_refused_by_name() {
    let folder = tempfile::tempdir().unwrap();
    let json = copy_fixture(folder.path());
    read(&json).unwrap();
    assert_eq!(unnoticed(&json, &[Part::Input, Part::Globals, Part::Image, Part::Bitcode]), 0);
}

#[test]
fn without_checksums_no_damage_causes_a_panic() {
    let folder = tempfile::tempdir().unwrap();
    let json = copy_fixture(folder.path());
    let mut keys: Value = serde_json::from_slice(&fs::read(&json).unwrap()).unwrap();
    keys["Files"] = json!({});
    fs::write(&json, keys.to_string()).unwrap();
    assert!(unnoticed(&json, &PARTS) < PARTS.len() * ROUNDS as usize);
}

#[test]
fn no_value_in_any_place_causes_a_panic() {
    fn places(value: &Value, path: String, found: &mut Vec<String>) {
        let items = value.as_array().into_iter().flatten().enumerate();
        let items = items.map(|(index, item)| (index.to_string(), item));
        let members = value.as_object().into_iter().flatten().map(|(key, it)| (key.clone(), it));
        items.chain(members).for_each(|(key, it)| places(it, format!("{path}/{key}"), found));
        found.push(path);
    }

    let folder = tempfile::tempdir().unwrap();
    let json = copy_fixture(folder.path());
    let whole: Value = serde_json::from_slice(&fs::read(&json).unwrap()).unwrap();
    let values = json!([null, 0, -1, 7, u64::MAX, 1e300, "", "\0", "0xffffffffffffffff", [], {}]);
    let (mut paths, mut refused) = (Vec::new(), 0);
    places(&whole, String::new(), &mut paths);
    for path in &paths {
        for value in values.as_array().unwrap() {
            let mut keys = whole.clone();
            *keys.pointer_mut(path).unwrap() = value.clone();
            fs::write(&json, keys.to_string()).unwrap();
            refused += usize::from(read(&json).is_err());
        }
    }
    assert!(refused > paths.len());
}
