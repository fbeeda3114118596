//! The connection to the runtime, made again whenever it is lost.

use std::{
    io,
    path::{Path, PathBuf},
    time::Duration,
};

use bytes::Bytes;
use h2::client::SendRequest;
use tokio::{
    net::UnixStream,
    sync::{Mutex, watch},
    time::sleep,
};

use super::{CONNECTION_WINDOW, RESETS, STREAM_WINDOW};
use crate::{cri::client, driver::Handle, pacer::Event};

/// Between attempts to reach a runtime that is away. A call does not wait for it, but dials at once.
const REDIAL: Duration = Duration::from_millis(200);

#[derive(Clone)]
struct Link {
    sender: SendRequest<Bytes>,
    /// Its sender is dropped when the connection ends.
    alive: watch::Receiver<()>,
}

pub struct Upstream {
    socket: PathBuf,
    link: Mutex<Option<Link>>,
    serving: watch::Sender<bool>,
}

impl Upstream {
    pub fn new(socket: &Path) -> Self {
        Self { socket: socket.to_owned(), link: Mutex::new(None), serving: watch::Sender::new(false) }
    }

    pub fn socket(&self) -> &Path {
        &self.socket
    }

    pub async fn sender(&self) -> io::Result<SendRequest<Bytes>> {
        Ok(self.link().await?.sender)
    }

    /// Completes when the runtime can take a call that must not fail.
    pub async fn serving(&self) {
        // It may have gone without the monitor having seen it yet.
        while self.serving.subscribe().wait_for(|serving| *serving).await.is_ok() && self.link().await.is_err() {
            sleep(REDIAL).await;
        }
    }

    async fn link(&self) -> io::Result<Link> {
        let mut current = self.link.lock().await;
        // A connection that has ended, or that the runtime is closing, is not ready.
        if let Some(Link { sender, alive }) = current.clone()
            && alive.has_changed().is_ok()
            && let Ok(sender) = sender.ready().await
        {
            return Ok(Link { sender, alive });
        }
        *current = None;
        let (sender, connection) = h2::client::Builder::new()
            .initial_window_size(STREAM_WINDOW)
            .initial_connection_window_size(CONNECTION_WINDOW)
            .max_concurrent_reset_streams(RESETS)
            .max_local_error_reset_streams(None)
            .enable_push(false)
            .handshake(UnixStream::connect(&self.socket).await?)
            .await
            .map_err(io::Error::other)?;
        let (lifeline, alive) = watch::channel(());
        tokio::spawn(async move {
            connection.await.ok();
            drop(lifeline);
        });
        Ok(current.insert(Link { sender, alive }).clone())
    }

    /// Tells the pacer whenever the runtime comes or goes.
    pub async fn monitor(&self, mut client: client::Client, pacer: &Handle) {
        let mut reported = None;
        let mut report = |problem: Option<String>| {
            if reported.replace(problem.is_none()) != Some(problem.is_none()) {
                self.serving.send_replace(problem.is_none());
                pacer.send(Event::RuntimeUp(problem.is_none()));
                match problem {
                    None => tracing::info!(socket = ?self.socket, "the runtime is up"),
                    Some(problem) => tracing::warn!(socket = ?self.socket, problem, "the runtime is away"),
                }
            }
        };
        loop {
            match self.link().await {
                Ok(_) if client::is_recovering(&mut client).await => report(Some("it is not serving yet".to_owned())),
                Ok(Link { mut alive, .. }) => {
                    report(None);
                    alive.changed().await.ok();
                    report(Some("the connection ended".to_owned()));
                }
                Err(error) => report(Some(error.to_string())),
            }
            sleep(REDIAL).await;
        }
    }
}
