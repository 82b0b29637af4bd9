//! The requests that the server answers.

use std::sync::Arc;

use korch_core::{Connector, File, FileKind, Hints, Secrets, ToolError, ToolOutput};
use percent_encoding::{NON_ALPHANUMERIC, utf8_percent_encode};
use rmcp::model::{
    Annotations, CallToolRequestParams, CallToolResponse, CallToolResult, CancelTaskParams,
    ContentBlock, CreateTaskResult, EmbeddedResource, GetTaskParams, GetTaskResult, Implementation,
    ListResourceTemplatesResult, ListResourcesResult, ListToolsResult, PaginatedRequestParams,
    ReadResourceRequestParams, ReadResourceResponse, ReadResourceResult, ResourceContents, Role,
    ServerCapabilities, ServerConfig, TASKS_EXTENSION_ID, Tool, ToolAnnotations, UpdateTaskParams,
};
use rmcp::service::RequestContext;
use rmcp::{ErrorData, RoleServer, ServerHandler};
use serde_json::Value;

use super::call::{Call, CallResult, Stop, cancelled};
use super::running_tasks::prefers_tasks;
use super::{Caller, McpServer, Resources};
use crate::{hints, meta};

pub(super) type Request = RequestContext<RoleServer>;

const APPS_EXTENSION: &str = "io.modelcontextprotocol/ui";
const PAGE: &str = "korch/page";

impl ServerHandler for McpServer {
    fn get_info(&self) -> ServerConfig {
        let mut capabilities = ServerCapabilities::builder().enable_tools().build();
        capabilities.resources = self.resources.as_ref().map(|_| Default::default());
        if self.has_tasks() {
            let extensions = capabilities.extensions.get_or_insert_default();
            extensions.insert(TASKS_EXTENSION_ID.into(), Default::default());
        }
        let mut info = ServerConfig::new(capabilities)
            .with_server_info(Implementation::new(&self.name, &self.version));
        info.instructions.clone_from(&self.instructions);
        info
    }

    fn get_tool(&self, name: &str) -> Option<Tool> {
        self.tools.get(name).map(|tool| self.listed(&tool))
    }

    async fn list_tools(
        &self,
        _: Option<PaginatedRequestParams>,
        _: Request,
    ) -> Result<ListToolsResult, ErrorData> {
        let tools = self.tools.catalog().connectors().iter().map(|c| self.listed(c)).collect();
        Ok(ListToolsResult::with_all_items(tools))
    }

    async fn call_tool(
        &self,
        params: CallToolRequestParams,
        request: Request,
    ) -> Result<CallToolResponse, ErrorData> {
        let unknown = || ErrorData::invalid_params(format!("no tool `{}`", params.name), None);
        let tool = self.tools.get(&params.name).ok_or_else(unknown)?;
        let args = Value::Object(params.arguments.unwrap_or_default());
        let caller = Caller::of(&request);
        if let Some(tasks) = self.stored_tasks.as_ref().filter(|_| prefers_tasks(&request))
            && params.request_state.is_none()
        {
            let mut args = args.clone();
            let started = async {
                tool.spec().check(&mut args)?;
                tasks.start(&caller, tool.name(), &args).await
            };
            match started.await {
                Ok(Some(task)) => {
                    return Ok(CallToolResponse::Task(CreateTaskResult::new(task.head())));
                }
                Ok(None) => {}
                Err(error) => return Ok(report(Err(error), &secrets_of(&tool)).into()),
            }
        }
        let slot = self.task_slot(tool.name(), &request)?;
        let presenter = self.presenter(&tool, &args, &request);
        let mut call = match params.request_state {
            Some(ticket) => {
                self.waiting.answer(self.seal.open(&ticket, &caller), params.input_responses)?
            }
            None => {
                let key = request.meta.get(meta::IDEMPOTENCY_KEY).and_then(Value::as_str);
                Call::start(tool, args, key.map(str::to_owned), &caller)
            }
        };
        Ok(match call.follow(&request, slot.as_ref().map(|slot| slot.after)).await? {
            Stop::Ended(outcome) => presenter.present(outcome).await.into(),
            Stop::Asks(asked) => {
                self.waiting.park(call, asked, |ticket| self.seal.close(ticket, &caller)).into()
            }
            Stop::TakesLong => {
                CallToolResponse::Task(
                    self.go_on_as_task(call, slot, &request, |outcome| presenter.present(outcome)),
                )
            }
        })
    }

    async fn get_task(
        &self,
        params: GetTaskParams,
        request: Request,
    ) -> Result<GetTaskResult, ErrorData> {
        self.task(&params.task_id, &request).await.map(GetTaskResult::new)
    }

    async fn update_task(
        &self,
        params: UpdateTaskParams,
        request: Request,
    ) -> Result<(), ErrorData> {
        self.answer_task(&params.task_id, params.input_responses, &request).await
    }

    async fn cancel_task(
        &self,
        params: CancelTaskParams,
        request: Request,
    ) -> Result<(), ErrorData> {
        self.end_task(&params.task_id, &request).await
    }

    async fn list_resources(
        &self,
        _: Option<PaginatedRequestParams>,
        _: Request,
    ) -> Result<ListResourcesResult, ErrorData> {
        Ok(ListResourcesResult::with_all_items(self.offered()?.list().await?))
    }

