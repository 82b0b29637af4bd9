//! Pauses asked in place, and `korch chat`, in a real terminal.

use std::process::Command;

use crate::bench::{Bench, wait_for};
use crate::outside::{EXPLAINED, STEERED};
use crate::pauses::booking;
use crate::waits::calling;

/// `korch run` in a tmux server of its own.
struct Terminal(Bench);

impl Terminal {
    /// `before` is a shell command that runs first.
    fn run(bench: Bench, before: &str) -> Self {
        Self::start(bench, before, "run swarm.yaml --run-id r")
    }

    fn start(bench: Bench, before: &str, command: &str) -> Self {
        let korch = shlex::try_quote(env!("CARGO_BIN_EXE_korch")).unwrap();
        let line = format!(
            "trap : INT; {before} {korch} {command} --store store/runs.db; echo exit $?; cat"
        );
        let terminal = Self(bench);
        terminal.tmux(&["new-session", "-d", "-x", "200", "-y", "100", "sh", "-c", &line]);
        terminal
    }

    fn tmux(&self, args: &[&str]) -> String {
        let mut tmux = Command::new("tmux");
        tmux.args(["-f", "/dev/null", "-S"]).arg(self.0.path("tmux")).current_dir(self.0.path(""));
        String::from_utf8(tmux.args(args).output().unwrap().stdout).unwrap()
    }

    /// Waits until the screen shows this, and gives the screen.
    #[track_caller]
    fn shows(&self, text: &str) -> String {
        let screen = || self.tmux(&["capture-pane", "-p", "-J"]);
        wait_for(|| screen().contains(text));
        screen()
    }

    #[track_caller]
    fn reply(&self, to: &str, line: &str) {
        self.shows(to);
        self.tmux(&["send-keys", line, "Enter"]);
    }
}

impl Drop for Terminal {
    fn drop(&mut self) {
        self.tmux(&["kill-server"]);
    }
}

