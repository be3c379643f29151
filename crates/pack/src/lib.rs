//! Many whole rows in a few allocations. It serves braidstream's own crates, and is not stable.
//!
//! A [`Change`] owns its parts, which costs an allocation and two reference counts for each cell.
//! A scan would spend more on those than on reading. So a [`Packer`] lays its rows end to end, they
//! travel as a [`Pack`], and only a sink that asks for changes pays for them.
//!
//! ```
//! use braidstream_pack::Packer;
//!
//! let mut packer = Packer::default();
//! packer.begin_row(b"user1");
//! packer.add_cell(Some("profile"), Some(b"city"), 7, b"Oslo");
//! packer.commit_row();
//!
//! let pack = packer.take().unwrap();
//! let cell = pack.rows().flat_map(|row| row.cells()).next().unwrap();
//! assert_eq!((cell.family, cell.value), ("profile", &b"Oslo"[..]));
//! assert_eq!(pack.changes().next().unwrap().mutations.len(), 2);
//! ```
//!
//! [`Change`]: braidstream_core::Change

mod append;
mod layout;
mod pack;
mod packer;

pub use append::append;
pub use pack::{Cell, Pack, Row};
pub use packer::Packer;
