//! One check of a copy: the pass over both sides, and the second looks.

use std::cmp::Ordering;
use std::collections::{BTreeMap, HashMap};
use std::io;
use std::time::Duration;

use braidstream::columns::Columns;
use braidstream::{
    Builder, Bytes, Change, ChangeKind, KeyRange, Mutation, RowReader, Store, Timestamp,
};
use tokio::time::Instant;

use crate::comparison::Image;
use crate::keeper::{Keeper, Touched, now, writes_since};
use crate::suspects::{Suspect, Verdict};
use crate::{Difference, Error, Replica, Row};

/// The pass stops to settle its suspects when their keys and values come to about this much.
const SUSPECT_BYTES: usize = 32 << 20;
/// What the bookkeeping of one suspect takes, and of each of its columns.
const OVERHEAD: usize = 100;
/// How many keys, and how much of them, are looked up or mended at once.
const KEYS: usize = 1_000;
const KEY_BYTES: usize = 256 << 10;
/// A consumer that lags by more is waited for, since its backlog would have to be read.
const NEAR: Duration = Duration::from_secs(300);

/// Compares copies with one table.
#[derive(Clone, Debug)]
#[must_use]
pub struct Verifier {
    table: Builder,
    keeper: Option<Keeper>,
    repairs: bool,
    patience: Duration,
}

/// What a check has found. The copy is equal if no row is differing or undecided.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Summary {
    /// How many rows Bigtable has with a mapped cell.
    pub rows: u64,
    /// How many were reported, and mended if that was asked for.
    pub differing: u64,
    /// How many changed too fast to be compared, while the copy was seen to follow them.
    pub busy: u64,
    /// How many differ by what may be writes that the consumer has yet to deliver.
    pub undecided: u64,
}

impl Verifier {
    /// For the table that this builder names. Only its endpoint and app profile should be set.
    pub fn new(table: Builder) -> Self {
        Self { table, keeper: None, repairs: false, patience: Duration::from_secs(15 * 60) }
    }

    /// Names the consumer that writes the copy. Without it, a write that is on its way is reported.
    pub fn kept_by(self, store: &Store, name: impl Into<String>) -> Self {
        Self { keeper: Some(Keeper { store: store.clone(), name: name.into() }), ..self }
    }

    /// Also mends the rows that it reports, and so deletes those that have no mapped cell.
    ///
    /// The copy must be opened with all of its consumer's columns, which [`kept_by`](Self::kept_by)
    /// checks. The app profile must route to that consumer's cluster, which nothing checks.
    pub fn repair(self, repairs: bool) -> Self {
        Self { repairs, ..self }
    }

    /// How long it waits for the consumer's backfill, and then for it to catch up with a group of
    /// suspects. 15 minutes unless set.
    pub fn patience(self, patience: Duration) -> Self {
        Self { patience, ..self }
    }

    /// Reads the table and the copy once, in bounded memory, and gives each difference to `report`.
    /// A row that is too large for Bigtable to send ends the check with an error.
    pub async fn run(
        &self,
        copy: &mut impl Replica,
        report: impl FnMut(Difference) -> io::Result<()>,
    ) -> Result<Summary, Error> {
        let columns = copy.columns().clone();
        let reader = self.table.clone().columns(&columns).row_reader()?;
        if let Some(keeper) = &self.keeper {
            keeper.check(&reader.table_name()?, &columns, &copy.label()).await?;
            keeper.catch_up(Timestamp::default(), self.deadline()).await?;
        }
        let summary = Summary::default();
        Check { verifier: self, columns, reader, copy, report, summary }.pass().await
    }

    fn deadline(&self) -> Instant {
        Instant::now() + self.patience.min(Duration::from_secs(u32::MAX.into()))
    }
}

struct Check<'a, C, R> {
    verifier: &'a Verifier,
    columns: Columns,
    reader: RowReader,
    copy: &'a mut C,
    report: R,
    summary: Summary,
}

