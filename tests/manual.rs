//! The manual agrees with the repository. `tests/daemon/docs.rs` checks its reference tables against a running daemon.

use std::{
    fs,
    path::{Path, PathBuf},
};

use serde_json::Value;

fn root() -> &'static Path {
    Path::new(env!("CARGO_MANIFEST_DIR"))
}

fn read(path: impl AsRef<Path>) -> String {
    fs::read_to_string(root().join(path)).unwrap()
}

fn pages() -> Vec<(PathBuf, String)> {
    let docs = fs::read_dir(root().join("docs")).unwrap().map(|entry| entry.unwrap().path());
    let paths = docs
        .filter(|path| path.extension().unwrap() == "md")
        .chain(["README.md", "CHANGELOG.md"].map(|it| root().join(it)));
    paths.map(|path| (path.clone(), read(path))).collect()
}

/// A page without its blocks of code.
fn prose(page: &str) -> String {
    page.split("```").step_by(2).collect()
}

/// What the pages have between backticks, with each page's path.
fn quoted() -> Vec<(PathBuf, String)> {
    let of_page = |(path, page): (PathBuf, String)| {
        Vec::from_iter(prose(&page).split('`').skip(1).step_by(2).map(|it| (path.clone(), it.to_owned())))
    };
    pages().into_iter().flat_map(of_page).collect()
}

/// As GitHub makes it from a heading.
fn anchor(heading: &str) -> String {
    heading
        .trim_start_matches('#')
        .trim()
        .to_lowercase()
        .replace(' ', "-")
        .replace(|it: char| !it.is_alphanumeric() && !"-_".contains(it), "")
}

#[test]
fn every_link_leads_to_a_file_and_a_heading_and_the_readme_links_every_page() {
    for (path, page) in pages() {
        for link in prose(&page)
            .split("](")
            .skip(1)
            .map(|rest| rest.split(')').next().unwrap())
            .filter(|it| !it.starts_with("https://"))
        {
            let (file, heading) = link.split_once('#').unwrap_or((link, ""));
            let target = if file.is_empty() { path.clone() } else { path.with_file_name(file) };
            assert!(target.exists(), "{path:?}: {link}");
            let has_heading =
                || prose(&read(&target)).lines().any(|line| line.starts_with('#') && anchor(line) == heading);
            assert!(heading.is_empty() || has_heading(), "{path:?}: {link}");
        }
        let name = path.strip_prefix(root()).unwrap().display().to_string();
        assert!(name == "README.md" || read("README.md").contains(&format!("]({name})")), "{name}");
    }
}

/// Whether a path of keys, such as `rollout.maxNodes`, is in the chart's schema.
fn is_value(schema: &Value, path: &str) -> bool {
    let resolve = |part: &'_ Value| part["$ref"].as_str().map_or(part, |to| schema.pointer(&to[1..]).unwrap()).clone();
    !path.split('.').fold(schema.clone(), |part, key| resolve(&part)["properties"][key].clone()).is_null()
}

#[test]
fn every_key_is_one_that_helm_takes_as_it_is_written() {
    let schema: Value = read("deploy/helm/cripace/values.schema.json").parse().unwrap();
    let mut keys = 0;
    for (path, text) in quoted() {
        let key = text.trim_start_matches("--set ").trim_start_matches('\'').split(['=', ' ']).next().unwrap();
        let Some((first, _)) = key
            .split_once('.')
            .filter(|(_, rest)| !rest.is_empty() && !["toml", "json", "yaml", "rs"].iter().any(|it| rest.contains(it)))
        else {
            continue;
        };
        // That page and the changelog also speak of the configuration file, whose keys have no prefix.
        let is_in_file = path.ends_with("configuration.md") || path.ends_with("CHANGELOG.md");
        let is_key = match first {
            "pacing" | "boost" | "jvm" => is_in_file && is_value(&schema, &format!("config.{key}")),
            _ if is_value(&schema, first) => is_value(&schema, key),
            _ => continue,
        };
        assert!(is_key, "{path:?}: {text}");
        keys += 1;
    }
    assert!(keys > 40, "only {keys} keys were found");
}

/// Other tests check the tables of `docs/metrics.md` against what the daemon, the agent and the controller serve.
#[test]
fn every_metric_is_in_the_reference_and_every_path_is_in_the_repository() {
    let reference = read("docs/metrics.md");
    for (path, text) in quoted() {
        if text.starts_with("cripace_") {
            assert!(reference.contains(&format!("\n| `{text}` |")), "{path:?}: {text}");
        } else if ["crates/", "deploy/", "tests/", "packaging/", "scenarios/"]
            .iter()
            .any(|folder| text.starts_with(folder))
        {
            assert!(root().join(text.split_whitespace().next().unwrap()).exists(), "{path:?}: {text}");
        }
    }
}
