//! The rank that a file belongs to, from its path.

use std::collections::{BTreeSet, HashMap};
use std::path::Path;
use std::sync::LazyLock;

use regex::Regex;

/// Names that say "rank": Open MPI 4's `rank.7/stderr` and its like, WRF's and ESMF's files, Open MPI 5's.
static NAMED: LazyLock<Regex> = LazyLock::new(|| {
    let forms = [
        r"(?:^|[^a-z])(?:rank|task|pet)[._-]?([0-9]{1,7})(?:$|[^0-9a-z])",
        r"(?:^|/)rsl\.(?:error|out)\.([0-9]{4,7})(?:\.gz)?$",
        r"@[0-9]+\.([0-9]{1,7})(?:\.(?:out|err))?$",
    ];
    Regex::new(&format!("(?i){}", forms.join("|"))).expect("the expression is tested")
});

static NUMBER: LazyLock<Regex> = LazyLock::new(|| Regex::new("[0-9]+").expect("the expression is tested"));

/// The rank of each of one launch's files, where its path shows it.
///
/// A bare number, as `srun -o out.%t` gives, is as often a job's id. It counts only among files whose
/// paths differ in that number alone, and in which it runs from 0 with no gap.
pub fn ranks_from_paths(paths: &[impl AsRef<Path>]) -> Vec<Option<u32>> {
    let paths: Vec<_> = paths.iter().map(|path| path.as_ref().to_string_lossy()).collect();
    let mut series: HashMap<(&str, &str), BTreeSet<u32>> = HashMap::new();
    for (around, number) in paths.iter().flat_map(|path| numbers(path)) {
        series.entry(around).or_default().insert(number);
    }
    let counts_ranks = |all: &BTreeSet<u32>| all.len() > 1 && all.last() == Some(&(all.len() as u32 - 1));
    let numbered = |path| {
        let mut counting = numbers(path).filter(|(around, _)| counts_ranks(&series[around]));
        // With two such numbers, as from `%s.%t` or `%n.%t`, nothing says which is the rank.
        counting.next().filter(|_| counting.next().is_none()).map(|(_, rank)| rank)
    };
    paths.iter().map(|path| named(path).or_else(|| numbered(path))).collect()
}

/// Only the file's name and its folder's are read: higher up, `task1` is somebody's project.
fn named(path: &str) -> Option<u32> {
    let (folder, file) = path.rsplit_once('/').unwrap_or(("", path));
    let is_stream = file.starts_with("stdout") || file.starts_with("stderr");
    let folder = folder.rsplit('/').next().filter(|_| is_stream);
    let groups = NAMED.captures(file).or_else(|| NAMED.captures(folder?))?;
    groups.iter().skip(1).flatten().next()?.as_str().parse().ok()
}

/// Each number in the file's name, with the text on either side of it.
fn numbers(path: &str) -> impl Iterator<Item = ((&str, &str), u32)> {
    let name = path.rfind('/').map_or(0, |slash| slash + 1);
    let found = NUMBER.find_iter(path).filter(move |number| number.start() >= name);
    found.filter_map(|number| {
        Some(((&path[..number.start()], &path[number.end()..]), number.as_str().parse().ok()?))
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_name_that_says_rank_is_enough() {
        for path in [
            "out/1/rank.7/stderr",
            "out/1/rank.007/stdout",
            "task7.err",
            "log_rank_7.txt",
            "run/rsl.error.0007",
            "PET07.ESMF_LogFile",
            "out.prterun-n1-4100@1.7.err",
        ] {
            assert_eq!(ranks_from_paths(&[path]), [Some(7)], "{path}");
        }
    }

    #[test]
    fn a_bare_number_is_a_rank_only_in_a_series_from_zero() {
        let ranks = ranks_from_paths(&["j41.0.err", "j41.1.err", "j41.2.err", "j41.out"]);
        assert_eq!(ranks, [Some(0), Some(1), Some(2), None]);
        assert_eq!(ranks_from_paths(&["slurm-41.out", "slurm-42.out", "task1/job.log"]), [None; 3]);
        assert_eq!(ranks_from_paths(&["o.0.0", "o.0.1", "o.1.0", "o.1.1", "frank7.log"]), [None; 5]);
    }
}
