//! Throwaway MariaDB or MySQL.

use std::path::PathBuf;
use std::process::Command;
use std::sync::LazyLock;

use crate::daemon::{Daemon, find_program, free_port, succeed};
use crate::{Database, Engine, Session, Variant};

/// Oracle's server under [`Variant::MySql`], and otherwise MariaDB. `root` needs no password.
pub struct MySql {
    daemon: Daemon,
    program: PathBuf,
    port: u16,
    is_mariadb: bool,
}

impl MySql {
    /// The server of this test process. Users are server-wide, so name them after their database.
    pub fn shared() -> &'static Self {
        static MARIADB: LazyLock<MySql> = LazyLock::new(MySql::start);
        static ORACLE: LazyLock<MySql> = LazyLock::new(MySql::start);
        if Variant::current(Engine::MariaDb) == Variant::MySql { &ORACLE } else { &MARIADB }
    }

    /// A server of the caller's own, which it may stop.
    pub fn start() -> Self {
        let is_mariadb = Variant::current(Engine::MariaDb) != Variant::MySql;
        let program = if is_mariadb {
            find_program("LEINE_TEST_MARIADBD", &["mariadbd"])
        } else {
            std::env::var_os("LEINE_TEST_MYSQLD")
                .map_or_else(|| crate::cache().join("mysql/bin/mysqld"), PathBuf::from)
        };
        let version = succeed(Command::new(&program).arg("--version"));
        assert_eq!(version.contains("MariaDB"), is_mariadb, "the wrong server: {version}");
        let mut server =
            Self { daemon: Daemon::new("KILL"), program, port: free_port(), is_mariadb };
        // The cache may lie in root's home, from where `nobody` could not start it.
        server.daemon.changes_user = !is_mariadb && rustix::process::geteuid().is_root();
        let mut install = if is_mariadb {
            server.daemon.command(find_program("LEINE_TEST_INSTALL_DB", &["mariadb-install-db"]))
        } else {
            server.daemon.command(&server.program)
        };
        install.args(server.storage_options());
        succeed(install.args(match is_mariadb {
            true => &["--auth-root-authentication-method=normal", "--skip-test-db"][..],
            false => &["--initialize-insecure"],
        }));
        server.restart();
        server
    }

    fn storage_options(&self) -> Vec<String> {
        let data = self.daemon.folder().join("data");
        let log = if self.is_mariadb { "log-file-size" } else { "redo-log-capacity" };
        let mut options = vec![
            "--no-defaults".into(),
            format!("--datadir={}", data.display()),
            format!("--innodb-{log}=32M"),
            "--innodb-flush-log-at-trx-commit=2".into(),
            "--innodb-doublewrite=0".into(),
            "--innodb-file-per-table=0".into(),
        ];
        if self.daemon.changes_user {
            options.push("--user=nobody".into());
        }
        options
    }

    pub fn is_mariadb(&self) -> bool {
        self.is_mariadb
    }

    pub fn port(&self) -> u16 {
        self.port
    }

    /// The error log, and the general log after `SET GLOBAL general_log = 1`.
    pub fn log(&self) -> String {
        self.daemon.read("log") + &self.daemon.read("general")
    }

    pub fn stop(&mut self) {
        self.daemon.stop();
    }

    /// Starts the server again on the same port and data, killing it first if it runs.
    pub fn restart(&mut self) {
        self.stop();
        let options = format!(
            "--port={} --bind-address=127.0.0.1 --socket={}/socket --skip-log-bin \
             --character-set-server=utf8mb4 --default-time-zone=+00:00 --max-connections=300 \
             --loose-mysqlx=0 --loose-debug-no-sync --general-log-file=../general",
            self.port,
            self.daemon.folder().display()
        );
        let mut arguments = self.storage_options();
        arguments.extend(options.split(' ').map(Into::into));
        let url = self.admin_url();
        self.daemon.start(&self.program, &arguments, || Session::try_open(&url).is_ok());
    }

    /// A new, empty database, with the logins of the thread's variant.
    pub fn database(&self) -> Database {
        Database::create(Engine::MariaDb, &self.admin_url(), "")
    }

    fn admin_url(&self) -> String {
        format!("mysql://root@127.0.0.1:{}/mysql", self.port)
    }
}
