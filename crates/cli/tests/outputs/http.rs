//! `--to http://...` and `https://...`, against servers on this machine.

use std::collections::{BTreeMap, BTreeSet};
use std::net::{TcpListener, TcpStream};
use std::process::Command;
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use flate2::read::GzDecoder;
use ring::hmac;
use serde_json::Value;
use tiny_http::{Header, Response, Server};

use crate::scene::{Scene, Worker, eventually, json_lines, keys, variable};

#[derive(Clone)]
struct Post {
    at: Instant,
    /// The request line and the headers, in lower case but for the values.
    head: String,
    body: String,
    status: u16,
}

impl Post {
    fn header(&self, name: &str) -> &str {
        let value = self.head.lines().find_map(|line| line.strip_prefix(name)?.strip_prefix(": "));
        value.unwrap_or_else(|| panic!("no {name} in {}", self.head))
    }
}

struct Receiver {
    server: Arc<Server>,
    posts: Arc<Mutex<Vec<Post>>>,
}

impl Receiver {
    /// `status` gets the request's number and its body.
    fn start(status: impl Fn(usize, &str) -> u16 + Send + 'static) -> Self {
        let server = Arc::new(Server::http("127.0.0.1:0").unwrap());
        let posts = Arc::<Mutex<Vec<Post>>>::default();
        let receiver = Self { server: server.clone(), posts: posts.clone() };
        std::thread::spawn(move || {
            for (number, mut request) in server.incoming_requests().enumerate() {
                let mut head = format!("{} {}\n", request.method(), request.url());
                for Header { field, value } in request.headers() {
                    head += &format!("{}: {value}\n", field.to_string().to_lowercase());
                }
                let body = match head.contains("content-encoding: gzip") {
                    true => std::io::read_to_string(GzDecoder::new(request.as_reader())),
                    false => std::io::read_to_string(request.as_reader()),
                };
                // A kill may have cut it short.
                let is_whole = |body: &String| Some(body.len()) >= request.body_length();
                let Some(body) = body.ok().filter(is_whole) else { continue };
                let status = status(number, &body);
                posts.lock().unwrap().push(Post { at: Instant::now(), head, body, status });
                let extra = match status {
                    429 => "Retry-After: 1",
                    504 => "Retry-After: 8",
                    _ => "Location: /hunter2",
                };
                let response = Response::from_string(request.url()).with_status_code(status);
                // The worker may have been killed.
                let _ = request.respond(response.with_header(extra.parse::<Header>().unwrap()));
            }
        });
        receiver
    }

    fn address(&self) -> String {
        self.server.server_addr().to_string()
    }

    fn posts(&self) -> Vec<Post> {
        self.posts.lock().unwrap().clone()
    }

    fn accepted(&self) -> Vec<Value> {
        let accepted = self.posts().into_iter().filter(|post| post.status / 100 == 2);
        accepted.flat_map(|post| json_lines(&post.body)).collect()
    }
}

impl Drop for Receiver {
    fn drop(&mut self) {
        self.server.unblock();
    }
}

fn free_port() -> u16 {
    TcpListener::bind("127.0.0.1:0").unwrap().local_addr().unwrap().port()
}

#[test]
fn a_post_is_repeated_until_it_is_accepted_and_secrets_stay_in_the_request() {
    let scene = Scene::new();
    scene.set("a", "1");
    let receiver = Receiver::start(|number, _| *[503, 429].get(number).unwrap_or(&202));
    let to = format!("--to http://me:hunter2@{}/hunter2?token=hunter2", receiver.address());
    let log = scene.succeeds(&format!("{to} --http-header X-Key:hunter2 --log-level debug")).log();

    let posts = receiver.posts();
    assert_eq!((posts.len(), keys(&receiver.accepted())), (3, vec!["a"]));
    assert!(posts[2].at - posts[1].at >= Duration::from_secs(1), "Retry-After was not heeded");
    for line in [
        "POST /hunter2?token=hunter2\n",
        "authorization: Basic bWU6aHVudGVyMg==\n",
        "content-type: application/x-ndjson\n",
        "x-key: hunter2\n",
    ] {
        assert!(posts[2].head.contains(line), "{}", posts[2].head);
    }
    assert!(log.contains("503 Service Unavailable") && !log.contains("hunter2"), "{log}");
    // The refusal quotes the stored destination.
    assert!(!scene.fails("", &receiver.address()).contains("hunter2"));
    scene.succeeds(&to.replace("token=hunter2", "token=rotated"));
    scene.fails(&to.replace("/hunter2", "/elsewhere"), &receiver.address());
}

