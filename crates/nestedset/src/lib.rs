//! Trees that live in `lft` and `rgt` columns, and a sink that copies one from a stream of row
//! changes without ever showing a corrupt tree.
//!
//! A [`Table`] of rows can be checked, and a valid one becomes a [`Tree`], whose operations give
//! the rows that change. None of that has a side effect:
//!
//! ```
//! use braidstream_nestedset::{Columns, Place, Row, Table};
//!
//! let export = "id,label,lft,rgt\n1,Clothing,1,4\n2,Men's,2,3";
//! let tree = Table::from_export(export.as_bytes(), &Columns::default(), None)?.into_tree()?;
//!
//! let women = Row::default().with("id", 3).with("label", "Women's");
//! let edit = tree.add(women, &Place::Under(1.into()))?;
//! assert_eq!((edit.inserted.len(), edit.updated.len()), (1, 1));
//! assert_eq!(
//!     tree.apply(&edit)?.to_string(),
//!     "|1| Clothing |6|\n    ├── |2| Men's |3|\n    └── |4| Women's |5|\n"
//! );
//! # Ok::<(), braidstream_nestedset::Error>(())
//! ```
//!
//! A [`Sink`] writes the valid trees of a stream to a [`Database`], a [`Syncer`] feeds it from an
//! [`Input`], a [`Cache`] serves the result to readers, and an [`Editor`] changes a source table.
//!
//! | Feature | Adds |
//! |---|---|
//! | `sqlite` (default) | SQLite databases |
//! | `postgres` | Postgres databases |
//! | `mysql` | MySQL and MariaDB, to read and edit their trees |
//! | `kafka` | Kafka topics as an input |
//! | `avro` | Confluent Avro, with a schema registry |

// Without a database there is only the model, and the rest cannot be reached.
#![cfg_attr(not(any(feature = "sqlite", feature = "postgres")), allow(unused))]

mod cache;
mod control;
mod database;
mod dead_letter;
mod error;
mod export;
mod gate;
mod input;
mod message;
mod model;
mod sink;
mod syncer;

#[cfg(feature = "kafka")]
pub use braidstream_kafka::{Error as KafkaError, Settings as KafkaSettings, Topic as KafkaTopic};
pub use cache::Cache;
pub use control::Control;
pub use database::{Database, Editor};
pub use error::Error;
pub use input::Input;
#[cfg(feature = "kafka")]
pub use input::KafkaInput;
pub use message::Message;
#[cfg(feature = "avro")]
pub use message::Registry;
pub use model::{
    Columns, Edit, EditError, Fault, Id, Node, Pick, Place, Repair, Report, Row, RowError, Table,
    Tree, Validator, Value,
};
pub use sink::{Sink, SinkOptions};
pub use syncer::{Summary, Syncer};
