//! Installs Debian packages, and says so. Without the rights to, it gives the exact command.

use std::io::{IsTerminal, stdin};
use std::process::Command;

use anyhow::{Result, bail, ensure};
use ferry_builder::setup::{Need, missing_packages};
use ferry_builder::{Run, status};
use ferry_toolchain::{find_program, llvm};

/// Installs the packages of those `needs` that are not met.
pub fn install(needs: &[Need]) -> Result<()> {
    let packages = missing_packages(needs)?;
    if packages.is_empty() {
        return Ok(());
    }
    let list = Vec::from_iter(packages.iter().map(String::as_str)).join(" ");
    let variable = llvm::ROOT_VARIABLE;
    ensure!(
        find_program("apt-get").is_some(),
        "this system lacks what Debian calls {list}\n\
         help: install its own packages for those, and set {variable} if LLVM is somewhere unusual"
    );
    let Some(as_root) = become_root() else {
        bail!(
            "installing {list} needs root\n\
             help: run `sudo apt-get update && sudo apt-get install --no-install-recommends {list}`"
        );
    };
    status("Installing", format!("{list} (apt)"));
    let apt = || {
        let mut apt = Command::new(as_root[0]);
        apt.args(&as_root[1..]).args(["DEBIAN_FRONTEND=noninteractive", "apt-get", "-qq", "-y"]);
        apt.args(["-o", "DPkg::Lock::Timeout=300"]);
        apt
    };
    // One broken source fails the update, yet the others may still have the packages.
    if let Err(error) = apt().arg("update").run() {
        status("Warning", error);
    }
    apt().args(["install", "--no-install-recommends"]).args(&packages).read()?;
    match missing_packages(needs)?.first() {
        None => Ok(()),
        Some(package) => bail!(
            "{package} is installed, but its files are not where Ferry looks\n\
             help: check PATH and {variable}"
        ),
    }
}

/// The words that run `NAME=value command` as root, if this user may.
fn become_root() -> Option<&'static [&'static str]> {
    if Command::new("id").arg("-u").read().is_ok_and(|id| id == "0") {
        Some(&["env"])
    } else {
        let may_ask = stdin().is_terminal();
        Command::new("sudo")
            .args((!may_ask).then_some("-n"))
            .arg("true")
            .succeeds()
            .then_some(&["sudo", "env"])
    }
}
