//! Which ends of a call are survived, and where the next call starts.

use std::time::Duration;

use braidstream_bigtable::*;
use prost::Message;
use proto::read_change_stream_request::StartFrom;
use tokio::time::{sleep, timeout};
use tonic::Code;

use crate::messages::*;
use crate::server::Step::{End, Reset, Send};
use crate::server::*;

fn starts(server: &Server) -> Vec<String> {
    let start = |call: &Received| match call.request().start_from.unwrap() {
        StartFrom::StartTime(time) => format!("{} ns", time.nanos),
        StartFrom::ContinuationTokens(list) => list.tokens[0].token.clone(),
    };
    server.calls().iter().map(start).collect()
}

#[tokio::test]
async fn a_call_is_routed_and_carries_no_credentials_over_http() {
    let server = Server::scripted(vec![vec![Send(heartbeat("a"))]]).await;
    let client = Client::connect(server.options.clone().app_profile("a&b")).unwrap();
    next_token(&mut client.read(request())).await;
    let headers = &server.calls()[0].headers;
    assert_eq!(
        headers["x-goog-request-params"],
        "table_name=projects%2Fp%2Finstances%2Fi%2Ftables%2Forders&app_profile_id=a%26b"
    );
    assert!(!headers.contains_key("authorization"));
}

#[tokio::test]
async fn a_broken_call_resumes_after_the_last_whole_record() {
    let unfinished = more(DataChange { token: "early".into(), ..first([piece("a", 0, 2, false)]) });
    let server = Server::scripted(vec![
        vec![Reset],
        vec![Send(unfinished.clone()), End(Code::Unavailable, "")],
        vec![Send(heartbeat("a")), End(Code::Ok, "")],
        vec![Send(done(first([cell("v")]), "b")), Send(unfinished), End(Code::Ok, "")],
        vec![End(Code::DeadlineExceeded, "")],
        vec![End(Code::Aborted, "")],
        vec![Send(heartbeat("c")), End(Code::ResourceExhausted, "")],
        vec![End(Code::Internal, "Received RST_STREAM with code 2")],
        vec![Send(close(0, vec![], vec![]))],
        vec![Send(heartbeat("d"))],
    ])
    .await;
    let mut stream = server.client().read(request());
    for token in ["a", "b", "c", "d"] {
        assert_eq!(next_token(&mut stream).await, token);
    }
    let time = "5000 ns";
    assert_eq!(starts(&server), [time, time, time, "a", "b", "b", "b", "c", "c", "c"]);
}

#[tokio::test]
async fn a_burst_of_internal_errors_is_waited_out_in_a_status_or_a_close() {
    let mut script: Vec<_> = (0..5).map(|_| vec![End(Code::Internal, "no")]).collect();
    script.extend([13, 14].map(|code| vec![Send(close(code, vec![], vec![]))]));
    script.push(vec![Send(heartbeat("a"))]);
    let server = Server::scripted(script).await;
    assert_eq!(next_token(&mut server.client().read(request())).await, "a");
}

#[tokio::test]
async fn other_ends_are_fatal_and_name_the_table() {
    for (step, kind, calls) in [
        (End(Code::PermissionDenied, "no"), ErrorKind::PermissionDenied, 1),
        (End(Code::NotFound, "no"), ErrorKind::NoSuchTable, 1),
        (End(Code::FailedPrecondition, "no"), ErrorKind::NotEnabled, 1),
        (End(Code::InvalidArgument, "no"), ErrorKind::PositionRefused, 1),
        (End(Code::Unauthenticated, "no"), ErrorKind::Credentials, 5),
        (End(Code::DataLoss, "no"), ErrorKind::Other, 1),
        (Send(close(7, vec![], vec![])), ErrorKind::UnexpectedClose, 1),
        (Send(heartbeat("")), ErrorKind::Protocol, 1),
    ] {
        let server = Server::scripted(vec![vec![step]]).await;
        let mut stream = server.client().read(request());
        let error = stream.next().await.unwrap_err();
        assert!(error.to_string().contains("projects/p/instances/i/tables/orders"), "{error}");
        assert_eq!(stream.next().await, Err(error.clone()));
        assert_eq!((error.kind(), server.calls().len()), (kind, calls));
    }
}

