//! The MCP servers of the console's file.

use axum::extract::State;
use korch::mcp::{McpTransport, ServerListing};
use maud::{Markup, html};

use super::parts::{
    Icon, action, brief, capitalized, counted, empty, file_name, form_problem, link, text,
};
use super::{Console, Page, Problem, Section, Shared, frame};
use crate::ui::servers::{Listing, Server, Tested, Tool};

const TRANSPORTS: [(McpTransport, &str, &str); 3] = [
    (McpTransport::Stdio, "stdio", "stdio"),
    (McpTransport::Http, "http", "Streamable HTTP"),
    (McpTransport::Sse, "sse", "Legacy SSE"),
];

pub async fn servers(State(console): Shared) -> Page {
    frame(&console, Section::Servers, "MCP servers", content(&console)).await
}

fn content(console: &Console) -> Result<Markup, Problem> {
    let file = &console.file;
    let listing = Listing::read(file)?;
    Ok(html! {
        header #head {
            div { h1 { "MCP servers" } p { "Kept in " code { (text(&file_name(file))) } ". A change applies when a run starts or resumes." } }
            button.primary type="button" data-opens="new-server" data-key="n" { "Add server" }
        }
        #servers .stack { @for server in &listing.servers { (card(&listing, server, console.tests.of(server))) } }
        @if listing.servers.is_empty() {
            (empty(Icon::Servers, "No servers yet", html! { p { "Add one by its command or its URL, and agents can mount its tools." } }))
        }
        (new_server())
    })
}

fn card(listing: &Listing, server: &Server, tested: Option<Tested>) -> Markup {
    let shown = server.config.listing();
    let to = |verb: &str| link(&format!("/servers/{verb}"), &[("name", &shown.name)]);
    let in_use = match (&tested, listing.count_in_use(&server.config)) {
        _ if !shown.enabled => "No tools in use".into(),
        (Some(Ok(tools)), _) => {
            let count = tools.iter().filter(|tool| listing.is_in_use(&tool.name)).count();
            format!("{count} of {} in use", counted(tools.len(), "tool"))
        }
        (_, Some(count)) => format!("{} in use", counted(count, "tool")),
        (_, None) => "Test it to count its tools in use".into(),
    };
    let (file, name) = (&listing.file, &shown.name);
    let sentence = |warning: String| format!("{}. ", capitalized(&text(&warning)));
    let blocking = file.enabling_warning(name).filter(|_| !server.is_imported).map(sentence);
    let (state, toggle, label, warning) = if shown.enabled {
        ("enabled", "disable", "Disable", file.disabling_warning(name).map(sentence))
    } else {
        ("disabled", "enable", "Enable", blocking.clone())
    };
    let removal = file.removal_warning(name).map(sentence).unwrap_or_default();
    let removal = format!("{removal}Remove {} from the file, with its settings?", text(name));
    html! {
        article.card.server id={ "server-" (shown.name) } tabindex="-1" data-item {
            header {
                h2 { (text(&shown.name)) }
                span.badge.(state) { (state) }
                @for (.., name) in TRANSPORTS.iter().filter(|it| it.0 == shown.transport) { span.tag { (name) } }
                @if shown.required { span.tag { "required" } }
                @if server.is_imported { span.tag title="Change it in its own file" { "from mcp_config" } }
                .buttons {
                    (action(&to("test"), "Test", "test", None))
                    @if !server.is_imported {
                        button.edit-server type="button" data-opens={ "edit-server-" (name) } { "Edit" }
                        (action(&to(toggle), label, "toggle", warning.as_deref()))
                        (action(&to("remove"), "Remove", "danger", Some(&removal)))
                    }
                }
            }
            pre.block { (text(&shown.target)) }
            @if let Some(blocking) = blocking.filter(|_| shown.enabled) {
                p.notice.failed { (blocking) }
            } @else if let Some(problem) = shown.problem.as_ref().filter(|_| tested.is_none()) { p.muted { "Cannot be used: " (text(problem)) } }
            p.facts {
                span.in-use { (in_use) }
                @for (kind, names) in [("Variables", &shown.env), ("Headers", &shown.headers)] {
                    @if !names.is_empty() { span { (kind) ":" @for name in names.keys() { " " code { (text(name)) } } } }
                }
            }
            @match &tested {
                Some(Ok(tools)) => ul.tools { @for it in tools { (tool(it, shown.enabled && listing.is_in_use(&it.name))) } },
                Some(Err(problem)) => pre.notice.failed { (problem.message) },
                None => {}
            }
        }
        @if !server.is_imported { (edit_server(&shown)) }
    }
}

fn tool(tool: &Tool, is_in_use: bool) -> Markup {
    html! {
        li {
            code { (text(&tool.name)) }
            span.muted { (brief(&tool.description, 200)) }
            span.buttons {
                @if tool.hints.is_read_only() { span.tag { "read-only" } }
                @if tool.hints.is_destructive() { span.tag.approval { "destructive" } }
                @if is_in_use { span.tag.done { "in use" } }
            }
        }
    }
}

fn new_server() -> Markup {
    html! {
        dialog #new-server aria-labelledby="new-server-title" {
            form method="post" action="/servers" data-no-draft autocomplete="off" spellcheck="false" {
                h2 #new-server-title { "Add an MCP server" }
                label { "Name" input name="name" required placeholder="files"; }
                .tabs role="radiogroup" aria-label="Transport" {
                    @for (transport, value, name) in TRANSPORTS {
                        label { input type="radio" name="transport" value=(value) checked[transport == McpTransport::Stdio]; (name) }
                    }
                }
                label.for-stdio { "Command" input.code name="command" placeholder="npx -y @modelcontextprotocol/server-filesystem ."; }
                label.for-stdio { "Variables" small { "One a line" } textarea.code name="env" rows="2" placeholder="API_KEY=${API_KEY}" {} }
                label.for-web { "URL" input.code name="url" placeholder="https://example.com/mcp"; }
                label.for-web { "Headers" small { "One a line" } textarea.code name="headers" rows="2" placeholder="Authorization: Bearer ${TOKEN}" {} }
                (end_of_form("Add"))
            }
        }
    }
}

fn edit_server(shown: &ServerListing) -> Markup {
    let (transport, target, values, sign) = match shown.transport {
        McpTransport::Stdio => ("stdio", ("Command", "command"), ("Variables", "env"), "="),
        _ => ("http", ("URL", "url"), ("Headers", "headers"), ": "),
    };
    html! {
        dialog id={ "edit-server-" (shown.name) } aria-label={ "Edit " (text(&shown.name)) } {
            form method="post" action="/servers/edit" data-no-draft autocomplete="off" spellcheck="false" {
                h2 { "Edit " (text(&shown.name)) }
                input type="hidden" name="name" value=(shown.name);
                input type="hidden" name="transport" value=(transport);
                label { (target.0) textarea.code name=(target.1) rows="2" required { (shown.target) } }
                label {
                    (values.0) small { "One a line. A value that is left masked stays as it is." }
                    textarea.code name=(values.1) rows="3" {
                        @for (name, mask) in shown.env.iter().chain(&shown.headers) { (name) (sign) (mask) "\n" }
                    }
                }
                (end_of_form("Save"))
            }
        }
    }
}

fn end_of_form(verb: &str) -> Markup {
    html! {
        p.muted { "Values are never shown again. " code { "${NAME}" } " keeps a secret in the environment and out of the file." }
        (form_problem())
        label.anyway { input type="checkbox" name="anyway"; "Save it even if a variable is not set" }
        .buttons.end { button type="button" data-closes { "Close" } button.primary { (verb) } }
    }
}
