//! The binary, through MCP, against `ssh host cat` and `scp`. Run by `.ci/long/scout`.
//!
//! Samples of the two sides take turns, and the best of each counts, so that a busy machine slows
//! both alike.
#![allow(clippy::unwrap_used, clippy::expect_used)]

#[path = "../tests/it/process.rs"]
mod process;

use std::io::Write;
use std::process::{Command, Stdio};
use std::time::{Duration, Instant};
use std::{env, fs};

use process::Server;
use serde_json::{Value, json};

const GIB: usize = 1 << 30;

#[tokio::main(flavor = "current_thread")]
async fn main() {
    let sshd = env::var("KORCH_TEST_SSHD").expect("run this through .ci/long/scout");
    let config = format!("{sshd}/ssh_config");
    let mut scout = Server::start(&mut process::command(&[("SCOUT_SSH_CONFIG", &config)])).await;
    let openssh = |program: &str, args: &[&str]| {
        let (mut command, began) = (Command::new(program), Instant::now());
        assert!(
            command
                .args(["-F", &config])
                .args(args)
                .stdout(Stdio::null())
                .status()
                .unwrap()
                .success()
        );
        began.elapsed()
    };
    let remote = |path: &str| format!("korch-test:{path}");
    let [small, large, copy] = ["small", "large", "copy"].map(|name| format!("{sshd}/{name}"));

    fs::write(&small, "a line of a log\n".repeat(256)).unwrap();
    let (mut ours, mut theirs) = (Duration::MAX, Duration::MAX);
    for _ in 0..20 {
        ours = ours.min(time(&mut scout, json!({"target": remote(&small)})).await);
        theirs = theirs.min(openssh("ssh", &["korch-test", "cat", &small]));
    }
    let speedup = theirs.div_duration_f64(ours);
    println!("warm read of 4 KiB: {ours:.2?}; fresh ssh: {theirs:.1?}; {speedup:.0} times faster");
    let mut goals = vec![speedup >= 10.0];

    let mut file = fs::File::create(&large).unwrap();
    let block =
        Vec::from_iter((0..1 << 20).map(|n: u32| (n.wrapping_mul(0x9e37_79b9) >> 24) as u8));
    (0..GIB / block.len()).for_each(|_| file.write_all(&block).unwrap());
    file.sync_all().unwrap();
    let (far_large, far_copy) = (remote(&large), remote(&copy));
    for (way, args, scp) in [
        ("upload", json!({"beam": large, "target": far_copy}), [&large, &far_copy]),
        ("download", json!({"beam": copy, "target": far_large}), [&far_large, &copy]),
        (
            "host to host",
            json!({"beam_source": far_large, "beam_target": far_copy}),
            [&far_large, &far_copy],
        ),
    ] {
        let (mut ours, mut theirs) = (Duration::MAX, Duration::MAX);
        for _ in 0..3 {
            ours = ours.min(time(&mut scout, args.clone()).await);
            assert!(Command::new("cmp").args([&large, &copy]).status().unwrap().success());
            fs::remove_file(&copy).unwrap();
            theirs = theirs.min(openssh("scp", &["-q", scp[0], scp[1]]));
            fs::remove_file(&copy).unwrap();
        }
        let ratio = ours.div_duration_f64(theirs);
        println!("1 GiB {way}: {ours:.2?}; scp: {theirs:.2?}; {ratio:.2} times as long");
        goals.push(ratio <= 1.5);
    }

    let id = scout.process.id().unwrap().to_string();
    let ssh = fs::read_to_string(format!("/proc/{id}/task/{id}/children")).unwrap();
    let (own, ssh) = (peak_mib(&id), ssh.split_whitespace().map(peak_mib).sum::<f64>());
    println!("peak memory: {own:.1} MiB, and {ssh:.1} MiB for its ssh");
    goals.push(own + ssh < 64.0);
    assert!(goals.iter().all(|met| *met), "a goal was missed");
}

async fn time(scout: &mut Server, args: Value) -> Duration {
    let began = Instant::now();
    let result = scout.call(args).await;
    assert_eq!(result["isError"], false, "{result}");
    began.elapsed()
}

fn peak_mib(process: &str) -> f64 {
    let status = fs::read_to_string(format!("/proc/{process}/status")).unwrap();
    let peak = status.lines().find_map(|line| line.strip_prefix("VmHWM:")).unwrap();
    peak.trim_end_matches("kB").trim().parse::<f64>().unwrap() / 1024.0
}
