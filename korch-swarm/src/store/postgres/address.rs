//! A database's URL, read as libpq reads it.

use std::collections::BTreeMap;
use std::time::Duration;

use percent_encoding::percent_decode_str;
use tokio_postgres::Config;
use tokio_postgres::config::{ChannelBinding, Host, SslMode};
use tokio_postgres_rustls::MakeRustlsConnect;

use super::tls::{Check, Tls};

/// The settings that the driver leaves to its user, each with the variable that it defaults to.
const TLS_SETTINGS: [(&str, &str); 4] = [
    ("sslmode", "PGSSLMODE"),
    ("sslrootcert", "PGSSLROOTCERT"),
    ("sslcert", "PGSSLCERT"),
    ("sslkey", "PGSSLKEY"),
];

#[derive(Clone)]
pub(super) struct Address {
    pub config: Config,
    pub tls: MakeRustlsConnect,
    /// The host, port and database, for messages.
    pub name: String,
}

impl Address {
    /// No error holds any part of the password.
    pub fn read(url: &str, variable: impl Fn(&str) -> Option<String>) -> Result<Self, String> {
        let (scheme, rest) = url.trim().split_once("://").unwrap_or_default();
        if !["postgres", "postgresql"].contains(&scheme.to_ascii_lowercase().as_str()) {
            return Err("it must begin with postgres:// or postgresql://".into());
        }
        let (login, rest) = rest.split_at(rest.find('@').map_or(0, |at| at + 1));
        let (place, query) = rest.split_once('?').unwrap_or((rest, ""));
        if place.contains('@') || query.split('&').any(is_stray) || is_query(login) {
            return Err("write an @ in a user name, a password or a setting as %40".into());
        }
        let (mut own, mut others) = (BTreeMap::new(), Vec::new());
        for setting in query.split('&').filter(|setting| !setting.is_empty()) {
            match setting.split_once('=') {
                Some((name, value)) if TLS_SETTINGS.iter().any(|(known, _)| name == *known) => {
                    own.insert(name, percent_decode_str(value).decode_utf8_lossy().into_owned());
                }
                _ => others.push(setting),
            }
        }
        let [mode, roots, certificate, key] =
            TLS_SETTINGS.map(|(name, default)| own.remove(name).or_else(|| variable(default)));

        let url = format!("postgres://{login}{place}?{}", others.join("&"));
        let mut config: Config = url.parse().map_err(|why| super::causes(&why))?;
        let is_system = roots.as_deref() == Some("system");
        let with_roots = if roots.is_some() { Check::Issuer } else { Check::Nothing };
        let (ssl_mode, check) = match mode.as_deref() {
            None | Some("require" | "verify-ca") if is_system => (SslMode::Require, Check::Name),
            Some("disable") => (SslMode::Disable, Check::Nothing),
            None | Some("allow" | "prefer") => (SslMode::Prefer, with_roots),
            Some("require") => (SslMode::Require, with_roots),
            Some("verify-ca") if roots.is_some() => (SslMode::Require, Check::Issuer),
            // Anybody can get a certificate from a public issuer, so only its name proves something.
            Some("verify-ca" | "verify-full") => (SslMode::Require, Check::Name),
            Some(other) => {
                return Err(format!(
                    "`{other}` is no sslmode; there are disable, allow, prefer, require, verify-ca and verify-full"
                ));
            }
        };
        config.ssl_mode(ssl_mode);
        complete(&mut config, variable);
        let binds = config.get_channel_binding() == ChannelBinding::Require;
        let tls = Tls { check, binds, roots: roots.filter(|_| !is_system), certificate, key };
        Ok(Self { name: name_of(&config)?, tls: tls.connector()?, config })
    }
}

/// Whether a setting is rather the end of a password, and the host after it.
fn is_stray(setting: &str) -> bool {
    setting.split('=').next().is_some_and(|name| name.contains('@'))
}

/// Whether what stands before an @ is rather a host, a database and settings.
fn is_query(login: &str) -> bool {
    login
        .split_once('/')
        .and_then(|(_, rest)| rest.split_once('?'))
        .is_some_and(|(_, rest)| rest.contains('='))
}

fn complete(config: &mut Config, variable: impl Fn(&str) -> Option<String>) {
    if let (None, Some(user)) = (config.get_user(), variable("PGUSER")) {
        config.user(user);
    }
    if let (None, Some(password)) = (config.get_password(), variable("PGPASSWORD")) {
        config.password(password);
    }
    if config.get_application_name().is_none() {
        config.application_name("korch");
    }
    if config.get_connect_timeout().is_none() {
        config.connect_timeout(Duration::from_secs(10));
    }
    // The usual two hours would leave a run hanging on a server that has vanished.
    if config.get_tcp_user_timeout().is_none() {
        config.tcp_user_timeout(Duration::from_secs(30));
    }
    config.keepalives_idle(config.get_keepalives_idle().min(Duration::from_secs(15)));
}

fn name_of(config: &Config) -> Result<String, String> {
    let host = match (config.get_hosts().first(), config.get_hostaddrs().first()) {
        (Some(Host::Tcp(host)), _) => host.clone(),
        #[cfg(unix)]
        (Some(Host::Unix(folder)), _) => folder.display().to_string(),
        (None, Some(address)) => address.to_string(),
        (None, None) => return Err("it names no host".into()),
    };
    let port = config.get_ports().first().unwrap_or(&5432);
    Ok(format!("{host}:{port}/{}", config.get_dbname().unwrap_or_default()))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn read(url: &str) -> Result<Address, String> {
        Address::read(url, |name| (name == "PGPASSWORD").then(|| "from-variable".into()))
    }

    #[test]
    fn urls_are_read_as_people_write_them() {
        let address =
            read(" postgresql://me:p%40ss@db:6/runs?sslmode=require&options=-c%20a%3Db\n");
        let Address { config, name, .. } = address.unwrap();
        assert_eq!((name.as_str(), config.get_ssl_mode()), ("db:6/runs", SslMode::Require));
        assert_eq!(
            (config.get_password(), config.get_options()),
            (Some(&b"p@ss"[..]), Some("-c a=b"))
        );
        let config = read("postgres://me@db/runs").unwrap().config;
        assert_eq!(config.get_password(), Some(&b"from-variable"[..]));
        let config = read("postgres://me:a/b?c#d@db/runs").unwrap().config;
        assert_eq!(config.get_password(), Some(&b"a/b?c#d"[..]));
    }

    #[test]
    fn a_mistake_is_named_without_the_password() {
        for (url, named) in [
            ("postgres://me:hunter@two@db/runs", "%40"),
            ("postgres://me:hunter@two?x@db/runs", "%40"),
            ("postgres://db/runs?password=hunter@two", "%40"),
            ("postgres://me:hunter@db/runs?sslmode=yes", "verify-full"),
            ("postgres://me:hunter@db/runs?colour=red", "colour"),
            ("postgres://me:hunter@db:x/runs", "port"),
            ("postgres://me:hunter@db/runs?sslrootcert=/no/such.pem", "/no/such.pem"),
            ("postgres://me:hunter@db/runs?sslcert=a.pem", "sslkey"),
            ("postgres:///runs?password=hunter", "no host"),
            ("mysql://me:hunter@db/runs", "postgres://"),
        ] {
            let why = read(url).err().unwrap();
            assert!(
                why.contains(named) && !why.contains("hunter") && !why.contains("two"),
                "{why}"
            );
        }
    }
}
