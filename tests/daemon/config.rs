//! `cripace config`

use serde_json::json;

use crate::support::{kernel::write, node::*};

pub async fn check(text: impl AsRef<[u8]>) -> Result<String, String> {
    let folder = tempfile::tempdir().unwrap();
    std::fs::write(folder.path().join("my.toml"), text).unwrap();
    output(cripace(&["config", "check", "my.toml"]).current_dir(&folder)).await
}

#[tokio::test]
async fn the_default_text_is_the_default_settings_with_every_key() {
    let text = output(&mut cripace(&["config", "default"])).await.unwrap();
    assert!(check("\u{feff} \r\n").await.unwrap_err().contains("my.toml is empty"));
    let settings = check("# Nothing").await.unwrap();
    assert_eq!(check(&text).await.unwrap(), settings);
    assert_eq!(check(&settings).await.unwrap(), settings);
    for (key, _) in settings.lines().filter_map(|line| line.split_once(" = ")) {
        assert!(text.contains(&format!("\n{key} = ")), "{key}");
    }
}

#[tokio::test]
async fn a_file_is_read_the_same_with_a_byte_order_mark_or_crlf() {
    let sample = r#"mode = "enforce"  # or "observe"

[pacing]
max_starting = "auto"
rate = "auto"
burst = "auto"
adaptive = true
slot_timeout = "5m"
max_wait = "10m"
"#;
    let read = check(sample).await.unwrap();
    assert!(read.contains(r#"max_wait = "600s""#), "{read}");
    assert_eq!(check(format!("\u{feff}{}", sample.replace('\n', "\r\n"))).await.unwrap(), read);
}

#[tokio::test]
async fn values_may_be_spelled_as_people_and_templates_do() {
    for (key, spellings, read) in [
        ("max_starting", &["4", "'4'", "4.0"][..], "4"),
        ("burst", &["'AUTO'", "' auto '"], r#""auto""#),
        ("rate", &["'0.5/s'", "'30/min'", "'30 per minute'", "'1/2s'", "'1800 / h'", "'30/m'"], r#""0.5/s""#),
        ("slot_timeout", &["'90s'", "'1m30s'", "'1.5 minutes'", "'90 Sec'", "'PT1M30S'"], r#""90s""#),
        ("adaptive", &["false", "'False'"], "false"),
    ] {
        for spelling in spellings {
            let settings = check(format!("[pacing]\n{key} = {spelling}")).await.unwrap();
            assert!(settings.contains(&format!("\n{key} = {read}\n")), "{spelling}: {settings}");
        }
    }
}

#[tokio::test]
async fn every_error_names_the_file_the_line_and_the_fix() {
    const QUOTES: &str = r#"with text in plain quotes, such as rate = "2/s""#;
    for (table, line, fix) in [
        ("", "mode = 'dry-run'", r#"write "enforce" or "observe""#),
        ("", "rate = '2/s'", "unknown field `rate`, expected one of `mode`, `paused`, `pacing`"),
        ("", "[pasing]", "expected one of `mode`, `paused`, `pacing`, `boost`, `jvm`, `weights`"),
        ("", "pacing = 2", "under a [pacing] line"),
        ("", "[weights]", "expected a sequence"),
        ("", "[[weights]]", "missing field `workload`"),
        ("[pacing]", "mode = 'observe'", "unknown field `mode`, expected one of `max_starting`"),
        ("[pacing]", "max-starting = 2", "expected one of `max_starting`"),
        ("[pacing]", "max_starting = 0", "a whole number from 1"),
        ("[pacing]", "burst = 1.5", "a whole number from 1"),
        ("[pacing]", "max_in_flight = true", "a whole number from 1"),
        ("[pacing]", "rate = 2", "a rate with its unit"),
        ("[pacing]", "rate = '0/s'", "a rate with its unit"),
        ("[pacing]", "rate = '1/0s'", "a rate with its unit"),
        ("[pacing]", "rate = '1,5/s'", "a rate with its unit"),
        ("[pacing]", "slot_timeout = 300", "a time with its unit"),
        ("[pacing]", "slot_timeout = '5M'", "a time with its unit"),
        ("[pacing]", "max_wait = '-5m'", "a time with its unit"),
        ("[pacing]", "adaptive = 'yes'", "write true or false"),
        ("[pacing]", "exempt_namespaces = ['kube-*']", "exact namespace names"),
        ("[pacing]", "rate = 2/s", QUOTES),
        ("[pacing]", "rate = 0.5/s", QUOTES),
        ("[pacing]", "rate = auto", QUOTES),
        ("[pacing]", "rate = “2/s”", QUOTES),
        ("", "```toml", "as key = value"),
        ("[pacing]", "burst: 2", "as key = value"),
        ("mode = 'observe'", "mode = 'enforce'", "write each key once"),
        ("[[weights]]", "workload = 'cart'", r#"such as "shop/cart""#),
        ("[[weights]]", "container = 3", "a name in quotes"),
        ("[[weights]]", "cores = nan", "a number from 0"),
        ("[pacing]", "max_wait = '1,200s'", "the comma could mark thousands or decimals"),
        ("[pacing]", "slot_timeout = 'PT1,5M'", "the comma could"),
        ("[pacing]", "rate = '1/1,5s'", "the comma could"),
        ("[pacing]", "rate = '1,200/min'", "the comma could"),
        ("[pacing]", "burst = 1,200", "the comma could"),
        ("[boost]", "max_cores = '1,5'", "the comma could"),
        ("[pacing]", "max_wait = '1.200s'", "the point could mark thousands or decimals"),
        ("[pacing]", "max_starting = 1.000", "the point could"),
        ("", "[[namespaces]]", "missing field `names`"),
        ("[[namespaces]]", "names = ['CI-*']", "where * stands for any letters"),
    ] {
        let error = check(format!("# mine\r\n{table}\r\n{line}\r\n")).await.expect_err(line);
        assert!(error.contains("my.toml, line 3: ") && error.contains(fix) && error.contains(line), "{error}");
    }
}

#[tokio::test]
async fn a_fault_that_cannot_be_seen_is_named() {
    for (text, cause) in [
        ("mode =\u{a0}'observe'", "a space that is not a plain one, U+00A0"),
        ("mode = '\u{ff4f}bserve'", "a character that is not ASCII, U+FF4F"),
        ("[pacing]\nannotation_namespaces = ['shop\u{200b}']", "U+200B"),
        ("# mine\rmode = 'observe'\r", "save the file with LF or CRLF"),
    ] {
        let error = check(text).await.unwrap_err();
        assert!(error.contains(cause), "{error}");
    }
    assert!(!check("\u{feff}mode = 'watch' # caf\u{e9}").await.unwrap_err().contains("U+"));
}

#[tokio::test]
async fn a_file_that_is_not_utf_8_or_is_too_large_is_named() {
    assert!(check(b"\n# caf\xe9").await.unwrap_err().contains("my.toml, line 2: this is not UTF-8"));
    assert!(check("#".repeat((1 << 20) + 1)).await.unwrap_err().contains("my.toml is larger than the limit"));
}

fn weight(workload: &str, container: &str) -> String {
    format!("[[weights]]\nworkload = '{workload}'\ncontainer = '{container}'\ncores = 1.125\ncpu_seconds = 9\n")
}

#[tokio::test]
async fn a_weight_that_can_match_nothing_is_told_its_form() {
    check(weight("shop/cart-1.200", "app")).await.unwrap();
    for (workload, container, form) in [
        ("shop/Deployment/Cart", "app", r#"with no kind, such as "shop/cart""#),
        ("shop/cart*", "app", "line 2: this can match no workload"),
        ("shop/cart", "", "line 3: this can match no container"),
        ("shop/cart", "App", r#"as in the pod's spec, such as "app""#),
    ] {
        let error = check(weight(workload, container)).await.unwrap_err();
        assert!(error.contains(form), "{error}");
    }
}

#[tokio::test]
async fn a_doubtful_value_is_rejected_and_a_stored_copy_that_has_one_keeps_its_other_settings() {
    let pacing = "mode = 'observe'\n[pacing]\nmax_wait = '1,200s'\nmax_starting = 3\n";
    let text = [pacing, &weight("shop/cart", ""), &weight("shop/till", "app")].concat();
    let mut node = Node::new(&text);
    let copy = json!({"version": 1, "path": node.path("config.toml"), "text": text});
    write(&node.path("state/config.json"), &copy.to_string());
    node.spawn(node.command()).await;
    let status = node.status().await;
    assert!(status["mode"] == "observe" && status["max_starting"] == 3, "{status}");
    assert!(status["config_error"].as_str().unwrap().contains("line 3: the comma"), "{status}");
    node.logs("the last good settings are in force").await;
    let weights = node.ask(&["weights"]).await;
    assert!(weights.contains("shop/till") && !weights.contains("shop/cart"), "{weights}");
}

#[tokio::test]
async fn a_list_of_exempt_namespaces_without_kube_system_gets_a_warning() {
    const WARNING: &str = "kube-system is not exempt";
    let text = "[pacing]\nexempt_namespaces = ['monitoring']\n";
    assert!(check(text).await.unwrap().contains(&format!("# Warning: {WARNING}")));
    let by_rule = format!("{text}[[namespaces]]\nnames = ['kube-*']\nexempt = true");
    assert!(!check(by_rule).await.unwrap().contains("Warning"));
    let (node, _) = Node::start(text).await;
    node.logs(WARNING).await;
    assert!(node.ask(&["status"]).await.contains(WARNING));
}

#[tokio::test]
async fn rules_are_shown_as_they_were_read_and_an_exempt_one_has_no_limits() {
    let rule = "[[namespaces]]\nnames = ['ci-*']\nrate = '9/8s'\nmax_starting = '2'\nmax_wait = 'never'\n";
    let read = check(rule).await.unwrap();
    assert!(
        read.ends_with("names = [\"ci-*\"]\nrate = \"1.1250/s\"\nmax_starting = 2\nmax_wait = \"never\"\n"),
        "{read}"
    );
    assert_eq!(check(&read).await.unwrap(), read);
    assert!(check(format!("{rule}exempt = true")).await.unwrap_err().contains("is exempt, so remove its limits"));
}
