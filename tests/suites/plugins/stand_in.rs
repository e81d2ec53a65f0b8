//! The test's end of a stand-in driver.

use std::ffi::CStr;
use std::fs;
use std::path::{Path, PathBuf};

use anyhow::{Result, anyhow};
use ferry_plugin_common::interface::{HeaderCheck, Library};
use ferry_stand_in::control::{Fail, GetTally, Tally};
use ferry_tests::{Finish, command};
use ferry_toolchain::llvm;

pub struct StandIn {
    pub path: PathBuf,
    pub library: Library,
    fail: Fail,
    tally: GetTally,
}

impl StandIn {
    pub fn open(package: &str) -> Result<Self> {
        let path = ferry_tests::stand_in(package)?;
        // SAFETY: it is our own library, and these are the types of its two functions.
        unsafe {
            let library = Library::open(&[&path]).map_err(|cause| anyhow!(cause))?;
            let fail = library.function("ferry_stand_in_fail").expect("it is a stand-in");
            let tally = library.function("ferry_stand_in_tally").expect("it is a stand-in");
            Ok(Self { path, library, fail, tally })
        }
    }

    /// As `ferry_stand_in_fail`.
    pub fn fail(&self, function: &CStr, skip: u64, status: u32) {
        // SAFETY: the name is a C string.
        unsafe { (self.fail)(function.as_ptr(), skip, status) }
    }

    pub fn tally(&self) -> Tally {
        (self.tally)()
    }
}

/// Compiles a plugin's assumptions after the vendor's own `headers`, which are under `folder`.
pub fn check_header(folder: &Path, headers: &[&str], assumptions: &HeaderCheck) -> Result<()> {
    let includes = String::from_iter(headers.iter().map(|name| format!("#include <{name}>\n")));
    let source = tempfile::Builder::new().suffix(".cpp").tempfile()?;
    fs::write(&source, includes + assumptions.source())?;
    let mut clang = command(llvm::tool("clang++")?);
    clang.args(["-std=c++17", "-fsyntax-only", "-isystem"]).arg(folder).arg(source.path());
    clang.succeed().map(drop)
}
