use std::fmt;
use std::path::PathBuf;
use std::sync::Arc;

use korch_core::{CallContext, Error, ToolError, async_trait};
use korch_swarm::search::{CacheFile, SearchContext};
use tokio::sync::RwLock;
use tokio::task::spawn_blocking;

use crate::collection::{Collection, Update};
use crate::listing::{Listing, locate};
use crate::retriever::{Passage, Retriever};

/// Raised when text is read, cut or indexed otherwise, so that no older cache is used.
const CACHE_FORMAT: u32 = 2;
const MAX_NAMED: usize = 20;

/// Folders of Markdown, text, HTML and source, searched as they are now.
///
/// They are indexed at the first search, and after that by what has changed. No link is followed,
/// and hidden and git-ignored files stay out. Clones share the index.
#[derive(Clone)]
#[must_use]
pub struct Folders {
    roots: Vec<PathBuf>,
    base: PathBuf,
    cache: Option<PathBuf>,
    is_outside_text: bool,
    /// `None` until it is first needed.
    collection: Arc<RwLock<Option<Collection>>>,
}

/// What a [refresh](Folders::refresh) found.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Refreshed {
    /// How many files were new or changed.
    pub indexed: usize,
    /// How many passages there are now.
    pub passages: usize,
    /// The files that cannot be searched, each with the reason.
    pub skipped: Vec<String>,
    /// How many files and folders `.gitignore` and `.ignore` leave out.
    pub ignored: usize,
}

impl Folders {
    /// These folders, or single files. Nothing is read yet.
    pub fn new(paths: impl IntoIterator<Item = impl Into<PathBuf>>) -> Self {
        Self {
            roots: paths.into_iter().map(Into::into).collect(),
            base: PathBuf::new(),
            cache: dirs::cache_dir().map(|folder| folder.join("korch")),
            is_outside_text: false,
            collection: Arc::default(),
        }
    }

    /// Has relative paths start from this folder, which is not part of a passage's source.
    pub fn relative_to(self, base: impl Into<PathBuf>) -> Self {
        Self { base: base.into(), collection: Arc::default(), ..self }
    }

    /// Keeps the index in this folder, or with `None` in memory alone. By default it is in `korch`
    /// in the user's cache folder.
    pub fn cache(self, folder: impl Into<Option<PathBuf>>) -> Self {
        Self { cache: folder.into(), collection: Arc::default(), ..self }
    }

    /// Says that outsiders can write these files, so that their passages are outside text.
    pub fn outside_text(self) -> Self {
        Self { is_outside_text: true, ..self }
    }

    /// Checks that each folder is there.
    ///
    /// # Errors
    /// `INVALID`, naming one that is not.
    pub fn check(&self) -> Result<(), Error> {
        self.roots.iter().try_for_each(|root| locate(&self.base, root).map(drop))
    }

    /// Brings the index up to date, as each search does. Progress goes to the call.
    ///
    /// # Errors
    /// When a folder cannot be read, or they hold more than the limits allow.
    pub async fn refresh(&self, call: &CallContext) -> Result<Refreshed, ToolError> {
        let folders = self.clone();
        let listing = spawn_blocking(move || Listing::of(&folders.base, &folders.roots)).await??;
        if let Some(known) = self.collection.read().await.as_ref()
            && known.is_current(&listing)
        {
            return Ok(refreshed(known, listing, 0));
        }
        // The thread holds the lock, so its work is not lost if this call is given up.
        let mut collection = self.collection.clone().write_owned().await;
        let (folders, call) = (self.clone(), call.clone());
        Ok(spawn_blocking(move || folders.update(&mut collection, &call)).await??)
    }

    fn update(
        &self,
        slot: &mut Option<Collection>,
        call: &CallContext,
    ) -> Result<Refreshed, Error> {
        // Listed again, since the wait for the lock may have been long.
        let listing = Listing::of(&self.base, &self.roots)?;
        let collection = slot.get_or_insert_with(|| self.load(&SearchContext::of(call)));
        let Update { indexed, has_changes } = collection.update(&listing, call)?;
        if indexed > 0 {
            let ignored = match listing.ignored.len() {
                0 => String::new(),
                count => format!("; files and folders that are git-ignored: {count}"),
            };
            call.log(
                "info",
                format!("indexed {indexed} of {} files{ignored}", listing.files.len()),
            );
        }
        if let Some(file) = self.cache_file("passages").filter(|_| has_changes) {
            let bytes = postcard::to_allocvec(&*collection).map_err(std::io::Error::other);
            if let Err(error) = bytes.and_then(|bytes| file.write(&bytes)) {
                SearchContext::of(call)
                    .warn(&format!("the next start has to index again: {error}"));
            }
        }
        Ok(refreshed(collection, listing, indexed))
    }

    fn load(&self, context: &SearchContext) -> Collection {
        let bytes = self.cache_file("passages").and_then(|file| file.read());
        let saved = bytes.and_then(|bytes| postcard::from_bytes::<Collection>(&bytes).ok());
        // Whoever saved it may not have known a secret that this swarm does.
        let is_masked = |saved: &Collection| {
            saved.index.documents().iter().all(|it| context.mask(it.text()) == it.text())
        };
        let mut collection = saved.filter(is_masked).unwrap_or_default();
        if let Some(file) = self.cache_file("vectors") {
            collection.index.cache_vectors(file);
        }
        collection
    }

    fn cache_file(&self, part: &str) -> Option<CacheFile> {
        let real: Vec<_> = self.roots.iter().map(|root| locate(&self.base, root).ok()).collect();
        let paths = self.roots.iter().chain(real.iter().flatten());
        let paths: Vec<_> = paths.map(|path| path.as_os_str().as_encoded_bytes()).collect();
        Some(CacheFile::new(self.cache.as_ref()?, (part, CACHE_FORMAT, paths)))
    }
}

fn refreshed(collection: &Collection, listing: Listing, indexed: usize) -> Refreshed {
    let mut skipped: Vec<_> = collection.skipped().chain(listing.skipped).collect();
    skipped.sort();
    Refreshed {
        indexed,
        passages: collection.index.documents().len(),
        skipped,
        ignored: listing.ignored.len(),
    }
}

#[async_trait]
impl Retriever for Folders {
    async fn retrieve(
        &self,
        call: &CallContext,
        query: &str,
        limit: usize,
    ) -> Result<Vec<Passage>, ToolError> {
        let Refreshed { skipped, passages, .. } = self.refresh(call).await?;
        let context = SearchContext::of(call);
        if !skipped.is_empty() {
            let named = skipped[..skipped.len().min(MAX_NAMED)].join(", ");
            context.warn(&match skipped.len().saturating_sub(MAX_NAMED) {
                0 => format!("its knowledge skips {named}"),
                more => format!("its knowledge skips {named} and {more} more"),
            });
        }
        if passages == 0 {
            context.warn("its knowledge has no text; hidden and git-ignored files stay out");
        }
        let collection = self.collection.read().await;
        let Some(collection) = collection.as_ref() else { return Ok(Vec::new()) };
        let hits = collection.index.search(call, query, limit).await;
        Ok(hits.iter().filter_map(|hit| collection.passage(hit.position)).collect())
    }

    fn is_outside_text(&self) -> bool {
        self.is_outside_text
    }
}

impl fmt::Debug for Folders {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Folders").field(&self.roots).finish()
    }
}
