//! Throwaway PostgreSQL and PgBouncer.

use std::path::PathBuf;
use std::process::Command;
use std::sync::LazyLock;

use crate::daemon::{Daemon, find_program, free_port, succeed};
use crate::{Certificates, Database, Engine, Session, Variant, eventually};

/// The group of the limited logins.
pub(crate) const PASSWORDLESS: &str = "passwordless";

/// The superuser `postgres` and the limited logins need no password; every other role logs in with
/// SCRAM.
pub struct Postgres {
    daemon: Daemon,
    port: u16,
    settings: Vec<String>,
    standby: Option<Box<Postgres>>,
}

impl Postgres {
    /// The server of this test process. Roles are server-wide, so name them after their database.
    pub fn shared() -> &'static Self {
        static ALONE: LazyLock<Postgres> = LazyLock::new(Postgres::start);
        static REPLICATED: LazyLock<Postgres> = LazyLock::new(Postgres::start);
        if wants_standby() { &REPLICATED } else { &ALONE }
    }

    /// A server of the caller's own, which it may stop. It has a standby if the variant has.
    pub fn start() -> Self {
        let mut server = Self::prepare();
        server.restart();
        server.admin().execute(&format!("CREATE ROLE {PASSWORDLESS}"));
        if wants_standby() { server.with_standby() } else { server }
    }

    /// Adds a streaming replica, from which Leine reads the databases that are made from now on.
    /// A commit returns only once it is visible there.
    pub fn with_standby(mut self) -> Self {
        let mut standby = Self::without_data();
        let copy = format!("-D data -R -N -c fast -h 127.0.0.1 -p {} -U postgres", self.port);
        succeed(standby.daemon.command(program("pg_basebackup")).args(copy.split(' ')));
        standby.settings.clone_from(&self.settings);
        standby.restart();
        self.standby = Some(Box::new(standby));

        let admin = self.admin();
        admin.execute("ALTER SYSTEM SET synchronous_standby_names = '*'");
        admin.execute("SELECT pg_reload_conf()");
        eventually("commits wait for the standby", || {
            admin.value("SELECT count(*) FROM pg_stat_replication WHERE sync_state = 'sync'") == 1
        });
        self
    }

    /// A server that offers TLS, and demands it of every role but `postgres`.
    pub fn start_with_tls(certificates: &Certificates) -> Self {
        let mut server = Self::prepare();
        server.daemon.write("data/server.crt", std::fs::read(&certificates.certificate).unwrap());
        server.daemon.write("data/server.key", std::fs::read(&certificates.key).unwrap());
        server.admit("hostssl");
        server.settings.push("ssl=on".into());
        server.restart();
        server
    }

    /// Restarts with `NAME.crt` and `NAME.key`. Logins need TLS and no password, and with a
    /// `client_ca` a certificate from it.
    pub fn present(&mut self, files: &Certificates, name: &str, client_ca: Option<&str>) {
        let copy =
            |from: String, to| self.daemon.write(to, std::fs::read(files.path(&from)).unwrap());
        copy(format!("{name}.crt"), "data/server.crt");
        copy(format!("{name}.key"), "data/server.key");
        let mut rules =
            "host all postgres 127.0.0.1/32 trust\nhostssl all all 127.0.0.1/32 trust".to_owned();
        if let Some(ca) = client_ca {
            copy(format!("{ca}.crt"), "data/root.crt");
            self.settings.push("ssl_ca_file=root.crt".into());
            rules.push_str(" clientcert=verify-ca");
        }
        self.daemon.write("data/pg_hba.conf", rules + "\n");
        self.settings.push("ssl=on".into());
        self.restart();
    }

    /// Holds from the next restart.
    pub fn configure(&mut self, setting: &str) {
        self.settings.push(setting.into());
        if let Some(standby) = &mut self.standby {
            standby.configure(setting);
        }
    }

    /// Fails with what psql printed.
    pub fn try_psql(url: &str, home: &std::path::Path) -> Result<(), String> {
        let mut psql = std::process::Command::new(program("psql"));
        let output =
            psql.env_clear().env("HOME", home).args(["-Xwc", "SELECT 1", url]).output().unwrap();
        if output.status.success() {
            Ok(())
        } else {
            Err(format!("{}: {}", output.status, String::from_utf8_lossy(&output.stderr)))
        }
    }

    fn prepare() -> Self {
        let server = Self::without_data();
        let options = "-D data -U postgres -A trust -E UTF8 --locale=C --no-sync";
        succeed(server.daemon.command(program("initdb")).args(options.split(' ')));
        server.admit("host");
        server
    }

    fn without_data() -> Self {
        let settings = "listen_addresses=127.0.0.1 unix_socket_directories= fsync=off \
             full_page_writes=off max_connections=300 shared_buffers=128MB timezone=UTC \
             autovacuum=off synchronous_commit=remote_apply wal_retrieve_retry_interval=100ms";
        let settings = settings.split(' ').map(Into::into).collect();
        Self { daemon: Daemon::new("INT"), port: free_port(), settings, standby: None }
    }

    fn admin(&self) -> Session {
        Session::open(&url(self.port, "postgres"))
    }

    fn admit(&self, transport: &str) {
        let rules = format!(
            "host all,replication postgres 127.0.0.1/32 trust\n\
             {transport} all +{PASSWORDLESS} 127.0.0.1/32 trust\n\
             {transport} all all 127.0.0.1/32 scram-sha-256\n"
        );
        self.daemon.write("data/pg_hba.conf", rules);
    }

    pub fn port(&self) -> u16 {
        self.port
    }

    /// What the server and its standby have logged.
    pub fn log(&self) -> String {
        let of_standby = self.standby.as_ref().map(|standby| standby.log());
        self.daemon.read("log") + &of_standby.unwrap_or_default()
    }

    pub fn stop(&mut self) {
        if let Some(standby) = &mut self.standby {
            standby.stop();
        }
        self.daemon.stop();
    }

    /// Starts the server again on the same port and data, stopping it first if it runs.
    pub fn restart(&mut self) {
        self.stop();
        let mut arguments = vec!["-D".to_owned(), "data".to_owned(), format!("-p{}", self.port)];
        arguments.extend(self.settings.iter().map(|setting| format!("-c{setting}")));
        let url = url(self.port, "postgres");
        self.daemon.start(&program("postgres"), &arguments, || Session::try_open(&url).is_ok());
        if let Some(standby) = &mut self.standby {
            standby.restart();
        }
    }

    /// Takes the copy that [`Self::fail_over`] goes on with.
    pub fn replicate(&self) {
        let copy = format!("-D copy -N -c fast -h 127.0.0.1 -p {} -U postgres", self.port);
        succeed(self.daemon.command(program("pg_basebackup")).args(copy.split(' ')));
    }

    /// Replaces the server, at its address, by a replica that lacks all later commits.
    pub fn fail_over(&mut self) {
        self.stop();
        succeed(self.daemon.command("sh").args(["-c", "rm -r data && mv copy data"]));
        self.restart();
    }

    /// A new, empty database, with the logins of the thread's variant.
    pub fn database(&self) -> Database {
        self.create("")
    }

    /// The same in another encoding than UTF-8.
    pub fn database_in(&self, encoding: &str) -> Database {
        self.create(&format!("TEMPLATE template0 ENCODING '{encoding}'"))
    }

    fn create(&self, options: &str) -> Database {
        let database = Database::create(Engine::Postgres, &url(self.port, "postgres"), options);
        match &self.standby {
            Some(standby) => database.with_standby(standby.port),
            None => database,
        }
    }
}

