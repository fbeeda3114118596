//! Which sockets the daemon takes, and which it leaves alone.

use std::{
    fs,
    os::unix::{
        fs::{PermissionsExt, symlink},
        net::UnixListener,
    },
};

use crate::support::{client::*, node::*};

async fn is_refused(node: &Node, reason: &str) {
    let error = output(&mut node.command()).await.unwrap_err();
    assert!(error.contains(reason), "{error}");
}

#[tokio::test]
async fn stale_sockets_are_replaced_by_ones_that_only_the_owner_can_open() {
    let mut node = Node::new("");
    let sockets = ["cri.sock", "cri.sock.ctl"].map(|name| node.path(name));
    sockets.iter().for_each(|socket| drop(UnixListener::bind(socket).unwrap()));
    // A child that another test is spawning has copies of the listeners for a moment.
    let stale = async || sockets.iter().all(|it| std::os::unix::net::UnixStream::connect(it).is_err()).then_some(());
    crate::support::until("the sockets to be stale", stale).await;
    node.boot().await.round_trip().await;
    for socket in sockets {
        assert_eq!(fs::metadata(socket).unwrap().permissions().mode() & 0o777, 0o600);
    }
}

#[tokio::test]
async fn a_socket_that_is_being_served_is_left_alone() {
    let (node, _) = Node::start("").await;
    is_refused(&node, "another process is serving it").await;
    node.connect().await.round_trip().await;
    node.shows("runtime", "up").await;
}

#[tokio::test]
async fn a_file_that_is_no_socket_is_left_alone() {
    let node = Node::new("");
    fs::write(&node.listen, "mine").unwrap();
    is_refused(&node, "is not a socket").await;
    assert_eq!(fs::read_to_string(&node.listen).unwrap(), "mine");
}

#[tokio::test]
async fn the_daemon_will_not_forward_to_itself() {
    let mut node = Node::new("");
    symlink(&node.listen, &node.upstream).unwrap();
    is_refused(&node, "cripace's own socket").await;
    node.upstream = node.listen.clone();
    is_refused(&node, "cripace's own socket").await;
    assert!(!node.path("cri.sock").exists());
}

#[tokio::test]
async fn sockets_may_be_given_as_unix_urls_and_as_no_other() {
    let mut node = Node::new("");
    (node.listen, node.upstream) = (format!("unix://{}", node.listen), format!("unix://{}", node.upstream));
    node.boot().await.round_trip().await;
    node.shows("runtime", "up").await;
    node.upstream = node.upstream.replace("unix:", "file:");
    is_refused(&node, "give a unix socket").await;
}

#[tokio::test]
async fn a_runtime_that_becomes_a_link_to_the_daemon_is_not_called() {
    let mut node = Node::new("");
    let kubelet = node.spawn(node.command()).await;
    symlink(&node.listen, &node.upstream).unwrap();
    kubelet.call(UNKNOWN, frame(b"")).gets_unavailable("cripace's own socket").await;
}
