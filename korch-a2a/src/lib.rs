//! A2A 1.0, both ways. Programs have this as `korch::a2a`, with the feature `a2a`.

mod remote;

pub use remote::RemoteAgent;
