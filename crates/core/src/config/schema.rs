//! The JSON schema of each kind of value that `values` reads. Helm checks the chart's `config` against them.
//!
//! None uses `not` or `anyOf`, because Helm then fails to name the key that it refuses, or names it several times.

use schemars::{Schema, SchemaGenerator, json_schema, transform::transform_subschemas};

use super::{
    patterns,
    values::{CORES, CORES_RANGE, COUNT, DAY, MAX_COUNT, RATE, TIMEOUT, WAIT},
};

const LABEL: &str = "[a-z0-9]([-a-z0-9]{0,61}[a-z0-9])?";

/// Helm explains a refusal only by printing the pattern, so the pattern begins with what to write. That part can
/// never match, because it ends in `^`.
fn advised(fix: &str, pattern: &str) -> String {
    format!("Write {fix}. ^|^({pattern})$")
}

fn string(fix: &str, pattern: &str) -> Schema {
    json_schema!({"type": "string", "pattern": advised(fix, pattern)})
}

/// Takes out what schemars says of the Rust types. A default there is a field's value, which is not how a user would
/// spell it, and a number's format, such as `uint`, means nothing to Kubernetes.
pub fn drop_rust_details(schema: &mut Schema) {
    schema.remove("default");
    schema.remove("title");
    if schema.get("type").is_some_and(|kind| kind != "string") {
        schema.remove("format");
    }
    transform_subschemas(&mut drop_rust_details, schema);
}

/// A time from one second to so many `seconds`.
pub fn time_up_to(seconds: u64, fix: &str) -> Schema {
    string(fix, &patterns::time(seconds))
}

pub(super) fn timeout(_: &mut SchemaGenerator) -> Schema {
    time_up_to(DAY.as_secs(), TIMEOUT)
}

pub(super) fn timeout_or_never(_: &mut SchemaGenerator) -> Schema {
    string(WAIT, &format!("never|{}", patterns::time(DAY.as_secs())))
}

pub(super) fn rate_or_auto(_: &mut SchemaGenerator) -> Schema {
    string(RATE, &format!("auto|{}", patterns::rate(MAX_COUNT as u64)))
}

pub(super) fn count_or_auto(_: &mut SchemaGenerator) -> Schema {
    let pattern = advised(COUNT, &format!("auto|{}", patterns::whole(MAX_COUNT as u64)));
    json_schema!({"type": ["integer", "string"], "minimum": 1, "maximum": MAX_COUNT, "pattern": pattern})
}

pub(super) fn cores_or_auto(_: &mut SchemaGenerator) -> Schema {
    let pattern = advised(CORES, r"auto|[1-9][0-9]{2,5}m|0\.[1-9][0-9]*|[1-9][0-9]{0,2}(\.[0-9]{1,2})?");
    let (least, most) = CORES_RANGE.into_inner();
    json_schema!({"type": ["number", "string"], "minimum": least, "maximum": most, "pattern": pattern})
}

pub(super) fn amount(_: &mut SchemaGenerator) -> Schema {
    json_schema!({"type": "number", "minimum": 0, "maximum": MAX_COUNT})
}

pub(super) fn switch(_: &mut SchemaGenerator) -> Schema {
    json_schema!({"type": "boolean"})
}

pub(super) fn observe(_: &mut SchemaGenerator) -> Schema {
    json_schema!({"enum": ["enforce", "observe"]})
}

pub(super) fn text(_: &mut SchemaGenerator) -> Schema {
    json_schema!({"type": "string"})
}

pub(super) fn label(_: &mut SchemaGenerator) -> Schema {
    string("an exact name in lower case", LABEL)
}

pub(super) fn workload(_: &mut SchemaGenerator) -> Schema {
    string(r#"a namespace and a name, such as "shop/cart""#, &format!("{LABEL}/[-a-z0-9.]{{1,253}}"))
}

pub(super) fn namespaces(generator: &mut SchemaGenerator) -> Schema {
    json_schema!({"type": "array", "items": label(generator)})
}

pub(super) fn namespace_patterns(_: &mut SchemaGenerator) -> Schema {
    let name = string("a name in lower case, where a star stands for any letters", &LABEL.replace("0-9", "0-9*"));
    json_schema!({"type": "array", "items": name})
}

pub(super) fn exempt_has_no_limits(rule: &mut Schema) {
    let is_exempt = json_schema!({"properties": {"exempt": {"const": true}}, "required": ["exempt"]});
    let limits = json_schema!({"properties": {
        "rate": {"const": "auto"},
        "max_starting": {"const": "auto"},
        "max_wait": {"pattern": "The rule is exempt, so remove its limits. ^"},
    }});
    rule.insert("if".to_owned(), is_exempt.into());
    rule.insert("then".to_owned(), limits.into());
}
