//! Turns the text of one file into objects.

use std::borrow::Cow;
use std::sync::{Arc, LazyLock};

use regex::Regex;
use serde_json::Value;

use super::place::Places;
use super::template::{self, Outline, show_braces};
use super::{Document, Manifests, Rule, SkipReason, installs};
use crate::manifest::objects_of;
use crate::yaml::{self, Node};

/// How a file came to be read, which decides how strictly it is checked.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Role {
    /// The file will be applied as it is, so it cannot be a template.
    Applied,
    /// The user or a kustomization named the file as a manifest.
    Named,
    /// The file was found in a folder, and may be anything.
    Found,
}

/// Whether a text is meant as a manifest, even if it does not parse.
pub(super) fn looks_like_manifest(text: &str) -> bool {
    static KEY: LazyLock<Regex> = LazyLock::new(|| {
        Regex::new(r#"(?m)^(?:--- )?(?:\{\s*)?(?:apiVersion|kind) *:|\A\s*\{\s*"(?:apiVersion|kind)" *:"#)
            .expect("the pattern is valid")
    });
    KEY.is_match(text) && text.contains("apiVersion") && text.contains("kind")
}

/// The objects of a file, the findings about its YAML, and what was skipped.
pub(super) fn read(file: &str, text: &str, places: &Places, role: Role) -> Manifests {
    let mut found = Manifests::default();
    if role != Role::Applied && template::is_for_ytt(text) {
        found.skip(file, SkipReason::UnreadableTemplate);
        return found;
    }
    let plain = template::hide_braces(text);
    let mut parsed = yaml::documents(&plain);
    let is_malformed = parsed.iter().any(|document| document.as_ref().is_err_and(|error| !error.is_limit));
    let outline = (is_malformed && role != Role::Applied).then(|| Outline::of(text)).flatten();
    if let Some(outline) = &outline {
        parsed = yaml::documents(&outline.text);
    }
    let reader = Reader {
        file,
        places,
        role,
        gaps: outline.as_ref().map(|outline| outline.gaps.as_slice()).unwrap_or_default().into(),
        has_variables: outline.is_some() || matches!(plain, Cow::Owned(_)),
    };
    let must_parse = role != Role::Found || looks_like_manifest(text);
    let has_escaped_quote = text.contains(r"\'");
    let mut is_unreadable = false;
    for document in parsed {
        match document.and_then(|document| reader.add_document(&document, &mut found)) {
            Ok(()) => {}
            Err(error) if error.is_limit && must_parse => {
                found.about_yaml.push(Rule::PastLimit.at(file, error.line, error.reason));
            }
            Err(error) if outline.as_ref().is_some_and(|outline| outline.may_explain_error_at(error.line)) => {
                is_unreadable = true;
            }
            Err(error) if must_parse && role != Role::Applied && is_older_syntax(&error, has_escaped_quote) => {
                found.skip(file, SkipReason::OlderSyntax);
            }
            Err(error) if must_parse => found.about_yaml.push(Rule::MalformedYaml.at(file, error.line, error.reason)),
            Err(_) => {}
        }
    }
    end_each_at_the_next(&mut found.documents);
    match outline {
        Some(_) if is_unreadable || found.documents.is_empty() => found.skip(file, SkipReason::UnreadableTemplate),
        Some(_) => found.skip(file, SkipReason::Template),
        None if found.is_empty() => found.skip(file, SkipReason::NoObject),
        None => {}
    }
    found
}

/// Whether the parser has refused `[-f, -]`, `"a"#comment` or `"it\'s"`, all of which kubectl reads.
fn is_older_syntax(error: &yaml::Error, has_escaped_quote: bool) -> bool {
    ["plain scalar cannot start with '-'", "comments must be separated"]
        .iter()
        .any(|words| error.reason.contains(words))
        || (has_escaped_quote && error.reason.contains("unknown escape character"))
}

fn end_each_at_the_next(documents: &mut [Document]) {
    let mut next = u64::MAX;
    for document in documents.iter_mut().rev() {
        document.end = std::mem::replace(&mut next, document.lines.line);
    }
}

struct Reader<'a> {
    file: &'a str,
    places: &'a Places,
    role: Role,
    gaps: Arc<[u64]>,
    has_variables: bool,
}

impl Reader<'_> {
    fn add_document(&self, document: &yaml::Document, found: &mut Manifests) -> Result<(), yaml::Error> {
        let count_before = found.documents.len();
        for (value, lines) in objects_of(document)? {
            self.add_object(if self.has_variables { with_braces(value) } else { value }, lines, found);
        }
        // Dropping a template's branch can make a key appear twice, so templates with gaps are not checked.
        if self.gaps.is_empty() && (self.role != Role::Found || found.documents.len() > count_before) {
            for (line, key) in &document.repeated_keys {
                let reason = format!("`{}` is repeated, and only its last value counts", show_braces(key));
                found.about_yaml.push(Rule::RepeatedKey.at(self.file, *line, reason));
            }
        }
        Ok(())
    }

    /// Adds an object, or those inside a list or an OpenShift Template.
    fn add_object(&self, mut value: Value, lines: &Node, found: &mut Manifests) {
        let kind = value["kind"].as_str().unwrap_or_default();
        let is_object = !kind.is_empty() && (self.role != Role::Found || value["apiVersion"].is_string());
        let list = if kind == "Template" { Some("objects") } else { kind.ends_with("List").then_some("items") };
        if let Some(list) = list
            && let Some(Value::Array(items)) = value.get_mut(list)
        {
            for (position, item) in std::mem::take(items).into_iter().enumerate() {
                let item_lines = lines.get(list).and_then(|items| items.get(&position.to_string()));
                self.add_object(item, item_lines.unwrap_or(lines), found);
            }
        } else if is_object || installs::is_for_kcli(&value) {
            found.documents.push(Document {
                file: self.file.to_owned(),
                places: self.places.clone(),
                value,
                lines: lines.clone(),
                end: u64::MAX,
                gaps: self.gaps.clone(),
                is_from_kustomization: false,
                changed_by: None,
            });
        }
    }
}

fn with_braces(value: Value) -> Value {
    match value {
        Value::String(text) => show_braces(&text).into(),
        Value::Array(items) => items.into_iter().map(with_braces).collect(),
        Value::Object(fields) => {
            fields.into_iter().map(|(key, field)| (show_braces(&key), with_braces(field))).collect()
        }
        other => other,
    }
}
