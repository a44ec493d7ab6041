//! A VM's BMC, reached through a port-forward so that the runner needs no route into the cluster.

use std::time::Duration;

use bootproof_fixtures::manifests;
use bootproof_fixtures::probe::Source;
use serde_json::{Value, json};
use url::Url;

use super::gap::despite_conflicts;
use crate::api::Kind;
use crate::api::bmc::{NAME_LABEL, REDFISH_PORT, VirtualMachineBmc};
use crate::api::builtin::{Pod, Secret, pod_is_ready};
use crate::assert::{Asserter, Check, Unmet, condition, equal, exists, hopeless, not_yet, stuck};
use crate::budget::Budget;
use crate::client::{Ending, LastEnding, Tunnel};
use crate::manifest::render;
use crate::redact::Redactor;
use crate::redfish::{self, Auth, BootOverride, BootTarget, Credentials, Reset, System};
use crate::timeline::{Event, RedfishCall, Timeline, View};
use crate::types::Cause;
use crate::vm::{Instance, Vm};
use crate::{Context, Failure, Outcome};

const LEGACY_NAMESPACE: &str = "kubevirtbmc-system";
/// The shortest and the longest time that a Redfish call waits for an answer before it is sent again.
const CALL_DEADLINES: (Duration, Duration) = (Duration::from_secs(3), Duration::from_secs(30));
const BMC_KINDS: &[&crate::api::Resource] = &[VirtualMachineBmc::RESOURCE, Secret::RESOURCE];

/// A client of the VirtualMachineBMC of one VM. Every call to the BMC is recorded on the timeline.
///
/// The BMC is under test, so its client is not [tolerant](redfish::Client::tolerant). Sessions end with the BMC's pod.
pub struct Bmc {
    vm: Vm,
    credentials: Credentials,
    client: redfish::Client,
    link: Link,
    is_legacy: bool,
}

impl Bmc {
    /// Gives a VM a BMC, through whichever API the cluster has, and waits until it answers.
    pub async fn create(cx: &Context, vm: &Vm) -> Outcome<Self> {
        let label = vm.label(cx);
        let is_legacy = has_only_legacy_api(cx).await?;
        let (namespace, name, credentials) = if is_legacy {
            // KubeVirtBMC before 0.7 gives every VM a BMC automatically, with a fixed login.
            (
                LEGACY_NAMESPACE,
                format!("{}-{}", vm.namespace, vm.name),
                Credentials { username: "admin".into(), password: "password".into() },
            )
        } else {
            (vm.namespace.as_str(), vm.name.clone(), create_object_and_wait(cx, vm).await?)
        };
        let tunnel = Tunnel::open(cx.kube(), namespace, &format!("{NAME_LABEL}={name}"), REDFISH_PORT).await?;
        let budget = cx.run.budgets.limit(Budget::Api).min(cx.run.budgets.limit(Budget::Power));
        let link = Link {
            tunnel,
            timeline: cx.timeline().clone(),
            redactor: cx.run.redactor.clone(),
            call_deadline: (budget / 4).clamp(CALL_DEADLINES.0, CALL_DEADLINES.1),
        };
        let client = link.connect(vm, credentials.clone(), Auth::Auto)?;
        let bmc = Self { vm: vm.clone(), credentials, client, link, is_legacy };
        // The BMC's Ready condition says only that its Service has an address, so wait for a real answer.
        bmc.steps(cx).poll(&format!("the BMC of {label} answers"), Budget::BmcReady, || bmc.system()).await?;
        Ok(bmc)
    }

    fn steps(&self, cx: &Context) -> Asserter {
        cx.about::<VirtualMachineBmc>(&self.vm.namespace, &self.vm.name)
    }

    pub(crate) async fn observe(&self, cx: &Context) -> Outcome {
        if self.is_legacy { Ok(()) } else { Ok(cx.watch_all(&self.vm.namespace, BMC_KINDS).await?) }
    }

    /// The account that the BMC accepts.
    pub fn credentials(&self) -> &Credentials {
        &self.credentials
    }

    /// The Redfish client, logged in with [`Bmc::credentials`].
    pub fn client(&self) -> &redfish::Client {
        &self.client
    }

    /// Another client for the same BMC, with its own account and way of logging in.
    pub fn client_as(&self, credentials: Credentials, auth: Auth) -> Outcome<redfish::Client> {
        self.link.connect(&self.vm, credentials, auth)
    }

    /// Reads the Redfish ComputerSystem. The result is a [`Check`], so that it can serve as one try of a poll.
    pub async fn system(&self) -> Check<System> {
        self.client.system().await.map_err(|error| unmet("an answer from the BMC", &error))
    }

