//! Each kind of file on each wire.

use korch_core::{Content, File, Message, ModelErrorKind, Reply, ToolCall};
use korch_models::Provider::{self, Anthropic, Bedrock, Gemini, Ollama, OpenAi, OpenAiResponses};
use serde_json::{Value, json};

use crate::server::{Canned, Server};
use crate::wires::{WIRES, sunny};
use crate::{answer, ask, bedrock};

const PDF: &str = "JVBERi0x";
const MP3: &str = "SUQzBA==";

pub fn pdf() -> File {
    File::from_base64(PDF).unwrap().named("May's bill.pdf")
}

pub fn mp3() -> File {
    File::from_base64(MP3).unwrap()
}

fn asked_about(file: File) -> Vec<Message> {
    vec![Message::user(Content::from("What is this?").file(file))]
}

fn given_by_a_tool(file: File) -> Vec<Message> {
    let mut messages = vec![Message::user("Hi")];
    answer(
        &mut messages,
        Reply::calling([ToolCall::new("get", "")]),
        Content::default().file(file),
    );
    messages
}

/// The request, and the reply's warnings.
async fn send(wire: Provider, messages: &[Message]) -> (Value, Vec<String>) {
    let server =
        Server::start([if wire == Bedrock { bedrock::sunny() } else { sunny(wire) }]).await;
    let model = match wire {
        Bedrock => bedrock::signed(&server, bedrock::CLAUDE).build().unwrap(),
        _ => server.model(wire),
    };
    let reply = ask(&*model, messages).await.unwrap();
    (server.last().body, reply.warnings)
}

fn holds(value: &Value, part: &Value) -> bool {
    let inner = value.as_array().into_iter().flatten();
    let mut inner = inner.chain(value.as_object().into_iter().flat_map(|it| it.values()));
    value == part || inner.any(|it| holds(it, part))
}

#[tokio::test]
async fn a_file_goes_in_each_providers_own_form() {
    let (url, name) = (format!("data:application/pdf;base64,{PDF}"), "May's bill.pdf");
    let source = json!({"type": "base64", "media_type": "application/pdf", "data": PDF});
    let document = json!({"name": "May s bill pdf (1)", "format": "pdf", "source": {"bytes": PDF}});
    for (wire, file, part) in [
        (OpenAi, pdf(), json!({"type": "file", "file": {"filename": name, "file_data": url}})),
        (OpenAiResponses, pdf(), json!({"type": "input_file", "filename": name, "file_data": url})),
        (Anthropic, pdf(), source),
        (Gemini, pdf(), json!({"inlineData": {"mimeType": "application/pdf", "data": PDF}})),
        (Gemini, mp3(), json!({"inlineData": {"mimeType": "audio/mpeg", "data": MP3}})),
        (Bedrock, pdf(), json!({"document": document})),
        (Bedrock, mp3(), json!({"audio": {"format": "mp3", "source": {"bytes": MP3}}})),
    ] {
        for messages in [asked_about(file.clone()), given_by_a_tool(file)] {
            let (body, warnings) = send(wire, &messages).await;
            assert!(holds(&body, &part) && warnings.is_empty(), "{wire}: {body} {warnings:?}");
        }
    }
}

#[tokio::test]
async fn a_tools_audio_goes_only_to_a_chat_model_that_hears() {
    let part = json!({"type": "input_audio", "input_audio": {"format": "mp3", "data": MP3}});
    for (name, messages, is_sent) in [
        ("gpt-5", asked_about(mp3()), true),
        ("gpt-5", given_by_a_tool(mp3()), false),
        ("gpt-audio", given_by_a_tool(mp3()), true),
    ] {
        let server = Server::start([sunny(OpenAi)]).await;
        let reply = ask(&*server.named(OpenAi, name).build().unwrap(), &messages).await.unwrap();
        let sent = (holds(&server.last().body, &part), reply.warnings.is_empty());
        assert_eq!(sent, (is_sent, is_sent), "{name}");
    }
}

#[tokio::test]
async fn a_text_file_goes_as_text_in_its_place() {
    let mut content = Content::from("Add:").file(File::from_text("é,2").named("a.csv"));
    content.push_text("Thanks.");
    let text = json!("Add:\n<file name=\"a.csv\">\né,2\n</file>\nThanks.");
    for wire in WIRES.into_iter().chain([Bedrock]) {
        let (body, _) = send(wire, &[Message::user(content.clone())]).await;
        assert!(holds(&body, &text), "{wire}: {body}");
    }
}

#[tokio::test]
async fn a_file_with_no_form_fails_its_question_and_is_a_note_elsewhere() {
    let flac = File::from_bytes(b"fLaC\0").unwrap();
    for (wire, file) in
        [(Anthropic, mp3()), (OpenAiResponses, mp3()), (OpenAi, flac), (Ollama, pdf())]
    {
        let server = Server::start([sunny(wire)]).await;
        let mut messages = asked_about(file.clone());
        let error = ask(&*server.model(wire), &messages).await.unwrap_err();
        assert_eq!((error.kind, server.requests().len()), (ModelErrorKind::Lasting, 0));
        assert!(error.message.contains(&file.to_string()), "{error}");

        messages.push(Message::user("Then without it."));
        for messages in [messages, given_by_a_tool(file.clone())] {
            let (body, warnings) = send(wire, &messages).await;
            let body = body.to_string();
            assert!(body.contains("left out") && !body.contains(file.data()), "{body}");
            assert!(warnings[0].contains(file.media_type()), "{warnings:?}");
        }
    }
}

#[tokio::test]
async fn a_refused_pdf_fails_its_question_and_gives_way_in_a_result() {
    let refusal = Canned::refusal(400, "The PDF is password protected.");
    let server = Server::start([refusal.clone(), refusal, sunny(OpenAi)]).await;
    let model = server.model(OpenAi);
    let error = ask(&*model, &asked_about(pdf())).await.unwrap_err();
    assert!(error.message.contains("password protected"), "{error}");
    let reply = ask(&*model, &given_by_a_tool(pdf())).await.unwrap();
    assert!(reply.warnings[0].contains("application/pdf"));
    assert_eq!(server.counts(PDF), [1, 1, 0]);
}

#[tokio::test]
async fn bedrock_gets_documents_of_unique_names_and_no_cache_point_after_one() {
    let (body, _) =
        send(Bedrock, &[Message::user(Content::from("Hi").file(pdf()).file(pdf()))]).await;
    let blocks = body["messages"][0]["content"].as_array().unwrap();
    let names: Vec<_> = blocks.iter().map(|it| it["document"]["name"].as_str()).collect();
    assert_eq!(names, [None, Some("May s bill pdf (1)"), Some("May s bill pdf (2)")]);
}
