//! What the daemon makes of /proc and the cgroups.

use std::{fs, time::Duration};

use crate::support::{client::*, node::*, pod::Pod, until, within};

#[tokio::test]
async fn without_the_watch_a_pod_is_up_when_its_cpu_use_settles() {
    let (node, kubelet) = Node::start(ONE_SLOT).await;
    let mut micros = 0;
    node.kernel.usage("kubepods/poduid-cart", micros);
    kubelet.launch(&Pod::new("cart")).await;
    let next = kubelet.call(CREATE, Pod::new("next").create("app"));
    let burn = async || {
        micros += 200_000;
        node.kernel.usage("kubepods/poduid-cart", micros);
        let status = node.status().await;
        // Longer than a pod that does nothing keeps its slot.
        (status["pods"][0]["seconds"].as_f64() > Some(3.0)).then_some(status)
    };
    assert_eq!(stages(&until("the pod to work", burn).await), ["cart starting", "next waiting"]);
    next.succeeds().await;
    assert_eq!(node.metric(r#"settled_pods_total{outcome="quiet"}"#).await, 1.0);
    assert!(node.ask(&["weights"]).await.contains("shop/cart"));
}

#[tokio::test]
async fn pressure_lowers_the_rate_unless_it_is_not_adaptive() {
    let (adaptive, _) = Node::start("[pacing]\nrate = '8/s'").await;
    let (fixed, _) = Node::start("[pacing]\nrate = '8/s'\nadaptive = false").await;
    let mut micros = 0;
    let stall = async || {
        micros += 1_000_000;
        [&adaptive, &fixed].iter().for_each(|node| node.kernel.stall("io", micros));
        let (lowered, control) = (adaptive.status().await, fixed.status().await);
        let felt = lowered["rate"].as_f64() < Some(4.0) && control["pressure"]["disk"].as_f64() > Some(2.0);
        felt.then_some((lowered, control))
    };
    let (lowered, control) = until("the rate to fall", stall).await;
    assert_eq!((lowered["max_rate"].as_f64(), control["rate"].as_f64()), (Some(8.0), Some(8.0)));
}

#[tokio::test]
async fn a_pod_is_measured_although_every_sample_is_slow() {
    let (node, kubelet) = Node::start("[pacing]\nannotation_namespaces = ['shop']").await;
    node.kernel.usage("kubepods/poduid-first", 0);
    kubelet.launch(&Pod::new("first")).await;
    // Each read of this pipe takes 300 ms.
    let pipe = node.kernel.0.proc.join("stat");
    fs::remove_file(&pipe).unwrap();
    nix::unistd::mkfifo(&pipe, nix::sys::stat::Mode::S_IRWXU).unwrap();
    let (was_read, reads) = tokio::sync::watch::channel(());
    std::thread::spawn(move || {
        while let Ok(writer) = fs::File::options().write(true).open(&pipe) {
            std::thread::sleep(Duration::from_millis(300));
            drop(writer);
            was_read.send_replace(());
            // The reader must see the end before the pipe has a writer again.
            std::thread::sleep(Duration::from_millis(20));
        }
    });
    within("a slow sample", reads.clone().changed()).await.unwrap();
    let mut pod = Pod::new("second");
    pod.0.annotations.insert("cripace/weight".to_owned(), "0.1".to_owned());
    kubelet.launch(&pod).await;
    let mut micros = 0;
    until("its use to be seen", async || {
        micros += 10_000_000;
        node.kernel.usage("kubepods/poduid-second", micros);
        let status = node.status().await;
        let second = status["pods"].as_array()?.iter().find(|pod| pod["name"] == "second")?;
        (second["weight"].as_f64()? > 1.0).then_some(())
    })
    .await;
}
