//! Signs that data is moving although no MPI call returns, as in one huge message or a slow file.
//! They can veto a hang, and their absence proves nothing.

use std::collections::HashSet;
use std::fs::{self, File};
use std::hash::{DefaultHasher, Hash, Hasher};
use std::os::fd::AsRawFd;
use std::os::unix::fs::{FileExt, OpenOptionsExt};
use std::path::Path;
use std::time::Instant;

use super::sample::RankSample;
use super::thread::Thread;
use crate::identity::launchers;
use crate::unwind::Mapping;

/// The queues of a shared segment are at its start, and every message passes through them.
const SEGMENT_BYTES: usize = 256 << 10;
const MOST_SEGMENTS: usize = 512;
/// RDMA ports count for the whole node, so less than this may be a filesystem's chatter.
const RDMA_NOISE_BYTES_PER_SECOND: f64 = 1e6;

/// The messages that are under way at one moment.
pub struct InFlight {
    at: Instant,
    /// Of MPI's shared segments, and of the ranks' TCP queues.
    hash: u64,
    rdma_bytes: u64,
}

impl InFlight {
    pub fn read(samples: &[RankSample]) -> Self {
        Self { at: Instant::now(), hash: hash(samples), rdma_bytes: rdma_bytes(Path::new("/sys")) }
    }

    pub fn has_moved_since(&self, before: &Self) -> bool {
        let noise = RDMA_NOISE_BYTES_PER_SECOND * (self.at - before.at).as_secs_f64();
        self.hash != before.hash || self.rdma_bytes.abs_diff(before.rdma_bytes) as f64 > noise
    }
}

/// What all InfiniBand, RoCE and Omni-Path ports have sent and received. They count in fours of bytes.
fn rdma_bytes(sysfs: &Path) -> u64 {
    let entries =
        |folder: &Path| fs::read_dir(folder).into_iter().flatten().flatten().map(|entry| entry.path());
    let ports = entries(&sysfs.join("class/infiniband")).flat_map(|device| entries(&device.join("ports")));
    let counters = ports
        .flat_map(|port| ["port_xmit_data", "port_rcv_data"].map(|name| port.join("counters").join(name)));
    let counts = counters.filter_map(|file| fs::read_to_string(file).ok()?.trim().parse::<u64>().ok());
    counts.fold(0, u64::wrapping_add).wrapping_mul(4)
}

/// The bytes that a thread has read and written.
pub fn thread_bytes(thread: Thread) -> u64 {
    bytes_in(thread.read("io"))
}

/// The same for all threads of a process.
pub fn process_bytes(pid: u32) -> u64 {
    bytes_in(fs::read_to_string(format!("/proc/{pid}/io")).ok())
}

fn bytes_in(io: Option<String>) -> u64 {
    let counts = io.iter().flat_map(|text| text.lines()).filter_map(|line| line.split_once("char: "));
    counts.filter_map(|(_, count)| count.parse::<u64>().ok()).fold(0, u64::wrapping_add)
}

fn hash(samples: &[RankSample]) -> u64 {
    let (mut hasher, mut seen, mut block) = (DefaultHasher::new(), HashSet::new(), vec![0; SEGMENT_BYTES]);
    for sample in samples {
        for mapping in sample.mappings.iter().filter(|one| one.shared && launchers::is_mpi_segment(&one.path))
        {
            if seen.len() < MOST_SEGMENTS && seen.insert(mapping.inode) {
                let read =
                    open_segment(sample.pid, &mapping).and_then(|file| file.read_at(&mut block, 0).ok());
                block[..read.unwrap_or(0)].hash(&mut hasher);
            }
        }
    }
    tcp_queues(samples).hash(&mut hasher);
    hasher.finish()
}

/// Reading the file, unlike reading the mapping, does not allocate its holes.
fn open_segment(pid: u32, mapping: &Mapping) -> Option<File> {
    let path = format!("/proc/{pid}/map_files/{:x}-{:x}", mapping.start, mapping.end);
    let handle = File::options().read(true).custom_flags(libc::O_PATH).open(path).ok()?;
    // The name is the user's choice, so it may stand for a device, which opening would disturb.
    handle.metadata().ok().filter(fs::Metadata::is_file)?;
    File::open(format!("/proc/self/fd/{}", handle.as_raw_fd())).ok()
}

/// Each of the ranks' sockets that holds bytes, with how many it has to send and to deliver.
fn tcp_queues(samples: &[RankSample]) -> Vec<(u64, u32, u32)> {
    let descriptors = samples.iter().flat_map(|sample| fs::read_dir(format!("/proc/{}/fd", sample.pid)));
    let targets = descriptors.flatten().flatten().filter_map(|entry| fs::read_link(entry.path()).ok());
    let own: HashSet<u64> = targets
        .filter_map(|target| target.to_str()?.strip_prefix("socket:[")?.strip_suffix(']')?.parse().ok())
        .collect();
    let sockets = [procfs::net::tcp(), procfs::net::tcp6()].into_iter().flatten().flatten();
    let busy = sockets.filter(|socket| own.contains(&socket.inode) && socket.tx_queue | socket.rx_queue != 0);
    let mut queues: Vec<_> = busy.map(|socket| (socket.inode, socket.tx_queue, socket.rx_queue)).collect();
    queues.sort_unstable();
    queues
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn rdma_traffic_is_summed_over_ports_and_directions() {
        let sysfs = tempfile::tempdir().unwrap();
        assert_eq!(rdma_bytes(sysfs.path()), 0);
        for device in ["mlx5_0", "hfi1_0"] {
            let counters = sysfs.path().join(format!("class/infiniband/{device}/ports/1/counters"));
            fs::create_dir_all(&counters).unwrap();
            fs::write(counters.join("port_xmit_data"), "100\n").unwrap();
            fs::write(counters.join("port_rcv_data"), "1\n").unwrap();
        }
        assert_eq!(rdma_bytes(sysfs.path()), 808);
    }
}
