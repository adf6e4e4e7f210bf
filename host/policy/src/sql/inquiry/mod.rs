//! Inquiries: statements that read the database's own catalogs or diagnostics, and no table.
//!
//! Each catalog, and each call that takes an id, is replaced by a *blank*. What is left must pass the
//! guards as any query does, so whatever was overlooked here is refused there. The backend then
//! fills each blank with a form that knows granted objects only.

mod definitions;
mod granted;
mod ids;
mod settings;
mod show;
mod vocabulary;

use sha2::{Digest, Sha256};

pub use definitions::shown_definition;
pub use granted::Granted;
pub use ids::KNOWN;
pub use settings::{is_harmless_variable, is_session_variable};
pub use show::Show;
pub use vocabulary::Vocabulary;

use super::catalog::{Catalog, Name};
use super::functions::{FunctionGuard, listed};
use super::lexer::Kind;
use super::read::{Purpose, ReadPermit};
use super::splice::Splices;
use super::stand_ins::StandIns;
use super::syntax::{Script, Statement, TableRef};
use crate::config::Connection;
use crate::rights::{Access, Standing};
use crate::{Error, Result, Rule};

/// The columns by which a catalog is worth narrowing before it is read whole.
const NAMING: &[&str] = &["table_name", "table_schema", "tablename", "schemaname"];

pub enum Source {
    /// Its name is in lower case, and its schema empty unless it is given or found. Each of
    /// `conditions` is a column and the literal that it must equal.
    Catalog {
        name: Name,
        conditions: Vec<(String, String)>,
    },
    Show(Show),
}

/// The permit to run an inquiry.
#[non_exhaustive]
pub struct Inquiry<'a> {
    /// Its text has the blanks.
    pub permit: ReadPermit<'a>,
    /// As the agent wrote it.
    pub written: String,
    pub sources: Vec<Source>,
    /// The keys of [`KNOWN`] that literals name.
    pub named: Vec<String>,
    blanks: Blanks,
}

/// Names that hold a hash of the statement, which the statement therefore cannot hold.
struct Blanks {
    stem: String,
    /// The blanks whose text is known already.
    texts: Vec<(String, String)>,
}

impl Blanks {
    fn source(&self, at: usize) -> String {
        format!("SELECT {}_s{at}_()", self.stem)
    }

    /// `form` has `_` where the blank's name goes.
    fn add(&mut self, form: &str, text: String) -> String {
        let blank = form.replace('_', &format!("{}_{}_", self.stem, self.texts.len()));
        self.texts.push((blank.clone(), text));
        blank
    }
}

impl<'a> Inquiry<'a> {
    /// None for a statement that is no inquiry.
    pub fn new(
        script: &Script,
        catalog: &'a Catalog,
        access: &'a Access<'a>,
    ) -> Result<Option<Self>> {
        let guard = FunctionGuard { catalog, connection: access.connection() };
        let is_catalog = |table: &&TableRef| script.is_catalog(table, catalog, access);
        let (catalogs, tables): (Vec<_>, Vec<_>) = script.stored_tables().partition(is_catalog);
        let prefixes = script.dialect.rules().catalogs.prefixes;
        let called = script
            .called_tables
            .iter()
            .copied()
            .filter(|at| listed(prefixes, &script.tokens[*at].name));
        let called: Vec<_> =
            called.filter(|_| script.dialect.rules().calls.callable_tables).collect();
        let show = script.show(catalog);
        let reads_catalog = show.is_some() || !catalogs.is_empty() || !called.is_empty();
        if !reads_catalog && !tables.is_empty() {
            return script.refuse_id_calls(&guard).map(|()| None);
        } else if !reads_catalog && !script.takes_ids(&guard) {
            return Ok(None);
        } else if !tables.is_empty() {
            return Err(Rule::NotGranted.refuse(
                "a statement cannot read both a catalog and a table",
                "ask for each apart",
            ));
        }
        let stem = format!("b{}", hex::encode(&Sha256::digest(script.sql)[..10]));
        let (mut blanks, mut splices, mut sources) =
            (Blanks { stem, texts: Vec::new() }, Splices::default(), Vec::new());
        for table in catalogs {
            let alias = match table.alias.name {
                Some(alias) => script.source(alias..table.hints.start),
                None => script.tokens[table.name].text.into(),
            };
            splices.replace(
                table.span.clone(),
                format!("({}) AS {alias}", blanks.source(sources.len())),
            );
            sources.push(script.catalog_source(table, catalog));
        }
        for at in (0..script.tokens.len())
            .filter(|at| script.is(at + 1, &["."]) && script.is(at + 3, &["."]))
        {
            // A blank has no schema by which its columns could be named.
            if script.dialect.rules().catalogs.schemas.contains(&&*script.tokens[at].name) {
                splices.replace(at..at + 2, String::new());
            }
        }
        for at in called {
            splices.replace(at..at + 1, "json_each".into());
            let name = Name { name: script.tokens[at].name.to_string(), ..Name::default() };
            sources.push(Source::Catalog { name, conditions: Vec::new() });
        }
        let named = script.guard_ids(&guard, &mut splices, &mut blanks)?;
        splices.keep_column_names(script);
        let text = match &script.statements[..] {
            [Statement::Show { filter, .. }] => {
                let condition =
                    filter.clone().map(|it| format!("WHERE {}", splices.render(script, it)));
                format!(
                    "SELECT * FROM ({}) AS shown {}",
                    blanks.source(sources.len()),
                    condition.unwrap_or_default()
                )
            }
            _ => splices.render(script, 0..script.tokens.len()),
        };
        sources.extend(show.map(Source::Show));
        let blanked = Script::parse_own(&text, script.dialect)?;
        let permit =
            ReadPermit::new(&blanked, Purpose::Query, catalog, access, &StandIns::default())?;
        let written = script.source(0..script.tokens.len()).into_owned();
        Ok(Some(Self { permit, written, sources, named, blanks }))
    }