    async fn list_resource_templates(
        &self,
        _: Option<PaginatedRequestParams>,
        _: Request,
    ) -> Result<ListResourceTemplatesResult, ErrorData> {
        Ok(ListResourceTemplatesResult::with_all_items(self.offered()?.templates().await?))
    }

    async fn read_resource(
        &self,
        params: ReadResourceRequestParams,
        request: Request,
    ) -> Result<ReadResourceResponse, ErrorData> {
        let read = request.ct.run_until_cancelled(self.offered()?.read(&params.uri)).await;
        Ok(ReadResourceResult::new(read.ok_or_else(cancelled)??).into())
    }
}

/// Makes a call's outcome into the result that its client gets.
struct Presenter {
    tool: Connector,
    illustrator: Option<(Arc<dyn Resources>, Value)>,
    shows_apps: bool,
}

impl Presenter {
    async fn present(self, outcome: CallResult) -> CallToolResult {
        let succeeded = outcome.is_ok();
        let mut result = report(outcome, &secrets_of(&self.tool));
        if let Some((resources, args)) = self.illustrator.filter(|_| succeeded)
            && let Some(page) = resources.illustrate(self.tool.name(), &args).await
        {
            if self.shows_apps && resources.app(self.tool.name()).is_some() {
                // Such a host gives `content` to its model, and `_meta` to the app alone.
                result.meta.get_or_insert_default().insert(PAGE.into(), serde_json::json!(page));
            } else {
                let for_people = Annotations::default().with_audience(vec![Role::User]);
                let page = EmbeddedResource::new(page).with_annotations(for_people);
                result.content.push(ContentBlock::Resource(page));
            }
        }
        result
    }
}

fn secrets_of(tool: &Connector) -> Secrets {
    tool.secrets().iter().cloned().collect()
}

impl McpServer {
    fn presenter(&self, tool: &Connector, args: &Value, request: &Request) -> Presenter {
        let extensions = request.client_capabilities().and_then(|client| client.extensions);
        Presenter {
            tool: tool.clone(),
            illustrator: self.resources.clone().map(|resources| (resources, args.clone())),
            shows_apps: extensions.is_some_and(|all| all.contains_key(APPS_EXTENSION)),
        }
    }

    fn listed(&self, connector: &Connector) -> Tool {
        let mut tool = describe(connector);
        if let Some(uri) = self.resources.as_ref().and_then(|all| all.app(connector.name())) {
            let app = serde_json::json!({"resourceUri": uri});
            tool.meta.get_or_insert_default().insert("ui".into(), app);
        }
        tool
    }

    fn offered(&self) -> Result<&dyn Resources, ErrorData> {
        let code = rmcp::model::ErrorCode::METHOD_NOT_FOUND;
        let none = || ErrorData::new(code, "this server has no resources", None);
        self.resources.as_deref().ok_or_else(none)
    }
}

fn describe(connector: &Connector) -> Tool {
    let spec = connector.spec();
    // Clients refuse the whole list when one schema does not say that it is an object's.
    let mut schema = spec.schema.as_value().as_object().cloned().unwrap_or_default();
    schema.insert("type".into(), "object".into());
    let Hints { read_only, destructive, idempotent, open_world, .. } = hints::published(spec.hints);
    let annotations =
        ToolAnnotations::from_raw(None, read_only, destructive, idempotent, open_world);
    Tool::new(spec.name.clone(), spec.description.clone(), schema).with_annotations(annotations)
}

pub(super) fn report(outcome: Result<ToolOutput, ToolError>, secrets: &Secrets) -> CallToolResult {
    let ToolOutput { mut content, mut structured, .. } = match outcome {
        Ok(output) => output,
        Err(error) => {
            // `isError` already says that the tool failed; the other codes say more.
            let plain = error.code == korch_core::ErrorCode::ToolExecutionFailed;
            let is_in_doubt = error.is_in_doubt();
            let text = if plain { error.message } else { error.to_string() };
            let mut result = CallToolResult::error(vec![ContentBlock::text(secrets.mask(&text))]);
            if is_in_doubt {
                result.meta.get_or_insert_default().insert(meta::IN_DOUBT.into(), true.into());
            }
            return result;
        }
    };
    content.mask(secrets);
    let mut texts = Vec::from_iter(Some(content.text).filter(|text| !text.is_empty()));
    if let Some(data) = &mut structured {
        secrets.mask_value(data);
        // Many clients show only text, and older revisions carry no data but an object.
        if texts.is_empty() || !data.is_object() {
            texts.push(data.to_string());
        }
    }
    let files = content.files.iter().map(file_block);
    let blocks = texts.into_iter().map(ContentBlock::text).chain(files).collect();
    let mut result = CallToolResult::success(blocks);
    result.structured_content = structured.filter(Value::is_object);
    result
}

fn file_block(file: &File) -> ContentBlock {
    let uri = || {
        let escaped = const { &NON_ALPHANUMERIC.remove(b'.').remove(b'-').remove(b'_') };
        format!("attachment:///{}", utf8_percent_encode(file.name().unwrap_or("file"), escaped))
    };
    match file.kind() {
        FileKind::Image => ContentBlock::image(file.data(), file.media_type()),
        FileKind::Audio => ContentBlock::audio(file.data(), file.media_type()),
        FileKind::Text => ContentBlock::embedded_text(uri(), file.data()),
        _ => ContentBlock::resource(
            ResourceContents::blob(file.data(), uri()).with_mime_type(file.media_type()),
        ),
    }
}
