//! The wording of failures and warnings.

use ferry_abi::extension::record::{CANCELLATION, Problem, Purpose};

use crate::ring::Record;

const RAISE_HEAP: &str = "the device heap is full; set LIBOMPTARGET_HEAP_SIZE to more bytes";

/// The likely cause of a fault that comes with no report, once the program's `malloc` has failed.
pub fn after_null_malloc() -> String {
    format!("before that, `malloc` had returned null in a kernel\nhelp: {RAISE_HEAP}")
}

fn fields(record: &Record) -> ([u64; 6], [String; 3]) {
    let mut fields = record.fields();
    ([(); 6].map(|()| fields.number()), [(); 3].map(|()| fields.text()))
}

/// Whether a warning is worth giving. With cancellation off, the host ignores `cancel` too.
pub fn matters(record: &Record) -> bool {
    let ([code, ..], [detail, ..]) = fields(record);
    let is_cancellation = code == Problem::Unsupported as u64 && detail == CANCELLATION;
    !is_cancellation || ferry_settings::read("OMP_CANCELLATION") == Some(true)
}

/// A failure or warning: where, what, and then any remedy on a `help:` line.
pub fn describe(record: &Record) -> String {
    let ([code, team, thread, first, second, line], [detail, file, function]) = fields(record);
    let (what, help) = match Problem::from_code(code) {
        Some(problem) => explain(problem, first, second, &detail),
        None => (format!("the device runtime reported problem {code}"), "use a later Ferry"),
    };
    let place = match (file.as_str(), function.as_str()) {
        ("", _) => String::new(),
        (_, "") => format!("{file}:{line}: "),
        _ => format!("{file}:{line}: {function}: "),
    };
    let help = if help.is_empty() { String::new() } else { format!("\nhelp: {help}") };
    format!("{place}{what} (team {team}, thread {thread}){help}")
}

fn explain(problem: Problem, first: u64, second: u64, detail: &str) -> (String, &'static str) {
    match problem {
        Problem::Assertion => (format!("Assertion `{detail}' failed."), ""),
        Problem::NullMalloc => {
            (format!("malloc returned null for {first} bytes {}", purpose(second)), RAISE_HEAP)
        }
        Problem::HeapFull => (
            "the device runtime found no room on the heap; debug bit 0x1 tells for what".to_owned(),
            RAISE_HEAP,
        ),
        Problem::AllocatorExhausted => {
            (format!("an allocator with `abort_fb` has no room for {first} bytes"), RAISE_HEAP)
        }
        Problem::ErrorDirective => (format!("error directive: {detail}"), ""),
        Problem::SharedStackSpill => (
            format!(
                "the shared stack ({second} bytes, for each team's initial thread) has no room for a \
                 variable of {first} bytes, which spills to the slower heap"
            ),
            "build with -O2 -Rpass-missed=openmp-opt to see which variables are shared, and why",
        ),
        Problem::FewerThreads => (
            format!("a parallel region asked for {first} threads, but its team has {second}"),
            "raise the `thread_limit` of the target region",
        ),
        Problem::NestedParallel => (
            "a nested parallel region runs on one thread".to_owned(),
            "use `teams distribute` for the outer level, or `collapse` the loops",
        ),
        Problem::TooManyCaptures => (
            format!("a parallel region uses {first} outside variables; the limit is {second}"),
            "gather some of them in a structure",
        ),
        Problem::LockStep => (
            "a thread waits for a lock that another lane of its wave holds, and lanes of an AMD wave \
             cannot overtake each other"
                .to_owned(),
            "use `atomic`, or do the guarded work inside a loop on `omp_test_lock`",
        ),
        Problem::Unsupported if detail == CANCELLATION => (
            "a kernel ignores `cancel`, because OMP_CANCELLATION holds only on the host".to_owned(),
            "have the threads test a shared flag instead",
        ),
        Problem::Unsupported => (format!("{detail} is not supported in kernels"), ""),
        Problem::Stop => (detail.to_owned(), ""),
        Problem::CopyprivateTooLarge => (
            format!("a `copyprivate` variable is larger than {first} bytes"),
            "pass it through a shared variable instead",
        ),
        Problem::FortranStop => {
            let statement = if first == 0 { "STOP" } else { "ERROR STOP" };
            match detail {
                "" => (format!("Fortran {statement} {}", second as i32), ""),
                _ => (format!("Fortran {statement}: {detail}"), ""),
            }
        }
    }
}

fn purpose(code: u64) -> &'static str {
    match Purpose::from_code(code) {
        Some(Purpose::SharedVariable) => "of a local variable that overflowed the shared stack",
        Some(Purpose::Task) => "of a task's data",
        Some(Purpose::Copyprivate) => "of `copyprivate` variables",
        Some(Purpose::Allocator) => "of an allocator's traits",
        Some(Purpose::AllocatedVariable) => "of a variable with an `allocate` directive or clause",
        Some(Purpose::New) => "of a C++ `new`",
        Some(Purpose::Fortran) => "of a Fortran array or output statement",
        None => "of the device runtime's own",
    }
}
