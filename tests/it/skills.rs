//! Agent Skills.

use std::fs;
use std::path::Path;
use std::process::Command;

use korch::file::SwarmFile;
use korch::prelude::*;
use korch::{Capability, Message, Skills};
use tempfile::TempDir;

use crate::support::{calls, results, run};

fn write(path: impl AsRef<Path>, content: impl AsRef<[u8]>) {
    fs::create_dir_all(path.as_ref().parent().unwrap()).unwrap();
    fs::write(path, content).unwrap();
}

fn manifest(name: &str, more: &str) -> String {
    format!("---\nname: {name}\ndescription: Use for an INVOICE.\n{more}---\nROUND-UP.\n")
}

/// A folder with the skill `skills/bills`.
fn with_bills() -> TempDir {
    let folder = TempDir::new().unwrap();
    write(folder.path().join("skills/bills/SKILL.md"), manifest("bills", ""));
    folder
}

fn skills_in(folder: &TempDir) -> Skills {
    Skills::load([folder.path().join("skills")]).unwrap()
}

async fn load(skills: &Skills, file: impl Serialize) -> Result<String, String> {
    let output = skills.tools()[0].call(json!({"name": "bills", "file": file})).await;
    output.map(|it| it.into_content().text).map_err(|error| error.message)
}

