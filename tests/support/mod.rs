//! The real binary between a scripted kubelet, runtime, kernel and API server, all in one temporary folder.

pub mod api_server;
pub mod client;
mod inventory;
#[path = "../../crates/node/tests/signals/kernel.rs"]
pub mod kernel;
pub mod node;
pub mod pod;
pub mod runtime;

use std::time::Duration;

/// Only a test that fails waits this long.
const PATIENCE: Duration = Duration::from_secs(40);
/// So large that a test's own side of a connection never stalls one stream for another.
const CONNECTION_WINDOW: u32 = 1 << 30;

pub async fn within<T>(what: &str, future: impl Future<Output = T>) -> T {
    tokio::time::timeout(PATIENCE, future).await.unwrap_or_else(|_| panic!("gave up waiting for {what}"))
}

/// Looks again and again, until `look` finds something.
pub async fn until<T>(what: &str, mut look: impl AsyncFnMut() -> Option<T>) -> T {
    let search = async {
        loop {
            match look().await {
                Some(found) => return found,
                None => tokio::time::sleep(Duration::from_millis(40)).await,
            }
        }
    };
    within(what, search).await
}
