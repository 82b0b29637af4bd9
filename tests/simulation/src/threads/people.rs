//! What the people of a chat do. One whose request is cut off usually makes it again.

use std::time::Duration;

use futures::future::try_join_all;
use futures::{FutureExt, StreamExt};
use korch_core::{Error, ErrorCode, Message};
use korch_journal::{Decision, Event, EventKind, Purpose, Report};
use korch_swarm::{Busy, Sending};
use tokio::time::{Instant, sleep, timeout};

use super::chat::{Chat, THREAD};
use super::model::marks;
use crate::check::{Checked, ensure};

const ACTS: usize = 5;

/// How a sender waits for its turn.
#[derive(Clone, Copy, PartialEq)]
enum Manner {
    Awaits,
    Listens,
    HangsUp,
    ShutsDown,
}

impl Chat {
    /// Nobody waits for one act to end before the next.
    pub async fn talk(&self, person: usize) -> Checked {
        let mut wait = Duration::ZERO;
        let acts = (0..ACTS).map(|nth| {
            let id = format!("{}{nth}", ["a", "b", "c"][person]);
            let millis = [0, 0, 130, 200, 410, 900, 2500][self.world.die("wait", &id, 7) as usize];
            wait += Duration::from_millis(millis);
            sleep(wait).then(move |()| async move { self.act(&id).await })
        });
        try_join_all(acts).await.map(drop)
    }

    async fn act(&self, id: &str) -> Checked {
        let busy = match self.world.die("act", id, 24) {
            0 => {
                let cancelled = self.through(async |node| node.thread.cancel().await).await;
                return self.allow(cancelled, &[]).map(drop);
            }
            1..3 => return self.regenerate(id).await,
            3..7 => return self.decide(id).await.map(drop),
            7..9 => Busy::Reject,
            9..12 => Busy::Interrupt,
            12..18 => Busy::Steer,
            _ => Busy::Queue,
        };
        // An impatient client sends it twice at once.
        let times = 1 + usize::from(self.world.die("twice", id, 6) == 0);
        try_join_all((0..times).map(|_| self.send(id, id, busy))).await.map(drop)
    }

    /// Leaves a message behind a paused turn, and steers that turn as it is decided. No sender
    /// comes after that to take what has been left.
    pub async fn steer_past_the_queue(&self) -> Checked {
        self.send("y", "y", Busy::Queue).await?;
        tokio::try_join!(self.decide("y"), self.send("z", "z", Busy::Steer)).map(drop)
    }

    /// `None` if the request was cut off, or refused in one of these ways.
    fn allow<T>(&self, done: Option<Result<T, Error>>, codes: &[ErrorCode]) -> Checked<Option<T>> {
        match done.transpose() {
            Err(error) if codes.contains(&error.code) => Ok(None),
            Err(error) if error.code == ErrorCode::StoreFailed && self.cut.is_some() => Ok(None),
            done => done.map_err(|error| format!("a request failed: {error}")),
        }
    }

    async fn send(&self, id: &str, order: &str, busy: Busy) -> Checked {
        let is_careless = self.world.seed.is_multiple_of(3);
        let mut manner = match self.world.die("manner", id, 8) {
            0 if is_careless => Manner::HangsUp,
            1 if is_careless => Manner::ShutsDown,
            0..4 => Manner::Awaits,
            _ => Manner::Listens,
        };
        {
            let mut seen = self.seen.lock();
            let known = seen.acknowledged.len();
            seen.sent_after.entry(id.into()).or_insert(known);
        }
        loop {
            let sent = self.through(async |node| {
                let sending = node.thread.send(format!("<said:{id}> <wants:{order}>"));
                self.wait_for(id, sending.id(id).if_busy(busy), manner).await
            });
            match sent.await {
                Some(Err(error)) if error.code == ErrorCode::RunBusy && busy == Busy::Reject => {
                    self.seen.lock().refused.push(id.into());
                    return Ok(());
                }
                sent => match self.allow(sent, &[]).map_err(|why| format!("{id}: {why}"))? {
                    Some(Some(report)) => {
                        self.seen.lock().outcomes.push((id.into(), report));
                        return Ok(());
                    }
                    _ if self.world.chance(4) == 0 => return Ok(()),
                    _ => manner = Manner::Listens,
                },
            }
            self.saw("resent");
        }
    }

