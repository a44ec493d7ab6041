//! Reads scenario files, and refuses every mistake that shows without a cluster.

use std::collections::{HashMap, HashSet};
use std::path::{Path, PathBuf};
use std::sync::LazyLock;

use regex::Regex;
use serde_json::{Value, json};

use super::field::{Field, one_line};
use super::shown::shortened;
use super::{Action, Expression, FileScenario, Placeholders, Step, Wait};
use crate::config::attach::resolve_program;
use crate::config::manifest::{describe, files_at};
use crate::config::{ConfigError, FILE_LIMIT, Name};
use crate::files::{check_format, read_text, shell_word};
use crate::redact::Redactor;
use crate::yaml::{self, Document, Error, Node};
use crate::{Budget, Need};

const FORMAT: u32 = 1;
/// The most steps in a scenario, which keeps the list of its objects within the size of an annotation.
const STEPS_LIMIT: usize = 200;
const SCENARIOS_LIMIT: usize = 200;
/// The longest goal that is made from a step without one.
const LONGEST_GOAL: usize = 100;
const ACTIONS: [&str; 4] = ["apply", "run", "eventually", "never"];
const JOINED_HOSTS: &str = "joined-hosts";
const NEEDS: &[(&str, Need)] = &[
    ("kubevirt", Need::Virtualization),
    ("cdi", Need::Virtualization),
    ("virtualization", Need::Virtualization),
    ("probe", Need::Probe),
    ("kubevirtbmc", Need::Bmc),
    ("bmc", Need::Bmc),
    ("metal3", Need::Metal3),
    ("assisted", Need::Agents),
    ("capi-agent", Need::Agents),
    ("hypershift", Need::Agents),
    ("agents", Need::Agents),
    ("kubevirt-platform", Need::KubevirtPlatform),
    ("hosts", Need::Hosts),
    (JOINED_HOSTS, Need::Hosts),
];

/// The scenarios in these files and folders. None may have a name in `taken`.
pub(crate) fn read_all(paths: &[PathBuf], taken: &[&str]) -> Result<Vec<FileScenario>, ConfigError> {
    let mut owners: HashMap<_, _> = taken.iter().map(|name| (name.to_string(), "a built-in scenario".into())).collect();
    let (mut scenarios, mut seen) = (Vec::new(), HashSet::new());
    for path in paths {
        let files = files_at(path).map_err(ConfigError)?;
        if files.is_empty() {
            return Err(ConfigError(format!("{} has no YAML or JSON file: check the path", path.display())));
        }
        for file in files.iter().filter(|file| seen.insert(file.canonicalize().unwrap_or_else(|_| file.to_path_buf())))
        {
            let text = read_text(file, FILE_LIMIT).map_err(ConfigError)?;
            let read = parse(&text, &std::path::absolute(file).unwrap_or_else(|_| file.clone()), &mut owners);
            scenarios.extend(read.map_err(|error| ConfigError(format!("{}: {error}", file.display())))?);
        }
    }
    Ok(scenarios)
}

/// Reads one file's text. `owners` says what has each name so far.
pub(super) fn parse(text: &str, file: &Path, owners: &mut HashMap<String, String>) -> Result<Vec<FileScenario>, Error> {
    let mut scenarios = Vec::new();
    for (as_text, typed) in yaml::documents_as_text(text).into_iter().zip(yaml::documents(text)) {
        let (as_text, typed) = (as_text.map_err(|error| with_quoting_hint(error, text))?, typed?);
        if typed.root.is_null() {
            continue;
        }
        if scenarios.len() == SCENARIOS_LIMIT {
            let reason = format!("the file is past the limit of {SCENARIOS_LIMIT} scenarios: split it");
            return Err(Error::malformed(typed.root.line, reason));
        }
        let scenario = scenario(&as_text, &typed.root, file)?;
        let line = typed.root.get("name").map_or(typed.root.line, |name| name.line);
        let owner = format!("the scenario at line {line} of {}", file.display());
        if let Some(other) = owners.insert(scenario.name.to_string(), owner) {
            return Err(Error::malformed(line, format!("{other} is named {} too: choose another name", scenario.name)));
        }
        scenarios.push(scenario);
    }
    if scenarios.is_empty() {
        return Err(Error::malformed(1, "the file has no scenario: write one with `name`, `claim` and `steps`"));
    }
    Ok(scenarios)
}

