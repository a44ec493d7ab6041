//! YAML documents with the line of each field.

use std::collections::HashMap;
use std::fmt;

use serde::Deserialize;
use serde::de::{Deserializer, MapAccess, SeqAccess, Visitor};
use serde_json::Value;
use serde_saphyr::Spanned;

use super::{Finding, Rule, is_variable};

/// Stands for the braces of `${NAME}` while parsing, since inside `{...}` and `[...]` they would be syntax.
const BRACES: [char; 2] = ['\u{27e8}', '\u{27e9}'];

pub(super) struct Document {
    pub(super) file: String,
    value: Value,
    /// By JSON pointer.
    lines: HashMap<String, u64>,
}

impl Document {
    pub(super) fn at(&self, pointer: &str) -> &Value {
        self.value.pointer(pointer).unwrap_or(&Value::Null)
    }

    pub(super) fn text(&self, pointer: &str) -> &str {
        self.at(pointer).as_str().unwrap_or_default()
    }

    /// The members of a list, each with its pointer.
    pub(super) fn items(&self, pointer: &str) -> Vec<(String, &Value)> {
        self.at(pointer)
            .as_array()
            .into_iter()
            .flatten()
            .enumerate()
            .map(|(index, item)| (format!("{pointer}/{index}"), item))
            .collect()
    }

    pub(super) fn kind(&self) -> &str {
        self.text("/kind")
    }

    pub(super) fn name(&self) -> &str {
        self.text("/metadata/name")
    }

    pub(super) fn namespace(&self) -> &str {
        self.text("/metadata/namespace")
    }

    pub(super) fn may_be_beside(&self, other: &Self) -> bool {
        self.namespace() == other.namespace()
            || [self, other].iter().any(|one| one.namespace().is_empty() || is_variable(one.at("/metadata/namespace")))
    }

    /// The line of a field, or of the nearest one around it.
    pub(super) fn line(&self, pointer: &str) -> u64 {
        let mut around = std::iter::successors(Some(pointer), |pointer| Some(pointer.rsplit_once('/')?.0));
        around.find_map(|pointer| self.lines.get(pointer).copied()).unwrap_or(1)
    }
}

/// Reads each document by itself, so that a malformed one does not hide the others.
pub(super) fn parse(file: &str, text: &str) -> (Vec<Document>, Vec<Finding>) {
    let variable = regex::Regex::new(r"\$\{([^{}\s]*)\}").expect("the pattern is valid");
    let text = variable.replace_all(text, format!("$${}${{1}}{}", BRACES[0], BRACES[1]));
    let mut parts = vec![(0, String::new())];
    for (number, line) in (0..).zip(text.split_inclusive('\n')) {
        if line.strip_prefix("---").is_some_and(|rest| rest.is_empty() || rest.starts_with(char::is_whitespace)) {
            parts.push((number, String::new()));
        }
        parts.last_mut().into_iter().for_each(|(_, part)| part.push_str(line));
    }

    let (mut documents, mut malformed) = (Vec::new(), Vec::new());
    for (offset, part) in parts {
        match serde_saphyr::from_multiple::<Spanned<Node>>(&part) {
            Ok(roots) => documents.extend(roots.into_iter().flat_map(members).map(|root| {
                let mut lines = HashMap::from([(String::new(), root.referenced.line() + offset)]);
                Document { file: file.to_owned(), value: root.value.flatten("", offset, &mut lines), lines }
            })),
            Err(error) => {
                let reason = error.without_snippet().to_string();
                let reason = reason.rsplit_once(" at line ").map_or(&*reason, |(reason, _)| reason);
                malformed.push(Rule::MalformedYaml.at(
                    file,
                    error.location().map_or(1, |place| place.line()) + offset,
                    reason.to_owned(),
                ));
            }
        }
    }
    documents.retain(|document| document.value.is_object());
    (documents, malformed)
}

/// The items of a `List`, or else the document itself.
fn members(mut root: Spanned<Node>) -> Vec<Spanned<Node>> {
    if let Node::Map(fields) = &mut root.value
        && let Some((_, items)) =
            fields.iter_mut().find(|(key, _)| matches!(&key.value, Node::Scalar(name) if name == "items"))
        && let Node::List(items) = &mut items.value
    {
        return std::mem::take(items);
    }
    vec![root]
}

enum Node {
    Scalar(Value),
    List(Vec<Spanned<Node>>),
    Map(Vec<(Spanned<Node>, Spanned<Node>)>),
}

impl Node {
    fn flatten(self, pointer: &str, offset: u64, lines: &mut HashMap<String, u64>) -> Value {
        let mut member = |name: &str, line: u64, node: Self| {
            let pointer = format!("{pointer}/{}", name.replace('~', "~0").replace('/', "~1"));
            lines.insert(pointer.clone(), line + offset);
            node.flatten(&pointer, offset, lines)
        };
        match self {
            Self::Scalar(value) => value,
            Self::List(items) => items
                .into_iter()
                .enumerate()
                .map(|(index, item)| member(&index.to_string(), item.referenced.line(), item.value))
                .collect(),
            Self::Map(fields) => {
                let field = |(key, value): (Spanned<Self>, Spanned<Self>)| {
                    let Self::Scalar(name) = key.value else { return None };
                    let name = name.as_str().map_or_else(|| name.to_string(), str::to_owned);
                    let value = member(&name, key.referenced.line(), value.value);
                    Some((name, value))
                };
                Value::Object(fields.into_iter().filter_map(field).collect())
            }
        }
    }
}

impl<'de> Deserialize<'de> for Node {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        deserializer.deserialize_any(NodeVisitor)
    }
}

struct NodeVisitor;

macro_rules! scalars {
    ($($method:ident $type:ty),*) => {$(
        fn $method<E>(self, value: $type) -> Result<Node, E> {
            Ok(Node::Scalar(value.into()))
        }
    )*};
}

impl<'de> Visitor<'de> for NodeVisitor {
    type Value = Node;

    fn expecting(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        out.write_str("YAML")
    }

    scalars!(visit_bool bool, visit_i64 i64, visit_u64 u64, visit_f64 f64);

    fn visit_str<E>(self, text: &str) -> Result<Node, E> {
        Ok(Node::Scalar(text.replace(BRACES[0], "{").replace(BRACES[1], "}").into()))
    }

    fn visit_unit<E>(self) -> Result<Node, E> {
        Ok(Node::Scalar(Value::Null))
    }

    fn visit_none<E>(self) -> Result<Node, E> {
        Ok(Node::Scalar(Value::Null))
    }

    fn visit_seq<A: SeqAccess<'de>>(self, mut items: A) -> Result<Node, A::Error> {
        std::iter::from_fn(|| items.next_element().transpose()).collect::<Result<_, _>>().map(Node::List)
    }

    fn visit_map<A: MapAccess<'de>>(self, mut fields: A) -> Result<Node, A::Error> {
        std::iter::from_fn(|| fields.next_entry().transpose()).collect::<Result<_, _>>().map(Node::Map)
    }
}
