//! Failures, refusals, and what a look at the topic finds.

use std::time::Duration;

use braidstream_pubsub::PubSub;
use braidstream_sink::{JsonEncoder, Probe, Sink};
use tonic::{Code, Status};

use crate::batches::{assert_counted, counting, sink, topic};
use crate::strict::{Fate, Strict, proto};

/// The second request meets `fate`, and all others are taken.
fn once(fate: Fate) -> Strict {
    let mut fates = [Fate::Taken, fate].into_iter();
    Strict::with(move |_| fates.next().unwrap_or(Fate::Taken))
}

async fn refusal(server: &Strict) -> String {
    sink(server).write(counting(1, 1)).await.unwrap_err().to_string()
}

#[tokio::test]
async fn a_passing_failure_is_tried_again_before_any_later_request_of_its_key() {
    use Code::*;
    let codes = [Aborted, Cancelled, DeadlineExceeded, Internal, ResourceExhausted, Unavailable];
    let codes = codes.into_iter().chain([Unknown, Unauthenticated]);
    let fates = codes.map(|code| (Fate::Refused(Status::new(code, "later")), 0));
    for (fate, repeats) in
        fates.chain([(Fate::AnsweredWithoutIds, 0), (Fate::TakenButUnanswered, 1_000)])
    {
        let server = once(fate);
        sink(&server).write(counting(1, 2_001)).await.unwrap();
        assert_eq!(assert_counted(&server, 1, 2_001), repeats);
        assert_eq!(server.state().headers.len(), 4);
    }
}

#[tokio::test]
async fn a_failure_of_one_ordering_key_repeats_nothing_of_the_others() {
    let server = once(Fate::Refused(Status::resource_exhausted("quota")));
    sink(&server).write(counting(40, 3)).await.unwrap();
    assert_eq!(assert_counted(&server, 40, 3), 0);
}

#[tokio::test]
async fn a_silent_server_is_called_again_on_a_new_connection() {
    let server = once(Fate::Ignored);
    sink(&server).timeout(Duration::from_secs(2)).write(counting(1, 2_001)).await.unwrap();
    assert_counted(&server, 1, 2_001);
    assert!(server.state().connections > 1);
}

#[tokio::test]
async fn a_silent_connection_is_given_up_after_one_timeout_however_many_keys_wait() {
    let mut fates = std::iter::repeat_with(|| Fate::Ignored).take(200);
    let server = Strict::with(move |_| fates.next().unwrap_or(Fate::Taken));
    let sink = sink(&server).ordering_keys(300.try_into().unwrap());
    sink.timeout(Duration::from_secs(3)).write(counting(1_000, 1)).await.unwrap();
    assert_counted(&server, 1_000, 1);
    // A connection carries a hundred calls at once, so two of them met only silence.
    assert!(server.state().connections > 2);
}

#[tokio::test]
async fn a_login_that_has_worked_in_one_lane_is_waited_for_in_the_others() {
    let server = Strict::start();
    let topic = topic(&server.address(), "orders");
    let lane = |topic| PubSub::lines(topic, JsonEncoder::default()).unwrap();
    let [mut first, mut second] = [topic.clone(), topic].map(lane);
    first.write(counting(1, 1)).await.unwrap();

    let mut fates = std::iter::repeat_with(|| Fate::Refused(Status::unauthenticated("no"))).take(6);
    server.follow(move |_| fates.next().unwrap_or(Fate::Taken));
    second.write(counting(1, 1)).await.unwrap();
    assert_eq!(server.messages().len(), 2);
}

#[tokio::test]
async fn ordering_keys_do_not_wait_for_each_other() {
    let server = Strict::with(|_| Fate::Ignored);
    let mut sink = sink(&server).ordering_keys(8.try_into().unwrap());
    let all_open = async {
        while server.state().open.len() < 8 {
            tokio::time::sleep(Duration::from_millis(10)).await;
        }
    };
    tokio::select! {
        outcome = sink.write(counting(100, 1)) => panic!("it ended with {outcome:?}"),
        opened = tokio::time::timeout(Duration::from_secs(30), all_open) => opened.unwrap(),
    }
}

#[tokio::test]
async fn a_refusal_names_the_topic_and_the_way_out() {
    let schema = "Invalid data in message: Message failed schema validation.";
    for (code, message, words, calls) in [
        (Code::PermissionDenied, "no", "pubsub.topics.publish", 1),
        (Code::NotFound, "no", "does not exist", 1),
        (Code::InvalidArgument, schema, "has a schema that a message does not fit", 1),
        (Code::InvalidArgument, "no", "refuses the call", 1),
        (Code::FailedPrecondition, "the key is disabled", "the topic's settings", 1),
        (Code::Unauthenticated, "no", "GOOGLE_APPLICATION_CREDENTIALS", 5),
    ] {
        let server = Strict::with(move |_| Fate::Refused(Status::new(code, message)));
        let error = refusal(&server).await;
        let parts = ["projects/p/topics/orders", message, words];
        assert!(parts.iter().all(|part| error.contains(part)), "{error}");
        assert_eq!(server.state().headers.len(), calls, "{error}");
    }
}

#[tokio::test]
async fn a_look_publishes_nothing_and_says_what_it_may_not_see() {
    use proto::Encoding::{Binary, Json};
    for (withheld, encoding, verdict, words) in [
        ("", None, "ready", "has no schema"),
        ("pubsub.topics.publish", None, "failed", "roles/pubsub.publisher"),
        ("pubsub.topics.get", Some(Binary), "ready", "pubsub.topics.get"),
        ("", Some(Json), "ready", "a sample message fits"),
        ("", Some(Binary), "failed", "schemas/s in the binary encoding"),
        ("pubsub.schemas.validate", Some(Json), "doubtful", "pubsub.schemas.validate"),
    ] {
        let server = Strict::start();
        server.state().withheld = vec![withheld];
        server.state().schema = encoding.map(|encoding| proto::SchemaSettings {
            schema: "projects/p/schemas/s".into(),
            encoding: encoding.into(),
            ..Default::default()
        });
        let found = match sink(&server).probe().await {
            Ok(Probe::Ready(found)) => format!("ready: {found}"),
            Ok(other) => format!("doubtful: {other:?}"),
            Err(error) => format!("failed: {error}"),
        };
        assert!(found.starts_with(verdict) && found.contains(words), "{found}");
        assert!(server.state().headers.is_empty());
    }
}

#[tokio::test]
async fn a_look_at_a_server_that_is_down_says_so() {
    let mut server = Strict::start();
    server.crash();
    let error = sink(&server).probe().await.unwrap_err().to_string();
    assert!(error.contains("gives no answer") && error.contains(&server.address()), "{error}");
}
