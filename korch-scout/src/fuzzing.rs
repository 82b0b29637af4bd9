//! The private parsers, for the targets in `fuzz/`.

use crate::Settings;
use crate::target::Target;

/// The host and the path of a target.
pub fn target(text: &str) -> Option<(String, String)> {
    text.parse::<Target>().ok().map(|target| (target.host, target.path))
}

/// The shell command of a query.
pub fn query(text: &str) -> Option<String> {
    crate::query::Query::compile(text, None).ok().map(|query| query.command)
}

/// The hosts of an SSH config file.
pub async fn hosts(ssh_config: std::path::PathBuf) -> Option<Vec<String>> {
    let config = crate::ssh::Config::load(&Settings { ssh_config, ..Settings::default() }).await;
    config.ok().map(|config| config.hosts.into_iter().collect())
}
