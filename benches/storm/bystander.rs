//! A pod that was serving before the storm, and how long its requests take during it.

use std::{
    net::SocketAddr,
    sync::mpsc::{self, RecvTimeoutError},
    thread,
    time::{Duration, Instant},
};

use anyhow::{Context, Result};
use serde_json::json;

use crate::driver::{
    Lab, http, secs,
    workload::{PORT, TOMCAT_PAGE, Workload},
};

pub const NAME: &str = "bystander";
const BETWEEN_REQUESTS: Duration = Duration::from_millis(50);
/// Requests that let a JVM load and compile what serves the page.
const WARM_UP: usize = 300;

#[derive(Clone, Copy)]
pub enum Bystander {
    /// A Tomcat.
    Serving,
    /// Writes a block and syncs it for each request, as a database commits.
    Syncing,
}

#[derive(Clone, Copy)]
pub struct Page(pub SocketAddr, pub &'static str);

impl Bystander {
    pub fn start(self, lab: &Lab) -> Result<Page> {
        let (workload, path) = match self {
            Self::Serving => (Workload::tomcat(NAME).without("livenessProbe"), TOMCAT_PAGE),
            Self::Syncing => (syncing(), "/cgi-bin/commit"),
        };
        lab.create(&[workload.pod()])?;
        let ip = lab.wait_until_ready(NAME, 1, secs(60))?[0].now().ip.context("the bystander has no address")?;
        let page = Page((ip, PORT).into(), path);
        (0..WARM_UP).try_for_each(|_| http::get(page.0, page.1))?;
        Ok(page)
    }
}

fn syncing() -> Workload {
    let commit = "dd if=/dev/zero of=/data/log bs=4k count=1 conv=notrunc,fsync 2>/dev/null";
    let answer = r#"&& echo "HTTP/1.0 200 OK" || echo "HTTP/1.0 500 Failed"; echo"#;
    let file = "/tmp/cgi-bin/commit";
    let install =
        format!("mkdir /tmp/cgi-bin; printf '#!/bin/sh\\n%s\\n' '{commit} {answer}' >{file}; chmod +x {file}");
    Workload::serving_after(NAME, &install).with_data("emptyDir", json!({}))
}

impl Page {
    /// A request that fails counts as one that timed out.
    fn latency(self) -> Duration {
        let began = Instant::now();
        http::get(self.0, self.1).map_or(http::TIMEOUT, |()| began.elapsed())
    }

    /// Makes requests at a steady rate while `body` runs, and returns when each was made and how long it took. Each has
    /// a thread, so a stall does not thin them out.
    pub fn requests_during<T>(self, body: impl FnOnce() -> T) -> (T, Vec<(Duration, Duration)>) {
        let ((stop, stopped), (report, reported), began) = (mpsc::channel::<()>(), mpsc::channel(), Instant::now());
        thread::spawn(move || {
            while stopped.recv_timeout(BETWEEN_REQUESTS) == Err(RecvTimeoutError::Timeout) {
                let report = report.clone();
                thread::spawn(move || report.send((began.elapsed(), self.latency())));
            }
        });
        let value = body();
        drop(stop);
        (value, reported.iter().collect())
    }

    pub fn p99_during<T>(self, body: impl FnOnce() -> Result<T>) -> Result<(T, Duration)> {
        let (value, requests) = self.requests_during(body);
        Ok((value?, p99(requests.into_iter().map(|(_, took)| took).collect())?))
    }
}

pub fn p99(mut latencies: Vec<Duration>) -> Result<Duration> {
    latencies.sort();
    latencies.get(latencies.len() * 99 / 100).copied().context("no request was made")
}
