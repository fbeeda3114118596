//! `cripace config`

use crate::support::node::*;

pub async fn check(text: impl AsRef<[u8]>) -> Result<String, String> {
    let folder = tempfile::tempdir().unwrap();
    std::fs::write(folder.path().join("my.toml"), text).unwrap();
    output(cripace(&["config", "check", "my.toml"]).current_dir(&folder)).await
}

#[tokio::test]
async fn the_default_text_is_the_default_settings_with_every_key() {
    let text = output(&mut cripace(&["config", "default"])).await.unwrap();
    let settings = check("").await.unwrap();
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
        ("", "rate = '2/s'", "move it under a [pacing] line"),
        ("", "[pasing]", "expected one of `mode`, `pacing`, `boost`, `weights`"),
        ("", "pacing = 2", "under a [pacing] line"),
        ("", "[weights]", "in double brackets"),
        ("", "[[weights]]", "needs workload, container, cores and cpu_seconds"),
        ("[pacing]", "mode = 'observe'", "move it above the first line in brackets"),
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
        ("[pacing]", "burst: 2", "as key = value"),
        ("mode = 'observe'", "mode = 'enforce'", "write each key once"),
        ("[[weights]]", "workload = 'cart'", r#"such as "shop/cart""#),
        ("[[weights]]", "container = 3", "a name in quotes"),
        ("[[weights]]", "cores = nan", "a number from 0"),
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
        ("```toml\nmode = 'observe'\n```", "remove the ``` lines"),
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
