//! Tells whether something besides this launch writes to its output file, as in `srun a & srun b & wait`.

use std::fs;
use std::path::{Path, PathBuf};

use firstfault_node::sources::proc;

/// Whether a process that was started beside the prefix has `file` as its output. Only `/proc` is read.
pub fn exist(file: &Path) -> bool {
    let own = std::process::id();
    let writes_to_it =
        |pid: u32| [1, 2].into_iter().any(|stream| leads_to(pid, stream).as_deref() == Some(file));
    let mut child = own;
    // Up through the shells that the file was inherited from.
    while let Some(parent) = proc::status(child).map(|status| status.parent).filter(|&parent| parent > 0) {
        let mut others = children(parent).into_iter().filter(|&other| other != child);
        if others.any(|other| writes_to_it(other) && !is_piped(other, own) && !is_piped(own, other)) {
            return true;
        }
        if !writes_to_it(parent) {
            break;
        }
        child = parent;
    }
    false
}

/// `tee` in `firstfault srun app | tee log` shares standard error, and is no second launch.
fn is_piped(from: u32, to: u32) -> bool {
    let is_pipe = |target: &PathBuf| !target.is_absolute();
    leads_to(from, 1).filter(is_pipe).is_some_and(|pipe| leads_to(to, 0) == Some(pipe))
}

fn leads_to(pid: u32, descriptor: u32) -> Option<PathBuf> {
    fs::read_link(format!("/proc/{pid}/fd/{descriptor}")).ok()
}

fn children(pid: u32) -> Vec<u32> {
    let of_thread = |thread| fs::read_to_string(format!("/proc/{pid}/task/{thread}/children")).ok();
    let lists: Vec<String> = proc::threads(pid).into_iter().filter_map(of_thread).collect();
    lists.iter().flat_map(|list| list.split_whitespace()).filter_map(|child| child.parse().ok()).collect()
}
