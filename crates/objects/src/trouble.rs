//! Whether a failed request is worth another, and what to say of it.
//!
//! The object store gives a status and a body only as text. A body is never repeated whole, since
//! S3 quotes the session token in some.

use std::error::Error as StdError;
use std::io::{self, ErrorKind};

use braidstream_files::object_store::Error;

use crate::Location;

#[derive(Clone, Copy, Debug)]
pub(crate) enum Access {
    Read,
    Write,
}

impl Access {
    pub(crate) fn verb(self) -> &'static str {
        match self {
            Self::Read => "read",
            Self::Write => "write",
        }
    }

    fn permissions(self, location: &Location) -> &'static str {
        match (location.to_string().starts_with("gs:"), self) {
            (true, Self::Read) => "storage.objects.get and storage.objects.list",
            (true, Self::Write) => "storage.objects.create and storage.objects.delete",
            // Without the second, S3 will not say that a file is missing.
            (false, Self::Read) => "s3:GetObject and s3:ListBucket",
            (false, Self::Write) => "s3:PutObject",
        }
    }
}

pub(crate) enum Trouble {
    Passing(String),
    Lasting(String),
}

impl Trouble {
    pub(crate) fn of(error: &Error, access: Access, location: &Location) -> Self {
        if location.local_directory().is_some() {
            return Self::of_folder(error);
        }
        let text = error.to_string();
        let Some(status) = status(&text) else { return Self::without_answer(error) };
        let code = element(&text, "Code");
        let parts = [code, element(&text, "Message"), element(&text, "Details")];
        let said = parts.into_iter().flatten().fold(format!("status {status}"), |said, part| {
            format!("{said}: {}", part.trim_end_matches('.'))
        });
        match (status, code) {
            (_, Some("RequestTimeout" | "IncompleteBody" | "RequestTimeTooSkewed")) => {
                Self::Passing(said)
            }
            (403, None | Some("AccessDenied")) => {
                Self::Lasting(format!("{said}; the login needs {}", access.permissions(location)))
            }
            (408 | 409 | 429 | 499 | 500 | 502.., _) => Self::Passing(said),
            _ => Self::Lasting(said),
        }
    }

    /// Whether the file is missing, and not its bucket.
    pub(crate) fn is_absence(error: &Error) -> bool {
        matches!(error, Error::NotFound { .. })
            && element(&error.to_string(), "Code") != Some("NoSuchBucket")
    }

    /// Whether the file is there. A conflict says only that another writer is trying too.
    pub(crate) fn is_presence(error: &Error) -> bool {
        matches!(error, Error::AlreadyExists { .. }) && status(&error.to_string()) != Some(409)
    }

    /// A full disk or a failing mount may mend.
    fn of_folder(error: &Error) -> Self {
        let Some(cause) = causes(error).find_map(|it| it.downcast_ref::<io::Error>()) else {
            return Self::Lasting(error.to_string());
        };
        match cause.kind() {
            ErrorKind::PermissionDenied
            | ErrorKind::ReadOnlyFilesystem
            | ErrorKind::NotADirectory
            | ErrorKind::IsADirectory
            | ErrorKind::AlreadyExists
            | ErrorKind::CrossesDevices
            | ErrorKind::InvalidFilename
            | ErrorKind::Unsupported => Self::Lasting(cause.to_string()),
            _ => Self::Passing(cause.to_string()),
        }
    }

    fn without_answer(error: &Error) -> Self {
        // The outer causes repeat the inner ones, behind the endpoint's URL.
        let inner = causes(error).skip(1).map(ToString::to_string);
        let mut reason = String::new();
        for cause in inner.filter(|it| !it.contains("Error performing")) {
            if !reason.contains(&cause) {
                reason = if reason.is_empty() { cause } else { format!("{reason}: {cause}") };
            }
        }
        match error {
            _ if reason.contains("URL scheme is not allowed") => Self::Lasting(
                "the endpoint has no TLS; to allow that, set AWS_ALLOW_HTTP or GOOGLE_ALLOW_HTTP \
                 to true"
                    .to_owned(),
            ),
            _ if reason.contains("redirect without LOCATION") => {
                Self::Lasting("the bucket is in another region; set AWS_REGION".to_owned())
            }
            Error::Generic { .. } => Self::Passing(reason),
            _ if reason.is_empty() => Self::Lasting(error.to_string()),
            _ => Self::Lasting(reason),
        }
    }
}

fn causes(error: &Error) -> impl Iterator<Item = &(dyn StdError + 'static)> {
    std::iter::successors(Some(error as &(dyn StdError + 'static)), |it| (*it).source())
}

fn status(text: &str) -> Option<u16> {
    text.split_once("non-2xx status code: ")?.1.get(..3)?.parse().ok()
}

fn element<'a>(text: &'a str, name: &str) -> Option<&'a str> {
    Some(text.split_once(&format!("<{name}>"))?.1.split_once('<')?.0)
}
