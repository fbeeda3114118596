//! Kubernetes' quantities, such as `250m`, `2Gi` or `12e6`.

/// Each is 1,000 times the one before it, or 1,024 times if an `i` follows it.
const PREFIXES: [&str; 10] = ["n", "u", "m", "", "k", "M", "G", "T", "P", "E"];

/// Any quantity that is not negative.
pub fn number(text: &str) -> Option<f64> {
    let digits = text.trim_end_matches(char::is_alphabetic);
    let suffix = text.strip_prefix(digits)?;
    let (prefix, base) = suffix.strip_suffix('i').map_or((suffix, 1000_f64), |prefix| (prefix, 1024.0));
    let power = PREFIXES.iter().position(|it| *it == prefix.replace('K', "k"))? as i32 - 3;
    let digits: f64 = digits.parse().ok()?;
    // Dividing is exact more often than multiplying by a fraction is.
    let number = if power < 0 { digits / base.powi(-power) } else { digits * base.powi(power) };
    (number.is_finite() && number >= 0.0).then_some(number)
}

/// CPU as people write it: `1.5` or `1500m`. Any other suffix is a slip, such as `500M` for `500m`.
pub fn cores(text: &str) -> Option<f64> {
    number(text).filter(|_| !text.trim_end_matches('m').ends_with(char::is_alphabetic))
}

pub fn bytes(text: &str) -> Option<u64> {
    number(text).filter(|bytes| *bytes < u64::MAX as f64).map(|bytes| bytes as u64)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_form_of_a_quantity_is_read() {
        let read = ["250m", "1.5", "12e6", "500u", "1.5Gi"].map(number);
        assert_eq!(read, [0.25, 1.5, 12e6, 0.0005, 1_610_612_736.0].map(Some));
        assert_eq!(["", "Gi", "-1", "1é", "NaN", "inf", "1,5", "1e999"].map(number), [None; 8]);
    }

    #[test]
    fn bytes_are_whole_and_cores_have_no_large_suffix() {
        let read = ["0", "1500", "2Ki", "3Mi", "1Ti", "2k", "5G", "2500m"].map(bytes);
        assert_eq!(read, [0, 1500, 2048, 3 << 20, 1 << 40, 2000, 5_000_000_000, 2].map(Some));
        assert_eq!(bytes("99999999999Ti"), None);
        assert_eq!(["1500m", "500M", "2Gi", "5mm"].map(cores), [Some(1.5), None, None, None]);
    }
}
