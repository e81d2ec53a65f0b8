//! Runs a `FORMAT` over a statement's items.

use super::edit::{Edit, Value};

/// Bounds what a format, or a stray kernel, can make the host do.
const MAX_COUNT: usize = 9999;
const MAX_DEPTH: usize = 16;
const MAX_STEPS: usize = 1 << 22;
const MAX_BYTES: usize = 1 << 26;

#[derive(Clone, Debug)]
enum Part {
    Data(Edit),
    Literal(Vec<u8>),
    /// A move to the right, or to the left.
    Skip(isize),
    Column(usize),
    /// `P`.
    Scale(i32),
    /// `$`, which leaves the last line open.
    StayOnLine,
    NewLine,
    /// `:`, which ends the statement if no item is left.
    Stop,
    Group(Vec<(usize, Part)>),
}

/// `None` if the format is not valid, is beyond us, or does not suit the items.
pub fn apply(format: &[u8], values: &[Value], advances: bool) -> Option<Vec<u8>> {
    let mut parser = Parser(format);
    parser.take(b'(').then_some(())?;
    let parts = parser.group(0)?;
    let halves = values.iter().flat_map(|value| match *value {
        Value::Complex(real, imaginary) => vec![Value::Real(real), Value::Real(imaginary)],
        _ => vec![value.clone()],
    });
    let mut output = Output { values: halves.rev().collect(), advances, ..Output::default() };
    // Items that are left over start again at the last group, on a new line.
    let reversion = parts.iter().rposition(|(_, part)| matches!(part, Part::Group(_)));
    let mut rest = &parts[..];
    loop {
        let before = output.values.len();
        let goes_on = output.run(rest)? && !output.values.is_empty();
        if !goes_on {
            return Some(output.finish());
        }
        output.end_line();
        (output.values.len() < before).then_some(())?;
        rest = &parts[reversion.unwrap_or(0)..];
    }
}

struct Parser<'a>(&'a [u8]);

impl Parser<'_> {
    fn peek(&mut self) -> Option<u8> {
        self.0 = self.0.trim_ascii_start();
        self.0.first().map(u8::to_ascii_uppercase)
    }

    fn take(&mut self, wanted: u8) -> bool {
        self.peek() == Some(wanted) && self.0.split_off_first().is_some()
    }

    fn number(&mut self) -> Option<usize> {
        self.peek()?;
        let length = self.0.iter().take_while(|byte| byte.is_ascii_digit()).count();
        let number =
            str::from_utf8(&self.0[..length]).ok()?.parse().ok().filter(|&it| it <= MAX_COUNT)?;
        self.0 = &self.0[length..];
        Some(number)
    }

    fn number_after(&mut self, mark: u8) -> Option<usize> {
        self.take(mark).then(|| self.number())?
    }

    /// The parts up to the closing parenthesis, each with its repeat count.
    fn group(&mut self, depth: usize) -> Option<Vec<(usize, Part)>> {
        let mut parts = Vec::new();
        while !self.take(b')') {
            if self.take(b',') {
                continue;
            }
            let sign = if self.take(b'-') { -1 } else { 1 };
            let count = if self.take(b'*') { usize::MAX } else { self.number().unwrap_or(1) };
            let first = self.peek()?;
            self.take(first);
            if first == b'P' {
                parts.push((1, Part::Scale(sign * i32::try_from(count).ok()?)));
                continue;
            }
            let part = match first {
                _ if sign < 0 => return None,
                b'(' if depth < MAX_DEPTH => Part::Group(self.group(depth + 1)?),
                b'\'' | b'"' => Part::Literal(self.literal(first)?),
                b'X' => Part::Skip(1),
                b'T' if self.take(b'R') => Part::Skip(self.number()?.cast_signed()),
                b'T' if self.take(b'L') => Part::Skip(-self.number()?.cast_signed()),
                b'$' => Part::StayOnLine,
                b'T' => Part::Column(self.number()?.checked_sub(1)?),
                b'/' => Part::NewLine,
                b':' => Part::Stop,
                b'A' | b'B' | b'D' | b'E' | b'F' | b'G' | b'I' | b'L' | b'O' | b'Z' => {
                    Part::Data(self.edit(first)?)
                }
                _ => return None,
            };
            parts.push((count, part));
        }
        Some(parts)
    }

    fn edit(&mut self, first: u8) -> Option<Edit> {
        let letter = if first == b'E' && self.take(b'S') { b'S' } else { first };
        let (width, digits) = (self.number(), self.number_after(b'.'));
        let exponent_digits = digits.and_then(|_| self.number_after(b'E'));
        (width.is_some() || letter == b'A').then_some(Edit {
            letter,
            width,
            digits,
            exponent_digits,
        })
    }

    /// A doubled quote stands for itself.
    fn literal(&mut self, quote: u8) -> Option<Vec<u8>> {
        let mut text = Vec::new();
        loop {
            let byte = *self.0.split_off_first()?;
            if byte == quote && self.0.first() != Some(&quote) {
                return Some(text);
            }
            if byte == quote {
                self.0.split_off_first();
            }
            text.push(byte);
        }
    }
}

