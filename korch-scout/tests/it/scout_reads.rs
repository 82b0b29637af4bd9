use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;
use std::path::Path;

use serde_json::json;

use crate::fleet::{Fleet, assert_fails, assert_has};

#[tokio::test]
#[ignore = "needs sshd"]
async fn files_of_every_kind_are_read() {
    let fleet = Fleet::with("", |settings| {
        (settings.max_file_size, settings.max_result_size) = (600_001, 1 << 20);
    });
    let read = async |name: &str| fleet.look(json!({"target": fleet.at(name)})).await;
    let (odd, exact) = ("it's $(a) \"b\"; *.txt", "x".repeat(600_001));
    fleet.write(odd, "héron\r\n");
    fleet.write("exact", &exact);
    fleet.write("long", "é".repeat(400_000));
    fleet.write("empty", "");
    fleet.write("program", b"\x7fELF\0");
    fleet.write("picture", b"\x89PNG\r\n\x1a\n\0");
    assert!(
        std::process::Command::new("mkfifo").arg(fleet.path("pipe")).status().unwrap().success()
    );

    assert_eq!(read(odd).await.unwrap(), "héron\r\n");
    assert!(read("exact").await.unwrap() == exact);
    let long = read("long").await.unwrap();
    assert!(long.starts_with("[The file has 800000 bytes") && long.contains("é\n[…]\né"));
    assert!(!long.contains('\u{fffd}'));
    assert_eq!(read("empty").await.unwrap(), "(empty file)");
    assert_has(read("program").await.unwrap(), "binary");
    let picture = fleet.scout.scout().call(json!({"target": fleet.at("picture")})).await.unwrap();
    assert_eq!(picture.content.files[0].media_type(), "image/png");
    assert_fails(read("pipe").await, "not a regular file");
    assert_fails(read("missing").await, "Path not found");
    assert_fails(read("a/../empty").await, "`..`");
    // It claims to be empty, and comes a page at a time.
    let maps = fleet.look(json!({"target": "web1:/proc/self/smaps"})).await.unwrap();
    assert_has(maps, "[stack]");
}

#[tokio::test]
#[ignore = "needs sshd"]
async fn a_folder_is_listed_whatever_its_names() {
    let fleet = Fleet::new();
    fleet.write("d/two\nlines", "12345");
    std::os::unix::fs::symlink("elsewhere", fleet.path("d/link")).unwrap();
    std::fs::write(Path::new(&fleet.path("d")).join(OsStr::from_bytes(b"caf\xe9")), "").unwrap();
    let listing = fleet.look(json!({"target": fleet.at("d")})).await.unwrap();
    assert_eq!(listing.lines().count(), 3, "{listing}");
    for part in [r"two\nlines", " 5 ", "link -> elsewhere", "caf\u{fffd}"] {
        assert_has(&listing, part);
    }
    let home = fleet.look(json!({"target": "web1:~", "query": "pwd"})).await.unwrap();
    let by_path = fleet.look(json!({"target": format!("web1:{home}")})).await.unwrap();
    let by_tilde = fleet.look(json!({"target": "web1:~/"})).await.unwrap();
    assert_eq!(by_tilde.lines().count(), by_path.lines().count());
}

#[tokio::test]
#[ignore = "needs sshd"]
async fn tree_and_find_go_as_deep_as_asked() {
    let fleet = Fleet::new();
    for name in ["p/a.py", "p/src/b.py", "p/src/deep/c.py", "p/z.md"] {
        fleet.write(name, "");
    }
    let tree = fleet.look(json!({"target": fleet.at("p"), "tree": true, "depth": 2})).await;
    let drawn = "├── a.py\n├── src/\n│   ├── b.py\n│   └── deep/\n└── z.md\n";
    assert_eq!(tree.unwrap(), format!("{}\n{drawn}", fleet.at("p")));
    let find = async |glob: &str, depth: u32| {
        let found =
            fleet.look(json!({"target": fleet.at("p"), "find": glob, "depth": depth})).await;
        found.unwrap().replace(&fleet.path("p/"), "")
    };
    assert_eq!(find("*.py", 2).await, "a.py\nsrc/b.py");
    assert_eq!(find("src/**/*.py", 5).await, "src/b.py\nsrc/deep/c.py");
    assert_eq!(find("*.{md,py}", 1).await, "a.py\nz.md");
    assert_has(find("-delete", 5).await, "No files matching");
    assert_fails(fleet.look(json!({"target": fleet.at("q"), "tree": true})).await, "not a folder");
    assert_fails(
        fleet.look(json!({"target": "web1:/", "tree": true, "find": "a"})).await,
        "only one",
    );
}

#[tokio::test]
#[ignore = "needs sshd"]
async fn files_are_compared_whole_or_not_at_all() {
    let fleet = Fleet::with("", |settings| settings.max_file_size = 20);
    let (_, b) = (fleet.write("a", "port 80\n"), fleet.write("b", "port 81\n"));
    let diff = async |name: &str, path: &str| {
        fleet.look(json!({"target": fleet.at(name), "diff": format!("web2:{path}")})).await
    };
    assert_has(diff("a", &b).await.unwrap(), "-port 80\n+port 81\n");
    assert_has(diff("b", &b).await.unwrap(), "Files are identical");
    fleet.write("long", "x".repeat(30));
    assert_fails(diff("long", &fleet.write("longer", "x".repeat(31))).await, "SCOUT_MAX_FILE_SIZE");
    let expect =
        async |text: &str| fleet.look(json!({"target": fleet.at("a"), "diff_content": text})).await;
    assert_has(expect("port 80\n").await.unwrap(), "File matches");
    assert_has(expect("port 8\n").await.unwrap(), "-port 8\n+port 80\n");
}

#[tokio::test]
#[ignore = "needs sshd"]
async fn a_target_that_fails_is_reported_beside_the_others() {
    let fleet = Fleet::new();
    let path = fleet.write("motd", "welcome\n");
    let targets = ["web2", "stranger", "web1"].map(|host| format!("{host}:{path}"));
    let text = fleet.look(json!({"targets": targets})).await.unwrap();
    let expected = format!(
        "─── 2/3 hosts succeeded ───\nFailed: stranger:{path}\n\n═══ web2:{path} ═══\nwelcome\n\n\
         ═══ stranger:{path} [FAILED] ═══\nError: Unknown host 'stranger'. Available: web1, web2, \
         web3\n\n═══ web1:{path} ═══\nwelcome"
    );
    assert_eq!(text, expected);
    assert_fails(fleet.look(json!({"targets": ["stranger:/"], "query": "ls"})).await, "0/1");
}
