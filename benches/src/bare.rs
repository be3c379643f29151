//! The least that it takes to put changes into a destination: its own client, sending one prepared
//! batch again and again. These read no stream, encode nothing and store no positions.

use std::fs::{self, File};
use std::io::Write;

use braidstream::sinks::JsonEncoder;
use braidstream::{Bytes, Change, Mutation, Timestamp};
use futures::StreamExt;
use googleapis_tonic_google_cloud_bigquery_storage_v1::google::cloud::bigquery::storage::v1 as api;
use prost::Message;

use crate::payload::text;
use crate::ticker::Ticker;

/// As large as `tail`'s batches.
const BATCH_BYTES: usize = 512 << 10;

/// Sends to the destination that `tail` would take for `--to`, with values of this length.
pub(crate) async fn send(to: String, length: usize) -> anyhow::Result<()> {
    let (lines, mut ticker) = (lines(length)?, Ticker::default());
    let body = lines.concat();
    match to.split_once(':').unwrap_or_default() {
        ("file", path) => {
            let mut file = File::create(path)?;
            loop {
                file.write_all(&body)?;
                file.sync_data()?;
                ticker.count(lines.len())?;
            }
        }
        ("dir", folder) => {
            fs::create_dir_all(folder)?;
            for number in 0.. {
                let mut file = File::create(format!("{folder}/{number}.jsonl"))?;
                for _ in 0..crate::destination::FILE_BYTES / BATCH_BYTES {
                    file.write_all(&body)?;
                    ticker.count(lines.len())?;
                }
                file.sync_all()?;
            }
            Ok(())
        }
        ("http", _) => {
            let agent = ureq::Agent::from(ureq::Agent::config_builder().proxy(None).build());
            loop {
                agent.post(&to).send(&body)?.body_mut().read_to_vec()?;
                ticker.count(lines.len())?;
            }
        }
        ("bigquery", address) => append_rows(format!("http:{address}"), lines, ticker).await,
        #[cfg(feature = "kafka")]
        ("kafka", address) => produce(address, &lines, ticker),
        _ => anyhow::bail!("no bare client for {to}"),
    }
}

fn lines(length: usize) -> anyhow::Result<Vec<Vec<u8>>> {
    let (mut random, mut lines, mut bytes) = (fastrand::Rng::with_seed(1), Vec::new(), 0);
    while bytes < BATCH_BYTES {
        let cell = Mutation::SetCell {
            family: "items".into(),
            qualifier: "quantity".into(),
            timestamp_micros: 1_700_000_000_000_000,
            value: text(&mut random, length).into(),
        };
        let key = format!("user{:012}", random.u32(..));
        let (change, mut line) = (Change::new(key, Timestamp::default(), vec![cell]), Vec::new());
        JsonEncoder::default().encode(&change, &mut line).map_err(anyhow::Error::from_boxed)?;
        bytes += line.len();
        lines.push(line);
    }
    Ok(lines)
}

/// The server looks into no row, so a line stands in for one.
async fn append_rows(url: String, lines: Vec<Vec<u8>>, mut ticker: Ticker) -> anyhow::Result<()> {
    let (count, serialized_rows) = (lines.len(), lines.into_iter().map(Bytes::from).collect());
    let rows = Some(api::ProtoRows { serialized_rows });
    let data = api::append_rows_request::ProtoData { writer_schema: None, rows };
    let rows = Some(api::append_rows_request::Rows::ProtoRows(data));
    let request = api::AppendRowsRequest { rows, ..Default::default() };
    anyhow::ensure!(request.encoded_len() < 10_000_000, "the request is too large");
    let channel = tonic::transport::Endpoint::from_shared(url)?.connect().await?;
    let mut client = api::big_query_write_client::BigQueryWriteClient::new(channel);
    let mut answers = client.append_rows(futures::stream::repeat(request)).await?.into_inner();
    while let Some(answer) = answers.next().await {
        answer?;
        ticker.count(count)?;
    }
    Ok(())
}

#[cfg(feature = "kafka")]
fn produce(address: &str, lines: &[Vec<u8>], mut ticker: Ticker) -> anyhow::Result<()> {
    use anyhow::Context;
    use braidstream_kafka::rdkafka::ClientConfig;
    use braidstream_kafka::rdkafka::producer::{
        BaseRecord, DefaultProducerContext, Producer, ThreadedProducer,
    };

    let (brokers, topic) = address.trim_start_matches('/').split_once('/').context("no topic")?;
    let producer: ThreadedProducer<DefaultProducerContext> = ClientConfig::new()
        .set("bootstrap.servers", brokers)
        .set("enable.idempotence", "true")
        .create()?;
    loop {
        for line in lines {
            let record = BaseRecord::to(topic).key(&line[12..28]).payload(line);
            producer.send(record).map_err(|(error, _)| error)?;
        }
        while producer.in_flight_count() > 4 * lines.len() as i32 {
            std::thread::sleep(std::time::Duration::from_millis(1));
        }
        ticker.count(lines.len())?;
    }
}
