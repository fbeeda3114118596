//! A worker, as an administrator with a shell on it sees it.

use std::{fs::File, path::Path, process::Command};

use anyhow::{Context, Result, bail, ensure};
use serde_json::Value;

use super::{eventually, in_repository, note, packages};
use crate::driver::node::{self, kubectl, output};

pub const PROXY: &str = "unix:///run/cripace/cri.sock";
pub const CONTAINERD: &str = "unix:///run/containerd/containerd.sock";
pub const INSTALLED: &str = "/opt/cripace/bin/cripace";
/// Prints where cripace is, which depends on the worker's mounts.
const FIND_INSTALLED: &str =
    "find /opt/cripace /var/lib/cripace-service /home/kubernetes/bin/cripace -path '*/bin/cripace' -type f 2>/dev/null";
/// Where `download` puts cripace.
pub const DOWNLOADED: &str = "/root/cripace";

/// Where kubeadm puts the kubelet's endpoint.
#[derive(Clone, Copy)]
pub enum Layout {
    InstanceConfig,
    FlagsFile,
}

pub struct Worker {
    pub name: &'static str,
}

impl Worker {
    /// With no kubelet yet.
    pub fn boot(name: &'static str) -> Result<Self> {
        Self::boot_as(name, "kubeadm")
    }

    fn boot_as(name: &'static str, platform: &str) -> Result<Self> {
        ensure!(node::is_here(), "this test needs the lab: use tests/lab/run install");
        note(&format!("booting {name}, dressed as {platform}"));
        let worker = Self { name };
        output(worker.script("boot").arg(platform))?;
        Ok(worker)
    }

    /// Ready, and dressed by that file of tests/lab/platforms.
    pub fn dressed(name: &'static str, platform: &str) -> Result<Self> {
        let worker = Self::boot_as(name, platform)?;
        worker.join(Layout::InstanceConfig)?;
        Ok(worker)
    }

    pub fn joined(name: &'static str, layout: Layout) -> Result<Self> {
        let worker = Self::boot(name)?;
        worker.join(layout)?;
        Ok(worker)
    }

    /// Has kubeadm write the kubelet's files and start it. A second time, that is what an upgrade does.
    pub fn join(&self, layout: Layout) -> Result<()> {
        output(self.script("join").args(matches!(layout, Layout::FlagsFile).then_some("flags-file")))?;
        note(&format!("{} is Ready", self.name));
        Ok(())
    }

    /// Joined, and with this build's image as `lab.local/cripace:1`.
    pub fn with_image(name: &'static str) -> Result<Self> {
        let worker = Self::joined(name, Layout::InstanceConfig)?;
        worker.load_cripace(&packages::binary(), "1").map(|()| worker)
    }

    /// The same, on one of the machine's cores alone.
    pub fn on_core(name: &'static str, core: usize) -> Result<Self> {
        let worker = Self { name };
        output(worker.script("boot").env("LAB_CPUS", core.to_string()))?;
        worker.join(Layout::InstanceConfig)?;
        worker.load_cripace(&packages::binary(), "1").map(|()| worker)
    }

    /// How often systemd has been reloaded since the boot.
    pub fn reloads(&self) -> Result<String> {
        self.run("journalctl --boot --output cat _PID=1 | grep -c '^Reloading' || true")
    }

    pub fn reboot(&self) -> Result<()> {
        output(&mut self.script("reboot"))?;
        note(&format!("{} has rebooted", self.name));
        Ok(())
    }

    fn script(&self, command: &str) -> Command {
        let mut script = Command::new(in_repository("tests/lab/worker.sh"));
        script.args([command, self.name]);
        script
    }

    /// What a shell script printed, if it succeeded.
    pub fn run(&self, script: &str) -> Result<String> {
        Ok(output(self.script("exec").args(["sh", "-ec", script]))?.trim().to_owned())
    }

    /// Requires that a shell script fails, and says `why`.
    pub fn fails(&self, script: &str, why: &str) -> Result<()> {
        let result = self.script("exec").args(["sh", "-ec", script]).output()?;
        let said = String::from_utf8_lossy(&result.stderr);
        note(&format!("{script}: {}", said.trim()));
        if result.status.success() || !said.contains(why) {
            bail!("it should have failed and said {why:?}, and ended with {}", result.status);
        }
        Ok(())
    }

