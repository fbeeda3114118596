//! What an operator sees of a storm.

use crate::support::{client::*, node::*, pod::Pod};

#[tokio::test]
async fn status_and_metrics_say_who_waits_and_for_what() {
    let (node, kubelet) = Node::start(ONE_SLOT).await;
    kubelet.occupy_slot().await;
    let _held = kubelet.call(CREATE, Pod::new("cart").create("app"));
    node.holds(1, "slots").await;

    let text = node.ask(&["status"]).await;
    assert!(text.contains("1, waiting for other pods to finish starting") && text.contains("1 of 1 taken"), "{text}");
    let row: Vec<&str> = text.lines().last().unwrap().split_whitespace().collect();
    assert_eq!([row[0], row[1], row[4]], ["shop/cart", "waiting", "slots"]);
    for series in ["held_calls", r#"pods{stage="waiting"}"#, r#"binding_limit{limit="slots"}"#, "runtime_up"] {
        assert_eq!(node.metric(series).await, 1.0, "{series}");
    }
    assert!(node.metric("oldest_wait_seconds").await > 0.0);
    assert!(!node.get("/metrics").await.1.contains("cart"));
}

#[tokio::test]
async fn the_port_serves_health_and_nothing_that_names_a_pod() {
    let (node, _) = Node::start("").await;
    for path in ["/healthz", "/readyz?verbose"] {
        assert_eq!(node.get(path).await, (200, "ok\n".to_owned()));
    }
    assert_eq!(node.get("/status").await.0, 404);
}

#[tokio::test]
async fn status_without_a_daemon_says_where_it_looked() {
    let node = Node::new("");
    let error = output(&mut cripace(&["status", "--listen", &node.listen])).await.unwrap_err();
    assert!(error.contains(&format!("cannot reach the daemon at {}.ctl", node.listen)), "{error}");
}

#[tokio::test]
async fn calls_are_counted_by_method_under_a_bounded_number_of_names() {
    let (node, kubelet) = Node::start("").await;
    kubelet.round_trip().await;
    kubelet.call(SANDBOX, frame(b"no protobuf")).succeeds().await;
    for number in 0..100 {
        kubelet.call(&format!("/runtime.v1.RuntimeService/New{number}"), frame(b"")).succeeds().await;
    }
    for (series, count) in [
        (r#"calls_total{method="New0"}"#, 1.0),
        (r#"call_seconds_count{method="RunPodSandbox"}"#, 1.0),
        (r#"unpaced_calls_total{reason="unreadable"}"#, 1.0),
        (r#"calls_total{method="other"}"#, 41.0),
    ] {
        assert_eq!(node.metric(series).await, count, "{series}");
    }
}

#[tokio::test]
async fn what_has_no_source_is_unknown_and_not_zero() {
    let (node, kubelet) = Node::start("mode = 'observe'").await;
    for name in ["a", "b", "c", "d", "e"] {
        kubelet.launch(&Pod::new(name)).await;
    }
    let without_memory = async || node.status().await["pressure"].get("memory").is_none().then_some(());
    crate::support::until("a sample", without_memory).await;
    let (text, (_, metrics)) = (node.ask(&["status"]).await, node.get("/metrics").await);
    assert!(text.contains("memory unknown") && text.contains("an unknown number of starts killed by probes"), "{text}");
    assert!(!metrics.contains("probe_kills") && !metrics.contains(r#"signal="memory""#), "{metrics}");
}
