//! Which store a command uses.

use std::path::PathBuf;
use std::sync::OnceLock;

use korch::Runs;
use korch::store::Refusal;

use crate::exit::Failure;
use crate::output;

/// The file of this process's store, which no workspace may reach.
pub static FILE: OnceLock<PathBuf> = OnceLock::new();

#[derive(Clone, clap::Args)]
pub struct StoreChoice {
    /// The store of runs: a file, or a postgres:// URL [default: $KORCH_STORE, else a file in your data folder]
    #[arg(long, global = true, value_name = "PATH")]
    store: Option<PathBuf>,
    /// What `korch resume` needs besides the store.
    #[arg(skip)]
    resume_options: Vec<String>,
}

impl StoreChoice {
    fn location(&self) -> Result<PathBuf, Failure> {
        let variable = || std::env::var_os("KORCH_STORE").filter(|path| !path.is_empty());
        let usual = || Some(dirs::data_local_dir()?.join("korch").join("runs.db"));
        let location = self.store.clone().or_else(|| variable().map(PathBuf::from)).or_else(usual);
        location.ok_or_else(|| Failure::refused("there is no data folder: give --store PATH"))
    }

    /// Sets [`FILE`], unless the store is a server.
    pub fn note_file(&self) {
        if let Some(file) = self.location().ok().filter(|it| !it.to_str().is_some_and(is_url)) {
            _ = FILE.set(file);
        }
    }

    /// Opens the store, and makes it if it is missing.
    pub async fn open(&self) -> Result<Runs, Failure> {
        let location = self.location()?;
        match location.to_str().filter(|text| is_url(text)) {
            #[cfg(feature = "postgres")]
            Some(url) => Ok(korch::store::PostgresStore::connect(url).await?.into()),
            #[cfg(not(feature = "postgres"))]
            Some(_) => Err(Failure::refused(
                "this korch was built without PostgreSQL: build it with `--features postgres`",
            )),
            None => Ok(korch::store::SqliteStore::open(location)?.into()),
        }
    }

    /// The same store, whose [commands](Self::command) to resume have these options too.
    #[must_use]
    pub fn resuming_with(&self, resume_options: Vec<String>) -> Self {
        Self { resume_options, ..self.clone() }
    }

    /// A command on this store for a person to type, such as `korch resume r1`. The verb may
    /// have flags.
    pub fn command(&self, verb: &str, words: &[&str]) -> String {
        self.command_with(verb, if verb == "resume" { &self.resume_options } else { &[] }, words)
    }

    /// As [`command`](Self::command), with these options.
    pub fn command_with(&self, verb: &str, options: &[String], words: &[&str]) -> String {
        let store = self.store.as_ref().map(|path| without_password(&path.to_string_lossy()));
        let store = store.iter().flat_map(|path| ["--store", path]);
        let store = store.chain(options.iter().map(String::as_str));
        let dashes = words.iter().any(|word| word.starts_with('-')).then_some("--");
        let words = verb.split(' ').chain(store).chain(dashes).chain(words.iter().copied());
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

/// A mistyped URL counts too, or its password would become the name of a folder.
fn is_url(store: &str) -> bool {
    let store = store.trim_start().to_ascii_lowercase();
    store.contains("://") || store.starts_with("postgres:") || store.starts_with("postgresql:")
}

/// A store as it can be shown. Whoever types it again gives the password in `PGPASSWORD`.
fn without_password(store: &str) -> String {
    let Some((scheme, rest)) = store.split_once("://") else { return store.into() };
    let (user, rest) = match rest.split_once('@') {
        Some((login, rest)) => (format!("{}@", login.split(':').next().unwrap_or_default()), rest),
        None => (String::new(), rest),
    };
    let (place, query) = rest.split_once('?').unwrap_or((rest, ""));
    let kept: Vec<_> =
        query.split('&').filter(|setting| !setting.starts_with("password=")).collect();
    format!("{scheme}://{user}{place}?{}", kept.join("&")).trim_end_matches('?').into()
}

#[cfg(test)]
mod tests {
    use super::without_password;

    #[test]
    fn a_store_is_shown_without_its_password() {
        for (given, shown) in [
            ("postgres://me:a:b/c?d@db/runs", "postgres://me@db/runs"),
            (
                "postgres://db:5/runs?password=a&sslmode=require",
                "postgres://db:5/runs?sslmode=require",
            ),
            ("a:b@c/runs.db", "a:b@c/runs.db"),
        ] {
            assert_eq!(without_password(given), shown);
        }
    }
}