/// YAML gives a meaning of its own to the `: ` of a conditional, and to a quote or a bracket at the start of a value.
fn with_quoting_hint(mut error: Error, text: &str) -> Error {
    let line = text.lines().nth(error.line.saturating_sub(1) as usize).unwrap_or_default();
    if !error.is_limit && (line.contains("that:") || line.contains("hopeless:")) {
        error.reason += "; an expression is safe in single quotes, or on the lines after `>-`";
    }
    error
}

/// Reads one document. `typed` is the same document with its numbers and booleans.
fn scenario(document: &Document, typed: &Node, file: &Path) -> Result<FileScenario, Error> {
    Redactor::of_process().hide_in(&typed.value());
    let root = Field { key: "the scenario", node: &document.root };
    // The format comes first, or a later format's keys would be reported as misspelt.
    if let Some(format) = root.optional("format") {
        let number = format.text()?.parse::<u64>().ok().filter(|number| *number > 0);
        number.ok_or_else(|| format.mistake(format!("there is no such format: write `format: {FORMAT}`")))?;
        check_format(number, FORMAT).map_err(|complaint| format.mistake(format!("it {complaint}")))?;
    }
    if let Some((line, key)) = document.repeated_keys.first() {
        let reason = format!("`{key}` is given twice: keep one, or put `---` between two scenarios");
        return Err(Error::malformed(*line, reason));
    }
    check_placeholders_are_quoted(root.node)?;
    root.check_keys(&["format", "name", "claim", "needs", "steps"])?;

    let name = root.required("name")?;
    let name = Name::try_from(name.text()?.to_owned()).map_err(|reason| name.mistake(reason))?;
    let claim = root.optional("claim").map(Field::sentence).transpose()?;
    let needs = root.optional("needs").map(Field::one_or_more).unwrap_or_default();
    let mut scenario = FileScenario {
        file: file.to_owned(),
        claim: claim.unwrap_or_else(|| format!("The steps of {name} pass.")),
        name,
        needs: needs.iter().map(|need| need.choice("need", NEEDS)).collect::<Result<_, _>>()?,
        needs_joined_hosts: needs.iter().any(|need| need.node.text() == Some(JOINED_HOSTS)),
        steps: Vec::new(),
    };
    let steps = root.required("steps")?;
    let typed_steps = typed.get("steps").and_then(Node::items).filter(|steps| !steps.is_empty());
    let typed_steps = typed_steps.ok_or_else(|| steps.mistake("`steps` must be a list of at least one step"))?;
    for (step, typed) in steps.one_or_more().into_iter().zip(typed_steps) {
        let read = read_step(Field { key: "a step", ..step }, typed, &scenario)?;
        scenario.steps.extend(read);
        if scenario.steps.len() > STEPS_LIMIT {
            return Err(step.mistake(format!("the scenario is past the limit of {STEPS_LIMIT} steps: split it")));
        }
    }
    Ok(scenario)
}

/// Without quotes, YAML reads `{namespace}` as a mapping with one empty key.
fn check_placeholders_are_quoted(node: &Node) -> Result<(), Error> {
    if let Some([(key, value)]) = node.fields()
        && matches!(&**key, "namespace" | "run")
        && value.is_null()
    {
        let reason = format!("`{key}` has no value: give it one, or write the placeholder in quotes, as \"{{{key}}}\"");
        return Err(Error::malformed(node.line, reason));
    }
    let values = node.fields().unwrap_or_default().iter().map(|(_, value)| value);
    values.chain(node.items().unwrap_or_default()).try_for_each(check_placeholders_are_quoted)
}

