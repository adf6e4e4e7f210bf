//! The fields of an X.509 certificate, of any version: webpki reads only the third.

use der::asn1::{AnyRef, GeneralizedTime, UtcTime};
use der::{Decode, Reader, SliceReader};
use rustls::CertificateError;
use rustls::pki_types::{CertificateDer, SignatureVerificationAlgorithm, UnixTime};

pub type Checked<T> = Result<T, CertificateError>;

pub const BOOLEAN: u8 = 0x01;
const VERSION: u8 = 0xa0;
const EXTENSIONS: u8 = 0xa3;
const COMMON_NAME: &[u8] = &[0x55, 4, 3];
const SUBJECT_KEY_ID: &[u8] = &[0x55, 29, 14];
const AUTHORITY_KEY_ID: &[u8] = &[0x55, 29, 35];
pub const ALTERNATIVE_NAMES: &[u8] = &[0x55, 29, 17];
pub const DNS_NAME: u8 = 0x82;
pub const IP_ADDRESS: u8 = 0x87;

/// One DER value.
#[derive(Clone, Copy)]
pub struct Element<'a> {
    pub tag: u8,
    pub encoded: &'a [u8],
    pub content: &'a [u8],
}

impl<'a> Element<'a> {
    fn read(encoded: &'a [u8]) -> Checked<Self> {
        let content = AnyRef::from_der(encoded).map_err(malformed)?.value();
        Ok(Self { tag: *encoded.first().ok_or(CertificateError::BadEncoding)?, encoded, content })
    }

    pub fn children(self) -> Checked<Vec<Self>> {
        let mut reader = SliceReader::new(self.content).map_err(malformed)?;
        let mut children = Vec::new();
        while !reader.is_finished() {
            children.push(Self::read(reader.tlv_bytes().map_err(malformed)?)?);
        }
        Ok(children)
    }

    fn fields<const N: usize>(self) -> Checked<[Self; N]> {
        self.children()?.try_into().map_err(malformed)
    }

    /// A bit string of whole bytes.
    fn bytes(self) -> Checked<&'a [u8]> {
        self.content.strip_prefix(&[0]).ok_or(CertificateError::BadEncoding)
    }

    fn time(self) -> Checked<UnixTime> {
        UtcTime::from_der(self.encoded)
            .map(|time| time.to_unix_duration())
            .or_else(|_| GeneralizedTime::from_der(self.encoded).map(|it| it.to_unix_duration()))
            .map(UnixTime::since_unix_epoch)
            .map_err(malformed)
    }
}

fn malformed<E>(_: E) -> CertificateError {
    CertificateError::BadEncoding
}

pub struct Extension<'a> {
    pub id: &'a [u8],
    pub critical: bool,
    value: &'a [u8],
}

pub struct Certificate<'a> {
    pub der: &'a CertificateDer<'a>,
    pub is_version_1: bool,
    /// The SubjectPublicKeyInfo.
    pub key: Element<'a>,
    pub extensions: Vec<Extension<'a>>,
    subject: Element<'a>,
    issuer: Element<'a>,
    validity: Element<'a>,
    signed: &'a [u8],
    algorithm: &'a [u8],
    signature: &'a [u8],
}

impl<'a> Certificate<'a> {
    pub fn parse(der: &'a CertificateDer<'a>) -> Checked<Self> {
        let [signed, algorithm, signature] = Element::read(der)?.fields()?;
        let fields = signed.children()?;
        let is_version_1 = fields.first().is_some_and(|first| first.tag != VERSION);
        let Some(&[_serial, signed_algorithm, issuer, validity, subject, key, ref optional @ ..]) =
            fields.get(usize::from(!is_version_1)..)
        else {
            return Err(CertificateError::BadEncoding);
        };
        if signed_algorithm.encoded != algorithm.encoded || (is_version_1 && !optional.is_empty()) {
            return Err(CertificateError::BadEncoding);
        }
        let mut extensions = Vec::new();
        for list in optional.iter().filter(|field| field.tag == EXTENSIONS) {
            for extension in Element::read(list.content)?.children()? {
                let (id, critical, value) = match extension.children()?[..] {
                    [id, value] => (id, false, value),
                    [id, critical, value] => (id, critical.content != [0], value),
                    _ => return Err(CertificateError::BadEncoding),
                };
                extensions.push(Extension { id: id.content, critical, value: value.content });
            }
        }
        Ok(Self {
            der,
            is_version_1,
            key,
            extensions,
            subject,
            issuer,
            validity,
            signed: signed.encoded,
            algorithm: algorithm.content,
            signature: signature.bytes()?,
        })
    }

    pub fn extension(&self, id: &[u8]) -> Checked<Option<Element<'a>>> {
        let mut found = self.extensions.iter().filter(|extension| extension.id == id);
        match (found.next(), found.next()) {
            (only, None) => only.map(|extension| Element::read(extension.value)).transpose(),
            _ => Err(CertificateError::BadEncoding),
        }
    }

    /// The members of an extension that is a sequence; none if it is absent.
    pub fn members(&self, id: &[u8]) -> Checked<Vec<Element<'a>>> {
        self.extension(id)?.map_or(Ok(Vec::new()), Element::children)
    }

    pub fn alternative_names(&self, kind: u8) -> Checked<Vec<&'a [u8]>> {
        let names = self.members(ALTERNATIVE_NAMES)?.into_iter();
        Ok(names.filter(|name| name.tag == kind).map(|name| name.content).collect())
    }

    pub fn common_names(&self) -> Checked<Vec<&'a [u8]>> {
        let mut names = Vec::new();
        for part in self.subject.children()? {
            for attribute in part.children()? {
                let [id, value] = attribute.fields()?;
                names.extend((id.content == COMMON_NAME).then_some(value.content));
            }
        }
        Ok(names)
    }

    pub fn check_dates(&self, time: UnixTime) -> Checked<()> {
        let [not_before, not_after] = self.validity.fields()?.map(Element::time);
        match (not_before?, not_after?) {
            (not_before, _) if time < not_before => {
                Err(CertificateError::NotValidYetContext { time, not_before })
            }
            (_, not_after) if time >= not_after => {
                Err(CertificateError::ExpiredContext { time, not_after })
            }
            _ => Ok(()),
        }
    }

    /// By name and key identifier, which proves nothing.
    pub fn names_as_issuer(&self, issuer: &Self) -> Checked<bool> {
        const KEY_ID: u8 = 0x80;
        if self.issuer.encoded != issuer.subject.encoded {
            return Ok(false);
        }
        let wanted = self.members(AUTHORITY_KEY_ID)?.into_iter().find(|id| id.tag == KEY_ID);
        let ids = wanted.zip(issuer.extension(SUBJECT_KEY_ID)?);
        Ok(ids.is_none_or(|(wanted, found)| wanted.content == found.content))
    }

    pub fn is_signed_by(
        &self,
        issuer: &Self,
        algorithms: &[&dyn SignatureVerificationAlgorithm],
    ) -> bool {
        algorithms.iter().any(|algorithm| {
            *algorithm.signature_alg_id() == *self.algorithm
                && issuer.has_signed(self.signed, self.signature, *algorithm)
        })
    }

    pub fn has_signed(
        &self,
        message: &[u8],
        signature: &[u8],
        algorithm: &dyn SignatureVerificationAlgorithm,
    ) -> bool {
        self.key.fields().is_ok_and(|[kind, key]| {
            *algorithm.public_key_alg_id() == *kind.content
                && key
                    .bytes()
                    .is_ok_and(|key| algorithm.verify_signature(key, message, signature).is_ok())
        })
    }
}
