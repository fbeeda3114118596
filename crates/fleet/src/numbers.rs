//! Reads stored JSON, and refuses numbers that no cripace wrote.

use anyhow::{Result, ensure};
use serde::de::DeserializeOwned;
use serde_json::Value;

/// Above every count, every date in seconds and every length of time in milliseconds. Sums of such numbers stay finite.
const LARGEST: f64 = 1e12;

pub fn parse<T: DeserializeOwned>(json: &[u8]) -> Result<T> {
    let value = serde_json::from_slice(json)?;
    ensure!(is_in_range(&value), "it has a number above {LARGEST:e}");
    Ok(serde_json::from_value(value)?)
}

fn is_in_range(value: &Value) -> bool {
    match value {
        Value::Number(number) => number.as_f64().is_some_and(|number| number.abs() <= LARGEST),
        Value::Array(items) => items.iter().all(is_in_range),
        Value::Object(fields) => fields.values().all(is_in_range),
        Value::Null | Value::Bool(_) | Value::String(_) => true,
    }
}
