//! What both sinks say of a topic, and of its refusals.

use std::collections::BTreeSet;

use braidstream_kafka::Topic;
use braidstream_kafka::rdkafka::error::RDKafkaErrorCode as Code;

pub(super) const SIZE_LIMITS: &str =
    "the topic's max.message.bytes or the client's message.max.bytes";

/// The topic, whatever the order of its brokers.
pub(super) fn place(topic: &Topic) -> String {
    let brokers = topic.brokers().to_lowercase();
    let brokers = Vec::from_iter(BTreeSet::from_iter(brokers.split(','))).join(",");
    format!("kafka://{brokers}/{}", topic.name())
}

/// What an operator must do about a failed delivery; `None` if it is worth sending again.
pub(super) fn remedy(code: Code) -> Option<&'static str> {
    match code {
        Code::UnknownTopic | Code::UnknownTopicOrPartition | Code::InvalidTopic => {
            Some("create the topic")
        }
        Code::TopicAuthorizationFailed | Code::ClusterAuthorizationFailed => {
            Some("allow this user to write to the topic")
        }
        Code::InvalidRecord
        | Code::InvalidTimestamp
        | Code::PolicyViolation
        | Code::UnsupportedCompressionType
        | Code::UnsupportedForMessageFormat => Some("the broker's log says which rule it breaks"),
        // Nothing else of ours is in the queue when a flight's first record does not fit.
        Code::QueueFull => Some("raise queue.buffering.max.kbytes"),
        _ => None,
    }
}
