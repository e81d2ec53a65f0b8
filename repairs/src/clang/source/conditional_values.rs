//! clang 21 ignores the `conditional` of `lastprivate`, on the host too, and copies back a value that may be unset.

use super::directive::{Directive, split};
use crate::{FrontEnd, Repair};

pub const REPAIR: Repair =
    Repair { name: "conditional-values", front_end: FrontEnd::Clang, releases: &[21], steps: &[] };

/// The variables of such a clause, if `line` has one.
pub fn find(line: &str) -> Option<&str> {
    let directive = Directive::parse(line.strip_prefix("#pragma omp ")?);
    directive.arguments("lastprivate").find_map(|arguments| match split(arguments, ':')[..] {
        [modifier, list] if modifier.trim() == "conditional" => Some(list.trim()),
        _ => None,
    })
}
