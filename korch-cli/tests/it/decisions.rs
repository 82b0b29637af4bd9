use crate::bench::{Bench, DEMO_SERVER, wait_for};
use crate::pauses::{booking, pause_of};

#[test]
fn a_decision_has_the_given_name_or_else_the_login_name() {
    let account = whoami::username().ok();
    for (user, option, by) in [
        (Some("ann"), "--by carol", Some("carol")),
        (Some("ann"), "", Some("ann")),
        (None, "", account.as_deref()),
    ] {
        let mut bench = booking("a table", "");
        bench.env.extend(user.map(|user| ("USER", user.into())));
        let pause = pause_of(&bench);
        bench.korch(&format!("approve r {pause} --by ''")).exits(2);
        bench.korch(&format!("approve r {pause} {option}")).exits(0);
        assert_eq!(
            bench.korch("resume r --json").exits(0).json()["decisions"][0]["by"].as_str(),
            by
        );
        let by = by.map(|by| format!(" by {by}")).unwrap_or_default();
        bench.korch("show r").prints(&format!("approved{by} at 2"));
    }
}

#[test]
fn always_lets_the_later_calls_of_a_tool_run() {
    let bench = Bench::with(&format!(
        "objective: go\nmodel: m\n{DEMO_SERVER}\nagents: [{{id: a, tools: [demo__book]}}]\nmodels:
  m: {{provider: scripted, replies: {{a: [{{call: demo__book, args: {{what: one}}}},
    {{call: demo__book, args: {{what: two}}}}, done]}}}}"
    ));
    let pause = pause_of(&bench);
    bench.korch("show r").prints("approve --always r");
    bench.korch("approve r --all --always").exits(2);
    bench.korch(&format!("approve r {pause} --always")).exits(0);
    bench.korch("resume r").exits(0);
    assert_eq!(bench.read("bookings.txt"), "one\ntwo\n");
}

#[test]
fn all_says_what_it_has_decided_and_what_it_has_left() {
    let bench = Bench::with(&format!(
        "objective: go\nmodel: m\n{DEMO_SERVER}
agents: [{{id: a, tools: [demo__book]}}, {{id: b, tools: [ask_human]}}]\nmodels:
  m: {{provider: scripted, replies: {{a: [{{call: demo__book, args: {{what: one}}}}, done],
    b: [{{call: ask_human, args: {{question: why}}}}, done]}}}}"
    ));
    pause_of(&bench);
    bench.korch("approve r").exits(2);
    let all = bench.korch("approve r --all").exits(0);
    all.says("is decided: agent `a` wants to call").says("is left: agent `b` has a question");
    bench.korch("approve r --all").exits(2).says("no pause that can be decided");
    bench.korch("reject r --all").exits(0);
    bench.korch("resume r").exits(0);
    assert_eq!(bench.read("bookings.txt"), "one\n");
}

#[test]
fn a_decision_past_its_deadline_is_refused() {
    let rule = |time| format!("permissions: {{ask: [{{tool: demo__book, expires: {time}}}]}}");
    let bench = booking("a table", &rule("3h"));
    bench.korch("check swarm.yaml").exits(0);
    bench.korch("run swarm.yaml").exits(3).says("Time to decide").says("(in 3 h)");

    let bench = booking("a table", &rule("3s"));
    let pause = pause_of(&bench);
    wait_for(|| bench.korch("show r").stdout.contains("Its time is up"));
    bench.korch(&format!("approve r {pause}")).exits(2).says("PAUSE_EXPIRED");
    bench.korch("resume --due").exits(0).says("run r: completed");
    bench.korch("show r").prints("expired undecided at");
    assert_eq!(bench.read("bookings.txt"), "");
}
