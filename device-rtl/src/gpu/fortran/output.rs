//! `PRINT` and `WRITE`. A statement gathers its items on the heap, and the host formats them.

use core::{ptr, slice};

use ferry_abi::extension::record::{ITEM_BYTES_SHIFT, Item, Kind, NO_ADVANCE};

use super::descriptor::{Category, Descriptor};
use super::{File, characters, regrow};
use crate::gpu::debug::report;
use crate::gpu::memory;
use crate::gpu::ring::{Ring, words_of};

const ERROR_UNIT: i32 = 0;
const OUTPUT_UNIT: i32 = 6;

/// The fields of a record so far. The compiler calls a pointer to this a cookie.
struct Statement {
    words: *mut u64,
    len: usize,
    capacity: usize,
}

impl Statement {
    fn begin(unit: i32, format: &[u8]) -> *mut Self {
        if !matches!(unit, ERROR_UNIT | OUTPUT_UNIT) {
            report::unsupported(
                "writing to a Fortran unit other than `output_unit` or `error_unit`",
            );
        }
        let mut statement = Self { words: ptr::null_mut(), len: 0, capacity: 0 };
        statement.push(unit as u64);
        statement.push_text(format);
        // SAFETY: there is no old block.
        let cookie = unsafe { regrow(ptr::null_mut(), 0, size_of::<Self>()) }.cast::<Self>();
        // SAFETY: the block is large and aligned enough.
        unsafe { cookie.write(statement) };
        cookie
    }

    #[cold]
    fn push(&mut self, word: u64) {
        const WORD: usize = size_of::<u64>();
        if self.len == self.capacity {
            self.capacity = (2 * self.capacity).max(16);
            // SAFETY: `words` is null or our block, in which `len` words are set.
            self.words =
                unsafe { regrow(self.words.cast(), self.len * WORD, self.capacity * WORD) }.cast();
        }
        // SAFETY: the block has `capacity` words.
        unsafe { *self.words.add(self.len) = word };
        self.len += 1;
    }

    #[cold]
    fn push_text(&mut self, text: &[u8]) {
        words_of(text).for_each(|word| self.push(word));
    }

    /// Returns true, which tells compiled code to go on with the statement.
    fn item(&mut self, item: Item, value: u64) -> bool {
        self.push(item as u64);
        self.push(value);
        true
    }

    fn integer(&mut self, value: i64, bytes: usize) -> bool {
        self.push(Item::Integer as u64 | (bytes as u64) << ITEM_BYTES_SHIFT);
        self.push(value.cast_unsigned());
        true
    }

    fn set_advance(&mut self, answer: &[u8]) -> bool {
        if matches!(answer.first(), Some(b'n' | b'N')) {
            // SAFETY: `begin` has made the unit the first word.
            unsafe { *self.words |= NO_ADVANCE };
        }
        true
    }

    fn text(&mut self, text: &[u8]) -> bool {
        self.push(Item::Character as u64);
        self.push_text(text);
        true
    }

    fn complex(&mut self, item: Item, parts: [u64; 2]) -> bool {
        self.push(Item::Complex as u64);
        parts.into_iter().all(|part| self.item(item, part))
    }

    fn array(&mut self, array: Descriptor) -> bool {
        (0..array.len()).all(|position| {
            let bytes = array.bytes_at(position);
            let real = |bytes: &[u8]| words_of(bytes).nth(1).unwrap_or(0);
            let item = |bytes: usize| if bytes == 4 { Item::Real32 } else { Item::Real64 };
            match array.category() {
                Category::Integer => self.integer(array.integer_at(position), bytes.len()),
                Category::Logical => self.item(Item::Logical, array.integer_at(position) as u64),
                Category::Character => self.text(bytes),
                Category::Real => self.item(item(bytes.len()), real(bytes)),
                Category::Complex => {
                    let (first, second) = bytes.split_at(bytes.len() / 2);
                    self.complex(item(first.len()), [real(first), real(second)])
                }
                Category::Derived | Category::Other => report::unsupported("printing this type"),
            }
        })
    }
}

fn end(cookie: *mut Statement) -> i32 {
    // SAFETY: the cookie is from `begin`, and this is its last use.
    unsafe {
        let Statement { words, len, .. } = cookie.read();
        Ring::output().send(Kind::FortranOutput, |fields| {
            slice::from_raw_parts(words, len).iter().for_each(|&word| fields.number(word));
        });
        memory::free(words.cast());
        memory::free(cookie.cast());
    }
    0
}

fn format_of<'a>(start: *const u8, bytes: usize, array: Descriptor) -> &'a [u8] {
    if array.if_present().is_some() {
        report::unsupported("a format in an array");
    }
    characters(start, bytes)
}

fortran! {
    fn ioBeginExternalListOutput(unit: i32, _: File, _: i32) -> *mut Statement = Statement::begin(unit, b"");
    fn ioBeginExternalFormattedOutput(
        format: *const u8, bytes: usize, array: Descriptor, unit: i32, _: File, _: i32
    ) -> *mut Statement = Statement::begin(unit, format_of(format, bytes, array));
    /// A kernel's output appears when it ends, so `FLUSH` is a statement that writes nothing.
    fn ioBeginFlush(unit: i32, _: File, _: i32) -> *mut Statement = Statement::begin(unit, b"($)");
    fn ioSetAdvance(to: &mut Statement, answer: *const u8, bytes: usize) -> bool =
        to.set_advance(characters(answer, bytes));
    /// No statement fails in a way that `IOSTAT=` or `ERR=` could see.
    fn ioEnableHandlers(_: &mut Statement, _: bool, _: bool, _: bool, _: bool, _: bool) = ();
    fn ioEndIoStatement(cookie: *mut Statement) -> i32 = end(cookie);

    fn ioOutputInteger8(to: &mut Statement, value: i8) -> bool = to.integer(value.into(), 1);
    fn ioOutputInteger16(to: &mut Statement, value: i16) -> bool = to.integer(value.into(), 2);
    fn ioOutputInteger32(to: &mut Statement, value: i32) -> bool = to.integer(value.into(), 4);
    fn ioOutputInteger64(to: &mut Statement, value: i64) -> bool = to.integer(value, 8);
    fn ioOutputReal32(to: &mut Statement, value: f32) -> bool = to.item(Item::Real32, value.to_bits().into());
    fn ioOutputReal64(to: &mut Statement, value: f64) -> bool = to.item(Item::Real64, value.to_bits());
    fn ioOutputComplex32(to: &mut Statement, real: f32, imaginary: f32) -> bool =
        to.complex(Item::Real32, [real, imaginary].map(|part| part.to_bits().into()));
    fn ioOutputComplex64(to: &mut Statement, real: f64, imaginary: f64) -> bool =
        to.complex(Item::Real64, [real, imaginary].map(f64::to_bits));
    fn ioOutputLogical(to: &mut Statement, value: bool) -> bool = to.item(Item::Logical, value.into());
    fn ioOutputAscii(to: &mut Statement, text: *const u8, bytes: usize) -> bool =
        to.text(characters(text, bytes));
    fn ioOutputDescriptor(to: &mut Statement, array: Descriptor) -> bool = to.array(array);
}
