//! Which libLLVM a thread uses. A process may have those of several releases open.

use std::cell::Cell;
use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::sync::Mutex;

use ferry_plugin::{Error, Result};
use ferry_toolchain::llvm::{MAJOR_VERSION, RELEASES, RELEASES_IN_WORDS, Release};
use libloading::{Library, os};

use crate::sys::{self, Api};

thread_local! {
    static RELEASE: Cell<Release> = const { Cell::new(Release(MAJOR_VERSION)) };
    static OPEN: Cell<Option<&'static Api>> = const { Cell::new(None) };
}

/// Runs `work` with the libLLVM of `release`. No handle is `Send`, so none can pass between two libraries.
pub fn with_release<T: Send>(release: Release, work: impl FnOnce() -> T + Send) -> T {
    struct Restore(Release, Option<&'static Api>);
    impl Drop for Restore {
        fn drop(&mut self) {
            RELEASE.set(self.0);
            OPEN.set(self.1);
        }
    }
    let _restore = Restore(RELEASE.replace(release), OPEN.take());
    work()
}

/// The release that has written `bitcode`.
pub fn producer(bitcode: &[u8]) -> Option<Release> {
    const IDENTIFICATION_BLOCK: u64 = 13;
    let mut records = ferry_bitcode::records(bitcode, |block| block == IDENTIFICATION_BLOCK);
    let text = records.next()?.ok()?.text();
    text.strip_prefix("LLVM")?.split('.').next()?.parse().ok().map(Release)
}

/// The oldest installed release that can read both `bitcode` and the device runtime.
pub fn reader_of(bitcode: &[u8]) -> Result<Release> {
    let least = producer(bitcode).map_or(MAJOR_VERSION, |it| it.0.max(MAJOR_VERSION));
    let able = (least..).take_while(|it| RELEASES.contains(it)).map(Release);
    let chosen = able.clone().find(|&it| path_of(it).is_ok()).or_else(|| able.min());
    chosen.ok_or_else(|| {
        Error::Image(format!(
            "the image was made by LLVM {least}, which Ferry does not know\n\
             help: build the program with clang {RELEASES_IN_WORDS}"
        ))
    })
}

/// A program finds its compiler's libomp, so it can find that installation with no variable set.
fn path_of(release: Release) -> Result<PathBuf> {
    release.shared_library().or_else(|missing| {
        let mut found = None;
        ferry_os::for_each_object(|object| {
            let name = object.name.to_string_lossy();
            if let Some((folder, _)) = name.split_once("/libomp.so") {
                found = Some(Path::new(folder).join(release.shared_library_name()));
            }
        });
        found
            .filter(|it| release.0 != MAJOR_VERSION && it.exists())
            .ok_or_else(|| Error::Image(missing.to_string()))
    })
}

/// Opens this thread's libLLVM, unless that is done. It is never closed.
pub fn open() -> Result<&'static Api> {
    static ALL: Mutex<BTreeMap<Release, &'static Api>> = Mutex::new(BTreeMap::new());
    let (mut all, release) = (ferry_os::lock(&ALL), RELEASE.get());
    let api = match all.get(&release) {
        Some(&api) => api,
        None => Box::leak(Box::new(load(release)?)),
    };
    all.insert(release, api);
    OPEN.set(Some(api));
    Ok(api)
}

fn load(release: Release) -> Result<Api> {
    let path = path_of(release)?;
    let only_if_loaded = libc::RTLD_LAZY | libc::RTLD_NOLOAD;
    // SAFETY: this loads nothing.
    let is_shared = unsafe { os::unix::Library::open(Some(&path), only_if_loaded) }.is_ok();
    // SAFETY: libLLVM's initialisers only fill tables of its own.
    let api = unsafe { Library::new(&path) }.and_then(|it| Api::bind(it, release.0));
    let api = api.map_err(|error| {
        Error::Image(format!("cannot open LLVM: {error}\nhelp: reinstall `{}`", path.display()))
    })?;
    if !is_shared {
        // SAFETY: the handler has the right type.
        unsafe { (api.InstallFatalErrorHandler)(crate::fatal::handle) };
    }
    Ok(api)
}

/// The API, for those who hold one of its handles.
pub fn api() -> &'static Api {
    OPEN.get().expect("a handle exists only once libLLVM is open")
}

/// Sets LLVM's command-line options for the whole process, and ends it if one is unknown. So this is
/// only for Ferry's own commands, and never for a user's program.
pub fn set_process_options(options: &[String]) -> Result<()> {
    let words = ["ferry"].into_iter().chain(options.iter().map(String::as_str));
    let words = Vec::from_iter(words.map(sys::c_string));
    let pointers = Vec::from_iter(words.iter().map(|it| it.as_ptr()));
    let parse = open()?.ParseCommandLineOptions;
    // SAFETY: these are as many C strings as are counted.
    unsafe { parse(pointers.len() as i32, pointers.as_ptr(), c"".as_ptr()) };
    Ok(())
}
