//! How a kernel written in Rust declares its parameters, so that the host can check a launch.
//!
//! Such a kernel is bare. A number is passed as one 8-byte word, with its bits in the low bytes,
//! and a slice as two: its address and its length. Beside the kernel is a constant, named with
//! [`SIGNATURE_SUFFIX`], that holds one code for each parameter and then a zero.

/// Follows the kernel's name in the symbol of its signature.
pub const SIGNATURE_SUFFIX: &str = "_signature";

/// Added to an element's code: a slice that the kernel only reads.
pub const INPUT: u8 = 0x40;

/// Added to an element's code: a slice that the kernel may write.
pub const OUTPUT: u8 = 0x80;

/// A number that means the same on host and device, and for which any bits are valid.
pub trait Element: Copy + Send + Sync + 'static + sealed::Sealed {
    /// Its code in a signature; from 1 up, in the order of [`ELEMENT_NAMES`].
    const CODE: u8;

    /// The word that passes it.
    fn to_word(self) -> u64;

    /// The reverse of [`Element::to_word`].
    fn from_word(word: u64) -> Self;
}

mod sealed {
    pub trait Sealed {}
}

macro_rules! elements {
    ($($code:literal $element:ident $bits:ident,)*) => {
        /// The Rust names of the elements.
        pub const ELEMENT_NAMES: &[&str] = &[$(stringify!($element)),*];

        $(
            impl sealed::Sealed for $element {}

            impl Element for $element {
                const CODE: u8 = $code;

                #[inline]
                fn to_word(self) -> u64 {
                    $bits::from_ne_bytes(self.to_ne_bytes()).into()
                }

                #[inline]
                fn from_word(word: u64) -> Self {
                    Self::from_ne_bytes((word as $bits).to_ne_bytes())
                }
            }
        )*
    };
}

elements! {
    1 u8 u8, 2 i8 u8, 3 u16 u16, 4 i16 u16, 5 u32 u32, 6 i32 u32, 7 u64 u64, 8 i64 u64,
    9 usize u64, 10 isize u64, 11 f32 u32, 12 f64 u64,
}
