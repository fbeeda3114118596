//! A watch that never ends, and that says when what it has told is current. After an error it resumes where it was, so
//! that a hiccup of the API server does not have every pod in the cluster listed again.

use std::{fmt::Debug, time::Duration};

use futures_util::{StreamExt, stream::BoxStream};
use kube::{
    Api, Resource,
    runtime::watcher::{self, Config, Event, watcher},
};
use serde::de::DeserializeOwned;
use tokio::time::{Instant, sleep_until};

/// How many objects one answer has. They are whole until they are cut down, so this bounds the memory that a list takes.
const PAGE: u32 = 250;
/// These are counted in periods of 2 s. A broken watch waits for `RETRY`. It is current if it then lasts for `CATCH_UP`,
/// by when the server has sent what was missed, or has said that it cannot.
const RETRY: u32 = 2;
const CATCH_UP: u32 = 2;
/// What the API server says of a version that it has not reached, as after a restore from a backup.
const UNKNOWN_VERSION: &str = "Too large resource version";

pub trait Watched: Resource + Clone + Debug + DeserializeOwned + Send + 'static {}

impl<K: Resource + Clone + Debug + DeserializeOwned + Send + 'static> Watched for K {}

pub enum Change<K> {
    Broken(watcher::Error),
    /// Every object that still exists is about to be applied.
    Listing,
    Applied(K),
    Deleted(K),
    Current,
}

pub struct Follower<K> {
    api: Api<K>,
    config: Config,
    period: Duration,
    /// `None` if the next step is a list.
    events: Option<BoxStream<'static, watcher::Result<Event<K>>>>,
    has_listed: bool,
    /// From an error until the watch is current again.
    retry_at: Option<Instant>,
}

impl<K: Watched> Follower<K> {
    pub fn new(api: Api<K>, period: Duration) -> Self {
        let config = Config::default().page_size(PAGE);
        Self { api, config, period, events: None, has_listed: false, retry_at: None }
    }

    /// Follows only the object of that name.
    pub fn named(self, name: &str) -> Self {
        Self { config: self.config.fields(&format!("metadata.name={name}")), ..self }
    }

    /// Cancelling this loses nothing.
    pub async fn next(&mut self) -> Change<K> {
        if let Some(at) = self.retry_at {
            sleep_until(at).await;
        }
        let current_at = self.retry_at.filter(|_| self.has_listed).map(|at| at + self.period * CATCH_UP);
        let events = self.events.get_or_insert_with(|| watcher(self.api.clone(), self.config.clone()).boxed());
        let event = tokio::select! {
            biased;
            Some(event) = events.next() => event,
            () = sleep_until(current_at.unwrap_or_else(Instant::now)), if current_at.is_some() => Ok(Event::InitDone),
        };
        match event {
            Ok(Event::Init) => {
                self.has_listed = false;
                Change::Listing
            }
            Ok(Event::InitDone) => {
                (self.has_listed, self.retry_at) = (true, None);
                Change::Current
            }
            Ok(Event::Apply(object) | Event::InitApply(object)) => Change::Applied(object),
            Ok(Event::Delete(object)) => Change::Deleted(object),
            Err(error) => {
                self.retry_at = Some(Instant::now() + self.period * RETRY);
                self.events.take_if(|_| error.to_string().contains(UNKNOWN_VERSION));
                Change::Broken(error)
            }
        }
    }
}
