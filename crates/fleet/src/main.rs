//! `kubectl cripace` as a program of its own, for systems on which the daemon does not build.

use std::process::ExitCode;

use clap::Parser;
use cripace_fleet::{exit, plugin::Plugin};

fn main() -> ExitCode {
    exit::status(Plugin::parse().fleet.run())
}
