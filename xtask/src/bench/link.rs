//! How the time of a device link grows with the kernels in it.

use anyhow::Result;
use ferry_builder::{Run, files, status};

use super::Bench;
use super::measure::milliseconds;
use super::report::{Goal, Table, number};

const COUNTS: [usize; 5] = [50, 100, 200, 400, 2000];
/// clang's own optimiser takes time with the square of the kernels in one source.
const KERNELS_PER_SOURCE: usize = 50;

/// Every fourth kernel has a reduction.
fn source(first: usize) -> String {
    let kernel = |index: usize| {
        let (clause, work) = match index % 4 {
            0 => ("reduction(+ : sum)", "sum += a[i]"),
            _ => ("", "a[i] += a[i]"),
        };
        format!(
            "double kernel{index}(double *a, int n) {{\n  double sum = 0;\n\
             #pragma omp target teams distribute parallel for map(a[0 : n]) {clause}\n  \
             for (int i = 0; i < n; i++)\n    {work} * {index};\n  return sum;\n}}\n"
        )
    };
    (first..first + KERNELS_PER_SOURCE).map(kernel).collect()
}

pub fn run(bench: &Bench) -> Result<()> {
    let folder = bench.workspace.target().join("bench/link");
    let mut figures =
        Table::new("Device link at -O2, for sm_90", &["Kernels", "Seconds", "Each (ms)"]);
    let (mut objects, mut each) = (Vec::new(), Vec::new());
    let cc = || {
        let mut cc = bench.ferry("cc");
        cc.args(["-O2", "-fPIC", "--offload-arch=sm_90"]);
        cc
    };
    for count in COUNTS.into_iter().filter(|it| bench.wants(&format!("{it} kernels"))) {
        status("Measuring", format!("{count} kernels"));
        for first in (objects.len() * KERNELS_PER_SOURCE..count).step_by(KERNELS_PER_SOURCE) {
            let path = folder.join(format!("{first}.c"));
            files::write(&path, source(first))?;
            cc().arg("-c").arg(&path).arg("-o").arg(path.with_extension("o")).run()?;
            objects.push(path.with_extension("o"));
        }
        let time =
            milliseconds(cc().arg("-shared").args(&objects).arg("-o").arg(folder.join("all.so")))?;
        each.push(time / count as f64);
        figures.row(&count.to_string(), [time / 1e3, time / count as f64].map(number));
    }
    figures.print();
    if let [first, .., last] = each[..] {
        let mut goals = Table::of_goals("Device link: goals");
        goals.goal(
            "Time for each kernel, of the most over the fewest",
            last / first,
            "x",
            Goal::AtMost(1.5),
        );
        goals.print();
    }
    Ok(())
}
