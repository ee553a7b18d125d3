//! What the collector's pages and totals say of real jobs and real agents.

use firstfault_tests::standalone::Browser;
use firstfault_tests::{Cluster, PATIENCE, Submission, eventually};
use serde_json::Value;

use crate::monitored_node;

/// The list under `key` in the collector's answer.
fn list(cluster: &Cluster, path: &str, key: &str) -> Vec<Value> {
    let mut answer: Value = serde_json::from_str(&cluster.collector.get(path).unwrap()).unwrap();
    serde_json::from_value(answer[key].take()).unwrap()
}

#[test]
fn an_agent_that_goes_silent_has_an_incident_until_it_returns() {
    let cluster = shared_cluster!();
    let node = monitored_node(&cluster, "");
    let await_page = |wanted: &str| {
        let page = || cluster.collector.get(&format!("/nodes/{}", node.name)).unwrap();
        eventually(wanted, || Some(page()).filter(|page| page.contains(wanted)))
    };
    let silences = |state: &str| {
        let all = list(
            &cluster,
            &format!("/api/v1/incidents?kind=silent_agent&state={state}&limit=500"),
            "incidents",
        );
        all.iter().filter(|incident| incident["node"] == *node.name).count()
    };
    await_page("Sending heartbeats");
    node.run(&format!("kill -STOP {}", node.agent_pid()));
    await_page(">Silent<");
    assert_eq!(silences("open"), 1);
    node.run(&format!("kill -CONT {}", node.agent_pid()));
    assert!(await_page("Sending heartbeats").contains("has gone silent"));
    assert!(silences("resolved") >= 1);
}

#[test]
fn a_step_is_charged_for_its_own_node_and_cores_and_not_for_its_jobs() {
    let cluster = shared_cluster!();
    let script =
        "cp /srv/bin/load charged-step; sleep 2; firstfault srun -N1 -n2 -w n2 ./charged-step sleep 3 segv";
    let job = cluster.submit(Submission::slurm(script));
    let record = job.record();
    let seconds = (record.ended_us.unwrap() - record.started_us.unwrap()) / 1_000_000;
    assert!(seconds >= 3, "{seconds}");
    let rows = list(&cluster, "/api/v1/usage?by=program&since=1h", "rows");
    let row = rows.iter().find(|row| row["name"] == "charged-step").unwrap_or_else(|| panic!("{rows:?}"));
    let charged =
        ["node_hours", "core_hours"].map(|field| (row[field].as_f64().unwrap() * 3600.0).round() as i64);
    assert_eq!((row["failures"].as_i64(), charged), (Some(1), [seconds, 2 * seconds]));
}

#[test]
fn a_jobs_page_keeps_an_arrays_tasks_a_requeue_and_another_clusters_job_apart() {
    let cluster = shared_cluster!();
    let Some(browser) = Browser::start() else { return };
    let script = "((SLURM_ARRAY_TASK_ID == 1)) && exit
        firstfault srun load sleep 1 segv
        ((SLURM_ARRAY_TASK_ID == 3 || SLURM_RESTART_COUNT)) && exit 1
        touch failed-once; load await never";
    let job = cluster.submit(Submission::slurm(script).on("n1", 1).options("--array 1-3 --requeue"));
    job.await_file("failed-once");
    let (head, task) = (cluster.node("head"), format!("{}_2", job.id));
    head.run(&format!("scontrol requeue {task}"));
    eventually("the requeue", || {
        head.run(&format!("squeue -h -j {task} -o %T")).contains("PENDING").then_some(())
    });
    // Slurm would hold the task back for two minutes.
    head.run(&format!("sleep 2; scontrol update job={task} StartTime=now"));

    let elsewhere = monitored_node(&cluster, "cluster: west");
    elsewhere.run_as("bob", &format!("LSB_JOBID={} firstfault ranks 1 'load sleep 1 segv' || true", job.id));
    job.records_within(4, PATIENCE);

    browser.sign_in(&cluster.collector.url("/"), &cluster.collector.admin_token);
    browser.fill("#find input", &format!("{}\u{e007}", job.id));
    let crashes = "return [...document.querySelectorAll('.job:first-child tbody tr')]
        .filter(row => row.innerText.includes('segmentation')).map(row => `${row.cells[0].innerText}/${row.cells[1].innerText}`)";
    eventually("each task and attempt", || {
        (browser.script(crashes) == Value::from(["2/1", "2/2", "3/1"])).then_some(())
    });
    assert_eq!(browser.texts(".job h1"), [format!("Array {} solver", job.id), format!("Job {}", job.id)]);
    let facts = browser.texts(".job .facts");
    assert!(facts[0].contains("lab") && facts[1].contains("west") && facts[1].contains("bob"), "{facts:?}");
    browser.await_text(".tasks", "segmentation fault in 2 tasks: 2-3");
    browser.inspect("cluster-job");
}
