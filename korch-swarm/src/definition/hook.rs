use std::convert::identity;
use std::panic::AssertUnwindSafe;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use futures::FutureExt;
use futures::future::BoxFuture;
use korch_core::{
    CallContext, Content, ErrorCode, Message, ToolError, ToolList, async_trait, panic_message,
    with_integers,
};
use serde_json::Value;

/// What a [`Hook`] says to what it was shown.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub enum Verdict<T> {
    /// Let it through.
    Pass,
    /// Let this through in its place.
    Change(T),
    /// Stop it, for this reason. A call or a result becomes `TOOL_REJECTED`; a request or an
    /// output fails its agent.
    Reject(String),
    /// Let a person decide, for this reason.
    Pause(String),
}

/// What a hook returns. An error, like a panic, counts as [`Verdict::Reject`].
pub type HookResult<T> = Result<Verdict<T>, ToolError>;

/// Code that sees what passes between models and tools, and can pass, change, reject or pause it.
///
/// Hooks run in the order that they were added, each on what the one before let through. What
/// they decide is journaled, so a resume does not ask them again. A replay asks `before_model`, and
/// `before_call` about a call that was stopped, to see that they still decide so. For one method a
/// closure is enough: see [`SwarmBuilder::before_call`](crate::SwarmBuilder::before_call).
#[async_trait]
pub trait Hook: Send + Sync + 'static {
    /// Sees each model request. Changed messages stay changed; instructions hold for this request.
    async fn before_model(&self, _request: RequestView) -> HookResult<Prompt> {
        Ok(Verdict::Pass)
    }

    /// Sees each call before it is checked and run, and can change its arguments. With a hook that
    /// has this method, no read starts before its reply is whole.
    //
    // Not an `async fn`, whose body would run only when polled: see `screens_calls`.
    fn before_call<'hook, 'future>(
        &'hook self,
        call: CallView,
    ) -> BoxFuture<'future, HookResult<Value>>
    where
        'hook: 'future,
        Self: 'future,
    {
        if let Some(is_ignored) = call.is_ignored {
            is_ignored.store(true, Relaxed);
        }
        Box::pin(async { Ok(Verdict::Pass) })
    }

    /// Sees each result before the model does.
    async fn after_call(&self, _result: ResultView) -> HookResult<Content> {
        Ok(Verdict::Pass)
    }

    /// Sees each agent's output before anything else does. With a hook that has this method, the
    /// text of a reply is not streamed until it has passed.
    //
    // Not an `async fn`, whose body would run only when polled: see `screens_outputs`.
    fn after_agent<'hook, 'future>(
        &'hook self,
        output: OutputView,
    ) -> BoxFuture<'future, HookResult<Value>>
    where
        'hook: 'future,
        Self: 'future,
    {
        output.is_ignored.store(true, Relaxed);
        Box::pin(async { Ok(Verdict::Pass) })
    }
}

/// Whether a hook has an `after_agent` of its own, so that only such a hook stops text from
/// streaming. The future is dropped unpolled, so none of the hook's code runs.
pub(crate) fn screens_outputs(hook: &dyn Hook) -> bool {
    let probe = OutputView::new(CallContext::default(), Value::Null);
    let is_ignored = probe.is_ignored.clone();
    drop(hook.after_agent(probe));
    !is_ignored.load(Relaxed)
}

/// As [`screens_outputs`], for a `before_call` of its own.
pub(crate) fn screens_calls(hook: &dyn Hook) -> bool {
    let is_ignored = Arc::new(AtomicBool::new(false));
    let probe = CallView::new(CallContext::default(), "", Value::Null);
    drop(hook.before_call(CallView { is_ignored: Some(is_ignored.clone()), ..probe }));
    !is_ignored.load(Relaxed)
}

/// The part of a model request that a hook can change. A clone shares the messages.
#[derive(Clone, Debug, PartialEq)]
pub struct Prompt {
    /// The system prompt.
    pub instructions: String,
    pub(crate) messages: Arc<Vec<Message>>,
}

impl Prompt {
    /// A prompt of these parts.
    pub fn new(
        instructions: impl Into<String>,
        messages: impl IntoIterator<Item = Message>,
    ) -> Self {
        Self {
            instructions: instructions.into(),
            messages: Arc::new(messages.into_iter().collect()),
        }
    }

    /// The conversation.
    pub fn messages(&self) -> &[Message] {
        &self.messages
    }

    /// The conversation, to change. Each call must still be followed by its result.
    pub fn messages_mut(&mut self) -> &mut Vec<Message> {
        Arc::make_mut(&mut self.messages)
    }
}

/// A model request that is about to be sent.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct RequestView {
    /// The run, the agent, and the run's typed values.
    pub context: CallContext,
    /// The instructions and the conversation.
    pub prompt: Prompt,
    /// The tools on offer.
    pub tools: ToolList,
}

