//! Formats a kernel's `PRINT` and `WRITE` as flang's runtime would.

mod edit;
mod format;

use ferry_abi::extension::record::{ITEM_BYTES_SHIFT, Item, NO_ADVANCE};

use self::edit::{Real, Value};
use crate::ring::Fields;

/// Where list-directed output starts a new line.
const LINE_WIDTH: usize = 79;

/// The unit and the text of one statement.
pub fn render(mut fields: Fields<'_>) -> (i32, Vec<u8>) {
    let (unit, format) = (fields.number(), fields.bytes());
    let values: Vec<_> = std::iter::from_fn(|| value(&mut fields)).collect();
    let formatted =
        (!format.is_empty()).then(|| format::apply(&format, &values, unit & NO_ADVANCE == 0));
    let text = match formatted {
        Some(Some(text)) => text,
        Some(None) => {
            ferry_settings::stderr::warn(format_args!(
                "a kernel's format {} cannot be applied, so its items are shown list-directed\n\
                 help: kernels have A, B, D, E, ES, F, G, I, L, O, P, T, X and Z, each for its own type",
                String::from_utf8_lossy(&format)
            ));
            list_directed(&values)
        }
        None => list_directed(&values),
    };
    (unit as i32, text)
}

fn value(fields: &mut Fields<'_>) -> Option<Value> {
    let real = |item, bits: u64| match item {
        Item::Real32 => Real::Single(f32::from_bits(bits as u32)),
        _ => Real::Double(f64::from_bits(bits)),
    };
    let word = fields.number();
    Some(match Item::from_code(word & ((1 << ITEM_BYTES_SHIFT) - 1))? {
        Item::Integer => {
            let bytes = Some(word >> ITEM_BYTES_SHIFT).filter(|bytes| (1..8).contains(bytes));
            Value::Integer {
                number: fields.number().cast_signed(),
                bits: 8 * bytes.unwrap_or(8) as u32,
            }
        }
        item @ (Item::Real32 | Item::Real64) => Value::Real(real(item, fields.number())),
        Item::Logical => Value::Logical(fields.number() != 0),
        Item::Character => Value::Character(fields.bytes()),
        Item::Complex => {
            let mut part = || Some(real(Item::from_code(fields.number())?, fields.number()));
            Value::Complex(part()?, part()?)
        }
    })
}

fn list_directed(values: &[Value]) -> Vec<u8> {
    let (mut text, mut line_start, mut after_character) = (Vec::new(), 0, false);
    for value in values {
        let is_character = matches!(value, Value::Character(_));
        let word = edit::shortest(value);
        let column = text.len() - line_start;
        if column > 0 && !is_character && column + 1 + word.len() > LINE_WIDTH {
            text.push(b'\n');
            line_start = text.len();
        }
        if !(is_character && after_character) {
            text.push(b' ');
        }
        text.extend(word);
        after_character = is_character;
    }
    text.push(b'\n');
    text
}
