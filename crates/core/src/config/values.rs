//! The values that users type, in the spellings that they use. Each error says what to write.

use std::{ops::RangeInclusive, time::Duration};

use jiff::SignedDuration;
use serde::{Deserialize, Deserializer, de::Error};
use toml::Value;

use crate::{pacer::Name, quantity};

pub const MAX_COUNT: usize = 1_000_000;
pub(super) const DAY: Duration = Duration::from_secs(86_400);

/// What to write. Helm shows these too.
pub(super) const COUNT: &str = r#""auto", or a whole number from 1 to 1000000"#;
pub(super) const RATE: &str =
    r#""auto", or a rate with its unit, such as "2/s", "0.5/s" or "30/min", of at least "1/h""#;
pub(super) const TIMEOUT: &str = r#"a time with its unit, such as "90s" or "5m", from "1s" to "24h""#;
pub(super) const WAIT: &str = r#""never", or a time with its unit, such as "90s" or "10m", from "1s" to "24h""#;
pub(super) const CORES: &str =
    r#""auto", or cores from 0.1 to 1024, with a point and no comma, such as 2, 1.5 or "500m""#;
pub(super) const CORES_RANGE: RangeInclusive<f64> = 0.1..=1024.0;

/// Reads any value, and fails with `fix` unless `convert` makes sense of it.
pub fn checked<'de, D: Deserializer<'de>, T>(
    deserializer: D,
    fix: &str,
    convert: impl FnOnce(&Value) -> Option<T>,
) -> Result<T, D::Error> {
    convert(&Value::deserialize(deserializer)?).ok_or_else(|| D::Error::custom(format!("invalid value: write {fix}")))
}

fn is_word(value: &Value, word: &str) -> bool {
    value.as_str().is_some_and(|text| text.trim().eq_ignore_ascii_case(word))
}

/// `Some(None)` for `word`, and otherwise what `convert` makes of the value.
fn word_or<T>(value: &Value, word: &str, convert: impl FnOnce(&Value) -> Option<T>) -> Option<Option<T>> {
    if is_word(value, word) { Some(None) } else { convert(value).map(Some) }
}

/// Templates quote numbers, and Helm turns whole ones into floats.
pub fn number(value: &Value) -> Option<f64> {
    let number = match value {
        Value::Integer(number) => *number as f64,
        Value::Float(number) => *number,
        Value::String(text) => text.trim().parse().ok()?,
        _ => return None,
    };
    number.is_finite().then_some(number)
}

pub fn count(value: &Value) -> Option<usize> {
    number(value).filter(|count| count.fract() == 0.0 && (1.0..=MAX_COUNT as f64).contains(count)).map(|it| it as usize)
}

/// Why a number, time or rate could be read two ways, if it could.
pub fn doubt(text: &str) -> Option<&'static str> {
    let numbers = || text.split(|it: char| !it.is_ascii_digit() && it != ',' && it != '.');
    let has_comma = |number: &str| number.trim_matches(',').contains(',');
    let may_be_thousands = |number: &str| {
        let parts = number.split_once('.').filter(|(whole, _)| !whole.starts_with('0'));
        parts.is_some_and(|(whole, rest)| (1..=3).contains(&whole.len()) && rest.len() == 3)
    };
    if numbers().any(has_comma) {
        return Some("the comma could mark thousands or decimals: write 1200 or 1.2, with no comma");
    }
    numbers().any(may_be_thousands).then_some("the point could mark thousands or decimals: write 1200 or 1.2")
}

