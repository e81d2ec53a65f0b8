//! Formats a kernel's `printf` with the host's C library, one conversion at a time.

use std::ffi::{CString, c_int};

use ferry_abi::extension::printf::{Argument, Conversion, conversions};

use crate::ring::Fields;

/// The arguments of one `printf`, taken in order.
pub trait PrintfArguments {
    /// The bits of the next number, which the kernel passed in `bytes`.
    fn next_number(&mut self, bytes: usize) -> u64;

    /// The next string.
    fn next_text(&mut self) -> Vec<u8>;
}

impl PrintfArguments for Fields<'_> {
    fn next_number(&mut self, _bytes: usize) -> u64 {
        self.number()
    }

    fn next_text(&mut self) -> Vec<u8> {
        self.bytes()
    }
}

/// The text of one `printf` record.
pub fn render(mut fields: Fields<'_>) -> Vec<u8> {
    format_printf(&fields.bytes(), &mut fields)
}

/// The text that `printf` makes of `format` and its arguments.
pub fn format_printf(format: &[u8], fields: &mut dyn PrintfArguments) -> Vec<u8> {
    let mut text = Vec::new();
    let mut done = 0;
    for conversion in conversions(format) {
        text.extend(&format[done..conversion.start]);
        text.extend(convert(&format[conversion.start..conversion.end], conversion, fields));
        done = conversion.end;
    }
    text.extend(&format[done..]);
    text
}

fn convert(source: &[u8], conversion: Conversion, fields: &mut dyn PrintfArguments) -> Vec<u8> {
    let stars: Vec<c_int> = (0..conversion.stars).map(|_| fields.next_number(4) as c_int).collect();
    let letter = source[source.len() - 1];
    let specification = host_specification(source, conversion.argument);
    macro_rules! print {
        ($value:expr) => {{
            let (format, value) = (specification.as_ptr(), $value);
            // SAFETY: `grow` gives a buffer of `size` bytes, and the specification is one conversion
            // that takes exactly these arguments.
            grow(|to, size| unsafe {
                match stars[..] {
                    [] => libc::snprintf(to.cast(), size, format, value),
                    [one] => libc::snprintf(to.cast(), size, format, one, value),
                    [one, two, ..] => libc::snprintf(to.cast(), size, format, one, two, value),
                }
            })
        }};
    }
    match conversion.argument {
        Argument::None if source == b"%%" => b"%".to_vec(),
        Argument::None => source.to_vec(),
        // The count cannot be stored back in a kernel that has finished.
        Argument::Long if letter == b'n' => {
            fields.next_number(8);
            Vec::new()
        }
        Argument::Int => print!(fields.next_number(4) as c_int),
        Argument::Long => print!(fields.next_number(8)),
        Argument::Double => print!(f64::from_bits(fields.next_number(8))),
        Argument::Text => {
            let text = CString::new(fields.next_text()).unwrap_or_default();
            print!(text.as_ptr())
        }
    }
}

/// The conversion with the size letters that suit the value as the host holds it.
fn host_specification(source: &[u8], argument: Argument) -> CString {
    let (body, letter) = source.split_at(source.len() - 1);
    let is_integer = b"diouxX".contains(&letter[0]);
    let dropped: &[u8] = if is_integer && argument == Argument::Int { b"ljztL" } else { b"hljztL" };
    let size: &[u8] = if is_integer && argument == Argument::Long { b"l" } else { b"" };
    let body = body.iter().filter(|byte| !dropped.contains(byte));
    CString::new(body.chain(size).chain(letter).copied().collect::<Vec<_>>()).unwrap_or_default()
}

/// Calls an `snprintf` until its buffer is large enough.
fn grow(print: impl Fn(*mut u8, usize) -> c_int) -> Vec<u8> {
    let mut text = vec![0; 64];
    let length = usize::try_from(print(text.as_mut_ptr(), text.len())).unwrap_or(0);
    if length >= text.len() {
        text.resize(length + 1, 0);
        print(text.as_mut_ptr(), text.len());
    }
    text.truncate(length);
    text
}
