//! The limit of open files. A wide run has a connection for each agent at work, and the usual soft
//! limits are 256 and 1,024.

/// Raises the soft limit, as far as the hard one allows.
#[cfg(unix)]
pub fn raise_limit() {
    use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};

    // Servers inherit the limit, and some close every number below it, so it is not the highest.
    // macOS may refuse more than the second.
    const WANTED: [u64; 2] = [65_536, 10_240];

    let Rlimit { current: Some(current), maximum } = getrlimit(Resource::Nofile) else { return };
    for wanted in WANTED {
        let raised = wanted.min(maximum.unwrap_or(u64::MAX)).max(current);
        if setrlimit(Resource::Nofile, Rlimit { current: Some(raised), maximum }).is_ok() {
            return;
        }
    }
}

#[cfg(not(unix))]
pub fn raise_limit() {}
