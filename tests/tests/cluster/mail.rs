//! The hooks of `docs/admin-guide.md`, with the real Slurm, slurmdbd, Grid Engine, `mail` and an SMTP server.

use std::fs;
use std::process::Command;

use firstfault_tests::{Batch, Cluster, Job, Submission, eventually, repository, stdout_of};

const CRASH: &str = "srun load sleep 1 segv";

/// The hooks, and an SMTP server on `head`. `tests/lab/services` sets them up and takes them down.
struct Site<'a>(&'a Cluster);

const HOOKS: &str = "/srv/mail-site/share/firstfault/hooks";

impl<'a> Site<'a> {
    fn start(cluster: &'a Cluster) -> Self {
        fs::create_dir_all(cluster.outside(HOOKS)).unwrap();
        for (from, to) in [("deploy/hooks", HOOKS), ("tests/lab/services", "/srv/bin/services")] {
            stdout_of(Command::new("cp").arg("-rT").arg(repository().join(from)).arg(cluster.outside(to)));
        }
        let site = Self(cluster);
        cluster.node("head").run(&format!("services mail {}", std::process::id()));
        site
    }

    /// The text of the mail whose subject holds `words`, once it has come.
    fn mail(&self, words: &str) -> String {
        eventually(&format!("a mail about `{words}`"), || {
            let files = fs::read_dir(self.0.outside("/srv/mail-site/inbox/new")).ok()?.flatten();
            let mut mails = files.filter_map(|file| fs::read_to_string(file.path()).ok());
            mails.find(|mail| mail.lines().any(|line| line.starts_with("Subject:") && line.contains(words)))
        })
    }

    fn break_firstfault(&self) {
        self.0.node("head").run("ln -sf /bin/false /srv/mail-site/bin/firstfault");
    }
}

impl Drop for Site<'_> {
    fn drop(&mut self) {
        let _ = self.0.node("head").shell("root", "services stop").output();
    }
}

#[test]
#[ignore = "slow: tests/run --full"]
fn slurms_mail_and_accounting_carry_the_verdict_and_keep_what_was_there() {
    let mut cluster = whole_cluster!();
    cluster.slurm_changed = true;
    let (site, head) = (Site::start(&cluster), cluster.node("head"));
    head.run(&format!(
        "services accounting MailProg={HOOKS}/slurm-mail EpilogSlurmctld={HOOKS}/slurm-admin-comment"
    ));
    let submit = |script: &str, options: &str, comment: &str| {
        let options = format!("--hold --mail-type END,FAIL --mail-user alice@lab.example {options}");
        let job = cluster.submit(Submission::slurm(script).on("n1", 1).options(&options));
        head.run(&format!(
            "scontrol update job={0} AdminComment='{comment}' && scontrol release {0}",
            job.id
        ));
        job
    };
    let comments = |job: &Job| head.run(&format!("sacct -nXP -j {} -o AdminComment,SystemComment", job.id));
    let await_verdict =
        |job| eventually("the comment", || Some(comments(job)).filter(|text| text.contains("firstfault")));
    let (healthy, array) = (submit("true", "", ""), submit(CRASH, "--array 1-2", ""));
    let (crash, with_data) = (submit(CRASH, "", "billed=3, by tool"), submit(CRASH, "", "JS1:H4sIAbC="));

    let mail = site.mail(&format!("Job_id={} ", crash.id));
    assert!(mail.contains("alice@lab.example") && mail.contains("died of SIGSEGV"), "{mail}");
    assert!(
        site.mail(&format!("Job_id={}_*", array.id)).contains(&format!("firstfault: array {}", array.id))
    );
    assert!(!site.mail(&format!("Job_id={} ", healthy.id)).contains("firstfault"));
    let comment = await_verdict(&crash);
    assert!(
        comment.starts_with("billed=3, by tool; firstfault: job ") && comment.contains("segmentation"),
        "{comment}"
    );
    assert!(await_verdict(&with_data).starts_with("JS1:H4sIAbC=|firstfault: job "));
    eventually("both tasks' comments", || {
        (comments(&array).matches("segmentation").count() == 2).then_some(())
    });
    assert_eq!(comments(&healthy), "|\n");

    site.break_firstfault();
    assert!(!site.mail(&format!("Job_id={} ", submit(CRASH, "", "").id)).contains("firstfault"));
}

#[test]
#[ignore = "slow: tests/run --full"]
fn grid_engines_mail_and_epilog_carry_the_verdict() {
    let cluster = whole_cluster!();
    let site = Site::start(&cluster);
    cluster.node("head").run(&format!("services grid-engine {HOOKS}/sge-mailer {HOOKS}/sge-epilog"));
    let submit = |script| {
        cluster.submit(Submission::new(Batch::Sge, script).on("n1", 1).options("-m e -M alice@lab.example"))
    };
    let (crash, healthy) = (submit("mpirun.mpich -n 1 load sleep 1 segv"), submit("echo ran"));
    let mail = site.mail(&format!("Job {} (", crash.id));
    assert!(mail.contains("Exit Status") && mail.contains("died of SIGSEGV"), "{mail}");
    let output = crash.wait().output();
    assert!(
        output
            .lines()
            .last()
            .is_some_and(|last| last.starts_with("firstfault: ") && last.contains("segmentation")),
        "{output}"
    );
    assert!(!site.mail(&format!("Job {} (", healthy.id)).contains("firstfault"));
    assert_eq!((healthy.wait().output().as_str(), healthy.records().len()), ("ran\n", 0));

    site.break_firstfault();
    let unexplained = submit("exit 3");
    assert!(site.mail(&format!("Job {} (", unexplained.id)).contains("Exit Status      = 3"));
    assert_eq!(cluster.node("head").run("qselect -qs E || true"), "");
}

/// LSF cannot be installed here, so this calls the hooks as IBM documents that LSF does.
#[test]
#[ignore = "slow: tests/run --full"]
fn lsfs_mail_and_post_execution_carry_the_verdict() {
    let cluster = whole_cluster!();
    let (site, node) = (Site::start(&cluster), cluster.node("n1"));
    let job = cluster.submit(Submission::new(Batch::Lsf, "mpirun.mpich -n 1 load sleep 1 segv").on("n1", 1));
    let (id, dir) = (&job.wait().id, &job.dir);
    let send = |name: &str| {
        let top = format!(
            "Subject: Job {id}: <{name}> in cluster <lab> Exited\n\nJob <{name}> was submitted from host <head> by user <alice>"
        );
        node.run(&format!(
            "{{ echo '{top}'; seq 100; }} | {HOOKS}/lsf-mail -F LSF -f lsfadmin@head alice@lab.example"
        ));
        site.mail(name).replace('\r', "")
    };
    let mail = send("first");
    assert!(
        mail.contains("\n17\n18\n19\n") && mail.contains("\n100\n\nfirstfault: ") && mail.contains("SIGSEGV"),
        "{mail}"
    );

    node.run_as(
        "alice",
        &format!(
            "cd {dir}; printf '#!/bin/sh\\necho \"$*\" >posted' >bpost; chmod +x bpost
         LSF_BINDIR=$PWD LSB_JOBID={id} LSB_JOBINDEX=0 LSB_JOBEXIT_STAT=35584 {HOOKS}/lsf-post-exec"
        ),
    );
    let posted = job.file("posted");
    assert!(
        posted.starts_with("-i 31 -d firstfault: ")
            && posted.contains("segmentation")
            && posted.ends_with(&format!(" {id}\n")),
        "{posted}"
    );

    site.break_firstfault();
    assert!(send("second").trim_end().ends_with("\n100"));
}
