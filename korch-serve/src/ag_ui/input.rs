//! A `RunAgentInput`. What does not count of it stays unparsed.

use std::collections::{BTreeMap, BTreeSet, HashMap};

use korch_core::{Content, Error};
use korch_journal::store::check_id;
use korch_journal::{Client, Decision};
use serde::Deserialize;
use serde_json::Value;
use serde_json::value::RawValue;

use crate::chat::{
    Answer, Ask, DeclaredTool, Input, Seen, Sent, Wants, check_size_of_tools, file_from_base64,
    file_from_url, parse, parse_list,
};

const MAX_PAYLOAD_BYTES: usize = 1 << 20;

pub(super) struct RunInput<'a> {
    pub thread_id: String,
    pub run_id: String,
    /// The names of the server's state that the client has; `None` if its state is no object.
    pub state_keys: Option<BTreeSet<String>>,
    messages: Vec<Message<'a>>,
    /// The place among those of each call's result.
    results: HashMap<String, usize>,
    resume: HashMap<String, Resume<'a>>,
    client: Client,
    regenerates: bool,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Fields<'a> {
    thread_id: String,
    run_id: String,
    #[serde(borrow)]
    messages: &'a RawValue,
    tools: Option<&'a RawValue>,
    context: Option<&'a RawValue>,
    state: Option<&'a RawValue>,
    forwarded_props: Option<&'a RawValue>,
    resume: Option<&'a RawValue>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Message<'a> {
    id: String,
    role: Role,
    #[serde(borrow)]
    content: Option<&'a RawValue>,
    tool_calls: Option<Vec<Identified>>,
    tool_call_id: Option<String>,
    error: Option<String>,
}

#[derive(Clone, Copy, PartialEq, Deserialize)]
#[serde(rename_all = "lowercase")]
enum Role {
    User,
    Assistant,
    Tool,
    Reasoning,
    /// Such as `system`: a client gives the model no instructions.
    #[serde(other)]
    Other,
}

#[derive(Deserialize)]
struct Identified {
    id: String,
}

#[derive(Deserialize)]
struct Part<'a> {
    text: Option<String>,
    source: Option<Source>,
    #[serde(borrow)]
    metadata: Option<&'a RawValue>,
}

#[derive(Deserialize)]
struct Source {
    #[serde(rename = "type")]
    kind: String,
    value: String,
}

#[derive(Default, Deserialize)]
struct PartMetadata {
    filename: Option<String>,
}

#[derive(Deserialize)]
struct ContextEntry {
    description: String,
    value: String,
}

#[derive(Default, Deserialize)]
struct Props {
    regenerate: bool,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Resume<'a> {
    interrupt_id: String,
    status: ResumeStatus,
    #[serde(borrow)]
    payload: Option<&'a RawValue>,
}

#[derive(PartialEq, Deserialize)]
#[serde(rename_all = "lowercase")]
enum ResumeStatus {
    Resolved,
    Cancelled,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Approval {
    approved: bool,
    reason: Option<String>,
    edited_args: Option<Value>,
    #[serde(default)]
    always: bool,
    #[serde(default)]
    reuse: bool,
}

/// Reads what an application may fill in any way that it likes.
fn or_default<'a, T: Deserialize<'a> + Default>(json: Option<&'a RawValue>) -> T {
    json.and_then(|json| serde_json::from_str(json.get()).ok()).unwrap_or_default()
}

impl<'a> RunInput<'a> {
    pub fn read(body: &'a [u8], shown_state: &BTreeSet<String>) -> Result<Self, Error> {
        let fields: Fields<'a> = parse("the run's input", body)?;
        check_id("run's id", &fields.run_id)?;
        let messages: Vec<Message<'a>> = parse_list("`messages`", Some(fields.messages))?;
        let results = messages.iter().enumerate().filter(|(_, it)| it.role == Role::Tool);
        let resume: Vec<Resume<'a>> = parse_list("`resume`", fields.resume)?;

        let mut client = Client::default();
        check_size_of_tools(fields.tools)?;
        let tools: Vec<DeclaredTool> = parse_list("`tools`", fields.tools)?;
        client.tools = tools.into_iter().map(Into::into).collect();
        let context: Vec<ContextEntry> = parse_list("`context`", fields.context)?;
        let (state_keys, own_state) = read_state(fields.state, shown_state);
        let lines = context.iter().map(|entry| format!("{}: {}", entry.description, entry.value));
        let state = own_state.map(|state| format!("The app's state: {state}"));
        client.context = lines.chain(state).collect::<Vec<_>>().join("\n");
        client.request_id = Some(korch_journal::Digest::of(&fields.run_id));
        Ok(Self {
            thread_id: fields.thread_id,
            run_id: fields.run_id,
            state_keys,
            results: results.filter_map(|(at, it)| Some((it.tool_call_id.clone()?, at))).collect(),
            messages,
            resume: resume.into_iter().map(|entry| (entry.interrupt_id.clone(), entry)).collect(),
            client,
            regenerates: or_default::<Props>(fields.forwarded_props).regenerate,
        })
    }

