//! A model of OLM v0, with a small catalog.
//!
//! Follows operator-framework/operator-lifecycle-manager `992bb0977`, `pkg/controller/operators/{catalog,olm}`. A
//! Subscription gets no Ready condition, it upgrades past `startingCSV` unless approval is manual, and a CSV that no
//! Subscription refers to blocks resolution.

use anyhow::Result;
use bootproof_harness::api::Kind;
use bootproof_harness::api::builtin::{Deployment, Namespace, deployment_is_rolled_out};
use bootproof_harness::api::olm::{CatalogSource, ClusterServiceVersion, InstallPlan, OperatorGroup, Subscription};
use bootproof_harness::install::upgrade::PACKAGE_MANIFEST;
use serde_json::{Value, json};

use crate::Fault;
use crate::runtime::controller::{Action, Model, always, done, owns, same_namespace};
use crate::runtime::objects::{apply, conditions, deployment, ensure, now, object, owned_by, set_status};
use crate::runtime::{Program, Task};

pub(crate) const GLOBAL_CATALOGS: &str = "openshift-marketplace";

struct Package {
    name: &'static str,
    csv_prefix: &'static str,
    channel: &'static str,
    /// The package's versions. Each replaces the previous version.
    versions: &'static [&'static str],
    deployment: &'static str,
    program: Program,
    needs_all_namespaces: bool,
}

const CNV: Package = Package {
    name: "kubevirt-hyperconverged",
    csv_prefix: "kubevirt-hyperconverged-operator",
    channel: "stable",
    versions: &["4.19.0", "4.20.0", "4.21.0", "4.22.0", "4.22.1", "4.23.0"],
    deployment: "hco-operator",
    program: Program::HcoOperator,
    needs_all_namespaces: false,
};
const COMMUNITY_CNV: Package = Package {
    name: "community-kubevirt-hyperconverged",
    versions: &["1.17.0", "1.18.0", "1.19.0"],
    needs_all_namespaces: true,
    ..CNV
};
const MCE: Package = Package {
    name: "multicluster-engine",
    csv_prefix: "multicluster-engine",
    channel: "stable-2.11",
    versions: &["2.11.0", "2.11.1", "2.11.2"],
    deployment: "multicluster-engine-operator",
    program: Program::BackplaneOperator,
    needs_all_namespaces: false,
};
const METALLB: Package = Package {
    name: "metallb-operator",
    csv_prefix: "metallb-operator",
    versions: &["4.21.0"],
    deployment: "metallb-operator-controller-manager",
    program: Program::MetallbOperator,
    needs_all_namespaces: true,
    ..CNV
};

/// The image of one of the lab's catalogs. A CatalogSource with any other image never becomes ready.
pub(crate) fn catalog_image(name: &str) -> String {
    format!("{}{name}:latest", crate::runtime::REGISTRY)
}

fn packages(catalog: &CatalogSource) -> &'static [Package] {
    match &catalog.spec.image {
        image if *image == catalog_image("redhat-operators") => &[CNV, MCE, METALLB],
        image if *image == catalog_image("community-operators") => &[COMMUNITY_CNV],
        _ => &[],
    }
}

impl Package {
    fn csv(&self, version: &str) -> String {
        format!("{}.v{version}", self.csv_prefix)
    }

    fn position(&self, csv: &str) -> Option<usize> {
        self.versions.iter().position(|version| self.csv(version) == csv)
    }

    /// The package's PackageManifest. Upstream serves that kind from an aggregated API, and the lab from a CRD.
    fn manifest(&self, catalog: &CatalogSource) -> Value {
        let entries: Vec<_> =
            self.versions.iter().rev().map(|version| json!({"name": self.csv(version), "version": version})).collect();
        let labels = json!({"catalog": catalog.name(), "catalog-namespace": catalog.namespace()});
        let channel = json!({"name": self.channel, "currentCSV": entries[0]["name"], "entries": entries});
        json!({
            "apiVersion": PACKAGE_MANIFEST.api_version(),
            "kind": PACKAGE_MANIFEST.kind,
            "metadata": {"namespace": catalog.namespace(), "name": self.name, "labels": labels},
            "status": {"packageName": self.name, "defaultChannel": self.channel, "channels": [channel]},
        })
    }
}

