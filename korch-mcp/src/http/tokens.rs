//! The tokens of a login, in a file that only their owner can read.

use std::fs::{self, File};
use std::io::{self, ErrorKind};
use std::path::{Path, PathBuf};
use std::time::{SystemTime, UNIX_EPOCH};

use korch_core::Secret;
use oauth2::TokenResponse;
use rmcp::transport::auth::StoredCredentials;
use serde::{Deserialize, Serialize};
use sha2::{Digest, Sha256};

use super::Logins;
use crate::McpError;
use crate::config::replace_file;

/// How many seconds before its end a token is renewed.
const EARLY: u64 = 30;

#[derive(Clone, Serialize, Deserialize)]
pub(super) struct Tokens {
    pub(super) credentials: StoredCredentials,
    /// What the client got when it registered itself. A configured secret is never written down.
    pub(super) client_secret: Option<String>,
}

impl Tokens {
    pub(super) fn access(&self) -> Option<Secret> {
        Some(self.credentials.token_response.as_ref()?.access_token().secret().as_str().into())
    }

    pub(super) fn refresh(&self) -> Option<Secret> {
        Some(self.credentials.token_response.as_ref()?.refresh_token()?.secret().as_str().into())
    }

    pub(super) fn is_stale(&self) -> bool {
        let life = self.credentials.token_response.as_ref().and_then(TokenResponse::expires_in);
        let now = SystemTime::now().duration_since(UNIX_EPOCH).unwrap_or_default().as_secs();
        life.zip(self.credentials.token_received_at).is_some_and(|(life, received)| {
            now.saturating_sub(received) >= life.as_secs() - EARLY.min(life.as_secs() / 2)
        })
    }
}

/// None where the system has no data folder.
#[derive(Clone)]
pub(super) struct TokenFile(Option<PathBuf>);

impl TokenFile {
    /// Named after the address too, so that a token never goes to a server that took over a name.
    pub(super) fn of(logins: &Logins, name: &str, url: &str) -> Self {
        let usual = || Some(dirs::data_local_dir()?.join("korch").join("tokens"));
        let hash = Sha256::digest(format!("{name:?} {url}"));
        let hash: String = hash.iter().map(|byte| format!("{byte:02x}")).collect();
        Self(logins.folder.clone().or_else(usual).map(|folder| folder.join(hash + ".json")))
    }

    pub(super) fn load(&self) -> Option<Tokens> {
        serde_json::from_slice(&fs::read(self.0.as_ref()?).ok()?).ok()
    }

    pub(super) fn save(&self, tokens: &Tokens) -> Result<(), McpError> {
        self.change(|path| {
            make_folder(path)?;
            replace_file(path, &serde_json::to_string(tokens)?, None)
        })
    }

    pub(super) fn delete(&self) -> Result<bool, McpError> {
        self.change(|path| match fs::remove_file(path) {
            Err(error) if error.kind() == ErrorKind::NotFound => Ok(false),
            removed => removed.map(|()| true),
        })
    }

    /// Keeps other processes from refreshing while the guard lives: a refresh token may work once.
    pub(super) async fn lock(&self) -> Option<File> {
        let path = self.0.as_ref()?.with_extension("lock");
        let lock = move || File::create(path).ok().filter(|file| file.lock().is_ok());
        tokio::task::spawn_blocking(lock).await.ok()?
    }

    fn change<T>(&self, change: impl FnOnce(&Path) -> io::Result<T>) -> Result<T, McpError> {
        let path = self.0.as_ref();
        let path =
            path.ok_or_else(|| McpError::config("there is no data folder for tokens; set HOME"))?;
        change(path).map_err(|error| McpError::config(format_args!("{}: {error}", path.display())))
    }
}

fn make_folder(file: &Path) -> io::Result<()> {
    let mut folder = fs::DirBuilder::new();
    #[cfg(unix)]
    std::os::unix::fs::DirBuilderExt::mode(&mut folder, 0o700);
    folder.recursive(true).create(file.parent().unwrap_or(file))
}
