//! TLS as libpq's `sslmode` means it.

mod certificate;
mod trust;

use std::sync::Arc;

use leine_policy::config::{DatabaseUrl, TlsMode};
use leine_policy::{Error, Result};
use rustls::client::danger::{HandshakeSignatureValid, ServerCertVerified, ServerCertVerifier};
use rustls::crypto::{WebPkiSupportedAlgorithms, ring, verify_tls13_signature_with_raw_key};
use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, PrivateKeyDer, ServerName, UnixTime};
use rustls::sign::{CertifiedKey, SingleCertAndKey};
use rustls::{CertificateError, ClientConfig, DigitallySignedStruct, SignatureScheme};
use tokio::net::TcpStream;
use tokio_rustls::TlsConnector;
use tokio_rustls::client::TlsStream;

use self::certificate::Certificate;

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
        Some(path) if url.tls >= TlsMode::Require || path.exists() => Some(certificates(path)?),
        _ if url.tls >= TlsMode::VerifyCa => Some(rustls_native_certs::load_native_certs().certs),
        _ => None,
    };
    let verifier = Verifier {
        trusted,
        checks_name: url.tls == TlsMode::VerifyFull,
        algorithms: provider.signature_verification_algorithms,
    };
    let builder = ClientConfig::builder_with_provider(provider.clone())
        .with_safe_default_protocol_versions()
        .map_err(Error::failed)?
        .dangerous()
        .with_custom_certificate_verifier(Arc::new(verifier));
    let Some((certificate, key)) = url.client_certificate.as_ref().zip(url.client_key.as_ref())
    else {
        return Ok(builder.with_no_client_auth());
    };
    let private = PrivateKeyDer::from_pem_file(key).map_err(|error| unreadable(key, error))?;
    let private = provider.key_provider.load_private_key(private).map_err(Error::failed)?;
    let chain = certificates(certificate)?;
    // rustls would compare the two itself, but cannot read a certificate of version 1.
    let own = chain.first().and_then(|own| Certificate::parse(own).ok());
    if own.zip(private.public_key()).is_none_or(|(own, public)| *own.key.encoded != *public) {
        return Err(Error::failed(format!(
            "`{}` is no certificate for the key `{}`; check `sslcert` and `sslkey` in the url",
            certificate.display(),
            key.display()
        )));
    }
    let identity = SingleCertAndKey::from(CertifiedKey::new(chain, private));
    Ok(builder.with_client_cert_resolver(Arc::new(identity)))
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
            let server = Certificate::parse(certificate)?;
            trust::check_chain(&server, intermediates, trusted, now, self.algorithms.all)?;
            if self.checks_name {
                trust::check_name(&server, name)?;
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
        let server = Certificate::parse(certificate)?;
        let schemes = self.algorithms.mapping.iter();
        schemes
            .filter(|(scheme, _)| *scheme == signature.scheme)
            .flat_map(|(_, algorithms)| *algorithms)
            .any(|algorithm| server.has_signed(message, signature.signature(), *algorithm))
            .then(HandshakeSignatureValid::assertion)
            .ok_or(CertificateError::BadSignature.into())
    }

    fn verify_tls13_signature(
        &self,
        message: &[u8],
        certificate: &CertificateDer<'_>,
        signature: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, rustls::Error> {
        let key = Certificate::parse(certificate)?.key.encoded.into();
        verify_tls13_signature_with_raw_key(message, &key, signature, &self.algorithms)
    }

    fn supported_verify_schemes(&self) -> Vec<SignatureScheme> {
        self.algorithms.supported_schemes()
    }
}
