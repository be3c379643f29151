//! Leaving changes, mutations and values out, in front of any sink.

use std::collections::BTreeSet;
use std::fmt;
use std::str::FromStr;

use crate::WorkerId;
use crate::transactional::{Receipt, Setback, Transactional};
use crate::{
    AggregateInput, Batch, Bytes, Change, ChangeKind, Error, Mutation, Probe, Sink, SinkError,
    Timestamp,
};

/// What a sink is to get. The default lets everything through.
///
/// A mutation must pass every rule. The deletion of a family or a row passes if it can touch a
/// column that would. A change that loses all its mutations is dropped.
///
/// ```
/// use braidstream_sink::{Batch, Filter, Sink, SinkError};
///
/// let filter = Filter::default().family("items").ignore_column("items:photo".parse()?).skip_gc();
/// let sink = filter.wrap(|_: Batch| async { Ok::<_, SinkError>(()) });
/// assert_eq!(sink.destination(), "family=items ignore-qualifier=items:photo skip-gc");
/// # Ok::<(), braidstream_sink::Error>(())
/// ```
#[derive(Clone, Debug, Default, PartialEq, Eq)]
#[must_use]
pub struct Filter {
    families: BTreeSet<String>,
    ignored_families: BTreeSet<String>,
    columns: BTreeSet<Column>,
    ignored_columns: BTreeSet<Column>,
    skip_gc: bool,
    strip_values: bool,
}

impl Filter {
    /// Keeps only this family, and others that are named in the same way.
    pub fn family(mut self, family: impl Into<String>) -> Self {
        self.families.insert(family.into());
        self
    }

    /// Leaves this family out.
    pub fn ignore_family(mut self, family: impl Into<String>) -> Self {
        self.ignored_families.insert(family.into());
        self
    }

    /// Keeps only this column, and others that are named in the same way.
    pub fn column(mut self, column: Column) -> Self {
        self.columns.insert(column);
        self
    }

    /// Leaves this column out.
    pub fn ignore_column(mut self, column: Column) -> Self {
        self.ignored_columns.insert(column);
        self
    }

    /// Leaves out the changes that garbage collection made.
    pub fn skip_gc(self) -> Self {
        Self { skip_gc: true, ..self }
    }

    /// Empties the values of cells, and makes the inputs of aggregates null.
    pub fn strip_values(self) -> Self {
        Self { strip_values: true, ..self }
    }

    /// Puts the filter in front of `sink`, and into its destination.
    pub fn wrap<S>(self, sink: S) -> Filtered<S> {
        Filtered { filter: self, sink }
    }

    /// Edits `change`, and says whether anything is left of it.
    fn apply(&self, change: &mut Change) -> bool {
        if self.skip_gc && change.kind == ChangeKind::GarbageCollection {
            return false;
        }
        let before = change.mutations.len();
        change.mutations.retain(|mutation| self.keeps(mutation));
        if self.strip_values {
            change.mutations.iter_mut().for_each(strip);
        }
        before == 0 || !change.mutations.is_empty()
    }

    /// Whether the rules for families and columns let `mutation` through.
    pub fn keeps(&self, mutation: &Mutation) -> bool {
        let Some(family) = mutation.family() else { return true };
        let qualifier = mutation.qualifier();
        let is_touched = |column: &Column| {
            column.family.as_ref().is_none_or(|it| it == family)
                && qualifier.is_none_or(|it| *it == column.qualifier)
        };
        (self.families.is_empty() || self.families.contains(family))
            && !self.ignored_families.contains(family)
            && (self.columns.is_empty() || self.columns.iter().any(is_touched))
            && !(qualifier.is_some() && self.ignored_columns.iter().any(is_touched))
    }

