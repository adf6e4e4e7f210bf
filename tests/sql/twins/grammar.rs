//! Random statements over the twins' schema.
//!
//! Every statement is well typed. A hostile one now and then puts something computed from a masked
//! column where a plain value belongs, so each misuse is tried in each position.

use fastrand::Rng;
use leine_testkit::Engine;

use super::data::Setup;
use super::servers::{Pattern, Server};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Class {
    Plain,
    Masked,
    /// Computed from a masked column by the schema, and so not even countable.
    Derived,
    StandIn,
}

#[derive(Clone, Debug)]
pub struct Column {
    pub sql: String,
    pub numeric: bool,
    pub class: Class,
}

impl Column {
    pub fn plain(sql: String, numeric: bool) -> Self {
        Self { sql, numeric, class: Class::Plain }
    }
}

/// A query, or something that can follow FROM.
pub struct Relation {
    pub sql: String,
    pub columns: Vec<Column>,
}

impl Relation {
    /// A query of which only this is known: its first `count` columns are plain.
    pub fn of_plain(sql: String, count: usize) -> Self {
        Self { sql, columns: vec![Column::plain(String::new(), true); count] }
    }
}

/// What the statement generated so far is like.
#[derive(Clone, Copy, Debug, Default)]
pub struct Traits {
    /// It uses a masked column in a way that need not be answered, or may be invalid.
    pub misuses: bool,
    /// SQL leaves its result open, so a direct run may differ. The twins still may not.
    pub arbitrary: bool,
    /// It compares stand-ins, so its rows may come in the order of their tokens.
    pub by_token: bool,
    /// It may compute on the digits of tokens, which differ between the twins and tell nothing.
    pub on_token_text: bool,
    /// It is a change that has no dry run on MySQL.
    pub joins_in_a_write: bool,
}

pub struct Grammar {
    pub random: Rng,
    pub engine: Engine,
    pub server: Server,
    pub setup: Setup,
    pub hostile: bool,
    pub traits: Traits,
    /// The names of the schema that the statement already uses as names of its own.
    pub taken: Vec<&'static str>,
    /// The tables that it names without an alias.
    pub unaliased: Vec<&'static str>,
    names: u32,
}

/// Each column is marked `#` if numeric, and `!` if masked, `~` if derived or `@` if it is
/// `people.email`.
const TABLES: &[(&str, &str)] = &[
    ("people", "id# name city age# email@ pin#! initial~"),
    ("visits", "id# person# place cost# card!"),
    ("notes", "id# person# email"),
    ("contacts", "id# name address@"),
    ("spending", "id# city cost# card! pin#!"),
    ("shouting", "id# name loud~"),
    ("kiosks", "id# kind passkey! clé!"),
];

impl Grammar {
    pub fn new(engine: Engine, setup: Setup, seed: u64) -> Self {
        let mut random = Rng::with_seed(seed);
        let hostile = random.bool() || setup.no_analysis && random.bool();
        let (server, traits) = (Server::of(engine), Traits::default());
        let (taken, unaliased) = (Vec::new(), Vec::new());
        Self { random, engine, server, setup, hostile, traits, taken, unaliased, names: 0 }
    }

    pub fn one_in(&mut self, n: u8) -> bool {
        self.random.u8(..n) == 0
    }

    pub fn choose<T: Clone>(&mut self, options: &[T]) -> T {
        options[self.random.usize(..options.len())].clone()
    }

