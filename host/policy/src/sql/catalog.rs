//! What an engine says about the tables and functions that a statement can reach.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use serde::{Deserialize, Serialize};

use super::baseline::Baseline;
use super::lexer::fold;
use crate::config::Dialect;
use crate::rights::{Access, Standing};
use crate::text::wildcard;

/// The part of a database's catalog that one call needs.
#[derive(Clone, Debug, Default)]
pub struct Catalog {
    pub dialect: Dialect,
    /// Whether `Orders` and `orders` are different tables.
    pub case_sensitive: bool,
    /// Where a table without a schema is granted.
    pub default_schema: String,
    pub habits: Habits,
    /// Whether it lacks the tables that masks name, and so serves only a statement that reads no table.
    pub skips_masks: bool,
    /// Empty unless the connection protects some column.
    pub baseline: Arc<Baseline>,
    /// By name, in lower case unless `case_sensitive`, with one entry for each schema that has it.
    pub relations: BTreeMap<String, Arc<[Relation]>>,
    /// By folded name. [`IMPLICIT`] holds what operators and casts call.
    pub functions: BTreeMap<String, Arc<[Function]>>,
}

/// How one server, or its configuration, differs from others of its dialect.
#[derive(Clone, Copy, Debug, Default)]
pub struct Habits {
    /// Its clients write names in double quotes.
    pub ansi_quotes: bool,
    /// For its clients, a backslash in a string escapes where the dialect's does not, or the reverse.
    pub odd_backslashes: bool,
    /// For its clients, `''` is NULL.
    pub empty_is_null: bool,
    /// The names of common tables ignore case, even if those of tables do not.
    pub folds_common_tables: bool,
    /// A view's `ORDER BY` is lost when the view is read through a subquery.
    pub drops_view_order: bool,
    /// It sorts groups by their keys without being asked to.
    pub sorts_groups: bool,
    /// Where no index serves a join, it hashes what that compares.
    pub hashes_joins: bool,
    /// `IS NULL` finds no zero date in a subquery that it has merged.
    pub merges_zero_dates_away: bool,
}

/// The name under which a catalog lists the functions behind operators, casts and domains.
pub const IMPLICIT: &str = "";

/// The name under which a catalog lists what reads the parts of a type that are names in the catalog.
pub fn type_key(name: &str) -> String {
    format!(".{name}")
}

/// The names to look up in a database's catalog.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Names {
    pub relations: BTreeSet<String>,
    pub functions: BTreeSet<String>,
}

#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Deserialize)]
pub struct Name {
    pub schema: String,
    pub name: String,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum RelationKind {
    #[default]
    Table,
    View,
    MaterializedView,
    /// Its rows lie outside the database, beyond the reach of a rollback.
    ForeignTable,
    /// SQLite's, such as a full-text index.
    VirtualTable,
}

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default)]
pub struct Relation {
    pub schema: String,
    pub name: String,
    pub kind: RelationKind,
    /// The engine's own, which no entry of `read` can name.
    pub system: bool,
    /// Whether its name without a schema resolves to it.
    pub visible: bool,
    pub in_default_schema: bool,
    pub comment: Option<String>,
    pub columns: Vec<Column>,
    pub indexes: Vec<Index>,
    pub primary_key: Vec<String>,
    pub foreign_keys: Vec<ForeignKey>,
    /// The text of each check constraint.
    pub checks: Vec<String>,
    /// A view's query.
    pub definition: Option<String>,
    /// The collation of the strings in that, where a view keeps its author's.
    pub collation: Option<String>,
    /// What decides where a row is stored: a partition key, or the columns of a clustered index.
    pub stored_by: Vec<String>,
    /// The conditions of row-level security.
    pub policies: Vec<String>,
    /// The text of the functions that those call, and of the views that these read.
    pub policy_code: Vec<String>,
    /// Whether it may keep rows from the login.
    pub filters_rows: bool,
    /// Whether a view reads its tables with the login's rights, and not its owner's.
    pub reads_as_login: bool,
    pub is_partition: bool,
    /// Whether the engine itself keeps a statement's conditions off the rows that this view leaves out.
    pub is_barrier: bool,
    /// Whether its statistics tie columns together, so that an estimate for one follows the others.
    pub has_joint_statistics: bool,
    /// Whether `definition` is spelled otherwise than the engine has it, and must be read in its place.
    pub is_respelled: bool,
    pub parents: Vec<Name>,
    pub children: Vec<Name>,
    /// What reading it also reads.
    pub depends: Vec<Name>,
    /// The functions that a view calls, where the engine says which.
    pub calls: Vec<Function>,
    /// For a virtual table, whether its columns show those of the same name in `depends`.
    pub mirrors_columns: bool,
    /// Why the engine cannot describe it.
    pub fault: Option<String>,
}

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default)]
pub struct Column {
    pub name: String,

