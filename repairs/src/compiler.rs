//! Which compiler made some code.

use ferry_llvm::Module;

/// A compiler of OpenMP.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum FrontEnd {
    /// For C and C++.
    Clang,
    /// For Fortran.
    Flang,
}

/// One release of a front end.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Compiler {
    /// Which of the two it is.
    pub front_end: FrontEnd,
    /// Its major version.
    pub release: u32,
}

impl Compiler {
    /// Those that have code in `module`.
    pub(crate) fn all_in(module: &Module<'_>) -> Vec<Self> {
        let nodes = module.named_metadata("llvm.ident").into_iter();
        let banners = nodes.flat_map(|node| node.node_operands()).flatten();
        banners.filter_map(|banner| Self::of_banner(&banner.as_text()?)).collect()
    }

    /// Reads text such as `Debian clang version 22.1.8 (1~deb12u1)`.
    fn of_banner(banner: &str) -> Option<Self> {
        let (name, version) = banner.split_once(" version ")?;
        let front_end = match name.rsplit(' ').next()? {
            "clang" => FrontEnd::Clang,
            "flang" => FrontEnd::Flang,
            _ => return None,
        };
        Some(Self { front_end, release: version.split('.').next()?.parse().ok()? })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_banner_gives_the_front_end_and_release() {
        let read = |banner| Compiler::of_banner(banner).map(|it| (it.front_end, it.release));
        assert_eq!(read("Debian clang version 22.1.8 (1~deb12u1)"), Some((FrontEnd::Clang, 22)));
        assert_eq!(read("flang version 23.0.0git"), Some((FrontEnd::Flang, 23)));
        assert_eq!(read("rustc version 1.95.0 (59807616e 2026-04-14)"), None);
    }
}
