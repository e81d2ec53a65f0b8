//! What a link needs if its objects call CUDA or HIP.

use std::collections::BTreeSet;
use std::ffi::OsString;
use std::fs;
use std::path::{Path, PathBuf};

use anyhow::{Result, bail};
use ferry_runtime::abi::kernel_language::REGISTER;
use memchr::memmem;
use object::{Object, ObjectSymbol};

use super::relocatable::Unlinked;
use crate::compile::invocation::Invocation;
use crate::compile::marker;
use crate::installation;

/// The libraries whose place Ferry's takes.
pub const RUNTIMES: [&str; 6] =
    ["cudart", "cudart_static", "cudadevrt", "cuda", "nvidia-ml", "amdhip64"];

/// The starts of the vendors' libraries that need their own runtime.
const LIBRARIES: &str = "cublas cufft curand cusparse cusolver cudnn cutensor nccl npp nvrtc hipblas hipfft \
    hiprand hipsparse hipsolver hiprtc rocblas rocfft rocrand rocsparse rocsolver rccl";

/// What Ferry lacks, by a piece of the names of its functions.
const ABSENT: [(&str, &str); 7] = [
    ("Graph", "graphs"),
    ("Capture", "graphs"),
    ("Texture", "textures"),
    ("Surface", "surfaces"),
    ("Array", "arrays for textures"),
    ("Ipc", "memory that processes share"),
    ("Pool", "memory pools"),
];

pub fn has_kernels(objects: &[PathBuf]) -> bool {
    objects
        .iter()
        .flat_map(|it| marker::contents(it))
        .any(|it| memmem::find(&it, REGISTER.as_bytes()).is_some())
}

/// Does the device link alone.
pub fn link_devices(invocation: &Invocation, output: &Path) -> Result<()> {
    Unlinked::find(&invocation.inputs.objects()).link(output)
}

/// Puts Ferry's library in the place of the vendor's, and adds a device link if the objects lack one.
pub fn prepare(invocation: &mut Invocation, scratch: &Path) -> Result<()> {
    let (prefix, mut kept) = (installation::locate()?, Vec::new());
    let mut words = std::mem::take(&mut invocation.passed_on).into_iter();
    while let Some(word) = words.next() {
        let word = if word == "-l" {
            OsString::from_iter([word, words.next().unwrap_or_default()])
        } else {
            word
        };
        match word.to_str().and_then(|it| it.strip_prefix("-l")) {
            Some(name) if RUNTIMES.contains(&name) => {}
            Some(name) if LIBRARIES.split(' ').any(|it| name.starts_with(it)) => bail!(
                "`-l{name}` is a library of the vendor's, which cannot run on Ferry's runtime\n\
                 help: leave it out if the program does not call it, or else build with the vendor's compiler"
            ),
            _ => kept.push(word),
        }
    }
    let unlinked = Unlinked::find(&invocation.inputs.objects());
    if !unlinked.is_empty() {
        let object = scratch.join("device-link.o");
        unlinked.link(&object)?;
        kept.extend(["-x".into(), "none".into(), object.into()]);
    }
    kept.extend([
        OsString::from_iter(["-L".into(), prefix.lib().into_os_string()]),
        "-lferry-cudart".into(),
        // The code of `--check` calls it.
        "-lomptarget".into(),
    ]);
    kept.extend(["-Xlinker".into(), "-rpath".into(), "-Xlinker".into(), prefix.lib().into()]);
    invocation.passed_on = kept;
    Ok(())
}

/// The functions of CUDA and HIP that `objects` call and Ferry lacks, for a link that has failed.
pub fn explain_failure(objects: &[PathBuf]) -> Result<()> {
    let (mut needed, mut defined) = (BTreeSet::new(), BTreeSet::new());
    let mut read = |bytes: &[u8]| {
        let Ok(file) = object::File::parse(bytes) else { return };
        for symbol in file.symbols() {
            let set = if symbol.is_undefined() { &mut needed } else { &mut defined };
            set.extend(symbol.name().map(str::to_owned));
        }
    };
    read(&fs::read(installation::locate()?.cudart_library())?);
    for bytes in objects.iter().flat_map(|it| marker::contents(it)) {
        marker::members(&bytes).into_iter().for_each(&mut read);
    }
    for name in needed.difference(&defined) {
        let has = |start| {
            name.strip_prefix(start).is_some_and(|it: &str| it.starts_with(char::is_uppercase))
        };
        let feature = match ABSENT.iter().find(|it| name.contains(it.0)) {
            _ if has("cu") => "that part of CUDA's driver interface",
            _ if has("nvml") => "that part of NVML",
            _ if LIBRARIES.split(' ').any(has) => "the vendors' libraries",
            _ if !has("cuda") && !has("hip") => continue,
            Some((_, feature)) => feature,
            None => "this function",
        };
        eprintln!("help: the program calls `{name}`, and Ferry does not have {feature}");
    }
    Ok(())
}
