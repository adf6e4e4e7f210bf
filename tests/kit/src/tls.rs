//! A private certificate authority.

use std::path::PathBuf;
use std::process::Command;

use tempfile::TempDir;

use crate::daemon::succeed;

/// A fresh CA, and a certificate from it that is valid for `localhost` but not for `127.0.0.1`.
pub struct Certificates {
    pub ca: PathBuf,
    pub certificate: PathBuf,
    pub key: PathBuf,
    _folder: TempDir,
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
            succeed(Command::new("openssl").current_dir(&folder).args(words));
        }
        let [ca, certificate, key] =
            ["ca.pem", "certificate.pem", "key.pem"].map(|name| folder.path().join(name));
        Self { ca, certificate, key, _folder: folder }
    }
}
