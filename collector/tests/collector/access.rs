//! Tokens, TLS, limits and reloading.

use std::fs;
use std::io::{Read, Write};
use std::net::TcpStream;
use std::os::unix::fs::PermissionsExt;
use std::process::Command;
use std::thread;
use std::time::{Duration, Instant};

use firstfault_tests::eventually;
use firstfault_tests::make_certificates;
use firstfault_tests::standalone::{
    ADMIN_TOKEN, NODE_TOKEN, Standalone, bare_failure, is_installed, request, write_secret,
};
use nix::sys::signal::Signal;

use crate::{Store, program};

const NO_TOKENS: &str = "node_token_file: null, admin_token_file: null";

/// Sends SIGHUP, and waits for one more line of the log with `words`.
pub fn reload(collector: &Standalone, words: &str) {
    let count = || collector.server().log().matches(words).count();
    let before = count();
    collector.server().signal(Signal::SIGHUP);
    eventually("the reload", || (count() > before).then_some(()));
}

fn status(collector: &Standalone, method: &str, path: &str, headers: &[(&str, &str)]) -> u16 {
    request(method, &format!("{}{path}", collector.url), headers, b"").unwrap().status
}

#[test]
fn the_node_token_posts_and_fetches_by_id_but_cannot_browse() {
    let collector = Store::Sqlite.collector("");
    collector.post(&bare_failure("1", "alice", "n1"));
    let statuses = |path| {
        ["", "wrong", NODE_TOKEN, ADMIN_TOKEN].map(|token| collector.ask("GET", path, token, b"").status)
    };
    assert_eq!(statuses("/api/v1/records/1"), [401, 401, 200, 200]);
    for page in ["/", "/records", "/records/1", "/nodes", "/overview", "/feed.atom", "/api/v1/records?job=1"]
    {
        assert_eq!(statuses(page), [401, 401, 403, 200], "{page}");
    }
    assert_eq!(statuses("/nodes/n9"), [401, 401, 403, 200]);
    assert_eq!(statuses("/incidents/9"), [401, 401, 403, 404]);
}

#[test]
fn settings_that_would_expose_records_are_refused_with_the_reason() {
    for (settings, reason) in [
        ("listen: '0.0.0.0:0'".to_owned(), "the tokens would cross the network in the clear"),
        ("trusted_proxy: {header: X-User}".into(), "set collector.trusted_proxy.secret_file"),
        ("trusted_proxy: {header: X-User, secret_file: node.token}".into(), "are the same"),
        ("admin_token_file: public".into(), "run `chmod o= public`"),
        ("tls: {certificate_file: node.token, key_file: public}".into(), "run `chmod o= public`"),
        ("node_token_file: absent.token".into(), "cannot read absent.token"),
        ("node_token_file: admin.token".into(), "are the same"),
        ("tls: {certificate_file: node.token, key_file: node.token}".into(), "cannot read a PEM private key"),
    ] {
        let collector = Standalone::plan(program(), None, &format!("collector: {{{settings}}}"));
        fs::write(collector.file("public"), "s3cret").unwrap();
        fs::set_permissions(collector.file("public"), fs::Permissions::from_mode(0o644)).unwrap();
        let output = collector.command().arg("check").output().unwrap();
        let said = String::from_utf8_lossy(&output.stderr);
        assert!(!output.status.success() && said.contains(reason), "{said}");
    }
}

#[test]
fn the_node_token_lists_only_the_records_of_the_one_user_whom_it_names() {
    let collector = Store::Sqlite.collector("");
    for id in ["100-a", "1000-a", "1000-b", "10000-a", "1000.a"] {
        let mut record = bare_failure(id, "alice", "n1");
        record["job"]["id"] = "7".into();
        collector.post(&record);
    }
    let bearer = format!("Bearer {NODE_TOKEN}");
    let ask = |path: &str, uid| {
        let headers = [("Authorization", &*bearer), ("Firstfault-Uid", uid)];
        request("GET", &format!("{}{path}", collector.url), &headers, b"").unwrap()
    };
    for query in ["", "job=7", "user=alice"] {
        let listed = ask(&format!("/api/v1/records?{query}"), "1000").ok().list("records");
        assert_eq!(listed.iter().map(|record| &record["id"]).collect::<Vec<_>>(), ["1000-b", "1000-a"]);
    }
    assert_eq!(["1000", "100", "*"].map(|uid| ask("/api/v1/records/1000-a", uid).status), [200, 404, 400]);
    for path in ["/api/v1/incidents", "/api/v1/events", "/api/v1/nodes", "/records"] {
        assert_eq!(ask(path, "1000").status, 403, "{path}");
    }
}

