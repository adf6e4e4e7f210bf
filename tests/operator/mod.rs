//! The commands with which a person sets Leine up and looks after it.

mod check;
mod demo;
mod init;
mod readme;
mod rights;

use leine_testkit::{Database, Engine};

const PASSWORD: &str = "p@ss/w0rd#1";

/// A login of this database's own with [`PASSWORD`], and its url without the password.
fn login(db: &Database, role: &str, grants: &[&str]) -> String {
    let user = format!("{role}_{}", db.name());
    let (create, account) = match db.engine {
        Engine::Postgres => ("LOGIN PASSWORD", user.clone()),
        _ => ("IDENTIFIED BY", format!("{user}@'127.0.0.1'")),
    };
    db.execute(&format!("CREATE USER {account} {create} '{PASSWORD}'"));
    grants.iter().for_each(|grant| db.execute(&format!("GRANT {grant} TO {account}")));
    url_as(db, &user)
}

fn url_as(db: &Database, user: &str) -> String {
    let scheme = db.url().split_once(':').unwrap().0;
    format!("{scheme}://{user}@{}", db.url().split_once('@').unwrap().1)
}

/// Makes a test for each server of each listed function, which takes the engine.
macro_rules! on_servers {
    ($($test:ident),*) => {
        mod postgres {
            $(#[test]
            fn $test() {
                super::$test(leine_testkit::Engine::Postgres);
            })*
        }
        mod mariadb {
            $(#[test]
            fn $test() {
                super::$test(leine_testkit::Engine::MariaDb);
            })*
        }
    };
}
use on_servers;
