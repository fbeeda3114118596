//! gRPC's `grpc-timeout` header: up to eight digits and a unit.

use std::time::Duration;

pub const HEADER: &str = "grpc-timeout";

const MOST: u128 = 99_999_999;
/// Each unit in nanoseconds, finest first.
const UNITS: [(char, u64); 6] =
    [('n', 1), ('u', 1_000), ('m', 1_000_000), ('S', 1_000_000_000), ('M', 60_000_000_000), ('H', 3_600_000_000_000)];

pub fn parse(text: &str) -> Option<Duration> {
    let (digits, nanos) = UNITS.iter().find_map(|(unit, nanos)| Some((text.strip_suffix(*unit)?, *nanos)))?;
    let valid = digits.len() <= 8 && digits.bytes().all(|byte| byte.is_ascii_digit());
    Duration::from_nanos(nanos).checked_mul(digits.parse().ok().filter(|_| valid)?)
}

/// In the finest unit that fits, rounded down.
pub fn format(timeout: Duration) -> String {
    let counts = UNITS.iter().map(|(unit, nanos)| (timeout.as_nanos() / u128::from(*nanos), *unit));
    let (count, unit) = counts.into_iter().find(|(count, _)| *count <= MOST).unwrap_or((MOST, 'H'));
    format!("{count}{unit}")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_unit_is_read() {
        for (text, millis) in
            [("5000000n", 5), ("5000u", 5), ("119999m", 119_999), ("5S", 5000), ("2M", 120_000), ("1H", 3_600_000)]
        {
            assert_eq!(parse(text), Some(Duration::from_millis(millis)), "{text}");
        }
    }

    #[test]
    fn anything_else_is_no_timeout() {
        for text in ["", "S", "5", "5s", "+5S", "-5S", "1.5S", "123456789S", "5é"] {
            assert_eq!(parse(text), None, "{text}");
        }
    }

    #[test]
    fn what_is_left_is_written_in_eight_digits_and_never_rounded_up() {
        assert_eq!(format(Duration::from_micros(99_999_999)), "99999999u");
        assert_eq!(format(Duration::from_micros(239_999_999)), "239999m");
        assert_eq!(format(Duration::MAX), "99999999H");
    }
}
