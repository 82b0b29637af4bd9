//! A file's `workspace`.

use crate::bench::Bench;
use crate::pauses::pause_of;

fn calling(workspace: &str, call: &str, more: &str) -> Bench {
    let bench = Bench::with(&format!(
        "{{objective: go, model: m, workspace: {workspace}, agents: [{{id: a, tools: [workspace__*]}}], \
         models: {{m: {{provider: scripted, replies: {{a: [{call}, done]}}}}}}, {more}}}"
    ));
    std::fs::create_dir(bench.path("repo")).unwrap();
    bench
}

const EDIT: &str = "{call: workspace__edit_file, args: {path: f, old: one, new: two}}";

#[test]
fn an_approval_shows_the_diff_with_its_secrets_masked() {
    let bench = calling("repo", EDIT, "");
    bench.write("repo/f", "one\npostgres://ann:sesame@db/shop\n");
    let paused = bench.korch("run swarm.yaml").exits(3);
    let shown = paused.stdout + &paused.stderr;
    assert!(
        ["What it would do", "-one", "+two", "postgres://"].iter().all(|it| shown.contains(it)),
        "{shown}"
    );
    assert!(!shown.contains("sesame") && !shown.contains("`hints`"), "{shown}");
    assert!(bench.read("repo/f").starts_with("one"));
}

#[test]
fn a_workspace_that_holds_the_store_or_is_mistyped_is_refused() {
    for (workspace, why) in [
        (".", "runs.db is within the workspace's reach"),
        ("{root: repo, read: [store]}", "runs.db is within the workspace's reach"),
        ("{root: repo, netwrk: true}", "netwrk"),
        ("nowhere", "nowhere cannot be opened"),
    ] {
        calling(workspace, EDIT, "").korch("run swarm.yaml").exits(2).says(why);
    }
}

#[cfg(target_os = "linux")]
#[test]
fn no_tool_leaves_the_swarm_file_changed() {
    let write = "{call: workspace__write_file, args: {path: swarm.yaml, content: ''}}, \
        {call: workspace__shell, args: {command: 'echo > swarm.yaml'}}";
    let mut bench = calling(".", write, "permissions: {allow: [workspace__*]}");
    let elsewhere = Bench::new();
    bench.env.push(("KORCH_STORE", elsewhere.path("runs.db").display().to_string()));
    bench.korch("run swarm.yaml").exits(0).says("a command can change it");
    assert!(bench.read("swarm.yaml").contains("objective"));
}

#[cfg(target_os = "linux")]
#[test]
fn a_killed_korch_leaves_no_daemon() {
    use crate::bench::wait_for;
    let daemon = "setsid sh -c 'echo $$ > new; mv new id; exec sleep 300' & sleep 300";
    let shell = format!("{{call: workspace__shell, args: {{command: {daemon:?}}}}}");
    let bench = calling("repo", &shell, "permissions: {allow: [workspace__*]}");
    let mut korch = bench.start("run swarm.yaml");
    wait_for(|| bench.path("repo/id").exists());
    korch.kill().unwrap();
    korch.wait().unwrap();
    let stat = format!("/proc/{}/stat", bench.read("repo/id").trim());
    wait_for(|| std::fs::read_to_string(&stat).ok().is_none_or(|it| it.contains(") Z ")));
}

#[test]
fn an_approved_write_asks_again_if_its_file_has_changed() {
    for (shown, later) in [("one\n", "mine\n"), ("\0one", "\0mine")] {
        let bench =
            calling("repo", "{call: workspace__write_file, args: {path: f, content: new}}", "");
        bench.write("repo/f", shown);
        bench.korch(&format!("approve r {}", pause_of(&bench))).exits(0);
        bench.write("repo/f", later);
        bench.korch("resume r").exits(3);
        bench.korch("show r").prints("has changed since it asked");
        assert_eq!(bench.read("repo/f"), later);
        bench.korch("approve r --all").exits(0);
        bench.korch("resume r").exits(0);
        assert_eq!(bench.read("repo/f"), "new");
    }
}

#[cfg(target_os = "linux")]
#[test]
fn a_confined_server_does_not_reach_the_store() {
    let serving = |read: &str| {
        let server = format!(
            "{{command: '${{KORCH_BIN}}', args: [demo-server], required: true, sandbox: {{read: [{read}]}}}}"
        );
        calling("repo", "done", &format!("mcp_servers: {{demo: {server}}}")).korch("run swarm.yaml")
    };
    serving(".").exits(2).says("within the reach of `demo`");
    serving("/").exits(0);
}

#[cfg(target_os = "linux")]
#[test]
fn the_coding_agent_asks_once_for_its_edits_and_again_for_its_command() {
    let example = |name| {
        std::fs::read_to_string(format!("{}/../examples/{name}", env!("CARGO_MANIFEST_DIR")))
            .unwrap()
    };
    let bench = Bench::with(&example("coding_agent.yaml"));
    std::fs::create_dir(bench.path("greeter")).unwrap();
    bench.write("greeter/greet.sh", example("greeter/greet.sh"));
    bench.korch(&format!("approve r {} --always", pause_of(&bench))).exits(0);
    let report = bench.korch("resume r --json").exits(3).json();
    assert_eq!(report["pauses"][0]["tool"], "workspace__shell");
    assert!(bench.read("greeter/greet.sh").contains("Hello, world!"));
    bench.korch("approve r --all").exits(0);
    bench.korch("resume r").exits(0).prints("two typos");
}
