//! The persistent map that makes a worker cheap to clone for the model checker.
//!
//! `im` is unmaintained, so it stays in this file, and out of every public signature.

use std::hash::{Hash, Hasher};
use std::ops::{Deref, DerefMut};

use im::OrdMap;

#[derive(Clone, Debug)]
pub(crate) struct Map<K: Ord, V>(OrdMap<K, V>);

impl<K: Ord, V> Default for Map<K, V> {
    fn default() -> Self {
        Self(OrdMap::new())
    }
}

impl<K: Ord, V> Deref for Map<K, V> {
    type Target = OrdMap<K, V>;

    fn deref(&self) -> &Self::Target {
        &self.0
    }
}

impl<K: Ord, V> DerefMut for Map<K, V> {
    fn deref_mut(&mut self) -> &mut Self::Target {
        &mut self.0
    }
}

impl<K: Ord, V: PartialEq> PartialEq for Map<K, V> {
    fn eq(&self, other: &Self) -> bool {
        self.len() == other.len() && self.iter().eq(other.iter())
    }
}

impl<K: Ord, V: Eq> Eq for Map<K, V> {}

/// `im` leaves the length out, and the model checker tells states apart by their hash alone.
impl<K: Ord + Hash, V: Hash> Hash for Map<K, V> {
    fn hash<H: Hasher>(&self, state: &mut H) {
        self.len().hash(state);
        if !self.is_empty() {
            self.0.hash(state);
        }
    }
}

#[cfg(test)]
mod tests {
    use std::collections::BTreeMap;
    use std::hash::DefaultHasher;

    use super::*;

    #[test]
    fn an_entry_cannot_slip_from_one_map_into_the_next() {
        let (mut one, none) = (Map::<u8, u8>::default(), Map::default());
        one.insert(1, 1);
        let hash = |maps: (&Map<u8, u8>, &Map<u8, u8>)| {
            let mut hasher = DefaultHasher::new();
            maps.hash(&mut hasher);
            hasher.finish()
        };
        assert_ne!(hash((&one, &none)), hash((&none, &one)));

        let mut other = Map::default();
        other.insert(1, 2);
        assert_ne!(hash((&one, &none)), hash((&other, &none)));
        assert!(one == one.clone() && one != other && one != none);
    }

    /// The model's maps fit in one node of the tree; a worker with 10,000 partitions needs three
    /// levels of it.
    #[test]
    fn a_deep_tree_agrees_with_the_standard_one() {
        let (mut map, mut expected) = (Map::default(), BTreeMap::new());
        let mut random = 1u64;
        for step in 0..120_000 {
            random = random.wrapping_mul(6_364_136_223_846_793_005).wrapping_add(1);
            let key = (random >> 33) % 20_000;
            if step < 30_000 || (step < 80_000 && random >> 63 == 0) {
                assert_eq!(map.insert(key, step), expected.insert(key, step));
            } else {
                assert_eq!(map.remove(&key), expected.remove(&key));
            }
            if step % 10_000 == 0 {
                assert!(map.iter().eq(&expected));
            }
        }
    }
}
