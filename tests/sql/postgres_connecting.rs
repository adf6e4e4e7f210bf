//! TLS as psql means it, and PgBouncer in transaction mode.

use std::io::{Read, Write};
use std::net::TcpListener;
use std::sync::Arc;

use leine_testkit::{Certificates, Engine, PgBouncer, Postgres, Session, eventually};
use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, PrivateKeyDer};
use rustls::sign::{CertifiedKey, SingleCertAndKey};
use serde_json::json;

use super::connecting::{login, use_reader};
use super::shop::Shop;

#[test]
fn sslmode_means_what_it_means_in_psql() {
    let (ours, theirs) = (Certificates::generate(), Certificates::generate());
    let server = Postgres::start_with_tls(&ours);
    let mut shop = Shop::on(server.database());
    let by_address = use_reader(&mut shop);
    let by_name = by_address.replace("127.0.0.1", "localhost");
    let [ours, theirs] = [&ours, &theirs].map(|them| format!("&sslrootcert={}", them.ca.display()));
    for (url, mode, root, connects) in [
        (&by_address, "disable", "", false),
        (&by_address, "allow", "", true),
        (&by_address, "prefer", "", true),
        (&by_address, "require", "", true),
        (&by_address, "require", &theirs, false),
        (&by_address, "verify-ca", &ours, true),
        (&by_address, "verify-ca", &theirs, false),
        (&by_address, "verify-full", &ours, false),
        (&by_name, "verify-full", &ours, true),
        (&by_name, "verify-full", &theirs, false),
        (&by_name, "verify-full", "", false),
    ] {
        shop.set(&format!("url = \"{url}?sslmode={mode}{root}\""));
        let answer = shop.query("SELECT id FROM orders");
        assert_eq!(!answer.is_error, connects, "{url} {mode} {root}: {answer}");
    }
}

const CA: &str = "basicConstraints=critical,CA:TRUE";
const NO_CA: &str = "basicConstraints=CA:FALSE";

/// A server whose certificate changes, asked by both Leine and psql.
struct Trial {
    shop: Shop,
    url: String,
    server: Postgres,
    files: Certificates,
}

impl Trial {
    fn new() -> Self {
        let (files, server) = (Certificates::generate(), Postgres::start());
        files.issue("root", "root", "root", 2, CA);
        files.issue("namesake", "root", "namesake", 2, CA);
        files.issue("v1", "localhost", "root", 2, "");
        let shop = Shop::on(server.database());
        let url = login(&shop, "reader", "SELECT").replace("127.0.0.1", "localhost");
        Self { shop, url, server, files }
    }

    /// A `@` in `options` stands for the folder of the certificates.
    #[track_caller]
    fn expect(&mut self, case: &str, options: &str, connects: bool) {
        let options = options.replace('@', self.files.path("").to_str().unwrap());
        let url = format!("{}?{options}&application_name={case}", self.url);
        let psql = Postgres::try_psql(&url, &self.shop.project.user_home());
        assert_eq!(psql.is_ok(), connects, "psql, {case} {options}: {psql:?}");
        self.shop.set(&format!("url = {url:?}"));
        let answer = self.shop.project.serve().query("SELECT id FROM orders");
        assert_eq!(!answer.is_error, connects, "{case} {options}: {answer}");
    }
}

