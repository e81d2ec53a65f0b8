//! `ferry cc` on the command lines that build systems write.

use anyhow::Result;
use ferry_builder::files;
use ferry_tests::{Finish, Outcome, command, prefix, source_path};
use ferry_toolchain::{llvm, shell_words};

/// Runs `script` in a copy of the example project, with `ferry` on `PATH`.
fn in_project(script: &str) -> Result<Outcome> {
    in_copy_of("examples/project", script)
}

/// The same for any folder of the repository.
pub fn in_copy_of(project: &str, script: &str) -> Result<Outcome> {
    let folder = tempfile::tempdir()?;
    files::copy_tree(&source_path(project), folder.path())?;
    let mut shell = command("sh");
    shell.args(["-ec", script]).current_dir(folder.path()).env("PATH", prefix().search_path());
    shell.env("CLANG", llvm::tool("clang")?).env("XDG_DATA_HOME", folder.path());
    shell.env("FERRY_DEVICE", "vgpu").env("FERRY_OFFLOAD_ARCH", "sm_90").succeed()
}

const RESULT: &str = "^sum of squares: 338350$";
const TRACE: &str = "Thread 0 Entering __kmpc_target_init";

#[test]
fn the_link_learns_the_gpu_and_debug_bits_from_objects_and_archives() -> Result<()> {
    in_project(
        "ferry cc -O1 --offload-arch=gfx90a -fopenmp-target-debug=2 -c fill.c
         ar rcs libfill.a fill.o
         echo '-O1 --offload-arch=gfx90a -c \"main.c\"' > arguments
         ferry cc @arguments
         ferry cc -O1 --offload-arch=gfx90a -xc -c - -o sum.o < sum.c
         ferry cc -O1 main.o sum.o -L. -lfill -o squares
         LIBOMPTARGET_DEVICE_RTL_DEBUG=2 ./squares 2>&1
         cp sum.o sum.any; ferry cc -shared sum.any -###",
    )?
    .stderr_has(&["--should-extract=gfx90a"])?
    .stdout_has(&[TRACE, "Launching kernel", RESULT])?;
    Ok(())
}

#[test]
fn printed_flags_do_what_the_wrapper_does() -> Result<()> {
    in_project(
        r#"eval "\"\$CLANG\" $(ferry flags -fopenmp-target-debug=2) -O1 *.c -o squares"
           LIBOMPTARGET_DEVICE_RTL_DEBUG=2 ./squares 2>&1"#,
    )?
    .stdout_has(&[TRACE, RESULT])?;
    Ok(())
}

#[test]
fn probes_of_the_compiler_get_plain_answers() -> Result<()> {
    in_project("ferry cc -dumpversion; ferry cc -MM sum.c; echo _OPENMP | ferry cc -E -P -")?
        .quiet()?
        .stdout_has(&[r"\A22\.\S+\nsum.o: sum.c project.h\n\s*20\d{4}\s*\z"])?;
    Ok(())
}

#[test]
fn what_cannot_work_is_refused_with_a_remedy() -> Result<()> {
    in_project(
        "for flag in -static --offload-arch=a100 -fopenmp-target-debug=yes; do
             if ferry cc $flag sum.c; then exit 1; fi
         done",
    )?
    .stderr_has(&["-static\nhelp: ", "`a100`.*\nhelp: .*sm_90", "yes.*\nhelp: "])?;
    Ok(())
}

#[test]
fn objects_for_different_gpus_draw_a_warning() -> Result<()> {
    in_project(
        "echo 'int a;' > a.c; echo 'int main() {}' > b.c
         ferry cc -c --offload-arch=gfx90a a.c; ferry cc -c b.c; ferry cc a.o b.o",
    )?
    .stderr_has(&[
        r"\Aferry: warning: b.o is built for sm_90, but a.o for gfx90a.*\nhelp: .*\n\z",
    ])?;
    Ok(())
}

