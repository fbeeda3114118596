//! With a real registry: a release that is installed as its users would, and a storm of cold pulls.

use std::{
    collections::BTreeSet,
    env,
    fs::{self, File},
    net::TcpStream,
    path::{Path, PathBuf},
    process::{Child, Command},
};

use anyhow::{Context, Result, ensure};
use serde_json::{Value, json};

use crate::{
    driver::{
        node::{self, kubectl, output},
        workload::Workload,
    },
    support::{
        chart, eventually, in_repository,
        manual::{Terminal, commands},
        note, packages,
        pods::{Pods, most_starting},
        worker::{Layout, PROXY, Worker},
    },
};

/// Beside the API server, where only the lab reaches it.
const HOST: &str = "192.0.2.1:5000";
const VERSION: &str = env!("CARGO_PKG_VERSION");

/// Debian's docker-registry, without TLS.
struct Registry {
    server: Child,
    log: PathBuf,
}

impl Registry {
    fn start() -> Result<Self> {
        ensure!(node::is_here(), "this test needs the lab: use tests/lab/run install");
        let (folder, log) = (node::scratch()?.keep(), node::folder()?.join("log/registry"));
        let config = json!({
            "version": "0.1",
            "log": {"level": "error"},
            "http": {"addr": HOST},
            "storage": {"filesystem": {"rootdirectory": folder}},
        });
        fs::write(folder.join("config.json"), config.to_string())?;
        let file = File::create(&log)?;
        let mut server = Command::new("docker-registry");
        server.arg("serve").arg(folder.join("config.json")).stdout(file.try_clone()?).stderr(file);
        let registry = Self { server: server.spawn().context("cannot run docker-registry")?, log };
        eventually("the registry", || Ok(TcpStream::connect(HOST).is_ok()))?;
        Ok(registry)
    }

    /// A worker that may pull from here.
    fn worker(&self) -> Result<Worker> {
        let worker = Worker::boot("one")?;
        worker.run(&format!(
            r#"mkdir -p /etc/containerd/certs.d/{HOST}
            printf '%s\n' 'server = "http://{HOST}"' '[host."http://{HOST}"]' >/etc/containerd/certs.d/{HOST}/hosts.toml
            printf '%s\n' '[plugins."io.containerd.grpc.v1.cri".registry]' 'config_path = "/etc/containerd/certs.d"' \
                >>/etc/containerd/config.toml
            systemctl restart containerd"#
        ))?;
        worker.join(Layout::InstanceConfig)?;
        Ok(worker)
    }

    /// The bytes of a repository's blobs that containerd has fetched, by the registry's access log.
    fn bytes_pulled(&self, repository: &str) -> Result<u64> {
        let (log, request) = (fs::read_to_string(&self.log)?, format!("\"GET /v2/{repository}/blobs/"));
        let pulls = log.lines().filter(|line| line.contains(&request) && line.contains("\"containerd/"));
        Ok(pulls.filter_map(|line| line.split_once("\" 200 ")?.1.split(' ').next()?.parse::<u64>().ok()).sum())
    }
}

impl Drop for Registry {
    fn drop(&mut self) {
        drop(self.server.kill().and_then(|()| self.server.wait()));
    }
}

/// Runs buildah with its storage in `folder`.
fn buildah(folder: &Path, arguments: &[&str]) -> Result<String> {
    let mut buildah = Command::new("buildah");
    buildah.current_dir(folder).arg("--root").arg(folder.join("storage")).arg("--runroot").arg(folder.join("state"));
    output(buildah.arg("--storage-driver=vfs").args(arguments))
}

/// Runs the release script, and returns its folder and the image's reference.
fn release(binaries: &[PathBuf]) -> Result<(PathBuf, String)> {
    let out = node::scratch()?.keep();
    let mut script = Command::new(in_repository("packaging/release"));
    for binary in binaries {
        script.arg("--binary").arg(binary);
    }
    let pushed = output(script.arg("--out").arg(&out).arg("--plain-http").arg(format!("{HOST}/team")))?;
    note(&format!("pushed\n{pushed}"));
    Ok((out, pushed.lines().next().context("the script named no image")?.to_owned()))
}

