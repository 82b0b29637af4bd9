//! Where a database is and how to log in, worked out as libpq does.

mod passfile;
mod settings;
#[cfg(test)]
mod tests;
mod tls;

use std::path::{Path, PathBuf};
use std::time::Duration;

use tokio_postgres::Config;
use tokio_postgres::config::{ChannelBinding, SslMode};
use tokio_postgres_rustls::MakeRustlsConnect;

use self::passfile::Passfile;
use self::settings::Settings;
use self::tls::{Check, Tls};
use crate::fault::causes;

/// Where builds of libpq look for a local server's socket: Linux packages, then all others.
const SOCKET_FOLDERS: [&str; 2] = ["/var/run/postgresql", "/tmp"];

#[derive(Clone)]
pub(crate) struct Address {
    /// The servers to try. Each has its own password.
    pub servers: Vec<Config>,
    pub tls: MakeRustlsConnect,
    /// The hosts, ports and database, for messages.
    pub name: String,
    /// Why the password file was not used.
    pub warning: Option<String>,
}

impl Address {
    /// No error holds any part of the password.
    pub fn read(url: &str, variable: impl Fn(&str) -> Option<String>) -> Result<Self, String> {
        let mut settings = Settings::read(url, &variable)?;
        let endpoints = Endpoint::take_all(&mut settings)?;
        let passfile = settings.take("passfile").map(PathBuf::from);
        let (ssl_mode, mut tls) = take_tls(&mut settings)?;
        let user = settings.or_insert("user", &whoami::username().unwrap_or_default());
        let database = settings.or_insert("dbname", &user);
        settings.or_insert("application_name", "korch");
        settings.or_insert("connect_timeout", "10");
        // The usual two hours would leave a session open to a server that has vanished.
        settings.or_insert("tcp_user_timeout", "30");

        let mut config: Config = settings.to_pairs().parse().map_err(|why| causes(&why))?;
        config.keepalives_idle(config.get_keepalives_idle().min(Duration::from_secs(15)));
        config.ssl_mode(ssl_mode);
        tls.binds = config.get_channel_binding() == ChannelBinding::Require;

        let passwords = match passfile.or_else(|| default_passfile(&variable)) {
            Some(path) if config.get_password().is_none() => Passfile::read(&path),
            _ => Ok(Passfile::default()),
        };
        let warning = passwords.as_ref().err().cloned();
        let passwords = passwords.unwrap_or_default();
        let server = |endpoint: &Endpoint| {
            let mut config = endpoint.config(&config);
            let port = endpoint.port.to_string();
            let login = [endpoint.passfile_host(), &port, &database, &user];
            if let Some(password) = passwords.password(login) {
                config.password(password);
            }
            config
        };
        let places: Vec<_> =
            endpoints.iter().map(|it| format!("{}:{}", it.host, it.port)).collect();
        Ok(Self {
            servers: endpoints.iter().map(server).collect(),
            tls: tls.connector()?,
            name: format!("{}/{database}", places.join(",")),
            warning,
        })
    }
}

fn default_passfile(variable: impl Fn(&str) -> Option<String>) -> Option<PathBuf> {
    if cfg!(windows) {
        return Some(Path::new(&variable("APPDATA")?).join("postgresql").join("pgpass.conf"));
    }
    Some(variable("HOME").map(PathBuf::from).or_else(std::env::home_dir)?.join(".pgpass"))
}

fn take_tls(settings: &mut Settings) -> Result<(SslMode, Tls), String> {
    let roots = settings.take("sslrootcert");
    let is_system = roots.as_deref() == Some("system");
    let with_roots = if roots.is_some() { Check::Issuer } else { Check::Nothing };
    let (mode, check) = match settings.take("sslmode").as_deref() {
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
    let tls = Tls {
        check,
        binds: false,
        roots: roots.filter(|_| !is_system),
        certificate: settings.take("sslcert"),
        key: settings.take("sslkey"),
    };
    Ok((mode, tls))
}

/// One server.
struct Endpoint {
    /// A name, an address, or the folder of a socket.
    host: String,
    /// Saves looking the name up.
    address: Option<std::net::IpAddr>,
    port: u16,
}

impl Endpoint {
    fn take_all(settings: &mut Settings) -> Result<Vec<Self>, String> {
        let [hosts, addresses, mut ports] =
            ["host", "hostaddr", "port"].map(|name| settings.take_list(name));
        let count = hosts.len().max(addresses.len()).max(1);
        if let [port] = ports.as_slice() {
            ports = vec![port.clone(); count];
        }
        if [&hosts, &addresses, &ports].iter().any(|list| ![0, count].contains(&list.len())) {
            return Err("its lists of host, hostaddr and port differ in length".into());
        }
        let endpoint = |index: usize| {
            let [host, address, port] = [&hosts, &addresses, &ports]
                .map(|list| list.get(index).map(String::as_str).filter(|item| !item.is_empty()));
            let not_an_address = |_| "its hostaddr is not an IP address";
            Ok(Self {
                host: host.or(address).unwrap_or_else(|| default_host()).into(),
                address: address.map(str::parse).transpose().map_err(not_an_address)?,
                port: port.map_or(Ok(5432), str::parse).map_err(|_| "its port is not a number")?,
            })
        };
        (0..count).map(endpoint).collect()
    }

    fn config(&self, common: &Config) -> Config {
        let mut config = common.clone();
        config.host(&self.host).port(self.port);
        if let Some(address) = self.address {
            config.hostaddr(address);
        } else if self.host.starts_with('/') {
            config.ssl_mode(SslMode::Disable);
        }
        config
    }

    fn passfile_host(&self) -> &str {
        if self.host == default_host() { "localhost" } else { &self.host }
    }
}

fn default_host() -> &'static str {
    let socket_folder = SOCKET_FOLDERS.into_iter().find(|folder| Path::new(folder).is_dir());
    socket_folder.filter(|_| cfg!(unix)).unwrap_or("localhost")
}
