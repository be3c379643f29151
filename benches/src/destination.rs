//! Where a contender writes, and how it is told.

use std::net::SocketAddr;

pub(crate) const FILE_BYTES: usize = 16 << 20;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Destination {
    File,
    Folder,
    Http(SocketAddr),
    BigQuery {
        rest: SocketAddr,
        grpc: SocketAddr,
    },
    #[cfg(feature = "kafka")]
    Kafka,
}

impl Destination {
    /// What a bare client is told.
    pub(crate) fn address(self) -> anyhow::Result<String> {
        Ok(match self {
            Self::File => "file:changes.jsonl".to_owned(),
            Self::Folder => "dir:changes".to_owned(),
            Self::Http(address) => format!("http://{address}/changes"),
            Self::BigQuery { grpc, .. } => format!("bigquery://{grpc}"),
            #[cfg(feature = "kafka")]
            Self::Kafka => {
                let brokers = crate::settings::setting("KAFKA")?;
                format!("kafka://{brokers}/{}", crate::settings::fresh_name())
            }
        })
    }

    /// What `tail` is told.
    pub(crate) fn flags(self) -> anyhow::Result<Vec<String>> {
        let to = format!("--to={}", self.address()?);
        Ok(match self {
            Self::Folder => vec![to, format!("--file-size={}MiB", FILE_BYTES >> 20)],
            Self::BigQuery { rest, grpc } => vec![
                "--to=bigquery://p/d/log".to_owned(),
                format!("--bigquery-endpoint=http://{rest}"),
                format!("--bigquery-storage-endpoint=http://{grpc}"),
            ],
            _ => vec![to],
        })
    }
}
