//! Proxies, clocks, and what is said on the wire.

use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use base64::Engine;
use base64::engine::general_purpose::URL_SAFE;
use googleapis_tonic_google_bigtable_v2::google::bigtable::v2::FeatureFlags;
use prost::Message;
use tokio::io::{AsyncBufReadExt, AsyncWriteExt, BufReader};
use tokio::net::{TcpListener, TcpStream};
use tonic::{Code, Status};

use crate::front::Front;
use crate::scene::{Scene, Worker, keys};
use crate::tokens::Tokens;

/// An HTTP proxy for the user `me:hunter2`. Gives its address, and where it has tunnelled to.
fn proxy(scene: &Scene) -> (String, Arc<Mutex<Vec<String>>>) {
    let listener = scene.runtime.block_on(TcpListener::bind("127.0.0.1:0")).unwrap();
    let (address, targets) = (listener.local_addr().unwrap(), Arc::<Mutex<Vec<String>>>::default());
    let noted = targets.clone();
    scene.runtime.spawn(async move {
        while let Ok((client, _)) = listener.accept().await {
            let (noted, mut client, mut head) =
                (noted.clone(), BufReader::new(client), String::new());
            tokio::spawn(async move {
                while client.read_line(&mut head).await? > 2 {}
                if !head.contains("Basic bWU6aHVudGVyMg==") {
                    return client.write_all(b"HTTP/1.1 407 Who is it\r\n\r\n").await;
                }
                let target = head.strip_prefix("CONNECT ").unwrap().split(' ').next().unwrap();
                assert!(target.starts_with("127.0.0.1:"));
                noted.lock().unwrap().push(target.to_owned());
                let mut server = TcpStream::connect(target).await?;
                client.write_all(b"HTTP/1.1 200 OK\r\n\r\n").await?;
                tokio::io::copy_bidirectional(&mut client, &mut server).await.map(drop)
            });
        }
    });
    (address.to_string(), targets)
}

#[test]
#[ignore = "needs a certificate, and Google's Bigtable emulator"]
fn the_stream_and_the_store_tunnel_through_the_proxy_unless_they_are_excepted() {
    let scene = Scene::new();
    scene.set("a", "1");
    let [stream, store, admin] = [(); 3].map(|()| Front::start(&scene));
    let (proxy, targets) = proxy(&scene);
    let url = format!(
        "bigtable://p/main/far?endpoint=https://{}&admin_endpoint=https://{}",
        store.address, admin.address
    );
    for (name, exceptions, tunnels) in
        [("far", "example.com", true), ("near", "127.0.0.0/8", false)]
    {
        let mut command = stream.tail(&scene, &format!("--store {url} --name {name}"));
        command
            .env("HTTPS_PROXY", format!("http://me:hunter2@{proxy}"))
            .env("NO_PROXY", exceptions);
        assert_eq!(keys(&Worker::start(&mut command).ends_with(0).lines()), ["a"]);
        let targets = std::mem::take(&mut *targets.lock().unwrap());
        assert_eq!([&stream, &store, &admin].map(|it| targets.contains(&it.address)), [tunnels; 3]);
    }
    assert!(admin.header("GetTable", "authorization").is_some());

    let mut worker =
        Worker::start(stream.tail(&scene, "").env("https_proxy", format!("me:hunter3@{proxy}")));
    worker.awaits_log("proxy authorization required");
    assert!(worker.log().contains(&proxy) && !worker.log().contains("hunter3"));
}

#[test]
#[ignore = "needs a certificate"]
fn a_default_start_waits_for_a_server_whose_clock_is_behind() {
    for words in ["start_time must not be in the future", "invalid start_time"] {
        let (scene, first) = (Scene::new(), std::sync::OnceLock::new());
        let front = Front::with(&scene, Tokens::start(), move |method, _| {
            let is_early = method == "ReadChangeStream"
                && first.get_or_init(Instant::now).elapsed() < Duration::from_secs(2);
            is_early.then(|| Status::invalid_argument(words))
        });
        let mut worker = Worker::start(&mut front.command(&scene, "tail", "--store memory"));
        worker.awaits_log("clock may be ahead");
        scene.set("a", "1");
        crate::scene::eventually("the change", || (!worker.lines().is_empty()).then_some(()));
        worker.terminate();
    }
}

#[test]
#[ignore = "needs a certificate"]
fn a_call_says_where_it_goes_and_waits_as_long_as_it_is_asked_to() {
    let scene = Scene::new();
    scene.set("a", "1");
    // A `google.rpc.Status` whose one detail is a `RetryInfo` of 2.5 seconds.
    let details = b"\x1a\x36\x0a\x28type.googleapis.com/google.rpc.RetryInfo\x12\x0a\x0a\x08\x08\x02\x10\x80\xca\xb5\xee\x01";
    let times = Arc::<Mutex<Vec<Instant>>>::default();
    let noted = times.clone();
    let front = Front::with(&scene, Tokens::start(), move |method, _| {
        let mut times = noted.lock().unwrap();
        times.extend((method == "ReadChangeStream").then(Instant::now));
        (times.len() == 1)
            .then(|| Status::with_details(Code::FailedPrecondition, "later", details[..].into()))
    });
    assert_eq!(
        keys(&Worker::start(&mut front.tail(&scene, "--app-profile a&b")).ends_with(0).lines()),
        ["a"]
    );
    let times = times.lock().unwrap();
    assert!(times[1] - times[0] >= Duration::from_millis(2_500));

    for method in ["GenerateInitialChangeStreamPartitions", "ReadChangeStream"] {
        let route =
            "table_name=projects%2Fp%2Finstances%2Fmain%2Ftables%2Forders&app_profile_id=a%26b";
        assert_eq!(front.header(method, "x-goog-request-params").unwrap(), route);
        let flags = URL_SAFE.decode(front.header(method, "bigtable-features").unwrap()).unwrap();
        assert_eq!(
            FeatureFlags::decode(&flags[..]).unwrap(),
            FeatureFlags {
                retry_info: true,
                last_scanned_row_responses: true,
                ..Default::default()
            }
        );
    }
}
