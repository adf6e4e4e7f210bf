//! Values as the text protocol sends them.

use std::borrow::Cow;

use leine_policy::config::Dialect;

use sqlx::mysql::{MySqlRow, MySqlTypeInfo};
use sqlx::{Column, Row as _, Type, TypeInfo};

use crate::rows::CellKind;

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub enum Class {
    Integer,
    Float,
    Decimal,
    Bit,
    /// A number with `ZEROFILL`, which JSON could not show.
    Padded,
    Binary,
    Text,
}

impl Class {
    fn of(info: &MySqlTypeInfo) -> Self {
        // A binary collation sets the same flag as binary data does, so the name cannot tell.
        let is_text = <str as Type<sqlx::MySql>>::compatible(info);
        // The driver shows a column's flags in no other way.
        let has_flag = |flag| format!("{info:?}").contains(flag);
        match info.name().trim_end_matches(" UNSIGNED") {
            "YEAR" => Self::Integer,
            // MariaDB sends the result of an expression on bits as digits.
            "BIT" if has_flag("BINARY") => Self::Integer,
            _ if !is_text && has_flag("ZEROFILL") && info.name() != "TIMESTAMP" => Self::Padded,
            "BOOLEAN" | "TINYINT" | "SMALLINT" | "MEDIUMINT" | "INT" | "BIGINT" => Self::Integer,
            "FLOAT" | "DOUBLE" => Self::Float,
            "DECIMAL" => Self::Decimal,
            "BIT" => Self::Bit,
            "DATE" | "TIME" | "DATETIME" | "TIMESTAMP" | "JSON" | "SET" => Self::Text,
            _ if is_text => Self::Text,
            _ => Self::Binary,
        }
    }

    pub fn of_columns(row: &MySqlRow) -> Vec<Self> {
        row.columns().iter().map(|column| Self::of(column.type_info())).collect()
    }

    /// A value's kind and text in an answer.
    pub fn show(self, bytes: Option<&[u8]>) -> (CellKind, Cow<'_, str>) {
        let Some(mut bytes) = bytes else { return (CellKind::Null, "".into()) };
        let kind = match self {
            Self::Integer => CellKind::Integer,
            Self::Float => CellKind::Float,
            Self::Decimal | Self::Padded | Self::Text => {
                return (CellKind::Text, String::from_utf8_lossy(bytes));
            }
            Self::Binary => return (CellKind::Binary, format!("\\x{}", hex::encode(bytes)).into()),
            Self::Bit => {
                let number = bytes.iter().fold(0_u64, |sum, byte| sum << 8 | u64::from(*byte));
                return (CellKind::Integer, number.to_string().into());
            }
        };
        // The year 0 comes as `0000`.
        while let [b'0', b'0'..=b'9', ..] = bytes {
            bytes = &bytes[1..];
        }
        (kind, String::from_utf8_lossy(bytes))
    }
}

pub fn bytes(row: &MySqlRow, at: usize) -> Option<&[u8]> {
    row.try_get_unchecked(at).ok().flatten()
}

/// A value that the host keeps for its own use.
#[derive(Clone, PartialEq, Eq, Hash)]
pub struct Datum {
    class: Class,
    bytes: Option<Vec<u8>>,
}

pub type Row = Vec<Datum>;

pub fn keep(row: &MySqlRow, classes: &[Class]) -> Row {
    let datum = |(at, class): (_, &Class)| Datum {
        class: *class,
        bytes: bytes(row, at).map(<[u8]>::to_vec),
    };
    classes.iter().enumerate().map(datum).collect()
}

impl Datum {
    pub const NULL: Self = Self { class: Class::Text, bytes: None };

    pub fn of_text(text: &str) -> Self {
        Self { class: Class::Text, bytes: Some(text.into()) }
    }

    /// Empty for NULL.
    pub fn text(&self) -> String {
        String::from_utf8_lossy(self.bytes.as_deref().unwrap_or_default()).into_owned()
    }

    pub fn is_null(&self) -> bool {
        self.bytes.is_none()
    }

    /// None for NULL and for the empty text.
    pub fn filled(&self) -> Option<String> {
        Some(self.text()).filter(|text| !text.is_empty())
    }

    pub fn number<N: std::str::FromStr>(&self) -> Option<N> {
        self.text().parse().ok()
    }

    pub fn to_sql(&self) -> String {
        match self.class.show(self.bytes.as_deref()) {
            (CellKind::Null, _) => "NULL".into(),
            (CellKind::Binary, text) => format!("x'{}'", &text[2..]),
            (_, text) if self.class == Class::Text => literal(&text),
            (_, number) => number.into_owned(),
        }
    }
}

pub fn literal(text: &str) -> String {
    leine_policy::sql::literal(text, Dialect::MySql)
}

pub fn quote(name: &str) -> String {
    leine_policy::sql::quote(name, Dialect::MySql)
}

pub fn qualified(schema: &str, name: &str) -> String {
    format!("{}.{}", quote(schema), quote(name))
}

pub fn list(items: impl IntoIterator<Item = String>) -> String {
    items.into_iter().collect::<Vec<_>>().join(", ")
}
