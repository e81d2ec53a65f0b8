//! What sets CUDA and HIP apart, for clang's front end.

use std::ffi::{OsStr, OsString};
use std::fs;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use ferry_toolchain::{Prefix, cuda, llvm, rocm};

use crate::compile::targets::{self, Targets, Vendor};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Dialect {
    Cuda,
    Hip,
}

impl Dialect {
    /// As `-x` takes it.
    pub fn name(self) -> &'static str {
        match self {
            Self::Cuda => "cuda",
            Self::Hip => "hip",
        }
    }

    pub fn named(name: &OsStr) -> Option<Self> {
        [Self::Cuda, Self::Hip].into_iter().find(|it| it.name() == name)
    }

    pub fn of_file(path: &Path) -> Option<Self> {
        let extension = path.extension()?;
        if extension == "cu" { Some(Self::Cuda) } else { (extension == "hip").then_some(Self::Hip) }
    }

    fn vendor(self) -> Vendor {
        match self {
            Self::Cuda => Vendor::Nvidia,
            Self::Hip => Vendor::Amd,
        }
    }

    /// The GPUs to build for, the newest first, as the virtual GPU takes the first.
    pub fn gpus(self, named: &Targets) -> Result<Vec<String>> {
        let mut targets = named.clone();
        targets.add_triples(self.vendor().triple());
        targets.complete()?;
        let mut gpus = targets.gpus(Some(self.vendor()));
        gpus.sort_by_key(|it| targets::age(it));
        Ok(gpus.into_iter().map(str::to_owned).collect())
    }

    pub fn headers(self) -> Result<PathBuf> {
        Ok(match self {
            Self::Cuda => cuda::headers()?,
            Self::Hip => rocm::hip_headers()?,
        })
    }

    /// The major and minor number of the headers, if the runtime knows their structures.
    pub fn release(self) -> Result<[u32; 2]> {
        let (file, supported) = match self {
            Self::Cuda => ("cuda_runtime_api.h", 12),
            Self::Hip => ("hip/hip_version.h", 5),
        };
        let path = self.headers()?.join(file);
        let text =
            fs::read_to_string(&path).with_context(|| format!("cannot read {}", path.display()))?;
        let number = |name: &str| {
            let value = text.lines().find_map(|it| it.strip_prefix("#define ")?.strip_prefix(name));
            value.and_then(|it| it.trim().parse::<u32>().ok()).unwrap_or(0)
        };
        let release = match self {
            Self::Cuda => [number("CUDART_VERSION") / 1000, number("CUDART_VERSION") % 1000 / 10],
            Self::Hip => [number("HIP_VERSION_MAJOR"), number("HIP_VERSION_MINOR")],
        };
        let variable = if self == Self::Cuda { cuda::ROOT_VARIABLE } else { rocm::ROOT_VARIABLE };
        ensure!(
            release[0] == supported,
            "{} is of release {}, and Ferry has the interface of {supported}\nhelp: set {variable} to such a release",
            path.display(),
            release[0]
        );
        Ok(release)
    }

    /// What any source needs in order to call the runtime.
    pub fn host_flags(self) -> Result<Vec<OsString>> {
        let mut flags = vec![OsString::from("--start-no-unused-arguments")];
        // Naming the system's folder again would put it before those of C++.
        let folder = Some(self.headers()?).filter(|it| it != Path::new("/usr/include"));
        flags.extend(folder.into_iter().flat_map(|it| ["-isystem".into(), it.into()]));
        flags.extend((self == Self::Hip).then(|| "-D__HIP_PLATFORM_AMD__".into()));
        flags.push("--end-no-unused-arguments".into());
        Ok(flags)
    }

    /// The flags for a source in this dialect, with no tool or library of the vendor's.
    pub fn flags(self, prefix: &Prefix, gpu: &str) -> Result<Vec<OsString>> {
        let [major, minor] = self.release()?;
        // The host's code lists its kernels and variables only as relocatable code of the new driver.
        let mut text = format!(
            "-Qunused-arguments -nogpulib -nogpuinc --offload-new-driver -fgpu-rdc --offload-arch={gpu} \
             -Wno-unknown-cuda-version "
        );
        text += &match self {
            Self::Cuda => format!(
                "-Xclang -target-sdk-version={major}.{minor} --cuda-feature=+ptx{} \
                 -D__CUDACC_VER_MAJOR__={major} -D__CUDACC_VER_MINOR__={minor}",
                targets::oldest_ptx(gpu)
            ),
            Self::Hip => {
                let card = ferry_plugin_vgpu::Card::new(
                    ferry_plugin_vgpu::Vendor::Amd,
                    targets::model(gpu).into(),
                    "",
                );
                format!(
                    "--no-gpu-bundle-output -fno-builtin-printf -D__AMDGCN_WAVEFRONT_SIZE={}",
                    card.warp_size
                )
            }
        };
        let mut flags = Vec::from_iter(text.split_whitespace().map(OsString::from));
        let wrappers = llvm::cuda_wrappers()?;
        let prelude = prefix.include().join(format!("ferry/{}_prelude.h", self.name()));
        flags.extend([
            "-isystem".into(),
            wrappers.into(),
            "-isystem".into(),
            prefix.include().into(),
        ]);
        flags.extend(self.host_flags()?);
        flags.extend(["-include".into(), prelude.into()]);
        Ok(flags)
    }
}
