//! Reduces a template to the YAML that it yields whatever its values are. No template is ever run.
//!
//! An expression within a line becomes a variable. A line that is all expression, and a condition or a loop within an
//! object, become a gap. A condition or a loop around whole objects is left out, and the objects stay. Every line
//! keeps its number.

use std::borrow::Cow;
use std::ops::Range;
use std::sync::LazyLock;

use regex::{Captures, Regex};

/// The characters that replace the braces of `${NAME}` while parsing. Inside `{...}` and `[...]`, braces are syntax.
const BRACES: [char; 2] = ['\u{27e8}', '\u{27e9}'];
/// The variables of envsubst, Flux and OpenShift's Templates.
const BRACED: &str = r"\$\{\{[^{}\n]*\}\}|\$\{[^{}\n]*\}";

fn pattern(text: &str) -> Regex {
    Regex::new(text).expect("the pattern is valid")
}

/// Spells each `${NAME}` so that it is plain text to the parser.
pub(super) fn hide_braces(text: &str) -> Cow<'_, str> {
    static VARIABLE: LazyLock<Regex> = LazyLock::new(|| pattern(BRACED));
    VARIABLE.replace_all(text, |found: &Captures| variable(&found[0]))
}

/// Undoes [`hide_braces`] in a text that has been parsed.
pub(super) fn show_braces(text: &str) -> String {
    text.replace(BRACES[0], "{").replace(BRACES[1], "}")
}

fn variable(tag: &str) -> String {
    let name: String = tag.chars().filter(|letter| letter.is_alphanumeric() || "_.-".contains(*letter)).collect();
    format!("${}{}{}", BRACES[0], name.trim_matches(['-', '.']), BRACES[1])
}

/// Whether a file is a ytt template. ytt's code is in comments, so such a file parses as misleading YAML.
pub(super) fn is_for_ytt(text: &str) -> bool {
    static CODE: LazyLock<Regex> = LazyLock::new(|| pattern(r"(?m)^ *#@ (load\(|if |for |def )|[:-] +#@ "));
    CODE.is_match(text)
}

/// The part of a template's output that does not depend on its values.
pub(super) struct Outline {
    pub(super) text: String,
    /// The lines, from 1 and in order, at which the template may yield more.
    pub(super) gaps: Vec<u64>,
    /// For each line, whether a syntax error there may come from the template, and not from its author.
    doubtful: Vec<bool>,
}

impl Outline {
    /// Reads the tags of Go, Helm, Jinja, ERB, Mustache and Terraform, and variables. Without any, there is no outline.
    pub(super) fn of(text: &str) -> Option<Self> {
        let mut lines = lines_of(text)?;
        let is_balanced = drop_blocks_within_objects(&mut lines);
        if !is_balanced {
            return Some(Self { text: String::new(), gaps: Vec::new(), doubtful: Vec::new() });
        }
        let gaps = (1..).zip(&lines).filter(|(_, line)| line.is_gap).map(|(number, _)| number).collect();
        let text = lines.iter().map(|line| line.text.as_str()).collect::<Vec<_>>().join("\n");
        Some(Self { text, gaps, doubtful: doubtful_lines(&lines) })
    }

    /// Whether the template may yield sound YAML, though its outline has an error on this line.
    pub(super) fn may_explain_error_at(&self, line: u64) -> bool {
        self.doubtful.get((line as usize).saturating_sub(1)).or(self.doubtful.last()).is_none_or(|is_so| *is_so)
    }
}

#[derive(Clone, Copy, PartialEq)]
enum Tag {
    /// Yields one value.
    Variable,
    /// Yields any text.
    Expression,
    /// Yields nothing, as a comment or an assignment does.
    Silent,
    Open,
    Else,
    Close,
}

impl Tag {
    fn of(tag: &str) -> Self {
        static ASSIGNMENT: LazyLock<Regex> = LazyLock::new(|| pattern(r"^\$[\w, $]*:?= "));
        if !["{{", "{%", "{#", "<%", "%{"].iter().any(|start| tag.starts_with(start)) {
            return Self::Variable;
        }
        let code = tag[2..tag.len() - 1].trim_end_matches(['}', '%', '-', '~', ' ']);
        let code = code.trim_start_matches(['-', '+', '~']).trim_start();
        let word = code.split(|letter: char| !letter.is_alphanumeric() && letter != '_').next().unwrap_or_default();
        match (&tag[..2], word) {
            ("{#", _) | ("{%", "raw" | "endraw" | "import" | "from" | "do") => Self::Silent,
            ("{%", "set") if code.contains('=') => Self::Silent,
            ("{%", "set" | "macro" | "call" | "filter") | ("{%" | "%{", "for") => Self::Open,
            ("{%" | "%{", _) if word.starts_with("end") => Self::Close,
            ("{{", _) if code.starts_with("/*") || ASSIGNMENT.is_match(code) => Self::Silent,
            ("{{", _) if code.starts_with(['#', '^']) => Self::Open,
            ("{{", _) if code.starts_with('/') => Self::Close,
            ("<%", _) if code.ends_with(" do") || code.ends_with('|') => Self::Open,
            (_, "if" | "range" | "with" | "define" | "block" | "unless")
                if code[word.len()..].starts_with([' ', '(']) =>
            {
                Self::Open
            }
            (_, "else" | "elif" | "elsif") => Self::Else,
            (_, "end") if code == word => Self::Close,
            _ => Self::Expression,
        }
    }
}

#[derive(Default)]
struct Line {
    text: String,
    /// The tags that belong to a block of several lines.
    blocks: Vec<Tag>,
    /// Where the text was cut for each block that has opened on this line, and is still open.
    opened_at: Vec<usize>,
    has_expression: bool,
    is_gap: bool,
}