pub(crate) async fn run(task: Task) -> Result<()> {
    if task.has(Fault::CsvLeftOver) {
        task.kube.apply(&object::<Namespace>("", "openshift-cnv", json!({}))).await?;
        let spec = json!({"displayName": "Left over", "install": {"strategy": "deployment"}});
        task.kube
            .apply(&object::<ClusterServiceVersion>("openshift-cnv", &CNV.csv(CNV.versions[0]), json!({"spec": spec})))
            .await?;
    }
    // On a real cluster the default catalogs have been connected long before anyone subscribes.
    let present = task.kube.list::<CatalogSource>(GLOBAL_CATALOGS, "").await?;
    futures::future::try_join_all(present.into_iter().map(|catalog| connect(task.clone(), catalog))).await?;
    let catalogs = Model::new(&task).run(task.clone(), connect);
    let subscriptions = Model::new(&task)
        .watches::<CatalogSource>(always)
        .watches::<InstallPlan>(same_namespace)
        .watches::<ClusterServiceVersion>(same_namespace);
    let csvs = Model::new(&task).watches::<Deployment>(owns).watches::<OperatorGroup>(same_namespace);
    task.set_ready();
    tokio::try_join!(catalogs, subscriptions.run(task.clone(), resolve), csvs.run(task.clone(), deploy)).map(drop)
}

async fn connect(task: Task, catalog: CatalogSource) -> Result<Action> {
    let state = if packages(&catalog).is_empty() || task.has(Fault::CatalogUnreachable) {
        "TRANSIENT_FAILURE"
    } else {
        for package in packages(&catalog) {
            task.kube.apply(&owned_by(&catalog, package.manifest(&catalog))).await?;
        }
        "READY"
    };
    set_status(&task.kube, &catalog, json!({"connectionState": {"lastObservedState": state}})).await?;
    done()
}

