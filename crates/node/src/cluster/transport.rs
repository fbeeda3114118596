//! Carries the requests of kube-runtime's watcher, and adds what that lacks: new credentials without a new list, word
//! of a watch that has resumed, and lists from the API server's cache that never go back in time.

use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use cripace_fleet::api_error::describe;
use http::{Request, Response};
use kube::{Client, client::Body};
use tokio::sync::Notify;
use tower::BoxError;

use super::connection::Connection;

/// What the watcher asks for in a list: the cache's content, however old.
const ANY_VERSION: &str = "&resourceVersion=0&resourceVersionMatch=NotOlderThan";

pub struct Transport {
    pub connection: Connection,
    /// The API server has accepted a watch.
    pub opened: Notify,
    /// The oldest resource version that a list may have. `None` asks for the latest, which may cost a read of etcd.
    /// An older list could lack a pod that is known, which would then be taken for deleted.
    floor: Mutex<Option<String>>,
}

impl Transport {
    pub fn new(connection: Connection) -> Arc<Self> {
        Arc::new(Self { connection, opened: Notify::new(), floor: Mutex::new(Some("0".to_owned())) })
    }

    pub fn client(self: &Arc<Self>) -> Client {
        let transport = self.clone();
        Client::new(tower::service_fn(move |request| transport.clone().send(request)), "default")
    }

    pub fn set_floor(&self, version: Option<&str>) {
        *self.floor() = version.map(str::to_owned);
    }

    fn floor(&self) -> MutexGuard<'_, Option<String>> {
        self.floor.lock().unwrap_or_else(PoisonError::into_inner)
    }

    async fn send(self: Arc<Self>, mut request: Request<Body>) -> Result<Response<Body>, BoxError> {
        let target = request.uri().to_string();
        let parameter = |name: &str| target.split(['?', '&']).find_map(|pair| pair.strip_prefix(name));
        let is_watch = parameter("watch=").is_some();
        if is_watch {
            self.set_floor(parameter("resourceVersion="));
        } else {
            let floor = self.floor().as_ref().map(|it| ANY_VERSION.replace("=0", &format!("={it}")));
            *request.uri_mut() = target.replace(ANY_VERSION, &floor.unwrap_or_default()).parse()?;
        }
        let client = self.connection.client().await.map_err(|error| describe(&error))?;
        let response = client.send(request).await?;
        if is_watch && response.status().is_success() {
            self.opened.notify_one();
        }
        Ok(response)
    }
}