#[test]
fn each_secret_signs_the_text_of_a_compressed_body_and_only_a_retry_keeps_its_id() {
    let scene = Scene::new();
    ["a", "b"].into_iter().for_each(|key| scene.set(key, "x".repeat(600_000)));
    let receiver = Receiver::start(|number, _| if number == 0 { 503 } else { 200 });
    let secrets = [[1; 24], [2; 24]];
    let [old, new] = secrets.map(|secret| format!("whsec_{}", STANDARD.encode(secret)));
    let flags = format!("--to http://{} --http-gzip --http-secret {old},{new}", receiver.address());
    assert!(!scene.succeeds(&format!("{flags} --log-level debug")).log().contains(&old[6..]));

    let posts = receiver.posts();
    let [first, retry, next] = [0, 1, 2].map(|number| posts[number].header("webhook-id"));
    assert!(first == retry && retry != next, "{first} {retry} {next}");
    assert_eq!(keys(&receiver.accepted()), ["a", "b"]);
    for post in &posts {
        let (id, time) = (post.header("webhook-id"), post.header("webhook-timestamp"));
        assert!(jiff::Timestamp::now().as_second().abs_diff(time.parse().unwrap()) < 300);
        let signatures = secrets.map(|secret| {
            let (key, text) = (hmac::Key::new(hmac::HMAC_SHA256, &secret), &post.body);
            format!(
                "v1,{}",
                STANDARD.encode(hmac::sign(&key, format!("{id}.{time}.{text}").as_bytes()))
            )
        });
        assert_eq!(post.header("webhook-signature"), signatures.join(" "));
        assert!(post.header("content-length").parse::<usize>().unwrap() < 60_000);
    }
    scene.fails(&format!("--to http://{} --http-secret hunter2", receiver.address()), "whsec_");
}

#[test]
fn many_requests_in_flight_lose_nothing_and_keep_each_row_in_order_through_moves_and_kills() {
    const ROWS: usize = 26;
    let scene = Scene::new();
    let receiver = Receiver::start(|number, _| if number % 7 == 3 { 503 } else { 200 });
    let flags = format!("--to http://{} --in-flight 8 --lease 1s", receiver.address());
    let start = || Worker::start(&mut scene.command(&format!("--store sqlite:store.db {flags}")));
    let (mut worker, mut written) = (start(), 0);
    for round in 0..12 {
        let seen = receiver.posts().len();
        scene.table.set_boundaries([&["m"][..], &["f", "t"], &[]][round % 3].iter().copied());
        for _ in 0..4 * ROWS {
            scene.set(vec![b'a' + (written % ROWS) as u8], written.to_string());
            written += 1;
        }
        eventually("a request", || (receiver.posts().len() > seen).then_some(()));
        if round % 4 == 3 {
            drop(worker);
            worker = start();
        }
    }
    drop(worker);
    scene.succeeds(&flags);

    let (mut arrived, mut latest) = (BTreeSet::new(), BTreeMap::new());
    for line in receiver.accepted() {
        let number: usize = line["mutations"][0]["value"].as_str().unwrap().parse().unwrap();
        if arrived.insert(number) {
            assert!(latest.insert(number % ROWS, number) < Some(number), "{number} came late");
        }
    }
    assert_eq!(arrived, BTreeSet::from_iter(0..written));
    let lanes = |post: &Post| {
        let lines = json_lines(&post.body);
        let lane = |key: &str| braidstream::sinks::kit::lane_of(key.as_bytes(), 8);
        BTreeSet::from_iter(keys(&lines).into_iter().map(lane))
    };
    assert_eq!(BTreeSet::from_iter(receiver.posts().iter().map(lanes)).len(), 8);
    scene.fails("--in-flight 2", "--in-flight must be 1 here: standard output");
}

