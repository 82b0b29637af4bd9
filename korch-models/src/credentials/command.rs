use std::io;
use std::path::{Path, PathBuf};
use std::process::Stdio;
use std::time::{Duration, SystemTime};

use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::Value;
use tokio::io::{AsyncRead, AsyncReadExt};
use tokio::process::Command;

use super::Credential;

const MAX_OUTPUT_BYTES: u64 = 64 << 10;

/// A program that prints a token, or JSON with a token or AWS keys. It is run without a shell.
#[derive(Clone, PartialEq, Eq, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(crate) struct CredentialCommand {
    /// The program.
    command: PathBuf,
    /// Its arguments.
    #[serde(default)]
    args: Vec<String>,
    #[serde(skip)]
    folder: Option<PathBuf>,
}

impl CredentialCommand {
    pub fn new(command: impl Into<PathBuf>, args: impl IntoIterator<Item: Into<String>>) -> Self {
        Self {
            command: command.into(),
            args: args.into_iter().map(Into::into).collect(),
            folder: None,
        }
    }

    /// Runs it in this folder, from which a relative path to it starts too.
    pub fn run_in(&mut self, folder: &Path) {
        let folder = std::path::absolute(folder).ok();
        self.command = korch_core::places::expand_home(&self.command);
        if let Some(folder) = folder.as_ref().filter(|_| self.command.components().count() > 1) {
            self.command = folder.join(&self.command);
        }
        self.folder = folder;
    }

    /// No error quotes the arguments or the output, as they may hold a secret.
    pub(super) async fn run(&self) -> Result<Credential, String> {
        let name = self.command.display();
        let printed = self.output().await.map_err(|why| format!("`{name}` failed: {why}"))?;
        parse(&printed).ok_or_else(|| {
            format!("`{name}` printed neither one token nor JSON with a token or AWS keys")
        })
    }

    async fn output(&self) -> io::Result<String> {
        let mut command = Command::new(&self.command);
        command.args(&self.args).stdin(Stdio::null()).stdout(Stdio::piped()).stderr(Stdio::piped());
        if let Some(folder) = &self.folder {
            command.current_dir(folder);
        }
        let mut child = command.kill_on_drop(true).spawn()?;
        let (stdout, stderr) =
            tokio::try_join!(read(child.stdout.take()), read(child.stderr.take()))?;
        let status = child.wait().await?;
        if !status.success() {
            return Err(io::Error::other(format!(
                "{status}: {}",
                korch_core::mask_credentials(stderr.trim())
            )));
        }
        Ok(stdout)
    }
}

async fn read(pipe: Option<impl AsyncRead + Unpin>) -> io::Result<String> {
    let mut bytes = Vec::new();
    if let Some(pipe) = pipe {
        pipe.take(MAX_OUTPUT_BYTES + 1).read_to_end(&mut bytes).await?;
    }
    if bytes.len() as u64 > MAX_OUTPUT_BYTES {
        return Err(io::Error::other(format!("it printed over {} KiB", MAX_OUTPUT_BYTES >> 10)));
    }
    Ok(String::from_utf8_lossy(&bytes).into())
}

/// Reads what `gcloud`, `az` and `aws` print, an OAuth response, or a bare token.
fn parse(printed: &str) -> Option<Credential> {
    let printed = printed.trim_start_matches('\u{feff}').trim();
    let is_token = |text: &&str| !text.is_empty() && text.bytes().all(|it| it.is_ascii_graphic());
    let json = match serde_json::from_str(printed) {
        Ok(json @ Value::Object(_)) => json,
        Ok(Value::String(token)) => return Some(&*token).filter(is_token).map(Credential::token),
        _ => return Some(printed).filter(is_token).map(Credential::token),
    };
    let text = |key: &str| json[key].as_str().filter(is_token);
    let credential = match (text("AccessKeyId"), text("SecretAccessKey")) {
        (Some(key_id), Some(secret_key)) => {
            Credential::aws(key_id, secret_key, text("SessionToken"))
        }
        _ => {
            Credential::token(["access_token", "accessToken", "token"].into_iter().find_map(text)?)
        }
    };
    let seconds = |key: &str| json[key].as_u64().or_else(|| text(key)?.parse().ok());
    let time = |key: &str| match seconds(key) {
        Some(seconds) => SystemTime::UNIX_EPOCH.checked_add(Duration::from_secs(seconds)),
        None => humantime::parse_rfc3339(text(key)?).ok(),
    };
    let expiry = ["Expiration", "expires_on", "expires_at", "expiry"].into_iter().find_map(time);
    Some(match (expiry, seconds("expires_in")) {
        (Some(time), _) => credential.expires_at(time),
        (None, Some(seconds)) => credential.expires_in(Duration::from_secs(seconds)),
        (None, None) => credential,
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_output_of_each_clouds_command_is_read() {
        let expiry = SystemTime::UNIX_EPOCH + Duration::from_secs(1_800_000_000);
        let token = Credential::token("ey.J-1");
        for (printed, expected) in [
            ("\u{feff}ey.J-1\r\n", Some(token.clone())),
            ("\"ey.J-1\"\n", Some(token.clone())),
            (
                r#"{"accessToken": "ey.J-1", "expiresOn": "local time", "expires_on": 1800000000}"#,
                Some(token.expires_at(expiry)),
            ),
            (
                r#"{"Version": 1, "AccessKeyId": "AK", "SecretAccessKey": "s", "SessionToken": "t",
                    "Expiration": "2027-01-15T08:00:00+00:00"}"#,
                Some(Credential::aws("AK", "s", Some("t")).expires_at(expiry)),
            ),
            ("Please log in first", None),
            (r#"{"error":"expired"}"#, None),
            ("", None),
        ] {
            assert_eq!(parse(printed), expected, "{printed}");
        }
        assert!(
            parse(r#"{"access_token": "a", "expires_in": "60"}"#).unwrap().expires_at.is_some()
        );
    }
}
