//! What an install reads and edits: the kubelet's unit and files, and the agent's ConfigMap.

#![no_main]

use std::collections::BTreeMap;

use cripace::unstable::host::{
    Command, Settings, Unit,
    edit::{self, KEY, Undo},
    environment,
};
use libfuzzer_sys::fuzz_target;

const OURS: &str = "unix:///run/cripace/cri.sock";

/// An edit changes one stretch of the text, and keeps what it takes to undo that.
fn environment_file(text: &str) {
    let assignments = environment::assignments(text);
    assert!(assignments.iter().all(|it| text.get(it.span.clone()).is_some_and(|raw| raw.len() >= it.value.len())));
    assert!(assignments.is_sorted_by(|a, b| a.span.end < b.span.start));
    assert_eq!(edit::replace_flags(text, |_| false, OURS), text);
    for assignment in assignments.iter().filter(|_| !text.contains(OURS)).take(4) {
        if let Ok((edited, Undo::Replaced(old))) = edit::set_flag(text, &assignment.name, OURS) {
            assert_eq!(edited.replace(OURS, &old), text);
        }
    }
}

/// Neither an edit nor its undoing changes any other key.
fn configuration(text: &str) {
    let others = |text: &str| edit::parse(text).map(|mut keys| (keys.remove(KEY), keys).1).unwrap();
    let Ok((edited, undo)) = edit::set_key(text, OURS) else { return };
    assert_eq!((edit::value(&edited).as_deref(), others(&edited)), (Some(OURS), others(text)));
    let undone = edit::undo_key(&edited, Some(&undo), "unix:///other").unwrap();
    assert_ne!(edit::value(&undone).as_deref(), Some(OURS));
    assert_eq!(others(&undone), others(text));
}

/// The text is the unit's properties and each of its files. A flag is traced only to a file that the unit names.
fn unit(text: &str) {
    let command = Command::of(&Unit(text.to_owned()), |_| Ok(Some(text.to_owned()))).unwrap();
    if let Some((_, Some((file, variable)))) = command.flag(edit::FLAG) {
        assert!(command.environment_files.contains(file) && text.contains(variable));
    }
}

fn config_map(text: &str) {
    let pair = |key: &str, value: &str| BTreeMap::from([(key.to_owned(), value.to_owned())]);
    if let Ok(settings) = Settings::of(&pair("settings.yaml", text), &pair("pool", "jvm")) {
        assert!(settings.max_nodes > 0 && !settings.kubelet_timeout.is_zero());
    }
}

fuzz_target!(|text: &str| {
    environment_file(text);
    configuration(text);
    unit(text);
    config_map(text);
});
