//! The steps `eventually` and `never`.

use std::sync::OnceLock;

use serde_json::Value;

use super::watches::{self, Located};
use crate::api::Kind;
use crate::api::builtin::Event;
use crate::assert::{Check, Unmet, hopeless, not_yet, stuck};
use crate::config::scenario_file::{Answer, Expression, Placeholders, Wait};
use crate::timeline::{Key, Mark, View};
use crate::{Budget, Context, Failure, Outcome};

/// Waits until `that` is true of the object, now or in any later version.
pub(super) async fn eventually(cx: &Context, goal: &str, wait: &Wait, values: &Placeholders) -> Outcome {
    let that = Condition::new("that", &wait.that, values)?;
    let give_up = wait.hopeless.as_ref().map(|source| Condition::new("hopeless", source, values)).transpose()?;
    let (watched, _) = Watched::start(cx, goal, wait, values).await?;
    let check = |view: &View| -> Check {
        let object = watched.read(view);
        let saw = |condition: &Condition| watched.show(condition, object.as_ref());
        match that.expression.evaluate(object.as_ref()) {
            Answer::True => return Ok(()),
            Answer::Broken(reason) => return Err(watched.cannot_judge(&that, &reason, object.as_ref())),
            Answer::False | Answer::Absent(_) => {}
        }
        match give_up.as_ref().map(|give_up| (give_up, give_up.expression.evaluate(object.as_ref()))) {
            Some((give_up, Answer::True)) => {
                Err(hopeless(&that.source, format!("{}, so `hopeless` is true: {}", saw(give_up), give_up.source)))
            }
            Some((give_up, Answer::Broken(reason))) => Err(watched.cannot_judge(give_up, &reason, object.as_ref())),
            _ => Err(not_yet(&that.source, saw(&that))),
        }
    };
    watched.judge(cx.until(goal, wait.budget, check).await)
}

/// Checks that `that` is false of the object now, and of every version until the budget has passed.
pub(super) async fn never(cx: &Context, goal: &str, wait: &Wait, values: &Placeholders) -> Outcome {
    let that = Condition::new("that", &wait.that, values)?;
    let (watched, mark) = Watched::start(cx, goal, wait, values).await?;
    let holds = |view: &View| -> Check {
        let object = watched.read(view);
        let object = object.as_ref();
        match that.expression.evaluate(object) {
            Answer::False => Ok(()),
            Answer::True => Err(hopeless(format!("never {}", that.source), watched.show(&that, object))),
            Answer::Broken(reason) => Err(watched.cannot_judge(&that, &reason, object)),
            // A misspelt field is absent too, and would pass for ever.
            Answer::Absent(reason) => {
                let remedy = "correct it, or guard it with `object != null` and `has(...)`";
                Err(watched.cannot_judge(&that, &format!("cannot be evaluated, since {reason}: {remedy}"), object))
            }
        }
    };
    watched.judge(cx.never_for(mark, goal, wait.budget, holds).await)
}

/// An expression with its placeholders filled in.
struct Condition {
    key: &'static str,
    source: String,
    expression: Expression,
}

impl Condition {
    fn new(key: &'static str, source: &str, values: &Placeholders) -> Outcome<Self> {
        let source = values.fill(source);
        let expression = Expression::compile(&source).map_err(|reason| Failure::error(format!("`{key}` {reason}")))?;
        Ok(Self { key, source: source.lines().map(str::trim).collect::<Vec<_>>().join(" "), expression })
    }
}

/// The object of one wait.
struct Watched<'a> {
    goal: &'a str,
    kind: &'a Value,
    key: Key,
    /// The error that ends the step if an expression cannot be evaluated. A predicate can only fail a step.
    error: OnceLock<Failure>,
}

impl<'a> Watched<'a> {
    /// Watches the object, and waits until the timeline has it as it is now.
    async fn start(cx: &Context, goal: &'a str, wait: &'a Wait, values: &Placeholders) -> Outcome<(Self, Mark)> {
        let object = super::with_namespace(values.fill_object(&wait.object), &values.namespace);
        let Located { resource, key } = wait_until_served(cx, &object).await?;
        cx.watch_all(&key.namespace, &[resource]).await?;
        if !key.namespace.is_empty() {
            watches::for_evidence(cx, &key.namespace, &[Event::RESOURCE]).await?;
        }
        let mark = cx.mark_for(|watch| watch.covers(&key)).await?;
        Ok((Self { goal, kind: &wait.object["kind"], key, error: OnceLock::new() }, mark))
    }

    fn read(&self, view: &View) -> Option<Value> {
        let mut object = view.json(&self.key)?;
        // The timeline may have filed the kind under a longer name.
        object["kind"] = self.kind.clone();
        Some(object)
    }

    fn show(&self, condition: &Condition, object: Option<&Value>) -> String {
        let Key { kind, namespace, name, .. } = &self.key;
        let place = if namespace.is_empty() { String::new() } else { format!(" in {namespace}") };
        match object {
            Some(object) => format!("{kind} {name}: {}", condition.expression.show(object)),
            None => format!("there is no {kind} {name}{place}"),
        }
    }

    fn cannot_judge(&self, condition: &Condition, reason: &str, object: Option<&Value>) -> Unmet {
        let (summary, saw) =
            (format!("`{}` of \"{}\" {reason}", condition.key, self.goal), self.show(condition, object));
        self.error.get_or_init(|| Failure::error(summary).with(&condition.source, &saw));
        hopeless(&condition.source, saw)
    }

    /// The step's outcome. An expression that cannot be evaluated says nothing about the product, so it is an error.
    fn judge(&self, outcome: Outcome) -> Outcome {
        self.error.get().cloned().map_or(outcome, Err)
    }
}

/// Locates the object. A kind whose CRD was only just applied takes a moment to be served.
async fn wait_until_served(cx: &Context, object: &Value) -> Outcome<Located> {
    match watches::locate(cx, object).await {
        Err(error) if error.is_not_found() => {}
        other => return Ok(other?),
    }
    let goal = format!("the cluster serves {}", object["kind"].as_str().unwrap_or_default());
    let attempt = || async { watches::locate(cx, object).await.map_err(|error| stuck("the kind", error.message)) };
    cx.poll(&goal, Budget::Api, attempt).await
}
