//! Stories of one range: a scripted stream and a small table in, records out.

use std::collections::VecDeque;
use std::num::NonZeroU32;
use std::sync::Mutex;
use std::task::{Context, Poll};
use std::time::Duration;

use braidstream_bigtable::calls::{Call, Calls, Failure, History};
use braidstream_bigtable::rows::{Found, Keys, Packer, Query, Read, Sample};
use braidstream_bigtable::{Client, Options};
use braidstream_core::{Cursor, Token};
use tokio::time::{Instant, timeout};

use super::*;
use crate::ports::{Record, System};
use crate::sinks::DeadLetters;
use crate::{Aggregate, AggregateInput, Change, Mutation, Timestamp};

/// Every stream brings the same records. `a+` adds to row a, `a=` sets a cell of it, and `.` is a
/// heartbeat. Each has its number as its token and its watermark. Each word of `rows` arrives
/// at once, and has a row for each letter. A row in capitals is too large.
#[derive(Clone)]
struct Server {
    stream: &'static str,
    rows: &'static str,
    calls: Arc<Mutex<Vec<String>>>,
    history: Arc<History>,
}

struct Script<T>(VecDeque<T>);

impl Calls for Server {
    type Call = Script<Record>;

    fn name_of(&self, table: &str) -> Result<String, StreamError> {
        Ok(table.into())
    }

    fn history(&self) -> &History {
        &self.history
    }

    async fn list(&self, _: &str) -> Result<Vec<KeyRange>, Failure> {
        Ok(vec![KeyRange::ALL])
    }

    async fn open(&self, _: Arc<str>, request: Request) -> Result<Self::Call, Failure> {
        let record = |(word, number): (&'static str, i64)| {
            let (token, watermark) = (number.to_string(), Timestamp::from_nanos(number));
            let (family, qualifier, timestamp_micros) = ("f".into(), "q".into(), 0);
            let mutation = match &word[1..] {
                "" => return Record::Heartbeat { token, watermark },
                "+" => {
                    let input = AggregateInput::Int(1);
                    Mutation::AddToCell(Aggregate { family, qualifier, timestamp_micros, input })
                }
                _ => Mutation::SetCell { family, qualifier, timestamp_micros, value: "".into() },
            };
            let change = Change::new(&word[..1], watermark, vec![mutation]);
            Record::Change { change, token, watermark }
        };
        self.calls.lock().unwrap().push(match &request.cursor {
            Cursor::Time(_) => "stream".into(),
            Cursor::Tokens(tokens) => format!("stream after {}", tokens[0].text),
        });
        Ok(Script(self.stream.split_whitespace().zip(1..).map(record).collect()))
    }
}

impl Call for Script<Record> {
    fn poll_record(&mut self, _: &mut Context<'_>) -> Poll<Result<Option<Record>, Failure>> {
        self.0.pop_front().map_or(Poll::Pending, |record| Poll::Ready(Ok(Some(record))))
    }
}

impl Reads for Server {
    type Read = Script<Found>;

    async fn read_rows(&self, _: &str, query: &Query) -> Result<Self::Read, Failure> {
        self.calls.lock().unwrap().push(match &query.keys {
            Keys::Range(_) => "scan".into(),
            Keys::Listed(keys) => format!("look up {}", keys.concat().escape_ascii()),
        });
        let found = |word: &str| {
            let mut packer = Packer::default();
            for key in
                word.as_bytes().chunks(1).filter(|key| query.wants(&key.to_ascii_lowercase()))
            {
                if key[0].is_ascii_uppercase() {
                    return Some(Found::TooLarge(key.to_ascii_lowercase().into()));
                }
                packer.begin_row(key);
                packer.add_cell(Some("f"), Some(b"q"), 0, b"");
                packer.commit_row();
            }
            packer.take().map(Found::Rows)
        };
        Ok(Script(self.rows.split(' ').filter_map(found).collect()))
    }

    async fn sample(&self, _: &str) -> Result<Vec<Sample>, Failure> {
        Ok(Vec::new())
    }
}

impl Read for Script<Found> {
    async fn next(&mut self) -> Result<Option<Found>, Failure> {
        Ok(self.0.pop_front())
    }
}

/// Three rows fit in this, and four do not.
const CHUNK_BYTES: usize = 7 * (size_of::<Change>() + 2 * size_of::<Mutation>()) / 2;

struct Story {
    /// Each change as `KIND:KEY@TOKEN`, with `-` for the key of a row that is gone, each pack as
    /// `KIND:KEYS`, and any error.
    changes: String,
    tokens: Vec<String>,
    calls: String,
}

