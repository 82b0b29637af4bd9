//! The `SCOUT_*` variables.

use std::env;
use std::num::NonZeroUsize;
use std::path::PathBuf;
use std::str::FromStr;
use std::time::Duration;

use korch_core::Secret;
use korch_core::places::expand_home;

const MAX_DURATION: Duration = Duration::from_secs(365 * 24 * 60 * 60);

/// How Scout reaches hosts, and its limits. Each field names the variable that
/// [`from_env`](Self::from_env) takes it from.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Settings {
    /// `SCOUT_SSH_CONFIG`: the file that names the hosts; `~/.ssh/config` by default.
    pub ssh_config: PathBuf,
    /// `SCOUT_ALLOWLIST`: if not empty, only hosts that match one of these globs.
    pub allowlist: Vec<String>,
    /// `SCOUT_BLOCKLIST`: no host that matches one of these globs.
    pub blocklist: Vec<String>,
    /// `SCOUT_KNOWN_HOSTS`: the file of host keys, in place of the one that `ssh` would use.
    pub known_hosts: Option<PathBuf>,
    /// `SCOUT_STRICT_HOST_KEY_CHECKING`: if false, a host's first key is accepted and recorded.
    /// A changed key is refused either way.
    pub strict_host_key_checking: bool,
    /// `SCOUT_MAX_FILE_SIZE`: the bytes of a file or of a command's output that are kept, half from
    /// each end; 1 MiB.
    pub max_file_size: usize,
    /// `SCOUT_MAX_RESULT_SIZE`: the bytes of text in a result of the tool, for all its targets
    /// together; 90,000, which a swarm passes on whole.
    pub max_result_size: usize,
    /// `SCOUT_MASK_SECRETS`: private keys, tokens and the values of secret names are masked; true.
    pub mask_secrets: bool,
    /// `SCOUT_COMMAND_TIMEOUT`: how long connecting, a read or a command may take, and how long a
    /// transfer may stand still; 30 s.
    pub command_timeout: Duration,
    /// `SCOUT_IDLE_TIMEOUT`: how long an unused connection stays open; 60 s.
    pub idle_timeout: Duration,
    /// `SCOUT_MAX_POOL_SIZE`: how many connections are kept; 100.
    pub max_pool_size: usize,
    /// `SCOUT_LOCAL_ROOTS`: the local folders that a transfer may read and write; the working and
    /// temporary folders by default.
    pub local_roots: Vec<PathBuf>,
    /// `SCOUT_ENABLE_UI`: files, folders and logs come as pages, for MCP Apps and MCP-UI.
    pub enable_ui: bool,
}

/// How Scout listens for Streamable HTTP.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct HttpSettings {
    /// `SCOUT_HTTP_HOST`: the address to listen on; `127.0.0.1`.
    pub host: String,
    /// `SCOUT_HTTP_PORT`: 8000; 0 takes any free port.
    pub port: u16,
    /// `SCOUT_HTTP_NAMES`: further names by which clients address this machine.
    pub names: Vec<String>,
    /// `SCOUT_API_KEYS`: the keys that clients may use.
    pub api_keys: Vec<Secret>,
    /// `SCOUT_RATE_LIMIT_PER_MINUTE`: requests for each key; 60. 0 is no limit.
    pub rate_limit_per_minute: u32,
}

/// A variable whose value makes no sense.
#[derive(Clone, Debug, thiserror::Error)]
#[error("{name} is {value:?}, but must be {expected}")]
#[non_exhaustive]
pub struct SettingsError {
    /// The variable.
    pub name: &'static str,
    /// What it is set to.
    pub value: String,
    /// What it must be.
    pub expected: &'static str,
}

impl Default for Settings {
    fn default() -> Self {
        // Desktop clients start their servers in `/`, which must not open up the whole disk.
        let working = env::current_dir().ok().filter(|folder| folder.parent().is_some());
        Self {
            ssh_config: expand_home("~/.ssh/config"),
            allowlist: Vec::new(),
            blocklist: Vec::new(),
            known_hosts: None,
            strict_host_key_checking: true,
            max_file_size: 1 << 20,
            max_result_size: 90_000,
            mask_secrets: true,
            command_timeout: Duration::from_secs(30),
            idle_timeout: Duration::from_secs(60),
            max_pool_size: 100,
            local_roots: working.into_iter().chain([env::temp_dir()]).collect(),
            enable_ui: false,
        }
    }
}

