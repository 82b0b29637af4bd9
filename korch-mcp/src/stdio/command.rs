//! The program, folder and environment of a child process.

use std::ffi::OsString;
use std::path::Path;

use korch_core::places::expand_home;
use tokio::process::Command;

use crate::{McpError, McpErrorKind, McpServerConfig};

/// What a child inherits, in any case of letters, beside `LC_*`.
#[rustfmt::skip]
const INHERITED: &[&str] = &[
    "PATH", "HOME", "USER", "LOGNAME", "SHELL", "TERM", "LANG", "LANGUAGE", "TZ",
    "TMPDIR", "TMP", "TEMP",
    "XDG_CACHE_HOME", "XDG_CONFIG_HOME", "XDG_DATA_HOME", "XDG_RUNTIME_DIR",
    "HTTP_PROXY", "HTTPS_PROXY", "ALL_PROXY", "NO_PROXY",
    "SSL_CERT_FILE", "SSL_CERT_DIR", "NODE_EXTRA_CA_CERTS", "REQUESTS_CA_BUNDLE", "CURL_CA_BUNDLE",
    "SYSTEMROOT", "SYSTEMDRIVE", "WINDIR", "COMSPEC", "PATHEXT", "PROCESSOR_ARCHITECTURE",
    "USERNAME", "USERPROFILE", "HOMEDRIVE", "HOMEPATH", "APPDATA", "LOCALAPPDATA",
    "PROGRAMDATA", "PROGRAMFILES", "PROGRAMFILES(X86)",
];

pub(super) fn build(config: &McpServerConfig, program: &str) -> Result<Command, McpError> {
    let (base, cwd) = config.folders().map_err(McpError::config)?;
    if !cwd.is_dir() {
        let why = format_args!("its working folder {} does not exist", cwd.display());
        return Err(McpError::config(why));
    }
    let own_path = config.env.iter().find(|(name, _)| name.eq_ignore_ascii_case("PATH"));
    let path = own_path.map(|(_, path)| OsString::from(path)).or_else(|| std::env::var_os("PATH"));
    // Other clients start a relative path from `cwd`, so it is looked for there too.
    let find = |folder| which::which_in(expand_home(program), path.as_ref(), folder).ok();
    let found = find(&base).or_else(|| find(&cwd)).ok_or_else(|| not_found(program, &base))?;

    let mut command = Command::new(found);
    let inherited = std::env::vars_os().filter(|(name, _)| {
        let name = name.to_string_lossy().to_ascii_uppercase();
        name.starts_with("LC_") || INHERITED.contains(&name.as_str())
    });
    command.args(&config.args).current_dir(cwd).env_clear().envs(inherited).envs(&config.env);
    Ok(command)
}

fn not_found(program: &str, base: &Path) -> McpError {
    let is_path = program.contains(std::path::is_separator);
    let advice = if base.join(program).is_file() {
        if is_path { "the file is not executable".into() } else { format!("write ./{program}") }
    } else if program.contains(" -") || (program.contains(' ') && !is_path) {
        "give the program alone as `command`, and the rest as `args`".into()
    } else if is_path {
        format!("there is no {}", base.join(program).display())
    } else {
        "install it, or give its whole path".into()
    };
    let why = format_args!("the command `{program}` was not found; {advice}");
    McpError::new(McpErrorKind::CommandNotFound, why)
}
