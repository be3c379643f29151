//! Typed columns for the cells of Bigtable rows. Start at [`Columns`].
//!
//! A [`Mapping`] gives one cell a name and a type. [`Columns`] turns a whole row into a key and the
//! value of each column's newest cell, in the same way for every destination.
//!
//! ```
//! use braidstream_columns::{Columns, Value};
//! use braidstream_core::{Change, ChangeKind, Mutation, Timestamp};
//!
//! let columns = Columns::new(["cf:age=age int".parse()?, "cf:name=name string".parse()?])?;
//!
//! let (family, qualifier, value) = ("cf".into(), "age".into(), "42".into());
//! let age = Mutation::SetCell { family, qualifier, timestamp_micros: 0, value };
//! let mut row = Change::new("ann", Timestamp::default(), vec![Mutation::DeleteFromRow, age]);
//! row.kind = ChangeKind::Row;
//!
//! assert_eq!(columns.key(&row.row_key)?, Value::from("ann"));
//! assert_eq!(columns.values(&row)?, Some(vec![Value::Integer(42), Value::Null]));
//! # Ok::<(), braidstream_columns::Error>(())
//! ```

mod columns;
mod error;
mod file;
mod mapping;

pub use braidstream_acid::{Type, Value};
pub use columns::{Columns, Limit};
pub use error::Error;
pub use file::read_mappings;
pub use mapping::Mapping;
