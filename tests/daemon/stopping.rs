//! A stop or an upgrade costs no pod a start or a hook.

use std::time::Duration;

use nix::sys::signal::Signal;
use tokio::time::timeout;

use crate::{
    support::{client::*, node::*, pod::Pod, until, within},
    watch::{occupy_and_show, watched},
};

/// Longer than a daemon with nothing to see through takes to exit. A slow machine can only make a test pass.
const LINGER: Duration = Duration::from_millis(1500);

#[tokio::test]
async fn sigterm_passes_held_calls_on_after_its_goaway_and_sees_a_forwarded_start_through() {
    let (mut node, kubelet, server) = watched().await;
    let (occupant, mut starts) = (occupy_and_show(&kubelet, &server, &["cart"]).await, node.runtime.take_over(START));
    let start = kubelet.call(START, occupant.start("app"));
    let incoming = starts.next().await;
    let held = kubelet.call(CREATE, Pod::new("cart").create("app"));
    node.holds(1, "slots").await;

    node.signal(Signal::SIGTERM);
    node.shows("stopping", true).await;
    let late = kubelet.call(SANDBOX, Pod::new("late").sandbox());
    kubelet.round_trip().await;
    incoming.answer(frame(b""));
    start.succeeds().await;
    held.gets_declined().await;
    assert!(kubelet.is_sent_away(), "the kubelet would send it to this daemon again");
    late.gets_declined().await;
    assert!(node.exit().await);
    assert!(!node.path("cri.sock").exists() && !node.path("cri.sock.ctl").exists());
}

#[tokio::test]
async fn a_created_container_is_started_and_its_hook_run_before_the_exit() {
    let (mut node, kubelet, server) = watched().await;
    let (pod, mut execs) = (occupy_and_show(&kubelet, &server, &[]).await, node.runtime.take_over(EXEC));
    node.signal(Signal::SIGTERM);
    node.shows("stopping", true).await;
    kubelet.call(START, pod.start("app")).succeeds().await;
    let hook = kubelet.call(EXEC, frame(b"postStart"));
    let running = execs.next().await;

    let mut daemon = node.detach();
    assert!(timeout(LINGER, daemon.wait()).await.is_err());
    // No GOAWAY has been sent, since nobody else would accept.
    kubelet.round_trip().await;
    node.connect().await.round_trip().await;
    running.answer(frame(b""));
    hook.succeeds().await;
    assert!(within("the exit", daemon.wait()).await.unwrap().success());
}

#[tokio::test]
async fn a_start_that_is_held_is_forwarded() {
    let (mut node, kubelet) = Node::start(ONE_SLOT).await;
    let (_, pod) = (kubelet.occupy_slot().await, Pod::new("cart"));
    node.runtime.set_existing(&pod);
    let start = kubelet.call(START, pod.start("app"));
    node.holds(1, "slots").await;
    node.stop().await;
    start.succeeds().await;
}

#[tokio::test]
async fn a_stop_refuses_nothing_in_observe_mode_or_to_an_exempt_pod_and_no_create_that_may_be_a_tasks() {
    for (config, namespace, method) in
        [("mode = 'observe'", "shop", SANDBOX), (ONE_SLOT, "kube-system", SANDBOX), (ONE_SLOT, "shop", CREATE)]
    {
        let (mut node, kubelet) = Node::start(config).await;
        let (occupant, mut starts) = (kubelet.occupy_slot().await, node.runtime.take_over(START));
        let (_start, incoming) = (kubelet.call(START, occupant.start("app")), starts.next().await);
        node.signal(Signal::SIGTERM);
        node.shows("stopping", true).await;
        let pod = Pod::named(namespace, "late");
        kubelet.call(method, if method == CREATE { pod.create("app") } else { pod.sandbox() }).succeeds().await;
        incoming.answer(frame(b""));
        assert!(node.exit().await);
    }
}

#[tokio::test]
async fn a_pull_a_stream_and_an_exec_probe_do_not_hold_the_exit_up() {
    let (mut node, kubelet) = Node::start("").await;
    let mut open = Vec::new();
    for (path, headers) in [(PULL, &[][..]), (UNKNOWN, &[]), (EXEC, &[("grpc-timeout", "1H")])] {
        let mut taken = node.runtime.take_over(path);
        let call = kubelet.call_with(path, headers, Pod::new("cart").pull());
        let mut incoming = taken.next().await;
        open.push((call, incoming.begin(), incoming));
    }
    // The daemon would wait longer for a hook than this waits for the daemon.
    assert!(!node.stop().await.contains("are cut"));
}

#[tokio::test]
async fn a_successor_takes_the_socket_while_its_predecessor_sees_a_start_through() {
    let (mut node, kubelet) = Node::start(ONE_SLOT).await;
    let (occupant, mut starts) = (kubelet.occupy_slot().await, node.runtime.take_over(START));
    let start = kubelet.call(START, occupant.start("app"));
    let incoming = starts.next().await;
    node.signal(Signal::SIGTERM);
    let mut predecessor = node.detach();

    let redialled = node.spawn(node.command()).await;
    redialled.round_trip().await;
    until("GOAWAY", async || kubelet.is_sent_away().then_some(())).await;
    assert!(predecessor.try_wait().unwrap().is_none());
    incoming.answer(frame(b""));
    start.succeeds().await;
    assert!(within("the exit", predecessor.wait()).await.unwrap().success());
    node.connect().await.round_trip().await;
    assert_eq!(node.status().await["stopping"], false);
}

#[tokio::test]
async fn a_second_interrupt_ends_the_wait() {
    let (mut node, kubelet) = Node::start("").await;
    let mut execs = node.runtime.take_over(EXEC);
    let (_hook, _running) = (kubelet.call(EXEC, frame(b"preStop")), execs.next().await);
    node.signal(Signal::SIGINT);
    node.shows("stopping", true).await;
    node.signal(Signal::SIGINT);
    assert!(!node.exit().await);
}
