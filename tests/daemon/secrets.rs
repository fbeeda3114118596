//! What users put in pods and credentials does not leak into the log, or take it over.

use serde_json::json;

use crate::support::{api_server::ApiServer, client::*, kernel::write, node::*, pod::Pod};

const SECRET: &str = "hunter2";

#[tokio::test]
async fn environments_and_pull_credentials_are_never_shown() {
    let (mut node, kubelet) = Node::start(ONE_SLOT).await;
    let pod = Pod::new("cart");
    // ContainerConfig.envs, which merges into the config, and AuthConfig.password.
    let environment = field(6, &[field(1, b"PASSWORD"), field(2, SECRET.as_bytes())].concat());
    kubelet.call(PULL, with_field(&pod.pull(), 2, &field(2, SECRET.as_bytes()))).succeeds().await;
    kubelet.call(CREATE, with_field(&pod.create("app"), 2, &environment)).succeeds().await;
    kubelet.call(CREATE, frame(SECRET.as_bytes())).succeeds().await;
    let held = kubelet.call(CREATE, with_field(&Pod::new("held").create("app"), 2, &environment));
    let status = node.holds(1, "slots").await;
    kubelet.stop(&pod).await;
    held.succeeds().await;
    kubelet.stop(&Pod::new("held")).await;
    let shown = format!("{status}{}{}", node.get("/metrics").await.1, node.stop().await);
    assert!(shown.contains("shop/cart") && !shown.contains(SECRET), "{shown}");
}

#[tokio::test]
async fn a_broken_kubeconfig_is_not_quoted() {
    let mut node = Node::new("");
    write(&node.path("kubeconfig"), &format!("users:\n- name: kubelet\n  user: {SECRET}\n"));
    node.boot().await;
    node.logs("is not a readable kubeconfig").await;
    assert!(!node.stop().await.contains(SECRET));
}

#[tokio::test]
async fn what_a_failing_credential_plugin_printed_is_not_quoted() {
    let (mut node, server) = (Node::new(""), ApiServer::start().await);
    let arguments = ["-c", &format!("echo {SECRET}; exit 3")];
    let plugin = json!({"apiVersion": "client.authentication.k8s.io/v1", "command": "/bin/sh", "args": arguments});
    server.write_kubeconfig_for(&node.path("kubeconfig"), &json!({"exec": plugin}));
    node.boot().await;
    node.logs("the credential plugin /bin/sh failed").await;
    assert!(!node.stop().await.contains(SECRET));
}

#[tokio::test]
async fn a_name_with_newlines_and_escapes_stays_text() {
    const NAME: &str = "cart\nERROR forged\u{1b}[2J";
    const ESCAPED: &str = r"shop/cart\nERROR forged\u{1b}[2J";
    let (mut node, kubelet) = Node::start("").await;
    kubelet.call(CREATE, Pod::new(NAME).create("app")).succeeds().await;
    assert_eq!(node.status().await["pods"][0]["name"], NAME);
    let table = node.ask(&["status"]).await;
    kubelet.stop(&Pod::new(NAME)).await;
    for text in [table, node.stop().await] {
        assert!(text.contains(ESCAPED) && !text.contains('\u{1b}') && !text.contains("\nERROR"), "{text}");
    }
}
