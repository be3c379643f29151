//! Posts a change stream to a URL. Programs know [`Http`] as `braidstream::sinks::Http`.
//!
//! ```
//! use braidstream_http_sink::Http;
//! use braidstream_sink::JsonEncoder;
//!
//! let sink = Http::new("https://example.com/changes", JsonEncoder::default())?.gzip();
//! # Ok::<(), braidstream_sink::Error>(())
//! ```

mod address;
mod answer;
mod refusals;
mod request;
mod signature;
mod sink;

pub use sink::Http;
