//! Whether a topic would take the messages, found out without publishing one.

use braidstream_bigtable::routed;
use braidstream_sink::Probe;
use googleapis_tonic_google_iam_v1::google::iam::v1::TestIamPermissionsRequest;
use googleapis_tonic_google_iam_v1::google::iam::v1::iam_policy_client::IamPolicyClient;
use googleapis_tonic_google_pubsub_v1::google::pubsub::v1 as proto;
use proto::publisher_client::PublisherClient;
use proto::schema_service_client::SchemaServiceClient;
use proto::validate_message_request::SchemaSpec;
use tonic::Code;

use crate::Error;
use crate::client::{Client, GRANT, MAY_NOT_PUBLISH, OTHER_FORMAT, words};
use crate::format::Format;

pub(crate) async fn probe(client: &Client, format: &mut Format) -> Result<Probe, Error> {
    check_permission(client).await?;
    let (name, shown) = (client.topic.resource(), client.topic.shown());
    let request = routed(proto::GetTopicRequest { topic: name.clone() }, &[("topic", &name)]);
    let mut topics = PublisherClient::new(client.channel.clone());
    match client.in_time(topics.get_topic(request)).await.map(|topic| topic.schema_settings) {
        Ok(Some(schema)) if !schema.schema.is_empty() => try_schema(client, format, schema).await,
        Ok(_) => Ok(Probe::Ready(format!("{shown} takes messages, and has no schema"))),
        // A publisher's role does not include it.
        Err(status) if status.code() == Code::PermissionDenied => Ok(Probe::Ready(format!(
            "{shown} takes messages; to look for a schema needs the permission pubsub.topics.get"
        ))),
        Err(status) => Err(client.refusal(&status)),
    }
}

async fn check_permission(client: &Client) -> Result<(), Error> {
    let resource = client.topic.resource();
    let permissions = vec!["pubsub.topics.publish".to_owned()];
    let request = TestIamPermissionsRequest { resource: resource.clone(), permissions };
    let mut policies = IamPolicyClient::new(client.channel.clone());
    let call = policies.test_iam_permissions(routed(request, &[("resource", &resource)]));
    match client.in_time(call).await {
        Ok(held) if held.permissions.is_empty() => {
            Err(client.topic.refuses(format!("{MAY_NOT_PUBLISH}, or does not exist; {GRANT}")))
        }
        // Google's emulator has no permissions.
        Err(status) if status.code() != Code::Unimplemented => Err(client.refusal(&status)),
        _ => Ok(()),
    }
}

async fn try_schema(
    client: &Client,
    format: &mut Format,
    settings: proto::SchemaSettings,
) -> Result<Probe, Error> {
    let is_binary = settings.encoding() == proto::Encoding::Binary;
    let (encoding, word) = match is_binary {
        true => (proto::Encoding::Binary, "binary"),
        false => (proto::Encoding::Json, "JSON"),
    };
    let has = format!("has the schema {} in the {word} encoding", settings.schema);
    let misfit = |why: &str| {
        client
            .topic
            .refuses(format!("{has}, which the messages do not fit ({why}); {OTHER_FORMAT}"))
    };
    if is_binary != format.is_binary() {
        return Err(misfit("they are in another encoding"));
    }

    let shown = client.topic.shown();
    let untried = |why| Probe::Doubtful(format!("{shown} {has}, which was not tried: {why}"));
    let Some(message) = format.sample() else {
        return Ok(untried("that needs a real row".to_owned()));
    };
    let parent = client.topic.parent();
    let request = proto::ValidateMessageRequest {
        parent: parent.clone(),
        message,
        encoding: encoding.into(),
        schema_spec: Some(SchemaSpec::Name(settings.schema)),
    };
    let mut schemas = SchemaServiceClient::new(client.channel.clone());
    match client.in_time(schemas.validate_message(routed(request, &[("parent", &parent)]))).await {
        Ok(_) => Ok(Probe::Ready(format!("{shown} {has}, which a sample message fits"))),
        Err(status) if status.code() == Code::InvalidArgument => Err(misfit(&words(&status))),
        Err(status) if status.code() == Code::PermissionDenied => {
            Ok(untried("that needs the permission pubsub.schemas.validate".to_owned()))
        }
        Err(status) => Ok(untried(words(&status))),
    }
}
