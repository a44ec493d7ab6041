//! Reads a BMC's messages from error objects, annotations and tasks.

use serde_json::Value;

use crate::redact::Redactor;

const LONGEST_QUOTE: usize = 700;

/// The message objects of an answer, gravest first. They annotate an error, a resource or any of its properties.
fn messages(json: &Value) -> Vec<&Value> {
    fn collect<'a>(json: &'a Value, found: &mut Vec<&'a Value>) {
        for (key, value) in json.as_object().into_iter().flatten() {
            match value {
                Value::Array(list) if key.ends_with("@Message.ExtendedInfo") => found.extend(list),
                _ if key.ends_with("@Message.ExtendedInfo") => found.push(value),
                _ => collect(value, found),
            }
        }
    }
    let mut found: Vec<_> = json["Messages"].as_array().into_iter().flatten().collect();
    collect(json, &mut found);
    found.sort_by_key(|message| match message["MessageSeverity"].as_str().or(message["Severity"].as_str()) {
        Some("Critical") => 0,
        Some("OK") => 2,
        _ => 1,
    });
    found
}

/// A message's id. HPE's older firmware spells the key `MessageID`.
fn id(message: &Value) -> Option<&str> {
    message["MessageId"].as_str().or(message["MessageID"].as_str())
}

/// Whether a message or the error's code is one of `names`, in any registry and version.
pub(super) fn has_id(json: &Value, names: &[&str]) -> bool {
    let mut ids = messages(json).into_iter().filter_map(id).chain(json["error"]["code"].as_str());
    ids.any(|id| id.rsplit('.').next().is_some_and(|name| names.contains(&name)))
}

/// Whether a refusal names a property: in its words, its arguments or its related properties.
pub(super) fn mentions(json: &Value, property: &str) -> bool {
    let parts =
        messages(json).into_iter().flat_map(|it| [&it["Message"], &it["MessageArgs"], &it["RelatedProperties"]]);
    let mut texts = parts.chain([&json["error"]["message"]]).chain(json.is_string().then_some(json));
    texts.any(|text| text.to_string().split(|letter: char| !letter.is_alphanumeric()).any(|word| word == property))
}

fn sentence(message: &Value) -> Option<String> {
    let words = |key: &str| message[key].as_str().map(str::trim).filter(|it| !matches!(*it, "" | "None" | "None."));
    let id = id(message).filter(|id| !id.ends_with("GeneralError"));
    let arguments = message["MessageArgs"].as_array().filter(|list| !list.is_empty());
    let said = match (words("Message"), id, arguments) {
        (Some(text), Some(id), _) => format!("{text} ({id})"),
        (Some(text), None, _) => text.to_owned(),
        (None, Some(id), Some(_)) => format!("{id} {}", message["MessageArgs"]),
        (None, id, _) => id?.to_owned(),
    };
    Some(words("Resolution").map_or_else(|| said.clone(), |resolution| format!("{said} {resolution}")))
}

/// Every message of an answer, on one line. KubeVirtBMC sometimes sends a bare string, and a web server sends a page.
pub(super) fn quote(json: &Value, redactor: &Redactor) -> String {
    let (found, error) = (messages(json), &json["error"]);
    let mut sentences: Vec<_> = found.iter().copied().filter_map(sentence).collect();
    sentences.dedup();
    if !found.iter().any(|message| message["Message"].is_string()) {
        let summary = [&error["message"], error, &json["Message"], json].into_iter().find_map(Value::as_str);
        sentences.extend(summary.map(str::to_owned));
    }
    let all = if sentences.is_empty() { json.to_string() } else { sentences.join("; ") };
    // Mask before shortening, since a secret that is cut in two can no longer be found.
    redactor.apply(&all).split_whitespace().collect::<Vec<_>>().join(" ").chars().take(LONGEST_QUOTE).collect()
}
