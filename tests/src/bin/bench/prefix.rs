//! What the prefix adds to a command that does nothing.

use crate::pairs::{Pairs, milliseconds, seconds};
use crate::site::Site;
use crate::table::row;

pub fn start(site: &Site) {
    let measure = |what| {
        let ours = || seconds(site.firstfault().arg("true"));
        let pairs =
            Pairs::interleaved(1000, ours, || seconds(site.command("/usr/bin/tini").args(["-s", "true"])));
        row(what, &pairs.describe(milliseconds), "at most 2.5x tini", pairs.ratio().value <= 2.5);
    };
    let agent = site.agent();
    measure("Prefix around `true`");
    drop(agent);
    measure("Prefix around `true`, no agent");
}
