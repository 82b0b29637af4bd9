//! A real session: MCP's requests on rmcp, over any transport.

mod calls;
mod content;
pub(crate) mod decode;
pub(crate) mod errors;
mod handshake;
mod inbox;
mod masks;
mod request;
mod tasks;
mod trace;

use std::collections::{HashMap, HashSet};
use std::sync::Arc;
use std::sync::atomic::Ordering;
use std::time::Duration;

use korch_core::{CallContext, Content, Schema, ToolOutput, ToolSpec, async_trait};
use rmcp::model::{ServerPeerInfo, SubscriptionFilter};
use rmcp::service::RunningService;
use rmcp::{Peer, RoleClient};
use serde::de::DeserializeOwned;
use serde_json::{Value, json};
use tokio::sync::{Mutex, oneshot, watch};
use tokio::time::{sleep, timeout};
use tokio_util::sync::{CancellationToken, DropGuard};

use self::content::{items, take};
pub(crate) use self::handshake::{no_answer, revisions};
use self::inbox::{Handler, Inbox};
pub(crate) use self::masks::Masks;
pub(crate) use self::tasks::{Begun, InputRequest, TaskHandle, TaskNews};
pub(crate) use self::trace::Origin;
use crate::stdio::Process;
use crate::{McpError, McpErrorKind, McpSession, PromptMessage, PromptTemplate, Resource, limits};

/// How long a server gets to take note of a subscription, or of the session's end.
const COURTESY: Duration = Duration::from_secs(2);
/// The longest pause before a subscription that has ended is made again.
const LONGEST_PAUSE: Duration = Duration::from_secs(60);

pub(crate) struct RpcSession {
    /// The child process behind the session, if there is one.
    pub(crate) process: Option<Process>,
    peer: Peer<RoleClient>,
    info: Arc<ServerPeerInfo>,
    inbox: Arc<Inbox>,
    origin: Origin,
    /// What each tool says that its structured results look like.
    output_schemas: parking_lot::Mutex<HashMap<String, Schema>>,
    /// The tools that revision 2025-11-25 lets a client call only as a task.
    need_tasks: parking_lot::Mutex<HashSet<String>>,
    service: Mutex<RunningService<RoleClient, Handler>>,
    ended: CancellationToken,
    _end: DropGuard,
}

impl RpcSession {
    fn new(
        service: RunningService<RoleClient, Handler>,
        inbox: Arc<Inbox>,
        origin: Origin,
    ) -> Result<Self, McpError> {
        let (peer, ended) = (service.peer().clone(), CancellationToken::new());
        let info = peer.peer_info().ok_or_else(errors::lost)?;
        let (service, _end) = (Mutex::new(service), ended.clone().drop_guard());
        let (output_schemas, need_tasks) = Default::default();
        Ok(Self {
            process: None,
            peer,
            info,
            inbox,
            origin,
            output_schemas,
            need_tasks,
            service,
            ended,
            _end,
        })
    }

    /// All pages of a list. Each cursor is followed once, and each item kept once.
    async fn list(
        &self,
        method: &'static str,
        [field, key]: [&str; 2],
        most: usize,
    ) -> Result<Vec<Value>, McpError> {
        let past =
            |limit| McpError::new(McpErrorKind::Limit, format!("{method} gives over {limit}"));
        let (mut all, mut keys, mut cursors) = (Vec::new(), HashSet::new(), HashSet::new());
        let (mut params, mut bytes) = (json!({}), 0);
        for _ in 0..limits::PAGES {
            let mut page = self.request(method, None, || params.clone(), None).await?;
            bytes += content::weight(&page);
            let found = items(take(&mut page, field)).into_iter();
            all.extend(found.filter(|item| keys.insert(item[key].to_string())));
            if all.len() > most {
                return Err(past(format!("{most} {field}")));
            } else if bytes > limits::LIST_BYTES {
                return Err(past(format!("{} MiB", limits::LIST_BYTES >> 20)));
            }
            let cursor = take(&mut page, "nextCursor");
            if cursor.is_null() || !cursors.insert(cursor.to_string()) {
                return Ok(all);
            }
            params = json!({"cursor": cursor});
        }
        Err(past(format!("{} pages", limits::PAGES)))
    }

    async fn list_as<T: DeserializeOwned>(
        &self,
        method: &'static str,
        names: [&str; 2],
    ) -> Result<Vec<T>, McpError> {
        let all = self.list(method, names, limits::ITEMS).await?;
        Ok(all.into_iter().filter_map(|item| serde_json::from_value(item).ok()).collect())
    }
}

