//! The data path: HTTP/2 in from the kubelet and out to the runtime. `docs/architecture.md` says why it is raw.

mod deadline;
mod drain;
mod forward;
mod hold;
mod monitor;
mod owners;
mod upstream;
mod wire;

use std::{
    convert::Infallible,
    path::{Path, PathBuf},
    pin::pin,
    sync::Arc,
    time::{Duration, Instant},
};

use anyhow::Result;
use futures_util::FutureExt;
use tokio::{
    net::{UnixListener, UnixStream},
    sync::Semaphore,
    time::sleep,
};

pub use self::deadline::RaisedTimeout;
use self::{
    deadline::Deadline,
    drain::{Drain, OpenCall},
    forward::Call,
    owners::Owners,
    upstream::Upstream,
    wire::Wire,
};
use crate::{
    cri::{self, Method},
    driver::Handle,
    metrics::Metrics,
    socket,
    store::Stored,
};

/// What one stream may have in transit, which bounds the memory that a slow reader takes.
const STREAM_WINDOW: u32 = 1 << 20;
/// So large that streams that are not being read never stall the others.
const CONNECTION_WINDOW: u32 = 1 << 30;
/// How many calls the kubelet may cancel at once, as it does when it stops, before `h2` takes that for an attack.
const RESETS: usize = 1 << 16;
/// What the requests of held calls may take together: a thousand pods with a hundred times the usual environment.
const HELD_BYTES: usize = 128 << 20;
/// The kubelet runs a postStart hook as soon as its container has started. A starved one takes a while.
const HOOK_FOLLOWS: Duration = Duration::from_secs(1);

pub struct Proxy {
    upstream: Upstream,
    client: cri::client::Client,
    pacer: Handle,
    owners: Owners,
    held_bytes: Semaphore,
    drain: Drain,
    /// The file of the `RaisedTimeout`.
    raised: PathBuf,
    metrics: Metrics,
}

impl Proxy {
    pub fn new(listen: &Path, runtime: &Path, pacer: Handle, metrics: Metrics) -> Result<Arc<Self>> {
        Ok(Arc::new(Self {
            upstream: Upstream::new(runtime, listen),
            client: cri::client::client(runtime)?,
            pacer,
            owners: Owners::default(),
            held_bytes: Semaphore::new(HELD_BYTES),
            drain: Drain::default(),
            raised: RaisedTimeout::file(listen),
            metrics,
        }))
    }

    /// Serves for as long as it is polled.
    pub async fn serve(self: &Arc<Self>, listener: UnixListener) -> Infallible {
        let accept = async {
            loop {
                self.drain.until_accepting(true).await;
                tokio::select! {
                    biased;
                    () = self.drain.until_accepting(false) => {}
                    stream = socket::accept(&listener) => {
                        tokio::spawn(connection(self.clone(), stream, self.drain.connections.open_call()));
                    }
                }
            }
        };
        tokio::select! {
            never = accept => never,
            never = monitor::run(self) => never,
            never = self.pacer.supervise() => never,
        }
    }

    /// Completes if a call could get as far as the runtime's socket, whatever the state of the runtime.
    pub async fn check(&self) {
        self.upstream.sender().await.ok();
    }

    /// Sees begun starts through, once the pacer admits no more. `serve` must go on meanwhile.
    pub async fn drain(&self, succeeded: impl Future<Output = ()>) {
        self.drain.run(succeeded).await;
    }

    /// Counts `call` if a stop must wait for it. An exec is a hook if it has no deadline, since the kubelet gives every
    /// exec probe one.
    fn open_call(&self, method: Method, call: &Call) -> Option<OpenCall> {
        match method {
            Method::RunPodSandbox => Some(self.drain.preparing.open_call()),
            Method::CreateContainer | Method::StartContainer => Some(self.drain.vital.open_call()),
            Method::ExecSync => call.deadline.left().is_none().then(|| self.drain.vital.open_call()),
            Method::StopContainer | Method::StopPodSandbox | Method::PullImage | Method::CheckpointContainer => None,
        }
    }
}

async fn connection(proxy: Arc<Proxy>, stream: UnixStream, _open: OpenCall) -> Result<()> {
    let mut connection = h2::server::Builder::new()
        .initial_window_size(STREAM_WINDOW)
        .initial_connection_window_size(CONNECTION_WINDOW)
        .max_pending_accept_reset_streams(RESETS)
        .max_local_error_reset_streams(None)
        .handshake(Wire::new(stream)?)
        .await?;
    // The hook has written this before its kubelet connects.
    let raised = RaisedTimeout::load(&proxy.raised);
    let mut closing = pin!(proxy.drain.until_accepting(false).fuse());
    loop {
        tokio::select! {
            biased;
            // This comes first, so that the GOAWAY is sent ahead of the calls that are declined.
            () = &mut closing => connection.graceful_shutdown(),
            next = connection.accept() => {
                let Some((request, reply)) = next.transpose()? else { return Ok(()) };
                let method = Method::of(request.uri().path());
                let deadline = Deadline::of(request.headers(), method, raised);
                dispatch(proxy.clone(), method, Call::new(request, reply, deadline));
            }
        }
    }
}

fn dispatch(proxy: Arc<Proxy>, method: Option<Method>, call: Call) {
    let (arrived, latency) = (Instant::now(), proxy.metrics.call(call.path()));
    let ended = move || latency.observe(arrived.elapsed().as_secs_f64());
    let Some(method) = method else {
        return drop(tokio::spawn(async move {
            call.forward(&proxy.upstream, None).await;
            ended();
        }));
    };
    let open_call = proxy.open_call(method, &call);
    tokio::spawn(async move {
        // Boxed, so that its memory is free during the wait for a hook.
        let unserved = Box::pin(hold::inspect(&proxy, method, call)).await;
        ended();
        if method == Method::StartContainer {
            sleep(HOOK_FOLLOWS).await;
        }
        drop(open_call);
        if let Some(mut call) = unserved {
            // After the GOAWAY the kubelet sends it again on a new connection, which the successor accepts.
            proxy.drain.until_accepting(false).await;
            call.decline();
        }
    });
}
