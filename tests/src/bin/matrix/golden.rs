//! Writes the records that `diagnosis/tests/golden` reads: real evidence, with the injected truth.

use std::fs;

use firstfault_record::{Observer, Record};
use firstfault_tests::repository;
use serde_json::{Value, json};

use crate::score::Expected;

/// Every fault at least once, spread over the schedulers and launchers.
pub const SCENARIOS: [&str; 45] = [
    "slurm/ompi4/segv",
    "sge/hydra/segv",
    "slurm/srun-pmi2/segv",
    "slurm/ompi5/stack",
    "slurm/srun-pmix/illegal",
    "pbs/hydra/fpe",
    "lsf/ompi5/abort",
    "slurm/hydra/oom",
    "lsf/ompi4/oom",
    "sge/ompi4/oom",
    "slurm/srun-pmix/oom-burst",
    "pbs/ompi5/alloc",
    "slurm/hydra/shm",
    "slurm/ompi4/shm-mpi",
    "slurm/srun-pmix/truncate",
    "lsf/hydra/truncate",
    "slurm/ompi4/mpi-abort",
    "sge/ompi5/mpi-abort",
    "slurm/hydra/mpi-abort",
    "slurm/ompi4/no-finalize",
    "slurm/hydra/no-finalize",
    "pbs/ompi4/exit3",
    "slurm/srun-pmi2/exit3",
    "sge/ompi4/h_vmem",
    "sge/hydra/h_vmem-burst",
    "slurm/ompi5/no-program",
    "slurm/srun-pmix/no-library",
    "slurm/hydra/kill9",
    "slurm/ompi4/cancel",
    "sge/ompi4/cancel",
    "slurm/srun-pmix/time-limit",
    "sge/ompi4/time-limit",
    "lsf/hydra/time-limit",
    "slurm/srun-pmix/polled-memory",
    "pbs/ompi4/polled-memory",
    "slurm/ompi4/preempt",
    "lsf/ompi4/preempt",
    "slurm/srun-pmix/node-lost",
    "pbs/hydra/node-lost",
    "slurm/ompi5/node-lost-silent",
    "slurm/ompi4/stall-deadlock",
    "slurm/srun-pmi2/stall-mismatch",
    "sge/ompi4/stall-fifo",
    "slurm/srun-pmix/stall-stop",
    "lsf/hydra/stall-serial",
];

/// Writes a record's id and observers, one to a line. Its other fields are derived from those.
pub fn write(scenario: &str, truth: &Expected, record: &Record) {
    let observers: Vec<_> = record.observers.iter().map(shortened).collect();
    let text = format!(
        "{{\"truth\":{},\"id\":{},\"observers\":[\n{}\n]}}\n",
        json!(truth),
        json!(record.id),
        observers.join(",\n")
    );
    let folder = repository().join("diagnosis/tests/golden/records");
    fs::write(folder.join(format!("{}.json", scenario.replace('/', "-"))), text).expect("a golden record");
}

/// An observer's JSON without the fields that hold their defaults.
fn shortened(observer: &Observer) -> String {
    let mut json = json!(observer);
    drop_defaults(&mut json);
    let text = json.to_string();
    assert_eq!(&serde_json::from_str::<Observer>(&text).expect("an observer"), observer);
    text
}

fn drop_defaults(json: &mut Value) {
    match json {
        Value::Object(fields) => {
            fields.retain(|_, value| ![Value::Null, json!(false), json!([])].contains(value));
            fields.values_mut().for_each(drop_defaults);
        }
        Value::Array(items) => items.iter_mut().for_each(drop_defaults),
        _ => {}
    }
}

#[cfg(test)]
mod tests {
    use firstfault_record::Cause;

    use super::SCENARIOS;
    use crate::scenario;

    #[test]
    fn every_fault_of_the_matrix_has_a_golden_record() {
        let folder = firstfault_tests::repository().join("diagnosis/tests/golden/records");
        for name in SCENARIOS {
            assert!(folder.join(format!("{}.json", name.replace('/', "-"))).exists(), "{name}");
        }
        for fault in scenario::all(0).iter().map(|scenario| scenario.fault) {
            let is_recorded = SCENARIOS.iter().any(|name| name.rsplit('/').next() == Some(fault.name));
            assert!(is_recorded || fault.cause == Cause::None, "{}", fault.name);
        }
    }
}
