use crate::bench::{Bench, DEMO_SERVER};

pub fn booking(what: &str, more: &str) -> Bench {
    Bench::with(&format!(
        "objective: go\nmodel: m\n{DEMO_SERVER}\nagents: [{{id: a, tools: [demo__book]}}]\nmodels:
  m: {{provider: scripted, replies: {{a: [{{call: demo__book, args: {{what: \"{what}\"}}}}, done]}}}}
{more}"
    ))
}

/// Runs the swarm as `r`, and gives the id of the pause that it stops at.
pub fn pause_of(bench: &Bench) -> String {
    let report = bench.korch("run swarm.yaml --run-id r --json").exits(3).json();
    report["pauses"][0]["id"].as_str().unwrap().into()
}

#[test]
fn the_commands_that_a_paused_run_prints_work_as_they_stand() {
    let bench = booking("a table", "");
    let paused = bench.korch("run swarm.yaml --store 'my runs.db' --run-id='-my run'").exits(3);
    assert_eq!((&*paused.stdout, &*bench.read("bookings.txt")), ("", ""));
    let hint = |verb: &str| {
        let (_, rest) = paused.stderr.split_once(&format!(" {verb} --store")).unwrap();
        format!("{verb} --store{}", rest.lines().next().unwrap())
    };
    bench.korch(&hint("approve")).exits(0).says(&hint("resume"));
    bench.korch(&hint("reject")).exits(2).says("ALREADY_DECIDED");
    assert_eq!(bench.korch(&hint("resume")).exits(0).stdout, "done\n");
    assert_eq!(bench.read("bookings.txt"), "a table\n");
}

#[test]
fn what_is_to_be_approved_is_shown_whole_and_cannot_steer_the_terminal() {
    let long = "x".repeat(5000);
    let bench = booking(&format!(r"{long}\e[2K\u202e\u009bend"), "");
    let (paused, shown) = (bench.korch("run swarm.yaml --run-id r --json"), bench.korch("show r"));
    for text in [&paused.stderr, &paused.stdout, &shown.stdout, &bench.korch("export r").stdout] {
        assert!(text.contains(&long) && !text.contains(['\x1b', '\u{202e}', '\u{9b}']), "{text}");
    }
    assert_eq!(
        paused.json()["pauses"][0]["args"]["what"],
        format!("{long}\x1b[2K\u{202e}\u{9b}end")
    );
}

#[test]
fn other_arguments_are_checked_before_they_use_up_the_decision() {
    let bench = booking("ten seats", "");
    let pause = pause_of(&bench);
    bench.korch(&format!("approve r {pause} --args '{{what'")).exits(2);
    bench.korch(&format!(r#"approve r {pause} --args '{{"what": 1}}'"#)).exits(2).says("what");
    bench.korch("approve r nothing").exits(2).says("PAUSE_NOT_FOUND");
    bench.korch(&format!(r#"approve r {pause} --args '{{"what": "one seat"}}'"#)).exits(0);
    bench.korch("resume r").exits(0);
    assert_eq!(bench.read("bookings.txt"), "one seat\n");
    bench.korch("show r").prints("edited and approved by ").prints(r#"{"what":"one seat"}"#);
}

#[test]
fn what_a_deny_rule_refuses_leaves_the_pause_open_even_if_the_rule_is_new() {
    let deny = |what: &str| {
        format!("permissions: {{deny: [{{tool: demo__book, when: {{what: {what}}}}}]}}")
    };
    let bench = booking("a table", &deny("everything"));
    let pause = pause_of(&bench);
    let before = bench.korch("export r").stdout;
    let edit = format!(r#"approve r {pause} --args '{{"what": "everything"}}'"#);
    bench.korch(&edit).exits(2).says("`deny` rule");
    bench.write("swarm.yaml", booking("a table", &deny("a table")).read("swarm.yaml"));
    bench.korch(&format!("approve r {pause}")).exits(2).says("`deny` rule");
    assert_eq!(bench.korch("export r").stdout, before);
    bench.korch(&format!(r#"approve r {pause} --args '{{"what": "a seat"}}'"#)).exits(0);
    bench.korch("resume r").exits(0);
    assert_eq!(bench.read("bookings.txt"), "a seat\n");
}

#[test]
fn a_pause_says_how_to_allow_its_tool_and_show_has_the_instructions_and_the_decision() {
    let bench = booking("a table", "");
    let instructed = bench.read("swarm.yaml").replace("id: a,", "id: a, instructions: Be terse.,");
    bench.write("swarm.yaml", instructed);
    let paused = bench.korch("run swarm.yaml --run-id r --json").exits(3);
    let pause = paused.json()["pauses"][0].clone();
    let advice = pause["advice"].as_str().unwrap();
    assert!(advice.contains("allow"), "{advice}");
    paused.says(advice);
    bench.korch(&format!("approve r {}", pause["id"])).exits(0).says("Every pause is decided");
    bench.korch("resume r").exits(0);
    assert!(!bench.korch("show r").prints("ms, approved by ").stdout.contains("Be terse."));
    bench.korch("show r --full").prints("Instructions of `a`:\n    Be terse.");
}

#[test]
fn a_secret_of_the_file_is_masked_in_an_answer() {
    let key = vec![("KEY", "sk-0123456789".to_owned())];
    for (at_answer, at_export) in [(key.clone(), Vec::new()), (Vec::new(), key.clone())] {
        let mut bench =
            booking("a table", "  spare: {provider: openai, name: m, api_key: '${KEY}'}");
        bench.env = at_answer;
        bench.korch(&format!("answer r {} 'use sk-0123456789'", pause_of(&bench))).exits(0);
        bench.env = key.clone();
        bench.korch("resume r").exits(0);
        bench.env = at_export;
        let export = bench.korch("export r").prints("use [korch:masked]");
        assert!(!export.stdout.contains("0123456789") && bench.read("bookings.txt").is_empty());
    }
}

#[test]
fn a_decision_needs_no_file_and_a_resume_says_how_to_name_one() {
    let bench = booking("a table", "");
    let pause = pause_of(&bench);
    std::fs::rename(bench.path("swarm.yaml"), bench.path("moved.yaml")).unwrap();
    bench.korch(&format!("reject r {pause} --reason 'too dear'")).exits(0);
    bench.korch("resume r").exits(2).says("--file");
    bench.korch("resume r --file moved.yaml").exits(0).says("too dear");
    assert_eq!(bench.read("bookings.txt"), "");
}

#[test]
fn an_approved_call_waits_for_a_server_that_is_not_there() {
    let bench = booking("a table", "");
    bench.korch(&format!("approve r {}", pause_of(&bench))).exits(0);
    let whole = bench.read("swarm.yaml");
    bench.write("swarm.yaml", whole.replace("${KORCH_BIN}", "no-such-program"));
    bench.korch("resume r").exits(1).says("no-such-program");
    bench.write("swarm.yaml", whole);
    bench.korch("resume r").exits(0);
    assert_eq!(bench.read("bookings.txt"), "a table\n");
}

#[test]
fn a_fork_can_reuse_a_side_effect_and_leaves_its_original_alone() {
    let bench = booking("a table", "");
    bench.korch(&format!("approve r {}", pause_of(&bench))).exits(0);
    bench.korch("resume r").exits(0);
    let original = bench.korch("export r").stdout;
    bench.korch("show r").prints("#2 ").prints("-> demo__book").prints("booked: a table");
    let fork = bench.korch("fork r --at 2 --run-id before").exits(3);
    let fork = fork.says("wants to call `demo__book`, but run r has already made this call");
    let fork = fork.says("Its result:\n    booked: a table");
    let (_, ids) = fork.stderr.split_once(" answer --reuse ").unwrap();
    let ids = ids.lines().next().unwrap();
    bench.korch(&format!("answer {ids}")).exits(2);
    bench.korch(&format!("answer {ids} text --reuse")).exits(2);
    bench.korch(&format!("answer --reuse {ids}")).exits(0);
    assert_eq!(bench.korch("resume before").exits(0).stdout, "done\n");
    bench.korch("show before").prints("earlier result reused by ").prints("booked: a table");
    assert_eq!(bench.korch("fork r --at 3 --run-id after").exits(0).stdout, "done\n");
    bench.korch("show after").prints("a fork of r at #3");
    bench.korch("fork r --at 99").exits(2).says("99");
    assert_eq!(bench.korch("export r").stdout, original);
    assert_eq!(bench.read("bookings.txt"), "a table\n");
}

#[test]
fn a_replay_needs_no_server_variable_or_store_and_notices_a_change() {
    let mut bench = booking("a table", "");
    bench.korch(&format!("approve r {}", pause_of(&bench))).exits(0);
    bench.korch("resume r").exits(0);
    bench.write("r.jsonl", bench.korch("export r").stdout);
    bench.env.push(("KORCH_STORE", "never.db".into()));
    let offline = bench.read("swarm.yaml").replace("${KORCH_BIN}", "${UNSET}");
    bench.write("swarm.yaml", &offline);
    assert_eq!(bench.korch("replay r.jsonl --file swarm.yaml").exits(0).stdout, "done\n");
    bench.write("swarm.yaml", offline.replace("id: a,", "id: a, instructions: Be terse.,"));
    bench
        .korch("replay r.jsonl --file swarm.yaml")
        .exits(1)
        .says("REPLAY_DIVERGED")
        .says("+Be terse.");
    assert!(!bench.path("never.db").exists());
    assert_eq!(bench.read("bookings.txt"), "a table\n");
}
