//! The kubelet's files as people and tools write them.

use std::{
    fs::{self, Permissions},
    os::unix::fs::{PermissionsExt, symlink},
};

use crate::machine::*;

const EXTRA: &str = "/etc/default/kubelet";

/// `after` is the file while cripace is installed.
async fn round_trip(node: Machine, file: &str, after: &str) {
    let before = node.disk();
    node.run("install").await.unwrap_or_else(|error| panic!("{after:?}: {error}"));
    assert_eq!(node.read(file), after);
    assert_eq!(node.working().unwrap(), OURS, "{after:?}");
    node.run("uninstall").await.unwrap_or_else(|error| panic!("{after:?}: {error}"));
    assert_eq!(node.disk(), before, "{after:?}");
}

/// `@` stands for the endpoint that counts, and `%` for a mention of the runtime that must stay.
fn spell(pattern: &str, endpoint: &str) -> String {
    pattern.replace('@', endpoint).replace('%', DIRECT)
}

#[tokio::test]
async fn only_the_flags_value_changes() {
    for pattern in [
        "KUBELET_KUBEADM_ARGS=\"--container-runtime-endpoint=@ --v=2\"\n",
        "KUBELET_KUBEADM_ARGS=\"--v=2 --container-runtime-endpoint=@\"\r\n",
        "KUBELET_KUBEADM_ARGS='--container-runtime-endpoint \"@\"'",
        "KUBELET_KUBEADM_ARGS=\"--container-runtime-endpoint=\\\"@\\\"\"\n",
        "KUBELET_KUBEADM_ARGS = --v=2 \\\n  --container_runtime_endpoint=@\n",
        "KUBELET_KUBEADM_ARGS=\"--v=2\n  --container-runtime-endpoint=% --container-runtime-endpoint=@\"\n",
        "\u{feff}# größer\r\nKUBELET_KUBEADM_ARGS=--container-runtime-endpoint=@\n#A=--container-runtime-endpoint=%\n",
    ] {
        let node = Machine::with(&[(CONFIG, HEAD), (FLAGS, &spell(pattern, DIRECT))]).await;
        round_trip(node, FLAGS, &spell(pattern, OURS)).await;
    }
}

#[tokio::test]
async fn only_the_keys_value_changes() {
    for pattern in [
        "kind: K\ncontainerRuntimeEndpoint: @\n",
        "\u{feff}containerRuntimeEndpoint: \"@\"\r\nkind: K\r\n",
        "---\n# containerRuntimeEndpoint: %\n'containerRuntimeEndpoint' :  '@'  # was %\n...\n",
        "other:\n  containerRuntimeEndpoint: %\ncontainerRuntimeEndpoint:\n  @",
        "{\n\t\"kind\": \"K\",\n\t\"containerRuntimeEndpoint\": \"@\"\n}",
        "{kind: K, containerRuntimeEndpoint: @}\n",
    ] {
        let node = Machine::plain(&format!("--config={CONFIG}"), &[(CONFIG, &spell(pattern, DIRECT))]).await;
        round_trip(node, CONFIG, &spell(pattern, OURS)).await;
    }
}

#[tokio::test]
async fn a_file_that_relies_on_the_default_gets_the_key() {
    for (before, after) in [
        ("kind: K\n", "kind: K\ncontainerRuntimeEndpoint: @\n"),
        ("kind: K\r\nlogging: {a: 1}\r\n", "kind: K\r\nlogging: {a: 1}\r\ncontainerRuntimeEndpoint: @\r\n"),
        ("kind: K", "kind: K\ncontainerRuntimeEndpoint: @"),
        ("a: 1\nkind: K\n...\n", "a: 1\ncontainerRuntimeEndpoint: @\nkind: K\n...\n"),
        ("{\"kind\": \"K\"}\n", "{\"containerRuntimeEndpoint\": \"@\",\"kind\": \"K\"}\n"),
        ("containerRuntimeEndpoint: \"\"\nkind: K\n", "containerRuntimeEndpoint: \"@\"\nkind: K\n"),
    ] {
        let node = Machine::plain(&format!("--config={CONFIG}"), &[(CONFIG, before)]).await;
        round_trip(node, CONFIG, &spell(after, OURS)).await;
    }
}

