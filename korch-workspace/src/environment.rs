//! The variables of a command. Of this process's own, only the places of programs pass.

use std::env;
use std::ffi::OsString;
use std::path::Path;

use korch_core::places::expand_home;

const FIXED: [(&str, &str); 2] = [("LANG", "C.UTF-8"), ("TERM", "dumb")];
/// A command has a home of its own, so tools are told where the user keeps them.
const HOMES: [(&str, &str); 4] = [
    ("CARGO_HOME", "~/.cargo"),
    ("RUSTUP_HOME", "~/.rustup"),
    ("PYENV_ROOT", "~/.pyenv"),
    ("GIT_CONFIG_GLOBAL", "~/.gitconfig"),
];
/// No program starts without these.
const WINDOWS: [&str; 3] = ["SYSTEMROOT", "COMSPEC", "PATHEXT"];

pub fn variables(can_read: impl Fn(&Path) -> bool) -> Vec<(&'static str, OsString)> {
    let path = env::var_os("PATH").unwrap_or_else(|| "/usr/local/bin:/usr/bin:/bin".into());
    // A shell gives up at the first program of a name, even if it may not run that one.
    let path =
        env::join_paths(env::split_paths(&path).filter(|it| it.is_absolute() && can_read(it)));
    let homes = HOMES.into_iter().filter_map(|(name, usual)| {
        let home = env::var_os(name).map_or_else(|| expand_home(usual), Into::into);
        let is_usable = home.exists() && (can_read(&home) || can_read(&home.join("registry")));
        is_usable.then(|| (name, home.into()))
    });
    let windows = WINDOWS.into_iter().filter_map(|name| Some((name, env::var_os(name)?)));
    let fixed = FIXED.into_iter().map(|(name, value)| (name, value.into()));
    fixed.chain(path.ok().map(|path| ("PATH", path))).chain(homes).chain(windows).collect()
}
