//! Scout as an MCP server, over stdio or Streamable HTTP.

#[cfg(unix)]
mod serve;

use std::io::Write;
use std::process::ExitCode;

fn main() -> ExitCode {
    #[cfg(unix)]
    let ended = serve::run();
    #[cfg(not(unix))]
    let ended: Result<(), (u8, String)> = Err((2, "it runs on Unix only".into()));
    ended.map_or_else(
        |(status, why)| {
            let _ = writeln!(std::io::stderr(), "korch-scout: {why}");
            status.into()
        },
        |()| ExitCode::SUCCESS,
    )
}
