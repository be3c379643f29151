//! A table at a `bigtable://` URL, and the two data calls that we make on it.

use braidstream_bigtable::rows::{Assembler, Found};
use braidstream_bigtable::{Channel, Client, Options, routed};
use braidstream_core::Bytes;
use braidstream_core::rows::RowKind;
use googleapis_tonic_google_bigtable_v2::google::bigtable::v2 as proto;
use prost::Message;
use proto::bigtable_client::BigtableClient;
use proto::mutation::{DeleteFromRow, Mutation, SetCell};
use proto::row_filter::{Chain, Filter};
use proto::row_range::{EndKey, StartKey};
use proto::value_range::{EndValue, StartValue};
use tonic::{Code, Status};

use super::channels::Channels;
use super::layout::OURS;
use super::{Cell, Cells};
use crate::{Error, keys};

const FORM: &str = "bigtable://PROJECT/INSTANCE/TABLE[?endpoint=URL&app_profile=ID]";
const MAX_MESSAGE_BYTES: usize = 256 << 20;

#[derive(Debug)]
pub(crate) struct Remote {
    pub(crate) location: String,
    pub(super) client: Client,
    pub(super) table_id: String,
    pub(super) table_name: String,
    channels: Channels,
}

pub(crate) enum Rows {
    One(Bytes),
    /// From the first key up to the second.
    Between(Bytes, Bytes),
    /// Every row whose key ends as that of a consumer's own row does.
    OfConsumers,
}

pub(super) enum Condition {
    /// The row has no cell at all, so one of Beam's is never replaced.
    Absent,
    Present,
    /// This qualifier of our family holds this value.
    Holds(&'static [u8], Bytes),
}

impl Rows {
    pub(crate) fn of_kind(name_prefix: &[u8], kind: RowKind) -> Self {
        let prefix = [name_prefix, keys::kind_prefix(kind)].concat();
        if kind == RowKind::Consumer {
            return Self::One(prefix.into());
        }
        // What follows a prefix is a protobuf tag, a letter or a digit, so never 0xff.
        let end = [&prefix[..], &[0xff]].concat();
        Self::Between(prefix.into(), end.into())
    }
}

impl Remote {
    /// Checks the URL. Nothing connects before the first call.
    pub(crate) fn at(url: &str) -> Result<Self, Error> {
        // The URL is not repeated: it may be another store's, with a password.
        let invalid = |cause: &str| Error::Invalid(format!("{cause}; write {FORM}"));
        let rest =
            url.strip_prefix("bigtable://").ok_or_else(|| invalid("that is no Bigtable URL"))?;
        let (path, query) = rest.split_once('?').unwrap_or((rest, ""));
        let ids: Vec<_> = path.split('/').collect();
        let ([project, instance, table], false) = (&ids[..], path.contains('@')) else {
            return Err(invalid("a Bigtable URL names a project, an instance and a table"));
        };
        let (mut endpoint, mut admin_endpoint, mut profile) = (None, None, None);
        for (name, value) in form_urlencoded::parse(query.as_bytes()) {
            let setting = match &*name {
                "endpoint" => &mut endpoint,
                "admin_endpoint" => &mut admin_endpoint,
                "app_profile" => &mut profile,
                _ => return Err(invalid(&format!("a Bigtable URL has no parameter {name:?}"))),
            };
            if value.is_empty() || setting.replace(value.into_owned()).is_some() {
                return Err(invalid(&format!("the parameter {name:?} needs exactly one value")));
            }
        }
        let emulator = std::env::var("BIGTABLE_EMULATOR_HOST").ok().filter(|it| !it.is_empty());
        let endpoint = endpoint.or(emulator.map(|host| format!("http://{host}")));

        let (mut options, mut parameters) = (Options::new(*project, *instance), Vec::new());
        if let Some(endpoint) = endpoint {
            parameters.push(format!("endpoint={endpoint}"));
            options = options.endpoint(endpoint);
        }
        options = admin_endpoint.into_iter().fold(options, Options::admin_endpoint);
        if let Some(profile) = profile {
            parameters.push(format!("app_profile={profile}"));
            options = options.app_profile(profile);
        }
        let unusable = |error: braidstream_bigtable::Error| Error::Invalid(error.to_string());
        let client = Client::connect(options).map_err(unusable)?;
        let separator = if parameters.is_empty() { "" } else { "?" };
        Ok(Self {
            location: format!("bigtable://{path}{separator}{}", parameters.join("&")),
            table_id: (*table).to_owned(),
            table_name: client.table_name(table).map_err(unusable)?,
            channels: Channels::new(client.clone()),
            client,
        })
    }

    /// The latest cell of each column of these rows, in key order.
    pub(crate) async fn read(&self, rows: Rows) -> Result<Vec<Cells>, Error> {
        let (mut set, mut wanted) =
            (proto::RowSet::default(), Filter::CellsPerColumnLimitFilter(1));
        match rows {
            Rows::One(key) => set.row_keys.push(key),
            Rows::Between(start, end) => set.row_ranges.push(proto::RowRange {
                start_key: Some(StartKey::StartKeyClosed(start)),
                end_key: Some(EndKey::EndKeyOpen(end)),
            }),
            Rows::OfConsumers => {
                let pattern = [br"\C*#", keys::kind_prefix(RowKind::Consumer)].concat();
                let chain = [
                    Filter::RowKeyRegexFilter(pattern.into()),
                    wanted,
                    Filter::StripValueTransformer(true),
                ];
                wanted = Filter::Chain(Chain { filters: chain.map(filter).into() });
            }
        }
        let request = proto::ReadRowsRequest {
            table_name: self.table_name.clone(),
            app_profile_id: self.client.app_profile().to_owned(),
            rows: Some(set),
            filter: Some(filter(wanted)),
            ..Default::default()
        };
        let failed = |status: Status| self.explain(&status);
        let broken = || self.unavailable("it sent a row that is not whole".to_owned());
        let read = |channel| async move {
            let answer = data(channel).read_rows(self.routed(request)).await;
            let mut stream = answer.map_err(failed)?.into_inner();
            let (mut assembler, mut rows) = (Assembler::default(), Vec::new());
            while let Some(response) = stream.message().await.map_err(failed)? {
                assembler.push(&response.encode_to_vec()).map_err(|_| broken())?;
                if let Some(Found::Rows(pack)) = assembler.pop() {
                    rows.extend(pack.rows().map(Cells::from));
                }
            }
            if assembler.is_mid_row() { Err(broken()) } else { Ok(rows) }
        };
        self.channels.call(read).await
    }

