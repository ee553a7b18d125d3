//! Facts about the machine: its name, kernel, CPU and memory.

use std::fs::{self, File};
use std::io::{BufRead, BufReader};

use firstfault_record::Node;
use sysinfo::{MemoryRefreshKind, System};

/// The node's name: the one in the settings, else its host name without the domain.
pub fn host(settings: &firstfault_config::Agent) -> String {
    let own = || firstfault_record::hostlist::short_name(&System::host_name().unwrap_or_default()).to_owned();
    settings.host.clone().unwrap_or_else(own)
}

pub fn boot_id() -> Option<String> {
    Some(fs::read_to_string("/proc/sys/kernel/random/boot_id").ok()?.trim().to_owned())
}

/// The node's memory. Keep one: making it reads `/proc/stat`, which is long on a large node.
#[derive(Default)]
pub struct Memory(System);

impl Memory {
    /// All of it, and what is still available.
    pub fn read(&mut self) -> (u64, u64) {
        self.0.refresh_memory_specifics(MemoryRefreshKind::nothing().with_ram());
        (self.0.total_memory(), self.0.available_memory())
    }
}

pub fn describe() -> Node {
    // The first CPU's paragraph is enough, and reading them all is slow on a large node.
    let lines = File::open("/proc/cpuinfo").map(BufReader::new).into_iter().flat_map(BufRead::lines);
    let first: Vec<String> = lines.map_while(Result::ok).take_while(|line| !line.is_empty()).collect();
    let field = |names: &[&str]| {
        let mut fields = first.iter().filter_map(|line| line.split_once(':'));
        fields.find(|(name, _)| names.contains(&name.trim())).map(|(_, value)| value.trim().to_owned())
    };
    let cpus = nix::unistd::sysconf(nix::unistd::SysconfVar::_NPROCESSORS_ONLN).ok().flatten();
    Node {
        boot_id: boot_id(),
        kernel: System::kernel_version(),
        architecture: Some(System::cpu_arch()),
        cpu: field(&["model name", "cpu"]),
        cpus: cpus.map(|cpus| cpus as u32),
        cpu_flags: field(&["flags", "Features"]),
        memory_bytes: Some(Memory::default().read().0),
    }
}