/// Reads one item of `steps`. An `apply` with a list gives a step for each object.
fn read_step(step: Field, typed: &Node, scenario: &FileScenario) -> Result<Vec<Step>, Error> {
    let actions: Vec<_> = ACTIONS.into_iter().filter(|key| step.node.get(key).is_some()).collect();
    let [action] = actions[..] else {
        step.check_keys(&[&ACTIONS[..], &["goal", "budget"]].concat())?;
        return Err(step.mistake(format!("a step has exactly one of {}: begin each with `- `", ACTIONS.join(", "))));
    };
    let body = step.required(action)?;
    let example = Placeholders::example(&scenario.name);
    match action {
        "apply" => {
            step.check_keys(&["apply", "goal"])?;
            let objects = Field { key: action, node: typed.get(action).unwrap_or(body.node) }.one_or_more();
            if objects.is_empty() {
                return Err(body.mistake("`apply` is empty: give it an object"));
            }
            let apply = |object: Field| {
                let object = read_manifest(object, &example)?;
                Ok(Step { goal: goal(step, format!("apply {}", describe(&object)))?, action: Action::Apply(object) })
            };
            objects.into_iter().map(apply).collect()
        }
        "run" => {
            step.check_keys(&["run", "goal", "budget"])?;
            let mut command = read_command(body)?;
            let typed = command.iter().map(shell_word).collect::<Vec<_>>().join(" ");
            resolve_program(&mut command, &scenario.folder());
            let action = Action::Run { command, budget: budget(step, Budget::Api)? };
            Ok(vec![Step { goal: goal(step, format!("run {typed}"))?, action }])
        }
        _ => {
            if step.node.fields().is_some_and(|fields| fields.len() > 1) {
                step.check_keys(&[action]).map_err(|mut error| {
                    error.reason = format!("a key is beside `{action}`: indent it further, or begin a step with `- `");
                    error
                })?;
            }
            let wait = read_wait(body, &example)?;
            let goal = goal(body, format!("{} {action} has {}", describe(&wait.object), wait.that))?;
            let action = if action == "never" { Action::Never(wait) } else { Action::Eventually(wait) };
            Ok(vec![Step { goal, action }])
        }
    }
}

fn goal(owner: Field, default: String) -> Result<String, Error> {
    owner.optional("goal").map_or_else(|| Ok(shortened(&one_line(&default), LONGEST_GOAL)), Field::sentence)
}

fn budget(owner: Field, default: Budget) -> Result<Budget, Error> {
    let names: Vec<_> = Budget::table().map(|(budget, _)| (budget.to_string(), budget)).collect();
    let table: Vec<_> = names.iter().map(|(name, budget)| (name.as_str(), *budget)).collect();
    owner.optional("budget").map_or(Ok(default), |budget| budget.choice("budget", &table))
}

fn read_command(run: Field) -> Result<Vec<String>, Error> {
    let words = run.node.items().map(|_| run.one_or_more()).unwrap_or_default();
    let words = words.into_iter().map(|word| word.text().map(str::to_owned)).collect::<Result<Vec<_>, _>>()?;
    if words.first().is_none_or(String::is_empty) || words.iter().any(|word| word.contains('\0')) {
        return Err(run.mistake(
            "`run` must be a list of a program and its arguments, such as [kubectl, get, nodes], since no shell reads it",
        ));
    }
    Ok(words)
}