async fn tell(settings: &Settings, [stream, rows]: [&'static str; 2], cursor: Cursor) -> Story {
    let server = Server { stream, rows, calls: Arc::default(), history: Arc::default() };
    let source =
        Whole::new(settings, CHUNK_BYTES, server.clone(), [server.clone(), server.clone()], System);
    let (range, heartbeat) = (KeyRange::ALL, Duration::from_secs(3_600));
    let mut records =
        source.open(Request { table: "t".into(), range, cursor, end_time: None, heartbeat });
    let (mut changes, mut tokens) = (Vec::new(), Vec::new());
    while let Ok(record) = timeout(Duration::from_secs(10), records.next()).await {
        match record {
            Ok(Arrival::Record(Record::Change { change, token, .. })) => {
                let gone = if change.mutations == [Mutation::DeleteFromRow] { "-" } else { "" };
                let (kind, key) = (change.kind, change.row_key.escape_ascii());
                let place = token.rsplit('/').next().unwrap();
                changes.push(format!("{kind:?}:{gone}{key}@{place}"));
                tokens.push(token);
            }
            Ok(Arrival::Rows(pack, token)) => {
                let keys = String::from_iter(pack.rows().map(|row| char::from(row.key[0])));
                changes.push(format!("{:?}:{keys}", pack.kind));
                tokens.push(token);
            }
            Ok(_) => {}
            Err(error) => {
                changes.push(error.to_string());
                break;
            }
        }
    }
    Story { changes: changes.join(" "), tokens, calls: server.calls.lock().unwrap().join(", ") }
}

fn backfill() -> Settings {
    Settings { backfill: Some(Backfill::default()), ..Settings::default() }
}

fn at(nanos: i64) -> Cursor {
    Cursor::Time(Timestamp::from_nanos(nanos))
}

fn after(token: &str) -> Cursor {
    Cursor::Tokens(vec![Token { range: KeyRange::ALL, text: token.into() }])
}

#[tokio::test(start_paused = true)]
async fn a_hot_key_is_read_once_and_no_token_passes_a_row_that_has_not_been_given() {
    let rows = Settings { rows: true, ..Settings::default() };
    let story = tell(&rows, ["b= a= b= b+ c= b= . b=", "ab"], at(0)).await;
    assert_eq!(story.changes, "Row:b@1 Row:a@4 Row:-c@8");
    assert_eq!(story.calls, "stream, look up abc");
}

#[tokio::test(start_paused = true)]
async fn after_a_backfill_only_additions_are_looked_up_and_nothing_undoes_them() {
    let story = tell(&backfill(), ["a= a+ b= a= a+", "a b"], at(0)).await;
    assert_eq!(story.changes, "Backfill:a Backfill:b User:a@1 Row:a@2 User:b@5");
}

#[tokio::test(start_paused = true)]
async fn a_scan_is_resumed_after_its_last_row_and_is_not_repeated() {
    let table = ["c=", "a b c"];
    let tokens = tell(&backfill(), table, at(0)).await.tokens;
    let resumed = tell(&backfill(), table, after(&tokens[0])).await;
    assert_eq!(
        (&*resumed.changes, &*resumed.calls),
        ("Backfill:b Backfill:c User:c@1", "scan, stream")
    );
    assert_eq!(tell(&backfill(), table, after(&tokens[3])).await.calls, "stream after 1");
    assert_eq!(tell(&Settings::default(), table, after(&tokens[3])).await.calls, "stream after 1");
    assert_eq!(tell(&backfill(), table, after("9")).await.calls, "scan, stream after 9");
}

#[tokio::test(start_paused = true)]
async fn a_large_pack_is_cut_and_each_part_resumes_after_its_own_last_row() {
    let table = [".", "abcdefg h"];
    let story = tell(&backfill(), table, at(0)).await;
    assert_eq!(story.changes, "Backfill:abc Backfill:def Backfill:g Backfill:h");
    let resumed = tell(&backfill(), table, after(&story.tokens[1])).await;
    assert_eq!(resumed.changes, "Backfill:g Backfill:h");
}

#[tokio::test(start_paused = true)]
async fn a_scan_waits_until_the_watermark_has_reached_the_start_time() {
    assert_eq!(tell(&backfill(), [". .", "a"], at(3)).await.calls, "stream");
    assert_eq!(tell(&backfill(), [". . .", "a"], at(3)).await.calls, "stream, scan, stream");
}

#[tokio::test(start_paused = true)]
async fn a_rate_limit_paces_the_rows() {
    for (rate, packs, millis) in [(1, "a b c d e", 5_000), (20, "ab cd e", 250)] {
        let backfill = Some(Backfill::default().rows_per_second(NonZeroU32::new(rate).unwrap()));
        let (settings, began) = (Settings { backfill, ..Settings::default() }, Instant::now());
        let story = tell(&settings, [".", "abcde"], at(0)).await;
        assert_eq!(story.changes.replace("Backfill:", ""), packs);
        // A story ends after ten seconds of silence.
        assert_eq!(began.elapsed().as_millis(), millis + 10_000);
    }
}

#[tokio::test(start_paused = true)]
async fn a_row_that_is_too_large_is_named_and_never_taken_for_gone() {
    let table = ["b+ c+", "a B c"];
    let stopped = tell(&backfill(), table, at(0)).await.changes;
    assert!(stopped.starts_with("Backfill:a row \"b\" is too large"), "{stopped}");

    let file = tempfile::NamedTempFile::new().unwrap();
    let dead_letters = Some(DeadLetters::append(&file).unwrap().into());
    let story = tell(&Settings { dead_letters, ..backfill() }, table, at(0)).await;
    assert_eq!(story.changes, "Backfill:a Backfill:c Row:c@2");
    let line = "{\"row_key\":\"b\",\"type\":\"ROW_TOO_LARGE\"}\n";
    assert_eq!(std::fs::read_to_string(&file).unwrap(), line.repeat(2));
}

#[tokio::test]
async fn only_the_scan_has_its_own_app_profile() {
    let options = Options::new("p", "i").endpoint("http://127.0.0.1:1").app_profile("streams");
    let backfill = Some(Backfill::default().app_profile("batch"));
    let stream = Client::connect(options.clone()).unwrap();
    let readers = Settings { backfill, ..Settings::default() }.readers(&stream, options).unwrap();
    assert_eq!(readers.each_ref().map(Client::app_profile), ["batch", "streams"]);
}

#[test]
fn the_marks_are_what_is_stored() {
    let columns = Some(("a".into(), [].into()));
    assert_eq!(Settings::default().mark(), "");
    assert_eq!(
        Settings { rows: true, columns, ..backfill() }.mark(),
        " +rows +columns=e8b7be43 +backfill"
    );
}