/// What korch says of a skill, and the reference validator.
#[derive(Clone, Copy, Debug, PartialEq)]
enum Validity {
    Valid,
    /// korch gives this reason.
    Broken(&'static str),
    OnlyKorchTakesIt,
}

/// A folder for each case, with the verdict on its skill.
fn cases(root: &Path) -> Vec<(std::path::PathBuf, Validity)> {
    use Validity::*;
    let named = |name: &str, validity| (name.to_owned(), manifest(name, ""), validity);
    let whole = |text: &str, validity| ("a".to_owned(), text.to_owned(), validity);
    let more = |fields: &str, validity| whole(&manifest("a", fields), validity);
    let described = |text: &str, validity| {
        whole(&format!("---\nname: a\ndescription: {text}\n---\n"), validity)
    };
    let cases = [
        named("pdf-2-text", Valid),
        named("2024", Valid),
        named("no", Valid),
        named("счета", Valid),
        named("发票", Valid),
        named(&"é".repeat(64), Valid),
        named(&"a".repeat(65), Broken("64 characters")),
        named("Bills", Broken("lower-case")),
        named("-a", Broken("hyphens")),
        named("a-", Broken("hyphens")),
        named("a--b", Broken("hyphens")),
        named("a_b", Broken("hyphens")),
        named("a b", Broken("hyphens")),
        ("cafe\u{301}".into(), manifest("caf\u{e9}", ""), Valid),
        whole(&manifest("b", ""), Broken("that of its folder")),
        whole(&manifest("a", "").replace('\n', "\r\n"), Valid),
        whole(&manifest("a", "").replace("---\n", "--- \n"), Valid),
        whole("---\nname: a\ndescription: b\n---", Valid),
        whole("---\nname: a\ndescription: b\n---\none\n---\ntwo", Valid),
        whole("---\nname: a\n---\n", Broken("no `description`")),
        whole("---\ndescription: b\n---\n", Broken("no `name`")),
        whole("---\nname: a\ndescription: b\n", Broken("ends its frontmatter")),
        whole("---\n- a\n---\n", Broken("line 2")),
        whole("---\n---\n", Broken("")),
        whole(&manifest("a", "").replace('\n', "\r"), Valid),
        whole("---\nname: a\ndescription:\u{a0}b\n---\n", Broken("no-break space")),
        whole("# Bills\n", Broken("must begin")),
        whole("", Broken("must begin")),
        described("", Broken("no `description`")),
        described("' '", Broken("no `description`")),
        described("true", Valid),
        described("'Use when: billing'", Valid),
        described("Use when: billing", Broken("in quotes")),
        described(">\n  one\n  two", Valid),
        described("\n  - one", Broken("line 4")),
        described(&"é".repeat(1024), Valid),
        described(&"é".repeat(1025), Broken("1024 characters")),
        more("license: MIT\nallowed-tools: Bash(git:*) Read\nmetadata:\n  version: 1.0\n", Valid),
        more("# A comment.\n\nallowed-tools:\n  - Read\nlicense:\n", Valid),
        more(&format!("compatibility: {}\n", "a".repeat(500)), Valid),
        more(&format!("compatibility: {}\n", "a".repeat(501)), Broken("500 characters")),
        more("compatibility:\n  os: linux\n", Broken("line")),
        more("version: 1\n", Broken("line 4: the specification has no field `version`")),
        more("name: a\n", Broken("line 4")),
        more("metadata: {by: me}\n", OnlyKorchTakesIt),
        described("'one --- two'", OnlyKorchTakesIt),
        whole(&format!("\u{feff}{}", manifest("a", "")), OnlyKorchTakesIt),
        whole(&format!("\n{}", manifest("a", "")), OnlyKorchTakesIt),
    ];
    let place = |(number, (name, text, validity)): (usize, (String, String, Validity))| {
        let folder = root.join(number.to_string()).join(name);
        write(folder.join("SKILL.md"), text);
        (folder, validity)
    };
    cases.into_iter().enumerate().map(place).collect()
}

#[test]
fn a_skill_is_taken_or_skipped_by_the_specification() {
    let root = TempDir::new().unwrap();
    for (folder, validity) in cases(root.path()) {
        let skills = Skills::load([&folder]).unwrap();
        let (taken, warnings) = (skills.names().count(), skills.warnings());
        let is_right = match (validity, &warnings[..]) {
            (Validity::Broken(reason), [warning]) => taken == 0 && warning.contains(reason),
            (Validity::Valid | Validity::OnlyKorchTakesIt, []) => taken == 1,
            _ => false,
        };
        assert!(is_right, "{folder:?} {validity:?} {warnings:?}");
    }
}

#[test]
#[ignore = "needs skills-ref: run .ci/suites/skills"]
fn the_reference_validator_agrees() {
    let validator = std::env::var("KORCH_SKILLS_REF").expect("run this by .ci/suites/skills");
    let root = TempDir::new().unwrap();
    for (folder, validity) in cases(root.path()) {
        let said = Command::new(&validator).arg("validate").arg(&folder).output().unwrap();
        assert_eq!(said.status.success(), validity == Validity::Valid, "{folder:?} {said:?}");
    }
}

#[tokio::test]
async fn the_model_is_told_of_skills_and_loads_one() {
    let folder = with_bills();
    write(folder.path().join("skills/bills/tables/rates.md"), "NINETY");
    write(folder.path().join("skills/broken/SKILL.md"), "HIDDEN");
    write(folder.path().join("skills/README.md"), "no skill");
    write(
        folder.path().join("more/bills/skill.md"),
        manifest("bills", "").replace("ROUND", "HIDDEN"),
    );
    let path = folder.path().join("swarm.yaml");
    write(&path, "agents: [{id: a, skills: [skills, more]}, {id: b, skills: [skills]}]");
    let file = SwarmFile::load(path).unwrap();
    let loads = calls([
        ("load_skill", json!({"name": "bills"})),
        ("load_skill", json!({"name": "bills", "file": "tables/rates.md"})),
        ("load_skill", json!({"name": "broken"})),
    ]);
    let model = ScriptedGateway::new().agent("a").reply(loads).say("ok").agent("b").say("ok");
    let ran = run(file.builder().gateway(model.clone())).await;

    let first = model.requests_of("a")[0].text();
    assert!(first.contains("- bills: Use for an INVOICE.") && !first.contains("ROUND-UP"));
    let [skill, rates, broken] = &results(&ran, "a")[..] else { panic!() };
    assert!(skill.contains("ROUND-UP.") && skill.ends_with("- tables/rates.md"), "{skill}");
    assert_eq!(rates, "NINETY");
    assert!(broken.contains("no such skill"));
    let kept = ran.transcript("a").into_iter().filter_map(|message| match message {
        Message::Tool(result) => Some(result.is_kept),
        _ => None,
    });
    assert_eq!(kept.collect::<Vec<_>>(), [true, false, false]);
    let warnings = ran.report().warnings.clone();
    assert_eq!(warnings, Vec::from_iter(file.check_skills().unwrap()));
    assert!(warnings.len() == 2 && warnings[0].contains("an earlier skill has its name"));

    fs::remove_file(folder.path().join("skills/bills/tables/rates.md")).unwrap();
    let replayed = file.replay(ran.recording()).unwrap().await.unwrap();
    assert_eq!(replayed.status(), Status::Completed, "{replayed:?}");
}

#[tokio::test]
async fn a_missing_folder_is_an_error_and_an_empty_one_offers_nothing() {
    let file: SwarmFile = "model: ollama/m\nagents:\n- id: a\n  skills: [nowhere]".parse().unwrap();
    let refusal = file.check().unwrap_err();
    assert!(refusal.line == Some(4) && refusal.message.contains("nowhere"), "{refusal}");
    let swarm = file.builder().gateway(ScriptedGateway::new()).build().unwrap();
    assert!(swarm.run("go").await.unwrap_err().message.contains("nowhere"));

    let empty = TempDir::new().unwrap();
    let skills = Skills::load([empty.path()]).unwrap();
    assert!(skills.tools().is_empty() && skills.instructions().is_empty());
    assert!(skills.warnings()[0].contains("there is no skill"));
}

#[cfg(unix)]
#[tokio::test]
async fn nothing_outside_a_skills_folder_is_read() {
    use std::os::unix::fs::symlink;

    let folder = with_bills();
    let at = |path: &str| folder.path().join(path);
    write(at("private.txt"), "KEEP-OUT");
    write(at("skills/bills/.env"), "KEEP-OUT");
    write(at("skills/bills/rates.md"), "NINETY");
    write(at("skills/bills-2/SKILL.md"), manifest("bills-2", ""));
    write(at("elsewhere/v1/SKILL.md"), manifest("linked", ""));
    write(at("elsewhere/leak.md"), manifest("leak", ""));
    fs::create_dir(at("skills/leak")).unwrap();
    for (target, link) in [
        ("private.txt", "skills/bills/out"),
        ("", "skills/bills/up"),
        ("skills/bills/.env", "skills/bills/env"),
        ("skills/bills/rates.md", "skills/bills/same"),
        ("elsewhere/v1", "skills/linked"),
        ("elsewhere/leak.md", "skills/leak/SKILL.md"),
    ] {
        symlink(at(target), at(link)).unwrap();
    }
    let skills = skills_in(&folder);
    assert_eq!(Vec::from_iter(skills.names()), ["bills", "bills-2", "linked"]);

    let missing = load(&skills, "missing").await;
    assert!(missing.as_ref().unwrap_err().contains("no such file"));
    for file in [
        "../../private.txt",
        "../bills-2/SKILL.md",
        "out",
        "up/private.txt",
        ".env",
        "env",
        ".",
        "\0",
    ] {
        assert_eq!(load(&skills, file).await, missing, "{file}");
    }
    assert_eq!(load(&skills, at("private.txt")).await, missing);
    assert_eq!(load(&skills, "./same").await.unwrap(), "NINETY");
    assert!(load(&skills, ()).await.unwrap().ends_with(":\n- rates.md\n- same"));
}

#[tokio::test]
async fn a_file_from_windows_reads_as_a_clean_one() {
    let folder = with_bills();
    let clean = (skills_in(&folder).instructions(), load(&skills_in(&folder), ()).await);
    let text = format!("\u{feff}{}", manifest("bills", "").replace('\n', "\r\n"));
    let utf16 = text.encode_utf16().flat_map(u16::to_le_bytes).collect();
    for bytes in [utf16, text.into_bytes()] {
        write(folder.path().join("skills/bills/SKILL.md"), bytes);
        let skills = skills_in(&folder);
        assert_eq!((skills.instructions(), load(&skills, ()).await), clean);
    }
    write(folder.path().join("skills/bills/logo.png"), b"\x89PNG\0");
    assert_eq!(load(&skills_in(&folder), "logo.png").await.unwrap_err(), "it is not UTF-8 text");
}

#[tokio::test]
async fn limits_on_skills_and_their_files() {
    let folder = with_bills();
    let at = |path: &str| folder.path().join("skills").join(path);
    write(at("bills/full"), "a".repeat(1 << 20));
    write(at("bills/over"), "a".repeat((1 << 20) + 1));
    write(at("long/SKILL.md"), manifest("long", "") + &"a".repeat(1 << 20));
    for number in 0..=100 {
        fs::create_dir(at(&format!("bills/{number}"))).unwrap();
    }
    let skills = skills_in(&folder);
    assert!(skills.warnings()[0].contains("limit of 1 MiB"));
    assert_eq!(load(&skills, "full").await.unwrap().len(), 1 << 20);
    assert!(load(&skills, "over").await.unwrap_err().contains("limit of 1 MiB"));
    assert!(load(&skills, ()).await.unwrap().ends_with("- over\nThere are more."));
    for number in 0..100 {
        write(at(&format!("bills/{number}.md")), "");
    }
    let listed = load(&skills, ()).await.unwrap();
    assert!(listed.matches("\n- ").count() == 100 && listed.ends_with("There are more."));

    for number in 0..999 {
        fs::create_dir(at(&number.to_string())).unwrap();
    }
    assert!(Skills::load([at("")]).unwrap_err().message.contains("limit of 1000 skills"));
}

#[tokio::test]
async fn denied_tools_go_unmentioned_and_a_replay_names_a_missing_folder() {
    let folder = with_bills();
    let path = folder.path().join("s.yaml");
    write(
        &path,
        "agents: [{id: a, skills: [skills], memory: {per: []}}]\npermissions: {deny: [recall, load_skill]}",
    );
    let (file, model) = (SwarmFile::load(path).unwrap(), ScriptedGateway::new().say("ok"));
    let live = run(file.builder().gateway(model.clone())).await;
    let prompt = model.requests()[0].instructions.clone();
    assert!(
        prompt.contains("notebook") && !prompt.contains("recall") && !prompt.contains("load_skill")
    );
    fs::remove_dir_all(folder.path().join("skills")).unwrap();
    let why = file.replay(live.recording()).err().unwrap().to_string();
    assert!(why.contains("skills") && why.contains("cannot be read"), "{why}");
}
