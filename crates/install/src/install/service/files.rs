//! The service's binary and units, and the copy of the old ones that an upgrade keeps until the new ones work.

use std::{
    fs,
    os::unix::fs::symlink,
    path::{Path, PathBuf},
};

use anyhow::{Context, Result, ensure};
use cripace_core::config::Config;

use super::{Home, config};
use crate::{
    install::{options::Options, survey::Survey},
    node::{CONTAINERD, Node, found},
};

/// In the order for stopping them: the end of the first starts the fallback.
pub const UNITS: [(&str, &str); 5] = [
    ("cripace.socket", include_str!("../../../../../deploy/systemd/cripace.socket")),
    ("cripace.service", include_str!("../../../../../deploy/systemd/cripace.service")),
    ("cripace-fallback.socket", include_str!("../../../../../deploy/systemd/cripace-fallback.socket")),
    ("cripace-fallback.service", include_str!("../../../../../deploy/systemd/cripace-fallback.service")),
    ("cripace-guard.service", include_str!("../../../../../deploy/systemd/cripace-guard.service")),
];
/// The package's binary, which the units name as they are shipped.
const PACKAGED: &str = "/usr/bin/cripace";
const CAPABILITIES: &str = "CapabilityBoundingSet=CAP_DAC_READ_SEARCH";
const LINK: &str = "/usr/local/bin/cripace";

/// The binary, then the units.
pub fn paths(home: Home) -> impl DoubleEndedIterator<Item = PathBuf> {
    [home.binary().into()].into_iter().chain(UNITS.map(|(name, _)| Path::new("/etc/systemd/system").join(name)))
}

pub fn write(node: &Node, path: &Path, bytes: &[u8]) -> Result<()> {
    node.write(path, bytes, if path.ends_with("bin/cripace") { 0o755 } else { 0o644 })
}

/// In a unit, other letters could be a specifier, a variable, or the end of the word or the line.
fn plain(path: &Path) -> Result<&str> {
    let text = path.to_str().unwrap_or(" ");
    let is_plain = text.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"/._-+@:".contains(&byte));
    ensure!(is_plain, "{path:?} cannot go into a unit file; use a path of letters, digits and / . _ - + @ :");
    Ok(text)
}

/// The files that are missing or differ, with what they should hold.
pub fn stale(node: &Node, options: &Options, survey: &Survey) -> Result<Vec<(PathBuf, Vec<u8>)>> {
    // Leaving the usual one out keeps the unit the same before the kubelet is set up and after.
    let kubeconfig = Some(survey.kubeconfig()).filter(|path| path != survey.platform.kubeconfig());
    let kubeconfig = kubeconfig.as_deref().map(plain).transpose()?;
    let kubeconfig =
        format!("CRIPACE_KUBECONFIG={}", kubeconfig.map(|it| format!("--kubeconfig={it}")).unwrap_or_default());
    let (runtime, home) = (plain(&survey.record.runtime)?, Home::of(node));
    let config = options.config.clone().or_else(|| config::current(node).ok()).unwrap_or_default();
    let defers = Config::parse(Path::new(""), &config).is_ok_and(|it| it.settings.defer_compiler);
    let capabilities = format!("{CAPABILITIES}{}", if defers { " CAP_SYS_NICE" } else { "" });
    let fill = |unit: &str| {
        let unit = unit.replace(PACKAGED, &home.binary()).replace(CONTAINERD, runtime);
        unit.replace("CRIPACE_KUBECONFIG=", &kubeconfig).replace(CAPABILITIES, &capabilities)
    };
    let binary = &options.binary;
    let binary = fs::read(binary).with_context(|| format!("cannot read {}", binary.display()))?;
    let wanted = paths(home).zip([binary].into_iter().chain(UNITS.map(|(_, unit)| fill(unit).into_bytes())));
    Ok(wanted.filter(|(path, bytes)| fs::read(node.path(path)).ok().as_ref() != Some(bytes)).collect())
}

fn kept(folder: &Path, path: &Path) -> PathBuf {
    folder.join(path.file_name().unwrap_or_default())
}

pub fn keep_previous(node: &Node) -> Result<()> {
    let home = Home::of(node);
    let draft = Path::new(&home.previous()).with_added_extension("new");
    node.remove(&draft)?;
    fs::create_dir_all(node.path(&draft))?;
    for path in paths(home) {
        if let Some(bytes) = found(fs::read(node.path(&path)))? {
            node.write(kept(&draft, &path), bytes, 0o600)?;
        }
    }
    Ok(fs::rename(node.path(draft), node.path(home.previous()))?)
}

pub fn restore_previous(node: &Node) -> Result<()> {
    let home = Home::of(node);
    for path in paths(home) {
        let old = found(fs::read(node.path(kept(Path::new(&home.previous()), &path))))?;
        if let Some(bytes) = old.filter(|old| fs::read(node.path(&path)).ok().as_ref() != Some(old)) {
            write(node, &path, &bytes)?;
        }
    }
    Ok(())
}

/// Puts the command on PATH, unless one is there. It is a convenience, and some nodes have a read-only /usr.
pub fn link(node: &Node) {
    if !node.has(PACKAGED) {
        symlink(Home::of(node).binary(), node.path(LINK)).ok();
    }
}

pub fn unlink(node: &Node) -> Result<()> {
    if fs::read_link(node.path(LINK)).is_ok_and(|target| target == Path::new(&Home::of(node).binary())) {
        node.remove(LINK)
    } else {
        Ok(())
    }
}
