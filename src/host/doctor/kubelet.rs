//! Checks of the kubelet and its runtime.

use kube::config::Kubeconfig;

use super::{Finding, OLDEST_KUBELET, fail, ok, warn};
use crate::host::{
    kubelet::{Place, is_ours, switch},
    node::Node,
    survey::{Survey, direct},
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
    let used = survey.kubelet.as_ref().and_then(|kubelet| direct(node, kubelet));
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
    let (layout, steps) = (survey.layout.word(), survey.layout.steps());
    if let Some(problem) = &survey.unreadable {
        return fail(problem, "correct that first");
    }
    let Some(kubelet) = &survey.kubelet else {
        return match node.is_connected() {
            Ok(true) => ok(format!("switched by hand (layout: {layout})")),
            _ => fail(format!("there is no kubelet.service (layout: {layout})"), steps),
        };
    };
    if !kubelet.is_configured() {
        return fail("the kubelet has no configuration yet", "use `cripace install --before-kubelet`");
    }
    let (endpoint, place) = kubelet.endpoint();
    let detail = match place {
        Place::Flag(file, _) | Place::Key(file) => format!("{endpoint}, in {} (layout: {layout})", file.display()),
        Place::Unit => format!("{endpoint}, in kubelet.service (layout: {layout})"),
    };
    if !kubelet.is_switched(node) && !survey.layout.is_automatic() {
        return fail(format!("{detail}, which is not switched while the kubelet runs"), steps);
    }
    match (switch::to_cripace(node, kubelet), kubelet.image_endpoint().filter(|it| !is_ours(node, it))) {
        (Err(error), _) => fail(format!("{detail}: {error:#}"), steps),
        (_, Some(images)) => warn(
            format!("{detail}; pulls go to {images}, so a pod keeps its slot while it pulls"),
            "unset the kubelet's image service endpoint",
        ),
        _ => ok(detail),
    }
}

pub fn health(node: &Node, survey: &Survey) -> Finding {
    const FIX: &str = "see `journalctl -u kubelet.service`; before its first start, use --before-kubelet";
    let Some(kubelet) = &survey.kubelet else { return warn("its health is not known", "see the endpoint's check") };
    match kubelet.health(node) {
        // Installing may be just what it needs.
        Err(error) if kubelet.is_switched(node) || survey.record.switching => warn(format!("{error:#}"), FIX),
        // Afterwards, its sickness could not be told from harm done by the switch.
        Err(error) => fail(format!("{error:#}"), FIX),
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
