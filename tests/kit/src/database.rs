//! A database of one test's own.

use std::ops::Deref;
use std::sync::atomic::{AtomicU32, Ordering};

use tempfile::TempDir;

use crate::postgres::PASSWORDLESS;
use crate::{MySql, Postgres, Session, Variant};

/// A dialect of SQL. The [`Variant`] says which server speaks it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Engine {
    Sqlite,
    Postgres,
    /// Or Oracle's MySQL.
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
    /// The superuser's URL on the server that Leine reads from.
    read_server_url: String,
    is_limited: bool,
    session: Session,
    owner: Owner,
}

enum Owner {
    Folder { _removed_on_drop: TempDir },
    Server { admin_url: String },
}

impl Database {
    /// An empty database, on the shared server of the thread's [`Variant`].
    pub fn new(engine: Engine) -> Self {
        match engine {
            Engine::Postgres => Postgres::shared().database(),
            Engine::MariaDb => MySql::shared().database(),
            Engine::Sqlite => {
                let folder = tempfile::tempdir().unwrap();
                let url = format!("sqlite:{}", folder.path().join("main.db").display());
                let owner = Owner::Folder { _removed_on_drop: folder };
                Self::open(engine, "main".into(), url, owner)
            }
        }
    }

    pub(crate) fn create(engine: Engine, admin_url: &str, options: &str) -> Self {
        static COUNT: AtomicU32 = AtomicU32::new(0);
        let name = format!("test_{:05}", COUNT.fetch_add(1, Ordering::Relaxed));
        Session::open(admin_url).execute(&format!("CREATE DATABASE {name} {options}"));
        let url = format!("{}/{name}", admin_url.rsplit_once('/').unwrap().0);
        let owner = Owner::Server { admin_url: admin_url.into() };
        let database = Self::open(engine, name, url, owner);
        if Variant::current(engine).is_limited() { database.limited() } else { database }
    }

    fn open(engine: Engine, name: String, url: String, owner: Owner) -> Self {
        let (session, read_server_url) = (Session::open(&url), url.clone());
        Self { engine, name, url, read_server_url, is_limited: false, session, owner }
    }

    pub(crate) fn with_standby(mut self, port: u16) -> Self {
        self.read_server_url =
            self.url.replace(&format!(":{}/", self.port()), &format!(":{port}/"));
        self
    }

    /// Gives Leine the least-privileged logins that the docs recommend, whatever the variant. They
    /// need no password, and their grants cover whatever is created from now on.
    pub fn limited(mut self) -> Self {
        if self.is_limited {
            return self;
        }
        let (name, reader, writer) = (&self.name, self.reader(), self.writer());
        self.execute(&match self.engine {
            Engine::Sqlite => panic!("SQLite has no logins"),
            Engine::Postgres => format!(
                "CREATE ROLE {reader} LOGIN IN ROLE {PASSWORDLESS};
                 CREATE ROLE {writer} LOGIN IN ROLE {PASSWORDLESS};
                 ALTER ROLE {reader} SET default_transaction_read_only = on;
                 ALTER DEFAULT PRIVILEGES GRANT USAGE ON SCHEMAS TO {reader}, {writer};
                 ALTER DEFAULT PRIVILEGES GRANT SELECT ON TABLES TO {reader};
                 ALTER DEFAULT PRIVILEGES GRANT SELECT, INSERT, UPDATE, DELETE ON TABLES TO {writer};
                 ALTER DEFAULT PRIVILEGES GRANT USAGE ON SEQUENCES TO {writer}"
            ),
            Engine::MariaDb => format!(
                "CREATE USER {reader}, {writer};
                 GRANT SELECT, SHOW VIEW ON {name}.* TO {reader};
                 GRANT SELECT, SHOW VIEW, INSERT, UPDATE, DELETE, TRIGGER ON {name}.* TO {writer}"
            ),
        });
        self.is_limited = true;
        self
    }

    /// The name of the limited reader.
    pub fn reader(&self) -> String {
        format!("{}_reader", self.name)
    }

    /// The name of the limited writer.
    pub fn writer(&self) -> String {
        format!("{}_writer", self.name)
    }

    /// Grants both limited logins something further, such as `SELECT ON other.*`. A superuser has
    /// it already.
    #[track_caller]
    pub fn grant(&self, what: &str) {
        if self.is_limited {
            self.execute(&format!("GRANT {what} TO {}, {}", self.reader(), self.writer()));
        }
    }

    /// The `url` line of a connection that follows the variant, and its `writer` line if limited.
    pub fn logins(&self) -> String {
        if !self.is_limited {
            return format!("url = {:?}", self.read_server_url);
        }
        let writer = with_user(&self.url, &self.writer());
        format!("url = {:?}\nwriter = {{ url = {writer:?} }}", self.reader_url())
    }

    /// Where and as whom Leine reads.
    pub fn reader_url(&self) -> String {
        if self.is_limited {
            with_user(&self.read_server_url, &self.reader())
        } else {
            self.read_server_url.clone()
        }
    }

    /// A superuser's connection to the server that Leine reads from, to watch it there.
    pub fn read_server(&self) -> Session {
        Session::open(&self.read_server_url)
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

    /// A `[connections.NAME]` table for this database's superuser, ending with the lines in `rights`.
    pub fn connection(&self, name: &str, rights: &str) -> String {
        format!(
            "[connections.{name}]\nplugin = \"database\"\nwhy = \"Tests\"\nexpires = \"never\"\n\
             url = \"{}\"\n{rights}\n",
            self.url
        )
    }
}

fn with_user(url: &str, user: &str) -> String {
    format!("{}://{user}@{}", url.split_once("://").unwrap().0, url.split_once('@').unwrap().1)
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
