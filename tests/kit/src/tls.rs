//! A private certificate authority.

use std::path::PathBuf;
use std::process::Command;

use tempfile::TempDir;

use crate::daemon::succeed;

/// Node's folder comes first in `PATH`, and its newer OpenSSL makes no version 1 certificates.
fn system_openssl() -> Command {
    let mut command = Command::new("openssl");
    command.env("PATH", "/usr/bin:/bin");
    command
}

/// A fresh CA, and a certificate from it that is valid for `localhost` but not for `127.0.0.1`.
pub struct Certificates {
    pub ca: PathBuf,
    pub certificate: PathBuf,
    pub key: PathBuf,
    folder: TempDir,
}

impl Certificates {
    pub fn generate() -> Self {
        let folder = tempfile::tempdir().unwrap();
        let request = "req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -days 2";
        for subject in [
            "-subj /CN=test-ca -keyout ca.key -out ca.pem",
            "-subj /CN=localhost -keyout key.pem -out certificate.pem -CA ca.pem -CAkey ca.key \
             -addext subjectAltName=DNS:localhost -addext basicConstraints=critical,CA:FALSE",
        ] {
            let words = request.split(' ').chain(subject.split(' '));
            succeed(system_openssl().current_dir(&folder).args(words));
        }
        let [ca, certificate, key] =
            ["ca.pem", "certificate.pem", "key.pem"].map(|name| folder.path().join(name));
        Self { ca, certificate, key, folder }
    }

    pub fn path(&self, file: &str) -> PathBuf {
        self.folder.path().join(file)
    }

    /// Makes `NAME.key` and `NAME.crt`, which holds its issuers' certificates too. It signs itself
    /// if `issuer` is `name`, and is of version 1 without `extensions`. With 0 `days` it has expired.
    pub fn issue(&self, name: &str, common_name: &str, issuer: &str, days: u8, extensions: &str) {
        let openssl = |words: String| {
            succeed(system_openssl().current_dir(&self.folder).args(words.split(' ')))
        };
        let kind = if name == "root" { "rsa:2048" } else { "ec -pkeyopt ec_paramgen_curve:P-256" };
        openssl(format!(
            "req -new -nodes -newkey {kind} -subj /CN={common_name} -keyout {name}.key -out request"
        ));
        let mut sign = format!("x509 -req -in request -days {days} ");
        let mut issuers = String::new();
        if issuer == name {
            sign += &format!("-signkey {name}.key");
        } else {
            sign += &format!("-CA {issuer}.crt -CAkey {issuer}.key -CAcreateserial");
            issuers = std::fs::read_to_string(self.path(&format!("{issuer}.crt"))).unwrap();
        }
        if !extensions.is_empty() {
            std::fs::write(self.path("extensions"), extensions.replace(' ', "\n")).unwrap();
            sign += " -extfile extensions";
        }
        std::fs::write(self.path(&format!("{name}.crt")), openssl(sign) + &issuers).unwrap();
    }
}
