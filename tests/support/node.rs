//! The real binary as a process, with every path that it uses in a temporary folder.

use std::{
    fs::{self, File},
    path::PathBuf,
    process::Stdio,
    time::Duration,
};

use nix::{
    sys::signal::{Signal, kill},
    unistd::Pid,
};
use serde_json::Value;
use tempfile::TempDir;
use tokio::{
    io::{AsyncReadExt, AsyncWriteExt},
    net::TcpStream,
    process::{Child, Command},
};

use super::{client::Client, kernel::Kernel, pod::Pod, runtime::Runtime, until, within};

/// One slot, and tokens and places in the runtime to spare.
pub const ONE_SLOT: &str = "[pacing]\nmax_starting = 1\nrate = '1000/s'\nmax_in_flight = 100";
/// One sandbox and one start, and no more for the length of a test.
pub const ONE_TOKEN: &str = "[pacing]\nmax_starting = 100\nrate = '1/h'\nburst = 1";

pub fn cripace(arguments: &[&str]) -> Command {
    let mut command = Command::new(env!("CARGO_BIN_EXE_cripace"));
    command.args(arguments).env_clear().stdin(Stdio::null()).kill_on_drop(true);
    command
}

/// What a command prints if it succeeds, and its complaint if it fails.
pub async fn output(command: &mut Command) -> Result<String, String> {
    let output = within("a command to end", command.output()).await.unwrap();
    let text = |bytes| String::from_utf8(bytes).unwrap();
    if output.status.success() { Ok(text(output.stdout)) } else { Err(text(output.stderr)) }
}

pub struct Node {
    daemon: Option<Child>,
    pub runtime: Runtime,
    pub kernel: Kernel,
    /// The values of `--listen` and `--runtime`.
    pub listen: String,
    pub upstream: String,
    folder: TempDir,
}

impl Node {
    /// Two idle CPUs, with nothing running yet.
    pub fn new(config: &str) -> Self {
        let folder = tempfile::tempdir().unwrap();
        let path = |name| folder.path().join(name).to_str().unwrap().to_owned();
        fs::write(path("config.toml"), config).unwrap();
        let kernel = Kernel::new(folder.path());
        kernel.cpus(&[(0, 0); 2], 1);
        let (listen, upstream) = (path("cri.sock"), path("runtime.sock"));
        Self { daemon: None, runtime: Runtime::new(upstream.as_ref()), kernel, listen, upstream, folder }
    }

    pub async fn start(config: &str) -> (Self, Client) {
        let mut node = Self::new(config);
        let kubelet = node.boot().await;
        (node, kubelet)
    }

    /// Starts the runtime and the daemon.
    pub async fn boot(&mut self) -> Client {
        self.runtime.start();
        let kubelet = self.spawn(self.command()).await;
        self.logs("the runtime is up").await;
        kubelet
    }

    pub fn path(&self, name: &str) -> PathBuf {
        self.folder.path().join(name)
    }

    /// `cripace run`
    pub fn command(&self) -> Command {
        let mut command =
            cripace(&["run", "--listen", &self.listen, "--runtime", &self.upstream, "--metrics", "127.0.0.1:0"]);
        for (flag, name) in [("--config", "config.toml"), ("--kubeconfig", "kubeconfig"), ("--state-dir", "state")] {
            command.arg(flag).arg(self.path(name));
        }
        command.arg("--proc-root").arg(&self.kernel.0.proc).arg("--cgroup-root").arg(&self.kernel.0.cgroup);
        command
    }

    pub async fn spawn(&mut self, mut command: Command) -> Client {
        let log = File::create(self.path("log")).unwrap();
        self.daemon = Some(command.stdout(log.try_clone().unwrap()).stderr(log).spawn().unwrap());
        self.logs("serving CRI").await;
        self.connect().await
    }

    pub async fn connect(&self) -> Client {
        Client::connect(&self.path("cri.sock")).await
    }

