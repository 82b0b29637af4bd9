//! What a chat's transport posts. Only one of its messages is parsed.

use std::collections::{BTreeMap, HashMap};

use korch_core::{Content, Error};
use korch_journal::{Client, Decision};
use serde::Deserialize;
use serde_json::value::RawValue;

use super::chunks::Held;
use crate::chat::{
    Answer, Ask, DeclaredTool, Input, Seen, Sent, Wants, check_size_of_tools, file_from_url, parse,
    parse_list,
};

pub(super) struct ChatInput<'a> {
    pub id: String,
    /// The message that it is about: the user's new one, or the assistant's that holds answers.
    message: Message<'a>,
    parts: Vec<Part<'a>>,
    /// The parts of the reply before a user's new message, which may hold answers too.
    earlier_parts: Vec<Part<'a>>,
    /// The place of each call among the parts that hold answers.
    calls: HashMap<String, usize>,
    regenerates: bool,
    client: Client,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Fields<'a> {
    id: String,
    #[serde(borrow)]
    messages: Option<&'a RawValue>,
    /// For a transport that sends only the last one.
    message: Option<Message<'a>>,
    trigger: Option<Trigger>,
    message_id: Option<String>,
    /// The tools that the page runs, by their names. A transport sends them from its `body`.
    tools: Option<&'a RawValue>,
}

#[derive(PartialEq, Deserialize)]
#[serde(rename_all = "kebab-case")]
enum Trigger {
    SubmitMessage,
    RegenerateMessage,
}

#[derive(Deserialize)]
struct Message<'a> {
    id: String,
    role: Role,
    #[serde(borrow)]
    parts: &'a RawValue,
}

#[derive(Clone, Copy, PartialEq, Deserialize)]
#[serde(rename_all = "lowercase")]
enum Role {
    System,
    User,
    Assistant,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Part<'a> {
    #[serde(rename = "type")]
    kind: String,
    id: Option<String>,
    state: Option<String>,
    text: Option<String>,
    url: Option<String>,
    filename: Option<String>,
    tool_call_id: Option<String>,
    provider_executed: Option<bool>,
    #[serde(borrow)]
    output: Option<&'a RawValue>,
    error_text: Option<String>,
    approval: Option<Approval>,
}

#[derive(Deserialize)]
struct Approval {
    id: String,
    approved: Option<bool>,
    reason: Option<String>,
}

impl Part<'_> {
    /// What a client has put in as the call's result.
    fn result(&self) -> Option<Result<String, String>> {
        match self.state.as_deref()? {
            "output-available" => {
                let json = self.output.map_or("null", RawValue::get);
                Some(Ok(serde_json::from_str(json).unwrap_or_else(|_| json.into())))
            }
            "output-error" => Some(Err(self.error_text.clone().unwrap_or_default())),
            _ => None,
        }
    }

    fn has_ended(&self) -> bool {
        self.state.as_deref().is_some_and(|state| state.starts_with("output-"))
    }

    fn is_the_servers(&self) -> bool {
        self.provider_executed == Some(true)
    }
}

fn read_client(tools: Option<&RawValue>) -> Result<Client, Error> {
    check_size_of_tools(tools)?;
    let tools: BTreeMap<String, DeclaredTool> =
        parse("`tools`", tools.map_or("{}", RawValue::get).as_bytes())?;
    let mut client = Client::default();
    for (name, mut tool) in tools {
        tool.name = name;
        client.tools.push(tool.into());
    }
    Ok(client)
}

impl<'a> ChatInput<'a> {
    pub fn read(body: &'a [u8]) -> Result<Self, Error> {
        let fields: Fields<'a> = parse("the request", body)?;
        let mut messages: Vec<Message<'a>> = parse_list("`messages`", fields.messages)?;
        messages.extend(fields.message);
        messages.retain(|message| message.role != Role::System);
        let is_named = |message: &Message<'_>| fields.message_id.as_ref() == Some(&message.id);
        let regenerates = fields.trigger == Some(Trigger::RegenerateMessage);
        // An approval can be given in a message that others have followed.
        let answered = messages.iter().rposition(|it| it.role == Role::Assistant && is_named(it));
        if let Some(at) = answered.filter(|_| !regenerates) {
            messages.truncate(at + 1);
        }
        let message = messages.pop().ok_or_else(|| Error::invalid("the request has no message"))?;
        if regenerates && message.role != Role::User {
            return Err(Error::invalid("to regenerate, send the user's message as the last one"));
        }
        let what = "a message's `parts`";
        let earlier = messages.iter().rfind(|it| it.role == Role::Assistant);
        let earlier = earlier.filter(|_| message.role == Role::User).map(|it| it.parts);
        let mut input = Self {
            id: fields.id,
            parts: parse_list(what, Some(message.parts))?,
            earlier_parts: parse_list(what, earlier)?,
            calls: HashMap::new(),
            client: read_client(fields.tools)?,
            regenerates: regenerates || is_named(&message),
            message,
        };
        let calls = input.answers().iter().enumerate();
        input.calls =
            calls.filter_map(|(at, part)| Some((part.tool_call_id.clone()?, at))).collect();
        Ok(input)
    }