impl Settings {
    /// The defaults, changed by the `SCOUT_*` variables that are set and not blank.
    ///
    /// # Errors
    /// Names the first variable whose value makes no sense.
    pub fn from_env() -> Result<Self, SettingsError> {
        Self::read(&Variables(&from_process))
    }

    fn read(vars: &Variables<'_>) -> Result<Self, SettingsError> {
        let usual = Self::default();
        let file = |text: &str| Some(expand_home(text)).filter(|path| path.is_file());
        let keys = |text: &str| (!text.eq_ignore_ascii_case("none")).then(|| expand_home(text));
        let room = |text: &str| text.parse().ok().filter(|bytes| *bytes >= 2000);
        let folders = |text: &str| {
            let folders = items(text, &[',', ':']).map(expand_home);
            folders.map(|path| path.is_dir().then_some(path)).collect()
        };
        Ok(Self {
            ssh_config: vars.get("SCOUT_SSH_CONFIG", "a file", file)?.unwrap_or(usual.ssh_config),
            allowlist: vars.globs("SCOUT_ALLOWLIST")?,
            blocklist: vars.globs("SCOUT_BLOCKLIST")?,
            known_hosts: vars.get("SCOUT_KNOWN_HOSTS", "a file: keys are always checked", keys)?,
            strict_host_key_checking: vars.switch("SCOUT_STRICT_HOST_KEY_CHECKING", true)?,
            max_file_size: vars.count("SCOUT_MAX_FILE_SIZE", usual.max_file_size)?,
            max_result_size: vars
                .get("SCOUT_MAX_RESULT_SIZE", "a whole number, 2000 or more", room)?
                .unwrap_or(usual.max_result_size),
            mask_secrets: vars.switch("SCOUT_MASK_SECRETS", true)?,
            command_timeout: vars.duration("SCOUT_COMMAND_TIMEOUT", usual.command_timeout)?,
            idle_timeout: vars.duration("SCOUT_IDLE_TIMEOUT", usual.idle_timeout)?,
            max_pool_size: vars.count("SCOUT_MAX_POOL_SIZE", usual.max_pool_size)?,
            local_roots: vars
                .get("SCOUT_LOCAL_ROOTS", "folders that exist, between commas or colons", folders)?
                .unwrap_or(usual.local_roots),
            enable_ui: vars.switch("SCOUT_ENABLE_UI", false)?,
        })
    }
}

impl HttpSettings {
    /// The settings in the environment, or `None` unless `SCOUT_TRANSPORT` is `http`.
    ///
    /// # Errors
    /// Names the first variable whose value makes no sense.
    pub fn from_env() -> Result<Option<Self>, SettingsError> {
        let vars = Variables(&from_process);
        let is_http = |text: &str| match text.to_ascii_lowercase().as_str() {
            "http" => Some(true),
            "stdio" => Some(false),
            _ => None,
        };
        if vars.get("SCOUT_TRANSPORT", "stdio or http", is_http)? != Some(true) {
            return Ok(None);
        }
        Ok(Some(Self {
            host: vars.parsed("SCOUT_HTTP_HOST", "an address")?.unwrap_or("127.0.0.1".into()),
            port: vars.parsed("SCOUT_HTTP_PORT", "a port, from 0 to 65535")?.unwrap_or(8000),
            names: vars.list("SCOUT_HTTP_NAMES"),
            api_keys: vars.list("SCOUT_API_KEYS").into_iter().map(Secret::from).collect(),
            rate_limit_per_minute: vars
                .parsed("SCOUT_RATE_LIMIT_PER_MINUTE", "a whole number")?
                .unwrap_or(60),
        }))
    }
}

fn from_process(name: &str) -> Option<String> {
    env::var_os(name).map(|value| value.to_string_lossy().into_owned())
}

fn items<'a>(text: &'a str, separators: &'a [char]) -> impl Iterator<Item = &'a str> {
    text.split(separators).map(str::trim).filter(|item| !item.is_empty())
}

