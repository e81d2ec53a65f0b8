//! The `ferry` command as a newcomer meets it: help, devices, and tools that are missing or wrong.

use std::fs;
use std::os::unix::fs::symlink;
use std::path::Path;

use anyhow::Result;
use ferry_builder::{Prefix, files};
use ferry_tests::{Build, Device, Finish, Launches, Status, command, ferry, source_path};
use ferry_toolchain::llvm;
use tempfile::TempDir;

#[test]
fn every_command_has_an_example_and_is_completed() -> Result<()> {
    let help = ferry("--help").succeed()?.stdout;
    let listed = help.lines().skip_while(|line| *line != "Commands:").skip(1);
    let rows = listed.take_while(|line| !line.is_empty()).filter(|line| !line.starts_with("   "));
    let names = Vec::from_iter(rows.filter_map(|row| row.split_whitespace().next()));
    assert!(names.contains(&"c++") && names.contains(&"devices"), "{help}");
    for name in names.iter().filter(|name| **name != "help") {
        let example = format!("^Examples?:\n(.*\n)*.*ferry {}", regex_lite::escape(name));
        ferry(name).arg("--help").succeed()?.stdout_has(&[&example])?;
    }

    let script = ferry("completions").arg("bash").succeed()?.stdout;
    let complete = "COMP_WORDS=(ferry run --hea) COMP_CWORD=2; _ferry ferry --hea run";
    let mut bash = command("bash");
    let folder = tempfile::tempdir()?;
    fs::write(folder.path().join("script"), format!("{script}\n{complete}; echo $COMPREPLY"))?;
    bash.arg(folder.path().join("script")).succeed()?.stdout_is("--heap-size\n")?;
    Ok(())
}

#[test]
fn each_kind_of_device_is_listed_or_explained() -> Result<()> {
    let listing = ferry("devices").env("FERRY_VGPU_DEVICES", "3").succeed()?.quiet()?;
    assert_eq!(listing.stdout.matches("\nvgpu ").count(), 3, "{listing}");
    let json = ferry("devices").arg("--json").succeed()?;
    for kind in ["cuda", "amdgpu", "level-zero", "host", "vgpu"] {
        listing.clone().stdout_has(&[&format!(r"^{kind} |^No {kind} device: \w")])?;
        json.clone().stdout_has(&[&format!(r#""kind": "{kind}""#)])?;
    }
    Ok(())
}

#[test]
fn a_tilde_in_an_option_or_a_variable_is_the_home_folder() -> Result<()> {
    let binary = Build::new("host/devices.c", Device::Amdgpu).compile()?;
    let home = tempfile::tempdir()?;
    for words in [
        &["record", "--dir=~/records"][..],
        &["profile", "--json=~/report.json", "--html=~/report.html", "--timeline=~/timeline.json"],
        &["check", "--json=~/findings.json"],
    ] {
        let mut tool = ferry(words[0]);
        tool.args(&words[1..]).arg("--");
        let mut run = binary.run_under(tool)?;
        run.args(["where"]).env("HOME", home.path()).env("FERRY_CACHE_DIR", "~/cache").succeed()?;
        assert!(!run.folder().join("~").exists(), "{words:?}");
        for name in words.iter().filter_map(|word| Some(word.split_once("~/")?.1)).chain(["cache"])
        {
            assert!(home.path().join(name).exists(), "{name}");
        }
    }
    Ok(())
}

/// An LLVM installation that has all of the real one but the file called `lacking`.
fn llvm_without(lacking: &str) -> Result<TempDir> {
    let (root, real) = (tempfile::tempdir()?, llvm::tool("clang")?.with_file_name(".."));
    for folder in ["bin", "lib"] {
        fs::create_dir(root.path().join(folder))?;
        for entry in fs::read_dir(real.join(folder))? {
            let name = Path::new(folder).join(entry?.file_name());
            if !name.ends_with(lacking) {
                symlink(real.join(&name), root.path().join(name))?;
            }
        }
    }
    Ok(root)
}

fn compile_with(root: &Path, message: &str) -> Result<()> {
    let mut cc = ferry("cc");
    cc.arg(Device::Amdgpu.flag()).arg(source_path("examples/scratch.c")).current_dir(root);
    cc.env(llvm::ROOT_VARIABLE, root).finish()?.ended(Status::Code(1))?.stderr_has(&[message])?;
    Ok(())
}

#[test]
fn a_missing_compiler_or_linker_is_named_with_its_package() -> Result<()> {
    for (tool, package) in
        [("clang", "clang"), ("clang-linker-wrapper", "clang-tools"), ("ld.lld", "lld")]
    {
        let message = format!("cannot find `{tool}`.*\nhelp: .*apt-get install {package}-22`");
        compile_with(llvm_without(tool)?.path(), &message)?;
    }
    Ok(())
}

#[test]
fn another_release_of_llvm_is_refused() -> Result<()> {
    let root = llvm_without("lib/clang")?;
    fs::create_dir_all(root.path().join("lib/clang/19"))?;
    compile_with(root.path(), "which holds LLVM 19\nhelp: ")
}

/// Debian's ccache has a folder of such links, for the front of `PATH`.
#[test]
fn a_wrapper_called_clang_is_not_taken_for_an_installation() -> Result<()> {
    let root = tempfile::tempdir()?;
    let bin = root.path().join("bin");
    files::copy(Path::new("/bin/false"), &bin.join("ccache"))?;
    for name in ["clang", "clang-22"] {
        symlink("ccache", bin.join(name))?;
    }
    let path = Prefix::new(root.path()).search_path();
    ferry("cc").arg("--version").env("PATH", path).succeed()?.stdout_has(&["clang version 22"])?;
    Ok(())
}

#[test]
fn a_missing_libllvm_is_named_when_an_image_needs_compiling() -> Result<()> {
    let root = llvm_without("libLLVM.so.22.1")?;
    let mut run = Build::new("host/devices.c", Device::Amdgpu).compile()?.run()?;
    run.args(["where"]).launches(Launches::None);
    run.env(llvm::ROOT_VARIABLE, root.path()).env("FERRY_CACHE_DIR", root.path().join("cache"));
    // That of LLVM 23 would do too.
    run.env("XDG_CACHE_HOME", root.path());
    run.finish()?.ended(Status::Failure)?.stderr_has(&["apt-get install libllvm22"])?;
    Ok(())
}
