//! Keeps the sum of every aggregate cell in Postgres. Kill it at any moment: nothing counts twice.
//!
//! ```text
//! psql "$URL" -c 'CREATE TABLE totals (row_key bytea, qualifier bytea, total bigint,
//!                                      PRIMARY KEY (row_key, qualifier))'
//! cargo run -p braidstream-postgres-sink --example running_totals -- PROJECT INSTANCE TABLE "$URL"
//! ```

use std::collections::BTreeMap;

use braidstream::{Aggregate, AggregateInput, Batch, Consumer, Mutation, SinkError, Store};
use braidstream_postgres_sink::Postgres;
use braidstream_postgres_sink::tokio_postgres::Transaction;

const ADD: &str = "INSERT INTO totals SELECT * FROM unnest($1::bytea[], $2::bytea[], $3::bigint[]) \
    ON CONFLICT (row_key, qualifier) DO UPDATE SET total = totals.total + excluded.total";

/// Adds the batch's inputs to their totals.
pub async fn add(batch: &Batch, transaction: &Transaction<'_>) -> Result<(), SinkError> {
    let mut sums = BTreeMap::<_, i64>::new();
    for change in batch.changes() {
        for mutation in &change.mutations {
            if let Mutation::AddToCell(Aggregate { qualifier, input, .. }) = mutation
                && let AggregateInput::Int(input) = input
            {
                let sum = sums.entry((&change.row_key[..], &qualifier[..])).or_default();
                *sum = sum.checked_add(*input).ok_or("a total is too large")?;
            }
        }
    }
    let (cells, sums): (Vec<_>, Vec<_>) = sums.into_iter().unzip();
    let (keys, qualifiers): (Vec<_>, Vec<_>) = cells.into_iter().unzip();
    transaction.execute(ADD, &[&keys, &qualifiers, &sums]).await?;
    Ok(())
}

#[tokio::main]
async fn main() -> Result<(), Box<dyn std::error::Error>> {
    let [_, project, instance, table, url] = &Vec::from_iter(std::env::args())[..] else {
        return Err("usage: running_totals PROJECT INSTANCE TABLE POSTGRES_URL".into());
    };
    let sink =
        Postgres::with(url, "totals", |batch, transaction| Box::pin(add(batch, transaction)))?;
    let store = Store::open(url).await?;
    let consumer = Consumer::builder(project, instance, table).name("totals").build(&store)?;
    consumer.run_exactly_once(sink, tokio::signal::ctrl_c()).await?;
    Ok(())
}
