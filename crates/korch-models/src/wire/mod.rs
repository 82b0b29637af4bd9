//! The providers' wire formats. Each writes a request straight from the borrowed conversation, and
//! reads a reply's events into structs that borrow from them.

mod chat;
mod draft;
mod json;
mod think_tag;
mod tools;

use std::borrow::Cow;

use korch_core::{Content, Image, Message, ModelRequest, Reasoning, Reply, ToolSpec};
use serde_json::Value;
use url::Url;

pub(crate) use self::chat::Chat;
pub(crate) use self::draft::Draft;
pub(crate) use self::json::Json;
use self::tools::Names;
pub(crate) use self::tools::{Tools, fingerprint};
use crate::ModelConfig;
use crate::http::fault::Fault;

/// How a stream sets its events apart.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Framing {
    Sse,
    Lines,
}

/// One provider's way of asking.
pub(crate) trait Wire: 'static {
    type Reader: Reader;

    /// The members of the body that [`conversation`](Self::conversation) writes.
    const CONVERSATION_KEYS: &[&str];
    const FRAMING: Framing = Framing::Sse;
    /// The window that is asked for when the config names none.
    const CONTEXT_WINDOW: Option<u64> = None;
    /// Whether a tool's name may start with a digit or a dash.
    const ANY_INITIAL: bool = true;

    /// Turns the base URL into that of the endpoint.
    fn route(url: &mut Url, config: &ModelConfig);

    fn headers(_: &ModelConfig, key: Option<&str>) -> Vec<(&'static str, String)> {
        bearer(key)
    }

    /// The members of the body that the config decides. Those that are `null` are left out.
    fn settings(config: &ModelConfig) -> Value;

    /// Further members that hold a reply to this schema, if the provider can do that.
    fn output_format(schema: &Value) -> Option<Value>;

    /// One tool, under the name that it has on the wire.
    fn tool(name: &str, spec: &ToolSpec) -> Value;

    /// The value of `tools`.
    fn tool_list(tools: Vec<Value>) -> Value {
        tools.into()
    }

    /// Writes the instructions and the messages, as members of the body.
    fn conversation(turn: &Turn<'_>, json: &mut Json);
}

/// Puts one reply together from its events.
pub(crate) trait Reader: Default + Send {
    fn read(&mut self, event: &str, draft: &mut Draft<'_>) -> Result<(), Fault>;

    /// After the last event, hands over what was kept back.
    fn end(self, draft: &mut Draft<'_>);
}

/// One request, as one endpoint is to see it.
pub(crate) struct Turn<'a> {
    pub request: ModelRequest<'a>,
    pub config: &'a ModelConfig,
    pub origin: &'a str,
    pub names: &'a Names,
    pub sends_images: bool,
}

impl Turn<'_> {
    /// A reply's reasoning, if it came from this endpoint.
    fn own_reasoning<'m>(&self, reply: &'m Reply) -> Option<&'m Reasoning> {
        reply.reasoning.as_deref().filter(|reasoning| reasoning.origin == self.origin)
    }

    /// The text to send for this content, which is never blank, and the images that follow it.
    fn shown<'m>(&self, content: &'m Content) -> (Cow<'m, str>, &'m [Image]) {
        let (text, images) = (content.text.as_str(), content.images.as_slice());
        if !self.sends_images && !images.is_empty() {
            let note = format!("[{} image(s) left out: this model took none]", images.len());
            return ([text, &note].join("\n").trim_start().to_owned().into(), &[]);
        }
        let stand_in = if images.is_empty() { "[empty]" } else { "[see the image]" };
        (if text.trim_start().is_empty() { stand_in } else { text }.into(), images)
    }

    /// The conversation, with the results of one reply's calls kept together. Blank replies are
    /// left out, as providers refuse them.
    fn steps(&self) -> impl Iterator<Item = Step<'_>> {
        let both_results =
            |a: &Message, b: &Message| matches!((a, b), (Message::Tool(_), Message::Tool(_)));
        self.request.messages.chunk_by(both_results).filter_map(|run| match run.first()? {
            Message::User(content) => Some(Step::User(content)),
            Message::Assistant(reply) => (!reply.is_blank()).then_some(Step::Assistant(reply)),
            Message::Tool(_) => Some(Step::Results(Results(run))),
        })
    }

    /// For providers that take no image in a result: each result's images, under a caption.
    fn images_in<'m>(&self, results: Results<'m>) -> Vec<(String, &'m [Image])> {
        let with_images = results.iter().filter(|result| !result.content.images.is_empty());
        let captioned = with_images.filter(|_| self.sends_images).map(|result| {
            let tool = self.names.on_wire(&result.tool);
            (format!("From the result of the tool {tool}:"), result.content.images.as_slice())
        });
        captioned.collect()
    }
}

enum Step<'a> {
    User(&'a Content),
    Assistant(&'a Reply),
    Results(Results<'a>),
}

#[derive(Clone, Copy)]
struct Results<'a>(&'a [Message]);

impl<'a> Results<'a> {
    fn iter(self) -> impl Iterator<Item = &'a korch_core::ToolResult> {
        self.0.iter().filter_map(|message| match message {
            Message::Tool(result) => Some(&**result),
            _ => None,
        })
    }
}

pub(crate) fn images_of(message: &Message) -> &[Image] {
    match message {
        Message::User(content) => &content.images,
        Message::Tool(result) => &result.content.images,
        Message::Assistant(_) => &[],
    }
}

fn bearer(key: Option<&str>) -> Vec<(&'static str, String)> {
    key.map(|key| ("authorization", format!("Bearer {key}"))).into_iter().collect()
}

/// Ends the URL's path with `ending`, of which people write any leading part into a base URL.
fn end_path_with(url: &mut Url, ending: &str) {
    let path = url.path().trim_end_matches('/');
    let mut cuts = ending.match_indices('/').map(|(at, _)| at).chain([ending.len()]).rev();
    let written = cuts.find(|at| path.ends_with(&ending[..*at])).unwrap_or_default();
    url.set_path(&format!("{path}{}", &ending[written..]));
}
