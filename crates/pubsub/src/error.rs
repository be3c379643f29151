//! Failures that trying again cannot mend.

/// Why a sink cannot be made, or has stopped.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    /// A name or the endpoint cannot be used.
    #[error("{0}")]
    Invalid(String),
    /// Pub/Sub will not take messages until someone acts.
    #[error("{topic} {refusal}")]
    #[non_exhaustive]
    Refused {
        /// The topic, and its endpoint if that is not the usual one.
        topic: String,
        /// The cause, and the way out.
        refusal: String,
    },
}
