//! TLS as libpq's `sslmode` means it.

use std::sync::Arc;

use leine_policy::config::{DatabaseUrl, TlsMode};
use leine_policy::{Error, Result};
use rustls::client::danger::{HandshakeSignatureValid, ServerCertVerified, ServerCertVerifier};
use rustls::client::{verify_server_cert_signed_by_trust_anchor, verify_server_name};
use rustls::crypto::{
    WebPkiSupportedAlgorithms, ring, verify_tls12_signature, verify_tls13_signature,
};
use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, PrivateKeyDer, ServerName, UnixTime};
use rustls::server::ParsedCertificate;
use rustls::{ClientConfig, DigitallySignedStruct, RootCertStore, SignatureScheme};
use tokio::net::TcpStream;
use tokio_rustls::TlsConnector;
use tokio_rustls::client::TlsStream;

pub async fn secure(stream: TcpStream, url: &DatabaseUrl) -> Result<TlsStream<TcpStream>> {
    let name = ServerName::try_from(url.host.clone()).map_err(Error::failed)?;
    TlsConnector::from(Arc::new(configure(url)?)).connect(name, stream).await.map_err(|error| {
        Error::failed(format!(
            "TLS to {} failed: {error}; check `sslmode` and `sslrootcert` in the url",
            url.target()
        ))
    })
}

fn configure(url: &DatabaseUrl) -> Result<ClientConfig> {
    #[expect(deprecated, reason = "the other provider needs CMake to build")]
    let provider = Arc::new(ring::default_provider());
    let unreadable = |path: &std::path::Path, error| {
        Error::failed(format!("cannot read `{}`: {error}", path.display()))
    };
    let certificates = |path: &std::path::Path| -> Result<Vec<CertificateDer<'static>>> {
        CertificateDer::pem_file_iter(path)
            .and_then(Iterator::collect)
            .map_err(|error| unreadable(path, error))
    };
    let trusted = match &url.root_certificate {
        Some(path) if url.tls >= TlsMode::Require => Some(certificates(path)?),
        _ if url.tls >= TlsMode::VerifyCa => Some(rustls_native_certs::load_native_certs().certs),
        _ => None,
    };
    let verifier = Verifier {
        trusted,
        checks_name: url.tls == TlsMode::VerifyFull,
        algorithms: provider.signature_verification_algorithms,
    };
    let builder = ClientConfig::builder_with_provider(provider)
        .with_safe_default_protocol_versions()
        .map_err(Error::failed)?
        .dangerous()
        .with_custom_certificate_verifier(Arc::new(verifier));
    let Some((certificate, key)) = url.client_certificate.as_ref().zip(url.client_key.as_ref())
    else {
        return Ok(builder.with_no_client_auth());
    };
    let key = PrivateKeyDer::from_pem_file(key).map_err(|error| unreadable(key, error))?;
    builder.with_client_auth_cert(certificates(certificate)?, key).map_err(Error::failed)
}

#[derive(Debug)]
struct Verifier {
    /// None encrypts without asking who is there, as `require` does.
    trusted: Option<Vec<CertificateDer<'static>>>,
    checks_name: bool,
    algorithms: WebPkiSupportedAlgorithms,
}

impl ServerCertVerifier for Verifier {
    fn verify_server_cert(
        &self,
        certificate: &CertificateDer<'_>,
        intermediates: &[CertificateDer<'_>],
        name: &ServerName<'_>,
        _ocsp: &[u8],
        now: UnixTime,
    ) -> Result<ServerCertVerified, rustls::Error> {
        if let Some(trusted) = &self.trusted {
            let parsed = ParsedCertificate::try_from(certificate)?;
            // A self-signed server is its own root.
            if !trusted.contains(certificate) {
                let mut roots = RootCertStore::empty();
                roots.add_parsable_certificates(trusted.iter().cloned());
                verify_server_cert_signed_by_trust_anchor(
                    &parsed,
                    &roots,
                    intermediates,
                    now,
                    self.algorithms.all,
                )?;
            }
            if self.checks_name {
                verify_server_name(&parsed, name)?;
            }
        }
        Ok(ServerCertVerified::assertion())
    }

    fn verify_tls12_signature(
        &self,
        message: &[u8],
        certificate: &CertificateDer<'_>,
        signature: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, rustls::Error> {
        verify_tls12_signature(message, certificate, signature, &self.algorithms)
    }

    fn verify_tls13_signature(
        &self,
        message: &[u8],
        certificate: &CertificateDer<'_>,
        signature: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, rustls::Error> {
        verify_tls13_signature(message, certificate, signature, &self.algorithms)
    }

    fn supported_verify_schemes(&self) -> Vec<SignatureScheme> {
        self.algorithms.supported_schemes()
    }
}
