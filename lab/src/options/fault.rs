//! Ways to break the lab on purpose. The harness is not told.

use bootproof_harness::Budget;
use bootproof_harness::diagnosis::Cause;

/// With a fault, errors are meant to last, so the lab suggests a short grace period.
const GRACE_SECONDS: u64 = 3;

/// Defines [`Fault`] from the rows of `fault_table.rs`.
macro_rules! faults {
    ($(
        $(#[doc = $doc:literal])*
        $name:ident $scenario:literal $cause:ident $($budget:ident = $seconds:literal),* $(=> $words:literal)?;
    )*) => {
        /// One thing that is wrong with a model or its environment.
        #[derive(Clone, Copy, Debug, PartialEq, Eq, serde::Serialize, serde::Deserialize)]
        #[derive(strum::Display, strum::EnumString, strum::VariantNames, strum::VariantArray, strum::EnumMessage)]
        #[strum(serialize_all = "kebab-case")]
        #[non_exhaustive]
        pub enum Fault { $($(#[doc = $doc])* $name),* }

        impl Fault {
            /// The scenario that catches the fault.
            pub fn scenario(self) -> &'static str {
                match self { $(Self::$name => $scenario),* }
            }

            /// The diagnosis that the fault gets in that scenario.
            pub fn diagnosis(self) -> Cause {
                match self { $(Self::$name => Cause::$cause),* }
            }

            /// Default budgets, in seconds, that make the scenario fail within a minute. Config overrides them.
            pub(crate) fn budgets(self) -> Vec<(Budget, u64)> {
                match self {
                    $(Self::$name => vec![(Budget::Grace, GRACE_SECONDS), $((Budget::$budget, $seconds)),*]),*
                }
            }
        }
    };
}

include!("fault_table.rs");