#[test]
#[ignore = "needs tmux"]
fn what_was_typed_ahead_approves_nothing_and_arguments_can_be_edited() {
    let terminal = Terminal::run(booking(r"ten\u202e", ""), "until [ -e go ]; do sleep 0.1; done;");
    terminal.reply("", "yes");
    terminal.shows("yes");
    terminal.0.write("go", "");
    let screen = terminal.shows("[y] run it");
    assert!(screen.contains(r"ten\u{202e}") && screen.contains("[a] started"), "{screen}");
    terminal.reply("[e] edit", "e");
    terminal.reply("All arguments", r#"{"what": "one"}"#);
    terminal.shows("exit 0");
    assert_eq!(terminal.0.read("bookings.txt"), "one\n");
}

#[test]
#[ignore = "needs tmux"]
fn a_pause_can_be_left_for_later_in_three_ways() {
    for (keys, exit) in
        [(&["l", "Enter"][..], "exit 3"), (&["C-d"], "exit 3"), (&["C-c"], "exit 130")]
    {
        let terminal = Terminal::run(booking("a table", ""), "");
        terminal.shows("[l] decide later");
        terminal.tmux(&[&["send-keys"], keys].concat());
        let screen = terminal.shows(exit);
        assert!(
            screen.contains("korch approve") && screen.contains("(left undecided)"),
            "{screen}"
        );
        assert_eq!(terminal.0.read("bookings.txt"), "");
    }
}

#[test]
#[ignore = "needs tmux"]
fn a_decision_from_elsewhere_ends_the_prompt() {
    let terminal = Terminal::run(booking("a table", ""), "");
    terminal.shows("[y] run it");
    let report = terminal.0.korch("show r --json").json();
    terminal.0.korch(&format!("approve r {}", report["pauses"][0]["id"])).exits(0);
    assert!(terminal.shows("exit 0").contains("decided elsewhere"));
    assert_eq!(terminal.0.read("bookings.txt"), "a table\n");
}

#[test]
#[ignore = "needs tmux"]
fn a_fork_reuses_the_earlier_result_with_one_key() {
    let bench = booking("a table", "permissions: {allow: [demo__book]}");
    bench.korch("run swarm.yaml --run-id r").exits(0);
    let terminal = Terminal::start(bench, "", "fork r --at 2");
    assert!(terminal.shows("[r] reuse the earlier result").contains("booked: a table"));
    terminal.reply("[y] run it again", "r");
    assert!(terminal.shows("exit 0").contains("gave: booked: a table"));
    assert_eq!(terminal.0.read("bookings.txt"), "a table\n");
}

#[test]
#[ignore = "needs tmux"]
fn free_text_decides_nothing_and_always_lets_the_later_calls_run() {
    let bench = booking("a table", "");
    let again = "{call: demo__book, args: {what: a chair}}, done]";
    bench.write("swarm.yaml", bench.read("swarm.yaml").replace("done]", again));
    let terminal = Terminal::run(bench, "");
    terminal.reply("[always] always allow", "yes but upstairs");
    terminal.shows("nothing was decided");
    assert_eq!(terminal.0.read("bookings.txt"), "");
    terminal.reply("", "always");
    terminal.shows("exit 0");
    assert_eq!(terminal.0.read("bookings.txt"), "a table\na chair\n");
}

#[test]
#[ignore = "needs tmux"]
fn a_prompt_says_where_each_argument_stands() {
    let run = Terminal::run(Bench::with(STEERED), "");
    let chat = Terminal::start(Bench::with(STEERED), "", CHAT);
    chat.enter("/help", "go");
    for screen in [run, chat].map(|terminal| terminal.shows("[y] run it")) {
        assert!(EXPLAINED.iter().all(|part| screen.contains(part)), "{screen}");
    }
}

const CHAT: &str = "chat swarm.yaml --thread t";

impl Terminal {
    /// Waits until the chat's line is empty and last on the screen, and types this.
    #[track_caller]
    fn enter(&self, after: &str, line: &str) {
        wait_for(|| self.shows(after).trim_end().ends_with("\n>"));
        self.reply(after, line);
    }
}

#[test]
#[ignore = "needs tmux"]
fn a_chat_is_edited_stopped_and_taken_back() {
    let (model, bench) = crate::threads::echo();
    bench.korch("run swarm.yaml earlier --thread t").exits(0);
    let terminal = Terminal::start(bench, "", CHAT);
    terminal.enter("> earlier\n[reply]\n    heard earlier", "SLOW");
    wait_for(|| model.count() == 2);
    terminal.tmux(&["send-keys", "C-c"]);
    terminal.enter("Stopped.", "/undo");
    terminal.enter("Taken back: SLOW", "/nothing");
    terminal.shows("there is no /nothing");
    terminal.tmux(&["send-keys", "wo", "C-a", "t", "Enter"]);
    terminal.enter("    heard two", "/retry");
    wait_for(|| terminal.shows("").matches("heard two").count() == 2);
    let last = model.requests()[3].to_string();
    assert!(last.contains("earlier") && !last.contains("SLOW") && !last.contains("heard two"));
    terminal.tmux(&["send-keys", "C-d"]);
    assert!(terminal.shows("exit 0").contains("--thread t swarm.yaml"));
}

#[test]
#[ignore = "needs tmux"]
fn a_chat_asks_the_pause_that_it_was_left_at_and_what_is_typed_steers() {
    let bench = booking(r"ten\u202e", "");
    bench.korch("run swarm.yaml book --thread t --run-id r").exits(3);
    let terminal = Terminal::start(bench, "", CHAT);
    assert!(terminal.shows("[y] run it").contains(r"ten\u{202e}"));
    terminal.enter("[l] decide later", "l");
    terminal.enter("The turn waits for you", "by the window");
    terminal.shows("Your message is kept");
    assert_eq!(terminal.0.read("bookings.txt"), "");
    wait_for(|| terminal.0.korch("runs --status queued").stdout.contains("by the window"));
    terminal.enter("", "/resume");
    wait_for(|| terminal.shows("").matches("[y] run it").count() == 2);
    terminal.enter("", "y");
    assert!(terminal.shows("    done").contains("is told: by the window"));
    assert_eq!(terminal.0.read("bookings.txt").lines().count(), 1);

    // It is refused for as long as anything of the turn is under way.
    wait_for(|| {
        let refusals = || terminal.shows("").matches("error").count();
        let before = refusals();
        terminal.enter("", "/resume");
        wait_for(|| refusals() > before);
        terminal.shows("").contains("no turn is paused")
    });
    assert_eq!(terminal.shows("").matches("    done").count(), 1);
    terminal.enter("", "/retry");
    assert!(terminal.shows("already made this call").contains("Sent again: by the window"));
    let sent = terminal.0.korch("runs --status running --json").json()[0]["run_id"].take();
    terminal.0.korch(&format!("show {sent}")).prints("book\n    \n    by the window");
}

#[test]
#[ignore = "needs tmux"]
fn ctrl_c_at_a_pause_in_a_chat_stops_the_turn_and_says_only_that() {
    let terminal = Terminal::start(booking("a table", ""), "", CHAT);
    terminal.enter("/help", "book");
    terminal.shows("[y] run it");
    terminal.tmux(&["send-keys", "C-c"]);
    let screen = terminal.shows("Stopped.");
    assert!(!screen.contains("elsewhere") && !screen.contains("waits for you"), "{screen}");
    assert_eq!(terminal.0.read("bookings.txt"), "");
}

#[test]
#[ignore = "needs tmux"]
fn a_chat_says_what_its_turn_waits_for_and_asks_nothing() {
    let terminal =
        Terminal::start(Bench::with(&calling("wait_for", "{signal: ci}", "green")), "", CHAT);
    terminal.enter("/help", "build");
    let screen = terminal.shows("The turn rests");
    assert!(screen.contains("waits for the signal `ci`") && !screen.contains("[n]"), "{screen}");
    terminal.0.korch("signal --thread t ci").exits(0);
    terminal.enter("", "/resume");
    terminal.shows("    green");
}

#[test]
#[ignore = "needs tmux"]
fn a_line_begun_before_a_pause_in_a_chat_decides_nothing() {
    let (model, _) = crate::threads::echo();
    let bench = booking("a table", "");
    // A turn that hangs, and is then taken over by a swarm that pauses.
    bench.write("slow.yaml", format!("{}\nagents: [{{id: a}}]", model.yaml()));
    let mut other = bench.start("run slow.yaml SLOW --thread t");
    wait_for(|| model.count() == 1);
    let terminal = Terminal::start(bench, "", CHAT);
    wait_for(|| terminal.shows("(running)").trim_end().ends_with("\n>"));
    terminal.tmux(&["send-keys", "y"]);
    terminal.shows("> y");
    other.kill().unwrap();
    other.wait().unwrap();
    terminal.reply("[y] run it", "");
    terminal.enter("", "n");
    terminal.enter("Reason", "no");
    terminal.shows("    done");
    assert_eq!(terminal.0.read("bookings.txt"), "");
}