#[test]
fn a_refusal_or_a_redirect_stops_the_worker_and_acknowledges_nothing() {
    let scene = Scene::new();
    scene.set("a", "1");
    let receiver = Receiver::start(|number, _| [302, 401, 400, 200][number]);
    let to = format!("--to http://{}/hunter2", receiver.address());
    for reason in ["302 Found; redirects are not followed", "401 Unauthorized", "400 Bad Request"] {
        assert!(!scene.fails(&to, reason).contains("hunter2"));
    }
    scene.succeeds(&to);
    assert_eq!((receiver.posts().len(), keys(&receiver.accepted())), (4, vec!["a"]));
}

/// A receiver that objects to any request that holds a `bad` value, and its flags.
fn picky_receiver() -> (Receiver, String) {
    let receiver = Receiver::start(|_, body| if body.contains("\"bad\"") { 422 } else { 200 });
    let to = format!("--to http://{} --dead-letter dead.jsonl", receiver.address());
    (receiver, to)
}

#[test]
fn a_line_that_the_server_objects_to_is_singled_out_if_its_status_is_named() {
    let (scene, (receiver, to)) = (Scene::new(), picky_receiver());
    let is_bad = |number: &usize| [0, 7, 8, 199].contains(number);
    let (bad, good): (Vec<_>, Vec<_>) = (0..200).partition(is_bad);
    (0..200).for_each(|it| scene.set(it.to_string(), if is_bad(&it) { "bad" } else { "good" }));
    scene.fails(&to, "--dead-letter-on");
    scene.fails(&format!("{to} --dead-letter-on 400"), "answered 422");
    scene.fails(&format!("{to} --dead-letter-on 401"), "cannot set a line aside");
    assert!(scene.read("dead.jsonl").is_empty());

    scene.succeeds(&format!("{to} --dead-letter-on 400,422"));
    let numbers =
        |lines: &[Value]| Vec::from_iter(keys(lines).iter().map(|it| it.parse::<usize>().unwrap()));
    assert_eq!((numbers(&scene.read("dead.jsonl")), numbers(&receiver.accepted())), (bad, good));
    assert!(receiver.posts().len() < 100);
}

#[test]
fn a_server_that_objects_to_everything_stops_the_worker_and_nothing_is_lost() {
    let (scene, (_receiver, to)) = (Scene::new(), picky_receiver());
    (0..200).for_each(|number| scene.set(number.to_string(), "bad"));
    scene.fails(&format!("{to} --dead-letter-on 422"), "21 of the last 100 lines");
    assert!(scene.read("dead.jsonl").len() <= 20);
    scene.succeeds(&format!("{to} --dead-letter-on 422 --dead-letter-limit 100"));
    assert_eq!(std::collections::BTreeSet::from_iter(keys(&scene.read("dead.jsonl"))).len(), 200);
}

#[test]
fn a_stop_during_an_outage_loses_nothing() {
    let scene = Scene::new();
    scene.set("a", "1");
    // It takes connections and hangs up on them.
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let to = format!("--to http://{}", listener.local_addr().unwrap());
    let mut worker = Worker::start(&mut scene.until_now(&to));
    drop(listener.accept().unwrap());
    worker.awaits_log("gave no answer");
    assert!(worker.terminate().log().contains("will be repeated"));
    assert_eq!(keys(&scene.succeeds("--reconfigure").lines()), ["a"]);
}