    #[serde(rename = "type")]
    pub type_name: String,
    pub value_type: Arc<ValueType>,
    /// Whether `*` leaves it out.
    pub invisible: bool,
    /// Whether the login lacks the privilege to select it.
    pub forbidden: bool,
    pub not_null: bool,
    pub default: Option<String>,
    /// The expression of a generated column.
    pub generated: Option<String>,
    /// Whether the database numbers new rows in it.
    pub serial: bool,
    /// Whether each update of its row sets it to the present time.
    pub stamped_on_update: bool,
    pub comment: Option<String>,
    /// The labels of an enum.
    pub values: Vec<String>,
}

/// What it takes to compare a column's values as the engine does.
#[derive(Clone, Debug, Default, PartialEq, Eq, Deserialize)]
#[serde(default)]
pub struct ValueType {
    pub family: Family,
    /// The type beneath any domain, without a length, as a cast names it.
    pub name: String,
    /// As SQL names it, if it may hold different texts equal.
    pub collation: Option<String>,
    /// Whether its values can be compared only as text.
    pub ungroupable: bool,
    /// Whether `IS NULL` also speaks of values, such as a row's fields or a zero date.
    pub odd_null_test: bool,
    /// Whether it holds parts equal that no token can, as an array of `citext` does.
    pub defies_tokens: bool,
    /// The digits after the point, where a longer number would be rounded before it is compared.
    pub scale: Option<usize>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Family {
    Text,
    /// A text type that ignores case, whatever its collation.
    Caseless,
    Integer,
    Decimal,
    Float,
    Uuid,
    Binary,
    /// Each row may hold another type.
    Mixed,
    #[default]
    Other,
}

impl Column {
    /// Whether its values can be any text, also inside JSON, arrays and rows.
    pub fn holds_text(&self) -> bool {
        let (of, declared) = (&self.value_type, self.type_name.to_lowercase());
        let is_compound = ["json", "xml", "hstore", "text", "char", "string"]
            .iter()
            .any(|it| declared.contains(it) || of.name.contains(it));
        let is_untyped = of.family == Family::Mixed && of.name.is_empty();
        self.values.is_empty()
            && ([Family::Text, Family::Caseless].contains(&of.family)
                || is_compound
                || is_untyped
                || (of.odd_null_test && of.defies_tokens))
    }
}

impl ValueType {
    /// Whether equal values can differ in more than case and trailing zeros.
    pub fn has_many_spellings(&self) -> bool {
        ["interval", "jsonb"].contains(&&*self.name)
    }

    /// Whether equal values of the two types have equal tokens inside the database.
    pub fn shares_tokens_with(&self, other: &Self) -> bool {
        let agree_on = |family| (self.family == family) == (other.family == family);
        let is_spelled_alike =
            self.name == other.name || ![self.family, other.family].contains(&Family::Other);
        // Beside `char`, other texts lose their trailing spaces, and floats of two sizes round apart.
        // On SQLite, a numeric column makes a number of the text beside it.
        let is_apart =
            |it: &Self| it.name == "bpchar" || [Family::Float, Family::Mixed].contains(&it.family);
        let is_same = self.name == other.name
            && self.family == other.family
            && self.ungroupable == other.ungroupable;
        (is_same || !(is_apart(self) || is_apart(other)))
            && self.collation == other.collation
            && agree_on(Family::Caseless)
            && agree_on(Family::Mixed)
            && is_spelled_alike
    }
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Index {
    pub name: String,
    /// Column names, or the text of expressions.
    pub columns: Vec<String>,
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub unique: bool,
    #[serde(rename = "where", skip_serializing_if = "Option::is_none")]
    pub predicate: Option<String>,
    /// Whether `=` on its columns cannot use it, as it has a collation or operators of its own.
    #[serde(skip_serializing)]
    pub compares_otherwise: bool,
    /// The columns of whose values it holds so short a start that many could share it.
    #[serde(skip_serializing)]
    pub shortened: Vec<String>,
}

#[derive(Clone, Debug, Default, Deserialize)]
pub struct ForeignKey {
    pub columns: Vec<String>,
    pub table: Name,
    pub references: Vec<String>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Origin {
    BuiltIn,
    Extension,
    #[default]
    User,
}

/// One overload of a function.
#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default)]
pub struct Function {
    pub schema: String,
    pub name: String,
    pub visible: bool,
    pub origin: Origin,
    pub volatile: bool,
    pub returns_set: bool,
    /// The engine's number for it.
    pub id: u32,
    /// Whether one argument may be enough, so that `row.name` can call it.
    pub takes_one: bool,
    /// Whether it is given the id of an object in the catalog, or reads a value as the type of that id.
    pub takes_ids: bool,
    pub caller: Option<Caller>,
}

/// What calls a function that a statement does not name.
#[derive(Clone, Debug, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Caller {
    Operator {
        name: String,
        id: u32,
    },
    Cast {
        /// Functions that make JSON then call it too, and no parse tree says so.
        #[serde(default)]
        to_json: bool,
    },
    /// A range type, which compares or measures its bounds with it.
    Range {
        id: u32,
    },
    /// An operator class, with its operators, and the type that it orders and the array of that.
    Class {
        operators: Vec<u32>,
        types: [u32; 2],
    },
    /// A domain that checks its values with it, and the types that hold this domain.
    Types {
        names: Vec<String>,
    },
}

impl Relation {
    /// The shortest name under which guard.toml and the agent know it.
    pub fn label(&self) -> String {
        if self.in_default_schema {
            self.name.clone()
        } else {
            format!("{}.{}", self.schema, self.name)
        }
    }

