//! Making a config in a program.

use std::num::NonZeroU32;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use futures::{FutureExt, TryFutureExt};
use korch_core::{HumanDuration, ToolError};
use rmcp::ServiceExt;
use rmcp::service::ServiceRole;

use super::{McpServerConfig, McpTransport, OAuthConfig, Setting, owned};
use crate::{McpError, ToolHints};

impl McpServerConfig {
    /// A server that is started as a child process. Its tools keep their own names.
    pub fn stdio(name: impl Into<String>, command: impl AsRef<std::path::Path>) -> Self {
        let command = command.as_ref().to_string_lossy().into_owned();
        Self { name: name.into(), command: Some(command), ..Self::default() }
    }

    /// A server at an address, over Streamable HTTP or else legacy SSE. It needs the feature
    /// `mcp-http`.
    pub fn http(name: impl Into<String>, url: impl Into<String>) -> Self {
        Self { name: name.into(), url: Some(url.into()), ..Self::default() }
    }

    /// A server from one line such as `npx -y pkg`, with quotes as in a shell. No shell runs it,
    /// and a `#` begins no comment.
    ///
    /// # Errors
    /// When the line is empty or holds a NUL, or a quote is not closed.
    pub fn from_command_line(name: impl Into<String>, line: &str) -> Result<Self, McpError> {
        let name = name.into();
        // On Windows a backslash separates folders, and escapes nothing.
        let line = if cfg!(windows) { line.replace('\\', r"\\") } else { line.to_owned() };
        if line.contains('\0') {
            return Err(McpError::config("the command line holds a NUL").of_server(&name));
        }
        // shlex drops all from a `#` on, so a character that no command can hold stands in for it.
        let words = shlex::split(&line.replace('#', "\0"));
        let words = words.map(|all| Vec::from_iter(all.iter().map(|it| it.replace('\0', "#"))));
        match words.as_deref() {
            Some([command, args @ ..]) => Ok(Self::stdio(name, command).args(args)),
            Some([]) => Err(McpError::config("the command line is empty").of_server(&name)),
            None => Err(McpError::config("the command line has an open quote").of_server(&name)),
        }
    }

    /// An rmcp server in this process, made anew for each connection: the whole protocol, with no
    /// child process and no socket.
    pub fn in_process<R: ServiceRole, S: ServiceExt<R>>(
        name: impl Into<String>,
        server: impl Fn() -> S + Send + Sync + 'static,
    ) -> Self {
        let start = move |stream: tokio::io::DuplexStream| {
            let server = server();
            tokio::spawn(async move {
                let Ok(running) = server.serve(stream).await else { return };
                _ = running.waiting().await;
            });
        };
        Self { name: name.into(), in_process: Some(Arc::new(start)), ..Self::default() }
    }

    /// Adds an argument.
    pub fn arg(self, arg: impl Into<String>) -> Self {
        self.args([arg])
    }

    /// Adds arguments.
    pub fn args(mut self, args: impl IntoIterator<Item = impl Into<String>>) -> Self {
        self.args.extend(args.into_iter().map(Into::into));
        self
    }

    /// Gives the process a variable. Of this process's own it gets only a few safe ones.
    pub fn env(mut self, name: impl Into<String>, value: impl Into<String>) -> Self {
        self.env.insert(name.into(), value.into());
        self
    }

    /// Sets the process's working folder.
    pub fn cwd(mut self, folder: impl Into<PathBuf>) -> Self {
        self.cwd = Some(folder.into());
        self
    }

    /// Makes a relative command or working folder start from this folder, which is also the
    /// default working folder.
    pub fn relative_to(mut self, folder: impl AsRef<Path>) -> Self {
        // Joined to `.`, since the parent of a bare file name is the empty path.
        let folder = Path::new(".").join(folder);
        self.folder = Some(std::path::absolute(&folder).unwrap_or(folder));
        self
    }

    /// Pins the transport of a server at an address.
    pub fn transport(mut self, transport: McpTransport) -> Self {
        self.transport = Some(transport);
        self
    }

    /// Adds a header to every request.
    pub fn header(mut self, name: impl Into<String>, value: impl Into<String>) -> Self {
        self.headers.insert(name.into(), value.into());
        self
    }

    /// Asks this function for further headers before every request. The secrets among them are
    /// masked in results, errors and logs.
    pub fn headers_from<F, H, N, V>(
        mut self,
        provider: impl Fn() -> F + Send + Sync + 'static,
    ) -> Self
    where
        F: Future<Output = Result<H, ToolError>> + Send + 'static,
        H: IntoIterator<Item = (N, V)>,
        N: Into<String>,
        V: Into<String>,
    {
        self.header_provider = Some(Arc::new(move || provider().map_ok(|all| owned(all)).boxed()));
        self
    }

    /// Says how to get an OAuth token.
    pub fn oauth(mut self, oauth: OAuthConfig) -> Self {
        self.oauth = Some(oauth);
        self
    }

    /// Pins the protocol revision, such as `2026-07-28`.
    pub fn protocol(mut self, revision: impl Into<String>) -> Self {
        self.protocol = Some(revision.into());
        self
    }

    /// Takes only these tools, by the server's own names.
    pub fn tools(mut self, names: impl IntoIterator<Item = impl Into<String>>) -> Self {
        self.tools = Some(names.into_iter().map(Into::into).collect());
        self
    }

    /// Leaves these tools out, by the server's own names.
    pub fn exclude_tools(mut self, names: impl IntoIterator<Item = impl Into<String>>) -> Self {
        self.exclude_tools.extend(names.into_iter().map(Into::into));
        self
    }

    /// Corrects what the server says of a tool, by its own name. A `*` at the end of the name
    /// stands for any rest, and the corrections under a closer name win.
    pub fn hints(mut self, tool: impl Into<String>, hints: ToolHints) -> Self {
        self.hints.insert(tool.into(), hints);
        self
    }

    /// Puts this before each tool's name, such as `files__` or `mcp__files__`.
    pub fn prefix(mut self, prefix: impl Into<String>) -> Self {
        self.prefix = Some(prefix.into());
        self
    }

    /// Adds the read-only tool `read_resource`, which lists and reads the server's resources.
    pub fn resources(mut self, mounted: bool) -> Self {
        self.resources = Some(Setting::Value(mounted));
        self
    }

    /// Sets how long the server may take to start and list its tools; 30 seconds by default.
    pub fn startup_timeout(mut self, limit: Duration) -> Self {
        self.startup_timeout = Some(Setting::Value(HumanDuration(limit)));
        self
    }

    /// Sets how long a call may take; 5 minutes by default.
    pub fn call_timeout(mut self, limit: Duration) -> Self {
        self.call_timeout = Some(Setting::Value(HumanDuration(limit)));
        self
    }

    /// Allows so many calls a minute, over all of the server's tools; 0 counts as 1.
    pub fn rate_limit(mut self, calls_a_minute: u32) -> Self {
        let calls = NonZeroU32::new(calls_a_minute).unwrap_or(NonZeroU32::MIN);
        self.rate_limit = Some(Setting::Value(calls));
        self
    }

    /// Says whether a run should be refused when the server is not there.
    pub fn required(mut self, required: bool) -> Self {
        self.required = Some(Setting::Value(required));
        self
    }

    /// Says whether the server is used at all.
    pub fn enabled(mut self, enabled: bool) -> Self {
        self.enabled = Some(Setting::Value(enabled));
        self
    }
}
