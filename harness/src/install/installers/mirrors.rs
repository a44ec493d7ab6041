//! Makes the management cluster's nodes pull through `install.mirrors`.
//!
//! OpenShift has one kind of mirror set for pulls by digest, and another for pulls by tag. A change to either makes
//! every node reload its configuration, so an existing cluster gets only the mirrors that it lacks.

use std::collections::BTreeMap;

use async_trait::async_trait;
use bootproof_fixtures::manifests;
use serde_json::{Value, json};

use super::Installer;
use crate::api::platform::{Mirror, MirrorSet};
use crate::api::{Kind, Resource};
use crate::client::{ApiError, Kube};
use crate::config::Config;
use crate::install::part::Part;
use crate::manifest::render;
use crate::types::Finding;
use crate::{Context, Failure, Outcome};

const SUBJECT: &str = "mirrors";

/// The mirror set for pulls by tag.
pub const TAG_MIRROR_SET: &Resource =
    &Resource { kind: "ImageTagMirrorSet", plural: "imagetagmirrorsets", ..*MirrorSet::RESOURCE };
/// The older kind for pulls by digest, which many sites still have.
const SOURCE_POLICY: &Resource = &Resource {
    group: "operator.openshift.io",
    version: "v1alpha1",
    kind: "ImageContentSourcePolicy",
    plural: "imagecontentsourcepolicies",
    ..*MirrorSet::RESOURCE
};

pub(super) struct Mirrors;

#[async_trait]
impl Installer for Mirrors {
    fn name(&self) -> &'static str {
        "mirrors"
    }

    fn parts(&self, config: &Config) -> Outcome<Vec<Part>> {
        Ok(vec![Part::Objects("set the cluster's mirrors", Missing::all(config).objects()?)])
    }

    async fn is_present(&self, _: &Kube) -> Result<bool, ApiError> {
        Ok(false)
    }

    async fn run(&self, cx: &Context) -> Outcome {
        install(cx).await
    }
}

/// For each source, its mirrors.
type MirrorsBySource = BTreeMap<String, Vec<String>>;

/// The mirrors, as a mirror set and a HostedCluster list them.
pub(crate) fn mirror_list(config: &Config) -> Vec<Value> {
    entries(&config.install.mirrors)
}

fn entries(mirrors: &MirrorsBySource) -> Vec<Value> {
    mirrors.iter().map(|(source, mirrors)| json!({"source": source, "mirrors": mirrors})).collect()
}

/// The configured mirrors that a cluster lacks.
struct Missing {
    by_digest: MirrorsBySource,
    by_tag: MirrorsBySource,
}

impl Missing {
    /// Every configured mirror, as for a cluster with no mirror set.
    fn all(config: &Config) -> Self {
        Self { by_digest: config.install.mirrors.clone(), by_tag: config.install.mirrors.clone() }
    }

    /// Finds the mirrors that the cluster lacks. Returns `None` if the cluster serves no mirror sets.
    async fn find(kube: &Kube, config: &Config) -> Result<Option<Self>, ApiError> {
        let (digests, policies, tags) = tokio::join!(
            read(kube, MirrorSet::RESOURCE, "imageDigestMirrors"),
            read(kube, SOURCE_POLICY, "repositoryDigestMirrors"),
            read(kube, TAG_MIRROR_SET, "imageTagMirrors"),
        );
        // A role that was written for ImageDigestMirrorSets may not list the other two kinds.
        let unless_forbidden = |listed: Result<_, ApiError>| match listed {
            Err(error) if error.code == Some(403) => Ok(None),
            listed => listed,
        };
        let (Some(mut digests), wanted) = (digests?, &config.install.mirrors) else { return Ok(None) };
        digests.extend(unless_forbidden(policies)?.unwrap_or_default());
        let by_tag = unless_forbidden(tags)?.map(|tags| lacking(wanted, &tags)).unwrap_or_default();
        Ok(Some(Self { by_digest: lacking(wanted, &digests), by_tag }))
    }

    /// The mirror sets that add the missing mirrors.
    fn objects(&self) -> Outcome<Vec<Value>> {
        render(
            manifests::IMAGE_MIRRORS,
            &json!({"by_digest": entries(&self.by_digest), "by_tag": entries(&self.by_tag)}),
        )
    }

    /// The finding for a run that may not add mirrors. Most operators pull by digest, so only those mirrors stop a run.
    fn finding(&self) -> Finding {
        let remedy = "add them, or give `--install` to have a run add and remove them";
        let lacks = |kind: &Resource, mirrors: &MirrorsBySource| {
            let sources = Vec::from_iter(mirrors.keys().map(String::as_str)).join(", ");
            format!("no {} has the configured mirrors of {sources}", kind.kind)
        };
        if !self.by_digest.is_empty() {
            Finding::error(SUBJECT, lacks(MirrorSet::RESOURCE, &self.by_digest), remedy)
        } else if !self.by_tag.is_empty() {
            let lacks = lacks(TAG_MIRROR_SET, &self.by_tag);
            Finding::warning(SUBJECT, format!("{lacks}, so an image with a tag comes from its source"), remedy)
        } else {
            Finding::ok(SUBJECT, "the cluster has them")
        }
    }
}

