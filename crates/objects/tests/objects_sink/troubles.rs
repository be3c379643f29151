//! What is waited out, and what is refused.

use std::time::Duration;

use braidstream::Sink;
use braidstream_objects::{Format, Location, Objects};

use crate::bucket::{Answer, Bucket};
use crate::{at, batch, change, json, sink_in};

const SERVICES: [&str; 2] = ["s3", "gs"];

fn sink_with(bucket: &Bucket, service: &str, format: Format, allows_http: bool) -> Objects {
    let (endpoint, allows_http) = (bucket.endpoint(), allows_http.to_string());
    let mut settings = vec![("allow_http", &*allows_http)];
    settings.extend_from_slice(&match service {
        "s3" => vec![("endpoint", &*endpoint), ("access_key_id", "a"), ("secret_access_key", "b")],
        _ => vec![("base_url", &*endpoint), ("bearer_token", "hunter2")],
    });
    let location = Location::open_with(&format!("{service}://bucket/out"), &settings).unwrap();
    Objects::new(&location, format).unwrap()
}

fn sink(bucket: &Bucket, service: &str) -> Objects {
    sink_with(bucket, service, json(), true)
}

/// Fails if what should be refused is tried for ever.
async fn refusal(sink: &mut Objects) -> String {
    let write = sink.write(batch(1, [change("a", 0.0)]));
    let outcome = tokio::time::timeout(Duration::from_secs(60), write).await;
    outcome.expect("it keeps trying").unwrap_err().to_string()
}

#[tokio::test]
async fn every_attempt_puts_the_same_bytes_under_the_same_name() {
    for service in SERVICES {
        let mut answers = [
            Answer::Doubt,
            Answer::Error(429, "SlowDown"),
            Answer::Error(400, "RequestTimeout"),
            Answer::Silence,
        ]
        .into_iter();
        let bucket = Bucket::start(move |request| {
            request.is_upload().then(|| answers.next()).flatten().unwrap_or(Answer::Usual)
        });
        // Each encoding of an Avro file draws other bytes to part its blocks.
        let sink = sink_with(&bucket, service, Format::template_avro(), true);
        let mut sink = sink.timeout(Duration::from_secs(1));
        sink.write(batch(1, [change("a", 0.0)])).await.unwrap();

        let state = bucket.state();
        let uploads = state.uploads();
        assert!(uploads.len() >= 5);
        assert!(uploads.iter().all(|it| it.name == uploads[0].name && it.body == uploads[0].body));
        assert!(uploads.iter().all(|it| !it.authorization.is_empty()));
        assert_eq!(state.files[&uploads[0].name], uploads[0].body);
    }
}

#[tokio::test]
async fn a_conflict_is_not_taken_for_a_marker() {
    for service in SERVICES {
        let mut answers =
            [Answer::Error(409, "ConditionalRequestConflict"), Answer::Doubt].into_iter();
        let bucket = Bucket::start(move |request| {
            let is_marker = request.name.ends_with("_SUCCESS");
            is_marker.then(|| answers.next()).flatten().unwrap_or(Answer::Usual)
        });
        let mut sink = sink(&bucket, service);
        for hours in [0.5, 1.5] {
            sink.watermark(at(hours)).await.unwrap();
        }
        assert!(bucket.state().files.contains_key("out/dt=2026-03-01/hr=00/_SUCCESS"));
    }
}

#[tokio::test]
async fn a_watermark_within_the_hour_costs_no_request() {
    let bucket = Bucket::start(|_| Answer::Usual);
    let mut sink = sink(&bucket, "s3");
    sink.watermark(at(0.1)).await.unwrap();
    bucket.state().requests.clear();
    sink.clone().watermark(at(0.9)).await.unwrap();
    assert!(bucket.state().requests.is_empty());
}

#[tokio::test]
async fn a_refusal_names_the_file_and_the_permission_and_no_secret() {
    for (service, of_puts, status, code, words) in [
        ("s3", true, 403, "AccessDenied", "s3:PutObject"),
        ("s3", false, 403, "AccessDenied", "s3:GetObject and s3:ListBucket"),
        ("gs", true, 403, "AccessDenied", "storage.objects.create"),
        ("gs", false, 403, "AccessDenied", "storage.objects.get"),
        ("gs", false, 404, "NoSuchBucket", "NoSuchBucket"),
        ("s3", true, 400, "ExpiredToken", "ExpiredToken"),
        ("s3", false, 301, "PermanentRedirect", "AWS_REGION"),
    ] {
        let bucket = Bucket::start(move |request| match request.is_put == of_puts {
            true => Answer::Error(status, code),
            false => Answer::Usual,
        });
        let error = refusal(&mut sink(&bucket, service)).await;
        let names_it = error.contains(&format!("{service}://bucket/out/")) && error.contains(words);
        assert!(names_it && !error.contains("hunter2"), "{error}");
    }
}

#[tokio::test]
async fn an_endpoint_without_tls_is_refused_unless_it_is_allowed() {
    let bucket = Bucket::start(|_| Answer::Usual);
    let error = refusal(&mut sink_with(&bucket, "s3", json(), false)).await;
    assert!(error.contains("AWS_ALLOW_HTTP"), "{error}");
}

#[tokio::test]
async fn a_file_in_the_place_of_the_folder_is_refused() {
    let file = tempfile::NamedTempFile::new().unwrap();
    let mut sink = sink_in(&file.path().join("out"), json());
    for error in [sink.probe().await.unwrap_err().to_string(), refusal(&mut sink).await] {
        let names_it = error.contains(file.path().to_str().unwrap());
        assert!(names_it && error.contains("Not a directory"), "{error}");
    }
}
