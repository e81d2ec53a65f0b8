use super::*;

/// x86-64 passes this as it does C's `double complex`.
#[repr(C)]
struct Pair(f64, f64);

/// Both sides of every branch cut, the unit circle, and small and large sizes.
fn samples() -> impl Iterator<Item = Complex> {
    const SIZES: [f64; 10] = [0.0, 1e-170, 1e-9, 0.3, 0.999, 1.001, 2.5, 30.0, 700.0, 1e170];
    let parts = || SIZES.into_iter().flat_map(|size| [size, -size]);
    parts().flat_map(move |re| parts().map(move |im| Complex::new(re, im)))
}

fn check(name: &str, ours: fn(Complex) -> Complex, theirs: extern "C" fn(Pair) -> Pair) {
    for z in samples() {
        let (got, Pair(re, im)) = (ours(z), theirs(Pair(z.re, z.im)));
        let is_near = |got: f64, want: f64| (got - want).abs() <= 1e-14 * want.abs() + 1e-300;
        let is_right = is_near(got.re, re) && is_near(got.im, im);
        assert!(
            is_right || !re.hypot(im).is_finite(),
            "{name} of {z:?} is {got:?}, not ({re}, {im})"
        );
    }
}

#[test]
fn each_part_is_that_of_the_c_library() {
    macro_rules! check {
        ($($ours:ident $theirs:ident),*) => {$(
            unsafe extern "C" {
                safe fn $theirs(z: Pair) -> Pair;
            }
            check(stringify!($ours), Complex::$ours, $theirs);
        )*};
    }
    check!(sqrt csqrt, exp cexp, log clog, sin csin, cos ccos, tan ctan, sinh csinh, cosh ccosh);
    check!(tanh ctanh, asin casin, acos cacos, atan catan, asinh casinh, acosh cacosh, atanh catanh);
}

#[test]
fn arithmetic_keeps_its_range() {
    let new = Complex::new;
    assert_eq!(new(1e300, 1e300) / new(1e300, -1e300), new(0.0, 1.0));
    assert_eq!(new(-5.0, 10.0) / new(1.0, 2.0), new(3.0, 4.0));
    assert_eq!([new(5.0, -12.0).abs(), new(f64::NAN, f64::INFINITY).abs()], [13.0, f64::INFINITY]);
    assert!(samples().all(|z| (z.abs() - z.re.hypot(z.im)).abs() <= 1e-15 * z.abs()));
    assert!(new(f64::INFINITY, f64::NAN).careful_product(new(2.0, 1.0)).is_infinite());
    assert_eq!(
        [new(0.0, 0.0).pow(new(2.0, 0.0)), new(0.0, 0.0).pow(new(0.0, 0.0))],
        [new(0.0, 0.0), new(1.0, 0.0)]
    );
}
