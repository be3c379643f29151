//! What opening checks and creates: the app profile, the table, its families and the store's row.

use std::time::Duration;

use admin::app_profile::RoutingPolicy;
use admin::bigtable_instance_admin_client::BigtableInstanceAdminClient;
use admin::bigtable_table_admin_client::BigtableTableAdminClient;
use admin::modify_column_families_request::Modification;
use admin::modify_column_families_request::modification::Mod;
use braidstream_bigtable::{Channel, routed};
use braidstream_core::Bytes;
use googleapis_tonic_google_bigtable_admin_v2::google::bigtable::admin::v2 as admin;
use tonic::{Code, Status};

use super::Cell;
use super::layout::{self, FAMILIES, OURS};
use super::remote::{Condition, Remote, Rows};
use crate::Error;
use crate::adapters::IfAbsent;

/// The row that describes the store. No consumer's keys start with a single `#`.
const STORE_ROW: Bytes = Bytes::from_static(b"#braidstream");
const FORMAT: &[u8] = b"format";
const CLUSTER: &[u8] = b"cluster";
const FORMAT_VERSION: u32 = 1;

/// How often to look again after losing a race to create the table or its families.
const LOOKS: u32 = 8;

pub(super) async fn prepare(remote: &Remote, if_absent: IfAbsent) -> Result<(), Error> {
    let channel = remote.client.admin_channel().map_err(|it| Error::Invalid(it.to_string()))?;
    // An emulator has no app profiles.
    let cluster = match remote.client.is_plaintext() {
        true => None,
        false => Some(single_cluster(remote, channel.clone()).await?),
    };
    prepare_table(remote, channel, if_absent).await?;
    check_store_row(remote, cluster, if_absent).await
}

/// The cluster of the app profile. A conditional write is atomic only within one cluster.
async fn single_cluster(remote: &Remote, channel: Channel) -> Result<String, Error> {
    let id = remote.client.app_profile();
    let name = format!("{}/appProfiles/{id}", remote.client.instance_name());
    let request = routed(admin::GetAppProfileRequest { name: name.clone() }, &[("name", &name)]);
    let answer = BigtableInstanceAdminClient::new(channel).get_app_profile(request).await;
    let fault = match answer.map_err(|it| remote.explain(&it))?.into_inner().routing_policy {
        Some(RoutingPolicy::SingleClusterRouting(routing)) => {
            if routing.allow_transactional_writes {
                return Ok(routing.cluster_id);
            }
            "does not allow single-row transactions"
        }
        _ => "does not route to a single cluster",
    };
    Err(remote.refused(format!(
        "the app profile {id:?} {fault}; make one with `gcloud bigtable app-profiles create ID \
         --route-to CLUSTER --transactional-writes`, and add app_profile=ID to the URL"
    )))
}

/// Looks before it creates, so that workers need no right to create.
async fn prepare_table(
    remote: &Remote,
    channel: Channel,
    if_absent: IfAbsent,
) -> Result<(), Error> {
    let (mut tables, name) = (BigtableTableAdminClient::new(channel), &remote.table_name);
    let mut looks = 0;
    loop {
        let view = admin::table::View::SchemaView.into();
        let request =
            routed(admin::GetTableRequest { name: name.clone(), view }, &[("name", name)]);
        let table = match tables.get_table(request).await {
            Ok(table) => Some(table.into_inner()),
            Err(status) if status.code() == Code::NotFound => None,
            Err(status) => return Err(remote.explain(&status)),
        };
        let has =
            |family: &str| table.as_ref().is_some_and(|it| it.column_families.contains_key(family));
        let missing: Vec<_> = FAMILIES.into_iter().filter(|family| !has(family)).collect();
        if missing.is_empty() {
            return Ok(());
        } else if if_absent == IfAbsent::Refuse {
            return Err(no_store(remote));
        }
        match create(remote, &mut tables, table.is_some(), &missing).await {
            Ok(()) => return Ok(()),
            Err(status) if is_race(&status) && looks < LOOKS => looks += 1,
            Err(status) => return Err(remote.explain(&status)),
        }
        tokio::time::sleep(Duration::from_millis(10 << looks)).await;
    }
}

async fn create(
    remote: &Remote,
    tables: &mut BigtableTableAdminClient<Channel>,
    table_exists: bool,
    families: &[&str],
) -> Result<(), Status> {
    let gc_rule = Some(admin::GcRule { rule: Some(admin::gc_rule::Rule::MaxNumVersions(1)) });
    let family = admin::ColumnFamily { gc_rule, ..Default::default() };
    let families = families.iter().map(|id| ((*id).to_owned(), family.clone()));
    if table_exists {
        let add =
            |(id, it)| Modification { id, r#mod: Some(Mod::Create(it)), ..Default::default() };
        let request = admin::ModifyColumnFamiliesRequest {
            name: remote.table_name.clone(),
            modifications: families.map(add).collect(),
            ..Default::default()
        };
        tables.modify_column_families(routed(request, &[("name", &remote.table_name)])).await?;
    } else {
        let parent = remote.client.instance_name();
        let request = admin::CreateTableRequest {
            parent: parent.clone(),
            table_id: remote.table_id.clone(),
            table: Some(admin::Table { column_families: families.collect(), ..Default::default() }),
            ..Default::default()
        };
        tables.create_table(routed(request, &[("parent", &parent)])).await?;
    }
    Ok(())
}

fn is_race(status: &Status) -> bool {
    matches!(status.code(), Code::AlreadyExists | Code::Aborted | Code::FailedPrecondition)
}

async fn check_store_row(
    remote: &Remote,
    cluster: Option<String>,
    if_absent: IfAbsent,
) -> Result<(), Error> {
    let row = loop {
        match remote.read(Rows::One(STORE_ROW)).await?.pop() {
            Some(row) => break row,
            None if if_absent == IfAbsent::Refuse => return Err(no_store(remote)),
            None => {
                let mut cells =
                    vec![Cell::new(OURS, FORMAT, layout::number(FORMAT_VERSION.into()))];
                cells.extend(cluster.clone().map(|cluster| Cell::new(OURS, CLUSTER, cluster)));
                remote.replace(STORE_ROW, Condition::Absent, cells).await?;
            }
        }
    };
    let store = remote.location.clone();
    let version = row.cell(OURS, FORMAT).and_then(|cell| layout::decode_number(&cell.value));
    match version.and_then(|version| u32::try_from(version).ok()) {
        Some(FORMAT_VERSION) => {}
        Some(found) if found > FORMAT_VERSION => {
            return Err(Error::Newer { store, found, supported: FORMAT_VERSION });
        }
        _ => {
            return Err(Error::Damaged {
                store,
                cause: "its format version is missing".to_owned(),
            });
        }
    }
    match (row.cell(OURS, CLUSTER).map(|cell| String::from_utf8_lossy(&cell.value)), cluster) {
        (Some(recorded), Some(cluster)) if recorded != cluster => Err(remote.refused(format!(
            "it is kept on cluster {recorded:?}, but the app profile routes to {cluster:?}, and \
             workers on two clusters could both hold a partition; use a profile for {recorded:?}, \
             or stop every worker, wait for replication, delete the row \"#braidstream\" and have \
             an admin create the store again"
        ))),
        _ => Ok(()),
    }
}

fn no_store(remote: &Remote) -> Error {
    Error::absent(&remote.location, "its table does not exist, or is not prepared")
}
