//! The allowlist against the programs themselves. `.ci/suites/scout` installs them.

use std::path::Path;
use std::process::{Command, Stdio};

use proptest::prelude::*;
use proptest::test_runner::RngSeed;

use super::options::Takes;
use super::programs::Operands;
use super::*;

/// Their options can be checked only where their kernel module is.
const NOT_INSTALLED: [&str; 2] = ["zfs", "zpool"];

/// What a script prints and complains of. It has no network, and no daemon to ask.
fn run(folder: &Path, wrapper: &str, script: &str) -> (String, String) {
    let absent = folder.join("absent").display().to_string();
    let mut shell = Command::new("unshare");
    shell.arg("-rn").args(wrapper.split_whitespace()).args(["sh", "-c", script]);
    shell.env("DOCKER_HOST", format!("unix://{absent}")).env("HOME", folder).env("LC_ALL", "C");
    shell.env("DBUS_SYSTEM_BUS_ADDRESS", format!("unix:path={absent}"));
    shell.env("DBUS_SESSION_BUS_ADDRESS", format!("unix:path={absent}"));
    let output = shell.current_dir(folder).stdin(Stdio::null()).output().unwrap();
    let [stdout, stderr] = [output.stdout, output.stderr];
    (String::from_utf8_lossy(&stdout).into(), String::from_utf8_lossy(&stderr).into())
}

fn compiled(query: &str) -> String {
    let query = Query::compile(query, None).unwrap_or_else(|fault| panic!("{query}: {fault}"));
    format!("{FUNCTIONS}\n{}", query.command)
}

/// The calls in a trace that changed a file.
fn writes(trace: &str) -> Vec<&str> {
    let changes =
        "O_WRONLY O_RDWR O_CREAT mkdir unlink rename rmdir link( linkat( chmod chown utime";
    let is_write = |line: &&str| changes.split(' ').any(|call| line.contains(call));
    let is_other =
        |line: &&str| ["readlink", "execve", "\"/dev/"].iter().any(|it| line.contains(it));
    trace.lines().filter(is_write).filter(|line| !is_other(line)).collect()
}

/// What the query prints, having changed no file.
fn run_traced(folder: &Path, query: &str) -> (String, String) {
    let trace = tempfile::NamedTempFile::new().unwrap();
    let strace = format!(
        "strace --seccomp-bpf -fqqz -e signal=none -e trace=%file -o {}",
        trace.path().display()
    );
    let said = run(folder, &format!("{strace} timeout -s KILL 3"), &compiled(query));
    let trace = std::fs::read_to_string(trace).unwrap();
    assert!(trace.contains("execve"), "{query}: strace did not run: {}", said.1);
    assert_eq!(writes(&trace), [""; 0], "{query}");
    said
}

fn repository() -> tempfile::TempDir {
    let folder = tempfile::tempdir().unwrap();
    let script = "git init -q && git config user.name a && git config user.email a@example.org \
                  && for n in 1 2; do echo $n >>file; git add .; git commit -qm $n; done && echo ok";
    assert_eq!(run(folder.path(), "", script).0, "ok\n");
    folder
}

fn has_any(text: &str, signs: &str) -> bool {
    let text = text.to_lowercase();
    signs.split('|').any(|sign| text.contains(sign))
}

