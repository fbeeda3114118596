//! The control socket: a word and its argument in, one JSON value out. The protocol is private to one version of cripace.

use std::{
    io::{Read, Write},
    net::Shutdown,
    path::Path,
    sync::Arc,
    time::Duration,
};

use anyhow::{Context, Result, anyhow};
use cripace_core::config;
use serde::de::DeserializeOwned;
use serde_json::{Value, to_value};
use tokio::{
    io::{AsyncReadExt, AsyncWriteExt},
    net::{UnixListener, UnixStream},
};

use super::{answers::BROKEN, state::AdminState};
use crate::socket;

pub const STATUS: &str = "status";
/// A successor asks this, so it is the one request that every version must keep.
pub const STOPPING: &str = "stopping";
pub const WEIGHTS: &str = "weights";
pub const EXPLAIN: &str = "explain";
pub const PAUSE: &str = "pause";
pub const RESUME: &str = "resume";
pub const STORMS: &str = "storms";
pub const STORM: &str = "storm";
pub const GLANCE: &str = "glance";
pub const LEARNED: &str = "learned";

const TIMEOUT: Duration = Duration::from_secs(5);
const MAX_REQUEST: u64 = 1024;

pub async fn serve(listener: UnixListener, admin: Arc<AdminState>) {
    loop {
        let stream = socket::accept(&listener).await;
        tokio::spawn(tokio::time::timeout(TIMEOUT, converse(stream, admin.clone())));
    }
}

async fn converse(mut stream: UnixStream, admin: Arc<AdminState>) -> Result<()> {
    let mut request = String::new();
    (&mut stream).take(MAX_REQUEST).read_to_string(&mut request).await?;
    let answer = answer(&request, &admin).await.map_err(|error| error.to_string());
    Ok(stream.write_all(&serde_json::to_vec(&answer)?).await?)
}

async fn answer(request: &str, admin: &AdminState) -> Result<Value> {
    let (word, argument) = request.split_once(' ').unwrap_or((request, ""));
    Ok(match word {
        STATUS => to_value(admin.status().await?)?,
        STOPPING => admin.health.is_stopping().into(),
        WEIGHTS => config::export_weights(admin.pacer.ask(|pacer, _| pacer.weights()).await.context(BROKEN)?)?.into(),
        GLANCE => to_value(admin.summary().await?)?,
        LEARNED => to_value(admin.learned().await?)?,
        EXPLAIN => to_value(admin.explain(argument).await?)?,
        PAUSE => to_value(admin.pause(argument).await?)?,
        RESUME => to_value(admin.switch(None).await?)?,
        STORMS => to_value(admin.overviews().await?)?,
        STORM => to_value(admin.storm(argument.parse()?).await?)?,
        _ => return Err(anyhow!("the running daemon is another version of cripace, and does not know this command")),
    })
}

/// Asks the daemon that serves CRI on `listen`.
pub fn ask<T: DeserializeOwned>(listen: &Path, request: &str) -> Result<T> {
    let path = socket::control(listen);
    let exchange = || {
        let mut stream = std::os::unix::net::UnixStream::connect(&path)?;
        stream.set_read_timeout(Some(TIMEOUT))?;
        stream.write_all(request.as_bytes())?;
        stream.shutdown(Shutdown::Write)?;
        let mut answer = Vec::new();
        stream.read_to_end(&mut answer).map(|_| answer)
    };
    let answer = exchange().with_context(|| {
        format!(
            "cannot reach the daemon at {}; it must be running, as this user, with the same --listen; `cripace doctor` shows the state of the service",
            path.display()
        )
    })?;
    serde_json::from_slice::<Result<T, String>>(&answer)?.map_err(|problem| anyhow!(problem))
}
