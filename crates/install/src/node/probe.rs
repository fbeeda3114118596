//! Asks the node's sockets whether they work.

use std::{
    collections::BTreeSet,
    fs,
    io::{Read, Write},
    net::{SocketAddr, TcpStream},
    path::Path,
    thread::sleep,
    time::Duration,
};

use anyhow::{Context, Result, anyhow, ensure};
use cripace_node::{
    cri::{api, client::client},
    daemon,
};

use super::{Node, SOCKET};

const TIMEOUT: Duration = Duration::from_secs(3);
/// Many times the daemon's metrics.
const MAX_PAGE: u64 = 4 << 20;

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

    /// Whether something stays connected to cripace's socket. A kubelet does, and this shows what it really uses,
    /// whatever its files say by now. Looking twice leaves out callers that come and go.
    pub fn is_connected(&self) -> Result<bool> {
        let first = self.connections()?;
        if first.is_empty() {
            return Ok(false);
        }
        sleep(self.settle / 10);
        Ok(!self.connections()?.is_disjoint(&first))
    }

    /// The inodes of the sockets that were accepted on ours.
    fn connections(&self) -> Result<BTreeSet<String>> {
        const CONNECTED: &str = "03";
        if !self.has(SOCKET) {
            return Ok(BTreeSet::new());
        }
        let table = fs::read(self.path("/proc/net/unix")).context("cannot read /proc/net/unix")?;
        let inode = |line: &str| match line.split_whitespace().collect::<Vec<_>>()[..] {
            [.., CONNECTED, inode, SOCKET] => Some(inode.to_owned()),
            _ => None,
        };
        Ok(String::from_utf8_lossy(&table).lines().filter_map(inode).collect())
    }
}

/// The body of a page on this node. In HTTP/1.0 it ends where the connection does.
pub fn get(address: SocketAddr, path: &str) -> Result<String> {
    let fetch = || {
        let (mut stream, mut answer) = (TcpStream::connect_timeout(&address, TIMEOUT)?, String::new());
        stream.set_read_timeout(Some(TIMEOUT))?;
        stream.write_all(format!("GET {path} HTTP/1.0\r\nHost: {address}\r\n\r\n").as_bytes())?;
        stream.take(MAX_PAGE).read_to_string(&mut answer)?;
        let (head, body) = answer.split_once("\r\n\r\n").context("the answer is not HTTP")?;
        let status = head.split(' ').nth(1).unwrap_or_default();
        ensure!(status == "200", "status {status}");
        Ok(body.to_owned())
    };
    fetch().with_context(|| format!("cannot get {path} from {address}"))
}