fn wants_standby() -> bool {
    Variant::current(Engine::Postgres) == Variant::PostgresStandby
}

fn url(port: u16, database: &str) -> String {
    format!("postgres://postgres@127.0.0.1:{port}/{database}")
}

fn program(name: &str) -> PathBuf {
    let folder = std::env::var("LEINE_TEST_PG_BIN")
        .unwrap_or_else(|_| succeed(Command::new("pg_config").arg("--bindir")));
    PathBuf::from(folder.trim()).join(name)
}

/// A pooler in transaction mode with a single server connection, so all its clients share state.
pub struct PgBouncer {
    _daemon: Daemon,
    url: String,
}

impl PgBouncer {
    pub fn start(database: &Database) -> Self {
        let (mut daemon, port) = (Daemon::new("TERM"), free_port());
        let settings = format!(
            "[databases]\n* = host=127.0.0.1 port={} user=postgres\n[pgbouncer]\n\
             listen_addr = 127.0.0.1\nlisten_port = {port}\nunix_socket_dir =\nauth_type = any\n\
             pool_mode = transaction\ndefault_pool_size = 1\n",
            database.port()
        );
        daemon.write("pgbouncer.ini", settings);
        let url = url(port, database.name());
        let program = find_program("LEINE_TEST_PGBOUNCER", &["pgbouncer"]);
        daemon.start(&program, &["pgbouncer.ini".into()], || Session::try_open(&url).is_ok());
        Self { _daemon: daemon, url }
    }

    pub fn url(&self) -> &str {
        &self.url
    }
}
