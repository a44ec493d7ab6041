//! KubeVirt's start, restart and reset. None of them is safe to repeat, so if an answer is lost, the VM is
//! read to see whether the call took effect.

use serde_json::{Value, json};

use super::Vm;
use crate::api::Kind;
use crate::api::kubevirt::{SUBRESOURCES, VirtualMachine, VirtualMachineInstance};
use crate::assert::Asserter;
use crate::client::ApiError;
use crate::{Budget, Context, Outcome};

/// How many times a start is sent while each try is lost and the VM stays stopped.
const START_TRIES: u32 = 3;

impl Vm {
    /// Returns an asserter whose failed steps are diagnosed starting from this VM.
    fn steps(&self, cx: &Context) -> Asserter {
        cx.about::<VirtualMachine>(&self.namespace, &self.name)
    }

    /// Starts the VM through KubeVirt.
    pub async fn start(&self, cx: &Context) -> Outcome {
        let start = async {
            for _ in 1..START_TRIES {
                match self.send(cx, "virtualmachines", "start", json!({})).await {
                    Err(error) if error.may_have_taken_effect() && self.is_started(cx).await? => return Ok(()),
                    Err(error) if error.may_have_taken_effect() => {}
                    answer => return answer,
                }
            }
            self.send(cx, "virtualmachines", "start", json!({})).await
        };
        self.steps(cx).act(&format!("start {}", self.label(cx)), Budget::Api, start).await
    }

    /// Replaces the VM's VMI with a new one, without waiting for the guest.
    pub async fn restart(&self, cx: &Context) -> Outcome {
        let restart = async {
            let before = self.live_instance(cx).await?;
            // KubeVirt gives a forced restart a grace period of one second, which is longer than none.
            let has_no_grace = before.as_ref().is_some_and(|vmi| vmi.spec.termination_grace_period_seconds == Some(0));
            let options = if has_no_grace { json!({}) } else { json!({"gracePeriodSeconds": 0}) };
            match self.send(cx, "virtualmachines", "restart", options).await {
                // Never resend: a lost restart may still take effect, and a second restart would look like a defect.
                Err(error) if error.may_have_taken_effect() && self.has_left(cx, before).await? => Ok(()),
                answer => answer,
            }
        };
        self.steps(cx).act(&format!("restart {}", self.label(cx)), Budget::Api, restart).await
    }

    /// Resets the guest inside its VMI. No object shows a reset, so a lost answer is an error.
    pub async fn reset(&self, cx: &Context) -> Outcome {
        let reset = self.send(cx, "virtualmachineinstances", "reset", json!({}));
        self.steps(cx).act(&format!("reset {}", self.label(cx)), Budget::Api, reset).await
    }

    async fn send(&self, cx: &Context, plural: &str, action: &str, body: Value) -> Result<(), ApiError> {
        let path = format!("{SUBRESOURCES}/namespaces/{}/{plural}/{}/{action}", self.namespace, self.name);
        cx.kube().act(&path, body).await
    }

    async fn read(&self, cx: &Context) -> Result<VirtualMachine, ApiError> {
        Ok(cx.kube().get(&self.namespace, &self.name).await?.unwrap_or_default())
    }

    async fn is_started(&self, cx: &Context) -> Result<bool, ApiError> {
        let vm = self.read(cx).await?;
        let is_asked = vm.spec.strategy() == "Always" || !vm.status.state_change_requests.is_empty();
        Ok(is_asked || self.live_instance(cx).await?.is_some())
    }

    /// Whether `instance` has been asked to stop, or is gone.
    async fn has_left(&self, cx: &Context, instance: Option<VirtualMachineInstance>) -> Result<bool, ApiError> {
        let is_asked = !self.read(cx).await?.status.state_change_requests.is_empty();
        Ok(is_asked || self.live_instance(cx).await?.as_ref().map(Kind::uid) != instance.as_ref().map(Kind::uid))
    }

    /// The VM's VMI, unless it is being deleted.
    async fn live_instance(&self, cx: &Context) -> Result<Option<VirtualMachineInstance>, ApiError> {
        let instance = cx.kube().get::<VirtualMachineInstance>(&self.namespace, &self.name).await?;
        Ok(instance.filter(|instance| !instance.is_deleting()))
    }
}
