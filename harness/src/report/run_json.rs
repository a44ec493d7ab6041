//! `run.json`.

use std::collections::HashMap;
use std::path::Path;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::critical_path::CriticalPath;
use super::signature::Signature;
use super::{Case, Objection, Observed, ReportData, Step, Summary, Verdict};
use crate::CaseResult;
use crate::config::{ConfigError, Shard};
use crate::files::{check_format, read_text};
use crate::timeline::{CaseKind, Component, KnownGap, RealPrograms, Source};

pub(crate) const FILE: &str = "run.json";
const FORMAT: u32 = 1;
const SIZE_LIMIT: u64 = 64 << 20;

/// The results of a run, or of its merged shards.
#[derive(Debug, Serialize, Deserialize, JsonSchema)]
pub(crate) struct RunFile {
    /// The version of this file's format.
    format: u32,
    pub(crate) verdict: Verdict,
    /// The lowest verdict that exits 0.
    required: Option<Verdict>,
    /// The run is green only if this is 0.
    pub(super) exit_code: Option<u8>,
    /// Why the run is not green, beside its cases.
    #[serde(default)]
    objections: Vec<Objection>,
    /// Whether this was written before the run's end, so that the run is under way or was killed.
    #[serde(default)]
    pub(super) unfinished: bool,
    pub(crate) id: String,
    /// The version of bootproof.
    pub(super) version: String,
    pub(super) cluster: String,
    /// The cluster's API server, unless the run booted that cluster.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    api_server: Option<crate::kubeconfig::ApiServer>,
    #[schemars(with = "String")]
    pub(super) started: jiff::Timestamp,
    seconds: f64,
    /// What cut the run short.
    interrupted: Option<String>,
    pub(super) shard: Option<Shard>,
    /// The absolute paths of the scenario files that the run read.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    scenario_files: Vec<String>,
    components: Vec<ComponentRecord>,
    #[serde(default)]
    pub(crate) gaps: Vec<KnownGap>,
    pub(crate) observed: Observed,
    pub(crate) setup: Vec<CaseRecord>,
    pub(crate) scenarios: Vec<CaseRecord>,
    pub(crate) cleanup: Vec<CaseRecord>,
    /// What the run could not remove.
    leftovers: Vec<String>,
    /// What the run was waiting for. For merged shards, this is the longest shard's.
    #[serde(default)]
    pub(super) critical_path: CriticalPath,
}

/// What played one of the components. Only one that a preset ran has `programs` and `stand_ins`.
#[derive(Debug, Serialize, Deserialize, JsonSchema)]
pub(crate) struct ComponentRecord {
    #[serde(flatten)]
    pub(crate) component: Component,
    #[serde(flatten)]
    programs: Option<RealPrograms>,
}

/// A scenario, or a part of the set-up or the clean-up.
#[derive(Debug, Serialize, Deserialize, JsonSchema)]
pub(crate) struct CaseRecord {
    pub(crate) name: String,
    pub(crate) result: CaseResult,
    pub(super) seconds: f64,
    pub(crate) steps: Vec<Step>,
    /// Why it did not pass.
    message: Option<String>,
    pub(crate) diagnosis: Option<DiagnosisRecord>,
    /// Why it is known to fail.
    known_failure: Option<String>,
    /// What a reader must know beside its result, such as why a known failure does not excuse it.
    remark: Option<String>,
    /// The tries before this one that went wrong. A case that has some and passed is flaky.
    #[serde(default)]
    pub(crate) earlier: Vec<CaseRecord>,
}

/// What broke, and who should look.
#[derive(Debug, Serialize, Deserialize, JsonSchema)]
pub(crate) struct DiagnosisRecord {
    pub(crate) id: String,
    pub(crate) component: String,
    message: String,
    remedy: String,
}

impl RunFile {
    pub(crate) fn of(summary: &Summary) -> Self {
        let (info, cases) = (&summary.info, |kind| summary.cases_of(kind).map(CaseRecord::of).collect());
        let with_programs = |component: &Component| ComponentRecord {
            component: component.clone(),
            programs: summary.programs.get(&component.name).cloned(),
        };
        let decision = summary.decision();
        Self {
            format: FORMAT,
            verdict: decision.verdict,
            required: summary.required,
            exit_code: Some(decision.exit as u8),
            objections: decision.objections,
            unfinished: summary.is_unfinished,
            id: info.id.clone(),
            version: info.version.clone(),
            cluster: info.cluster.clone(),
            api_server: info.api_server.clone(),
            started: info.started,
            seconds: summary.seconds,
            interrupted: summary.interrupted.clone(),
            shard: info.shard,
            scenario_files: info.scenario_files.clone(),
            components: summary.components.iter().map(with_programs).collect(),
            gaps: summary.gaps.clone(),
            observed: summary.observed.clone(),
            setup: cases(CaseKind::Setup),
            scenarios: cases(CaseKind::Scenario),
            cleanup: cases(CaseKind::Cleanup),
            leftovers: summary.leftovers.clone(),
            critical_path: summary.critical_path.clone(),
        }
    }

    /// Reads a `run.json`, or the one in a run's folder. For a killed run, the folder's journal is read instead.
    pub(crate) fn read(path: &Path) -> Result<Self, ConfigError> {
        let run = Self::read_file(path)?;
        let data = (run.unfinished && path.is_dir()).then(|| ReportData::read(path).ok()).flatten();
        Ok(data.map_or(run, |data| Self::of(&data.summary)))
    }

