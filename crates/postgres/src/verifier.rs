//! Checks a server's certificate as libpq does.
//!
//! rustls follows the rules of the public web. The recipes in Postgres's manual break three: their
//! certificates are of X.509 version 1 or are their own authority, and name the host only in their
//! subject. So these are allowed with the authorities of the user's own file, and with no others.

use std::time::Duration;

use rustls::client::danger::{HandshakeSignatureValid, ServerCertVerified, ServerCertVerifier};
use rustls::client::{verify_server_cert_signed_by_trust_anchor, verify_server_name};
use rustls::crypto::{WebPkiSupportedAlgorithms, verify_tls13_signature_with_raw_key};
use rustls::pki_types::{
    CertificateDer, ServerName, SignatureVerificationAlgorithm, SubjectPublicKeyInfoDer, UnixTime,
};
use rustls::server::ParsedCertificate;
use rustls::{CertificateError, DigitallySignedStruct, Error, RootCertStore, SignatureScheme};
use webpki::RawPublicKeyEntity;
use x509_cert::der::oid::ObjectIdentifier;
use x509_cert::der::oid::db::rfc4519::COMMON_NAME;
use x509_cert::der::oid::db::rfc5280::{ID_CE_NAME_CONSTRAINTS, ID_CE_SUBJECT_ALT_NAME};
use x509_cert::der::{Decode, Encode};
use x509_cert::{Certificate, Version};

#[derive(Debug)]
pub(crate) struct Trusted {
    pub(crate) store: RootCertStore,
    /// The same certificates, if they come from the user's own file.
    pub(crate) own: Vec<CertificateDer<'static>>,
}

/// rustls's own verifier always checks both the chain and the name; libpq's modes pick among them.
#[derive(Debug)]
pub(crate) struct Verifier {
    pub(crate) roots: Option<Trusted>,
    pub(crate) check_name: bool,
    pub(crate) algorithms: WebPkiSupportedAlgorithms,
}

