//! Works out the new text of the kubelet's files, for the way to cripace and the way back.

use std::path::{Path, PathBuf};

use anyhow::{Context, Result, bail};

use super::{
    Edit, KUBEADM_FLAGS, KUBEADM_INSTANCE, Kubelet, Place,
    edit::{self, Undo},
    is_ours,
};
use crate::host::{SOCKET, node::Node};

/// The files that do not name cripace yet, with their new text.
pub fn to_cripace(node: &Node, kubelet: &Kubelet) -> Result<Vec<(Edit, String)>> {
    let (ours, (endpoint, place)) = (format!("unix://{SOCKET}"), kubelet.endpoint());
    let mut places = if is_ours(node, &endpoint) { vec![] } else { vec![place] };
    if node.read(KUBEADM_INSTANCE)?.and_then(|text| edit::value(&text)).is_some_and(|it| !is_ours(node, &it)) {
        places.push(Place::Key(KUBEADM_INSTANCE.into()));
    }
    let change = |place: Place| {
        let (file, variable) = match place {
            Place::Flag(file, variable) => (file, Some(variable)),
            Place::Key(file) => (file, None),
            Place::Unit => bail!("the endpoint is in no configuration or environment file of the kubelet"),
        };
        let text = node.read(&file)?.unwrap_or_default();
        let set = variable.map_or_else(|| edit::set_key(&text, &ours), |name| edit::set_flag(&text, &name, &ours));
        let (text, undo) = set.with_context(|| format!("cannot set the endpoint in {}", file.display()))?;
        Ok((Edit { file, undo }, text))
    };
    places.into_iter().map(change).collect()
}

/// The files that name cripace, with their new text. It looks beyond `edits`, since kubeadm moves the endpoint from
/// file to file and the record may be lost.
pub fn back(node: &Node, kubelet: Option<&Kubelet>, edits: &[Edit], runtime: &Path) -> Result<Vec<(PathBuf, String)>> {
    let mut files: Vec<PathBuf> = vec![KUBEADM_FLAGS.into(), KUBEADM_INSTANCE.into()];
    files.extend(edits.iter().map(|edit| edit.file.clone()));
    if let Some(kubelet) = kubelet {
        files.extend(kubelet.command.environment_files.iter().cloned());
        files.extend(kubelet.configs.iter().map(|(file, _)| file.clone()));
    }
    files.sort();
    files.dedup();

    let (runtime, mut changes) = (format!("unix://{}", runtime.display()), Vec::new());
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
