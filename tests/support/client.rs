//! The kubelet's side: gRPC as raw HTTP/2, so that tests see every byte.

use std::{
    path::Path,
    task::{Context, Poll, Waker},
};

use bytes::Bytes;
use h2::{
    RecvStream, SendStream,
    client::{ResponseFuture, SendRequest},
};
use http::{HeaderMap, Request};
use prost::Message;
use tokio::{net::UnixStream, task::JoinHandle};
use tonic::{Code, Status};

use super::{CONNECTION_WINDOW, within};

pub const SANDBOX: &str = "/runtime.v1.RuntimeService/RunPodSandbox";
pub const CREATE: &str = "/runtime.v1.RuntimeService/CreateContainer";
pub const START: &str = "/runtime.v1.RuntimeService/StartContainer";
pub const STOP: &str = "/runtime.v1.RuntimeService/StopPodSandbox";
pub const PULL: &str = "/runtime.v1.ImageService/PullImage";
pub const EXEC: &str = "/runtime.v1.RuntimeService/ExecSync";
/// A method that no version of CRI has.
pub const UNKNOWN: &str = "/runtime.v9.FutureService/Teleport";

/// `payload` as one gRPC message.
pub fn frame(payload: &[u8]) -> Bytes {
    [&[0], &u32::try_from(payload.len()).unwrap().to_be_bytes()[..], payload].concat().into()
}

pub fn framed(message: &impl Message) -> Bytes {
    frame(&message.encode_to_vec())
}

/// `body` with one more protobuf field, of bytes or a message.
pub fn with_field(body: &[u8], number: u32, value: &[u8]) -> Bytes {
    frame(&[&body[5..], &field(number, value)].concat())
}

pub fn field(number: u32, value: &[u8]) -> Vec<u8> {
    let mut bytes = Vec::new();
    prost::encoding::bytes::encode(number, &value.to_vec(), &mut bytes);
    bytes
}

pub fn headers(pairs: &[(&'static str, &str)]) -> HeaderMap {
    pairs.iter().map(|(name, value)| (name.parse().unwrap(), value.parse().unwrap())).collect()
}

/// The rest of a body.
pub async fn drain(stream: &mut RecvStream) -> Result<Bytes, h2::Error> {
    let mut body = Vec::new();
    while let Some(chunk) = stream.data().await.transpose()? {
        stream.flow_control().release_capacity(chunk.len())?;
        body.extend_from_slice(&chunk);
    }
    Ok(body.into())
}

/// One connection, which ends when this is dropped.
pub struct Client {
    sender: SendRequest<Bytes>,
    connection: JoinHandle<Result<(), h2::Error>>,
}

/// A call that has been sent. Dropping it cancels it.
pub struct Call {
    pub response: ResponseFuture,
    pub request: SendStream<Bytes>,
}

pub struct Reply {
    pub headers: HeaderMap,
    pub body: Bytes,
    pub trailers: Option<HeaderMap>,
}

impl Client {
    pub async fn connect(socket: &Path) -> Self {
        let stream = UnixStream::connect(socket).await.unwrap();
        let mut builder = h2::client::Builder::new();
        builder.initial_connection_window_size(CONNECTION_WINDOW).max_concurrent_reset_streams(usize::MAX);
        let (sender, connection) = builder.handshake(stream).await.unwrap();
        Self { sender, connection: tokio::spawn(connection) }
    }

    /// Sends the headers alone.
    pub fn open(&self, path: &str, extra: &[(&'static str, &str)]) -> Call {
        let mut head = Request::post(format!("http://localhost{path}")).body(()).unwrap();
        *head.headers_mut() = headers(&[&[("content-type", "application/grpc"), ("te", "trailers")], extra].concat());
        let (response, request) = self.sender.clone().send_request(head, false).unwrap();
        Call { response, request }
    }

    pub fn call_with(&self, path: &str, extra: &[(&'static str, &str)], body: Bytes) -> Call {
        let mut call = self.open(path, extra);
        call.request.send_data(body, true).unwrap();
        call
    }

    pub fn call(&self, path: &str, body: Bytes) -> Call {
        self.call_with(path, &[], body)
    }

    /// Whether the other side has sent GOAWAY, or has gone.
    pub fn is_sent_away(&self) -> bool {
        let mut context = Context::from_waker(Waker::noop());
        matches!(self.sender.clone().poll_ready(&mut context), Poll::Ready(Err(_)))
    }

    /// A call that is not paced goes there and back.
    pub async fn round_trip(&self) {
        assert_eq!(self.call(UNKNOWN, frame(b"ping")).succeeds().await, frame(b"ping"));
    }
}

impl Drop for Client {
    fn drop(&mut self) {
        self.connection.abort();
    }
}

impl Call {
    pub async fn reply(self) -> Result<Reply, h2::Error> {
        let read = async {
            let (head, mut stream) = self.response.await?.into_parts();
            Ok(Reply { headers: head.headers, body: drain(&mut stream).await?, trailers: stream.trailers().await? })
        };
        within("a reply", read).await
    }

    pub async fn succeeds(self) -> Bytes {
        let reply = self.reply().await.unwrap();
        assert_eq!(reply.status().code(), Code::Ok, "{}", reply.status());
        reply.body
    }

    /// Requires that it is sent back unserved, on which gRPC sends it again by itself.
    pub async fn gets_declined(self) {
        assert_eq!(self.reply().await.err().and_then(|error| error.reason()), Some(h2::Reason::REFUSED_STREAM));
    }

    pub async fn gets_unavailable(self, reason: &str) {
        let status = self.reply().await.unwrap().status();
        assert!(status.code() == Code::Unavailable && status.message().contains(reason), "{status}");
    }
}

impl Reply {
    pub fn status(&self) -> Status {
        Status::from_header_map(self.trailers.as_ref().unwrap_or(&self.headers)).expect("a grpc-status")
    }
}
