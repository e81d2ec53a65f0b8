//! Sets of bits, written as numbers or by name.

use crate::parse_integer;

/// Reads numbers and `names`, joined by commas, `|`, `+` or spaces. -1 and `all` set every bit.
pub fn parse_mask(text: &str, names: &[(&str, u32)]) -> Option<u32> {
    let bits = |word: &str| match word {
        "all" => Some(u32::MAX),
        "none" | "off" => Some(0),
        _ => names.iter().find(|(name, _)| *name == word).map(|&(_, bits)| bits).or_else(|| {
            let number = parse_integer(word)?;
            u32::try_from(number).ok().or(i32::try_from(number).ok().map(i32::cast_unsigned))
        }),
    };
    let words = text.split([',', '|', '+', ' ']).filter(|word| !word.is_empty());
    words.map(bits).reduce(|mask, bits| Some(mask? | bits?))?
}

/// The valid forms of what [`parse_mask`] reads.
pub fn mask_forms(names: &[(&str, u32)]) -> String {
    let names: Vec<_> = names.iter().map(|(name, bits)| format!("{name} ({bits:#x})")).collect();
    format!("a decimal or 0x hex mask, all, or a comma-separated list of {}", names.join(", "))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn masks_mix_numbers_and_names() {
        let mask = |text| parse_mask(text, &[("table", 4), ("transfers", 32)]);
        assert_eq!(mask("transfers, table"), Some(36));
        assert_eq!(mask("0x10|table"), Some(20));
        assert_eq!(mask("-1"), Some(u32::MAX));
        for text in ["tables", "table,x", ",", "4294967296"] {
            assert_eq!(mask(text), None, "{text:?}");
        }
    }
}
