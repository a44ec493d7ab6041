//! The BareMetalHost's controller, which carries out the steps that `transition` chooses.

use std::sync::Arc;
use std::time::Duration;

use anyhow::Result;
use bootproof_harness::api::Kind;
use bootproof_harness::api::bmc::VirtualMachineBmc;
use bootproof_harness::api::builtin::Secret;
use bootproof_harness::api::metal3::{BareMetalHost, PreprovisioningImage, REBOOT_ANNOTATION};
use serde_json::{Value, json};

use super::ironic::{Ironic, Operation};
use super::standalone;
use super::transition::{Facts, NOT_ADOPTED, Step, image_url, next_step};
use crate::Fault;
use crate::runtime::controller::{Action, done};
use crate::runtime::objects::{
    add_finalizer, emit, ensure, object, owned_by, owner_reference, patch_if_changed, remove_finalizer, set_status,
};

pub(in crate::models) const PAUSED_ANNOTATION: &str = "baremetalhost.metal3.io/paused";
const FINALIZER: &str = "baremetalhost.metal3.io";
const SECRET_FINALIZER: &str = "baremetalhost.metal3.io/secret";

/// The unit of the retry back-off. Upstream waits 2^n minutes after failure n.
const RETRY_UNIT: Duration = Duration::from_millis(250);
const SETTLE_FOR: Duration = Duration::from_secs(5);

struct Reconciler<'a> {
    ironic: &'a Ironic,
    host: &'a BareMetalHost,
}

pub(super) async fn reconcile(ironic: Arc<Ironic>, host: BareMetalHost) -> Result<Action> {
    if host.annotation(PAUSED_ANNOTATION).is_none() && !add_finalizer(&ironic.task.kube, &host, FINALIZER).await? {
        if host.is_deleting() && ironic.task.has(Fault::BmcDeletedFirst) {
            ironic.task.kube.delete::<VirtualMachineBmc>(host.namespace(), host.name()).await?;
        }
        Reconciler { ironic: &ironic, host: &host }.advance().await?;
    }
    if is_settling(&host) { Ok(Action::requeue(SETTLE_FOR)) } else { done() }
}

/// Whether assisted-service is about to act on the host: to give it a deployment, or to detach it after its install.
///
/// The model waits for that before it manages the host's power. Upstream is so slow that assisted-service always acts
/// first.
fn is_settling(host: &BareMetalHost) -> bool {
    let entered = host.json["status"]["lastUpdated"].as_str().and_then(|time| time.parse::<jiff::Timestamp>().ok());
    let provisioning = &host.status.provisioning;
    (provisioning.state == "available" || provisioning.custom_deploy.is_some())
        && entered.is_some_and(|entered| jiff::Timestamp::now() < entered + SETTLE_FOR)
}

