//! Runs the kernels of `../kernels` on the best device, and times them. Give it their images.

use std::env;
use std::process::ExitCode;

use ferry_host::profile::{Context, Interval, KernelLaunch, Profiler, attach_profiler};
use ferry_host::{Grid, Program, Result};

const LENGTH: usize = 10_000;

struct PrintKernels;

impl Profiler for PrintKernels {
    type Token = ();

    fn kernel_completed(&self, context: &Context, launch: &KernelLaunch, ran: Interval, (): ()) {
        let (name, line) = (launch.kernel.name(), context.location().line);
        eprintln!("{name}, launched at line {line}, took {:?}", ran.duration());
    }
}

fn run() -> Result<()> {
    attach_profiler(&PrintKernels);
    // SAFETY: the images are built from the safe Rust next door.
    let program = unsafe { Program::open(env::args_os().skip(1))? };
    let (device, grid) = (program.device(), Grid::linear(8, 96));
    eprintln!("running on {device}");

    let x: Vec<f32> = (0..LENGTH).map(|i| i as f32).collect();
    let mut y = vec![1.0f32; LENGTH];
    {
        let x = device.map_to("x", &x)?;
        let mut y = device.map_to_from("y", &mut y)?;
        program.kernel(device, "saxpy")?.launch(grid, (2.0f32, &x, &mut y))?;
    }
    println!("y[{}] = {}", LENGTH - 1, y[LENGTH - 1]);

    // The first n odd numbers add up to n squared.
    let odd: Vec<f64> = y.iter().copied().map(f64::from).collect();
    let mut total = [0.0f64];
    let mut total = device.map_from("total", &mut total)?;
    program.kernel(device, "sum")?.launch(grid, (&device.map_to("odd", &odd)?, &mut total))?;
    let sum = total.fetch()?[0];
    println!("sum = {sum}");
    assert_eq!(sum, (LENGTH * LENGTH) as f64);
    Ok(())
}

fn main() -> ExitCode {
    match run() {
        Ok(()) => ExitCode::SUCCESS,
        Err(error) => {
            eprintln!("error: {error}");
            ExitCode::FAILURE
        }
    }
}
