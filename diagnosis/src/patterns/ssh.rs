//! ssh, which launchers use to reach other nodes outside a scheduler.

use super::table::*;

pub fn rows() -> Vec<Pattern> {
    vec![
        row(
            "ssh.refused",
            "Host key verification failed|Permission denied (publickey\
             |Permission denied, please try again|ssh: connect to host\
             |ssh: Could not resolve hostname|ssh_exchange_identification\
             |kex_exchange_identification|pam_slurm_adopt",
        )
        .regex(concat!(
            r"ssh: (?:connect to host|Could not resolve hostname) {host}",
            r"|Host key verification failed|Permission denied[ ,]+[(p]|_exchange_identification",
            r"|Access denied by pam_slurm_adopt",
        ))
        .error(LaunchFailure)
        .says("ssh could not reach {host}")
        .advice(
            "check that `ssh NODE true` works from the first node with no prompt, or let the \
                 launcher use the scheduler",
        )
        .matches("ssh: connect to host n2 port 22: Connection refused"),
        row("ssh.closed", "closed by remote host")
            .regex(r"Connection to {peer_host} closed by remote host")
            .clue(NodeFailure)
            .by(Peer)
            .matches("Connection to n2 closed by remote host."),
        row("ssh.killed", "Killed by signal ")
            .regex(r"^Killed by signal {signal}\.")
            .teardown(Killed)
            .by(Launcher)
            .matches("Killed by signal 15."),
    ]
}
