//! The kubelet's own files, as an install reads and edits them. These two modules are private to cripace.

#[allow(dead_code, reason = "cripace uses more of it")]
#[path = "../../src/host/kubelet/edit.rs"]
mod edit;
#[allow(dead_code, reason = "cripace uses more of it")]
#[path = "../../src/host/kubelet/environment.rs"]
mod environment;

use edit::{KEY, Undo};

const OURS: &str = "unix:///run/cripace/cri.sock";

/// An edit changes one stretch of the text, and keeps what it takes to undo that.
pub fn environment_file(text: &str) {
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
pub fn configuration(text: &str) {
    let others = |text: &str| edit::parse(text).map(|mut keys| (keys.remove(KEY), keys).1).unwrap();
    let Ok((edited, undo)) = edit::set_key(text, OURS) else { return };
    assert_eq!((edit::value(&edited).as_deref(), others(&edited)), (Some(OURS), others(text)));
    let undone = edit::undo_key(&edited, Some(&undo), "unix:///other").unwrap();
    assert_ne!(edit::value(&undone).as_deref(), Some(OURS));
    assert_eq!(others(&undone), others(text));
}