    /// Starts a pod that works for a moment, and is then quiet.
    pub async fn start_with_work(&self, kubelet: &Client, name: &str) {
        let cgroup = format!("kubepods/poduid-{name}");
        self.kernel.usage(&cgroup, 0);
        kubelet.launch(&Pod::new(name)).await;
        for second in 1..=4 {
            tokio::time::sleep(Duration::from_millis(250)).await;
            self.kernel.usage(&cgroup, second * 1_000_000);
        }
        self.logs("settled").await;
    }

    pub fn signal(&self, signal: Signal) {
        kill(Pid::from_raw(self.daemon.as_ref().unwrap().id().unwrap().cast_signed()), signal).unwrap();
    }

    /// Takes the daemon out of this node's hands, so that another can be spawned beside it.
    pub fn detach(&mut self) -> Child {
        fs::rename(self.path("log"), self.path("earlier.log")).ok();
        self.daemon.take().unwrap()
    }

    /// Whether it exited with success.
    pub async fn exit(&mut self) -> bool {
        within("the daemon to exit", self.daemon.take().unwrap().wait()).await.unwrap().success()
    }

    /// Returns the whole log.
    pub async fn stop(&mut self) -> String {
        self.signal(Signal::SIGTERM);
        assert!(self.exit().await);
        self.log()
    }

    pub fn log(&self) -> String {
        fs::read_to_string(self.path("log")).unwrap_or_default()
    }

    /// Waits for a line with `text` in it.
    pub async fn logs(&self, text: &str) -> String {
        until(text, async || self.log().lines().find(|line| line.contains(text)).map(str::to_owned)).await
    }

    /// Runs a command that talks to the daemon.
    pub async fn ask(&self, arguments: &[&str]) -> String {
        output(cripace(arguments).args(["--listen", &self.listen])).await.unwrap()
    }

    pub async fn status(&self) -> Value {
        serde_json::from_str(&self.ask(&["status", "--json"]).await).unwrap()
    }

    pub async fn status_when(&self, what: &str, holds: impl Fn(&Value) -> bool) -> Value {
        until(what, async || Some(self.status().await).filter(&holds)).await
    }

    /// Waits for a field of the status to have a value.
    pub async fn shows(&self, field: &str, value: impl Into<Value>) -> Value {
        let value = value.into();
        self.status_when(&format!("{field} to be {value}"), |status| status[field] == value).await
    }

    /// Waits until so many calls are held, the foremost of them by `limit`.
    pub async fn holds(&self, calls: usize, limit: &str) -> Value {
        let what = format!("{calls} calls to be held by {limit}");
        self.status_when(&what, |status| status["held_calls"] == calls && status["limit"] == limit).await
    }

    /// The status code and the body.
    pub async fn get(&self, path: &str) -> (u16, String) {
        let line = self.logs("serving metrics").await;
        let mut stream = TcpStream::connect(line.split_once("address=").unwrap().1).await.unwrap();
        stream.write_all(format!("GET {path} HTTP/1.1\r\nhost: localhost\r\n\r\n").as_bytes()).await.unwrap();
        let mut reply = String::new();
        within(path, stream.read_to_string(&mut reply)).await.unwrap();
        (reply[9..12].parse().unwrap(), reply.split_once("\r\n\r\n").unwrap().1.to_owned())
    }

    /// `series` is without `cripace_`.
    pub async fn metric(&self, series: &str) -> f64 {
        let ((_, text), prefix) = (self.get("/metrics").await, format!("cripace_{series} "));
        text.lines().find_map(|line| line.strip_prefix(&prefix)).expect(series).parse().unwrap()
    }
}

impl Drop for Node {
    fn drop(&mut self) {
        if std::thread::panicking() {
            eprintln!("The daemon's log:\n{}", self.log());
        }
    }
}

/// Each pod in a status, as `name stage`.
pub fn stages(status: &Value) -> Vec<String> {
    let describe = |pod: &Value| format!("{} {}", pod["name"].as_str().unwrap(), pod["stage"].as_str().unwrap());
    status["pods"].as_array().unwrap().iter().map(describe).collect()
}
