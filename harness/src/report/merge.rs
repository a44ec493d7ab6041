//! Joins the shards of a split run.

use std::path::PathBuf;

use super::summarizer::sort_cases;
use super::{ReportData, Summary, Verdict};
use crate::config::{ConfigError, Shard};
use crate::timeline::{CaseKind, Component, NOT_USED};

/// Merges the folders of all the shards. The shards must have run the same selection on the same versions.
///
/// The merged run must reach the verdict that was required of its shards.
pub fn merge(folders: &[PathBuf]) -> Result<ReportData, ConfigError> {
    merge_requiring(folders, None)
}

/// Like [`merge`], but the merged run must reach `required`. What each shard had to reach by itself still counts.
pub fn merge_requiring(folders: &[PathBuf], required: Option<Verdict>) -> Result<ReportData, ConfigError> {
    let mut parts = Vec::new();
    for folder in folders {
        let data = ReportData::read(folder)?;
        let shard = data.summary.info.shard.ok_or_else(|| {
            ConfigError(format!("{} is not a shard: give the folders of runs with `--shard`", folder.display()))
        })?;
        parts.push(Part { shard, folder, data });
    }
    parts.sort_by_key(|part| part.shard.index);
    check(&parts).map_err(ConfigError)?;

    let mut shard_reports = parts.into_iter().map(|Part { shard, mut data, .. }| {
        let own = data.summary.cases.iter_mut().filter(|case| case.kind != CaseKind::Scenario);
        own.for_each(|case| case.name = format!("{} (shard {shard})", case.name));
        data
    });
    let mut whole = shard_reports
        .next()
        .ok_or_else(|| ConfigError("there is nothing to merge: give each shard's folder".into()))?;
    for data in shard_reports {
        absorb(&mut whole.summary, data.summary);
        whole.lanes.absorb(data.lanes);
    }
    whole.summary.info.shard = None;
    // A shard's signal must not decide the exit code, since `merge` itself was not interrupted.
    whole.summary.signal = None;
    whole.summary.required = whole.summary.required.max(required.or(whole.summary.info.require));
    whole.summary.components.sort_by(|left, right| left.name.cmp(&right.name));
    sort_cases(&mut whole.summary);
    Ok(whole)
}

struct Part<'a> {
    shard: Shard,
    folder: &'a PathBuf,
    data: ReportData,
}

impl Part<'_> {
    fn whole_selection(&self) -> Vec<&str> {
        let planned = self.data.summary.info.scenarios.iter().filter(|planned| planned.selected || planned.elsewhere);
        planned.map(|planned| planned.name.as_str()).collect()
    }
}

fn check(parts: &[Part]) -> Result<(), String> {
    for (index, part) in parts.iter().enumerate() {
        for other in &parts[..index] {
            let both = format!("{} and {}", other.folder.display(), part.folder.display());
            if other.shard.count != part.shard.count || other.whole_selection() != part.whole_selection() {
                return Err(format!(
                    "{both} are shards of different runs: give every shard the same scenarios and the same N"
                ));
            }
            let releases = [other, part].map(|part| part.data.summary.observed.hosted_release.as_ref());
            if let [Some(one), Some(another)] = releases
                && one != another
            {
                return Err(format!(
                    "{both} ran different hosted releases ({one}, {another}): pin the release, and run them again"
                ));
            }
            if other.shard == part.shard {
                return Err(format!("{both} are both shard {}: give one of them", part.shard));
            }
            for (one, another) in part
                .data
                .summary
                .components
                .iter()
                .flat_map(|one| other.data.summary.components.iter().map(move |another| (one, another)))
            {
                // A model is declared before its version is observed, and only the shards that install it observe one.
                let differs = one.source != another.source
                    || (one.version != another.version && is_observed(one) && is_observed(another));
                if one.name == another.name && differs {
                    return Err(format!(
                        "{both} ran different releases of {} ({} {}, {} {}): pin the version, and run them again",
                        one.name, another.source, another.version, one.source, one.version
                    ));
                }
            }
        }
    }
    let count = parts.first().map_or(0, |part| part.shard.count);
    match (1..=count).find(|index| parts.iter().all(|part| part.shard.index != *index)) {
        Some(missing) => Err(format!("shard {missing}/{count} is missing: give its folder too, or run it again")),
        None => Ok(()),
    }
}

fn is_observed(component: &Component) -> bool {
    component.version != NOT_USED
}

fn absorb(whole: &mut Summary, part: Summary) {
    whole.info.id = format!("{}+{}", whole.info.id, part.info.id);
    whole.info.started = whole.info.started.min(part.info.started);
    if part.seconds > whole.seconds {
        (whole.seconds, whole.critical_path) = (part.seconds, part.critical_path);
    }
    for component in part.components {
        match whole.components.iter_mut().find(|known| known.name == component.name) {
            Some(known) if !is_observed(known) => *known = component,
            Some(_) => {}
            None => whole.components.push(component),
        }
    }
    for gap in part.gaps {
        if !whole.gaps.iter().any(|known| known.name == gap.name) {
            whole.gaps.push(gap);
        }
    }
    whole.programs.extend(part.programs);
    whole.cases.extend(part.cases);
    whole.leftovers.extend(part.leftovers);
    whole.interrupted = whole.interrupted.take().or(part.interrupted);
    whole.is_unfinished |= part.is_unfinished;
    whole.required = whole.required.max(part.required);
    whole.info.require = whole.info.require.max(part.info.require);
    let observed = &mut whole.observed;
    observed.csvs.extend(part.observed.csvs);
    observed.images.extend(part.observed.images);
    observed.hosted_release = observed.hosted_release.take().or(part.observed.hosted_release);
    observed.node_os = observed.node_os.take().or(part.observed.node_os);
}