    pub fn copy_in(&self, file: &Path, to: &str) -> Result<()> {
        let script = format!("cat >{to} && chmod +x {to}");
        output(self.script("exec").args(["sh", "-c", &script]).stdin(File::open(file)?)).map(drop)
    }

    pub fn download(&self) -> Result<()> {
        self.copy_in(&packages::binary(), DOWNLOADED)
    }

    pub fn load(&self, archive: &Path) -> Result<()> {
        output(self.script("load").arg(archive)).map(drop)
    }

    /// Gives the worker `binary` as the image `lab.local/cripace:<tag>`.
    pub fn load_cripace(&self, binary: &Path, tag: &str) -> Result<()> {
        self.load(&packages::build("image", binary)?)?;
        let built = output(Command::new(binary).arg("--version"))?.trim().replace("cripace ", "localhost/cripace:");
        self.run(&format!("ctr -n k8s.io images tag {built} lab.local/cripace:{tag}")).map(drop)
    }

    /// Differs after each start of the unit.
    pub fn invocation(&self, unit: &str) -> Result<String> {
        let id = self.run(&format!("systemctl show --property InvocationID --value {unit}"))?;
        ensure!(!id.is_empty(), "{unit} has not run");
        Ok(id)
    }

    pub fn starts_since_boot(&self, unit: &str) -> Result<usize> {
        let journal = self.run(&format!("journalctl --boot --output cat _PID=1 UNIT={unit}"))?;
        Ok(journal.lines().filter(|line| line.starts_with("Started ")).count())
    }

    /// One of the running kubelet's own pages.
    pub fn kubelet_page(&self, page: &str) -> Result<String> {
        kubectl(&["get", "--raw", &format!("/api/v1/nodes/{}/proxy/{page}", self.name)])
    }

    /// What the running kubelet has made of its flags and files.
    pub fn kubelet_settings(&self) -> Result<Value> {
        Ok(serde_json::from_str::<Value>(&self.kubelet_page("configz")?)?["kubeletconfig"].take())
    }

    /// Asks the kubelet, so as not to take cripace's word for it.
    pub fn ensure_endpoint(&self, expected: &str) -> Result<()> {
        let endpoint = &self.kubelet_settings()?["containerRuntimeEndpoint"];
        ensure!(endpoint == expected, "{}'s kubelet uses {endpoint}, not {expected}", self.name);
        Ok(())
    }

    pub fn status(&self) -> Result<Value> {
        Ok(serde_json::from_str(&self.run(&format!("$({FIND_INSTALLED}) status --json"))?)?)
    }

    pub fn wait_for_status(&self, field: &str, value: impl Into<Value>) -> Result<()> {
        let value = value.into();
        eventually(&format!("{field} = {value} on {}", self.name), || Ok(self.status()?[field] == value))
    }

    pub fn wait_until_holding(&self) -> Result<()> {
        eventually("held calls", || Ok(self.status()?["held_calls"].as_u64().context("no held_calls")? > 0))
    }

    /// Waits until the fleet's weight of `workload` on this worker agrees with what a node has measured. Before that,
    /// it may have one from a pod's status.
    pub fn wait_for_measured_weight(&self, workload: &str) -> Result<()> {
        let work = |weights: &Value| {
            let mut all = weights["weights"].as_array().into_iter().flatten();
            all.find(|it| it["workload"] == workload).and_then(|it| it["cpu_seconds"].as_f64()).context("there is none")
        };
        eventually(&format!("the weight of {workload} on {}", self.name), || {
            let learned: Value =
                serde_saphyr::from_str(&output(Command::new(packages::binary()).args(["fleet", "weights"]))?)?;
            let shared = work(&self.run("cat /var/lib/cripace/fleet-weights.json")?.parse()?)?;
            Ok((work(&learned["config"])? - shared).abs() <= (shared / 4.0).max(0.5))
        })
    }

    pub fn agent_metrics(&self) -> Result<String> {
        let address = kubectl(&["get", "node", self.name, "--output=jsonpath={.status.addresses[0].address}"])?;
        output(Command::new("busybox").args(["wget", "-Y", "off", "-qO-", &format!("http://{address}:9758/metrics")]))
    }

