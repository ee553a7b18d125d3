//! What goes wrong with firstfault's own parts. Each trouble comes and goes by itself, so they overlap.

use std::sync::atomic::{AtomicBool, Ordering};
use std::thread::sleep;
use std::time::Duration;

use firstfault_tests::{Cluster, Node, poll};

use crate::link::Link;

/// The collector's disk.
const DATABASE_DIR: &str = "/var/local/database";

pub struct Trouble<'a> {
    name: String,
    /// Begins it with `true`, and ends it with `false`.
    set: Box<dyn Fn(bool) + Send + 'a>,
}

impl<'a> Trouble<'a> {
    fn new(name: String, set: impl Fn(bool) + Send + 'a) -> Self {
        Self { name, set: Box::new(set) }
    }

    fn full_disk(node: Node<'a>, folder: &'static str) -> Self {
        Self::new(format!("the disk of {} was full", node.name), move |full| {
            node.run(&if full {
                format!("! cat /dev/zero >{folder}/ballast")
            } else {
                format!("rm {folder}/ballast")
            });
        })
    }

    /// Comes for up to 8 s, about twice a minute.
    pub fn repeat_until(&self, over: &AtomicBool, mut random: fastrand::Rng) {
        let mut times = 0;
        while poll(Duration::from_millis(random.u64(..50_000)), || over.load(Ordering::Relaxed).then_some(()))
            .is_none()
        {
            (self.set)(true);
            sleep(Duration::from_millis(random.u64(..8000)));
            (self.set)(false);
            times += 1;
        }
        println!("{} {times} times", self.name);
    }
}

/// Gives the daemons small disks of their own, and each node a link to the collector.
pub fn prepare(cluster: &Cluster) -> [Link; 3] {
    let mount = |node: &Node, folder: &str, size: &str| {
        node.run(&format!("mkdir -p {folder}; mount -t tmpfs -o size={size},mode=755 disk {folder}"));
    };
    let head = cluster.node("head");
    cluster.stop_collector("TERM");
    mount(&head, DATABASE_DIR, "256M");
    head.configure(&format!("collector: {{database: {DATABASE_DIR}/records.db}}"));
    cluster.start_collector();
    cluster.compute().map(|node| {
        let link = Link::to(cluster.collector.port);
        node.stop_agent("TERM");
        mount(&node, Node::STATE_DIR, "64M");
        let url = format!("http://127.0.0.1:{}/api/v1/records", link.port);
        node.configure(&format!("endpoint: {{url: '{url}'}}\nprefix: {{wait: 3s}}"));
        node.start_agent();
        link
    })
}

pub fn all<'a>(cluster: &'a Cluster, links: &'a [Link; 3]) -> Vec<Trouble<'a>> {
    let collector = |down| if down { cluster.stop_collector("KILL") } else { cluster.start_collector() };
    let mut troubles = vec![
        Trouble::new("the collector was killed".to_owned(), collector),
        Trouble::full_disk(cluster.node("head"), DATABASE_DIR),
    ];
    for (node, link) in cluster.compute().into_iter().zip(links) {
        let name = node.name.clone();
        troubles.extend([
            Trouble::full_disk(cluster.node(&name), Node::STATE_DIR),
            Trouble::new(format!("the link of {name} was cut"), |cut| link.set_cut(cut)),
            Trouble::new(format!("the agent of {name} was killed"), move |down| {
                if down { node.stop_agent("KILL") } else { node.start_agent() }
            }),
        ]);
    }
    troubles
}
