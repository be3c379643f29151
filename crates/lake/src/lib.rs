//! A sink that keeps the newest cell of each mapped column in a Hive ACID table.
//!
//! ```
//! # mod braidstream { pub use braidstream_lake as lake; }
//! use braidstream::lake::acid::Catalog;
//! use braidstream::lake::{LakeSink, Layout};
//!
//! # let warehouse = tempfile::tempdir()?;
//! let catalog = Catalog::embedded(&warehouse.path().to_string_lossy())?;
//! let layout = Layout::new(["cf:name=name string".parse()?, "cf:n=visits bigint big-endian".parse()?]);
//! let sink = LakeSink::open(catalog, "shop.users".parse()?, layout)?; // For `Consumer::run`.
//! # Ok::<(), Box<dyn std::error::Error>>(())
//! ```

mod cell;
mod error;
mod layout;
mod mapping;
mod sink;
mod table;

/// The library whose catalog and table names the sink takes.
pub use braidstream_acid as acid;
pub use error::Error;
pub use layout::Layout;
pub use mapping::Mapping;
pub use sink::LakeSink;
// For `braidstream-verify`.
#[doc(hidden)]
pub use table::LakeTable;