impl<C: Replica, R: FnMut(Difference) -> io::Result<()>> Check<'_, C, R> {
    async fn pass(mut self) -> Result<Summary, Error> {
        let (mut scan, mut page) = (self.reader.scan(KeyRange::ALL)?, Page::default());
        let (mut suspects, mut bytes) = (BTreeMap::new(), 0);
        let mut next = self.next_of(&mut scan).await?;
        loop {
            let order = match (&next, page.peek(self.copy).await?) {
                (None, None) => break,
                (Some((source, _)), Some(copied)) => source.cmp(copied),
                (Some(_), None) => Ordering::Less,
                (None, Some(_)) => Ordering::Greater,
            };
            let (source, copied) = (next.take_if(|_| order.is_le()), page.take_if(order.is_ge()));
            if source.is_some() {
                next = self.next_of(&mut scan).await?;
            }
            let Some((key, _)) = source.as_ref().or(copied.as_ref()).filter(|_| source != copied)
            else {
                continue;
            };
            // A copy, since the key would keep a whole message alive.
            let key = Bytes::copy_from_slice(key);
            let images = [source, copied].map(|row| Image::of(&self.columns, row.map(|it| it.1)));
            if images[0] != images[1] {
                let texts = images.iter().flat_map(|it| &it.0);
                bytes += key.len() + texts.flatten().map(|it| it.len() + OVERHEAD).sum::<usize>();
                suspects.insert(key, Suspect::default());
            }
            if bytes >= SUSPECT_BYTES {
                self.settle(std::mem::take(&mut suspects)).await?;
                bytes = 0;
            }
        }
        self.settle(suspects).await?;
        Ok(self.summary)
    }

    async fn next_of(&mut self, scan: &mut braidstream::Rows) -> Result<Option<Row>, Error> {
        while let Some(row) = scan.next().await? {
            if let Some(values) = self.columns.values(&row)? {
                self.columns.key(&row.row_key)?;
                self.summary.rows += 1;
                return Ok(Some((row.row_key, values)));
            }
        }
        Ok(None)
    }

    /// Looks at the suspects again and again, until each has a verdict or the consumer stands still.
    async fn settle(&mut self, mut suspects: BTreeMap<Bytes, Suspect>) -> Result<(), Error> {
        let (deadline, mut target) = (self.verifier.deadline(), now().saturating_sub(NEAR));
        let mut is_moving = true;
        while is_moving && !suspects.is_empty() {
            let mut watermark = None;
            if let Some(keeper) = &self.verifier.keeper {
                let (reached, has_caught_up) = keeper.catch_up(target, deadline).await?;
                (watermark, is_moving) =
                    (Some(reached), has_caught_up && Instant::now() < deadline);
            }
            let differing = self.look(&Vec::from_iter(suspects.keys().cloned())).await?;
            let mut touched = Touched::new();
            if let Some(since) = watermark.filter(|_| !differing.is_empty()) {
                let (table, keys) = (self.verifier.table.clone(), differing.keys().cloned());
                (touched, target) = writes_since(since, table, &self.columns, keys).await?;
            }

            let (mut earlier, mut wrong) = (std::mem::take(&mut suspects), Vec::new());
            for (row_key, [bigtable, copy]) in differing {
                let mut suspect = earlier.remove(&row_key).unwrap_or_default();
                let is_touched =
                    |place| touched.get(&row_key).is_some_and(|it| it.contains(&place));
                match suspect.judge([&bigtable, &copy], is_touched) {
                    Verdict::Equal => {}
                    Verdict::Busy => self.summary.busy += 1,
                    Verdict::Undecided => drop(suspects.insert(row_key, suspect)),
                    Verdict::Wrong(places) => {
                        for fault in bigtable.faults(&copy, &places, &self.columns) {
                            let difference = Difference { row_key: row_key.clone(), fault };
                            (self.report)(difference).map_err(Error::Report)?;
                        }
                        wrong.push(row_key);
                    }
                }
            }
            self.summary.differing += wrong.len() as u64;
            for keys in groups(&wrong).filter(|_| self.verifier.repairs) {
                let (reader, keys) = (self.reader.clone(), keys.to_vec());
                let rows = Box::pin(async move { Ok(look_up(&reader, &keys).await?) });
                self.copy.mend(rows).await.map_err(Error::Copy)?;
            }
        }
        self.summary.undecided += suspects.len() as u64;
        Ok(())
    }

    /// Bigtable's and the copy's image of each of these rows that differs now.
    async fn look(&mut self, keys: &[Bytes]) -> Result<BTreeMap<Bytes, [Image; 2]>, Error> {
        let copied = self.copy.find(keys).await.map_err(Error::Copy)?;
        let (mut copied, mut differing) = (HashMap::<_, _>::from_iter(copied), BTreeMap::new());
        for keys in groups(keys) {
            for (key, row) in keys.iter().zip(look_up(&self.reader, keys).await?) {
                let both = [self.columns.values(&row)?, copied.remove(key)];
                let images = both.map(|values| Image::of(&self.columns, values));
                if images[0] != images[1] {
                    differing.insert(key.clone(), images);
                }
            }
        }
        Ok(differing)
    }
}

/// The whole row of each key, in their order, whether or not it exists.
async fn look_up(reader: &RowReader, keys: &[Bytes]) -> Result<Vec<Change>, braidstream::Error> {
    // A copy may hold any key, but Bigtable refuses to look for one that no row can have.
    let possible = keys.iter().filter(|key| (1..=4096).contains(&key.len()));
    let (mut rows, mut found) = (reader.look_up(possible.cloned())?, HashMap::new());
    while let Some(row) = rows.next().await? {
        found.insert(row.row_key.clone(), row);
    }
    let gone = |key: &Bytes| {
        let mut row = Change::new(key.clone(), Timestamp::default(), vec![Mutation::DeleteFromRow]);
        row.kind = ChangeKind::Row;
        row
    };
    Ok(keys.iter().map(|key| found.remove(key).unwrap_or_else(|| gone(key))).collect())
}

fn groups(keys: &[Bytes]) -> impl Iterator<Item = &[Bytes]> {
    let longest = keys.iter().map(Bytes::len).fold(1, usize::max);
    keys.chunks((KEY_BYTES / longest).clamp(1, KEYS))
}

/// The copy's rows that have been read and not compared, last first.
#[derive(Default)]
struct Page {
    rows: Vec<Row>,
    last_key: Option<Bytes>,
    is_last: bool,
}

impl Page {
    async fn peek(&mut self, copy: &mut impl Replica) -> Result<Option<&Bytes>, Error> {
        if self.rows.is_empty() && !self.is_last {
            self.rows = copy.next_rows().await.map_err(Error::Copy)?;
            self.is_last = self.rows.is_empty();
            for (key, _) in &self.rows {
                if self.last_key.replace(key.clone()).is_some_and(|last| last >= key) {
                    let key = key.escape_ascii();
                    return Err(Error::Copy(format!("it has row \"{key}\" twice").into()));
                }
            }
            self.rows.reverse();
        }
        Ok(self.rows.last().map(|(key, _)| key))
    }

    fn take_if(&mut self, is_due: bool) -> Option<Row> {
        self.rows.pop_if(|_| is_due)
    }
}
