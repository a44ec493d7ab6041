//! Rules for the objects that install and configure the operators, and for kcli's parameter files.

use serde_json::Value;

use super::variable::is_variable;
use super::{Document, Key, Lint, Rule};

const SINGLETONS: &[(&str, &str)] = &[
    ("AgentServiceConfig", "agent"),
    ("HyperConverged", "kubevirt-hyperconverged"),
    ("Provisioning", "provisioning-configuration"),
];

pub(super) fn check(lint: &mut Lint, document: &Document) {
    let kind = document.kind();
    if let Some((_, name)) = SINGLETONS.iter().find(|(singleton, name)| {
        *singleton == kind
            && *name != document.name()
            && document.is_known("/metadata/name")
            && !is_variable(document.at("/spec"))
    }) {
        lint.report(document, "/metadata/name", Rule::WrongName, format!("it must be named {name}"));
    }
    if ["AgentServiceConfig", "MultiClusterEngine", "Provisioning"].contains(&kind)
        && document.is_written("/metadata/namespace")
    {
        lint.forbid(document, "/metadata/namespace", Rule::ClusterScoped, "it is cluster-scoped");
    }
    if document.text("/apiVersion") == "agent-install.openshift.io/v1alpha1" {
        lint.report(document, "/apiVersion", Rule::NoSuchApi, "v1alpha1 is not served");
    }
    match kind {
        "Subscription" => subscription(lint, document),
        "MultiClusterEngine" => {
            lint.forbid(
                document,
                "/spec/overides",
                Rule::NoSuchField,
                "`overides` is dropped; it is spelt `overrides`",
            );
            for (pointer, _) in ["/spec/overrides/components", "/spec/overides/components"]
                .iter()
                .flat_map(|list| document.items(list))
                .filter(|(_, component)| component["name"] == "hypershift-preview")
            {
                lint.report(
                    document,
                    &pointer,
                    Rule::ObsoleteSetting,
                    "`hypershift-preview` is now `hypershift`, and is on by default",
                );
            }
        }
        "HyperConverged" => lint.forbid(
            document,
            "/spec/featureGates/enableCommonBootImageImport",
            Rule::ObsoleteSetting,
            "from HCO 1.15 this is `spec.enableCommonBootImageImport`",
        ),
        _ if is_for_kcli(&document.value) => {
            lint.forbid(
                document,
                "/metallb_pool",
                Rule::ObsoleteSetting,
                "kcli does not read `metallb_pool`; its pool is always `kcli-pool`",
            );
            if *document.at("/force") == true {
                lint.report(
                    document,
                    "/force",
                    Rule::KcliForce,
                    "an existing cluster of this name is destroyed without a question",
                );
            }
        }
        _ => {}
    }
}

/// Whether a document is a file of kcli's parameters, which has no `kind`.
pub(super) fn is_for_kcli(document: &Value) -> bool {
    document["kind"].is_null() && !document["ctlplanes"].is_null()
}

fn subscription(lint: &mut Lint, subscription: &Document) {
    if subscription.text("/spec/installPlanApproval") != "Manual" && subscription.is_known("/spec/installPlanApproval")
    {
        lint.forbid(subscription, "/spec/startingCSV", Rule::UnpinnedCsv, "this is only where the upgrades start");
    }
    if subscription.text("/spec/name") == "multicluster-engine"
        && lint.index.first(&Key::Kind("MultiClusterEngine")).is_none()
    {
        lint.report(
            subscription,
            "/spec/name",
            Rule::EngineMissing,
            "the Subscription installs only the engine's operator",
        );
    }
}