    /// Makes `cells` the row's only cells if the condition holds, and says if it did.
    ///
    /// Deleting and setting in one mutation leaves no older version for a clock to put first.
    pub(super) async fn replace(
        &self,
        row_key: Bytes,
        condition: Condition,
        cells: Vec<Cell>,
    ) -> Result<bool, Error> {
        let sets = cells.into_iter().map(|cell| {
            Mutation::SetCell(SetCell {
                family_name: cell.family,
                column_qualifier: cell.qualifier,
                timestamp_micros: cell.micros,
                value: cell.value.into(),
            })
        });
        let mutations = std::iter::once(Mutation::DeleteFromRow(DeleteFromRow {})).chain(sets);
        let mutations = mutations.map(|it| proto::Mutation { mutation: Some(it) }).collect();
        let mut request = proto::CheckAndMutateRowRequest {
            table_name: self.table_name.clone(),
            app_profile_id: self.client.app_profile().to_owned(),
            row_key,
            ..Default::default()
        };
        let needs_match = !matches!(condition, Condition::Absent);
        match condition {
            Condition::Absent => request.false_mutations = mutations,
            Condition::Present => request.true_mutations = mutations,
            Condition::Holds(qualifier, value) => {
                request.predicate_filter = Some(holds(qualifier, value));
                request.true_mutations = mutations;
            }
        }
        let request = self.routed(request);
        let write = |channel| async move { data(channel).check_and_mutate_row(request).await };
        let answer = self.channels.call(write).await;
        Ok(answer.map_err(|it| self.explain(&it))?.get_ref().predicate_matched == needs_match)
    }

    pub(super) fn explain(&self, status: &Status) -> Error {
        let cause = format!("{:?}: {}", status.code(), status.message());
        match status.code() {
            // A connection that breaks in the middle of a call shows as one of the last three. After
            // a refused token the channel fetches another; bad credentials show on opening.
            Code::Unavailable
            | Code::DeadlineExceeded
            | Code::Aborted
            | Code::ResourceExhausted
            | Code::Unauthenticated
            | Code::Cancelled
            | Code::Internal
            | Code::Unknown => self.unavailable(cause),
            Code::PermissionDenied => self.refused(format!(
                "{cause}; grant the account roles/bigtable.user on the instance, and have an admin \
                 create the store"
            )),
            Code::NotFound => self.refused(format!(
                "{cause}; check the project, the instance, the table and the app profile"
            )),
            _ => self.refused(cause),
        }
    }

    pub(crate) fn refused(&self, cause: String) -> Error {
        Error::Refused { store: self.location.clone(), cause }
    }

    fn unavailable(&self, cause: String) -> Error {
        Error::Unavailable { store: self.location.clone(), cause }
    }

    fn routed<T>(&self, message: T) -> tonic::Request<T> {
        let profile = self.client.app_profile();
        routed(message, &[("table_name", &self.table_name), ("app_profile_id", profile)])
    }
}

fn data(channel: Channel) -> BigtableClient<Channel> {
    BigtableClient::new(channel).max_decoding_message_size(MAX_MESSAGE_BYTES)
}

fn filter(filter: Filter) -> proto::RowFilter {
    proto::RowFilter { filter: Some(filter) }
}

fn holds(qualifier: &'static [u8], value: Bytes) -> proto::RowFilter {
    let chain = [
        Filter::FamilyNameRegexFilter(OURS.to_owned()),
        Filter::ColumnQualifierRegexFilter(qualifier.into()),
        Filter::CellsPerColumnLimitFilter(1),
        Filter::ValueRangeFilter(proto::ValueRange {
            start_value: Some(StartValue::StartValueClosed(value.clone())),
            end_value: Some(EndValue::EndValueClosed(value)),
        }),
    ];
    filter(Filter::Chain(Chain { filters: chain.map(filter).into() }))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_bad_url_is_explained_without_being_repeated() {
        for (url, explanation) in [
            ("postgres://app:hunter2@db/shop", "no Bigtable URL"),
            ("bigtable://app:hunter2@p/i/t", "names a project"),
            ("bigtable://p/i", "names a project"),
            ("bigtable://p/i/t/", "names a project"),
            ("bigtable://p//t?endpoint=http://127.0.0.1:1", "no instance id"),
            ("bigtable://p/i/t?profile=hunter2", "no parameter \"profile\""),
            ("bigtable://p/i/t?endpoint=", "exactly one value"),
            ("bigtable://p/i/t?app_profile=a&app_profile=b", "exactly one value"),
            ("bigtable://p/i/t?endpoint=http://a:hunter2@127.0.0.1:1", "password"),
        ] {
            let message = Remote::at(url).unwrap_err().to_string();
            assert!(message.contains(explanation) && !message.contains("hunter2"), "{message}");
        }
    }
}