#[test]
fn a_server_certificate_is_judged_as_psql_judges_it() {
    let mut trial = Trial::new();
    let elsewhere = "nameConstraints=permitted;DNS:shop.test";
    for (name, issuer, days, extensions) in [
        ("middle", "root", 2, CA),
        ("old-middle", "root", 0, CA),
        ("old-root", "old-root", 0, CA),
        ("v1-root", "v1-root", 2, ""),
        ("leaf", "root", 2, NO_CA),
        ("v1-leaf", "root", 2, ""),
        ("own-leaf", "own-leaf", 2, NO_CA),
        ("no-signer", "root", 2, &format!("{CA} keyUsage=digitalSignature")),
        ("short", "short", 2, &format!("{CA},pathlen:0")),
        ("too-deep", "short", 2, CA),
        ("fenced", "root", 2, &format!("{CA} {elsewhere}")),
    ] {
        trial.files.issue(name, name, issuer, days, extensions);
    }
    let named = "subjectAltName=DNS:localhost";
    let named_ca = &*format!("{CA} {named}");
    // The last two say whether `verify-ca` and `verify-full` connect.
    for (name, common_name, issuer, days, extensions, root, chain, full) in [
        ("version-1", "localhost", "root", 2, "", "root", true, true),
        ("chained", "localhost", "middle", 2, "", "root", true, true),
        ("under-v1", "localhost", "v1-root", 2, "", "v1-root", true, true),
        ("own", "localhost", "own", 2, CA, "own", true, true),
        ("common-name", "LocalHost", "root", 2, NO_CA, "root", true, true),
        ("authority", "db", "root", 2, named_ca, "root", true, true),
        ("inside", "db", "fenced", 2, "subjectAltName=DNS:db.shop.test", "root", true, false),
        ("wrong-name", "db", "root", 2, "", "root", true, false),
        ("overruled", "localhost", "root", 2, "subjectAltName=DNS:db", "root", true, false),
        ("wrong-ca", "localhost", "root", 2, "", "namesake", false, false),
        ("wrong-signature", "localhost", "namesake", 2, "", "root", false, false),
        ("wrong-ca-authority", "db", "root", 2, named_ca, "namesake", false, false),
        ("stranger", "localhost", "stranger", 2, CA, "own", false, false),
        ("expired", "localhost", "root", 0, "", "root", false, false),
        ("expired-own", "localhost", "expired-own", 0, named, "expired-own", false, false),
        ("expired-middle", "localhost", "old-middle", 2, "", "root", false, false),
        ("expired-root", "localhost", "old-root", 2, named, "old-root", false, false),
        ("by-leaf", "localhost", "leaf", 2, "", "root", false, false),
        ("by-v1-leaf", "localhost", "v1-leaf", 2, "", "root", false, false),
        ("by-own-leaf", "localhost", "own-leaf", 2, named, "own-leaf", false, false),
        ("by-no-signer", "localhost", "no-signer", 2, "", "root", false, false),
        ("deep", "localhost", "too-deep", 2, "", "short", false, false),
        ("outside", "db", "fenced", 2, named, "root", false, false),
        ("outside-authority", "db", "fenced", 2, named_ca, "root", false, false),
        ("outside-common-name", "db.other.test", "fenced", 2, NO_CA, "root", false, false),
        ("client", "localhost", "client", 2, "extendedKeyUsage=clientAuth", "client", false, false),
        ("crl-signer", "localhost", "root", 2, "keyUsage=cRLSign", "root", false, false),
        (
            "critical",
            "localhost",
            "critical",
            2,
            "1.2.3=critical,DER:0500",
            "critical",
            false,
            false,
        ),
    ] {
        trial.files.issue(name, common_name, issuer, days, extensions);
        trial.server.present(&trial.files, name, None);
        for (mode, connects) in [("verify-ca", chain), ("verify-full", full)] {
            trial.expect(name, &format!("sslmode={mode}&sslrootcert=@{root}.crt"), connects);
        }
    }
}

#[test]
fn an_address_is_matched_as_psql_matches_it() {
    let mut trial = Trial::new();
    trial.url = trial.url.replace("localhost", "127.0.0.1");
    for (name, common_name, extensions, connects) in [
        ("address", "db", "subjectAltName=IP:127.0.0.1", true),
        ("as-domain", "db", "subjectAltName=DNS:127.0.0.1", true),
        ("common-name", "127.0.0.1", "subjectAltName=DNS:db", true),
        ("overruled", "127.0.0.1", "subjectAltName=IP:127.0.0.2", false),
    ] {
        trial.files.issue(name, common_name, "root", 2, extensions);
        trial.server.present(&trial.files, name, None);
        trial.expect(name, "sslmode=verify-full&sslrootcert=@root.crt", connects);
    }
}

#[test]
fn version_1_certificates_serve_on_both_sides() {
    let mut trial = Trial::new();
    for version in ["TLSv1.2", "TLSv1.3"] {
        trial.server.configure(&format!("ssl_max_protocol_version={version}"));
        trial.server.present(&trial.files, "v1", None);
        trial.expect(version, "connect_timeout=60&channel_binding=prefer", true);
        trial.expect(version, "sslmode=require", true);
    }
    trial.files.issue("stranger", "reader", "namesake", 2, "");
    trial.server.present(&trial.files, "v1", Some("root"));
    trial.expect("client", "sslmode=require&sslcert=@v1.crt&sslkey=@v1.key", true);
    trial.expect("wrong-key", "sslmode=require&sslcert=@v1.crt&sslkey=@root.key", false);
    trial.expect("wrong-ca", "sslmode=require&sslcert=@stranger.crt&sslkey=@stranger.key", false);
    trial.expect("none", "sslmode=require", false);
}

