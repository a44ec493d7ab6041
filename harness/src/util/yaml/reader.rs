//! Builds documents from the parser's events: resolves scalars, aliases and merge keys, and keeps to the limits.

use std::collections::{BTreeMap, HashMap, HashSet};
use std::sync::Arc;

use serde_saphyr::granit_parser::{self, ErrorKind, Event, Parser, ScalarStyle, StrInput, Tag};

use super::limits::{self, Size};
use super::node::{Content, Node};
use super::scalar::Scalar;
use super::{Document, Error};

const SCALAR_TAGS: [&str; 7] = ["str", "null", "bool", "int", "float", "binary", "timestamp"];

/// Which value a key has when a mapping gives it both itself and through `<<`.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Merge {
    /// Whichever comes later wins, as in kubectl.
    LaterWins,
    /// The mapping's own value wins, as in the YAML specification.
    OwnWins,
}

/// Reads the pieces of one file.
pub(super) struct Reader {
    merge: Merge,
    size: Size,
    keeps_text: bool,
}

impl Reader {
    pub(super) fn new(merge: Merge) -> Self {
        Self { merge, size: Size::default(), keeps_text: false }
    }

    /// Makes every scalar but null the text that was typed, and refuses a tag that would swallow a part of that text.
    pub(super) fn keeping_text(self) -> Self {
        Self { keeps_text: true, ..self }
    }

    /// Hands each document of `text` to `found`, up to the first error.
    pub(super) fn read(&mut self, text: &str, lines_before: u64, mut found: impl FnMut(Document)) -> Result<(), Error> {
        let options = granit_parser::options! { emit_comments: false };
        let mut events = Events {
            parser: Parser::new_from_str_with_options(text, options),
            file: self,
            lines_before,
            anchors: HashMap::new(),
            repeated_keys: Vec::new(),
            deepest: 0,
        };
        loop {
            match events.next()? {
                (Event::StreamEnd { .. }, _) => return Ok(()),
                (Event::DocumentStart { .. }, _) => {
                    let first = events.next()?;
                    let root = events.node(first, 0)?;
                    found(Document { root, repeated_keys: std::mem::take(&mut events.repeated_keys) });
                }
                _ => {}
            }
        }
    }
}

struct Events<'a> {
    parser: Parser<'a, StrInput<'a>>,
    file: &'a mut Reader,
    lines_before: u64,
    anchors: HashMap<usize, Anchored>,
    repeated_keys: Vec<(u64, String)>,
    /// The deepest level within the node that is being read.
    deepest: usize,
}

struct Anchored {
    content: Content,
    size: Size,
    levels: usize,
}

impl<'a> Events<'a> {
    /// The next event, with its line.
    fn next(&mut self) -> Result<(Event<'a>, u64), Error> {
        match self.parser.next() {
            Some(Ok((event, span))) => Ok((event, self.lines_before + span.start.line() as u64)),
            Some(Err(error)) => {
                let line = self.lines_before + error.marker().line() as u64;
                Err(match error.kind() {
                    ErrorKind::RecursionLimitExceeded => limits::too_deep(line),
                    _ => Error::malformed(line, error.info()),
                })
            }
            None => Err(Error::malformed(self.lines_before + 1, "the document ends too early")),
        }
    }

