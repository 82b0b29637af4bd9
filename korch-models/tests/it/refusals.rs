//! What a model refuses is left out, and remembered.

use korch_core::{Message, ModelRequest, Reply, Schema, ToolCall, ToolList};
use korch_models::Provider::{Anthropic, Groq, OpenAi, OpenAiResponses};
use serde_json::{Value, json};

use crate::server::{Canned, Server};
use crate::wires::{calling, sunny};
use crate::{answer, ask, greet, picture};

const GIF: &str = "R0lGODlh";

/// A conversation in which each of so many calls gave an image.
fn screenshots(count: usize) -> Vec<Message> {
    let mut messages = vec![Message::user("Hi")];
    for number in 0..count {
        let call = Reply::calling([ToolCall::new("shot", "")]);
        answer(&mut messages, call, picture(&format!("shot {number}")));
    }
    messages
}

#[tokio::test]
async fn a_limit_on_images_is_learned_once_for_all_conversations() {
    for (status, words, sent) in [
        (400, "Too many images in this request: the most is 4", &[6, 4, 4][..]),
        (400, "At most 1 image(s) may be provided in one prompt.", &[6, 1, 1]),
        (400, "messages.3: too many images", &[6, 3, 3]),
        (400, "Invalid content type. image_url is only supported by certain models.", &[6, 0, 0]),
        (500, "image input is not supported - hint: provide the mmproj", &[6, 0, 0]),
        (400, "messages.3.content.1.image: exceeds 5 MB maximum", &[6, 1, 6]),
        (400, "You uploaded an unsupported image", &[6, 1, 6]),
    ] {
        let server =
            Server::start([Canned::refusal(status, words), sunny(OpenAi), sunny(OpenAi)]).await;
        let model = server.model(OpenAi);
        assert_eq!(ask(&*model, &screenshots(6)).await.unwrap().warnings.len(), 1);
        ask(&*model, &screenshots(6)).await.unwrap();
        assert_eq!(server.counts(GIF), sent, "{words}");
        let last = server.last().text;
        assert!(last.rfind("left out") < last.find(GIF) || sent[2] == 0, "the old ones give way");
    }
}

#[tokio::test]
async fn after_a_bad_image_new_ones_are_tried_until_two_fail_in_a_row() {
    let (no, call) = (Canned::refusal(400, "Could not process it"), calling(OpenAi, "shot"));
    let responses = [&no, &call, &call, &no, &call, &no, &call, &no, &call, &call];
    let server = Server::start(responses.map(Canned::clone)).await;
    let mut messages = screenshots(1);
    for _ in 0..6 {
        let reply = ask(&*server.model(OpenAi), &messages).await.unwrap();
        answer(&mut messages, reply, picture("a shot"));
    }
    assert_eq!(server.counts(GIF), [1, 0, 1, 2, 1, 1, 0, 1, 0, 0]);
}

#[tokio::test]
async fn a_server_that_takes_no_reasoning_is_sent_it_once() {
    let no = Canned::refusal(400, "property 'reasoning_content' is unsupported");
    let call = calling(OpenAi, "t");
    let server = Server::start([&call, &no, &call, &call, &call].map(Canned::clone)).await;
    let (model, mut messages) = (server.model(OpenAi), vec![Message::user("Hi")]);
    for _ in 0..4 {
        let reply = ask(&*model, &messages).await.unwrap();
        answer(&mut messages, reply, "ok");
    }
    assert_eq!(server.counts("hmm"), [0, 1, 0, 0, 0]);
}

#[tokio::test]
async fn signatures_that_are_refused_turn_after_turn_are_given_up() {
    let (no, call) = (Canned::refusal(400, "Invalid signature"), calling(Anthropic, "t"));
    let server =
        Server::start([&call, &no, &call, &no, &call, &call, &call].map(Canned::clone)).await;
    let mut messages = vec![Message::user("Hi")];
    for _ in 0..5 {
        let reply = ask(&*server.model(Anthropic), &messages).await.unwrap();
        answer(&mut messages, reply, "ok");
    }
    assert_eq!(server.counts("SIGNED"), [0, 1, 0, 1, 0, 0, 0]);
}

