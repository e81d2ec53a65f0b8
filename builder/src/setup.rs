//! What a build needs: it names any Debian packages that are missing, and fetches Rust's source.

use std::collections::BTreeSet;
use std::fs::File;
use std::path::PathBuf;
use std::process::Command;

use anyhow::{Context, Result, ensure};
use ferry_toolchain::{find_program, llvm, user_tool};

use crate::{Fingerprint, Run, files, rustc, shell_line, status};

/// Something that comes from a Debian package.
#[derive(Clone, Copy, Debug)]
pub enum Need {
    /// A program of LLVM, such as `clang`.
    LlvmTool(&'static str),
    /// A library of LLVM, by the function that finds it.
    LlvmLibrary(fn() -> Result<PathBuf, llvm::Missing>),
    /// A program on `PATH`, and its package.
    Program(&'static str, &'static str),
    /// A file at a fixed path, and its package.
    File(&'static str, &'static str),
}

/// What it takes to build Ferry, and to build and run C and C++ programs with it.
pub const BUILD_NEEDS: &[Need] = &[
    Need::LlvmTool("clang"),
    Need::LlvmTool("clang-linker-wrapper"),
    Need::LlvmTool("ld.lld"),
    Need::LlvmTool(ferry_toolchain::PACKAGER),
    Need::LlvmTool("opt"),
    Need::LlvmLibrary(llvm::shared_library),
    Need::LlvmLibrary(llvm::libomp),
];

impl Need {
    fn missing_package(self) -> Option<String> {
        match self {
            Self::LlvmTool(name) => llvm::tool(name).err().map(|missing| missing.package),
            Self::LlvmLibrary(find) => find().err().map(|missing| missing.package),
            Self::Program(name, package) => find_program(name).is_none().then(|| package.into()),
            Self::File(path, package) => File::open(path).is_err().then(|| package.into()),
        }
    }
}

/// The packages of those `needs` that are not met.
pub fn missing_packages(needs: &[Need]) -> Result<BTreeSet<String>> {
    llvm::check_chosen_version()?;
    Ok(needs.iter().filter_map(|need| need.missing_package()).collect())
}

/// Fails unless all `needs` are met, with the one command that installs the rest.
pub fn require(needs: &[Need]) -> Result<()> {
    let list = Vec::from_iter(missing_packages(needs)?).join(" ");
    ensure!(
        list.is_empty(),
        "this system lacks {list}\n\
         help: run `sudo apt-get update && sudo apt-get install --no-install-recommends {list}`, \
         or set {} if LLVM is somewhere unusual",
        llvm::ROOT_VARIABLE
    );
    Ok(())
}

/// Installs the rustup component that gives `cargo <subcommand>`.
pub fn cargo_subcommand(subcommand: &str, component: &str) -> Result<()> {
    let _turn = lock_rustup()?;
    if Command::new("cargo").args([subcommand, "--version"]).succeeds() {
        return Ok(());
    }
    add_component(component)
}

/// The folder with the source of Rust's `core`, installed if need be.
pub fn rust_src() -> Result<PathBuf> {
    const LIBRARY: &str = "lib/rustlib/src/rust/library";
    let _turn = lock_rustup()?;
    let in_sysroot =
        PathBuf::from(rustc::command().args(["--print", "sysroot"]).read()?).join(LIBRARY);
    if in_sysroot.exists() {
        return Ok(in_sysroot);
    }
    let banner = rustc::command().arg("--version").read()?;
    let version = banner.split(' ').nth(1).context("`rustc --version` gave no version")?;
    let name = format!("rust-src-{version}");
    let cached = user_tool(&name).is_some_and(|folder| folder.join(LIBRARY).exists());
    if !cached && add_component("rust-src").is_ok() && in_sysroot.exists() {
        return Ok(in_sysroot);
    }
    let folder = conda(&name, &[&format!("rust-src={version}")])
        .context("cannot install Rust's source\nhelp: run `rustup component add rust-src`")?;
    Ok(folder.join(LIBRARY))
}

/// rustup has no lock of its own: of two that install at once, one fails. Looking for a component
/// needs the lock too, as it may be half unpacked.
fn lock_rustup() -> Result<File> {
    Ok(lock_tool("rustup")?.1)
}

fn add_component(component: &str) -> Result<()> {
    status("Installing", format!("{component} (rustup)"));
    Command::new("rustup").args(["component", "add", component]).run()
}

/// The program that installs from conda-forge, if there is one. Debian has none.
pub fn conda_client() -> Option<PathBuf> {
    ["micromamba", "mamba", "conda"].into_iter().find_map(find_program)
}

/// Installs `packages` from conda-forge as the [`user_tool`] `name`, and returns its folder. What they
/// depend on is left out if the first word is `--no-deps`.
pub fn conda(name: &str, packages: &[&str]) -> Result<PathBuf> {
    let (folder, _lock) = lock_tool(name)?;
    let stamp = folder.with_added_extension("stamp");
    Fingerprint::default().text(packages.join(" ")).refresh(&stamp, &[&folder], || {
        let client = conda_client();
        let mut create = Command::new(client.as_deref().unwrap_or("micromamba".as_ref()));
        create.args(["create", "--yes", "--quiet", "--override-channels"]);
        create.args(["--channel", "conda-forge", "--prefix"]).arg(&folder).args(packages);
        ensure!(
            client.is_some(),
            "{name} comes from conda-forge, and there is no micromamba, mamba or conda\n\
             help: install one and try again; this will then run `{}`",
            shell_line(&create)
        );
        status(
            "Installing",
            format!("{} (conda-forge) in {}", packages.join(" "), folder.display()),
        );
        create.run()
    })?;
    Ok(folder)
}

/// The folder of the [`user_tool`] `name`, and a lock that keeps other checkouts out of it.
pub fn lock_tool(name: &str) -> Result<(PathBuf, File)> {
    let folder = user_tool(name).context("there is no folder for tools\nhelp: set HOME")?;
    files::create_folder(folder.parent().unwrap_or(&folder))?;
    let path = folder.with_added_extension("lock");
    let lock = File::create(&path).and_then(|file| file.lock().map(|()| file));
    Ok((folder, lock.with_context(|| format!("cannot lock {}", path.display()))?))
}
