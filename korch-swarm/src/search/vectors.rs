//! The vectors of an index's documents: from memory, from a cache file, or from the model.

use foldhash::HashMap;
use futures::{StreamExt, stream};
use korch_core::{CallContext, ModelError, Progress, TextRole};
use korch_journal::Digest;
use tokio::task::spawn_blocking;

use super::bm25::retain_by;
use super::cache_file::CacheFile;
use super::context::SearchContext;
use super::document::Document;
use super::embedder::{Embedder, Vector, dot, unusable};
use super::words::spaced;

/// About the 512 tokens that small models take.
const MAX_TEXT_BYTES: usize = 1500;
const BATCH_TEXTS: usize = 32;
const BATCHES_IN_FLIGHT: usize = 4;

/// A vector, and the digest of the text that it was made of.
type Keyed = (Digest, Vector);

#[derive(Default)]
pub(super) struct Vectors {
    /// The model and the number of dimensions that they have.
    space: Option<(Digest, usize)>,
    by_position: Vec<Option<Keyed>>,
    pub file: Option<CacheFile>,
    is_unsaved: bool,
}

/// What the model is sent of a document. It is masked before a split or a cut can disguise a secret.
pub(super) fn text_to_embed(document: &Document, context: &SearchContext) -> String {
    let Document { title, text, details } = document;
    let whole = [spaced(&context.mask(title)).into(), context.mask(text), context.mask(details)];
    let whole = whole.join("\n");
    let whole = whole.trim();
    // Providers refuse an empty text.
    if whole.is_empty() { "-" } else { &whole[..whole.floor_char_boundary(MAX_TEXT_BYTES)] }.into()
}

impl Vectors {
    pub fn retain(&mut self, is_kept: &[bool]) {
        retain_by(&mut self.by_position, is_kept);
        self.is_unsaved |= is_kept.contains(&false);
    }

    /// Gets a vector for each document that has none. If this fails or is dropped, those so far stay.
    pub async fn complete(
        &mut self,
        documents: &[Document],
        dimensions: usize,
        (embedder, context, call): (&Embedder, &SearchContext, &CallContext),
    ) -> Result<(), ModelError> {
        let space = (embedder.id, dimensions);
        let mut saved = HashMap::default();
        if self.space != Some(space) {
            if let Some(file) = self.file.clone() {
                let read = spawn_blocking(move || decode(&file.read()?, space)).await;
                saved = read.ok().flatten().unwrap_or_default();
            }
            self.by_position.clear();
        }
        // Until all that was saved is taken over, another try has to read it again.
        self.space.take_if(|known| *known != space);
        self.by_position.resize(documents.len(), None);
        let mut missing = Vec::new();
        for (position, document) in documents.iter().enumerate() {
            if self.by_position[position].is_none() {
                let key = Digest::of_bytes(text_to_embed(document, context).as_bytes());
                match saved.get(&key) {
                    Some(vector) => self.by_position[position] = Some((key, vector.clone())),
                    None => missing.push((position, key)),
                }
                tokio::task::coop::consume_budget().await;
            }
        }
        self.space = Some(space);
        self.is_unsaved |= saved.len() > documents.len();

        let batches: Vec<_> = missing.chunks(BATCH_TEXTS).map(<[_]>::to_vec).collect();
        let embed = |batch: Vec<(usize, Digest)>| async move {
            let texts = batch.iter().map(|(at, _)| text_to_embed(&documents[*at], context));
            let texts: Vec<_> = texts.collect();
            embedder.embed(&texts, TextRole::Document).await.map(|vectors| (batch, vectors))
        };
        let mut answers = stream::iter(batches).map(embed).buffer_unordered(BATCHES_IN_FLIGHT);
        let (mut done, total) = (0, missing.len());
        while let Some((batch, vectors)) = answers.next().await.transpose()? {
            for ((position, key), vector) in batch.into_iter().zip(vectors) {
                if vector.len() != dimensions {
                    embedder.forget();
                    return Err(unusable(format!("{dimensions} and {} dimensions", vector.len())));
                }
                self.by_position[position] = Some((key, vector));
                self.is_unsaved = true;
                done += 1;
            }
            let message = Some(format!("embedded {done} of {total} texts"));
            call.progress(Progress { done: done as f64, total: Some(total as f64), message });
        }
        Ok(())
    }

    pub fn similarities(&self, query: &[f32]) -> Vec<f32> {
        let similarity = |keyed: &Option<Keyed>| keyed.as_ref().map_or(0.0, |it| dot(&it.1, query));
        self.by_position.iter().map(similarity).collect()
    }

    pub async fn save(&mut self, context: &SearchContext) {
        let (Some(file), Some(space)) = (self.file.clone(), self.space) else { return };
        if !std::mem::take(&mut self.is_unsaved) {
            return;
        }
        let vectors: Vec<_> = self.by_position.iter().flatten().cloned().collect();
        if let Ok(Err(error)) = spawn_blocking(move || file.write(&encode(&vectors, space))).await {
            context.warn(&format!("the next start has to embed again: {error}"));
        }
    }
}

/// The space, then each digest in hex with its vector.
fn encode(vectors: &[Keyed], space: (Digest, usize)) -> Vec<u8> {
    let mut bytes = Digest::of(&space).to_string().into_bytes();
    for (key, vector) in vectors {
        bytes.extend(key.to_string().bytes());
        bytes.extend(vector.iter().flat_map(|it| it.to_le_bytes()));
    }
    bytes
}

fn decode(bytes: &[u8], space: (Digest, usize)) -> Option<HashMap<Digest, Vector>> {
    let heading = Digest::of(&space).to_string();
    let records = bytes.strip_prefix(heading.as_bytes())?;
    let read = |record: &[u8]| {
        let (key, numbers) = record.split_at(heading.len());
        let key = Digest::try_from(String::from_utf8(key.into()).ok()?).ok()?;
        Some((key, numbers.as_chunks().0.iter().map(|it| f32::from_le_bytes(*it)).collect()))
    };
    records.chunks_exact(heading.len() + space.1 * size_of::<f32>()).map(read).collect()
}
