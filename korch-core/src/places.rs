//! Reads a host or a path that a person wrote.

use std::net::IpAddr;
use std::path::{Path, PathBuf};

/// Whether the host of a parsed URL is this machine, which no proxy should be asked to reach.
pub fn is_loopback(host: &str) -> bool {
    match host.trim_matches(['[', ']']).parse::<IpAddr>().map(|address| address.to_canonical()) {
        Ok(address) => address.is_loopback() || address.is_unspecified(),
        Err(_) => host.trim_end_matches('.').rsplit('.').next() == Some("localhost"),
    }
}

/// The path, with the user's home folder in place of a leading `~`.
pub fn expand_home(path: impl AsRef<Path>) -> PathBuf {
    let within = path.as_ref().strip_prefix("~").ok().zip(std::env::home_dir());
    within.map_or_else(|| path.as_ref().to_owned(), |(rest, home)| home.join(rest))
}

#[cfg(test)]
mod tests {
    use super::is_loopback;

    #[test]
    fn loopback_is_known_however_it_is_written() {
        let here =
            ["localhost.", "llm.localhost", "127.0.0.2", "0.0.0.0", "[::1]", "[::ffff:7f00:1]"];
        assert_eq!(here.map(is_loopback), [true; 6]);
        assert_eq!(["localhost.example", "notlocalhost", "192.0.2.1"].map(is_loopback), [false; 3]);
    }
}
