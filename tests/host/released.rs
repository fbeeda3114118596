//! Nodes on which release 0.1.0 wrote cripace's endpoint into the kubelet's own files.

use std::{
    fs::{self, Permissions},
    os::unix::fs::{PermissionsExt, symlink},
};

use serde_json::{Value, json};

use crate::machine::*;

const EXTRA: &str = "/etc/default/kubelet";
const RECORD: &str = "/var/lib/cripace/install.json";

fn replaced(file: &str) -> Value {
    json!({"file": file, "replaced": DIRECT})
}

/// Leaves the node as that release did: the service, one file with the text `after`, its record, and no drop-in.
async fn install_as_released(node: &Machine, edit: &Value, after: &str) {
    node.run("install").await.unwrap_or_else(|error| panic!("{after:?}: {error}"));
    fs::remove_dir_all(node.path(DROP_IN).parent().unwrap()).unwrap();
    for file in ["/run/cripace/kubelet.env", "/run/systemd/system/kubelet.service.d/zz-cripace-command.conf"] {
        fs::remove_file(node.path(file)).ok();
    }
    node.systemctl("daemon-reload").await;
    node.write(edit["file"].as_str().unwrap(), after);
    let record =
        json!({"version": 1, "runtime": "/run/containerd/containerd.sock", "edits": [edit], "switching": false});
    node.write(RECORD, &record.to_string());
    node.restart_kubelet().await;
    assert_eq!(node.working().unwrap(), OURS, "{after:?}");
}

async fn round_trip(node: Machine, edit: Value, after: &str) {
    let before = node.disk();
    install_as_released(&node, &edit, after).await;
    node.run("uninstall").await.unwrap_or_else(|error| panic!("{after:?}: {error}"));
    assert_eq!(node.disk(), before, "{after:?}");
}

/// `@` stands for the endpoint that counts, and `%` for a mention of the runtime that must stay.
fn spell(pattern: &str, endpoint: &str) -> String {
    pattern.replace('@', endpoint).replace('%', DIRECT)
}

#[tokio::test]
async fn a_flag_is_put_back_byte_for_byte() {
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
        round_trip(node, replaced(FLAGS), &spell(pattern, OURS)).await;
    }
}

#[tokio::test]
async fn a_key_is_put_back_byte_for_byte() {
    for pattern in [
        "kind: K\ncontainerRuntimeEndpoint: @\n",
        "\u{feff}containerRuntimeEndpoint: \"@\"\r\nkind: K\r\n",
        "---\n# containerRuntimeEndpoint: %\n'containerRuntimeEndpoint' :  '@'  # was %\n...\n",
        "other:\n  containerRuntimeEndpoint: %\ncontainerRuntimeEndpoint:\n  @",
        "{\n\t\"kind\": \"K\",\n\t\"containerRuntimeEndpoint\": \"@\"\n}",
        "{kind: K, containerRuntimeEndpoint: @}\n",
    ] {
        let node = Machine::plain(&format!("--config={CONFIG}"), &[(CONFIG, &spell(pattern, DIRECT))]).await;
        round_trip(node, replaced(CONFIG), &spell(pattern, OURS)).await;
    }
}

#[tokio::test]
async fn a_key_that_was_added_is_taken_out() {
    for (before, added, after) in [
        ("kind: K\n", "containerRuntimeEndpoint: @\n", "kind: K\n+"),
        ("kind: K\r\nlogging: {a: 1}\r\n", "containerRuntimeEndpoint: @\r\n", "kind: K\r\nlogging: {a: 1}\r\n+"),
        ("kind: K", "\ncontainerRuntimeEndpoint: @", "kind: K+"),
        ("a: 1\nkind: K\n...\n", "containerRuntimeEndpoint: @\n", "a: 1\n+kind: K\n...\n"),
        ("{\"kind\": \"K\"}\n", "\"containerRuntimeEndpoint\": \"@\",", "{+\"kind\": \"K\"}\n"),
    ] {
        let (node, added) =
            (Machine::plain(&format!("--config={CONFIG}"), &[(CONFIG, before)]).await, spell(added, OURS));
        round_trip(node, json!({"file": CONFIG, "added": added}), &after.replace('+', &added)).await;
    }
    let empty = "containerRuntimeEndpoint: \"@\"\nkind: K\n";
    let node = Machine::plain(&format!("--config={CONFIG}"), &[(CONFIG, &spell(empty, ""))]).await;
    round_trip(node, json!({"file": CONFIG, "replaced": ""}), &spell(empty, OURS)).await;
}

#[tokio::test]
async fn only_the_place_that_overrode_the_others_is_put_back() {
    let (flag, key) = ("=--container-runtime-endpoint=@\n", "containerRuntimeEndpoint: @\n");
    let [kubeadm, extra] = ["KUBELET_KUBEADM_ARGS", "KUBELET_EXTRA_ARGS"].map(|name| format!("{name}{flag}"));
    let config = spell(key, DIRECT);
    let node =
        Machine::with(&[(CONFIG, &config), (FLAGS, &spell(&kubeadm, DIRECT)), (EXTRA, &spell(&extra, DIRECT))]).await;
    round_trip(node, replaced(EXTRA), &spell(&extra, OURS)).await;

    let files = [CONFIG, "/etc/kubelet.d/10.conf", "/etc/kubelet.d/20.conf", "/etc/kubelet.d/30.bak"];
    let node =
        Machine::plain(&format!("--config={CONFIG} --config-dir=/etc/kubelet.d"), &files.map(|it| (it, &*config)))
            .await;
    round_trip(node, replaced(files[2]), &spell(key, OURS)).await;
}