/// A call that is about to be checked and run.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct CallView {
    /// The run, the agent, and the run's typed values.
    pub context: CallContext,
    /// The tool's name.
    pub tool: String,
    /// The arguments, with `900` for `900.0`, and for `"900"` where the schema wants a number. They
    /// may not fit the schema yet. What does not fit after the hooks is refused, and not converted.
    pub args: Value,
    is_ignored: Option<Arc<AtomicBool>>,
}

/// A result that the model has not seen yet.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct ResultView {
    /// The run, the agent, and the run's typed values.
    pub context: CallContext,
    /// The tool's name.
    pub tool: String,
    /// The arguments of the call.
    pub args: Value,
    /// The result, masked and cut.
    pub content: Content,
    /// The code, if the call failed.
    pub error: Option<ErrorCode>,
}

/// An agent's output that nothing else has seen yet.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct OutputView {
    /// The run, the agent, and the run's typed values.
    pub context: CallContext,
    /// The output.
    pub output: Value,
    is_ignored: Arc<AtomicBool>,
}

impl RequestView {
    /// A request with no tools, as for a test of a hook with a [`FakeCall`](korch_core::FakeCall).
    pub fn new(
        context: impl Into<CallContext>,
        instructions: impl Into<String>,
        messages: impl IntoIterator<Item = Message>,
    ) -> Self {
        let prompt = Prompt::new(instructions, messages);
        Self { context: context.into(), prompt, tools: ToolList::default() }
    }
}

impl CallView {
    /// A call, as for a test of a hook with a [`FakeCall`](korch_core::FakeCall).
    pub fn new(context: impl Into<CallContext>, tool: impl Into<String>, args: Value) -> Self {
        let args = with_integers(args);
        Self { context: context.into(), tool: tool.into(), args, is_ignored: None }
    }
}

impl ResultView {
    /// The result of a call that did not fail, as for a test of a hook.
    pub fn new(call: CallView, content: impl Into<Content>) -> Self {
        let CallView { context, tool, args, .. } = call;
        Self { context, tool, args, content: content.into(), error: None }
    }
}

impl OutputView {
    /// An output, as for a test of a hook with a [`FakeCall`](korch_core::FakeCall).
    pub fn new(context: impl Into<CallContext>, output: Value) -> Self {
        Self { context: context.into(), output, is_ignored: Arc::default() }
    }
}

type Closure<V, T> = Box<dyn Fn(V) -> BoxFuture<'static, HookResult<T>> + Send + Sync>;

/// One place where hooks run: what they see there, and the part of it that they can change.
pub(crate) trait View: Clone + Send + 'static {
    type Part: Send;

    fn set(&mut self, part: Self::Part);

    fn show(self, hook: &dyn Hook) -> BoxFuture<'_, HookResult<Self::Part>>;
}

/// A hook of one method, made from a closure.
pub(crate) struct ClosureHook<V: View>(pub Closure<V, V::Part>);

macro_rules! view {
    ($view:ty, $method:ident, $field:ident: $part:ty, $as_shown:path) => {
        impl View for $view {
            type Part = $part;

            fn set(&mut self, part: $part) {
                self.$field = $as_shown(part);
            }

            fn show(self, hook: &dyn Hook) -> BoxFuture<'_, HookResult<$part>> {
                hook.$method(self)
            }
        }

        #[async_trait]
        impl Hook for ClosureHook<$view> {
            async fn $method(&self, view: $view) -> HookResult<$part> {
                (self.0)(view).await
            }
        }
    };
}

view!(RequestView, before_model, prompt: Prompt, identity);
view!(CallView, before_call, args: Value, with_integers);
view!(ResultView, after_call, content: Content, identity);
view!(OutputView, after_agent, output: Value, identity);

/// What all the hooks let through.
pub(crate) struct Screened<V> {
    pub view: V,
    pub changed: bool,
    pub pause: Option<String>,
}

/// Shows the view to each hook in turn. `Err` is the reason for a rejection.
pub(crate) async fn screen<V: View>(
    hooks: &[Arc<dyn Hook>],
    view: V,
) -> Result<Screened<V>, String> {
    let mut screened = Screened { view, changed: false, pause: None };
    for hook in hooks {
        let shown = screened.view.clone();
        match AssertUnwindSafe(async { shown.show(&**hook).await }).catch_unwind().await {
            Ok(Ok(Verdict::Pass)) => {}
            Ok(Ok(Verdict::Change(part))) => {
                screened.view.set(part);
                screened.changed = true;
            }
            Ok(Ok(Verdict::Pause(reason))) => drop(screened.pause.get_or_insert(reason)),
            Ok(Ok(Verdict::Reject(reason))) => return Err(reason),
            Ok(Err(error)) => return Err(format!("a hook failed: {}", error.message)),
            Err(panic) => return Err(format!("a hook panicked: {}", panic_message(&*panic))),
        }
    }
    Ok(screened)
}
