//! Socket activation, readiness and the watchdog. Without systemd, none of this does anything.

use std::{convert::Infallible, future::pending, os::unix::net::UnixListener, thread};

use anyhow::{Context, Result, ensure};
use listenfd::ListenFd;
use sd_notify::NotifyState;
use tokio::{task::spawn_blocking, time::sleep};

use crate::proxy::Proxy;

/// It changes the environment, so it is to be called before there are other threads.
pub fn inherited_socket() -> Result<Option<UnixListener>> {
    let mut passed = ListenFd::from_env();
    ensure!(passed.len() <= 1, "systemd passed {} sockets; give the unit one ListenStream=", passed.len());
    passed.take_unix_listener(0).context("the socket from systemd must be a ListenStream= with a path")
}

pub fn notify_ready() {
    notify_aside(NotifyState::Ready);
}

pub fn notify_stopping() {
    notify_aside(NotifyState::Stopping);
}

/// Sending blocks while systemd is busy, as a storm can make it.
fn notify_aside(state: NotifyState<'static>) {
    thread::Builder::new().spawn(|| notify(state)).ok();
}

/// Runs on the data path's thread, so that systemd restarts a daemon that can no longer relay a call.
pub async fn feed_watchdog(proxy: &Proxy) -> Infallible {
    let Some(period) = sd_notify::watchdog_enabled() else { return pending().await };
    loop {
        proxy.check().await;
        spawn_blocking(|| notify(NotifyState::Watchdog)).await.ok();
        sleep(period / 4).await;
    }
}

fn notify(state: NotifyState<'_>) {
    sd_notify::notify(&[state]).unwrap_or_else(|error| tracing::warn!(%error, "cannot notify systemd"));
}
