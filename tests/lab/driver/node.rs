//! The node's programs and its load.

use std::{
    collections::HashMap,
    env,
    io::{Seek, Write},
    path::{Path, PathBuf},
    process::Command,
    thread,
    time::Duration,
};

use anyhow::{Context, Result, ensure};
use procfs::{CurrentSI, KernelStats, net::UnixState};
use serde_json::{Value, json};
use tempfile::TempDir;

use super::{secs, wait_for, within};

pub const ADDRESS: &str = "192.0.2.1";
pub const CONTAINERD: &str = "/run/containerd/containerd.sock";
/// The kubelet's default.
pub const REQUEST_TIMEOUT: Duration = secs(120);
/// An empty node's control plane uses less than this many cores.
const QUIET: f64 = 0.4;

/// Whether this process is inside the lab's namespaces.
pub fn is_here() -> bool {
    Path::new("/run/lab").exists() && nix::unistd::gethostname().is_ok_and(|name| name == "lab")
}

pub fn folder() -> Result<PathBuf> {
    Ok(Path::new(&env::var("LAB").context("LAB is not set")?).join("node"))
}

/// A folder on the disk that the pods use.
pub fn scratch() -> Result<TempDir> {
    Ok(TempDir::new_in(folder()?)?)
}

/// What a command printed, if it succeeded.
pub fn output(command: &mut Command) -> Result<String> {
    let output = command.output().with_context(|| format!("cannot run {command:?}"))?;
    ensure!(output.status.success(), "{command:?}: {}: {}", output.status, String::from_utf8_lossy(&output.stderr));
    Ok(String::from_utf8(output.stdout)?)
}

pub fn kubectl(arguments: &[&str]) -> Result<String> {
    kubectl_with_input(arguments, "")
}

pub fn kubectl_with_input(arguments: &[&str], input: &str) -> Result<String> {
    let mut file = tempfile::tempfile_in("/run/lab")?;
    file.write_all(input.as_bytes())?;
    file.rewind()?;
    output(Command::new("kubectl").args(["--cache-dir=/run/lab/kubectl"]).args(arguments).stdin(file))
}

pub fn create(manifests: &[Value]) -> Result<()> {
    let list = json!({"apiVersion": "v1", "kind": "List", "items": manifests});
    kubectl_with_input(&["create", "--validate=false", "--filename=-"], &list.to_string()).map(drop)
}

/// The archive of `lab.local/<name>:1`.
pub fn image_archive(name: &str) -> Result<PathBuf> {
    Ok(folder()?.with_file_name("images").join(format!("{name}.tar")))
}

/// For an image that is too large to import at every boot.
pub fn import_image(name: &str) -> Result<()> {
    output(Command::new("ctr").args(["-n", "k8s.io", "images", "import"]).arg(image_archive(name)?)).map(drop)
}

/// Restarts the kubelet unless it has these settings already.
pub fn point_kubelet(socket: &str, request_timeout: Duration) -> Result<()> {
    let script = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/lab/node.sh");
    output(Command::new(script).args(["start_kubelet", socket, &format!("{}s", request_timeout.as_secs())])).map(drop)
}

pub fn has_client(socket: &str) -> Result<bool> {
    let sockets = procfs::net::unix()?;
    Ok(sockets.iter().any(|it| it.state == UnixState::CONNECTED && it.path.as_deref() == Some(Path::new(socket))))
}

/// The process id of each sandbox and container that containerd runs, by its ID.
///
/// containerd lists 0 for a task whose shim does not answer, so this waits for every shim. One can be silent for 30 s:
/// see docs/failure-modes.md.
pub fn tasks() -> Result<HashMap<String, i32>> {
    let mut tasks = HashMap::new();
    wait_for("every shim to answer", secs(60), || {
        tasks = list_tasks()?;
        Ok(tasks.values().all(|pid| *pid > 0))
    })?;
    Ok(tasks)
}

fn list_tasks() -> Result<HashMap<String, i32>> {
    let table = output(Command::new("ctr").args(["-n", "k8s.io", "tasks", "list"]))?;
    let task = |line: &str| {
        let mut columns = line.split_whitespace();
        Some((columns.next()?.to_owned(), columns.next()?.parse().ok()?))
    };
    table.lines().skip(1).map(|line| task(line).with_context(|| format!("ctr printed {line:?}"))).collect()
}

pub fn cores() -> Result<usize> {
    Ok(thread::available_parallelism()?.get())
}

/// Seconds that the machine's cores have worked since it booted.
pub fn cpu_seconds() -> Result<f64> {
    let cpu = KernelStats::current()?.total;
    Ok((cpu.user_ms() + cpu.nice_ms() + cpu.system_ms()) as f64 / 1000.0)
}

/// The machine may have other work, so this gives up with a warning.
pub fn wait_until_quiet() -> Result<()> {
    let span = Duration::from_millis(500);
    let quiet = within(secs(10), || {
        let before = cpu_seconds()?;
        thread::sleep(span);
        Ok(cpu_seconds()? - before < QUIET * span.as_secs_f64())
    })?;
    if !quiet {
        eprintln!("warning: the machine is not quiet");
    }
    Ok(())
}