    /// Whether the daemon is running that very file.
    pub fn runs(&self, binary: &Path) -> Result<bool> {
        let running = self.run("sha256sum </proc/$(systemctl show --property MainPID --value cripace.service)/exe")?;
        Ok(output(Command::new("sha256sum").stdin(File::open(binary)?))?.trim() == running)
    }

    /// Makes the kubelet fail at start whenever its command line or files name cripace, until `50-spoiled.conf` is gone.
    /// The unit's command stays as it is: a script takes the place of the program.
    pub fn spoil_kubelet(&self) -> Result<()> {
        self.run(
            r#"mkdir -p /etc/systemd/system/kubelet.service.d /usr/libexec/unspoiled
            mv --no-clobber /usr/bin/kubelet /usr/libexec/unspoiled
            cat >/usr/bin/kubelet <<'END'
#!/bin/sh
if [ -n "$SPOILED" ] && echo "$*" | grep -qs cripace - /var/lib/kubelet/config.yaml /var/lib/kubelet/kubeadm-flags.env; then
  echo "this kubelet is spoiled, and does not start with cripace" >&2
  exit 1
fi
exec /usr/libexec/unspoiled/kubelet "$@"
END
            chmod +x /usr/bin/kubelet
            printf '[Service]\nEnvironment=SPOILED=yes\n' >/etc/systemd/system/kubelet.service.d/50-spoiled.conf
            systemctl daemon-reload"#,
        )
        .map(drop)
    }

    /// The platform's files and every place where cripace installs: names, modes, owners, links and contents.
    pub fn files(&self) -> Result<Files> {
        let listing = self.run(
            r#"list() { [ ! -e "$1" ] || find "$@" -printf '%p %y %m %U [%l]\n' -type f -exec sha256sum {} +; }
            for path in /etc /opt/ /home /usr/lib/systemd/system/kubelet* /usr/local/lib/systemd; do list $path; done
            for path in /var/lib/rancher/*/agent; do list $path; done
            list /var/lib/kubelet -maxdepth 1 ! -type d ! -name '*_state'
            find /usr/local/bin /usr/lib/systemd/system /var/lib -maxdepth 1 -name 'cripace*'
            find /run/systemd/system -name '*cripace*'"#,
        )?;
        let settings = ["config.yaml", "config.json", "kubelet.conf"];
        ensure!(settings.iter().any(|it| listing.contains(it)), "the kubelet's files are not in:\n{listing}");
        Ok(Files(listing))
    }

    /// Requires that every file is as it was, and that whatever is new is a folder or is named after cripace.
    pub fn ensure_only_added_to(&self, before: &Files) -> Result<()> {
        let now = self.files()?;
        let (lost, mut new) = (before.without(&now), now.without(before));
        new.retain(|line| !line.contains("cripace") && line.split(' ').nth(1) != Some("d"));
        ensure!(lost.is_empty() && new.is_empty(), "the platform's files differ: lost {lost:#?}, new {new:#?}");
        Ok(())
    }

    /// Requires that the worker is as if cripace had never been there.
    pub fn ensure_restored(&self, before: &Files) -> Result<()> {
        self.ensure_endpoint(CONTAINERD)?;
        self.ensure_no_trace(before)
    }

    /// The same, of its files and units alone.
    pub fn ensure_no_trace(&self, before: &Files) -> Result<()> {
        let now = self.files()?;
        let (lost, new) = (before.without(&now), now.without(before));
        ensure!(lost.is_empty() && new.is_empty(), "the files differ: lost {lost:#?}, new {new:#?}");
        let units = self.run("systemctl list-units --all --no-legend 'cripace*'")?;
        ensure!(units.is_empty(), "these units are left:\n{units}");
        Ok(())
    }
}

pub struct Files(String);

impl Files {
    /// The lines that only one of the two listings has.
    pub fn differences<'a>(&'a self, other: &'a Self) -> Vec<&'a str> {
        [self.without(other), other.without(self)].concat()
    }

    /// Without the folder in which an agent that observes keeps what it has learned.
    pub fn except_state(&self) -> Self {
        Self(self.without(&Self("/var/lib/cripace".to_owned())).join("\n"))
    }

    fn without(&self, other: &Self) -> Vec<&str> {
        self.0.lines().filter(|line| !other.0.lines().any(|it| it == *line)).collect()
    }
}