/// A time on the command line, within `range`. `fix` says what to write.
pub fn flag_time(text: &str, range: RangeInclusive<Duration>, fix: &'static str) -> Result<Duration, &'static str> {
    doubt(text).map_or_else(|| duration(text).filter(|time| range.contains(time)).ok_or(fix), Err)
}

/// Such as `90s`, `5 min` or `1h30m`. A bare number could be in any unit, so it is no duration.
pub fn duration(text: &str) -> Option<Duration> {
    // An upper-case M is months to some and minutes to others.
    let text = text.trim();
    let text = if text.starts_with('P') || text.ends_with('M') { text.to_owned() } else { text.to_lowercase() };
    text.parse::<SignedDuration>().ok()?.try_into().ok()
}

/// Starts a second, from such as `2/s`, `30 per minute` or `1/5s`.
fn rate(text: &str) -> Option<f64> {
    let (count, period) = text.split_once('/').or(text.split_once(" per "))?;
    let period = duration(period).or_else(|| duration(&format!("1{}", period.trim())))?;
    let rate = count.trim().parse::<f64>().ok()? / period.as_secs_f64();
    (1.0 / 3600.0..=MAX_COUNT as f64).contains(&rate).then_some(rate)
}

fn some_timeout(value: &Value) -> Option<Duration> {
    duration(value.as_str()?).filter(|timeout| (Duration::from_secs(1)..=DAY).contains(timeout))
}

pub fn count_or_auto<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Option<usize>, D::Error> {
    checked(deserializer, COUNT, |value| word_or(value, "auto", count))
}

pub fn rate_or_auto<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Option<f64>, D::Error> {
    checked(deserializer, RATE, |value| word_or(value, "auto", |value| rate(value.as_str()?)))
}

pub fn timeout<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Duration, D::Error> {
    checked(deserializer, TIMEOUT, some_timeout)
}

pub fn timeout_or_never<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Option<Duration>, D::Error> {
    checked(deserializer, WAIT, |value| word_or(value, "never", some_timeout))
}

pub fn some_timeout_or_never<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Option<Option<Duration>>, D::Error> {
    timeout_or_never(deserializer).map(Some)
}

pub fn switch<'de, D: Deserializer<'de>>(deserializer: D) -> Result<bool, D::Error> {
    let quoted = |value: &Value| value.as_str()?.trim().to_lowercase().parse().ok();
    checked(deserializer, "true or false", |value| value.as_bool().or(quoted(value)))
}

pub fn observe<'de, D: Deserializer<'de>>(deserializer: D) -> Result<bool, D::Error> {
    checked(deserializer, r#""enforce" or "observe""#, |value| {
        (is_word(value, "enforce") || is_word(value, "observe")).then(|| is_word(value, "observe"))
    })
}

pub fn amount<'de, D: Deserializer<'de>>(deserializer: D) -> Result<f64, D::Error> {
    checked(deserializer, "a number from 0 to 1000000, such as 1.5", |value| {
        number(value).filter(|amount| (0.0..=MAX_COUNT as f64).contains(amount))
    })
}

/// Kubernetes's rule for a namespace's name. Anything else, such as a pattern, would silently match nothing.
pub fn is_namespace(name: &str) -> bool {
    let allowed = |byte: u8| byte.is_ascii_lowercase() || byte.is_ascii_digit() || byte == b'-';
    (1..=63).contains(&name.len()) && name.bytes().all(allowed) && name.trim_matches('-') == name
}

pub fn namespaces<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Vec<String>, D::Error> {
    let name = |item: &Value| item.as_str().map(str::trim).filter(|name| is_namespace(name)).map(str::to_owned);
    let fix = r#"a list of exact namespace names in lower case, such as ["kube-system", "monitoring"]"#;
    checked(deserializer, fix, |value| value.as_array()?.iter().map(name).collect())
}

pub fn namespace_patterns<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Vec<String>, D::Error> {
    let is_pattern = |pattern: &&str| is_namespace(&pattern.replace('*', "a"));
    let pattern = |item: &Value| item.as_str().map(str::trim).filter(is_pattern).map(str::to_owned);
    let fix = r#"a list of namespace names in lower case, where * stands for any letters, such as ["shop", "pay-*"]"#;
    checked(deserializer, fix, |value| value.as_array()?.iter().map(pattern).collect())
}

pub fn cores_or_auto<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Option<f64>, D::Error> {
    let cores = |value: &Value| number(value).or_else(|| quantity::cores(value.as_str()?.trim()));
    checked(deserializer, CORES, |value| word_or(value, "auto", |it| cores(it).filter(|it| CORES_RANGE.contains(it))))
}

pub fn workload<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Name, D::Error> {
    checked(deserializer, r#"a namespace and a workload's name, such as "shop/cart""#, |value| {
        let text = value.as_str()?.trim();
        text.split_once('/')
            .filter(|(namespace, name)| is_namespace(namespace) && !name.is_empty())
            .map(|_| text.into())
    })
}

pub fn name<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Name, D::Error> {
    checked(deserializer, r#"a name in quotes, such as "app""#, |value| Some(value.as_str()?.trim().into()))
}
