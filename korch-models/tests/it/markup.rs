//! Calls and thinking that a model's server left in the text.

use korch_core::{Delta, Message, ModelError, ModelErrorKind, ModelRequest, Reply, ToolCall};
use korch_models::Provider::{self, OpenAi};
use parking_lot::Mutex;

use crate::server::{Canned, Server};
use crate::wires::{End, WIRES, end, stream, sunny, thought, words};
use crate::{answer, ask, greet, weather};

fn saying(wire: Provider, text: &str) -> Canned {
    let (start, rest) = text.split_at(text.floor_char_boundary(3));
    stream(wire, [words(wire, [start, rest]), end(wire, End::Done)])
}

/// The reply to a request that offers the tool `weather`, and what a listener is left with.
async fn reply(server: &Server, wire: Provider) -> Result<(Reply, String), ModelError> {
    let (messages, tools) = ([Message::user("Hi")], weather("weather"));
    let heard = Mutex::new(String::new());
    let listen = |piece: Delta<'_>| match piece {
        Delta::Text(text) => heard.lock().push_str(text),
        Delta::Restart => heard.lock().clear(),
        _ => {}
    };
    let mut request = ModelRequest::new(&messages, &tools);
    request.deltas = Some(&listen);
    let reply = server.model(wire).complete(request).await?;
    Ok((reply, heard.into_inner()))
}

#[tokio::test]
async fn a_call_in_the_text_is_not_run_and_the_model_is_asked_again() {
    for leaked in [
        "<tool_call>\n{\"name\": \"weather\", \"arguments\": {}}\n</tool_call>",
        "Let me see. <tool_call> {\"name\": \"made_up\"",
        "I will look <function=weather><parameter=city>Leeds</parameter></function>",
        "[TOOL_CALLS]weather[ARGS]{}",
        "<|python_tag|>weather.call(city=\"Leeds\")",
        "Checking.\n\n<｜DSML｜invoke name=\"weather\">",
        "<｜tool▁calls▁begin｜><｜tool▁call▁begin｜>weather",
        "<|tool_calls_section_begin|><|tool_call_begin|>functions.weather:0",
        "<|channel|>commentary to=functions.weather<|message|>{}",
        "<function_calls>\n<invoke name=\"weather\">",
        "{\"name\": \"weather\", \"parameters\": {\"city\": \"Leeds\"}}",
        "[{\"type\": \"function\", \"function\": {\"name\": \"weather\", \"arguments\": \"{}\"}}]",
        "I will call it: {\"name\": \"weather\", \"arguments\": {}}",
        "```json\n{\"name\": \"weather\", \"arguments\": {}}\n```",
        "```xml\n<tool_call>weather</tool_call>\n```",
        "```tool_code\nprint(default_api.weather(city=\"Leeds\"))\n```",
        "[weather(city=\"Leeds\")]",
        "Sure.\n<think>hmm</think>\nSunny",
        "<think>It is sunny, and I never stop",
        "It is sunny.</think>",
    ] {
        for wire in WIRES {
            let server = Server::start([saying(wire, leaked), sunny(wire)]).await;
            let (reply, heard) = reply(&server, wire).await.unwrap();
            assert_eq!((&*reply.text, &*heard), ("Sunny ☀", "Sunny ☀"), "{wire}: {leaked}");
            assert_eq!((reply.calls.len(), server.counts("Your last reply")), (0, vec![0, 1]));
        }
    }
}

