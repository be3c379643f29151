//! The columns of Google's template.

/// The label that holds the version of the format. The template's tables have none.
pub(crate) const FORMAT_LABEL: &str = "braidstream_changelog";
pub(crate) const FORMAT: &str = "1";

/// Its number is that of its field in a row.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Column {
    RowKey = 1,
    ModType,
    CommitTimestamp,
    Family,
    Qualifier,
    Timestamp,
    Value,
    TimestampFrom,
    TimestampTo,
    IsGc,
    SourceInstance,
    SourceCluster,
    SourceTable,
    Tiebreaker,
    WrittenAt,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Type {
    String,
    Bytes,
    Timestamp,
    Int64,
    Bool,
}

impl Column {
    pub(crate) const ALL: [Self; 15] = [
        Self::RowKey,
        Self::ModType,
        Self::CommitTimestamp,
        Self::Family,
        Self::Qualifier,
        Self::Timestamp,
        Self::Value,
        Self::TimestampFrom,
        Self::TimestampTo,
        Self::IsGc,
        Self::SourceInstance,
        Self::SourceCluster,
        Self::SourceTable,
        Self::Tiebreaker,
        Self::WrittenAt,
    ];

    pub(crate) fn name(self) -> &'static str {
        match self {
            Self::RowKey => "row_key",
            Self::ModType => "mod_type",
            Self::CommitTimestamp => "commit_timestamp",
            Self::Family => "column_family",
            Self::Qualifier => "column",
            Self::Timestamp => "timestamp",
            Self::Value => "value",
            Self::TimestampFrom => "timestamp_from",
            Self::TimestampTo => "timestamp_to",
            Self::IsGc => "is_gc",
            Self::SourceInstance => "source_instance",
            Self::SourceCluster => "source_cluster",
            Self::SourceTable => "source_table",
            Self::Tiebreaker => "tiebreaker",
            Self::WrittenAt => "big_query_commit_timestamp",
        }
    }

    /// The types that it may have, with the usual one first.
    pub(crate) fn types(self) -> &'static [Type] {
        match self {
            Self::RowKey | Self::Value => &[Type::String, Type::Bytes],
            Self::Timestamp | Self::TimestampFrom | Self::TimestampTo => {
                &[Type::Timestamp, Type::Int64]
            }
            Self::CommitTimestamp | Self::WrittenAt => &[Type::Timestamp],
            Self::IsGc => &[Type::Bool],
            Self::Tiebreaker => &[Type::Int64],
            Self::ModType | Self::Family | Self::Qualifier => &[Type::String],
            Self::SourceInstance | Self::SourceCluster | Self::SourceTable => &[Type::String],
        }
    }

    pub(crate) fn may_be_absent(self) -> bool {
        self as u8 >= Self::IsGc as u8
    }

    /// Whether some kinds of mutation leave it null.
    pub(crate) fn is_of_a_cell(self) -> bool {
        (Self::Qualifier as u8..=Self::TimestampTo as u8).contains(&(self as u8))
    }
}

impl Type {
    pub(crate) fn name(self) -> &'static str {
        match self {
            Self::String => "STRING",
            Self::Bytes => "BYTES",
            Self::Timestamp => "TIMESTAMP",
            Self::Int64 => "INT64",
            Self::Bool => "BOOL",
        }
    }

    /// The REST API answers with the older names, whichever it was given.
    pub(crate) fn is_called(self, name: &str) -> bool {
        name == self.name()
            || matches!((self, name), (Self::Int64, "INTEGER") | (Self::Bool, "BOOLEAN"))
    }
}
