//! Whether first faults gather on a node beyond its share of the work. No I/O.
//!
//! One program's reruns tend to land on the same node, so they are not independent: the unit of
//! evidence is a user. A user points at a node when one of their programs fails almost only there.
//! A program that fails everywhere is buggy, and points nowhere.

use std::collections::{BTreeMap, BTreeSet, HashMap};

/// The part of a program's faults that must be on one node for it to point there.
const CONCENTRATION: f64 = 0.75;
/// The accepted chance, in one window, that coincidence makes any node of the cluster suspect.
const FALSE_ALARM: f64 = 0.02;
/// How far beyond its share a node's faults must go.
const EXCESS: f64 = 1.5;

/// The first faults on one host of one user's failures that are alike.
#[derive(Clone)]
pub struct Faults {
    pub host: String,
    pub user: String,
    /// Their incidents' subject. An incident's own number would change whenever it is resolved.
    pub likeness: String,
    pub count: i64,
    pub newest_launch: i64,
    pub newest_us: i64,
}

/// A node on which faults gather.
pub struct Gathering {
    pub host: String,
    /// Its part of all launches.
    pub share: f64,
    pub faults: Vec<Faults>,
}

/// `work` gives the launches that each known host has seen. `cleared_us` gives when a host was last
/// cleared of suspicion: earlier faults no longer count against it.
pub fn find(
    faults: &[Faults],
    work: &HashMap<String, i64>,
    cleared_us: &HashMap<String, i64>,
) -> Vec<Gathering> {
    let mut totals: HashMap<(&str, &str), i64> = HashMap::new();
    for group in faults {
        *totals.entry((&group.user, &group.likeness)).or_default() += group.count;
    }
    let mut by_host: BTreeMap<&str, Vec<&Faults>> = BTreeMap::new();
    let mut programs: HashMap<&str, i32> = HashMap::new();
    for group in faults {
        let concentrated =
            group.count as f64 > CONCENTRATION * totals[&(&*group.user, &*group.likeness)] as f64;
        if concentrated && cleared_us.get(&group.host).is_none_or(|&cleared_us| group.newest_us > cleared_us)
        {
            by_host.entry(&group.host).or_default().push(group);
            *programs.entry(&group.user).or_default() += 1;
        }
    }
    let hosts =
        work.keys().chain(faults.iter().map(|group| &group.host)).collect::<BTreeSet<_>>().len() as f64;
    let all_work = work.values().sum::<i64>() as f64;
    let judge = |(host, here): (&str, Vec<&Faults>)| {
        let users = here.iter().map(|group| &group.user).collect::<BTreeSet<_>>().len();
        if users < 2 {
            return None;
        }
        // One launch is added to every host, so that a host with no count yet has a fair share.
        let share = (work.get(host).copied().unwrap_or(0) + 1) as f64 / (all_work + hosts);
        let chances = programs.values().map(|&count| 1.0 - (1.0 - share).powi(count));
        let unlikely = at_least(users, chances) * hosts < FALSE_ALARM;
        // A few nodes can never reach that certainty. There it is enough to draw most of the faults.
        let drawn: f64 = here.iter().map(|group| 1.0 / f64::from(programs[&*group.user])).sum();
        let dominant = drawn / programs.len() as f64 > (EXCESS * share).max(0.5);
        (unlikely || dominant).then(|| Gathering {
            host: host.to_owned(),
            share,
            faults: here.into_iter().cloned().collect(),
        })
    };
    by_host.into_iter().filter_map(judge).collect()
}

/// The chance that `hits` or more of some independent events happen.
fn at_least(hits: usize, chances: impl Iterator<Item = f64>) -> f64 {
    // The chance of exactly each smaller number of hits.
    let mut fewer = vec![0.0; hits];
    fewer[0] = 1.0;
    for chance in chances {
        for count in (0..hits).rev() {
            let one_less = count.checked_sub(1).map_or(0.0, |less| fewer[less]);
            fewer[count] = fewer[count] * (1.0 - chance) + one_less * chance;
        }
    }
    1.0 - fewer.iter().sum::<f64>()
}

#[cfg(test)]
mod tests {
    use super::*;

    /// The suspects, given each node's work and (node, user, incident, count) for the faults.
    fn suspects(work: &[i64], faults: &[(usize, usize, i64, i64)]) -> Vec<String> {
        let group = |&(node, user, incident, count): &(usize, usize, i64, i64)| Faults {
            host: format!("n{node}"),
            user: format!("u{user}"),
            likeness: incident.to_string(),
            count,
            newest_launch: 0,
            newest_us: 0,
        };
        let work = work.iter().enumerate().map(|(node, &launches)| (format!("n{node}"), launches)).collect();
        let faults: Vec<_> = faults.iter().map(group).collect();
        find(&faults, &work, &HashMap::new()).into_iter().map(|gathering| gathering.host).collect()
    }

    #[test]
    fn two_users_failing_only_on_one_node_make_it_suspect() {
        assert_eq!(suspects(&[5, 5, 5], &[(1, 0, 1, 1), (1, 1, 2, 1)]), ["n1"]);
    }

    #[test]
    fn one_user_never_does_however_many_programs_fail() {
        assert!(suspects(&[5; 100], &[(1, 0, 1, 500), (1, 0, 2, 500), (1, 0, 3, 500)]).is_empty());
    }

    #[test]
    fn a_program_that_fails_everywhere_does_not_second_another_users_fault() {
        assert!(
            suspects(&[50, 50, 50], &[(0, 0, 1, 15), (1, 0, 1, 20), (2, 0, 1, 15), (1, 1, 2, 1)]).is_empty()
        );
    }

    #[test]
    fn a_node_that_runs_most_jobs_may_have_most_faults() {
        assert!(suspects(&[5, 90, 5], &[(1, 0, 1, 3), (1, 1, 2, 3)]).is_empty());
    }

    #[test]
    fn among_2000_nodes_chance_rarely_makes_a_suspect_and_a_bad_node_stands_out() {
        let mut random = fastrand::Rng::with_seed(7);
        let mut false_alarms = 0;
        for _day in 0..100 {
            let program = |incident| (random.usize(1..2000), random.usize(..60), incident, random.i64(1..5));
            let mut faults: Vec<_> = (0..150).map(program).collect();
            faults.extend((0..4).map(|user| (0, user, 1000, 1)));
            let found = suspects(&[20; 2000], &faults);
            assert_eq!(found[0], "n0");
            false_alarms += found.len() - 1;
        }
        assert!(false_alarms <= 2, "{false_alarms} false alarms in 100 days");
    }
}
