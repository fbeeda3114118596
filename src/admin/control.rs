//! The control socket: one word in, one JSON value out. The protocol is private to one version of cripace.

use std::{
    io::{Read, Write},
    net::Shutdown,
    path::Path,
    time::Duration,
};

use anyhow::{Context, Result, anyhow};
use serde::de::DeserializeOwned;
use serde_json::Value;
use tokio::{
    io::{AsyncReadExt, AsyncWriteExt},
    net::{UnixListener, UnixStream},
};

use super::{status::Status, vitals::Vitals};
use crate::{config, driver::Handle, socket};

pub const STATUS: &str = "status";
/// A successor asks this, so it is the one request that every version must keep.
pub const STOPPING: &str = "stopping";
pub const WEIGHTS: &str = "weights";

const TIMEOUT: Duration = Duration::from_secs(5);
const MAX_REQUEST: u64 = 1024;

pub async fn serve(listener: UnixListener, pacer: Handle, vitals: Vitals) {
    loop {
        let stream = socket::accept(&listener).await;
        tokio::spawn(tokio::time::timeout(TIMEOUT, converse(stream, pacer.clone(), vitals.clone())));
    }
}

async fn converse(mut stream: UnixStream, pacer: Handle, vitals: Vitals) -> Result<()> {
    let mut request = String::new();
    (&mut stream).take(MAX_REQUEST).read_to_string(&mut request).await?;
    let answer = answer(&request, &pacer, &vitals).await.map_err(|error| error.to_string());
    Ok(stream.write_all(&serde_json::to_vec(&answer)?).await?)
}

async fn answer(request: &str, pacer: &Handle, vitals: &Vitals) -> Result<Value> {
    const BROKEN: &str = "the daemon's pacer does not answer; see its log";
    match request {
        STATUS => Ok(serde_json::to_value(Status::new(pacer.snapshot().await.context(BROKEN)?, vitals))?),
        STOPPING => Ok(vitals.is_stopping().into()),
        WEIGHTS => Ok(config::export_weights(pacer.ask(|pacer, _| pacer.profiles()).await.context(BROKEN)?)?.into()),
        _ => Err(anyhow!("the running daemon is another version of cripace, and does not know this command")),
    }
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
            "cannot reach the daemon at {}; it must be running, as this user, with the same --listen",
            path.display()
        )
    })?;
    serde_json::from_slice::<Result<T, String>>(&answer)?.map_err(|problem| anyhow!(problem))
}