#[tokio::test]
async fn the_place_that_overrides_the_others_is_the_one_that_changes() {
    let (flag, key) = ("=--container-runtime-endpoint=@\n", "containerRuntimeEndpoint: @\n");
    let [kubeadm, extra] = ["KUBELET_KUBEADM_ARGS", "KUBELET_EXTRA_ARGS"].map(|name| format!("{name}{flag}"));
    let config = spell(key, DIRECT);
    let node =
        Machine::with(&[(CONFIG, &config), (FLAGS, &spell(&kubeadm, DIRECT)), (EXTRA, &spell(&extra, DIRECT))]).await;
    round_trip(node, EXTRA, &spell(&extra, OURS)).await;

    let files = [CONFIG, "/etc/kubelet.d/10.conf", "/etc/kubelet.d/20.conf", "/etc/kubelet.d/30.bak"];
    let node =
        Machine::plain(&format!("--config={CONFIG} --config-dir=/etc/kubelet.d"), &files.map(|it| (it, &*config)))
            .await;
    round_trip(node, files[2], &spell(key, OURS)).await;
}

#[tokio::test]
async fn a_variable_behind_a_byte_order_mark_does_not_count_as_with_systemd() {
    let flags = "\u{feff}KUBELET_KUBEADM_ARGS=--container-runtime-endpoint=/run/ignored.sock\n";
    let node = Machine::with(&[(CONFIG, HEAD), (FLAGS, flags)]).await;
    round_trip(node, CONFIG, &format!("{HEAD}containerRuntimeEndpoint: {OURS}\n")).await;
}

#[tokio::test]
async fn a_link_stays_a_link_and_a_file_keeps_its_mode() {
    let node = Machine::kubeadm().await;
    fs::rename(node.path(CONFIG), node.path("/etc/real.yaml")).unwrap();
    fs::set_permissions(node.path("/etc/real.yaml"), Permissions::from_mode(0o640)).unwrap();
    symlink("../../../etc/real.yaml", node.path(CONFIG)).unwrap();
    round_trip(node, "/etc/real.yaml", &format!("{HEAD}containerRuntimeEndpoint: {OURS}\n")).await;
}

#[tokio::test]
async fn a_file_that_cannot_be_understood_is_named_and_left_alone() {
    for (bytes, cause) in [
        (&b"\xff\xfek\0i\0"[..], "is not UTF-8 text"),
        (b"secret: [hunter2\nkind: K\n", "cannot parse"),
        (b"containerRuntimeEndpoint:\nkind: K\n", "cannot set the endpoint in"),
    ] {
        let node = Machine::with(&[(CONFIG, HEAD)]).await;
        fs::write(node.path(CONFIG), bytes).unwrap();
        let error = node.run("install").await.unwrap_err();
        assert!(error.contains(cause) && error.contains(CONFIG) && !error.contains("hunter2"), "{error}");
        assert_eq!(fs::read(node.path(CONFIG)).unwrap(), bytes);
        assert!(!node.path(BINARY).exists());
    }
}

#[tokio::test]
async fn uninstall_keeps_the_edits_that_others_have_made() {
    let flags = "KUBELET_KUBEADM_ARGS=\"--container-runtime-endpoint=@\"\n";
    let node = Machine::with(&[(CONFIG, HEAD), (FLAGS, &spell(flags, DIRECT))]).await;
    node.run("install").await.unwrap();
    let edited = "# tuned\nKUBELET_KUBEADM_ARGS=\"--max-pods=250 --container-runtime-endpoint=@ --v=4\"\n";
    node.write(FLAGS, &spell(edited, OURS));
    node.run("uninstall").await.unwrap();
    assert_eq!(node.read(FLAGS), spell(edited, DIRECT));

    let node = Machine::with(&[(CONFIG, HEAD)]).await;
    node.run("install").await.unwrap();
    node.write(CONFIG, &format!("{}maxPods: 250\n", node.read(CONFIG)));
    node.run("uninstall").await.unwrap();
    assert_eq!(node.read(CONFIG), format!("{HEAD}maxPods: 250\n"));
}

#[tokio::test]
async fn uninstall_follows_an_endpoint_that_kubeadm_has_moved() {
    let flags = format!("KUBELET_KUBEADM_ARGS=\"--container-runtime-endpoint={DIRECT}\"\n");
    let node = Machine::with(&[(CONFIG, HEAD), (FLAGS, &flags)]).await;
    node.run("install").await.unwrap();
    let key = "containerRuntimeEndpoint: \"@\"\n";
    node.write(FLAGS, "KUBELET_KUBEADM_ARGS=\"\"\n");
    [CONFIG, INSTANCE].iter().for_each(|file| node.write(file, &spell(key, OURS)));
    node.run("uninstall").await.unwrap();
    assert_eq!([CONFIG, INSTANCE].map(|file| node.read(file)), [spell(key, DIRECT), spell(key, DIRECT)]);
    assert_eq!(node.working().unwrap(), DIRECT);
}
