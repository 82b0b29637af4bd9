//! A file's `workspace`.

use crate::bench::Bench;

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

#[test]
fn the_file_tools_do_not_change_the_swarm_file() {
    let write = "{call: workspace__write_file, args: {path: swarm.yaml, content: ''}}";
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
