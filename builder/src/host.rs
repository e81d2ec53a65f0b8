//! The host side: `libomptarget` and the `ferry` command.

use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::Result;
use ferry_toolchain::{
    COMPILERS, FLANG, KERNEL_REPLAY, LINKER_WRAPPER, LLD, NVIDIA_ASSEMBLER, NVIDIA_LINKER,
    OLD_PACKAGER, PACKAGER, SONAME, llvm,
};
use object::{Object, ObjectSymbol};

use crate::{
    BUNDLE_VARIABLE, Fingerprint, Prefix, Profile, Run, Workspace, files, shell_line, status,
};

/// Builds the host runtime and the `ferry` command into `prefix`.
pub fn build(workspace: &Workspace, profile: Profile, prefix: &Prefix) -> Result<()> {
    let mut cargo = compile_library(workspace, profile);
    if profile == Profile::Release {
        cargo.env(BUNDLE_VARIABLE, "no");
    }
    cargo.args(["--package", "ferry"]).run()?;
    files::copy(&workspace.artifacts(profile).join("ferry"), &prefix.ferry())?;
    link_command_names(prefix)?;
    link(workspace, profile, prefix)
}

/// Builds all that [`build`] does, apart from the command itself.
pub fn build_library(workspace: &Workspace, prefix: &Prefix) -> Result<()> {
    compile_library(workspace, Profile::Release).arg("--locked").run()?;
    link_command_names(prefix)?;
    link(workspace, Profile::Release, prefix)
}

fn compile_library(workspace: &Workspace, profile: Profile) -> Command {
    let mut cargo = workspace.cargo("build");
    cargo.args(["--profile", profile.name(), "--package", "ferry-exports"]);
    cargo
}

/// Makes the other names under which `ferry` is started.
fn link_command_names(prefix: &Prefix) -> Result<()> {
    for compiler in COMPILERS {
        files::symlink(Path::new("ferry"), &prefix.bin().join(format!("ferry-{compiler}")))?;
    }
    files::symlink(Path::new("ferry"), &prefix.bin().join(KERNEL_REPLAY))?;
    for name in [NVIDIA_LINKER, LLD] {
        files::symlink(Path::new("../../bin/ferry"), &prefix.device_linkers().join(name))?;
    }
    let (clang, flang) = (prefix.clang_wrappers(), prefix.flang_wrappers());
    let wrappers = [
        clang.join(PACKAGER),
        clang.join(OLD_PACKAGER),
        prefix.link_wrappers().join(LINKER_WRAPPER),
        flang.join(FLANG),
        flang.join(NVIDIA_ASSEMBLER),
    ];
    wrappers.iter().try_for_each(|it| files::symlink(Path::new("../../../bin/ferry"), it))
}

/// Links the library by hand, because a `cdylib` cannot give its symbols a version.
fn link(workspace: &Workspace, profile: Profile, prefix: &Prefix) -> Result<()> {
    let archive = workspace.artifacts(profile).join("libferry_exports.a");
    let version_script = workspace.root().join("host-runtime/exports/libomptarget.map");
    let mut cc = link_command(&archive, &version_script, profile)?;

    let library = prefix.host_library();
    let mut inputs = Fingerprint::default();
    inputs.metadata(&archive)?.content(&version_script)?.text(shell_line(&cc)).text(&library);
    let outputs = [library.clone(), prefix.cudart_library()].into_iter();
    let outputs = Vec::from_iter(outputs.chain(prefix.host_library_aliases()));
    let outputs = Vec::from_iter(outputs.iter().map(PathBuf::as_path));
    inputs.refresh(&workspace.target().join("stamps/libomptarget"), &outputs, || {
        status("Linking", library.display());
        files::replace(&library, |draft| cc.arg("-o").arg(draft).run())?;
        prefix
            .host_library_aliases()
            .try_for_each(|it| link_alias(&it, &library, &version_script))?;
        link_cudart(workspace, prefix)
    })?;
    files::symlink(Path::new(SONAME), &prefix.lib().join("libomptarget.so"))
}

/// Links an empty library that has the name of `alias` and the runtime's version, and needs the runtime.
fn link_alias(alias: &Path, runtime: &Path, version_script: &Path) -> Result<()> {
    let mut cc = Command::new(llvm::tool("clang")?);
    cc.args(["-shared", "-nostdlib", "-fuse-ld=lld", "-Wl,--undefined-version,-rpath,$ORIGIN"]);
    cc.arg(format!("-Wl,-soname,{}", alias.file_name().unwrap_or_default().display()));
    cc.args(["-Xlinker", "--version-script", "-Xlinker"]).args([version_script, runtime]);
    files::replace(alias, |draft| cc.arg("-o").arg(draft).run())
}

/// Links a library in which each function of CUDA and HIP jumps to its export in the host runtime.
///
/// It has no `SONAME`, so a program that is linked with its path finds it with no `rpath`.
fn link_cudart(workspace: &Workspace, prefix: &Prefix) -> Result<()> {
    const EXPORT: &str = "__ferry_cudart_";
    let bytes = std::fs::read(prefix.host_library())?;
    let runtime = object::File::parse(&*bytes)?;
    let names = runtime.dynamic_symbols().filter_map(|it| it.name().ok()?.strip_prefix(EXPORT));
    let jump =
        |name| format!(".globl {name}\n.type {name},@function\n{name}: jmp {EXPORT}{name}@PLT\n");
    let source = workspace.target().join("stamps/cudart.s");
    files::write(&source, String::from_iter(names.map(jump)))?;
    let mut cc = Command::new(llvm::tool("clang")?);
    cc.args(["-shared", "-nostdlib", "-fuse-ld=lld", "-Wl,-z,defs,-z,noexecstack,-rpath,$ORIGIN"]);
    cc.arg(source).arg(prefix.host_library());
    files::replace(&prefix.cudart_library(), |draft| cc.arg("-o").arg(draft).run())
}

fn link_command(archive: &Path, version_script: &Path, profile: Profile) -> Result<Command> {
    let mut cc = Command::new(llvm::tool("clang")?);
    cc.args(["-shared", "-fuse-ld=lld", "-Wl,--gc-sections,--build-id,-z,defs"]);
    cc.arg(format!("-Wl,-soname,{SONAME}"));
    cc.args(["-Xlinker", "--version-script", "-Xlinker"]).arg(version_script);
    // Threads, `atexit` and `pthread_atfork` handlers point into the library until the process ends.
    cc.arg("-Wl,-z,nodelete");
    // Nothing refers to the members that hold constructors and destructors.
    cc.arg("-Wl,--whole-archive").arg(archive).arg("-Wl,--no-whole-archive");
    cc.args(["-Wl,--as-needed", "-lgcc_s", "-lpthread", "-ldl", "-lrt", "-lm"]);
    if profile == Profile::Release {
        cc.arg("-Wl,--strip-debug");
    }
    Ok(cc)
}