/// Without a handshake, a server announces changes only to a subscriber. The inbox takes them.
async fn stay_subscribed(peer: Peer<RoleClient>, inbox: Arc<Inbox>, first: oneshot::Sender<()>) {
    let (mut first, mut pause) = (Some(first), Duration::from_millis(250));
    while !inbox.lost.load(Ordering::Acquire) {
        let mut filter = SubscriptionFilter::default();
        filter.tools_list_changed = Some(true);
        let subscription = peer.listen(filter).await;
        let is_first = first.take().is_some();
        if let Ok(mut subscription) = subscription {
            if !is_first {
                // The list may have changed in the gap.
                inbox.tool_changes.send_modify(|count| *count += 1);
            }
            while let Ok(Some(_)) = subscription.next().await {}
        }
        sleep(pause).await;
        pause = LONGEST_PAUSE.min(pause * 2);
    }
}

#[async_trait]
impl McpSession for RpcSession {
    async fn list_tools(&self) -> Result<Vec<ToolSpec>, McpError> {
        let mut tools = match self.list("tools/list", ["tools", "name"], limits::TOOLS).await {
            // Asked even so, since some servers have tools without declaring them.
            Err(error)
                if error.kind == McpErrorKind::Failed && self.info.capabilities.tools.is_none() =>
            {
                Vec::new()
            }
            listed => listed?,
        };
        *self.output_schemas.lock() = tools.iter_mut().filter_map(content::output_schema).collect();
        *self.need_tasks.lock() = tools.iter().filter_map(tasks::name_if_needed).collect();
        Ok(tools
            .into_iter()
            .filter_map(|tool| content::tool_spec(&self.inbox.server, tool))
            .collect())
    }

    async fn call_tool(
        &self,
        name: &str,
        args: &Value,
        cx: &CallContext,
    ) -> Result<ToolOutput, McpError> {
        // A task outlasts sessions, so a connection calls `begin_call`, and follows the task itself.
        match self.begin_call(name, args, cx).await? {
            Begun::Done(output) => Ok(output),
            Begun::Task(..) => Err(McpError::new(McpErrorKind::Protocol, "it began a task")),
        }
    }

    async fn close(&self) {
        self.ended.cancel();
        let goodbye = async { _ = timeout(COURTESY, self.service.lock().await.close()).await };
        let exit = futures::future::OptionFuture::from(self.process.as_ref().map(Process::end));
        tokio::join!(goodbye, exit);
    }

    fn is_lost(&self) -> bool {
        self.inbox.lost.load(Ordering::Acquire)
            || self.peer.is_transport_closed()
            || self.inbox.calls.lock().blocks_questions()
            || self.process.as_ref().is_some_and(Process::is_ending)
    }

    fn instructions(&self) -> Option<String> {
        self.info.instructions.as_deref().map(|text| self.inbox.masks.text(text))
    }

    async fn watch_tools(&self) -> Option<watch::Receiver<u64>> {
        let tools = self.info.capabilities.tools.as_ref();
        if !self.info.protocol_version.has_initialize() && tools?.list_changed? {
            let (first, subscribed) = oneshot::channel();
            let subscriber = stay_subscribed(self.peer.clone(), self.inbox.clone(), first);
            tokio::spawn(self.ended.clone().run_until_cancelled_owned(subscriber));
            _ = timeout(COURTESY, subscribed).await;
        }
        Some(self.inbox.tool_changes.subscribe())
    }

    async fn last_words(&self) -> Option<String> {
        let process = self.process.as_ref()?;
        if self.is_lost() {
            process.end().await;
        }
        process.last_words(&self.inbox.masks)
    }

    async fn list_resources(&self) -> Result<Vec<Resource>, McpError> {
        if self.info.capabilities.resources.is_none() {
            return Ok(Vec::new());
        }
        let mut all = self.list_as("resources/list", ["resources", "uri"]).await?;
        match self.list_as("resources/templates/list", ["resourceTemplates", "uriTemplate"]).await {
            Err(error) if error.kind == McpErrorKind::Failed => {}
            templates => all.extend(templates?),
        }
        Ok(all)
    }

    async fn read_resource(&self, uri: &str, cx: &CallContext) -> Result<Content, McpError> {
        let mut read =
            self.request("resources/read", None, || json!({"uri": uri}), Some(cx)).await?;
        Ok(content::content(take(&mut read, "contents")))
    }

    async fn list_prompts(&self) -> Result<Vec<PromptTemplate>, McpError> {
        if self.info.capabilities.prompts.is_none() {
            return Ok(Vec::new());
        }
        self.list_as("prompts/list", ["prompts", "name"]).await
    }

    async fn get_prompt(&self, name: &str, args: &Value) -> Result<Vec<PromptMessage>, McpError> {
        let (params, cx) = (|| json!({"name": name, "arguments": args}), CallContext::default());
        let mut prompt = self.request("prompts/get", Some(name), params, Some(&cx)).await?;
        let messages = items(take(&mut prompt, "messages")).into_iter().map(|mut message| {
            let content = content::content(take(&mut message, "content"));
            PromptMessage { role: message["role"].as_str().unwrap_or("user").to_owned(), content }
        });
        Ok(messages.collect())
    }
}
