//! Asks the node's sockets whether they work.

use std::{net::SocketAddr, path::Path, time::Duration};

use anyhow::{Context, Result, anyhow, ensure};
use cripace_node::{
    cri::{api, client::client},
    daemon,
};
use http::{Request, StatusCode, header::HOST};
use http_body_util::{BodyExt, Limited};
use hyper::client::conn::http1;
use hyper_util::rt::TokioIo;
use tokio::net::TcpStream;

use super::Node;

const TIMEOUT: Duration = Duration::from_secs(3);
/// Many times the daemon's metrics.
const MAX_PAGE: usize = 4 << 20;

impl Node {
    /// Calls `Version`, as a kubelet does first, and gives the runtime's name.
    pub fn runtime_name(&self, socket: impl AsRef<Path>) -> Result<String> {
        let call = async {
            let mut client = client(&self.path(&socket))?;
            let answer = tokio::time::timeout(TIMEOUT, client.version(api::VersionRequest {})).await?;
            anyhow::Ok(answer.map_err(|status| anyhow!("{}", status.message()))?.into_inner().runtime_name)
        };
        daemon::runtime()?.block_on(call).with_context(|| format!("{} does not answer", socket.as_ref().display()))
    }
}

/// The body of a page on this node.
pub async fn get(address: SocketAddr, path: &str) -> Result<String> {
    let fetch = async {
        let (mut sender, connection) = http1::handshake(TokioIo::new(TcpStream::connect(address).await?)).await?;
        tokio::spawn(connection);
        let request = Request::get(path).header(HOST, address.to_string()).body(String::new())?;
        let response = sender.send_request(request).await?;
        ensure!(response.status() == StatusCode::OK, "status {}", response.status().as_u16());
        let body = Limited::new(response.into_body(), MAX_PAGE).collect().await.map_err(|error| anyhow!(error))?;
        Ok(String::from_utf8(body.to_bytes().into())?)
    };
    let page = tokio::time::timeout(TIMEOUT, fetch).await.context("it does not answer").flatten();
    page.with_context(|| format!("cannot get {path} from {address}"))
}
