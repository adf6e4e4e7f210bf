//! What the names in a query can refer to.

use super::protection::{Cover, Protection};
use crate::{Error, Rule};

#[derive(Clone, Debug)]
pub struct Taint {
    pub protection: Protection,
    /// Whether the database still holds the real value here, with no splice over it yet.
    pub raw: bool,
}

#[derive(Clone, Debug, Default)]
pub struct Field {
    /// As tokens are compared; empty where the engine makes a name up.
    pub name: String,
    /// As the engine spells it.
    pub spelling: String,
    pub taint: Option<Taint>,
}

/// The columns of a table or of a query's result.
#[derive(Clone, Debug, Default)]
pub struct Shape {
    pub columns: Vec<Field>,
    /// Whether it has further columns that cannot be known, as a function's result has.
    pub open: bool,
}

impl Shape {
    pub fn unknown() -> Self {
        Self { columns: Vec::new(), open: true }
    }

    pub fn taints(&self) -> impl Iterator<Item = &Taint> {
        self.columns.iter().filter_map(|column| column.taint.as_ref())
    }

    pub fn is_tainted(&self) -> bool {
        self.taints().next().is_some()
    }

    pub fn named<'s>(&'s self, name: &'s str) -> impl Iterator<Item = &'s Field> {
        self.columns.iter().filter(move |column| column.name == name)
    }
}

/// One entry of `FROM`.
#[derive(Clone, Debug, Default)]
pub struct Source {
    pub name: String,
    /// The name as written, for splices; empty for a subquery without an alias.
    pub qualifier: String,
    pub shape: Shape,
}

/// One part of what `*` stands for.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum StarPart {
    Column {
        source: usize,
        column: usize,
    },
    /// The one column that `USING` or `NATURAL` makes of two.
    Merged {
        source: usize,
        column: usize,
    },
    Unknown {
        source: usize,
    },
}

#[derive(Default)]
pub struct Scope<'p> {
    pub sources: Vec<Source>,
    pub star: Vec<StarPart>,
    /// The select list, whose aliases later clauses may use.
    pub output: Shape,
    pub parent: Option<&'p Scope<'p>>,
}

/// What a name turned out to be.
pub enum Found<'s> {
    Column(Option<&'s Taint>),
    WholeRow(&'s Source),
    /// The source has no such column, as far as is known.
    Attribute(&'s Source),
    Nothing,
}

/// Of several candidates, a protected one counts.
fn strictest<'s>(mut fields: impl Iterator<Item = &'s Field>) -> Option<Found<'s>> {
    let first = fields.next()?;
    Some(Found::Column(
        first.taint.as_ref().or_else(|| fields.find_map(|field| field.taint.as_ref())),
    ))
}

impl<'p> Scope<'p> {
    pub fn within(parent: Option<&'p Scope<'p>>) -> Self {
        Self { parent, ..Self::default() }
    }

    fn levels(&self) -> impl Iterator<Item = &Scope<'p>> {
        std::iter::successors(Some(self), |scope| scope.parent)
    }

    /// The most names that one lookup compares.
    pub fn size(&self) -> usize {
        self.levels()
            .map(|scope| 1 + scope.sources.len() + scope.star.len() + scope.output.columns.len())
            .sum()
    }

    pub fn add(&mut self, source: Source) {
        self.star.extend(source.parts(self.sources.len()));
        self.sources.push(source);
    }

    pub fn field(&self, part: StarPart) -> Option<&Field> {
        match part {
            StarPart::Column { source, column } | StarPart::Merged { source, column } => {
                Some(&self.sources[source].shape.columns[column])
            }
            StarPart::Unknown { .. } => None,
        }
    }

    pub fn source<'s>(&'s self, name: &str) -> Option<&'s Source> {
        self.levels().flat_map(|scope| &scope.sources).find(|source| source.name == name)
    }

    /// With `looks_further`, a source that lacks the column gives way to an outer one of its name.
    pub fn resolve<'s>(
        &'s self,
        qualifier: Option<&'s str>,
        name: &'s str,
        looks_further: bool,
    ) -> Found<'s> {
        for scope in self.levels() {
            let mut sources =
                scope.sources.iter().filter(|source| qualifier.is_none_or(|q| source.name == q));
            if let Some(column) =
                strictest(sources.clone().flat_map(|source| source.shape.named(name)))
            {
                return column;
            }
            if let Some(source) = sources.next().filter(|_| qualifier.is_some() && !looks_further) {
                return Found::Attribute(source);
            }
        }
        if let Some(qualifier) = qualifier {
            return self.source(qualifier).map_or(Found::Nothing, Found::Attribute);
        }
        // Engines differ on where aliases count, so none may hide a column or a protected row.
        let row = self.source(name).filter(|source| source.shape.is_tainted() && !looks_further);
        let alias = || self.levels().find_map(|scope| strictest(scope.output.named(name)));
        row.map(Found::WholeRow).or_else(alias).unwrap_or(Found::Nothing)
    }

    /// A protected column of any source that `qualifier` could mean.
    pub fn any_taint(&self, qualifier: Option<&str>) -> Option<&Taint> {
        let mut sources = self.levels().flat_map(|scope| &scope.sources);
        sources.find_map(|source| {
            source.shape.taints().next().filter(|_| qualifier.is_none_or(|q| source.name == q))
        })
    }
}

impl Source {
    pub fn parts(&self, source: usize) -> impl Iterator<Item = StarPart> + use<> {
        let columns =
            (0..self.shape.columns.len()).map(move |column| StarPart::Column { source, column });
        columns.chain(self.shape.open.then_some(StarPart::Unknown { source }))
    }
}

/// A use of a protected column that could give its values away.
pub struct Misuse {
    pub protection: Protection,
    /// Completes "cannot be used …".
    pub usage: &'static str,
}

pub enum Stop {
    Misuse(Misuse),
    Other(Error),
}

impl From<Error> for Stop {
    fn from(error: Error) -> Self {
        Self::Other(error)
    }
}

impl Taint {
    pub fn misused(&self, usage: &'static str) -> Stop {
        Stop::Misuse(Misuse { protection: self.protection.clone(), usage })
    }
}

impl From<Stop> for Error {
    fn from(stop: Stop) -> Self {
        let Misuse { protection: Protection { cover, lookup, origin }, usage } = match stop {
            Stop::Misuse(misuse) => misuse,
            Stop::Other(error) => return error,
        };
        let (table, column) = origin.rsplit_once('.').unwrap_or_default();
        let (state, allowed) = match cover {
            Cover::Masked => {
                ("masked", "selected by itself, counted with count(), or tested with IS NULL")
            }
            Cover::Derived => ("computed from a masked column", "selected by itself"),
            Cover::StandIn => (
                "shown as tokens",
                "selected, counted, grouped, joined to another such column, or compared with = or IN to \
                 tokens from earlier answers",
            ),
        };
        let lookup = if lookup { ", or matched exactly with = 'value' in WHERE" } else { "" };
        Rule::MaskedColumn.refuse(
            format!("`{origin}` is {state} and cannot be used {usage}"),
            format!("it may only be {allowed}{lookup}; this works: SELECT {column} FROM {table} LIMIT 10"),
        )
    }
}
