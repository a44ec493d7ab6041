//! Installs an operator through OLM.

#[cfg(test)]
mod tests;

use std::collections::BTreeMap;

use bootproof_fixtures::manifests;
use serde_json::{Value, json};

use super::rollout::watch_operator;
use super::sources::record_version;
use crate::api::Kind;
use crate::api::olm::{CatalogSource, ClusterServiceVersion, InstallPlan, OperatorGroup, Subscription};
use crate::api::platform::ClusterOperator;
use crate::assert::{Check, equal, exists, hopeless, not_yet, stuck};
use crate::client::{ApiError, Kube};
use crate::config::{Config, Operator};
use crate::manifest::render;
use crate::timeline::View;
use crate::types::Cause;
use crate::{Budget, Component, Context, Failure, Outcome};

const GLOBAL_CATALOGS: &str = "openshift-marketplace";
/// Only OpenShift says which version of OLM it runs.
const UNKNOWN: &str = "unknown";
/// A CSV that fails for one of these reasons stays failed until someone changes the configuration.
const CONFIGURATION_FAILURES: &[&str] = &[
    "UnsupportedOperatorGroup",
    "NoOperatorGroup",
    "TooManyOperatorGroups",
    "InterOperatorGroupOwnerConflict",
    "InvalidInstallStrategy",
    "InstallComponentFailedNoRetry",
];

/// One Subscription, with every default filled in.
pub(crate) struct Package {
    pub(super) name: String,
    pub(super) namespace: String,
    config: Operator,
    has_default_name: bool,
    is_community: bool,
    watches_all_namespaces: bool,
}

impl Package {
    /// A package of Red Hat's catalog. `name` and `namespace` are the defaults for what `config` leaves out.
    pub(super) fn new(config: &Operator, name: &str, namespace: &str) -> Self {
        let chosen = config.package.as_deref().unwrap_or(name);
        Self {
            name: chosen.to_owned(),
            namespace: config.namespace.as_deref().unwrap_or(namespace).to_owned(),
            config: config.clone(),
            has_default_name: chosen == name,
            is_community: chosen.starts_with("community-"),
            watches_all_namespaces: false,
        }
    }

    /// Takes the package from the community catalog, unless config names another package or catalog.
    pub(super) fn in_community_catalog(self) -> Self {
        Self { is_community: self.is_community || self.has_default_name, ..self }
    }

    /// Marks an operator that supports only OLM's AllNamespaces install mode.
    pub(super) fn for_all_namespaces(self) -> Self {
        Self { watches_all_namespaces: true, ..self }
    }

    /// The package's Namespace, optionally its OperatorGroup, its own CatalogSource if it has one, and its
    /// Subscription.
    pub(super) fn objects(&self, config: &Config, with_group: bool) -> Outcome<Vec<Value>> {
        let (name, namespace, (catalog, catalog_namespace)) = (&self.name, &self.namespace, self.catalog());
        let mut objects = render(manifests::NAMESPACE, &json!({"namespace": namespace}))?;
        if with_group {
            objects.extend(render(
                manifests::OPERATOR_GROUP,
                &json!({"namespace": namespace, "all_namespaces": self.watches_all_namespaces}),
            )?);
        }
        if let Some(image) = &self.config.catalog_image {
            objects.extend(render(
                manifests::CATALOG_SOURCE,
                &json!({"name": catalog, "namespace": namespace, "image": image, "placement": config.site.placement()}),
            )?);
        }
        let proxy = config.site.proxy.iter().flat_map(|proxy| proxy.variables(config));
        let env: BTreeMap<_, _> =
            proxy.map(|(name, value)| (name.to_owned(), value)).chain(self.config.env.clone()).collect();
        let values = json!({
            "package": name,
            "namespace": namespace,
            "catalog": catalog,
            "catalog_namespace": catalog_namespace,
            "channel": self.config.channel,
            "csv": self.config.csv,
            "env": env,
            "placement": config.site.placement(),
        });
        objects.extend(render(manifests::SUBSCRIPTION, &values)?);
        Ok(objects)
    }

