//! Which components the lab models.

use bootproof_harness::Component;
use bootproof_harness::config::ConfigError;
use bootproof_harness::names::COMPONENTS;
use bootproof_harness::scenario::unknown_name;
use serde::{Deserialize, Serialize};

/// How far along the boot chain the lab models. A model can talk only to other models, so each variant includes the
/// earlier ones.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub(crate) enum ModelledComponents {
    /// A bare control plane, with no Node.
    None,
    Virtualization,
    Bmc,
    Metal3,
    All,
}

impl ModelledComponents {
    /// Parses the values of `--model`. Gives `None` if there are none.
    pub(crate) fn parse(names: &[String]) -> Result<Option<Self>, ConfigError> {
        let parse = |name: &String| match name.as_str() {
            "none" => Ok(Self::None),
            "all" => Ok(Self::All),
            _ => Component::under_test(name)
                .map(Self::of_component)
                .ok_or_else(|| unknown_name("component", name, COMPONENTS, "docs/lab.md")),
        };
        Ok(names.iter().map(parse).collect::<Result<Vec<_>, _>>()?.into_iter().max())
    }

    fn of_component(component: Component) -> Self {
        match component {
            Component::Olm | Component::Kubevirt | Component::Cdi => Self::Virtualization,
            Component::Kubevirtbmc => Self::Bmc,
            Component::Metal3 => Self::Metal3,
            _ => Self::All,
        }
    }

    pub(crate) fn components(self) -> impl Iterator<Item = &'static str> {
        Component::UNDER_TEST
            .into_iter()
            .filter(move |component| Self::of_component(*component) <= self)
            .map(Component::as_str)
    }

    /// Whether the lab installs the CRDs of an API group.
    pub(crate) fn serves(self, group: &str) -> bool {
        self >= match group {
            "operators.coreos.com" | "config.openshift.io" | "kubevirt.io" | "hco.kubevirt.io" | "cdi.kubevirt.io" => {
                Self::Virtualization
            }
            "packages.operators.coreos.com" => Self::Virtualization,
            "bmc.kubevirt.io" => Self::Bmc,
            _ if group.ends_with(".kubevirt.io") => Self::Virtualization,
            "metal3.io" => Self::Metal3,
            _ => Self::All,
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_model_brings_those_before_it() {
        let modelled = ModelledComponents::parse(&["kubevirtbmc".into(), "cdi".into()]).unwrap().unwrap();
        assert_eq!(Vec::from_iter(modelled.components()), ["olm", "kubevirt", "cdi", "kubevirtbmc"]);
        assert!(modelled.serves("bmc.kubevirt.io") && !modelled.serves("metal3.io"));
        assert!(ModelledComponents::parse(&["kubevrt".into()]).unwrap_err().0.contains("did you mean kubevirt?"));
    }
}
