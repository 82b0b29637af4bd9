use std::process::Command;
use std::time::Duration;

use super::*;

impl Site {
    async fn shell(&self, command: &str) -> String {
        self.call("shell", json!({"command": command})).await.unwrap()
    }
}

async fn until(holds: impl Fn() -> bool) {
    let polling = async {
        while !holds() {
            tokio::time::sleep(Duration::from_millis(10)).await;
        }
    };
    tokio::time::timeout(Duration::from_secs(60), polling).await.unwrap();
}

fn is_gone(id: &str) -> bool {
    let stat = fs::read_to_string(format!("/proc/{}/stat", id.trim()));
    stat.ok().is_none_or(|stat| stat.contains(") Z "))
}

#[tokio::test]
async fn output_keeps_its_order_and_a_command_ends_with_all_that_it_started() {
    for sandbox in [true, false] {
        let site = Site::with(|it| it.sandbox(sandbox));
        let output = site.shell("echo a; echo b >&2; cat; env | grep CARGO_PKG; printf c; exit 3");
        assert_eq!(output.await, "a\nb\nc\n[exit status: 3]");
        let id = site.shell("sleep 300 & echo $!").await;
        assert!(id.trim().parse::<u32>().is_ok(), "{id}");
        until(|| is_gone(&id)).await;
        let slow = json!({"command": "echo BEGAN; sleep 300", "timeout": "2s"});
        let output = site.call("shell", slow).await.unwrap();
        assert_eq!(output, "BEGAN\n[timed out after 2s, and was ended]");
    }
}

#[tokio::test]
async fn a_dropped_call_ends_its_daemon() {
    let site = Site::new();
    let running = site.shell("setsid sh -c 'echo $$ > new; mv new id; exec sleep 300' & sleep 300");
    tokio::select! {
        output = running => panic!("{output}"),
        () = until(|| site.at("id").exists()) => {}
    }
    let id = fs::read_to_string(site.at("id")).unwrap();
    until(|| is_gone(&id)).await;
}

#[tokio::test]
async fn a_flood_keeps_its_two_ends() {
    let output = Site::new().shell("seq 500000").await;
    assert!(output.len() < 600 << 10 && output.contains("bytes are left out"));
    assert!(output.starts_with("1\n2\n") && output.ends_with("\n500000\n"));
}

#[tokio::test]
#[ignore = "needs git, python3 and cc"]
async fn git_python_and_cargo_work_inside() {
    let sysroot = Command::new("rustc").args(["--print", "sysroot"]).output().unwrap().stdout;
    let sysroot = String::from_utf8(sysroot).unwrap();
    let homes = [("CARGO_HOME", "~/.cargo"), ("RUSTUP_HOME", "~/.rustup")];
    let homes = homes.map(|(name, usual)| std::env::var(name).unwrap_or(usual.into()));
    let site = Site::with(|it| it.read(homes).read([sysroot.trim()]));
    let git = "git init -q && git config user.name a && git config user.email a@example.org \
        && touch f && git add f && git commit -qm first && git log --format=%s";
    assert!(site.shell(git).await.ends_with("first\n"));
    let python = "python3 -c 'import asyncio, subprocess, tempfile; tempfile.TemporaryFile(); \
        asyncio.run(asyncio.sleep(0)); subprocess.run([\"echo\", \"PY\"])'";
    assert_eq!(site.shell(python).await, "PY\n");
    let cargo = site.shell("cargo new -q hello && cd hello && cargo run -q --offline").await;
    assert!(cargo.ends_with("Hello, world!\n"), "{cargo}");
}

#[tokio::test]
async fn a_change_to_what_git_runs_is_undone_and_a_harmless_one_stays() {
    let site = Site::new();
    let read = |name| fs::read_to_string(site.at(name)).unwrap();
    site.put(".git/config", "[alias]\n\tst = status\n");
    site.put(".git/hooks/pre-push", "MINE");
    let output = site.shell(r"printf '[user]\n\tname = Ann\n' >> .git/config").await;
    assert_eq!(output, "[exit status: 0]");
    let config = read(".git/config");
    for added in ["[core]\npager = x", "[core] pager = x", "[user]\nname = a\\"] {
        let output = site.shell(&format!("echo '{added}' >> .git/config")).await;
        assert!(output.contains("kept as .git/config.undone-"), "{output}");
        assert_eq!(read(".git/config"), config);
    }
    site.shell("cd .git/hooks; echo x > pre-push; echo x > pre-commit; ln -s /x update").await;
    assert_eq!(read(".git/hooks/pre-push"), "MINE");
    assert!(
        !site.at(".git/hooks/pre-commit").exists() && !site.at(".git/hooks/update").is_symlink()
    );
}
