//! The base of every model: a kube-runtime controller. Its reconciler gets a typed object that includes the
//! reconciler's last write.

use std::marker::PhantomData;
use std::sync::Arc;
use std::time::Duration;

use anyhow::Result;
use bootproof_harness::api::{Kind, Resource};
use bootproof_harness::client::ApiError;
use futures::future::BoxFuture;
use futures::{FutureExt, Stream, StreamExt};
use kube::api::DynamicObject;
use kube::runtime::Controller;
use kube::runtime::reflector::ObjectRef;

pub(crate) use kube::runtime::controller::Action;

use crate::runtime::Task;

const AFTER_CONFLICT: Duration = Duration::from_millis(5);
const AFTER_ERROR: Duration = Duration::from_millis(250);

/// Whether a change to the second object concerns the first.
pub(crate) type Concerns = fn(&DynamicObject, &DynamicObject) -> bool;
type Reconcile = Arc<dyn Fn(String, String) -> BoxFuture<'static, Result<Action>> + Send + Sync>;

/// Nothing more to do until something changes.
pub(crate) fn done() -> Result<Action> {
    Ok(Action::await_change())
}

/// A controller of `K`, not yet running.
pub(crate) struct Model<K> {
    task: Task,
    namespace: String,
    controller: Controller<DynamicObject>,
    kind: PhantomData<K>,
}

impl<K: Kind + Clone> Model<K> {
    /// Controls every `K` of the cluster.
    pub(crate) fn new(task: &Task) -> Self {
        Self::within(task, "")
    }

    /// Controls every `K` of one namespace.
    pub(crate) fn within(task: &Task, namespace: &str) -> Self {
        let (store, changes) = task.kube.follow(K::RESOURCE);
        let controller = Controller::for_shared_stream_with(changes, store, K::RESOURCE.dynamic());
        Self { task: task.clone(), namespace: namespace.to_owned(), controller, kind: PhantomData }
    }

    /// Also reconciles a `K` when an `Other` that concerns it changes.
    pub(crate) fn watches<Other: Kind>(self, concerns: Concerns) -> Self {
        Self { controller: with_watch(self.controller, &self.task, K::RESOURCE, Other::RESOURCE, concerns), ..self }
    }

    /// Also reconciles a `K` when something outside the cluster that concerns it happens.
    pub(crate) fn on<T: 'static>(
        self,
        events: impl Stream<Item = T> + Send + 'static,
        concerns: fn(&DynamicObject, &T) -> bool,
    ) -> Self {
        let store = self.controller.store();
        let wake = move |event: T| {
            futures::stream::iter(references(&store.state(), K::RESOURCE, |object| concerns(object, &event)))
        };
        Self { controller: self.controller.reconcile_on(events.flat_map(wake)), ..self }
    }

    /// Runs for ever. `state` is what the reconciler keeps between calls, and is most often the task itself.
    pub(crate) fn run<S, F>(self, state: S, reconcile: fn(S, K) -> F) -> BoxFuture<'static, Result<()>>
    where
        S: Clone + Send + Sync + 'static,
        F: Future<Output = Result<Action>> + Send + 'static,
    {
        let (task, scope) = (self.task.clone(), self.namespace);
        let fresh: Reconcile = Arc::new(move |namespace, name| {
            let (task, state, is_in_scope) = (task.clone(), state.clone(), scope.is_empty() || scope == namespace);
            // The controller's cache may not have the reconciler's last write yet, and acting twice is not always
            // harmless.
            Box::pin(async move {
                match if is_in_scope { task.kube.get::<K>(&namespace, &name).await? } else { None } {
                    Some(object) => reconcile(state, object).await,
                    None => done(),
                }
            })
        });
        drive(self.controller, self.task, K::RESOURCE, fresh)
    }
}

pub(crate) fn always(_: &DynamicObject, _: &DynamicObject) -> bool {
    true
}

pub(crate) fn same_namespace(one: &DynamicObject, other: &DynamicObject) -> bool {
    one.metadata.namespace == other.metadata.namespace
}

pub(crate) fn same_name(one: &DynamicObject, other: &DynamicObject) -> bool {
    same_namespace(one, other) && one.metadata.name == other.metadata.name
}

pub(crate) fn owns(owner: &DynamicObject, other: &DynamicObject) -> bool {
    other
        .metadata
        .owner_references
        .iter()
        .flatten()
        .any(|reference| Some(&reference.uid) == owner.metadata.uid.as_ref())
}

/// Whether the field at `pointer` of `one` is the name of `other`, in the same namespace.
pub(crate) fn names(one: &DynamicObject, pointer: &str, other: &DynamicObject) -> bool {
    same_namespace(one, other)
        && one.data.pointer(pointer).and_then(|name| name.as_str()) == other.metadata.name.as_deref()
}

fn references(
    objects: &[Arc<DynamicObject>],
    resource: &Resource,
    wanted: impl Fn(&DynamicObject) -> bool,
) -> Vec<ObjectRef<DynamicObject>> {
    objects
        .iter()
        .filter(|object| wanted(object))
        .map(|object| ObjectRef::from_obj_with(&**object, resource.dynamic()))
        .collect()
}

fn with_watch(
    controller: Controller<DynamicObject>,
    task: &Task,
    own: &'static Resource,
    other: &'static Resource,
    concerns: Concerns,
) -> Controller<DynamicObject> {
    let store = controller.store();
    let wake = move |changed: Arc<DynamicObject>| references(&store.state(), own, |object| concerns(object, &changed));
    controller.watches_shared_stream_with(task.kube.follow(other).1, wake, other.dynamic())
}

#[derive(Debug)]
struct Failed(anyhow::Error);

impl std::fmt::Display for Failed {
    fn fmt(&self, out: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(out, "{:#}", self.0)
    }
}

impl std::error::Error for Failed {}

fn drive(
    controller: Controller<DynamicObject>,
    task: Task,
    resource: &'static Resource,
    reconcile: Reconcile,
) -> BoxFuture<'static, Result<()>> {
    let place = |object: &DynamicObject| {
        (object.metadata.namespace.clone().unwrap_or_default(), object.metadata.name.clone().unwrap_or_default())
    };
    let reconcile = move |object: Arc<DynamicObject>, _| {
        let (namespace, name) = place(&object);
        reconcile(namespace, name).map(|outcome| outcome.map_err(Failed))
    };
    let retry = move |object: Arc<DynamicObject>, error: &Failed, task: Arc<Task>| {
        if error.0.downcast_ref::<ApiError>().is_some_and(|error| error.is_conflict() || error.is_not_found()) {
            return Action::requeue(AFTER_CONFLICT);
        }
        let (namespace, name) = place(&object);
        task.log(format_args!("error: {} {namespace}/{name}: {error}", resource.kind));
        Action::requeue(AFTER_ERROR)
    };
    controller.run(reconcile, retry, Arc::new(task)).for_each(|_| std::future::ready(())).map(Ok).boxed()
}

/// Yields whenever one object may have changed.
pub(crate) fn changes_of<K: Kind>(task: &Task, namespace: &str, name: &str) -> impl Stream<Item = ()> + Send + use<K> {
    let place = (Some(namespace.to_owned()), Some(name.to_owned()));
    let is_it =
        move |object: &DynamicObject| (&object.metadata.namespace, &object.metadata.name) == (&place.0, &place.1);
    task.kube.follow(K::RESOURCE).1.filter(move |object| std::future::ready(is_it(object))).map(drop)
}
