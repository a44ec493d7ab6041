//! The bundle `extra`: whatever else the user says that a cluster needs before the operators.

use async_trait::async_trait;

use super::Installer;
use crate::Outcome;
use crate::client::{ApiError, Kube};
use crate::config::{Bundle, Config};
use crate::install::part::Part;

pub(super) struct Extra;

#[async_trait]
impl Installer for Extra {
    fn name(&self) -> &'static str {
        "extra"
    }

    fn parts(&self, _: &Config) -> Outcome<Vec<Part>> {
        Ok(vec![Part::Bundle(Bundle::Extra)])
    }

    async fn is_present(&self, _: &Kube) -> Result<bool, ApiError> {
        Ok(false)
    }
}
