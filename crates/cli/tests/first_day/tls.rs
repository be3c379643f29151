//! The TLS of the tests' own servers.

use std::sync::Arc;

use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, PrivateKeyDer};

use crate::scene::variable;

/// Offers these protocols, with the suite's certificate for 127.0.0.1.
pub(crate) fn acceptor(protocols: &[&str]) -> tokio_rustls::TlsAcceptor {
    let identity = variable("TLS_IDENTITY");
    let certificate = CertificateDer::from_pem_file(&identity).unwrap();
    #[allow(deprecated, reason = "ring has no post-quantum algorithms, but builds without cmake")]
    let provider = Arc::new(rustls::crypto::ring::default_provider());
    let config = rustls::ServerConfig::builder_with_provider(provider);
    let config = config.with_safe_default_protocol_versions().unwrap().with_no_client_auth();
    let key = PrivateKeyDer::from_pem_file(&identity).unwrap();
    let mut config = config.with_single_cert(vec![certificate], key).unwrap();
    config.alpn_protocols = protocols.iter().map(|it| it.as_bytes().into()).collect();
    Arc::new(config).into()
}
