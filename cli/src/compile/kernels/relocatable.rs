//! Device code that waits in objects for a device link, and the object that such a link makes.
//!
//! An object holds each GPU's bitcode after a line of text, which the link searches for, as it does for a
//! [`marker`](crate::compile::marker). The object registers a list of images that only the link defines.

use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};

use anyhow::{Result, ensure};
use ferry_builder::files;
use ferry_jit::llvm::ir::{Linkage, Visibility};
use ferry_jit::llvm::{Context, FileKind, Module, OptLevel, TargetMachine};
use memchr::memmem;

use super::device_link;
use super::host_object::{self, DeviceCode};
use crate::compile::marker;

/// Then come the unit, the GPU and the size of the bitcode.
const UNLINKED: &str = "ferry-relocatable/1 ";
/// Then come the units.
const LINKED: &str = "ferry-device-link/1 ";
const MOST_LINE_BYTES: usize = 1 << 20;

/// A linker that misses it names it, so it says what to do.
fn symbol(unit: &str) -> String {
    format!("__ferry_needs_a_device_link_{unit}")
}

fn add_note(module: &Module<'_>, bytes: &[u8]) {
    let note = module.add_variable("ferry.note", module.c_string(bytes));
    note.make_local();
    note.set_constant(true);
    note.set_section(".ferry.device_code");
    module.keep(note);
}

/// Returns the symbol of the list of images.
pub fn embed(host: &Module<'_>, unit: &str, code: &[DeviceCode]) -> String {
    for (gpu, bitcode) in code {
        add_note(
            host,
            &[format!("{UNLINKED}{unit} {gpu} {}\n", bitcode.len()).as_bytes(), bitcode].concat(),
        );
    }
    symbol(unit)
}

/// The words of each line that starts with `start`, and the bytes after it.
fn lines<'a>(bytes: &'a [u8], start: &'a str) -> impl Iterator<Item = (Vec<&'a str>, &'a [u8])> {
    memmem::find_iter(bytes, start).filter_map(move |at| {
        let rest = &bytes[at + start.len()..];
        let end = memchr::memchr(b'\n', &rest[..rest.len().min(MOST_LINE_BYTES)])?;
        Some((str::from_utf8(&rest[..end]).ok()?.split(' ').collect(), &rest[end + 1..]))
    })
}

/// By unit and GPU, the bitcode in `objects` that no device link among them has taken.
#[derive(Default)]
pub struct Unlinked(BTreeMap<String, BTreeMap<String, Vec<u8>>>);

impl Unlinked {
    pub fn find(objects: &[PathBuf]) -> Self {
        let (mut units, mut linked) = (Self::default(), BTreeSet::new());
        for bytes in objects.iter().flat_map(|it| marker::contents(it)) {
            linked.extend(lines(&bytes, LINKED).flat_map(|it| it.0).map(str::to_owned));
            for (words, rest) in lines(&bytes, UNLINKED) {
                if let [unit, gpu, size] = words[..]
                    && let Some(bitcode) =
                        size.parse().ok().and_then(|size: usize| rest.get(..size))
                {
                    units.0.entry(unit.into()).or_default().insert(gpu.into(), bitcode.into());
                }
            }
        }
        units.0.retain(|unit, _| !linked.contains(unit));
        units
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    /// Links it, and writes the object that holds the images.
    pub fn link(&self, output: &Path) -> Result<()> {
        let context = Context::new()?;
        let all = BTreeSet::from_iter(self.0.values().flat_map(BTreeMap::keys));
        let mut gpus = Vec::from_iter(
            all.iter().filter(|gpu| self.0.values().all(|it| it.contains_key(**gpu))),
        );
        ensure!(
            self.is_empty() || !gpus.is_empty(),
            "the objects are built for different GPUs, {all:?}\nhelp: compile every file for the same ones"
        );
        gpus.sort_by_key(|it| crate::compile::targets::age(it));
        let link = |gpu: &&&String| {
            let modules =
                self.0.values().map(|it| context.parse(&it[**gpu], "relocatable device code"));
            Ok((
                (**gpu).clone(),
                device_link::link(&context, modules.collect::<Result<_, _>>()?, gpu)?,
            ))
        };
        let code = gpus.iter().map(link).collect::<Result<Vec<_>>>()?;

        let machine = TargetMachine::new("x86_64-pc-linux-gnu", "", "", OptLevel::O0)?;
        let mut object = context.parse(b"", "device link")?;
        object.retarget(&machine);
        let images = host_object::list_images(&object, &code);
        images.make_local();
        for unit in self.0.keys() {
            let alias = object.add_alias(&symbol(unit), images.content_type(), images, 0);
            alias.set_linkage(Linkage::Weak, Visibility::Hidden);
        }
        let units = Vec::from_iter(self.0.keys().map(String::as_str)).join(" ");
        add_note(&object, format!("{LINKED}{units}\n").as_bytes());
        files::write(output, object.emit(&machine, FileKind::Object)?)
    }
}
