//! The compacted topic of receipts. A record's key is `TRANSACTIONAL_ID/SLOT`, and its value the
//! receipt.

use std::collections::BTreeMap;
use std::time::{Duration, Instant};

use braidstream_kafka::rdkafka::admin::{
    AdminClient, AdminOptions, NewTopic, ResourceSpecifier, TopicReplication,
};
use braidstream_kafka::rdkafka::consumer::{BaseConsumer, Consumer};
use braidstream_kafka::rdkafka::error::{KafkaError, KafkaResult, RDKafkaErrorCode as Code};
use braidstream_kafka::rdkafka::{ClientConfig, Message, Offset, TopicPartitionList};
use braidstream_kafka::{Topic, oauth};
use braidstream_sink::transactional::Receipt;

pub(super) const REQUEST: Duration = Duration::from_secs(10);
/// Another writer's open transaction can hold a read up until it times out.
const LONGEST_READ: Duration = Duration::from_secs(90);
const POLL: Duration = Duration::from_millis(50);

/// A fence reads the whole topic, and only closed segments are compacted.
const TOPIC_SETTINGS: [(&str, &str); 4] = [
    ("cleanup.policy", "compact"),
    ("segment.bytes", "16777216"),
    ("segment.ms", "3600000"),
    ("min.cleanable.dirty.ratio", "0.1"),
];

const READER_SETTINGS: [(&str, &str); 6] = [
    ("isolation.level", "read_committed"),
    ("auto.offset.reset", "earliest"),
    // The client wants a group, though it never joins one or commits to it.
    ("group.id", "braidstream"),
    ("enable.auto.commit", "false"),
    ("fetch.wait.max.ms", "10"),
    ("fetch.queue.backoff.ms", "10"),
];

/// A key that no other record has.
pub(super) fn marker() -> String {
    format!("marker/{:016x}", fastrand::u64(..))
}

pub(super) fn key(worker: &str, slot: u32) -> String {
    format!("{worker}/{slot}")
}

/// Creates the topic unless it exists. Gives its `cleanup.policy`, if this user may see that.
pub(super) async fn prepare(config: &ClientConfig, topic: &Topic) -> KafkaResult<Option<String>> {
    let admin: AdminClient<_> = config.create()?;
    let options =
        AdminOptions::new().request_timeout(Some(REQUEST)).operation_timeout(Some(REQUEST));
    let new = NewTopic::new(topic.name(), 1, TopicReplication::Fixed(-1));
    let new = TOPIC_SETTINGS.into_iter().fold(new, |new, (key, value)| new.set(key, value));
    let policy = async {
        match admin.create_topics([&new], &options).await?.pop() {
            // Whoever may not create it may still use it.
            Some(Err((_, Code::TopicAlreadyExists | Code::TopicAuthorizationFailed))) => {}
            Some(Err((_, code))) => return Err(KafkaError::AdminOp(code)),
            _ => return Ok(None),
        }
        let resource = ResourceSpecifier::Topic(topic.name());
        let described = admin.describe_configs([&resource], &options).await?.pop();
        Ok(described.and_then(|it| it.ok()?.get("cleanup.policy")?.value.clone()))
    };
    let policy = policy.await;
    // Closing a client waits for its threads.
    tokio::task::spawn_blocking(move || drop(admin));
    policy
}

/// The receipts of a worker whose transactions had all ended when `marker` was written. It blocks.
///
/// No end that a broker reports will do instead: it may lie before another writer's open transaction,
/// or be a lagging replica's.
pub(super) fn read(
    config: &ClientConfig,
    topic: &Topic,
    worker: &str,
    marker: &str,
) -> KafkaResult<Vec<Receipt>> {
    let mut config = config.clone();
    for (key, value) in READER_SETTINGS {
        config.set(key, value);
    }
    let reader: BaseConsumer<_> = config.create_with_context(oauth::Context)?;
    let mut start = TopicPartitionList::new();
    start.add_partition_offset(topic.name(), 0, Offset::Beginning)?;
    reader.assign(&start)?;
    let (began, prefix, mut latest) = (Instant::now(), format!("{worker}/"), BTreeMap::new());
    loop {
        let record = match reader.poll(POLL) {
            _ if began.elapsed() > LONGEST_READ => {
                return Err(KafkaError::MessageConsumption(Code::OperationTimedOut));
            }
            None | Some(Err(KafkaError::MessageConsumption(Code::GroupAuthorizationFailed))) => {
                continue;
            }
            Some(record) => record?,
        };
        let key = str::from_utf8(record.key().unwrap_or_default()).unwrap_or_default();
        if key == marker {
            break;
        } else if let Some(Ok(slot)) = key.strip_prefix(&prefix).map(str::parse::<u32>) {
            latest.insert(slot, record.payload().map(<[u8]>::to_vec));
        }
    }
    Ok(latest
        .into_iter()
        .filter_map(|(slot, bytes)| Some(Receipt { slot, bytes: bytes? }))
        .collect())
}
