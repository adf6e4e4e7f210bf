//! Commands run with a terminal, as a person would, or without one, as an agent would.

use std::fs::File;
use std::io::{Read, Write};
use std::os::unix::process::CommandExt;
use std::process::{Child, Command, ExitStatus, Stdio};
use std::sync::Arc;
use std::thread::JoinHandle;
use std::time::{Duration, Instant};

use parking_lot::Mutex;
use rustix::fs::{Mode, OFlags};
use rustix::pty::{self, OpenptFlags};
use rustix::termios::{LocalModes, tcgetattr};
use serde_json::Value;

use crate::{PATIENCE, eventually};

const PASSPHRASE_PROMPT: &str = "assphrase: ";

/// A command that has ended. On a terminal, everything it showed is in `stdout`.
#[derive(Clone, Debug)]
pub struct Run {
    pub status: ExitStatus,
    pub stdout: String,
    pub stderr: String,
}

impl Run {
    /// Runs `command` with `input` on a pipe, and out of reach of the developer's terminal.
    #[track_caller]
    pub fn piped(command: &mut Command, input: &str) -> Self {
        new_session(command, false);
        command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped());
        let mut child = command.spawn().unwrap_or_else(|error| panic!("{command:?}: {error}"));
        let stdout = Capture::start(child.stdout.take().unwrap());
        let stderr = Capture::start(child.stderr.take().unwrap());
        let _ = child.stdin.take().unwrap().write_all(input.as_bytes());
        let start = Instant::now();
        eventually("the command ends", || {
            if start.elapsed() > PATIENCE - Duration::from_secs(1) {
                child.kill().unwrap();
            }
            stdout.is_over() && stderr.is_over()
        });
        Self { status: child.wait().unwrap(), stdout: stdout.text(), stderr: stderr.text() }
    }

    #[track_caller]
    pub fn ok(&self) -> &Self {
        assert!(self.status.success(), "{}:\n{}", self.status, self.text());
        self
    }

    #[track_caller]
    pub fn fails(&self) -> &Self {
        assert!(self.status.code().is_some_and(|code| code != 0), "{self:?}");
        self.lacks("panicked at")
    }

    /// Stdout, then stderr.
    pub fn text(&self) -> String {
        format!("{}{}", self.stdout, self.stderr)
    }

    #[track_caller]
    pub fn has(&self, text: &str) -> &Self {
        assert!(self.text().contains(text), "`{text}` is missing:\n{}", self.text());
        self
    }

    #[track_caller]
    pub fn lacks(&self, text: &str) -> &Self {
        assert!(!self.text().contains(text), "`{text}` shows:\n{}", self.text());
        self
    }

    #[track_caller]
    pub fn json(&self) -> Value {
        match serde_json::from_str(&self.ok().stdout) {
            Ok(value) => value,
            Err(error) => panic!("{error}:\n{}", self.stdout),
        }
    }
}

/// A running command on a pseudo-terminal of its own. Dropping it kills the command.
pub struct Terminal {
    child: Child,
    keyboard: File,
    screen: Capture,
    /// How much of the screen earlier waits have consumed.
    read: usize,
}

impl Terminal {
    pub fn start(mut command: Command) -> Self {
        let master = pty::openpt(OpenptFlags::RDWR | OpenptFlags::NOCTTY).unwrap();
        rustix::io::fcntl_setfd(&master, rustix::io::FdFlags::CLOEXEC).unwrap();
        pty::grantpt(&master).unwrap();
        pty::unlockpt(&master).unwrap();
        let flags = OFlags::RDWR | OFlags::NOCTTY | OFlags::CLOEXEC;
        let name = pty::ptsname(&master, Vec::new()).unwrap();
        let slave = rustix::fs::open(name, flags, Mode::empty()).unwrap();
        command.stdin(slave.try_clone().unwrap()).stdout(slave.try_clone().unwrap()).stderr(slave);
        new_session(&mut command, true);
        let child = command.spawn().unwrap();
        let keyboard = File::from(master);
        Self { child, screen: Capture::start(keyboard.try_clone().unwrap()), keyboard, read: 0 }
    }

    /// Everything shown so far.
    pub fn screen(&self) -> String {
        self.screen.text().replace('\r', "")
    }

