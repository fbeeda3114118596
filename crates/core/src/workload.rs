//! Names a pod's workload so that the name is the same across Deployment revisions and Job runs.

use std::collections::HashMap;

/// The characters of the random suffix that the API server adds to a generated name.
const RANDOM: &str = "bcdfghjklmnpqrstvwxz2456789";
const SUFFIX: usize = 5;
/// From this priority on, a pod is system-critical: the kubelet kills other pods to make room for it.
pub const CRITICAL_PRIORITY: i32 = 2_000_000_000;

/// From the pod's own name and labels, which is all that a CRI request has.
pub fn of_pod(name: &str, labels: &HashMap<String, String>) -> String {
    let label = |key: &str| labels.get(key).map(String::as_str);
    if let Some(job) = job(labels) {
        return of_owner("Job", job, None).to_owned();
    }
    if is_stateful(labels) {
        return without_suffix(name, |ordinal| is_number(ordinal, 1)).to_owned();
    }
    // A long name is cut before the random suffix is added, so any part of the hash may be left.
    let owner = name.get(..name.len().saturating_sub(SUFFIX)).unwrap_or(name).trim_end_matches('-');
    match template_hash(&label) {
        Some(hash) => without_suffix(owner, |part| hash.starts_with(part)).to_owned(),
        None => without_suffix(name, is_random).to_owned(),
    }
}

pub fn is_stateful(labels: &HashMap<String, String>) -> bool {
    labels.contains_key("statefulset.kubernetes.io/pod-name")
}

/// Anybody can set these labels, to values that no Job could be named.
pub fn job(labels: &HashMap<String, String>) -> Option<&str> {
    let names = ["batch.kubernetes.io/job-name", "job-name"].into_iter().filter_map(|key| labels.get(key));
    names.map(String::as_str).find(|name| is_name(name))
}

/// Whether it could be the name of a pod or its controller, or the first part of one.
pub fn is_name(text: &str) -> bool {
    let allowed = |byte: u8| byte.is_ascii_lowercase() || byte.is_ascii_digit() || b"-.".contains(&byte);
    (1..=253).contains(&text.len()) && text.bytes().all(allowed)
}

/// From the pod's controller, which the API server knows.
pub fn of_owner<'a>(kind: &str, name: &'a str, template_hash: Option<&str>) -> &'a str {
    match kind {
        "ReplicaSet" => without_suffix(name, |part| Some(part) == template_hash),
        // A CronJob adds the time of the run, in minutes since 1970.
        "Job" => without_suffix(name, |part| is_number(part, 8) || is_random(part)),
        "StatefulSet" | "DaemonSet" => name,
        _ => without_suffix(name, is_random),
    }
}

pub fn template_hash<'a>(label: &impl Fn(&str) -> Option<&'a str>) -> Option<&'a str> {
    label("pod-template-hash").or(label("rollouts-pod-template-hash"))
}

fn without_suffix(name: &str, is_suffix: impl Fn(&str) -> bool) -> &str {
    name.rsplit_once('-').filter(|(_, suffix)| is_suffix(suffix)).map_or(name, |(stem, _)| stem)
}

fn is_number(text: &str, least_digits: usize) -> bool {
    text.len() >= least_digits && text.bytes().all(|byte| byte.is_ascii_digit())
}

fn is_random(text: &str) -> bool {
    text.len() == SUFFIX && text.chars().all(|letter| RANDOM.contains(letter))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_pod_is_traced_to_its_workload() {
        let long = "a".repeat(53);
        let cut = format!("{long}-6d4bx7k2p");
        for (name, label, expected) in [
            ("cart-6d4b75cb6d-x7k2p", ("pod-template-hash", "6d4b75cb6d"), "cart"),
            ("cart-v2-59f8c7-x7k2p", ("rollouts-pod-template-hash", "59f8c7"), "cart-v2"),
            (cut.as_str(), ("pod-template-hash", "6d4b75cb6d"), long.as_str()),
            ("report-29384710-x7k2p", ("batch.kubernetes.io/job-name", "report-29384710"), "report"),
            ("migrate-2-x7k2p", ("job-name", "migrate-2"), "migrate-2"),
            ("build-x7k2p", ("job-name", ""), "build"),
            ("build-x7k2p", ("job-name", "My_Job"), "build"),
            ("kafka-12", ("statefulset.kubernetes.io/pod-name", "kafka-12"), "kafka"),
            ("runner-x7k2p", ("app", "runner"), "runner"),
            ("redis-cache", ("app", "redis"), "redis-cache"),
        ] {
            let labels = HashMap::from([(label.0.to_owned(), label.1.to_owned())]);
            assert_eq!(of_pod(name, &labels), expected);
        }
    }

    #[test]
    fn the_owner_gives_the_same_name_as_the_pod() {
        assert_eq!(of_owner("ReplicaSet", "cart-6d4b75cb6d", Some("6d4b75cb6d")), "cart");
        assert_eq!(of_owner("ReplicaSet", "cart-v2", None), "cart-v2");
        assert_eq!(of_owner("Job", "report-29384710", None), "report");
        assert_eq!(of_owner("StatefulSet", "kafka", None), "kafka");
    }
}
