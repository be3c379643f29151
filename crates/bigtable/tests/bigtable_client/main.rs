//! The client against scripted servers, and its reassembly against Google's generated types.

mod conformance;
mod credentials;
mod messages;
mod reassembly;
mod retries;
mod rows;
mod server;
