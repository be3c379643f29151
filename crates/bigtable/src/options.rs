//! What a client connects to, and how.

use std::time::Duration;

/// What a [`Client`](crate::Client) connects to, and how.
#[derive(Clone, Debug)]
#[must_use]
pub struct Options {
    pub(crate) project: String,
    pub(crate) instance: String,
    pub(crate) app_profile: String,
    pub(crate) endpoint: Option<String>,
    pub(crate) admin_endpoint: Option<String>,
    pub(crate) streams_per_connection: usize,
    pub(crate) widest_window: u32,
    pub(crate) narrowest_window: u32,
    pub(crate) min_silence: Duration,
}

impl Options {
    /// An instance on Google's own endpoint, through the app profile `default`.
    pub fn new(project: impl Into<String>, instance: impl Into<String>) -> Self {
        Self {
            project: project.into(),
            instance: instance.into(),
            app_profile: "default".into(),
            endpoint: None,
            admin_endpoint: None,
            streams_per_connection: 100,
            widest_window: 1 << 20,
            narrowest_window: 16 << 10,
            min_silence: Duration::from_secs(20),
        }
    }

    /// The app profile. It must route to a single cluster.
    pub fn app_profile(self, id: impl Into<String>) -> Self {
        Self { app_profile: id.into(), ..self }
    }

    /// Another server than Google's.
    ///
    /// With `http://`, no credentials are looked for or sent. With `https://`, as with Google's
    /// endpoint, the client trusts the system's roots (or `SSL_CERT_FILE`), and sends Application
    /// Default Credentials: the file in `GOOGLE_APPLICATION_CREDENTIALS`, or else gcloud's login, or
    /// else the machine's account.
    ///
    /// Connections tunnel through `HTTPS_PROXY`, unless `NO_PROXY` names the server or it is an
    /// `http://` one on this machine.
    pub fn endpoint(self, url: impl Into<String>) -> Self {
        Self { endpoint: Some(url.into()), ..self }
    }

    /// Where admin calls go, if not to the [`endpoint`](Self::endpoint) or its twin at Google.
    pub fn admin_endpoint(self, url: impl Into<String>) -> Self {
        Self { admin_endpoint: Some(url.into()), ..self }
    }

    /// How many streams share one connection: 100 unless set, which is what Google allows.
    pub fn streams_per_connection(self, streams: usize) -> Self {
        Self { streams_per_connection: streams.max(1), ..self }
    }

    /// How many bytes the server may send ahead on one stream: 1 MiB and 16 KiB unless set.
    ///
    /// The first 16 streams get `widest`. The *n*th gets at most 16 × `widest` / *n*, but no less
    /// than `narrowest`. Both are kept between 1 KiB and 16 MiB. Raise `narrowest` to read very
    /// many busy partitions from far away. See [flow control](crate#flow-control).
    pub fn windows(self, widest: u32, narrowest: u32) -> Self {
        let [widest, narrowest] = [widest, narrowest].map(|bytes| bytes.clamp(1 << 10, 16 << 20));
        Self { widest_window: widest, narrowest_window: narrowest.min(widest), ..self }
    }

    /// A call that is silent for 20 heartbeats, and for at least this long, is replaced by one on a
    /// new connection. 20 seconds unless set.
    pub fn min_silence(self, silence: Duration) -> Self {
        Self { min_silence: silence, ..self }
    }
}
