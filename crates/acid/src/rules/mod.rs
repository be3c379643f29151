//! Hive's rules. Nothing in here does I/O or reads a clock.

pub(crate) mod bucket;
pub(crate) mod compaction;
pub(crate) mod evolution;
pub(crate) mod key;
pub(crate) mod layout;
pub(crate) mod name;
pub(crate) mod order;
pub(crate) mod partition;
pub(crate) mod row_id;
pub(crate) mod table;
pub(crate) mod text;
pub(crate) mod types;
pub(crate) mod value;
pub(crate) mod write_ids;
