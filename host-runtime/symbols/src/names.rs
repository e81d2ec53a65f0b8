//! Symbols as the source has them.

/// The function and line of the directive that a kernel, or code outlined from it, is named after.
pub fn origin_of_kernel(symbol: &str) -> Option<(String, u32)> {
    let name = symbol.strip_prefix("__omp_offloading_")?.splitn(3, '_').nth(2)?;
    name.rmatch_indices("_l").find_map(|(at, _)| {
        let line = name[at + 2..].split(['_', '.']).next()?.parse().ok()?;
        Some((demangle(&name[..at]), line))
    })
}

/// Code that is outlined from a directive goes by the function that holds the directive.
pub(crate) fn readable(function: &str) -> String {
    origin_of_kernel(function).map_or_else(|| demangle(function), |(function, _)| function)
}

/// A function's or variable's name in the source.
pub fn demangle(symbol: &str) -> String {
    // clang adds a hash of the source to a `static` kernel or variable of CUDA or HIP.
    let suffixes = ["__intern__", "__static__", ".intern.", ".static."];
    let symbol = suffixes.iter().find_map(|it| symbol.rsplit_once(it)).map_or(symbol, |it| it.0);
    if symbol == "_QQmain" {
        return "main".to_owned();
    }
    // Flang's symbols join lower-case names with capitals.
    if let Some(name) =
        symbol.strip_prefix("_Q").and_then(|it| it.rsplit(char::is_uppercase).next())
    {
        return name.to_owned();
    }
    // The C++ demangler also takes a bare type, so it would turn C's `x` into `long long`.
    if !symbol.starts_with("_Z") && !symbol.starts_with("_R") {
        return symbol.to_owned();
    }
    addr2line::demangle_auto(symbol.into(), None).into_owned()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn c_names_are_not_taken_for_types() {
        for name in ["x", "f", "i", "Pi", "St", "A3_d"] {
            assert_eq!(demangle(name), name);
        }
        assert_eq!(demangle("_ZN4grid1xE"), "grid::x");
    }

    #[test]
    fn kernels_are_named_after_their_directive() {
        let origin =
            |symbol| origin_of_kernel(symbol).map(|(function, line)| format!("{function}:{line}"));
        assert_eq!(origin("__omp_offloading_fe00_9dc4_top_level_l12").unwrap(), "top_level:12");
        assert_eq!(
            origin("__omp_offloading_1_2__Z4stepi_l7_debug___omp_outlined").unwrap(),
            "step(int):7"
        );
        assert_eq!(origin("__omp_offloading_1_2__QMgridPsweep_l30").unwrap(), "sweep:30");
        assert_eq!(origin("saxpy"), None);
    }
}
