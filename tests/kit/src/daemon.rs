//! A server process that ends with the test process, however that ends.

use std::ffi::OsStr;
use std::fs::File;
use std::io::Write;
use std::net::{Ipv4Addr, TcpListener};
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::{Child, Command, Stdio};

use tempfile::TempDir;

const NOBODY: u32 = 65534;

/// Statics are never dropped and a killed process cleans up nothing, so a shell waits for our end
/// of its pipe to close. A line on the pipe asks it to keep the folder.
const SUPERVISOR: &str = r#"signal=$1 folder=$2; shift 2
"$@" </dev/null &
read -r keep
kill -s "$signal" $!
wait
[ -n "$keep" ] || rm -rf "$folder""#;

pub(crate) struct Daemon {
    folder: TempDir,
    stop_signal: &'static str,
    supervisor: Option<Child>,
    /// The program is started as root, if the tests run as root, and becomes `nobody` by itself.
    pub changes_user: bool,
}

impl Daemon {
    pub fn new(stop_signal: &'static str) -> Self {
        // Not under TMPDIR, which may be closed to the server's user or too long for a socket.
        let folder = tempfile::Builder::new().prefix("leine-server-").tempdir_in("/tmp").unwrap();
        hand_over(folder.path());
        Self { folder, stop_signal, supervisor: None, changes_user: false }
    }

    pub fn folder(&self) -> &Path {
        self.folder.path()
    }

    /// Writes a file that only the server's user may read.
    pub fn write(&self, name: &str, content: impl AsRef<[u8]>) {
        let path = self.folder().join(name);
        std::fs::write(&path, content).unwrap();
        rustix::fs::chmod(&path, rustix::fs::Mode::RUSR | rustix::fs::Mode::WUSR).unwrap();
        hand_over(&path);
    }

    /// A file's text, or nothing if it is missing. The program's own output is in `log`.
    pub fn read(&self, name: &str) -> String {
        String::from_utf8_lossy(&std::fs::read(self.folder().join(name)).unwrap_or_default()).into()
    }

    /// A command that runs in the folder, as the server's user.
    pub fn command(&self, program: impl AsRef<OsStr>) -> Command {
        let mut command = Command::new(program);
        command.current_dir(self.folder()).env("HOME", self.folder()).env("TMPDIR", self.folder());
        if rustix::process::geteuid().is_root() && !self.changes_user {
            command.uid(NOBODY).gid(NOBODY);
        }
        command
    }

    pub fn start(&mut self, program: &Path, arguments: &[String], ready: impl Fn() -> bool) {
        let log =
            File::options().create(true).append(true).open(self.folder().join("log")).unwrap();
        let mut command = self.command("/bin/sh");
        command.args(["-c", SUPERVISOR, "sh", self.stop_signal]).arg(self.folder());
        command.arg(program).args(arguments).process_group(0);
        command.stdin(Stdio::piped()).stdout(log.try_clone().unwrap()).stderr(log);
        self.supervisor = Some(command.spawn().unwrap());
        let start = std::time::Instant::now();
        while !ready() {
            let log = self.read("log");
            assert!(start.elapsed() < crate::PATIENCE, "{program:?} did not start:\n{log}");
            std::thread::sleep(std::time::Duration::from_millis(25));
        }
    }

    pub fn stop(&mut self) {
        if let Some(mut supervisor) = self.supervisor.take() {
            let _ = supervisor.stdin.take().unwrap().write_all(b"keep\n");
            let _ = supervisor.wait();
        }
    }
}

impl Drop for Daemon {
    fn drop(&mut self) {
        self.stop();
    }
}

fn hand_over(path: &Path) {
    if rustix::process::geteuid().is_root() {
        std::os::unix::fs::chown(path, Some(NOBODY), Some(NOBODY)).unwrap();
    }
}

/// Runs `command` to its end and gives its stdout.
#[track_caller]
pub(crate) fn succeed(command: &mut Command) -> String {
    let output = command
        .output()
        .unwrap_or_else(|error| panic!("{command:?}: {error}; scripts/test installs it"));
    assert!(output.status.success(), "{command:?}: {output:?}");
    String::from_utf8_lossy(&output.stdout).into_owned()
}

/// The program that `variable` names, or else the first of `names` that is installed.
pub(crate) fn find_program(variable: &str, names: &[&str]) -> PathBuf {
    let path = format!("{}:/usr/sbin", std::env::var("PATH").unwrap_or_default());
    let mut installed = names
        .iter()
        .flat_map(|name| std::env::split_paths(&path).map(move |folder| folder.join(name)));
    std::env::var_os(variable)
        .map(PathBuf::from)
        .or_else(|| installed.find(|program| program.is_file()))
        .unwrap_or_else(|| panic!("`{}` is missing; run scripts/test or set {variable}", names[0]))
}

/// A loopback port on which nothing listens. It lies below the ports of outgoing connections, so
/// it stays free while its server restarts.
pub fn free_port() -> u16 {
    let unused = |port: &u16| TcpListener::bind((Ipv4Addr::LOCALHOST, *port)).is_ok();
    let mut random = fastrand::Rng::with_seed(fastrand::u64(..) ^ u64::from(std::process::id()));
    std::iter::repeat_with(|| random.u16(12_000..32_000)).find(unused).unwrap()
}
