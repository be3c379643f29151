//! The contenders that are this program itself, started again in a process of their own.

use std::hint::black_box;
use std::io::Write;

use braidstream::{Batch, Consumer, SinkError, Store};
use futures::FutureExt;
use futures::future::LocalBoxFuture;
use googleapis_tonic_google_bigtable_v2::google::bigtable::v2 as proto;
use proto::bigtable_client::BigtableClient;
use tokio::task::JoinSet;
use tonic::transport::{Channel, ClientTlsConfig, Endpoint};

use crate::contenders::CHANGES_PER_TICK;

#[derive(Debug, clap::Args)]
#[group(id = "receiver")]
pub(crate) struct Flags {
    #[arg(long, hide = true)]
    library: Option<String>,
    #[arg(long, hide = true)]
    tonic: Option<String>,
    #[arg(long, hide = true, requires = "value_bytes")]
    bare: Option<String>,
    #[arg(long, hide = true)]
    value_bytes: Option<usize>,
}

impl Flags {
    pub(crate) fn chosen(self) -> Option<LocalBoxFuture<'static, anyhow::Result<()>>> {
        let library = self.library.map(|endpoint| library(endpoint).boxed_local());
        let bare = self.bare.zip(self.value_bytes);
        let bare = bare.map(|(to, length)| crate::bare::send(to, length).boxed_local());
        library.or(bare).or(self.tonic.map(|endpoint| tonic(endpoint).boxed_local()))
    }
}

/// Prints its lines a hundred at a time, so that they cost next to nothing.
#[derive(Debug, Default)]
pub(crate) struct Ticker(u64);

impl Ticker {
    pub(crate) fn count(&mut self, changes: usize) -> std::io::Result<()> {
        self.0 += changes as u64;
        while let Some(rest) = self.0.checked_sub(100 * CHANGES_PER_TICK) {
            self.0 = rest;
            std::io::stdout().write_all(&[b'\n'; 100])?;
        }
        Ok(())
    }
}

async fn library(endpoint: String) -> anyhow::Result<()> {
    let store = Store::open("sqlite:braidstream.db").await?;
    let consumer = Consumer::builder("p", "i", "t").endpoint(endpoint).build(&store)?;
    let mut ticker = Ticker::default();
    let sink =
        move |batch: Batch| std::future::ready(ticker.count(batch.len()).map_err(SinkError::from));
    consumer.run(sink).await?;
    Ok(())
}

async fn tonic(endpoint: String) -> anyhow::Result<()> {
    // The cipher and the windows that our own client asks for.
    braidstream_credentials::choose_ciphers();
    let endpoint = Endpoint::from_shared(endpoint)?.initial_stream_window_size(1 << 20);
    let endpoint = endpoint.tls_config(ClientTlsConfig::new().with_native_roots())?;
    let channel = endpoint.initial_connection_window_size((1 << 31) - 1).connect().await?;
    let mut client = BigtableClient::new(channel);
    let request = proto::GenerateInitialChangeStreamPartitionsRequest::default();
    let mut listed = client.generate_initial_change_stream_partitions(request).await?.into_inner();
    let mut streams = JoinSet::new();
    while let Some(response) = listed.message().await? {
        streams.spawn(decode(client.clone(), response.partition));
    }
    streams.join_all().await.into_iter().collect()
}

async fn decode(
    mut client: BigtableClient<Channel>,
    partition: Option<proto::StreamPartition>,
) -> anyhow::Result<()> {
    let request = proto::ReadChangeStreamRequest { partition, ..Default::default() };
    let mut stream = client.read_change_stream(request).await?.into_inner();
    let mut ticker = Ticker::default();
    while let Some(response) = stream.message().await? {
        black_box(response);
        ticker.count(1)?;
    }
    Ok(())
}
