//! The diagnosis rules' view of a failed case. A kind that was not watched appears to have no objects.

use std::cell::OnceCell;

use crate::api::Kind;
use crate::api::assisted::Agent;
use crate::api::kubevirt::{VirtualMachine, VirtualMachineInstance};
use crate::api::metal3::BareMetalHost;
use crate::timeline::{Entry, Event, History, Key, Mark, Site, WatchId, is_named_in, subjects_of};
use crate::trace::{Span, Trace, Tracer, components};
use crate::{Budget, Component, Failure};

pub(super) struct Inquiry<'a> {
    pub(super) history: &'a History,
    pub(super) failure: &'a Failure,
    pub(super) step: Option<FailedStep<'a>>,
    /// The positions on the timeline at which the case began and ended.
    pub(super) start: usize,
    pub(super) end: usize,
    case: &'a str,
    tracer: &'a Tracer,
    trace: OnceCell<Trace>,
}

pub(super) struct FailedStep<'a> {
    pub(super) seq: usize,
    budget: &'a str,
}

/// A host of the failed case: a VM, or a machine outside the cluster. It gives access to the host's objects.
pub(super) struct CaseHost<'a> {
    pub(super) inquiry: &'a Inquiry<'a>,
    pub(super) namespace: String,
    pub(super) name: String,
    pub(super) mac: Option<String>,
    pub(super) is_named: bool,
}

impl<'a> Inquiry<'a> {
    pub(super) fn open(history: &'a History, case: &'a str, Mark(end): Mark, tracer: &'a Tracer) -> Option<Self> {
        let Event::CaseEnded { failure: Some(failure), .. } = &history.entries().get(end)?.event else { return None };
        let before = || history.entries()[..end].iter().enumerate().rev();
        let (start, _) = before()
            .find(|(_, entry)| matches!(&entry.event, Event::CaseStarted { case: name, .. } if name == case))?;
        let is_failed_step = |seq, goal: &str| match failure.origin() {
            Some(origin) => origin.step == Some(seq),
            None => failure.summary.starts_with(&format!("\"{goal}\"")),
        };
        let step = before().take(end - start).find_map(|(seq, entry)| match &entry.event {
            Event::StepStarted { case: own, name, budget, .. } if own == case && is_failed_step(seq, name) => {
                Some(FailedStep { seq, budget })
            }
            _ => None,
        });
        Some(Self { history, failure, step, start, end, case, tracer, trace: OnceCell::new() })
    }

    /// Whether the failure is about this object.
    pub(super) fn awaits<K: Kind>(&self, object: &K) -> bool {
        self.awaits_key(&Key::of::<K>(object.namespace(), object.name()))
    }

    /// Whether the failure is about the object with this key. If the failure lists no objects, its message is searched.
    pub(super) fn awaits_key(&self, key: &Key) -> bool {
        match self.failure.origin().filter(|origin| !origin.awaited.is_empty()) {
            Some(origin) => origin.awaited.contains(key),
            None => {
                let text = self.failure.to_string();
                let has = |word: &str| {
                    text.split(|letter: char| !letter.is_alphanumeric() && !"-.".contains(letter))
                        .any(|other| other == word)
                };
                has(&key.name) && (has(&key.kind) || key.kind == "Pod")
            }
        }
    }

    /// The trace through the objects that the awaited ones depend on, if the case failed in a step.
    pub(super) fn trace(&self) -> Option<&Trace> {
        let origin = self.failure.origin().filter(|_| self.failure.result == crate::CaseResult::Failed)?;
        let span = Span { case: self.start, step: self.step.as_ref()?.seq, end: self.end };
        Some(self.trace.get_or_init(|| self.tracer.trace(self.history, &origin.awaited, span)))
    }

    /// The position on the timeline at which the failed step began.
    pub(super) fn since(&self) -> usize {
        self.step.as_ref().map_or(self.end, |step| step.seq)
    }

    /// Whether the failed step had one of these budgets. A step's budget shows what it was waiting for.
    pub(super) fn waited_for(&self, budgets: &[Budget]) -> bool {
        self.step.as_ref().is_some_and(|step| budgets.iter().any(|budget| budget.to_string() == step.budget))
    }

    pub(super) fn entries(&self, from: usize) -> impl DoubleEndedIterator<Item = &'a Entry> + use<'a> {
        self.history.entries()[from.min(self.end)..self.end].iter().map(|entry| &**entry)
    }

    /// The goals of the steps that the case began after `from`, with where each began.
    pub(super) fn steps(&self, from: usize) -> impl DoubleEndedIterator<Item = (usize, &'a str)> + use<'a> {
        let own = self.case;
        self.entries(from).filter_map(move |entry| match &entry.event {
            Event::StepStarted { case, name, .. } if case == own => Some((entry.seq, name.as_str())),
            _ => None,
        })
    }

    /// Whether a scenario that ran at the same time as this case created the NodePool.
    pub(super) fn is_pool_of_concurrent_case(&self, pool: &str) -> bool {
        let creator = self.entries(0).rev().find_map(|entry| match &entry.event {
            Event::StepStarted { case, name, .. } if name.strip_prefix("create NodePool ") == Some(pool) => {
                Some((entry.seq, case))
            }
            _ => None,
        });
        creator.is_some_and(|(seq, creator)| {
            let is_its_end = |entry: &Entry| matches!(&entry.event, Event::CaseEnded { case, .. } if case == creator);
            creator != self.case && !self.entries(seq).take_while(|entry| entry.seq < self.start).any(is_its_end)
        })
    }

    pub(super) fn last_passed_step(&self) -> Option<&'a str> {
        let steps: std::collections::HashMap<_, _> = self.steps(self.start).collect();
        self.entries(self.start).rev().find_map(|entry| match entry.event {
            Event::StepEnded { step, passed: true } => steps.get(&step).copied(),
            _ => None,
        })
    }

