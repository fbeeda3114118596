//! The annotations by which a pod asks for something, and those of a Node's off switch.

use crate::pacer::Annotations;

pub const SKIP_QUEUE: &str = "cripace/skip-queue";
pub const WEIGHT: &str = "cripace/weight";
pub const BOOST: &str = "cripace/boost";
/// With any value but `"true"`, the pod's compiler is never deferred.
pub const DEFER_COMPILER: &str = "cripace/defer-compiler";
/// With any value but `"true"`, the controller never moves the pod.
pub const MOVE: &str = "cripace/move";
/// On a Service, a Namespace or a Node: a kubelet may be restarted although that interrupts their pods for a moment.
pub const RESTART_ANYWAY: &str = "cripace/restart-anyway";
/// On a Node: the off switch, and the daemon's word that it obeys.
pub const PAUSED: &str = "cripace/paused";
pub const PAUSE_CONFIRMED: &str = "cripace/pause-confirmed";
/// On a Node, a key that begins so asks its daemon to let one pod go. The value is the pod, as `namespace/name`. The
/// daemon replaces that with one of the three answers.
pub const RELEASE: &str = "cripace/release-";
pub const RELEASED: &str = "released";
pub const NOT_WAITING: &str = "not-waiting";
pub const UNKNOWN_POD: &str = "unknown";

/// Whether the value of `PAUSED` pauses. Whoever types it in an incident must not be undone by a spelling.
pub fn pauses(value: Option<&String>) -> bool {
    value.is_some_and(|value| !["false", "no", "off", "0"].contains(&value.trim().to_lowercase().as_str()))
}

pub fn read<'a>(annotation: impl Fn(&str) -> Option<&'a String>) -> Annotations {
    let skip_queue = annotation(SKIP_QUEUE).map(|text| text.trim().to_lowercase().parse().ok());
    let weight = annotation(WEIGHT).map(|text| crate::quantity::cores(text.trim()));
    // Whoever writes "no" or "off" means the same as "false".
    let is_true = |key: &str| annotation(key).map(|text| text.trim().eq_ignore_ascii_case("true"));
    Annotations {
        skip_queue: skip_queue == Some(Some(true)),
        weight: weight.flatten(),
        boost: is_true(BOOST),
        defer_compiler: is_true(DEFER_COMPILER),
        unreadable: skip_queue == Some(None) || weight == Some(None),
        released: false,
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn read(key: &str, value: &str) -> Annotations {
        let value = value.to_owned();
        super::read(|asked| (asked == key).then_some(&value))
    }

    #[test]
    fn values_may_be_spelled_as_in_a_manifest() {
        for (value, skip_queue) in [("true", true), ("True\n", true), ("false", false)] {
            assert_eq!(read(SKIP_QUEUE, value), Annotations { skip_queue, ..Annotations::default() });
        }
        for (value, weight) in [("2", 2.0), (" 1.5 ", 1.5), ("500m", 0.5), ("0", 0.0)] {
            assert_eq!(read(WEIGHT, value), Annotations { weight: Some(weight), ..Annotations::default() });
        }
    }

    #[test]
    fn any_other_value_asks_for_nothing_and_is_marked() {
        let weights = ["", "heavy", "1,5", "-1", "NaN", "inf", "500M", "m"].map(|value| (WEIGHT, value));
        for (key, value) in weights.into_iter().chain([(SKIP_QUEUE, "yes"), (SKIP_QUEUE, "")]) {
            assert_eq!(read(key, value), Annotations { unreadable: true, ..Annotations::default() }, "{value}");
        }
    }
}
