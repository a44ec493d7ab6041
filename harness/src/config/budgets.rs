//! The time limits that a config sets.

use super::Config;
use crate::budget::Budgets;

impl Budgets {
    /// The limits that a config sets.
    pub fn of(config: &Config) -> Self {
        Self::new(config.budgets.iter().map(|(budget, span)| (*budget, span.0)), config.budget_scale.unwrap_or(1.0))
    }
}
