//! Somebody who may only look at the cluster, with kubectl and the plugin.

use std::{env, fs, os::unix::fs::symlink, process::Command};

use anyhow::{Context, Result, ensure};
use serde_json::{Value, json};
use tempfile::TempDir;

use super::{eventually, packages};
use crate::driver::node::{self, kubectl, output};

/// Has a kubeconfig of its own, and the plugin on its PATH.
pub struct Reader(pub TempDir);

impl Reader {
    /// It has the role `view` on the whole cluster.
    pub fn new() -> Result<Self> {
        Self::bound_by("clusterrolebinding")
    }

    /// It has that role in the namespace `default` alone.
    pub fn of_one_namespace() -> Result<Self> {
        Self::bound_by("rolebinding")
    }

    fn bound_by(binding: &str) -> Result<Self> {
        kubectl(&["create", "serviceaccount", "reader"])?;
        kubectl(&["create", binding, "reader", "--clusterrole=view", "--serviceaccount=default:reader"])?;
        let mut config: Value =
            kubectl(&["config", "view", "--raw", "--minify", "--flatten", "--output=json"])?.parse()?;
        config["users"][0]["user"] = json!({"token": kubectl(&["create", "token", "reader"])?.trim()});
        let folder = node::scratch()?;
        fs::write(folder.path().join("kubeconfig"), config.to_string())?;
        symlink(packages::binary(), folder.path().join("kubectl-cripace"))?;
        Ok(Self(folder))
    }

    pub fn kubectl(&self, line: &str) -> Result<String> {
        let (home, mut command) = (self.0.path(), Command::new("kubectl"));
        command.env("PATH", format!("{}:{}", home.display(), env::var("PATH")?)).current_dir(home);
        output(command.env("HOME", home).env("KUBECONFIG", home.join("kubeconfig")).args(line.split(' ')))
    }

    /// Waits until the command prints all of `words`.
    pub fn sees(&self, line: &str, words: &[&str]) -> Result<String> {
        let mut text = String::new();
        eventually(&format!("{words:?} from kubectl {line}"), || {
            text = self.kubectl(line)?;
            ensure!(words.iter().all(|word| text.contains(word)), "{text}");
            Ok(true)
        })?;
        println!("{text}");
        Ok(text)
    }

    pub fn json(&self, line: &str) -> Result<Value> {
        Ok(self.kubectl(&format!("{line} --json"))?.parse()?)
    }

    /// Waits until every node's record has these fields.
    pub fn sees_nodes(&self, expected: &[Value]) -> Result<()> {
        eventually(&json!(expected).to_string(), || {
            let status = self.json("cripace status")?;
            let nodes = status["nodes"].as_array().context("no nodes")?;
            let has = |(node, fields): (&Value, &Value)| {
                fields.as_object().into_iter().flatten().all(|(field, value)| node[field] == *value)
            };
            ensure!(nodes.len() == expected.len() && nodes.iter().zip(expected).all(has), "{status}");
            Ok(true)
        })
    }

    /// The report, once it has that many storms of `mode` and all are over.
    pub fn report_of(&self, mode: &str, count: usize) -> Result<Value> {
        let mut report = Value::Null;
        eventually(&format!("{count} finished storms in mode {mode}"), || {
            report = self.json("cripace report")?;
            Ok(storms(&report, mode).filter(|storm| storm["ongoing"] == false).count() == count)
        })?;
        Ok(report)
    }
}

pub fn storms<'a>(report: &'a Value, mode: &'a str) -> impl Iterator<Item = &'a Value> {
    report["storms"].as_array().into_iter().flatten().filter(move |storm| storm["mode"] == mode)
}
