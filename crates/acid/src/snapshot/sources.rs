//! Finds the files of one partition that a reader needs.

use std::collections::BTreeMap;

use crate::directory::{Directory, File};
use crate::error::{Error, Result};
use crate::rules::layout::{self, Content, Layer, is_hidden};
use crate::rules::write_ids::Visibility;

const LENGTH_SUFFIX: &str = "_flush_length";
const GONE: &str = "it was committed, but is gone; restore it";

/// The committed layers of a partition, each with the names and sizes of its files.
pub(crate) type Manifest = BTreeMap<String, BTreeMap<String, u64>>;

/// A data file. If it holds plain rows, not events, their identifiers come from where it lies.
#[derive(Debug)]
pub(crate) struct Source {
    pub(crate) file: File,
    pub(crate) content: Content,
    /// The last write of its layer.
    pub(crate) write_id: i64,
    pub(super) statement: u32,
    /// Whether a manifest has it, so that it holds just the bucket in its name.
    pub(crate) is_ours: bool,
}

/// What a reader needs of one partition.
pub(crate) struct Files {
    /// In the order of their writes.
    pub(crate) layers: Vec<Layer>,
    /// Plain rows are numbered through the files of a bucket, in this order.
    pub(crate) data: Vec<Source>,
    pub(crate) deletes: Vec<Source>,
}

/// With a manifest, other layers are passed over, and one of its own that has changed is an error.
pub(super) fn find(
    partition: &Directory,
    sight: &Visibility,
    manifest: Option<&Manifest>,
) -> Result<Files> {
    let (names, mut originals) = partition.list()?;
    let unfinished: Vec<_> =
        names.iter().filter_map(|n| layout::layers_under(n)).flatten().collect();
    let (mut layers, mut others) = (Vec::new(), Vec::new());
    for name in names.iter().filter(|name| !is_hidden(name) && !name.contains('=')) {
        let Some(layer) = Layer::parse(name) else {
            others.push(partition.join(name)?);
            continue;
        };
        if manifest.map_or_else(|| unfinished.contains(name), |all| !all.contains_key(name)) {
            continue;
        }
        let directory = partition.join(name)?;
        let mut layer = layer.map_err(|reason| Error::unreadable(&directory, reason))?;
        if layer.content == Content::Base && !layer.compacted {
            layer.compacted = manifest.is_some() || is_marked_compacted(&directory)?;
        }
        layers.push(layer);
    }
    let mut committed = manifest.into_iter().flat_map(Manifest::keys);
    if let Some(lost) = committed.find(|name| names.binary_search(name).is_err()) {
        return Err(Error::unreadable(partition.join(lost)?, GONE));
    }
    let layers = layout::choose(layers, sight).map_err(|why| Error::unreadable(partition, why))?;

    let mut sources = Vec::new();
    if layers.first().is_none_or(|layer| layer.content != Content::Base) {
        for directory in others {
            let files = directory.files()?;
            if let Some(layer) = files.iter().find_map(layer_above) {
                let reason = format!(
                    "{directory} holds {layer}, so this is not one table; name a table's directory"
                );
                return Err(Error::unreadable(partition, reason));
            }
            originals.extend(files);
        }
        originals.sort_by_cached_key(File::to_string);
        let source = |file| Source {
            file,
            content: Content::Base,
            write_id: 0,
            statement: 0,
            is_ours: false,
        };
        sources.extend(data_files(originals, true)?.into_iter().map(source));
    }
    for Layer { name, content, first, last, statement, .. } in &layers {
        let directory = partition.join(name)?;
        let files = directory.files()?;
        if let Some(expected) = manifest.and_then(|manifest| manifest.get(name)) {
            check_sizes(&directory, &files, expected)?;
        }
        // Hive leaves empty files in a base without rows, and in a batch of streamed writes.
        let may_be_empty = *content == Content::Base || first != last;
        sources.extend(data_files(files, may_be_empty)?.into_iter().map(|file| Source {
            file,
            content: *content,
            write_id: *last,
            statement: statement.unwrap_or(0),
            is_ours: manifest.is_some(),
        }));
    }
    // A reader of bare files holds no lease, and a layer that a cleaner has removed lists as empty.
    if manifest.is_none() && shows_compaction(&names, &partition.list()?.0) {
        return find(partition, sight, manifest);
    }
    let (deletes, data) =
        sources.into_iter().partition(|source| source.content == Content::Deletes);
    Ok(Files { layers, data, deletes })
}

