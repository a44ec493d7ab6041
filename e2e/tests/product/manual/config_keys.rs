//! Generates the tables of `docs/config-keys.md` from the config's JSON Schema.

use serde_json::Value;

const FIRST_HEADING: &str = "## Top level\n";

/// A type of mapping with fixed keys, and each path at which config takes one.
struct Section<'a> {
    schema: &'a Value,
    paths: Vec<String>,
}

struct Reference<'a> {
    root: &'a Value,
    sections: Vec<Section<'a>>,
}

impl<'a> Reference<'a> {
    /// Says what can be written at `path`. A mapping with fixed keys gets a section, and is described by a link to it.
    fn describe_value(&mut self, schema: &'a Value, path: &str) -> String {
        if let Some(pointer) = schema["$ref"].as_str() {
            return match pointer.trim_start_matches("#/$defs/") {
                "Size" => "size".into(),
                "Span" => "duration".into(),
                "Name" => "name".into(),
                name => self.describe_value(&self.root["$defs"][name], path),
            };
        }
        if let Some(choices) = ["anyOf", "oneOf"].iter().find_map(|key| schema[key].as_array()) {
            let choices = choices.iter().filter(|choice| choice["type"] != "null");
            return choices.map(|choice| self.describe_value(choice, path)).collect::<Vec<_>>().join(", ");
        }
        if let Some(words) = schema["enum"].as_array() {
            return words.iter().map(code).collect::<Vec<_>>().join(", ");
        }
        if let Some(word) = schema.get("const") {
            return code(word);
        }
        // The type of an optional key is a list that ends with "null".
        match schema["type"].as_str().or(schema["type"][0].as_str()) {
            Some("object") if schema.get("properties").is_some() => self.link_to_section(schema, path),
            Some("object") => {
                format!("map of {}", self.describe_value(&schema["additionalProperties"], &format!("{path}.NAME")))
            }
            Some("array") => format!("list of {}", self.describe_value(&schema["items"], &format!("{path}[]"))),
            Some("string") if schema["format"] == "ipv4" => "IPv4 address".into(),
            Some("string") => "text".into(),
            Some(other) => other.into(),
            None => "anything".into(),
        }
    }

    fn link_to_section(&mut self, schema: &'a Value, path: &str) -> String {
        let index = self.sections.iter().position(|section| section.schema == schema).unwrap_or_else(|| {
            self.sections.push(Section { schema, paths: Vec::new() });
            self.sections.len() - 1
        });
        let paths = &mut self.sections[index].paths;
        paths.push(path.into());
        format!("[keys](#{})", paths[0].to_lowercase().replace(['.', '[', ']'], ""))
    }

    fn table(&mut self, schema: &'a Value, prefix: &str) -> String {
        let mut table = String::from("| Key | Value | Default | Meaning |\n| --- | --- | --- | --- |\n");
        for (key, field) in schema["properties"].as_object().unwrap() {
            let value = self.describe_value(field, &format!("{prefix}{key}"));
            let default = match &field["default"] {
                _ if schema["required"].as_array().is_some_and(|keys| keys.contains(&key.as_str().into())) => {
                    "required".into()
                }
                Value::Null | Value::Array(_) | Value::Object(_) => String::new(),
                default if default == "" => String::new(),
                default => code(default),
            };
            let meaning = field["description"].as_str().unwrap_or_else(|| panic!("{prefix}{key} has no doc comment"));
            table += &format!("| `{key}` | {value} | {default} | {} |\n", meaning.replace('\n', " "));
        }
        table
    }
}

fn code(value: &Value) -> String {
    format!("`{}`", value.to_string().trim_matches('"'))
}

fn tables(root: &Value) -> String {
    let mut reference = Reference { root, sections: Vec::new() };
    let top_level = reference.table(root, "");
    // Each table can add sections, so the list grows while it is read.
    let mut tables = Vec::new();
    while let Some(section) = reference.sections.get(tables.len()) {
        let (schema, prefix) = (section.schema, format!("{}.", section.paths[0]));
        tables.push(reference.table(schema, &prefix));
    }
    let mut sections: Vec<_> = reference.sections.iter().map(|section| &section.paths).zip(tables).collect();
    sections.sort();
    let mut text = format!("{FIRST_HEADING}\n{top_level}");
    for (paths, table) in sections {
        text += &format!("\n## `{}`\n\n", paths[0]);
        if paths.len() > 1 {
            text += &format!("These are also the keys of `{}`.\n\n", paths[1..].join("`, `"));
        }
        text += &table;
    }
    text
}

#[test]
fn the_config_reference_is_generated() {
    // Another test holds `reports/config.schema.json` to this schema, so one update rewrites both files.
    let schemas = bootproof::harness::report::schemas();
    let (_, schema) = schemas.iter().find(|(name, _)| *name == "config.schema.json").unwrap();
    let path = concat!(env!("CARGO_MANIFEST_DIR"), "/../docs/config-keys.md");
    let page = std::fs::read_to_string(path).unwrap();
    let introduction = page.split(FIRST_HEADING).next().unwrap();
    crate::support::assert_is_current(path, &format!("{introduction}{}", tables(schema)));
}