#[test]
fn a_probe_for_a_function_finds_it() -> Result<()> {
    in_project(
        r#"printf '#include <limits.h>\nchar cos();\nint main() { return cos(); }' > conftest.c
           ferry cc --offload-arch=gfx90a conftest.c -lm
           echo 'extern "C" char malloc(); int main() { return malloc(); }' | ferry c++ -xc++ -c -"#,
    )
    .map(drop)
}

#[test]
fn the_flags_of_a_distribution_apply_to_the_host_alone() -> Result<()> {
    let outcome = in_project(
        r#"cat > hello.c <<END
           #include <stdio.h>
           int main(int count, char **words) {
             #pragma omp target teams distribute parallel for simd
             for (int i = 0; i < count; i++) printf("on the device: %d\n", i);
           }
END
           flags='-O2 -g -gsplit-dwarf -fcf-protection -Wp,-U_FORTIFY_SOURCE,-D_FORTIFY_SOURCE=2'
           ferry cc $flags -Wno-pass-failed -c hello.c; ferry cc $flags hello.o -o hello
           OMP_TARGET_OFFLOAD=mandatory ./hello; nm -u hello.o; ls *.dwo"#,
    )?
    .stdout_has(&["^on the device: 0$", "__printf_chk", "^hello.dwo$"])?;
    assert!(!outcome.stderr.contains("warning"), "{outcome}");
    Ok(())
}

#[test]
fn ccache_sees_a_change_to_code_that_only_a_gpu_compiles() -> Result<()> {
    in_project(
        r#"export CCACHE_DIR="$PWD/cache"
           for name in first second second; do
               printf '#ifdef __NVPTX__\n#pragma omp declare target\nint %s;\n' $name > a.c
               printf '#pragma omp end declare target\n#endif\n' >> a.c
               ccache ferry cc -c a.c; grep -ao 'first\|second' a.o | sort -u
           done
           ccache --print-stats"#,
    )?
    .stdout_has(&[r"\Afirst\nsecond\nsecond$", r"^cache_miss\s2$"])?;
    Ok(())
}

/// The C compiler links it, so CMake must have learnt Fortran's libraries from `ferry fortran -v`.
#[test]
fn cmake_links_c_with_fortran_that_uses_ieee_arithmetic() -> Result<()> {
    let project = source_path("tests/programs/compiler/support/mixed");
    in_project(&format!(
        "export CC='ferry cc' FC='ferry fortran' FERRY_OFFLOAD_ARCH=sm_90,gfx90a
         cmake -B build -S {}; cmake --build build; OMP_TARGET_OFFLOAD=mandatory build/mixed",
        shell_words([project])
    ))?
    .stdout_has(&[r"^ T\nlast: 9$"])?;
    Ok(())
}

#[test]
fn a_source_in_the_other_language_is_sent_to_its_compiler() -> Result<()> {
    in_project(
        "echo end > a.f90; echo 'int b;' > b.c
         ! ferry cc -c a.f90; ! ferry fortran -c b.c",
    )?
    .stderr_has(&[
        "^help: compile a.f90 with `ferry fortran -c`",
        "^help: compile b.c with `ferry cc",
    ])?;
    Ok(())
}

#[test]
fn the_link_has_nothing_to_say_of_simd() -> Result<()> {
    let outcome = in_project(
        r"printf 'int main(int n, char **words) { double a[n];\n' > a.c
          printf '#pragma omp target teams distribute parallel for simd map(from: a[0:n])\n' >> a.c
          printf 'for (int i = 0; i < n; i++) a[i] = i;\nreturn a[0]; }\n' >> a.c
          ferry cc -O2 -w --offload-arch=sm_90,gfx90a a.c 2>&1",
    )?;
    assert_eq!(outcome.stdout, "");
    Ok(())
}

#[test]
fn a_function_that_only_the_host_has_is_a_link_error() -> Result<()> {
    let error = "no device code defines what the kernels use:\n  `pressure`, used by .*\nhelp: .*declare target";
    in_project(
        r"echo 'int pressure(int rho) { return 3 * rho; }' > lib.c
          printf 'int pressure(int);\nint main(int n, char **words) {\n' > a.c
          printf '#pragma omp target map(n)\nn = pressure(n);\nreturn n; }\n' >> a.c
          ! ferry cc -g -O2 --offload-arch=gfx90a a.c lib.c; ! ferry cc -O0 a.c lib.c; test ! -e a.out",
    )?
    .stderr_has(&[error, error])?;
    Ok(())
}