    fn answers(&self) -> &[Part<'a>] {
        if self.message.role == Role::User { &self.earlier_parts } else { &self.parts }
    }

    /// The parts of the message that the stream adds to.
    fn reply(&self) -> &[Part<'a>] {
        if self.message.role == Role::Assistant { &self.parts } else { &[] }
    }

    fn is_cut_off(&self) -> bool {
        let mut last_step = self.reply().iter().rev().take_while(|part| part.kind != "step-start");
        last_step.any(|part| part.state.as_deref() == Some("streaming"))
    }

    pub fn held(&self) -> Held {
        let calls = |test: &dyn Fn(&Part<'_>) -> bool| {
            let parts = self.reply().iter().filter(|part| test(part));
            parts.filter_map(|part| part.tool_call_id.clone()).collect()
        };
        Held {
            is_cut_off: self.is_cut_off(),
            open: calls(&|part| !part.has_ended()),
            denied: calls(&|part| {
                part.approval.as_ref().is_some_and(|it| it.approved == Some(false))
            }),
            own_results: calls(&|part| part.has_ended() && !part.is_the_servers()),
        }
    }
}

impl Input for ChatInput<'_> {
    fn message(&self) -> Result<Option<Sent>, Error> {
        if self.message.role != Role::User {
            return Ok(None);
        }
        let mut content = Content::default();
        for part in &self.parts {
            match (part.kind.as_str(), &part.text, &part.url) {
                ("text", Some(text), _) => content.push_text(text),
                ("file", _, Some(url)) => content.push_file(
                    file_from_url(url, part.filename.as_deref()).map_err(Error::invalid)?,
                ),
                ("text" | "file", ..) => {
                    return Err(Error::invalid("a part lacks its `text`, or its `url`"));
                }
                _ => {}
            }
        }
        let (id, regenerates) = (self.message.id.clone(), self.regenerates);
        Ok(Some(Sent { id, content, client: self.client.clone(), regenerates }))
    }

    fn answer_to(&self, ask: &Ask) -> Result<Option<Answer>, Error> {
        let Some(part) = self.calls.get(&ask.call.id).and_then(|at| self.answers().get(*at)) else {
            return Ok(None);
        };
        let approval = part.approval.as_ref().filter(|approval| *approval.id == *ask.pause.id);
        let said = approval.and_then(|it| Some((it.approved?, it.reason.clone())));
        let decision = match (ask.wants, part.result(), said) {
            (Wants::Result, result, _) => {
                return Ok(result.map(|result| Answer::Result(result.map(Content::from))));
            }
            (Wants::Answer, Some(result), _) => {
                result.map_or_else(Decision::Reject, Decision::Answer)
            }
            (_, _, Some((false, reason))) => Decision::Reject(reason.unwrap_or_default()),
            (Wants::Answer, _, Some((true, reason))) => {
                let none =
                    "a question needs its answer, as the call's output or the approval's `reason`";
                Decision::Answer(reason.ok_or_else(|| Error::invalid(none))?)
            }
            (_, _, Some((true, _))) => Decision::Approve,
            (_, _, None) => return Ok(None),
        };
        Ok(Some(Answer::Decision(decision)))
    }

    fn seen(&self, _turn: &str) -> Seen {
        let parts = self.reply();
        let steps = parts.iter().filter(|part| part.kind == "step-start").count();
        let results = parts.iter().filter(|part| part.has_ended() && part.is_the_servers());
        Seen {
            steps: steps.saturating_sub(self.is_cut_off().into()),
            ids: parts.iter().filter_map(|it| it.tool_call_id.clone().or(it.id.clone())).collect(),
            results: results.filter_map(|part| part.tool_call_id.clone()).collect(),
        }
    }
}