#[test]
fn with_no_tokens_named_the_collector_makes_private_ones_and_keeps_them() {
    let mut collector =
        Standalone::plan(program(), None, &format!("collector: {{{NO_TOKENS}, database: db/r.db}}"));
    assert!(collector.command().arg("check").output().unwrap().status.success());
    assert!(!collector.file("db").exists());
    collector.restart();
    assert!(collector.server().log().contains("the new admin token is in db/admin.token"));
    let [node, admin] = ["db/node.token", "db/admin.token"].map(|name| {
        assert_eq!(fs::metadata(collector.file(name)).unwrap().permissions().mode() & 0o777, 0o600);
        fs::read_to_string(collector.file(name)).unwrap().trim().to_owned()
    });
    collector.restart();
    let statuses =
        ["", &node, &admin].map(|token| collector.ask("GET", "/api/v1/records", token, b"").status);
    assert_eq!(statuses, [401, 403, 200]);
    assert_eq!(status(&collector, "POST", "/api/v1/records", &[]), 401);
}

#[test]
fn a_proxys_header_counts_only_with_its_secret_from_its_address_and_for_the_listed_users() {
    let proxy = |address| {
        format!(
            "collector: {{trusted_proxy: {{header: X-User, secret_file: proxy, addresses: [{address}], users: [ada]}}}}"
        )
    };
    let mut collector = Standalone::plan(program(), None, &proxy("127.0.0.1"));
    write_secret(&collector.file("proxy"), "right");
    collector.restart();
    let secret = |secret| ("Firstfault-Proxy-Secret", secret);
    let (ada, bob) = (("X-User", "ada"), ("X-User", "bob"));
    let with = |headers: &[_]| status(&collector, "GET", "/", headers);
    assert_eq!(with(&[ada, secret("right")]), 200);
    for forged in [&[ada][..], &[ada, secret("wrong")], &[bob, secret("right")], &[ada, bob, secret("right")]]
    {
        assert_eq!(with(forged), 401, "{forged:?}");
    }
    assert_eq!(
        status(&collector, "POST", "/sign-out", &[ada, secret("right"), ("Origin", "http://other.test")]),
        403
    );
    collector.configure(&proxy("127.0.0.2"));
    reload(&collector, "reloaded");
    assert_eq!(with(&[ada, secret("right")]), 401);
}

#[test]
fn wrong_tokens_are_slowed_down_and_lock_nobody_out() {
    let collector = Store::Sqlite.collector("");
    let began = Instant::now();
    (0..12).for_each(|_| assert_eq!(collector.ask("GET", "/", "wrong", b"").status, 401));
    assert!(began.elapsed() >= Duration::from_secs(1));
    collector.post(&bare_failure("1", "alice", "n1"));
}

/// The cookie of a new session.
fn sign_in(collector: &Standalone) -> String {
    let form = [("Content-Type", "application/x-www-form-urlencoded")];
    let body = format!("token={ADMIN_TOKEN}&back=//other.test");
    let signed_in = request("POST", &format!("{}/sign-in", collector.url), &form, body.as_bytes()).unwrap();
    assert_eq!(signed_in.headers["location"], "/");
    signed_in.headers["set-cookie"].to_str().unwrap().split(';').next().unwrap().to_owned()
}

