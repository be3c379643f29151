//! The TLS ciphers of the process.

use rustls::CipherSuite::TLS13_AES_128_GCM_SHA256;

/// Gives the process `ring`'s ciphers, unless it has chosen some already.
///
/// AES-128 is offered first, as browsers and Google's own clients do. It has 10 rounds where
/// AES-256 has 14, and decryption is the largest cost of reading large values.
pub fn choose_ciphers() {
    #[allow(deprecated, reason = "ring has no post-quantum key exchange, but builds without cmake")]
    let mut provider = rustls::crypto::ring::default_provider();
    provider.cipher_suites.sort_by_key(|it| it.suite() != TLS13_AES_128_GCM_SHA256);
    let _ = provider.install_default();
}
