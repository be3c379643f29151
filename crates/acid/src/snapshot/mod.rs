//! A table at one moment.

mod deletes;
mod keys;
mod rows;
mod scan;
mod search;
pub(crate) mod sources;

use std::any::Any;

pub(crate) use deletes::Deletes;
pub(crate) use keys::Keys;
pub use rows::{Row, Rows};
pub(crate) use scan::{Numbering, Scan};
pub(crate) use search::Found;
use sources::{Files, Manifest};

use crate::directory::Directory;
use crate::error::{Error, Result};
use crate::rules::layout::is_hidden;
use crate::rules::partition::{self, Partition};
use crate::rules::write_ids::Visibility;
use crate::{Column, Table, Type, ValidWriteIds, Value};

/// Deeper `name=value` directories can only be a loop of links.
const MAX_PARTITION_COLUMNS: usize = 64;
const GREGORIAN_BY_DEFAULT: &str = "orc.proleptic.gregorian.default";

/// A table's committed rows at one moment. Get one from [`Catalog::read`](crate::Catalog::read),
/// from a [`Transaction`](crate::Transaction), or from a bare directory.
#[derive(Debug)]
pub struct Snapshot {
    table: Table,
    sight: Visibility,
    pub(crate) parts: Vec<Part>,
    /// Whether a file that names no calendar has the Gregorian one for all dates.
    gregorian: bool,
    /// Keeps the cleaner away from the files for as long as it lives.
    pub(crate) lease: Option<Box<dyn Any + Send + Sync>>,
}

/// A partition, or the whole of a table that has none.
#[derive(Debug)]
pub(crate) struct Part {
    pub(crate) partition: Partition,
    pub(crate) values: Vec<Value>,
    pub(crate) directory: Directory,
    /// Only the embedded catalog has one.
    pub(crate) manifest: Option<Manifest>,
}

impl Part {
    /// The value in any column of the row at which a scan of this part stands.
    #[inline]
    fn cell(&self, table: &Table, place: usize, scan: &mut Scan<'_>) -> Result<Value> {
        match place.checked_sub(table.stored) {
            Some(place) => Ok(self.values[place].clone()),
            None => scan.cell(place),
        }
    }
}

impl Snapshot {
    /// `partitions` has each one's values, as text, and its directory.
    pub(crate) fn new(
        table: Table,
        sight: Visibility,
        partitions: Vec<(Vec<String>, Directory)>,
    ) -> Result<Self> {
        let columns = table.partition_columns();
        let mut parts = Vec::new();
        for (texts, directory) in partitions {
            let values = columns.iter().zip(&texts).map(|(c, text)| partition::value_of(c, text));
            let values =
                values.collect::<Result<_>>().map_err(|e| Error::unreadable(&directory, e))?;
            parts.push(Part {
                partition: Partition::from_texts(columns, texts),
                values,
                directory,
                manifest: None,
            });
        }
        parts.sort_by(|a, b| a.partition.name.cmp(&b.partition.name));
        let gregorian =
            table.property(GREGORIAN_BY_DEFAULT).is_some_and(|v| v.eq_ignore_ascii_case("true"));
        Ok(Self { table, sight, parts, gregorian, lease: None })
    }

    /// Takes dates before 1582 for Gregorian in files that name no calendar, as Hive 3.1 wrote them.
    /// By default they are Julian, unless the table's `orc.proleptic.gregorian.default` is true.
    #[must_use]
    pub fn with_proleptic_gregorian(mut self, gregorian: bool) -> Self {
        self.gregorian |= gregorian;
        self
    }

    pub(crate) fn files(&self, part: &Part) -> Result<Files> {
        sources::find(&part.directory, &self.sight, part.manifest.as_ref())
    }

    /// Reads a table's directory without a catalog.
    ///
    /// The data columns are those of the newest file, and partition columns are strings.
    pub fn of_directory(location: &str, valid: ValidWriteIds) -> Result<Self> {
        let root = Directory::open(location)?;
        if root.local().is_some_and(|local| !local.is_dir()) {
            return Err(Error::unreadable(root, "there is no such directory"));
        }
        let sight = Visibility::from(valid);
        let mut leaves = Vec::new();
        find_partitions(root, Vec::new(), &mut leaves)?;

        let mut newest: Option<sources::Source> = None;
        let mut names: Option<Vec<String>> = None;
        let mut partitions = Vec::new();
        for (path, directory) in leaves {
            let data = sources::find(&directory, &sight, None)?.data;
            let Some(last) = data.into_iter().max_by_key(|source| source.write_id) else {
                continue;
            };
            let (columns, texts): (Vec<_>, Vec<_>) = path.into_iter().unzip();
            if *names.get_or_insert_with(|| columns.clone()) != columns {
                return Err(Error::unreadable(
                    directory,
                    "its siblings have other partition columns",
                ));
            }
            newest = newest.into_iter().chain([last]).max_by_key(|source| source.write_id);
            partitions.push((texts, directory));
        }
        let columns = newest.map(|source| scan::stored_columns(&source.file)).transpose()?;
        let names = names.iter().flatten().map(|name| Column::new(name, Type::String));
        let table = Table::new(columns.unwrap_or_default()).partitioned_by(names.collect());
        Self::new(table, sight, partitions)
    }

    /// The table's definition.
    pub fn table(&self) -> &Table {
        &self.table
    }

    /// Every row, partition by partition, with all its columns.
    pub fn rows(&self) -> Rows<'_> {
        Rows::new(self, (0..self.table.columns.len()).collect())
    }

    /// Every row, with just these columns. The others are not decoded.
    pub fn select(&self, columns: &[impl AsRef<str>]) -> Result<Rows<'_>> {
        Ok(Rows::new(self, self.table.places_of(columns)?))
    }
}

type Leaf = (Vec<(String, String)>, Directory);

/// Finds the directories that may hold data, with the `name=value` steps that lead to each.
fn find_partitions(
    directory: Directory,
    path: Vec<(String, String)>,
    out: &mut Vec<Leaf>,
) -> Result<()> {
    if path.len() > MAX_PARTITION_COLUMNS {
        return Err(Error::unreadable(directory, "partitions are nested too deeply"));
    }
    for name in directory.list()?.0.iter().filter(|name| !is_hidden(name)) {
        if let Some(step) = partition::parse_part(name) {
            find_partitions(directory.join(name)?, [path.clone(), vec![step]].concat(), out)?;
        }
    }
    out.push((path, directory));
    Ok(())
}
