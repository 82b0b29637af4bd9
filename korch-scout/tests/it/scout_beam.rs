use std::fs;
use std::os::unix::fs::{PermissionsExt, symlink};
use std::time::Duration;

use serde_json::{Value, json};
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::{TcpListener, TcpStream};

use crate::fleet::{Fleet, assert_fails, assert_has, eventually, signal, sshd_folder};
use crate::scout_server::serve;

fn mode(path: String) -> u32 {
    fs::metadata(path).unwrap().permissions().mode() & 0o777
}

/// An upload, a download and a copy between hosts of one file, each into its own folder.
fn every_way(fleet: &Fleet, name: &str) -> [(&'static str, Value); 3] {
    let (here, there) = (fleet.path(name), fleet.at(name));
    let across = format!("web2:{}", fleet.path("across/copy"));
    let ways = [
        ("up", json!({"beam": here, "target": fleet.at("up/copy")})),
        ("down", json!({"beam": fleet.path("down/copy"), "target": there})),
        ("across", json!({"beam_source": there, "beam_target": across})),
    ];
    ways.iter().for_each(|(folder, _)| fs::create_dir_all(fleet.path(folder)).unwrap());
    ways
}

/// Too long to finish while a test looks, and it takes no room.
pub fn endless_file(fleet: &Fleet) -> &'static str {
    fs::File::create(fleet.path("endless")).unwrap().set_len(1 << 36).unwrap();
    "endless"
}

#[tokio::test]
#[ignore = "needs sshd"]
async fn a_file_goes_every_way_whole_and_stays_private() {
    for size in [0, 1, 255 << 10, 5_000_003] {
        let fleet = Fleet::new();
        let bytes = Vec::from_iter((0..size).map(|n: u32| (n % 251) as u8));
        fs::set_permissions(fleet.write("file", &bytes), PermissionsExt::from_mode(0o700)).unwrap();
        for (folder, args) in every_way(&fleet, "file") {
            assert_has(fleet.beam(args).await.unwrap(), &format!("Size: {size} bytes"));
            assert!(fs::read(fleet.path(&format!("{folder}/copy"))).unwrap() == bytes, "{folder}");
            assert_eq!(mode(fleet.path(&format!("{folder}/copy"))), 0o700);
            assert_eq!(fleet.names_in(folder), ["copy"]);
        }
    }
}

#[tokio::test]
#[ignore = "needs sshd"]
async fn nothing_is_replaced_unless_that_is_asked_in_full() {
    let fleet = Fleet::new();
    let (local, target) = (fleet.write("local", "mine"), fleet.at("link"));
    fs::set_permissions(fleet.write("remote", "theirs"), PermissionsExt::from_mode(0o640)).unwrap();
    symlink("remote", fleet.path("link")).unwrap();
    let beam = async |direction: Option<&str>, overwrite: bool| {
        let args = json!({"beam": local, "target": target, "direction": direction, "overwrite": overwrite});
        fleet.beam(args).await
    };
    assert_fails(beam(None, false).await, "both");
    assert_fails(beam(None, true).await, "both");
    assert_fails(beam(Some("upload"), false).await, "overwrite");
    assert_fails(beam(Some("download"), false).await, "overwrite");
    let mut across = json!({"beam_source": fleet.at("local"), "beam_target": target});
    assert_fails(fleet.beam(across.clone()).await, "overwrite");
    assert_eq!((fleet.read("local"), fleet.read("remote")), ("mine".into(), "theirs".into()));

    beam(Some("upload"), true).await.unwrap();
    assert_eq!((fleet.read("remote"), mode(fleet.path("remote"))), ("mine".into(), 0o640));
    fleet.write("remote", "new");
    beam(Some("download"), true).await.unwrap();
    assert_eq!(fleet.read("local"), "new");
    fleet.write("local", "newer");
    across["overwrite"] = true.into();
    fleet.beam(across).await.unwrap();
    assert_eq!(fleet.read("remote"), "newer");
}

