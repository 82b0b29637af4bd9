//! The settings of a connection, from a URL and then from the environment.

use std::collections::BTreeMap;

use percent_encoding::percent_decode_str;

/// The variable that each setting defaults to.
const VARIABLES: [(&str, &str); 16] = [
    ("host", "PGHOST"),
    ("hostaddr", "PGHOSTADDR"),
    ("port", "PGPORT"),
    ("dbname", "PGDATABASE"),
    ("user", "PGUSER"),
    ("password", "PGPASSWORD"),
    ("passfile", "PGPASSFILE"),
    ("options", "PGOPTIONS"),
    ("application_name", "PGAPPNAME"),
    ("connect_timeout", "PGCONNECT_TIMEOUT"),
    ("target_session_attrs", "PGTARGETSESSIONATTRS"),
    ("channel_binding", "PGCHANNELBINDING"),
    ("sslmode", "PGSSLMODE"),
    ("sslrootcert", "PGSSLROOTCERT"),
    ("sslcert", "PGSSLCERT"),
    ("sslkey", "PGSSLKEY"),
];

/// Values by libpq's keywords.
#[derive(Default)]
pub(super) struct Settings(BTreeMap<String, String>);

impl Settings {
    /// No error holds any part of the password.
    pub fn read(url: &str, variable: impl Fn(&str) -> Option<String>) -> Result<Self, String> {
        let (scheme, rest) = url.trim().split_once("://").unwrap_or_default();
        if !["postgres", "postgresql"].contains(&scheme.to_ascii_lowercase().as_str()) {
            return Err("it must begin with postgres:// or postgresql://".into());
        }
        let (login, rest) = rest.split_once('@').unwrap_or(("", rest));
        let (place, query) = rest.split_once('?').unwrap_or((rest, ""));
        if place.contains('@') || query.split('&').any(is_stray) || is_query(login) {
            return Err("write an @ in a user name, a password or a setting as %40".into());
        }
        let (user, password) = login.split_once(':').unwrap_or((login, ""));
        let (servers, database) = place.split_once('/').unwrap_or((place, ""));
        let (hosts, ports): (Vec<_>, Vec<_>) = servers.split(',').map(host_and_port).unzip();

        let mut settings = Self::default();
        settings.set("user", user)?;
        settings.set("password", password)?;
        settings.set("host", &hosts.join(","))?;
        settings.set("port", &ports.join(","))?;
        settings.set("dbname", database)?;
        for setting in query.split('&').filter(|setting| !setting.is_empty()) {
            let (name, value) = setting.split_once('=').ok_or("a setting after the ? has no =")?;
            settings.set(name, value)?;
        }
        for (name, default) in VARIABLES {
            if let Some(value) = variable(default) {
                settings.or_insert(name, &value);
            }
        }
        Ok(settings)
    }

    fn set(&mut self, name: &str, encoded: &str) -> Result<(), String> {
        let value = percent_decode_str(encoded).decode_utf8();
        let value = value.map_err(|_| format!("its {name} is not UTF-8: write a % as %25"))?;
        if !value.is_empty() {
            self.0.insert(name.into(), value.into());
        }
        Ok(())
    }

    /// The value of a setting, which is this one from now on if it had none.
    pub fn or_insert(&mut self, name: &str, default: &str) -> String {
        self.0.entry(name.into()).or_insert_with(|| default.into()).clone()
    }

    pub fn take(&mut self, name: &str) -> Option<String> {
        self.0.remove(name)
    }

    /// Takes a setting that has a value for each server.
    pub fn take_list(&mut self, name: &str) -> Vec<String> {
        let list = self.take(name);
        list.iter().flat_map(|list| list.split(',')).map(|item| item.trim().into()).collect()
    }

    /// What is left, as `name='value'` pairs for the driver.
    pub fn to_pairs(&self) -> String {
        let pair = |(name, value): (&String, &String)| {
            format!("{name}='{}' ", value.replace('\\', r"\\").replace('\'', r"\'"))
        };
        self.0.iter().map(pair).collect()
    }
}

fn host_and_port(server: &str) -> (&str, &str) {
    match server.strip_prefix('[').and_then(|rest| rest.split_once(']')) {
        Some((ipv6, rest)) => (ipv6, rest.strip_prefix(':').unwrap_or(rest)),
        None => server.split_once(':').unwrap_or((server, "")),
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
