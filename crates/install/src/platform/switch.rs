//! Gives one start of the kubelet cripace's endpoint and a longer timeout, as flags that come last and so beat all others.
//! What is written here is removed before each start, so a start for which it is not written is the platform's own.

use std::{
    env::{self, VarError},
    fmt,
    os::unix::fs::symlink,
    path::{Path, PathBuf},
    time::Duration,
};

use anyhow::{Context, Result, bail, ensure};
use cripace_node::{proxy::RaisedTimeout, store::Stored};

use super::{
    command::exec_start,
    kubelet::{Kubelet, is_ours},
    rancher::Rancher,
};
use crate::node::{Node, SOCKET};

/// The drop-in names this file, and the next one.
const ENVIRONMENT: &str = "/run/cripace/kubelet.env";
/// In `/run`, so that no copy of a command outlives a boot.
const COPY: &str = "/run/systemd/system/kubelet.service.d/zz-cripace-command.conf";
const OUR_VARIABLE: &str = "CRIPACE_KUBELET_ARGS";
/// The kubelet knows CRI-O by an endpoint that ends so, and otherwise collects its statistics in another way.
const CRIO_SOCKET: &str = "/run/cripace/run/crio/crio.sock";
/// The timeout that AKS gives its kubelets. A call can then be held for over ten minutes.
const REQUEST_TIMEOUT: Duration = Duration::from_secs(900);

/// Where the flags go.
pub enum FlagPlacement {
    /// After the platform's own value of the variable that the unit's command ends in.
    Variable(String),
    /// In a variable of our own, at the end of a copy of a command that ends in none.
    Copy,
    KubeletArg(Rancher),
}

impl FlagPlacement {
    pub fn of(kubelet: &Kubelet) -> Result<Self> {
        if let Some(rancher) = kubelet.rancher {
            let mut late = kubelet.command.values("--kubelet-arg");
            let is_overridden = late.any(|arg| arg.replace('_', "-").contains(&Kubelet::FLAG[2..]));
            ensure!(!is_overridden, "{} has the endpoint in a --kubelet-arg, which beats every file", kubelet.name);
            let other = rancher.other_config(&kubelet.command);
            return other.map_or(Ok(Self::KubeletArg(rancher)), |file| {
                bail!("{} reads {file}, and not its usual configuration", kubelet.name)
            });
        }
        match &kubelet.command.last_variable {
            Some(name) if name != OUR_VARIABLE => Ok(Self::Variable(name.clone())),
            _ if kubelet.command.is_script() => bail!("{} runs a shell's script, which takes no flag", kubelet.name),
            _ => Ok(Self::Copy),
        }
    }

    /// Has the unit end in our variable, after the command that the platform's files give now.
    pub fn prepare(&self, node: &Node, kubelet: &Kubelet) -> Result<()> {
        let Self::Copy = self else { return Ok(()) };
        let mut command = None;
        for file in kubelet.unit.files().filter(|file| *file != COPY) {
            command = exec_start(&node.read(file)?.unwrap_or_default()).or(command);
        }
        let command = command.filter(|it| !it.is_empty()).context("its unit's files have no command")?;
        let copy = format!(
            "# Written by cripace at each start.\n[Service]\nExecStart=\nExecStart={command} ${OUR_VARIABLE}\n"
        );
        if kubelet.command.last_variable.is_none() || node.read(COPY)?.as_ref() != Some(&copy) {
            ensure!(!node.has_gpu_in_use(), "systemd would have to be reloaded, and a container holds a GPU");
            node.write(COPY, copy, 0o644)?;
            node.reload_units()?;
        }
        Ok(())
    }

