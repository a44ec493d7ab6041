//! The subset of each operator's API that bootproof reads.
//!
//! An absent field reads as its zero value, as it does in the Go types upstream.

// Types and fields keep upstream's names, and upstream documents them.
#![allow(missing_docs)]

/// Declares structs that read a part of an upstream object.
macro_rules! fields {
    ($($(#[$doc:meta])* $name:ident { $($(#[$attribute:meta])* $field:ident: $type:ty),* $(,)? })*) => {$(
        $(#[$doc])*
        #[derive(Clone, Debug, Default, PartialEq, serde::Deserialize, schemars::JsonSchema)]
        #[serde(default, rename_all = "camelCase")]
        #[non_exhaustive]
        pub struct $name { $($(#[$attribute])* pub $field: $type),* }
    )*};
}

/// Declares custom resources, and lists them in `DEFINITIONS`.
macro_rules! kinds {
    ($($name:ident($spec:ty, $status:ty) = $group:literal / $version:literal $kind:literal $plural:literal
        $scope:ident $status_write:ident [$($short:literal),*];)*) => {
        $(
            pub type $name = $crate::api::Object<$spec, $status>;

            impl $crate::api::Kind for $name {
                const RESOURCE: &'static $crate::api::Resource = &$crate::api::Resource {
                    group: $group,
                    version: $version,
                    kind: $kind,
                    plural: $plural,
                    scope: $crate::api::Scope::$scope,
                    status: $crate::api::StatusWrite::$status_write,
                };

                fn meta(&self) -> &$crate::api::ObjectMeta {
                    &self.metadata
                }

                fn from_json(json: &std::sync::Arc<serde_json::Value>) -> serde_json::Result<Self> {
                    Self::read(json)
                }
            }
        )*

        pub(super) const DEFINITIONS: &[$crate::api::Definition] = &[$($crate::api::Definition {
            resource: <$name as $crate::api::Kind>::RESOURCE,
            short_names: &[$($short),*],
            spec: $crate::api::schema_of::<$spec>,
            status: $crate::api::schema_of::<$status>,
        }),*];
    };
}

mod agent_state;
pub mod assisted;
pub mod bmc;
pub mod builtin;
pub mod capi;
pub mod cdi;
mod common;
pub mod hypershift;
pub mod kubevirt;
pub mod metal3;
mod misfit;
mod object;
pub mod olm;
pub mod platform;
pub mod quantity;

pub use common::{Condition, Conditions, LabelSelector, Labels, Named, Nothing, Reference, Requirement, Status};
pub use k8s_openapi::apimachinery::pkg::apis::meta::v1::ObjectMeta;
pub(crate) use misfit::read_what_fits;
pub use object::{Kind, Object, Resource, Scope, StatusWrite, drop_nulls};

/// A custom resource with the schema of the fields that bootproof reads.
pub struct Definition {
    pub resource: &'static Resource,
    pub short_names: &'static [&'static str],
    pub spec: fn() -> serde_json::Value,
    pub status: fn() -> serde_json::Value,
}

/// Every custom resource that bootproof has a type for.
pub fn definitions() -> impl Iterator<Item = &'static Definition> {
    [
        assisted::DEFINITIONS,
        bmc::DEFINITIONS,
        capi::DEFINITIONS,
        cdi::DEFINITIONS,
        hypershift::DEFINITIONS,
        kubevirt::DEFINITIONS,
        metal3::DEFINITIONS,
        olm::DEFINITIONS,
        platform::DEFINITIONS,
    ]
    .into_iter()
    .flatten()
}

fn schema_of<T: schemars::JsonSchema>() -> serde_json::Value {
    let settings = schemars::generate::SchemaSettings::openapi3().with(|settings| settings.inline_subschemas = true);
    settings.into_generator().into_root_schema_for::<T>().to_value()
}
