//! Runs the scenarios of files. `config::scenario_file` reads them, and `fleet::applied` removes their objects.

mod command;
mod wait;
mod watches;

use serde_json::Value;

use crate::api::Kind;
use crate::api::builtin::{Event, Pod};
use crate::api::kubevirt::VirtualMachine;
use crate::config::scenario_file::{Action, FileScenario, Placeholders, hide_if_secret, read_all};
use crate::config::{Config, ConfigError};
use crate::fleet::applied;
use crate::timeline::Subject;
use crate::types::Finding;
use crate::vm::VM_KINDS;
use crate::{Context, Failure, Outcome, Scenario, Suite};

/// Reads the files in `scenarioFiles`, and returns `catalog` with their scenarios.
///
/// Their steps are kept in `config`, so select and run them with that same config.
pub fn load(catalog: &[Scenario], config: &mut Config) -> Result<Vec<Scenario>, ConfigError> {
    let taken: Vec<_> = catalog.iter().map(|scenario| scenario.name).collect();
    config.file_scenarios = read_all(&config.scenario_files, &taken)?;
    let record = |file: &FileScenario| {
        // A `Scenario` borrows for the life of the process, and a command reads its files once.
        let (name, claim) = (file.name.to_string().leak(), file.claim.clone().leak());
        let scenario =
            Scenario::new(name, Suite::Extended, claim, |cx| Box::pin(run(cx))).needs(file.needs.clone().leak());
        if file.needs_joined_hosts { scenario.exclusive_on_joined_hosts() } else { scenario }
    };
    let mut all: Vec<_> = catalog.iter().copied().chain(config.file_scenarios.iter().map(record)).collect();
    all.sort_by_key(|scenario| scenario.is_last);
    Ok(all)
}

async fn run(cx: &Context) -> Outcome {
    let scenario = cx.config().file_scenarios.iter().find(|scenario| *scenario.name == *cx.name());
    let scenario = scenario.ok_or_else(|| Failure::error("its file was loaded with another config than the run's"))?;
    let values = Placeholders::new(&cx.names().id, &scenario.name);
    let hosted = if scenario.needs_joined_hosts { Some(cx.wait_for_joined_hosts().await?.0) } else { None };
    applied::create_namespace(cx, &values.namespace).await?;
    watches::for_evidence(cx, &values.namespace, &[Event::RESOURCE, Pod::RESOURCE]).await?;

    for (number, step) in (1..).zip(&scenario.steps) {
        let goal = &step.goal;
        match &step.action {
            Action::Apply(object) => apply(cx, goal, values.fill_object(object), &values.namespace).await?,
            Action::Run { command, budget } => {
                let words: Vec<_> = command.iter().map(|word| values.fill(word)).collect();
                let command = command::Command { words, folder: scenario.folder(), number, hosted: hosted.as_ref() };
                command.run(cx, goal, *budget).await?;
            }
            Action::Eventually(wait) => wait::eventually(cx, goal, wait, &values).await?,
            Action::Never(wait) => wait::never(cx, goal, wait, &values).await?,
        }
    }
    Ok(())
}

/// Applies an object, and puts it on the timeline as evidence. A VM comes with its VMI, its volumes and its console.
async fn apply(cx: &Context, goal: &str, object: Value, own_namespace: &str) -> Outcome {
    // A value with a placeholder is known only now.
    hide_if_secret(&object);
    let object = with_namespace(object, own_namespace);
    if applied::is_virtual_machine(&object) {
        let text = |field: &str| object["metadata"][field].as_str().unwrap_or_default().to_owned();
        watches::for_evidence(cx, &text("namespace"), VM_KINDS).await?;
        cx.involve(Subject { namespace: text("namespace"), vm: text("name"), mac: None });
    }
    applied::apply(cx, goal, &object, own_namespace).await?;
    // A watch takes in a whole namespace, and any other may have thousands of objects that are not the run's.
    let located = watches::locate(cx, &object).await?;
    if located.key.namespace == own_namespace && located.resource != VirtualMachine::RESOURCE {
        watches::for_evidence(cx, own_namespace, &[located.resource]).await?;
    }
    Ok(())
}

/// An object that names no namespace is in the scenario's own. A cluster-scoped kind ignores this.
fn with_namespace(mut object: Value, own_namespace: &str) -> Value {
    if object["metadata"]["namespace"].is_null() {
        object["metadata"]["namespace"] = own_namespace.into();
    }
    object
}

fn selected_in<'a>(config: &'a Config, selected: &'a [Scenario]) -> impl Iterator<Item = &'a FileScenario> {
    config.file_scenarios.iter().filter(|file| selected.iter().any(|scenario| *scenario.name == *file.name))
}

/// The objects that the selected scenarios of files apply, for `render`.
pub(super) fn objects(config: &Config, selected: &[Scenario]) -> crate::Outcome<Vec<Value>> {
    let mut objects = Vec::new();
    for scenario in selected_in(config, selected) {
        let values = Placeholders::example(&scenario.name);
        // Only the namespace is bootproof's own object, so only it is patched.
        let mut namespace = [applied::namespace_object(&values.namespace)];
        config.customize(&mut namespace, crate::names::EXAMPLE_ID).map_err(crate::Failure::error)?;
        objects.extend(namespace);
        objects.extend(scenario.steps.iter().filter_map(|step| match &step.action {
            Action::Apply(object) => Some(values.fill_object(object)),
            _ => None,
        }));
    }
    Ok(objects)
}

/// Checks that the programs of the selected scenarios' commands are installed.
pub(super) fn examine_programs(config: &Config, selected: &[Scenario]) -> Vec<Finding> {
    let commands = selected_in(config, selected).flat_map(FileScenario::commands);
    let programs: std::collections::BTreeSet<_> = commands.filter_map(|command| command.first()).collect();
    let examine = |program: &String| match program.contains('/') && which::which(program).is_err() {
        true => Finding::error(program, "it is not an executable file", "correct the `run` step, or `chmod +x` it"),
        false => crate::cluster::machine::program(program, "install it, or correct the `run` step"),
    };
    programs.into_iter().filter(|program| !program.contains('{')).map(examine).collect()
}