    pub fn has_ended(&self) -> bool {
        self.screen.is_over()
    }

    /// Waits for the first of `texts` to appear, and gives which; `None` if the command ends first.
    #[track_caller]
    pub fn wait_for_any(&mut self, texts: &[&str]) -> Option<usize> {
        let start = Instant::now();
        loop {
            let (is_over, screen) = (self.screen.is_over(), self.screen());
            let unread = screen.get(self.read..).unwrap_or_default();
            let ends = texts.iter().enumerate();
            let ends = ends.filter_map(|(n, text)| Some((unread.find(text)? + text.len(), n)));
            if let Some((end, which)) = ends.min() {
                self.read += end;
                return Some(which);
            } else if is_over {
                return None;
            }
            assert!(start.elapsed() < PATIENCE, "gave up waiting for {texts:?}:\n{screen}");
            std::thread::sleep(Duration::from_millis(2));
        }
    }

    /// Waits for `text`, and gives everything shown so far.
    #[track_caller]
    pub fn expect(&mut self, text: &str) -> String {
        let found = self.wait_for_any(&[text]).is_some();
        assert!(found, "the command ended without `{text}`:\n{}", self.screen());
        self.screen()
    }

    /// Waits for the passphrase prompt, and gives everything shown so far.
    #[track_caller]
    pub fn expect_passphrase_prompt(&mut self) -> String {
        self.expect(PASSPHRASE_PROMPT)
    }

    pub fn type_line(&mut self, line: &str) {
        let _ = self.keyboard.write_all(format!("{line}\n").as_bytes());
    }

    /// Types once the echo is off, which follows the prompt sooner than a person could type.
    #[track_caller]
    pub fn type_secret(&mut self, secret: &str) {
        eventually("the echo is off", || {
            let echoes = tcgetattr(&self.keyboard)
                .is_ok_and(|modes| modes.local_modes.contains(LocalModes::ECHO));
            !echoes || self.screen.is_over()
        });
        self.type_line(secret);
    }

    /// Types `passphrase` at every prompt for one and agrees to commit, until the command ends.
    #[track_caller]
    pub fn confirm(mut self, passphrase: &str) -> Run {
        while let Some(prompt) = self.wait_for_any(&[PASSPHRASE_PROMPT, "[y/N] "]) {
            if prompt == 0 { self.type_secret(passphrase) } else { self.type_line("y") }
        }
        self.finish()
    }

    /// Waits for the command to end.
    #[track_caller]
    pub fn finish(mut self) -> Run {
        self.wait_for_any(&[]);
        Run { status: self.child.wait().unwrap(), stdout: self.screen(), stderr: String::new() }
    }

    /// Sends SIGKILL.
    pub fn kill(mut self) -> Run {
        self.child.kill().unwrap();
        self.finish()
    }
}

impl Drop for Terminal {
    fn drop(&mut self) {
        let _ = self.child.kill();
        let _ = self.child.wait();
    }
}

struct Capture {
    bytes: Arc<Mutex<Vec<u8>>>,
    reader: JoinHandle<()>,
}

impl Capture {
    fn start(mut stream: impl Read + Send + 'static) -> Self {
        let bytes = Arc::new(Mutex::new(Vec::new()));
        let sink = Arc::clone(&bytes);
        let reader = std::thread::spawn(move || {
            let mut chunk = [0; 8192];
            while let Ok(length @ 1..) = stream.read(&mut chunk) {
                sink.lock().extend(&chunk[..length]);
            }
        });
        Self { bytes, reader }
    }

    fn is_over(&self) -> bool {
        self.reader.is_finished()
    }

    fn text(&self) -> String {
        String::from_utf8_lossy(&self.bytes.lock()).into_owned()
    }
}

#[expect(unsafe_code, reason = "the standard library has no other way to start a session")]
fn new_session(command: &mut Command, stdin_is_its_terminal: bool) {
    // SAFETY: the closure makes two async-signal-safe system calls, and descriptor 0 is open.
    unsafe {
        command.pre_exec(move || {
            rustix::process::setsid()?;
            if stdin_is_its_terminal {
                rustix::process::ioctl_tiocsctty(std::os::fd::BorrowedFd::borrow_raw(0))?;
            }
            Ok(())
        });
    }
}
