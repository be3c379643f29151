//! The destinations that `--to` can name. Each is one file here, and one line in the list.

#[cfg(feature = "bigquery")]
mod bigquery;
mod file;
mod http;
#[cfg(feature = "kafka")]
mod kafka;
#[cfg(feature = "acid")]
mod lake;
#[cfg(feature = "objects")]
mod objects;
mod postgres;
#[cfg(feature = "pubsub")]
mod pubsub;
pub(super) mod stdout;

use anyhow::bail;
use clap::Args;

use super::Tail;
use super::encoding::Encoding;

/// One kind of destination, and its own flags.
trait Destination: Args {
    const KIND: Kind;

    /// Refuses those of its flags that make no sense with another destination.
    fn check_unused(&self) -> anyhow::Result<()> {
        Ok(())
    }

    /// Runs `tail` into `to`, which has one of its schemes.
    async fn run(
        &self,
        to: &str,
        tail: Tail<'_, impl Future>,
        encoding: Encoding,
    ) -> anyhow::Result<()>;
}

/// What the flags that all destinations share must know of one.
#[derive(Clone, Copy)]
pub(super) struct Kind {
    schemes: &'static [&'static str],
    /// How `--to` names it.
    form: &'static str,
    /// Why it cannot deliver exactly once, unless it can.
    pub(super) repeats: Option<&'static str>,
    /// Why it takes one call at a time, unless it can take several.
    pub(super) serial: Option<&'static str>,
    /// Whether it can refuse a single change, which `--dead-letter` then takes.
    pub(super) refuses: bool,
}

macro_rules! destinations {
    ($($(#[$feature:meta])? $name:ident,)*) => {
        #[derive(Debug, Args)]
        #[group(id = "destinations")]
        pub(super) struct Flags {
            $($(#[$feature])? #[command(flatten)] $name: $name::Flags,)*
        }

        const KINDS: &[Kind] = &[$($(#[$feature])? $name::Flags::KIND,)*];

        impl Flags {
            pub(super) fn check_unused(&self, to: Option<&str>) -> anyhow::Result<()> {
                $($(#[$feature])? if !to.is_some_and(|to| $name::Flags::KIND.fits(to)) {
                    self.$name.check_unused()?;
                })*
                Ok(())
            }

            pub(super) async fn run(
                &self,
                to: &str,
                tail: Tail<'_, impl Future>,
                encoding: Encoding,
            ) -> anyhow::Result<()> {
                $($(#[$feature])? if $name::Flags::KIND.fits(to) {
                    return self.$name.run(to, tail, encoding).await;
                })*
                Kind::of(to).map(drop)
            }
        }
    };
}

destinations! {
    file,
    http,
    #[cfg(feature = "kafka")] kafka,
    #[cfg(feature = "pubsub")] pubsub,
    postgres,
    #[cfg(feature = "bigquery")] bigquery,
    #[cfg(feature = "acid")] lake,
    #[cfg(feature = "objects")] objects,
}

impl Kind {
    pub(super) fn of(to: &str) -> anyhow::Result<Self> {
        match KINDS.iter().find(|kind| kind.fits(to)) {
            Some(kind) => Ok(*kind),
            // The value is not repeated, since it may hold a password.
            None => {
                bail!("--to names no destination that this build has; write one of {}", forms())
            }
        }
    }

    fn fits(&self, to: &str) -> bool {
        to.split_once(':').is_some_and(|(scheme, _)| self.schemes.contains(&scheme))
    }
}

pub(super) fn forms() -> String {
    Vec::from_iter(KINDS.iter().map(|kind| kind.form)).join(", ")
}

#[cfg(feature = "acid")]
impl Flags {
    pub(super) fn has_replica(&self) -> bool {
        self.postgres.replica_table.is_some()
    }
}