impl Line {
    fn add(&mut self, tag: &str) {
        match Tag::of(tag) {
            Tag::Silent => {}
            kind @ (Tag::Variable | Tag::Expression) => {
                // At the start of a line, a variable may stand for indentation or for a comment's `#`.
                self.has_expression |= kind == Tag::Expression || self.text.trim().is_empty();
                self.text += &variable(tag);
            }
            Tag::Open => {
                self.opened_at.push(self.text.len());
                self.blocks.push(Tag::Open);
            }
            Tag::Else if !self.opened_at.is_empty() => {}
            Tag::Else => self.blocks.push(Tag::Else),
            Tag::Close => match self.opened_at.pop() {
                Some(start) => {
                    let body = self.text.split_off(start);
                    self.text += &variable(&body);
                    self.blocks.pop();
                    self.has_expression = true;
                }
                None => self.blocks.push(Tag::Close),
            },
        }
    }

    fn make_gap(&mut self) {
        self.text.clear();
        self.is_gap = true;
    }

    fn is_separator(&self) -> bool {
        self.text.starts_with("---")
    }
}

/// The lines with their tags replaced, if there is any tag.
fn lines_of(text: &str) -> Option<Vec<Line>> {
    static TAG: LazyLock<Regex> = LazyLock::new(|| {
        let go = r#"\{\{-? */\*.*?\*/ *-?\}\}|\{\{(?:"(?:[^"\\\n]|\\.)*"|`[^`]*`|.)*?\}\}"#;
        let others = r"\{%.*?%\}|\{#.*?#\}|<%.*?%>|%\{[~ ]*(?:if|else|for|end)[^}\n]*\}";
        pattern(&format!(r"(?s){BRACED}|{go}|{others}|\$\([^()\n]*\)|@@?[A-Za-z_]+@@?|%%?[A-Z_]+%%?"))
    });
    static STANDS_FOR_LINES: LazyLock<Regex> = LazyLock::new(|| {
        pattern(r"^\s*(?:(?:\$\u{27e8}[^\u{27e9}]*\u{27e9}|\$\w+|<[^<>]+>|__\w+__|[A-Z]+_[A-Z_]+)\s*)+(?:#.*)?$")
    });
    let (mut lines, mut line, mut lines_within_tags) = (Vec::new(), Line::default(), 0);
    let (mut start, mut has_tags) = (0, false);
    for tag in TAG.find_iter(text).map(Some).chain([None]) {
        let mut pieces = text[start..tag.map_or(text.len(), |tag| tag.start())].split('\n');
        line.text += pieces.next().unwrap_or_default();
        for piece in pieces {
            lines.push(std::mem::replace(&mut line, Line { text: piece.to_owned(), ..Line::default() }));
            lines.extend(std::iter::repeat_with(Line::default).take(std::mem::take(&mut lines_within_tags)));
        }
        if let Some(tag) = tag {
            line.add(tag.as_str());
            lines_within_tags += tag.as_str().matches('\n').count();
            (start, has_tags) = (tag.end(), true);
        }
    }
    lines.push(line);
    for line in &mut lines {
        let is_cut_by_block = !line.blocks.is_empty() && !line.text.trim().is_empty() && !line.is_separator();
        if is_cut_by_block || STANDS_FOR_LINES.is_match(&line.text) {
            line.make_gap();
            has_tags = true;
        }
    }
    has_tags.then_some(lines)
}

/// Turns each branch that does not hold a whole object into a gap. Returns whether every block opens and closes.
fn drop_blocks_within_objects(lines: &mut [Line]) -> bool {
    const HEAD: [&str; 3] = ["apiVersion:", "kind:", "metadata:"];
    let (mut starts, mut dropped) = (Vec::new(), Vec::<Range<usize>>::new());
    let mut last_seen = [None; HEAD.len()];
    for (number, line) in lines.iter_mut().enumerate() {
        for tag in &line.blocks {
            if *tag != Tag::Open {
                let Some(start) = starts.pop() else { return false };
                if last_seen.iter().any(|seen| *seen < Some(start)) {
                    dropped.truncate(dropped.partition_point(|inner| inner.start < start));
                    dropped.push(start..number + 1);
                } else if *tag == Tag::Else {
                    line.text = "---".into();
                }
            }
            if *tag != Tag::Close {
                starts.push(number);
            }
        }
        if let Some(key) = HEAD.iter().position(|key| line.text.starts_with(key)) {
            last_seen[key] = Some(number);
        }
    }
    for number in dropped.into_iter().flatten() {
        if !lines[number].is_separator() {
            lines[number].make_gap();
        }
    }
    starts.is_empty()
}

/// For each line, whether the template may cause a syntax error there. That holds for every line of a document with a
/// gap, and elsewhere for the line of an expression and the next line that has text.
fn doubtful_lines(lines: &[Line]) -> Vec<bool> {
    let mut doubtful = Vec::with_capacity(lines.len());
    let (mut follows_expression, mut follows_gap) = (false, false);
    for document in lines.chunk_by(|_, next| !next.is_separator()) {
        let has_gap = document.iter().any(|line| line.is_gap);
        for line in document {
            // An error at the end of a document is given the line of the next separator.
            doubtful.push(has_gap || (follows_gap && line.is_separator()) || follows_expression || line.has_expression);
            if line.text.trim_start().starts_with(|first| first != '#') {
                follows_expression = line.has_expression;
            }
        }
        follows_gap = has_gap;
    }
    doubtful
}
