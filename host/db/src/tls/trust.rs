//! Which chains and names libpq, and OpenSSL below it, accept.
//!
//! webpki alone differs both ways. It refuses a server certificate of version 1, with `CA:TRUE` or
//! with only a common name, and it asks nothing of a root, not even that it is in date.

use rustls::client::{verify_server_cert_signed_by_trust_anchor, verify_server_name};
use rustls::pki_types::{CertificateDer, ServerName, SignatureVerificationAlgorithm, UnixTime};
use rustls::server::ParsedCertificate;
use rustls::{CertificateError, RootCertStore};

use super::certificate::{ALTERNATIVE_NAMES, BOOLEAN, Certificate, Checked, DNS_NAME, IP_ADDRESS};

const LONGEST_CHAIN: usize = 8;

const KEY_USAGE: &[u8] = &[0x55, 29, 15];
const BASIC_CONSTRAINTS: &[u8] = &[0x55, 29, 19];
const NAME_CONSTRAINTS: &[u8] = &[0x55, 29, 30];
const POLICIES: &[u8] = &[0x55, 29, 32];
const PURPOSES: &[u8] = &[0x55, 29, 37];
const NETSCAPE_TYPE: &[u8] = &[0x60, 0x86, 0x48, 1, 0x86, 0xf8, 0x42, 1, 1];
const SERVER_PURPOSE: &[u8] = &[0x2b, 6, 1, 5, 5, 7, 3, 1];
const MAY_BE_CRITICAL: [&[u8]; 6] =
    [KEY_USAGE, ALTERNATIVE_NAMES, BASIC_CONSTRAINTS, NAME_CONSTRAINTS, POLICIES, PURPOSES];

const SIGN_ENCIPHER_OR_AGREE: u8 = 0b1010_1000;
const SIGN_CERTIFICATES: u8 = 0b0000_0100;
const NETSCAPE_SERVER: u8 = 0b0100_0000;

