//! Tells live runs from dead ones by their Leases.
//!
//! No machine's clock is compared with another's, so the time that a run writes into its Lease is never read. A run is
//! alive if its Lease changes while it is watched. The API server's own timestamps only shorten that watch.

use std::collections::BTreeMap;
use std::time::Duration;

use jiff::Timestamp;
use serde_json::Value;
use tokio::time::Instant;

use super::objects::{Found, Served};
use crate::client::{ApiError, Kube, error_chain};
use crate::files::check_format;
use crate::names::Names;
use crate::run::runner::heartbeat::{
    LEASE, LONGEST_LEASE, NAME_PREFIX, NAMESPACE, RECORD_ANNOTATION, RECORD_FORMAT, RENEW_EVERY, UndoRecord,
};
use crate::run::runner::output::say;
use crate::trace::text;
use crate::util::duration::brief;
use crate::{Failure, Outcome};

/// Even an expired Lease is watched for this long, since every Lease has expired just after an outage of the cluster.
const SHORTEST_WATCH: Duration = RENEW_EVERY.saturating_mul(3);
const LOOK_EVERY: Duration = Duration::from_secs(1);
const ANSWER_WITHIN: Duration = Duration::from_secs(60);

/// A run's Lease.
pub(super) struct Lease {
    pub(super) object: Found,
    /// How long the Lease lasts, or `None` if its run has ended and given it up.
    duration: Option<Duration>,
}

impl Lease {
    /// The run's undo record, or `None` if it is damaged. A record of a later format is an error.
    pub(super) fn record(&self) -> Result<Option<UndoRecord>, String> {
        let stored = self.object.metadata["annotations"][RECORD_ANNOTATION].as_str().unwrap_or_default();
        let record: Value = serde_json::from_str(stored).unwrap_or_default();
        check_format(record["format"].as_u64(), RECORD_FORMAT)
            .map_err(|complaint| format!("its record {complaint}"))?;
        Ok(serde_json::from_value(record).ok())
    }

    fn version(&self) -> &str {
        text(&self.object.metadata, "/resourceVersion")
    }

    /// How long the Lease must stay unchanged, from the API server's time `now`, before its run counts as dead.
    fn watch_for(&self, now: Timestamp) -> Duration {
        let left = |duration: Duration| duration.saturating_sub(age(self.object.written(), now)).max(SHORTEST_WATCH);
        self.duration.map(left).unwrap_or_default()
    }
}

/// The Leases on a cluster at one moment, by the ids of their runs.
pub(super) struct Leases(pub(super) BTreeMap<String, Lease>);

impl Leases {
    pub(super) async fn read(kube: &Kube) -> Result<Self, ApiError> {
        let lease = |item: &Value| {
            let object = Served::of(LEASE).found(item);
            let run = object.name().strip_prefix(NAME_PREFIX).filter(|run| Names::is_id(run))?.to_owned();
            object.metadata["annotations"].get(RECORD_ANNOTATION)?;
            let seconds = item["spec"]["leaseDurationSeconds"].as_u64().unwrap_or_default();
            let is_held = !text(item, "/spec/holderIdentity").is_empty();
            Some((run, Lease { object, duration: is_held.then(|| Duration::from_secs(seconds).min(LONGEST_LEASE)) }))
        };
        Ok(Self(kube.list_json(LEASE, NAMESPACE, "").await?.0.iter().filter_map(lease).collect()))
    }

    /// Waits until each Lease has either changed or expired. [`Leases::live_runs`] can then tell which is which.
    pub(super) async fn wait_for_renewals(&self, kube: &Kube) -> Outcome {
        let (now, started) = (server_time(kube).await?, Instant::now());
        let mut open: Vec<_> = self.0.iter().map(|(run, lease)| (run, lease.watch_for(now))).collect();
        if let Some(longest) = open.iter().map(|(_, watch)| *watch).max().filter(|watch| !watch.is_zero()) {
            say(&format!("waiting up to {} to see which runs renew their Leases", brief(longest)));
        }
        loop {
            let live = self.live_runs(kube).await?;
            open.retain(|(run, watch)| !live.contains(run) && started.elapsed() < *watch);
            if open.is_empty() {
                return Ok(());
            }
            tokio::time::sleep(LOOK_EVERY).await;
        }
    }

    /// The runs that have created, renewed or deleted their Lease since these Leases were read.
    pub(super) async fn live_runs(&self, kube: &Kube) -> Result<Vec<String>, ApiError> {
        let now = Self::read(kube).await?;
        let has_changed = |run: &&String| self.0.get(*run).map(Lease::version) != now.0.get(*run).map(Lease::version);
        let new = now.0.keys().filter(|run| !self.0.contains_key(*run));
        Ok(self.0.keys().chain(new).filter(has_changed).cloned().collect())
    }
}

/// The time on the API server's clock, from the `Date` header of an answer.
pub(super) async fn server_time(kube: &Kube) -> Outcome<Timestamp> {
    let unknown = |cause: String| Failure::error(format!("could not read the API server's clock: {cause}"));
    let request = http::Request::get("/version").body(kube::client::Body::empty()).map_err(Failure::error)?;
    let answer = tokio::time::timeout(ANSWER_WITHIN, kube.client().send(request)).await;
    let answer = answer.map_err(|late| unknown(late.to_string()))?.map_err(|cause| unknown(error_chain(&cause)))?;
    let date = answer.headers().get(http::header::DATE).ok_or_else(|| unknown("it sends no Date header".into()))?;
    let parser = jiff::fmt::rfc2822::DateTimeParser::new();
    parser.parse_timestamp(date.as_bytes()).map_err(|cause| unknown(cause.to_string()))
}

/// The time from `then` to `now`, which is zero if the clocks of two API servers put `then` in the future.
pub(super) fn age(then: Timestamp, now: Timestamp) -> Duration {
    now.duration_since(then).try_into().unwrap_or_default()
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn a_lease_is_watched_for_what_is_left_of_it_by_the_api_servers_clock() {
        let watch = |written: &str, duration: Option<u64>| {
            let metadata = json!({"creationTimestamp": "2026-01-01T00:00:00Z", "managedFields": [{"time": written}]});
            let object = Served::of(LEASE).found(&json!({"metadata": metadata}));
            let lease = Lease { object, duration: duration.map(Duration::from_secs) };
            lease.watch_for("2026-01-01T12:00:00Z".parse().unwrap())
        };
        assert_eq!(watch("2026-01-01T11:59:40Z", Some(120)), Duration::from_secs(100));
        assert_eq!(watch("2026-01-01T06:00:00Z", Some(120)), SHORTEST_WATCH);
        assert_eq!(watch("2026-01-02T00:00:00Z", Some(120)), Duration::from_secs(120));
        assert_eq!(watch("2026-01-01T12:00:00Z", None), Duration::ZERO);
    }
}
