//! The maths functions that `core` lacks. They come from the GPU vendor's library.

macro_rules! functions {
    ($($name:ident $single:ident($($argument:ident),*): $about:literal;)*) => {
        unsafe extern "C" {$(
            #[doc = concat!($about, ".")]
            pub safe fn $name($($argument: f64),*) -> f64;
            #[doc = concat!($about, ", in single precision.")]
            pub safe fn $single($($argument: f32),*) -> f32;
        )*}
    };
}

functions! {
    sqrt sqrtf(x): "The square root of `x`";
    exp expf(x): "e to the power of `x`";
    log logf(x): "The natural logarithm of `x`";
    pow powf(x, y): "`x` to the power of `y`";
    sin sinf(x): "The sine of `x`";
    cos cosf(x): "The cosine of `x`";
    tanh tanhf(x): "The hyperbolic tangent of `x`";
    atan2 atan2f(y, x): "The angle of the point (`x`, `y`)";
    floor floorf(x): "The largest whole number that is at most `x`";
}
