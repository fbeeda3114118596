//! What passes through the proxy arrives as it was sent.

use std::future::poll_fn;

use bytes::Bytes;
use cripace_node::cri::timeout;
use h2::Reason;
use http::Response;

use crate::support::{client::*, node::*, pod::Pod, within};

const LARGEST: usize = 16 << 20;

/// Its period is prime, so that a chunk that is lost or out of order shows.
fn pattern(length: usize) -> Vec<u8> {
    let mut bytes = (0..251).collect::<Vec<u8>>().repeat(length / 251 + 1);
    bytes.truncate(length);
    bytes
}

#[tokio::test]
async fn unknown_methods_and_fields_pass_byte_for_byte() {
    let (node, kubelet) = Node::start("").await;
    let pod = Pod::new("cart");
    let calls = [
        (UNKNOWN, frame(b"")),
        (SANDBOX, pod.sandbox()),
        (PULL, pod.pull()),
        (CREATE, pod.create("app")),
        (START, pod.start("app")),
        (STOP, pod.stop()),
    ];
    for (path, body) in calls {
        let request = with_field(&body, 999, b"\x00\xffnew");
        let reply = with_field(&with_field(&frame(b""), 1, pod.container_id("app").as_bytes()), 777, b"newer");
        let mut taken = node.runtime.take_over(path);
        let call = kubelet.call(path, request.clone());
        let mut incoming = taken.next().await;
        assert_eq!(drain(incoming.request.body_mut()).await.unwrap(), request, "{path}");
        incoming.answer(reply.clone());
        assert_eq!(call.succeeds().await, reply, "{path}");
    }
    for call in ["RunPodSandbox", "CreateContainer", "StartContainer"] {
        assert_eq!(node.metric(&format!(r#"releases_total{{call="{call}",reason="turn"}}"#)).await, 1.0);
    }
}

#[tokio::test]
async fn headers_trailers_and_status_details_pass_unchanged() {
    let (node, kubelet) = Node::start("").await;
    let sent = [("traceparent", "00-ab-cd-01"), ("x-twice", "1"), ("x-twice", "2"), ("x-key-bin", "AP8")];
    let head = headers(&[("content-type", "application/grpc+proto"), ("x-server", "1")]);
    let tail = headers(&[("grpc-status", "9"), ("grpc-message", "no%0Away"), ("grpc-status-details-bin", "CAkSAW4")]);
    for path in [UNKNOWN, SANDBOX] {
        let mut taken = node.runtime.take_over(path);
        for trailers_only in [false, true] {
            let call = kubelet.call_with(path, &sent, Pod::new("cart").sandbox());
            let mut incoming = taken.next().await;
            let usual = [("content-type", "application/grpc"), ("te", "trailers")];
            assert_eq!(*incoming.request.headers(), headers(&[&usual[..], &sent].concat()));
            assert_eq!(incoming.request.uri().to_string(), format!("http://localhost{path}"));

            let mut response = Response::new(());
            *response.headers_mut() = if trailers_only { tail.clone() } else { head.clone() };
            let mut stream = incoming.reply.send_response(response, trailers_only).unwrap();
            if !trailers_only {
                stream.send_trailers(tail.clone()).unwrap();
            }
            let Reply { headers, body, trailers } = call.reply().await.unwrap();
            let expected = if trailers_only { (tail.clone(), None) } else { (head.clone(), Some(tail.clone())) };
            assert_eq!((headers, trailers), expected);
            assert!(body.is_empty());
        }
    }
}

#[tokio::test]
async fn a_trailers_only_reply_stays_one_frame() {
    let (node, kubelet) = Node::start("").await;
    node.runtime.set_recovering(true);
    let response = within("a reply", kubelet.call(UNKNOWN, frame(b"")).response).await.unwrap();
    assert_eq!(response.headers()["grpc-status"], "2");
    assert!(response.body().is_end_stream());
}

#[tokio::test]
async fn streams_flow_both_ways_a_message_at_a_time() {
    let (node, kubelet) = Node::start("").await;
    let mut taken = node.runtime.take_over(UNKNOWN);
    let Call { response, mut request } = kubelet.open(UNKNOWN, &[]);
    let mut incoming = taken.next().await;
    let mut replies = incoming.begin();
    let mut received = within("headers", response).await.unwrap().into_body();
    for number in 0..5 {
        request.send_data(frame(&[number]), false).unwrap();
        assert_eq!(within("a request", incoming.request.body_mut().data()).await.unwrap().unwrap(), frame(&[number]));
        replies.send_data(frame(&[number, 1]), false).unwrap();
        assert_eq!(within("a reply", received.data()).await.unwrap().unwrap(), frame(&[number, 1]));
    }
    request.send_data(Bytes::new(), true).unwrap();
    assert!(within("the request's end", drain(incoming.request.body_mut())).await.unwrap().is_empty());
    replies.send_trailers(headers(&[("grpc-status", "0")])).unwrap();
    assert_eq!(within("trailers", received.trailers()).await.unwrap().unwrap()["grpc-status"], "0");
}

#[tokio::test]
async fn a_long_stream_of_tiny_messages_to_a_slow_reader_stalls_no_other_call() {
    const EVENTS: &str = "/runtime.v1.RuntimeService/GetContainerEvents";
    let (node, kubelet) = Node::start("").await;
    let mut taken = node.runtime.take_over(EVENTS);
    let call = kubelet.call(EVENTS, frame(b""));
    let mut incoming = taken.next().await;
    let mut stream = incoming.begin();
    // More than the windows of the proxy and the reader hold, so that the writer is blocked.
    let events: Vec<Bytes> = (0..30_000).map(|number| frame(format!("{number:040}").as_bytes())).collect();
    events.iter().for_each(|event| stream.send_data(event.clone(), false).unwrap());
    stream.send_trailers(headers(&[("grpc-status", "0")])).unwrap();
    // The runtime's streams take turns by the frame, so a reply in as many frames ends after the windows are full.
    let mut others = node.runtime.take_over(UNKNOWN);
    let other = kubelet.call(UNKNOWN, frame(b""));
    let mut incoming = others.next().await;
    let mut stream = incoming.begin();
    events.iter().for_each(|event| stream.send_data(event.clone(), false).unwrap());
    stream.send_trailers(headers(&[("grpc-status", "0")])).unwrap();
    assert!(other.succeeds().await == events.concat());
    kubelet.launch(&Pod::new("cart")).await;
    assert!(call.succeeds().await == events.concat());
}

#[tokio::test]
async fn messages_of_16_mib_pass_each_way_paced_or_not() {
    let (node, kubelet) = Node::start("").await;
    let sandbox = Pod::new("cart").sandbox();
    // The field's tag and length take six bytes, and the prefix of five is not part of the message.
    let largest = with_field(&sandbox, 999, &pattern(LARGEST - sandbox.len() - 1));
    assert_eq!(largest.len(), LARGEST + 5);
    let too_large = with_field(&sandbox, 999, &pattern(LARGEST + (2 << 20)));
    for (path, body) in [(UNKNOWN, &largest), (SANDBOX, &largest), (SANDBOX, &too_large)] {
        assert!(kubelet.call(path, body.clone()).succeeds().await == body, "{path}");
    }
    assert_eq!(node.metric(r#"hold_seconds_count{call="RunPodSandbox"}"#).await, 1.0);
}

#[tokio::test]
async fn a_paced_request_that_cannot_be_decoded_is_left_to_the_runtime() {
    let (node, kubelet) = Node::start(ONE_TOKEN).await;
    kubelet.call(SANDBOX, Pod::new("first").sandbox()).succeeds().await;
    let good = Pod::new("cart").sandbox();
    let compressed = [&[1], &good[1..]].concat().into();
    let twice = good.repeat(2).into();
    let bodies = [compressed, twice, good.slice(..20), good.slice(..3), frame(b"\xff\xff"), frame(b""), Bytes::new()];
    for path in [SANDBOX, CREATE, START, STOP, PULL] {
        for body in &bodies {
            assert_eq!(kubelet.call(path, body.clone()).succeeds().await, body, "{path}");
            assert_eq!(node.runtime.bodies(path).last(), Some(body));
        }
    }
}

#[tokio::test]
async fn the_kubelet_cancels_a_call_in_the_runtime_by_a_reset_or_by_hanging_up() {
    let (node, _) = Node::start("").await;
    for path in [UNKNOWN, SANDBOX] {
        let mut taken = node.runtime.take_over(path);
        for (hang_up, begun) in [(false, false), (false, true), (true, false), (true, true)] {
            let kubelet = node.connect().await;
            let mut call = kubelet.call(path, Pod::new("cart").sandbox());
            let mut incoming = taken.next().await;
            let mut stream = begun.then(|| incoming.begin());
            if begun {
                within("headers", &mut call.response).await.unwrap();
            }
            if hang_up {
                drop(kubelet)
            } else {
                call.request.send_reset(Reason::CANCEL)
            }
            let reason = match &mut stream {
                Some(stream) => within("a reset", poll_fn(|context| stream.poll_reset(context))).await.unwrap(),
                None => incoming.reset().await,
            };
            assert_eq!(reason, Reason::CANCEL);
        }
    }
    node.shows("in_flight", 0).await;
}

#[tokio::test]
async fn a_reset_by_the_runtime_reaches_the_kubelet_with_its_reason() {
    let (node, kubelet) = Node::start("").await;
    let mut taken = node.runtime.take_over(UNKNOWN);
    let call = kubelet.call(UNKNOWN, frame(b""));
    taken.next().await.reply.send_reset(Reason::REFUSED_STREAM);
    assert_eq!(call.reply().await.err().unwrap().reason(), Some(Reason::REFUSED_STREAM));

    let call = kubelet.call(UNKNOWN, frame(b""));
    let mut incoming = taken.next().await;
    let mut stream = incoming.begin();
    let mut body = within("headers", call.response).await.unwrap().into_body();
    stream.send_data(frame(b"half"), false).unwrap();
    stream.send_reset(Reason::INTERNAL_ERROR);
    assert_eq!(within("a reset", drain(&mut body)).await.unwrap_err().reason(), Some(Reason::INTERNAL_ERROR));
}

#[tokio::test]
async fn the_runtime_is_given_what_is_left_of_a_deadline() {
    let (node, kubelet) = Node::start(ONE_SLOT).await;
    let occupant = kubelet.occupy_slot().await;
    let deadline = [(timeout::HEADER, "2M")];
    let call = kubelet.call_with(CREATE, &deadline, Pod::new("cart").create("app"));
    let waited = |status: &serde_json::Value| status["pods"][1]["seconds"].as_f64() > Some(0.3);
    node.status_when("the pod to have waited", waited).await;
    kubelet.stop(&occupant).await;
    call.succeeds().await;
    kubelet.call_with(UNKNOWN, &deadline, frame(b"")).succeeds().await;

    let creates = node.runtime.seen(CREATE);
    let left = timeout::parse(creates[1].headers[timeout::HEADER].to_str().unwrap()).unwrap();
    assert!((30.0..119.7).contains(&left.as_secs_f64()), "{left:?}");
    assert!(!creates[0].headers.contains_key(timeout::HEADER));
    assert_eq!(node.runtime.seen(UNKNOWN)[0].headers[timeout::HEADER], "2M");
}