    fn read_file(path: &Path) -> Result<Self, ConfigError> {
        let path = if path.is_dir() { &path.join(FILE) } else { path };
        let rebuild = |cause| ConfigError(format!("{cause}, or rebuild it with `bootproof report`"));
        let damaged = |cause| rebuild(format!("{} is not a run's {FILE} ({cause}): check the path", path.display()));
        let text = read_text(path, SIZE_LIMIT).map_err(rebuild)?;
        let run = serde_json::from_str::<Self>(&text);
        // A later format may not fit this type, so its number is then read by itself.
        let format_alone = |_| serde_json::from_str::<serde_json::Value>(&text).ok()?["format"].as_u64();
        check_format(run.as_ref().map_or_else(format_alone, |run| Some(run.format.into())), FORMAT)
            .map_err(|complaint| ConfigError(format!("{} {complaint}", path.display())))?;
        run.map_err(damaged)
    }

    /// Why the run did not get to its end by itself.
    pub(crate) fn cut_short_by(&self) -> Option<&str> {
        self.interrupted.as_deref().or(self.unfinished.then_some("a kill or a crash"))
    }

    pub(crate) fn components(&self) -> impl Iterator<Item = &Component> {
        self.components.iter().map(|record| &record.component)
    }

    /// The components that were models.
    pub(super) fn models(&self) -> impl Iterator<Item = &str> {
        self.components().filter(|component| component.source == Source::Model).map(|component| &*component.name)
    }

    /// The programs and stand-ins of each component that a preset ran.
    pub(super) fn real_programs(&self) -> impl Iterator<Item = &RealPrograms> {
        self.components.iter().flat_map(|record| &record.programs)
    }

    /// Whether the run was a rehearsal. The verdict alone does not tell, since a rehearsal can fail.
    pub(super) fn is_rehearsal(&self) -> bool {
        self.models().next().is_some()
            || self.real_programs().next().is_some()
            || super::summary::is_unbooted_lab(&self.cluster, self.components.len())
    }

    pub(crate) fn cases(&self) -> impl Iterator<Item = &CaseRecord> {
        self.setup.iter().chain(&self.scenarios).chain(&self.cleanup)
    }
}

impl CaseRecord {
    /// The cause of the case's failure, if a diagnosis names one.
    pub(crate) fn signature(&self) -> Option<Signature<'_>> {
        let explanation = self.message.as_deref().unwrap_or_default();
        self.diagnosis.as_ref().map(|found| Signature::new(&found.id, &found.component, explanation, &self.steps))
    }

    /// The case's earlier tries, followed by this try.
    pub(crate) fn tries(&self) -> impl Iterator<Item = &Self> {
        self.earlier.iter().chain([self])
    }

    /// The steps whose time says something about the product, each with the number of earlier steps of the same goal.
    pub(super) fn timed_steps(&self) -> impl Iterator<Item = (usize, &Step)> {
        let mut seen = HashMap::new();
        self.steps.iter().filter_map(move |step| {
            let repeat = *seen.entry(&step.name).and_modify(|count| *count += 1).or_insert(0);
            step.is_timed().then_some((repeat, step))
        })
    }

    fn of(case: &Case) -> Self {
        let diagnosis = case.diagnosis.as_ref().map(|found| DiagnosisRecord {
            id: found.id.into(),
            component: found.component.into(),
            message: found.message.clone(),
            remedy: found.remedy.into(),
        });
        Self {
            name: case.name.clone(),
            result: case.result(),
            seconds: case.seconds,
            steps: case.steps.clone(),
            message: case.failure.as_ref().map(|_| case.explanation.clone()),
            diagnosis,
            known_failure: case.known_failure.clone(),
            remark: case.remark(),
            earlier: case.earlier.iter().map(Self::of).collect(),
        }
    }
}

/// The scenarios of an earlier run that `--rerun-failed` repeats, and how that run was set up.
#[non_exhaustive]
pub struct Unfinished {
    /// The earlier run's verdict.
    pub verdict: Verdict,
    /// The lowest verdict with which that run would have exited 0.
    pub required: Option<Verdict>,
    /// The cluster of that run.
    pub cluster: crate::config::EarlierCluster,
    /// The scenarios that neither passed nor were skipped.
    pub scenarios: Vec<String>,
    /// The scenario files that it read.
    pub scenario_files: Vec<std::path::PathBuf>,
    /// Whether that run was a shard, so that `scenarios` must not be split again.
    pub was_shard: bool,
}

impl Unfinished {
    /// Reads a run's folder.
    pub fn of(run: &Path) -> Result<Self, ConfigError> {
        let run = RunFile::read(run)?;
        let open =
            run.scenarios.into_iter().filter(|case| !matches!(case.result, CaseResult::Passed | CaseResult::Skipped));
        Ok(Self {
            verdict: run.verdict,
            required: run.required,
            cluster: crate::config::EarlierCluster { kind: run.cluster, server: run.api_server },
            scenarios: open.map(|case| case.name).collect(),
            scenario_files: run.scenario_files.iter().map(Into::into).collect(),
            was_shard: run.shard.is_some(),
        })
    }
}
