//! Access tokens, renewed before they expire. Start at [`Credentials`].
//!
//! It serves the other braidstream crates, so that a process logs in to Google once, whatever it
//! talks to.
//!
//! ```
//! use braidstream_credentials::{Credentials, Error};
//!
//! async fn authorization() -> Result<String, Error> {
//!     Ok(format!("Bearer {}", Credentials::google().token().await?.secret()))
//! }
//! ```

mod cache;
mod ciphers;
mod error;
mod exchange;
mod google;
mod token;

pub use cache::Credentials;
#[doc(hidden)]
pub use ciphers::choose_ciphers;
pub use error::Error;
pub use google::Identity;
pub use token::Token;
