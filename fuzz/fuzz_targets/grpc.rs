//! gRPC framing, the decoding of paced requests, workload names, annotations, and `grpc-timeout`.

#![no_main]

use std::{collections::HashMap, time::Duration};

use cripace_core::{
    annotations,
    pacer::{Pacer, Settings},
    workload,
};
use cripace_node::cri::{api, decode, timeout};
use libfuzzer_sys::fuzz_target;
use prost::Message;

fn frame(payload: &[u8]) -> Vec<u8> {
    [&[0], &(payload.len() as u32).to_be_bytes()[..], payload].concat()
}

/// A body is read only if it is exactly one plain message.
fn message<T: Message + Default + PartialEq + std::fmt::Debug>(data: &[u8]) -> Option<T> {
    if decode::message::<T>(data).is_some() {
        assert_eq!(frame(&data[5..]), data);
    }
    let body = frame(data);
    let message: T = decode::message(&body)?;
    assert_eq!(decode::message(&frame(&message.encode_to_vec())).as_ref(), Some(&message));
    let (longer, compressed) = ([&body[..], &[0]].concat(), [&[1], &body[1..]].concat());
    for broken in [&body[..body.len() - 1], &longer, &compressed] {
        assert_eq!(decode::message::<T>(broken), None);
    }
    Some(message)
}

fn create(request: api::CreateContainerRequest) -> Option<()> {
    let container = decode::container(request.config?, &request.pod_sandbox_id);
    assert!(container.cpu_limit.is_none_or(|cores| cores > 0.0 && cores.is_finite()));
    let pod = decode::pod(request.sandbox_config?)?;
    assert!(!pod.uid.is_empty() && pod.workload.starts_with(&format!("{}/", pod.namespace)));
    cripace_fuzz::starts_alone(Pacer::new(Settings::default(), 4.0), pod, container, None);
    Some(())
}

/// A workload's name is the start of its pod's, and the same for a Deployment's pod as for its ReplicaSet.
fn names(text: &str) {
    let (name, hash) = text.split_once(' ').unwrap_or((text, "6d4b75cb6d"));
    for label in ["pod-template-hash", "statefulset.kubernetes.io/pod-name", "app"] {
        assert!(name.starts_with(&workload::of_pod(name, &HashMap::from([(label.to_owned(), hash.to_owned())]))));
    }
    for kind in ["ReplicaSet", "Job", "StatefulSet", "Other"] {
        assert!(name.starts_with(workload::of_owner(kind, name, Some(hash))));
    }
    if !hash.is_empty() && !hash.contains('-') {
        let labels = HashMap::from([("pod-template-hash".to_owned(), hash.to_owned())]);
        assert_eq!(workload::of_pod(&format!("{name}-{hash}-x7k2p"), &labels), name);
        assert_eq!(workload::of_owner("ReplicaSet", &format!("{name}-{hash}"), Some(hash)), name);
    }
}

/// What is left of a deadline is never rounded up, and loses no more than its eighth digit.
fn deadline(left: Duration) {
    let written = timeout::parse(&timeout::format(left)).expect("what is written can be read");
    assert!(written <= left && left - written <= left / 100_000, "{left:?} became {written:?}");
}

fuzz_target!(|data: &[u8]| {
    message(data).and_then(create);
    message::<api::RunPodSandboxRequest>(data).and_then(|request| decode::pod(request.config?));
    message::<api::StartContainerRequest>(data);
    message::<api::PullImageRequest>(data);
    if let Ok(text) = str::from_utf8(data) {
        names(text);
        let value = text.to_owned();
        assert!(annotations::read(|_| Some(&value)).weight.is_none_or(|cores| cores >= 0.0 && cores.is_finite()));
        if let Some(allowed) = timeout::parse(text) {
            assert!((2..=9).contains(&text.len()) && text.is_ascii());
            assert_eq!(timeout::parse(&timeout::format(allowed)), Some(allowed));
        }
    }
    if let Some(nanos) = data.first_chunk() {
        deadline(Duration::from_nanos(u64::from_le_bytes(*nanos)));
    }
});
