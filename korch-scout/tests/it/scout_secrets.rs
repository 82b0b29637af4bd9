use std::process::Command;

use korch_core::MASK;
use serde_json::json;

use crate::fleet::{Fleet, assert_has};
use crate::scout_server::serve;

const ENV: &str = "REGION=eu-west-1\nDB_PASS=Tr0ub4dor-and-3\nADMIN_PASSWORD=sesame\n";

/// Makes a key, and returns the lines of its body.
fn new_key(fleet: &Fleet, name: &str, kind: &str) -> Vec<String> {
    let mut keygen = Command::new("ssh-keygen");
    keygen.args(["-q", "-N", "", "-f", &fleet.path(name)]).args(kind.split(' '));
    assert!(keygen.status().unwrap().success());
    let key = fleet.read(name);
    key.lines()
        .filter(|line| !line.starts_with("-----") && line.len() >= 8)
        .map(String::from)
        .collect()
}

#[track_caller]
fn assert_masked(text: &str, secrets: &[impl AsRef<str>], how: &str) {
    assert!(text.contains(MASK), "{how}: {text}");
    for secret in secrets {
        assert!(!text.contains(secret.as_ref()), "{how}: {text}");
    }
}

#[tokio::test]
#[ignore = "needs sshd"]
async fn no_part_of_a_key_comes_out() {
    for kind in ["-t ed25519", "-t rsa -b 2048 -m PEM"] {
        let fleet = Fleet::with("", |settings| settings.max_file_size = 4000);
        fleet.write("keys/note", "");
        let body = new_key(&fleet, "keys/id", kind);
        let filler = "a line of a log\n".repeat(500);
        fleet.write("large", [&*filler, &fleet.read("keys/id"), &filler].concat());
        let last = format!("sed -n {}p id", body.len() + 1);
        for query in [
            "cat id",
            "head -3 id",
            "tail -n 3 id",
            "sed -n 3,4p id",
            &last,
            "grep -v -e ----- *",
            "grep -rnv -e ----- .",
            "sort id",
            "tac id",
            "cat -n id",
            "tr -d '\\n' 2>&1 | cat id -",
            "cat id | tr '\\n' ' '",
            "diff note id",
            "cd . && awk 'NR == 3 {print $1, NR}' id",
        ] {
            assert_masked(&fleet.query("keys", query).await.unwrap(), &body, query);
        }
        for (name, before) in [("keys/id", 0), ("large", 500)] {
            let total = (2 * before + fleet.read("keys/id").lines().count()) as i64;
            for line in [2, 4, body.len() + 1].map(|line| (before + line) as i64) {
                for offset in [line, line - total - 1] {
                    let page = json!({"target": fleet.at(name), "offset": offset, "limit": 1});
                    assert_masked(&fleet.look(page).await.unwrap(), &body, name);
                }
            }
        }
        // The gap of a long file cuts it in two.
        fleet.write("cut", [&filler[..400], &fleet.read("keys/id"), &filler].concat());
        assert_masked(&fleet.look(json!({"target": fleet.at("cut")})).await.unwrap(), &body, "cut");
    }
}

#[tokio::test]
#[ignore = "needs sshd"]
async fn the_values_of_secret_names_stay_in_however_a_file_is_read() {
    let fleet = Fleet::new();
    let secrets = ["Tr0ub4dor", "sesame"];
    let path = fleet.write("app/.env", ENV);
    fleet.write("app/environ", ENV.replace('\n', "\0"));
    fleet.write("app/config.json", r#"{"db": {"host": "db1", "password": "Tr0ub4dor-and-3"}}"#);
    for query in [
        "cat .env",
        "cat environ",
        "grep -rn PASS .",
        "grep -r PASS .",
        "cut -d= -f2 .env",
        "cat .env absent",
        "awk -F= '{print $2}' .env",
        "grep -oP '(?<=DB_PASS=).*' .env",
        "jq -r .db.password *.json",
    ] {
        assert_masked(&fleet.query("app", query).await.unwrap(), &secrets, query);
    }
    let other = ENV.replace("and-3", "and-4");
    let changes = fleet.look(json!({"target": fleet.at("app/.env"), "diff_content": other})).await;
    assert_has(
        changes.unwrap(),
        &format!("-DB_PASS={MASK}\n+DB_PASS={MASK}\n ADMIN_PASSWORD={MASK}"),
    );

    for ui in ["false", "true"] {
        let mut server = serve(&fleet, ui).await;
        let (target, uri) = (fleet.at("app/.env"), format!("scout://web1{path}"));
        for result in [
            server.call(json!({"target": target})).await,
            server.call(json!({"targets": [target, target]})).await,
            server.request("resources/read", json!({"uri": uri})).await,
        ] {
            assert_masked(&result.to_string(), &secrets, ui);
            assert_has(result.to_string(), "eu-west-1");
        }
        let binary = fleet.write("archive", "\x01\0 postgres://ann:Tr0ub4dor@db/shop");
        let read =
            server.request("resources/read", json!({"uri": format!("web1:/{binary}")})).await;
        assert_has(read.to_string(), "holds a secret");
    }

    let open = Fleet::with("", |settings| settings.mask_secrets = false);
    open.write(".env", ENV);
    assert_eq!(open.look(json!({"target": open.at(".env")})).await.unwrap(), ENV);
    assert_eq!(open.query(".env", "cat").await.unwrap(), ENV);
}