/// Requires each architecture's packages, under a checksum, and its place in the image.
fn ensure_complete(out: &Path, architectures: &[&str]) -> Result<()> {
    let checked = output(Command::new("sha256sum").args(["--check", "SHA256SUMS"]).current_dir(out))?;
    let mut files = BTreeSet::from(["DIGESTS".to_owned(), format!("cripace-{VERSION}.tgz")]);
    for arch in architectures {
        let (bare, deb) = (format!("cripace-{VERSION}-linux-{arch}"), format!("cripace_{VERSION}_{arch}.deb"));
        let declared = output(Command::new("dpkg-deb").arg("--field").arg(out.join(&deb)).arg("Architecture"))?;
        ensure!(declared.trim() == *arch, "{deb} is for {declared}");
        let sbom: Value = fs::read_to_string(out.join(format!("{bare}.cdx.json")))?.parse()?;
        let lists = |name: &str| sbom["components"].as_array().into_iter().flatten().any(|it| it["name"] == name);
        ensure!(lists("tokio") && lists("glibc") && !lists("proptest"), "the SBOM is not of what is linked in");
        files.extend([".tar.gz", ".cdx.json", ""].map(|ending| format!("{bare}{ending}")));
        files.extend([deb, format!("cripace-{VERSION}-{arch}.oci.tar")]);
    }
    let summed: BTreeSet<_> = checked.lines().map(|line| line.trim_end_matches(": OK").to_owned()).collect();
    ensure!(summed == files, "the checksums are of {summed:#?}");

    let (accept, url) = (
        "Accept: application/vnd.oci.image.index.v1+json",
        format!("http://{HOST}/v2/team/cripace/manifests/{VERSION}"),
    );
    let index: Value =
        output(Command::new("busybox").args(["wget", "-Y", "off", "-qO-", "--header", accept, &url]))?.parse()?;
    let pushed: Vec<_> =
        index["manifests"].as_array().into_iter().flatten().map(|it| &it["platform"]["architecture"]).collect();
    ensure!(pushed == architectures, "the image is for {pushed:?}");
    Ok(())
}

#[test]
#[ignore = "needs the lab: tests/lab/run install"]
fn a_pushed_release_installs_with_no_values_and_paces_a_storm() -> Result<()> {
    let registry = Registry::start()?;
    let binaries: Vec<_> =
        [packages::binary()].into_iter().chain(env::var_os("CRIPACE_ARM64").map(Into::into)).collect();
    let (out, image) = release(&binaries)?;
    ensure_complete(&out, &["amd64", "arm64"][..binaries.len()])?;

    let (worker, pods) = (registry.worker()?, Pods::watch()?);
    let mut helm = Command::new("helm");
    helm.env("HOME", node::folder()?).args(["install", "cripace", &format!("oci://{HOST}/team/charts/cripace")]);
    output(helm.args(["--plain-http", "--namespace=cripace", "--create-namespace", "--wait"]))?;
    chart::wait_for_state(&worker, "active")?;
    worker.ensure_endpoint(PROXY)?;
    let runs = chart::in_namespace(&["get", "pod", &chart::agent_pod(&worker)?, "--output=jsonpath={..imageID}"])?;
    ensure!(runs == image, "the agent runs {runs}");
    let pulled = registry.bytes_pulled("team/cripace")?;
    note(&format!("the worker pulled {pulled} bytes of the image"));
    ensure!(pulled > 1 << 20, "the image did not come from the registry");
    ensure!(worker.runs(&packages::binary())?, "the daemon is not the release's binary");

    // The default settings pace by CPU, so these starts need some. Unpaced, all would be starting at once.
    worker.wait_for_status("watch", "up")?;
    let count = 6 * node::cores()?;
    pods.create(
        &[Workload::serving_after("storm", "{ (ulimit -t 3; while :; do :; done); true; }").deployment(count)],
    )?;
    worker.wait_until_holding()?;
    ensure!(most_starting(&pods.wait_until_ready("storm", count)?) <= count / 2, "the storm was not paced");
    pods.ensure_no_restarts()
}

/// The lab's registry has no TLS, and the program under test is built already. Nothing else differs.
#[test]
#[ignore = "needs the lab: tests/lab/run install"]
fn the_readme_leads_to_an_observed_cluster() -> Result<()> {
    let (registry, terminal) = (Registry::start()?, Terminal::new()?);
    let _worker = registry.worker()?;
    let section = include_str!("../../README.md").split("\n## ").find(|it| it.starts_with("Try it on a cluster"));
    for (command, shown) in commands(section.context("no such section")?) {
        let command = command
            .replace("--native", &format!("--native --plain-http --binary {}", packages::binary().display()))
            .replace("helm install", "helm install --plain-http");
        let run = || terminal.run(&format!("REGISTRY={HOST}/team; {command}"), &shown).map(|_| true);
        if command.ends_with("status") { eventually(&command, run)? } else { run().map(drop)? }
    }
    ensure!(chart::plugin("status")?.contains(VERSION), "the node does not show this version");
    Ok(())
}

