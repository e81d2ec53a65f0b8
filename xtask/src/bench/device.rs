//! What a device runtime adds to the kernels of `bench/kernels.c`, read from their machine code.

use std::fmt;
use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::{Context, Result};
use ferry_builder::Run;
use ferry_setup::llvm19::Llvm19;
use ferry_setup::vendor;
use ferry_toolchain::llvm;

use super::Bench;
use super::report::Table;

const KERNELS: [&str; 4] = ["triad", "dot", "rows", "dynamic"];

#[derive(Clone, Copy)]
enum Gpu {
    Nvidia,
    Amd,
}

#[derive(Clone, Copy)]
struct Cost {
    registers: u64,
    shared_bytes: u64,
    instructions: u64,
    /// Whether it calls functions, whose instructions are not counted.
    has_calls: bool,
}

impl Cost {
    fn is_within(self, other: Self) -> bool {
        self.registers <= other.registers
            && self.shared_bytes <= other.shared_bytes
            && self.instructions <= other.instructions
            && !self.has_calls
    }
}

impl fmt::Display for Cost {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        let calls = if self.has_calls { " + calls" } else { "" };
        write!(out, "{} / {} / {}{calls}", self.registers, self.shared_bytes, self.instructions)
    }
}

pub fn run(bench: &Bench) -> Result<()> {
    let wanted = [Gpu::Nvidia, Gpu::Amd].into_iter().filter(|gpu| bench.wants(gpu.model()));
    wanted.into_iter().try_for_each(|gpu| compare(bench, gpu))
}

fn compare(bench: &Bench, gpu: Gpu) -> Result<()> {
    let model = gpu.model();
    let costs = |compiler: &mut Command, name: &str| -> Result<Vec<Cost>> {
        let program =
            bench.compile(compiler.arg("-O3"), "kernels.c", &format!("{name}-{model}"))?;
        let image = extract_image(&program)?;
        KERNELS.iter().map(|kernel| gpu.cost(&image, kernel)).collect()
    };
    let theirs = costs(Llvm19::install()?.clang(model)?.arg("-foffload-lto"), "kernels-llvm")?;
    let mut ferry = bench.ferry("cc");
    let ours = costs(ferry.args(["--aot", &format!("--offload-arch={model}")]), "kernels")?;
    let plain =
        bench.compile(&mut gpu.plain_compiler()?, "plain_triad.c", &format!("plain-{model}"))?;

    let title = format!("{model}: registers / shared bytes / instructions");
    let mut table = Table::new(title, &[&["Runtime"], &KERNELS[..]].concat());
    table.row("Ferry", ours.iter().map(Cost::to_string));
    table.row("LLVM 19", theirs.iter().map(Cost::to_string));
    table.row("None", [gpu.cost(&plain, "triad")?.to_string()]);
    let verdict =
        |(ours, theirs): (&Cost, &Cost)| if ours.is_within(*theirs) { "yes" } else { "NO" };
    table.row("At or under LLVM", ours.iter().zip(&theirs).map(verdict).map(String::from));
    table.print();
    Ok(())
}

/// Copies the GPU's ELF file out of a program.
fn extract_image(program: &Path) -> Result<PathBuf> {
    let image = program.with_extension("image");
    let mut objcopy = Command::new(llvm::tool("llvm-objcopy")?);
    objcopy
        .args(["-O", "binary", "--only-section=.llvm.offloading"])
        .arg(program)
        .arg(&image)
        .run()?;
    let section = fs::read(&image)?;
    let start = section.windows(4).position(|bytes| bytes == b"\x7fELF");
    fs::write(&image, &section[start.context("the program holds no native image")?..])?;
    Ok(image)
}

impl Gpu {
    fn model(self) -> &'static str {
        match self {
            Self::Nvidia => "sm_90",
            Self::Amd => "gfx90a",
        }
    }

    fn plain_compiler(self) -> Result<Command> {
        let mut clang = Command::new(llvm::tool("clang")?);
        clang.args(["-O3", "-nogpulib", "-ffreestanding"]);
        match self {
            Self::Nvidia => {
                clang.args(["--target=nvptx64-nvidia-cuda", "-march=sm_90", "-c"]);
                clang.arg(format!("--cuda-path={}", vendor::cuda()?.display()))
            }
            Self::Amd => clang.args(["--target=amdgcn-amd-amdhsa", "-mcpu=gfx90a"]),
        };
        Ok(clang)
    }

    fn cost(self, image: &Path, kernel: &str) -> Result<Cost> {
        let name = format!("_{kernel}_l");
        match self {
            Self::Nvidia => nvidia_cost(image, &name),
            Self::Amd => amd_cost(image, &name),
        }
        .with_context(|| format!("cannot measure `{kernel}` in {}", image.display()))
    }
}

fn nvidia_cost(image: &Path, name: &str) -> Result<Cost> {
    let tools = vendor::cuda()?.join("bin");
    let dump = |option| {
        Command::new(tools.join("cuobjdump"))
            .env("NVDISASM_PATH", &tools)
            .arg(option)
            .arg(image)
            .read()
    };
    let (usage, code) = (dump("--dump-resource-usage")?, dump("--dump-sass")?);
    let (usage, code) = (part(&usage, "Function ", name)?, part(&code, "Function : ", name)?);
    let instructions = code.lines().filter(|line| line.contains(';') && !line.contains("NOP;"));
    Ok(Cost {
        registers: number_after(usage, "REG:")?,
        shared_bytes: number_after(usage, "SHARED:")?,
        instructions: instructions.count() as u64,
        has_calls: code.contains("CALL."),
    })
}

/// Vector registers are the ones that limit how many waves fit.
fn amd_cost(image: &Path, name: &str) -> Result<Cost> {
    let notes = Command::new(llvm::tool("llvm-readelf")?).arg("--notes").arg(image).read()?;
    let code = Command::new(llvm::tool("llvm-objdump")?).arg("--disassemble").arg(image).read()?;
    let (notes, code) = (part(&notes, "- .agpr_count:", name)?, part(&code, "\n\n", name)?);
    let instructions = code.lines().filter(|line| line.contains("//") && !line.contains("s_nop"));
    Ok(Cost {
        registers: number_after(notes, ".vgpr_count:")?,
        shared_bytes: number_after(notes, ".group_segment_fixed_size:")?,
        instructions: instructions.count() as u64,
        has_calls: code.contains("s_swappc"),
    })
}

/// The first part of `listing` that mentions `name`.
fn part<'a>(listing: &'a str, separator: &str, name: &str) -> Result<&'a str> {
    listing.split(separator).skip(1).find(|part| part.contains(name)).context("it is not listed")
}

fn number_after(text: &str, label: &str) -> Result<u64> {
    let value = text.split_once(label).and_then(|(_, rest)| rest.split_whitespace().next());
    value.and_then(|value| value.parse().ok()).with_context(|| format!("there is no `{label}`"))
}
