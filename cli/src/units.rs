//! Numbers as people read them.

/// Such as `1.50 ms`.
pub fn time(nanoseconds: u64) -> String {
    scaled(nanoseconds, 1000.0, &["ns", "us", "ms", "s"])
}

/// Such as `62.5 MiB`.
pub fn size(bytes: u64) -> String {
    scaled(bytes, 1024.0, &["B", "KiB", "MiB", "GiB", "TiB"])
}

/// Such as `512` or `1.05 M`.
pub fn amount(count: u64) -> String {
    if count < 100_000 {
        count.to_string()
    } else {
        scaled(count, 1000.0, &["", "k", "M", "G", "T", "P"])
    }
}

/// Such as `1 copy` or `2 copies`.
pub fn counted(count: u64, one: &str, many: &str) -> String {
    format!("{count} {}", if count == 1 { one } else { many })
}

fn scaled(value: u64, step: f64, units: &[&str]) -> String {
    let (mut value, mut unit) = (value as f64, 0);
    while value >= 999.5 && unit + 1 < units.len() {
        (value, unit) = (value / step, unit + 1);
    }
    let decimals = [99.95, 9.995].into_iter().filter(|&bound| unit > 0 && value < bound).count();
    format!("{value:.decimals$} {}", units[unit])
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn figures_have_three_digits() {
        let times = [0, 999, 1500, 99_960, 999_600, 5_000_000_000_000].map(time);
        assert_eq!(times, ["0 ns", "999 ns", "1.50 us", "100 us", "1.00 ms", "5000 s"]);
        assert_eq!([8, 1024, 65_536_000].map(size), ["8 B", "1.00 KiB", "62.5 MiB"]);
    }
}
