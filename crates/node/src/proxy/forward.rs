//! Relays one call: headers, body, trailers and resets, each way, as they come.

use std::{
    future::{pending, poll_fn},
    time::Instant,
};

use bytes::{Bytes, BytesMut};
use h2::{Reason, RecvStream, SendStream, server::SendResponse};
use http::{HeaderMap, Request, Response};
use tokio::time::sleep;
use tonic::Status;

use super::{
    deadline::{Deadline, ROUNDING},
    upstream::Upstream,
};
use crate::cri::{MAX_MESSAGE, timeout};

/// The longest message and its five-byte prefix. A longer one is not read.
const MAX_BODY: usize = MAX_MESSAGE + 5;
/// The replies that cripace reads hold one ID.
const MAX_TAPPED: usize = 4096;

/// A call from the kubelet that has not been answered.
pub struct Call {
    pub deadline: Deadline,
    head: Request<()>,
    /// The start of the body, if it has been read ahead, and the rest of it.
    read: Bytes,
    rest: RecvStream,
    reply: SendResponse<Bytes>,
}

type Tap<'a> = &'a mut (dyn FnMut(&[u8]) + Send);

/// Which side of a relay failed.
enum Broken {
    Source(h2::Error),
    Sink,
}

impl Call {
    pub fn new(request: Request<RecvStream>, reply: SendResponse<Bytes>, deadline: Deadline) -> Self {
        let (head, rest) = request.into_parts();
        Self { deadline, head: Request::from_parts(head, ()), read: Bytes::new(), rest, reply }
    }

    pub fn path(&self) -> &str {
        self.head.uri().path()
    }

    /// Tells the runtime how much time it has from now.
    pub fn shorten_timeout(&mut self) {
        if let Some(left) = self.deadline.for_runtime().and_then(|left| timeout::format(left).try_into().ok()) {
            self.head.headers_mut().insert(timeout::HEADER, left);
        }
    }

    /// Reads the body ahead, so that it takes up no flow-control window. `None` if the caller has gone.
    pub async fn read(&mut self) -> Option<Bytes> {
        let mut body = BytesMut::new();
        while body.len() <= MAX_BODY
            && let Some(chunk) = self.rest.data().await
        {
            let chunk = chunk.ok()?;
            self.rest.flow_control().release_capacity(chunk.len()).ok()?;
            body.extend_from_slice(&chunk);
        }
        self.read = body.freeze();
        Some(self.read.clone())
    }

    /// Completes when the caller cancels the call or its connection ends.
    pub async fn abandoned(&mut self) {
        poll_fn(|context| self.reply.poll_reset(context)).await.ok();
    }

    pub fn refuse(&mut self, message: String) {
        self.reply.send_response(Status::unavailable(message).into_http::<()>(), true).ok();
    }

    /// Says that the call was not served at all. gRPC then sends it again by itself, and the kubelet sees no error.
    pub fn decline(&mut self) {
        self.reply.send_reset(Reason::REFUSED_STREAM);
    }

