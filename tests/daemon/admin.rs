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
