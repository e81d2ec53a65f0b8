//! Each way of installing gives a Ferry that works away from the checkout: in a path with spaces,
//! for an ordinary user.

use std::fs::{self, Permissions};
use std::os::unix::fs::{MetadataExt, PermissionsExt};
use std::os::unix::process::CommandExt;
use std::path::Path;

use anyhow::Result;
use ferry_builder::{BUNDLE_VARIABLE, Workspace, files, package};
use ferry_tests::{Finish, Outcome, command, prefix, source_path};
use tempfile::TempDir;

/// An empty home that anyone may write to.
fn home() -> Result<TempDir> {
    let home = tempfile::Builder::new().prefix("a home, with spaces ").tempdir()?;
    fs::set_permissions(home.path(), Permissions::from_mode(0o777))?;
    Ok(home)
}

/// Runs `script` in `home`, with nothing of this environment, and never as root.
fn as_user(home: &Path, bin: &Path, script: &str) -> Result<Outcome> {
    const NOBODY: u32 = 65534;
    let mut shell = command("/bin/sh");
    shell.args(["-ec", script]).current_dir(home).env_clear().env("HOME", home);
    shell.env("PATH", format!("{}:{}", bin.display(), std::env::var("PATH")?));
    let llvm = ferry_toolchain::llvm::ROOT_VARIABLE;
    shell.envs(std::env::var_os(llvm).map(|root| (llvm, root))).env("FERRY_DEVICE", "vgpu");
    if fs::metadata(home)?.uid() == 0 {
        shell.uid(NOBODY).gid(NOBODY);
    }
    shell.succeed()
}

/// Builds a program for a GPU, and traces it on the virtual one.
fn check_main_job(home: &Path, bin: &Path) -> Result<()> {
    fs::copy(source_path("examples/scratch.c"), home.join("scratch.c"))?;
    let script = "ferry cc -O1 -fopenmp-target-debug=2 scratch.c -o scratch
                  ./scratch
                  ferry run --debug 2 -- ./scratch 2>&1";
    as_user(home, bin, script)?
        .stdout_has(&[r"\Asums: 8192 24576$", "Thread 0 Entering __kmpc_target_init"])?;
    Ok(())
}

#[test]
fn the_tarball_works_wherever_it_is_unpacked() -> Result<()> {
    let (home, dist) = (home()?, tempfile::tempdir()?);
    let tarball = package::tarball(&Workspace::locate(), prefix(), dist.path())?;
    let root = home.path().join("my ferry");
    fs::create_dir(&root)?;
    command("tar")
        .arg("-xf")
        .arg(tarball)
        .arg("--strip-components=1")
        .current_dir(&root)
        .succeed()?;
    for file in
        ["bash-completion/completions/ferry", "doc/ferry/LICENSE", "doc/ferry/docs/install.md"]
    {
        assert!(fs::metadata(root.join("share").join(file))?.len() > 0, "{file}");
    }
    check_main_job(home.path(), &root.join("bin"))?;

    // CMake finds the package through PATH.
    let script = "cmake -B build -S 'my ferry/share/doc/ferry/examples/project' \
                      -DCMAKE_C_COMPILER=gcc 2>&1 || true";
    as_user(home.path(), &root.join("bin"), script)?
        .stdout_has(&["Ferry needs clang 21, 22 or 23"])?;
    Ok(())
}

/// Commits the working tree to `repository`. The same files give the same commit, and no rebuild.
fn snapshot(tree: &Path, repository: &Path) -> Result<()> {
    let script = r#"git init --quiet --bare; export GIT_WORK_TREE="$1"; cd "$1"; git add --all
                    git update-ref HEAD "$(git commit-tree -m Snapshot "$(git write-tree)")""#;
    files::create_folder(repository)?;
    let mut shell = command("sh");
    shell.args(["-ec", script, "sh"]).arg(tree).env("GIT_DIR", repository);
    shell.env_remove("GIT_INDEX_FILE").env("GIT_CONFIG_GLOBAL", "/dev/null");
    for role in ["AUTHOR", "COMMITTER"] {
        let identity = [("NAME", "test"), ("EMAIL", "test@invalid"), ("DATE", "@0 +0000")];
        shell.envs(identity.map(|(field, value)| (format!("GIT_{role}_{field}"), value)));
    }
    shell.succeed().map(drop)
}

/// The command is built as `cargo install` builds it. The libraries that it carries are those under
/// test, unless FERRY_TEST_FULL_INSTALL asks for the minutes that building them again takes.
#[test]
fn cargo_install_from_git_gives_a_whole_ferry() -> Result<()> {
    let (home, workspace) = (home()?, Workspace::locate());
    let repository = workspace.target().join("test-cache/snapshot.git");
    snapshot(workspace.root(), &repository)?;
    let mut cargo = command(env!("CARGO"));
    cargo.args(["install", "--locked", "--quiet", "ferry", "--root"]).arg(home.path());
    cargo.arg("--git").arg(format!("file://{}", repository.display()));
    cargo.arg("--target-dir").arg(workspace.target());
    if std::env::var_os("FERRY_TEST_FULL_INSTALL").is_none() {
        cargo.arg("--debug").env(BUNDLE_VARIABLE, prefix().root());
    }
    cargo.finish_within(ferry_tests::TIMEOUT * 15)?.success()?;

    let bin = home.path().join("bin");
    check_main_job(home.path(), &bin)?;
    let script = r#"cd "$(ferry prefix)"; pwd; bin/ferry-cc --version; ls lib/pkgconfig"#;
    as_user(home.path(), &bin, script)?.stdout_has(&[
        "spaces .*/.local/share/ferry/",
        "clang version 22",
        "ferry.pc",
    ])?;
    Ok(())
}
