//! The types of parameters: which values each admits, and their one spelling.

use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::{Object, plain, whole};

const MOST_ITEMS: usize = 200;
const MOST_SEGMENTS: usize = 32;
const LONGEST_NAME: u64 = 1024;
pub(super) const LONGEST_TEXT: u64 = 16_000;

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub(super) struct Parameter {
    #[serde(rename = "type")]
    pub kind: Kind,
    /// Only `settings` in guard.toml gives the value.
    pub setting: bool,
    pub default: Option<Value>,
    pub pattern: Option<String>,
    /// The largest integer, or the most characters in a text.
    pub max: Option<u64>,
    pub escape: Escaping,
    /// A segment that goes before each segment of a `path`.
    pub prefix: Option<String>,
    /// Completes "give …" in a refusal.
    pub hint: Option<String>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(super) enum Kind {
    #[default]
    Id,
    Text,
    Integer,
    Boolean,
    Phone,
    Email,
    /// Names joined by slashes.
    Path,
    /// A list of texts.
    List,
    /// Texts by name.
    Map,
    /// The byte at which a streamed reply starts.
    Offset,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(super) enum Escaping {
    #[default]
    None,
    /// `&`, `<` and `>` become entities.
    Entities,
    /// Punctuation gets a backslash.
    Markdown,
}

impl Escaping {
    pub fn apply(self, text: &str) -> String {
        match self {
            Self::None => text.to_owned(),
            Self::Entities => text.replace('&', "&amp;").replace('<', "&lt;").replace('>', "&gt;"),
            Self::Markdown => text
                .chars()
                .flat_map(|c| c.is_ascii_punctuation().then_some('\\').into_iter().chain([c]))
                .collect(),
        }
    }
}

impl Kind {
    pub fn holds_text(self) -> bool {
        matches!(self, Self::Text | Self::List | Self::Map)
    }

    /// Whether a value names one thing, so that it can be a recipient or listed in `only`.
    pub fn names_something(self) -> bool {
        matches!(self, Self::Id | Self::Integer | Self::Phone | Self::Email | Self::Path)
    }
}

impl Parameter {
    /// The one spelling of `value`, or none if it is not of this type.
    pub fn normalise(&self, value: &Value) -> Option<Value> {
        match (self.kind, value) {
            (Kind::List, Value::Array(items)) if items.len() <= MOST_ITEMS => {
                items.iter().map(|item| self.scalar(item)).collect()
            }
            (Kind::Map, Value::Object(entries)) if entries.len() <= MOST_ITEMS => {
                let entry = |(name, item): (&String, &Value)| {
                    is_name(name).then(|| Some((name.clone(), self.scalar(item)?)))?
                };
                let mut entries = entries.iter().map(entry).collect::<Option<Object>>()?;
                entries.sort_keys();
                Some(entries.into())
            }
            (Kind::List | Kind::Map, _) => None,
            _ => self.scalar(value),
        }
    }

    fn scalar(&self, value: &Value) -> Option<Value> {
        if value.is_array() || value.is_object() || value.is_null() {
            return None;
        }
        let given = plain(value);
        let trimmed = given.trim();
        let text = match self.kind {
            Kind::Integer | Kind::Offset => {
                let number = trimmed.parse::<u64>().ok();
                return number.filter(|n| *n <= self.max.unwrap_or(u64::MAX)).map(Value::from);
            }
            Kind::Boolean => return trimmed.parse::<bool>().ok().map(Value::from),
            Kind::Text | Kind::List | Kind::Map => {
                Some(given.replace("\r\n", "\n")).filter(|text| is_text(text))
            }
            Kind::Id => is_name(trimmed).then(|| trimmed.to_owned()),
            Kind::Phone => phone(trimmed),
            Kind::Email => email(trimmed),
            Kind::Path => path(trimmed),
        }?;
        let matches = |pattern: &String| whole(pattern).is_some_and(|it| it.is_match(&text));
        let fits =
            text.chars().count() as u64 <= self.longest() && self.pattern.iter().all(matches);
        fits.then(|| text.into())
    }

    pub fn longest(&self) -> u64 {
        self.max.unwrap_or(if self.kind.holds_text() { LONGEST_TEXT } else { LONGEST_NAME })
    }

    /// What a value has to be, to follow "give".
    pub fn expectation(&self) -> String {
        let text = format!("of up to {} characters, none of them a control code", self.longest());
        match (&self.hint, &self.pattern, self.kind) {
            (Some(hint), ..) => hint.clone(),
            (_, Some(pattern), _) => format!("a value that matches `{pattern}`"),
            (.., Kind::Id) => format!("a name {text}"),
            (.., Kind::Text) => format!("a text {text}"),
            (.., Kind::List) => format!("a list of up to {MOST_ITEMS} texts {text}"),
            (.., Kind::Map) => format!("an object of up to {MOST_ITEMS} texts {text}"),
            (.., Kind::Integer | Kind::Offset) => match self.max {
                Some(max) => format!("a whole number from 0 to {max}"),
                None => "a whole number".into(),
            },
            (.., Kind::Boolean) => "true or false".into(),
            (.., Kind::Phone) => {
                "a number with `+` and its country code, like +49 30 901820".into()
            }
            (.., Kind::Email) => "one address, like name@example.com".into(),
            (.., Kind::Path) => "names joined by `/`, none of them `.` or `..`".into(),
        }
    }
}

pub(super) fn is_text(text: &str) -> bool {
    text.chars().all(|c| !c.is_control() || matches!(c, '\n' | '\t'))
}

fn is_name(text: &str) -> bool {
    (1..=LONGEST_NAME as usize).contains(&text.len()) && !text.chars().any(char::is_control)
}

/// Drops what people put between digits. In `+49 (0)30`, the zero is not dialled.
pub(super) fn without_separators(number: &str) -> String {
    let separates = |c: char| {
        c.is_whitespace()
            || crate::text::is_hidden(c)
            || matches!(c, '-' | '.' | '/' | '(' | ')' | '\u{2010}'..='\u{2015}')
    };
    number.replace("(0)", "").replace(separates, "")
}

/// E.164. Without the plus, a service may put its own country code first and reach a stranger.
pub(super) fn phone(text: &str) -> Option<String> {
    let number = without_separators(text);
    let digits = number.strip_prefix('+')?;
    let valid = (7..=15).contains(&digits.len())
        && !digits.starts_with('0')
        && digits.bytes().all(|b| b.is_ascii_digit());
    valid.then_some(number)
}

fn email(text: &str) -> Option<String> {
    let is_part = |part: &str| {
        !part.is_empty() && part.chars().all(|c| c.is_alphanumeric() || ".-_+'=".contains(c))
    };
    let (name, domain) = text.split_once('@')?;
    (is_part(name) && is_part(domain)).then(|| text.to_lowercase())
}

fn path(text: &str) -> Option<String> {
    let text = text.trim_matches('/');
    let valid = text.split('/').count() <= MOST_SEGMENTS && text.split('/').all(is_segment);
    valid.then(|| text.to_owned())
}

/// Whether `text` stays one segment of a path, even behind a proxy that decodes it.
pub(super) fn is_segment(text: &str) -> bool {
    // Servlet containers drop `;…` from a segment, which turns `..;` into `..`.
    let stem = text.split(';').next().unwrap_or_default().trim();
    is_name(text) && !matches!(stem, "" | "." | "..") && !text.contains(['/', '\\'])
}
