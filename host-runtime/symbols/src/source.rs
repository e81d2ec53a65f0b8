//! Places and variables, in the program's own terms.

use std::fmt;

const UNKNOWN: &str = "unknown";

/// A place in the source. Without debug information it is [`SourceLocation::UNKNOWN`].
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct SourceLocation {
    /// The file, as it was named to the compiler.
    pub file: &'static str,
    /// The enclosing function.
    pub function: &'static str,
    /// The line, from 1.
    pub line: u32,
    /// The column, from 1.
    pub column: u32,
}

impl SourceLocation {
    /// What the compiler emits without debug information.
    pub const UNKNOWN: &'static Self =
        &Self { file: UNKNOWN, function: UNKNOWN, line: 0, column: 0 };

    /// What LLVM's logs give for something that no directive asked for.
    pub const RUNTIME: &'static Self = &Self { file: "libomptarget", ..*Self::UNKNOWN };

    /// Reads `;file;function;line;column;;`.
    pub fn parse(text: &'static str) -> Option<Self> {
        let (names, line, column) = split_position(text)?;
        let (file, function) = names.rsplit_once(';')?;
        Some(Self { file, function, line, column })
    }

    /// Whether the compiler said where this is.
    pub fn is_known(&self) -> bool {
        self.line != 0
    }

    /// `file:line:column` without the file's folder, as LLVM's messages have it.
    pub fn brief(&self) -> impl fmt::Display {
        let file = self.file.rsplit('/').next().unwrap_or(self.file);
        fmt::from_fn(move |f| write!(f, "{file}:{}:{}", self.line, self.column))
    }
}

impl fmt::Display for SourceLocation {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        if !self.is_known() {
            return f.write_str("an unknown line");
        }
        write!(f, "{}:{}:{}", self.file, self.line, self.column)
    }
}

/// What a clause names. Without debug information it is [`Variable::UNKNOWN`].
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Variable {
    /// As written, such as `a[0:n]`.
    pub expression: &'static str,
    /// Its declaration.
    pub declared: SourceLocation,
}

impl Variable {
    /// Stands in where the compiler gave no name.
    pub const UNKNOWN: &'static Self = &Self::named(UNKNOWN);

    /// A variable of which only the name is known.
    pub const fn named(expression: &'static str) -> Self {
        Self { expression, declared: *SourceLocation::UNKNOWN }
    }

    /// Reads `;expression;file;line;column;;`.
    pub fn parse(text: &'static str) -> Option<Self> {
        let (names, line, column) = split_position(text)?;
        let (expression, file) = names.split_once(';')?;
        Some(Self {
            expression,
            declared: SourceLocation { file, function: UNKNOWN, line, column },
        })
    }

    /// Whether the compiler gave its name.
    pub fn is_known(&self) -> bool {
        self.expression != UNKNOWN
    }

    /// The expression in back quotes, or words that do for an unknown one.
    pub fn quoted(&self) -> impl fmt::Display {
        fmt::from_fn(|f| match self.is_known() {
            true => write!(f, "`{}`", self.expression),
            false => f.write_str("an unnamed variable"),
        })
    }
}

/// Splits from the right, since a file's name may hold a semicolon.
fn split_position(text: &str) -> Option<(&str, u32, u32)> {
    let mut fields = text.strip_prefix(';')?.strip_suffix(";;")?.rsplitn(3, ';');
    let (column, line) = (fields.next()?.parse().ok()?, fields.next()?.parse().ok()?);
    Some((fields.next()?, line, column))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn file_names_may_hold_semicolons() {
        let place = SourceLocation::parse(";src/a;b.c;main;7;1;;").unwrap();
        assert_eq!((place.to_string(), place.function), ("src/a;b.c:7:1".to_owned(), "main"));
        let variable = Variable::parse(";p[1:4];src/a;b.c;6;32;;").unwrap();
        assert_eq!(variable.expression, "p[1:4]");
        assert_eq!(variable.declared.brief().to_string(), "a;b.c:6:32");
    }

    #[test]
    fn the_compilers_placeholder_is_unknown() {
        let text = ";unknown;unknown;0;0;;";
        assert_eq!(SourceLocation::parse(text).as_ref(), Some(SourceLocation::UNKNOWN));
        assert_eq!(Variable::parse(text).as_ref(), Some(Variable::UNKNOWN));
        assert_eq!(SourceLocation::parse("a.c:7"), None);
    }
}
