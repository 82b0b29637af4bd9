//! korch's requests against the types that the providers publish in their official SDKs.
//! `.ci/suites/providers` installs those, and names their Python in `KORCH_SDK_PYTHON`.

use std::io::Write;
use std::process::{Command, Stdio};

use korch_core::{
    ErrorCode, Message, ModelRequest, Reply, Schema, ToolCall, ToolList, ToolResult, ToolSpec,
};
use korch_models::Provider::{self, Anthropic, Bedrock, Gemini, OpenAiChat, OpenAiResponses};
use serde_json::{Value, json};

use crate::files::{mp3, pdf};
use crate::provider_tools::searching;
use crate::server::{Canned, Seen, Server};
use crate::wires::{End, call, calling, end, stream, sunny};
use crate::{answer, bedrock, picture, weather};

/// What the SDK has against each request; `None` for one that it takes.
fn judge(provider: Provider, requests: &[Seen]) -> Vec<Option<String>> {
    let python = std::env::var("KORCH_SDK_PYTHON").expect("KORCH_SDK_PYTHON has the SDKs");
    let mut judge = Command::new(python)
        .args([concat!(env!("CARGO_MANIFEST_DIR"), "/tests/sdk/judge.py"), &provider.to_string()])
        .stdin(Stdio::piped())
        .stdout(Stdio::piped())
        .spawn()
        .unwrap();
    let described = requests.iter().map(|sent| {
        let headers = sent.headers.iter().map(|(name, text)| (name.as_str(), text.to_str().unwrap()));
        json!({"path": sent.path, "headers": headers.collect::<Value>(), "text": sent.text, "body": sent.body})
    });
    write!(judge.stdin.take().unwrap(), "{}", described.collect::<Value>()).unwrap();
    let verdicts: Vec<_> =
        serde_json::from_slice(&judge.wait_with_output().unwrap().stdout).unwrap();
    assert_eq!(verdicts.len(), requests.len());
    verdicts
}

/// A first turn, tool results with reasoning sent back, files, a failed call by another model,
/// structured output, and a search that goes back.
async fn requests(provider: Provider, name: &str) -> Vec<Seen> {
    let (first, plain): (Canned, _) = match provider {
        Bedrock => (bedrock::calling(), bedrock::sunny()),
        // OpenAI itself gives no reasoning in this format.
        OpenAiChat => (
            stream(provider, [call(provider, "weather"), end(provider, End::Done)]),
            sunny(provider),
        ),
        _ => (calling(provider, "weather"), sunny(provider)),
    };
    let responses =
        [first, plain.clone(), plain.clone(), plain.clone(), searching(provider), plain];
    let server = Server::start(responses).await;
    let config = match provider {
        Bedrock => bedrock::signed(&server, name),
        _ => server.named(provider, name),
    };
    let config = config.temperature(0.5).max_output_tokens(999);
    let model = config.build().unwrap();
    let choice = json!({"properties": {"unit": {"enum": ["c", null]}, "days": {"type": "array"}}});
    let odd = [ToolSpec::new("3d.map", "", json!({})), ToolSpec::new("pick", "Pick.", choice)];
    let tools: ToolList = weather("weather").iter().cloned().chain(odd.map(Into::into)).collect();

    let mut messages = vec![Message::user("Hi")];
    for result in ["31 °C".into(), picture("")] {
        let mut request = ModelRequest::new(&messages, &tools);
        request.instructions = "Be brief.";
        let reply = model.complete(request).await.unwrap();
        answer(&mut messages, reply, result);
    }
    let with_files = |text| picture(text).file(pdf()).file(mp3());
    messages.push(Message::user(with_files("And here?")));
    answer(&mut messages, Reply::calling([ToolCall::new("3d.map", "")]), with_files("A map"));
    let foreign = ToolCall::new("gone", "{cut").with_id("an id|too odd");
    let failure = ToolResult::failed(&foreign, ErrorCode::ToolTimeout, "late");
    messages.extend([
        Message::Assistant(Reply::calling([foreign]).into()),
        Message::Tool(failure.into()),
    ]);
    model.complete(ModelRequest::new(&messages, &tools)).await.unwrap();

    let (schema, no_tools) = (weather("")[0].schema.clone(), ToolList::default());
    let mut request = ModelRequest::new(&messages, &no_tools);
    request.output = Some::<&Schema>(&schema);
    model.complete(request).await.unwrap();

    let model = match provider {
        OpenAiChat => model,
        Bedrock => {
            config.provider_tool(json!({"systemTool": {"name": "nova_grounding"}})).build().unwrap()
        }
        _ => config.provider_tool("web_search").build().unwrap(),
    };
    let mut messages = vec![Message::user("Hi")];
    for _ in 0..2 {
        let reply = model.complete(ModelRequest::new(&messages, &tools)).await.unwrap();
        answer(&mut messages, reply, "");
    }
    server.requests()
}

