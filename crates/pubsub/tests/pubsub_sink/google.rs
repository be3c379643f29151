//! A topic on Google's emulator, with an ordered subscription.

use tonic::transport::{Channel, Endpoint};

use crate::strict::proto;
use crate::strict::proto::publisher_client::PublisherClient;
use crate::strict::proto::schema_service_client::SchemaServiceClient;
use crate::strict::proto::subscriber_client::SubscriberClient;

pub(crate) fn address() -> String {
    std::env::var("BRAIDSTREAM_TEST_PUBSUB").expect("BRAIDSTREAM_TEST_PUBSUB")
}

pub(crate) struct Subscription {
    pub(crate) channel: Channel,
    name: String,
}

impl Subscription {
    /// Creates the topic `id` in the project `p`, with this Avro schema if any.
    pub(crate) async fn create(id: &str, schema: Option<(String, proto::Encoding)>) -> Self {
        let channel = Endpoint::new(format!("http://{}", address())).unwrap().connect_lazy();
        let mut topic =
            proto::Topic { name: format!("projects/p/topics/{id}"), ..Default::default() };
        if let Some((definition, encoding)) = schema {
            let r#type = proto::schema::Type::Avro.into();
            let schema = Some(proto::Schema { r#type, definition, ..Default::default() });
            let request = proto::CreateSchemaRequest {
                parent: "projects/p".into(),
                schema,
                schema_id: id.into(),
            };
            let created = SchemaServiceClient::new(channel.clone()).create_schema(request).await;
            let settings = topic.schema_settings.get_or_insert_default();
            (settings.schema, settings.encoding) =
                (created.unwrap().into_inner().name, encoding.into());
        }
        let name = format!("projects/p/subscriptions/{id}");
        let subscription = proto::Subscription {
            name: name.clone(),
            topic: topic.name.clone(),
            enable_message_ordering: true,
            ack_deadline_seconds: 600,
            ..Default::default()
        };
        PublisherClient::new(channel.clone()).create_topic(topic).await.unwrap();
        SubscriberClient::new(channel.clone()).create_subscription(subscription).await.unwrap();
        Self { channel, name }
    }

    /// Some of the next messages, which are acknowledged. It fails if none come.
    pub(crate) async fn pull(&self) -> Vec<proto::PubsubMessage> {
        let (mut client, subscription) = (SubscriberClient::new(self.channel.clone()), &self.name);
        let request = proto::PullRequest {
            subscription: subscription.clone(),
            max_messages: 1_000,
            ..Default::default()
        };
        let received = client.pull(request).await.unwrap().into_inner().received_messages;
        assert!(!received.is_empty(), "{subscription} gave nothing");
        let (ack_ids, messages) =
            received.into_iter().map(|it| (it.ack_id, it.message.unwrap())).unzip();
        let request = proto::AcknowledgeRequest { subscription: subscription.clone(), ack_ids };
        client.acknowledge(request).await.unwrap();
        messages
    }

    pub(crate) async fn take(&self, count: usize) -> Vec<proto::PubsubMessage> {
        let mut messages = Vec::new();
        while messages.len() < count {
            messages.extend(self.pull().await);
        }
        messages
    }
}
