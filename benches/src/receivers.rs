//! The contenders that are this program itself, started again in a process of their own.

use std::hint::black_box;

use braidstream::{Backfill, Batch, Consumer, SinkError, Store};
use futures::FutureExt;
use futures::future::LocalBoxFuture;
use googleapis_tonic_google_bigtable_v2::google::bigtable::v2 as proto;
use proto::bigtable_client::BigtableClient;
use tokio::task::JoinSet;
use tonic::transport::{Channel, ClientTlsConfig, Endpoint};

use crate::ticker::Ticker;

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
    #[arg(long, hide = true, requires = "library")]
    backfill: bool,
    /// The endpoints of Bigtable and of Pub/Sub.
    #[arg(long, hide = true, num_args = 2)]
    pubsub_sink: Vec<String>,
}

impl Flags {
    pub(crate) fn chosen(self) -> Option<LocalBoxFuture<'static, anyhow::Result<()>>> {
        let library = self.library.map(|endpoint| library(endpoint, self.backfill).boxed_local());
        let bare = self.bare.zip(self.value_bytes);
        let bare = bare.map(|(to, length)| crate::bare::send(to, length).boxed_local());
        let sink =
            self.pubsub_sink.try_into().ok().map(|it| crate::pubsub::be_the_sink(it).boxed_local());
        library.or(bare).or(sink).or(self.tonic.map(|endpoint| tonic(endpoint).boxed_local()))
    }
}

async fn library(endpoint: String, backfill: bool) -> anyhow::Result<()> {
    let store = Store::open("sqlite:braidstream.db").await?;
    let builder = Consumer::builder("p", "i", "t").endpoint(endpoint);
    let consumer =
        if backfill { builder.backfill(Backfill::default()) } else { builder }.build(&store)?;
    let mut ticker = Ticker::default();
    // Unlike `len`, `changes` makes the batch unpack scanned rows.
    let sink = move |batch: Batch| {
        std::future::ready(
            ticker.count(batch.changes().map(black_box).count()).map_err(SinkError::from),
        )
    };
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
