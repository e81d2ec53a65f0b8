//! Rust at both ends, on the virtual GPU: the example, the tools on it, and the host API itself.

use std::fs;
use std::path::PathBuf;
use std::process::Command;
use std::sync::LazyLock;

use anyhow::{Context, Result};
use ferry_host::{Device, Grid, PluginKind, Program};
use ferry_tests::{Finish, Status, cache_folder, command, ferry, source_path};

const EXAMPLE: &str = env!("CARGO_BIN_EXE_rust-example");
const OUTPUT: &str = "y[9999] = 19999\nsum = 100000000\n";
const GRID: Grid = Grid::linear(3, 40);

fn image(gpu: &str) -> PathBuf {
    static FOLDER: LazyLock<PathBuf> = LazyLock::new(|| {
        let (folder, mut build) = (cache_folder().join("rust"), ferry("rust"));
        build.arg(source_path("examples/rust/kernels")).arg("-o").arg(&folder);
        build.args(["--offload-arch=sm_90,gfx90a", "--debug=3"]);
        build.finish_within(5 * ferry_tests::TIMEOUT).and_then(|it| it.success()).unwrap();
        folder
    });
    FOLDER.join(format!("{gpu}.bc"))
}

fn example(gpu: &str) -> Command {
    let mut example = command(EXAMPLE);
    example.arg(image(gpu)).env("FERRY_DEVICE", "vgpu");
    example
}

fn program() -> Result<(Program, Device)> {
    let virtual_gpu = ferry_host::devices()?.into_iter().find(|it| it.kind() == PluginKind::Vgpu);
    // SAFETY: the image is built from safe Rust.
    let program = unsafe { Program::open([image("sm_90")])? };
    Ok((program, virtual_gpu.context("there is no virtual GPU")?))
}

#[test]
fn the_example_runs_and_traces_on_both_architectures() -> Result<()> {
    for gpu in ["sm_90", "gfx90a"] {
        let timed = ["^running on vgpu", r"^saxpy, launched at line \d+", "^sum, launched"];
        let plain = example(gpu).succeed()?.stdout_is(OUTPUT)?.stderr_has(&timed)?;
        assert!(!plain.stderr.contains("Entering"), "{plain}");
        let traced = example(gpu).env("LIBOMPTARGET_DEVICE_RTL_DEBUG", "2").succeed()?;
        traced.stdout_is(OUTPUT)?.stderr_has(&[r"lib.rs:\d+: Thread 0 Entering .*team_sum"])?;
    }
    Ok(())
}

#[test]
fn the_checker_finds_a_dropped_barrier_and_nothing_else() -> Result<()> {
    let (folder, kernels) =
        (cache_folder().join("rust-racy"), source_path("examples/rust/kernels"));
    let source = fs::read_to_string(kernels.join("src/lib.rs"))?;
    let manifest = format!(
        "[package]\nname = 'racy'\nedition = '2024'\n[dependencies]\nferry-device.path = {:?}\n[workspace]\n",
        source_path("device-api")
    );
    fs::create_dir_all(folder.join("src"))?;
    fs::write(folder.join("Cargo.toml"), manifest)?;
    fs::write(folder.join("src/lib.rs"), source.replace("        barrier();\n", ""))?;
    let mut build = ferry("rust");
    build.arg(&folder).arg("-o").arg(&folder).arg("--offload-arch=sm_90");
    build.finish_within(5 * ferry_tests::TIMEOUT)?.success()?;
    let check = |image: PathBuf| {
        ferry("check").args(["--device", "vgpu", "--", EXAMPLE]).arg(image).finish()
    };
    check(image("sm_90"))?.success()?.stderr_has(&["no findings in 2 kernel launches"])?;
    check(folder.join("sm_90.bc"))?.stderr_has(&[
        r"^error\[data-race\]: .*ARRAY`",
        r"--> .*src/lib.rs:",
        "add a barrier",
        "1 finding in",
    ])?;
    Ok(())
}

#[test]
fn its_slices_are_logged_by_name() -> Result<()> {
    let logged = example("sm_90").env("LIBOMPTARGET_INFO", "transfers").succeed()?;
    logged.stderr_has(&["host to device.*Size=40000, Name=x$", "device to host.*Name=y$"])?;
    Ok(())
}

#[test]
fn its_kernels_can_be_recorded_and_replayed() -> Result<()> {
    let folder = cache_folder().join("rust-records");
    _ = fs::remove_dir_all(&folder);
    let mut recording = example("sm_90");
    recording.env("LIBOMPTARGET_RECORD", "1").env("LIBOMPTARGET_RECORD_DIR", &folder).succeed()?;
    let mut records: Vec<_> = fs::read_dir(&folder)?.flatten().map(|it| it.path()).collect();
    records.retain(|path| path.extension().is_some_and(|end| end == "json"));
    assert_eq!(records.len(), 2);
    for record in records {
        ferry("replay").arg("--verify").arg(record).succeed()?.stdout_has(&["memory verified"])?;
    }
    Ok(())
}

#[test]
fn a_missing_or_foreign_image_is_an_error() -> Result<()> {
    let run = |path| command(EXAMPLE).arg(path).finish()?.ended(Status::Code(1));
    run(source_path("absent.bc"))?.stderr_has(&["cannot read the image .*absent.bc"])?;
    run(source_path("LICENSE"))?.stderr_has(&["not bitcode"])?;
    Ok(())
}

#[test]
fn guards_copy_only_when_asked_and_when_they_go() -> Result<()> {
    let (program, device) = program()?;
    let (saxpy, x, mut y) = (program.kernel(device, "saxpy")?, [1.0f32, 2.0], [7.0f32; 2]);
    let (x_there, mut y_there) = (device.map_to("x", &x)?, device.map_from("y", &mut y)?);
    saxpy.launch(GRID, (3.0f32, &x_there, &mut y_there))?;
    assert_eq!(y_there.fetch()?, [3.0, 6.0]);
    y_there.send(|y| y[0] = 100.0)?;
    saxpy.launch(GRID, (1.0f32, &x_there, &mut y_there))?;
    drop(y_there);
    assert_eq!(y, [101.0, 8.0]);

    let (none, mut nothing) =
        (device.map_to::<f32>("x", &[])?, device.map_from::<f32>("y", &mut [])?);
    Ok(saxpy.launch(GRID, (1.0f32, &none, &mut nothing))?)
}

#[test]
fn a_wrong_launch_is_an_error() -> Result<()> {
    let (program, device) = program()?;
    let (saxpy, x, mut y) = (program.kernel(device, "saxpy")?, [1.0f32; 3], [0.0f32; 2]);
    let (x, mut y) = (device.map_to("x", &x)?, device.map_to_from("y", &mut y)?);
    let error = |outcome: ferry_host::Result<()>| outcome.unwrap_err().to_string();
    assert_eq!(
        error(saxpy.launch(GRID, (1.0f64, &x, &y))),
        "kernel saxpy takes (f32, &[f32], &mut [f32]), but was given (f64, &[f32], &[f32])"
    );
    let too_wide = error(saxpy.launch(Grid::linear(1, 2048), (1.0f32, &x, &mut y)));
    assert!(too_wide.contains("at most 1024"), "{too_wide}");
    let out_of_bounds = error(saxpy.launch(GRID, (1.0f32, &x, &mut y)));
    assert!(
        out_of_bounds.contains("kernel saxpy") && out_of_bounds.contains("trapped"),
        "{out_of_bounds}"
    );
    assert!(error(program.kernel(device, "daxpy").map(drop)).contains("no kernel \"daxpy\""));
    Ok(())
}
