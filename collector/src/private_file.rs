//! Makes the files that only the collector's account may read: its database and its tokens.

use std::fs::{self, File, OpenOptions};
use std::io::{self, Write};
use std::os::unix::fs::{MetadataExt, OpenOptionsExt, fchown};
use std::path::Path;

use nix::unistd::{Group, Uid, User, geteuid};

/// Makes `file` unless it exists, and says whether it did. It appears whole or not at all.
pub fn create(file: &Path, content: &[u8]) -> io::Result<bool> {
    if file.try_exists()? {
        return Ok(false);
    }
    let folder = file.parent().filter(|folder| !folder.as_os_str().is_empty()).unwrap_or(Path::new("."));
    fs::create_dir_all(folder)?;
    let draft = folder.join(format!(".firstfault-{:016x}", fastrand::u64(..)));
    let mut open = OpenOptions::new().write(true).create_new(true).mode(0o600).open(&draft)?;
    let mut publish = || {
        if let Some(account) = account_of(folder).filter(|_| geteuid().is_root()) {
            fchown(&open, Some(account.uid.as_raw()), Some(account.gid.as_raw()))?;
        }
        open.write_all(content)?;
        open.sync_all()?;
        // Unlike a rename, this keeps the file of a collector that started in the same instant.
        fs::hard_link(&draft, file)?;
        File::open(folder)?.sync_all()
    };
    let published = publish();
    fs::remove_file(&draft)?;
    match published {
        Err(error) if error.kind() == io::ErrorKind::AlreadyExists => Ok(false),
        other => other.map(|()| true),
    }
}

/// The account that `folder` is meant for: its owner, or the one named like a group that may write there.
/// What root makes there, as in an `import` on a fresh host, must be that account's.
fn account_of(folder: &Path) -> Option<User> {
    let found = folder.metadata().ok()?;
    if found.uid() != 0 {
        return User::from_uid(Uid::from_raw(found.uid())).ok()?;
    }
    let group = Group::from_gid(found.gid().into()).ok()??;
    User::from_name(&group.name).ok()?.filter(|_| found.mode() & 0o020 != 0)
}

/// What to run when this process may not open `file`.
pub fn how_to_own(file: &Path) -> String {
    let user =
        User::from_uid(geteuid()).ok().flatten().map_or_else(|| geteuid().to_string(), |user| user.name);
    format!("if the collector is to run as {user}, run `chown {user} {}` as root", file.display())
}