/// A source in which a step is a variable, and that prints 101 if the update is right.
const STRIDED: &str = r#"cat > a.cpp <<END
#include <cstdio>
template <int N> void fetch(int (&a)[N], int step) {
  #pragma omp target update from(a[0 : 2 : step])
}
int main(int count, char **) {
  int a[3] = {};
  #pragma omp target data map(to: a)
  {
    #pragma omp target
    a[0] = a[1] = a[2] = 1;
    fetch(a, count + 1);
  }
  printf("%d%d%d\n", a[0], a[1], a[2]);
}
END
export OMP_TARGET_OFFLOAD=mandatory"#;

#[test]
fn repairs_hold_however_the_compiler_is_started() -> Result<()> {
    let source = shell_words([source_path("tests/programs/repairs/debug_information.c")]);
    let include = shell_words([source_path("tests/programs/include")]);
    in_project(&format!(
        r#"{STRIDED}
           echo 'int other;' > b.cpp
           eval "\"\$CLANG\"++ $(ferry flags) -Werror -MD b.cpp a.cpp"; ./a.out; grep -q a.cpp *.d
           ferry c++ -save-temps a.cpp; ./a.out
           export PKG_CONFIG_PATH="$(ferry prefix)/lib/pkgconfig"
           "$CLANG" -g -O2 -I{include} {source} $(pkg-config --define-variable=arch=gfx90a --cflags --libs ferry)
           ./a.out critical; ./a.out reductions"#
    ))?
    .stdout_is("101\n101\n")?;
    Ok(())
}

#[test]
fn an_update_that_cannot_be_repaired_is_refused_at_its_line() -> Result<()> {
    in_project(&format!("{STRIDED}\n! ferry c++ -fopenmp-targets=spirv64-intel -c a.cpp"))?
        .stderr_has(&[
            r"a.cpp:3: clang 22 would update the wrong elements for `a\[0 : 2 : step\]`.*\nhelp: ",
        ])?;
    Ok(())
}

#[test]
fn a_global_variable_in_a_task_is_explained() -> Result<()> {
    in_project(
        r"printf 'int x[8];\nint main(void) {\n#pragma omp target map(x)\n' > a.c
          printf '#pragma omp task\nx[0] = 1;\n}\n' >> a.c; ! ferry cc -g a.c",
    )?
    .stderr_has(&["`x`, used by .*\nhelp: a task in a kernel .*`declare target`"])?;
    Ok(())
}

#[test]
fn the_last_index_of_a_triangular_nest_is_refused_at_its_line() -> Result<()> {
    in_project(
        r#"printf 'int main(void) {\nint i, k;\n' > last.c
           printf '#pragma omp target parallel for collapse(2) lastprivate(i, k)\n' >> last.c
           printf 'for (i = 0; i < 8; i++) for (k = i; k < 12; k++);\nreturn k != 12;\n}\n' >> last.c
           FERRY_SKIP_REPAIRS=last-indices ferry cc last.c -o last
           ./last && exit 1
           ! ferry cc last.c"#,
    )?
    .stderr_has(&[r"last\.c:3: clang 22 would give `k` a wrong last value", "help: take `k` out"])?;
    Ok(())
}

#[test]
fn a_fortran_section_with_a_step_is_refused_at_its_line() -> Result<()> {
    in_project(
        r#"printf 'real :: a(9)\n!$omp target update to(a(1:9:2))\nend\n' > step.f90
           FERRY_SKIP_REPAIRS=section-step ferry fortran -c step.f90 2> /dev/null
           ! ferry fortran -c step.f90"#,
    )?
    .stderr_has(&[r"step\.f90:2: flang drops the bounds and step", "help: .* in a loop"])?;
    Ok(())
}
