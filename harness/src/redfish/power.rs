//! Power actions.

use serde_json::json;

use super::pauses::Pauses;
use super::resources::{offered, texts};
use super::wire::Request;
use super::{Client, Error, Reset, System};
use crate::util::duration::brief;

/// A power state, and the reset types that reach it.
struct Goal {
    state: &'static str,
    on_the_way: &'static str,
    /// The reset types, with the preferred one first.
    resets: [&'static str; 3],
}

const ON: Goal = Goal { state: "On", on_the_way: "PoweringOn", resets: ["On", "ForceOn", "PushPowerButton"] };
const OFF: Goal =
    Goal { state: "Off", on_the_way: "PoweringOff", resets: ["ForceOff", "GracefulShutdown", "PushPowerButton"] };

impl Goal {
    fn is_met(&self, system: &System) -> bool {
        // A machine may read `PoweringOn` for the whole of its self-test.
        system.power_state.eq_ignore_ascii_case(self.state)
            || (self.state == ON.state && system.power_state == ON.on_the_way)
    }

    fn is_near(&self, system: &System) -> bool {
        self.is_met(system) || system.power_state == self.on_the_way
    }
}

impl Client {
    /// Asks for exactly this power action. The BMC's acceptance says nothing of its effect.
    pub async fn reset(&self, system: &System, reset: Reset) -> Result<(), Error> {
        self.ask_for(system, &reset.to_string()).await
    }

    /// Switches the machine on by an action that the BMC offers, and waits until it reads `On` or `PoweringOn`.
    pub async fn switch_on(&self) -> Result<(), Error> {
        self.switch(&ON).await
    }

    /// Switches the machine off by an action that the BMC offers, and waits until it reads `Off`.
    pub async fn switch_off(&self) -> Result<(), Error> {
        self.switch(&OFF).await
    }

    async fn ask_for(&self, system: &System, reset: &str) -> Result<(), Error> {
        let target = system.reset.target_at(&system.path, "ComputerSystem.Reset")?;
        self.write(&system.path, Request::post(target, json!({"ResetType": reset}))).await?.accepted().map(drop)
    }

    async fn switch(&self, goal: &Goal) -> Result<(), Error> {
        let mut system = self.system().await?;
        if goal.is_met(&system) {
            return Ok(());
        }
        let reset = self.start_switch(&system, goal).await?;
        let mut pauses = Pauses::within(self.wire.patience);
        loop {
            system = self.system().await?;
            if goal.is_met(&system) {
                return Ok(());
            }
            if !pauses.wait(None).await {
                let saw = format!("PowerState is \"{}\" after {}", system.power_state, brief(self.wire.patience));
                return Err(Error::NotDone { call: reset, saw });
            }
        }
    }

    /// Sends a reset towards `goal`, and returns its type. If the BMC lists no types and refuses one, the next is
    /// tried.
    async fn start_switch(&self, system: &System, goal: &Goal) -> Result<String, Error> {
        let allowed = self.allowed_resets(system).await?;
        let resets = match offered(&goal.resets, &allowed) {
            // `PushPowerButton` toggles, and could undo a change under way, so use it only if the BMC lists it.
            _ if allowed.is_empty() => goal.resets[..2].to_vec(),
            resets => resets,
        };
        let mut first_refusal = None;
        for reset in resets {
            if reset == "PushPowerButton" && goal.is_near(system) {
                return Ok(reset.to_owned());
            }
            match self.ask_for(system, reset).await {
                Ok(()) => return Ok(reset.to_owned()),
                // Many BMCs refuse an action if the machine has meanwhile reached the wanted state.
                Err(_) if self.system().await.is_ok_and(|now| goal.is_near(&now)) => return Ok(reset.to_owned()),
                Err(error) if error.status() == Some(400) && allowed.is_empty() => {
                    first_refusal.get_or_insert(error);
                }
                Err(error) => return Err(error),
            }
        }
        let what = format!("a ResetType that leads to {}: it allows {}", goal.state, allowed.join(", "));
        Err(first_refusal.unwrap_or_else(|| Error::missing(&system.path, &what)))
    }

    async fn allowed_resets(&self, system: &System) -> Result<Vec<String>, Error> {
        if !system.allowed_resets.is_empty() {
            return Ok(system.allowed_resets.clone());
        }
        let parameters = self.parameters(&system.reset).await?;
        let reset_type = parameters.iter().find(|parameter| parameter["Name"] == "ResetType");
        Ok(reset_type.map(|parameter| texts(&parameter["AllowableValues"])).unwrap_or_default())
    }
}
