use std::process::{Command, Stdio};

use proptest::prelude::*;
use proptest::test_runner::RngSeed;

use super::*;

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
        sed -n 1p x
        git log
        cat x | tee y
        cat x | sh
        cat x; cat y
        cat x && cat y
        cat x || cat y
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
    for query in queries.trim().lines().chain(["cat x\ncat y", "cat '\0'", ""]) {
        assert!(compile(query).is_err(), "{query}");
    }
    assert!(compile(&"cat|".repeat(MOST_STAGES + 1)).is_err());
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

/// A flag that really took a value would swallow the `--` that keeps operands from being options.
#[test]
#[ignore = "needs the GNU tools, rg, tree and jq"]
fn scout_agrees_with_the_real_programs_on_which_options_take_values() {
    let checked = "cat cut df diff du grep head jq ls rg sort stat tail tree uniq wc";
    for program in PROGRAMS.iter().filter(|program| checked.split(' ').any(|n| n == program.name)) {
        let name = program.name;
        let version = run(&format!("{name} --version")).0;
        assert!(!version.is_empty(), "{name} is not installed");
        let flags = program.flags.chars().filter(|c| *c != '#').map(|flag| format!("-{flag}"));
        for option in flags.chain(program.options.split(' ').map(String::from)) {
            let typed = match option.split_once('=') {
                Some((option, _)) => format!("{option} 1"),
                None => option.replace('?', ""),
            };
            if (name, typed.as_str()) == ("tail", "-F") {
                continue; // It would wait for the file to appear.
            }
            let (said, complained) =
                run(&compile(&format!("{name} {typed} -- --version")).unwrap());
            assert_ne!(said, version, "{name} {typed}");
            for sign in
                ["invalid option", "unrecognized option", "wasn't expected", "Unknown option"]
            {
                assert!(!complained.contains(sign), "{name} {typed}: {complained}");
            }
        }
    }
}

proptest! {
    #![proptest_config(ProptestConfig {
        rng_seed: RngSeed::Fixed(8), failure_persistence: None, ..ProptestConfig::default()
    })]

    #[test]
    fn the_shell_sees_the_words_that_were_checked(text in r#"[ab '"\\$`*?;()#{}!\[\]é]{1,12}"#) {
        let Ok(stages) = words::split(&text) else { return Ok(()) };
        let words = &stages[0].words;
        let paths = Vec::from_iter(words.iter().map(Word::as_path)).join(" ");
        let expected: String = words.iter().map(|word| format!("<{}>", word.text)).collect();
        prop_assert_eq!(run(&format!("printf '<%s>' {paths}")).0, expected);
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
}
