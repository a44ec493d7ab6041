//! Boots and shuts down machines outside the cluster, by the command or the BMC that config gives for each.

use tokio::process::Command;

use super::ExternalBmcs;
use super::infra_env::{self, InfraEnvSpec};
use crate::api::assisted::Agent;
use crate::assert::Check;
use crate::config::{Architecture, ExternalHost};
use crate::timeline::{Subject, View};
use crate::{Budget, Context, Failure, Outcome, program};

/// Creates an InfraEnv whose Agents carry the scenario's label, waits for its ISO, and returns the URL.
pub async fn create_external_iso(cx: &Context, architecture: Architecture) -> Outcome<String> {
    cx.agent_namespaces().await?;
    infra_env::create(
        cx,
        &InfraEnvSpec {
            architecture: Some(architecture),
            joins: cx.config().external_hosts.as_ref().map(|external| &external.hosted_cluster),
            ..InfraEnvSpec::of_scenario(cx, "external")
        },
        &[],
    )
    .await
}

impl ExternalHost {
    /// The host's Agent.
    pub fn agent<'a>(&self, cx: &Context, view: &View<'a>) -> Check<&'a Agent> {
        super::agent::with_mac(view, &cx.names().hosts, &self.mac.to_string())
    }

    /// Boots the host from the ISO, by its command or through its BMC.
    pub async fn boot(&self, cx: &Context, iso: &str) -> Outcome {
        let name = &self.name;
        cx.involve(Subject {
            namespace: cx.names().hosts.clone(),
            vm: name.to_string(),
            mac: Some(self.mac.to_string()),
        });
        let Some(bmc) = &self.bmc else {
            return cx
                .act(&format!("boot {name} by its command"), Budget::FirstBoot, self.run(cx, &self.command, iso))
                .await;
        };
        cx.run.shared::<ExternalBmcs>().connect(cx, name, bmc)?.boot(cx, iso).await
    }

    /// Makes the host boot from its disk next, if its BMC could not select the ISO for just one boot.
    pub async fn leave_iso(&self, cx: &Context) -> Outcome {
        let Some(bmc) = &self.bmc else { return Ok(()) };
        cx.run.shared::<ExternalBmcs>().connect(cx, &self.name, bmc)?.leave_iso(cx).await
    }

    /// Switches the host off and ejects its virtual media, if config says how.
    pub async fn shut_down(&self, cx: &Context) -> Outcome {
        match &self.bmc {
            Some(bmc) => cx.run.shared::<ExternalBmcs>().connect(cx, &self.name, bmc)?.shut_down(cx).await,
            None if self.off_command.is_empty() => Ok(()),
            None => {
                cx.act(
                    &format!("switch {} off by its command", self.name),
                    Budget::Power,
                    self.run(cx, &self.off_command, ""),
                )
                .await
            }
        }
    }

    async fn run(&self, cx: &Context, words: &[String], iso: &str) -> Outcome {
        self.env
            .iter()
            .filter(|(name, _)| ["PASSWORD", "TOKEN", "SECRET", "KEY"].iter().any(|word| name.contains(word)))
            .for_each(|(_, value)| cx.hide(value));
        let mut command = Command::new(&words[0]);
        command.args(&words[1..]).envs(&self.env).env("BOOTPROOF_ISO_URL", iso).env("BOOTPROOF_HOST", &*self.name);
        program::output(&mut command).await.map(drop).map_err(Failure::error)
    }
}
