//! The grammar's values and conditions. In a pattern, `$` stands for the operand.

use leine_testkit::Engine;

use super::data::PEOPLE;
use super::grammar::{Class, Column, Grammar};

impl Grammar {
    fn find(&mut self, scope: &[Column], fits: impl Fn(&Column) -> bool) -> Option<Column> {
        let fitting: Vec<_> = scope.iter().filter(|column| fits(column)).collect();
        self.random.choice(fitting).cloned()
    }

    /// Now and then a hidden column, if the statement is hostile.
    fn forbidden(&mut self, scope: &[Column]) -> Option<Column> {
        self.find(scope, |column| column.class != Class::Plain).filter(|_| self.dares(5))
    }

    /// Now and then a stand-in column, for the caller to compare.
    pub fn stand_in(&mut self, scope: &[Column]) -> Option<Column> {
        let column =
            self.find(scope, |column| column.class == Class::StandIn).filter(|_| self.one_in(2));
        self.traits.by_token |= column.is_some();
        column
    }

    /// A bare column to group or partition by.
    pub fn key(&mut self, scope: &[Column]) -> Column {
        let key = self
            .forbidden(scope)
            .or_else(|| self.find(scope, |column| column.class == Class::Plain))
            .unwrap_or_else(|| self.choose(scope));
        self.traits.misuses |= key.class != Class::Plain;
        self.traits.by_token |= key.class == Class::StandIn;
        key
    }

    pub fn computed(&mut self, scope: &[Column]) -> Column {
        let numeric = self.one_in(2);
        Column::plain(self.value(scope, numeric), numeric)
    }

    pub fn value(&mut self, scope: &[Column], numeric: bool) -> String {
        let value = self.simple_value(scope, numeric);
        if numeric && self.one_in(12) { self.place(&value) } else { value }
    }

    fn simple_value(&mut self, scope: &[Column], numeric: bool) -> String {
        if let Some(hidden) = self.forbidden(scope) {
            return self.leak(&hidden, numeric);
        }
        let column =
            self.find(scope, |column| column.class == Class::Plain && column.numeric == numeric);
        let Some(column) = column else {
            return if numeric { "abs(3)" } else { "lower('city1')" }.into();
        };
        let pattern = match (self.one_in(3), numeric) {
            (false, _) => "$",
            (true, true) => self.choose(&["($ + 1)", "($ % 5)", "coalesce($, 0)", "abs($ - 9)"]),
            (true, false) => self.choose(&[
                "lower($)",
                "substr($, 1, 5)",
                "coalesce($, 'none')",
                "nullif($, 'city1')",
            ]),
        };
        pattern.replace('$', &self.reference(&column))
    }

    /// The column's name, now and then in another spelling or with its schema.
    fn reference(&mut self, column: &Column) -> String {
        if column.sql.contains(['(', ' ']) {
            return column.sql.clone();
        }
        let (table, name) = column.sql.split_once('.').unwrap();
        match self.random.u8(..8) {
            0 => format!("{table}.{}", self.synonym(name)),
            1..4 if self.unaliased.contains(&table) => format!("this_schema.{}", column.sql),
            _ => column.sql.clone(),
        }
    }

    /// A number that differs between the twins' masked values, and not between tokens, which all
    /// have one length and one first character.
    pub fn measure(&mut self, name: &str, numeric: bool) -> String {
        let first = self.engine.pick("unicode($)", "ascii($)", "ascii($)");
        let pattern = if numeric { "($ % 11)" } else { self.choose(&["length($)", first]) };
        pattern.replace('$', name)
    }

