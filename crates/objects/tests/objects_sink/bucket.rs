//! A bucket in memory that speaks enough of S3 and of Cloud Storage, and misbehaves on request.

use std::collections::BTreeMap;
use std::sync::{Arc, Mutex, MutexGuard};

use tiny_http::{Header, Response, Server};

#[derive(Clone, Debug)]
pub(crate) struct Request {
    pub(crate) is_put: bool,
    /// Within the bucket.
    pub(crate) name: String,
    pub(crate) authorization: String,
    pub(crate) body: Vec<u8>,
}

pub(crate) enum Answer {
    Usual,
    /// This status and this code, with nothing stored.
    Error(u16, &'static str),
    /// The file is stored, and the answer says that it was not.
    Doubt,
    Silence,
}

#[derive(Default)]
pub(crate) struct State {
    pub(crate) files: BTreeMap<String, Vec<u8>>,
    pub(crate) requests: Vec<Request>,
}

pub(crate) struct Bucket {
    server: Arc<Server>,
    state: Arc<Mutex<State>>,
}

impl Bucket {
    pub(crate) fn start(mut script: impl FnMut(&Request) -> Answer + Send + 'static) -> Self {
        let server = Arc::new(Server::http("127.0.0.1:0").unwrap());
        let bucket = Self { server: server.clone(), state: Arc::default() };
        let (state, mut unanswered) = (bucket.state.clone(), Vec::new());
        std::thread::spawn(move || {
            for mut raw in server.incoming_requests() {
                let mut body = Vec::new();
                if raw.as_reader().read_to_end(&mut body).is_err() {
                    continue;
                }
                let header = |name| raw.headers().iter().find(|it| it.field.equiv(name));
                let is_create = header("if-none-match").or(header("x-goog-if-generation-match"));
                let request = Request {
                    is_put: raw.method().as_str() == "PUT",
                    name: decoded(raw.url()).strip_prefix("/bucket/").unwrap().to_owned(),
                    authorization: String::from_iter(
                        header("authorization").map(|it| it.value.as_str()),
                    ),
                    body,
                };
                let answer = script(&request);
                match state.lock().unwrap().serve(request, is_create.is_some(), answer) {
                    Some((status, body)) => drop(raw.respond(response(status, body))),
                    None => unanswered.push(raw),
                }
            }
        });
        bucket
    }

    pub(crate) fn endpoint(&self) -> String {
        format!("http://{}", self.server.server_addr())
    }

    pub(crate) fn state(&self) -> MutexGuard<'_, State> {
        self.state.lock().unwrap()
    }
}

impl Drop for Bucket {
    fn drop(&mut self) {
        self.server.unblock();
    }
}

impl State {
    fn serve(
        &mut self,
        request: Request,
        is_create: bool,
        answer: Answer,
    ) -> Option<(u16, Vec<u8>)> {
        self.requests.push(request.clone());
        let Request { is_put, name, body, .. } = request;
        Some(match (answer, self.files.get(&name)) {
            (Answer::Silence, _) => return None,
            (Answer::Error(status, code), _) => error(status, code),
            (_, Some(file)) if !is_put => (200, file.clone()),
            (_, None) if !is_put => error(404, "NoSuchKey"),
            (_, Some(_)) if is_create => error(412, "PreconditionFailed"),
            (answer, _) => {
                self.files.insert(name, body);
                if let Answer::Doubt = answer { error(500, "InternalError") } else { (200, vec![]) }
            }
        })
    }

    /// Every attempt to put a file of changes.
    pub(crate) fn uploads(&self) -> Vec<Request> {
        self.requests.iter().filter(|it| it.is_upload()).cloned().collect()
    }
}

impl Request {
    pub(crate) fn is_upload(&self) -> bool {
        self.is_put && self.name.contains("/changelog-")
    }
}

/// S3 quotes the session token in some of its errors.
fn error(status: u16, code: &str) -> (u16, Vec<u8>) {
    let body = format!("<Code>{code}</Code><Message>No.</Message><Token-0>hunter2</Token-0>");
    (status, format!("<Error>{body}</Error>").into())
}

fn response(status: u16, body: Vec<u8>) -> Response<std::io::Cursor<Vec<u8>>> {
    let headers = [("ETag", "\"1\""), ("Last-Modified", "Thu, 01 Jan 2026 00:00:00 GMT")];
    let headers = headers.map(|(name, value)| Header::from_bytes(name, value).unwrap());
    headers
        .into_iter()
        .fold(Response::from_data(body).with_status_code(status), Response::with_header)
}

fn decoded(url: &str) -> String {
    let mut parts = url.split('%');
    let first = parts.next().unwrap().to_owned();
    parts.fold(first, |text, part| {
        format!("{text}{}{}", char::from(u8::from_str_radix(&part[..2], 16).unwrap()), &part[2..])
    })
}