    /// `None` if the sender has left before the turn came to rest.
    async fn wait_for(
        &self,
        id: &str,
        sending: Sending,
        manner: Manner,
    ) -> Result<Option<Report>, Error> {
        let patience = Duration::from_millis(150);
        let leave = |how| {
            self.seen.lock().is_abandoned = true;
            self.saw(how);
            Ok(None)
        };
        let mut heard = None;
        let run = match manner {
            Manner::Awaits => sending.await?,
            Manner::HangsUp => match timeout(patience, sending.into_future()).await {
                Ok(run) => run?,
                Err(_) => return leave("hung_up"),
            },
            Manner::ShutsDown => {
                let handle = sending.start().await?;
                self.acknowledge(id);
                sleep(patience).await;
                drop(handle.shutdown(patience * self.world.chance(2) as u32).await?);
                return leave("shut_down");
            }
            Manner::Listens => {
                let mut handle = sending.start().await?;
                self.acknowledge(id);
                let turn = handle.id().to_owned();
                let listen = async {
                    heard = Some(handle.by_ref().collect().await);
                    handle.await
                };
                let mut listen = std::pin::pin!(listen);
                // A subscriber to a message that stays queued would wait for the chat's end.
                tokio::select! {
                    biased;
                    watched = self.watch(&turn) => watched.and(listen.await)?,
                    run = &mut listen => run?,
                }
            }
        };
        if let Some(error) = run.error().filter(|error| error.code == ErrorCode::StoreFailed) {
            return Err(error.clone());
        }
        self.acknowledge(id);
        self.seen.lock().heard.extend(heard);
        Ok(Some(run.report().clone()))
    }

    fn acknowledge(&self, id: &str) {
        let acknowledged = &mut self.seen.lock().acknowledged;
        if acknowledged.iter().all(|(known, _)| known != id) {
            acknowledged.push((id.into(), Instant::now()));
        }
    }

    /// Subscribes through any process, and now and then goes on through another.
    async fn watch(&self, turn: &str) -> Result<(), Error> {
        let place = {
            let watched = &mut self.seen.lock().watched;
            watched.push((turn.into(), Vec::new()));
            watched.len() - 1
        };
        let mut last: Option<Event> = None;
        let mut after = None;
        loop {
            let read = self.through(async |node| {
                let mut events = node.thread.subscribe(turn, after).await?;
                while let Some(event) = events.next_event().await? {
                    after = event.seq.or(after);
                    self.seen.lock().watched[place].1.push(event.clone());
                    if last.insert(event).seq.is_some() && self.world.chance(8) == 0 {
                        return Ok(false);
                    }
                }
                Ok::<_, Error>(true)
            });
            if read.await.transpose()? == Some(true) {
                break;
            }
        }
        match last.map(|event| event.kind) {
            Some(EventKind::RunStopped { .. }) => Ok(()),
            last => Err(Error::invalid(format!("a subscription to {turn} ended with {last:?}"))),
        }
    }

    /// Decides the first pause. False if there is none.
    pub async fn decide(&self, id: &str) -> Checked<bool> {
        let Some((run, pause)) = self.cold().open_pauses(1).await.unwrap().pop() else {
            return Ok(false);
        };
        let order = pause.args.as_ref().unwrap()["order"].as_str().unwrap();
        let decision = match self.world.die("decision", &format!("{id} {order}"), 3) {
            0 => Decision::Reject(format!("<did:{order}>")),
            _ => Decision::Approve,
        };
        let is_in_two_steps = self.world.chance(3) == 0;
        let decided = self.through(async |node| {
            if is_in_two_steps {
                node.thread.runs().decide(&run, &pause, decision).await?;
                return node.thread.resume().await.map(drop);
            }
            node.thread.decide(&pause, decision).await?.count().await;
            Ok(())
        });
        // Somebody else may have decided it, or ended its turn.
        use ErrorCode::{AlreadyDecided, PauseNotFound, RunCancelled};
        self.allow(decided.await, &[AlreadyDecided, PauseNotFound, RunCancelled]).map(|_| true)
    }

    /// Rewinds to any turn, and asks for the same again.
    async fn regenerate(&self, id: &str) -> Checked {
        let runs = self.cold();
        let turns = runs.thread(THREAD).turns(None, 3).await.unwrap();
        let Some(turn) = turns.get(self.world.chance(turns.len().max(1))) else { return Ok(()) };
        let turn = &turn.report.run_id;
        let rewound = self.through(async |node| node.thread.rewind(turn).await).await;
        // A steering message may have been taken since it was shown as a turn.
        let origin = runs.state(turn).await.unwrap().origin().clone();
        let refusals = match origin.thread.as_ref().unwrap().purpose {
            Purpose::Steer(_) => &[ErrorCode::RunBusy, ErrorCode::Invalid][..],
            _ => &[ErrorCode::RunBusy],
        };
        let Some(said) = self.allow(rewound, refusals)? else { return Ok(()) };
        let said = [Message::user(said)];
        ensure(marks(&said, "said") == [&**turn], || format!("{turn} was rewound to {said:?}"))?;
        self.send(id, marks(&said, "wants")[0], Busy::Queue).await
    }
}