#[test]
#[ignore = "needs the lab: tests/lab/run install"]
fn a_release_that_cannot_be_pushed_says_why() -> Result<()> {
    ensure!(node::is_here(), "this test needs the lab: use tests/lab/run install");
    let said = release(&[packages::binary()]).err().context("it succeeded with no registry")?.to_string();
    ensure!(said.contains("connection refused") && said.contains("the push of"), "it said: {said}");
    Ok(())
}

const IMAGES: usize = 6;
const REPLICAS: usize = 2;
const SLOTS: usize = 3;
/// Of random bytes, so that no two images share the layer and it does not compress.
const LAYER: u64 = 16 << 20;

/// Pushes busybox with a layer that holds the image's name and some bulk.
fn push_cold_image(folder: &Path, name: &str) -> Result<()> {
    fs::write(folder.join("name"), name)?;
    output(
        Command::new("head")
            .arg(format!("--bytes={LAYER}"))
            .arg("/dev/urandom")
            .stdout(File::create(folder.join("bulk"))?),
    )?;
    let base = format!("docker-archive:{}/images/busybox.tar", env::var("LAB")?);
    buildah(folder, &["from", "--name", name, &base])?;
    buildah(folder, &["copy", name, "name", "bulk", "/"])?;
    buildah(folder, &["commit", "--tls-verify=false", "--rm", name, &format!("docker://{HOST}/{name}:1")]).map(drop)
}

fn pulls_through_cripace(worker: &Worker) -> Result<usize> {
    let metrics = worker.agent_metrics()?;
    let count = metrics.lines().find_map(|line| line.strip_prefix("cripace_calls_total{method=\"PullImage\"} "));
    Ok(count.with_context(|| format!("no pull is counted in:\n{metrics}"))?.parse()?)
}

#[test]
#[ignore = "needs the lab: tests/lab/run install"]
fn a_storm_of_cold_pulls_is_paced_and_comes_to_no_harm() -> Result<()> {
    let (registry, folder) = (Registry::start()?, node::scratch()?);
    let names: Vec<_> = (0..IMAGES).map(|number| format!("cold-{number}")).collect();
    names.iter().try_for_each(|name| push_cold_image(folder.path(), name))?;
    let (worker, pods) = (registry.worker()?, Pods::watch()?);
    worker.load_cripace(&packages::binary(), "1")?;
    chart::install(&[&format!("config.pacing.max_starting={SLOTS}")])?;
    worker.ensure_endpoint(PROXY)?;
    worker.wait_for_status("watch", "up")?;
    ensure!(!worker.run("ctr -n k8s.io images list --quiet")?.contains(HOST), "the worker has an image already");

    // The kubelet pulls one image at a time, which spreads starts too. These are slow enough to overlap all the same.
    let cold = |name: &String| {
        Workload::serving_after(name, &format!("grep -qx {name} /name && sleep 8"))
            .with_main("image", json!(format!("{HOST}/{name}:1")))
            .with_main("imagePullPolicy", json!("IfNotPresent"))
            .deployment(REPLICAS)
    };
    pods.create(&names.iter().map(cold).collect::<Vec<_>>())?;
    worker.wait_until_holding()?;
    let storm = pods.wait_until_ready("cold", IMAGES * REPLICAS)?;
    let most = most_starting(&storm);
    ensure!((2..=SLOTS).contains(&most), "with {SLOTS} slots, {most} pods were starting at once");
    pods.ensure_no_restarts()?;
    let failed: Vec<_> = storm.iter().filter(|pod| pod.showed_create_error()).map(|pod| &pod.name).collect();
    ensure!(failed.is_empty(), "these showed CreateContainerError: {failed:?}");
    let errors =
        kubectl(&["get", "events", "--field-selector=reason=Failed", "--output=jsonpath={.items[*].message}"])?;
    ensure!(errors.is_empty(), "the kubelet reported: {errors}");

    for name in &names {
        let pulled = registry.bytes_pulled(name)?;
        ensure!(pulled >= LAYER, "the registry gave containerd {pulled} bytes of {name}");
    }
    let pulls = pulls_through_cripace(&worker)?;
    note(&format!("cripace relayed {pulls} pulls"));
    ensure!(pulls >= IMAGES, "some pulls went around cripace");
    Ok(())
}
