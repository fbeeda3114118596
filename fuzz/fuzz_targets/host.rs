//! What an install reads: the kubelet's unit and files, and the agent's ConfigMap.

#![no_main]

use std::collections::BTreeMap;

use cripace_fleet::settings::Settings;
use cripace_install::{
    install::released::edit,
    node::systemd::Unit,
    platform::{
        Kubelet,
        command::{Command, exec_start},
        config, environment,
    },
};
use libfuzzer_sys::fuzz_target;

const OURS: &str = "unix:///run/cripace/cri.sock";

/// Only the endpoints that are asked for are replaced.
fn environment_file(text: &str) {
    let assignments = environment::assignments(text);
    assert!(assignments.iter().all(|it| text.get(it.span.clone()).is_some_and(|raw| raw.len() >= it.value.len())));
    assert!(assignments.is_sorted_by(|a, b| a.span.end < b.span.start));
    assert_eq!(edit::replace_flags(text, |_| false, OURS), text);
    assert_eq!(edit::replace_flags(text, |it| it == OURS, OURS), text);
}

/// Undoing an edit changes no other key.
fn configuration(text: &str) {
    let others = |text: &str| config::parse(text).map(|mut keys| (keys.remove(Kubelet::KEY), keys).1).unwrap();
    let Ok(undone) = edit::undo_key(text, None, "unix:///other") else { return };
    assert_eq!((edit::value(&undone).as_deref(), others(&undone)), (Some("unix:///other"), others(text)));
}

/// The text is the unit's properties, its own file and each of its environment files. A command that is copied is one
/// line.
fn unit(text: &str) {
    let command = Command::of(&Unit(text.to_owned()), |_| Ok(Some(text.to_owned()))).unwrap();
    assert!(command.last_variable.is_none_or(|name| text.contains(&format!("${name}"))));
    assert!(exec_start(text).is_none_or(|line| !line.contains('\n')));
}

fn config_map(text: &str) {
    let pair = |key: &str, value: &str| BTreeMap::from([(key.to_owned(), value.to_owned())]);
    if let Ok(settings) = Settings::of(&pair("settings.yaml", text), &pair("pool", "jvm")) {
        assert!(settings.limits.max_nodes > 0 && !settings.limits.kubelet_timeout.is_zero());
    }
}

fuzz_target!(|text: &str| {
    environment_file(text);
    configuration(text);
    unit(text);
    config_map(text);
});
