//! Reads what an object says is wrong: in conditions, container statuses, error fields and Events.

use std::sync::LazyLock;

use regex::Regex;
use serde_json::Value;

use super::components;
use super::fields::{list, text};
use crate::Component;

/// How strongly a complaint points to a cause.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Gravity {
    /// The object is not ready, and reports no error.
    Waiting,
    /// An error that is older than the step, or whose dependent object is ready anyway.
    Doubtful,
    /// Something is missing, which is also normal early in a healthy start.
    Lacking,
    /// An error, which an error in a dependency may have caused.
    Error,
    /// The object's own spec was rejected, so no dependency can be the cause.
    Refused,
}

pub(super) struct Complaint {
    pub(super) gravity: Gravity,
    pub(super) reason: String,
    /// The component at fault, if that is not the object's owner.
    pub(super) component: Option<Component>,
    /// Where in the object the complaint is, such as a condition's type and status.
    place: String,
    pub(super) message: String,
}

impl Complaint {
    fn new(gravity: Gravity, place: String, reason: &str, message: &str) -> Self {
        let message = message.trim().to_owned();
        Self {
            gravity,
            component: components::at_fault_for(reason, &message),
            reason: reason.to_owned(),
            place,
            message,
        }
    }

    /// Whether the message itself describes an error. The reason is not enough: operators also give a reason such as
    /// `DeploymentFailure` to something that is only slow.
    pub(super) fn is_plain(&self) -> bool {
        self.message.is_empty() || self.place.starts_with("container") || ERROR_WORDS.is_match(&self.message)
    }

    /// Whether `other` says nothing that this complaint does not.
    pub(super) fn repeats(&self, other: &Self) -> bool {
        self.message.contains(&other.message) && (!other.message.is_empty() || self.reason == other.reason)
    }
}

impl std::fmt::Display for Complaint {
    fn fmt(&self, out: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(out, "{}", format!("{} {}", self.place, self.reason).trim())?;
        if self.message.is_empty() { Ok(()) } else { write!(out, " ({})", self.message) }
    }
}

