//! A2A's operations, for one visitor.

use a2a::{
    A2AError, AgentCard, CancelTaskRequest, DeleteTaskPushNotificationConfigRequest,
    GetExtendedAgentCardRequest, GetTaskPushNotificationConfigRequest, GetTaskRequest,
    ListTaskPushNotificationConfigsRequest, ListTaskPushNotificationConfigsResponse,
    ListTasksRequest, ListTasksResponse, Message, SendMessageRequest, SendMessageResponse,
    StreamResponse, SubscribeToTaskRequest, Task, TaskPushNotificationConfig, new_context_id,
};
use a2a_server::{RequestHandler, ServiceParams};
use futures::stream::BoxStream;
use korch_core::async_trait;
use korch_journal::{Pause, Status};
use korch_serve::{Conversation, Host, Started, Visitor};
use korch_swarm::Busy;

use super::errors::Fault;
use super::follower::Follower;
use super::input::{self, history_length};
use super::listing;
use super::parts::content_of;
use super::task::{Detail, Turn};

type Updates = BoxStream<'static, Result<StreamResponse, A2AError>>;

pub(super) struct Handler {
    pub host: Host,
    pub visitor: Visitor,
}

impl Handler {
    async fn find(&self, id: &str) -> Result<Turn, Fault> {
        Turn::find(&self.host, &self.visitor, id).await
    }

    async fn send(&self, request: SendMessageRequest) -> Result<(Task, Follower, Detail), Fault> {
        input::check(&request)?;
        let SendMessageRequest { message, configuration, .. } = request;
        let history = history_length(configuration.and_then(|it| it.history_length))?;
        let detail = Detail::with_history(history);
        let (turn, started) = match &message.task_id {
            Some(task) => self.answer(task, &message).await?,
            None => self.begin(message).await?,
        };
        let (task, follower) = Follower::new(&self.host, turn, started, detail).await?;
        Ok((task, follower, detail))
    }

    async fn begin(&self, message: Message) -> Result<(Turn, Option<Started>), Fault> {
        let content = content_of(&message.parts)?;
        let context = message.context_id.unwrap_or_else(new_context_id);
        let conversation = self.host.conversation(&self.visitor, &context)?;
        let started = conversation.send(&message.message_id, content, Busy::Queue).await?;
        Ok((Turn { conversation, id: started.turn.clone() }, Some(started)))
    }

    async fn answer(
        &self,
        task: &str,
        message: &Message,
    ) -> Result<(Turn, Option<Started>), Fault> {
        let turn = self.find(task).await?;
        if message.context_id.as_ref().is_some_and(|id| id != turn.conversation.id()) {
            return Err(Fault::invalid("the task belongs to another context"));
        }
        if turn.has_taken(&message.message_id).await? {
            return Ok((turn, None));
        }
        let (status, open) = (turn.summary().await?.status, turn.pauses_of(task).await?);
        if status.has_ended() || !open.iter().any(Pause::needs_person) {
            let stands = match status {
                Status::Queued => "waits for an earlier task of its context",
                _ if status.has_ended() => "has ended",
                _ => "asks nothing now",
            };
            let why = format!("the task {stands}; a message with no `taskId` starts another");
            return Err(Fault::unsupported(why));
        }
        let decisions = input::decisions(&message.parts, &open)?;
        let started = turn.conversation.decide_by(&message.message_id, decisions).await?;
        Ok((turn, Some(started)))
    }

    async fn get(&self, request: GetTaskRequest) -> Result<Task, Fault> {
        let detail = Detail::with_history(history_length(request.history_length)?);
        let turn = self.find(&request.id).await?;
        let run = turn.summary().await?;
        if !run.status.has_ended() {
            take_up(&turn.conversation).await?;
        }
        Ok(turn.read(&run, detail).await?)
    }

