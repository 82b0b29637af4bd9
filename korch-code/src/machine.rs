//! One script in QuickJS, within its limits.

use std::cell::RefCell;
use std::hash::{BuildHasher, RandomState};
use std::rc::Rc;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::sync::mpsc::{Receiver, Sender};
use std::time::{Duration, Instant};

use korch_core::HumanDuration;
use korch_swarm::{ScriptCall, ScriptResult};
use rquickjs::context::intrinsic::{
    Date, Eval, Json, MapSet, Promise, Proxy, RegExp, RegExpCompiler, TypedArrays,
};
use rquickjs::{Context, Ctx, Function, Object, Runtime, Value};

use crate::JavaScript;

/// How much of its thread's stack a script may use.
pub const STACK_BYTES: usize = 2 << 20;
const MAX_LOG_BYTES: usize = 1 << 20;
const MAX_REJECTIONS: usize = 1000;

/// Not `Performance` and `WeakRef`, by which one run of a script could differ from the next.
type Language = (Date, Eval, RegExpCompiler, RegExp, Json, Proxy, MapSet, TypedArrays, Promise);

pub struct Source {
    pub limits: JavaScript,
    pub code: String,
    pub seed: u32,
    pub now: u64,
}

/// The results to give to a script, and for how long it may then compute.
pub struct Order {
    pub results: Vec<ScriptResult>,
    pub time: Duration,
}

pub struct Progress {
    pub calls: Result<Vec<ScriptCall>, String>,
    /// What the model reads if nothing more happens.
    pub end: Result<String, String>,
    pub took: Duration,
}

/// What a script has told its host.
#[derive(Default)]
struct Told {
    calls: Vec<ScriptCall>,
    call_count: u32,
    call_bytes: usize,
    answered: u32,
    log: String,
    value: Option<String>,
    failure: Option<String>,
    /// The promises that have failed and that nothing waits for, with their reasons.
    rejections: Vec<(u64, String)>,
    deadline: Option<Instant>,
}

type Shared = Rc<RefCell<Told>>;

pub fn out_of_time(limit: Duration) -> String {
    format!("the script was stopped after computing for {}", HumanDuration(limit))
}

/// Runs the script for each order, until there are no more.
pub fn serve(
    source: &Source,
    is_dropped: Arc<AtomicBool>,
    orders: Receiver<Order>,
    report: &Sender<Progress>,
) {
    let told = Shared::default();
    let Ok(context) = context(source.limits, &told, is_dropped) else { return };
    context.with(|ctx| {
        let mut settle = None;
        for Order { results, time } in orders {
            let began = Instant::now();
            told.borrow_mut().deadline = began.checked_add(time);
            let ran = match &settle {
                None => start(&ctx, source, &told).map(|it| settle = Some(it)),
                Some(settle) => {
                    results.into_iter().try_for_each(|it| give(&ctx, settle, it, &told))
                }
            };
            if ran.is_err() {
                // Whatever a script throws is caught in the prelude, unless there is no room for that.
                ctx.catch();
                let limit = source.limits.max_memory >> 20;
                told.borrow_mut().fail(format!("the script ran out of memory ({limit} MiB)"));
            }
            report.send(told.borrow_mut().progress(began.elapsed())).ok();
        }
    });
}

fn context(
    limits: JavaScript,
    told: &Shared,
    is_dropped: Arc<AtomicBool>,
) -> rquickjs::Result<Context> {
    let runtime = Runtime::new()?;
    runtime.set_memory_limit(limits.max_memory);
    runtime.set_max_stack_size(STACK_BYTES);
    let watched = told.clone();
    runtime.set_interrupt_handler(Some(Box::new(move || {
        let mut told = watched.borrow_mut();
        if is_dropped.load(Relaxed) || told.deadline.is_some_and(|it| Instant::now() > it) {
            told.fail(out_of_time(limits.max_time));
        }
        told.failure.is_some()
    })));
    let (told, hasher) = (told.clone(), RandomState::new());
    runtime.set_host_promise_rejection_tracker(Some(Box::new(
        move |_, promise, reason, is_handled| {
            let (promise, reason) = (hasher.hash_one(&promise), message_of(&reason));
            let rejections = &mut told.borrow_mut().rejections;
            if is_handled {
                let position = rejections.iter().rposition(|(known, _)| *known == promise);
                position.map(|position| rejections.remove(position));
            } else if rejections.len() < MAX_REJECTIONS {
                rejections.push((promise, reason));
            }
        },
    )));
    Context::custom::<Language>(&runtime)
}

