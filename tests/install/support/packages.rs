//! The cripace under test, packaged by the script that makes releases.

use std::{
    env, fs,
    io::Write,
    path::{Path, PathBuf},
    process::Command,
};

use anyhow::Result;

use super::in_repository;
use crate::driver::node;

pub fn binary() -> PathBuf {
    env::var_os("CRIPACE_BIN").unwrap_or(env!("CARGO_BIN_EXE_cripace").into()).into()
}

/// The same program as a different file, which is what makes an upgrade.
pub fn next_binary() -> Result<PathBuf> {
    let next = node::scratch()?.keep().join("cripace");
    fs::copy(binary(), &next)?;
    fs::File::options().append(true).open(&next)?.write_all(b"next")?;
    Ok(next)
}

/// A package of that `kind`. It goes when the cluster does.
pub fn build(kind: &str, binary: &Path) -> Result<PathBuf> {
    let mut script = Command::new(in_repository("packaging/build"));
    script.arg("--binary").arg(binary).arg("--out").arg(node::scratch()?.keep()).arg(kind);
    Ok(node::output(&mut script)?.trim().into())
}
