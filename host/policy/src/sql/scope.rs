//! What the names in a query can refer to.

use std::sync::Arc;

use super::catalog::ValueType;
use super::cover::Place;
use super::protection::{Cover, Protection};
use super::syntax::Clause;
use crate::{Error, Rule};

#[derive(Clone, Debug)]
pub struct Taint {
    pub protection: Protection,
    /// None for a mix of columns whose tokens do not compare.
    pub value_type: Option<Arc<ValueType>>,
}

#[derive(Clone, Debug, Default)]
pub struct Field {
    /// As tokens are compared; empty where the engine makes a name up.
    pub name: String,
    /// As the engine spells it.
    pub spelling: String,
    pub taint: Option<Taint>,
    /// The stored column that it is, until it leaves its query.
    pub place: Option<Place>,
    /// Whether `*` leaves it out.
    pub invisible: bool,
    /// Whether it is the literal `NULL`.
    pub is_null: bool,
    /// The tokens that each use of it adds to the statement, once the planner has merged subqueries.
    pub weight: usize,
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

    pub fn named<'s>(&'s self, name: &str) -> impl Iterator<Item = &'s Field> {
        self.columns.iter().filter(move |column| column.name == name)
    }
}

/// One entry of `FROM`.
#[derive(Clone, Debug, Default)]
pub struct Source {
    pub name: String,
    /// Its name in the statement as it runs; empty for a subquery without an alias.
    pub qualifier: String,
    /// For a stored table, its schema as names are compared, and its index in the script's tables.
    pub schema: String,
    pub table: Option<usize>,
    pub is_view: bool,
    /// Whether it only holds what an outer join makes of the columns in its `USING`.
    pub is_merger: bool,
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
    /// A join's condition does not see the sources before its own.
    pub first_visible: usize,
    pub star: Vec<StarPart>,
    pub has_right_join: bool,
    /// Whether servers of one dialect differ on the order of `star`.
    pub is_star_doubtful: bool,
    /// The select list, whose aliases later clauses may use.
    pub output: Shape,
    /// How many of its columns stand before any that cannot be counted.
    pub known_positions: usize,
    pub parent: Option<&'p Scope<'p>>,
}

/// What stands before a column's name.
#[derive(Clone, Copy, Default)]
pub struct Qualifier<'n> {
    pub schema: Option<&'n str>,
    pub table: Option<&'n str>,
}

impl Qualifier<'_> {
    fn fits(self, source: &Source) -> bool {
        self.table.is_none_or(|name| source.name == name)
            && self.schema.is_none_or(|schema| source.schema == schema)
    }
}

