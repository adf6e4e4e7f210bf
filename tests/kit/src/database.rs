//! A database of one test's own.

use std::ops::Deref;
use std::sync::atomic::{AtomicU32, Ordering};

use tempfile::TempDir;

use crate::{MySql, Postgres, Session};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Engine {
    Sqlite,
    Postgres,
    /// Or MySQL, if `LEINE_TEST_MYSQLD` names it.
    MariaDb,
}

impl Engine {
    /// The one of three spellings that this engine understands.
    pub fn pick<T>(self, sqlite: T, postgres: T, mariadb: T) -> T {
        match self {
            Self::Sqlite => sqlite,
            Self::Postgres => postgres,
            Self::MariaDb => mariadb,
        }
    }
}

/// It dereferences to a superuser's [`Session`], and is removed when dropped.
pub struct Database {
    pub engine: Engine,
    name: String,
    url: String,
    session: Session,
    owner: Owner,
}

enum Owner {
    Folder { _removed_on_drop: TempDir },
    Server { admin_url: String },
}

impl Database {
    /// An empty database, on the shared server of its engine.
    pub fn new(engine: Engine) -> Self {
        match engine {
            Engine::Postgres => Postgres::shared().database(),
            Engine::MariaDb => MySql::shared().database(),
            Engine::Sqlite => {
                let folder = tempfile::tempdir().unwrap();
                let url = format!("sqlite:{}", folder.path().join("main.db").display());
                let owner = Owner::Folder { _removed_on_drop: folder };
                Self { engine, name: "main".into(), session: Session::open(&url), url, owner }
            }
        }
    }

    pub(crate) fn create(engine: Engine, admin_url: &str) -> Self {
        static COUNT: AtomicU32 = AtomicU32::new(0);
        let name = format!("test_{:05}", COUNT.fetch_add(1, Ordering::Relaxed));
        Session::open(admin_url).execute(&format!("CREATE DATABASE {name}"));
        let url = format!("{}/{name}", admin_url.rsplit_once('/').unwrap().0);
        let owner = Owner::Server { admin_url: admin_url.into() };
        Self { engine, name, session: Session::open(&url), url, owner }
    }

    /// Unique within the test process, except on SQLite.
    pub fn name(&self) -> &str {
        &self.name
    }

    /// The superuser's URL, which needs no secret.
    pub fn url(&self) -> &str {
        &self.url
    }

    pub fn port(&self) -> u16 {
        let address = self.url.rsplit_once('/').unwrap().0;
        address.rsplit_once(':').unwrap().1.parse().expect("SQLite has no port")
    }

    /// A further connection, for holding locks or after a restart.
    pub fn session(&self) -> Session {
        Session::open(&self.url)
    }

    /// A `[connections.NAME]` table for this database, ending with the lines in `rights`.
    pub fn connection(&self, name: &str, rights: &str) -> String {
        format!(
            "[connections.{name}]\nplugin = \"database\"\nwhy = \"Tests\"\nexpires = \"never\"\n\
             url = \"{}\"\n{rights}\n",
            self.url
        )
    }
}

impl Deref for Database {
    type Target = Session;

    fn deref(&self) -> &Session {
        &self.session
    }
}

impl Drop for Database {
    fn drop(&mut self) {
        let Owner::Server { admin_url } = &self.owner else { return };
        // The test may have stopped the server, or failed while it held a lock.
        let Ok(admin) = Session::try_open(admin_url) else { return };
        let _ = admin.try_execute(&match self.engine {
            Engine::Postgres => format!("DROP DATABASE {} WITH (FORCE)", self.name),
            _ => format!("SET lock_wait_timeout = 1; DROP DATABASE {}", self.name),
        });
    }
}