#[tokio::test]
async fn silence_adds_up_across_cancelled_polls_and_gets_a_new_connection() {
    let server =
        Server::scripted(vec![vec![Send(heartbeat("a"))], vec![Send(heartbeat("b"))]]).await;
    let options = server.options.clone().min_silence(Duration::from_millis(400));
    let mut stream = Client::connect(options).unwrap().read(request());
    next_token(&mut stream).await;
    let impatiently =
        async { while timeout(Duration::from_millis(5), stream.next()).await.is_err() {} };
    timeout(Duration::from_secs(60), impatiently).await.unwrap();
    let calls = server.calls();
    assert_ne!(calls[0].connection, calls[1].connection);
}

#[tokio::test]
async fn time_away_from_the_stream_is_not_silence() {
    let server = Server::scripted(vec![vec![Send(heartbeat("a"))]]).await;
    let options = server.options.clone().min_silence(Duration::from_millis(400));
    let mut stream = Client::connect(options).unwrap().read(request());
    next_token(&mut stream).await;
    let calls = server.calls().len();
    for _ in 0..3 {
        assert!(futures::poll!(Box::pin(stream.next())).is_pending());
        sleep(Duration::from_millis(600)).await;
    }
    assert_eq!(server.calls().len(), calls);
}

/// Each heartbeat is a frame of its own, which is what `h2` resents most.
#[tokio::test]
async fn a_stalled_stream_of_small_frames_keeps_its_connection() {
    let beats = (0..20_000).map(|n| Send(heartbeat(&n.to_string()))).collect();
    let server = Server::scripted(vec![beats]).await;
    let options = server.options.clone().streams_per_connection(2).windows(256 << 10, 0);
    let client = Client::connect(options).unwrap();
    let (mut stalled, mut busy) = (client.read(request()), client.read(request()));
    next_token(&mut stalled).await;
    for (stream, from) in [(&mut busy, 0), (&mut stalled, 1)] {
        for n in from..20_000 {
            assert_eq!(next_token(stream).await, n.to_string());
        }
    }
    assert_eq!(Vec::from_iter(server.calls().iter().map(|call| call.connection)), [0, 0]);
}

#[tokio::test]
async fn partitions_that_do_not_tile_are_listed_again() {
    let listing = |ranges: &[(&'static str, &'static str)]| {
        let messages = ranges.iter().map(|&(start, end)| {
            let partition = Some(partition(start, end));
            let response = proto::GenerateInitialChangeStreamPartitionsResponse { partition };
            Send(response.encode_to_vec().into())
        });
        messages.chain([End(Code::Ok, "")]).collect()
    };
    let mut script = vec![vec![End(Code::Unavailable, "")], listing(&[("", "n"), ("m", "")])];
    script.extend((0..5).map(|_| listing(&[("", "m")])));
    script.push(listing(&[("m", ""), ("", "m")]));
    let server = Server::scripted(script).await;
    let partitions = server.client().initial_partitions("orders").await.unwrap();
    assert_eq!(format!("{partitions:?}"), "[[,m), [m,)]");
}

#[test]
fn bad_options_are_refused_without_a_connection() {
    let at = |url| Options::new("p", "i").endpoint(url);
    for options in [
        at("127.0.0.1:1"),
        at("ftp://127.0.0.1"),
        at("http://127.0.0.1:1/path"),
        at("http://127.0.0.1:99999"),
        at("http://me:secret@127.0.0.1:1"),
        Options::new("p/q", "i").endpoint("http://127.0.0.1:1"),
    ] {
        let error = Client::connect(options.clone()).expect_err(&format!("{options:?}"));
        assert_eq!(error.kind(), ErrorKind::InvalidOptions);
        assert!(!error.to_string().contains("secret"));
    }
}
