//! What the vendor's own back end makes of a kernel.

use std::collections::BTreeMap;
use std::process::{Command, Stdio};
use std::sync::{Arc, Mutex, Weak};

use ferry_jit::Options;
use ferry_jit::gpu::{AmdTarget, CudaVersion, PtxTarget, TargetId};
use ferry_os::lock;
use ferry_plugin_amdgpu::code_object::{CodeObject, KernelMetadata};
use ferry_plugin_vgpu::{Card, Vendor};
use ferry_runtime::plugin::{Error, Result};
use ferry_runtime::{Kernel, LoadedImage};

use crate::model::Resources;

type ByKernel = BTreeMap<String, Resources>;

type Compiled = (Weak<LoadedImage>, Result<ByKernel, String>);

/// The images that have been compiled.
static IMAGES: Mutex<Vec<Compiled>> = Mutex::new(Vec::new());

/// The error says why they are unknown.
pub fn resources(card: &Card, kernel: &Kernel) -> Result<Resources, String> {
    let (mut images, image) = (lock(&IMAGES), Arc::downgrade(kernel.image()));
    let (_, outcome) = match images.iter().position(|it| it.0.ptr_eq(&image)) {
        Some(known) => &images[known],
        None => images
            .push_mut((image, compile(card, kernel.image().bytes()).map_err(|it| it.to_string()))),
    };
    let all = outcome.as_ref().map_err(String::clone)?;
    all.get(kernel.name()).copied().ok_or("the back end does not list this kernel".to_owned())
}

fn compile(card: &Card, bitcode: &[u8]) -> Result<ByKernel> {
    match card.vendor {
        Vendor::Nvidia => with_ptxas(card, bitcode),
        Vendor::Amd => {
            let target = AmdTarget::for_card(&TargetId::parse(&card.processor), bitcode)?;
            Ok(CodeObject::parse(&target.compile(bitcode)?)?
                .kernels
                .into_iter()
                .map(of_metadata)
                .collect())
        }
    }
}

fn of_metadata(kernel: KernelMetadata) -> (String, Resources) {
    let resources = Resources {
        registers: kernel.vector_registers,
        scalar_registers: kernel.scalar_registers,
        spill_bytes: 4 * kernel.spilled_registers,
        stack_bytes: kernel.stack_bytes,
        shared_bytes: kernel.shared_bytes,
    };
    (kernel.name, resources)
}

fn with_ptxas(card: &Card, bitcode: &[u8]) -> Result<ByKernel> {
    let failed = |what: String| Error::Image(format!("`ptxas` has failed: {what}"));
    let toolkit = ferry_toolchain::cuda::toolkit().map_err(|it| Error::Image(it.to_string()))?;
    let run = |arguments: &[&std::ffi::OsStr]| {
        let mut ptxas = Command::new(toolkit.join("bin/ptxas"));
        // It is no part of the profiled program.
        let output = ptxas.args(arguments).env_remove("LD_PRELOAD").stdin(Stdio::null()).output();
        let output = output.map_err(|it| failed(it.to_string()))?;
        let text = String::from_utf8_lossy(&[output.stdout, output.stderr].concat()).into_owned();
        if output.status.success() { Ok(text) } else { Err(failed(text)) }
    };
    let about = run(&["--version".as_ref()])?;
    let report = Options::default().compile(&[b"ptxas", about.as_bytes(), bitcode], || {
        let release = CudaVersion::of_banner(&about).ok_or_else(|| failed(about.clone()))?;
        let ptx = PtxTarget::new(&card.processor, release).compile_ahead(bitcode)?;
        let file = tempfile::NamedTempFile::with_suffix(".ptx")
            .and_then(|it| std::fs::write(&it, ptx).map(|()| it));
        let file = file.map_err(|it| failed(it.to_string()))?;
        let options = ["-v", "-o", "/dev/null", "-arch", &card.processor].map(AsRef::as_ref);
        Ok(run(&[&options[..], &[file.path().as_os_str()]].concat())?.into_bytes())
    })?;
    Ok(parse_report(&String::from_utf8_lossy(&report.bytes)))
}

/// Each kernel has a part of the report, which lists the functions that it calls after itself.
fn parse_report(report: &str) -> ByKernel {
    let of_kernel = |part: &str| {
        let before =
            |words: &str| part.split_once(words)?.0.split_whitespace().next_back()?.parse().ok();
        let resources = Resources {
            registers: before(" registers")?,
            scalar_registers: 0,
            spill_bytes: before(" bytes spill stores").unwrap_or(0),
            stack_bytes: before(" bytes cumulative stack")
                .or(before(" bytes stack frame"))
                .unwrap_or(0),
            shared_bytes: before(" bytes smem").unwrap_or(0),
        };
        Some((part.split('\'').next()?.to_owned(), resources))
    };
    report.split("Compiling entry function '").skip(1).filter_map(of_kernel).collect()
}
