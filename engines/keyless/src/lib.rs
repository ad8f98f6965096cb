//! Signing on a key server, over Cloudflare's keyless protocol.
//!
//! As a `cdylib` this is the provider `keyless`. The public modules are what it shares with the
//! program `keyserver`.

pub mod channel;
pub mod client;
pub mod identity;
pub mod poll;
pub mod public_key;
pub mod scheme;
pub mod wire;

mod backend;

static MODULE: offload::Module = offload::Module {
    name: "keyless",
    backends: &[offload::Choice { name: "keyless", configure: backend::configure }],
};
offload::provider!(MODULE);
