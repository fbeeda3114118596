//! Memory while the largest replies pass, as pods come and go, and after a storm.

use std::time::{Duration, Instant};

use anyhow::{Result, ensure};
use futures_util::{StreamExt, TryStreamExt, stream};
use tokio::time::sleep;

use crate::{
    api_server::ApiServer,
    kubelet, pod,
    relay::{Memory, Route, UNLIMITED},
    runtime::{LARGEST, LARGEST_REPLY},
    support::client::frame,
};

const REPLIES: u32 = 10;
/// Long enough for the whole of a reply to arrive, at a relay that would take it.
const STALL: Duration = Duration::from_millis(200);
/// Times that memory is read as pods come and go.
const READINGS: usize = 5;
/// Pods on their way at once.
const WIDTH: usize = 50;
/// Pods that arrive at once, and limits under which they wait.
const STORM_PODS: usize = 2500;
const STORM_SETTINGS: &str = "max_starting = 1000\nrate = '100/s'\nadaptive = false";
/// Long enough for a storm to be closed and stored.
const AFTERMATH: Duration = Duration::from_secs(60);

pub async fn stream() -> Result<()> {
    let runtime = Route::runtime().await?;
    let (haproxy, cripace) = (Route::haproxy(&runtime).await?, Route::cripace(&runtime, "", None).await?);
    let routes = [&runtime, &haproxy, &cripace];
    // Whatever a process does as it starts is not the replies' doing.
    sleep(Duration::from_secs(2)).await;
    let before = routes.iter().map(|route| route.memory()).collect::<Result<Vec<_>>>()?;
    let mut took = [Duration::ZERO; 3];
    for _ in 0..REPLIES {
        for (route, took) in routes.iter().zip(&mut took) {
            let stalled = route.kubelet.send(LARGEST, frame(b"")).await?.await?.into_body();
            sleep(STALL).await;
            ensure!(kubelet::read(stalled).await? > LARGEST_REPLY, "a reply was cut short");
            let began = Instant::now();
            route.kubelet.ask(LARGEST).await?;
            *took += began.elapsed() / REPLIES;
        }
    }
    println!("| 16 MiB through | Time | Resident before | Peak | Growth |\n|---|---|---|---|---|");
    println!("| direct | {:.0?} | | | |", took[0]);
    for ((route, before), took) in routes.iter().zip(before).zip(took).skip(1) {
        let (before, peak) = (before.resident, route.memory()?.peak);
        println!("| {} | {took:.0?} | {before:.1} MiB | {peak:.1} MiB | {:.1} MiB |", route.name, peak - before);
    }
    Ok(())
}

async fn lifecycle(cripace: &Route, server: Option<&ApiServer>, number: usize) -> Result<()> {
    let pod = pod::numbered(number);
    let emit = async |kind, object: fn(_, _) -> _| match server {
        Some(server) => server.emit(kind, object(&pod, 0)).await,
        None => Ok(()),
    };
    emit("ADDED", pod::object).await?;
    pod::launch(&cripace.kubelet, &pod).await?;
    emit("MODIFIED", pod::ready).await?;
    cripace.kubelet.call("StopPodSandbox", pod.stop()).await?;
    emit("DELETED", pod::ready).await
}

pub async fn churn(lifecycles: usize) -> Result<()> {
    let step = lifecycles.div_ceil(READINGS);
    let steps = || (0..READINGS).map(|reading| reading * step);
    println!("| Resident after pods | {} |", steps().map(|it| (it + step).to_string()).collect::<Vec<_>>().join(" | "));
    println!("|---|{}", "---|".repeat(steps().count()));
    for server in [Some(ApiServer::start().await?), None] {
        let (runtime, server) = (Route::runtime().await?, server.as_ref());
        let cripace = Route::cripace(&runtime, UNLIMITED, server.map(ApiServer::kubeconfig)).await?;
        let watch = if server.is_some() { "up" } else { "down" };
        print!("| The watch is {watch} |");
        for first in steps() {
            cripace.shows("the watch", |status| status["watch"] == watch).await;
            let pods = stream::iter(first..first + step).map(Ok);
            pods.try_for_each_concurrent(WIDTH, |number| lifecycle(&cripace, server, number)).await?;
            cripace.shows("every pod to be gone", |status| status["pods"][0].is_null()).await;
            print!(" {:.1} MiB |", cripace.memory()?.resident);
        }
        println!();
    }
    Ok(())
}

pub async fn storm() -> Result<()> {
    let (runtime, server) = (Route::runtime().await?, ApiServer::start().await?);
    let cripace = Route::cripace(&runtime, STORM_SETTINGS, Some(server.kubeconfig())).await?;
    cripace.shows("the watch", |status| status["watch"] == "up").await;
    // One pod first, so that the code that a start runs through is resident in both readings.
    lifecycle(&cripace, Some(&server), STORM_PODS).await?;
    sleep(Duration::from_secs(2)).await;
    let Memory { resident: idle, heap: idle_heap, .. } = cripace.memory()?;
    println!(
        "| Storm of {} pods | Idle before | Peak | A minute after | Growth | Of that, heap |\n|---|---|---|---|---|---|",
        STORM_PODS
    );
    for round in 1..=2 {
        let pods = stream::iter(round * 2 * STORM_PODS..(round * 2 + 1) * STORM_PODS).map(Ok);
        pods.try_for_each_concurrent(None, |number| lifecycle(&cripace, Some(&server), number)).await?;
        sleep(AFTERMATH).await;
        let Memory { resident, heap, peak } = cripace.memory()?;
        let figures = [idle, peak, resident, resident - idle, heap - idle_heap].map(|it| format!("{it:.1} MiB"));
        println!("| {round} | {} |", figures.join(" | "));
    }
    Ok(())
}