    /// For an operator that was already installed: records its CSVs, and fails if the pinned CSV is not among them.
    pub(super) async fn check_pin(&self, cx: &Context) -> Outcome {
        if cx.kube().serves(Subscription::RESOURCE.group).await? {
            record_olm_version(cx).await?;
            cx.watch::<ClusterServiceVersion>(&self.namespace).await?;
        }
        match self.other_csv(cx.kube()).await? {
            Some(other) => Err(Failure::error(format!("{other}: upgrade it first, or correct `csv`"))),
            None => Ok(()),
        }
    }

    pub(super) fn pinned_csv(&self) -> Option<&String> {
        self.config.csv.as_ref()
    }

    /// Describes the mismatch if config pins a CSV that has not succeeded in the package's namespace.
    pub(super) async fn other_csv(&self, kube: &Kube) -> Result<Option<String>, ApiError> {
        let Some(pinned) = self.pinned_csv() else { return Ok(None) };
        let csvs = match kube.list::<ClusterServiceVersion>(&self.namespace, "").await {
            Err(error) if error.is_not_found() => Vec::new(),
            listed => listed?,
        };
        let running: Vec<_> = csvs.iter().filter(|csv| csv.status.phase == "Succeeded").map(Kind::name).collect();
        Ok((!running.contains(&pinned.as_str()))
            .then(|| format!("config asks for {pinned}, but {} runs [{}]", self.namespace, running.join(", "))))
    }

    /// The name and namespace of the package's CatalogSource.
    fn catalog(&self) -> (String, &str) {
        match (&self.config.catalog_image, &self.config.catalog) {
            (Some(_), _) => (format!("bootproof-{}", self.name), &self.namespace),
            (None, Some(catalog)) => (catalog.clone(), GLOBAL_CATALOGS),
            (None, None) => {
                (if self.is_community { "community-operators" } else { "redhat-operators" }.into(), GLOBAL_CATALOGS)
            }
        }
    }

    /// Subscribes, and waits until the CSV has succeeded.
    pub(super) async fn install(&self, cx: &Context) -> Outcome {
        let (name, namespace, (_, catalog_namespace)) = (&self.name, &self.namespace, self.catalog());
        let kinds =
            [OperatorGroup::RESOURCE, Subscription::RESOURCE, InstallPlan::RESOURCE, ClusterServiceVersion::RESOURCE];
        cx.watch_all(namespace, &kinds).await?;
        cx.watch::<CatalogSource>(catalog_namespace).await?;
        watch_operator(cx, namespace).await?;
        record_olm_version(cx).await?;
        cx.run.operator_namespaces.lock().extend(["openshift-operator-lifecycle-manager", "olm"].map(String::from));

        let groups = cx.look(|view| {
            view.list::<OperatorGroup>(namespace).iter().map(|group| group.name().to_owned()).collect::<Vec<_>>()
        });
        if groups.len() > 1 {
            let groups = groups.join(", ");
            return Err(Failure::error(format!(
                "namespace {namespace} has several OperatorGroups ({groups}), and OLM needs exactly one: delete the others"
            )));
        }
        cx.install(&format!("subscribe to {name}"), self.objects(cx.config(), groups.is_empty())?).await?;

        if let Some(csv) = &self.config.csv {
            let goal = format!("OLM plans the pinned CSV of {name}");
            if let Some(plan) = cx.until(&goal, Budget::OperatorInstall, |view| self.plan_to_approve(view, csv)).await?
            {
                cx.kube().patch::<InstallPlan>(namespace, &plan, json!({"spec": {"approved": true}})).await?;
            }
        }
        cx.until(&format!("the CSV of {name} succeeds"), Budget::OperatorInstall, |view| self.csv_succeeded(view)).await
    }

    /// The plan that installs `csv`, or `None` if that is installed already. A later plan is left unapproved.
    fn plan_to_approve(&self, view: &View, csv: &str) -> Check<Option<String>> {
        let subscription = self.subscription(view)?;
        if !subscription.status.installed_csv.is_empty() {
            return equal("CSV", csv, &subscription.status.installed_csv)
                .map(|()| None)
                .map_err(crate::assert::Unmet::into_hopeless);
        }
        self.is_making_progress(view, subscription)?;
        let plan = self.plan(view, subscription).ok_or_else(|| not_yet("an InstallPlan", "none"))?;
        match &plan.spec.cluster_service_version_names {
            names if names.iter().any(|name| name == csv) => Ok(Some(plan.name().to_owned())),
            names => Err(hopeless(format!("a plan for {csv}"), format!("a plan for {}", names.join(", ")))),
        }
    }

