use korch::{
    CallContext, CallHost, Connector, ErrorCode, Notice, Question, Response, Toolset, async_trait,
    mask_credentials,
};

use super::Servers;
use crate::exit::{CommandResult, Exit, Failure};
use crate::output;

/// Call one tool, and print what a model would read. Permission rules do not apply
#[derive(clap::Args)]
pub struct Call {
    /// The server's name
    name: String,
    /// The tool's name, with or without its prefix
    tool: String,
    /// The arguments, as a JSON object
    #[arg(default_value = "{}", value_name = "JSON")]
    args: String,
}

impl Call {
    pub async fn execute(self, servers: &Servers) -> CommandResult {
        let args = korch::parse_json(&self.args).map_err(|why| {
            Failure::refused(format_args!(
                "the arguments are not JSON that can be sent as it is: {why}"
            ))
        })?;
        servers
            .with_server(&self.name, async |server, config| {
                let tool = self.find(server.connectors(), config.tool_prefix())?;
                let result = tool.call_with(CallContext::new(Onlooker), args).await;
                let result = result.map_err(|error| match error.code {
                    ErrorCode::ToolInvalidArguments => Failure::refused(error),
                    _ => Failure::failed(mask_credentials(&error.to_string())),
                })?;
                let content = result.into_content();
                for file in &content.files {
                    output::note(format_args!(
                        "note: a file ({}) is not shown",
                        output::one_line(&file.to_string())
                    ));
                }
                output::product(&mask_credentials(&output::masked(content.text)))?;
                Ok(Exit::Done)
            })
            .await
    }

    fn find(&self, tools: Vec<Connector>, prefix: &str) -> Result<Connector, Failure> {
        let named = |name: &str| tools.iter().find(|tool| tool.name() == name).cloned();
        named(&self.tool).or_else(|| named(&format!("{prefix}{}", self.tool))).ok_or_else(|| {
            let (code, name, tool) = (ErrorCode::ToolNotFound, &self.name, &self.tool);
            let advice = format!("`korch mcp test {}` lists them", output::quoted(name));
            Failure::refused(format_args!("{code}: `{name}` has no tool `{tool}`; {advice}"))
        })
    }
}

/// Shows on standard error what the server says along the way.
struct Onlooker;

#[async_trait]
impl CallHost for Onlooker {
    fn notify(&self, notice: Notice) {
        let line = match notice {
            Notice::Progress(progress) => {
                let total = progress.total.map(|total| format!("/{total}")).unwrap_or_default();
                format!("{}{total} {}", progress.done, progress.message.unwrap_or_default())
            }
            Notice::Log { level, message } => format!("{level}: {message}"),
            _ => return,
        };
        output::note(output::indented(line.trim_end()));
    }

    async fn ask(&self, question: Question) -> Response {
        let asked = output::indented(&question.text);
        output::note(format_args!(
            "note: declined this question, which only a run can answer:\n{asked}"
        ));
        Response::Declined("there is nobody to ask".into())
    }
}
