//! What a bundle holds. Paths start at its folder.

use std::path::PathBuf;

use serde::{Deserialize, Serialize};

use crate::counters::Counts;

pub const FILE: &str = "plan.json";

/// The test programs and the Rust example. A run unpacks it in place.
pub const PACKED: &str = "programs.tar.gz";

/// It may need a newer glibc than the rest does, so it has a folder of its own, which is left off
/// the path of a machine that cannot load it.
pub const CXX_LIBRARY: &str = "libstdc++.so.6";
pub const CXX_FOLDER: &str = "lib/c++";

/// The runtimes of [`Contender::Llvm`].
pub const PEER_FOLDER: &str = "llvm19";

#[derive(Deserialize, Serialize)]
pub struct Plan {
    /// The value of `FERRY_DEVICE`.
    pub plugin: String,
    /// The GPUs that it was built for.
    pub gpus: String,
    pub tests: Vec<Test>,
    pub benchmarks: Vec<Benchmark>,
    /// It checks its own results, and takes its `compiled` image as its argument.
    pub rust_example: Option<Program>,
    /// What `ncu` is to confirm.
    #[serde(default)]
    pub counts: Counts,
}

/// A column of the table.
#[derive(Clone, Copy, Deserialize, Serialize, PartialEq, Eq, PartialOrd, Ord)]
pub enum Contender {
    Aot,
    Jit,
    Llvm,
    Cuda,
}

impl Contender {
    pub const ALL: [Self; 4] = [Self::Aot, Self::Jit, Self::Llvm, Self::Cuda];

    pub fn name(self) -> &'static str {
        match self {
            Self::Aot => "Ferry AOT",
            Self::Jit => "Ferry JIT",
            Self::Llvm => "LLVM 19",
            Self::Cuda => "CUDA",
        }
    }
}

#[derive(Clone, Deserialize, Serialize)]
pub struct Program {
    pub contender: Contender,
    pub path: PathBuf,
    /// What the JIT made of its bitcode, since the machine will have no LLVM.
    pub compiled: Option<PathBuf>,
}

#[derive(Clone, Deserialize, Serialize)]
pub struct Test {
    /// The name of its [`ferry_tests::Case`].
    pub case: String,
    pub program: Program,
}

/// One run of a program that prints a name and a time on each line.
#[derive(Clone, Deserialize, Serialize)]
pub struct Benchmark {
    pub program: Program,
    pub arguments: Vec<String>,
    /// The names that it is to print.
    pub rows: Vec<String>,
    pub unit: String,
}
