//! What becomes of a call that is still held near its deadline.

use crate::{
    support::{client::*, kernel::write, node::*, pod::Pod},
    watch::{occupy_and_show, watched},
};

const SHORT: &[(&str, &str)] = &[("grpc-timeout", "4S")];

#[tokio::test]
async fn a_sandbox_is_refused_with_the_reason_for_the_wait() {
    let (node, kubelet) = Node::start(ONE_TOKEN).await;
    kubelet.call(SANDBOX, Pod::new("first").sandbox()).succeeds().await;
    let call = kubelet.call_with(SANDBOX, SHORT, Pod::new("cart").sandbox());
    call.gets_unavailable("for the rate of starts to allow it. It keeps its place").await;
    assert_eq!(node.runtime.seen(SANDBOX).len(), 1);
    assert_eq!(node.metric(r#"refusals_total{call="RunPodSandbox",reason="deadline"}"#).await, 1.0);
}

#[tokio::test]
async fn a_create_is_refused_and_so_are_the_later_ones_of_its_sync() {
    let (node, kubelet, server) = watched().await;
    let (occupant, pod) = (occupy_and_show(&kubelet, &server, &["cart"]).await, Pod::new("cart"));
    kubelet.call_with(CREATE, SHORT, pod.create("mesh")).gets_unavailable("for other pods to finish starting").await;
    kubelet.stop(&occupant).await;
    kubelet.call(CREATE, pod.create("app")).gets_unavailable("an earlier container of this pod still waits").await;
    assert_eq!(node.runtime.seen(CREATE).len(), 1);
    for container in ["mesh", "app"] {
        kubelet.call(CREATE, pod.create(container)).succeeds().await;
    }
}

#[tokio::test]
async fn a_create_is_forwarded_for_a_pod_that_may_be_a_task() {
    let (node, kubelet) = Node::start(ONE_SLOT).await;
    kubelet.occupy_slot().await;
    kubelet.call_with(CREATE, SHORT, Pod::new("unseen").create("app")).succeeds().await;
    assert_eq!(node.metric(r#"releases_total{call="CreateContainer",reason="deadline"}"#).await, 1.0);
}

#[tokio::test]
async fn a_refused_pod_keeps_its_rank_over_the_retry() {
    let (node, kubelet, server) = watched().await;
    let (occupant, early) = (occupy_and_show(&kubelet, &server, &["early"]).await, Pod::new("early"));
    kubelet.call_with(CREATE, SHORT, early.create("app")).gets_unavailable("It keeps its place").await;
    let _late = kubelet.call(CREATE, Pod::new("late").create("app"));
    node.holds(1, "slots").await;
    let retry = kubelet.call(CREATE, early.create("app"));
    node.holds(2, "slots").await;
    kubelet.stop(&occupant).await;
    retry.succeeds().await;
    assert_eq!(stages(&node.status().await), ["early starting", "late waiting"]);
}

#[tokio::test]
async fn a_start_from_before_the_daemon_is_traced_to_its_pod_and_held_but_never_refused() {
    let (node, kubelet) = Node::start(ONE_SLOT).await;
    let (_, pod) = (kubelet.occupy_slot().await, Pod::new("cart"));
    node.runtime.set_existing(&pod);
    kubelet.call_with(START, SHORT, pod.start("app")).succeeds().await;
    assert_eq!(node.metric(r#"releases_total{call="StartContainer",reason="deadline"}"#).await, 1.0);
    assert_eq!(stages(&node.status().await), ["occupant starting", "cart starting"]);
}

#[tokio::test]
async fn under_a_raised_timeout_the_runtime_gets_the_old_one_from_each_calls_release() {
    let mut node = Node::new(ONE_SLOT);
    write(&node.path("cri.sock.timeout"), r#"{"version":1,"from":1000,"to":900000}"#);
    let (kubelet, raised) = (node.boot().await, &[("grpc-timeout", "900S")]);
    let occupant = kubelet.occupy_slot().await;
    let held = kubelet.call_with(CREATE, raised, Pod::new("cart").create("app"));
    node.holds(1, "slots").await;

    let mut hanging = node.runtime.take_over(UNKNOWN);
    let (call, _unanswered) = (kubelet.call_with(UNKNOWN, raised, frame(b"")), hanging.next().await);
    assert_eq!(call.reply().await.unwrap().status().code(), tonic::Code::DeadlineExceeded);

    // By now the create has been held for longer than the old timeout.
    kubelet.stop(&occupant).await;
    held.succeeds().await;
    assert_eq!(node.runtime.seen(CREATE)[1].headers["grpc-timeout"], "1000000u");
}

#[tokio::test]
async fn under_a_raised_timeout_a_checkpoint_keeps_its_own_and_a_late_reset_is_a_timeout() {
    const CHECKPOINT: &str = "/runtime.v1.RuntimeService/CheckpointContainer";
    const EXEC: &str = "/runtime.v1.RuntimeService/ExecSync";
    let mut node = Node::new("");
    write(&node.path("cri.sock.timeout"), r#"{"version":1,"from":90,"to":900000}"#);
    let (kubelet, raised) = (node.boot().await, &[("grpc-timeout", "900S")]);
    let (mut checkpoints, mut probes) = (node.runtime.take_over(CHECKPOINT), node.runtime.take_over(EXEC));
    let _checkpoint = kubelet.call_with(CHECKPOINT, raised, frame(b""));
    assert_eq!(checkpoints.next().await.request.headers()["grpc-timeout"], "900S");

    // The old timeout is so short that any reset comes at its end, as that of gRPC's server does.
    let probe = kubelet.call_with(EXEC, raised, frame(b""));
    probes.next().await.reply.send_reset(h2::Reason::CANCEL);
    assert_eq!(probe.reply().await.unwrap().status().code(), tonic::Code::DeadlineExceeded);
}