fn read_manifest(manifest: Field, example: &Placeholders) -> Result<Value, Error> {
    if manifest.node.fields().is_none() {
        return Err(manifest.mistake("`apply` must be an object with apiVersion, kind and metadata, or a list of them"));
    }
    let metadata = manifest.required("metadata")?;
    check_reference(manifest, metadata, example)?;
    for key in ["labels", "annotations"] {
        let Some(map) = metadata.optional(key) else { continue };
        let entries = map.node.fields().ok_or_else(|| map.mistake(format!("`{key}` must be a mapping")))?;
        let mut values = entries.iter().filter(|(_, node)| !node.is_null());
        values.try_for_each(|(_, node)| Field { key, node }.text().map(drop))?;
    }
    let object = manifest.node.value();
    hide_if_secret(&object);
    Ok(object)
}

/// Has the values of a Secret masked in all that the process writes.
pub(crate) fn hide_if_secret(object: &Value) {
    if object["kind"] == "Secret" {
        let values = |key: &str| object[key].as_object().into_iter().flat_map(|data| data.values());
        for value in values("stringData") {
            Redactor::of_process().hide_in(&json!({"password": value}));
        }
        for value in values("data") {
            Redactor::of_process().hide_in(&json!({"kind": "Secret", "data": {"password": value}}));
        }
    }
}

/// Checks the parts of an object's URL, so that none of them can lead to another object or to a whole collection.
fn check_reference(kind: Field, metadata: Field, example: &Placeholders) -> Result<(), Error> {
    static FORMS: LazyLock<[Regex; 4]> = LazyLock::new(|| {
        let label = "[a-z0-9]([a-z0-9-]{0,61}[a-z0-9])?";
        let name = "[A-Za-z0-9][A-Za-z0-9._:@+=~-]{0,252}";
        [format!("([a-z0-9][a-z0-9.-]*/)?{label}").as_str(), "[A-Z][A-Za-z0-9-]*", name, label]
            .map(|form: &str| Regex::new(&format!("^{form}$")).expect("the pattern is valid"))
    });
    let parts = [
        (Some(kind.required("apiVersion")?), "such as v1 or kubevirt.io/v1"),
        (Some(kind.required("kind")?), "as a manifest has it, such as ConfigMap"),
        (Some(metadata.required("name")?), "of up to 253 letters, digits, dots and dashes"),
        (metadata.optional("namespace"), "of up to 63 lower-case letters, digits and dashes, or \"{namespace}\""),
    ];
    for ((part, remedy), form) in parts.into_iter().zip(&*FORMS) {
        let Some(part) = part else { continue };
        if !form.is_match(&example.fill(part.text()?)) {
            return Err(part.mistake(format!("the `{}` is not valid: write one {remedy}", part.key)));
        }
    }
    Ok(())
}

fn read_wait(wait: Field, example: &Placeholders) -> Result<Wait, Error> {
    let (keys, default_budget): (&[&str], _) = match wait.key {
        "never" => (&["goal", "object", "that", "budget"], Budget::NeverWindow),
        _ => (&["goal", "object", "that", "hopeless", "budget"], Budget::Api),
    };
    wait.check_keys(keys)?;
    let reference = wait.required("object")?;
    reference.check_keys(&["apiVersion", "kind", "namespace", "name"])?;
    check_reference(reference, reference, example)?;
    let reference = reference.node.value();
    let expression = |field: Field| {
        let source = field.text()?.trim();
        let mistake = |reason: String| field.mistake(format!("`{}` {reason}", field.key));
        let expression = Expression::compile(source).map_err(mistake)?;
        if reference["kind"] == "Secret" && reference["apiVersion"] == "v1" && expression.reads_secret_fields() {
            return Err(mistake("reads a Secret's data or annotations, which a run never records: use `run`".into()));
        }
        Ok(source.to_owned())
    };
    Ok(Wait {
        that: expression(wait.required("that")?)?,
        hopeless: wait.optional("hopeless").map(expression).transpose()?,
        budget: budget(wait, default_budget)?,
        object: json!({
            "apiVersion": reference["apiVersion"],
            "kind": reference["kind"],
            "metadata": {"namespace": reference["namespace"], "name": reference["name"]},
        }),
    })
}