pub fn check_chain(
    server: &Certificate<'_>,
    sent: &[CertificateDer<'_>],
    trusted: &[CertificateDer<'_>],
    now: UnixTime,
    algorithms: &[&dyn SignatureVerificationAlgorithm],
) -> Result<(), rustls::Error> {
    check_usable(server, now)?;
    if !(allows(server, KEY_USAGE, SIGN_ENCIPHER_OR_AGREE)?
        && allows(server, NETSCAPE_TYPE, NETSCAPE_SERVER)?)
    {
        return Err(CertificateError::InvalidPurpose.into());
    }
    let known: Vec<_> = trusted.iter().chain(sent).flat_map(Certificate::parse).collect();
    let issuers = find_issuers(server, &known, now, algorithms)?;
    if !trusted.contains(issuers.last().map_or(server.der, |root| root.der)) {
        return Err(CertificateError::UnknownIssuer.into());
    }
    let Some((root, between)) = issuers.split_last() else { return Ok(()) };

    // Only webpki applies name constraints, and not to a common name that stands for a domain.
    let suits_webpki = !server.is_version_1 && room_below(server)?.is_none();
    let is_constrained =
        issuers.iter().flat_map(|issuer| &issuer.extensions).any(|it| it.id == NAME_CONSTRAINTS);
    if is_constrained && (!suits_webpki || has_domain_only_as_common_name(server)?) {
        return Err(CertificateError::UnhandledCriticalExtension.into());
    }
    if !suits_webpki {
        return Ok(());
    }
    let mut roots = RootCertStore::empty();
    roots.add(root.der.clone())?;
    let between: Vec<_> = between.iter().map(|issuer| issuer.der.clone()).collect();
    let server = ParsedCertificate::try_from(server.der)?;
    verify_server_cert_signed_by_trust_anchor(&server, &roots, &between, now, algorithms)
}

/// From the server's issuer up to a self-signed certificate, taking the first that fits each time.
fn find_issuers<'k, 'a>(
    server: &'k Certificate<'a>,
    known: &'k [Certificate<'a>],
    now: UnixTime,
    algorithms: &[&dyn SignatureVerificationAlgorithm],
) -> Checked<Vec<&'k Certificate<'a>>> {
    let (mut issuers, mut last) = (Vec::new(), server);
    while !last.names_as_issuer(last)? {
        let mut found = Err(CertificateError::UnknownIssuer);
        for candidate in known {
            if found.is_err()
                && last.names_as_issuer(candidate) == Ok(true)
                && last.is_signed_by(candidate, algorithms)
            {
                found = check_issuer(candidate, issuers.len(), now).map(|()| candidate);
            }
        }
        last = found?;
        issuers.push(last);
    }
    Ok(issuers)
}

fn check_issuer(issuer: &Certificate<'_>, issuers_below: usize, now: UnixTime) -> Checked<()> {
    check_usable(issuer, now)?;
    let is_old_root = issuer.is_version_1 && issuer.names_as_issuer(issuer)?;
    let has_room = is_old_root || room_below(issuer)?.is_some_and(|room| issuers_below <= room);
    match has_room && issuers_below < LONGEST_CHAIN && allows(issuer, KEY_USAGE, SIGN_CERTIFICATES)?
    {
        true => Ok(()),
        false => Err(CertificateError::UnknownIssuer),
    }
}

/// What is asked of every certificate in a chain.
fn check_usable(certificate: &Certificate<'_>, now: UnixTime) -> Checked<()> {
    certificate.check_dates(now)?;
    if certificate.extensions.iter().any(|it| it.critical && !MAY_BE_CRITICAL.contains(&it.id)) {
        return Err(CertificateError::UnhandledCriticalExtension);
    }
    if let Some(purposes) = certificate.extension(PURPOSES)?
        && !purposes.children()?.iter().any(|purpose| purpose.content == SERVER_PURPOSE)
    {
        return Err(CertificateError::InvalidPurpose);
    }
    Ok(())
}

/// Whether an extension that is a set of flags is absent or has any of `flags`.
fn allows(certificate: &Certificate<'_>, id: &[u8], flags: u8) -> Checked<bool> {
    let set = certificate.extension(id)?;
    Ok(set.is_none_or(|set| set.content.get(1).is_some_and(|first| first & flags != 0)))
}

/// How many further authorities may follow this one; `None` if it is no authority.
fn room_below(certificate: &Certificate<'_>) -> Checked<Option<usize>> {
    match certificate.members(BASIC_CONSTRAINTS)?[..] {
        [is_ca, ref limit @ ..] if is_ca.tag == BOOLEAN && is_ca.content != [0] => {
            match limit.first().map(|limit| limit.content) {
                Some(&[limit @ ..0x80]) => Ok(Some(limit.into())),
                None | Some([..0x80, ..]) => Ok(Some(LONGEST_CHAIN)),
                Some(_) => Err(CertificateError::BadEncoding),
            }
        }
        _ => Ok(None),
    }
}

fn has_domain_only_as_common_name(server: &Certificate<'_>) -> Checked<bool> {
    Ok(server.alternative_names(DNS_NAME)?.is_empty()
        && server.common_names()?.iter().any(|name| name.contains(&b'.')))
}

/// The common name counts only if there is no alternative name of the host's kind.
pub fn check_name(server: &Certificate<'_>, host: &ServerName<'_>) -> Result<(), rustls::Error> {
    let kind = if matches!(host, ServerName::IpAddress(_)) { IP_ADDRESS } else { DNS_NAME };
    let has_own_kind = !server.alternative_names(kind)?.is_empty();
    let mut names = server.alternative_names(DNS_NAME)?;
    if !has_own_kind {
        names.extend(server.common_names()?.first());
    }
    if names.iter().any(|name| covers(name, &host.to_str())) {
        Ok(())
    } else if has_own_kind && kind == IP_ADDRESS {
        verify_server_name(&ParsedCertificate::try_from(server.der)?, host)
    } else {
        Err(CertificateError::NotValidForName.into())
    }
}

/// A leading `*` stands for exactly one label.
fn covers(name: &[u8], host: &str) -> bool {
    match (name.strip_prefix(b"*."), host.split_once('.')) {
        (Some(domain @ [_, ..]), Some((_, rest))) => domain.eq_ignore_ascii_case(rest.as_bytes()),
        _ => name.eq_ignore_ascii_case(host.as_bytes()),
    }
}

#[cfg(test)]
mod tests {
    use super::covers;

    #[test]
    fn a_wildcard_covers_one_label() {
        assert!(covers(b"*.Shop.test", "db.shop.test"));
        for host in ["shop.test", "a.db.shop.test", "db.shop.test.", "db.other.test"] {
            assert!(!covers(b"*.shop.test", host), "{host}");
        }
        assert!(!covers(b"*.", "db."));
        assert!(!covers(b"db.shop.test\0.other.test", "db.shop.test"));
    }
}
