//! Which store a command uses.

use std::path::PathBuf;

use korch::Runs;
use korch::store::Refusal;

use crate::exit::Failure;
use crate::output;

#[derive(clap::Args)]
pub struct StoreChoice {
    /// The store of runs [default: $KORCH_STORE, else a file in your data folder]
    #[arg(long, global = true, value_name = "PATH")]
    store: Option<PathBuf>,
}

impl StoreChoice {
    fn location(&self) -> Result<PathBuf, Failure> {
        let variable = || std::env::var_os("KORCH_STORE").filter(|path| !path.is_empty());
        let usual = || Some(dirs::data_local_dir()?.join("korch").join("runs.db"));
        let location = self.store.clone().or_else(|| variable().map(PathBuf::from)).or_else(usual);
        location.ok_or_else(|| Failure::refused("there is no data folder: give --store PATH"))
    }

    /// Opens the store, and makes it if it is missing.
    pub async fn open(&self) -> Result<Runs, Failure> {
        Ok(korch::store::SqliteStore::open(self.location()?)?.into())
    }

    /// A command on this store for a person to type, such as `korch resume r1`.
    pub fn command(&self, verb: &str, words: &[&str]) -> String {
        let store = self.store.as_ref().map(|path| path.to_string_lossy());
        let store = store.iter().flat_map(|path| ["--store", path]);
        let dashes = words.iter().any(|word| word.starts_with('-')).then_some("--");
        let words = [verb].into_iter().chain(store).chain(dashes).chain(words.iter().copied());
        words.fold(output::program(), |line, word| format!("{line} {}", output::quoted(word)))
    }
}

/// Refuses an id in use before any server is started. The store has the last word.
pub async fn check_unused(runs: &Runs, id: Option<&str>) -> Result<(), Failure> {
    match id {
        Some(id) if runs.summary(id).await.is_ok() => Err(Refusal::Exists.of(id).into()),
        _ => Ok(()),
    }
}
