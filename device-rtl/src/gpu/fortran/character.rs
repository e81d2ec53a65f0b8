//! Comparing, searching and making characters of the default kind.

use core::cmp::Ordering;

use super::descriptor::{Category, Descriptor};
use super::{File, characters, copy_bytes};
use crate::gpu::debug::report;

/// The shorter is padded with blanks.
#[cold]
pub fn compare(left: &[u8], right: &[u8]) -> i32 {
    let at = |text: &[u8], index| text.get(index).copied().unwrap_or(b' ');
    let mut orders =
        (0..left.len().max(right.len())).map(|index| at(left, index).cmp(&at(right, index)));
    orders.find(|order| order.is_ne()).unwrap_or(Ordering::Equal) as i32
}

/// The first or last of `places` at which `matches` holds, counted from 1; or 0.
fn search(places: usize, back: bool, matches: impl Fn(usize) -> bool) -> usize {
    let mut in_order = (0..places).map(|step| if back { places - 1 - step } else { step });
    in_order.find(|&place| matches(place)).map_or(0, |place| place + 1)
}

fn index(text: &[u8], wanted: &[u8], back: bool) -> usize {
    search((text.len() + 1).saturating_sub(wanted.len()), back, |place| {
        text.iter().skip(place).zip(wanted).all(|(a, b)| a == b)
    })
}

/// Searches for a character that is in `set`, or for one that is not.
fn scan(text: &[u8], set: &[u8], back: bool, is_in_set: bool) -> usize {
    search(text.len(), back, |place| {
        set.iter().any(|member| text.get(place) == Some(member)) == is_in_set
    })
}

fn without_trailing_blanks(text: &[u8]) -> &[u8] {
    &text[..text.iter().rposition(|&byte| byte != b' ').map_or(0, |last| last + 1)]
}

/// Gives `result` the shape of `source`, and memory for elements of `bytes`.
fn allocate(result: Descriptor, source: Descriptor, bytes: usize) {
    if source.category() != Category::Character {
        report::unsupported("this intrinsic, for characters that are not of the default kind,");
    }
    result.set_element_bytes(bytes);
    (0..source.rank()).for_each(|index| result.set_bounds(index, 1, source.extent(index) as i64));
    result.allocate();
}

/// Writes `text` into an element of `result`, after its first `offset` characters.
fn write_at(result: Descriptor, position: usize, offset: usize, text: &[u8]) {
    check!(offset + text.len() <= result.element_bytes());
    // SAFETY: callers have made the element long enough.
    unsafe { copy_bytes(result.element(position).add(offset), text.as_ptr(), text.len()) };
}

fn trim(result: Descriptor, source: Descriptor) {
    let text = without_trailing_blanks(source.bytes_at(0));
    allocate(result, source, text.len());
    result.set_element(0, text);
}

fn adjust_left(result: Descriptor, source: Descriptor) {
    allocate(result, source, source.element_bytes());
    for position in 0..source.len() {
        let text = source.bytes_at(position);
        result
            .set_element(position, &text[text.iter().take_while(|&&byte| byte == b' ').count()..]);
    }
}

fn adjust_right(result: Descriptor, source: Descriptor) {
    allocate(result, source, source.element_bytes());
    for position in 0..source.len() {
        let text = without_trailing_blanks(source.bytes_at(position));
        result.set_element(position, b"");
        write_at(result, position, source.element_bytes() - text.len(), text);
    }
}

fn repeat(result: Descriptor, source: Descriptor, copies: i64) {
    let Ok(copies) = usize::try_from(copies) else { report::stop("REPEAT has a negative count") };
    let text = source.bytes_at(0);
    allocate(result, source, text.len().saturating_mul(copies));
    (0..copies).for_each(|copy| write_at(result, 0, copy * text.len(), text));
}

fortran! {
    fn CharacterCompareScalar1(left: *const u8, right: *const u8, left_bytes: usize, right_bytes: usize) -> i32 =
        compare(characters(left, left_bytes), characters(right, right_bytes));
    fn Index1(text: *const u8, bytes: usize, wanted: *const u8, wanted_bytes: usize, back: bool) -> usize =
        index(characters(text, bytes), characters(wanted, wanted_bytes), back);
    fn Scan1(text: *const u8, bytes: usize, set: *const u8, set_bytes: usize, back: bool) -> usize =
        scan(characters(text, bytes), characters(set, set_bytes), back, true);
    fn Verify1(text: *const u8, bytes: usize, set: *const u8, set_bytes: usize, back: bool) -> usize =
        scan(characters(text, bytes), characters(set, set_bytes), back, false);

    fn Trim(result: Descriptor, source: Descriptor, _: File, _: i32) = trim(result, source);
    fn Adjustl(result: Descriptor, source: Descriptor, _: File, _: i32) = adjust_left(result, source);
    fn Adjustr(result: Descriptor, source: Descriptor, _: File, _: i32) = adjust_right(result, source);
    fn Repeat(result: Descriptor, source: Descriptor, copies: i64, _: File, _: i32) =
        repeat(result, source, copies);
}
