//! Which exception each failure becomes. The classes are in `_errors.py`.

use braidstream::Error::*;
use braidstream::{Failure, StoreError, StreamErrorKind, columns};
use pyo3::{PyErr, import_exception};

import_exception!(braidstream._errors, Error);
import_exception!(braidstream._errors, AccessError);
import_exception!(braidstream._errors, ConfigError);
import_exception!(braidstream._errors, DataError);
import_exception!(braidstream._errors, PositionLostError);
import_exception!(braidstream._errors, UnavailableError);
import_exception!(braidstream._errors, UsageError);

pub(crate) fn exception(error: impl Into<braidstream::Error>) -> PyErr {
    let error = error.into();
    let first: &dyn std::error::Error = match &error {
        Sink(cause) => &**cause,
        other => other,
    };
    let causes = std::iter::successors(Some(first), |it| it.source());
    let message = causes.map(ToString::to_string).collect::<Vec<_>>().join(": ");
    class(&error)(remedy(&error).iter().fold(message, |message, it| format!("{message}; {it}")))
}

fn class(error: &braidstream::Error) -> fn(String) -> PyErr {
    match error {
        Invalid(_) | NoSuchConsumer { .. } | WorkersRunning { .. } | Unsettled { .. } => {
            ConfigError::new_err
        }
        Sink(error) if error.is::<columns::Error>() => DataError::new_err,
        Stream(error) => match error.kind() {
            StreamErrorKind::RowTooLarge => DataError::new_err,
            StreamErrorKind::InvalidOptions
            | StreamErrorKind::NoSuchTable
            | StreamErrorKind::NotEnabled => ConfigError::new_err,
            StreamErrorKind::Credentials | StreamErrorKind::PermissionDenied => {
                AccessError::new_err
            }
            StreamErrorKind::PositionRefused => PositionLostError::new_err,
            _ => Error::new_err,
        },
        Store(StoreError::Unavailable { .. }) => UnavailableError::new_err,
        Store(StoreError::Damaged { .. }) => PositionLostError::new_err,
        Store(_) => ConfigError::new_err,
        Consumer { failure, .. } => match failure {
            Failure::Reset | Failure::RowMissing | Failure::LostPosition(_) => {
                PositionLostError::new_err
            }
            Failure::BadPartitions | Failure::BadClose(_) | Failure::EarlyFinish(_) => {
                UnavailableError::new_err
            }
            _ => ConfigError::new_err,
        },
        _ => Error::new_err,
    }
}

/// The keyword that mends it. The library gives only the cause.
fn remedy(error: &braidstream::Error) -> Option<&'static str> {
    Some(match error {
        Sink(error) => match error.downcast_ref()? {
            columns::Error::RowKey(_) => r#"pass row_key_type="binary""#,
            columns::Error::BadValue { .. } => r#"pass on_bad_value="null""#,
            _ => return None,
        },
        Stream(error) => match error.kind() {
            StreamErrorKind::RowTooLarge => "pass dead_letter=PATH",
            StreamErrorKind::PositionRefused => {
                "a stored consumer ignores start_time=, so rewind it, or choose another name="
            }
            _ => return None,
        },
        Consumer { failure, .. } => match failure {
            Failure::DoesNotExist => "check store= and name=, or leave out on_start=",
            Failure::AlreadyExists => "choose another name=, or leave out on_start=",
            Failure::OtherSource { .. } => "choose another name=",
            Failure::OtherDestination { .. } => {
                "choose another name=, or stop its workers and pass reconfigure=True"
            }
            Failure::EndsBeforeStart { .. } => "check start_time= and end_time=",
            Failure::RowMissing => "restore the store, or choose another name= to start again",
            Failure::LostPosition(_) => {
                "restore the store, or pass on_lost_position=\"rewind\", which can repeat or skip \
                 changes"
            }
            _ => return None,
        },
        _ => return None,
    })
}

/// For a variant that the library has gained and this crate has not.
pub(crate) fn unknown(what: impl std::fmt::Debug) -> PyErr {
    Error::new_err(format!("this package cannot represent {what:?}; upgrade braidstream"))
}
