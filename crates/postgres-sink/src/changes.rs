//! A table with one row for each JSON line.

use std::pin::pin;

use braidstream_sink::{Batch, Bytes, Change, JsonEncoder, SinkError, kit};
use futures::SinkExt;
use tokio_postgres::types::Type;
use tokio_postgres::{Client, Transaction};

use crate::name::TableName;
use crate::work::{Work, Working};

const DEFINITION: &str = "id bigint GENERATED ALWAYS AS IDENTITY PRIMARY KEY, \
    row_key bytea NOT NULL, commit_timestamp timestamptz NOT NULL, change jsonb NOT NULL";
const COLUMNS: &str = "row_key, commit_timestamp, change";
const TYPES: [Type; 4] = [Type::INT8, Type::BYTEA, Type::TIMESTAMPTZ, Type::JSONB];

/// With a cache, each session has ids in stock that are below another's.
const RISES: &str = "SELECT FROM pg_sequence WHERE seqcache = 1 AND seqincrement > 0 \
    AND seqrelid = pg_get_serial_sequence($1, 'id')::regclass";

/// The binary format of `COPY`: a signature, no flags, and no extension.
const HEADER: &[u8] = b"PGCOPY\n\xff\r\n\0\0\0\0\0\0\0\0\0";
const TRAILER: &[u8] = b"\xff\xff";
const JSONB_VERSION: &[u8] = &[1];
const MICROS_TO_2000: i64 = 946_684_800_000_000;
/// The server parses one piece while the next is being encoded.
const PIECE: usize = 64 << 10;

pub(crate) struct Changes {
    table: TableName,
    encoder: JsonEncoder,
}

impl Changes {
    pub(crate) fn new(table: TableName, encoder: JsonEncoder) -> Self {
        Self { table, encoder: encoder.without_nul() }
    }
}

impl Work for Changes {
    /// A binary `COPY` does not check types, and would put a time into any column of eight bytes.
    fn prepare<'a>(&'a self, client: &'a Client) -> Working<'a> {
        Box::pin(async move {
            let table = &self.table;
            table.create_if_absent(client, DEFINITION).await?;
            let query = client.prepare(&format!("SELECT id, {COLUMNS} FROM {table}")).await?;
            match query.columns().iter().zip(TYPES).find(|(it, right)| it.type_() != right) {
                Some((column, right)) => {
                    let (name, found) = (column.name(), column.type_());
                    Err(format!("column {name} of {table} has the type {found}, not {right}")
                        .into())
                }
                None if client.query_opt(RISES, &[&table.to_string()]).await?.is_some() => Ok(()),
                None => {
                    let remedy = "make it an identity column, with CACHE 1";
                    Err(format!("column id of {table} may not rise in order; {remedy}").into())
                }
            }
        })
    }

    fn apply<'a>(&'a self, batch: &'a Batch, transaction: &'a Transaction<'a>) -> Working<'a> {
        Box::pin(async move {
            let statement = format!("COPY {} ({COLUMNS}) FROM STDIN (FORMAT binary)", self.table);
            let mut copy = pin!(transaction.copy_in(&statement).await?);
            let (mut encoder, mut lines, mut piece) =
                (self.encoder.clone(), vec![], HEADER.to_vec());
            for change in batch.changes() {
                lines.clear();
                encoder.encode(change, &mut lines)?;
                append_rows(&mut piece, change, &lines)?;
                if piece.len() >= PIECE {
                    let full = std::mem::replace(&mut piece, Vec::with_capacity(2 * PIECE));
                    copy.send(Bytes::from(full)).await?;
                    tokio::task::yield_now().await;
                }
            }
            piece.extend_from_slice(TRAILER);
            copy.send(Bytes::from(piece)).await?;
            copy.finish().await?;
            Ok(())
        })
    }

    fn describe(&self) -> String {
        self.encoder.destination(&format!("changes={}", self.table))
    }
}

fn append_rows(out: &mut Vec<u8>, change: &Change, text: &[u8]) -> Result<(), SinkError> {
    let time = (change.commit_timestamp.as_micros() - MICROS_TO_2000).to_be_bytes();
    for line in kit::lines(text) {
        out.extend_from_slice(&3_i16.to_be_bytes());
        for (prefix, value) in [(&[][..], &change.row_key[..]), (&[], &time), (JSONB_VERSION, line)]
        {
            out.extend_from_slice(&i32::try_from(prefix.len() + value.len())?.to_be_bytes());
            out.extend_from_slice(prefix);
            out.extend_from_slice(value);
        }
    }
    Ok(())
}
