//! Does the tracker's tasks: all that can hang on a stuck process, a mount or a directory service.

use std::path::{Path, PathBuf};

use firstfault_config::Patterns;

use super::scheduler_reason;
use crate::as_user;
use crate::identity::{self, Site, launchers};
use crate::sources::shm::{self, DEV_SHM, Fill};
use crate::tracker::{Answer, Event, Question, Task};
use crate::unwind::{Mappings, Root};

/// What tasks need of the settings.
pub(super) struct Context {
    pub site: Site,
    pub patterns: Patterns,
}

pub(super) fn run(task: Task, context: &Context) -> Event {
    match task {
        Task::Identify { pid, serial } => Event::Identified {
            pid,
            serial,
            identity: identity::identify(pid, &context.site, None).map(Box::new),
        },
        Task::ReadMappings { pid, serial } => {
            Event::Mappings { pid, serial, root: Root::of(pid), mappings: Mappings::from_proc(pid).ok() }
        }
        Task::NameUser { uid } => Event::UserName { uid, name: identity::user_name(uid) },
        Task::Ask { launch, question } => Event::Answer { launch, answer: answer(question, context) },
    }
}

fn answer(question: Question, context: &Context) -> Answer {
    match question {
        Question::Unwind { uid, inputs } => {
            let pids = inputs.iter().map(|input| input.pid).collect();
            Answer::Unwound(pids, as_user::describe(uid, inputs).map_err(|error| error.to_string()))
        }
        Question::StillInMpi { tree, neighbour } => {
            let holds_segment = |all: Mappings| all.iter().any(|one| launchers::is_mpi_segment(&one.path));
            Answer::StillInMpi(tree, Mappings::from_proc(neighbour).is_ok_and(holds_segment))
        }
        Question::Shm { at_us, through } => {
            Answer::Shm(at_us, through.into_iter().find_map(|pid| shm::fill(&shm::seen_by(pid, DEV_SHM))))
        }
        Question::FilesystemsAtFault { at_us, through, files } => {
            let seen_by = |pids: Vec<u32>| pids.into_iter().map(|pid| shm::seen_by(pid, "/")).collect();
            let roots: Vec<PathBuf> = through.map_or_else(|| vec!["/".into()], seen_by);
            let measure = |file: &String| roots.iter().find_map(|root| filesystem_of(root, file));
            Answer::FilesystemsAtFault(at_us, files.iter().filter_map(measure).collect())
        }
        Question::ShmContents { uid, since_us, busy } => {
            Answer::ShmContents(Some(shm::contents(Path::new(DEV_SHM), uid, since_us, &busy)))
        }
        Question::SchedulerEnd { job, uid, log, outputs, surely } => {
            Answer::SchedulerEnd(scheduler_reason::find(&job, uid, log.as_deref(), outputs, surely))
        }
        Question::LsfReport { job, uid, path } => {
            Answer::SchedulerEnd(scheduler_reason::await_lsf_report(&job, uid, path))
        }
        Question::Step { srun } => Answer::Step(identity::srun::step_of(srun)),
        Question::Output { uid, files } => Answer::Output(as_user::scan(uid, files, &context.patterns)),
    }
}

/// The mount point of the filesystem that holds `file` below `root`, and how full that is.
fn filesystem_of(root: &Path, file: &str) -> Option<(String, Fill)> {
    let mount = shm::mount_point(root, file)?;
    let fill = shm::fill(&root.join(mount.trim_start_matches('/')))?;
    Some((mount, fill))
}
