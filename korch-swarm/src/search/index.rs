use std::fmt;
use std::time::Duration;

use korch_core::{CallContext, ModelError, ModelErrorKind, TextRole};
use serde::{Deserialize, Serialize};
use tokio::sync::Mutex;
use tokio::time::{Instant, timeout_at};

use super::bm25::{Bm25, retain_by};
use super::cache_file::CacheFile;
use super::context::SearchContext;
use super::document::Document;
use super::embedder::Embedder;
use super::vectors::{Vectors, text_to_embed};

/// The share of embeddings in a fused score.
const MEANING_WEIGHT: f32 = 0.7;
/// How long one search waits for vectors. It is well within a tool's timeout.
const MAX_EMBEDDING_TIME: Duration = Duration::from_secs(120);

/// A document that matches a query.
#[derive(Clone, Copy, Debug, PartialEq)]
#[non_exhaustive]
pub struct Hit {
    /// Its place among the index's documents.
    pub position: usize,
    /// Higher is better. Only the scores of one search can be compared.
    pub score: f32,
}

/// Documents, ready to be searched.
///
/// One of a few hundred short texts can be made for each query, since the swarm keeps recent
/// vectors. A large one can be changed in place, and serialised for this version of korch.
#[derive(Default, Serialize, Deserialize)]
pub struct Index {
    documents: Vec<Document>,
    words: Bm25,
    #[serde(skip)]
    vectors: Mutex<Vectors>,
}

impl Index {
    /// Indexes these documents.
    pub fn new(documents: impl IntoIterator<Item = impl Into<Document>>) -> Self {
        let mut index = Self::default();
        index.extend(documents);
        index
    }

    /// The documents, in the order of their positions.
    pub fn documents(&self) -> &[Document] {
        &self.documents
    }

    /// Keeps the documents at these positions. Those after a gap move up.
    pub fn retain(&mut self, keep: impl FnMut(usize) -> bool) {
        let is_kept: Vec<_> = (0..self.documents.len()).map(keep).collect();
        if is_kept.contains(&false) {
            retain_by(&mut self.documents, &is_kept);
            self.words.retain(&is_kept);
            self.vectors.get_mut().retain(&is_kept);
        }
    }

    /// Keeps the documents' vectors in this file, so that another process need not ask for them.
    pub fn cache_vectors(&mut self, file: CacheFile) {
        self.vectors.get_mut().file = Some(file);
    }

    /// The best `limit` matches, best first, and of equal ones the earlier first.
    ///
    /// If the call's swarm has embeddings, any document can match; secrets are masked before text is
    /// sent. If that model fails, the search goes by words and the run's report warns.
    pub async fn search(&self, call: &CallContext, query: &str, limit: usize) -> Vec<Hit> {
        let context = SearchContext::of(call);
        let has_work = !query.trim().is_empty() && !self.documents.is_empty() && limit > 0;
        if let Some(embedder) = context.embedder.as_deref().filter(|_| has_work) {
            match self.similarities(query, (embedder, &context, call)).await {
                Ok(meaning) => return best(fuse(&meaning, &self.words.scores(query)), limit),
                Err(error) => context.warn(&format!("a search went by words alone: {error}")),
            }
        }
        self.search_words(query, limit)
    }

    /// As [`search`](Self::search), among the documents that share a word with the query.
    pub fn search_words(&self, query: &str, limit: usize) -> Vec<Hit> {
        let scores = self.words.scores(query).into_iter().take(self.documents.len());
        best(scores.enumerate().filter(|(_, score)| *score > 0.0), limit)
    }

    async fn similarities(
        &self,
        query: &str,
        means @ (embedder, context, _): (&Embedder, &SearchContext, &CallContext),
    ) -> Result<Vec<f32>, ModelError> {
        let deadline = Instant::now() + MAX_EMBEDDING_TIME;
        let late = |_| {
            let why = "embedding takes over 2 minutes; the next search goes on with it";
            ModelError::new(ModelErrorKind::Passing, why)
        };
        let query = [text_to_embed(&query.into(), context)];
        let query = timeout_at(deadline, embedder.embed(&query, TextRole::Query));
        let query = query.await.map_err(late)??.concat();
        let mut vectors = timeout_at(deadline, self.vectors.lock()).await.map_err(late)?;
        let completed = timeout_at(deadline, vectors.complete(&self.documents, query.len(), means));
        let completed = completed.await;
        vectors.save(context).await;
        completed.map_err(late)??;
        Ok(vectors.similarities(&query))
    }
}

impl<D: Into<Document>> Extend<D> for Index {
    fn extend<I: IntoIterator<Item = D>>(&mut self, documents: I) {
        let known = self.documents.len();
        self.documents.extend(documents.into_iter().map(Into::into));
        self.words.add(&self.documents[known..]);
    }
}

impl fmt::Debug for Index {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Index").field("documents", &self.documents.len()).finish_non_exhaustive()
    }
}

/// Adds standard scores, so that a rare word, such as an error's code, stands out in a large index.
fn fuse(meaning: &[f32], words: &[f32]) -> impl Iterator<Item = (usize, f32)> {
    let both = standardized(meaning).zip(standardized(words));
    both.map(|(meaning, words)| MEANING_WEIGHT * meaning + (1.0 - MEANING_WEIGHT) * words)
        .enumerate()
}

fn standardized(scores: &[f32]) -> impl Iterator<Item = f32> {
    let (wide, count) = (scores.iter().copied().map(f64::from), scores.len() as f64);
    let mean = wide.clone().sum::<f64>() / count;
    let deviation = (wide.clone().map(|it| (it - mean).powi(2)).sum::<f64>() / count).sqrt();
    wide.map(move |score| ((score - mean) / deviation.max(1e-6)) as f32)
}

fn best(scores: impl Iterator<Item = (usize, f32)>, limit: usize) -> Vec<Hit> {
    let mut hits: Vec<_> = scores.map(|(position, score)| Hit { position, score }).collect();
    let order = |a: &Hit, b: &Hit| b.score.total_cmp(&a.score).then(a.position.cmp(&b.position));
    if hits.len() > limit {
        hits.select_nth_unstable_by(limit, order);
        hits.truncate(limit);
    }
    hits.sort_unstable_by(order);
    hits
}
