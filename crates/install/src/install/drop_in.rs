//! The drop-in that has the kubelet's unit run the hook. It is all that an install adds to the kubelet.

use std::path::{Path, PathBuf};

use anyhow::{Result, ensure};

use super::{record::Record, service::Home, steps::Steps, survey::Survey};
use crate::{
    node::Node,
    platform::{
        Kubelet, Platform,
        switch::{self, FlagPlacement},
    },
};

/// The chart puts the same text into a MachineConfig.
const TEXT: &str = include_str!("../../../../deploy/helm/cripace/files/kubelet.conf");

/// Its name puts it last, so the hook sees what every other drop-in has done, and no environment file follows ours.
fn path(unit: &str) -> PathBuf {
    format!("/etc/systemd/system/{unit}.d/zz-cripace.conf").into()
}

fn text(node: &Node, platform: Platform) -> String {
    let text = TEXT.replace(&Home::USUAL.binary(), &Home::of(node).binary());
    match platform {
        Platform::Rancher(rancher) => text.replacen("rm -f ", &format!("rm -f {} ", rancher.our_file().display()), 1),
        _ => text,
    }
}

/// On OpenShift the drop-in is a MachineConfig's, and a change to it would degrade the node.
fn is_ours(platform: Platform) -> bool {
    platform != Platform::OpenShift
}

fn ours(platform: Platform) -> impl Iterator<Item = PathBuf> {
    Kubelet::units().map(|(unit, _)| path(unit)).filter(move |_| is_ours(platform))
}

pub fn exists(node: &Node) -> bool {
    Kubelet::units().any(|(unit, _)| node.has(path(unit)))
}

/// Whether `remove` would find anything.
pub fn has_traces(node: &Node, platform: Platform) -> bool {
    ours(platform).chain(switch::files()).any(|file| node.has(file))
}

/// Says why the kubelet cannot be switched. One that has no unit yet may well turn out to be fit.
pub fn check(node: &Node, survey: &Survey) -> Result<Option<FlagPlacement>> {
    ensure!(is_ours(survey.platform) || exists(node), "on OpenShift, the kubelet's drop-in comes from a MachineConfig");
    survey.kubelet.as_ref().map(FlagPlacement::of).transpose()
}

/// The folders that may have to be made, each before its parent.
fn folders(platform: Platform) -> Vec<PathBuf> {
    let is_ours_to_make = |folder: &&Path| folder.extension().is_some() || folder.starts_with("/etc/rancher");
    let files = ours(platform).chain(switch::files());
    let folders =
        |file: PathBuf| file.ancestors().skip(1).take_while(is_ours_to_make).map(Path::to_owned).collect::<Vec<_>>();
    files.flat_map(folders).collect()
}

pub fn install(node: &Node, survey: &mut Survey, steps: &mut Steps) -> Result<()> {
    let (text, platform) = (text(node, survey.platform), survey.platform);
    let stale = platform.units().iter().map(|unit| path(unit));
    let stale: Vec<_> =
        stale.filter(|path| is_ours(platform) && node.read(path).ok().flatten().as_ref() != Some(&text)).collect();
    if !stale.is_empty() && !exists(node) {
        // Those that hold something stay in any case.
        let is_empty = |folder: &PathBuf| node.has(folder) && node.files(folder).is_empty();
        survey.record.found_folders = folders(platform).into_iter().filter(is_empty).collect();
        if !survey.record.found_folders.is_empty() {
            steps.take("note the folders that are there", || survey.record.write(node))?;
        }
    }
    let is_changed = !stale.is_empty();
    for path in stale {
        steps.take(&format!("write {}", path.display()), || node.write(&path, &text, 0o644))?;
    }
    // Also after a run that was cut off between the file and the reload.
    let is_loaded = |kubelet: &Kubelet| kubelet.unit.files().any(|file| Path::new(file) == path(kubelet.name));
    let needs_reload = |kubelet: &Kubelet| is_changed || !is_loaded(kubelet);
    if !steps.dry_run && Kubelet::find(node)?.as_ref().is_some_and(needs_reload) { node.reload_units() } else { Ok(()) }
}

/// With whatever the hook has written.
pub fn remove(node: &Node, platform: Platform, record: &Record, steps: &mut Steps) -> Result<()> {
    if !has_traces(node, platform) {
        return Ok(());
    }
    steps.take("remove the kubelet's drop-in", || {
        // The drop-in goes last, since it is what removes the hook's files before a start.
        switch::files().chain(ours(platform)).try_for_each(|file| node.remove(file))?;
        let made = folders(platform).into_iter().filter(|folder| !record.found_folders.contains(folder));
        made.for_each(|folder| node.remove_if_empty(folder));
        node.reload_units()
    })
}
