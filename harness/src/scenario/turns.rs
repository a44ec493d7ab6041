//! Decides which scenarios run side by side, which take turns, and on which set of hosts.

use super::{Need, Scenario, Sharing};

/// The order of a run's scenarios. Each list is in the catalog's order unless it says otherwise.
#[derive(Default)]
pub(crate) struct Turns {
    /// The scenarios that need no hosts. They run side by side.
    pub(crate) independent: Vec<Scenario>,
    /// The scenario on the configured hosts that must bind its Agents before any other host is discovered.
    pub(crate) first: Option<Scenario>,
    /// For each set of hosts, the scenarios that take turns with it. Those of the first set follow `first`.
    pub(crate) sets: Vec<Vec<Scenario>>,
    /// The scenarios with hosts of their own. They run side by side, and beside those of `sets`.
    pub(crate) own_hosts: Vec<Scenario>,
    /// The scenarios that take turns with the configured hosts once all of the above with hosts have ended.
    pub(crate) exclusive: Vec<Scenario>,
    /// The scenarios that take turns after all others.
    pub(crate) last: Vec<Scenario>,
    /// A scenario that could take a free Agent of a copy, and for whose sake no copy is made.
    pub(crate) prevents_copies: Option<&'static str>,
}

impl Turns {
    /// Arranges the scenarios on at most `allowed_sets` sets of hosts. A set that would stay idle is not used.
    pub(crate) fn of(selected: &[Scenario], allowed_sets: usize) -> Self {
        let (mut turns, mut shared) = (Self::default(), Vec::new());
        for &scenario in selected {
            let has_hosts = scenario.needs.iter().any(|need| matches!(need, Need::Hosts | Need::Agents));
            match scenario.sharing {
                _ if scenario.is_last => turns.last.push(scenario),
                _ if !has_hosts => turns.independent.push(scenario),
                Sharing::OwnHosts => turns.own_hosts.push(scenario),
                _ => shared.push(scenario),
            }
        }
        let takes_any_agent =
            |scenario: &Scenario| matches!(scenario.sharing, Sharing::Exclusive | Sharing::ExclusiveUntilBound);
        let is_exclusive =
            |scenario: &Scenario| takes_any_agent(scenario) || scenario.sharing == Sharing::ExclusiveOnJoinedHosts;
        let mut exclusive = (0..shared.len()).filter(|&index| is_exclusive(&shared[index])).peekable();
        // One scenario that is exclusive only at first can be moved ahead of the others, which saves time on copies.
        let may_lead = |&index: &usize| shared[index].sharing == Sharing::ExclusiveUntilBound && allowed_sets > 1;
        let leader = exclusive.next_if(|index| *index > 0 && may_lead(index));
        let (side_by_side, in_turn) = shared.split_at(exclusive.next().unwrap_or(shared.len()));
        turns.exclusive = in_turn.to_vec();

        // A chain is a scenario that starts from free hosts, and those that go on with the hosts as it leaves them.
        let mut chains: Vec<_> = side_by_side.chunk_by(|_, next| next.sharing == Sharing::BesideOwnHosts).collect();
        let mut configured = Vec::new();
        if let Some(index) = chains.iter().position(|chain| leader.is_some() && is_exclusive(&chain[0])) {
            let chain = chains.remove(index);
            turns.first = Some(chain[0]);
            configured.extend(&chain[1..]);
        }
        // The last chain stays on the configured hosts, unless the leader has them and a copy is left for that chain.
        if turns.first.is_none() || chains.len() >= allowed_sets {
            let kept = if allowed_sets == 1 { 0 } else { chains.len().saturating_sub(1) };
            configured.extend(chains.split_off(kept).concat());
        }
        let copies = chains.len().min(allowed_sets - 1);
        let on_copy = |copy| chains.iter().skip(copy).step_by(copies).flat_map(|chain| *chain).copied().collect();
        turns.sets = std::iter::once(configured).chain((0..copies).map(on_copy)).collect();
        match turns.exclusive.iter().find(|scenario| copies > 0 && takes_any_agent(scenario)) {
            Some(scenario) => Self { prevents_copies: Some(scenario.name), ..Self::of(selected, 1) },
            None => turns,
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::Suite;

    /// Arranges scenarios that are given by name, and describes the result as `FIRST > SET | SET ... > EXCLUSIVE`.
    fn arranged(names: &'static str, allowed_sets: usize) -> String {
        let scenario = |name| {
            let plain = Scenario::new(name, Suite::Core, "", |_| Box::pin(async { Ok(()) })).needs(&[Need::Hosts]);
            match name {
                "approval" | "replacement" | "scale" => plain.on_any_host_set(),
                "labels" | "workload" => plain.beside_own_hosts(),
                "any" => plain.exclusive_until_bound(),
                "file" => plain.exclusive_on_joined_hosts(),
                _ => plain,
            }
        };
        let turns = Turns::of(&Vec::from_iter(names.split(' ').map(scenario)), allowed_sets);
        let list = |scenarios: &[Scenario]| Vec::from_iter(scenarios.iter().map(|scenario| scenario.name)).join(" ");
        let sets: Vec<_> = turns.sets.iter().map(|set| list(set)).collect();
        format!("{} > {} > {}", list(turns.first.as_slice()), sets.join(" | "), list(&turns.exclusive)).trim().into()
    }

    const ALL: &str = "approval labels replacement scale any workload";

    #[test]
    fn with_one_set_the_catalogs_order_holds() {
        assert_eq!(arranged(ALL, 1), "> approval labels replacement scale > any workload");
    }

    #[test]
    fn each_further_set_takes_chains_off_the_configured_hosts() {
        assert_eq!(arranged(ALL, 2), "any > workload scale | approval labels replacement >");
        assert_eq!(arranged(ALL, 3), "any > workload scale | approval labels | replacement >");
        assert_eq!(arranged(ALL, 4), "any > workload | approval labels | replacement | scale >");
        assert_eq!(arranged("approval labels replacement scale", 3), "> scale | approval labels | replacement >");
    }

    #[test]
    fn no_set_is_made_that_would_stay_idle() {
        assert_eq!(arranged(ALL, 8), arranged(ALL, 4));
        assert_eq!(arranged("approval labels", 4), "> approval labels >");
        assert_eq!(arranged("any workload", 4), ">  > any workload");
    }

    #[test]
    fn no_copy_is_made_if_a_later_scenario_could_take_its_free_agents() {
        assert_eq!(arranged("approval scale plain any", 4), "> approval scale > plain any");
        assert_eq!(arranged("scale any plain workload", 4), "> scale > any plain workload");
        assert_eq!(arranged("approval scale file any", 4), "> approval scale > file any");
    }

    #[test]
    fn a_file_that_looks_at_the_joined_hosts_runs_alone_after_the_copies() {
        assert_eq!(arranged("scale any file", 4), "any >  | scale > file");
        assert_eq!(arranged("scale file", 1), "> scale > file");
    }
}