    /// The rules in one order. They are stored, so their spelling must not change.
    fn rules(&self) -> impl Iterator<Item = String> {
        fn list(name: &str, items: impl Iterator<Item = String>) -> Option<String> {
            items.reduce(|all, item| format!("{all},{item}")).map(|all| format!("{name}={all}"))
        }
        let escape = |family: &String| Escaped(family.as_bytes()).to_string();
        let rules = [
            list("family", self.families.iter().map(escape)),
            list("ignore-family", self.ignored_families.iter().map(escape)),
            list("qualifier", self.columns.iter().map(Column::to_string)),
            list("ignore-qualifier", self.ignored_columns.iter().map(Column::to_string)),
            self.skip_gc.then(|| "skip-gc".to_owned()),
            self.strip_values.then(|| "strip-values".to_owned()),
        ];
        rules.into_iter().flatten()
    }
}

fn strip(mutation: &mut Mutation) {
    match mutation {
        Mutation::SetCell { value, .. } => *value = Bytes::new(),
        Mutation::AddToCell(cell) | Mutation::MergeToCell(cell) => {
            cell.input = AggregateInput::Null;
        }
        _ => {}
    }
}

/// A sink behind a [`Filter`]. What the filter drops is acknowledged with the rest of its batch.
#[derive(Debug)]
pub struct Filtered<S> {
    filter: Filter,
    sink: S,
}

impl Filter {
    /// What is left of the batch, if anything.
    fn pass(&self, mut batch: Batch) -> Option<Batch> {
        if *self != Self::default() {
            batch.retain_mut(|change| self.apply(change));
        }
        Some(batch).filter(|batch| !batch.is_empty())
    }

    fn before(&self, place: String) -> String {
        let place = Some(place).filter(|place| !place.is_empty());
        place.into_iter().chain(self.rules()).collect::<Vec<_>>().join(" ")
    }
}

impl<S: Sink> Sink for Filtered<S> {
    async fn write(&mut self, batch: Batch) -> Result<(), SinkError> {
        let Some(batch) = self.filter.pass(batch) else { return Ok(()) };
        self.sink.write(batch).await
    }

    async fn watermark(&mut self, watermark: Timestamp) -> Result<(), SinkError> {
        self.sink.watermark(watermark).await
    }

    async fn probe(&mut self) -> Result<Probe, SinkError> {
        self.sink.probe().await
    }

    fn destination(&self) -> String {
        self.filter.before(self.sink.destination())
    }
}

impl<T: Transactional> Transactional for Filtered<T> {
    async fn register(&self, worker: WorkerId) -> Result<(), Setback> {
        self.sink.register(worker).await
    }

    /// A batch of which nothing is left needs no receipts: reading it again delivers nothing.
    async fn commit(
        &self,
        by: WorkerId,
        batch: Batch,
        receipts: Vec<Receipt>,
    ) -> Result<(), Setback> {
        let Some(batch) = self.filter.pass(batch) else { return Ok(()) };
        self.sink.commit(by, batch, receipts).await
    }

    async fn fence(&self, worker: WorkerId) -> Result<Vec<Receipt>, Setback> {
        self.sink.fence(worker).await
    }

    async fn forget(&self, worker: WorkerId, slots: u32) -> Result<(), Setback> {
        self.sink.forget(worker, slots).await
    }

    async fn probe(&self) -> Result<Probe, SinkError> {
        self.sink.probe().await
    }

    fn destination(&self) -> String {
        self.filter.before(self.sink.destination())
    }
}

/// A qualifier, in one family or in all.
///
/// As text it is `FAMILY:QUALIFIER`, or `QUALIFIER` or `*:QUALIFIER` for every family. `\xNN`
/// stands for any byte of the qualifier.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Column {
    family: Option<String>,
    qualifier: Bytes,
}

impl Column {
    /// The column of one family.
    pub fn new(family: impl Into<String>, qualifier: impl Into<Bytes>) -> Self {
        Self { family: Some(family.into()), qualifier: qualifier.into() }
    }

    /// The columns with this qualifier, whatever their family.
    pub fn in_every_family(qualifier: impl Into<Bytes>) -> Self {
        Self { family: None, qualifier: qualifier.into() }
    }
}

