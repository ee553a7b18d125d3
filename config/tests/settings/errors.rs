//! An error names the file, the line and the key, and says what to write instead.

use crate::parse;

#[test]
fn each_usual_slip_gets_its_line_its_key_and_its_remedy() {
    for (text, expected) in [
        ("cluster: a\nagnet:\n  host: b", "2: agnet: unknown key; did you mean `agent`?"),
        ("agent:\n  host: b\n  state-dir: /x", "3: agent.state-dir: unknown key; did you mean `state_dir`?"),
        ("endpoint:\n  token: abc", "2: endpoint.token: unknown key; did you mean `token_file`?"),
        ("endpoint:\n  URL: http://a", "2: endpoint.URL: unknown key; did you mean `url`?"),
        ("agent:\nsocket: /x", "2: socket: unknown key; did you mean `socket`, indented under `agent:`?"),
        ("agent.socket: /x", "1: agent.socket: unknown key; did you mean `socket`, indented under `agent:`?"),
        ("agent:\n  cluster: a", "2: agent.cluster: unknown key; did you mean `cluster`, not indented?"),
        ("prefix:\n  zzz: 1", "2: prefix.zzz: unknown key; expected one of: wait, record_dir"),
        ("agent:\n\n  spool_limit: lots", "3: agent.spool_limit: `lots` is not a size: write it like 512M"),
        ("prefix:\n  wait: 30", "2: prefix.wait: `30` is not a duration: write it like 500ms, 30s"),
        (
            "collector:\n  keep_records: 6m",
            "2: collector.keep_records: `6m` could be minutes or months: write 6min, or 183d",
        ),
        ("agent:\n  keep_records: 1 M", "2: agent.keep_records: `1 M` could be minutes or months"),
        ("agent:\n  keep_records: 1y", "2: agent.keep_records: `1y` has no fixed length: write it in days"),
        ("agent:\n  spool_limit: 256", "2: agent.spool_limit: `256` could be bytes or MiB"),
        ("agent:\n  hang_after: never", "2: agent.hang_after: `never` is not a duration"),
        (
            "patterns:\n  advice: {deadlok: x}",
            "2: patterns.advice.deadlok: unknown value `deadlok`; did you mean `deadlock`?",
        ),
        ("agent:\n  warnings: maybe", "2: agent.warnings: found string \"maybe\", expected true or false"),
        ("agent: fast", "1: agent: found string \"fast\", expected indented keys such as `socket:`"),
        ("- agent", "1: found sequence, expected sections such as `agent:`"),
        ("# a\nagent:\n  sample_interval: 0", "3: agent.sample_interval: 0s is out of range: use 10ms to 1h"),
        ("agent:\n  host: a\n  socket:\n", "3: agent.socket: is empty: give a path, or leave the key out"),
        ("endpoint:\n  url: head:7463", "2: endpoint.url: is not a URL"),
        ("endpoint:\n  fallback_urls:\n  - http://a\n  - b", "4: endpoint.fallback_urls[1]: is not a URL"),
        ("cluster: a\nagent:\n  host: a\nagent:\n  host: b", "3: agent: is given twice"),
        ("cluster:\u{a0}a\nagent:\n  host: b", "1: holds a no-break space"),
        ("```yaml\ncluster: a\n```", "1: is a Markdown fence"),
        ("agent:\n\thost: a", "2: is indented with a tab: YAML takes only spaces"),
        ("agent:\n  host: a\n   socket: b", "3: is not valid YAML"),
    ] {
        let error = parse(text).unwrap_err().to_string();
        assert!(error.starts_with(&format!("site.yaml:{expected}")), "{text:?} gave {error}");
    }
}

#[test]
fn a_second_document_is_refused_rather_than_ignored() {
    let error = parse("cluster: a\n---\ncluster: b").unwrap_err();
    assert!(error.problem.contains("more than one YAML document"), "{error}");
}

#[test]
fn an_error_stays_on_one_short_line_whatever_the_file_holds() {
    let error = parse(&format!("\"\\e[2J\\n{}\": 1", "x".repeat(900))).unwrap_err().to_string();
    assert!(!error.contains(char::is_control) && error.len() < 600, "{error}");
}

#[test]
fn deep_nesting_and_alias_bombs_are_refused() {
    let error = parse(&format!("\ncluster: {}", "[".repeat(200_000))).unwrap_err();
    assert_eq!(error.to_string(), "site.yaml:2: brackets nest deeper than the limit of 64");
    assert!(parse(&format!("cluster:\n{}a", "- ".repeat(50_000))).is_err());
    let level = |n: usize| format!("  a{}: &a{} [{}]\n", n + 1, n + 1, format!("*a{n},").repeat(9));
    assert!(parse(&format!("cluster:\n  a0: &a0 x\n{}", (0..30).map(level).collect::<String>())).is_err());
}
