//! [`Context`], through which a scenario, an installer or the clean-up acts on the cluster.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};

use futures::future::{BoxFuture, try_join_all};
use parking_lot::Mutex;
use serde_json::Value;

use super::{Patched, Run};
use crate::api::{Kind, Resource};
use crate::assert::{Asserter, Check, hopeless, not_yet, stuck};
use crate::budget::Budget;
use crate::client::{ApiError, Kube};
use crate::config::Config;
use crate::manifest::{describe, render};
use crate::names::{Names, RUN_LABEL};
use crate::timeline::{Event, Mark, Site, Subject, Timeline, View, Watch, WatchId};
use crate::types::Cause;
use crate::{Failure, Outcome};

/// One case's handle on the run: its cluster, config and timeline.
///
/// | To | Use |
/// | --- | --- |
/// | Wait or assert | [`until`](Asserter::until), [`eventually`](Asserter::eventually), [`never`](Self::never) |
/// | Act, as a timed step | [`act`](Asserter::act), [`create`](Self::create), [`apply`](Self::apply) |
/// | Read objects | [`watch`](Self::watch), and then [`look`](Self::look) or a wait |
/// | Use the shared hosts | [`Self::wait_for_free_hosts`], [`Self::wait_for_joined_hosts`] |
///
/// A context dereferences to [`Asserter`], which has most of the waits.
pub struct Context {
    pub(crate) run: Arc<Run>,
    steps: Asserter,
    watches: Mutex<Vec<Arc<Watch>>>,
}

impl std::ops::Deref for Context {
    type Target = Asserter;

    fn deref(&self) -> &Asserter {
        &self.steps
    }
}

impl Context {
    pub(crate) fn new(run: &Arc<Run>, case: &str) -> Self {
        Self {
            run: run.clone(),
            steps: Asserter::new(&run.timeline, run.budgets.clone(), case).behind(run.clone()),
            watches: Mutex::default(),
        }
    }

    /// The scenario's name.
    pub fn name(&self) -> &str {
        &self.steps.case
    }

    /// The names of this run's namespaces and hosted cluster.
    pub fn names(&self) -> &Names {
        &self.run.names
    }

    /// The run's config, with the cluster's settings for what it leaves out.
    pub fn config(&self) -> &Config {
        &self.run.config
    }

    /// The management cluster.
    pub fn kube(&self) -> &Kube {
        &self.run.kube
    }

    /// The run's timeline.
    pub fn timeline(&self) -> &Timeline {
        &self.run.timeline
    }

    /// Keeps a secret out of everything that the run writes.
    pub fn hide(&self, secret: &str) {
        self.run.redactor.hide(secret);
    }

    /// Says that this case works with a VM, so that a failure quotes its console and diagnoses it.
    pub fn involve(&self, subject: Subject) {
        self.timeline().record(Event::Involves { case: self.name().to_owned(), subject });
    }

    /// Says that this case checks values which a model of `component` would only copy from the run's input.
    ///
    /// Reports remark on the case's pass if that component was a model, or ran beside stand-ins.
    pub fn reads_back_from(&self, component: &str) {
        self.timeline().record(Event::ReadsBack { case: self.name().to_owned(), component: component.to_owned() });
    }

    /// Puts every `K` of a namespace on the timeline. A run has one such watch, however many cases ask for it.
    pub async fn watch<K: Kind>(&self, namespace: &str) -> Result<(), ApiError> {
        self.watch_in(self.kube(), Site::Management, K::RESOURCE, namespace).await
    }