/// The reason and the message of a `ResolutionFailed` condition.
type Unresolved = (&'static str, String);

async fn resolve(task: Task, subscription: Subscription) -> Result<Action> {
    let csvs = task.kube.list::<ClusterServiceVersion>(subscription.namespace(), "").await?;
    let catalog =
        task.kube.get::<CatalogSource>(&subscription.spec.source_namespace, &subscription.spec.source).await?;
    let mut status = match next_version(&subscription, catalog.as_ref(), &csvs) {
        Err((reason, message)) => {
            json!({
                "conditions":
                    conditions(&subscription.status.conditions, [("ResolutionFailed", true, reason, &*message)]),
            })
        }
        Ok(None) => json!({"state": "AtLatestKnown", "conditions": []}),
        Ok(Some((package, version))) => install(&task, &subscription, package, version, &csvs).await?,
    };
    status["lastUpdated"] = subscription.json["status"].get("lastUpdated").cloned().unwrap_or_else(|| now().into());
    set_status(&task.kube, &subscription, status).await?;
    done()
}

/// What to install next, if anything.
fn next_version(
    subscription: &Subscription,
    catalog: Option<&CatalogSource>,
    csvs: &[ClusterServiceVersion],
) -> Result<Option<(&'static Package, &'static str)>, Unresolved> {
    let (spec, status, name) = (&subscription.spec, &subscription.status, subscription.name());
    let unsatisfiable = |what: String| {
        ("ConstraintsNotSatisfiable", format!("constraints not satisfiable: {what} referenced by subscription {name}"))
    };
    let source = &spec.source;
    let catalog = catalog.ok_or_else(|| {
        unsatisfiable(format!("no operators found from catalog {source} in namespace {}", spec.source_namespace))
    })?;
    if catalog.status.connection_state.last_observed_state != "READY" {
        return Err((
            "ErrorPreventedResolution",
            format!("error using catalogsource {}/{source}: failed to list bundles", spec.source_namespace),
        ));
    }
    let package = packages(catalog).iter().find(|package| package.name == spec.name);
    let package =
        package.ok_or_else(|| unsatisfiable(format!("no operators found in package {} in the catalog", spec.name)))?;
    if !["", package.channel].contains(&spec.channel.as_str()) {
        return Err(unsatisfiable(format!(
            "no operators found in channel {} of package {} in the catalog",
            spec.channel, spec.name
        )));
    }
    let next = match package.position(&status.installed_csv) {
        Some(installed)
            if csvs.iter().any(|csv| csv.name() == status.installed_csv && csv.status.phase == "Succeeded") =>
        {
            installed + 1
        }
        Some(_) => return Ok(None),
        None => {
            if let Some(orphan) =
                csvs.iter().find(|csv| csv.name().starts_with(package.csv_prefix) && csv.name() != status.current_csv)
            {
                let message = format!(
                    "constraints not satisfiable: clusterserviceversion {} exists and is not referenced by a \
                     subscription",
                    orphan.name()
                );
                return Err(("ConstraintsNotSatisfiable", message));
            }
            match spec.starting_csv.as_str() {
                "" => package.versions.len() - 1,
                csv => package.position(csv).ok_or_else(|| {
                    unsatisfiable(format!("no operators found with name {csv} in channel {}", package.channel))
                })?,
            }
        }
    };
    Ok(package.versions.get(next).map(|version| (package, *version)))
}

/// Plans a version, and installs it once the plan is approved. Returns the Subscription's status.
async fn install(
    task: &Task,
    subscription: &Subscription,
    package: &Package,
    version: &str,
    csvs: &[ClusterServiceVersion],
) -> Result<Value> {
    let (namespace, csv) = (subscription.namespace(), package.csv(version));
    let is_manual = subscription.spec.install_plan_approval == "Manual";
    let spec = json!({
        "approval": if is_manual { "Manual" } else { "Automatic" },
        "approved": !is_manual,
        "clusterServiceVersionNames": [csv],
    });
    let name = format!("install-{}-{}", &subscription.uid()[..5], version.replace('.', "-"));
    let plan: InstallPlan =
        ensure(&task.kube, owned_by(subscription, object::<InstallPlan>(namespace, &name, json!({"spec": spec}))))
            .await?;
    let mut status = json!({
        "state": "UpgradePending",
        "currentCSV": csv,
        "installPlanRef": {"name": name, "namespace": namespace},
        "conditions": [],
    });
    // The CSV must not exist before the Subscription refers to it.
    let is_installing = plan.spec.approved && subscription.status.current_csv == csv;
    if is_installing {
        let operator = deployment(
            namespace,
            package.deployment,
            package.program,
            version,
            json!({"env": subscription.json["spec"]["config"]["env"]}),
        );
        let spec = json!({
            "displayName": format!("A model of {}", package.name),
            "version": version,
            "replaces": csvs.iter().map(Kind::name).find(|old| *old == subscription.status.installed_csv),
            "installModes": [
                {"type": "OwnNamespace", "supported": !package.needs_all_namespaces},
                {"type": "AllNamespaces", "supported": package.needs_all_namespaces},
            ],
            "install": {
                "strategy": "deployment",
                "spec": {"deployments": [{"name": package.deployment, "spec": operator["spec"]}]},
            },
        });
        ensure::<ClusterServiceVersion>(
            &task.kube,
            object::<ClusterServiceVersion>(namespace, &csv, json!({"spec": spec})),
        )
        .await?;
        status["installedCSV"] = csv.into();
    }
    let phase = if is_installing {
        "Complete"
    } else if plan.spec.approved {
        "Installing"
    } else {
        "RequiresApproval"
    };
    set_status(&task.kube, &plan, json!({"phase": phase, "catalogSources": [subscription.spec.source]})).await?;
    Ok(status)
}

async fn deploy(task: Task, csv: ClusterServiceVersion) -> Result<Action> {
    let (namespace, spec) = (csv.namespace(), &csv.json["spec"]);
    let report = async |phase: &str, reason: &str, message: &str| {
        set_status(&task.kube, &csv, json!({"phase": phase, "reason": reason, "message": message}))
            .await
            .and_then(|()| done())
    };
    let csvs = task.kube.list::<ClusterServiceVersion>(namespace, "").await?;
    if csvs.iter().any(|newer| newer.json["spec"]["replaces"] == csv.name()) {
        return report("Replacing", "BeingReplaced", "being replaced by a newer csv").await;
    }
    if spec["replaces"].is_string() && task.has(Fault::UpgradeFails) {
        return report("Failed", "InstallCheckFailed", "install timeout").await;
    }
    let mode = match &task.kube.list::<OperatorGroup>(namespace, "").await?[..] {
        [] => return report("Failed", "NoOperatorGroup", "csv in namespace with no operatorgroups").await,
        [group] if group.spec.target_namespaces.is_empty() => "AllNamespaces",
        [_] => "OwnNamespace",
        _ => {
            return report(
                "Failed",
                "TooManyOperatorGroups",
                "csv created in namespace with multiple operatorgroups, can't pick one automatically",
            )
            .await;
        }
    };
    if !spec["installModes"]
        .as_array()
        .into_iter()
        .flatten()
        .any(|supported| supported["type"] == mode && supported["supported"] == true)
    {
        return report("Failed", "UnsupportedOperatorGroup", &format!("{mode} InstallModeType not supported")).await;
    }
    for wanted in spec["install"]["spec"]["deployments"].as_array().into_iter().flatten() {
        let name = wanted["name"].as_str().unwrap_or_default();
        if !deployment_is_rolled_out(
            &apply(&task.kube, owned_by(&csv, object::<Deployment>(namespace, name, json!({"spec": wanted["spec"]}))))
                .await?,
        ) {
            return report(
                "Installing",
                "InstallWaiting",
                &format!("installing: waiting for deployment {name} to become ready"),
            )
            .await;
        }
    }
    task.kube.delete::<ClusterServiceVersion>(namespace, spec["replaces"].as_str().unwrap_or_default()).await?;
    report("Succeeded", "InstallSucceeded", "install strategy completed with no errors").await
}