impl FromStr for Column {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self, Error> {
        let invalid = |problem| Error::Invalid(format!("the column {text:?} {problem}"));
        let (family, qualifier) = text.split_once(':').unwrap_or(("*", text));
        if text.is_empty() || family.is_empty() {
            return Err(invalid("is not QUALIFIER, FAMILY:QUALIFIER or *:QUALIFIER"));
        }
        let qualifier = unescape(qualifier)
            .ok_or_else(|| invalid(r"has a backslash outside \xNN; write one as \x5c"))?;
        Ok(match family {
            "*" => Self::in_every_family(qualifier),
            _ => Self::new(family, qualifier),
        })
    }
}

impl fmt::Display for Column {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let family = self.family.as_deref().unwrap_or("*");
        write!(f, "{}:{}", Escaped(family.as_bytes()), Escaped(&self.qualifier))
    }
}

fn unescape(text: &str) -> Option<Vec<u8>> {
    let mut pieces = text.split('\\');
    let mut bytes = Vec::from(pieces.next()?);
    for piece in pieces {
        let (digits, rest) = piece.strip_prefix('x')?.split_at_checked(2)?;
        bytes.push(u8::from_str_radix(digits, 16).ok().filter(|_| !digits.starts_with('+'))?);
        bytes.extend_from_slice(rest.as_bytes());
    }
    Some(bytes)
}

/// Bytes as one word without a comma, so that no two filters read alike.
struct Escaped<'a>(&'a [u8]);

impl fmt::Display for Escaped<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.iter().try_for_each(|&byte| {
            if byte.is_ascii_graphic() && !b",\\".contains(&byte) {
                write!(f, "{}", char::from(byte))
            } else {
                write!(f, "\\x{byte:02x}")
            }
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn column(text: &str) -> Column {
        text.parse().unwrap()
    }

    /// `a:x` sets a cell, `a` deletes a family, and `row` deletes the row.
    fn change(mutations: &str) -> Change {
        let mutation = |word: &str| match word.split_once(':') {
            Some((family, qualifier)) => Mutation::SetCell {
                family: family.into(),
                qualifier: qualifier.to_owned().into(),
                timestamp_micros: 0,
                value: "value".into(),
            },
            None if word == "row" => Mutation::DeleteFromRow,
            None => Mutation::DeleteFromFamily { family: word.into() },
        };
        Change::new("key", Timestamp::default(), mutations.split(' ').map(mutation).collect())
    }

    #[test]
    fn a_deletion_passes_if_it_can_touch_a_column_that_would() {
        let all = Filter::default;
        for (filter, expected) in [
            (all().family("a"), "a:x a:y a row"),
            (all().ignore_family("a"), "b:x b row"),
            (all().column(column("x")), "a:x b:x a b row"),
            (all().column(column("a:x")), "a:x a row"),
            (all().ignore_column(column("*:x")), "a:y a b row"),
            (all().family("a").ignore_column(column("a:x")), "a:y a row"),
        ] {
            let mut kept = change("a:x a:y b:x a b row");
            assert!(filter.apply(&mut kept));
            assert_eq!(kept, change(expected), "{filter:?}");
        }
        assert!(!all().family("c").apply(&mut change("a:x b")));
    }

    #[test]
    fn the_destination_has_one_spelling() {
        let spell = |filter: Filter| filter.wrap(|_: Batch| async { Ok(()) }).destination();
        let filter = Filter::default().strip_values().skip_gc().family("b").family("a").family("b");
        let filter = filter.ignore_column(column(r"f:a b\x2C\xff")).column(column("q"));
        assert_eq!(
            spell(filter.ignore_family("c")),
            r"family=a,b ignore-family=c qualifier=*:q ignore-qualifier=f:a\x20b\x2c\xff skip-gc strip-values"
        );
        assert_eq!(spell(Filter::default()), "");
    }

    #[test]
    fn a_malformed_column_is_refused() {
        assert_eq!(column("f:a:b"), Column::new("f", "a:b"));
        assert_eq!(column("f:"), Column::new("f", ""));
        for text in ["", ":q", r"a\b", r"\x1", r"\x+1", r"\x1é"] {
            assert!(text.parse::<Column>().is_err(), "{text}");
        }
    }
}
