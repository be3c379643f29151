//! The client for each service.

use std::sync::Arc;

use object_store::ObjectStore;
use object_store::local::LocalFileSystem;

use crate::Error;
use crate::address::{Address, Service, invalid};

/// `None` stands for the environment.
pub(crate) type Settings = Option<Arc<[(String, String)]>>;
type Opened = object_store::Result<Arc<dyn ObjectStore>>;

/// Who times requests, and tries them again.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Retries {
    ByStore,
    ByCaller,
}

/// The client's timeout cannot be turned off without losing the settings in the environment.
#[cfg(any(feature = "s3", feature = "gcs"))]
const NO_TIMEOUT: &str = "1day";

pub(crate) fn open(
    address: &Address,
    settings: &Settings,
    retries: Retries,
) -> Result<Arc<dyn ObjectStore>, Error> {
    let location = address.url_of(&address.path);
    let connect: fn(&str, &Settings, Retries) -> Opened = match address.service {
        Service::Local => |_, _, _| Ok(Arc::new(LocalFileSystem::new().with_fsync(true))),
        #[cfg(feature = "s3")]
        Service::S3 => s3,
        #[cfg(feature = "gcs")]
        Service::Gcs => gcs,
        #[cfg(feature = "hdfs")]
        Service::Hdfs => hdfs,
        #[allow(unreachable_patterns, reason = "reached only when a feature is off")]
        other => {
            let feature = format!("{other:?}").to_lowercase();
            return Err(invalid(
                &location,
                format!("this build lacks the cargo feature `{feature}`"),
            ));
        }
    };
    connect(&address.authority, settings, retries)
        .map_err(|source| Error::Open { location, source })
}

#[cfg(feature = "s3")]
fn s3(bucket: &str, settings: &Settings, retries: Retries) -> Opened {
    use object_store::aws::AmazonS3Builder as Builder;

    choose_tls_provider();
    let mut builder = if settings.is_some() { Builder::new() } else { Builder::from_env() };
    for (name, value) in settings.as_deref().unwrap_or_default() {
        builder = builder.with_config(name.to_ascii_lowercase().parse()?, value);
    }
    if retries == Retries::ByCaller {
        builder = builder.with_retry(one_attempt()).with_config("timeout".parse()?, NO_TIMEOUT);
    }
    Ok(Arc::new(builder.with_bucket_name(bucket).build()?))
}

#[cfg(feature = "gcs")]
fn gcs(bucket: &str, settings: &Settings, retries: Retries) -> Opened {
    use object_store::gcp::GoogleCloudStorageBuilder as Builder;

    choose_tls_provider();
    let mut builder = if settings.is_some() { Builder::new() } else { Builder::from_env() };
    for (name, value) in settings.as_deref().unwrap_or_default() {
        builder = builder.with_config(name.to_ascii_lowercase().parse()?, value);
    }
    if retries == Retries::ByCaller {
        builder = builder.with_retry(one_attempt()).with_config("timeout".parse()?, NO_TIMEOUT);
    }
    let builder = crate::google::with_default_credentials(builder, settings.is_none());
    Ok(Arc::new(builder.with_bucket_name(bucket).build()?))
}

#[cfg(feature = "hdfs")]
fn hdfs(name_node: &str, settings: &Settings, _: Retries) -> Opened {
    let builder = hdfs_native_object_store::HdfsObjectStoreBuilder::new()
        .with_url(format!("hdfs://{name_node}"))
        .with_config(settings.as_deref().unwrap_or_default().iter().cloned());
    Ok(Arc::new(builder.build()?))
}

#[cfg(any(feature = "s3", feature = "gcs"))]
fn one_attempt() -> object_store::RetryConfig {
    object_store::RetryConfig { max_retries: 0, ..Default::default() }
}

/// The HTTP client panics unless the process has a provider. One that is already there stays.
#[cfg(any(feature = "s3", feature = "gcs"))]
#[allow(deprecated, reason = "ring has no post-quantum key exchange, but builds without cmake")]
fn choose_tls_provider() {
    _ = rustls::crypto::ring::default_provider().install_default();
}
