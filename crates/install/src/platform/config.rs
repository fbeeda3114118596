//! A configuration file of the kubelet, k3s or RKE2, in YAML or JSON.

use std::path::{Path, PathBuf};

use anyhow::{Context, Result, anyhow};
use serde_json::{Map, Value};

use crate::node::Node;

pub type Keys = Map<String, Value>;

pub fn parse(text: &str) -> Result<Keys> {
    let text = text.trim_start_matches('\u{feff}');
    let parsed: Result<Option<_>, _> = serde_json::from_str(text).or_else(|_| serde_saphyr::from_str(text));
    // The rest of the parser's message quotes the file, which can hold credentials.
    parsed.map(Option::unwrap_or_default).map_err(|error| anyhow!("{}", error.to_string().lines().next().unwrap_or("")))
}

/// Those of the files that exist.
pub fn read(node: &Node, files: impl IntoIterator<Item = PathBuf>) -> Result<Vec<(PathBuf, Keys)>> {
    let keys = |file: &Path| {
        let text = node.read(file)?;
        text.map(|text| parse(&text).with_context(|| format!("cannot parse {}", file.display()))).transpose()
    };
    files.into_iter().filter_map(|file| keys(&file).map(|it| Some((file, it?))).transpose()).collect()
}

/// A value as it would be written in a flag.
pub fn text(value: &Value) -> Option<String> {
    (!value.is_null()).then(|| value.as_str().map_or_else(|| value.to_string(), str::to_owned))
}