impl Reconciler<'_> {
    async fn advance(&self) -> Result<()> {
        let (host, task) = (self.host, &self.ironic.task);
        let facts = Facts {
            operation: self.ironic.current(host),
            is_settling: is_settling(host),
            faults: &task.options.faults,
        };
        match next_step(host, &facts) {
            Step::Wait => Ok(()),
            Step::Enter(state) => self.enter(state, json!({})).await,
            Step::LeaveUnmanaged => self.enter("unmanaged", json!({"operationalStatus": "discovered"})).await,
            Step::Register => {
                self.adopt_secret().await?;
                self.work(Operation::Register, "registration error", "preparing").await
            }
            // Only OpenShift runs the operator with `--build-preprov-image`.
            Step::Prepare if !standalone::is_upstream(task) && self.agent_image().await?.is_none() => Ok(()),
            Step::Prepare => self.enter("available", json!({})).await,
            Step::Deploy => self.deploy(image_url(host)).await,
            Step::Undeploy(next) => self.work(Operation::Undeploy, "provisioning error", next).await,
            Step::ChangePower(operation) => self.change_power(operation).await,
            Step::PowerOffForDeletion => self.work(Operation::Power(false), "power management error", "deleting").await,
            Step::Detach => {
                self.ironic.forget(host);
                self.write(json!({"operationalStatus": "detached"})).await
            }
            Step::Reattach => self.write(json!({"operationalStatus": "OK"})).await,
            Step::FailAdoption => {
                let error = self.error(NOT_ADOPTED, "Host adoption failed: Missing are: ['kernel', 'ramdisk']").await;
                self.enter(&host.status.provisioning.state, error).await
            }
            Step::RemoveFinalizers => self.remove_finalizers().await,
        }
    }

    async fn secret(&self) -> Result<Option<Secret>> {
        Ok(self.ironic.task.kube.get(self.host.namespace(), &self.host.spec.bmc.credentials_name).await?)
    }

    /// Makes the host the owner of its credentials Secret, and adds a finalizer so that the Secret cannot be deleted
    /// first.
    async fn adopt_secret(&self) -> Result<()> {
        if let Some(secret) = self.secret().await?.filter(|secret| secret.label("environment.metal3.io").is_none()) {
            let metadata = json!({
                "labels": {"environment.metal3.io": "baremetal"},
                "ownerReferences": [owner_reference(self.host)],
                "finalizers": [SECRET_FINALIZER],
            });
            self.ironic.task.kube.update(&secret, json!({"metadata": metadata})).await?;
        }
        Ok(())
    }

    /// Removes the finalizers of the Secret and of the host.
    async fn remove_finalizers(&self) -> Result<()> {
        if let Some(secret) = self.secret().await? {
            remove_finalizer(&self.ironic.task.kube, &secret, SECRET_FINALIZER).await?;
        }
        remove_finalizer(&self.ironic.task.kube, self.host, FINALIZER).await
    }

    /// Asks for an image of Ironic's agent, and returns its URL once it is ready.
    async fn agent_image(&self) -> Result<Option<String>> {
        let (host, spec) = (self.host, json!({"architecture": "x86_64", "acceptFormats": ["iso"]}));
        let body = json!({"metadata": {"labels": host.labels()}, "spec": spec});
        let wanted = owned_by(host, object::<PreprovisioningImage>(host.namespace(), host.name(), body));
        let image: PreprovisioningImage = ensure(&self.ironic.task.kube, wanted).await?;
        Ok(image.status.conditions.is_true("Ready").then(|| image.status.image_url.clone()))
    }

    async fn deploy(&self, image: &str) -> Result<()> {
        let operation = if self.host.spec.custom_deploy.is_some() {
            let Some(agent) = self.agent_image().await? else { return Ok(()) };
            Operation::AssistedInstall(agent)
        } else {
            Operation::BootIso(image.to_owned())
        };
        let spec = &self.host.json["spec"];
        match self.outcome(operation) {
            None => Ok(()),
            // `poweredOn` is read only on a later pass, which a host that is detached at once never gets.
            Some(Ok(_)) => {
                let deployed = json!({"image": spec["image"], "customDeploy": spec["customDeploy"]});
                self.enter("provisioned", json!({"errorCount": 0, "provisioning": deployed})).await
            }
            Some(Err(message)) => self.enter("deprovisioning", self.error("provisioning error", &message).await).await,
        }
    }

    async fn change_power(&self, operation: Operation) -> Result<()> {
        let host = self.host;
        if operation == Operation::Reboot && host.annotation(REBOOT_ANNOTATION).is_some() {
            self.outcome(operation);
            return patch_if_changed(
                &self.ironic.task.kube,
                host,
                json!({"metadata": {"annotations": {REBOOT_ANNOTATION: null}}}),
            )
            .await
            .map(drop);
        }
        self.work(operation, "power management error", &host.status.provisioning.state).await
    }

    /// Moves to `next` once the operation has succeeded. A failed operation is tried again.
    async fn work(&self, operation: Operation, error_type: &str, next: &str) -> Result<()> {
        // Upstream updates `poweredOn` only while it manages the power.
        let is_about_power = matches!(operation, Operation::Power(_) | Operation::Reboot);
        match self.outcome(operation) {
            None => Ok(()),
            Some(Ok(is_on)) if is_about_power => self.enter(next, json!({"poweredOn": is_on})).await,
            Some(Ok(_)) => self.enter(next, json!({})).await,
            Some(Err(message)) => {
                self.enter(&self.host.status.provisioning.state, self.error(error_type, &message).await).await
            }
        }
    }

    fn outcome(&self, operation: Operation) -> Option<Result<bool, String>> {
        let status = &self.host.status;
        let delay = if status.error_type.is_empty() {
            Duration::ZERO
        } else {
            RETRY_UNIT * 2_u32.pow(status.error_count.min(4))
        };
        self.ironic.outcome(self.host, operation, delay)
    }

    async fn error(&self, error_type: &str, message: &str) -> Value {
        self.ironic.task.log(format_args!("{}/{}: {error_type}: {message}", self.host.namespace(), self.host.name()));
        let reason = match error_type {
            "registration error" => "RegistrationError",
            "provisioning error" => "ProvisioningError",
            NOT_ADOPTED => "ProvisionedRegistrationError",
            _ => "PowerManagementError",
        };
        emit(&self.ironic.task.kube, self.host, "Normal", reason, message).await;
        let count = self.host.status.error_count + 1;
        json!({"operationalStatus": "error", "errorType": error_type, "errorMessage": message, "errorCount": count})
    }

    /// Ends the host's operation and enters a state, with no error unless `changes` has one.
    async fn enter(&self, state: &str, changes: Value) -> Result<()> {
        let (status, spec) = (&self.host.status, &self.host.spec);
        let boot_mode = if spec.boot_mode.is_empty() || self.ironic.task.has(Fault::BootModeLost) {
            "UEFI"
        } else {
            &spec.boot_mode
        };
        let mut entered = json!({
            "provisioning": {"state": state, "ID": self.host.uid(), "bootMode": boot_mode},
            "operationalStatus": "OK",
            "errorType": null,
            "errorMessage": "",
            "errorCount": if state == "preparing" { 0 } else { status.error_count },
            "provisioningFailCount": 0,
            "poweredOn": status.powered_on,
            "lastUpdated": format!("{:.6}", jiff::Timestamp::now()),
        });
        if state == "available" {
            (entered["provisioning"]["image"], entered["provisioning"]["customDeploy"]) = (Value::Null, Value::Null);
        }
        for (field, value) in changes.as_object().into_iter().flatten() {
            match value.as_object() {
                Some(parts) => parts.iter().for_each(|(part, value)| entered[field][part] = value.clone()),
                None => entered[field] = value.clone(),
            }
        }
        if state == "unmanaged" && status.provisioning.state == state {
            return Ok(());
        }
        self.write(entered).await?;
        self.ironic.forget(self.host);
        Ok(())
    }

    async fn write(&self, mut status: Value) -> Result<()> {
        let state = status["provisioning"]["state"].as_str().unwrap_or(&self.host.status.provisioning.state);
        let operational_status = status["operationalStatus"].as_str().unwrap_or_default();
        status["conditions"] = super::conditions::of(self.host, state, operational_status);
        set_status(&self.ironic.task.kube, self.host, status).await
    }
}
