//! Tells the pacer whether the runtime is there, and now and then what it is running.

use std::{convert::Infallible, pin::pin, time::Duration};

use cripace_core::pacer::Event;
use futures_util::future::maybe_done;
use tokio::time::{sleep, timeout};

use super::{Proxy, upstream::REDIAL};
use crate::cri::client;

/// Pods wait this long at most for the first census, which says how many are starting already.
const FIRST_CENSUS: Duration = Duration::from_millis(1500);
/// Between later ones, while the pacer follows any pod. It bounds what a missed event can cost.
const RECONCILE: Duration = Duration::from_secs(30);

pub async fn run(proxy: &Proxy) -> Infallible {
    let report = |problem: Option<String>| {
        if proxy.upstream.set_serving(problem.is_none()) {
            proxy.pacer.send(Event::RuntimeUp(problem.is_none()));
            let socket = proxy.upstream.socket();
            match problem {
                None => tracing::info!(?socket, "the runtime is up"),
                Some(problem) => tracing::warn!(?socket, problem, "the runtime is away"),
            }
        }
    };
    loop {
        let problem = match proxy.upstream.connection().await {
            Ok(_) if client::is_recovering(&mut proxy.client.clone()).await => "it is not serving yet".to_owned(),
            Ok(ended) => {
                follow(proxy, ended, || report(None)).await;
                "the connection ended".to_owned()
            }
            Err(error) => error.to_string(),
        };
        report(Some(problem));
        sleep(REDIAL).await;
    }
}

async fn follow(proxy: &Proxy, ended: impl Future<Output = ()>, serving: impl FnOnce()) {
    let reconcile = async {
        let mut first = pin!(maybe_done(count(proxy)));
        timeout(FIRST_CENSUS, &mut first).await.ok();
        serving();
        first.await;
        loop {
            sleep(RECONCILE).await;
            if proxy.pacer.ask(|pacer, _| pacer.follows_pods()).await == Some(true) {
                count(proxy).await;
            }
        }
    };
    tokio::select! {
        () = ended => {}
        () = reconcile => {}
    }
}

async fn count(proxy: &Proxy) {
    proxy.pacer.send(Event::Counting);
    if let Some(pods) = client::census(&mut proxy.client.clone()).await {
        proxy.pacer.send(Event::Counted(pods));
    }
}
