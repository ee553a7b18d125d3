//! What the agent costs a node, beside two daemons that sites already accept.

use std::fs;
use std::thread::sleep;
use std::time::{Duration, Instant};

use firstfault_tests::{eventually, repository};

use crate::pairs::Pairs;
use crate::site::{Daemon, Site, free_address};
use crate::table::{megabytes, row};

const RANKS: usize = 128;
const SCRAPE_INTERVAL: Duration = Duration::from_secs(15);
/// Each window then holds one heartbeat.
const IDLE_WINDOW: Duration = Duration::from_secs(10);
const WINDOWS: usize = 4;
/// The time that the daemons and the ranks get to start.
const SETTLING: Duration = Duration::from_secs(5);

pub fn with_ranks(site: &Site) {
    let (agent, address) = (site.agent(), free_address());
    let exporter =
        site.daemon(site.command("prometheus-node-exporter").arg(format!("--web.listen-address={address}")));
    let scrape = || {
        let request = ureq::get(format!("http://{address}/metrics")).config().proxy(None).build();
        request.call().and_then(|mut answer| answer.body_mut().read_to_vec())
    };
    eventually("node_exporter to answer", || scrape().ok());

    // Hangs are looked for only in ranks that have MPI loaded.
    let source = repository().join("tests/programs/load.c");
    let build = ["-O2", "-o", "load", "-Wl,--no-as-needed"];
    assert!(site.command("mpicc.mpich").args(build).arg(source).status().expect("mpicc").success());
    fs::create_dir(site.path("up")).expect("a folder");
    let seconds = (SETTLING * 2 + SCRAPE_INTERVAL * 2 * WINDOWS as u32).as_secs();
    let rank = format!("exec ./load take 8 mark up/$PMI_RANK sleep {seconds}");
    let launch = ["--record", "record.json", "mpirun.mpich", "-n", &RANKS.to_string(), "sh", "-c", &rank];
    let mut job = site.daemon(site.firstfault().args(launch));
    eventually("the ranks to start", || (fs::read_dir(site.path("up")).ok()?.count() == RANKS).then_some(()));
    sleep(SETTLING);

    // A young launch is watched more closely, so its first minute costs more than the rest.
    let minute = || side_by_side([&agent, &exporter], SCRAPE_INTERVAL, || drop(scrape().expect("metrics")));
    let ((first, memory), (second, _)) = (minute(), minute());
    assert!(job.0.wait().expect("the job ends").success());
    site.assert_agent_saw(RANKS);
    let target = "at most 0.75x node_exporter scraped every 15 s";
    for (which, cpu) in [("first", first), ("second", second)] {
        let what = format!("Agent's CPU, 128 ranks and hang detection, the job's {which} minute");
        row(&what, &cpu.describe(share), target, cpu.ratio().value <= 0.75);
    }
    let target = "at most 0.6x node_exporter";
    row(
        "Agent's resident memory, 128 ranks",
        &memory.describe(megabytes),
        target,
        memory.ratio().value <= 0.6,
    );
}

pub fn idle(site: &Site) {
    let agent = site.agent();
    // Debian's service reports once an hour. A dry run kills nothing.
    let earlyoom = site.daemon(site.command("earlyoom").args(["-r", "3600", "--dryrun"]));
    sleep(SETTLING);
    let (cpu, _) = side_by_side([&agent, &earlyoom], IDLE_WINDOW, || {});
    row("Agent's CPU, idle node", &cpu.describe(share), "at most 1x earlyoom", cpu.ratio().value <= 1.0);
}

/// The share of a core and the resident memory of two daemons, over the same windows.
fn side_by_side(daemons: [&Daemon; 2], window: Duration, each_window: impl Fn()) -> (Pairs, Pairs) {
    let measure = |_| {
        let (started, before) = (Instant::now(), daemons.map(Daemon::cpu_seconds));
        each_window();
        sleep(window.saturating_sub(started.elapsed()));
        let cpu =
            [0, 1].map(|side| (daemons[side].cpu_seconds() - before[side]) / started.elapsed().as_secs_f64());
        (cpu, daemons.map(Daemon::resident_bytes))
    };
    let (cpu, memory) = (0..WINDOWS).map(measure).unzip();
    (Pairs(cpu), Pairs(memory))
}

fn share(of_a_core: f64) -> String {
    format!("{:.4}% of a core", of_a_core * 100.0)
}
