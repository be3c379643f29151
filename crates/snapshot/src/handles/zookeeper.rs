//! Handles in ZooKeeper, at the paths where Fluss looks for them.
//!
//! A node's version starts over when it is deleted, and a node that is absent has none. So each
//! handle has a *fence*: a node of ours that is never deleted, counts the drops, and is checked
//! or changed in the same transaction as every write.

use std::fmt;
use std::time::Duration;

use async_trait::async_trait;
use serde::{Deserialize, Serialize};
use tokio::sync::Mutex;
use zookeeper_client::Error::{BadVersion, NoNode, NodeExists};
use zookeeper_client::{self as zk, Acls, Client, CreateMode, CreateOptions, MultiWriter};

use super::{Change, Failure, Handles, Key, Versioned};
use crate::Error;
use crate::format::node::MAX_BYTES;
use crate::format::{parse_version_1, to_json};
use crate::protocol::Version;

const FENCES: &str = "/braidstream/fences";
const SESSION_TIMEOUT: Duration = Duration::from_secs(15);
const PERSISTENT: CreateOptions<'static> = CreateMode::Persistent.with_acls(Acls::anyone_all());

pub(super) struct ZooKeeper {
    hosts: String,
    /// Empty, or a path without a final slash.
    root: String,
    client: Mutex<Option<Client>>,
}

#[derive(Deserialize, Serialize)]
struct Fence {
    version: i64,
    drops: u64,
}

struct Paths {
    node: String,
    parent: String,
    fence: String,
}

/// ZooKeeper's versions of the two nodes, where they exist. Together they are the stamp.
#[derive(Clone, Copy)]
struct Versions {
    fence: Option<i32>,
    node: Option<i32>,
}

impl Versions {
    fn to_stamp(self) -> u64 {
        let half = |version: Option<i32>| {
            u64::from(version.map_or(0, |n| n.wrapping_add(1).cast_unsigned()))
        };
        half(self.fence) << 32 | half(self.node)
    }

    fn from_stamp(stamp: u64) -> Self {
        let half = |bits: u32| (bits != 0).then(|| bits.cast_signed().wrapping_sub(1));
        Self { fence: half((stamp >> 32) as u32), node: half(stamp as u32) }
    }
}

impl ZooKeeper {
    pub(super) async fn open(address: &str) -> Result<Self, Error> {
        let address = address.strip_prefix("//").unwrap_or_default();
        let (hosts, root) = address.split_at(address.find('/').unwrap_or(address.len()));
        if hosts.is_empty() || address.contains(['@', '?']) {
            let reason =
                "write zk://HOST:PORT[,HOST:PORT...]/ROOT, without credentials or parameters";
            return Err(Error::Url { reason: reason.into() });
        }
        let root = root.trim_end_matches('/').to_owned();
        let store = Self { hosts: hosts.to_owned(), root, client: Mutex::default() };
        store.client().await.map_err(|failure| failure.in_store(&store))?;
        Ok(store)
    }

    /// The client reconnects by itself until its session expires. Then it takes a new one.
    async fn client(&self) -> Result<Client, Failure> {
        let mut slot = self.client.lock().await;
        if let Some(client) = slot.as_ref().filter(|client| !client.state().is_terminated()) {
            return Ok(client.clone());
        }
        let connector =
            Client::connector().with_session_timeout(SESSION_TIMEOUT).with_fail_eagerly();
        Ok(slot.insert(connector.connect(&self.hosts).await?).clone())
    }

    fn paths(&self, key: &Key) -> Paths {
        let (root, Key { directory, id, .. }) = (&self.root, key);
        Paths {
            node: format!("{root}{key}"),
            parent: format!("{root}{directory}/{id}"),
            fence: format!("{root}{FENCES}{directory}/{id}"),
        }
    }
}

/// Adds the handle's part of a change to the transaction, and tells whether that moves its version.
fn change_node(
    transaction: &mut MultiWriter<'_>,
    paths: &Paths,
    expected: Version,
    change: Change<'_>,
) -> Result<bool, zk::Error> {
    let node = &paths.node;
    match (change, Versions::from_stamp(expected.stamp).node) {
        (Change::Set(data) | Change::Bump(Some(data)), Some(version))
            if data.len() <= MAX_BYTES =>
        {
            transaction.add_set_data(node, data, Some(version))?;
            return Ok(true);
        }
        (Change::Remove, Some(version)) => transaction.add_delete(node, Some(version))?,
        // An inline snapshot may be too large to send back.
        (_, Some(version)) => transaction.add_check_version(node, version)?,
        (Change::Set(data), None) => {
            // A parent that was there and is gone means that Fluss dropped the table: it stays gone.
            if expected.parent.is_none() {
                transaction.add_create(&paths.parent, &[], &PERSISTENT)?;
            }
            transaction.add_create(node, data, &PERSISTENT)?;
        }
        (Change::Bump(_) | Change::Remove, None) => {}
    }
    Ok(false)
}

