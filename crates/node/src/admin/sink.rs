//! Where the daemon's log goes. A reader that has stopped holds up neither a call nor the exit.

use std::{sync::mpsc, thread, time::Duration};

use tracing::Level;
use tracing_appender::non_blocking::{NonBlockingBuilder, WorkerGuard};
use tracing_subscriber::{filter::Targets, prelude::*};

/// The name of each of cripace's crates begins with this, and so does the target of each line that they log.
pub const TARGET: &str = "cripace";
/// Lines that wait for a slow log before further ones are dropped.
const BUFFER: usize = 4096;
const FLUSH: Duration = Duration::from_millis(500);

/// Dropping it writes out the lines that wait.
pub struct Sink(Option<WorkerGuard>);

#[derive(Clone, Copy, clap::ValueEnum)]
pub enum Format {
    Text,
    Json,
}

pub fn open(format: Format) -> Sink {
    let (writer, guard) = NonBlockingBuilder::default().buffered_lines_limit(BUFFER).finish(std::io::stderr());
    // Libraries are kept out of the log, since they could print a request with its secrets.
    let ours = Targets::new().with_target(TARGET, Level::INFO);
    let lines = tracing_subscriber::fmt().with_writer(writer).with_target(false);
    match format {
        Format::Text => lines.finish().with(ours).init(),
        Format::Json => lines.json().flatten_event(true).finish().with(ours).init(),
    }
    std::panic::set_hook(Box::new(|panic| {
        tracing::error!(thread = thread::current().name(), problem = panic.to_string(), "a thread has panicked");
    }));
    Sink(Some(guard))
}

impl Drop for Sink {
    /// The guard complains on stdout if the buffer is full, and stdout is often the same blocked pipe.
    fn drop(&mut self) {
        let (guard, (done, flushed)) = (self.0.take(), mpsc::channel::<()>());
        thread::Builder::new().spawn(move || drop((guard, done))).ok();
        flushed.recv_timeout(FLUSH).ok();
    }
}
