//! A Redfish client for power, boot override and virtual media.
//!
//! The client knows one path, `/redfish/v1`, and follows links from there, so it does not depend on a BMC's ids or
//! layout. It follows DMTF's DSP0266: ETags, settings objects, tasks, `Retry-After`, redirects and paged collections.
//!
//! To test a BMC, use the methods that make exactly one call, such as [`Client::reset`]. If the BMC only has to boot a
//! machine, use a [tolerant](Client::tolerant) client and the methods that reach a goal, such as
//! [`Client::switch_off`].

mod answer;
mod boot;
mod credentials;
mod error;
mod media;
mod messages;
mod pauses;
mod power;
mod read;
mod resources;
mod session;
mod task;
mod trays;
mod wire;
mod write;

use std::sync::Arc;
use std::time::Duration;

pub use self::credentials::Credentials;
pub use self::error::Error;
pub use self::resources::{BootOverride, BootTarget, Reset, System, Tray};
pub use self::session::Auth;
use self::session::Session;
pub use self::wire::Exchange;
use self::wire::Wire;
pub(crate) use self::wire::sets_power_state;

const ROOT: &str = "/redfish/v1";

/// A connection to the BMC of one machine.
pub struct Client {
    wire: Wire,
    session: Session,
    system_path: tokio::sync::OnceCell<String>,
}

impl Client {
    /// A client for the BMC at `address`. A path in the address names the system; otherwise the first system is used.
    pub fn new(address: &url::Url, credentials: Credentials, auth: Auth) -> Result<Self, Error> {
        Self::with_trust(address, credentials, auth, false)
    }

    /// Like [`Client::new`], but accepts any certificate if `is_insecure`.
    pub fn with_trust(
        address: &url::Url,
        credentials: Credentials,
        auth: Auth,
        is_insecure: bool,
    ) -> Result<Self, Error> {
        let named = Some(address.path()).filter(|path| path.trim_end_matches('/').len() > ROOT.len());
        Ok(Self {
            wire: Wire::new(address, is_insecure)?,
            session: Session::new(credentials, auth),
            system_path: tokio::sync::OnceCell::new_with(named.map(str::to_owned)),
        })
    }

    /// Tells `observer` of every request and its answer, without credentials.
    #[must_use]
    pub fn observed_by(mut self, observer: impl Fn(Exchange) + Send + Sync + 'static) -> Self {
        self.wire.observer = Some(Arc::new(observer));
        self
    }

    /// Makes each session's token a secret of `redactor`, since a BMC may repeat it in a path, an error or its log.
    #[must_use]
    pub fn hiding_tokens_with(mut self, redactor: &crate::redact::Redactor) -> Self {
        self.wire.redactor = redactor.clone();
        self
    }

    /// Sets the time limit of each wait: for a busy BMC, for a task, or for a state. The default is a minute.
    #[must_use]
    pub fn with_patience(mut self, patience: Duration) -> Self {
        self.wire.patience = patience;
        self
    }

    /// Works around defects in vendors' BMCs. Do not use this for a BMC under test, whose defects it would hide.
    ///
    /// A tolerant client repeats calls after server errors and lost answers, falls back to Basic after any refused
    /// login, and sends the parameters that a refusal asks for.
    #[must_use]
    pub fn tolerant(mut self) -> Self {
        self.wire.is_tolerant = true;
        self
    }

    /// Retries a call once, if it is safe to repeat and gets no answer within `deadline`.
    #[must_use]
    pub(crate) fn retrying_after(mut self, deadline: Duration) -> Self {
        self.wire.repeats_after = Some(deadline);
        self
    }

    /// Reads the machine's power state, boot override and links.
    pub async fn system(&self) -> Result<System, Error> {
        let path = self.system_path.get_or_try_init(|| self.find_system()).await?;
        Ok(System::read(path, &self.get(path).await?))
    }

    async fn find_system(&self) -> Result<String, Error> {
        let systems = self.collection_at_root("Systems").await?;
        self.members(&systems).await?.into_iter().next().ok_or_else(|| Error::missing(&systems, "a member"))
    }

    /// Ends the session, and returns whether its token can still read the system.
    pub async fn session_outlives_logout(&self, system: &System) -> Result<bool, Error> {
        self.session.outlives_logout(&self.wire, &system.path).await
    }

    /// Ends the session, if there is one, even if it was opened by a call that was cancelled during the login.
    pub async fn log_out(&self) -> Result<(), Error> {
        self.session.log_out(&self.wire).await
    }
}