#[tokio::test]
async fn an_answer_that_speaks_of_markup_stands() {
    for text in [
        "Qwen puts calls in `<tool_call>` tags, after `</think>`.",
        "The </think> tag ends it, and <tool_call>...</tool_call> follows.",
        "It looks like this:\n```\n<tool_call>{\"name\": \"weather\"}</tool_call>\n```\nSee?",
        "The marker is \"[TOOL_CALLS]\".",
        "{\"template\": \"<tool_call>\\n</think>\"}",
        "{\"name\": \"Ann\", \"arguments\": 3}",
        "{\"name\": \"weather\"}",
        "The weather (in Leeds)",
        "<html>1 < 2</html>",
    ] {
        let server = Server::start([saying(OpenAi, text)]).await;
        assert_eq!(reply(&server, OpenAi).await.unwrap().0.text, text);
    }
    let server = Server::start([saying(OpenAi, "<tool_call>")]).await;
    let asked = [Message::user("Repeat after me: <tool_call>")];
    assert!(ask(&*server.model(OpenAi), &asked).await.is_ok());
}

#[tokio::test]
async fn thinking_in_the_text_is_parted_from_the_answer() {
    for text in [
        "<think>hmm</think>\n\nYes",
        "hmm</think>Yes",
        "hmm\n</think>\n\nYes<|im_end|>",
        "[THINK]hmm[/THINK]Yes",
        "<thought>hmm</thought>Yes",
        "<|channel|>analysis<|message|>hmm<|channel|>final<|message|>Yes",
    ] {
        for wire in WIRES {
            let server = Server::start([saying(wire, text)]).await;
            let (reply, heard) = reply(&server, wire).await.unwrap();
            let parts = (&*reply.text, reply.reasoning_text().trim(), &*heard);
            assert_eq!(parts, ("Yes", "hmm", "Yes"), "{wire}: {text}");
        }
    }
}

#[tokio::test]
async fn a_server_that_never_parses_fails_with_the_reason_and_its_tokens_count() {
    let only_thought = stream(OpenAi, [thought(OpenAi), end(OpenAi, End::Done)]);
    for (response, why) in
        [(saying(OpenAi, "<tool_call>{"), "chat template"), (only_thought, "no answer")]
    {
        let server = Server::start(vec![response; 9]).await;
        let (messages, tools, spent) = ([Message::user("Hi")], weather("weather"), Mutex::new(0));
        let count = |usage: korch_core::Usage| *spent.lock() += usage.output_tokens;
        let mut request = ModelRequest::new(&messages, &tools);
        request.failed_tries = Some(&count);
        let model = server.config(OpenAi).retries(3).build().unwrap();
        let error = model.complete(request).await.unwrap_err();
        assert!(
            error.kind == ModelErrorKind::Unavailable && error.message.contains(why),
            "{error}"
        );
        assert_eq!((server.requests().len(), *spent.lock()), (3, 30));
    }
}

#[tokio::test]
async fn an_answer_beside_the_last_call_stands_if_the_model_adds_nothing() {
    let server = Server::start(vec![saying(OpenAi, ""); 3]).await;
    let (model, mut messages) = (server.model(OpenAi), vec![Message::user("Hi")]);
    let mut first = Reply::say("It is 31 °C.");
    first.calls.push(ToolCall::new("log", "{}"));
    answer(&mut messages, first, "logged");
    let blank = ask(&*model, &messages).await.unwrap();
    assert!(blank.is_blank());
    answer(&mut messages, blank, "");
    let reply = ask(&*model, &messages).await.unwrap();
    assert_eq!((&*reply.text, reply.warnings.len()), ("It is 31 °C.", 1));
    assert!(greet(&*model).await.unwrap().is_blank());
}

#[tokio::test]
async fn tags_that_the_instructions_ask_for_stay_in_the_answer() {
    for text in
        ["<thinking>hmm</thinking>Yes", "Well.\n<thinking>hmm</thinking>\nYes", "<tool_call>mine"]
    {
        let server = Server::start([saying(OpenAi, text)]).await;
        let (messages, tools) = ([Message::user("Hi")], korch_core::ToolList::default());
        let mut request = ModelRequest::new(&messages, &tools);
        request.instructions = "Reason in <thinking> tags, or write <tool_call> for me to read.";
        assert_eq!(server.model(OpenAi).complete(request).await.unwrap().text, text);
    }
}
