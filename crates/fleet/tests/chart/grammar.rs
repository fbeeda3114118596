//! The schema and the parser agree, so Helm lets nothing through that the agents would reject.

use std::path::Path;

use cripace_core::config::Config;
use regex::Regex;
use serde_json::{Value, json};

/// One key of a table, such as `pacing.rate`.
struct Key {
    name: (&'static str, &'static str),
    schema: Value,
    pattern: Regex,
}

impl Key {
    fn new(name: &'static str) -> Self {
        let name = name.split_once('.').unwrap();
        let schema = Config::schema().as_value()["properties"][name.0]["properties"][name.1].clone();
        Self { name, pattern: Regex::new(schema["pattern"].as_str().unwrap()).unwrap(), schema }
    }

    fn schema_takes(&self, value: &Value) -> bool {
        let kinds = &self.schema["type"];
        let has = |kind: &str| kinds == kind || kinds.as_array().is_some_and(|all| all.contains(&kind.into()));
        match value {
            Value::String(text) => has("string") && self.pattern.is_match(text),
            _ => {
                let range = self.schema["minimum"].as_f64()..=self.schema["maximum"].as_f64();
                (has("number") || (has("integer") && value.is_i64())) && range.contains(&value.as_f64())
            }
        }
    }

    fn parser_takes(&self, value: &Value) -> bool {
        let text = toml::to_string(&json!({self.name.0: {self.name.1: value}})).unwrap();
        Config::parse(Path::new("config"), &text).is_ok()
    }
}

#[test]
fn both_take_the_good_values_and_refuse_the_bad() {
    let times = json!([
        ["1s", "90s", "5m", "1h30m", "24h", "24h0m0s", "86400s", "1440m", "23h59m59s", "0.5h", "1.5 minutes", "90 Sec"],
        ["0s", "500ms", "25h", "24h1s", "86401s", "1441m", "24.5h", "10M", "1,200s", "1.200s", "-5m", "300", 300, "1d"]
    ]);
    let rates = json!([
        ["auto", "2/s", "0.5/s", "30/min", "30/m", "30 per minute", "1/h", "1/2s", "1800 / h", "1.1250/s", "1000000/s"],
        ["0/s", "0.5/h", "1/2h", "1/0s", "0.01/min", "1000001/s", "1.000/min", "1,5/s", "2/M", "2", 2, "never"]
    ]);
    let counts = json!([["auto", 1, "4", 1_000_000, "1000000"], [0, "0", 1.5, 1_000_001, "1000001", "1.000", "many"]]);
    for (name, values) in [
        ("pacing.slot_timeout", &times),
        ("pacing.max_wait", &times),
        ("pacing.max_wait", &json!([["never", "PT1M30S", "1500ms", "1h, 30m"], ["auto", "", "PT25H"]])),
        ("boost.max_time", &times),
        ("pacing.rate", &rates),
        ("pacing.max_starting", &counts),
        ("pacing.burst", &counts),
        ("pacing.max_in_flight", &counts),
        ("boost.max_cores", &json!([["auto", 2, 1.5, "1.5", "500m", 1024], [0, 0.05, 1025, "50m", "1,5", "1.500"]])),
    ] {
        let key = Key::new(name);
        for (values, is_good) in [(&values[0], true), (&values[1], false)] {
            for value in values.as_array().unwrap() {
                assert_eq!([key.schema_takes(value), key.parser_takes(value)], [is_good; 2], "{name} = {value}");
            }
        }
    }
}

#[test]
fn the_parser_takes_every_time_and_rate_that_the_schema_does() {
    let numbers = "0 0.0002 0.001 0.01 0.02 0.1 .5 0.999 1 1.5 1.125 1.1255 23 23.99 24 24.01 59 60 61 999 1000 1439 \
                   1440 1441 3600 3601 86399.5 86400 86401 999999 1000000 1000001 9999999 86400001";
    let units = "h H hrs hour m M Min minutes s S secs ms MS msecs millis h59m h60m h0m1s h59m59s m59s m0s H1M M1S";
    let amounts = || numbers.split(' ');
    let spell = |number| units.split(' ').flat_map(move |unit| ["", " "].map(|gap| format!("{number}{gap}{unit}")));
    let times: Vec<String> = amounts().flat_map(spell).flat_map(|time| [format!("PT{time}"), time]).collect();
    let bare = amounts().flat_map(|count| units.split(' ').map(move |unit| format!("{count}/{unit}")));
    let over = |time| ["0.5/", "1/", "1000000 per "].map(|count| format!("{count}{time}"));
    let rates = bare.chain(times.iter().flat_map(over)).collect();
    for (key, texts) in [(Key::new("pacing.slot_timeout"), times), (Key::new("pacing.rate"), rates)] {
        let taken: Vec<Value> = texts.into_iter().map(Value::from).filter(|it| key.schema_takes(it)).collect();
        let refused: Vec<&Value> = taken.iter().filter(|it| !key.parser_takes(it)).collect();
        assert!(taken.len() > 300 && refused.is_empty(), "of {}: {refused:?}", taken.len());
    }
}
