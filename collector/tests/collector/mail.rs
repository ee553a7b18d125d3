//! Mail through a real SMTP server that is as strict as a site's.

use std::process::Command;

use firstfault_tests::standalone::{Server, Standalone, bare_failure, write_secret};
use firstfault_tests::{cannot_run, eventually, free_port, make_certificates};

use crate::program;

const PASSWORD: &str = " p@ss: \"wörd\" #$%\\ ";

/// It wants TLS, the password, and a greeting with a real domain. `gone@` has left, and `slow@` is greylisted.
const SERVER: &str = "import ssl, sys, threading
from aiosmtpd.controller import Controller
from aiosmtpd.smtp import AuthResult
class Strict:
    tries = 0
    async def handle_RCPT(self, server, session, envelope, address, options):
        if '.' not in session.host_name or session.host_name.startswith(('[', 'localhost')):
            return '504 5.5.2 need a fully-qualified host name'
        if address.startswith('gone@'):
            return '550 5.1.1 no such user'
        self.tries += address.startswith('slow@')
        if address.startswith('slow@') and self.tries == 1:
            return '450 4.2.0 greylisted'
        envelope.rcpt_tos.append(address)
        return '250 OK'
    async def handle_DATA(self, server, session, envelope):
        print(*(f'delivered to {address}' for address in envelope.rcpt_tos), sep='\\n', flush=True)
        return '250 OK'
def check(server, session, envelope, mechanism, given):
    return AuthResult(success=given.password == sys.argv[2].encode(), handled=False)
tls = ssl.create_default_context(ssl.Purpose.CLIENT_AUTH)
tls.load_cert_chain('server.pem', 'server.key')
how = dict(tls_context=tls) if sys.argv[3] == 'starttls' else dict(ssl_context=tls, auth_require_tls=False)
Controller(Strict(), hostname='127.0.0.1', port=int(sys.argv[1]), authenticator=check, auth_required=True, ready_timeout=60, **how).start()
print('ready', flush=True)
threading.Event().wait()";

/// The server, and a collector that mails `to` and is not yet started.
fn site(security: &str, to: &str) -> Option<(Server, Standalone)> {
    let python = || Command::new("/usr/bin/python3");
    if !python().args(["-c", "import aiosmtpd"]).output().is_ok_and(|ran| ran.status.success()) {
        cannot_run("python3-aiosmtpd is not installed");
        return None;
    }
    let port = free_port().to_string();
    let email = format!(
        "server: '127.0.0.1:{port}', security: {security}, from: ff@lab.test, to: [{to}], user: ff, password_file: password"
    );
    let rules = "rules: [{to: [team], group_wait: 0s}]";
    let settings =
        format!("alerts: {{ca_file: ca.pem, receivers: {{team: {{email: {{{email}}}}}}}, {rules}}}");
    let collector = Standalone::plan(program(), None, &settings);
    make_certificates(collector.folder.path());
    // As Windows saves it.
    write_secret(&collector.file("password"), &format!("\u{feff}{PASSWORD}\r\n"));
    let mut server = Server::start(
        python().current_dir(collector.folder.path()).args(["-c", SERVER, &port, PASSWORD, security]),
    );
    server.until("the mail server", |server| server.log().contains("ready").then_some(()));
    Some((server, collector))
}

fn delivered(server: &Server, name: &str) -> usize {
    server.log().matches(&format!("delivered to {name}@")).count()
}

#[test]
fn a_refused_or_greylisted_address_holds_up_nobody_and_nobody_gets_a_mail_twice() {
    let Some((server, mut collector)) =
        site("starttls", "ada@lab.test, gone@lab.test, slow@lab.test, bob@lab.test")
    else {
        return;
    };
    collector.restart();
    for (mails, user) in [(1, "alice"), (2, "carol")] {
        collector.post(&bare_failure(user, user, "n1"));
        let counts = || ["ada", "bob", "slow", "gone"].map(|name| delivered(&server, name));
        eventually("the mail to reach all who can get it", || {
            (counts() == [mails, mails, mails, 0]).then_some(())
        });
    }
    assert!(collector.server().log().contains("to gone@lab.test: permanent error (550)"));
}

#[test]
fn an_alert_waits_while_the_password_is_wrong() {
    let Some((server, mut collector)) = site("tls", "ada@lab.test, bob@lab.test") else { return };
    write_secret(&collector.file("password"), PASSWORD.trim());
    collector.restart();
    collector.post(&bare_failure("1", "alice", "n1"));
    eventually("a try", || {
        collector.server().log().contains("will try the receiver team again").then_some(())
    });
    write_secret(&collector.file("password"), PASSWORD);
    crate::access::reload(&collector, "reloaded");
    eventually("the mail", || (delivered(&server, "ada") + delivered(&server, "bob") == 2).then_some(()));
}
