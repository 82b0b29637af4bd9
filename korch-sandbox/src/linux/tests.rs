use std::io::ErrorKind::PermissionDenied;
use std::net::{TcpListener, TcpStream, UdpSocket};
use std::os::linux::net::SocketAddrExt;
use std::os::unix::fs::symlink;
use std::os::unix::net::{SocketAddr, UnixDatagram, UnixListener, UnixStream};
use std::path::PathBuf;
use std::time::Duration;

use tempfile::TempDir;
use tokio::io::{AsyncBufReadExt, AsyncReadExt, AsyncWriteExt, BufReader};

use super::*;

/// A folder with `work`, which can be written, `library`, which can be read, and `diary`.
struct Site {
    folder: TempDir,
    sandbox: Sandbox,
}

impl Site {
    fn new() -> Self {
        let mut site = Self { folder: TempDir::new().unwrap(), sandbox: Sandbox::default() };
        for name in ["work", "library"] {
            fs::create_dir(site.at(name)).unwrap();
        }
        fs::write(site.at("library/book"), "BOOK\n").unwrap();
        fs::write(site.at("diary"), "DIARY\n").unwrap();
        site.sandbox.write = vec![site.at("work")];
        site.sandbox.read = vec![site.at("library")];
        site
    }

    fn at(&self, name: &str) -> PathBuf {
        self.folder.path().join(name)
    }

    fn start(&self, script: &str) -> (Child, Reaper) {
        let mut command = Command::new("/bin/sh");
        command.args(["-c", script]).current_dir(self.at("work")).env("PATH", "/usr/bin:/bin");
        self.sandbox.spawn(&command).unwrap()
    }

    async fn run(&self, script: &str) -> String {
        let (child, reaper) = self.start(script);
        let output = child.wait_with_output().await.unwrap();
        reaper.end().await;
        String::from_utf8(output.stdout).unwrap()
    }
}

#[tokio::test]
async fn it_reads_and_changes_only_what_is_granted() {
    let site = Site::new();
    let script = "cat ../library/book ../diary; ls ..; echo x >> ../library/book; echo x > ../new
        truncate -s 0 ../diary; ln ../diary hard; ln -s ../diary soft; cat hard soft; rm ../diary
        mkdir a b; echo MOVED > a/f; ln a/f b/f; chmod +x b/f && cat b/f; chmod u+s b/f || echo NO";
    assert_eq!(site.run(script).await, "BOOK\nMOVED\nNO\n");
    assert_eq!(fs::read_to_string(site.at("diary")).unwrap(), "DIARY\n");
    assert_eq!(fs::read_to_string(site.at("library/book")).unwrap(), "BOOK\n");
    assert!(!site.at("new").exists());
}

#[tokio::test]
async fn what_is_denied_is_cut_out_of_a_grant() {
    let mut site = Site::new();
    fs::write(site.at("work/kept"), "KEPT\n").unwrap();
    fs::write(site.at("work/free"), "").unwrap();
    site.sandbox.read = vec!["/".into()];
    site.sandbox.deny_read = vec![site.at("diary")];
    site.sandbox.deny_write = vec![site.at("work/kept")];
    let script =
        "echo x > kept; rm -f kept; echo FREE > free; cat ../diary ../library/book kept free
        cat /proc/$PPID/cmdline";
    assert_eq!(site.run(script).await, "BOOK\nKEPT\nFREE\n");
}

#[tokio::test]
async fn a_planted_link_grants_nothing() {
    let mut site = Site::new();
    symlink(site.folder.path(), site.at("work/vendor")).unwrap();
    site.sandbox.read = vec![site.at("work/vendor")];
    assert_eq!(site.run("cat vendor/diary; echo RAN").await, "RAN\n");
}

#[tokio::test]
async fn it_cannot_reach_this_process_or_make_a_namespace() {
    let mut site = Site::new();
    site.sandbox.read.push("/proc".into());
    let script = "kill -0 $PPID && echo SIGNAL; cat /proc/$PPID/environ; env | grep CARGO
        prlimit --pid $PPID; unshare -U true && echo NAMESPACE; echo RAN";
    assert_eq!(site.run(script).await, "RAN\n");
}

#[tokio::test]
async fn its_input_arrives_whole_and_its_temporary_folder_goes_with_it() {
    let site = Site::new();
    let (mut child, reaper) = site.start("cat > $TMPDIR/f; cat $HOME/f; echo $TMPDIR");
    child.stdin.take().unwrap().write_all(b"one\ntwo\n").await.unwrap();
    let output = String::from_utf8(child.wait_with_output().await.unwrap().stdout).unwrap();
    let temporary = Path::new(output.strip_prefix("one\ntwo\n").unwrap().trim());
    assert!(temporary.is_dir());
    reaper.end().await;
    assert!(!temporary.exists());
}

#[tokio::test]
async fn dropping_the_reaper_ends_its_own_daemons_and_no_other() {
    let site = Site::new();
    let (mut other, _kept) = site.start("read -r _; exit 7");
    let (mut child, reaper) = site.start("(setsid sh -c 'echo UP; exec sleep 300' &); sleep 300");
    let mut output = BufReader::new(child.stdout.take().unwrap());
    output.read_line(&mut String::new()).await.unwrap();
    drop(reaper);
    // The pipe ends with the last process that holds it.
    let mut rest = Vec::new();
    let all_gone = tokio::time::timeout(Duration::from_secs(60), output.read_to_end(&mut rest));
    all_gone.await.unwrap().unwrap();
    assert_eq!(other.wait().await.unwrap().code(), Some(7));
}

#[test]
fn only_the_sockets_of_a_granted_network_open() {
    let site = Site::new();
    let tcp = TcpListener::bind("127.0.0.1:0").unwrap();
    let name = SocketAddr::from_abstract_name(site.at("s").as_os_str().as_encoded_bytes()).unwrap();
    let _unix = [UnixListener::bind(site.at("work/s")), UnixListener::bind_addr(&name)];
    for network in [false, true] {
        let confined = || {
            confine(&Sandbox { network, ..site.sandbox.clone() }, None)?;
            assert_eq!(TcpStream::connect(tcp.local_addr()?).is_ok(), network);
            assert_eq!(UdpSocket::bind("127.0.0.1:0").is_ok(), network);
            assert_eq!(
                UnixStream::connect(site.at("work/s")).unwrap_err().kind(),
                PermissionDenied
            );
            assert_eq!(UnixStream::connect_addr(&name).unwrap_err().kind(), PermissionDenied);
            assert_eq!(UnixDatagram::pair().unwrap_err().kind(), PermissionDenied);
            UnixStream::pair().map(drop)
        };
        on_own_thread(confined).unwrap();
    }
}
