//! The BMC's one account, and its open sessions.

use std::collections::HashMap;

use anyhow::{Context, Result};
use base64::Engine;
use bootproof_harness::api::builtin::{Secret, secret_text};
use parking_lot::Mutex;

use crate::Fault;
use crate::runtime::Task;

pub(super) struct Sessions {
    pub(super) username: String,
    /// The password, or `None` if any password is accepted.
    password: Option<String>,
    /// Each session's token, by its id.
    pub(super) tokens: Mutex<HashMap<String, String>>,
}

impl Sessions {
    pub(super) async fn new(task: &Task, secret: &str) -> Result<Self> {
        let secret = task.kube.get::<Secret>(task.namespace(), secret).await?.context("the Secret is gone")?;
        let read = |key| secret_text(&secret, key).with_context(|| format!("the Secret has no {key}"));
        Ok(Self {
            username: read("username")?,
            password: Some(read("password")?).filter(|_| !task.has(Fault::BmcAnyPassword)),
            tokens: Mutex::default(),
        })
    }

    pub(super) fn accepts(&self, username: &str, password: &str) -> bool {
        username == self.username && self.password.as_ref().is_none_or(|own| own == password)
    }

    pub(super) fn accepts_basic(&self, encoded: &str) -> bool {
        let decoded = base64::engine::general_purpose::STANDARD.decode(encoded).unwrap_or_default();
        String::from_utf8_lossy(&decoded)
            .split_once(':')
            .is_some_and(|(username, password)| self.accepts(username, password))
    }
}
