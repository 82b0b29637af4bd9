//! What to write in place of a program that a query may not run.

use std::collections::BTreeMap;

use super::programs::PROGRAMS;
use super::words::Word;
use crate::fault::{Fault, Kind};
use crate::target::one_line;

/// Programs, and advice for them. All that stands in backticks is a query that runs.
#[rustfmt::skip]
pub(super) const ALTERNATIVES: &[(&str, &str)] = &[
    ("curl wget http nc ncat telnet openssl",
        "A request can change things. `ss -tlnp` shows what listens, `ss -tan` its connections, and \
         `tail -n 50 /var/log/nginx/access.log` how a server has been answering"),
    ("ping ping6 traceroute tracepath mtr arping",
        "`ip route get 10.0.0.1` shows the way to an address, `ip neighbour` who answers nearby, and \
         `ss -tin` each connection's round trip and losses. The target \"hosts\" shows which hosts are up"),
    ("dig nslookup host resolvectl", "`getent hosts example.org` looks a name up as programs do"),
    ("ifconfig route arp ethtool", "Use `ip -s address`, `ip route` or `ip neighbour`"),
    ("tcpdump iftop nethogs", "`ss -tinp` shows the connections, and `ip -s link` the traffic"),
    ("iptables ip6tables nft ufw", "`cat /etc/nftables.conf /etc/iptables/rules.v4` shows saved rules"),
    ("sudo doas su", "Leave it out, as in `journalctl -n 50`: a query has the account's own rights"),
    ("watch timeout time nice env sh bash",
        "Write the command by itself, as in `uptime; free -m`, and ask again to see a change"),
    ("test [ [[ if", "Use `ls -d FILE && echo yes`"),
    ("xargs for while", "Use a glob, as in `wc -l *.log`, or `grep -r --include='*.log' TEXT .`"),
    ("less more view vi vim nano zless", "Use `sed -n '1,200p' FILE`, `tail -n 200 FILE` or `zcat -f FILE`"),
    ("gzip gunzip", "Use `zcat -f FILE` or `zgrep TEXT FILE`"),
    ("htop atop btop iotop sar", "Use `top -bn1`, `vmstat 1 5`, `iostat -x 1 3` or `pidstat -d 1 3`"),
    ("ncdu", "Use `du -xh -d 2 / | sort -h | tail -n 20`"),
    ("service", "Use `systemctl status NAME`"),
    ("sysctl", "Read the setting's file, as in `cat /proc/sys/vm/swappiness`"),
    ("ulimit prlimit", "Use `cat /proc/1/limits`, with the id of the process"),
    ("strace pmap gdb", "Use `cat /proc/1/status /proc/1/wchan` or `lsof -p 1`, with the id of the process"),
    ("fuser", "Use `lsof FILE` or `lsof -i :8080`"),
    ("printenv", "Use `cat /proc/self/environ | tr '\\0' '\\n'`, or the id of a process for self"),
    ("swapon", "Use `cat /proc/swaps`"),
    ("lsmod", "Use `cat /proc/modules`"),
    ("lsb_release", "Use `cat /etc/os-release`"),
    ("crontab", "Use `grep -r . /etc/cron.d /var/spool/cron` or `systemctl list-timers`"),
    ("apt dpkg dnf yum rpm", "Use `tail -n 50 /var/log/dpkg.log /var/log/dnf.rpm.log` or `dpkg-query -l`"),
    ("kubectl crictl", "On a node, use `ls /var/log/containers` and `tail -n 100 /var/log/containers/*.log`"),
    ("nginx apachectl", "Use `grep -r . /etc/nginx` for its settings, and `systemctl status nginx`"),
    ("python python3 perl ruby", "Use `awk '{print $1}' FILE`, `jq .level FILE` or `sed 's/old/new/' FILE`"),
];

/// The names of the programs, each with its subcommands.
pub(crate) fn programs() -> String {
    let mut families = BTreeMap::from(["echo", "find", "ip"].map(|name| (name, Vec::new())));
    for program in PROGRAMS {
        let (family, subcommand) = program.name.split_once(' ').unzip();
        families.entry(family.unwrap_or(program.name)).or_default().extend(subcommand);
    }
    let written = families.into_iter().map(|(name, subcommands)| match subcommands[..] {
        [] => name.to_owned(),
        _ => format!("{name} ({})", subcommands.join(", ")),
    });
    Vec::from_iter(written).join(", ")
}

/// For words that name no program, after those of `family`.
pub(super) fn refusal(family: &str, words: &[Word]) -> Fault {
    let typed = Vec::from_iter(words.iter().take(2).map(|word| one_line(&word.text)));
    let typed = format!("{family}{}", typed.join(" "));
    let first = typed.split(' ').next().unwrap_or_default();
    let family = if family.is_empty() { format!("{first} ") } else { family.to_owned() };
    let siblings = Vec::from_iter(PROGRAMS.iter().filter_map(|it| it.name.strip_prefix(&family)));
    let advice = ALTERNATIVES.iter().find(|(names, _)| names.split(' ').any(|name| name == first));
    Kind::Refused.because(match advice {
        Some((_, advice)) => format!("`{first}` is not allowed. {advice}."),
        None if siblings.is_empty() => {
            format!("`{first}` is not allowed. A query only reads, with: {}", programs())
        }
        None => {
            let (family, siblings) = (family.trim_end(), siblings.join(", "));
            format!("`{}` is not allowed. `{family}` may have: {siblings}", typed.trim_end())
        }
    })
}
