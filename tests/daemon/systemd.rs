//! The daemon under a service manager, which the test plays.

use std::{
    fs::{self, Permissions},
    os::{
        fd::OwnedFd,
        unix::{fs::PermissionsExt, net::UnixListener},
    },
};

use tokio::{net::UnixDatagram, process::Command};

use crate::support::{client::*, node::*, within};

/// `cripace run` with `socket` as its third file descriptor, and with a `--listen` that it must not use.
fn activated(node: &Node, socket: &UnixListener) -> Command {
    let plain = node.command();
    let arguments =
        plain.as_std().get_args().map(|it| if *it == *node.listen { "/dev/null/unused".as_ref() } else { it });
    let mut command = Command::new("/bin/sh");
    command.args(["-c", r#"LISTEN_PID=$$ LISTEN_FDS=1 exec "$@" 3<&0 </dev/null"#, "sh"]);
    command.arg(plain.as_std().get_program()).args(arguments).env_clear().kill_on_drop(true);
    command.stdin(OwnedFd::from(socket.try_clone().unwrap()));
    command
}

#[tokio::test]
async fn a_call_that_comes_between_two_daemons_is_answered_by_the_second() {
    let mut node = Node::new("");
    node.runtime.start();
    let socket = UnixListener::bind(&node.listen).unwrap();
    fs::set_permissions(&node.listen, Permissions::from_mode(0o666)).unwrap();
    node.spawn(activated(&node, &socket)).await.round_trip().await;
    assert_eq!(fs::metadata(&node.listen).unwrap().permissions().mode() & 0o777, 0o600);
    node.shows("runtime", "up").await;
    node.stop().await;

    let kubelet = node.connect().await;
    let waiting = kubelet.call(UNKNOWN, frame(b"ping"));
    node.spawn(activated(&node, &socket)).await;
    assert_eq!(waiting.succeeds().await, frame(b"ping"));
}

#[tokio::test]
async fn the_manager_hears_of_readiness_life_and_the_stop_even_with_the_runtime_away() {
    let mut node = Node::new("");
    let manager = UnixDatagram::bind(node.path("notify")).unwrap();
    let hears = async |awaited: &str| {
        let mut message = [0; 64];
        let listen = async {
            while let Ok(length) = manager.recv(&mut message).await
                && message[..length].trim_ascii() != awaited.as_bytes()
            {}
        };
        within(awaited, listen).await;
    };
    let mut command = node.command();
    command.env("NOTIFY_SOCKET", node.path("notify")).env("WATCHDOG_USEC", "400000");
    node.spawn(command).await;
    for message in ["READY=1", "WATCHDOG=1", "WATCHDOG=1", "WATCHDOG=1"] {
        hears(message).await;
    }
    tokio::join!(node.stop(), hears("STOPPING=1"));
}

#[tokio::test]
async fn a_manager_that_does_not_listen_holds_up_no_call_and_no_exit() {
    let mut node = Node::new("");
    node.runtime.start();
    let _manager = UnixDatagram::bind(node.path("notify")).unwrap();
    let filler = UnixDatagram::unbound().unwrap();
    filler.writable().await.unwrap();
    while filler.try_send_to(b"full", node.path("notify")).is_ok() {}
    let mut command = node.command();
    command.env("NOTIFY_SOCKET", node.path("notify")).env("WATCHDOG_USEC", "4000");
    node.spawn(command).await.round_trip().await;
    node.stop().await;
}