/// All requests pass, and each mistake makes the first request that it can be put in fail.
async fn check(provider: Provider, name: &str, mistakes: &[(&str, &str)]) {
    let good = requests(provider, name).await;
    let bad = mistakes.iter().map(|(right, wrong)| {
        let mut sent = good.iter().find(|sent| sent.text.contains(right)).expect(right).clone();
        sent.body = serde_json::from_str(&sent.text.replace(right, wrong)).unwrap();
        sent
    });
    let mut all: Vec<_> = good.iter().cloned().chain(bad).collect();
    if provider == Bedrock {
        all.push(Seen { text: "{}".into(), ..good[0].clone() });
    }
    for (at, (sent, verdict)) in all.iter().zip(judge(provider, &all)).enumerate() {
        assert_eq!(
            verdict.is_none(),
            at < good.len(),
            "{verdict:?} for request {at}: {}",
            sent.body
        );
    }
}

#[tokio::test]
#[ignore = "needs the providers' SDKs"]
async fn sdk_types_of_openai_take_responses() {
    let mistakes = [
        ("max_output_tokens", "max_tokens"),
        ("\"output\":\"31", "\"content\":\"31"),
        ("encrypted_content\":", "encrypted\":"),
        ("input_file", "file"),
        ("input_image", "image_url"),
        ("json_schema", "schema"),
        ("url_citation", "citation"),
    ];
    check(OpenAiResponses, "gpt-6.1-terra", &mistakes).await;
}

#[tokio::test]
#[ignore = "needs the providers' SDKs"]
async fn sdk_types_of_openai_take_chat_completions() {
    let mistakes = [
        ("\"system\"", "\"instructions\""),
        ("file_data", "data"),
        ("\"mp3\"", "\"mpeg\""),
        ("tool_call_id", "call_id"),
        ("\"url\"", "\"data\""),
        ("\"name\":\"output\",", ""),
    ];
    check(OpenAiChat, "gpt-5.5", &mistakes).await;
}

#[tokio::test]
#[ignore = "needs the providers' SDKs"]
async fn sdk_types_of_anthropic_take_messages() {
    let mistakes = [
        ("\"max_tokens\":999,", ""),
        ("tool_use_id", "id"),
        (",\"signature\":\"SIGNED\"", ""),
        ("image/gif", "image/bmp"),
        ("\"title\":\"May", "\"name\":\"May"),
        ("output_config", "output_format"),
        ("encrypted_index", "index"),
    ];
    check(Anthropic, "claude-sonnet-5", &mistakes).await;
}

#[tokio::test]
#[ignore = "needs the providers' SDKs"]
async fn sdk_types_of_google_take_gemini() {
    let mistakes = [
        ("\"string\"", "\"text\""),
        ("functionResponse", "functionResult"),
        ("thoughtSignature", "signature"),
        ("mimeType", "mediaType"),
        ("responseJsonSchema", "jsonSchema"),
        ("googleSearch", "webSearch"),
    ];
    check(Gemini, "gemini-3-pro", &mistakes).await;
}

/// The signature is made again by botocore, and fails for another body.
#[tokio::test]
#[ignore = "needs the providers' SDKs"]
async fn sdk_types_of_aws_take_converse() {
    let mistakes = [
        ("maxTokens", "max_tokens"),
        ("\"c1\"", "\"c 1\""),
        ("reasoningText", "thinking"),
        ("\"gif\"", "\"image/gif\""),
        ("\"pdf\"", "\"application/pdf\""),
        ("\"mp3\"", "\"audio/mpeg\""),
        ("textFormat", "format"),
    ];
    check(Bedrock, bedrock::CLAUDE, &mistakes).await;
}
