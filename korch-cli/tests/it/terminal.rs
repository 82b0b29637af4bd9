//! Pauses asked in place, in a real terminal.

use std::process::Command;

use crate::bench::{Bench, wait_for};
use crate::pauses::booking;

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
        assert!(terminal.shows(exit).contains("korch approve"));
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
