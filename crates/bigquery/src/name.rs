//! A table's name, in each of the forms that it is needed in.

use std::fmt;

use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, utf8_percent_encode};

use crate::Error;

const RESERVED: &AsciiSet = &NON_ALPHANUMERIC.remove(b'-').remove(b'.').remove(b'_');

#[derive(Debug)]
pub(crate) struct Name {
    pub(crate) project: String,
    pub(crate) dataset: String,
    pub(crate) table: String,
}

impl Name {
    /// An error does not repeat the URL, in which someone may have put a login.
    pub(crate) fn parse(url: &str) -> Result<Self, Error> {
        let invalid = |problem: &str| {
            Err(Error::Invalid(format!("{problem}; write bigquery://PROJECT/DATASET/TABLE")))
        };
        let parts = Vec::from_iter(url.strip_prefix("bigquery://").unwrap_or("").split('/'));
        let [project, dataset, table] = parts[..] else {
            return invalid("the destination names no BigQuery table");
        };
        let is_made_of = |name: &str, others: &str| {
            name.chars().all(|c| c.is_ascii_alphanumeric() || others.contains(c))
        };
        // A project within a domain is written `example.com:shop`.
        if !project.starts_with(|c: char| c.is_ascii_alphanumeric()) || !is_made_of(project, "-.:")
        {
            return invalid("a project's id is made of letters, digits and -");
        }
        if dataset.is_empty() || !is_made_of(dataset, "_") {
            return invalid("a dataset's name is made of letters, digits and _");
        }
        // Which characters beyond ASCII it may have is BigQuery's to say.
        if table.is_empty() || !is_made_of(&table.replace(|c: char| !c.is_ascii(), ""), "_- ") {
            return invalid("a table's name is made of letters, digits, spaces, _ and -");
        }
        Ok(Self { project: project.into(), dataset: dataset.into(), table: table.into() })
    }

    pub(crate) fn dataset_path(&self) -> String {
        let project = utf8_percent_encode(&self.project, RESERVED);
        format!("projects/{project}/datasets/{}", self.dataset)
    }

    pub(crate) fn table_path(&self) -> String {
        format!("{}/tables/{}", self.dataset_path(), utf8_percent_encode(&self.table, RESERVED))
    }

    pub(crate) fn default_stream(&self) -> String {
        let Self { project, dataset, table } = self;
        format!("projects/{project}/datasets/{dataset}/tables/{table}/streams/_default")
    }
}

/// Consumers store this as their destination, so it must not change.
impl fmt::Display for Name {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "bigquery://{}/{}/{}", self.project, self.dataset, self.table)
    }
}
