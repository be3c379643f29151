//! libpq's `sslmode` and `sslrootcert`, on rustls.

use std::path::PathBuf;
use std::sync::Arc;

use rustls::pki_types::CertificateDer;
use rustls::pki_types::pem::PemObject;
use rustls::{ClientConfig, RootCertStore};
use tokio_postgres::config::SslMode;
use tokio_postgres_rustls::MakeRustlsConnect;

use crate::verifier::{Trusted, Verifier};

#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) struct Tls {
    negotiation: SslMode,
    /// What to try if the server has no rule that admits the first.
    second: Option<SslMode>,
    /// Without roots, the connection is encrypted but the server is not authenticated.
    roots: Option<Roots>,
    check_name: bool,
}

#[derive(Clone, Debug, PartialEq, Eq)]
enum Roots {
    System,
    File(PathBuf),
}

impl Tls {
    pub(crate) const NONE: Self =
        Self { negotiation: SslMode::Disable, second: None, roots: None, check_name: false };

    pub(crate) fn new(mode: Option<&str>, roots: Option<&str>) -> Result<Self, &'static str> {
        let roots = roots.map(|roots| match roots {
            "system" => Roots::System,
            path => Roots::File(path.into()),
        });
        let is_system = roots == Some(Roots::System);
        let mode = mode.unwrap_or(if is_system { "verify-full" } else { "prefer" });
        let (negotiation, roots) = match mode {
            "disable" => (SslMode::Disable, None),
            "verify-full" => (SslMode::Require, roots.or(Some(Roots::System))),
            // Anyone can get a public authority's certificate for some name.
            _ if is_system => return Err("sslrootcert=system needs sslmode=verify-full"),
            "verify-ca" if roots.is_none() => {
                return Err("sslmode=verify-ca needs sslrootcert=FILE");
            }
            "verify-ca" | "require" => (SslMode::Require, roots),
            "prefer" => (SslMode::Prefer, roots),
            "allow" => (SslMode::Disable, roots),
            _ => {
                return Err(
                    "sslmode must be disable, allow, prefer, require, verify-ca or verify-full",
                );
            }
        };
        let second = match mode {
            "allow" => Some(SslMode::Require),
            "prefer" => Some(SslMode::Disable),
            _ => None,
        };
        Ok(Self { negotiation, second, roots, check_name: mode == "verify-full" })
    }

    pub(crate) fn negotiation(&self) -> (SslMode, Option<SslMode>) {
        (self.negotiation, self.second)
    }

    /// Reads the roots afresh, so that a reconnect picks up a rotated file.
    pub(crate) fn connector(&self) -> Result<MakeRustlsConnect, String> {
        #[allow(
            deprecated,
            reason = "ring has no post-quantum key exchange, but builds without cmake"
        )]
        let provider = rustls::crypto::ring::default_provider();
        let verifier = Verifier {
            roots: self.roots.as_ref().map(Roots::load).transpose()?,
            check_name: self.check_name,
            algorithms: provider.signature_verification_algorithms,
        };
        let mut config = ClientConfig::builder_with_provider(Arc::new(provider))
            .with_safe_default_protocol_versions()
            .map_err(|error| error.to_string())?
            .dangerous()
            .with_custom_certificate_verifier(Arc::new(verifier))
            .with_no_client_auth();
        // `sslnegotiation=direct` is refused without it.
        config.alpn_protocols = vec![b"postgresql".to_vec()];
        Ok(MakeRustlsConnect::new(config))
    }
}

impl Roots {
    fn load(&self) -> Result<Trusted, String> {
        let (certificates, place) = match self {
            Self::System => (rustls_native_certs::load_native_certs().certs, "this system".into()),
            Self::File(path) => {
                let certificates =
                    CertificateDer::pem_file_iter(path).and_then(Iterator::collect).map_err(
                        |error| format!("cannot read sslrootcert {}: {error}", path.display()),
                    )?;
                (certificates, path.display().to_string())
            }
        };
        let own = if *self == Self::System { Vec::new() } else { certificates.clone() };
        let mut store = RootCertStore::empty();
        store.add_parsable_certificates(certificates);
        if store.is_empty() {
            return Err(format!(
                "{place} has no root certificate; point sslrootcert at a PEM file"
            ));
        }
        Ok(Trusted { store, own })
    }
}
