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

use super::{CONNECTION_WINDOW, RESETS, STREAM_WINDOW, wire::Wire};
use crate::socket;

/// Between attempts to reach a runtime that is away. A call does not wait for it, but dials at once.
pub const REDIAL: Duration = Duration::from_millis(200);

#[derive(Clone)]
struct Link {
    sender: SendRequest<Bytes>,
    /// Its sender is dropped when the connection ends.
    alive: watch::Receiver<()>,
}

pub struct Upstream {
    socket: PathBuf,
    /// The proxy's own socket.
    own: PathBuf,
    link: Mutex<Option<Link>>,
    /// `None` until the runtime has been tried.
    serving: watch::Sender<Option<bool>>,
}

impl Upstream {
    pub fn new(socket: &Path, own: &Path) -> Self {
        Self {
            socket: socket.to_owned(),
            own: own.to_owned(),
            link: Mutex::new(None),
            serving: watch::Sender::new(None),
        }
    }

    pub fn socket(&self) -> &Path {
        &self.socket
    }

    pub async fn sender(&self) -> io::Result<SendRequest<Bytes>> {
        Ok(self.link().await?.sender)
    }

    /// Dials if need be. The future completes when that connection ends.
    pub async fn connection(&self) -> io::Result<impl Future<Output = ()> + use<>> {
        let mut alive = self.link().await?.alive;
        Ok(async move { _ = alive.changed().await })
    }

    /// Returns whether this has changed anything.
    pub fn set_serving(&self, serving: bool) -> bool {
        self.serving.send_if_modified(|known| known.replace(serving) != Some(serving))
    }

    /// Completes when the runtime can take a call that must not fail.
    pub async fn serving(&self) {
        // It may have gone without the monitor having seen it yet.
        while self.serving.subscribe().wait_for(|serving| *serving == Some(true)).await.is_ok()
            && self.link().await.is_err()
        {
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
        // If the runtime's path has become a link to our own socket, every call would go round for ever.
        if socket::is_same(&self.socket, &self.own) {
            return Err(io::Error::other("that is cripace's own socket"));
        }
        let (sender, connection) = h2::client::Builder::new()
            .initial_window_size(STREAM_WINDOW)
            .initial_connection_window_size(CONNECTION_WINDOW)
            .max_concurrent_reset_streams(RESETS)
            .max_local_error_reset_streams(None)
            .enable_push(false)
            .handshake(Wire::new(UnixStream::connect(&self.socket).await?)?)
            .await
            .map_err(io::Error::other)?;
        let (lifeline, alive) = watch::channel(());
        tokio::spawn(async move {
            connection.await.ok();
            drop(lifeline);
        });
        Ok(current.insert(Link { sender, alive }).clone())
    }
}
