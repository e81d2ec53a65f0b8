//! Names as drivers give them.

use std::ffi::c_char;

/// The text in a C buffer, up to its NUL or its end.
pub fn text_of(buffer: &[c_char]) -> String {
    let bytes: Vec<_> =
        buffer.iter().map(|&byte| byte as u8).take_while(|&byte| byte != 0).collect();
    String::from_utf8_lossy(&bytes).into_owned()
}

/// A UUID in its usual five groups of hex digits.
pub fn uuid_text(uuid: [u8; 16]) -> String {
    let hex = format!("{:032x}", u128::from_be_bytes(uuid));
    [&hex[..8], &hex[8..12], &hex[12..16], &hex[16..20], &hex[20..]].join("-")
}
