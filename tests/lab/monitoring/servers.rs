//! Debian's Prometheus and Alertmanager, which the lab unpacks and does not install.

use std::{
    env,
    fs::{self, File},
    path::{Path, PathBuf},
    process::{Child, Command},
    time::{SystemTime, UNIX_EPOCH},
};

use anyhow::{Context, Result, ensure};
use serde_json::Value;
use tempfile::TempDir;

use crate::driver::{node, secs, wait_for};

/// On the node's own loopback. One server runs at a time.
pub const SERVER: &str = "127.0.0.1:9090";

fn usr() -> Result<PathBuf> {
    ensure!(node::is_here(), "this test needs the lab: use tests/lab/run test");
    Ok(Path::new(&env::var("LAB")?).join("prometheus/usr"))
}

pub fn tool(name: &str) -> Result<Command> {
    Ok(Command::new(usr()?.join("bin").join(name)))
}

pub struct Server {
    process: Child,
    pub folder: TempDir,
}

impl Server {
    pub fn start(name: &str, config: &Value, flags: &[&str]) -> Result<Self> {
        let (usr, folder) = (usr()?, node::scratch()?);
        fs::write(folder.path().join("config"), config.to_string())?;
        let log = Path::new(&env::var("LAB_LOGS")?).join(format!("{name}.log"));
        // Debian's builds look for their templates in /usr/share.
        let process = Command::new("unshare")
            .args(["--mount", "sh", "-c", r#"mount --bind "$0" /usr/share && exec "$@""#])
            .args([usr.join("share"), usr.join("bin").join(name)])
            .args(["--config.file=config", "--web.listen-address", SERVER])
            .args(flags)
            .current_dir(&folder)
            .stderr(File::create(&log)?)
            .spawn()?;
        let server = Self { process, folder };
        wait_for(name, secs(30), || Ok(get(SERVER, "/-/ready").is_ok())).context(format!("see {}", log.display()))?;
        Ok(server)
    }
}

impl Drop for Server {
    fn drop(&mut self) {
        let _ = self.process.kill();
        let _ = self.process.wait();
    }
}

pub fn get(address: &str, path: &str) -> Result<String> {
    node::output(Command::new("busybox").args(["wget", "-Y", "off", "-qO-", &format!("http://{address}{path}")]))
}

pub fn list(value: &Value) -> impl Iterator<Item = &Value> {
    value.as_array().into_iter().flatten()
}

/// The values that `query` has had in the last `seconds`. NaN, which is the quantile of nothing, is left out.
pub fn values(query: &str, seconds: u64) -> Result<Vec<f64>> {
    let now = SystemTime::now().duration_since(UNIX_EPOCH)?.as_secs();
    let query: String = query.bytes().map(|byte| format!("%{byte:02X}")).collect();
    let answer = get(SERVER, &format!("/api/v1/query_range?start={}&end={now}&step=1&query={query}", now - seconds))?;
    let answer: Value = serde_json::from_str(&answer)?;
    let samples = list(&answer["data"]["result"]).flat_map(|series| list(&series["values"]));
    Ok(samples.filter_map(|sample| sample[1].as_str()?.parse().ok()).filter(|value: &f64| !value.is_nan()).collect())
}
