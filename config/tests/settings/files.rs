//! Settings and token files, however an editor saved them.

use std::fs;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};

use firstfault_config::{Settings, Token};
use tempfile::TempDir;

use crate::parse;

fn file(bytes: impl AsRef<[u8]>) -> (TempDir, PathBuf) {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("file");
    fs::write(&path, bytes).unwrap();
    fs::set_permissions(&path, fs::Permissions::from_mode(0o600)).unwrap();
    (folder, path)
}

#[test]
fn an_empty_file_and_empty_sections_give_the_defaults() {
    for text in [
        "",
        "\n",
        "# nothing\n",
        "---\n",
        "{}",
        "agent:\nprefix:\nendpoint: {}\ncollector:\n  # listen: x\n",
        "agent: null\nalerts: {receivers: ~, rules: null}\ncollector: {tls: null}\npatterns: {advice: null, messages: }",
    ] {
        assert_eq!(format!("{:?}", parse(text).unwrap()), format!("{:?}", Settings::default()), "{text:?}");
    }
}

#[test]
fn byte_order_marks_utf16_and_other_line_ends_are_read() {
    let text = "cluster: zürich\nagent:\n  host:\tn1 \n";
    let utf16 = |unit: fn(u16) -> [u8; 2]| format!("\u{feff}{text}").encode_utf16().flat_map(unit).collect();
    for bytes in [
        format!("\u{feff}{text}").into_bytes(),
        text.replace('\n', "\r\n").into_bytes(),
        text.replace('\n', "\r").into_bytes(),
        utf16(u16::to_le_bytes),
        utf16(u16::to_be_bytes),
    ] {
        let settings = Settings::load(Some(&file(bytes).1)).unwrap();
        assert_eq!((settings.cluster.unwrap(), settings.agent.host.unwrap()), ("zürich".into(), "n1".into()));
    }
}

#[test]
fn a_file_that_cannot_be_used_is_named_with_the_reason() {
    let problem = |path: &Path| Settings::load(Some(path)).unwrap_err().to_string();
    assert!(problem(Path::new("/no/such.yaml")).starts_with("/no/such.yaml: No such file"));
    assert!(problem(Path::new("/")).starts_with("/: Is a directory"));
    assert_eq!(problem(Path::new("/dev/zero")), "/dev/zero: is larger than the limit of 256 KiB");
    assert!(
        problem(&file(b"\ncluster: z\xfcrich").1).ends_with(":2: is not valid UTF-8: save it as UTF-8 text")
    );
    assert!(problem(&file(b"a\0:\0").1).ends_with("holds NUL bytes: save it as UTF-8 text"));

    let (folder, _) = file("");
    assert!(std::process::Command::new("mkfifo").arg(folder.path().join("pipe")).status().unwrap().success());
    assert!(problem(&folder.path().join("pipe")).ends_with("is a named pipe, not a file"));
}

#[test]
fn a_token_is_one_word_and_never_shows_in_debug_output() {
    let token = Token::read(&file("\u{feff} s3cret\r\n").1).unwrap();
    assert_eq!((token.reveal(), &*format!("{token:?}")), ("s3cret", "Token(..)"));
    for (content, problem) in
        [("\n", "is empty"), ("s3cret\nmore", "must hold one word"), (&"x".repeat(70_000), "limit of 64 KiB")]
    {
        let error = Token::read(&file(content).1).unwrap_err().to_string();
        assert!(error.contains(problem) && !error.contains("s3cret"), "{error}");
    }
}

#[test]
fn a_token_that_others_can_read_or_replace_is_refused_with_a_command_that_mends_it() {
    let (_folder, path) = file("s3cret");
    for mode in [0o644, 0o602, 0o666] {
        fs::set_permissions(&path, fs::Permissions::from_mode(mode)).unwrap();
        let error = Token::read(&path).unwrap_err().to_string();
        let command = error.split('`').nth(1).unwrap();
        assert!(std::process::Command::new("sh").args(["-c", command]).status().unwrap().success());
        assert_eq!(Token::read(&path).unwrap().reveal(), "s3cret", "{error}");
    }
}

#[test]
fn a_token_may_go_in_the_clear_only_to_this_machine_unless_the_settings_allow_it() {
    let (strict, lax) =
        (Settings::default().endpoint, parse("endpoint: {allow_http: true}").unwrap().endpoint);
    for url in ["https://head/a", "http://127.0.0.1:7463/a", "http://LOCALHOST/a", "http://[::1]:7463"] {
        assert!(strict.check_cleartext(url).is_ok(), "{url}");
    }
    for url in ["http://head/a", "http://127.0.0.1.lab.test/", "http://localhost@head/", "http://0.0.0.0/"] {
        assert!(strict.check_cleartext(url).is_err() && lax.check_cleartext(url).is_ok(), "{url}");
    }
}

#[test]
fn a_no_break_space_may_stand_before_a_unit() {
    let settings = parse("agent: {spool_limit: 2\u{a0}MiB, hang_after: 1\u{202f}h}").unwrap();
    assert_eq!(settings, parse("agent: {spool_limit: 2M, hang_after: 60m}").unwrap());
}