impl ServerCertVerifier for Verifier {
    fn verify_server_cert(
        &self,
        end_entity: &CertificateDer<'_>,
        intermediates: &[CertificateDer<'_>],
        name: &ServerName<'_>,
        _ocsp_response: &[u8],
        now: UnixTime,
    ) -> Result<ServerCertVerified, Error> {
        let Some(Trusted { store, own }) = &self.roots else {
            return Ok(ServerCertVerified::assertion());
        };
        let (leaf, algorithms) = (parse(end_entity)?, self.algorithms.all);
        let authorities: Vec<_> = own.iter().filter_map(|it| parse(it).ok()).collect();
        // Only rustls can tell whether a certificate is within an authority's constraints.
        let is_unconstrained = |it: &Certificate| !has_extension(it, ID_CE_NAME_CONSTRAINTS);
        let is_lenient = !authorities.is_empty()
            && authorities.iter().all(is_unconstrained)
            && intermediates.iter().all(|it| parse(it).is_ok_and(|it| is_unconstrained(&it)));
        if own.contains(end_entity) {
            check_dates(&leaf, now)?;
        } else if is_lenient && leaf.tbs_certificate.version == Version::V1 {
            check_dates(&leaf, now)?;
            let issuer = authorities.iter().find(|it| has_issued(it, &leaf, algorithms));
            check_dates(issuer.ok_or(CertificateError::UnknownIssuer)?, now)?;
        } else {
            let leaf = ParsedCertificate::try_from(end_entity)?;
            verify_server_cert_signed_by_trust_anchor(
                &leaf,
                store,
                intermediates,
                now,
                algorithms,
            )?;
        }
        if self.check_name {
            if is_lenient && !has_extension(&leaf, ID_CE_SUBJECT_ALT_NAME) {
                check_common_name(&leaf, &name.to_str())?;
            } else {
                verify_server_name(&ParsedCertificate::try_from(end_entity)?, name)?;
            }
        }
        Ok(ServerCertVerified::assertion())
    }

    fn verify_tls12_signature(
        &self,
        message: &[u8],
        certificate: &CertificateDer<'_>,
        signed: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, Error> {
        let offered = self.algorithms.mapping.iter().find(|(scheme, _)| *scheme == signed.scheme);
        let algorithms = offered.map_or(&[][..], |(_, algorithms)| algorithms);
        match has_signed(&parse(certificate)?, message, signed.signature(), algorithms) {
            true => Ok(HandshakeSignatureValid::assertion()),
            false => Err(CertificateError::BadSignature.into()),
        }
    }

    fn verify_tls13_signature(
        &self,
        message: &[u8],
        certificate: &CertificateDer<'_>,
        signed: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, Error> {
        let key = key_of(&parse(certificate)?);
        verify_tls13_signature_with_raw_key(message, &key, signed, &self.algorithms)
    }

    fn supported_verify_schemes(&self) -> Vec<SignatureScheme> {
        self.algorithms.supported_schemes()
    }
}

type Algorithms<'a> = &'a [&'static dyn SignatureVerificationAlgorithm];

fn parse(certificate: &CertificateDer<'_>) -> Result<Certificate, CertificateError> {
    Certificate::from_der(certificate).map_err(|_| CertificateError::BadEncoding)
}

/// An empty key, which verifies nothing, if it cannot be encoded.
fn key_of(certificate: &Certificate) -> SubjectPublicKeyInfoDer<'static> {
    certificate.tbs_certificate.subject_public_key_info.to_der().unwrap_or_default().into()
}

fn has_extension(certificate: &Certificate, id: ObjectIdentifier) -> bool {
    certificate.tbs_certificate.extensions.iter().flatten().any(|it| it.extn_id == id)
}

fn has_signed(signer: &Certificate, message: &[u8], signature: &[u8], by: Algorithms) -> bool {
    RawPublicKeyEntity::try_from(&key_of(signer))
        .is_ok_and(|key| by.iter().any(|it| key.verify_signature(*it, message, signature).is_ok()))
}

fn has_issued(authority: &Certificate, leaf: &Certificate, by: Algorithms) -> bool {
    let signature = leaf.signature.raw_bytes();
    authority.tbs_certificate.subject == leaf.tbs_certificate.issuer
        && leaf.tbs_certificate.to_der().is_ok_and(|it| has_signed(authority, &it, signature, by))
}

fn check_dates(certificate: &Certificate, now: UnixTime) -> Result<(), CertificateError> {
    let validity = certificate.tbs_certificate.validity;
    match Duration::from_secs(now.as_secs()) {
        now if now < validity.not_before.to_unix_duration() => Err(CertificateError::NotValidYet),
        now if now > validity.not_after.to_unix_duration() => Err(CertificateError::Expired),
        _ => Ok(()),
    }
}

fn check_common_name(certificate: &Certificate, host: &str) -> Result<(), CertificateError> {
    let mut subject = certificate.tbs_certificate.subject.0.iter().flat_map(|part| part.0.iter());
    let name = subject.find(|it| it.oid == COMMON_NAME).map(|it| it.value.value());
    let fits = name.is_some_and(|name| match (name.strip_prefix(b"*."), host.split_once('.')) {
        (Some(domain), Some((_, ours))) => domain.eq_ignore_ascii_case(ours.as_bytes()),
        _ => name.eq_ignore_ascii_case(host.as_bytes()),
    });
    fits.then_some(()).ok_or(CertificateError::NotValidForName)
}

#[cfg(test)]
mod tests {
    use std::path::Path;
    use std::process::Command;

    use super::*;

    fn issue(folder: &Path, name: &str, flags: &str) -> CertificateDer<'static> {
        let line = format!(
            "req -x509 -config /dev/null -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes \
             -subj /CN={name} -keyout {name}.key -outform DER -out {name} {flags}"
        );
        let mut openssl = Command::new("openssl");
        let output = openssl.args(line.split_whitespace()).current_dir(folder).output().unwrap();
        assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
        std::fs::read(folder.join(name)).unwrap().into()
    }

    #[test]
    #[allow(deprecated, reason = "it is the provider that connections use")]
    fn a_common_name_does_not_escape_an_intermediates_constraints() {
        const AUTHORITY: &str = "-addext basicConstraints=critical,CA:TRUE";
        const HOST: &str = "db.other.example";
        for limit in ["", "-addext nameConstraints=critical,permitted;DNS:team.example"] {
            let folder = tempfile::tempdir().unwrap();
            let root = issue(folder.path(), "root", AUTHORITY);
            let flags = format!("-CA root -CAkey root.key {AUTHORITY} {limit}");
            let team = issue(folder.path(), "team", &flags);
            let flags = "-CA team -CAkey team.key -addext basicConstraints=CA:FALSE";
            let leaf = issue(folder.path(), HOST, flags);
            let mut store = RootCertStore::empty();
            store.add(root.clone()).unwrap();
            let verifier = Verifier {
                roots: Some(Trusted { store, own: vec![root] }),
                check_name: true,
                algorithms: rustls::crypto::ring::default_provider()
                    .signature_verification_algorithms,
            };
            let name = HOST.try_into().unwrap();
            let outcome = verifier.verify_server_cert(&leaf, &[team], &name, &[], UnixTime::now());
            assert_eq!(outcome.is_ok(), limit.is_empty(), "{outcome:?}");
        }
    }
}
