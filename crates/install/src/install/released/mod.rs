//! Undoes what release 0.1.0 did to a kubelet: it wrote cripace's endpoint into the platform's own files.

pub mod edit;

use std::{
    os::unix::fs::{MetadataExt, chown},
    path::{Path, PathBuf},
};

use anyhow::{Context, Result};
use cripace_node::store::atomic::replace;

use super::{record::Undo, steps::Steps, survey::Survey};
use crate::{
    node::Node,
    platform::{Kubelet, is_ours},
};

/// The drop-in that release 0.1.0 wrote for `--before-kubelet`.
const DROP_IN: &str = "/etc/systemd/system/kubelet.service.d/90-cripace.conf";

pub(super) fn has_drop_in(node: &Node) -> bool {
    node.has(DROP_IN)
}

/// Whether release 0.1.0 has switched this kubelet, and nobody has put its files back since.
pub(super) fn has_switched(node: &Node, survey: &Survey) -> bool {
    has_drop_in(node) || !survey.record.edits.is_empty() && survey.names_cripace(node)
}

/// Puts the kubelet's files back, once the new drop-in is in place. The running kubelet has read them already, so it
/// needs no restart.
pub(super) fn hand_over(node: &Node, survey: &mut Survey, steps: &mut Steps) -> Result<()> {
    if survey.record.edits.is_empty() && !has_drop_in(node) {
        return Ok(());
    }
    undo(node, changes(node, survey)?, steps)?;
    survey.record.edits.clear();
    steps.take("note that the kubelet's files are its own again", || survey.record.write(node))
}

pub(super) fn undo(node: &Node, changes: Vec<(PathBuf, String)>, steps: &mut Steps) -> Result<()> {
    if has_drop_in(node) {
        steps.take(&format!("remove {DROP_IN}"), || {
            node.remove(DROP_IN)?;
            node.remove_if_empty(Path::new(DROP_IN).with_file_name(""));
            node.reload_units()
        })?;
    }
    changes.iter().try_for_each(|(file, text)| {
        steps.take(&format!("restore the endpoint in {}", file.display()), || rewrite(node, file, text))
    })
}

/// The files that name cripace, with their new text. It looks beyond the record, since kubeadm moves the endpoint from
/// file to file and the record may be lost.
pub(super) fn changes(node: &Node, survey: &Survey) -> Result<Vec<(PathBuf, String)>> {
    let edits = &survey.record.edits;
    let mut files: Vec<PathBuf> = vec![Kubelet::KUBEADM_FLAGS.into(), Kubelet::KUBEADM_INSTANCE.into()];
    files.extend(edits.iter().map(|edit| &edit.file).chain(survey.kubelet.iter().flat_map(Kubelet::files)).cloned());
    files.sort();
    files.dedup();

    let (runtime, mut changes) = (format!("unix://{}", survey.record.runtime.display()), Vec::new());
    for file in files {
        let Some(text) = node.read(&file)? else { continue };
        let undo = edits.iter().find(|edit| edit.file == file).map(|edit| &edit.undo);
        let new = match (edit::value(&text), undo) {
            (Some(value), _) if is_ours(node, &value) => edit::undo_key(&text, undo, &runtime)
                .with_context(|| format!("cannot set the endpoint in {}", file.display()))?,
            (_, Some(Undo::Replaced(old))) => edit::replace_flags(&text, |it| is_ours(node, it), old),
            _ => edit::replace_flags(&text, |it| is_ours(node, it), &runtime),
        };
        if new != text {
            changes.push((file, new));
        }
    }
    Ok(changes)
}

/// The file's mode and owner stay, and so does a link that leads to it.
fn rewrite(node: &Node, path: &Path, text: &str) -> Result<()> {
    let file = node.path(path).canonicalize()?;
    let old = file.metadata()?;
    replace(&file, text.as_bytes(), old.mode() & 0o7777)?;
    Ok(chown(&file, Some(old.uid()), Some(old.gid()))?)
}