/// The entries under `field` in every object of a kind, or `None` if the kind is not served.
async fn read(kube: &Kube, resource: &Resource, field: &str) -> Result<Option<Vec<Mirror>>, ApiError> {
    let entries = |set: Value| serde_json::from_value::<Vec<Mirror>>(set["spec"][field].clone()).unwrap_or_default();
    match kube.list_json(resource, "", "").await {
        Err(error) if error.is_not_found() => Ok(None),
        listed => Ok(Some(listed?.0.into_iter().flat_map(entries).collect())),
    }
}

/// The sources that no entry sends to one of their mirrors. An entry also covers the repositories below its source.
fn lacking(wanted: &MirrorsBySource, entries: &[Mirror]) -> MirrorsBySource {
    let covers = |entry: &Mirror, source: &str, mirrors: &[String]| {
        let below = source.strip_prefix(&entry.source).filter(|rest| rest.is_empty() || rest.starts_with('/'));
        below.is_some_and(|rest| entry.mirrors.iter().any(|mirror| mirrors.contains(&format!("{mirror}{rest}"))))
    };
    let mut lacking = wanted.clone();
    lacking
        .retain(|source, mirrors| !mirrors.is_empty() && !entries.iter().any(|entry| covers(entry, source, mirrors)));
    lacking
}

/// Whether the nodes have the configured mirrors, or will get them.
pub(crate) async fn examine(cx: &Context) -> Result<Finding, ApiError> {
    let may_add = !cx.run.record.is_foreign() || cx.config().existing.install;
    Ok(match Missing::find(cx.kube(), cx.config()).await? {
        None => Finding::warning(
            SUBJECT,
            "this cluster has no mirror sets, so they reach only assisted-service and the hosted cluster",
            "give them to the nodes' container runtime; on kind, in `kind.config`",
        ),
        Some(missing) if may_add && !missing.finding().is_ok() => Finding::ok(SUBJECT, "a run adds them"),
        Some(missing) => missing.finding(),
    })
}

/// Adds the mirrors where the run may, and fails if pulls by digest still lack one.
async fn install(cx: &Context) -> Outcome {
    const GOAL: &str = "set the cluster's mirrors";
    let (kube, config) = (cx.kube(), cx.config());
    let Some(missing) = Missing::find(kube, config).await? else { return Ok(()) };
    if missing.finding().is_ok() {
        return Ok(());
    }
    if !cx.run.record.is_foreign() {
        return cx.install(GOAL, Missing::all(config).objects()?).await;
    }
    if config.existing.install {
        cx.install(GOAL, missing.objects()?).await?;
    }
    // Another run's mirror set has the same name, and is never overwritten.
    match Missing::find(kube, config).await?.filter(|missing| !missing.by_digest.is_empty()) {
        Some(missing) => Err(Failure::error(format!("{}: add them to one", missing.finding().message))),
        None => Ok(()),
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::types::Level;

    #[test]
    fn a_sites_entry_counts_if_it_leads_to_a_configured_mirror() {
        let wanted = MirrorsBySource::from([("r.test/team".into(), vec!["m.test/r/team".into(), "spare.test".into()])]);
        for (source, mirror, counts) in [
            ("r.test/team", "m.test/r/team", true),
            ("r.test", "m.test/r", true),
            ("r.test/team", "other.test/team", false),
            ("r.test/te", "m.test/r/te", false),
            ("r.test/team/one", "m.test/r/team/one", false),
        ] {
            let entry = Mirror { source: source.into(), mirrors: vec![mirror.into()] };
            assert_eq!(lacking(&wanted, &[entry]).is_empty(), counts, "{source} to {mirror}");
        }
    }

    #[test]
    fn only_the_missing_kind_is_added_and_only_missing_digests_stop_a_run() {
        let all = Missing::all(&Config::parse("install: {mirrors: {r.test: [m.test]}}").unwrap());
        let tags = Missing { by_digest: MirrorsBySource::new(), by_tag: all.by_tag.clone() };
        assert_eq!([all.finding().level, tags.finding().level], [Level::Error, Level::Warning]);
        let added = tags.objects().unwrap();
        assert_eq!(added.len(), 1);
        assert_eq!(added[0]["spec"], json!({"imageTagMirrors": [{"source": "r.test", "mirrors": ["m.test"]}]}));
    }
}
