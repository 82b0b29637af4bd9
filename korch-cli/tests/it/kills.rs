//! `kill -9` and other signals at the real binary.

use std::collections::{HashMap, HashSet};
use std::os::unix::process::ExitStatusExt;
use std::time::Duration;

use rand::rngs::StdRng;
use rand::{RngExt, SeedableRng};
use rustix::process::{Pid, Signal, kill_process};
use serde_json::{Value, json};

use crate::bench::{Bench, DEMO_SERVER, Outcome, wait_for};
use crate::model::{Model, call, say};

const AGENTS: [&str; 3] = ["left", "right", "last"];
const BOOKINGS: usize = 8;

/// Who asks, and how many of its calls have their results.
fn turn_of(request: &Value) -> (&str, usize) {
    let messages = request["messages"].as_array().unwrap();
    let results = messages.iter().filter(|message| message["role"] == "tool");
    (messages[0]["content"].as_str().unwrap(), results.count())
}

fn book_and_finish(request: &Value) -> Option<Value> {
    match turn_of(request) {
        (agent, BOOKINGS) => say(&format!("{agent} is done")),
        (agent, turn) => call("demo__book", &json!({"what": format!("{agent}-{turn}")})),
    }
}

/// One run, which is killed again and again until it completes.
struct Victim {
    bench: Bench,
    model: Model,
    /// The export after the latest kill.
    journal: String,
    in_doubt: HashSet<String>,
    kills: usize,
}

impl Victim {
    fn new() -> Self {
        let model = Model::new(book_and_finish);
        let agents =
            AGENTS.map(|id| json!({"id": id, "instructions": id, "tools": ["demo__book"]}));
        let bench = Bench::with(&format!(
            "{}\n{DEMO_SERVER}\nagents: {}\nedges: [[left, last], [right, last]]\n\
             permissions: {{allow: [demo__book]}}",
            model.yaml(),
            json!(agents),
        ));
        Self { bench, model, journal: String::new(), in_doubt: HashSet::new(), kills: 0 }
    }

    /// Drives the run, and kills it at a random moment unless it ends first. Gives its status.
    fn drive_and_kill(&mut self, random: &mut StdRng) -> Value {
        let line =
            if self.journal.is_empty() { "run swarm.yaml go --run-id r" } else { "resume r" };
        // Counted in requests, so that the kills land in the run however slow the machine is.
        let requests = random.random_range(0..6);
        let delay = random.random_range(0..if requests == 0 { 60_000 } else { 8_000 });
        let (due, mut child) = (self.model.count() + requests, self.bench.start(line));
        wait_for(|| self.model.count() >= due || child.try_wait().unwrap().is_some());
        std::thread::sleep(Duration::from_micros(delay));
        child.kill().unwrap();
        let ended = child.wait_with_output().unwrap();
        match ended.status.signal() {
            Some(_) => self.kills += 1,
            None => assert!(matches!(ended.status.code(), Some(0 | 3)), "{ended:?}"),
        }

        let journal = self.bench.korch("export r").stdout;
        assert!(journal.starts_with(&self.journal), "the store lost or changed a record");
        self.journal = journal;
        if self.journal.is_empty() {
            assert_eq!(self.model.count(), 0, "a run that is not in the store called its model");
            return Value::Null;
        }
        let report = self.bench.korch("show r --json").exits(0).json();
        for pause in report["pauses"].as_array().unwrap() {
            assert_eq!(pause["kind"], "in_doubt");
            self.in_doubt.insert(pause["args"]["what"].as_str().unwrap().into());
            self.bench.korch(&format!("answer r {} 'seen to by hand'", pause["id"])).exits(0);
        }
        report["status"].clone()
    }

    fn check_the_outside_world(&self) {
        let ledger = self.bench.read("bookings.txt");
        for booking in AGENTS.iter().flat_map(|id| (0..BOOKINGS).map(move |n| format!("{id}-{n}")))
        {
            let made = ledger.lines().filter(|line| *line == booking).count();
            assert!(made <= 1, "{booking} was made {made} times");
            assert!(made == 1 || self.in_doubt.contains(&booking), "{booking} was never made");
        }
        // An agent's request proves its earlier steps finished, so none may come again after it.
        let (requests, mut latest) = (self.model.requests(), HashMap::new());
        for (agent, turn) in requests.iter().map(turn_of) {
            assert!(latest.insert(agent, turn) <= Some(turn), "{agent} went back to turn {turn}");
        }
        let (turns, most_in_flight) = (AGENTS.len() * (BOOKINGS + 1), 2);
        assert!(requests.len() <= turns + self.kills * most_in_flight);
        let report = self.bench.korch("resume r --json").exits(0).json();
        assert_eq!(report["answer"], "last is done");
        assert_eq!(report["usage"]["output_tokens"], turns * 10, "each turn is kept once");
    }
}

#[test]
fn kills_at_random_moments_repeat_no_side_effect_and_lose_no_step() {
    let number = |name, usual| std::env::var(name).map_or(usual, |it| it.parse().unwrap());
    let (wanted, seed) = (number("KORCH_KILLS", 8), number("KORCH_SEED", 1));
    let mut random = StdRng::seed_from_u64(seed as u64);
    let (mut kills, mut runs, mut in_doubt) = (0, 0, 0);
    while kills < wanted {
        let mut victim = Victim::new();
        while victim.drive_and_kill(&mut random) != "completed" {
            assert!(victim.kills < 500, "the run makes no headway");
        }
        victim.check_the_outside_world();
        (kills, runs, in_doubt) =
            (kills + victim.kills, runs + 1, in_doubt + victim.in_doubt.len());
    }
    println!("seed {seed}: {kills} kills over {runs} runs left {in_doubt} calls in doubt");
    assert!(wanted < 100 || in_doubt > 0, "no kill hit a side effect, so this proved little");
}

#[test]
fn a_signal_leaves_the_run_resumable_and_says_how() {
    for signal in [Signal::INT, Signal::TERM] {
        let model = Model::new(|_| None);
        let bench = Bench::with(&format!("{}\nagents: [{{id: a}}]", model.yaml()));
        let child = bench.start("run swarm.yaml go --run-id r --json");
        wait_for(|| model.count() == 1);
        kill_process(Pid::from_child(&child), signal).unwrap();
        let outcome = Outcome::from(child.wait_with_output().unwrap());
        assert_eq!(
            outcome.exits(128 + signal.as_raw()).says("resume r").json()["status"],
            "interrupted"
        );

        let model = Model::new(|_| say("at last"));
        bench.write("swarm.yaml", format!("{}\nagents: [{{id: a}}]", model.yaml()));
        assert_eq!(bench.korch("resume r").exits(0).stdout, "at last\n");
    }
}

#[test]
fn a_signal_ends_a_server_that_is_still_starting() {
    let server = "{command: sh, args: [-c, 'trap \"touch ended; exit\" TERM; touch began; sleep 100 & wait']}";
    let bench =
        Bench::with(&format!("model: ollama/m\nagents: [{{id: a}}]\nmcp_servers: {{s: {server}}}"));
    let child = bench.start("check swarm.yaml");
    wait_for(|| bench.path("began").exists());
    kill_process(Pid::from_child(&child), Signal::INT).unwrap();
    Outcome::from(child.wait_with_output().unwrap()).exits(130);
    wait_for(|| bench.path("ended").exists());
}
