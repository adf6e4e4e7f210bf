//! The views of `information_schema` that an inquiry may read, cut down to the granted tables.

use std::collections::BTreeMap;

use leine_policy::sql::inquiry::Granted;
use leine_policy::sql::{MASKED, Name};

use super::value::{list, literal, quote};

/// Each with its columns for a schema and a table.
pub const VIEWS: &[(&str, [&str; 2])] = &[
    ("check_constraints", ["constraint_schema", ""]),
    ("columns", TABLE),
    ("key_column_usage", TABLE),
    ("partitions", TABLE),
    ("referential_constraints", ["constraint_schema", "table_name"]),
    ("schemata", ["schema_name", ""]),
    ("statistics", TABLE),
    ("table_constraints", TABLE),
    ("tables", TABLE),
    ("triggers", ["event_object_schema", "event_object_table"]),
    ("views", TABLE),
];
const TABLE: [&str; 2] = ["table_schema", "table_name"];

/// Code, and sums of values.
const WITHHELD: &[&str] = &["action_condition", "action_statement", "checksum", "view_definition"];

/// Whether the two columns name one of `tables`. They would ignore case, even where tables do not.
fn is_one_of(tables: impl Iterator<Item = Name>, [schema, table]: [&str; 2]) -> String {
    let mut by_schema = BTreeMap::<_, Vec<_>>::new();
    for name in tables {
        by_schema.entry(literal(&name.schema)).or_default().push(literal(&name.name));
    }
    let terms = by_schema.into_iter().map(|(own, names)| {
        let is_table = if table.is_empty() {
            "TRUE".into()
        } else {
            format!("CAST({table} AS BINARY) IN ({})", list(names))
        };
        format!("{schema} = {own} AND CAST({schema} AS BINARY) = {own} AND {is_table}")
    });
    format!("({})", terms.reduce(|all, next| format!("{all} OR {next}")).unwrap_or("FALSE".into()))
}

pub struct Covers<'a> {
    pub granted: &'a Granted<'a>,
    /// The columns that may be protected, with their tables.
    pub protected: Vec<(Name, String)>,
}

impl Covers<'_> {
    fn is_granted(&self, columns: [&str; 2]) -> String {
        is_one_of(self.granted.tables().map(|it| it.full_name()), columns)
    }

    pub fn has_protected(&self) -> String {
        is_one_of(self.protected.iter().map(|it| it.0.clone()), TABLE)
    }

    fn is_protected(&self) -> String {
        let columns = self
            .protected
            .iter()
            .map(|(table, column)| literal(&format!("{}.{}.{column}", table.schema, table.name)));
        format!(
            "CONCAT_WS('.', table_schema, table_name, column_name) IN ({})",
            list(columns.chain(["''".into()]))
        )
    }

    /// A query for the tables whose next number follows a protected column.
    pub fn counting_protected(&self) -> String {
        format!(
            "SELECT table_schema, table_name FROM information_schema.columns WHERE {} AND {} AND extra LIKE '%auto_increment%'",
            self.has_protected(),
            self.is_protected()
        )
    }

    fn value(&self, view: &str, column: &str) -> String {
        let (name, lower) = (quote(column), column.to_lowercase());
        let value = match (view, &*lower) {
            _ if WITHHELD.contains(&&*lower) => "NULL".to_owned(),
            ("columns", "column_default" | "generation_expression") => {
                format!(
                    "IF({} AND {name} NOT IN ('NULL', ''), '{MASKED}', {name})",
                    self.is_protected()
                )
            }
            // These count distinct values, or the rows with the values of one partition.
            ("statistics", "cardinality") => format!(
                "IF((table_schema, table_name, index_name) IN (SELECT table_schema, table_name, index_name FROM information_schema.statistics \
                 WHERE {} AND (column_name IS NULL OR {})), NULL, {name})",
                self.has_protected(),
                self.is_protected()
            ),
            ("partitions", "table_rows" | "avg_row_length" | "data_length" | "index_length") => {
                format!("IF(partition_name IS NOT NULL AND {}, NULL, {name})", self.has_protected())
            }
            ("tables", "auto_increment") => format!(
                "IF((table_schema, table_name) IN ({}), NULL, {name})",
                self.counting_protected()
            ),
            // Those of a remote table hold its login.
            ("tables", "create_options") => format!("IF({name} LIKE '%`%', NULL, {name})"),
            _ => return name,
        };
        format!("{value} AS {name}")
    }

    /// No condition of the agent's gets past its `LIMIT`, and so to a row that it leaves out.
    pub fn cover(
        &self,
        (view, naming): (&str, [&str; 2]),
        columns: &[String],
        conditions: &[(String, String)],
    ) -> String {
        let has_parent = |schema| self.is_granted([schema, "referenced_table_name"]);
        let keys = match view {
            "key_column_usage" => format!(
                "referenced_table_name IS NULL OR {}",
                has_parent("referenced_table_schema")
            ),
            "check_constraints"
                if columns.iter().any(|it| it.eq_ignore_ascii_case("table_name")) =>
            {
                self.is_granted(["constraint_schema", "table_name"])
            }
            "check_constraints" => format!(
                "(constraint_schema, constraint_name) IN (SELECT constraint_schema, constraint_name \
                 FROM information_schema.table_constraints WHERE constraint_type = 'CHECK' AND {})",
                self.is_granted(TABLE)
            ),
            "referential_constraints" => has_parent("unique_constraint_schema"),
            "table_constraints" => format!(
                "constraint_type <> 'FOREIGN KEY' OR (table_schema, table_name, constraint_name) IN (SELECT constraint_schema, \
                 table_name, constraint_name FROM information_schema.referential_constraints WHERE {} AND {})",
                self.is_granted(["constraint_schema", "table_name"]),
                has_parent("unique_constraint_schema")
            ),
            _ => "TRUE".into(),
        };
        let own = conditions
            .iter()
            .filter(|(name, _)| columns.iter().any(|it| it.eq_ignore_ascii_case(name)));
        let narrowing: String = own.map(|(name, value)| format!(" AND {name} = {value}")).collect();
        format!(
            "SELECT {} FROM information_schema.{view} WHERE {} AND ({keys}){narrowing} LIMIT {}",
            list(columns.iter().map(|column| self.value(view, column))),
            self.is_granted(naming),
            u64::MAX
        )
    }
}