    /// `text`, a form of the permit's, with a query in place of each source and with the guarded calls.
    pub fn fill(&self, text: &str, queries: &[String]) -> String {
        let sources = queries.iter().enumerate().map(|(at, query)| (self.blanks.source(at), query));
        let calls = self.blanks.texts.iter().map(|(blank, text)| (blank.clone(), text));
        let (blanks, texts): (Vec<_>, Vec<_>) = sources.chain(calls).unzip();
        aho_corasick::AhoCorasick::new(blanks)
            .map_or(String::new(), |blanks| blanks.replace_all(text, &texts))
    }

    pub fn connection(&self) -> &'a Connection {
        self.permit.reach.connection()
    }
}

impl Connection {
    pub fn require_diagnostics(&self, what: &str) -> Result<()> {
        if self.diagnostics {
            return Ok(());
        }
        Err(Rule::NotGranted.refuse(
            format!("`{what}` shows what the server is doing for others"),
            format!("a person can allow that with `diagnostics = true` in `connections.{}` of guard.toml", self.name),
        ))
    }
}

/// The refusal for a catalog or command that no setting opens.
pub fn not_offered<'n>(what: &str, offered: impl Iterator<Item = &'n str>) -> Error {
    Rule::NotGranted.refuse(
        format!("`{what}` does not exist, or could show more than the granted objects"),
        format!(
            "use `db_tables` and `db_describe`, or one of: {}",
            Vec::from_iter(offered).join(", ")
        ),
    )
}

impl Script<'_> {
    /// A hidden table with such a name counts too, or the refusal would say that it exists.
    fn is_catalog(&self, table: &TableRef, catalog: &Catalog, access: &Access) -> bool {
        let (rules, name) = (&self.dialect.rules().catalogs, self.column_name(table.name));
        let is_in_schema =
            table.schema.is_some_and(|at| rules.schemas.contains(&&*self.column_name(at)));
        let is_granted = || {
            self.find(table, catalog)
                .is_some_and(|it| catalog.standing(access, it) != Standing::Hidden)
        };
        rules.extensions.contains(&&*name)
            || ((is_in_schema || listed(rules.prefixes, &name)) && !is_granted())
    }

    fn catalog_source(&self, table: &TableRef, catalog: &Catalog) -> Source {
        let found = self.find(table, catalog).map(|it| it.schema.clone());
        let schema = found.or_else(|| table.schema.map(|at| self.column_name(at).into_owned()));
        let name = Name {
            schema: schema.unwrap_or_default(),
            name: self.column_name(table.name).into_owned(),
        };
        let merges_columns = self.tokens.iter().any(|it| it.is_any(&["using", "natural"]));
        let keeps_names = table.alias.columns.is_empty() && !table.in_named_join && !merges_columns;
        let filter =
            table.reader.and_then(|at| self.readers[at].filter.clone()).filter(|_| keeps_names);
        let own = &self.tokens[table.qualifier()].name;
        let condition = |term: super::syntax::Span| {
            let (column, equals, value) = match &self.tokens[term] {
                [column, equals, value] => (column, equals, value),
                [qualifier, dot, column, equals, value]
                    if dot.is(".") && qualifier.name == *own =>
                {
                    (column, equals, value)
                }
                _ => return None,
            };
            let is_plain = column.is_any(NAMING) && equals.is("=") && value.kind == Kind::Text;
            is_plain.then(|| (column.name.to_string(), value.text.to_owned()))
        };
        let conditions =
            filter.into_iter().flat_map(|it| self.conjuncts(it)).filter_map(condition).collect();
        Source::Catalog { name, conditions }
    }
}
