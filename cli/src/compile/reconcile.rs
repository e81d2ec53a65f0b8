//! One set of choices for a command line and the objects that it links.

use std::path::PathBuf;

use anyhow::{Result, ensure};
use ferry_settings::stderr;
use ferry_toolchain::llvm::{MAJOR_VERSION, ROOT_VARIABLE, Release};

use super::invocation::Invocation;
use super::marker::{self, Choices};
use super::runtime_options::RuntimeOptions;
use super::targets::Targets;

/// How messages refer to the sources that the linking command compiles itself.
const OWN_SOURCES: &str = "this command line";

struct Object {
    /// Its file, which may be an archive.
    path: PathBuf,
    choices: Choices,
}

/// One device runtime serves all objects. So it has every debug bit that any of them asks for, and
/// makes only the assumptions that all of them allow.
pub fn choices(invocation: &Invocation, is_fortran: bool) -> Result<Choices> {
    let objects = linked_objects(invocation);
    let own = invocation.runtime_options;
    let mut all = Choices {
        targets: invocation.targets.clone(),
        runtime_options: own,
        aot: invocation.aot,
        has_fortran: is_fortran,
    };
    let has_sources = invocation.has_sources();
    if !has_sources && !objects.is_empty() {
        all.runtime_options.assumptions = !0;
    }
    // A source on this line is compiled for the targets that the line names, and no more.
    let follows_objects = !has_sources || all.targets == Targets::default();
    for Object { choices, .. } in &objects {
        if follows_objects {
            all.targets.merge(&choices.targets);
        }
        all.aot |= choices.aot;
        all.has_fortran |= choices.has_fortran;
        all.runtime_options.debug |= choices.runtime_options.debug;
        all.runtime_options.assumptions &= choices.runtime_options.assumptions;
    }
    all.targets.complete()?;
    ensure!(
        all.targets.spirv_triple().is_none() || is_fortran || Release::chosen().0 == MAJOR_VERSION,
        "Ferry builds for Intel GPUs only with clang {MAJOR_VERSION}\n\
         help: set {ROOT_VARIABLE} to that release, or unset it"
    );
    warn_of_dropped_assumptions(own, all.runtime_options, &objects);
    warn_of_no_common_target(&all.targets, &objects);
    Ok(all)
}

fn linked_objects(invocation: &Invocation) -> Vec<Object> {
    let paths = if invocation.links { invocation.inputs.objects() } else { Vec::new() };
    let in_file = |path: PathBuf| {
        let found = marker::read_file(&path).into_iter();
        found.map(move |choices| Object { path: path.clone(), choices })
    };
    paths.into_iter().flat_map(in_file).collect()
}

fn warn_of_dropped_assumptions(own: RuntimeOptions, kept: RuntimeOptions, objects: &[Object]) {
    let assumed = |object: &Object| object.choices.runtime_options.assumptions;
    let wanted = objects.iter().fold(own.assumptions, |bits, object| bits | assumed(object));
    let dropped = RuntimeOptions { debug: 0, assumptions: wanted & !kept.assumptions };
    if dropped.assumptions == 0 {
        return;
    }
    let objector = objects.iter().find(|object| dropped.assumptions & !assumed(object) != 0);
    stderr::warn(format_args!(
        "the device runtime ignores {}, which {} does not allow\n\
         help: compile every file with the same -fopenmp-assume flags",
        Vec::from_iter(dropped.assumption_flags()).join(" and "),
        objector.map_or(OWN_SOURCES.into(), |object| object.path.to_string_lossy()),
    ));
}

/// Such a link succeeds, but each of its images lacks the kernels of some file.
fn warn_of_no_common_target(linked: &Targets, objects: &[Object]) {
    let (mut common, mut narrowed_by) = (linked.models(), OWN_SOURCES.into());
    for Object { path, choices } in objects {
        let (own, name) = (choices.targets.models(), path.to_string_lossy());
        if common.is_disjoint(&own) {
            return stderr::warn(format_args!(
                "{name} is built for {}, but {narrowed_by} for {}, so no device gets every kernel\n\
                 help: compile every file with the same --offload-arch",
                Vec::from_iter(own).join(" and "),
                Vec::from_iter(common).join(" and "),
            ));
        }
        if !common.is_subset(&own) {
            common.retain(|model| own.contains(model));
            narrowed_by = name;
        }
    }
}
