//! What `--in-flight` gains for one hot partition, against an HTTP server that is far away.

use std::sync::Arc;
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::Relaxed;
use std::time::{Duration, Instant};

use http_body_util::BodyExt;
use hyper::body::Incoming;
use hyper::server::conn::http1;
use hyper::service::service_fn;
use hyper::{Request, Response};
use hyper_util::rt::TokioIo;
use tokio::net::TcpListener;
use tokio::task::JoinSet;
use tokio::time::sleep;

use crate::Effort;
use crate::contenders::{Contender, Output};
use crate::figures::{Figure, heading};
use crate::process::Process;
use crate::replay::{Replay, Traffic, Value};

const ANSWER_AFTER: Duration = Duration::from_millis(200);
const LANES: [u8; 3] = [1, 8, 32];

pub(crate) async fn compare(effort: Effort) -> anyhow::Result<()> {
    heading(&["Value", "`--in-flight`", "MB a second", "Ratio to 1", "Peak MiB"]);
    for value in [Value::Text(100), Value::Text(10 << 10)] {
        let mut figures = <[[Figure; 2]; LANES.len()]>::default();
        for _ in 0..effort.rounds {
            for (lanes, [rates, memory]) in LANES.into_iter().zip(&mut figures) {
                let (rate, mib) = measure(value, lanes, effort.window).await?;
                rates.add(rate);
                memory.add(mib);
            }
        }
        for (lanes, [rate, memory]) in LANES.into_iter().zip(&figures) {
            let ratio = rate.median() / figures[0][0].median();
            println!("| {value} | {lanes} | {rate:.1} | {ratio:.1} | {memory} |");
        }
    }
    Ok(())
}

async fn measure(value: Value, lanes: u8, window: Duration) -> anyhow::Result<(f64, f64)> {
    let source = Replay::start(1, Traffic::ManyRows(value)).await?;
    let (listener, taken) =
        (TcpListener::bind("127.0.0.1:0").await?, Arc::<AtomicUsize>::default());
    let mut command = Contender::Tail(Output::Null).command(&source)?;
    command.args(["--store", "sqlite:store.db", "--in-flight", &lanes.to_string()]);
    command.arg(format!("--to=http://{}", listener.local_addr()?));
    let _server = JoinSet::from_iter([serve(listener, taken.clone())]);
    let mut tail = Process::start(command)?;
    sleep(Duration::from_secs(2)).await;
    let (before, began) = (taken.load(Relaxed), Instant::now());
    sleep(window).await;
    let rate = (taken.load(Relaxed) - before) as f64 / 1e6 / began.elapsed().as_secs_f64();
    Ok((rate, tail.peak_mib()?))
}

/// Counts the bytes of each request as it answers.
async fn serve(listener: TcpListener, taken: Arc<AtomicUsize>) {
    while let Ok((socket, _)) = listener.accept().await {
        let taken = taken.clone();
        tokio::spawn(async move {
            let answer = |request: Request<Incoming>| async {
                let body = request.into_body().collect().await?.to_bytes();
                sleep(ANSWER_AFTER).await;
                taken.fetch_add(body.len(), Relaxed);
                hyper::Result::Ok(Response::new(String::new()))
            };
            http1::Builder::new().serve_connection(TokioIo::new(socket), service_fn(answer)).await
        });
    }
}