    async fn cancel(&self, id: &str) -> Result<Task, Fault> {
        let turn = self.find(id).await?;
        let thread = turn.conversation.thread();
        if turn.summary().await?.status.has_ended() || !thread.cancel_turn(id).await? {
            return Err(A2AError::task_not_cancelable(id).into());
        }
        take_up(&turn.conversation).await?;
        Ok(turn.read(&turn.summary().await?, Detail::with_history(usize::MAX)).await?)
    }

    async fn subscribe(&self, id: &str) -> Result<Updates, Fault> {
        let (turn, detail) = (self.find(id).await?, Detail::with_history(usize::MAX));
        let (task, follower) = Follower::new(&self.host, turn, None, detail).await?;
        if task.status.state.is_terminal() {
            return Err(Fault::unsupported("the task has ended; GetTask gives what came of it"));
        }
        Ok(follower.stream(task))
    }
}

/// Has a context go on that nobody drives, so that a client need only poll.
async fn take_up(conversation: &Conversation) -> Result<(), Fault> {
    let thread = conversation.thread();
    if let Some(first) = thread.unfinished().await?.first()
        && thread.runs().can_go_on(first).await?
    {
        // A host that drains refuses, and any other cause has been logged. The task can still be read.
        conversation.resume().await.ok();
    }
    Ok(())
}

#[async_trait]
impl RequestHandler for Handler {
    async fn send_message(
        &self,
        _: &ServiceParams,
        request: SendMessageRequest,
    ) -> Result<SendMessageResponse, A2AError> {
        let waits =
            request.configuration.as_ref().and_then(|it| it.return_immediately) != Some(true);
        let (task, follower, detail) = self.send(request).await?;
        let task = if waits { follower.outcome(task, detail).await? } else { task };
        Ok(SendMessageResponse::Task(task))
    }

    async fn send_streaming_message(
        &self,
        _: &ServiceParams,
        request: SendMessageRequest,
    ) -> Result<Updates, A2AError> {
        let (task, follower, _) = self.send(request).await?;
        Ok(follower.with_draft().stream(task))
    }

    async fn get_task(&self, _: &ServiceParams, request: GetTaskRequest) -> Result<Task, A2AError> {
        Ok(self.get(request).await?)
    }

    async fn list_tasks(
        &self,
        _: &ServiceParams,
        request: ListTasksRequest,
    ) -> Result<ListTasksResponse, A2AError> {
        Ok(listing::list(&self.host, &self.visitor, request).await?)
    }

    async fn cancel_task(
        &self,
        _: &ServiceParams,
        request: CancelTaskRequest,
    ) -> Result<Task, A2AError> {
        Ok(self.cancel(&request.id).await?)
    }

    async fn subscribe_to_task(
        &self,
        _: &ServiceParams,
        request: SubscribeToTaskRequest,
    ) -> Result<Updates, A2AError> {
        Ok(self.subscribe(&request.id).await?)
    }

    async fn create_push_config(
        &self,
        _: &ServiceParams,
        _: TaskPushNotificationConfig,
    ) -> Result<TaskPushNotificationConfig, A2AError> {
        Err(A2AError::push_notification_not_supported())
    }

    async fn get_push_config(
        &self,
        _: &ServiceParams,
        _: GetTaskPushNotificationConfigRequest,
    ) -> Result<TaskPushNotificationConfig, A2AError> {
        Err(A2AError::push_notification_not_supported())
    }

    async fn list_push_configs(
        &self,
        _: &ServiceParams,
        _: ListTaskPushNotificationConfigsRequest,
    ) -> Result<ListTaskPushNotificationConfigsResponse, A2AError> {
        Err(A2AError::push_notification_not_supported())
    }

    async fn delete_push_config(
        &self,
        _: &ServiceParams,
        _: DeleteTaskPushNotificationConfigRequest,
    ) -> Result<(), A2AError> {
        Err(A2AError::push_notification_not_supported())
    }

    async fn get_extended_agent_card(
        &self,
        _: &ServiceParams,
        _: GetExtendedAgentCardRequest,
    ) -> Result<AgentCard, A2AError> {
        Err(A2AError::unsupported_operation("the agent has no extended card"))
    }
}
