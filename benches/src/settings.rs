//! The peers and servers that `compare.sh` has installed or started.

use anyhow::Context;

pub(crate) fn setting(name: &str) -> anyhow::Result<String> {
    let variable = format!("BRAIDSTREAM_BENCH_{name}");
    std::env::var(&variable).with_context(|| format!("no {variable}; run benches/compare.sh"))
}

pub(crate) fn fresh_name() -> String {
    format!("bench_{:x}", fastrand::u64(..))
}