#[test]
fn a_worker_that_wakes_beyond_its_lease_does_not_retry_and_requests_carry_generations() {
    let scene = Scene::new();
    scene.set("a", "old");
    let receiver = Receiver::start(|number, _| if number == 0 { 504 } else { 200 });
    let flags = format!("--store sqlite:store.db --lease 2s --to http://{}", receiver.address());
    let mut paused = Worker::start(&mut scene.command(&flags));
    paused.awaits_log("trying again in 8.0s");
    scene.pause(&paused);

    let _successor = Worker::start(&mut scene.command(&flags));
    eventually("the old change", || receiver.accepted().first().map(drop));
    scene.set("a", "new");
    eventually("the new change", || receiver.accepted().get(1).map(drop));
    paused.signal("CONT");
    paused.awaits_log("sharing its partitions with 1 other");

    let values = receiver.accepted().into_iter().map(|line| line["mutations"][0]["value"].clone());
    assert_eq!(values.collect::<Vec<_>>(), ["old", "new"]);
    for (post, generation) in receiver.posts().iter().zip([1, 2, 2]) {
        let header = format!("braidstream-generations: {generation};lines=1\n");
        assert!(post.head.contains(&header), "{}", post.head);
    }
}

#[test]
fn a_merge_opens_while_a_hot_partition_keeps_the_server_busy() {
    let scene = Scene::new();
    scene.table.set_boundaries(["h", "m"]);
    let (answer, answers) = std::sync::mpsc::channel::<()>();
    let receiver = Receiver::start(move |_, _| answers.recv().map_or(200, |()| 200));
    let flags = format!("--store memory --to http://{}", receiver.address());
    let _worker = Worker::start(&mut scene.command(&flags));
    (0..50).for_each(|_| scene.set("a", "x".repeat(100_000)));
    answer.send(()).unwrap();
    eventually("a request", || receiver.posts().first().map(drop));
    scene.table.merge("m");
    let merged = scene.table.partitions();
    eventually("the merge", || (scene.table.streams() == merged).then_some(()));
}

#[test]
fn a_body_that_is_too_large_is_halved_down_to_the_line_at_fault() {
    let scene = Scene::new();
    let small: Vec<_> = (0..40).map(|number| format!("k{number:02}")).collect();
    for key in &small {
        scene.set(key.clone(), "1");
        if key == "k20" {
            scene.set("huge", "x".repeat(1_100_000));
        }
    }
    let receiver = Receiver::start(|_, body| if body.len() > 1000 { 413 } else { 200 });
    let to = format!("--to http://{}", receiver.address());
    scene.succeeds(&format!("{to} --dead-letter dead"));
    assert_eq!(keys(&receiver.accepted()), small);
    assert_eq!(keys(&scene.read("dead")), ["huge"]);
    scene.fails(&format!("{to} --name strict"), "row \"huge\" is too large");
}

#[test]
#[ignore = "needs socat and a certificate"]
fn a_server_behind_tls_must_be_trusted() {
    let scene = Scene::new();
    scene.set("a", "1");
    let (receiver, port) = (Receiver::start(|_, _| 200), free_port());
    let identity = variable("TLS_IDENTITY");
    let listen = format!("OPENSSL-LISTEN:{port},bind=127.0.0.1,fork,verify=0,cert={identity}");
    let forward = format!("TCP:{}", receiver.address());
    let _socat = Worker::start(Command::new("socat").args([listen, forward]));
    eventually("socat", || TcpStream::connect(("127.0.0.1", port)).ok());

    let to = format!("--to https://127.0.0.1:{port}/in");
    scene.fails(&to, "is not trusted");
    Worker::start(scene.until_now(&to).env("SSL_CERT_FILE", variable("TLS_CA"))).ends_with(0);
    assert_eq!(keys(&receiver.accepted()), ["a"]);
}
