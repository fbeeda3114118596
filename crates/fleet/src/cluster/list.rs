//! Reads every object of one kind, for a command that a person is waiting for.

use std::{
    fmt::Debug,
    io::{Write, stderr},
    time::{Duration, Instant},
};

use anyhow::{Context, Result};
use kube::{Api, Resource, ResourceExt, api::ListParams};
use serde::de::DeserializeOwned;

use super::{Objects, key};
use crate::each;

/// Between two lines that show progress.
const PROGRESS: Duration = Duration::from_secs(3);

/// What `cut` leaves of each object. A long list shows its progress on standard error.
pub async fn list<K, T>(api: Api<K>, mut cut: impl FnMut(K) -> Option<T>) -> Result<Objects<T>>
where
    K: Resource<DynamicType = ()> + Clone + Debug + DeserializeOwned,
{
    let (mut objects, mut read, mut said, kind) = (Objects::new(), 0, Instant::now(), K::plural(&()));
    let keep = |object: K| {
        let name = key(object.meta().namespace.as_deref(), &object.name_any());
        objects.extend(cut(object).map(|kept| (name, kept)));
        read += 1;
        if said.elapsed() >= PROGRESS {
            said = Instant::now();
            writeln!(stderr(), "Read {read} {kind} so far.").ok();
        }
    };
    each(&api, ListParams::default(), keep).await.with_context(|| format!("cannot list {kind}"))?;
    Ok(objects)
}
