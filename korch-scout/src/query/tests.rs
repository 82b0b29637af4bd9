use std::process::{Command, Stdio};

use proptest::prelude::*;
use proptest::test_runner::RngSeed;

use super::*;

fn compile(query: &str) -> Result<String> {
    Query::compile(query, None).map(|query| query.command)
}

#[test]
fn everyday_queries_are_written_afresh() {
    for (query, command) in [
        ("rg 'pattern' -t py", "command rg -t 'py' 'pattern'"),
        ("find . -name '*.md' -mtime -1", "command find '.' '-name' '*.md' '-mtime' '-1'"),
        ("tail -100 app.log|grep ERROR", "command tail -n '100' 'app.log' | command grep 'ERROR'"),
        ("grep -rniA2 \"a|b$\" ~/x", r#"command grep -r -n -i -A '2' 'a|b$' "$HOME"/x"#),
        ("grep -e -x --max-count 1 f", "command grep -e'-x' --max-count='1' 'f'"),
        ("grep .. *.log 2>/dev/null", "command grep -- '..' ''*.log 2>/dev/null"),
        (r"find * \( -type d \)", "command find ./''* '(' '-type' 'd' ')'"),
        ("date -u +%s", "command date -u '+%s'"),
        ("sort -- -o", "command sort -- '-o'"),
        ("grep \"it's\" 'a b'*", r"command grep -- 'it'\''s' ''a' 'b*"),
        ("docker logs --tail 5 web", "command docker logs --tail='5' 'web'"),
        ("cd /a && pwd || true;\nw;", "command cd '/a' && command pwd || command true ; command w"),
        ("journalctl -b -1 -b -p err -xb", "command journalctl -b'-1' -b -p 'err' -x -b"),
        ("lsof -nPi :80 +L1 -- +m", "command lsof -n -P -i':80' +L1 -- '+m'"),
        ("systemctl --no-pager status x", "command systemctl --no-pager 'status' 'x'"),
        ("echo '--- a' b", r"command printf '%b\n' '--- a b'"),
        ("ps -aux --sort=-rss", "command ps --sort='-rss' 'aux'"),
        ("ip -br a", "command ip -br address show"),
        ("ip l s eth0 down", "command ip link show 'eth0' 'down'"),
        ("docker compose -p a logs -t", "command docker compose -p 'a' logs -t"),
        ("git -C ~/a branch -r", r#"scout_git "$HOME"/a branch --list -r"#),
        ("zgrep -i 'a b' *.gz", r"scout_zgrep '-i -e '\''a b'\''' ''*.gz"),
        ("awk '$1>2' a=b", "command awk ' (2 < $1)' ./'a=b'"),
        ("sed -n 1,2p f", "command sed -n -e '1,2p' ./'f'"),
        ("cat a.{x,{y,z}} {09..10} '{a,b}'", "command cat 'a.x' 'a.y' 'a.z' '09' '10' '{a,b}'"),
        ("grep --include=*.{a,b} x", "command grep --include='*.a' --include='*.b' 'x'"),
        ("grep --include '*.{a,b}' x", "command grep --include='*.a' --include='*.b' 'x'"),
        ("find -name '{a,b}'", "command find . '(' '-name' 'a' '-o' '-name' 'b' ')'"),
        ("docker ps --format {{.ID}}", "command docker ps --format='{{.ID}}'"),
    ] {
        assert_eq!(compile(query).unwrap(), command);
    }
}

#[test]
fn whatever_could_write_or_start_a_program_is_refused() {
    let queries = r#"
        rm x
        /bin/cat x
        ./grep x
        PATH=. cat x
        env cat x
        sed -i 1d x
        sed -n 'w y' x
        sed 's/a/b/w y' x
        sed 's/a/id/e' x
        sed '1e id' x
        sed -e p -e 'r y' x
        sed -f y x
        sed '' x
        sed 's/a/\c/;s/b/w y/' x
        awk '{print > "y"}' x
        awk '{printf("%s", $1) >> "y"}' x
        awk '{print | "sh"}' x
        awk 'BEGIN {system("id")}'
        awk 'BEGIN {"id" | getline}'
        awk 'BEGIN {getline a < "y"}'
        awk 'BEGIN {ARGV[1] = "y"}'
        awk '@load "filefuncs"'
        awk -f y x
        awk -v ARGC=1 1
        awk -i inplace 1 x
        awk 1 /inet/tcp/0/localhost/1
        git pull
        git -c core.pager=id log
        git -C * log
        git -C a -C b log
        git log --output=y
        git diff --ext-diff
        git branch y
        git tag y
        git remote add y z
        git reflog expire
        ip link set eth0 down
        ip a add 10.0.0.1 dev eth0
        ip route flush all
        ip -batch y
        ip netns exec y id
        dmesg -c
        lsof +m y
        lsof -i-Db
        pidstat -e id
        mount x y
        timedatectl set-time 1
        systemctl --no-pager restart x
        systemctl -- stop x
        docker compose -p x down
        docker system prune
        cat {1..999}
        cat x | tee y
        cat x | sh
        cat x; rm y
        cat x && rm y
        cat x || rm y
        cat x;; cat y
        cat x &
        cat x > y
        cat x 2>y
        cat x 2>/dev/nullx
        cat x 2>&1>y
        cat <(id)
        cat $(id)
        cat "`id`"
        cat "$HOME"
        cat 'x
        cat x |
        cat ../x
        grep -e a ../x
        find . -exec id {} +
        find . -execdir id {} +
        find . -ok id {} +
        find . -delete
        find . -name x -o -'del'ete
        find . -fprint y
        find . -fprintf y %p
        find . -fls y
        find -files0-from x
        rg --pre id x
        rg --pre=id x
        rg x --pre-glob y
        rg --hostname-bin id x
        rg -iz x
        rg -t --pre=id x
        rg --glob= x
        sort -o y x
        sort -ro y x
        sort -roy x
        sort x -o y
        sort --output=y x
        sort --out=y x
        sort --o y x
        sort --compress-program=id x
        sort -T . x
        uniq x y
        uniq - y
        uniq -c -- x y
        uniq *
        tree -o y
        tree -I -o y
        tree -R
        diff -l x y
        file -C
        date -s now
        date 01010000
        hostname other
        journalctl --vacuum-size=1
        journalctl --cursor-file=y
        systemctl stop x
        systemctl status -H other x
        docker run x
        docker -H other ps
        docker 'ps '
        zpool status -c x
        zfs destroy x
        ss -K"#;
    for query in queries.trim().lines().chain(["cat x\nrm y", "cat '\0'", ""]) {
        assert!(compile(query).is_err(), "{query}");
    }
    assert!(compile(&"cat|".repeat(MAX_STAGES + 1)).is_err());
    assert!(compile("sort -o y").unwrap_err().message.contains("-k -t"));
}

fn run(command: &str) -> (String, String) {
    let folder = tempfile::tempdir().unwrap();
    let mut shell = Command::new("sh");
    let output = shell.args(["-c", command]).current_dir(&folder).stdin(Stdio::null()).output();
    let output = output.unwrap();
    assert_eq!(folder.path().read_dir().unwrap().count(), 0, "{command} wrote a file");
    (String::from_utf8(output.stdout).unwrap(), String::from_utf8(output.stderr).unwrap())
}

#[test]
fn a_refusal_names_queries_that_are_allowed() {
    let named = alternatives::ALTERNATIVES.iter().flat_map(|(names, _)| names.split(' '));
    for query in named.chain(["sed w", "awk @", "find -exec", "ip xfrm", "echo $A", "vmstat a"]) {
        let refusal = compile(query).unwrap_err().message;
        let ways = refusal.split('`').skip(1).step_by(2).filter(|way| way.contains(' '));
        let ways = Vec::from_iter(ways.filter(|way| *way != query));
        assert!(!ways.is_empty(), "{refusal}");
        for way in ways {
            assert!(compile(way).is_ok(), "{way}, in: {refusal}");
        }
    }
    let refusal = compile("docker compose up").unwrap_err().message;
    assert!(refusal.ends_with("`docker compose` may have: images, logs, ls, ps, top"), "{refusal}");
}

proptest! {
    #![proptest_config(ProptestConfig {
        rng_seed: RngSeed::Fixed(8), failure_persistence: None, ..ProptestConfig::default()
    })]

    #[test]
    fn the_shell_sees_the_words_that_were_checked(text in r#"[ab '"\\$`*?;()#{}!\[\]é]{1,12}"#) {
        let Ok(stages) = words::split(&text) else { return Ok(()) };
        let words = &stages[0].words;
        let paths = Vec::from_iter(words.iter().map(|word| word.path().unwrap())).join(" ");
        let expected: String = words.iter().map(|word| format!("<{}>", word.text)).collect();
        prop_assert_eq!(run(&format!("printf '<%s>' {paths}")).0, expected);
    }

    #[test]
    fn no_awk_that_is_written_can_reach_outside(
        text in r#"(\{print|\}|\$1|a|system|getline|[ ()>|/",;\\]|"[a>|]"|/[a>|"]/){1,8}"#,
    ) {
        let Ok(program) = awk::rewrite(&text) else { return Ok(()) };
        prop_assert!(!program.replace("||", "").contains(['>', '|', '@']));
        let code = String::from_iter(program.split('"').step_by(2));
        let mut names = code.split(|c: char| !c.is_ascii_alphabetic() && c != '_');
        prop_assert!(names.all(|name| ["", "print"].contains(&name) || name.starts_with("v_")));
    }
}

#[test]
fn a_query_and_a_path_have_limits() {
    let long = |bytes: usize| format!("grep {}", "x".repeat(bytes - 5));
    let piped = |stages| vec!["cat"; stages].join("|");
    let reading = |bytes| format!("cat {}", "x".repeat(bytes));
    for query in [long(16 << 10), piped(16), reading(4096)] {
        assert!(compile(&query).is_ok());
    }
    for query in [long((16 << 10) + 1), long(64 << 20), piped(17), piped(4000), reading(4097)] {
        assert!(compile(&query).unwrap_err().message.contains("at most"));
    }
    assert!(compile(&format!("awk '{}'", "(".repeat(16_000))).is_err());
    assert!(compile(&format!("cat {}", "{a,b}".repeat(3000))).is_err());
}
