//! What a scalar means to kubectl, which reads YAML 1.1 with go-yaml and then converts it to JSON.
//!
//! No option of serde-saphyr gives these rules: `0400` is octal while `089` is 89, and `123e4567` is text.

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use serde_json::Value;

pub(super) enum Scalar {
    Null,
    Bool(bool),
    Integer(i128),
    Float(f64),
    Text(String),
}

impl Scalar {
    /// The meaning of a scalar that has neither quotes nor a tag.
    pub(super) fn plain(text: &str) -> Self {
        match text {
            "" | "~" | "null" | "Null" | "NULL" => Self::Null,
            "y" | "Y" | "yes" | "Yes" | "YES" | "on" | "On" | "ON" | "true" | "True" | "TRUE" => Self::Bool(true),
            "n" | "N" | "no" | "No" | "NO" | "off" | "Off" | "OFF" | "false" | "False" | "FALSE" => Self::Bool(false),
            ".inf" | ".Inf" | ".INF" | "+.inf" | "+.Inf" | "+.INF" => Self::Float(f64::INFINITY),
            "-.inf" | "-.Inf" | "-.INF" => Self::Float(f64::NEG_INFINITY),
            ".nan" | ".NaN" | ".NAN" => Self::Float(f64::NAN),
            _ => number(text).unwrap_or_else(|| Self::Text(text.to_owned())),
        }
    }

    /// The meaning of a scalar with a tag such as `!!int`, given without its `!!`. An unknown tag makes it text.
    pub(super) fn tagged(text: &str, tag: &str) -> Result<Self, String> {
        match (tag, Self::plain(text)) {
            ("null", scalar @ Self::Null)
            | ("bool", scalar @ Self::Bool(_))
            | ("int", scalar @ Self::Integer(_))
            | ("float", scalar @ (Self::Integer(_) | Self::Float(_))) => Ok(scalar),
            ("null" | "bool" | "int" | "float", _) => Err(format!("the value is not a !!{tag}: remove the tag")),
            ("binary", _) => match STANDARD.decode(text.replace(['\r', '\n'], "")) {
                Ok(bytes) => Ok(Self::Text(String::from_utf8_lossy(&bytes).into_owned())),
                Err(_) => Err("the value is not base64: remove the tag !!binary".into()),
            },
            _ => Ok(Self::Text(text.to_owned())),
        }
    }

    pub(super) fn into_value(self) -> Result<Value, String> {
        Ok(match self {
            Self::Null => Value::Null,
            Self::Bool(value) => value.into(),
            Self::Integer(value) => serde_json::Number::from_i128(value).into(),
            Self::Float(value) if !value.is_finite() => return Err("JSON has no .inf or .nan: quote the value".into()),
            // Go writes 2.0 as 2, which the API server then accepts for an integer.
            Self::Float(value) if value.fract() == 0.0 && value.abs() < i64::MAX as f64 => (value as i64).into(),
            Self::Float(value) => value.into(),
            Self::Text(text) => text.into(),
        })
    }

    /// A key is resolved like a value and then written as text, so the key `on` becomes `true`.
    pub(super) fn into_key(self) -> Result<String, String> {
        Ok(match self {
            Self::Null => return Err("a key is empty or null: quote it".into()),
            Self::Bool(value) => value.to_string(),
            Self::Integer(value) => value.to_string(),
            Self::Float(value) => float_key(value as f32),
            Self::Text(text) => text,
        })
    }
}

fn number(text: &str) -> Option<Scalar> {
    if !text.starts_with(|first: char| first.is_ascii_digit() || "+-.".contains(first)) || text.starts_with("._") {
        return None;
    }
    let text = text.replace('_', "");
    // Rust also parses `+inf` and `-nan`, which are text here, as is a number that overflows.
    let float = || text.parse().ok().filter(|value: &f64| value.is_finite());
    integer(&text).map(Scalar::Integer).or_else(|| float().map(Scalar::Float))
}

fn integer(text: &str) -> Option<i128> {
    let unsigned = text.strip_prefix(['+', '-']).unwrap_or(text);
    let (radix, digits) = match unsigned.as_bytes() {
        [b'0', b'x' | b'X', ..] => (16, &unsigned[2..]),
        [b'0', b'o' | b'O', ..] => (8, &unsigned[2..]),
        [b'0', b'b' | b'B', ..] => (2, &unsigned[2..]),
        [b'0', ..] => (8, unsigned),
        _ => (10, unsigned),
    };
    // go-yaml allows a second place for the sign, after `0b` only.
    if digits.starts_with(['+', '-']) && !text.starts_with("0b") {
        return None;
    }
    let magnitude = i128::from_str_radix(digits, radix).ok()?;
    let value = if text.starts_with('-') { -magnitude } else { magnitude };
    (i128::from(i64::MIN)..=i128::from(u64::MAX)).contains(&value).then_some(value)
}

/// A float as Go's `%g` writes it with 32 bits.
fn float_key(value: f32) -> String {
    let scientific = format!("{value:e}");
    match scientific.split_once('e').and_then(|(digits, exponent)| Some((digits, exponent.parse::<i32>().ok()?))) {
        Some((_, -4..6)) => value.to_string(),
        Some((digits, exponent)) => format!("{digits}e{exponent:+03}"),
        None if value.is_nan() => ".nan".into(),
        None if value > 0.0 => ".inf".into(),
        None => "-.inf".into(),
    }
}
