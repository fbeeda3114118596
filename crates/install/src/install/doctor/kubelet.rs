//! Checks of the kubelet and its runtime.

use kube::config::Kubeconfig;

use super::{Finding, OLDEST_KUBELET, fail, ok, warn};
use crate::{
    install::{drop_in, survey::Survey},
    node::{Node, SOCKET},
    platform::{Kubelet, Platform, is_ours, switch},
};

pub fn version(node: &Node, survey: &Survey) -> Finding {
    let oldest = format!("{}.{}", OLDEST_KUBELET.0, OLDEST_KUBELET.1);
    match survey.kubelet.as_ref().and_then(|kubelet| kubelet.version(node)) {
        Some((major, minor)) if (major, minor) >= OLDEST_KUBELET => ok(format!("kubelet {major}.{minor}")),
        Some((major, minor)) => fail(format!("kubelet {major}.{minor} is too old"), format!("upgrade it to {oldest}")),
        None => warn("the kubelet's version is not known", format!("see that it is {oldest} or later")),
    }
}

pub fn runtime(node: &Node, survey: &Survey, may_come_later: bool) -> Finding {
    let socket = &survey.record.runtime;
    if is_ours(node, &socket.to_string_lossy()) {
        return fail("--runtime is cripace's own socket", "give the container runtime's");
    }
    let used = survey.kubelet.as_ref().and_then(|kubelet| kubelet.runtime(node));
    if let Some(used) = used.filter(|used| !may_come_later && !node.is_same(used, socket)) {
        return fail(
            format!("the kubelet's pods are in another runtime, at {}", used.display()),
            "leave out --runtime",
        );
    }
    match node.runtime_name(socket) {
        Ok(name) => {
            ok(format!("{} answers at {}", if name.is_empty() { "a runtime" } else { &name }, socket.display()))
        }
        Err(_) if may_come_later => ok("it is not running yet"),
        Err(error) => fail(format!("{error:#}"), "start the runtime, or name its socket with --runtime"),
    }
}

pub fn endpoint(node: &Node, survey: &Survey) -> Finding {
    let by_hand = || {
        format!("run `cripace install --before-kubelet`, and start the kubelet with {}=unix://{SOCKET}", Kubelet::FLAG)
    };
    if let Some(problem) = &survey.unreadable {
        return fail(problem, "correct that first");
    }
    let Some(kubelet) = &survey.kubelet else {
        return match node.is_connected() {
            Ok(true) => ok("switched by hand"),
            _ => fail(format!("there is no {}", survey.platform.units().join(" or ")), by_hand()),
        };
    };
    if !kubelet.is_configured() {
        return fail("the kubelet has no configuration yet", "use `cripace install --before-kubelet`");
    }
    let endpoint = kubelet.endpoint();
    let detail = match drop_in::check(node, survey) {
        _ if kubelet.names_cripace(node) => format!("{endpoint}, in the kubelet's own files"),
        Ok(placement) => format!(
            "{endpoint}{}",
            placement.map(|placement| format!("; cripace's goes into {placement}")).unwrap_or_default()
        ),
        Err(problem) if survey.platform == Platform::OpenShift => {
            return fail(problem, "set the chart's openshift.machineConfig.enabled, and wait for the pool to reboot");
        }
        Err(problem) => return fail(problem, by_hand()),
    };
    let pulls_elsewhere = |images: &String| !is_ours(node, images);
    match kubelet.image_endpoint().filter(pulls_elsewhere) {
        Some(images) => warn(
            format!("{detail}; pulls go to {images}, so a pod keeps its slot while it pulls"),
            "unset the kubelet's image service endpoint",
        ),
        None => ok(detail),
    }
}

pub fn health(node: &Node, survey: &Survey) -> Finding {
    let Some(kubelet) = &survey.kubelet else { return warn("its health is not known", "see the endpoint's check") };
    let fix = format!("see `journalctl -u {}`; before its first start, use --before-kubelet", kubelet.name);
    let is_switched = kubelet.names_cripace(node) || switch::files().any(|file| node.has(file));
    match kubelet.health(node) {
        // Installing may be just what it needs.
        Err(error) if is_switched || survey.record.switching => warn(format!("{error:#}"), fix),
        // Afterwards, its sickness could not be told from harm done by the switch.
        Err(error) => fail(format!("{error:#}"), fix),
        Ok(_) if kubelet.unit.get("NeedDaemonReload") == "yes" => warn(
            "its unit has changes that are not loaded, and installing would apply them",
            "run `systemctl daemon-reload` and restart the kubelet first",
        ),
        Ok(_) => ok("it is healthy"),
    }
}

pub fn credentials(node: &Node, survey: &Survey) -> Finding {
    const FIX: &str = "give the daemon a --kubeconfig; until then, pods are judged by their CPU use alone";
    // The parser's own message can quote the file.
    let path = survey.kubeconfig();
    match Kubeconfig::read_from(node.path(&path)) {
        Ok(_) => ok(path.display()),
        Err(_) => warn(format!("{} is not a readable kubeconfig", path.display()), FIX),
    }
}
