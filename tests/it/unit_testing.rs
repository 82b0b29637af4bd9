//! Tools and hooks, called without a swarm.

use anyhow::{Context as _, anyhow, bail};
use korch::prelude::*;
use korch::{
    CallView, Hook, HookResult, Message, Notice, OutputView, Prompt, RequestView, Response,
    ResultView,
};

#[tokio::test]
async fn a_fake_call_gives_what_a_run_would_and_keeps_what_was_said() {
    let tool = Connector::with_context("who", |call, _: Value| async move {
        call.progress("half way");
        call.log("info", "asking");
        let responses = [call.ask("one?").await, call.ask("two?").await, call.ask("three?").await];
        assert_eq!(
            responses[..2],
            [Response::Answered("yes".into()), Response::Declined("no".into())]
        );
        assert!(matches!(responses[2], Response::Unanswered(_)));
        let tenant: String = call.context()?;
        Ok(json!([call.run_id(), call.agent(), call.idempotency_key(), call.get::<u8>(), tenant]))
    });
    let call = FakeCall::new().run_id("r").agent("a").idempotency_key("k").with(7_u8);
    let call = call.context("acme").unwrap().answer("yes").decline("no");
    assert_eq!(
        tool.call_with(&call, json!({})).await,
        Ok(json!(["r", "a", "k", 7, "acme"]).into())
    );
    assert_eq!(call.questions(), ["one?".into(), "two?".into(), "three?".into()]);
    let log = Notice::Log { level: "info".into(), message: "asking".into() };
    assert_eq!(call.notices(), [Notice::Progress("half way".into()), log]);
}

#[tokio::test]
async fn each_method_of_a_hook_can_be_called() {
    struct Signing;
    #[async_trait]
    impl Hook for Signing {
        async fn before_model(&self, mut request: RequestView) -> HookResult<Prompt> {
            request.prompt.instructions += &request.context.context::<String>()?;
            Ok(Verdict::Change(request.prompt))
        }

        async fn before_call(&self, call: CallView) -> HookResult<Value> {
            Ok(Verdict::Pause(format!("{} {}", call.tool, call.args)))
        }

        async fn after_call(&self, result: ResultView) -> HookResult<korch::Content> {
            Ok(Verdict::Change(format!("{}: {}", result.tool, result.content.text).into()))
        }

        async fn after_agent(&self, output: OutputView) -> HookResult<Value> {
            Ok(Verdict::Reject(format!("{} {}", output.context.agent(), output.output)))
        }
    }
    let call = FakeCall::new().context("Acme").unwrap();
    let request = RequestView::new(&call, "Serve ", [Message::user("hi")]);
    let signed = Prompt::new("Serve Acme", [Message::user("hi")]);
    assert_eq!(Signing.before_model(request).await, Ok(Verdict::Change(signed)));
    let pay = CallView::new(&call, "pay", json!({}));
    assert_eq!(Signing.before_call(pay.clone()).await, Ok(Verdict::Pause("pay {}".into())));
    let result = ResultView::new(pay, "paid");
    assert_eq!(Signing.after_call(result).await, Ok(Verdict::Change("pay: paid".into())));
    let output = OutputView::new(&call, json!(1));
    assert_eq!(Signing.after_agent(output).await, Ok(Verdict::Reject("test-agent 1".into())));
}

async fn error_of(tool: Connector) -> ToolError {
    tool.call(json!({})).await.unwrap_err()
}

#[tokio::test]
async fn a_function_returns_its_own_error_type_with_every_cause() {
    async fn with_anyhow(_: Value) -> anyhow::Result<String> {
        let count: u32 = "x".parse().context("bad count").context("no order")?;
        Ok(count.to_string())
    }
    async fn with_box(_: Value) -> Result<(), Box<dyn std::error::Error + Send + Sync>> {
        Err("boxed".into())
    }
    async fn with_io(_: Value) -> std::io::Result<()> {
        Err(std::io::Error::other("disk full"))
    }
    let chain = ToolError::new("no order: bad count: invalid digit found in string");
    assert_eq!(error_of(Connector::fallible("t", with_anyhow)).await, chain);
    let closure = Connector::new("t", |args: Value| async { Ok(with_anyhow(args).await?) });
    assert_eq!(error_of(closure).await, chain);
    assert_eq!(error_of(Connector::fallible("t", with_box)).await, ToolError::new("boxed"));
    assert_eq!(error_of(Connector::fallible("t", with_io)).await, ToolError::new("disk full"));
    let tenant = Connector::fallible_with_context("t", |call, _: Value| async move {
        anyhow::Ok(call.context::<String>()?)
    });
    let call = FakeCall::new().context("acme").unwrap();
    assert_eq!(tenant.call_with(call, json!({})).await, Ok("acme".into()));
}

#[tokio::test]
async fn a_wrapped_tool_error_keeps_its_code_and_its_doubt() {
    async fn pay(_: Value) -> anyhow::Result<()> {
        bail!(ToolError::new("no answer").in_doubt())
    }
    assert_eq!(
        error_of(Connector::fallible("pay", pay)).await,
        ToolError::new("no answer").in_doubt()
    );

    let unfit = |why| ToolError::with_code(ErrorCode::ToolInvalidArguments, why);
    let wrapped = anyhow!(unfit("no such order")).context("cannot refund");
    assert_eq!(ToolError::from(wrapped), unfit("cannot refund: no such order"));

    // Neither one that was shown before nor the text of a code counts.
    let text = ToolError::with_code(ErrorCode::ToolTimeout, "slow").to_string();
    assert_eq!(ToolError::from(anyhow!(text)), ToolError::new("TOOL_TIMEOUT: slow"));
}