macro_rules! patterns {
    ($($(#[$doc:meta])* $name:ident = $($part:literal)+;)*) => {$(
        $(#[$doc])*
        static $name: LazyLock<Regex> =
            LazyLock::new(|| Regex::new(concat!($($part),+)).expect("the pattern is valid"));
    )*};
}

patterns! {
    ERROR_WORDS = r"\bErr[A-Z]|OOM|(?i:fail|error|invalid|denied|forbidden|refus|reject"
        r"|unable|cannot|can't|could ?not|couldn't"
        r"|exceed|timed? ?out|unauthori[sz]ed|unsupported|not supported|not allowed|insufficient|back-?off|crash|panic"
        r"|unreachable|unschedulable|unsatisf|notsatisf|x509|no space|evict|conflict"
        r"|mismatch|incompatible|corrupt|\bmust\b)";
    LACK_WORDS = r"\bNo[A-Z]|(?i:not ?found|missing|not ?exist|not ?met|not ?present|\bno "
        r"|unavailable|unhealthy|degraded|expired)";
    /// Matches the last clause of a message that only says that something else is not ready.
    POINTS_ELSEWHERE = r": [^:]*\b(hosts that are not ready|(?i:waiting for)|unavailable replicas)[^:]*$";
    /// Messages that describe a wait, whatever their reason is called.
    WAITS = r"(?i)waiting for|ready replicas|is not available";
    /// Types of condition that repeat what each of a pool's Machines or Nodes says.
    SUMS_UP = r"^(All)?(Machines|Nodes)";
    /// Types of condition for which True is bad.
    BAD_IF_TRUE = r"Fail|Err|Degraded|Pressure|Unavailable|Unhealthy|Missing|Stalled|Blocked|Invalid|Problem"
        r"|Unschedulable|Pending|Remaining|Paused|Disruption";
    /// Types of condition that describe a feature or a change, whatever their status.
    NO_VERDICT = r"Migratable$|Upgradeable$|^Autoscaling|^Autorepair|^RestartRequired$|^AgentConnected$|^Tainted"
        r"|RetrievedUpdates$";
    /// Types of condition that are False when nothing is happening.
    IDLE_IF_FALSE = r"Progressing$|^Updating|^Scaling|^Rolling|^Remediating$|^Deleting$|^Stopped$|^Bound$|Unpacking$";
    /// Reasons that mean success, although they contain words that suggest an error.
    GOOD_REASON = r"^AsExpected$|NotConfigured$|NotApplicable$|Disabled$|NotFailed$|^NoErrors?$|^NoFailure|^Completed$";
    /// Types and reasons of the conditions that validate an object's own spec.
    JUDGES_INPUT = r"^Valid[A-Z]|^Supported[A-Z]|InputError|^Invalid(Config|Spec|Input)";
}

fn gravity_of(words: &str) -> Gravity {
    match words {
        // The scheduler says this of any pod whose claim is still being provisioned.
        _ if words.contains("unbound immediate PersistentVolumeClaims") => Gravity::Lacking,
        _ if POINTS_ELSEWHERE.find(words).is_some_and(|clause| !ERROR_WORDS.is_match(clause.as_str())) => {
            Gravity::Lacking
        }
        _ if ERROR_WORDS.is_match(words) => Gravity::Error,
        _ if LACK_WORDS.is_match(words) => Gravity::Lacking,
        _ => Gravity::Waiting,
    }
}

pub(super) fn of(kind: &str, object: &Value) -> Vec<Complaint> {
    let status = &object["status"];
    let mut found = Vec::new();
    if kind == "Pod" {
        let statuses =
            ["/initContainerStatuses", "/containerStatuses"].into_iter().flat_map(|field| list(status, field));
        found.extend(statuses.filter_map(of_container));
        found.extend(
            list(status, "/conditions").iter().filter(|it| it["type"] == "PodScheduled").filter_map(of_condition),
        );
        found.extend(of_fields(status));
    } else {
        gather(status, 0, &mut found);
    }
    // A Machine that is being removed loses its Node, and may have to wait for a drain.
    if kind == "Machine" && object["metadata"]["deletionTimestamp"].is_string() {
        found.iter_mut().for_each(|complaint| complaint.gravity = complaint.gravity.min(Gravity::Lacking));
    }
    let finalizers: Vec<_> = list(object, "/metadata/finalizers").iter().filter_map(Value::as_str).collect();
    if object["metadata"]["deletionTimestamp"].is_string() && !finalizers.is_empty() {
        found.push(Complaint::new(Gravity::Lacking, "a deletion that waits for".into(), &finalizers.join(", "), ""));
    }
    found
}

/// Collects complaints from a status and its nested fields, since some operators list parts with a status each.
fn gather(status: &Value, depth: usize, found: &mut Vec<Complaint>) {
    match status {
        Value::Array(parts) => parts.iter().for_each(|part| gather(part, depth, found)),
        _ if status["type"].is_string() && status["status"].is_string() => found.extend(of_condition(status)),
        // An entry with a time and no type is a line of history, as in a ClusterServiceVersion.
        _ if depth > 0 && status.get("lastTransitionTime").is_some() => {}
        Value::Object(fields) if depth < 3 => {
            found.extend(of_fields(status));
            let parts = fields.iter().filter(|(name, _)| !matches!(name.as_str(), "validationsInfo" | "deprecated"));
            parts.for_each(|(_, part)| gather(part, depth + 1, found));
        }
        _ => {}
    }
}

fn of_condition(condition: &Value) -> Option<Complaint> {
    let [name, status, reason, message] =
        ["/type", "/status", "/reason", "/message"].map(|field| text(condition, field));
    if NO_VERDICT.is_match(name) || (GOOD_REASON.is_match(reason) && !(BAD_IF_TRUE.is_match(name) && status == "True"))
    {
        return None;
    }
    let most = match message {
        _ if SUMS_UP.is_match(name) => Gravity::Waiting,
        _ if WAITS.is_match(message) && !ERROR_WORDS.is_match(message) => Gravity::Lacking,
        _ => Gravity::Error,
    };
    let by_words = gravity_of(&format!("{reason} {message}")).min(most);
    let gravity = match status {
        "True" if BAD_IF_TRUE.is_match(name) => by_words.max(gravity_of(name)),
        _ if BAD_IF_TRUE.is_match(name) => return None,
        // For an unknown condition type, True may be bad. Its reason then has a word for an error.
        "True" => Some(gravity_of(reason)).filter(|gravity| *gravity == Gravity::Error)?,
        "False" if !IDLE_IF_FALSE.is_match(name) && reason.len() + message.len() > 0 => by_words,
        _ => Some(by_words).filter(|gravity| *gravity > Gravity::Waiting)?,
    };
    let is_refusal = gravity == Gravity::Error && (JUDGES_INPUT.is_match(name) || JUDGES_INPUT.is_match(reason));
    Some(Complaint::new(
        if is_refusal { Gravity::Refused } else { gravity },
        format!("{name}={status}"),
        reason,
        message,
    ))
}

/// The plain fields in which an operator may put an error.
fn of_fields(status: &Value) -> Vec<Complaint> {
    let error = |place: &str, reason, message| Complaint::new(Gravity::Error, place.into(), reason, message);
    let pairs = [
        ("/errorType", "/errorMessage"),
        ("/failureReason", "/failureMessage"),
        ("/reason", "/error"),
        ("/reason", "/error/message"),
    ];
    let pairs = pairs.into_iter().map(|(reason, message)| (text(status, reason), text(status, message)));
    let mut found: Vec<_> = pairs
        .filter(|(_, message)| !message.is_empty())
        .map(|(reason, message)| error("the error", reason, message))
        .collect();

    let first =
        |fields: &[&str]| fields.iter().map(|field| text(status, field)).find(|it| !it.is_empty()).unwrap_or_default();
    let state = first(&["/phase", "/printableStatus", "/state", "/lastObservedState", "/status"]);
    let (reason, message) = (text(status, "/reason"), first(&["/message", "/stateInfo"]));
    // Judge by the state first, since the message of a healthy state may contain any words.
    let gravity = match gravity_of(&format!("{state} {reason}")) {
        Gravity::Waiting if matches!(state, "Pending" | "Installing" | "disconnected") || state.contains("pending") => {
            gravity_of(message)
        }
        gravity => gravity,
    };
    if gravity > Gravity::Waiting {
        // A state with no useful message says that something is wrong, but not what.
        let is_bare = message.is_empty() || (message.contains("not ready") && gravity_of(message) < Gravity::Error);
        let gravity = if is_bare { Gravity::Lacking } else { gravity };
        found.push(Complaint::new(gravity, format!("the state {state}"), reason, message));
    }
    found
}

fn of_container(status: &Value) -> Option<Complaint> {
    let waiting = &status["state"]["waiting"];
    let (place, reason) = (format!("container {} in", text(status, "/name")), text(waiting, "/reason"));
    let end = status["state"].get("terminated").or(status["lastState"].get("terminated"));
    match end.filter(|end| end["exitCode"] != 0) {
        _ if status["ready"] == true => None,
        // A container that crashed once or twice may be starting well this time.
        _ if status["state"]["running"].is_object() && status["restartCount"].as_u64() < Some(3) => None,
        Some(end) if matches!(reason, "" | "CrashLoopBackOff") => {
            let message = format!("exit code {}, {}: {}", end["exitCode"], text(end, "/reason"), text(end, "/message"));
            let reason = if status["restartCount"].as_u64() > Some(0) { "CrashLoopBackOff" } else { "Error" };
            Some(Complaint::new(Gravity::Error, place, reason, message.trim_end_matches([':', ' '])))
        }
        _ if matches!(reason, "" | "ContainerCreating" | "PodInitializing") => None,
        _ => Some(Complaint::new(Gravity::Error, place, reason, text(waiting, "/message"))),
    }
}

pub(super) fn of_event(event: &Value) -> Vec<Complaint> {
    let reason = text(event, "/reason");
    let message = event.get("message").or(event.get("note")).and_then(Value::as_str).unwrap_or_default();
    // Some operators give every Event the type Normal. A write conflict is tried again at once.
    let is_warning = event["type"] == "Warning";
    if !(is_warning || reason.contains("Fail") || reason.contains("Err"))
        || message.contains("the object has been modified")
    {
        return Vec::new();
    }
    let gravity = match reason {
        // A probe fails during any slow start.
        "Unhealthy" | "ProbeError" => Gravity::Lacking,
        // A control plane's pods start before the Secrets that they mount are made.
        "FailedMount" if message.ends_with("not found") && !message.contains("rpc error") => Gravity::Lacking,
        "FailedScheduling" => gravity_of(&format!("{reason} {message}")),
        _ => gravity_of(&format!("{reason} {message}")).max(Gravity::Lacking),
    };
    let mut complaint =
        Complaint::new(gravity, if is_warning { "the Warning" } else { "the Event" }.into(), reason, message);
    let sources = ["/source/component", "/reportingComponent", "/reportingController"].map(|field| text(event, field));
    complaint.component = complaint.component.or(sources.into_iter().find_map(components::of_event_source));
    vec![complaint]
}
