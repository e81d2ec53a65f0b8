//! A folder that looks like a vendor's toolkit, for build systems that look for the runtime beside the compiler.

use std::path::PathBuf;

use anyhow::{Context, Result};
use ferry_builder::{Fingerprint, files};
use ferry_toolchain::user_data;

use super::Dialect;
use super::linking::RUNTIMES;
use crate::installation;

/// Makes the folder, whose libraries all lead to Ferry's. Build systems keep its path, so it is no cache.
pub fn folder(dialect: Dialect) -> Result<PathBuf> {
    let (prefix, headers) = (installation::locate()?, dialect.headers()?);
    let name = format!(
        "{}-{:.12}",
        dialect.name(),
        Fingerprint::default().text(prefix.root()).text(&headers).finish()
    );
    let root = user_data().context("there is no folder for data\nhelp: set HOME")?.join(name);
    let (lib, runtime) = (root.join("lib"), prefix.cudart_library());
    for name in RUNTIMES {
        let extension =
            if name.ends_with("_static") || name.ends_with("devrt") { "a" } else { "so" };
        files::write(
            &lib.join(format!("lib{name}.{extension}")),
            format!("INPUT(\"{}\")\n", runtime.display()),
        )?;
    }
    match dialect {
        Dialect::Cuda => {
            files::symlink(&headers, &root.join("include"))?;
            files::symlink(&prefix.bin().join("ferry-nvcc"), &root.join("bin/nvcc"))?;
            // CMake takes the folder for a toolkit only if it has this.
            files::create_folder(&root.join("nvvm/libdevice"))?;
        }
        Dialect::Hip => {
            files::symlink(&headers.join("hip"), &root.join("include/hip"))?;
            files::write(&lib.join("cmake/hip-lang/hip-lang-config.cmake"), HIP_PACKAGE)?;
            files::write(&lib.join("cmake/hip/hip-config.cmake"), HIP_PACKAGE)?;
        }
    }
    Ok(root)
}

/// The targets that CMake's HIP language and `find_package(hip)` expect.
const HIP_PACKAGE: &str = r#"foreach(name hip-lang::device hip::host hip::device)
  if(NOT TARGET ${name})
    add_library(${name} INTERFACE IMPORTED)
    set_target_properties(${name} PROPERTIES
      INTERFACE_COMPILE_DEFINITIONS __HIP_PLATFORM_AMD__
      INTERFACE_INCLUDE_DIRECTORIES "${CMAKE_CURRENT_LIST_DIR}/../../../include"
      INTERFACE_LINK_LIBRARIES "${CMAKE_CURRENT_LIST_DIR}/../../libamdhip64.so")
  endif()
endforeach()
set(_CMAKE_HIP_DEVICE_RUNTIME_TARGET hip-lang::device)
"#;
