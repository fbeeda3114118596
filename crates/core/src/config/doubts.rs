//! Values that parse, but that could be read two ways or could never match. Each is an error.

use toml::de::{DeArray, DeTable, DeValue};

use super::values::{doubt, is_namespace};
use crate::workload::is_name;

/// Their values are names, in which digits, points and commas mean nothing.
const NAMES: [&str; 6] = ["workload", "container", "image", "name", "namespace", "needs"];
/// Their values are whole, so a point in one may well stand for thousands.
const COUNTS: [&str; 9] =
    ["max_starting", "burst", "max_in_flight", "replicas", "copies", "pods", "quorum", "crashes", "failures"];

/// Where it is in the text, and what is wrong.
pub type Doubt = (usize, &'static str);

pub fn is_workload(text: &str) -> bool {
    text.split_once('/').is_some_and(|(namespace, name)| is_namespace(namespace) && is_name(name))
}

fn problem(key: &str, value: &DeValue<'_>) -> Option<&'static str> {
    match (key, value) {
        ("workload", DeValue::String(text)) if !is_workload(text.trim()) => Some(
            r#"this can match no workload: write a namespace and a name in lower case, with no kind, such as "shop/cart""#,
        ),
        ("container", DeValue::String(text)) if !is_namespace(text.trim()) => {
            Some(r#"this can match no container: write its name as in the pod's spec, such as "app""#)
        }
        (_, DeValue::String(text)) if !NAMES.contains(&key) => doubt(text),
        (_, DeValue::Float(number)) if COUNTS.contains(&key) => doubt(number.as_str()),
        _ => None,
    }
}

/// Takes the ambiguous values out of `table`. A weight is taken out whole, since a part of one means nothing.
pub fn sift(table: &mut DeTable<'_>) -> Vec<Doubt> {
    let mut doubts = Vec::new();
    for (key, mut value) in std::mem::take(table) {
        if let Some(problem) = problem(key.get_ref(), value.get_ref()) {
            doubts.push((value.span().start, problem));
            continue;
        }
        match value.get_mut() {
            DeValue::Table(inner) => doubts.extend(sift(inner)),
            DeValue::Array(items) => {
                let kept = std::mem::replace(items, DeArray::new()).into_iter().filter_map(|mut item| {
                    let DeValue::Table(inner) = item.get_mut() else { return Some(item) };
                    let own = sift(inner);
                    let goes = key.get_ref() == "weights" && !own.is_empty();
                    doubts.extend(own);
                    (!goes).then_some(item)
                });
                *items = kept.collect();
            }
            _ => {}
        }
        table.insert(key, value);
    }
    doubts.sort_unstable();
    doubts
}
