//! The host side: `libomptarget` and the `ferry` command.

use std::path::Path;
use std::process::Command;

use anyhow::Result;
use ferry_toolchain::{COMPILERS, SONAME, llvm};

use crate::{Fingerprint, Prefix, Profile, Run, Workspace, files, shell_line, status};

/// Builds the host runtime and the `ferry` command into `prefix`.
pub fn build(workspace: &Workspace, profile: Profile, prefix: &Prefix) -> Result<()> {
    let mut cargo = workspace.cargo("build");
    cargo.args(["--profile", profile.name(), "--package", "ferry"]);
    let has_exports = workspace.root().join("host-runtime/exports/Cargo.toml").exists();
    if has_exports {
        cargo.args(["--package", "ferry-exports"]);
    }
    cargo.run()?;
    files::copy(&workspace.artifacts(profile).join("ferry"), &prefix.ferry())?;
    files::symlink(Path::new("../../bin/ferry"), &prefix.cubin_linker())?;
    for compiler in COMPILERS {
        files::symlink(Path::new("ferry"), &prefix.bin().join(format!("ferry-{compiler}")))?;
    }
    if has_exports { link(workspace, profile, prefix) } else { Ok(()) }
}

/// Links the library by hand, because a `cdylib` cannot give its symbols a version.
fn link(workspace: &Workspace, profile: Profile, prefix: &Prefix) -> Result<()> {
    let archive = workspace.artifacts(profile).join("libferry_exports.a");
    let version_script = workspace.root().join("host-runtime/exports/libomptarget.map");
    let mut cc = link_command(&archive, &version_script, profile)?;

    let library = prefix.host_library();
    let mut inputs = Fingerprint::default();
    inputs.metadata(&archive)?.content(&version_script)?.text(shell_line(&cc)).text(&library);
    inputs.refresh(&workspace.target().join("stamps/libomptarget"), &[&library], || {
        status("Linking", library.display());
        files::replace(&library, |draft| cc.arg("-o").arg(draft).run())
    })?;
    files::symlink(Path::new(SONAME), &prefix.lib().join("libomptarget.so"))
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