    /// Like [`Context::watch`], for several kinds.
    pub async fn watch_all(&self, namespace: &str, resources: &[&'static Resource]) -> Result<(), ApiError> {
        try_join_all(resources.iter().map(|resource| self.watch_in(self.kube(), Site::Management, resource, namespace)))
            .await
            .map(drop)
    }

    pub(crate) async fn watch_in(
        &self,
        kube: &Kube,
        site: Site,
        resource: &'static Resource,
        namespace: &str,
    ) -> Result<(), ApiError> {
        let id = WatchId { site, kind: resource.kind.to_owned(), namespace: namespace.to_owned() };
        let slot = self.run.watches.lock().entry(id).or_default().clone();
        let start = || async { Watch::start(kube, self.timeline(), site, resource, namespace).await };
        let watch = slot.get_or_try_init(start).await?;
        let mut own = self.watches.lock();
        if !own.iter().any(|other| Arc::ptr_eq(other, watch)) {
            own.push(watch.clone());
        }
        Ok(())
    }

    /// Stops the run's watches that `ends` chooses.
    pub(crate) fn stop_watching(&self, ends: impl Fn(&WatchId) -> bool) {
        self.run.watches.lock().retain(|id, _| !ends(id));
        self.watches.lock().retain(|watch| !ends(watch.id()));
    }

    /// Stops watching the hosted cluster, which is about to be deleted.
    pub(crate) fn stop_watching_hosted(&self) {
        self.stop_watching(|id| id.site == Site::Hosted);
    }

    /// Stops watching Secrets in the run's namespaces, since deleting a namespace deletes the RoleBinding for the
    /// watch.
    pub(crate) fn stop_watching_secrets(&self) {
        self.stop_watching(|id| id.kind == "Secret" && self.names().owns(&id.namespace));
    }

    /// The longest outage of this case's watches on the management cluster, and its cause.
    pub(crate) fn outage(&self) -> Option<(std::time::Duration, String)> {
        self.watches
            .lock()
            .iter()
            .filter(|watch| watch.id().site == Site::Management)
            .filter_map(|watch| watch.outage())
            .max()
    }

    pub(crate) fn watch_ids(&self) -> Vec<WatchId> {
        self.watches.lock().iter().map(|watch| watch.id().clone()).collect()
    }

    /// Marks the timeline before an action, once this case's watches have delivered all that has happened so far.
    pub async fn mark(&self) -> Outcome<Mark> {
        // Events and StorageClasses serve only as evidence, and Events are the longest list, so do not wait for them.
        self.mark_for(|watch| !matches!(watch.kind.as_str(), "Event" | "StorageClass")).await
    }

    /// Waits until the timeline has every `K` of a namespace as it is now.
    pub(crate) async fn catch_up<K: Kind>(&self, namespace: &str) -> Outcome<Mark> {
        self.mark_for(|watch| *watch == WatchId::of::<K>(Site::Management, namespace)).await
    }

    /// Marks the timeline once the watches that `matters` chooses have delivered all that has happened so far.
    pub(crate) async fn mark_for(&self, matters: impl Fn(&WatchId) -> bool) -> Outcome<Mark> {
        let watches: Vec<_> = self.watches.lock().iter().filter(|watch| matters(watch.id())).cloned().collect();
        let caught_up = try_join_all(watches.iter().map(|watch| watch.catch_up()));

        tokio::time::timeout(self.run.budgets.limit(Budget::Api), caught_up)
            .await
            .map_err(|_| watches_are_late())??;
        Ok(self.timeline().end())
    }

    /// Checks that `holds` is true at `mark` and stays so until the never-window from now has passed.
    ///
    /// Call it only once the forbidden thing has become possible, or it proves nothing.
    ///
    /// # Examples
    ///
    /// An edit of the boot order must not restart a running VM. The mark is taken before the edit, so even a restart
    /// that is over by the time of the call is seen.
    ///
    /// ```
    /// use bootproof_fixtures::probe::Source;
    /// use bootproof_harness::api::Kind;
    /// use bootproof_harness::assert::{equal, exists};
    /// use bootproof_harness::vm::Vm;
    /// use bootproof_harness::{Context, Outcome};
    ///
    /// async fn check_that_edit_keeps_vmi(cx: &Context, vm: &Vm, vmi_uid: &str) -> Outcome {
    ///     let mark = cx.mark().await?;
    ///     vm.set_first(cx, Source::Cd).await?;
    ///     cx.never(mark, "the VM keeps its VMI", |view| {
    ///         equal("the VMI's UID", vmi_uid, exists(vm.instance(view), &vm.name)?.uid())
    ///     })
    ///     .await
    /// }
    /// ```
    pub async fn never(&self, mark: Mark, goal: &str, holds: impl Fn(&View) -> Check) -> Outcome {
        self.never_for(mark, goal, Budget::NeverWindow, holds).await
    }

    /// Like [`Context::never`], with a window as long as the budget `window`.
    pub(crate) async fn never_for(
        &self,
        mark: Mark,
        goal: &str,
        window: Budget,
        holds: impl Fn(&View) -> Check,
    ) -> Outcome {
        let catch_up = async {
            let reads = {
                let history = self.timeline().history();
                let view = history.view();
                drop(holds(&view));
                view.into_reads()
            };
            let confirmed = self.timeline().confirm(self.run.budgets.limit(Budget::Api), |watch| reads.rest_on(watch));
            confirmed.await.map_err(|cause| Failure::error(cause).because(Cause::LostSight))?;
            // Allow time for missed events: the API server sends them at once, but does not mark the last one.
            tokio::time::sleep(self.run.budgets.limit(Budget::NeverWindow) / 4).await;
            self.mark().await
        };
        let mut steps = self.steps.clone();
        steps.budgets = steps.budgets.with_never_window(window);
        steps.holds_throughout(mark, goal, catch_up, &holds).await
    }

    /// Reads the timeline as it stands.
    pub fn look<T>(&self, read: impl FnOnce(&View) -> T) -> T {
        read(&self.timeline().history().view())
    }

    /// Renders a template and applies its objects as this run's, which the clean-up removes.
    pub async fn create(&self, goal: &str, template: &str, values: Value) -> Outcome {
        self.create_objects(goal, render(template, &values)?).await
    }

    /// Applies objects that are already rendered as this run's, which the clean-up removes.
    pub async fn create_objects(&self, goal: &str, objects: Vec<Value>) -> Outcome {
        let mut objects = self.customized(objects)?;
        for object in &mut objects {
            object["metadata"]["labels"][RUN_LABEL] = self.names().id.as_str().into();
        }
        self.apply_as_they_are(goal, &objects).await
    }

    /// The objects with config's `install.images` and `patches`. [`Context::create`] and [`Context::apply`] call this,
    /// so only objects that are written in another way need it.
    pub fn customized(&self, mut objects: Vec<Value>) -> Outcome<Vec<Value>> {
        let id = &self.names().id;
        let applied = self.config().customize(&mut objects, id).map_err(Failure::error)?;
        self.run.shared::<Patched>().record(applied, &objects, id);
        Ok(objects)
    }

    /// Applies objects in order, as one step. A webhook or a CRD that is still coming up is waited for; a denial is
    /// not.
    pub async fn apply(&self, goal: &str, objects: &[Value]) -> Outcome {
        self.apply_as_they_are(goal, &self.customized(objects.to_vec())?).await
    }

    async fn apply_as_they_are(&self, goal: &str, objects: &[Value]) -> Outcome {
        self.write_each(goal, objects, |object| Box::pin(async { self.kube().apply(object).await.map(|_| Ok(())) }))
            .await
    }

    /// Like `apply`, but writes each object with `write`. An inner error from `write` ends the step at once.
    pub(crate) async fn write_each<'a>(
        &self,
        goal: &str,
        objects: &'a [Value],
        write: impl Fn(&'a Value) -> BoxFuture<'a, Result<Outcome, ApiError>>,
    ) -> Outcome {
        let applied = AtomicUsize::new(0);
        let attempt = || async {
            for object in &objects[applied.load(Ordering::Relaxed)..] {
                let wanted = format!("{} accepted", describe(object));
                match write(object).await {
                    Ok(Ok(())) => {}
                    Ok(Err(failure)) => return Err(hopeless(wanted, failure)),
                    Err(error) if error.is_webhook_unreachable() => {
                        return Err(not_yet(wanted, error.message).because(Cause::WebhookUnreachable));
                    }
                    // A webhook looks for references in its own cache, which may lack an object that was just made.
                    Err(error) if error.is_not_found() || error.message.contains("not found in namespace") => {
                        return Err(stuck(wanted, error.message));
                    }
                    Err(error) => return Err(hopeless(wanted, error.message)),
                }
                applied.fetch_add(1, Ordering::Relaxed);
            }
            Ok(())
        };
        self.poll(goal, Budget::Api, attempt).await
    }
}

fn watches_are_late() -> Failure {
    Failure::error("the watches did not catch up with the API server in time (budget api)").because(Cause::LostSight)
}