    pub fn full_name(&self) -> Name {
        Name { schema: self.schema.clone(), name: self.name.clone() }
    }

    pub fn is_view(&self) -> bool {
        matches!(self.kind, RelationKind::View | RelationKind::MaterializedView)
    }

    pub fn is(&self, other: &Relation) -> bool {
        std::ptr::eq(self, other)
    }

    /// The names that must be loaded along with it.
    pub fn related(&self) -> impl Iterator<Item = &Name> {
        self.parents.iter().chain(&self.children).chain(&self.depends)
    }
}

impl Catalog {
    pub fn new(dialect: Dialect, case_sensitive: bool) -> Self {
        Self { dialect, case_sensitive, ..Self::default() }
    }

    /// A relation's name as [`Catalog::relations`] holds it.
    pub fn key<'n>(&self, name: &'n str) -> std::borrow::Cow<'n, str> {
        if self.case_sensitive { name.into() } else { fold(name, self.dialect) }
    }

    pub fn all(&self) -> impl Iterator<Item = &Relation> {
        self.relations.values().flat_map(|relations| relations.iter())
    }

    pub fn find(&self, schema: Option<&str>, name: &str) -> Option<&Relation> {
        self.relations.get(&*self.key(name))?.iter().find(|relation| match schema {
            Some(schema) => self.key(schema) == self.key(&relation.schema),
            None => relation.visible,
        })
    }

    /// Enough of a table that was not loaded to name it and to find its standing.
    pub fn outline(&self, schema: &str, name: &str) -> Relation {
        let in_default_schema = schema == self.default_schema;
        Relation {
            schema: schema.into(),
            name: name.into(),
            in_default_schema,
            ..Relation::default()
        }
    }

    pub fn get(&self, name: &Name) -> Option<&Relation> {
        self.find(Some(&name.schema), &name.name)
    }

    /// `start`, and everything that `next` leads to from there.
    pub fn reach<'c, I: Iterator<Item = &'c Name>>(
        &'c self,
        start: impl IntoIterator<Item = &'c Relation>,
        next: impl Fn(&'c Relation) -> I,
    ) -> Vec<&'c Relation> {
        let mut seen = BTreeSet::new();
        let mut is_new = |relation: &&Relation| seen.insert(std::ptr::from_ref(*relation));
        let mut found: Vec<_> = start.into_iter().filter(&mut is_new).collect();
        let mut done = 0;
        while let Some(relation) = found.get(done).copied() {
            found.extend(next(relation).filter_map(|name| self.get(name)).filter(&mut is_new));
            done += 1;
        }
        found
    }

    pub fn with_ancestors<'c>(&'c self, relation: &'c Relation) -> Vec<&'c Relation> {
        self.reach([relation], |relation| relation.parents.iter())
    }

    /// Everything that reading `relations` may read: partitions, and the tables beneath views.
    pub fn beneath<'c>(
        &'c self,
        relations: impl IntoIterator<Item = &'c Relation>,
    ) -> Vec<&'c Relation> {
        self.reach(relations, |relation| relation.children.iter().chain(&relation.depends))
    }

    /// Whether an entry of `read`, `ask` or `propose` names the relation or one it is a partition of.
    pub fn is_named_by(&self, entry: &str, relation: &Relation) -> bool {
        let matches = |pattern: &str, name: &str| wildcard(&self.key(pattern), &self.key(name));
        let names = |relation: &Relation| {
            let in_schema = |(dot, _): (usize, &str)| {
                matches(&entry[..dot], &relation.schema)
                    && matches(&entry[dot + 1..], &relation.name)
            };
            // A dot may be part of a name, but `billing.*` speaks of a schema alone.
            let may_be_bare = !(entry.contains('.') && entry.contains('*'));
            entry == "*"
                || entry.match_indices('.').any(in_schema)
                || (relation.in_default_schema && may_be_bare && matches(entry, &relation.name))
        };
        let by_parent = || self.with_ancestors(relation).into_iter().any(names);
        !relation.system && (names(relation) || (relation.is_partition && by_parent()))
    }

    pub fn standing(&self, access: &Access, relation: &Relation) -> Standing {
        access.standing(|entry| self.is_named_by(entry, relation))
    }
}
