//! Reading and writing the generic form:
//!
//! ```text
//! %3:2 = "name"(%1, %2#0)[^bb1] <{key = value}> ({
//! ^bb0(%arg0: i32 loc(...)):
//!   ...
//! }, {
//! }) {key = value} : (i32, i32) -> (i32, i32) loc("file":1:2)
//! ```

use std::fmt::{self, Write};
use std::ops::Range;

use super::{Block, Definition, Id, Module, Operation, ROOT};

/// Text that is not in the form that flang writes.
#[derive(Debug, thiserror::Error)]
#[error("flang's IR has a form that Ferry does not know, at its line {0}")]
pub struct Malformed(usize);

/// The first place of `wanted` that is outside all brackets and strings.
fn find_outside(text: &str, wanted: &str) -> Option<usize> {
    let (bytes, wanted) = (text.as_bytes(), wanted.as_bytes());
    let (mut depth, mut is_quoted, mut at) = (0, false, 0);
    while at < bytes.len() {
        if depth == 0 && !is_quoted && bytes[at..].starts_with(wanted) {
            return Some(at);
        }
        match bytes[at] {
            b'\\' => at += 1,
            b'"' => is_quoted = !is_quoted,
            _ if is_quoted => {}
            b'-' if bytes.get(at + 1) == Some(&b'>') => at += 1,
            b'(' | b'[' | b'{' | b'<' => depth += 1,
            b')' | b']' | b'}' | b'>' => depth -= 1,
            _ => {}
        }
        at += 1;
    }
    None
}

fn split_outside<'a>(text: &'a str, separator: &str) -> Option<(&'a str, &'a str)> {
    find_outside(text, separator).map(|at| (&text[..at], &text[at + separator.len()..]))
}

/// The items of a list with commas.
pub fn split_list(mut text: &str) -> Vec<&str> {
    let mut items = Vec::new();
    while !text.is_empty() {
        let item;
        (item, text) = split_outside(text, ",").unwrap_or((text, ""));
        items.push(item.trim());
    }
    items
}

/// Undoes the `\\` and `\XX` of a string.
fn unescape(text: &str) -> Option<String> {
    let (mut bytes, mut rest) = (Vec::new(), text);
    while let Some((plain, escaped)) = rest.split_once('\\') {
        bytes.extend(plain.bytes());
        let digits = if escaped.starts_with('\\') { 1 } else { 2 };
        bytes.push(u8::from_str_radix(escaped.get(..digits)?, 16).unwrap_or(b'\\'));
        rest = &escaped[digits..];
    }
    bytes.extend(rest.bytes());
    Some(String::from_utf8_lossy(&bytes).into())
}

impl Module {
    /// The options that make flang write this form.
    pub const OPTIONS: [&str; 7] = [
        "-emit-hlfir",
        "-mmlir",
        "-mlir-print-op-generic",
        "-mmlir",
        "-mlir-print-debuginfo",
        "-mmlir",
        "-mlir-print-local-scope",
    ];

    /// Reads what flang writes with [`Module::OPTIONS`].
    pub fn parse(text: &str) -> Result<Self, Malformed> {
        let (mut module, mut open) = (Self::default(), None);
        for (line, number) in text.lines().zip(1..) {
            if open.is_none() && !module.operations.is_empty() {
                module.trailer.extend([line, "\n"]);
            } else {
                module.read_line(line.trim(), &mut open).ok_or(Malformed(number))?;
            }
        }
        let is_whole = open.is_none() && !module.operations.is_empty();
        if is_whole { Ok(module) } else { Err(Malformed(text.lines().count())) }
    }

    /// `open` is the operation whose regions the line is in.
    fn read_line(&mut self, line: &str, open: &mut Option<Id>) -> Option<()> {
        let next = Id(self.operations.len());
        if line == "}, {" {
            self.operations[(*open)?.0].regions.push(Vec::new());
        } else if let Some(tail) = line.strip_prefix("})") {
            let closed = &mut self.operations[(*open)?.0];
            (closed.tail, closed.end, *open) = (tail.into(), next.0, closed.parent);
        } else if line.starts_with('^') {
            let block = Block::parse(line)?;
            for (name, _) in &block.arguments {
                self.definitions.insert(name.clone(), Definition::Argument((*open)?));
            }
            self.operations[(*open)?.0].regions.last_mut()?.push(block);
        } else {
            let operation = Operation { parent: *open, end: next.0 + 1, ..Operation::parse(line)? };
            if let Some(parent) = *open {
                let region = self.operations[parent.0].regions.last_mut()?;
                if region.is_empty() {
                    region.push(Block::default());
                }
                region.last_mut()?.operations.push(next);
            }
            if !operation.regions.is_empty() {
                *open = Some(next);
            }
            let name = operation.results.split(':').next()?;
            self.definitions.insert(name.into(), Definition::Result(next));
            self.operations.push(operation);
        }
        Some(())
    }