/// An option that takes a value unknown to Scout would swallow the `--` before the operands. One
/// that takes none, though Scout thinks so, would make an operand of text that was never checked.
#[test]
#[ignore = "needs every program that a query may run, and strace"]
fn scout_agrees_with_the_real_programs_on_each_option() {
    const UNKNOWN: &str = "invalid option|unrecognized option|unrecognized argument|unknown option|unknown flag|unknown switch|\
        unknown shorthand|illegal option|wasn't expected|sh: |unknown argument|unsupported|not an option";
    const NO_VALUE: &str = "requires a|needs an argument|missing|must follow|a value is required|\
        no process id|no fd|no user|no uid|not followed by|usage:";
    const TOO_FEW: &str = "requires an argument|requires a value|needs an argument";
    let folder = repository();
    let folder = folder.path();
    let mut faults = Vec::new();
    for program in PROGRAMS {
        if NOT_INSTALLED.iter().any(|name| program.name.starts_with(name)) {
            continue;
        }
        let name = program.name.replace("docker compose", "docker-compose");
        let shows_usage = ["awk", "iostat", "mpstat", "pidstat", "ps", "tree"].contains(&&*name);
        let unknown = if shows_usage { "usage:|sh: " } else { UNKNOWN };
        // `rev-parse` prints what it does not know.
        if name != "git rev-parse" && program.listed().next().is_some() {
            let real = name.replace("zgrep", "grep").replace("git reflog", "git reflog show");
            let (said, complaint) = run(folder, "", &format!("{real} -% --absent-option"));
            if !has_any(&(said + &complaint), unknown) {
                faults.push(format!("{name} complains in other words: {complaint}"));
            }
        }
        let script = match program.operands {
            Operands::Sed => "p",
            Operands::Awk | Operands::Zgrep => "1",
            _ => "",
        };
        for (option, takes) in [(String::new(), Takes::Nothing)].into_iter().chain(program.listed())
        {
            let value = match takes {
                Takes::Value { .. } if name == "sed" => " p",
                Takes::Value { .. } if name == "ps" && ["-o", "--sort"].contains(&&*option) => {
                    " pid"
                }
                Takes::Value { .. } if name == "awk" => " a=1",
                Takes::Value { .. } => " 1",
                Takes::OptionalValue { .. } | Takes::Nothing => "",
            };
            let complaint = run_traced(folder, &format!("{name} {option}{value} {script}")).1;
            if has_any(&complaint, unknown) || value.is_empty() && has_any(&complaint, TOO_FEW) {
                faults.push(format!("{name} {option}{value}: {complaint}"));
            }
            // These take the next word if there is one.
            let optional = ["journalctl -n", "journalctl --lines", "ps -u"];
            let is_optional = optional.contains(&format!("{name} {option}").as_str());
            // Git wants these attached, as Scout writes them, and knows them in no other form.
            let is_attached = name.starts_with("git ") && option.starts_with("--");
            if !value.is_empty() && !is_optional && !is_attached {
                let (said, complaint) = run(folder, "timeout 3", &format!("{name} {option}"));
                if !has_any(&(said + &complaint), NO_VALUE) {
                    faults.push(format!("{name} {option} took no value: {complaint}"));
                }
            }
        }
    }
    for (option, _) in COMPOSE.listed() {
        let complaint = run(folder, "", &format!("docker-compose {option}")).1;
        assert!(has_any(&complaint, TOO_FEW), "{option}: {complaint}");
    }
    for object in ip::OBJECTS {
        for option in ip::OPTIONS.split(' ') {
            let complaint = run_traced(folder, &format!("ip {option} {object}")).1;
            assert!(!has_any(&complaint, "unknown|usage"), "ip {option} {object}: {complaint}");
        }
    }
    assert!(faults.is_empty(), "{}", faults.join("\n"));
}

#[test]
#[ignore = "needs git and strace"]
fn scout_runs_nothing_that_a_repository_names() {
    let folder = repository();
    let folder = folder.path();
    let traps = r#"
        printf '#!/bin/sh\ntouch %s/.git/sprung; cat\n' "$PWD" >.git/trap && chmod +x .git/trap
        echo same >touched && git add touched && git commit -qm 3
        git cat-file commit HEAD | sed '/^committer/a gpgsig -----BEGIN PGP SIGNATURE-----\n \n x\n -----END PGP SIGNATURE-----' >.git/signed
        git update-ref HEAD "$(git hash-object -t commit -w .git/signed)"
        echo '* filter=f diff=d' >.git/info/attributes && cp .git/trap .git/hooks/post-index-change
        for key in core.fsmonitor core.pager diff.external diff.d.textconv diff.d.command \
            filter.f.clean filter.f.smudge gpg.program; do git config $key "$PWD/.git/trap"; done
        git config filter.f.required true && git config log.showSignature true
        printf '1\n3\n' >file && touch -d tomorrow touched"#;
    assert_eq!(run(folder, "", traps).1, "");
    for (query, part) in [
        ("git status --short", " M file\n"),
        ("git diff", "-2\n+3\n"),
        ("git diff --numstat", "1\t1\tfile\n"),
        ("git -C . --no-pager log -p -2 -- file", "+2\n"),
        ("git show HEAD", "+same\n"),
        ("git blame file", "Not Committed Yet"),
    ] {
        let (said, complaint) = run_traced(folder, query);
        assert!(said.contains(part) && complaint.is_empty(), "{query}: {said}{complaint}");
        assert!(query.contains("show") || !said.contains("touched"), "{query}: {said}");
    }
    run(folder, "", &compiled("git log -1 --format=%G?"));
    assert!(!folder.join(".git/sprung").exists());
    run(folder, "", "git status");
    assert!(folder.join(".git/sprung").exists(), "the traps do not work");
}