    /// The id of the last reasoning in the client's copy.
    pub fn last_reasoning(&self) -> Option<&str> {
        self.messages.iter().rfind(|it| it.role == Role::Reasoning).map(|it| it.id.as_str())
    }
}

/// Which of the server's names a state has, and the JSON of what is the client's own in it.
fn read_state(
    json: Option<&RawValue>,
    shown: &BTreeSet<String>,
) -> (Option<BTreeSet<String>>, Option<String>) {
    let json = json.map_or("{}", RawValue::get);
    let Ok(mut fields) = serde_json::from_str::<BTreeMap<String, &RawValue>>(json) else {
        return (None, Some(json.into()));
    };
    let keys = shown.iter().filter(|key| fields.remove(*key).is_some()).cloned().collect();
    (Some(keys), serde_json::to_string(&fields).ok().filter(|_| !fields.is_empty()))
}

impl Message<'_> {
    /// The protocol lets no part fail a run, so the model is told of one that cannot be used.
    fn content(&self) -> Result<Content, Error> {
        let what = "a message's `content`";
        if let Some(text) = self.content.filter(|json| !json.get().starts_with('[')) {
            return parse::<String>(what, text.get().as_bytes()).map(Content::from);
        }
        let mut content = Content::default();
        for part in parse_list::<Part<'_>>(what, self.content)? {
            let name = or_default::<PartMetadata>(part.metadata).filename;
            let file = part.source.map(|source| match source.kind.as_str() {
                "data" => file_from_base64(source.value.as_bytes(), name.as_deref()),
                "url" => file_from_url(&source.value, name.as_deref()),
                _ => Err("the server takes a file only as data".into()),
            });
            match (part.text, file) {
                (Some(text), _) => content.push_text(&text),
                (_, Some(Ok(file))) => content.push_file(file),
                (_, Some(Err(why))) => {
                    content.push_text(&format!("\n[A file was left out: {why}.]\n"))
                }
                (None, None) => content.push_text("\n[A part of an unknown kind was left out.]\n"),
            }
        }
        Ok(content)
    }
}

impl Resume<'_> {
    fn decision(&self, ask: &Ask) -> Result<Decision, Error> {
        if self.status == ResumeStatus::Cancelled {
            return Ok(Decision::Reject(String::new()));
        }
        let what = "an interrupt's `payload`";
        let json = self.payload.ok_or_else(|| Error::invalid(format!("{what} is missing")))?.get();
        Error::check_size(what, json.len(), MAX_PAYLOAD_BYTES)?;
        let payload: Value = parse(what, json.as_bytes())?;
        if ask.wants == Wants::Answer {
            let plain = payload["answer"].as_str().filter(|_| ask.pause.schema.is_none());
            return Ok(Decision::Answer(payload.as_str().or(plain).unwrap_or(json).into()));
        }
        if let Some(approved) = payload.as_bool() {
            return Ok(if approved { Decision::Approve } else { Decision::Reject(String::new()) });
        }
        Ok(match parse(what, json.as_bytes())? {
            Approval { reuse: true, .. } => Decision::Reuse,
            Approval { approved: false, reason, .. } => {
                Decision::Reject(reason.unwrap_or_default())
            }
            Approval { edited_args: Some(args), .. } => Decision::ApproveWith(args),
            Approval { always: true, .. } => Decision::ApproveAlways,
            Approval { .. } => Decision::Approve,
        })
    }
}

impl Input for RunInput<'_> {
    fn message(&self) -> Result<Option<Sent>, Error> {
        let last = self.messages.iter().rfind(|message| message.role != Role::Other);
        let Some(message) = last.filter(|message| message.role == Role::User) else {
            return Ok(None);
        };
        Ok(Some(Sent {
            id: message.id.clone(),
            content: message.content()?,
            client: self.client.clone(),
            regenerates: self.regenerates,
        }))
    }

    fn answer_to(&self, ask: &Ask) -> Result<Option<Answer>, Error> {
        if ask.wants == Wants::Result {
            let message = self.results.get(&ask.call.id).and_then(|at| self.messages.get(*at));
            return Ok(match message {
                Some(Message { error: Some(why), .. }) => Some(Answer::Result(Err(why.clone()))),
                Some(message) => Some(Answer::Result(Ok(message.content()?))),
                None => None,
            });
        }
        // A client has to cover each interrupt, and for one that is not its own that means nothing.
        let counts = |entry: &&Resume<'_>| {
            ask.wants != Wants::Nothing
                || (ask.pause.needs_person() && entry.status == ResumeStatus::Resolved)
        };
        let entry = self.resume.get(&*ask.pause.id).filter(counts);
        entry.map(|entry| entry.decision(ask).map(Answer::Decision)).transpose()
    }

    fn seen(&self, turn: &str) -> Seen {
        let steps = self.messages.iter().filter_map(|message| {
            let id = message.id.strip_suffix(super::messages::REASONING).unwrap_or(&message.id);
            Seen::step_number(turn, id)
        });
        let calls = self.messages.iter().flat_map(|message| message.tool_calls.iter().flatten());
        // A stream keeps this, so it has nothing of earlier turns.
        let is_own = |id: &&String| id.starts_with(turn) || !id.contains('-');
        Seen {
            steps: steps.max().unwrap_or(0),
            ids: calls.map(|call| &call.id).filter(is_own).cloned().collect(),
            results: self.results.keys().filter(is_own).cloned().collect(),
        }
    }
}