    /// The node that begins with `event`, inside `depth` lists and mappings.
    fn node(&mut self, (event, line): (Event<'a>, u64), depth: usize) -> Result<Node, Error> {
        let (size_before, deepest_before) = (self.file.size, std::mem::replace(&mut self.deepest, depth));
        let (content, anchor) = match event {
            Event::Scalar { value, style, anchor_id, tag, .. } => {
                let value = self.scalar(&value, &style, tag.as_deref(), line)?.into_value();
                (Content::Scalar(value.map_err(|reason| Error::malformed(line, reason))?.into()), anchor_id)
            }
            Event::SequenceStart { anchor_id, .. } => (self.list(depth + 1, line)?, anchor_id),
            Event::MappingStart { anchor_id, .. } => (self.mapping(depth + 1, line)?, anchor_id),
            Event::Alias { anchor_id, .. } => {
                let Some(Anchored { content, size, levels }) = self.anchors.get(&anchor_id) else {
                    return Err(Error::malformed(line, "an alias is inside its own anchor"));
                };
                let content = content.clone();
                self.count(*size, depth + levels, line)?;
                (content, 0)
            }
            _ => return Err(Error::malformed(line, "a value is missing")),
        };
        if anchor != 0 {
            let (size, levels) = (self.file.size.since(size_before), self.deepest - depth);
            self.anchors.insert(anchor, Anchored { content: content.clone(), size, levels });
        }
        self.deepest = self.deepest.max(deepest_before);
        Ok(Node { line, content })
    }

    fn count(&mut self, size: Size, depth: usize, line: u64) -> Result<(), Error> {
        self.deepest = self.deepest.max(depth);
        if depth > limits::DEPTH { Err(limits::too_deep(line)) } else { self.file.size.add(size, line) }
    }

    fn scalar(&mut self, text: &str, style: &ScalarStyle, tag: Option<&Tag>, line: u64) -> Result<Scalar, Error> {
        self.file.size.add(Size { nodes: 1, text_bytes: text.len() as u64 }, line)?;
        match (tag, style) {
            (Some(tag), _) if self.file.keeps_text && !SCALAR_TAGS.contains(&&*standard_name(tag)) => {
                Err(Error::malformed(line, "YAML reads a value that begins with `!` as a tag: put it in quotes"))
            }
            (Some(tag), _) => {
                Scalar::tagged(text, &standard_name(tag)).map_err(|reason| Error::malformed(line, reason))
            }
            (None, ScalarStyle::Plain { .. }) => Ok(match Scalar::plain(text) {
                scalar if !self.file.keeps_text || matches!(scalar, Scalar::Null) => scalar,
                _ => Scalar::Text(text.to_owned()),
            }),
            (None, _) => Ok(Scalar::Text(text.to_owned())),
        }
    }

    fn list(&mut self, depth: usize, line: u64) -> Result<Content, Error> {
        self.count(Size { nodes: 1, text_bytes: 0 }, depth, line)?;
        let mut items = Vec::new();
        loop {
            match self.next()? {
                (Event::SequenceEnd { .. }, _) => return Ok(Content::List(items.into())),
                first => items.push(self.node(first, depth)?),
            }
        }
    }

    fn mapping(&mut self, depth: usize, line: u64) -> Result<Content, Error> {
        self.count(Size { nodes: 1, text_bytes: 0 }, depth, line)?;
        let (mut fields, mut merged_keys) = (BTreeMap::<Arc<str>, Node>::new(), HashSet::new());
        loop {
            let (event, line) = self.next()?;
            if matches!(event, Event::MappingEnd { .. }) {
                return Ok(Content::Mapping(fields.into_iter().collect()));
            }
            let key = self.key(event, depth, line)?;
            let first = self.next()?;
            let value = Node { line, ..self.node(first, depth)? };
            if let Some(key) = key {
                let was_merged = !merged_keys.is_empty() && merged_keys.remove(&key);
                if fields.insert(key.clone(), value).is_some() && !was_merged {
                    self.repeated_keys.push((line, key.to_string()));
                }
                continue;
            }
            for (key, value) in fields_to_merge(&value)? {
                if self.file.merge == Merge::LaterWins || !fields.contains_key(&key) {
                    merged_keys.insert(key.clone());
                    fields.insert(key, value);
                }
            }
        }
    }

    /// A mapping's key, or `None` for the merge key `<<`.
    fn key(&mut self, event: Event<'a>, depth: usize, line: u64) -> Result<Option<Arc<str>>, Error> {
        let key = match event {
            Event::Scalar { value, style, tag, .. } if is_merge_key(&value, &style, tag.as_deref()) => return Ok(None),
            Event::Scalar { value, style, tag, anchor_id: 0, .. } => {
                self.scalar(&value, &style, tag.as_deref(), line)?.into_key()
            }
            event => match self.node((event, line), depth)?.content {
                Content::Scalar(value) => Ok(value.as_str().map_or_else(|| value.to_string(), str::to_owned)),
                _ => Err("a key is a list or a mapping: quote a value that begins with `{{`".into()),
            },
        };
        key.map(|key| Some(key.into())).map_err(|reason| Error::malformed(line, reason))
    }
}

/// `int` for `!!int`, and nothing for a tag that is not YAML's own.
fn standard_name(tag: &Tag) -> std::borrow::Cow<'_, str> {
    tag.suffix_in_namespace("tag:yaml.org,2002:").unwrap_or_default()
}

fn is_merge_key(text: &str, style: &ScalarStyle, tag: Option<&Tag>) -> bool {
    text == "<<" && tag.map_or(matches!(style, ScalarStyle::Plain { .. }), |tag| standard_name(tag) == "merge")
}

/// The fields that the value of `<<` gives. In a list of mappings, the first that has a key wins.
fn fields_to_merge(value: &Node) -> Result<BTreeMap<Arc<str>, Node>, Error> {
    let sources = match &value.content {
        Content::List(items) => items,
        _ => std::slice::from_ref(value),
    };
    let mut merged = BTreeMap::new();
    for source in sources.iter().rev() {
        match &source.content {
            Content::Mapping(fields) => merged.extend(fields.iter().cloned()),
            Content::List(_) => merged.extend(fields_to_merge(source)?),
            Content::Scalar(empty) if empty.is_null() => {}
            Content::Scalar(_) => return Err(Error::malformed(value.line, "`<<` takes a mapping, or a list of them")),
        }
    }
    Ok(merged)
}