#[test]
#[ignore = "needs mawk, gawk and busybox"]
fn scout_rewrites_awk_and_sed_to_what_they_meant() {
    let folder = tempfile::tempdir().unwrap();
    let log = "10.0.0.1 GET /a/b.html 200 512\n10.0.0.2 GET /é 502 70\nstart:x,y\n\
               10.0.0.1 POST /a 500 1024\nend \"quoted\" a|b\n";
    std::fs::write(folder.path().join("log"), log).unwrap();
    let awk = r#"
        '{print $1, $NF, $(NF-1)}'
        -F: 'NF>1 {print $2}'
        -F '[:,]' '/^start/{print $3 "-" $2}'
        '$4 >= 500 && $2 != "POST" || NR == 1'
        '$5+0 > 100 {n[$1]++; sum += $5} END {for (k in n) print n[k], k, sum / NR}'
        -v least=500 -v OFS='\t' '$4 >= least {print $1, $5}'
        '/start/,/end/'
        '$3 ~ /^\/a\/b\.html$/ {printf "%-6s|%5.1f%%\t\"%s\"\n", $2, $5/1e1, toupper($3)}'
        '!seen[$1]++'
        '$0 !~ /GET|é/ {if (length($0) > 12) print NR": long"; else print "short"}'
        'BEGIN {OFS=">"} {gsub(/\./, "_", $1); n = split($3, part, "/"); print $1, n, part[2]}'
        '{for (i = 2; i <= NF; i++) s = s substr($i, 1, 1)} END {print s, (NR > 2 ? "y" : "n")}'
        'NR==2 {next} {print -$5 - -1, length} NR==4 {exit}'"#;
    let sed = r#"
        -n '2,3p'
        -n '2,4p;4q'
        -n '/start/,/end/p'
        -n -e '$p' -e '$='
        '1d; /GET/!d'
        -E 's/([0-9]+)\.0/<\1>/g'
        's/[^/]*$//;s|/a|\/w x|'
        -n '/POST/s,/,;,p'"#;
    for (name, versions, cases) in
        [("awk", &["mawk", "gawk", "busybox awk"][..], awk), ("sed", &["sed", "busybox sed"], sed)]
    {
        for (version, case) in
            versions.iter().flat_map(|it| cases.lines().skip(1).map(move |case| (it, case)))
        {
            let query = format!("{name} {} log", case.trim());
            let ours = compiled(&query).replace(&format!("command {name}"), version);
            let theirs = run(folder.path(), "", &query.replacen(name, version, 1));
            assert!(!theirs.0.is_empty() && theirs.1.is_empty(), "{version}: {query}: {theirs:?}");
            assert_eq!(run(folder.path(), "", &ours), theirs, "{version}: {query}");
        }
    }
}

proptest! {
    #![proptest_config(ProptestConfig {
        cases: 5000, rng_seed: RngSeed::Fixed(8), failure_persistence: None, ..ProptestConfig::default()
    })]

    #[test]
    #[ignore = "needs GNU sed"]
    fn scout_writes_no_sed_that_its_sandbox_objects_to(
        script in r"(/([\[\]\\;,]|w x|/){1,3}/,?){0,2}(p|s/([\[\]\\;/]|w x|e){0,4}/([\]\\;]|w x){0,2}/[gew]?)",
    ) {
        let Ok(commands) = sed::commands(&[script]) else { return Ok(()) };
        let options = commands.iter().flat_map(|command| ["-e", command]);
        let ran = Command::new("sed").arg("--sandbox").args(options).stdin(Stdio::null()).output();
        prop_assert!(!String::from_utf8_lossy(&ran.unwrap().stderr).contains("sandbox"));
    }
}
