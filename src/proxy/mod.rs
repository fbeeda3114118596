//! The data path: HTTP/2 in from the kubelet and out to the runtime. `docs/architecture.md` says why it is raw.

mod forward;
mod hold;
mod upstream;

use std::{path::Path, sync::Arc, time::Duration};

use anyhow::Result;
use tokio::net::{UnixListener, UnixStream};

use self::{hold::Owners, upstream::Upstream};
use crate::{
    cri::{self, Method},
    driver::Handle,
};

/// What one stream may have in transit, which bounds the memory that a slow reader takes.
const STREAM_WINDOW: u32 = 1 << 20;
/// So large that streams that are not being read never stall the others.
const CONNECTION_WINDOW: u32 = 1 << 30;
/// Calls that the kubelet may cancel at once, as it does when it stops.
const RESETS: usize = 1 << 16;

struct Proxy {
    upstream: Upstream,
    client: cri::client::Client,
    pacer: Handle,
    owners: Owners,
}

/// Serves for as long as it is polled.
pub async fn serve(listener: UnixListener, runtime: &Path, pacer: Handle) -> Result<()> {
    let client = cri::client::client(runtime)?;
    let proxy = Arc::new(Proxy { upstream: Upstream::new(runtime), client, pacer, owners: Owners::default() });
    let accept = async {
        loop {
            match listener.accept().await {
                Ok((stream, _)) => drop(tokio::spawn(connection(proxy.clone(), stream))),
                Err(error) => {
                    tracing::warn!(%error, "cannot accept a connection");
                    tokio::time::sleep(Duration::from_millis(100)).await;
                }
            }
        }
    };
    tokio::join!(accept, proxy.upstream.monitor(proxy.client.clone(), &proxy.pacer)).0
}

async fn connection(proxy: Arc<Proxy>, stream: UnixStream) -> Result<(), h2::Error> {
    let mut connection = h2::server::Builder::new()
        .initial_window_size(STREAM_WINDOW)
        .initial_connection_window_size(CONNECTION_WINDOW)
        .max_pending_accept_reset_streams(RESETS)
        .max_local_error_reset_streams(None)
        .handshake(stream)
        .await?;
    while let Some((request, reply)) = connection.accept().await.transpose()? {
        let proxy = proxy.clone();
        let call = forward::Call::new(request, reply);
        match Method::of(call.path()) {
            Some(method) => tokio::spawn(async move { hold::inspect(&proxy, method, call).await }),
            None => tokio::spawn(async move { call.forward(&proxy.upstream, None).await.map(drop) }),
        };
    }
    Ok(())
}
