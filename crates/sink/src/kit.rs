//! What braidstream's own sinks share. It is not stable.

pub use super::backoff::Backoff;
pub use super::batch::Run;
pub use super::dead_letters::{name, set_aside, too_large};
pub use super::json::mod_type;
pub use super::line::{Line, encode, keyed, lines};
use crate::{ChangeKind, SinkError};

/// The `type` of a JSON line, which every other format spells alike.
#[inline]
pub fn type_name(kind: ChangeKind) -> Result<&'static str, SinkError> {
    Ok(match kind {
        ChangeKind::User => "USER",
        ChangeKind::GarbageCollection => "GARBAGE_COLLECTION",
        ChangeKind::Backfill => "BACKFILL",
        ChangeKind::Row => "ROW",
        unknown => return Err(format!("cannot write a change of kind {unknown:?}").into()),
    })
}

/// Which of `lanes` equal stretches of the hashes holds that of `row_key`.
///
/// Pub/Sub's ordering keys are made of it, so it must never change. Stretches, unlike remainders,
/// keep nearly every ordering key within one lane, whatever the two counts are.
pub fn lane_of(row_key: &[u8], lanes: usize) -> usize {
    // A CRC is linear, so by itself it leaves half of the lanes idle for keys that differ little.
    let hash = crc32fast::hash(row_key).wrapping_mul(0x9E37_79B1);
    ((u64::from(hash) * lanes as u64) >> 32) as usize
}

/// Trusts the authorities of the system, or those in `SSL_CERT_FILE` and `SSL_CERT_DIR`.
#[cfg(feature = "tls")]
pub fn tls() -> ureq::tls::TlsConfig {
    use ureq::tls::{Certificate, RootCerts, TlsConfig};

    let roots = rustls_native_certs::load_native_certs().certs;
    let roots = RootCerts::from(roots.iter().map(|der| Certificate::from_der(der).to_owned()));
    #[allow(deprecated, reason = "ring has no post-quantum key exchange, but builds without cmake")]
    let provider = std::sync::Arc::new(rustls::crypto::ring::default_provider());
    TlsConfig::builder().unversioned_rustls_crypto_provider(provider).root_certs(roots).build()
}

#[cfg(test)]
mod tests {
    use super::lane_of;

    #[test]
    fn a_key_keeps_its_lane_and_keys_that_count_up_spread_evenly() {
        // The CRC's check value is 0xCBF43926, which makes the hash 0x2E087946.
        assert_eq!([1, 6, 256].map(|lanes| lane_of(b"123456789", lanes)), [0, 1, 0x2E]);
        assert!((0..8).all(|lane| (b'a'..=b'z').any(|key| lane_of(&[key], 8) == lane)));
        let mut counts = [0; 8];
        (0..8_000).for_each(|n| counts[lane_of(format!("user#{n:06}").as_bytes(), 8)] += 1);
        assert!(counts.iter().all(|count| (900..1_100).contains(count)), "{counts:?}");
    }
}