    /// Writes `operation`, with `prefix` in place of the `%` of each value's name.
    pub(super) fn write(&self, operation: &Operation, prefix: &str, out: &mut String) {
        let rename = |name: &String| name.replacen('%', prefix, 1);
        let Operation { name, successors, properties, .. } = operation;
        *out += &operation.code_before;
        if !operation.results.is_empty() {
            out.extend([&rename(&operation.results), " = "]);
        }
        let operands = Vec::from_iter(operation.operands.iter().map(rename)).join(", ");
        _ = write!(out, "\"{name}\"({operands}){successors}");
        if !properties.is_empty() {
            out.extend([" <{", properties, "}>"]);
        }
        for (index, region) in operation.regions.iter().enumerate() {
            *out += if index == 0 { " ({\n" } else { "}, {\n" };
            for block in region {
                if !block.label.is_empty() {
                    let arguments = block.arguments.iter();
                    let arguments = arguments.map(|(name, ty)| format!("{}: {ty}", rename(name)));
                    _ = writeln!(out, "{}({}):", block.label, Vec::from_iter(arguments).join(", "));
                }
                *out += &block.code_at_start;
                block.operations.iter().for_each(|&id| self.write(&self[id], prefix, out));
            }
        }
        let close = if operation.regions.is_empty() { "" } else { "})" };
        out.extend([close, &operation.tail, "\n", &operation.code_after]);
    }
}

impl fmt::Display for Module {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        let mut text = String::new();
        self.write(&self[ROOT], "%", &mut text);
        write!(formatter, "{text}{}", self.trailer)
    }
}

impl Block {
    fn parse(line: &str) -> Option<Self> {
        let (label, rest) = line.split_at(line.find(['(', ':'])?);
        let list = match rest.strip_prefix('(') {
            Some(rest) => split_outside(rest, ")")?.0,
            None => "",
        };
        let argument = |text: &str| text.split_once(": ").map(|(a, b)| (a.into(), b.into()));
        let arguments = split_list(list).into_iter().map(argument).collect::<Option<_>>()?;
        Some(Self { label: label.into(), arguments, ..Self::default() })
    }
}

impl Operation {
    fn parse(line: &str) -> Option<Self> {
        let (results, rest) = line.split_once('"')?;
        let (name, rest) = rest.split_once("\"(")?;
        let (operands, rest) = rest.split_once(')')?;
        let (successors, rest) =
            rest.split_at(if rest.starts_with('[') { rest.find(']')? + 1 } else { 0 });
        let (properties, tail) = match rest.strip_prefix(" <{") {
            Some(rest) => split_outside(rest, "}>")?,
            None => ("", rest),
        };
        Some(Self {
            name: name.into(),
            results: results.trim_end_matches([' ', '=']).into(),
            operands: split_list(operands).into_iter().map(Into::into).collect(),
            regions: if tail == " ({" { vec![Vec::new()] } else { Vec::new() },
            successors: successors.into(),
            properties: properties.into(),
            tail: tail.into(),
            ..Self::default()
        })
    }

    /// The value of a property. That of a flag is empty.
    pub fn property(&self, key: &str) -> Option<&str> {
        let pair = |it| str::split_once(it, " = ").unwrap_or((it, ""));
        split_list(&self.properties).into_iter().map(pair).find(|it| it.0 == key).map(|it| it.1)
    }

    /// A property that is a string.
    pub fn text(&self, key: &str) -> Option<&str> {
        Some(self.property(key)?.trim_matches('"'))
    }

    /// Sets or removes a property.
    pub fn set_property(&mut self, key: &str, value: Option<&str>) {
        let others = split_list(&self.properties).into_iter();
        let others = others.filter(|it| it.split(" = ").next() != Some(key)).map(String::from);
        let all = others.chain(value.map(|value| format!("{key} = {value}")));
        self.properties = Vec::from_iter(all).join(", ");
    }

