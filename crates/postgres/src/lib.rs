//! Connects to Postgres from a URL, the way `psql` would. Start at [`Database`].
//!
//! It serves the other braidstream crates. Its API follows `tokio_postgres`, and is not stable.
//!
//! ```
//! use braidstream_postgres::Database;
//!
//! let database: Database = "postgres://app:secret@db.internal/shop?sslmode=verify-full".parse()?;
//! assert_eq!(database.to_string(), "postgres://app@db.internal:5432/shop");
//! # Ok::<(), braidstream_postgres::Error>(())
//! ```

mod connection;
mod database;
mod error;
mod parameters;
mod passwords;
mod session;
mod tls;
mod verifier;

pub use connection::Notifications;
pub use database::Database;
pub use error::{Error, is_transient};
/// The client library whose types appear in this crate's API.
pub use tokio_postgres;