    /// Asks for a power action. Like Ironic, it asks again while the BMC says that a transition is under way.
    pub async fn reset(&self, cx: &Context, reset: Reset) -> Outcome {
        let attempt = || async {
            self.client.reset(&self.system().await?, reset).await.map_err(|error| match error {
                _ if error.is_busy() => not_yet(format!("{reset} accepted"), error),
                // An unanswered action may have taken effect. `On` and `ForceOff` are safe to repeat; a restart is not.
                redfish::Error::Unanswered { .. } if matches!(reset, Reset::On | Reset::ForceOff) => {
                    stuck(format!("{reset} accepted"), error).because(Cause::BmcUnreachable)
                }
                _ => hopeless(format!("{reset} accepted"), error),
            })
        };
        self.steps(cx).poll(&format!("the BMC of {} accepts {reset}", self.vm.label(cx)), Budget::Power, attempt).await
    }

    /// Waits until the BMC offers a CD tray with insert and eject actions, by following the links that Ironic follows.
    /// Returns the path of the Redfish system.
    pub async fn wait_for_virtual_media(&self, cx: &Context) -> Outcome<String> {
        const WANTED: &str = "a CD tray with insert and eject targets";
        let usable = || async {
            let system = self.system().await?;
            let tray = self.client.tray(&system).await.map_err(|error| unmet(WANTED, &error))?;
            tray.insert_target()
                .and(tray.eject_target())
                .map_err(|error| hopeless(WANTED, error).because(Cause::BmcNoTrayTargets))?;
            Ok(system.path)
        };
        self.steps(cx)
            .poll(&format!("the BMC of {} offers virtual media", self.vm.label(cx)), Budget::BmcReady, usable)
            .await
    }

    /// Switches the VM off, and waits until its VMI is gone and its status says so.
    pub async fn power_off_and_wait(&self, cx: &Context) -> Outcome {
        let mark = cx.mark().await?;
        self.reset(cx, Reset::ForceOff).await?;
        self.vm.wait_until_stopped(cx, mark).await?;
        // KubeVirtBMC does not retry a write of the VM that conflicts with this last change to its status.
        cx.eventually(mark, &format!("{} has no VMI in its status", self.vm.label(cx)), Budget::Power, |view| {
            equal("the reason of Ready", "VMINotExists", self.vm.object(view)?.status.conditions.reason("Ready"))
        })
        .await
    }

    /// Switches a probe VM on, and waits for its boot from `source`.
    pub async fn power_on_and_wait_for_boot(&self, cx: &Context, source: Source) -> Outcome {
        let mark = cx.mark().await?;
        self.reset(cx, Reset::On).await?;
        self.vm.wait_until_imported(cx).await?;
        self.vm.wait_for_boot(cx, mark, source, Instance::New).await.map(drop)
    }

    /// Reads the Redfish system and passes it to `call`, as one step with that `goal`.
    pub async fn call<T>(
        &self,
        cx: &Context,
        goal: &str,
        call: impl AsyncFnOnce(&redfish::Client, &System) -> Result<T, redfish::Error>,
    ) -> Outcome<T> {
        self.steps(cx).act(goal, Budget::Api, async { call(&self.client, &self.client.system().await?).await }).await
    }

    /// Empties the tray, as a step of its own. An eject that loses a write conflict is sent again.
    pub async fn eject(&self, cx: &Context, goal: &str) -> Outcome {
        let eject = || async { self.client.eject(&self.client.tray(&self.client.system().await?).await?).await };
        self.steps(cx).act(goal, Budget::Api, despite_conflicts(cx, eject)).await
    }

    /// Sets the boot override, as a step of its own. A request that loses a write conflict is sent again.
    pub async fn override_boot(&self, cx: &Context, target: BootTarget, span: BootOverride) -> Outcome {
        let set = || async { self.client.override_boot(&self.client.system().await?, target, span).await };
        self.steps(cx)
            .act(&format!("set {} to {target} {span}", self.vm.label(cx)), Budget::Api, despite_conflicts(cx, set))
            .await
    }

    /// Waits until `PowerState` is `state`.
    pub async fn wait_for_power_state(&self, cx: &Context, state: &str) -> Outcome {
        let attempt = || async { equal("PowerState", state, &self.system().await?.power_state) };
        self.steps(cx).poll(&format!("the BMC of {} reports {state}", self.vm.label(cx)), Budget::Power, attempt).await
    }
}

/// Converts a Redfish error for a wait on `wanted`. No answer means "not yet", since the BMC may be starting. A refusal
/// means "stuck", and a missing resource ends the wait.
pub fn unmet(wanted: &str, error: &redfish::Error) -> Unmet {
    match error {
        redfish::Error::Unanswered { .. } => not_yet(wanted, error),
        redfish::Error::Refused { .. } | redfish::Error::NotDone { .. } => stuck(wanted, error),
        redfish::Error::Missing { .. } => hopeless(wanted, error),
    }
}

