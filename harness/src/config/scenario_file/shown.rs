//! Words for what an object showed to an expression.

use serde_json::Value;

use crate::redact::mask;

const LONGEST_VALUE: usize = 600;
const MOST_FIELDS: usize = 8;

/// The value at each path. A path that only leads to another of them, such as `object` in a guard, is left out.
pub(super) fn fields(object: &Value, paths: &[Vec<String>]) -> String {
    let leads_further = |path: &[String]| paths.iter().any(|other| other.len() > path.len() && other.starts_with(path));
    let read = paths.iter().filter(|path| !path.is_empty() && !leads_further(path));
    let mut shown: Vec<_> = read.take(MOST_FIELDS).map(|path| field(object, path)).collect();
    shown.dedup();
    if !object["metadata"]["deletionTimestamp"].is_null() {
        shown.push(format!("it is being deleted, with the finalizers {}", object["metadata"]["finalizers"]));
    }
    if shown.is_empty() { "it exists".into() } else { shown.join("; ") }
}

/// The value at a path, or else where the path ends and what is there in its place.
fn field(object: &Value, path: &[String]) -> String {
    let (mut value, mut name) = (object, "object".to_owned());
    for part in path {
        let next = value.get(part).or_else(|| value.get(part.parse::<usize>().ok()?));
        let Some(next) = next else {
            let has = value.as_object().map(|fields| Value::from_iter(fields.keys().cloned()));
            return match has {
                Some(keys) => format!("{name} has no `{part}`, only {}", text_of(&keys)),
                None => format!("{name} is {}", text_of(value)),
            };
        };
        name += &match value {
            Value::Array(_) => format!("[{part}]"),
            _ if part.chars().all(char::is_alphanumeric) => format!(".{part}"),
            _ => format!("[{part:?}]"),
        };
        value = next;
    }
    format!("{name} is {}", text_of(value))
}

/// A value as JSON, except that conditions take their usual short form, without their times.
fn text_of(value: &Value) -> String {
    let condition = |item: &Value| {
        let why: Vec<_> = ["reason", "message"].iter().filter_map(|key| item[key].as_str()).collect();
        let why = if why.concat().is_empty() { String::new() } else { format!(" ({})", why.join(": ")) };
        Some(format!("{}={}{why}", item["type"].as_str()?, item["status"].as_str()?))
    };
    let conditions = value.as_array().and_then(|items| items.iter().map(condition).collect::<Option<Vec<_>>>());
    shortened(&conditions.map_or_else(|| value.to_string(), |all| format!("[{}]", all.join(", "))), LONGEST_VALUE)
}

/// The first `length` characters. The text is masked first, since a part of a secret would not be recognised.
pub(super) fn shortened(text: &str, length: usize) -> String {
    let text = mask(text);
    text.char_indices().nth(length).map(|(end, _)| format!("{}...", &text[..end])).unwrap_or(text)
}