#[derive(Default)]
struct Output {
    /// The items that are left, last first.
    values: Vec<Value>,
    text: Vec<u8>,
    line: Vec<u8>,
    column: usize,
    scale: i32,
    advances: bool,
    steps: usize,
}

impl Output {
    /// Whether it got to the end of `parts`, rather than run out of items.
    fn run(&mut self, parts: &[(usize, Part)]) -> Option<bool> {
        for part in parts.iter().flat_map(|(count, part)| std::iter::repeat_n(part, *count)) {
            self.steps += 1;
            (self.steps < MAX_STEPS && self.text.len() + self.column < MAX_BYTES).then_some(())?;
            match part {
                Part::Data(_) | Part::Stop if self.values.is_empty() => return Some(false),
                Part::Data(edit) => {
                    let field = edit.apply(&self.values.pop()?, self.scale)?;
                    self.write(&field);
                }
                Part::Literal(text) => self.write(text),
                Part::Skip(distance) => self.column = self.column.saturating_add_signed(*distance),
                Part::Scale(scale) => self.scale = *scale,
                Part::StayOnLine => self.advances = false,
                Part::Column(column) => self.column = *column,
                Part::NewLine => self.end_line(),
                Part::Group(inner) if !self.run(inner)? => return Some(false),
                Part::Group(_) | Part::Stop => {}
            }
        }
        Some(true)
    }

    fn write(&mut self, field: &[u8]) {
        let end = self.column + field.len();
        self.line.resize(end.max(self.line.len()), b' ');
        self.line[self.column..end].copy_from_slice(field);
        self.column = end;
    }

    fn finish(mut self) -> Vec<u8> {
        if self.advances {
            self.end_line();
        } else {
            // The next statement goes on from here, so a last `X` counts.
            self.write(b"");
            self.text.append(&mut self.line);
        }
        self.text
    }

    fn end_line(&mut self) {
        self.text.append(&mut self.line);
        self.text.push(b'\n');
        self.column = 0;
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn formats_that_cannot_work_are_refused() {
        let deep = "(".repeat(100_000);
        let endless =
            ["(*(1x))", "('no data')", "(9999(9999(9999x)))", "(9999(9999(tr9999,'a')),i3)"];
        let broken =
            ["", "(i3", "('open)", "(i)", "(f5)", "(a)", "(i99999)", "(-2i3)", "(*p,i3)", &deep];
        for format in endless.into_iter().chain(broken) {
            let one = Value::Integer { number: 1, bits: 32 };
            assert_eq!(apply(format.as_bytes(), &[one], true), None, "{format:.20}");
        }
    }
}