/// Whether KubeVirtBMC is older than 0.7.
pub(crate) async fn has_only_legacy_api(cx: &Context) -> Outcome<bool> {
    Ok(!cx.kube().serves(VirtualMachineBmc::RESOURCE.group).await?
        && cx.kube().serves("virtualmachine.kubevirt.io").await?)
}

/// Creates the VirtualMachineBMC with a fresh password, and waits for its pod.
async fn create_object_and_wait(cx: &Context, vm: &Vm) -> Outcome<Credentials> {
    let (label, credentials) =
        (vm.label(cx), Credentials { username: "admin".into(), password: uuid::Uuid::new_v4().simple().to_string() });
    cx.hide(&credentials.password);
    cx.watch_all(&vm.namespace, BMC_KINDS).await?;
    let class = cx.config().storage_class.as_deref();
    let mut wanted = objects(vm, &credentials, class)?;
    // Before 0.11 KubeVirtBMC takes no class, and inserted media get the default one.
    if let Some(bmc) = wanted.last().filter(|_| class.is_some())
        && cx.kube().dry_run(bmc).await.is_err_and(|refusal| refusal.is_unknown_field())
    {
        wanted = objects(vm, &credentials, None)?;
    }
    cx.create_objects(&format!("create the BMC of {label}"), wanted).await?;
    cx.until(&format!("the BMC of {label} runs"), Budget::BmcReady, |view| is_ready(view, vm)).await?;
    Ok(credentials)
}

/// Renders the BMC's Secret and then its VirtualMachineBMC, whose inserted media get `storage_class`.
pub(crate) fn objects(vm: &Vm, account: &Credentials, storage_class: Option<&str>) -> Outcome<Vec<Value>> {
    let values = json!({
        "namespace": vm.namespace,
        "name": vm.name,
        "username": account.username,
        "password": account.password,
        "storage_class": storage_class,
    });
    render(manifests::BMC, &values)
}

/// The port-forward to one BMC, and the settings that its clients share.
struct Link {
    tunnel: Tunnel,
    timeline: Timeline,
    redactor: Redactor,
    call_deadline: Duration,
}

impl Link {
    fn connect(&self, vm: &Vm, credentials: Credentials, auth: Auth) -> Outcome<redfish::Client> {
        let address = Url::parse(&format!("http://{}", self.tunnel.address())).map_err(Failure::error)?;
        let (timeline, last_ending, vm) = (self.timeline.clone(), self.tunnel.last_ending(), vm.clone());
        let client = redfish::Client::new(&address, credentials, auth)?.observed_by(move |exchange| {
            if let Some(cause) = network_fault(&exchange, &last_ending) {
                timeline.network_faults().record(format!("the port-forward to the BMC failed: {cause}"));
            }
            let (namespace, vm) = (vm.namespace.clone(), vm.name.clone());
            timeline.record(Event::Redfish(RedfishCall { namespace, vm, exchange }));
        });
        Ok(client
            .hiding_tokens_with(&self.redactor)
            .retrying_after(self.call_deadline)
            .with_patience(self.call_deadline))
    }
}

/// The network fault that explains an unanswered call, or `None` if the call was answered or the BMC is to blame.
///
/// A silent BMC looks like a stalled port-forward. Only silence to `On` or `ForceOff` counts against the BMC, since
/// those are sent again on new connections, each time after a read that was answered.
fn network_fault(exchange: &redfish::Exchange, last_ending: &LastEnding) -> Option<String> {
    match last_ending.lock().clone() {
        _ if exchange.status.is_some() => None,
        Some(Ending::ByPod) => None,
        Some(Ending::Broken(cause)) => Some(cause),
        None if exchange.request.as_ref().is_some_and(redfish::sets_power_state) => None,
        None => Some(format!("it carried no answer to {} {}", exchange.method, exchange.path)),
    }
}

fn is_ready(view: &View, vm: &Vm) -> Check {
    let bmc = exists(view.get::<VirtualMachineBmc>(&vm.namespace, &vm.name), &vm.name)?;
    let conditions = &bmc.status.conditions;
    for reference in ["VirtualMachineAvailable", "SecretAvailable"].into_iter().filter(|name| conditions.is_false(name))
    {
        condition(bmc, conditions, reference, true).map_err(Unmet::into_stuck)?;
    }
    // KubeVirtBMC 0.7 names the condition `Ready` instead of `ServiceReady`.
    condition(bmc, conditions, if conditions.get("Ready").is_some() { "Ready" } else { "ServiceReady" }, true)?;
    let is_its_ready_pod = |pod: &&Pod| pod.label(NAME_LABEL) == Some(&vm.name) && pod_is_ready(pod);
    view.list(&vm.namespace)
        .iter()
        .find(|pod| is_its_ready_pod(pod))
        .map(drop)
        .ok_or_else(|| not_yet("a Ready BMC pod", "none"))
}
