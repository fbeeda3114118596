//! A full node where nothing starts: with no calls at all, and with those of an idle kubelet.

use std::time::{Duration, Instant};

use anyhow::Result;
use futures_util::future::try_join_all;
use tokio::time::{interval, sleep};

use crate::{
    api_server::ApiServer,
    kubelet::Kubelet,
    pod::{self, FULL_NODE},
    relay::{Route, UNLIMITED},
};

/// They make a pod's object 8 kB, which is usual.
const SETTINGS: usize = 70;
/// Pods are measured for up to this long after they are Ready.
const WARM: Duration = Duration::from_secs(32);

/// What an idle kubelet asks in one of its seconds.
async fn poll(kubelet: &Kubelet, second: u64) -> Result<()> {
    // The pod lifecycle relist, housekeeping, and the statistics for eviction.
    for _ in [1, 2, 10].iter().filter(|period| second.is_multiple_of(**period)) {
        kubelet.ask("ListPodSandbox").await?;
        kubelet.ask("ListContainers").await?;
    }
    if second.is_multiple_of(5) {
        kubelet.ask("Status").await?;
    }
    // Log rotation.
    if second.is_multiple_of(10) {
        kubelet.ask("ListContainers").await?;
        for _ in 0..FULL_NODE {
            kubelet.ask("ContainerStatus").await?;
        }
    }
    Ok(())
}

/// A cripace with a node of its own, whose pods have all come up through it.
async fn full_node() -> Result<(Route, Route, ApiServer)> {
    let (runtime, server) = (Route::runtime().await?, ApiServer::start().await?);
    let cripace = Route::cripace(&runtime, UNLIMITED, Some(server.kubeconfig())).await?;
    cripace.shows("the watch", |status| status["watch"] == "up").await;
    let (kubelet, api) = (&cripace.kubelet, &server);
    try_join_all((0..FULL_NODE).map(pod::numbered).map(async |pod| {
        api.emit("ADDED", pod::object(&pod, SETTINGS)).await?;
        pod::launch(kubelet, &pod).await?;
        api.emit("MODIFIED", pod::ready(&pod, SETTINGS)).await
    }))
    .await?;
    cripace.shows("every pod to be up", |status| status["pods"][0].is_null()).await;
    Ok((cripace, runtime, server))
}

pub async fn report(seconds: u64) -> Result<()> {
    let ((silent, _runtime, _server), (polled, runtime, _other_server)) = (full_node().await?, full_node().await?);
    let haproxy = Route::haproxy(&runtime).await?;
    sleep(WARM).await;

    let rows = [("none", &silent), ("an idle kubelet's", &polled), ("an idle kubelet's", &haproxy)];
    let before = rows.iter().map(|(_, route)| route.cpu_time()).collect::<Result<Vec<_>>>()?;
    let (began, mut halves) = (Instant::now(), interval(Duration::from_millis(500)));
    for second in 0..seconds {
        for route in [&polled, &haproxy] {
            halves.tick().await;
            poll(&route.kubelet, second).await?;
        }
    }
    halves.tick().await;

    println!("| Calls | Through | Resident | Of that, heap | Peak | Share of a core |\n|---|---|---|---|---|---|");
    let span = began.elapsed();
    for ((calls, route), before) in rows.iter().zip(before) {
        let (memory, share) = (route.memory()?, (route.cpu_time()? - before).div_duration_f64(span) * 100.0);
        print!("| {calls} | {} | {:.1} MiB | {:.1} MiB ", route.name, memory.resident, memory.heap);
        println!("| {:.1} MiB | {share:.3}% |", memory.peak);
    }
    for route in [&silent, &polled] {
        route.shows("the watch to be up still", |status| status["watch"] == "up").await;
    }
    Ok(())
}
