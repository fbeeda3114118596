//! One connection, with the headers that a kubelet sends.

use std::path::Path;

use anyhow::{Result, ensure};
use bytes::Bytes;
use h2::{
    RecvStream,
    client::{ResponseFuture, SendRequest},
};
use http::Request;
use tokio::net::UnixStream;

use crate::support::client::frame;

/// grpc-go widens its windows until they no longer bind.
pub const WINDOW: u32 = 4 << 20;

#[derive(Clone)]
pub struct Kubelet(SendRequest<Bytes>);

impl Kubelet {
    pub async fn connect(socket: &Path) -> Result<Self> {
        let mut builder = h2::client::Builder::new();
        builder.initial_window_size(WINDOW).initial_connection_window_size(WINDOW);
        let (sender, connection) = builder.handshake(UnixStream::connect(socket).await?).await?;
        tokio::spawn(connection);
        Ok(Self(sender))
    }

    pub async fn send(&self, method: &str, body: Bytes) -> Result<ResponseFuture> {
        let head = Request::post(format!("http://localhost/runtime.v1.RuntimeService/{method}"))
            .header("content-type", "application/grpc")
            .header("user-agent", "grpc-go/1.72.1")
            .header("te", "trailers")
            .header("grpc-timeout", "239999m");
        let (response, mut request) = self.0.clone().ready().await?.send_request(head.body(())?, false)?;
        request.send_data(body, true)?;
        Ok(response)
    }

    /// Makes a call that must succeed, and returns the length of its reply.
    pub async fn call(&self, method: &str, body: Bytes) -> Result<usize> {
        read(self.send(method, body).await?.await?.into_body()).await
    }

    pub async fn ask(&self, method: &str) -> Result<usize> {
        self.call(method, frame(b"")).await
    }
}

pub async fn read(mut reply: RecvStream) -> Result<usize> {
    let mut length = 0;
    while let Some(chunk) = reply.data().await.transpose()? {
        reply.flow_control().release_capacity(chunk.len())?;
        length += chunk.len();
    }
    let trailers = reply.trailers().await?.unwrap_or_default();
    ensure!(trailers.get("grpc-status").is_some_and(|status| status == "0"), "a call failed: {trailers:?}");
    Ok(length)
}