async fn make_parent_of(client: &Client, path: &str) -> Result<(), zk::Error> {
    client.mkdir(path.rsplit_once('/').map_or(path, |(parent, _)| parent), &PERSISTENT).await
}

/// The parent goes with the handle only if it is ours: Fluss keeps the table's assignment in it.
async fn has_bare_parent(client: &Client, paths: &Paths) -> Result<bool, zk::Error> {
    let parent = client.check_stat(&paths.parent).await?;
    Ok(parent.is_some_and(|stat| stat.data_length == 0 && stat.num_children == 1))
}

fn if_present<T>(outcome: Result<T, zk::Error>) -> Result<Option<T>, zk::Error> {
    match outcome {
        Err(NoNode) => Ok(None),
        other => other.map(Some),
    }
}

impl From<zk::Error> for Failure {
    fn from(error: zk::Error) -> Self {
        use zk::Error::{
            ClientClosed, ConnectionLoss, Custom, NoHosts, SessionExpired, SessionMoved, Throttled,
            Timeout,
        };
        let is_transient = matches!(
            error,
            // A socket's own errors arrive as `Custom`.
            ConnectionLoss
                | Custom(_)
                | Timeout
                | NoHosts
                | SessionExpired
                | SessionMoved
                | ClientClosed
                | Throttled
        );
        Self { cause: error.into(), is_transient }
    }
}

#[async_trait]
impl Handles for ZooKeeper {
    async fn read(&self, key: &Key) -> Result<Versioned, Failure> {
        let (client, paths) = (self.client().await?, self.paths(key));
        // These are sent at once and answered in order. The sync makes a follower catch up. The
        // fence comes first, so that a write in between leaves us with a version that is stale.
        let sync = client.sync(&paths.node);
        let fence = client.get_data(&paths.fence);
        let node = client.get_data(&paths.node);
        let parent = client.check_stat(&paths.parent);
        sync.await?;
        let (fence, node, parent) =
            (if_present(fence.await)?, if_present(node.await)?, parent.await?);

        let versions = Versions {
            fence: fence.as_ref().map(|(_, stat)| stat.version),
            node: node.as_ref().map(|(_, stat)| stat.version),
        };
        let drops = fence
            .map_or(Ok(0), |(json, _)| {
                parse_version_1(&json, |it: &Fence| it.version).map(|it| it.drops)
            })
            .map_err(|error| Failure::permanent(format!("cannot read {}: {error}", paths.fence)))?;
        let parent = parent.map(|stat| stat.czxid.cast_unsigned());
        let version = Version { stamp: versions.to_stamp(), drops, parent };
        Ok(Versioned { version, data: node.map(|(data, _)| data) })
    }

    async fn write(
        &self,
        key: &Key,
        expected: Version,
        change: Change<'_>,
    ) -> Result<bool, Failure> {
        let (client, paths) = (self.client().await?, self.paths(key));
        let versions = Versions::from_stamp(expected.stamp);
        let is_removal = matches!(change, Change::Remove);
        if let Change::Set(data) = change {
            if data.len() > MAX_BYTES {
                return Err(Failure::permanent(format!(
                    "{key} would be larger than {MAX_BYTES} bytes"
                )));
            }
            if expected.parent.is_none() {
                make_parent_of(&client, &paths.parent).await?;
            }
        }

        let mut transaction = client.new_multi_writer();
        let node_moves = change_node(&mut transaction, &paths, expected, change)?;
        if is_removal && versions.node.is_some() && has_bare_parent(&client, &paths).await? {
            transaction.add_delete(&paths.parent, None)?;
        }
        let fence = to_json(&Fence { version: 1, drops: expected.drops + u64::from(is_removal) });
        match versions.fence {
            Some(version) if node_moves => transaction.add_check_version(&paths.fence, version)?,
            Some(version) => {
                transaction.add_set_data(&paths.fence, fence.as_bytes(), Some(version))?
            }
            None => {
                make_parent_of(&client, &paths.fence).await?;
                transaction.add_create(&paths.fence, fence.as_bytes(), &PERSISTENT)?;
            }
        }
        match transaction.commit().await.map_err(zk::Error::from) {
            Ok(_) => Ok(true),
            Err(BadVersion | NoNode | NodeExists | zk::Error::NotEmpty) => Ok(false),
            Err(error) => Err(error.into()),
        }
    }

    async fn ids(&self, directory: &str) -> Result<Vec<String>, Failure> {
        let client = self.client().await?;
        client.sync("/").await?;
        let mut ids = Vec::new();
        for tree in ["", FENCES] {
            let children = client.list_children(&format!("{}{tree}{directory}", self.root)).await;
            ids.extend(if_present(children)?.into_iter().flatten());
        }
        Ok(ids)
    }
}

impl fmt::Display for ZooKeeper {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "zk://{}{}", self.hosts, self.root)
    }
}
