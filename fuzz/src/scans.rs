//! Assembly of rows from the messages of a scan. Keys only rise, and a pack's size is its changes'.
//!
//! An input is messages, each after a byte with its length. Rows are taken after those of odd length.

#![no_main]

use braidstream_bigtable::Change;
use braidstream_bigtable::rows::{Assembler, Found};

libfuzzer_sys::fuzz_target!(|input: &[u8]| {
    let (mut input, mut assembler, mut keys) = (input, Assembler::default(), vec![Vec::new()]);
    while let [length, rest @ ..] = input {
        let message;
        (message, input) = rest.split_at(rest.len().min(usize::from(*length)));
        if assembler.push(message).is_err() {
            input = &[];
        }
        while (length % 2 == 1 || input.is_empty())
            && let Some(found) = assembler.pop()
        {
            match found {
                Found::Rows(pack) => {
                    let changes = Vec::from_iter(pack.changes());
                    assert_eq!(changes.iter().map(Change::size).sum::<usize>(), pack.size());
                    assert!(changes.iter().all(|row| row.mutations.len() > 1));
                    keys.extend(changes.iter().map(|row| row.row_key.to_vec()));
                }
                Found::Passed(key) | Found::TooLarge(key) => keys.push(key.into()),
            }
        }
    }
    assert!(keys.is_sorted_by(|a, b| a < b));
});