    /// The value of one of its other attributes.
    pub fn attribute(&self, key: &str) -> Option<&str> {
        let (all, _) = split_outside(self.tail.trim_start().strip_prefix('{')?, "}")?;
        split_list(all).into_iter().find_map(|it| it.strip_prefix(key)?.strip_prefix(" = "))
    }

    /// The items of a property such as `[a, b]` or `array<i32: a, b>`.
    pub fn list(&self, key: &str) -> Vec<&str> {
        self.property(key).map(|value| split_list(&value[items_in(value)])).unwrap_or_default()
    }

    /// Changes those. An empty list is removed.
    pub fn edit_list(&mut self, key: &str, edit: impl FnOnce(&mut Vec<String>)) {
        let Some(mut value) = self.property(key).map(String::from) else { return };
        let mut items = self.list(key).into_iter().map(String::from).collect();
        edit(&mut items);
        value.replace_range(items_in(&value), &items.join(", "));
        self.set_property(key, (!items.is_empty()).then_some(&value));
    }

    /// Where the tail has the types of the operands.
    fn operand_types_range(&self) -> Range<usize> {
        let start = find_outside(&self.tail, ": (").expect("an operation has a type") + 3;
        start..start + find_outside(&self.tail[start..], ")").expect("its bracket is closed")
    }

    pub fn operand_types(&self) -> Vec<&str> {
        split_list(&self.tail[self.operand_types_range()])
    }

    pub(super) fn edit_operand_types(&mut self, edit: impl FnOnce(&mut Vec<String>)) {
        let mut types = self.operand_types().into_iter().map(String::from).collect();
        edit(&mut types);
        self.tail.replace_range(self.operand_types_range(), &types.join(", "));
    }

    pub fn set_first_operand(&mut self, value: &str, ty: &str) {
        self.operands[0] = value.into();
        self.edit_operand_types(|types| types[0] = ty.into());
    }

    pub fn result_type(&self) -> &str {
        let rest = &self.tail[self.operand_types_range().end + ") -> ".len()..];
        split_outside(rest, " loc(").map_or(rest, |it| it.0)
    }

    /// Such as `loc("file":1:2)`.
    pub fn location(&self) -> &str {
        find_outside(&self.tail, " loc(").map_or("loc(unknown)", |at| &self.tail[at + 1..])
    }

    pub fn set_location(&mut self, location: &str) {
        let end = find_outside(&self.tail, " loc(").unwrap_or(self.tail.len());
        self.tail.replace_range(end.., &format!(" {location}"));
    }

    /// The first file and line in its location.
    pub fn place(&self) -> Option<(String, u32)> {
        let (before, after) = self.location().split_once("\":")?;
        Some((unescape(before.rsplit_once('"')?.1)?, after.split(':').next()?.parse().ok()?))
    }
}

fn items_in(list: &str) -> Range<usize> {
    let end = list.len() - 1;
    if list.starts_with('[') { 1..end } else { list.find(": ").map_or(end, |at| at + 2)..end }
}

#[cfg(test)]
mod tests {
    use super::*;

    const TEXT: &str = r#""builtin.module"() ({
%1:2 = "a.b"(%0#1, %2)[^bb1] <{flag, name = "x}>, \22", to = [@p, @q]}> ({
^bb0(%arg0: (i32) -> () loc("f":1:2)):
"a.c"() : () -> () loc(unknown)
}, {
}) {omp.composite} : (() -> (), !t<a,b>) -> (i1, i2) loc("n"("caf\C3\A9\\.f90":14:3))
}) : () -> () loc(unknown)
"#;

    #[test]
    fn an_operation_is_read_and_written_whole() {
        let module = Module::parse(TEXT).unwrap();
        assert_eq!(module.to_string(), TEXT);
        let operation = &module[module.producer("%1#1").unwrap()];
        assert_eq!(operation.property("flag"), Some(""));
        assert_eq!(operation.list("to"), ["@p", "@q"]);
        assert_eq!(operation.operand_types(), ["() -> ()", "!t<a,b>"]);
        assert_eq!(operation.result_type(), "(i1, i2)");
        assert_eq!(operation.place(), Some(("café\\.f90".into(), 14)));
    }

    #[test]
    fn a_module_that_is_cut_short_is_malformed() {
        assert!(Module::parse(&TEXT[..TEXT.rfind("})").unwrap()]).is_err());
        assert!(Module::parse("").is_err());
    }
}
