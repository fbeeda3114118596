//! A watch that never ends. After a failure it backs off and resumes, and it lists only if it cannot resume.

use std::{fmt::Debug, sync::Arc, time::Duration};

use anyhow::anyhow;
use futures_util::{FutureExt, StreamExt, stream::BoxStream};
use kube::{
    Api, Resource,
    runtime::watcher::{self, Event, watcher},
};
use serde::de::DeserializeOwned;
use tokio::time::{Instant, sleep_until};

use super::{
    connection::{Connection, api_status},
    retry::Retry,
    transport::Transport,
};

/// The server ends a watch after this many seconds, so one that has silently died is noticed soon after.
const WATCH_SECONDS: u32 = 60;
/// A watch that has resumed counts as up after this long. By then the server has sent what was missed, or has said
/// that it cannot.
const CATCH_UP: Duration = Duration::from_millis(250);
/// What the API server says of a version that it has not reached, as after a restore from a backup.
const UNKNOWN_VERSION: &str = "Too large resource version";

pub enum Change<K> {
    Event(Event<K>),
    /// The events so far are the present state. This comes once, and then again only after a failure.
    Up,
    Failed(anyhow::Error),
}

pub struct Follower<K> {
    transport: Arc<Transport>,
    selector: String,
    events: BoxStream<'static, watcher::Result<Event<K>>>,
    retry: Retry,
    retry_at: Option<Instant>,
    up: bool,
    up_at: Option<Instant>,
}

impl<K: Resource<DynamicType = ()> + Clone + DeserializeOwned + Debug + Send + 'static> Follower<K> {
    /// Follows the objects that a field selector picks.
    pub fn new(connection: Connection, selector: String) -> Self {
        let transport = Transport::new(connection);
        let events = Self::begin(&transport, &selector);
        Self { transport, selector, events, retry: Retry::new(), retry_at: None, up: false, up_at: None }
    }

    fn begin(transport: &Arc<Transport>, selector: &str) -> BoxStream<'static, watcher::Result<Event<K>>> {
        // With a page size, kube leaves the version out, and the list is a consistent one.
        let config = watcher::Config { page_size: None, ..watcher::Config::default() };
        watcher(Api::all(transport.client()), config.any_semantic().fields(selector).timeout(WATCH_SECONDS)).boxed()
    }

    /// Cancelling this loses nothing.
    pub async fn next(&mut self) -> Change<K> {
        if let Some(at) = self.retry_at {
            sleep_until(at).await;
            self.retry_at = None;
        }
        loop {
            tokio::select! {
                () = self.transport.opened.notified() => self.up_in(CATCH_UP),
                () = sleep_until(self.up_at.unwrap_or_else(Instant::now)), if self.up_at.is_some() => {
                    (self.up, self.up_at) = (true, None);
                    return Change::Up;
                }
                event = self.events.next() => return match event {
                    Some(Ok(event)) => self.receive(event),
                    Some(Err(error)) => self.fail(error.into()),
                    None => self.fail(anyhow!("the watch ended")),
                },
            }
        }
    }

    fn up_in(&mut self, wait: Duration) {
        if !self.up {
            self.up_at.get_or_insert(Instant::now() + wait);
        }
    }

    fn receive(&mut self, event: Event<K>) -> Change<K> {
        match &event {
            Event::Init | Event::InitApply(_) => {}
            Event::InitDone => self.up_in(Duration::ZERO),
            Event::Apply(object) | Event::Delete(object) => {
                self.transport.set_floor(object.meta().resource_version.as_deref());
                // A watch stays open after an event that cannot be decoded.
                self.up_in(CATCH_UP);
            }
        }
        Change::Event(event)
    }

    fn fail(&mut self, error: anyhow::Error) -> Change<K> {
        (self.up, self.up_at) = (false, None);
        // The opening of the watch that has failed must not count for the next one.
        self.transport.opened.notified().now_or_never();
        self.retry_at = Some(Instant::now() + self.retry.after_failure(&self.transport.connection, &error));
        if api_status(&error).is_some_and(|status| status.message.contains(UNKNOWN_VERSION)) {
            self.transport.set_floor(None);
            self.events = Self::begin(&self.transport, &self.selector);
        }
        Change::Failed(error)
    }
}