struct Variables<'a>(&'a dyn Fn(&str) -> Option<String>);

impl Variables<'_> {
    fn get<T>(
        &self,
        name: &'static str,
        expected: &'static str,
        parse: impl Fn(&str) -> Option<T>,
    ) -> Result<Option<T>, SettingsError> {
        let value = self.0(name).filter(|value| !value.trim().is_empty());
        value
            .map(|value| parse(value.trim()).ok_or(SettingsError { name, value, expected }))
            .transpose()
    }

    fn parsed<T: FromStr>(
        &self,
        name: &'static str,
        expected: &'static str,
    ) -> Result<Option<T>, SettingsError> {
        self.get(name, expected, |text| text.parse().ok())
    }

    fn list(&self, name: &str) -> Vec<String> {
        items(&self.0(name).unwrap_or_default(), &[',']).map(String::from).collect()
    }

    fn globs(&self, name: &'static str) -> Result<Vec<String>, SettingsError> {
        let checked = |item: &str| glob::Pattern::new(item).is_ok().then(|| item.to_owned());
        let globs = |text: &str| items(text, &[',', ' ']).map(checked).collect();
        Ok(self.get(name, "globs between commas", globs)?.unwrap_or_default())
    }

    fn count(&self, name: &'static str, usual: usize) -> Result<usize, SettingsError> {
        Ok(self.parsed(name, "a whole number above 0")?.map_or(usual, NonZeroUsize::get))
    }

    fn switch(&self, name: &'static str, usual: bool) -> Result<bool, SettingsError> {
        let parse = |text: &str| match text.to_ascii_lowercase().as_str() {
            "true" | "1" | "yes" | "on" => Some(true),
            "false" | "0" | "no" | "off" => Some(false),
            _ => None,
        };
        Ok(self.get(name, "true or false", parse)?.unwrap_or(usual))
    }

    fn duration(&self, name: &'static str, usual: Duration) -> Result<Duration, SettingsError> {
        let parse = |text: &str| {
            let duration = text.parse::<korch_core::HumanDuration>().ok().map(Duration::from);
            duration.filter(|duration| !duration.is_zero() && *duration <= MAX_DURATION)
        };
        let expected = "seconds, or a time such as 2m: above 0, and a year at most";
        Ok(self.get(name, expected, parse)?.unwrap_or(usual))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn with(name: &str, value: &str) -> Result<Settings, SettingsError> {
        Settings::read(&Variables(&|asked| (asked == name).then(|| value.to_owned())))
    }

    #[test]
    fn values_are_read_as_people_type_them() {
        for (typed, millis) in [("45", 45_000), (" 0.5 ", 500), ("2m", 120_000), ("", 30_000)] {
            let timeout = with("SCOUT_COMMAND_TIMEOUT", typed).unwrap().command_timeout;
            assert_eq!(timeout.as_millis(), millis);
        }
        assert!(with("SCOUT_ENABLE_UI", "True").unwrap().enable_ui);
        assert_eq!(with("SCOUT_BLOCKLIST", "db*, vault,").unwrap().blocklist, ["db*", "vault"]);
        assert_eq!(with("MCP_CAT_MAX_FILE_SIZE", "5").unwrap().max_file_size, 1 << 20);
    }

    #[test]
    fn nonsense_is_an_error_that_names_the_variable() {
        for (name, value) in [
            ("SCOUT_COMMAND_TIMEOUT", "1e300"),
            ("SCOUT_IDLE_TIMEOUT", "-1"),
            ("SCOUT_MAX_POOL_SIZE", "0"),
            ("SCOUT_MAX_RESULT_SIZE", "100"),
            ("SCOUT_STRICT_HOST_KEY_CHECKING", "ture"),
            ("SCOUT_KNOWN_HOSTS", "none"),
            ("SCOUT_BLOCKLIST", "db[1"),
            ("SCOUT_SSH_CONFIG", "/no/such/file"),
            ("SCOUT_LOCAL_ROOTS", "/:/no/such/folder"),
        ] {
            assert_eq!(with(name, value).unwrap_err().name, name);
        }
    }
}
