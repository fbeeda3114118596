//! The `cripace` program. This crate owns the command line and the demo, and only wires the other crates together. It
//! makes no decision about pacing, and changes a node only through `cripace-install`.

#![cfg_attr(not(test), deny(clippy::unwrap_used, clippy::expect_used, clippy::panic))]

mod cli;
mod demo;

/// glibc's allocator keeps most of what a large storm took. This one gives it back.
#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

fn main() -> std::process::ExitCode {
    cli::main()
}
