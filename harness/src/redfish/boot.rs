//! The boot override.

use serde_json::{Map, Value, json};

use super::answer::Answer;
use super::resources::offered;
use super::task::Progress;
use super::wire::Request;
use super::{BootOverride, BootTarget, Client, Error, System};

const TARGET: &str = "BootSourceOverrideTarget";
const SPAN: &str = "BootSourceOverrideEnabled";
const MODE: &str = "BootSourceOverrideMode";

/// A resource that may accept the `Boot` property: the system, or its settings object.
#[derive(Clone, Copy)]
struct Place<'a> {
    path: &'a str,
    etag: Option<&'a str>,
}

impl Client {
    /// Chooses exactly this device for the next boot, or for all of them.
    pub async fn override_boot(&self, system: &System, target: BootTarget, span: BootOverride) -> Result<(), Error> {
        self.set_boot(system, &[(TARGET, &target.to_string()), (SPAN, &span.to_string())]).await
    }

    /// Chooses `Legacy` or `UEFI`.
    pub async fn set_boot_mode(&self, system: &System, mode: &str) -> Result<(), Error> {
        self.set_boot(system, &[(MODE, mode)]).await
    }

    /// Makes the next boot one from the virtual CD, by the values that the BMC offers.
    ///
    /// Returns how long the override holds. After `Continuous`, call [`Self::end_boot_override`] once the machine
    /// boots.
    pub async fn boot_next_from_cd(&self) -> Result<BootOverride, Error> {
        let system = self.system().await?;
        // Supermicro lists both `UsbCd` and `Cd`, and its `Cd` is a physical drive in the chassis.
        let is_usb = system.manufacturer.to_lowercase().starts_with("supermicro");
        let names = if is_usb { ["UsbCd", "Cd"] } else { ["Cd", "UsbCd"] };
        let target = match offered(&names, &system.allowed_targets).first() {
            Some(target) => *target,
            None if system.allowed_targets.is_empty() => "Cd",
            None => {
                let what = format!("the boot target Cd: it allows {}", system.allowed_targets.join(", "));
                return Err(Error::missing(&system.path, &what));
            }
        };
        let has_once = system.allowed_spans.is_empty() || !offered(&["Once"], &system.allowed_spans).is_empty();
        if has_once {
            match self.set_boot(&system, &[(TARGET, target), (SPAN, "Once")]).await {
                Err(Error::Refused { status: 400, message, .. }) if message.contains("Once") => {}
                result => return result.map(|()| BootOverride::Once),
            }
        }
        self.set_boot(&system, &[(TARGET, target), (SPAN, "Continuous")]).await.map(|()| BootOverride::Continuous)
    }

    /// Lets the machine boot in its own order again.
    pub async fn end_boot_override(&self) -> Result<(), Error> {
        self.set_boot(&self.system().await?, &[(SPAN, &BootOverride::Disabled.to_string())]).await
    }

    /// Writes each property to the settings object if that has it, and otherwise to the system.
    async fn set_boot(&self, system: &System, properties: &[(&str, &str)]) -> Result<(), Error> {
        let part = |is_wanted: &dyn Fn(&str) -> bool| -> Map<String, Value> {
            let wanted = properties.iter().filter(|(name, _)| is_wanted(name));
            wanted.map(|(name, value)| ((*name).to_owned(), Value::from(*value))).collect()
        };
        let own = Place { path: &system.path, etag: system.etag.as_deref() };
        let Some(path) = &system.settings else {
            let all = part(&|_| true);
            return self.patch_boot(system, own, all).await;
        };
        let pending = self.get_if_served(path).await?;
        let settings = Place { path, etag: pending.as_ref().and_then(Answer::etag) };
        let is_pending = |name: &str| pending.as_ref().is_some_and(|pending| pending.json["Boot"].get(name).is_some());
        let parts = [(part(&is_pending), settings, own), (part(&|name| !is_pending(name)), own, settings)];
        for (boot, likely, other) in parts.into_iter().filter(|(boot, ..)| !boot.is_empty()) {
            match self.patch_boot(system, likely, boot.clone()).await {
                // Try the other resource: a settings object may omit properties that it takes, or show some that it
                // refuses.
                Err(refusal @ Error::Refused { status: 200 | 400 | 403..=405, .. }) => {
                    self.patch_boot(system, other, boot).await.map_err(|_| refusal)?;
                }
                result => result?,
            }
        }
        Ok(())
    }

    async fn patch_boot(&self, system: &System, place: Place<'_>, boot: Map<String, Value>) -> Result<(), Error> {
        let may_add_mode = !boot.contains_key(MODE) && !system.boot_mode.is_empty();
        let mut optional = Vec::from_iter(may_add_mode.then(|| (MODE, json!(system.boot_mode))));
        let (mut boot, is_settings) = (Value::Object(boot), place.path != system.path);
        loop {
            let request = Request::patch(place.path, place.etag, json!({"Boot": boot}));
            let answer = if is_settings {
                // A setting's task may not end until the next boot, so wait only briefly.
                let answer = self.send_with_etag(place.path, request).await?;
                let Progress::Ended(answer) = self.follow_task(answer, self.wire.patience / 4).await? else {
                    return Ok(());
                };
                answer
            } else {
                self.write(place.path, request).await?
            };
            if !self.amend(&mut boot, &mut optional, &answer) {
                return answer.accepted().map(drop);
            }
        }
    }
}
