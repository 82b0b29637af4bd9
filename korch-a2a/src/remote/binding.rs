//! A2A's operations over JSON-RPC or HTTP+JSON.

use std::sync::Arc;
use std::time::Duration;

use a2a::{Message, StreamResponse, Task, methods};
use a2a_pb::protojson_conv::{self, ProtoJsonPayload};
use futures::StreamExt;
use futures::stream::BoxStream;
use korch_core::Secrets;
use reqwest::header::ACCEPT;
use reqwest::{Method, RequestBuilder};
use serde_json::{Value, json};

use super::card::Interface;
use super::failure::Failure;
use super::http::{self, Http};
use super::parts::{EXCERPT_BYTES, excerpt};

const GET_TIMEOUT: Duration = Duration::from_secs(60);
/// Less than a cancelled run waits for its calls.
const CANCEL_TIMEOUT: Duration = Duration::from_secs(3);

pub(super) type Events = BoxStream<'static, Result<StreamResponse, Failure>>;

pub(super) struct Binding {
    http: Http,
    interface: Interface,
    pub streams: bool,
}

impl Binding {
    pub fn new(http: Http, interface: Interface, streams: bool) -> Self {
        Self { http, interface, streams }
    }

    pub fn secrets(&self) -> &Secrets {
        &self.http.secrets
    }

    /// Sends a message once. Gives the agent's first word on it, and whatever follows.
    pub async fn send(
        self: &Arc<Self>,
        message: &Message,
    ) -> Result<(StreamResponse, Events), Failure> {
        let request = if self.streams {
            let params = json!({"message": message, "configuration": {"historyLength": 0}});
            let request = self.post(methods::SEND_STREAMING_MESSAGE, &["message:stream"], params);
            request.header(ACCEPT, http::EVENT_STREAM)
        } else {
            // Until the agent has named the task, there is no handle to keep.
            let at_once = json!({"historyLength": 0, "returnImmediately": true});
            let params = json!({"message": message, "configuration": at_once});
            self.post(methods::SEND_MESSAGE, &["message:send"], params)
        };
        let mut events = self.events(request).await?;
        let ended = || Failure::Lost("its stream ended with no event".into());
        Ok((events.next().await.ok_or_else(ended)??, events))
    }

    pub async fn subscribe(self: &Arc<Self>, task: &str) -> Result<Events, Failure> {
        let path = ["tasks", &format!("{task}:subscribe")];
        let request = self.post(methods::SUBSCRIBE_TO_TASK, &path, json!({"id": task}));
        self.events(request.header(ACCEPT, http::EVENT_STREAM)).await
    }

    /// The task as it is now, with so many of its latest messages.
    pub async fn get(&self, task: &str, history: u32) -> Result<Task, Failure> {
        let request = if self.interface.is_json_rpc {
            self.post(methods::GET_TASK, &[], json!({"id": task, "historyLength": history}))
        } else {
            let mut url = self.resource(&["tasks", task]);
            url.query_pairs_mut().append_pair("historyLength", &history.to_string());
            self.http.request(Method::GET, url)
        };
        self.task(request.timeout(GET_TIMEOUT)).await
    }

    pub async fn cancel(&self, task: &str) -> Result<Task, Failure> {
        let path = ["tasks", &format!("{task}:cancel")];
        let request = self.post(methods::CANCEL_TASK, &path, json!({"id": task}));
        self.task(request.timeout(CANCEL_TIMEOUT)).await
    }

    fn resource(&self, path: &[&str]) -> reqwest::Url {
        let Interface { url, tenant, .. } = &self.interface;
        http::below(url, tenant.as_deref().iter().chain(path))
    }

    fn post(&self, method: &str, path: &[&str], mut params: Value) -> RequestBuilder {
        if !self.interface.is_json_rpc {
            return self.http.request(Method::POST, self.resource(path)).json(&params);
        }
        if let Some(tenant) = &self.interface.tenant {
            params["tenant"] = json!(tenant);
        }
        let call = json!({"jsonrpc": "2.0", "id": 1, "method": method, "params": params});
        self.http.request(Method::POST, self.interface.url.clone()).json(&call)
    }

    async fn task(&self, request: RequestBuilder) -> Result<Task, Failure> {
        self.decode(http::json(self.http.send(request).await?, http::ANSWER_BYTES).await?)
    }

    /// The answer to a plain message has the form of an event, and is read as a stream of one.
    async fn events(self: &Arc<Self>, request: RequestBuilder) -> Result<Events, Failure> {
        let (values, agent) = (http::values(self.http.send(request).await?), self.clone());
        Ok(values.map(move |value| agent.decode(value?)).boxed())
    }

    fn decode<T: ProtoJsonPayload>(&self, mut body: Value) -> Result<T, Failure> {
        if let Some(failure) = self.http.error_in(&body) {
            return Err(failure);
        }
        if self.interface.is_json_rpc {
            let result = body.get_mut("result").map(Value::take);
            body = result.ok_or_else(|| Failure::unreadable("it has no `result`"))?;
        }
        protojson_conv::from_value(body).map_err(|why| {
            Failure::unreadable(excerpt(self.secrets(), &why.to_string(), EXCERPT_BYTES))
        })
    }
}
