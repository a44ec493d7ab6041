//! Values that are checked as they are read, so that an error has its line.

use std::fmt;
use std::marker::PhantomData;
use std::path::PathBuf;
use std::time::Duration;

use serde::{Deserialize, Deserializer, Serialize, de};

use crate::api::quantity;

/// A name that fits a Kubernetes object, a label value and a hostname, with room for bootproof's suffixes.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Deserialize, Serialize, schemars::JsonSchema)]
#[serde(try_from = "String")]
pub struct Name(String);

impl Name {
    const LONGEST: usize = 40;

    pub(crate) fn known(name: &str) -> Self {
        Self(name.to_owned())
    }
}

impl TryFrom<String> for Name {
    type Error = String;

    fn try_from(text: String) -> Result<Self, String> {
        let is_valid = text.len() <= Self::LONGEST
            && text.starts_with(|first: char| first.is_ascii_lowercase())
            && !text.ends_with('-')
            && text.chars().all(|letter| matches!(letter, 'a'..='z' | '0'..='9' | '-'));
        if is_valid {
            return Ok(Self(text));
        }
        Err(format!(
            "{text:?} is not a valid name: use up to {} lower-case letters, digits and dashes, and begin with a letter",
            Self::LONGEST
        ))
    }
}

impl std::ops::Deref for Name {
    type Target = str;

    fn deref(&self) -> &str {
        &self.0
    }
}

impl fmt::Display for Name {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        out.write_str(self)
    }
}

/// A unicast MAC. It prints in lower case with colons, however it was written.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize, Serialize, schemars::JsonSchema)]
#[serde(try_from = "String", into = "String")]
pub struct Mac(pub [u8; 6]);

impl TryFrom<String> for Mac {
    type Error = String;

    fn try_from(text: String) -> Result<Self, String> {
        let octet =
            |pair: &str| u8::from_str_radix(pair, 16).ok().filter(|_| pair.len() == 2 && !pair.starts_with('+'));
        let octets: Option<Vec<u8>> = text.split([':', '-']).map(octet).collect();
        match octets.and_then(|octets| <[u8; 6]>::try_from(octets).ok()) {
            Some(octets) if octets[0] & 1 == 0 => Ok(Self(octets)),
            Some(_) => Err(format!("{text:?} is a multicast MAC: make its first number even, as in 52:54:00:aa:bb:01")),
            None => Err(format!("{text:?} is not a MAC: write six pairs of hex digits, as in 52:54:00:aa:bb:01")),
        }
    }
}

impl From<Mac> for String {
    fn from(mac: Mac) -> Self {
        mac.to_string()
    }
}

impl fmt::Display for Mac {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        out.write_str(&self.0.map(|octet| format!("{octet:02x}")).join(":"))
    }
}

/// A size of at least 1 MiB, written as Kubernetes does.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Deserialize, Serialize, schemars::JsonSchema)]
#[serde(try_from = "String", into = "String")]
pub struct Size(u64);

impl Size {
    /// A size of `count` mebibytes.
    pub const fn mib(count: u64) -> Self {
        Self(count << 20)
    }

    /// The size in bytes.
    pub fn bytes(self) -> u64 {
        self.0
    }
}

impl TryFrom<String> for Size {
    type Error = String;

    fn try_from(text: String) -> Result<Self, String> {
        let size = quantity::bytes(&text).map(Self).filter(|size| *size >= Self::mib(1));
        size.ok_or_else(|| {
            format!("{text:?} is not a size of 1Mi or more: write a number and a unit, as in 512Mi, 16Gi or 100G")
        })
    }
}

impl From<Size> for String {
    fn from(Size(bytes): Size) -> Self {
        let unit = [(1 << 30, "Gi"), (1 << 20, "Mi")].into_iter().find(|(factor, _)| bytes % factor == 0);
        unit.map_or_else(|| bytes.to_string(), |(factor, unit)| format!("{}{unit}", bytes / factor))
    }
}

/// A duration such as `90s`, `15m` or `1h30m`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize, Serialize, schemars::JsonSchema)]
#[serde(try_from = "String", into = "String")]
pub struct Span(pub Duration);

impl TryFrom<String> for Span {
    type Error = String;

    fn try_from(text: String) -> Result<Self, String> {
        // The upper bound also catches `5M`, which reads as months.
        match humantime::parse_duration(&text) {
            Ok(duration) if !duration.is_zero() && duration <= Duration::from_hours(7 * 24) => Ok(Self(duration)),
            _ => Err(format!(
                "{text:?} is not a duration above zero and within a week: write it as in 90s, 15m or 1h30m"
            )),
        }
    }
}

impl From<Span> for String {
    fn from(span: Span) -> Self {
        humantime::format_duration(span.0).to_string()
    }
}

/// A URL or a local path.
#[derive(Clone, Debug, PartialEq, Eq, Deserialize, Serialize, schemars::JsonSchema)]
#[serde(from = "String", into = "String")]
pub enum Location {
    /// Fetched by whatever reads it.
    Url(String),
    /// Read from this machine.
    Path(PathBuf),
}

impl From<String> for Location {
    fn from(text: String) -> Self {
        if text.contains("://") { Self::Url(text) } else { Self::Path(text.into()) }
    }
}

impl From<Location> for String {
    fn from(location: Location) -> Self {
        location.to_string()
    }
}

impl fmt::Display for Location {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Url(url) => out.write_str(url),
            Self::Path(path) => path.display().fmt(out),
        }
    }
}

/// One entry, or a list of them.
#[derive(schemars::JsonSchema)]
#[serde(untagged)]
#[schemars(inline)]
#[allow(dead_code, reason = "it only gives the schema of what `one_or_many` reads")]
pub(super) enum OneOrMany<T> {
    One(T),
    Many(Vec<T>),
}

/// Reads a list, or a single map or text as a list of one.
pub(super) fn one_or_many<'de, D: Deserializer<'de>, T: Deserialize<'de>>(reader: D) -> Result<Vec<T>, D::Error> {
    struct Items<T>(PhantomData<T>);

    impl<'de, T: Deserialize<'de>> de::Visitor<'de> for Items<T> {
        type Value = Vec<T>;

        fn expecting(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
            out.write_str("one entry or a list")
        }

        fn visit_unit<E: de::Error>(self) -> Result<Vec<T>, E> {
            Ok(Vec::new())
        }

        fn visit_str<E: de::Error>(self, text: &str) -> Result<Vec<T>, E> {
            T::deserialize(de::value::StrDeserializer::new(text)).map(|item| vec![item])
        }

        fn visit_map<A: de::MapAccess<'de>>(self, map: A) -> Result<Vec<T>, A::Error> {
            T::deserialize(de::value::MapAccessDeserializer::new(map)).map(|item| vec![item])
        }

        fn visit_seq<A: de::SeqAccess<'de>>(self, list: A) -> Result<Vec<T>, A::Error> {
            Vec::deserialize(de::value::SeqAccessDeserializer::new(list))
        }
    }

    reader.deserialize_any(Items(PhantomData))
}