    /// Each version of an object with its position on the timeline, oldest first.
    pub(super) fn versions<K: Kind>(&self, namespace: &str, name: &str) -> Vec<(usize, &'a K)> {
        let entries = self.history.versions(&WatchId::of::<K>(Site::Management, namespace).key(name), self.end);
        entries.filter_map(|entry| Some((entry.seq, entry.object()?))).collect()
    }

    pub(super) fn get_at<K: Kind>(&self, site: Site, namespace: &str, name: &str, at: usize) -> Option<&'a K> {
        let latest = self.history.versions(&WatchId::of::<K>(site, namespace).key(name), at).next_back()?;
        if matches!(latest.event, Event::Object { deleted: true, .. }) { None } else { latest.object() }
    }

    pub(super) fn get<K: Kind>(&self, namespace: &str, name: &str) -> Option<&'a K> {
        self.get_at(Site::Management, namespace, name, self.end)
    }

    /// Every `K` of the management cluster that is on the timeline.
    pub(super) fn all<K: Kind>(&self) -> Vec<&'a K> {
        self.history.live_of_kind(K::RESOURCE.kind, self.end).into_iter().filter_map(Entry::object).collect()
    }

    pub(super) fn hosts(&'a self) -> Vec<CaseHost<'a>> {
        let host = |subject: crate::timeline::Subject| CaseHost {
            inquiry: self,
            is_named: is_named_in(self.failure, &subject),
            namespace: subject.namespace,
            name: subject.vm,
            mac: subject.mac,
        };
        subjects_of(self.history, self.case).into_iter().map(host).collect()
    }

    /// The hosts that the failure names. The case's other hosts may simply not have finished yet.
    pub(super) fn named_hosts(&'a self) -> Vec<CaseHost<'a>> {
        self.hosts().into_iter().filter(|host| host.is_named).collect()
    }

    /// The component that the failure's words name, or else the one that the failed step was waiting for.
    pub(super) fn suspect(&self) -> Component {
        let by_budget = || match self.step.as_ref()?.budget.parse().ok()? {
            Budget::Power => Some(Component::Kubevirtbmc),
            Budget::OperatorInstall => Some(Component::Olm),
            // The time of these steps is bootproof's or the API server's, but a failure in them need not be.
            Budget::NeverWindow | Budget::Evidence | Budget::ClusterBoot => None,
            other => other.component(),
        };
        components::named_by(&self.failure.to_string()).or_else(by_budget).unwrap_or(Component::Unknown)
    }
}

impl<'a> CaseHost<'a> {
    /// The object of a kind that has the host's name.
    pub(super) fn own<K: Kind>(&self) -> Option<&'a K> {
        self.inquiry.get(&self.namespace, &self.name)
    }

    pub(super) fn versions<K: Kind>(&self) -> Vec<(usize, &'a K)> {
        self.inquiry.versions(&self.namespace, &self.name)
    }

    pub(super) fn machine(&self) -> Option<&'a VirtualMachine> {
        self.own()
    }

    pub(super) fn running_instance(&self) -> Option<&'a VirtualMachineInstance> {
        self.own::<VirtualMachineInstance>().filter(|vmi| vmi.status.phase == "Running" && !vmi.is_deleting())
    }

    /// Each VMI that first appeared after `seq`.
    pub(super) fn instances_since(&self, seq: usize) -> Vec<&'a VirtualMachineInstance> {
        let mut versions = self.versions::<VirtualMachineInstance>();
        versions.dedup_by_key(|(_, vmi)| vmi.uid());
        versions.into_iter().filter(|(first_seen, _)| *first_seen > seq).map(|(_, vmi)| vmi).collect()
    }

    pub(super) fn agent(&self) -> Option<&'a Agent> {
        let is_its_own = |agent: &&Agent| {
            agent.namespace() == self.namespace && self.mac.as_ref().is_some_and(|mac| agent.has_mac(mac))
        };
        self.inquiry
            .all::<Agent>()
            .into_iter()
            .filter(is_its_own)
            .max_by_key(|agent| &agent.metadata.creation_timestamp)
    }

    /// The last error of the host's BareMetalHost since the failed step began. Metal3 clears the error on each retry.
    pub(super) fn last_host_error(&self) -> Option<String> {
        let versions = self.versions::<BareMetalHost>();
        let recent =
            versions.iter().rev().enumerate().take_while(|(age, (seq, _))| *age == 0 || *seq > self.inquiry.since());
        let status = recent.map(|(_, (_, host))| &host.status).find(|status| !status.error_message.is_empty())?;
        Some(format!("{}: {}", status.error_type, status.error_message))
    }

    /// The probe's boots: where on the timeline, in which VMI, and what it reported.
    pub(super) fn boots(&self) -> Vec<(usize, &'a str, bootproof_fixtures::probe::Boot)> {
        use bootproof_fixtures::probe::Report;
        let boot = |entry: &'a Entry| {
            let Event::Console(line) = &entry.event else { return None };
            if let Report::Boot(boot) = Report::parse(&line.line)? {
                Some((entry.seq, line.vmi.as_str(), boot))
            } else {
                None
            }
        };
        self.inquiry.history.console(&self.namespace, &self.name, self.inquiry.end).filter_map(boot).collect()
    }
}
