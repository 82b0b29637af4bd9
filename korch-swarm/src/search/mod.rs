//! The one ranking behind tool search, memory and knowledge: BM25 over stemmed words, fused with
//! embeddings when the swarm [has them](crate::SwarmBuilder::embeddings).
//!
//! ```
//! use korch_swarm::search::Index;
//!
//! let index = Index::new(["We open at nine.", "Return a parcel within 30 days."]);
//! assert_eq!(index.search_words("returning parcels", 5)[0].position, 1);
//! ```

mod bm25;
mod cache_file;
mod context;
mod document;
mod embedder;
mod index;
mod tools;
mod vectors;
mod words;

pub use cache_file::CacheFile;
pub use context::SearchContext;
pub use document::Document;
pub(crate) use embedder::Embedder;
pub use index::{Hit, Index};
pub(crate) use tools::ToolIndex;