/// Whether a compaction may have ended between two listings of a partition's directories.
fn shows_compaction(before: &[String], after: &[String]) -> bool {
    let new = after.iter().filter(|name| before.binary_search(name).is_err());
    let mut layers = new.filter_map(|name| Layer::parse(name)?.ok());
    before.iter().any(|name| after.binary_search(name).is_err())
        || layers.any(|it| it.content == Content::Base || it.first != it.last)
}

fn check_sizes(layer: &Directory, files: &[File], expected: &BTreeMap<String, u64>) -> Result<()> {
    for (name, size) in expected {
        match files.binary_search_by_key(&name, |file| &file.relative).map(|at| &files[at]) {
            Err(_) => return Err(Error::unreadable(layer.join(name)?, GONE)),
            Ok(file) if file.size != *size => {
                let reason =
                    format!("it has {} bytes, but {size} were committed; restore it", file.size);
                return Err(Error::unreadable(file, reason));
            }
            Ok(_) => {}
        }
    }
    Ok(())
}

/// What a manifest says of a layer, as it is now.
pub(crate) fn sizes(layer: &Directory) -> Result<BTreeMap<String, u64>> {
    let files = layer.files()?.into_iter().filter(|file| !is_hidden(file.name()));
    Ok(files.map(|file| (file.relative, file.size)).collect())
}

/// The base or delta directory that a file lies in, if any.
fn layer_above(file: &File) -> Option<&str> {
    let (directories, _) = file.relative.rsplit_once('/')?;
    let mut visible = directories.split('/').take_while(|name| !is_hidden(name));
    visible.find(|name| matches!(Layer::parse(name), Some(Ok(_))))
}

fn is_marked_compacted(base: &Directory) -> Result<bool> {
    let Some(mark) = base.files()?.into_iter().find(|file| file.name() == "_metadata_acid") else {
        return Ok(false);
    };
    let json: serde_json::Value = serde_json::from_slice(&mark.read(0..mark.size)?)
        .map_err(|error| Error::unreadable(&mark, error))?;
    Ok(json["dataFormat"] == "compacted")
}

fn data_files(mut files: Vec<File>, may_be_empty: bool) -> Result<Vec<File>> {
    // `_$folder$` is how some S3 clients mark a directory.
    files.retain(|file| {
        !file.relative.split('/').any(is_hidden) && !file.name().ends_with("$folder$")
    });
    let (lengths, mut files): (Vec<_>, Vec<_>) =
        files.into_iter().partition(|file| file.name().ends_with(LENGTH_SUFFIX));
    let is_streamed = |file: &File| {
        lengths
            .iter()
            .any(|note| note.relative.strip_suffix(LENGTH_SUFFIX) == Some(file.relative.as_str()))
    };
    let is_cut =
        |file: &&File| file.size == 0 && file.name().starts_with("bucket_") && !is_streamed(file);
    if !may_be_empty && let Some(file) = files.iter().find(is_cut) {
        return Err(Error::unreadable(file, "it is empty, so its write has lost rows; restore it"));
    }
    // A file that Hive is still streaming into is valid up to the last length noted beside it.
    for note in lengths {
        let name = note.relative.strip_suffix(LENGTH_SUFFIX);
        if let Some(file) = files.iter_mut().find(|file| Some(file.relative.as_str()) == name) {
            let noted = note.read(0..note.size)?;
            file.size = noted.as_chunks().0.last().map_or(0, |last| u64::from_be_bytes(*last));
        }
    }
    files.retain(|file| file.size > 0);
    Ok(files)
}
#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_compaction_shows_in_a_second_listing_and_a_merge_does_not() {
        let names = |text: &str| text.split(' ').map(str::to_owned).collect::<Vec<_>>();
        let shows = |before, after| shows_compaction(&names(before), &names(after));
        assert!(!shows("delta_1_1", "delta_1_1 delta_2_2"));
        assert!(shows("delta_1_1", "base_2 delta_1_1"));
        assert!(shows("delta_1_1", "delta_1_1 delta_1_2"));
        assert!(shows("_unfinished_1_2 delta_1_1 delta_1_2", "delta_1_1 delta_1_2"));
    }
}