    /// Only in a command of the kubelet's own unit, whose environment has the platform's value.
    pub fn add_flags(&self, node: &Node, kubelet: &Kubelet, runtime: &Path) -> Result<()> {
        let socket = if runtime.ends_with("crio.sock") { link_for_crio(node)? } else { SOCKET };
        let endpoint = format!("{}=unix://{socket}", Kubelet::FLAG);
        let flags: Vec<String> = raise_timeout(node, kubelet)?.into_iter().chain([endpoint]).collect();
        let name = match self {
            Self::Variable(name) => name,
            Self::Copy => OUR_VARIABLE,
            Self::KubeletArg(rancher) => {
                let items: String = flags.iter().map(|flag| format!("  - {}\n", &flag[2..])).collect();
                let text = format!("# Written by cripace at each start.\nkubelet-arg+:\n{items}");
                return node.write(rancher.our_file(), text, 0o600);
            }
        };
        let own = match env::var(name) {
            Err(VarError::NotPresent) => String::new(),
            value => value.ok().with_context(|| format!("${name} is not UTF-8 text"))?,
        };
        let value = format!("{own} {}", flags.join(" "));
        ensure!(
            shlex::split(&value).is_some_and(|words| words.ends_with(&flags)),
            "${name} ends inside a word or a quote"
        );
        node.write(ENVIRONMENT, format!("{name}={}\n", quoted(&value)), 0o600)
    }
}

impl fmt::Display for FlagPlacement {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        match self {
            Self::Variable(name) => write!(out, "${name}"),
            Self::Copy => write!(out, "a copy of the unit's command"),
            Self::KubeletArg(rancher) => write!(out, "{}", rancher.our_file().display()),
        }
    }
}

fn timeout_file() -> PathBuf {
    RaisedTimeout::file(Path::new(SOCKET))
}

/// The flag that raises the kubelet's timeout, unless that is long enough. The daemon is told what it was.
///
/// Calls to an image endpoint of the kubelet's own do not pass through the daemon, which could not take the raise off them.
fn raise_timeout(node: &Node, kubelet: &Kubelet) -> Result<Option<String>> {
    let sees_all_calls = kubelet.image_endpoint().is_none_or(|endpoint| is_ours(node, &endpoint));
    let Some(own) = kubelet.request_timeout().filter(|own| sees_all_calls && *own < REQUEST_TIMEOUT) else {
        return node.remove(timeout_file()).map(|()| None);
    };
    let raised = RaisedTimeout { from: own.as_millis().try_into()?, to: REQUEST_TIMEOUT.as_millis().try_into()? };
    raised.save(&node.path(timeout_file()))?;
    Ok(Some(format!("{}={REQUEST_TIMEOUT:?}", Kubelet::TIMEOUT_FLAG)))
}

/// For an environment file, where only these four letters mean anything between double quotes.
fn quoted(value: &str) -> String {
    let escaped =
        value.chars().flat_map(|letter| "\\\"$`".contains(letter).then_some('\\').into_iter().chain([letter]));
    format!("\"{}\"", escaped.collect::<String>())
}

fn link_for_crio(node: &Node) -> Result<&'static str> {
    let link = node.path(CRIO_SOCKET);
    if !node.has(CRIO_SOCKET) {
        link.parent().map(std::fs::create_dir_all).transpose()?;
        symlink("../../cri.sock", link).with_context(|| format!("cannot make {CRIO_SOCKET}"))?;
    }
    Ok(CRIO_SOCKET)
}

/// The files through which a start may have been given the flags.
pub fn files() -> impl Iterator<Item = PathBuf> {
    [ENVIRONMENT.into(), COPY.into(), timeout_file()].into_iter().chain(Rancher::ALL.map(Rancher::our_file))
}

#[cfg(test)]
mod tests {
    use super::{super::environment::assignments, *};

    #[test]
    fn a_quoted_value_is_read_back_whole() {
        for value in ["--a=\"b c\" --d='e'", "--a=$HOME `b` \\ \\\\", "--a\nB=c # d", "größer"] {
            let read = assignments(&format!("A={}\n", quoted(value)));
            assert_eq!(read.iter().map(|it| it.value.as_str()).collect::<Vec<_>>(), [value]);
        }
    }
}