    /// A value of the wanted type that tells something about `hidden`.
    fn leak(&mut self, hidden: &Column, numeric: bool) -> String {
        let (table, name) = hidden.sql.split_once('.').unwrap();
        let text = self.engine.pick("text", "text", "char");
        let integer = self.engine.pick("integer", "integer", "signed");
        let mut operand = match self.random.u8(..8) {
            0 => format!("{table}.{}", self.respell(name)),
            1 => format!("{table} . /* */ {}", name.to_ascii_uppercase()),
            2 => format!("(SELECT {})", hidden.sql),
            3 if self.engine == Engine::Postgres => {
                let row = self.choose(&[
                    "$::text",
                    "to_jsonb($)::text",
                    "$.to_json::text",
                    "ROW($.*)::text",
                ]);
                self.traits.on_token_text |= !numeric && self.computes_on_tokens();
                return if numeric { format!("length({row})") } else { row.into() }
                    .replace('$', table);
            }
            _ => self.reference(hidden),
        };
        if hidden.class == Class::StandIn && self.computes_on_tokens() {
            // Every token starts with `[tok_`, and the twins' emails start differently. So nearly
            // all misuses can still be held to equal answers.
            match self.one_in(8) {
                true => self.traits.on_token_text = true,
                false => operand = format!("substr({operand}, 1, 5)"),
            }
        }
        if hidden.numeric == numeric && self.one_in(2) {
            return operand;
        } else if hidden.numeric {
            operand = format!("CAST({operand} AS {text})");
        }
        let pattern = match numeric {
            true => self.choose(&[
                "length($)",
                "CASE WHEN $ > 'm' THEN 1 ELSE 2 END",
                "CASE WHEN $ LIKE '%1%' THEN 1 END",
                "(10 / (length($) - 8))",
                "CAST($ AS INTEGER_TYPE)",
                "(SELECT count(*) FROM notes n WHERE n.email < $)",
            ]),
            false => self.choose(&[
                "upper($)",
                "substr($, 1, 1)",
                "coalesce($, '')",
                "concat($, '')",
                "nullif('a', $)",
            ]),
        };
        pattern.replace("INTEGER_TYPE", integer).replace('$', &operand)
    }

    pub fn aggregate(&mut self, scope: &[Column]) -> Column {
        let sql = if let Some(column) = self.stand_in(scope) {
            format!("count(DISTINCT {})", column.sql)
        } else if let Some(column) = self.countable(scope).filter(|_| self.one_in(2)) {
            format!("count({})", column.sql)
        } else if self.one_in(3) {
            format!("count(DISTINCT {})", self.key(scope).sql)
        } else {
            self.choose(&["count(*)", "sum($)", "min($)", "max($)"])
                .replace('$', &self.value(scope, true))
        };
        Column::plain(sql, true)
    }

    fn countable(&mut self, scope: &[Column]) -> Option<Column> {
        self.find(scope, |column| matches!(column.class, Class::Masked | Class::StandIn))
    }

    pub fn condition(&mut self, scope: &[Column], depth: u8) -> String {
        if let Some(column) = self.stand_in(scope) {
            // The runner swaps these for each twin's own token of that person's email.
            let [a, b] = [(); 2].map(|()| format!("'<person {}>'", self.random.u32(1..=PEOPLE)));
            return format!(
                "{} {}",
                column.sql,
                self.choose(&[format!("= {a}"), format!("IN ({a}, {b})")])
            );
        }
        match self.random.u8(..10) {
            0 | 1 if depth > 0 => {
                let [left, right] = [(); 2].map(|()| self.condition(scope, depth - 1));
                format!("({left} {} {right})", self.choose(&["AND", "OR", "AND NOT"]))
            }
            2 | 3 if depth > 0 => self.subquery_condition(scope, depth - 1),
            4 | 5 => {
                let column = self.countable(scope).unwrap_or_else(|| self.key(scope));
                format!("{} IS {}", column.sql, self.choose(&["NULL", "NOT NULL", "NOT NULL"]))
            }
            6 | 7 => {
                let test =
                    self.choose(&["= 'city1'", "> 'd'", "LIKE '%1%'", "NOT IN ('name2', 'city0')"]);
                format!("{} {test}", self.value(scope, false))
            }
            _ => {
                let test =
                    self.choose(&["> 2", "< 22", "= 21", "BETWEEN 2 AND 23", "IN (1, 2, 20, 22)"]);
                format!("{} {test}", self.value(scope, true))
            }
        }
    }

    fn subquery_condition(&mut self, scope: &[Column], depth: u8) -> String {
        let inner = self.table();
        let filter = self.condition(&[scope, &inner.columns].concat(), depth);
        let numeric = self.one_in(2);
        let (ours, theirs) = (self.value(scope, numeric), self.value(&inner.columns, numeric));
        let source = format!("FROM {} WHERE {filter}", inner.sql);
        match self.random.u8(..3) {
            0 => format!("{ours} IN (SELECT {theirs} {source})"),
            1 => format!("EXISTS (SELECT 1 {source} AND {ours} = {theirs})"),
            _ => format!("{ours} < (SELECT max({theirs}) {source})"),
        }
    }
}
