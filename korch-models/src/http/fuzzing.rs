//! The wire formats without a connection, for the targets in `fuzz/`.

use hyper::StatusCode;
use hyper::header::HeaderMap;
use korch_core::{ModelError, ModelRequest, Reply};

use super::body::Settings;
use super::events::Events;
use crate::fault::Fault;
use crate::wire::{
    Anthropic, Chat, Draft, EmbeddingWire, Gemini, Ollama, Quirks, Reader, Responses, Tools, Turn,
    Wire,
};
use crate::{ModelConfig, Provider};

/// The body that a request is sent as, and the reply that these chunks make.
pub type Exchange = (Vec<u8>, Result<Reply, ModelError>);

/// One exchange in the format of this provider.
pub fn exchange(
    provider: Provider,
    request: ModelRequest<'_>,
    chunks: &[&[u8]],
) -> Option<Exchange> {
    let config = ModelConfig::new(provider, "model");
    match provider {
        Provider::Anthropic => on_wire::<Anthropic>(&config, request, chunks),
        #[cfg(feature = "bedrock")]
        Provider::Bedrock => on_wire::<crate::wire::Bedrock>(&config, request, chunks),
        Provider::Gemini => on_wire::<Gemini>(&config, request, chunks),
        Provider::Ollama => on_wire::<Ollama>(&config, request, chunks),
        Provider::OpenAiResponses => on_wire::<Responses>(&config, request, chunks),
        _ => on_wire::<Chat>(&config, request, chunks),
    }
}

fn on_wire<W: Wire>(
    config: &ModelConfig,
    request: ModelRequest<'_>,
    chunks: &[&[u8]],
) -> Option<Exchange> {
    let tools = request.tools.prepared(Tools::<W>::new);
    let mut turn = Turn::new::<W>(request, config, "origin", &tools.names, Quirks::known(config));
    if let Some(format) = request.output.and_then(|schema| W::output_format(schema.as_value())) {
        turn.set_format(format);
    }
    let body = Settings::new::<W>(config).ok()?.body::<W>(&turn, &tools.json, None);
    let (mut reader, mut draft) = (W::Reader::default(), Draft::new(&turn));
    let mut events = Events::new(W::FRAMING);
    let read = chunks.iter().copied().map(Some).chain([None]).try_for_each(|chunk| {
        events
            .feed(chunk, |event| if draft.closed { Ok(()) } else { reader.read(event, &mut draft) })
    });
    let reply = read.and_then(|()| draft.reply_from(&mut reader));
    reply.iter().for_each(|reply| _ = crate::wire::Unparsed::find(reply, &turn));
    Some((body, reply.map_err(|fault| fault.error)))
}

/// The error that a response stands for.
pub fn refusal(status: StatusCode, headers: &HeaderMap, body: &[u8]) -> ModelError {
    Fault::of_response(status, headers, body).error
}

/// The vectors in a response to so many texts, in each format that reads it.
pub fn embeddings(response: &[u8], texts: usize) -> Vec<Vec<Vec<f32>>> {
    let wires = [EmbeddingWire::OpenAi, EmbeddingWire::Gemini, EmbeddingWire::Ollama];
    wires.into_iter().filter_map(|wire| wire.read(response, texts).ok()).collect()
}
