//! Directives that break the mapping rules, and the earlier directives that explain why.

use std::fmt;

use crate::{HostRange, Item, Mapping, SourceLocation, Unmapped, Variable};

/// A host range as one directive named it.
#[derive(Clone, Copy, Debug)]
pub struct Use {
    /// The host's bytes.
    pub host: HostRange,
    /// Their name.
    pub variable: &'static Variable,
    /// The directive.
    pub at: &'static SourceLocation,
}

impl Use {
    pub(crate) fn of_item(item: &Item, at: &'static SourceLocation) -> Self {
        Self { host: item.range, variable: item.variable, at }
    }

    pub(crate) fn of_mapping(mapping: &Mapping) -> Self {
        Self { host: mapping.host, variable: mapping.variable, at: mapping.mapped_at }
    }
}

/// The kind of clause that an item came from.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Clause {
    /// `map`.
    Map,
    /// `to` or `from` of `target update`.
    Motion,
}

/// A broken mapping rule.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub enum MapError {
    /// An item lies partly inside a mapping and partly outside it.
    Overlap {
        /// The item.
        wanted: Use,
        /// The mapping.
        held: Use,
        /// The clause, if the item has the `present` modifier.
        present_in: Option<Clause>,
    },
    /// An item with the `present` modifier is absent.
    NotPresent {
        /// The item.
        wanted: Use,
        /// Its clause.
        clause: Clause,
        /// The mapping that held it last, if that is still known.
        earlier: Option<Unmapped>,
    },
}

impl std::error::Error for MapError {}

impl fmt::Display for MapError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let wanted = match self {
            Self::Overlap { wanted, held, .. } => {
                let (name, other) = (wanted.variable.quoted(), held.variable.quoted());
                writeln!(f, "only part of {name} is present: it overlaps the mapping of {other}")?;
                writeln!(f, "  wanted: {}, by the directive at {}", wanted.host, wanted.at)?;
                writeln!(f, "  mapped: {}, by the directive at {}", held.host, held.at)?;
                f.write_str(
                    "help: a mapping cannot grow; map the whole section in the earlier directive, \
                     or release it first with `target exit data`",
                )?;
                wanted
            }
            Self::NotPresent { wanted, earlier, .. } => {
                writeln!(f, "{} must be `present`, but is not mapped", wanted.variable.quoted())?;
                writeln!(f, "  wanted: {}, by the directive at {}", wanted.host, wanted.at)?;
                write_absence(f, earlier.as_ref())?;
                wanted
            }
        };
        if !wanted.at.is_known() {
            f.write_str("\nhelp: compile with -g to see names and lines here")?;
        }
        Ok(())
    }
}

fn write_absence(f: &mut fmt::Formatter<'_>, earlier: Option<&Unmapped>) -> fmt::Result {
    let Some(Unmapped { host, variable, mapped_at, unmapped_at }) = earlier else {
        return f.write_str("help: map it first, with `target data` or `target enter data`");
    };
    let name = variable.quoted();
    writeln!(f, "  mapped: {host}, as {name}, by the directive at {mapped_at}")?;
    writeln!(f, "  unmapped by the directive at {unmapped_at}")?;
    f.write_str("help: keep it mapped until after this use, or map it again")
}

/// The first error of steps that must all be taken. Unlike `Result::and`, it copies nothing for a step
/// that succeeds; those copies stall on the stores before them.
pub struct FirstError<E>(Option<Box<E>>);

impl<E> Default for FirstError<E> {
    fn default() -> Self {
        Self(None)
    }
}

impl<E> FirstError<E> {
    /// Takes the outcome of the next step.
    #[inline(always)]
    pub fn note(&mut self, outcome: Result<(), impl Into<E>>) {
        if let Err(error) = outcome {
            self.0.get_or_insert_with(|| Box::new(error.into()));
        }
    }

    /// Whether a step has failed.
    pub fn has_happened(&self) -> bool {
        self.0.is_some()
    }

    /// The outcome of them all.
    #[inline(always)]
    pub fn into_result(self) -> Result<(), E> {
        self.0.map_or(Ok(()), |error| Err(*error))
    }
}