fn message_of(reason: &Value<'_>) -> String {
    let text = || reason.as_string()?.to_string().ok();
    format!(
        "{:.500}",
        reason.as_exception().and_then(|it| it.message()).or_else(text).unwrap_or_default()
    )
}

/// Runs the script until it waits, and returns the function that gives it a result.
fn start<'js>(ctx: &Ctx<'js>, source: &Source, told: &Shared) -> rquickjs::Result<Function<'js>> {
    let (host, limits) = (Object::new(ctx.clone())?, source.limits);
    let [calling, logging, returning, failing] = [(); 4].map(|()| told.clone());
    let call = move |tool, args| calling.borrow_mut().call(ScriptCall { tool, args }, limits);
    host.set("call", Function::new(ctx.clone(), call)?)?;
    host.set(
        "log",
        Function::new(ctx.clone(), move |line: String| logging.borrow_mut().log(&line))?,
    )?;
    host.set(
        "end",
        Function::new(ctx.clone(), move |text| returning.borrow_mut().value = Some(text))?,
    )?;
    host.set("fail", Function::new(ctx.clone(), move |why| failing.borrow_mut().fail(why))?)?;
    let prelude: Function = ctx.eval(concat!(include_str!("prelude.js"), "run"))?;
    let settle = prelude.call((host, source.code.as_str(), source.seed, source.now as f64))?;
    drain(ctx).map(|()| settle)
}

fn give<'js>(
    ctx: &Ctx<'js>,
    settle: &Function<'js>,
    result: ScriptResult,
    told: &Shared,
) -> rquickjs::Result<()> {
    if told.borrow().failure.is_some() {
        return Ok(());
    }
    told.borrow_mut().answered += 1;
    let code = result.error.map(|code| code.to_string());
    settle.call::<_, ()>((result.call, result.text, result.is_json, code, result.now as f64))?;
    drain(ctx)
}

fn drain(ctx: &Ctx<'_>) -> rquickjs::Result<()> {
    ctx.drain_jobs().map_err(|_| rquickjs::Error::Exception)
}

impl Told {
    /// The first failure stands: the others follow from it.
    fn fail(&mut self, why: String) {
        self.failure.get_or_insert(why);
    }

    /// Returns the call's number.
    fn call(&mut self, call: ScriptCall, limits: JavaScript) -> u32 {
        self.call_count = self.call_count.saturating_add(1);
        self.call_bytes = self.call_bytes.saturating_add(call.tool.len() + call.args.len());
        if self.call_count > limits.max_calls {
            self.fail(format!("the script was stopped at its limit of {} calls", limits.max_calls));
        } else if self.call_bytes > limits.max_memory {
            self.fail(format!(
                "the script's calls have over {} MiB of arguments",
                limits.max_memory >> 20
            ));
        } else {
            self.calls.push(call);
        }
        self.call_count
    }

    fn log(&mut self, line: &str) {
        let Some(room) = MAX_LOG_BYTES.checked_sub(self.log.len()) else { return };
        self.log.extend([&line[..line.floor_char_boundary(room)], "\n"]);
        if line.len() >= room {
            self.log += "[the log is full]\n";
        }
    }

    fn progress(&mut self, took: Duration) -> Progress {
        let failed = |why: &str| match self.log.as_str() {
            "" => why.to_owned(),
            log => format!("{why}\nIts log:\n{}", log.trim_end()),
        };
        let calls = match &self.failure {
            Some(why) => Err(failed(why)),
            None => Ok(std::mem::take(&mut self.calls)),
        };
        let end = match (&self.value, self.rejections.first()) {
            _ if self.answered < self.call_count => Ok(String::new()),
            (_, Some((_, why))) => {
                Err(failed(&format!("a promise that the script did not await has failed: {why}")))
            }
            (None, _) => Err(failed("the script awaits a promise that nothing will settle")),
            (Some(value), _) => Ok(format!("{}{value}", self.log)),
        };
        Progress { calls, end, took }
    }
}
