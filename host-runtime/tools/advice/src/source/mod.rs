//! Finds, in the program's text, the loop that a `target data` region belongs around.
//!
//! This is no compiler: it knows brackets, loops, functions and calls, and gives up on the rest. The
//! advice then names the directive's own line, and leaves the loop to the reader.

mod c;
mod fortran;
mod loops;
mod outline;
mod routines;
mod uses;

use std::cell::OnceCell;
use std::collections::BTreeMap;
use std::fs::File;
use std::io::Read;

use crate::Place;
use crate::history::{Construct, Site};
use outline::Outline;
pub use routines::name_data_of_routines;
use uses::HostUse;

const LARGEST_SOURCE: u64 = 4 << 20;
/// How many calls may lie between a loop and its directive.
const DEEPEST_CALL: u32 = 3;

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Language {
    /// Or C++.
    C,
    Fortran,
    FixedFortran,
}

impl Language {
    pub fn of(place: &Place) -> Self {
        Self::of_file(place.file.as_deref().unwrap_or_default())
    }

    fn of_file(file: &str) -> Self {
        match &*file.rsplit('.').next().unwrap_or_default().to_ascii_lowercase() {
            "f" | "for" | "ftn" | "fpp" | "f77" => Self::FixedFortran,
            "f90" | "f95" | "f03" | "f08" | "f18" | "cuf" => Self::Fortran,
            _ => Self::C,
        }
    }
}

/// A loop on the host, with any directives that stand before it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Loop<'a> {
    pub file: &'a str,
    pub first: u32,
    pub last: u32,
}

/// The text of a source file, if it is there and of a sane size.
pub fn read(file: &str) -> Option<String> {
    std::fs::metadata(file).ok().filter(|it| it.is_file() && it.len() <= LARGEST_SOURCE)?;
    let mut bytes = Vec::new();
    File::open(file).ok()?.take(LARGEST_SOURCE).read_to_end(&mut bytes).ok()?;
    Some(String::from_utf8_lossy(&bytes).into_owned())
}

/// The files that a process's directives are in, each read when first needed.
pub struct Sources<'a> {
    sites: &'a [Site],
    files: BTreeMap<&'a str, OnceCell<Option<Outline>>>,
    read: &'a dyn Fn(&str) -> Option<String>,
}

fn outline(file: &str, text: &str) -> Outline {
    match Language::of_file(file) {
        Language::C => c::outline(text),
        language => fortran::outline(text, language == Language::FixedFortran),
    }
}

impl<'a> Sources<'a> {
    pub fn new(sites: &'a [Site], read: &'a dyn Fn(&str) -> Option<String>) -> Self {
        let files =
            sites.iter().filter_map(|site| Some((site.place.file.as_deref()?, OnceCell::new())));
        Self { sites, files: files.collect(), read }
    }

    fn outline(&self, file: &str) -> Option<&Outline> {
        let parse = |text: String| {
            let mut outline = outline(file, &text);
            let here = self.sites.iter().filter(|it| it.place.file.as_deref() == Some(file));
            let launches = here.filter(|it| it.construct == Construct::Target);
            launches.filter_map(|it| it.place.line).for_each(|it| outline.note_launch(it));
            outline
        };
        self.files.get(file)?.get_or_init(|| (self.read)(file).map(parse)).as_ref()
    }

    /// The innermost loops that run `site`, each with what its item is called there.
    pub fn loops_around(&self, site: &'a Site) -> Vec<(Loop<'a>, String)> {
        let find = || {
            let (file, line) = (site.place.file.as_deref()?, site.place.line?);
            // A file that has changed since the build would send the reader to the wrong place.
            let outline = self.outline(file).filter(|outline| outline.has_directive_at(line))?;
            let found = outline.loops_around(line, site.expression.as_deref()?, DEEPEST_CALL);
            let at = |(lines, item): (outline::Lines, _)| {
                (Loop { file, first: *lines.start(), last: *lines.end() }, item)
            };
            Some(found.into_iter().map(at).collect())
        };
        find().unwrap_or_default()
    }

    /// Whether the function of `site` has a loop around it.
    pub fn is_in_loop(&self, site: &Site) -> bool {
        let place = site.place.file.as_deref().zip(site.place.line);
        let loops =
            place.and_then(|(file, line)| Some(self.outline(file)?.loops_around(line, "", 0)));
        loops.is_some_and(|it| !it.is_empty())
    }