/// Follows the event stream with `header`, runs `revoke` once it is open, and waits for its end.
fn assert_stream_ends(collector: &Standalone, header: (&str, &str), revoke: impl FnOnce()) {
    let opened = || collector.get("/metrics").text.contains(r#"route="/api/v1/events",code="200""#);
    thread::scope(|scope| {
        let stream = scope.spawn(|| status(collector, "GET", "/api/v1/events", &[header]));
        eventually("the stream to open", || opened().then_some(()));
        assert!(!stream.is_finished());
        revoke();
        assert_eq!(stream.join().unwrap(), 200);
    });
}

#[test]
fn signing_out_ends_that_session_and_its_event_stream_for_good() {
    let mut collector = Store::Sqlite.collector("");
    let (leaving, staying) = (sign_in(&collector), sign_in(&collector));
    assert_stream_ends(&collector, ("Cookie", &leaving), || {
        assert_eq!(status(&collector, "POST", "/sign-out", &[("Cookie", &leaving)]), 303);
    });
    collector.restart();
    assert_eq!(
        [&leaving, &staying].map(|cookie| status(&collector, "GET", "/", &[("Cookie", cookie)])),
        [401, 200]
    );
}

#[test]
fn an_event_stream_ends_with_its_token() {
    let collector = Store::Sqlite.collector("");
    assert_stream_ends(&collector, ("Authorization", &format!("Bearer {ADMIN_TOKEN}")), || {
        fs::write(collector.file("admin.token"), "new").unwrap();
        reload(&collector, "reloaded");
    });
}

#[test]
fn a_reload_takes_a_new_token_and_ends_old_sessions_but_keeps_good_settings_over_bad() {
    let collector = Store::Sqlite.collector("");
    let cookie = &*sign_in(&collector);
    let with = |cookie| status(&collector, "GET", "/", &[("Cookie", cookie)]);
    let prolonged = cookie.replace('=', "=9");
    assert_eq!([with(cookie), with(&prolonged)], [200, 401]);

    fs::write(collector.file("admin.token"), "").unwrap();
    reload(&collector, "keeping the old settings");
    assert_eq!(with(cookie), 200);
    fs::write(collector.file("admin.token"), "new").unwrap();
    reload(&collector, "reloaded");
    assert_eq!([with(cookie), collector.ask("GET", "/", "new", b"").status], [401, 200]);
}

#[test]
fn https_is_served_to_a_client_that_trusts_the_private_authority() {
    if !is_installed("curl") {
        return;
    }
    let mut collector = Standalone::plan(
        program(),
        None,
        "collector: {tls: {certificate_file: server.pem, key_file: server.key}}",
    );
    make_certificates(collector.folder.path());
    collector.restart();
    assert!(collector.url.starts_with("https://"));
    let health = |options: &[&str]| {
        let mut curl = Command::new("curl");
        curl.current_dir(collector.folder.path()).args(["--silent", "--noproxy", "*"]).args(options);
        curl.arg(format!("{}/healthz", collector.url)).output().unwrap().stdout
    };
    assert_eq!(health(&["--cacert", "ca.pem"]), b"ok\n");
    assert_eq!(health(&[]), b"");
}

#[test]
fn a_bad_post_is_refused_with_the_reason() {
    let collector = Store::Sqlite.collector("");
    let deep = format!(r#"{{"schema": 1, "id": "a", "x": {}"#, "[".repeat(1_000_000));
    for (body, reason) in [
        (&b""[..], "expected a JSON object"),
        (b"[1, \"a\"]", "expected a JSON object"),
        (b"{\"id\": \"\xff\"}", "invalid utf-8"),
        (br#"{"schema": 1, "id": "a""#, "EOF while parsing"),
        (br#"{"schema": 1, "id": "a", "ranks": 3}"#, "expected a sequence at line 1 column 35"),
        (br#"{"schema": 1, "id": "../a"}"#, "`id` must be"),
        (br#"{"id": "a"}"#, "`schema` must be"),
        (deep.as_bytes(), "nested more than 32 deep"),
    ] {
        let answer = collector.ask("POST", "/api/v1/records", NODE_TOKEN, body);
        assert!(answer.status == 400 && answer.text.contains(reason), "{reason}: {answer:?}");
    }
    for query in ["jbo=1", "limit=many", "since=whenever", "cursor=1", "kind=bad"] {
        let answer = collector.ask("GET", &format!("/api/v1/records?{query}"), ADMIN_TOKEN, b"");
        assert!(answer.status == 400 && answer.text.contains(query.split('=').next().unwrap()), "{answer:?}");
    }
    assert!(collector.ids("kind=all").is_empty());
}

#[test]
fn an_oversized_post_is_refused_before_its_end() {
    let collector = Store::Sqlite.collector("collector: {max_record_size: 64K}");
    let endless_chunk = format!("Transfer-Encoding: chunked\r\n\r\nffffff\r\n{}", " ".repeat(65_537));
    for rest in ["Content-Length: 999999999999\r\n\r\n", &endless_chunk] {
        let mut stream = TcpStream::connect(collector.url.trim_start_matches("http://")).unwrap();
        write!(stream, "POST /api/v1/records HTTP/1.1\r\nAuthorization: Bearer {NODE_TOKEN}\r\n{rest}")
            .unwrap();
        let mut answer = String::new();
        stream.read_to_string(&mut answer).unwrap();
        assert!(
            answer.starts_with("HTTP/1.1 413") && answer.contains("larger than the limit of 64"),
            "{answer}"
        );
    }
}

#[test]
fn a_receivers_token_goes_over_plain_http_to_another_machine_only_if_allowed() {
    let hook = "receivers: {a: {webhook: {url: 'http://hooks.lab.test/', token_file: node.token}}}";
    for allowed in [false, true] {
        let collector =
            Standalone::plan(program(), None, &format!("alerts: {{{hook}, allow_http: {allowed}}}"));
        let output = collector.command().arg("check").output().unwrap();
        assert_eq!(String::from_utf8_lossy(&output.stderr).contains("in the clear"), !allowed);
        assert_eq!(output.status.success(), allowed);
    }
}
