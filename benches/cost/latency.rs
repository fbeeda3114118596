//! The time of calls that are not paced. The routes take turns call by call, so that drift cancels.

use std::{path::PathBuf, time::Instant};

use anyhow::{Result, ensure};
use futures_util::FutureExt;

use crate::{pod, relay::Route, runtime::HANG, support::client::frame};

const HELD: usize = 1000;
/// One sandbox goes, and no other for an hour.
const ONE_TOKEN: &str = "rate = '1/h'\nburst = 1";

/// The median and the 99th percentile, in microseconds.
type Figures = [f64; 2];

fn quantile(mut values: Vec<f64>, share: f64) -> f64 {
    values.sort_by(f64::total_cmp);
    values[((values.len() - 1) as f64 * share).round() as usize]
}

async fn time(routes: &[Route], method: &str, calls: usize) -> Result<Vec<Figures>> {
    let (mut times, mut random) = (vec![Vec::new(); routes.len()], 1_u64);
    let mut order: Vec<usize> = (0..routes.len()).collect();
    // The first tenth warms up.
    for call in 0..calls + calls / 10 {
        // A route's time depends on which ran before it, so the order is shuffled.
        for place in 1..order.len() {
            random = random.wrapping_mul(6_364_136_223_846_793_005).wrapping_add(1);
            order.swap(place, (random >> 33) as usize % (place + 1));
        }
        for route in &order {
            let began = Instant::now();
            routes[*route].kubelet.ask(method).await?;
            times[*route].extend((call >= calls / 10).then(|| began.elapsed().as_secs_f64() * 1e6));
        }
    }
    Ok(times.into_iter().map(|times| [quantile(times.clone(), 0.5), quantile(times, 0.99)]).collect())
}

/// The name of each route, and its figures in each of the three cases.
async fn round(others: &[PathBuf]) -> Result<(Vec<String>, [Vec<Figures>; 3])> {
    let mut routes = vec![Route::runtime().await?];
    routes.push(Route::haproxy(&routes[0]).await?);
    routes.push(Route::cripace(&routes[0], ONE_TOKEN, None).await?);
    for program in others {
        routes
            .push(Route::build_of_cripace(&program.display().to_string(), program, &routes[0], ONE_TOKEN, None).await?);
    }
    let (plain, pacing) = routes.split_at(2);
    let alone = time(&routes, "Version", 5000).await?;

    // The plain routes have as many calls open, on the same connection, in the runtime.
    let mut open = Vec::new();
    for route in pacing {
        route.kubelet.call("RunPodSandbox", pod::numbered(HELD).sandbox()).await?;
    }
    for number in 0..HELD {
        for route in plain {
            open.push(route.kubelet.send(HANG, frame(b"")).await?);
        }
        for route in pacing {
            open.push(route.kubelet.send("RunPodSandbox", pod::numbered(number).sandbox()).await?);
        }
    }
    for route in pacing {
        route.shows("the calls to be held", |status| status["held_calls"] == HELD).await;
    }
    let beside_held = time(&routes, "Version", 5000).await?;
    ensure!(open.iter_mut().all(|call| call.now_or_never().is_none()), "a held call was answered");

    for number in 0..pod::FULL_NODE {
        pod::launch(&routes[0].kubelet, &pod::numbered(number)).await?;
    }
    let list = time(&routes, "ListContainers", 500).await?;
    Ok((routes.iter().map(|route| route.name.clone()).collect(), [alone, beside_held, list]))
}

pub async fn report(count: u16, others: &[PathBuf]) -> Result<()> {
    let mut rounds = Vec::new();
    for _ in 0..count {
        rounds.push(round(others).await?);
    }
    println!(
        "| Call | Through | Median | p99 | Added at the median | Added at p99 | Against HAProxy's: median | p99 |"
    );
    println!("|---|---|---|---|---|---|---|---|");
    let cases = ["`Version`", "`Version`, with 1,000 calls held", "`ListContainers` of 250"];
    for (case, call) in cases.iter().enumerate() {
        for (route, name) in rounds[0].0.iter().enumerate() {
            let each = |figure: &dyn Fn(&[Figures]) -> f64| rounds.iter().map(|it| figure(&it.1[case])).collect();
            let whole = |at: usize| quantile(each(&|routes| routes[route][at]), 0.5);
            let added = |at: usize| quantile(each(&|routes| routes[route][at] - routes[0][at]), 0.5);
            let ratio = |at: usize| {
                let ratios: Vec<f64> =
                    each(&|routes| (routes[route][at] - routes[0][at]) / (routes[1][at] - routes[0][at]));
                let [middle, least, most] = [0.5, 0.0, 1.0].map(|share| quantile(ratios.clone(), share));
                format!("{middle:.2}× ({least:.2} to {most:.2})")
            };
            print!("| {} | {name} | {:.0} µs | {:.0} µs ", if route == 0 { call } else { "" }, whole(0), whole(1));
            match route {
                0 => println!("| | | | |"),
                1 => println!("| {:.0} µs | {:.0} µs | | |", added(0), added(1)),
                _ => println!("| {:.0} µs | {:.0} µs | {} | {} |", added(0), added(1), ratio(0), ratio(1)),
            }
        }
    }
    Ok(())
}