#[tokio::test]
async fn a_refused_format_is_remembered_for_its_schema_unless_an_image_was_the_cause() {
    let (no, yes) = (Canned::refusal(400, "no"), sunny(OpenAi));
    let responses = [&no, &no, &yes, &no, &yes, &yes, &yes];
    let server = Server::start(responses.map(Canned::clone)).await;
    let (model, tools) = (server.model(OpenAi), ToolList::default());
    for (field, images) in [("a", 1), ("a", 0), ("a", 0), ("b", 0)] {
        let schema = Schema::from(json!({"type": "object", "properties": {field: {}}}));
        let messages = screenshots(images);
        let mut request = ModelRequest::new(&messages, &tools);
        request.output = Some(&schema);
        model.complete(request).await.unwrap();
    }
    assert_eq!(server.counts("response_format"), [1, 0, 1, 1, 0, 0, 1]);
}

#[tokio::test]
async fn a_refused_setting_is_left_out_from_then_on() {
    for (wire, setting, words) in [
        (OpenAiResponses, "temperature", "Unsupported parameter: 'temperature'"),
        (OpenAiResponses, "include", "Encrypted content is not supported with this model."),
        (OpenAi, "stream_options", "Unrecognized request argument: stream_options"),
    ] {
        let server = Server::start([Canned::refusal(400, words), sunny(wire), sunny(wire)]).await;
        let model = server.config(wire).temperature(0.2).build().unwrap();
        greet(&*model).await.unwrap();
        let warnings = greet(&*model).await.unwrap().warnings;
        assert_eq!(server.counts(&format!("\"{setting}\"")), [1, 0, 0]);
        assert_eq!(warnings.len(), usize::from(setting == "temperature"));
    }
}

#[tokio::test]
async fn only_the_older_claudes_get_a_temperature() {
    let server = Server::start(vec![sunny(Anthropic); 4]).await;
    for name in
        ["claude-sonnet-5", "claude-opus-4-7", "claude-haiku-4-5", "claude-sonnet-4-20250514"]
    {
        greet(&*server.named(Anthropic, name).temperature(0.2).build().unwrap()).await.unwrap();
    }
    assert_eq!(server.counts("temperature"), [0, 0, 1, 1]);
}

#[tokio::test]
async fn korchs_own_output_limit_gives_way_and_the_users_does_not() {
    let named = Canned::refusal(400, "`max_tokens` must be less than or equal to `8192`");
    let over_rate =
        Canned::refusal(413, "Request too large on tokens per minute (TPM): Limit 6000");
    let server = Server::start([named.clone(), over_rate, sunny(Groq), sunny(Groq), named]).await;
    let model = server.model(Groq);
    greet(&*model).await.unwrap();
    greet(&*model).await.unwrap();
    greet(&*server.config(Groq).max_output_tokens(9000).build().unwrap()).await.unwrap_err();
    let limits: Value =
        server.requests().iter().map(|sent| sent.body["max_tokens"].clone()).collect();
    assert_eq!(limits, json!([32_000, 8192, 2048, 2048, 9000]));
}

#[tokio::test]
async fn a_template_that_is_strict_about_roles_gets_its_way() {
    let order = Canned::refusal(400, "Unexpected role 'user' after role 'tool'");
    let system = Canned::refusal(500, "System role not supported");
    let server = Server::start([order, system, sunny(OpenAi), sunny(OpenAi)]).await;
    let (model, messages, tools) = (server.model(OpenAi), screenshots(1), ToolList::default());
    let mut request = ModelRequest::new(&messages, &tools);
    request.instructions = "Be brief.";
    model.complete(request).await.unwrap();
    model.complete(request).await.unwrap();
    let sent = server.last().body["messages"].take();
    let roles: Vec<_> = sent.as_array().unwrap().iter().map(|message| &message["role"]).collect();
    assert_eq!(roles, ["user", "assistant", "tool", "assistant", "user"]);
    assert_eq!(sent[0]["content"], "Be brief.\n\nHi");
}