/// What a name turned out to be.
pub enum Found<'s> {
    Column(&'s Source, &'s Field),
    Alias(&'s Field),
    WholeRow(&'s Source),
    /// The source has no such column, as far as is known.
    Attribute(&'s Source),
    Nothing,
}

impl<'p> Scope<'p> {
    pub fn within(parent: Option<&'p Scope<'p>>) -> Self {
        Self { parent, ..Self::default() }
    }

    fn levels(&self) -> impl Iterator<Item = &Scope<'p>> {
        std::iter::successors(Some(self), |scope| scope.parent)
    }

    fn visible(&self) -> &[Source] {
        &self.sources[self.first_visible..]
    }

    /// The most names that one lookup compares.
    pub fn size(&self) -> usize {
        self.levels()
            .map(|scope| 1 + scope.sources.len() + scope.star.len() + scope.output.columns.len())
            .sum()
    }

    /// The column of the result at a position that counts from 1, unless that cannot be known.
    pub fn at_position(&self, number: &str) -> Option<Option<&Field>> {
        let position = number.parse::<usize>().ok()?;
        let is_known = !self.output.open || position <= self.known_positions;
        is_known.then(|| self.output.columns.get(position.wrapping_sub(1)))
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

    pub fn source(&self, qualifier: Qualifier) -> Option<&Source> {
        self.levels().flat_map(Scope::visible).find(|source| qualifier.fits(source))
    }

    /// Where rows are no values, a source that lacks the column gives way to an outer one of its name.
    pub fn resolve(&self, qualifier: Qualifier, name: &str, rows_are_values: bool) -> Found<'_> {
        for scope in self.levels() {
            let mut sources = scope.visible().iter().filter(|source| qualifier.fits(source));
            let candidates = sources
                .clone()
                .flat_map(|source| source.shape.named(name).map(move |field| (source, field)));
            // Of several candidates, a protected one counts, and then what a join made of them.
            let rank =
                |(source, field): &(&Source, &Field)| (field.taint.is_none(), !source.is_merger);
            if let Some((source, field)) = candidates.min_by_key(rank) {
                return Found::Column(source, field);
            }
            let alias = scope.output.named(name).find(|field| field.taint.is_some());
            if let Some(field) = alias.filter(|_| qualifier.table.is_none() && !rows_are_values) {
                return Found::Alias(field);
            }
            if let Some(source) =
                sources.next().filter(|_| qualifier.table.is_some() && rows_are_values)
            {
                return Found::Attribute(source);
            }
        }
        if qualifier.table.is_some() {
            return self.source(qualifier).map_or(Found::Nothing, Found::Attribute);
        }
        // Engines differ on where aliases count, so none may hide a column or a protected row.
        let row = self.source(Qualifier { schema: None, table: Some(name) });
        if let Some(source) = row.filter(|source| source.shape.is_tainted() && rows_are_values) {
            return Found::WholeRow(source);
        }
        let mut aliases = self.levels().map(|scope| scope.output.named(name));
        let alias = aliases.find_map(|fields| fields.min_by_key(|field| field.taint.is_none()));
        alias.map_or(Found::Nothing, Found::Alias)
    }

    /// Every column that `qualifier` could stand before.
    pub fn fields(&self, qualifier: Qualifier) -> Vec<&Field> {
        let sources =
            self.levels().flat_map(Scope::visible).filter(|source| qualifier.fits(source));
        sources.flat_map(|source| &source.shape.columns).collect()
    }

    /// The columns of every subquery and common table in sight.
    pub fn subqueries(&self) -> impl Iterator<Item = &Shape> {
        let sources = self.levels().flat_map(Scope::visible);
        sources.filter(|source| source.table.is_none()).map(|source| &source.shape)
    }

    /// The entries of every select list in sight.
    pub fn outputs(&self) -> impl Iterator<Item = &Field> {
        self.levels().flat_map(|scope| &scope.output.columns)
    }

    /// The nearest stored table that `qualifier` could mean, unless a function's result is nearer.
    pub fn stored(&self, qualifier: Qualifier) -> Option<&Source> {
        let mut sources = self.levels().flat_map(Scope::visible);
        let has_own_rows = |it: &Source| (it.table.is_some() && !it.is_view) || it.shape.open;
        sources
            .find(|source| has_own_rows(source) && qualifier.fits(source))
            .filter(|it| it.table.is_some())
    }
}

impl Source {
    pub fn parts(&self, source: usize) -> impl Iterator<Item = StarPart> {
        let columns = self.shape.columns.iter().enumerate().filter(|(_, field)| !field.invisible);
        let columns = columns.map(move |(column, _)| StarPart::Column { source, column });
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
    /// A view reads a table or column that the catalog does not show.
    Unseen,
    Other(Error),
}

impl From<Error> for Stop {
    fn from(error: Error) -> Self {
        Self::Other(error)
    }
}

impl Taint {
    pub fn misused(&self, usage: &'static str) -> Stop {
        // No value of such a type can be matched, so the help must not offer that.
        let is_opaque = self.value_type.as_ref().is_some_and(|it| it.ungroupable);
        let usage =
            if is_opaque && usage == Clause::Where.usage() { "in a condition" } else { usage };
        Stop::Misuse(Misuse {
            protection: Protection {
                lookup: self.protection.lookup && !is_opaque,
                ..self.protection.clone()
            },
            usage,
        })
    }

    /// Whether equal values of the two have equal tokens.
    pub fn shares_tokens_with(&self, other: &Self) -> bool {
        let types = self.value_type.as_ref().zip(other.value_type.as_ref());
        types.is_some_and(|(own, other)| own.shares_tokens_with(other))
    }
}

impl From<Stop> for Error {
    fn from(stop: Stop) -> Self {
        let Misuse { protection: Protection { cover, lookup, origin, open, is_new }, usage } =
            match stop {
                Stop::Misuse(misuse) => misuse,
                Stop::Unseen => return Error::failed("a table of the statement cannot be found"),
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
        let (state, allowed) =
            open.map_or((state, allowed.into()), |open| ("partly masked", open.uses()));
        let lookup = if lookup {
            ", or matched exactly with = 'value' in WHERE of the query that names its table"
        } else {
            ""
        };
        let way_out = match cover {
            _ if is_new => format!(
                "; it is new, and a person can open it with `clear = [\"{origin}\"]` in guard.toml"
            ),
            Cover::Masked | Cover::StandIn
                if lookup.is_empty() && usage == Clause::Where.usage() =>
            {
                format!(
                    "; a person can allow an exact match with `lookup = [\"{origin}\"]` in guard.toml, or for one `db_query` through `db_propose_read`"
                )
            }
            Cover::Masked
                if [Clause::GroupBy.usage(), Clause::DistinctOn.usage()].contains(&usage) =>
            {
                "; a person can allow that by moving it to `stand_in` in guard.toml".into()
            }
            _ => String::new(),
        };
        Rule::MaskedColumn.refuse(
            format!("`{origin}` is {state} and cannot be used {usage}"),
            format!("it may only be {allowed}{lookup}{way_out}; this works: SELECT {column} FROM {table} LIMIT 10"),
        )
    }
}
