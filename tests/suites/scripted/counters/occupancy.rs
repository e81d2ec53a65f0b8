//! Occupancy agrees with the vendors' own calculations.

use std::fs;

use anyhow::{Context, Result};
use ferry_plugin_vgpu::{Card, Demand, Limiter, Vendor};
use ferry_setup::vendor;
use ferry_tests::{Finish, command, programs_folder};
use ferry_toolchain::llvm;

#[test]
#[cfg_attr(feature = "no-vendor-tools", ignore = "needs CUDA's headers")]
fn nvidias_header_gives_the_same_blocks() -> Result<()> {
    let folder = tempfile::tempdir()?;
    let (program, mut compiler) = (folder.path().join("oracle"), command("g++"));
    compiler.arg("-I").arg(vendor::cuda()?.join("include")).arg("-o").arg(&program);
    compiler.arg(programs_folder().join("profile/support/occupancy.cpp")).succeed()?;
    let table = command(&program).succeed()?.stdout;
    assert!(table.lines().count() > 10_000);
    for line in table.lines() {
        let numbers = line.split(' ').map(str::parse).collect::<Result<Vec<u32>, _>>()?;
        let [card, threads, registers, shared, blocks, limits] = numbers[..] else {
            panic!("{line}")
        };
        let demand =
            Demand { threads, registers, scalar_registers: 0, shared_bytes: shared.into() };
        let ours = Card::new(Vendor::Nvidia, format!("sm_{card}"), "").occupancy(demand);
        let bit = match ours.limit {
            Limiter::WarpSlots => 1,
            Limiter::Registers => 2,
            Limiter::SharedMemory => 4,
            Limiter::TeamSlots => 8,
        };
        assert!(ours.teams == blocks && limits & bit != 0, "{line}: {ours:?}");
    }
    Ok(())
}

/// With one wave on each of the four units, a team more is a wave more on each.
#[test]
fn llvm_gives_the_same_waves_on_amds_cards() -> Result<()> {
    let folder = tempfile::tempdir()?;
    for processor in ["gfx908", "gfx90a", "gfx942", "gfx1030", "gfx1100"] {
        let card = Card::new(Vendor::Amd, processor.to_owned(), "");
        let (threads, mut cases) = (4 * card.warp_size, Vec::new());
        for registers in [24, 40, 64, 65, 84, 97, 128, 129, 200, 256] {
            cases.extend([1024, 9216, 20_480, 40_960].map(|shared_bytes| Demand {
                threads,
                registers,
                scalar_registers: 0,
                shared_bytes,
            }));
        }
        let kernel = |(number, it): (usize, &Demand)| {
            format!(
                "@s{number} = addrspace(3) global [{} x i8] poison\n\
                 define amdgpu_kernel void @k{number}() \"amdgpu-flat-work-group-size\"=\"{threads},{threads}\" {{\n\
                 call void asm sideeffect \"\", \"v,~{{v{}}}\"(ptr addrspace(3) @s{number})\n ret void\n}}\n",
                it.shared_bytes,
                it.registers - 1
            )
        };
        let source = folder.path().join("kernels.ll");
        fs::write(&source, String::from_iter(cases.iter().enumerate().map(kernel)))?;
        let mut llc = command(llvm::tool("llc")?);
        let assembly = llc
            .args(["-mtriple=amdgcn-amd-amdhsa", "-mcpu", processor, "-o", "-"])
            .arg(source)
            .succeed()?
            .stdout;
        let mut theirs = assembly.lines().filter_map(|it| it.strip_prefix("; Occupancy: "));
        for demand in cases {
            let waves: u32 = theirs.next().context("too few kernels")?.parse()?;
            assert_eq!(card.occupancy(demand).teams, waves, "{processor}: {demand:?}");
        }
    }
    Ok(())
}
