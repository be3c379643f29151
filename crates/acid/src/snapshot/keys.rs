//! The keys of a search, and the filters that they make for each partition and bucket.

use std::hash::BuildHasher;

use foldhash::HashMap;

use super::scan::{Filter, Slot};
use crate::error::{Result, refuse};
use crate::orc::KeyHash;
use crate::rules::key;
use crate::{Table, Type, Value};

const FILTER_BITS: usize = 1 << 23;

/// The keys to search for.
pub(crate) struct Keys {
    /// The key's places among the table's columns.
    pub(crate) places: Vec<usize>,
    /// The keys by their bytes, unless they outgrew `room`. Then every row's key is read.
    listed: Option<HashMap<Vec<u8>, Vec<Value>>>,
    room: usize,
    /// One bit for each hash of a key, which stands in for the list.
    bits: Vec<u64>,
    hasher: foldhash::fast::RandomState,
}

impl Keys {
    /// `room` is how many bytes the keys may take.
    pub(crate) fn new(table: &Table, names: &[impl AsRef<str>], room: usize) -> Result<Self> {
        let places = table.places_of(names)?;
        if places.is_empty() {
            refuse!("a key needs at least one column");
        }
        if let Some(column) =
            places.iter().map(|p| &table.columns[*p]).find(|c| !c.kind.is_primitive())
        {
            refuse!("{:?} cannot be a key: {} is not a primitive type", column.name, column.kind);
        }
        let (bits, hasher) = (vec![0; FILTER_BITS / 64], Default::default());
        Ok(Self { places, listed: Some(HashMap::default()), room, bits, hasher })
    }

    /// Checks a key and adds it, and returns its bytes.
    pub(crate) fn add(&mut self, table: &Table, key: &[Value]) -> Result<Vec<u8>> {
        if key.len() != self.places.len() {
            refuse!("got a key of {} values for {} columns", key.len(), self.places.len());
        }
        self.places.iter().zip(key).try_for_each(|(p, value)| table.columns[*p].check(value))?;
        if let Some(place) = self.places.iter().zip(key).find(|(p, v)| table.is_blank(**p, v)) {
            refuse!("the key column {:?} has no value", table.columns[*place.0].name);
        }
        let mut bytes = Vec::new();
        self.encode(table, key, &mut bytes);
        let (word, bit) = self.bit(&bytes);
        self.bits[word] |= bit;
        // The list with its slack, and a filter that is made from it.
        let size = 3 * (size_of::<Vec<Value>>() + size_of_val(key) + bytes.len());
        match (&mut self.listed, self.room.checked_sub(size)) {
            (Some(listed), Some(room)) => {
                listed.insert(bytes.clone(), key.to_vec());
                self.room = room;
            }
            _ => self.listed = None,
        }
        Ok(bytes)
    }

    /// The places of the key's data columns, ascending. Files are indexed by these.
    pub(crate) fn stored_places(&self, table: &Table) -> Vec<usize> {
        (0..table.stored).filter(|place| self.places.contains(place)).collect()
    }

    pub(super) fn encode(&self, table: &Table, key: &[Value], out: &mut Vec<u8>) {
        out.clear();
        self.places.iter().zip(key).for_each(|(p, v)| key::encode(&table.columns[*p].kind, v, out));
    }

    fn bit(&self, key: &[u8]) -> (usize, u64) {
        let bit = self.hasher.hash_one(key) as usize % FILTER_BITS;
        (bit / 64, 1 << (bit % 64))
    }

    /// Without the list, it is also true of a few other keys.
    pub(super) fn admit(&self, key: &[u8]) -> bool {
        let Some(listed) = &self.listed else {
            let (word, bit) = self.bit(key);
            return self.bits[word] & bit != 0;
        };
        listed.contains_key(key)
    }

    /// A key's value in a column of the table, or null if that is no part of the key.
    pub(super) fn cell<'k>(&self, key: &'k [Value], place: usize) -> &'k Value {
        self.places.iter().position(|p| *p == place).map_or(&Value::Null, |at| &key[at])
    }

    /// The bytes of some of a key's columns, given the value at each place.
    pub(super) fn bytes<'v>(
        &self,
        table: &Table,
        places: impl Iterator<Item = usize>,
        cell: impl Fn(usize) -> &'v Value,
    ) -> Vec<u8> {
        let mut bytes = Vec::new();
        for place in places.filter(|place| self.places.contains(place)) {
            key::encode(&table.columns[place].kind, cell(place), &mut bytes);
        }
        bytes
    }

    fn filter(&self, table: &Table, keys: &[&[Value]]) -> Filter {
        let places = self.stored_places(table);
        let columns = places.iter().map(|&place| {
            let mut values: Vec<_> = keys.iter().map(|key| self.cell(key, place).clone()).collect();
            values.sort_unstable_by(key::compare);
            (Slot::Data(place), values)
        });
        let hash = |key| KeyHash::of(&self.bytes(table, 0..table.stored, |p| self.cell(key, p)));
        let mut hashes: Vec<_> = keys.iter().copied().map(hash).collect();
        hashes.sort_unstable();
        // A `char` is compared without its padding, which statistics include.
        let columns = columns.filter(|(slot, _)| !matches!(slot, Slot::Data(p) if matches!(table.columns[*p].kind, Type::Char(_))));
        Filter { columns: columns.collect(), key: (places, hashes) }
    }

    /// What to look for, by the bytes of the key's partition columns.
    pub(super) fn targets(
        &self,
        table: &Table,
        by_bucket: bool,
    ) -> Option<HashMap<Vec<u8>, Target>> {
        // Zero and minus zero are one key, in two buckets.
        let by_bucket = by_bucket
            && table.bucketing.as_ref().is_some_and(|by| {
                let is_float =
                    |place: usize| matches!(table.columns[place].kind, Type::Float | Type::Double);
                by.columns.iter().all(|place| self.places.contains(place) && !is_float(*place))
            });
        let mut grouped: HashMap<_, HashMap<_, Vec<_>>> = HashMap::default();
        for key in self.listed.as_ref()?.values() {
            let cell = |place| self.cell(key, place);
            let partition = self.bytes(table, table.stored..table.columns.len(), cell);
            let bucket = by_bucket.then(|| table.bucket_with(cell));
            grouped.entry(partition).or_default().entry(bucket).or_default().push(&key[..]);
        }
        let target = |buckets: HashMap<_, Vec<_>>| {
            buckets.into_iter().map(|(bucket, keys)| (bucket, self.filter(table, &keys))).collect()
        };
        Some(grouped.into_iter().map(|(partition, buckets)| (partition, target(buckets))).collect())
    }
}

/// The filter for each bucket's files, or under `None` that for all.
pub(super) type Target = HashMap<Option<u32>, Filter>;
