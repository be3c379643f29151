//! Cloud Storage on the process's one Google login. The object store's own knows only some kinds.

use std::sync::Arc;

use braidstream_credentials::Credentials;
use object_store::CredentialProvider;
use object_store::gcp::{
    GcpCredential, GoogleCloudStorageBuilder as Builder, GoogleConfigKey as Key,
};

/// Leaves a builder alone that has been given a login for Cloud Storage in particular.
pub(crate) fn with_default_credentials(builder: Builder, is_from_environment: bool) -> Builder {
    let has = |key| builder.get_config_value(&key).is_some();
    if [Key::ServiceAccount, Key::ServiceAccountKey, Key::BearerToken].into_iter().any(has)
        || !is_from_environment && has(Key::ApplicationCredentials)
    {
        return builder;
    }
    builder.with_credentials(Arc::new(Provider(Credentials::google())))
}

#[derive(Debug)]
struct Provider(Credentials);

#[async_trait::async_trait]
impl CredentialProvider for Provider {
    type Credential = GcpCredential;

    async fn get_credential(&self) -> object_store::Result<Arc<GcpCredential>> {
        match self.0.token().await {
            Ok(token) => Ok(Arc::new(GcpCredential { bearer: token.secret().to_owned() })),
            Err(error) if error.is_transient() => {
                Err(object_store::Error::Generic { store: "GCS", source: error.into() })
            }
            Err(error) => Err(object_store::Error::Unauthenticated {
                path: "Cloud Storage".to_owned(),
                source: error.into(),
            }),
        }
    }
}
