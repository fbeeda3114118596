//! The pacer, the disk, the log or a metrics client fails, and calls go on.

use std::{
    fs::{self, File},
    io::{ErrorKind, Write},
    os::{fd::OwnedFd, unix::net::UnixStream},
    sync::{LazyLock, Mutex, mpsc},
};

use cripace_core::pacer::{Event, Settings};
use cripace_node::daemon::{Daemon, Options};
use nix::sys::signal::{Signal, kill};
use tempfile::NamedTempFile;
use tokio::{net::TcpStream, task::spawn_blocking};

use crate::support::{client::*, node::*, pod::Pod, until, within};

/// A daemon in this process, whose pacer the test can reach into. One call is held, and the result is its caller.
async fn in_process(node: &mut Node) -> (Daemon, Client, Call) {
    static LOG: LazyLock<NamedTempFile> = LazyLock::new(|| {
        let log = NamedTempFile::new_in(env!("CARGO_TARGET_TMPDIR")).unwrap();
        let writer = Mutex::new(File::options().append(true).open(&log).unwrap());
        tracing_subscriber::fmt().with_writer(writer).init();
        log
    });
    fs::write(LOG.path(), "").unwrap();
    std::os::unix::fs::symlink(LOG.path(), node.path("log")).unwrap();
    node.runtime.start();
    let options = Options {
        config: None,
        listen: node.listen.clone().into(),
        inherited: None,
        runtime: node.upstream.clone().into(),
        roots: node.kernel.0.clone(),
        state_dir: node.path("state"),
        metrics: "127.0.0.1:0".parse().ok(),
    };
    let daemon = spawn_blocking(|| Daemon::start(options)).await.unwrap().unwrap();
    daemon.pacer.send(Event::Configured(Settings { max_starting: Some(1), ..Settings::default() }));
    let kubelet = node.connect().await;
    kubelet.occupy_slot().await;
    let held = kubelet.call(CREATE, Pod::new("cart").create("app"));
    node.holds(1, "slots").await;
    (daemon, kubelet, held)
}

async fn forwards_and_says_so(node: &Node, kubelet: &Client, held: Call, complaint: &str) {
    held.succeeds().await;
    node.logs(complaint).await;
    kubelet.launch(&Pod::new("later")).await;
    assert_eq!(node.get("/healthz").await.0, 503);
    assert_eq!(node.metric("pacer_up").await, 0.0);
    assert_eq!(node.metric(r#"unpaced_calls_total{reason="pacer"}"#).await, 3.0);
}

/// One test, since the two daemons would otherwise share the log.
#[tokio::test]
async fn calls_are_forwarded_when_the_pacer_stalls_or_panics() {
    let mut node = Node::new("");
    let (daemon, kubelet, held) = in_process(&mut node).await;
    let (wake, woken) = mpsc::channel::<()>();
    daemon.pacer.tell(move |_, _| woken.recv());
    forwards_and_says_so(&node, &kubelet, held, "the pacer has stalled").await;
    drop(wake);
    node.logs("the pacer is back").await;
    let _held = kubelet.call(CREATE, Pod::new("again").create("app"));
    node.holds(1, "slots").await;
    daemon.stop().await;

    let mut node = Node::new("");
    let (daemon, kubelet, held) = in_process(&mut node).await;
    daemon.pacer.tell::<()>(|_, _| panic!("as the test asked"));
    forwards_and_says_so(&node, &kubelet, held, "the pacer has failed").await;
    within("the stop", daemon.stop()).await;
}

#[tokio::test]
async fn a_state_folder_that_cannot_be_written_costs_a_warning() {
    let mut node = Node::new(ONE_SLOT);
    // Unlike a mode, this stops root too.
    fs::write(node.path("state"), "").unwrap();
    let kubelet = node.boot().await;
    node.start_with_work(&kubelet, "cart").await;
    node.logs("the learned weights are not being saved").await;
    kubelet.launch(&Pod::new("next")).await;
    node.stop().await;
}

#[tokio::test]
async fn a_log_that_nobody_reads_holds_up_no_call_and_no_exit() {
    let mut node = Node::new("[pacing]\nrate = '1000000/s'");
    node.runtime.start();
    let (mut log, _unread) = UnixStream::pair().unwrap();
    log.set_nonblocking(true).unwrap();
    while log.write(&[0; 4096]).map_err(|error| error.kind()) != Err(ErrorKind::WouldBlock) {}
    log.set_nonblocking(false).unwrap();
    let copy = || OwnedFd::from(log.try_clone().unwrap());
    let mut daemon = node.command().stdout(copy()).stderr(copy()).spawn().unwrap();
    until("the socket", async || UnixStream::connect(&node.listen).ok()).await;

    // Each is a line, and there are more than the daemon buffers.
    let kubelet = node.connect().await;
    for number in 0..4200 {
        let pod = Pod::new(&format!("pod{number}"));
        kubelet.launch(&pod).await;
        kubelet.stop(&pod).await;
    }
    kill(nix::unistd::Pid::from_raw(daemon.id().unwrap().cast_signed()), Signal::SIGTERM).unwrap();
    assert!(within("the exit", daemon.wait()).await.unwrap().success());
}

#[tokio::test]
async fn metrics_clients_that_never_ask_hold_up_no_call() {
    let (node, kubelet) = Node::start("").await;
    let line = node.logs("serving metrics").await;
    let mut silent = Vec::new();
    for _ in 0..100 {
        silent.push(TcpStream::connect(line.split_once("address=").unwrap().1).await.unwrap());
    }
    kubelet.launch(&Pod::new("cart")).await;
    assert_eq!(stages(&node.status().await), ["cart starting"]);
}
