//! Inserts and ejects images.

use std::time::Duration;

use serde_json::{Value, json};

use super::pauses::Pauses;
use super::resources::Action;
use super::wire::Request;
use super::{Client, Error, Tray};
use crate::util::duration::brief;

/// How long an insert is retried after a server error, which Dell's firmware returns until an eject has finished.
const INSERT_PATIENCE: Duration = Duration::from_secs(10);

/// The insert parameters that the standard makes optional and some BMCs require. The image's server ignores the login.
fn optional_parameters(url: &str) -> Vec<(&'static str, Value)> {
    let scheme = url.split(':').next().unwrap_or_default();
    vec![
        ("TransferProtocolType", scheme.to_uppercase().into()),
        ("TransferMethod", "Stream".into()),
        ("Inserted", true.into()),
        ("WriteProtected", true.into()),
        ("UserName", "none".into()),
        ("Password", "none".into()),
    ]
}

impl Client {
    /// Inserts the image at `url`. The BMC may answer before the image can be booted.
    pub async fn insert(&self, tray: &Tray, url: &str) -> Result<(), Error> {
        let (mut optional, is_patch) = (optional_parameters(url), self.patches_for(tray, &tray.insert));
        let mut body = json!({"Image": url});
        if is_patch {
            // Unlike the action, a PATCH has no defaults.
            (body["Inserted"], body["WriteProtected"]) = (true.into(), true.into());
        }
        for parameter in self.parameters(&tray.insert).await?.iter().filter(|parameter| parameter["Required"] == true) {
            if let Some((name, usual)) = optional.iter().find(|(name, _)| parameter["Name"] == *name) {
                let allowed = parameter["AllowableValues"].as_array().filter(|allowed| !allowed.contains(usual));
                let other = allowed.and_then(|allowed| allowed.first()).filter(|_| *name == "TransferMethod");
                body[*name] = other.unwrap_or(usual).clone();
            }
        }
        loop {
            let request = match is_patch {
                true => Request::patch(&tray.path, tray.etag.as_deref(), body.clone()),
                false => Request::post(tray.insert_target()?, body.clone()),
            };
            let answer = self.write(&tray.path, request).await?;
            if !self.amend(&mut body, &mut optional, &answer) {
                return answer.accepted().map(drop);
            }
        }
    }

    /// Empties the tray.
    pub async fn eject(&self, tray: &Tray) -> Result<(), Error> {
        if self.patches_for(tray, &tray.eject) {
            return self.eject_by_patch(tray).await;
        }
        // Most BMCs demand a body, and some refuse one.
        let request = Request::post(tray.eject_target()?, json!({}));
        match self.write(&tray.path, request.clone()).await?.accepted() {
            Err(refusal @ Error::Refused { status: 400 | 415, .. }) if self.wire.is_tolerant => {
                self.write(&tray.path, Request { body: None, ..request }).await?.accepted().map_err(|_| refusal)
            }
            other => other,
        }
        .map(drop)
    }

    /// Ejects whatever is in the machine's CD trays, and waits until they read empty.
    pub async fn empty_trays(&self) -> Result<(), Error> {
        let can_eject = |tray: &Tray| tray.eject.target.is_some() || self.patches_for(tray, &tray.eject);
        for tray in self.trays(&self.system().await?).await? {
            if !(tray.inserted || tray.image.is_some()) || !can_eject(&tray) {
                continue;
            }
            match self.eject(&tray).await {
                // The tray may have shown an image that was no longer there, or only the answer was lost.
                Err(error) if self.read_again(&tray).await.map_or(true, |now| now.inserted) => return Err(error),
                _ if self.wait_for_tray(&tray, |now| !now.inserted).await?.inserted => {
                    return Err(self.not_done("an eject", &tray, "full"));
                }
                _ => {}
            }
        }
        Ok(())
    }

    /// Puts the image at `url` in the first CD tray that takes it, and waits until the tray reads full.
    pub async fn load(&self, url: &str) -> Result<(), Error> {
        let (system, mut first_refusal) = (self.system().await?, None);
        for tray in self.trays(&system).await? {
            match self.insert_with_retries(&tray, url).await {
                Err(error @ (Error::Refused { .. } | Error::Missing { .. })) => {
                    first_refusal.get_or_insert(error);
                }
                Err(error) => return Err(error),
                Ok(()) => {
                    let is_full = |now: &Tray| now.inserted || !now.tells_if_inserted;
                    let now = self.wait_for_tray(&tray, is_full).await?;
                    // Some BMCs connect the image only when the machine starts.
                    let may_boot = is_full(&now) || now.image.as_deref() == Some(url);
                    return if may_boot { Ok(()) } else { Err(self.not_done("an insert", &tray, "empty")) };
                }
            }
        }
        Err(first_refusal.unwrap_or_else(|| Error::missing(&system.path, "virtual media that takes a CD")))
    }

    pub(super) fn can_insert(&self, tray: &Tray) -> bool {
        tray.insert.target.is_some() || self.patches_for(tray, &tray.insert)
    }

    /// Whether to PATCH the tray instead of calling `action`, as for a tray from before the actions existed. A tray
    /// that lists the action without a target is broken, and is not patched.
    fn patches_for(&self, tray: &Tray, action: &Action) -> bool {
        !action.is_listed && tray.allows_patch.unwrap_or(self.wire.is_tolerant && !tray.has_actions())
    }

    async fn eject_by_patch(&self, tray: &Tray) -> Result<(), Error> {
        let (mut body, mut optional) = (json!({"Image": null, "Inserted": false}), vec![("Inserted", json!(false))]);
        loop {
            let answer = self.write(&tray.path, Request::patch(&tray.path, tray.etag.as_deref(), body.clone())).await?;
            if !self.amend(&mut body, &mut optional, &answer) {
                return answer.accepted().map(drop);
            }
        }
    }

    /// Inserts, and retries after a server error or no answer. An insert is not safe to repeat, so the tray is read
    /// first.
    async fn insert_with_retries(&self, tray: &Tray, url: &str) -> Result<(), Error> {
        let mut pauses = Pauses::within(INSERT_PATIENCE.min(self.wire.patience / 2));
        loop {
            let error = match self.insert(tray, url).await {
                Err(error @ (Error::Unanswered { .. } | Error::Refused { status: 500 | 502 | 504, .. })) => error,
                other => return other,
            };
            let has_time = pauses.wait(None).await;
            if !tray.inserted && self.read_again(tray).await.is_ok_and(|now| now.inserted) {
                return Ok(());
            }
            if !has_time {
                return Err(error);
            }
        }
    }

    /// Waits until `is_wanted` holds for the tray, or until the client's time limit, and returns the tray as last read.
    async fn wait_for_tray(&self, tray: &Tray, is_wanted: impl Fn(&Tray) -> bool) -> Result<Tray, Error> {
        let mut pauses = Pauses::within(self.wire.patience);
        loop {
            let now = self.read_again(tray).await?;
            if is_wanted(&now) || !pauses.wait(None).await {
                return Ok(now);
            }
        }
    }

    fn not_done(&self, call: &str, tray: &Tray, state: &str) -> Error {
        let saw = format!("{} still reads {state} after {}", tray.path, brief(self.wire.patience));
        Error::NotDone { call: call.to_owned(), saw }
    }
}