    /// Met when the CSV has succeeded. A Subscription has no Ready condition, and its state says nothing of the
    /// operator.
    fn csv_succeeded(&self, view: &View) -> Check {
        let subscription = self.subscription(view)?;
        let Some(csv) = view.get::<ClusterServiceVersion>(&self.namespace, &subscription.status.installed_csv) else {
            self.is_making_progress(view, subscription)?;
            return Err(not_yet(
                "an installed CSV",
                format!("none; the Subscription is {:?}", subscription.status.state),
            ));
        };
        let (status, wanted) = (&csv.status, format!("CSV {} Succeeded", csv.name()));
        let saw = format!("{} {}: {}", status.phase, status.reason, status.message);
        match status.phase.as_str() {
            // Success comes first, since a ResolutionFailed condition can linger after it.
            "Succeeded" => Ok(()),
            "Failed" if CONFIGURATION_FAILURES.contains(&status.reason.as_str()) => Err(hopeless(wanted, saw)),
            // Keep waiting: when a CSV fails because its Deployment was late, OLM moves it back to Pending.
            _ => Err(not_yet(wanted, saw)),
        }
    }

    /// Met unless OLM says that it cannot go on.
    fn is_making_progress(&self, view: &View, subscription: &Subscription) -> Check {
        let (wanted, conditions) = (format!("{} installed", self.name), &subscription.status.conditions);
        let raised = |name| conditions.get(name).filter(|condition| condition.status == "True");
        if let Some(failed) = raised("InstallPlanFailed").or(raised("BundleUnpackFailed")) {
            return Err(hopeless(wanted, failed));
        }
        if let Some(plan) = self.plan(view, subscription) {
            match plan.status.conditions.get("Installed").filter(|installed| installed.status == "False") {
                Some(failed) if plan.status.phase == "Failed" => return Err(hopeless(wanted, failed)),
                Some(blocked) => return Err(stuck(wanted, blocked)),
                None => {}
            }
        }
        let Some(unresolved) = raised("ResolutionFailed") else { return Ok(()) };
        let (catalog, catalog_namespace) = self.catalog();
        match view
            .get::<CatalogSource>(catalog_namespace, &catalog)
            .map(|source| source.status.connection_state.last_observed_state.as_str())
        {
            None => Err(stuck(wanted, format!("no CatalogSource {catalog_namespace}/{catalog}; {unresolved}"))
                .because(Cause::CatalogUnreachable)),
            Some("READY") if unresolved.reason == "ConstraintsNotSatisfiable" => {
                let is_left_over = unresolved.message.contains("is not referenced by a subscription");
                Err(stuck(wanted, unresolved).because(if is_left_over {
                    Cause::CsvLeftOver
                } else {
                    Cause::PackageNotFound
                }))
            }
            Some(state) => Err(not_yet(wanted, format!("CatalogSource {catalog} is {state:?}; {unresolved}"))
                .because(Cause::CatalogUnreachable)),
        }
    }

    fn subscription<'a>(&self, view: &View<'a>) -> Check<&'a Subscription> {
        exists(view.get(&self.namespace, &self.name), &self.name)
    }

    fn plan<'a>(&self, view: &View<'a>, subscription: &Subscription) -> Option<&'a InstallPlan> {
        view.get(&self.namespace, &subscription.status.install_plan_ref.as_ref()?.name)
    }
}

/// The version of OLM, if the cluster has it.
pub(super) async fn version(kube: &Kube) -> Result<Option<String>, ApiError> {
    if !kube.serves(Subscription::RESOURCE.group).await? {
        return Ok(None);
    }
    let olm = kube.get::<ClusterOperator>("", "operator-lifecycle-manager").await?;
    Ok(Some(olm.as_ref().and_then(ClusterOperator::version).unwrap_or(UNKNOWN).to_owned()))
}

async fn record_olm_version(cx: &Context) -> Outcome {
    record_version(cx, Component::Olm, version(cx.kube()).await?.as_deref().unwrap_or(UNKNOWN))
}
