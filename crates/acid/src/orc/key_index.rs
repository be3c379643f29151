//! Which groups of a stripe may hold a key, when the rows are not in the order of their keys.
//!
//! Compaction keeps rows in the order of their identifiers, so the statistics of an old table rule
//! out nothing. Bloom filters would have to be read whole, and stop helping after a few hundred
//! keys. This index costs four bytes a row, and one page of it is read for each key.
//!
//! It lies in the padding after a stripe: a directory with the end and the CRC-32 of each page,
//! and then the pages. An entry has 20 bits of a key's hash above 12 for its group.

use std::ops::Range;

use bytes::{Buf, BufMut};
use twox_hash::XxHash32;

use super::Fault;
use super::tail::Bounds;
use super::writer::GROUP_ROWS;
use crate::directory::Opened;
use crate::rules::key;
use crate::{Type, Value};

const METADATA: &str = "braidstream.keys";
const VERSION: &str = "1";
const PAGE_ROWS: u64 = 256;
const GROUP_BITS: u32 = 12;

/// The hash of a key as `rules::key` encodes it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct KeyHash(u32);

impl KeyHash {
    pub(crate) fn of(key: &[u8]) -> Self {
        Self(XxHash32::oneshot(0, key))
    }

    fn page(self, pages: u64) -> usize {
        ((u64::from(self.0) * pages) >> 32) as usize
    }

    fn entry(self, group: u32) -> u32 {
        self.0 << GROUP_BITS | group
    }
}

/// Gathers the keys of a file's rows, stripe by stripe.
pub(crate) struct KeyIndexer {
    /// The key's places among the data columns, ascending.
    pub(crate) places: Vec<usize>,
    hashes: Vec<KeyHash>,
    /// Whether the key's first column has ascended so far, so that statistics will find it.
    ascends: bool,
    last: Option<Value>,
    lengths: Vec<usize>,
}

impl KeyIndexer {
    /// A stripe may have no more rows than entries can tell apart.
    pub(crate) const MAX_ROWS: usize = GROUP_ROWS << GROUP_BITS;

    pub(crate) fn new(places: Vec<usize>) -> Self {
        Self { places, hashes: Vec::new(), ascends: true, last: None, lengths: Vec::new() }
    }

    /// Adds rows, given as the key's columns.
    pub(crate) fn add(&mut self, columns: &[(&Type, Vec<Value>)]) {
        let Some((kind, first)) = columns.first() else { return };
        let mut encoded = Vec::new();
        self.hashes.extend((0..first.len()).map(|row| {
            encoded.clear();
            columns.iter().for_each(|(kind, cells)| key::encode(kind, &cells[row], &mut encoded));
            KeyHash::of(&encoded)
        }));
        let values = self.last.iter().chain(first);
        self.ascends &=
            Bounds::exist_for(kind) && values.is_sorted_by(|a, b| key::compare(a, b).is_lt());
        self.last = first.last().cloned();
    }

    /// The index of the rows since the last call. It is empty if it would not help.
    pub(crate) fn end_stripe(&mut self) -> Vec<u8> {
        let (hashes, mut index) = (std::mem::take(&mut self.hashes), Vec::new());
        if hashes.len() > GROUP_ROWS && !self.ascends {
            let count = (hashes.len() as u64).div_ceil(PAGE_ROWS);
            let mut pages = vec![Vec::new(); count as usize];
            for (row, hash) in hashes.into_iter().enumerate() {
                pages[hash.page(count)].put_u32_le(hash.entry((row / GROUP_ROWS) as u32));
            }
            let mut end = 0;
            for page in &pages {
                end += page.len() as u32;
                index.put_u32_le(end);
                index.put_u32_le(crc32fast::hash(page));
            }
            index.extend(pages.into_iter().flatten());
        }
        (self.ascends, self.last) = (true, None);
        self.lengths.push(index.len());
        index
    }

    /// The file's note of its key and of the length of each stripe's index, such as `1;0,2;8256,0`.
    pub(crate) fn metadata(&self) -> (&'static str, String) {
        let join = |all: &[usize]| all.iter().map(usize::to_string).collect::<Vec<_>>().join(",");
        (METADATA, format!("{VERSION};{};{}", join(&self.places), join(&self.lengths)))
    }
}

/// What a file's note says.
pub(super) struct KeyIndex {
    pub(super) places: Vec<usize>,
    pub(super) lengths: Vec<usize>,
}

impl KeyIndex {
    /// The rows are whole without the index, so one of another version is passed over.
    pub(super) fn find(metadata: &[orc_rust::proto::UserMetadataItem]) -> Option<Self> {
        let note = str::from_utf8(metadata.iter().find(|item| item.name() == METADATA)?.value());
        let numbers = |all: &str| all.split(',').map(|n| n.parse().ok()).collect::<Option<_>>();
        match note.ok()?.split(';').collect::<Vec<_>>()[..] {
            [VERSION, places, lengths] => {
                Some(Self { places: numbers(places)?, lengths: numbers(lengths)? })
            }
            _ => None,
        }
    }
}

/// The groups that may hold one of the keys, in order. The hashes ascend.
pub(super) fn search(
    mut file: Opened,
    index: Range<u64>,
    rows: u64,
    hashes: &[KeyHash],
) -> Result<Vec<u64>, Fault> {
    const DAMAGED: &str = "its index of keys is damaged";
    let count = rows.div_ceil(PAGE_ROWS);
    let pages = index.start.saturating_add(count * 8);
    let directory = file.read(index.start..pages, index.end)?;
    let word =
        |at: usize| directory.get(at..at + 4).map(|mut word| word.get_u32_le()).ok_or(DAMAGED);
    let mut groups = Vec::new();
    for hashes in hashes.chunk_by(|a, b| a.page(count) == b.page(count)) {
        let at = hashes[0].page(count) * 8;
        let (start, end) = (if at == 0 { 0 } else { word(at - 8)? }, word(at)?);
        let page = file.read(pages + u64::from(start)..pages + u64::from(end), index.end)?;
        if crc32fast::hash(&page) != word(at + 4)? {
            return Err(DAMAGED.into());
        }
        for entry in page.as_chunks().0.iter().map(|entry| u32::from_le_bytes(*entry)) {
            let group = entry % (1 << GROUP_BITS);
            if hashes.iter().any(|hash| hash.entry(group) == entry) {
                groups.push(group.into());
            }
        }
    }
    groups.sort_unstable();
    groups.dedup();
    Ok(groups)
}