    /// Whether the runtime answered with success; `None` if it did not answer. `tap` is given the reply's body
    /// before the caller can have seen the end of it.
    pub async fn forward(mut self, upstream: &Upstream, tap: Option<Tap<'_>>) -> Option<bool> {
        let away = |error: &dyn std::fmt::Display| {
            format!("cripace cannot reach the container runtime at {}: {error}", upstream.socket().display())
        };
        let limit = self.deadline.to_enforce().inspect(|_| self.shorten_timeout());
        let began = Instant::now();
        let late = || {
            Status::deadline_exceeded(format!(
                "the container runtime did not answer within {:?}",
                limit.unwrap_or_default()
            ))
        };
        // The runtime resets a call whose time is up. A caller whose own time was up too would have called that a timeout,
        // and the kubelet counts only a timeout as a probe's failure.
        let is_late = || limit.is_some_and(|limit| began.elapsed() + ROUNDING >= limit);
        let empty = self.read.is_empty() && self.rest.is_end_stream();
        let opened = upstream.sender().await.and_then(|mut sender| {
            sender.send_request(std::mem::take(&mut self.head), empty).map_err(std::io::Error::other)
        });
        let (response, mut request) = opened.map_err(|error| self.refuse(away(&error))).ok()?;

        let Self { read, mut rest, mut reply, .. } = self;
        let upload = async {
            // The runtime may answer without reading all of the request, so only the caller's failure ends the call.
            if empty || !matches!(relay(read, &mut rest, &mut request, &mut |_| ()).await, Err(Broken::Source(_))) {
                pending().await
            }
        };
        let download = async {
            let response = tokio::select! {
                biased;
                response = response => response,
                _ = poll_fn(|context| reply.poll_reset(context)) => return None,
                () = async { sleep(limit.unwrap_or_default()).await }, if limit.is_some() => {
                    reply.send_response(late().into_http::<()>(), true).ok();
                    return None;
                }
            };
            let failure = |error: &h2::Error| Status::unavailable(away(error)).into_http::<()>();
            let (head, mut body) = match response.map(Response::into_parts) {
                Ok(parts) => parts,
                Err(error) => {
                    match reset_reason(&error) {
                        Some(_) if is_late() => drop(reply.send_response(late().into_http::<()>(), true)),
                        Some(reason) => reply.send_reset(reason),
                        None => drop(reply.send_response(failure(&error), true)),
                    }
                    return None;
                }
            };
            let (ok, ended) = (is_ok(&head.headers), body.is_end_stream());
            let mut sink = reply.send_response(Response::from_parts(head, ()), ended).ok()?;
            if ended {
                return Some(ok);
            }
            let (mut tap, mut tapped) = (tap, Vec::new());
            let mut copy = |chunk: &[u8]| {
                if let Some(tap) = tap.as_mut().filter(|_| tapped.len() + chunk.len() <= MAX_TAPPED) {
                    tapped.extend_from_slice(chunk);
                    tap(&tapped);
                }
            };
            match relay(Bytes::new(), &mut body, &mut sink, &mut copy).await {
                Ok(ok) => return Some(ok),
                Err(Broken::Source(error)) => match reset_reason(&error) {
                    Some(_) if is_late() => drop(sink.send_trailers(late().into_http::<()>().into_parts().0.headers)),
                    Some(reason) => sink.send_reset(reason),
                    None => drop(sink.send_trailers(failure(&error).into_parts().0.headers)),
                },
                Err(Broken::Sink) => {}
            }
            None
        };
        // Whichever way this ends, dropping the runtime's stream cancels it if it is still open.
        tokio::select! {
            biased;
            () = upload => None,
            answered = download => answered,
        }
    }
}

/// The runtime's own reset of one stream, as opposed to the loss of the connection.
fn reset_reason(error: &h2::Error) -> Option<Reason> {
    error.reason().filter(|_| error.is_reset() && error.is_remote())
}

fn is_ok(headers: &HeaderMap) -> bool {
    headers.get("grpc-status").is_some_and(|status| status == "0")
}

/// Sends `chunk` and then the rest of `source`. The result says whether the trailers report success.
async fn relay(
    mut chunk: Bytes,
    source: &mut RecvStream,
    sink: &mut SendStream<Bytes>,
    copy: Tap<'_>,
) -> Result<bool, Broken> {
    let mut owed = 0;
    loop {
        let last = source.is_end_stream();
        send(sink, chunk, last).await.ok_or(Broken::Sink)?;
        // Only now may the source send more, so a slow reader slows the writer and nothing piles up here.
        source.flow_control().release_capacity(owed).map_err(Broken::Source)?;
        if last {
            return Ok(false);
        }
        let next = tokio::select! {
            biased;
            next = source.data() => next,
            _ = poll_fn(|context| sink.poll_reset(context)) => return Err(Broken::Sink),
        };
        let Some(next) = next else { break };
        chunk = next.map_err(Broken::Source)?;
        owed = chunk.len();
        copy(&chunk);
    }
    let trailers = source.trailers().await.map_err(Broken::Source)?;
    let ok = trailers.as_ref().is_some_and(is_ok);
    match trailers {
        Some(trailers) => sink.send_trailers(trailers),
        None => sink.send_data(Bytes::new(), true),
    }
    .map_or(Err(Broken::Sink), |()| Ok(ok))
}

/// Sends no empty frame unless it ends the stream: peers count those as abuse.
async fn send(sink: &mut SendStream<Bytes>, mut chunk: Bytes, last: bool) -> Option<()> {
    // Nothing can pile up behind the last chunk. A new stream has no capacity until its headers have gone, so
    // waiting for it would split every request over two writes.
    if last {
        return sink.send_data(chunk, true).ok();
    }
    while !chunk.is_empty() {
        sink.reserve_capacity(chunk.len());
        while sink.capacity() == 0 {
            poll_fn(|context| sink.poll_capacity(context)).await?.ok()?;
        }
        let part = chunk.split_to(sink.capacity().min(chunk.len()));
        sink.send_data(part, false).ok()?;
    }
    Some(())
}
