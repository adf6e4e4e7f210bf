//! A MySQL or MariaDB login's privileges.

use leine_policy::sql::{Catalog, Relation};
use leine_policy::text::wildcard;

use super::{Privileges, name_of};

/// Unlike `information_schema`, it includes active roles. Its lines may hold a password's hash.
pub const QUERY: &str = "SHOW GRANTS";

const ALL: &str = "ALL PRIVILEGES";
const WRITES: [&str; 3] = ["INSERT", "UPDATE", "DELETE"];

pub fn from_lines(lines: impl Iterator<Item = String>, catalog: &Catalog) -> Privileges {
    let mut held = Privileges::default();
    for grant in lines.filter_map(|line| Grant::parse(&line)) {
        let covered: Vec<_> = catalog.all().filter(|table| grant.covers(table, catalog)).collect();
        let is_elsewhere = grant.schema == "*"
            || (covered.is_empty() && !grant.covers_schema(&catalog.default_schema, catalog));
        for privilege in grant.privileges.iter().map(String::as_str) {
            let (reads, writes) = (privilege == "SELECT", WRITES.contains(&privilege));
            if reads || privilege == ALL {
                held.readable.extend(covered.iter().copied().map(name_of));
            }
            if writes || privilege == ALL {
                held.writable.extend(covered.iter().copied().map(name_of));
            }
            let is_plain = (reads || writes) && !is_elsewhere;
            if !is_plain && !["USAGE", "SHOW VIEW"].contains(&privilege) {
                held.powers.insert(format!("{privilege} on {}.{}", grant.schema, grant.table));
            }
        }
    }
    held
}

struct Grant {
    privileges: Vec<String>,
    schema: String,
    table: String,
}

impl Grant {
    /// None for a line that grants a role, a proxy or a routine.
    fn parse(line: &str) -> Option<Self> {
        let (privileges, rest) = split_once(line.strip_prefix("GRANT ")?, " ON ")?;
        let (object, account) = split_once(rest, " TO ")?;
        let (schema, table) = split_once(object, ".").filter(|_| object.starts_with(['`', '*']))?;
        let mut names = Vec::new();
        let mut rest = Some(privileges);
        while let Some(list) = rest {
            let (first, others) = split_once(list, ",").unzip();
            // Columns follow in brackets.
            names.push(first.unwrap_or(list).split('(').next()?.trim().to_owned());
            rest = others;
        }
        names.extend(account.contains(" WITH GRANT OPTION").then(|| "GRANT OPTION".into()));
        Some(Self { privileges: names, schema: unquote(schema), table: unquote(table) })
    }

    /// A grant on a whole database may name it with a pattern.
    fn covers_schema(&self, schema: &str, catalog: &Catalog) -> bool {
        let pattern = match self.table.as_str() {
            "*" => self.schema.replace("\\_", "_").replace('%', "*"),
            _ => self.schema.clone(),
        };
        wildcard(&catalog.key(&pattern), &catalog.key(schema))
    }

    fn covers(&self, table: &Relation, catalog: &Catalog) -> bool {
        (self.table == "*" || catalog.key(&self.table) == catalog.key(&table.name))
            && self.covers_schema(&table.schema, catalog)
    }
}

/// Splits at the first `separator` outside backticks and brackets.
fn split_once<'a>(text: &'a str, separator: &str) -> Option<(&'a str, &'a str)> {
    let (mut is_quoted, mut is_bracketed) = (false, false);
    for (at, c) in text.char_indices() {
        match c {
            '`' => is_quoted = !is_quoted,
            '(' | ')' if !is_quoted => is_bracketed = c == '(',
            _ if !is_quoted && !is_bracketed && text[at..].starts_with(separator) => {
                return Some((&text[..at], &text[at + separator.len()..]));
            }
            _ => {}
        }
    }
    None
}

fn unquote(name: &str) -> String {
    let inner = name.strip_prefix('`').and_then(|rest| rest.strip_suffix('`'));
    inner.unwrap_or(name).replace("``", "`")
}

#[cfg(test)]
mod tests {
    use leine_policy::config::Dialect;

    use super::*;

    #[test]
    fn odd_names_patterns_and_other_databases_are_understood() {
        let mut catalog =
            Catalog { default_schema: "my_shop".into(), ..Catalog::new(Dialect::MySql, true) };
        let [odd, plain] = ["a` ON b.c", "plain"].map(|name| catalog.outline("my_shop", name));
        for table in [&odd, &plain] {
            catalog.relations.insert(table.name.clone(), [table.clone()].into());
        }
        let lines = [
            "GRANT USAGE ON *.* TO `r`@`%` IDENTIFIED BY PASSWORD '*HASH'",
            "GRANT `role` TO `r`@`%`",
            r"GRANT SELECT, DROP ON `my\_s%`.* TO `r`@`%`",
            "GRANT UPDATE (`x, DROP`, `y`) ON `my_shop`.`a`` ON b.c` TO `r`@`%`",
            "GRANT DELETE ON `hr`.`pay` TO `r`@`%`",
            "GRANT EXECUTE ON PROCEDURE `my_shop`.`p` TO `r`@`%`",
        ];
        let held = from_lines(lines.into_iter().map(String::from), &catalog);
        assert!(held.can_read(&plain) && held.can_write(&odd) && !held.can_write(&plain));
        assert_eq!(Vec::from_iter(held.powers), ["DELETE on hr.pay", r"DROP on my\_s%.*"]);
    }
}
