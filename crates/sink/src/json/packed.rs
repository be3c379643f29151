//! The lines of scanned rows, straight from their packs.

use std::ops::Range;

use braidstream_pack::{Cell, Pack};

use super::JsonEncoder;
use crate::batch::Run;
use crate::{Batch, Change, Mutation, SinkError};

impl JsonEncoder {
    /// Appends what [`encode`](Self::encode) would for each change.
    pub(crate) fn encode_batch(
        &mut self,
        batch: Batch,
        out: &mut Vec<u8>,
    ) -> Result<(), SinkError> {
        batch.into_runs().try_for_each(|run| match run {
            Run::Loose(changes) => changes.into_iter().try_for_each(|it| self.encode(&it, out)),
            Run::Packed(pack, _) if self.has_own_lines() => self.pack(&pack, out),
            Run::Packed(pack, _) => pack.changes().try_for_each(|it| self.encode(&it, out)),
        })
    }

    fn has_own_lines(&self) -> bool {
        #[cfg(feature = "columns")]
        if self.typed.is_some() {
            return false;
        }
        self.template.is_none()
    }

    fn pack(&mut self, pack: &Pack, out: &mut Vec<u8>) -> Result<(), SinkError> {
        // Between its key and its cells, every row has the same.
        let (mut any, mut shared) =
            (Change::new("", pack.commit_timestamp, Vec::new()), Vec::new());
        any.kind = pack.kind;
        self.after_key(&mut shared, &any)?;
        self.mutation(&mut shared, &Mutation::DeleteFromRow)?;
        // Neighbouring rows tend to have the same columns, whose text can then be copied.
        let mut above = Vec::<(&str, &[u8], Range<usize>)>::new();
        for row in pack.rows() {
            self.bytes(out, "{\"row_key", row.key)?;
            out.extend_from_slice(&shared);
            for (place, Cell { family, qualifier, timestamp_micros, value }) in
                row.cells().enumerate()
            {
                match above.get(place) {
                    Some((same, column, text)) if (*same, *column) == (family, qualifier) => {
                        out.extend_from_within(text.clone());
                    }
                    _ => {
                        let start = out.len();
                        out.push(b',');
                        self.column(out, family, qualifier)?;
                        above.truncate(place);
                        above.push((family, qualifier, start..out.len()));
                    }
                }
                self.version(out, timestamp_micros, value)?;
                out.push(b'}');
            }
            out.extend_from_slice(b"]}\n");
        }
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use braidstream_pack::Packer;
    use proptest::collection::vec;
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;
    use crate::{ByteEncoding, ChangeKind, Generation, KeyRange, Partition, Timestamp};

    fn bytes() -> impl Strategy<Value = Vec<u8>> {
        prop_oneof![
            vec(any::<u8>(), 0..40),
            "[a-z\"\\x00é]{0,40}".prop_map(String::into_bytes),
            "[a-z]{0,40}".prop_map(String::into_bytes)
        ]
    }

    /// Often that of the row before.
    fn qualifier() -> impl Strategy<Value = Vec<u8>> {
        prop_oneof![3 => Just(b"q".to_vec()), 1 => bytes()]
    }

    fn encoders() -> Vec<JsonEncoder> {
        let plain = JsonEncoder::default;
        vec![
            plain(),
            plain().omit_values(),
            plain().without_nul(),
            plain().template("i", "t"),
            JsonEncoder::new(ByteEncoding::Base64),
            #[cfg(feature = "columns")]
            plain()
                .row_json(crate::columns::Columns::new(["f:q=c binary".parse().unwrap()]).unwrap()),
        ]
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), ..Default::default() })]

        #[test]
        fn a_pack_has_the_lines_of_its_changes(
            rows in vec((bytes(), vec(("f|é\"", qualifier(), any::<i64>(), bytes()), 0..4)), 1..6),
            nanos: i64,
        ) {
            let mut packer = Packer::default();
            for (key, cells) in rows {
                packer.begin_row(&[b"k", &key[..]].concat());
                for (family, qualifier, time, value) in cells {
                    packer.add_cell(Some(&family), Some(&qualifier), time, &value);
                }
                packer.commit_row();
            }
            let mut pack = packer.take().unwrap();
            (pack.kind, pack.commit_timestamp) = (ChangeKind::Backfill, Timestamp::from_nanos(nanos));
            let mut batch = Batch::default();
            batch.push_run(Partition { range: KeyRange::ALL, generation: Generation(1) }, pack.into());
            for mut encoder in encoders() {
                let (mut lines, mut expected) = (Vec::new(), Vec::new());
                let ends = [
                    encoder.encode_batch(batch.clone(), &mut lines),
                    batch.changes().try_for_each(|change| encoder.encode(change, &mut expected)),
                ];
                let [end, expected_end] = ends.map(|end| end.map_err(|error| error.to_string()));
                prop_assert_eq!(end, expected_end);
                prop_assert_eq!(String::from_utf8(lines), String::from_utf8(expected));
            }
        }
    }
}
