//! A small shop, which fuzz/targets/sql.rs also includes.

use super::*;

pub const DIALECTS: [Dialect; 3] = [Dialect::Postgres, Dialect::Sqlite, Dialect::MySql];
const TOKEN: &str = "[tok_0123456789abcdef]";

pub fn catalog(dialect: Dialect) -> Catalog {
    let relations = [
        ("customers", "id email phone name plan", None),
        ("orders", "id customer_id total email", None),
        ("salaries", "id amount", None),
        ("contacts", "who address", Some("SELECT id, email FROM customers")),
        ("domains", "id domain", Some("SELECT id, substr(email, 5) FROM customers")),
        ("gmail", "id", Some("SELECT id FROM customers WHERE email LIKE '%gmail%'")),
    ];
    let mut catalog = Catalog::new(dialect, dialect == Dialect::Postgres);
    for (name, columns, definition) in relations {
        let column = |name: &str| Column {
            name: name.into(),
            type_name: "integer".into(),
            ..Column::default()
        };
        let relation = Relation {
            schema: "public".into(),
            name: name.into(),
            kind: if definition.is_some() { RelationKind::View } else { RelationKind::Table },
            visible: true,
            in_default_schema: true,
            columns: columns.split(' ').map(column).collect(),
            indexes: vec![Index {
                name: "key".into(),
                columns: vec!["id".into()],
                unique: true,
                ..Index::default()
            }],
            definition: definition.map(str::to_owned),
            depends: definition
                .map(|_| Name { schema: "public".into(), name: "customers".into() })
                .into_iter()
                .collect(),
            ..Relation::default()
        };
        catalog.relations.insert(name.into(), [relation].into());
    }
    for (name, origin, volatile) in [
        ("pg_advisory_lock", Origin::BuiltIn, true),
        ("net", Origin::User, false),
        ("to_json", Origin::BuiltIn, false),
    ] {
        let function = Function {
            name: name.into(),
            visible: true,
            takes_one: true,
            origin,
            volatile,
            ..Function::default()
        };
        catalog.functions.insert(name.into(), [function].into());
    }
    catalog
}

pub fn connection() -> Connection {
    let list = |entries: &str| entries.split(' ').map(str::to_owned).collect();
    Connection {
        name: "shop".into(),
        read: list("customers orders contacts domains gmail"),
        propose: list("orders customers"),
        mask: list("customers.email"),
        stand_in: list("customers.phone"),
        ..Connection::default()
    }
}

pub fn stand_ins() -> StandIns {
    let issued = Issued { value: "it's real".into(), columns: vec!["customers.phone".into()] };
    StandIns::new(&[7; 32], [(TOKEN.to_owned(), issued)].into())
}
