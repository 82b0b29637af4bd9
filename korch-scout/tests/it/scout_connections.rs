use std::fs;
use std::os::unix::fs::PermissionsExt;
use std::time::Duration;

use serde_json::json;

use crate::fleet::{Fleet, assert_fails, assert_has, closed_port, eventually, signal, sshd_folder};
use crate::process::{Server, command};

#[tokio::test]
#[ignore = "needs sshd"]
async fn hosts_are_listed_with_their_state_and_no_other_is_reached() {
    let (_bound, port) = closed_port();
    let config =
        "Include HERE/more\nHost far\nProxyJump web1\nHost keyless\nPubkeyAuthentication no";
    let fleet = Fleet::with(config, |settings| settings.blocklist = vec!["web3".into()]);
    fleet.write("more", format!("Host down\nPort {port}\n"));
    let hosts = fleet.look(json!({"target": "hosts"})).await.unwrap();
    let states = hosts.lines().skip(1).map(|line| line.split(" -> ").next().unwrap().trim());
    let expected = "[✗] down (offline), [✓] far (online), [!] keyless (unusable), [✓] web1 (online), [✓] web2 (online)";
    assert_eq!(Vec::from_iter(states).join(", "), expected, "{hosts}");
    assert_has(&hosts, "@127.0.0.1:");
    assert_has(&hosts, "Permission denied");
    // The config's `Host *` would take each of these to the test server.
    for host in ["127.0.0.1", "web3", "someone@web1", "-oProxyCommand=true"] {
        assert_fails(fleet.look(json!({"target": format!("{host}:/")})).await, "Unknown host");
    }
}

#[tokio::test]
#[ignore = "needs sshd"]
async fn an_unknown_or_changed_key_is_refused_whatever_the_config_says() {
    let config = "UserKnownHostsFile HERE/keys\nStrictHostKeyChecking no";
    let known = fs::read_to_string(sshd_folder().join("known_hosts")).unwrap();
    let other_key = fs::read_to_string(sshd_folder().join("client_key.pub")).unwrap();
    let changed = format!("{} {other_key}", known.split(' ').next().unwrap());
    let root = json!({"target": "web1:/"});
    for strict in [true, false] {
        let fleet = Fleet::with(config, |settings| settings.strict_host_key_checking = strict);
        fleet.write("keys", &changed);
        assert_fails(fleet.look(root.clone()).await, "host key has changed");
        fleet.write("keys", "");
        match fleet.look(root.clone()).await {
            first if strict => assert_fails(first, "host key is unknown"),
            first => assert_has(first.unwrap(), "etc"),
        }
    }
    let fleet = Fleet::with(config, |s| s.known_hosts = Some(sshd_folder().join("known_hosts")));
    assert_has(fleet.look(root).await.unwrap(), "etc");
}

#[tokio::test]
#[ignore = "needs sshd"]
async fn a_config_made_for_logins_does_not_get_in_the_way() {
    let config = "RemoteCommand tmux\nRequestTTY force\nControlMaster auto\nControlPath HERE/own\n\
                  ControlPersist yes\nPermitLocalCommand yes\nLocalCommand echo noise";
    assert_eq!(Fleet::with(config, |_| ()).query("", "echo a").await.unwrap(), "a\n");
}

#[tokio::test]
#[ignore = "needs sshd"]
async fn a_lost_connection_is_made_again() {
    let fleet = Fleet::new();
    fleet.write("a", "again");
    for args in
        [json!({"target": fleet.at("a")}), json!({"target": fleet.at(""), "query": "cat a"})]
    {
        fleet.look(args.clone()).await.unwrap();
        signal("KILL", &fleet.connections()[0]);
        assert_eq!(fleet.look(args).await.unwrap(), "again");
    }
}

#[tokio::test]
#[ignore = "needs sshd"]
async fn the_pool_keeps_to_its_size_and_closes_idle_connections() {
    let small = Fleet::with("", |settings| settings.max_pool_size = 2);
    let all = json!({"targets": ["web1:/", "web2:/", "web3:/"]});
    assert_has(small.look(all).await.unwrap(), "3/3");
    eventually("one is crowded out", || small.connections().len() == 2).await;

    let brief = Fleet::with("", |settings| settings.idle_timeout = Duration::from_millis(50));
    brief.look(json!({"target": "web1:/"})).await.unwrap();
    eventually("it is closed", || brief.connections().is_empty()).await;
    brief.look(json!({"target": "web1:/"})).await.unwrap();
}

#[tokio::test]
#[ignore = "needs sshd"]
async fn the_calls_to_a_silent_host_share_one_failure() {
    let silent = std::net::TcpListener::bind("127.0.0.1:0").unwrap();
    let config = format!("Port {}", silent.local_addr().unwrap().port());
    let fleet =
        Fleet::with(&config, |settings| settings.command_timeout = Duration::from_millis(300));
    let calls = (0..4).map(|_| fleet.look(json!({"target": "web1:/"})));
    for result in futures::future::join_all(calls).await {
        assert_fails(result, "no answer within 300ms");
    }
    eventually("ssh is ended", || fleet.connections().is_empty()).await;
    silent.set_nonblocking(true).unwrap();
    assert!(silent.incoming().map_while(Result::ok).count() <= 1);
}

#[tokio::test]
#[ignore = "needs sshd"]
async fn an_include_may_name_a_variable() {
    let fleet = Fleet::with("Include HERE/more", |_| ());
    fleet.write("more", "Include ${HOSTS}/*.conf\n");
    fleet.write("my hosts/a.conf", "Host extra\nUser someone-else\n");
    let config = fleet.path("ssh_config");
    let hosts = async |variables: &[(&str, &str)]| {
        let mut command = command(&[&[("SCOUT_SSH_CONFIG", &*config)], variables].concat());
        Server::start(&mut command).await.call(json!({"target": "hosts"})).await.to_string()
    };
    let listed = hosts(&[("HOSTS", &fleet.path("my hosts"))]).await;
    assert_has(&listed, "extra (unusable) -> someone-else@127.0.0.1");
    assert_has(&listed, "web1 (online)");
    assert_has(hosts(&[]).await, "HOSTS");
    fs::set_permissions(fleet.path("my hosts/a.conf"), PermissionsExt::from_mode(0o666)).unwrap();
    assert_has(hosts(&[("HOSTS", &fleet.path("my hosts"))]).await, "others can write");
}
