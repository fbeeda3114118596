//! What cripace costs, beside the direct socket and HAProxy. It needs no root. See docs/benchmarks.md.
//!
//! Run it with `cargo bench --profile dist --bench cost`, which builds the program as the packages do.

mod api_server;
mod idle;
mod kubelet;
mod latency;
mod memory;
mod pod;
mod relay;
mod runtime;
#[allow(dead_code, reason = "the daemon's tests use other parts of it")]
#[path = "../../tests/support/mod.rs"]
mod support;

use std::path::PathBuf;

use anyhow::Result;
use clap::{Parser, ValueEnum};

#[derive(Clone, Copy, ValueEnum)]
enum Part {
    /// Time added to a call that is not paced
    Latency,
    /// Memory while replies of 16 MiB pass
    Stream,
    /// Memory and CPU on a full node where nothing starts
    Idle,
    /// Memory as pods come and go
    Churn,
    /// Memory before, in and after a storm of 2,500 pods
    Storm,
}

#[derive(Parser)]
#[command(bin_name = "cargo bench --profile dist --bench cost --")]
struct Options {
    /// [default: all]
    parts: Vec<Part>,
    /// Times that latency is measured, each with new processes
    #[arg(long, default_value_t = 5, value_parser = clap::value_parser!(u16).range(1..))]
    rounds: u16,
    /// The length of each idle measurement
    #[arg(long, default_value_t = 60, value_parser = clap::value_parser!(u64).range(1..))]
    seconds: u64,
    /// The pods that come and go
    #[arg(long, default_value_t = 100_000)]
    pods: usize,
    /// Another build of cripace, to time beside this one. It may be given several times
    #[arg(long, value_name = "FILE")]
    also: Vec<PathBuf>,
    /// Be the scripted runtime, on this socket.
    #[arg(long, hide = true)]
    serve: Option<PathBuf>,
    /// `cargo bench` passes this.
    #[arg(long, hide = true)]
    bench: bool,
}

#[tokio::main(flavor = "current_thread")]
async fn main() -> Result<()> {
    let options = Options::parse();
    if let Some(socket) = &options.serve {
        return runtime::serve(socket).await;
    }
    for part in if options.parts.is_empty() { Part::value_variants() } else { &options.parts } {
        match part {
            Part::Latency => latency::report(options.rounds, &options.also).await?,
            Part::Stream => memory::stream().await?,
            Part::Idle => idle::report(options.seconds).await?,
            Part::Churn => memory::churn(options.pods).await?,
            Part::Storm => memory::storm().await?,
        }
        println!();
    }
    Ok(())
}
