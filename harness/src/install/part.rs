//! The parts that an install consists of.

use serde_json::Value;

use super::bundle;
use super::olm::Package;
use crate::config::Bundle;
use crate::manifest::render;
use crate::{Context, Outcome};

/// One thing to apply and wait for.
pub(crate) enum Part {
    /// An operator that OLM installs.
    Operator(Package),
    /// Manifests from `kind/versions.yaml` or `install.manifests`.
    Bundle(Bundle),
    /// A step's goal, and its objects.
    Objects(&'static str, Vec<Value>),
}

impl Part {
    /// The objects of a Jinja template, to be applied in a step with this goal.
    pub(super) fn from_template(goal: &'static str, template: &str, values: &Value) -> Outcome<Self> {
        Ok(Self::Objects(goal, render(template, values)?))
    }

    pub(super) async fn install(&self, cx: &Context) -> Outcome {
        match self {
            Self::Operator(package) => package.install(cx).await,
            Self::Bundle(bundle) => bundle::install(cx, *bundle).await,
            Self::Objects(goal, objects) => cx.install(goal, objects.clone()).await,
        }
    }

    /// For a part that was already installed: fails if config pins another version.
    pub(super) async fn check_pin(&self, cx: &Context) -> Outcome {
        match self {
            Self::Operator(package) => package.check_pin(cx).await,
            Self::Bundle(_) | Self::Objects(..) => Ok(()),
        }
    }
}
