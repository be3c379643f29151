//! Whatever is done to a packer, its packs hold what a plain list of changes would.

use braidstream_core::{Change, ChangeKind, Mutation, Timestamp};
use braidstream_pack::{Pack, Packer};
use proptest::prelude::*;
use proptest::test_runner::RngSeed;

#[derive(Clone, Debug)]
enum Step {
    Cell(Option<String>, Option<Vec<u8>>, i64, Vec<u8>),
    Extend(Vec<u8>),
    Commit,
    Discard,
    Take,
}

fn steps() -> impl Strategy<Value = Vec<Step>> {
    use prop::option::weighted;
    let bytes = || prop::collection::vec(any::<u8>(), 0..5);
    let cell = (weighted(0.6, "[aé]{0,3}"), weighted(0.7, bytes()), any::<i64>(), bytes());
    let step = prop_oneof![
        6 => cell.prop_map(|(family, column, time, value)| Step::Cell(family, column, time, value)),
        1 => bytes().prop_map(Step::Extend),
        3 => Just(Step::Commit),
        1 => Just(Step::Discard),
        1 => Just(Step::Take),
    ];
    prop::collection::vec(step, 0..60)
}

fn row(key: &str) -> Change {
    let mut row = Change::new(key.to_owned(), Timestamp::default(), vec![Mutation::DeleteFromRow]);
    row.kind = ChangeKind::Row;
    row
}

fn size(changes: &[Change]) -> usize {
    changes.iter().map(Change::size).sum()
}

fn check(pack: Option<Pack>, expected: &[Change]) {
    let Some(pack) = pack else { return assert_eq!(expected, []) };
    assert_eq!((&Vec::from_iter(pack.changes())[..], pack.size()), (expected, size(expected)));
    let ends = [expected.first(), expected.last()].map(|row| &row.unwrap().row_key[..]);
    assert_eq!([pack.first_key(), pack.last_key()], ends);
}

proptest! {
    #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), ..Default::default() })]

    #[test]
    fn rows_come_back_wherever_they_are_taken(steps in steps()) {
        let (mut packer, mut committed, mut open) = (Packer::default(), Vec::new(), None);
        for (number, step) in steps.into_iter().enumerate() {
            let cells = &mut open.get_or_insert_with(|| {
                packer.begin_row(number.to_string().as_bytes());
                row(&number.to_string())
            }).mutations;
            match step {
                Step::Cell(family, qualifier, timestamp_micros, value) => {
                    let added =
                        packer.add_cell(family.as_deref(), qualifier.as_deref(), timestamp_micros, &value);
                    let last = cells.last().unwrap();
                    let same_qualifier = last.qualifier().filter(|_| family.is_none()).cloned();
                    let family = family.or(last.family().map(String::from));
                    let names = family.zip(qualifier.map(Into::into).or(same_qualifier));
                    prop_assert_eq!(added.is_some(), names.is_some());
                    cells.extend(names.map(|(family, qualifier)| {
                        Mutation::SetCell { family, qualifier, timestamp_micros, value: value.into() }
                    }));
                }
                Step::Extend(more) => {
                    packer.extend_value(&more);
                    if let Some(Mutation::SetCell { value, .. }) = cells.last_mut() {
                        *value = [&value[..], &more].concat().into();
                    }
                }
                Step::Commit => {
                    packer.commit_row();
                    committed.extend(open.take());
                }
                Step::Discard => {
                    packer.discard_row();
                    open = None;
                }
                Step::Take => check(packer.take(), &std::mem::take(&mut committed)),
            }
            prop_assert_eq!(packer.open_key(), open.as_ref().map(|row| &row.row_key[..]));
            prop_assert_eq!(packer.size(), size(&committed));
        }
        check(packer.take(), &committed);
    }
}

#[test]
fn a_pack_keeps_the_rows_that_fit_and_at_least_one() {
    let rows = ["a", "b", "c", "d"].map(row);
    let (one, any) = (rows[0].size(), usize::MAX);
    for (most_rows, most_size, kept) in [
        (any, any, 3),
        (2, any, 2),
        (0, any, 1),
        (any, 0, 1),
        (any, 2 * one - 1, 1),
        (any, 2 * one, 2),
    ] {
        let mut packer = Packer::default();
        for row in &rows {
            packer.begin_row(&row.row_key);
            packer.commit_row();
        }
        let mut pack = packer.take().unwrap().split_off(1, any).unwrap();
        check(pack.split_off(most_rows, most_size), &rows[1 + kept..]);
        assert_eq!(pack.bytes(), kept);
        check(Some(pack), &rows[1..1 + kept]);
    }
}