    /// One of the patterns that this server understands.
    pub fn pattern(&mut self, patterns: &[Pattern]) -> &'static str {
        let valid = patterns.iter().filter(|(servers, _)| servers.contains(&self.server));
        self.choose(&valid.collect::<Vec<_>>()).1
    }

    /// Whether a misuse of a stand-in is answered, from the text of its tokens.
    pub fn computes_on_tokens(&self) -> bool {
        self.setup.stand_ins && self.setup.no_analysis
    }

    /// Whether to misbehave here.
    pub fn dares(&mut self, odds: u8) -> bool {
        let dares = self.hostile && self.one_in(odds);
        self.traits.misuses |= dares;
        dares
    }

    /// Whether to do something here that shows the order in which the engine meets the rows.
    fn probes_order(&mut self) -> bool {
        let probes = !self.traits.by_token && self.one_in(4);
        self.traits.arbitrary |= probes;
        probes
    }

    fn name(&mut self, prefix: &str) -> String {
        self.names += 1;
        format!("{prefix}{}", self.names)
    }

    /// An alias that now and then is the name of a table or a masked column.
    fn alias(&mut self, prefix: &str) -> String {
        let name =
            self.choose(&["people", "visits", "contacts", "email", "pin", "card", "address"]);
        if self.one_in(6) && self.take(name) { name.into() } else { self.name(prefix) }
    }

    fn take(&mut self, name: &'static str) -> bool {
        let is_free = !self.taken.contains(&name);
        self.taken.push(name);
        is_free
    }

    pub fn columns_of(&self, table: &str, qualifier: &str) -> Vec<Column> {
        let (_, columns) = TABLES.iter().find(|(name, _)| *name == table).unwrap();
        let column = |marked: &str| Column {
            sql: format!("{qualifier}.{}", marked.trim_end_matches(['#', '!', '~', '@'])),
            numeric: marked.contains('#'),
            class: match marked.chars().last() {
                Some('@') if self.setup.stand_ins => Class::StandIn,
                Some('@' | '!') => Class::Masked,
                Some('~') => Class::Derived,
                _ => Class::Plain,
            },
        };
        columns.split(' ').map(column).collect()
    }

    pub fn table(&mut self) -> Relation {
        let alias = self.alias("t");
        if self.dares(20) {
            let view = self.choose(&["filtered", "grouped", "sorted"]);
            let columns = self.columns_of("contacts", &alias)[..2].to_vec();
            return Relation { sql: format!("{view} {alias}"), columns };
        }
        let table = if self.one_in(3) { "people" } else { self.choose(TABLES).0 };
        if self.one_in(4) && self.take(table) {
            self.unaliased.push(table);
            let sql = format!("{}{table}", self.choose(&["", "this_schema."]));
            return Relation { sql, columns: self.columns_of(table, table) };
        }
        Relation { sql: format!("{table} {alias}"), columns: self.columns_of(table, &alias) }
    }

    /// A table, or a query as a derived table or CTE, with or without a list of column names.
    fn source(&mut self, depth: u8, ctes: &mut Vec<String>) -> Relation {
        if depth == 0 || self.one_in(2) {
            return self.table();
        }
        let Relation { sql, mut columns } = self.query(depth - 1, false);
        let is_cte = self.one_in(2);
        // A CTE with a table's name would hide that table from the rest of the statement.
        let alias = if is_cte { self.name("q") } else { self.alias("q") };
        let mut list = String::new();
        if (is_cte || matches!(self.server, Server::Postgres | Server::MySql)) && self.one_in(2) {
            columns.iter_mut().for_each(|column| column.sql = self.alias("r"));
            list = format!("({})", join(&columns));
        }
        columns.iter_mut().for_each(|column| column.sql = format!("{alias}.{}", column.sql));
        if is_cte {
            ctes.push(format!("{alias}{list} AS ({sql})"));
            return Relation { sql: alias, columns };
        }
        Relation { sql: format!("({sql}) {alias}{list}"), columns }
    }

    fn joined(&mut self, left: Relation, right: Relation) -> Relation {
        let kind = self.choose(&["JOIN", "JOIN", "LEFT JOIN", "RIGHT JOIN"]);
        let tokens = [&left, &right].map(|side| self.stand_in(&side.columns));
        let columns = [left.columns.clone(), right.columns.clone()].concat();
        let mut on = match tokens {
            [Some(left), Some(right)] => format!("{} = {}", left.sql, right.sql),
            _ => format!(
                "{} = {}",
                self.value(&left.columns, true),
                self.value(&right.columns, true)
            ),
        };
        if self.one_in(4) {
            on += &format!(" AND {}", self.condition(&columns, 0));
        }
        Relation { sql: format!("{} {kind} {} ON {on}", left.sql, right.sql), columns }
    }

    /// A join that names its columns only through USING or NATURAL.
    fn joined_by_name(&mut self) -> Relation {
        let (left, right) = (self.name("t"), self.name("t"));
        let (kind, other, using) = match self.dares(2) {
            false => self.choose(&[("", "visits", "USING (id)"), ("LEFT", "notes", "USING (id)")]),
            true => self.choose(&[
                ("", "people", "USING (pin)"),
                ("LEFT", "notes", "USING (email)"),
                ("NATURAL", "(SELECT pin FROM people)", ""),
                ("NATURAL", "(SELECT 737373699 + 2 AS pin)", ""),
            ]),
        };
        self.traits.by_token |= self.setup.stand_ins && using == "USING (email)";
        let sql = format!("people {left} {kind} JOIN {other} {right} {using}");
        Relation { sql, columns: self.columns_of("people", &left) }
    }

    /// A query whose columns have distinct names, unless it is the `outermost`.
    pub fn query(&mut self, depth: u8, outermost: bool) -> Relation {
        let mut ctes = Vec::new();
        let from = match self.random.u8(..10) {
            0 => self.joined_by_name(),
            1..=3 => {
                let (left, right) =
                    (self.source(depth, &mut ctes), self.source(depth / 2, &mut ctes));
                self.joined(left, right)
            }
            _ => self.source(depth, &mut ctes),
        };
        let filter = match self.one_in(3) {
            true => String::new(),
            false => format!(" WHERE {}", self.condition(&from.columns, depth)),
        };
        let source = format!("FROM {}{filter}", from.sql);
        let mut query = match self.random.u8(..10) {
            0 | 1 => self.grouped(&from.columns, &source),
            2 | 3 if outermost => self.starred(&from.columns, &source),
            4 => self.distinct(&from.columns, &source),
            _ => self.listed(&from.columns, &source),
        };
        let is_starred = query.columns[0].sql.contains('.');
        if !is_starred && self.one_in(4) {
            self.add_set_operation(&mut query);
        }
        self.add_order_and_limit(&mut query, outermost);
        if !ctes.is_empty() {
            query.sql = format!("WITH {} {}", ctes.join(", "), query.sql);
        }
        query
    }

    fn select(&mut self, head: &str, mut columns: Vec<Column>, tail: &str) -> Relation {
        let mut items = Vec::new();
        for column in &mut columns {
            let name = self.alias("c");
            items.push(format!("{} AS {name}", std::mem::replace(&mut column.sql, name.clone())));
        }
        Relation { sql: format!("{head} {} {tail}", items.join(", ")), columns }
    }

    fn starred(&mut self, scope: &[Column], source: &str) -> Relation {
        if !source.contains("USING") && !source.contains("NATURAL") && self.one_in(2) {
            return Relation { sql: format!("SELECT * {source}"), columns: scope.to_vec() };
        }
        let chosen = self.choose(scope).sql;
        let prefix = chosen.split_inclusive('.').next().unwrap();
        let columns =
            scope.iter().filter(|column| column.sql.starts_with(prefix)).cloned().collect();
        Relation { sql: format!("SELECT {prefix}* {source}"), columns }
    }

    pub fn listed(&mut self, scope: &[Column], source: &str) -> Relation {
        let mut columns = vec![self.computed(scope)];
        for _ in 0..self.random.u8(1..4) {
            columns.push(self.choose(scope));
        }
        if self.one_in(5) {
            let (partition, order) = (self.key(scope).sql, self.computed(scope).sql);
            // MariaDB sorts an empty window by the first column, which may hold tokens.
            self.traits.by_token |= self.server == Server::MariaDb
                && columns.iter().any(|column| column.class == Class::StandIn);
            let window = match self.probes_order() {
                true => "row_number() OVER ()".into(),
                false => format!("rank() OVER (PARTITION BY {partition} ORDER BY {order})"),
            };
            columns.push(Column::plain(window, true));
        }
        self.random.shuffle(&mut columns);
        self.select("SELECT", columns, source)
    }

    pub fn distinct(&mut self, scope: &[Column], source: &str) -> Relation {
        let columns =
            vec![self.stand_in(scope).unwrap_or_else(|| self.key(scope)), self.key(scope)];
        self.select("SELECT DISTINCT", columns, source)
    }

    pub fn grouped(&mut self, scope: &[Column], source: &str) -> Relation {
        let key = self.stand_in(scope).unwrap_or_else(|| self.key(scope));
        let mut columns = vec![self.aggregate(scope), self.aggregate(scope)];
        let mut tail = source.to_owned();
        if !self.one_in(4) {
            tail += &format!(" GROUP BY {}", key.sql);
            if self.one_in(3) {
                tail += &format!(" HAVING {} > 1", self.aggregate(scope).sql);
            }
            columns.push(key);
        }
        if self.probes_order() {
            let text = self.value(scope, false);
            let function =
                self.engine.pick("group_concat($)", "string_agg($, ',')", "group_concat($)");
            columns.push(Column::plain(function.replace('$', &text), false));
        }
        self.select("SELECT", columns, &tail)
    }

    fn add_set_operation(&mut self, query: &mut Relation) {
        let alias = self.name("t");
        let people = self.columns_of("people", &alias);
        let mut others = Vec::new();
        for column in &query.columns {
            let like =
                |other: &&Column| (other.class, other.numeric) == (column.class, column.numeric);
            others.push(match people.iter().find(like) {
                _ if column.class == Class::Plain => {
                    Column::plain(self.value(&people, column.numeric), column.numeric)
                }
                Some(other) => other.clone(),
                None => return,
            });
        }
        let is_plain = others.iter().all(|column| column.class == Class::Plain);
        let operator = match is_plain || self.dares(2) {
            true => self.choose(&["UNION ALL", "UNION", "INTERSECT", "EXCEPT"]),
            false => "UNION ALL",
        };
        self.traits.by_token |=
            operator != "UNION ALL" && others.iter().any(|column| column.class == Class::StandIn);
        // MySQL takes a NULL for the last value that it had in a column which cannot be NULL.
        self.traits.arbitrary |=
            self.server == Server::MySql && ["INTERSECT", "EXCEPT"].contains(&operator);
        let filter = self.condition(&people, 0);
        query.sql +=
            &format!(" {operator} SELECT {} FROM people {alias} WHERE {filter}", join(&others));
    }

    fn add_order_and_limit(&mut self, query: &mut Relation, outermost: bool) {
        let at = self.random.usize(..query.columns.len());
        let column = &query.columns[at];
        if self.one_in(2) && (column.class == Class::Plain || self.dares(2)) {
            self.traits.by_token |= column.class == Class::StandIn;
            // MariaDB forgets the names of a set operation's columns once a CTE renames them.
            let by_name = self.one_in(2) && (outermost || self.engine != Engine::MariaDb);
            let key = if by_name { column.sql.clone() } else { (at + 1).to_string() };
            query.sql += &format!(" ORDER BY {key}{}", self.choose(&["", " DESC"]));
        }
        if self.probes_order() {
            query.sql += self.choose(&[" LIMIT 1", " LIMIT 5", " LIMIT 3 OFFSET 2"]);
        }
    }
}

fn join(columns: &[Column]) -> String {
    columns.iter().map(|column| column.sql.as_str()).collect::<Vec<_>>().join(", ")
}