#[tokio::test]
#[ignore = "needs sshd"]
async fn a_folder_takes_the_file_in_and_bad_places_are_named() {
    let fleet = Fleet::new();
    let local = fleet.write("note", "hi");
    fleet.write("folder/other", "");
    let beam = async |local: &str, name: &str| {
        fleet.beam(json!({"beam": local, "target": fleet.at(name)})).await
    };
    beam(&local, "folder").await.unwrap();
    assert_eq!(fleet.read("folder/note"), "hi");
    assert_fails(beam(&local, "folder/").await, "overwrite");
    assert_fails(beam(&local, "absent/").await, "there is no folder");
    assert_fails(beam(&local, "absent/note").await, "does not exist");
    assert_fails(beam(&fleet.path("absent"), "absent").await, "neither");
    assert_fails(beam("/etc/hostname", "copy").await, "SCOUT_LOCAL_ROOTS");
    assert_fails(beam(&fleet.path("folder/../note"), "copy").await, "`..`");
    assert_fails(beam(&fleet.path("ssh_config"), "copy").await, "SSH configuration");
    fleet.write(".env", "");
    assert_fails(beam(&fleet.path("folder"), ".env").await, "hidden");
    symlink("nowhere", fleet.path("dangling")).unwrap();
    assert_fails(beam(&local, "dangling").await, "left alone");
}

#[tokio::test]
#[ignore = "needs sshd"]
async fn a_cancelled_transfer_leaves_nothing() {
    let fleet = Fleet::new();
    for (folder, args) in every_way(&fleet, endless_file(&fleet)) {
        tokio::select! {
            ended = fleet.beam(args) => panic!("{ended:?}"),
            () = eventually("it starts", || !fleet.names_in(folder).is_empty()) => {}
        }
        eventually("it is cleaned up", || fleet.names_in(folder).is_empty()).await;
    }
}

#[tokio::test]
#[ignore = "needs sshd"]
async fn a_cut_transfer_leaves_the_old_file_as_it_was() {
    let fleet = Fleet::new();
    for (folder, mut args) in every_way(&fleet, endless_file(&fleet)) {
        let copy = format!("{folder}/copy");
        fleet.write(&copy, "old");
        args["overwrite"] = true.into();
        args["direction"] = json!((folder != "across").then(|| format!("{folder}load")));
        let cut = async {
            eventually("it starts", || fleet.names_in(folder).len() == 2).await;
            fleet.connections().iter().for_each(|ssh| signal("KILL", ssh));
        };
        assert_fails(tokio::join!(fleet.beam(args), cut).0, "was lost");
        assert_eq!(fleet.read(&copy), "old");
        assert_eq!(fleet.names_in(folder), ["copy"]);
    }
}

#[tokio::test]
#[ignore = "needs sshd"]
async fn a_good_retry_removes_what_a_broken_transfer_left() {
    let fleet = Fleet::new();
    fleet.write("small", "whole");
    let ways = every_way(&fleet, endless_file(&fleet)).into_iter().zip(every_way(&fleet, "small"));
    for ((folder, broken), (_, retry)) in ways {
        let another = ".scout-0123456789abcdef.part";
        fleet.write(&format!("{folder}/{another}"), "");
        for left in [2, 3] {
            let mut server = serve(&fleet, "false").await;
            tokio::select! {
                ended = server.call(broken.clone()) => panic!("{ended}"),
                () = eventually("it starts", || fleet.names_in(folder).len() == left) => {}
            }
            server.process.kill().await.unwrap();
        }
        fleet.beam(retry).await.unwrap();
        let mut names = fleet.names_in(folder);
        names.sort();
        assert_eq!(names, [another, "copy"]);
    }
}

#[tokio::test]
#[ignore = "needs sshd"]
async fn a_slow_link_is_no_timeout() {
    let options = fs::read_to_string(sshd_folder().join("ssh_options")).unwrap();
    let port = options.lines().find_map(|line| line.strip_prefix("Port ")).unwrap().to_owned();
    let link = TcpListener::bind("127.0.0.1:0").await.unwrap();
    let own_port = link.local_addr().unwrap().port();
    let config = format!("Port {own_port}\nHostKeyAlias [127.0.0.1]:{port}");
    tokio::spawn(async move {
        let (mut from_client, mut to_client) = link.accept().await.unwrap().0.into_split();
        let sshd = TcpStream::connect(format!("127.0.0.1:{port}")).await.unwrap();
        let (mut from_sshd, mut to_sshd) = sshd.into_split();
        tokio::spawn(async move { tokio::io::copy(&mut from_sshd, &mut to_client).await });
        let mut bytes = [0; 1 << 14];
        while let Ok(count @ 1..) = from_client.read(&mut bytes).await {
            to_sshd.write_all(&bytes[..count]).await.unwrap();
            tokio::time::sleep(Duration::from_micros(2 * count as u64)).await;
        }
    });
    // The requests that are in flight together take over 6 s.
    let fleet = Fleet::with(&config, |settings| settings.command_timeout = Duration::from_secs(4));
    let upload = json!({"beam": fleet.write("file", vec![7; 3 << 20]), "target": fleet.at("copy")});
    assert_has(fleet.beam(upload).await.unwrap(), "Size: 3145728");
}
