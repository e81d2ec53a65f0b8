//! Names for the arrays that flang maps implicitly, and so without a name.

use std::collections::{BTreeMap, BTreeSet};

use super::outline::{Outline, is_word};
use super::{Language, outline};
use crate::Place;
use crate::history::{Construct, Site};
use crate::report::bare_name;

/// An allocatable is named by its declaration. For a dummy argument flang gives the place of some
/// other declaration, so a place counts only if it leads to an allocatable that nothing else claims.
/// Any other array is named only if it is the last nameless one of its kernel.
pub fn name_implicit_arrays(sites: &mut [Site], read: &dyn Fn(&str) -> Option<String>) {
    let mut kernels = BTreeMap::<Place, Vec<&mut Site>>::new();
    for site in sites.iter_mut().filter(|site| site.construct == Construct::Target) {
        kernels.entry(site.place.clone()).or_default().push(site);
    }
    kernels.retain(|place, sites| {
        Language::of(place) != Language::C && sites.iter().any(|site| site.expression.is_none())
    });
    let mut outlines = BTreeMap::new();
    for (place, mut sites) in kernels {
        let Some((file, line)) = place.file.zip(place.line) else { continue };
        let parse = |file: &String| read(file).map(|text| outline(file, &text));
        let Some(source) = outlines.entry(file).or_insert_with_key(parse) else { continue };
        let mut used = source.words_of_kernel(line);
        let claim = |site: &&mut Site| match &site.expression {
            Some(expression) => Some(bare_name(expression).to_owned()),
            None => allocatable_at(site.declared.as_deref()?, read),
        };
        let claims = Vec::from_iter(sites.iter().map(claim));
        for (site, name) in
            sites.iter_mut().zip(&claims).filter(|(site, _)| site.expression.is_none())
        {
            let is_unique = claims.iter().filter(|other| *other == name).count() == 1;
            site.expression = name.clone().filter(|name| is_unique && used.contains_key(&**name));
        }
        for name in sites.iter().filter_map(|site| site.expression.as_deref()) {
            used.remove(bare_name(name));
        }
        let arrays = source.declared_names();
        used.retain(|name, is_indexed| *is_indexed && arrays.contains(name));
        sites.retain(|site| site.expression.is_none());
        if let ([site], Some(name), 1) = (&mut sites[..], used.keys().next(), used.len()) {
            site.expression = Some((*name).to_owned());
        }
    }
}

/// The allocatable that is declared at `file:line:column`.
fn allocatable_at(place: &str, read: &dyn Fn(&str) -> Option<String>) -> Option<String> {
    let mut fields = place.rsplitn(3, ':');
    let mut index = || fields.next()?.parse::<usize>().ok()?.checked_sub(1);
    let (column, line) = (index()?, index()?);
    let text = read(fields.next()?)?;
    let line = text.lines().nth(line)?.to_ascii_lowercase();
    let rest = line.get(column..).filter(|_| line.contains("allocatable"))?;
    Some(rest.split(|it: char| !it.is_alphanumeric() && it != '_').next()?.to_owned())
}

impl Outline {
    /// The words of the kernel whose directive is at `line`, and whether a bracket ever follows each.
    fn words_of_kernel(&self, line: u32) -> BTreeMap<&str, bool> {
        let mut words = BTreeMap::new();
        let Some(lines) = self.kernels.iter().find(|lines| lines.contains(&line)) else {
            return words;
        };
        let inside = self.tokens.iter().enumerate().filter(|(_, it)| lines.contains(&it.line));
        for (at, token) in inside.filter(|(_, token)| is_word(&token.text)) {
            *words.entry(&*token.text).or_default() |= self.text(at + 1) == "(";
        }
        words
    }

    /// Every word that follows a `::`, which leaves out functions and intrinsics.
    fn declared_names(&self) -> BTreeSet<&str> {
        let statements = self.tokens.chunk_by(|a, b| a.statement == b.statement);
        let declared = statements.flat_map(|it| it.iter().skip_while(|token| token.text != "::"));
        declared.map(|token| &*token.text).collect()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn arrays_are_named_only_where_that_is_certain() {
        let text = "real, allocatable :: Flow(:), a(:), b(:)
!$omp target teams distribute
do i = 1, 9
  flow(i) = sqrt(a(i))
end do
!$omp target
a(1) = b(1)
!$omp end target";
        let mut sites =
            [(2, Some("a.f90:1:22")), (2, None), (6, Some("a.f90:1:31")), (6, Some("a.f90:1:31"))]
                .map(|(line, declared)| {
                    let mut site = Site::default();
                    site.place =
                        Place { file: Some("a.f90".into()), line: Some(line), function: None };
                    site.declared = declared.map(String::from);
                    site
                });
        name_implicit_arrays(&mut sites, &|_| Some(text.to_owned()));
        assert_eq!(
            sites.each_ref().map(|it| it.expression.as_deref()),
            [Some("flow"), Some("a"), None, None]
        );
    }
}
