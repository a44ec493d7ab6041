//! Records whether each component is real, attached or a model. Only the verdict and the reports read this.

use std::collections::BTreeMap;

use crate::api::Kind;
use crate::api::builtin::ConfigMap;
use crate::names::{PROGRAMS_ANNOTATION, SOURCES_CONFIG_MAP};
use crate::timeline::{Component, Event, NOT_USED, RealPrograms, Source};
use crate::{Context, Failure, Outcome};

/// What to do about a component that runs another version than its pinned one.
pub(super) const REMEDY: &str = "install that version, or correct `install.versions`";

/// Puts the components that the cluster declares not to be real on the timeline.
pub(crate) async fn declare_sources(cx: &Context) -> Outcome {
    let (namespace, name) = SOURCES_CONFIG_MAP;
    let declared = cx.kube().get::<ConfigMap>(namespace, name).await?;
    let programs = declared.as_ref().and_then(|map| map.annotation(PROGRAMS_ANNOTATION)).unwrap_or("{}");
    let programs: BTreeMap<String, RealPrograms> = serde_json::from_str(programs).map_err(|cause| {
        Failure::error(format!("ConfigMap {namespace}/{name} has a damaged {PROGRAMS_ANNOTATION} ({cause}): remove it"))
    })?;
    for (component, programs) in programs {
        cx.timeline().record(Event::Programs { component, programs });
    }
    for (component, source) in declared.and_then(|map| map.data).unwrap_or_default() {
        let unknown = |_| {
            Failure::error(format!(
                "ConfigMap {namespace}/{name} says that {component} is {source:?}: it must be real, attached or model"
            ))
        };
        // An attached program's version comes after its source in the value, since no Deployment shows the version.
        let (played_by, version) = source.split_once(' ').unwrap_or((&source, NOT_USED));
        let (source, version) = (played_by.parse().map_err(unknown)?, version.to_owned());
        cx.timeline().record(Event::Component(Component { name: component, source, version }));
    }
    Ok(())
}

/// Calls [`declare_sources`], unless the timeline already has the components.
pub(super) async fn declare_sources_once(cx: &Context) -> Outcome {
    let has_them = cx.timeline().history().entries().iter().any(|entry| matches!(entry.event, Event::Component(_)));
    if has_them { Ok(()) } else { declare_sources(cx).await }
}

/// Records the version of a component, as observed.
///
/// Fails if config asks for another version, since a release check must never validate the old operator.
pub(super) fn record_version(cx: &Context, observed: crate::Component, version: &str) -> Outcome {
    let name = observed.as_str();
    cx.timeline().record(Event::Component(component(cx, name, version)));
    other_version(cx, name, version).map_or(Ok(()), |other| Err(Failure::error(format!("{other}: {REMEDY}"))))
}

/// A component that was observed at `version`. It is real unless the cluster declared otherwise.
fn component(cx: &Context, name: &str, version: &str) -> Component {
    let declared = cx.timeline().history().entries().iter().find_map(|entry| match &entry.event {
        Event::Component(component) if component.name == name => Some(component.clone()),
        _ => None,
    });
    let source = declared.as_ref().map_or(Source::Real, |declared| declared.source);
    let version =
        declared.as_ref().filter(|_| source == Source::Attached).map_or(version, |declared| &declared.version);
    Component { name: name.to_owned(), source, version: version.to_owned() }
}

/// Describes the mismatch if config pins a component to another version than the observed one.
pub(super) fn other_version(cx: &Context, name: &str, observed: &str) -> Option<String> {
    let wanted = cx.config().install.versions.get(name)?;
    // Of a component's real programs, the first is the one that its release is named after.
    let main_program = cx.timeline().history().entries().iter().find_map(|entry| match &entry.event {
        Event::Programs { component, programs } if component == name => programs.programs.first().cloned(),
        _ => None,
    });
    let version = main_program.map_or_else(|| component(cx, name, observed).version, |program| program.version);
    (wanted.trim_start_matches('v') != version.trim_start_matches('v'))
        .then(|| format!("config asks for {name} {wanted}, but {version} is running"))
}
