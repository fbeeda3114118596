//! Tests through the real binary that need no root. They share one program, which keeps linking short.

#[path = "../support/mod.rs"]
mod support;

mod admin;
mod config;
mod deadlines;
mod defences;
mod docs;
mod events;
mod explain;
mod failing;
mod held;
mod limits;
mod loans;
mod log;
mod other_work;
mod outage;
mod pause;
mod recovery;
mod reload;
mod secrets;
mod signals;
mod simulate;
mod sockets;
mod stopping;
mod storms;
mod systemd;
#[cfg(feature = "k8s-cri")]
mod typed;
mod watch;
mod weights;
mod wire;

#[cfg(not(feature = "k8s-cri"))]
#[test]
#[ignore = "needs --features k8s-cri, and protoc"]
fn typed_calls_agree_with_the_k8s_cri_crate() {
    panic!("run this with --features k8s-cri");
}