#[tokio::test]
async fn a_link_stays_a_link_and_a_file_keeps_its_mode() {
    let node = Machine::kubeadm().await;
    fs::rename(node.path(CONFIG), node.path("/etc/real.yaml")).unwrap();
    fs::set_permissions(node.path("/etc/real.yaml"), Permissions::from_mode(0o640)).unwrap();
    symlink("../../../etc/real.yaml", node.path(CONFIG)).unwrap();
    round_trip(node, replaced(CONFIG), &format!("{HEAD}containerRuntimeEndpoint: {OURS}\n")).await;
}

#[tokio::test]
async fn uninstall_keeps_the_edits_that_others_have_made() {
    let flags = "KUBELET_KUBEADM_ARGS=\"--container-runtime-endpoint=@\"\n";
    let node = Machine::with(&[(CONFIG, HEAD), (FLAGS, &spell(flags, DIRECT))]).await;
    install_as_released(&node, &replaced(FLAGS), &spell(flags, OURS)).await;
    let edited = "# tuned\nKUBELET_KUBEADM_ARGS=\"--max-pods=250 --container-runtime-endpoint=@ --v=4\"\n";
    node.write(FLAGS, &spell(edited, OURS));
    node.run("uninstall").await.unwrap();
    assert_eq!(node.read(FLAGS), spell(edited, DIRECT));

    let node = Machine::with(&[(CONFIG, HEAD)]).await;
    let added = spell("containerRuntimeEndpoint: @\n", OURS);
    install_as_released(&node, &json!({"file": CONFIG, "added": added}), &format!("{HEAD}{added}maxPods: 250\n")).await;
    node.run("uninstall").await.unwrap();
    assert_eq!(node.read(CONFIG), format!("{HEAD}maxPods: 250\n"));
}

#[tokio::test]
async fn uninstall_follows_an_endpoint_that_kubeadm_has_moved() {
    let flags = format!("KUBELET_KUBEADM_ARGS=\"--container-runtime-endpoint={DIRECT}\"\n");
    let node = Machine::with(&[(CONFIG, HEAD), (FLAGS, &flags)]).await;
    install_as_released(&node, &replaced(FLAGS), &flags.replace(DIRECT, OURS)).await;
    let key = "containerRuntimeEndpoint: \"@\"\n";
    node.write(FLAGS, "KUBELET_KUBEADM_ARGS=\"\"\n");
    [CONFIG, INSTANCE].iter().for_each(|file| node.write(file, &spell(key, OURS)));
    node.run("uninstall").await.unwrap();
    assert_eq!([CONFIG, INSTANCE].map(|file| node.read(file)), [spell(key, DIRECT), spell(key, DIRECT)]);
    assert_eq!(node.working().unwrap(), DIRECT);
}

#[tokio::test]
async fn an_upgrade_gives_the_files_back_with_no_kubelet_restart_even_after_an_interruption() {
    const OLD_DROP_IN: &str = "/etc/systemd/system/kubelet.service.d/90-cripace.conf";
    for step in 1.. {
        let node = Machine::kubeadm().await;
        let (before, config) = (node.disk(), node.read(CONFIG));
        install_as_released(&node, &replaced(CONFIG), &config.replace(DIRECT, OURS)).await;
        node.write(OLD_DROP_IN, "[Service]\n");
        let starts = node.starts().len();
        let was_interrupted = node.run(&format!("install --interrupt-at {step}")).await.is_err();
        if was_interrupted {
            node.run("install").await.unwrap();
        }
        assert_eq!((node.read(CONFIG), node.starts().len()), (config, starts), "step {step}");
        assert!(!node.path(OLD_DROP_IN).exists() && node.read(RECORD).contains(r#""edits":[]"#), "step {step}");

        node.restart_kubelet().await;
        assert_eq!(node.working().unwrap(), OURS, "step {step}");
        node.run("uninstall").await.unwrap();
        assert_eq!((node.working().unwrap(), node.disk()), (DIRECT.to_owned(), before), "step {step}");
        if !was_interrupted {
            return assert!(step > 4);
        }
    }
}

#[tokio::test]
async fn a_record_of_version_1_is_read() {
    let config = format!("{HEAD}containerRuntimeEndpoint: {OURS}\n");
    let node =
        Machine::with(&[(CONFIG, &config), (INSTANCE, &format!("containerRuntimeEndpoint: \"{OURS}\"\n"))]).await;
    node.write(RECORD, include_str!("fixtures/install-v1.json"));
    node.run("uninstall").await.unwrap();
    assert_eq!(node.read(CONFIG), HEAD);
    assert_eq!(node.read(INSTANCE), "containerRuntimeEndpoint: \"unix:///var/run/containerd/containerd.sock\"\n");
}