#[test]
fn the_roots_in_the_home_folder_count_unless_the_url_names_others() {
    let mut trial = Trial::new();
    trial.server.present(&trial.files, "v1", None);
    let folder = trial.shop.project.user_home().join(".postgresql");
    std::fs::create_dir_all(&folder).unwrap();
    for (root, connects) in [("root", true), ("namesake", false)] {
        std::fs::copy(trial.files.path(&format!("{root}.crt")), folder.join("root.crt")).unwrap();
        for mode in ["prefer", "require", "verify-full"] {
            trial.expect(root, &format!("sslmode={mode}"), connects);
        }
    }
    trial.expect("named", "sslmode=verify-full&sslrootcert=@root.crt", true);
}

/// PostgreSQL does not start with a key that is not its certificate's, so this server is a mock.
#[test]
fn a_server_without_the_key_of_its_certificate_is_refused() {
    let files = Certificates::generate();
    files.issue("own", "localhost", "own", 2, "");
    let mut shop = Shop::new(Engine::Postgres);
    for version in rustls::ALL_VERSIONS {
        #[expect(deprecated, reason = "the other provider needs CMake to build")]
        let provider = rustls::crypto::ring::default_provider();
        let key = PrivateKeyDer::from_pem_file(&files.key).unwrap();
        let identity = CertifiedKey::new(
            vec![CertificateDer::from_pem_file(files.path("own.crt")).unwrap()],
            provider.key_provider.load_private_key(key).unwrap(),
        );
        let config = rustls::ServerConfig::builder_with_provider(provider.into())
            .with_protocol_versions(&[version])
            .unwrap()
            .with_no_client_auth()
            .with_cert_resolver(Arc::new(SingleCertAndKey::from(identity)));
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let address = listener.local_addr().unwrap();
        std::thread::spawn(move || {
            let (mut socket, _) = listener.accept().unwrap();
            socket.read_exact(&mut [0; 8]).unwrap();
            socket.write_all(b"S").unwrap();
            rustls::ServerConnection::new(config.into()).unwrap().complete_io(&mut socket)
        });
        shop.set(&format!("url = 'postgres://reader@{address}/shop?sslmode=require'"));
        let answer = shop.query("SELECT id FROM orders");
        assert!(answer.is_error && answer.to_string().contains("BadSignature"), "{answer}");
    }
}

#[test]
fn require_never_falls_back_to_plain_text() {
    let mut shop = Shop::new(Engine::Postgres);
    shop.set(&format!("url = \"{}?sslmode=require\"", shop.db.url()));
    shop.query("SELECT 1").failed();
}

fn behind_pooler() -> (Shop, PgBouncer) {
    let shop = Shop::new(Engine::Postgres);
    let pooler = PgBouncer::start(&shop.db);
    (shop.with(&format!("url = {:?}", pooler.url())), pooler)
}

#[test]
fn two_servers_share_one_pooled_connection() {
    let (shop, _pooler) = behind_pooler();
    std::thread::scope(|scope| {
        for client in [shop.project.serve(), shop.project.serve()] {
            scope.spawn(move || {
                for n in 0..20 {
                    let sql = format!("SELECT total + {n} FROM orders WHERE id = 1");
                    assert_eq!(client.query(&sql).rows(), json!([[30 + n]]));
                }
            });
        }
    });
}

#[test]
fn nothing_is_left_on_a_pooled_connection() {
    let (shop, pooler) = behind_pooler();
    let shop = shop.writable();
    let application = Session::open(pooler.url());
    let state = "SELECT name, setting FROM pg_settings UNION ALL
                 SELECT name, statement FROM pg_prepared_statements UNION ALL
                 SELECT name, statement FROM pg_cursors WHERE name <> '' ORDER BY 1";
    let before = application.rows(state);
    shop.assert_reads(&["SELECT id FROM orders WHERE id = 1"; 10]);
    shop.query("SELECT 1 / (id - 1) FROM orders").failed();
    shop.query("SELECT generate_series(1, 5000)").has("\"truncated\":true");
    shop.commit("UPDATE orders SET total = 31 WHERE id = 1");
    assert_eq!(application.rows(state), before);
    application.execute("INSERT INTO salaries VALUES (2, 1)");
}

#[test]
fn an_idle_server_holds_no_transaction_and_a_closed_one_no_connection() {
    let shop = Shop::new(Engine::Postgres);
    shop.query("SELECT * FROM orders").ok();
    shop.query("SELECT 1 / 0").failed();
    let others = "SELECT count(*) FROM pg_stat_activity
                  WHERE datname = current_database() AND pid <> pg_backend_pid()";
    let busy = format!("{others} AND state <> 'idle'");
    eventually("no transaction is open", || shop.db.value(&busy) == 0);
    shop.close();
    eventually("the connections are gone", || shop.db.value(others) == 0);
}
