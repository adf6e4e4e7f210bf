//! Who else could get at a connection's secrets. None is read here.

use std::fs::File;
use std::os::unix::fs::PermissionsExt;

use leine_policy::config::{Connection, Dialect, Secret};
use leine_policy::http::Level;

use super::Findings;
use crate::guard::Guard;

fn files(connection: &Connection) -> impl Iterator<Item = &std::path::Path> {
    let writer = connection.writer.iter().filter_map(|writer| writer.secret.as_ref());
    connection.secret.iter().chain(writer).filter_map(|secret| match secret {
        Secret::File(path) => Some(path.as_path()),
        Secret::Env(_) | Secret::Command(_) => None,
    })
}

pub fn placement(findings: &mut Findings, guard: &Guard, connection: &Connection) {
    let project = &guard.place.folder;
    // A guard.toml in the home folder would make every file part of the project.
    if guard.host.user_home.starts_with(project) {
        return;
    }
    for path in files(connection).filter(|path| path.starts_with(project)) {
        let message = format!(
            "the secret in `{}` lies in the project, where an agent or a commit may pick it up; move it out",
            path.display()
        );
        findings.add(Level::Warning, message);
    }
}

pub fn exposure(findings: &mut Findings, connection: &Connection) {
    for path in files(connection) {
        if path.metadata().is_ok_and(|file| file.permissions().mode() & 0o077 != 0) {
            let message = format!("other users may open `{}`; give it mode 600", path.display());
            findings.add(Level::Warning, message);
        }
    }
    let is_file = connection.database.as_ref().is_some_and(|it| it.dialect == Dialect::Sqlite);
    if connection.propose.is_empty() || is_file {
        return;
    }
    let secret = connection.writer.as_ref().map_or(&connection.secret, |writer| &writer.secret);
    let how = match secret {
        None => "log in without a secret".to_owned(),
        Some(kept @ Secret::Env(name)) if std::env::var_os(name).is_some() => {
            format!("read {kept}")
        }
        Some(kept @ Secret::File(path)) if File::open(path).is_ok() => format!("read {kept}"),
        // Whether a command asks for a touch or a PIN cannot be seen from here.
        Some(_) => return,
    };
    let message = format!(
        "an agent with your shell could {how} and write without you; use a `command` that asks you, or run Leine as another user"
    );
    findings.add(Level::Warning, message);
}