    /// The statements that may read the elements of `name` on the host. Calls that lead to
    /// `directives` do not count.
    pub fn host_uses(&self, scope: Scope<'_>, name: &str, directives: &[&Place]) -> Vec<HostUse> {
        let find = || {
            let (file, outline) = (scope.file(), self.outline(scope.file())?);
            let here = directives.iter().filter(|place| place.file.as_deref() == Some(file));
            let directives = Vec::from_iter(here.filter_map(|place| place.line));
            let lines = match scope {
                Scope::Loop(found) => found.first..=found.last,
                Scope::AfterDirective { line, .. } => outline.rest_of_function(line)?,
            };
            Some(outline.host_uses(lines, name, &directives, DEEPEST_CALL))
        };
        find().unwrap_or_default()
    }
}

/// Where to look for uses.
#[derive(Clone, Copy)]
pub enum Scope<'a> {
    Loop(Loop<'a>),
    /// From a directive to the end of its function.
    AfterDirective {
        file: &'a str,
        line: u32,
    },
}

impl<'a> Scope<'a> {
    pub fn file(self) -> &'a str {
        match self {
            Self::Loop(Loop { file, .. }) | Self::AfterDirective { file, .. } => file,
        }
    }
}

#[cfg(test)]
mod tests {
    use expect_test::expect;

    use super::*;

    /// Describes the loops around the directive that holds `marker`, and the host's uses in them.
    fn describe(file: &str, text: &str, marker: &str, item: &str) -> String {
        let line = text.lines().position(|line| line.contains(marker)).unwrap() as u32 + 1;
        let mut site = Site::default();
        site.place = Place { file: Some(file.into()), line: Some(line), function: None };
        site.expression = Some(item.into());
        let (sites, read) = ([site], |_: &str| Some(text.replace('\n', "\r\n")));
        let sources = Sources::new(&sites, &read);
        let describe = |(found, item): (Loop<'_>, String)| {
            let name = crate::report::bare_name(&item);
            let uses = sources.host_uses(Scope::Loop(found), name, &[&sites[0].place]);
            let uses = uses
                .into_iter()
                .map(|it| format!("{} {}", it.before_line, it.condition.unwrap_or_default()));
            let uses = Vec::from_iter(uses).join("| ");
            format!("{}-{} {item} [{uses}]; ", found.first, found.last)
        };
        sources.loops_around(&sites[0]).into_iter().map(describe).collect()
    }

    const C: &str = r#"enum { N = 8 }; void scale(double *x, int n);
void scale(double *restrict x, int n) {
  int half = n / 2; // for (;;) {
#pragma omp target teams loop /* A */ \
    map(x[0 : n])
  for (int i = 0; i < n; i++) x[i] *= 2;
}
static void twice(struct grid *g) { scale(g->v, g->n + 1); }
int main(void) {
  double a[N], *b = a, *old; struct grid mesh;
  scale(a, N);
  for (int k = 0; k < 9; k++) {
    scale(a, N);
    old = a;
    if (k % 3 == 0)
      printf("a[0] } %f\n",
             a[1]);
    else if (a[2]) {
    }
    for (int i = 0; i < N; i++) {
      total += a[i];
    }
  }
  do twice(&mesh); while (more(mesh.v));
#pragma omp parallel for
  for (int k = 0; k < 9; k++) {
    double *row = b + k;
#pragma omp target // B
    { b[0] = row[0]; }
  }
}"#;

    #[test]
    fn loops_are_found_in_c_through_calls() {
        let find = |marker, item| describe("a.c", C, marker, item);
        expect!["24-24 mesh.v[0:(mesh.n + 1)] [24 ]; 12-23 a[0:N] [15 k % 3 == 0| 15 | 20 ]; "]
            .assert_eq(&find("/* A", "x[0:n]"));
        expect!["25-30 b[0:N] []; "].assert_eq(&find("// B", "b[0:N]"));
    }

    #[test]
    fn names_that_do_not_exist_at_the_loop_find_none() {
        for (marker, item) in
            [("/* A", "x[0:half]"), ("// B", "row[0:N]"), ("// B", "b[k:1]"), ("old = a", "a")]
        {
            assert_eq!(describe("a.c", C, marker, item), "", "{item}");
        }
    }

    #[test]
    fn loops_are_found_in_fortran() {
        let text = "module m
contains
  pure subroutine Step(p, &
      & n)
    real :: p(n)
    !$omp target teams distribute parallel do map(p(1:n)) ! A
    do i = 1, n
      p(i) = 1
    end do
  end subroutine
end module
program main
  real :: U(9), w(9)
  time: do k = 1, 9 ! do
    call STEP(u, 9)
    !$omp target map(w) ! B
    w(1) = 2
    !$omp end target
    if (k > 5) print *, 'w', &
      sum(U)
  enddo time
end";
        expect!["14-21 u [19 k > 5]; "].assert_eq(&describe("a.f90", text, "! A", "p(1:n)"));
        expect!["14-21 w []; "].assert_eq(&describe("a.f90", text, "! B", "w"));
    }
}
