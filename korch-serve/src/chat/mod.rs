//! What the protocols of chat front ends share. A request is an [`Input`], a turn is told as
//! [`Update`]s, and each protocol only reads and words those.

mod ask;
mod attachment;
mod follower;
mod http;
mod input;
mod narrator;
mod story;
mod tools;
mod update;

pub(crate) use ask::{Ask, Wants};
pub use attachment::file_from_url;
pub(crate) use attachment::{base64_of, file_from_base64};
pub(crate) use follower::Follower;
pub use http::read_body;
pub(crate) use http::{Encoder, Protocol, event_stream, parse, parse_list, router};
pub(crate) use input::{Answer, Input, Sent};
pub(crate) use story::Exchange;
pub(crate) use tools::{DeclaredTool, check_size_of_tools};
pub(crate) use update::{Call, Ending, Outcome, Seen, Update};
