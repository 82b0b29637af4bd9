//! The programs that a query may run, and each one's options.
//!
//! Nothing is listed that writes, starts a program or reads further options from a file, in the GNU,
//! BSD or BusyBox version.

pub(super) struct Program {
    /// With its subcommand, if it has such.
    pub(super) name: &'static str,
    pub(super) operands: Operands,
    /// Letters that are options by themselves. `#` allows `-100` for `-n 100`.
    pub(super) flags: &'static str,
    /// Further options. After one, `=` says that it takes a value, and `=-` that the value may start
    /// with a dash. `?` says that it may have a value attached, and `??` also as the next word.
    pub(super) options: &'static str,
    /// Words that it always gets, before its options.
    pub(super) fixed: &'static str,
    /// What runs in its place.
    substitute: Option<&'static str>,
}

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Operands {
    None,
    Words,
    /// An interval and a count.
    Numbers,
    /// Only `+FORMAT`: any other would set the clock.
    Format,
    /// None, or one of these and then any words.
    Verb(&'static str),
    /// Git's revisions, and paths after a `--`.
    Revisions,
    /// Files whose contents do not come out.
    Paths,
    Files,
    /// A second one would be written to.
    OneFile,
    /// The first is no file, unless an option has given the pattern.
    PatternAndFiles,
    /// The same, for files that are unpacked one by one.
    Zgrep,
    /// A script and files.
    Sed,
    /// A script and files.
    Awk,
    /// A filter and files, without the `--` that jq 1.6 does not know.
    Jq,
}

impl Operands {
    pub(super) fn are_paths(self) -> bool {
        matches!(self, Paths | Files | OneFile | PatternAndFiles | Zgrep | Sed | Awk | Jq)
    }
}

const fn program(
    name: &'static str,
    operands: Operands,
    flags: &'static str,
    options: &'static str,
) -> Program {
    Program { name, operands, flags, options, fixed: "", substitute: None }
}

impl Program {
    const fn with(self, fixed: &'static str) -> Self {
        Self { fixed, ..self }
    }

    const fn runs(self, substitute: &'static str) -> Self {
        Self { substitute: Some(substitute), ..self }
    }

    /// What starts it. `command` passes over any alias or function of that name.
    pub(super) fn command(&self) -> String {
        self.substitute.map_or_else(|| format!("command {}", self.name), String::from)
    }
}

const ENDS: &str = "-n=- -c=- --lines= --bytes= --quiet --verbose";
const FORMAT: &str = "-f= --format=";
const DOCKER_IMAGES: &str = "--all --digests --filter= --format= --no-trunc";
const DOCKER_LOGS: &str = "-n= --details --follow --since= --tail= --timestamps --until=";
const DOCKER_PS: &str = "-f= -n= --all --filter= --format= --no-trunc --size";
const GREP_FLAGS: &str = "abcEFGhHiIlLnoPqrRsvwxz";
const GREP: &str = "-A= -B= -C= -e=- -m= --after-context= --before-context= --color? --context= \
    --count --exclude= --exclude-dir= --extended-regexp --files-with-matches --files-without-match \
    --fixed-strings --ignore-case --include= --invert-match --line-buffered --line-number \
    --max-count= --no-filename --only-matching --perl-regexp --recursive --regexp= --text \
    --with-filename --word-regexp";
/// A submodule has settings of its own, which could name programs too.
const GIT_DIFFS: &str = "--no-ext-diff --no-textconv --ignore-submodules=dirty";
const GIT_LOG: &str = "-G= -n= -S= -U? --abbrev-commit --after= --all --author= --before= --date= \
    --decorate? --first-parent --follow --format= --graph --grep= --max-count= --merges --name-only \
    --name-status --no-color --no-merges --no-patch --numstat --oneline --patch --pretty? --reverse \
    --shortstat --since= --stat? --until=";
const SYSTEMCTL: &str = "cat is-active is-enabled is-failed is-system-running list-dependencies \
    list-jobs list-sockets list-timers list-unit-files list-units show status";

use Operands::{
    Awk, Files, Jq, Numbers, OneFile, Paths, PatternAndFiles, Revisions, Sed, Verb, Words, Zgrep,
};

/// What may stand between `docker compose` and its subcommand.
pub(super) const COMPOSE: Program =
    program("docker compose", Words, "", "-f= -p= --file= --profile= --project-name=");

#[rustfmt::skip]
pub(super) const PROGRAMS: &[Program] = &[
    program("awk", Awk, "", "-F=- -v="),
    program("basename", Words, "", ""),
    program("bzcat", Files, "", ""),
    program("cat", Files, "AbEnsTv", "--number --show-all"),
    program("cd", Paths, "", ""),
    program("cmp", Paths, "ls", ""),
    program("column", Files, "t", "-s=-"),
    program("cut", Files, "s", "-b=- -c=- -d=- -f=- --bytes= --characters= --delimiter= --fields= --complement --output-delimiter="),
    program("date", Operands::Format, "uR", "-d=- -I? --date= --iso-8601? --utc"),
    program("df", Paths, "ahHiklmPT", "-B= -t= -x= --human-readable --inodes --total --output?"),
    program("diff", Files, "abBciNqrsuwy", "-U= -x= --brief --recursive --unified? --exclude="),
    program("dirname", Words, "", ""),
    program("dmesg", Operands::None, "deHkrtTx", "-f= -l= --ctime --facility= --level= --since= --time-format= --until="),
    program("docker compose images", Words, "q", ""),
    program("docker compose logs", Words, "ft", "-n= --follow --no-color --no-log-prefix --since= --tail= --timestamps --until="),
    program("docker compose ls", Operands::None, "aq", "--all --format="),
    program("docker compose ps", Words, "aq", "--all --format= --services --status="),
    program("docker compose top", Words, "", ""),
    program("docker container inspect", Words, "s", FORMAT),
    program("docker container logs", Words, "ft", DOCKER_LOGS),
    program("docker container ls", Operands::None, "alqs", DOCKER_PS),
    program("docker events", Operands::None, "", "-f= --filter= --format= --since= --until="),
    program("docker image inspect", Words, "", FORMAT),
    program("docker image ls", Words, "aq", DOCKER_IMAGES),
    program("docker images", Words, "aq", DOCKER_IMAGES),
    program("docker info", Operands::None, "", FORMAT),
    program("docker inspect", Words, "s", "-f= --format= --type="),
    program("docker logs", Words, "ft", DOCKER_LOGS),
    program("docker network inspect", Words, "", FORMAT),
    program("docker network ls", Operands::None, "q", "-f= --filter= --format="),
    program("docker port", Words, "", ""),
    program("docker ps", Operands::None, "alqs", DOCKER_PS),
    program("docker stats", Words, "a", "--all --format= --no-stream").with("--no-stream"),
    program("docker system df", Operands::None, "v", "--format= --verbose"),
    program("docker top", Words, "", ""),
    program("docker version", Operands::None, "", FORMAT),
    program("docker volume inspect", Words, "", FORMAT),
    program("docker volume ls", Operands::None, "q", "-f= --filter= --format="),
    program("dpkg-query", Words, "lLsSW", ""),
    program("du", Paths, "abchkLmsx", "-d= -t= --all --apparent-size --exclude= --human-readable --max-depth= --summarize --total"),
    program("egrep", PatternAndFiles, GREP_FLAGS, GREP).runs("command grep -E"),
    program("fgrep", PatternAndFiles, GREP_FLAGS, GREP).runs("command grep -F"),
    program("file", Paths, "bhiL", "--brief --mime --mime-type"),
    program("findmnt", Words, "bDJlnrR", "-o= -t= -T= --df --output= --real --target= --types="),
    program("free", Operands::None, "bghkmtw", "-c= -s= --human"),
    program("getent", Verb("ahosts ahostsv4 ahostsv6 group hosts passwd services"), "", ""),
    program("git blame", Revisions, "elsw", "-L= --date=").with("--no-textconv"),
    program("git branch", Operands::None, "arv", "--all --contains= --remotes --show-current --sort= --verbose").with("--list"),
    program("git describe", Revisions, "", "--abbrev? --always --long --tags"),
    // The index stays as it is, so `--name-only` would list files that were only touched.
    program("git diff", Revisions, "bpw", "-U? --cached --no-color --numstat --shortstat --staged --stat? --unified?").with(GIT_DIFFS),
    program("git log", Revisions, "#ipsw", GIT_LOG).with(GIT_DIFFS),
    program("git ls-files", Revisions, "o", "--exclude-standard --others"),
    program("git reflog", Operands::None, "#", "-n= --date=").with("show"),
    program("git remote", Operands::None, "v", "--verbose"),
    program("git rev-parse", Revisions, "", "--abbrev-ref? --short? --show-toplevel --verify"),
    program("git show", Revisions, "#ipsw", GIT_LOG).with(GIT_DIFFS),
    program("git status", Revisions, "bs", "-u? --branch --porcelain? --short --untracked-files?").with("--ignore-submodules=dirty"),
    program("git tag", Operands::None, "l", "--contains= --points-at= --sort=").with("--list"),
    program("grep", PatternAndFiles, GREP_FLAGS, GREP),
    program("head", Files, "#qv", ENDS),
    program("hostname", Operands::None, "fiIs", ""),
    program("hostnamectl", Verb("status"), "", ""),
    program("id", Words, "gGnu", ""),
    program("iostat", Words, "cdhkmtxyz", ""),
    program("journalctl", Words, "aefklmqrx",
        "-b?? -g= -n= -o= -p= -S=- -t= -u= -U=- --all --boot?? --catalog --disk-usage --dmesg --follow --full --grep= \
         --identifier= --lines= --list-boots --no-hostname --no-pager --output= --priority= --quiet --reverse \
         --since= --system --unit= --until= --user --user-unit= --utc"),
    program("jq", Jq, "acejMnrRsS", "--compact-output --raw-output --slurp --sort-keys"),
    program("last", Words, "#aFiwx", "-n= -s=- -t=- --since= --until="),
    program("ls", Paths, "1aAcdFghHilLnoprRsStuUX",
        "--all --almost-all --color? --full-time --group-directories-first --human-readable --recursive \
         --reverse --sort= --time-style="),
    program("lsblk", Paths, "abdfJlmnp", "-o= --output="),
    program("lscpu", Operands::None, "J", ""),
    program("lsof", Paths, "alnNPRtUw", "-c= -d= -i?? -p= -s?? -u= +d= +D= +L1"),
    program("md5sum", Paths, "", ""),
    program("mount", Operands::None, "l", "-t="),
    program("mpstat", Numbers, "Au", "-P="),
    program("netstat", Operands::None, "46aeilnoprstuwWx", ""),
    program("nl", Files, "", "-b= -w="),
    program("nproc", Operands::None, "", "--all"),
    program("paste", Files, "s", "-d=-"),
    program("pgrep", Words, "acfilnovx", "-d= -P= -u= -U="),
    program("pidof", Words, "", ""),
    program("pidstat", Numbers, "dhlrtuw", "-C= -p="),
    program("ps", Words, "aAdefFHjlLTwx", "-C= -o= -p= -u= -U= --forest --no-headers --pid= --ppid= --sort="),
    program("pstree", Words, "alpsu", ""),
    program("pwd", Operands::None, "LP", ""),
    program("readlink", Paths, "efm", ""),
    program("realpath", Paths, "em", ""),
    program("rg", PatternAndFiles, "abcFHiIlLnNoPqsSuUvwx",
        "-A= -B= -C= -e=- -g= -m= -M= -r= -t= -T= --after-context= --before-context= --case-sensitive \
         --color= --column --context= --count --count-matches --files --files-with-matches \
         --files-without-match --fixed-strings --follow --glob= --heading --hidden --iglob= --ignore-case \
         --invert-match --json --line-number --max-columns= --max-count= --max-depth= --max-filesize= \
         --multiline --no-filename --no-heading --no-ignore --no-line-number --no-messages --only-matching \
         --pcre2 --regexp= --replace= --smart-case --sort= --sortr= --stats --text --trim --type= \
         --type-list --type-not= --vimgrep --with-filename --word-regexp"),
    program("sed", Sed, "nEr", "-e=- --quiet --regexp-extended"),
    program("sha1sum", Paths, "", ""),
    program("sha256sum", Paths, "", ""),
    program("sort", Files, "bdfghMnrsuV",
        "-k= -t=- --field-separator= --human-numeric-sort --ignore-case --key= --numeric-sort --reverse \
         --stable --unique --version-sort"),
    program("ss", Words, "46aeHilmnoprstuwx", "--all --listening --no-header --numeric --processes --summary --tcp --udp"),
    program("stat", Paths, "Lt", "-c= --dereference --file-system --format= --printf="),
    program("systemctl", Verb(SYSTEMCTL), "alq",
        "-n= -o= -p= -t= --all --failed --full --lines= --no-legend --no-pager --output= --plain --property= \
         --quiet --reverse --state= --type= --user --value"),
    program("tac", Files, "", ""),
    program("tail", Files, "#fFqv", ENDS),
    program("timedatectl", Verb("show status timesync-status"), "", "--no-pager"),
    // It would make a folder for its settings in the home folder.
    program("top", Operands::None, "1bcHi", "-d= -n= -o= -p= -u= -w??")
        .runs("command env HOME=/dev/null XDG_CONFIG_HOME=/dev/null top -b -n 1"),
    program("tr", Words, "cds", ""),
    program("tree", Paths, "adDfFhiprstu", "-I= -L= -P= --dirsfirst --du --noreport --prune"),
    program("true", Operands::None, "", ""),
    program("uname", Operands::None, "amnoprsv", ""),
    program("uniq", OneFile, "cdiu", "-f= -s= -w= --count --ignore-case --repeated --unique"),
    program("uptime", Operands::None, "ps", ""),
    program("vmstat", Numbers, "adDnstw", "-S="),
    program("w", Words, "his", ""),
    program("wc", Paths, "clLmw", "--bytes --chars --lines --words"),
    program("which", Words, "a", ""),
    program("who", Operands::None, "abHqru", ""),
    program("whoami", Operands::None, "", ""),
    program("xzcat", Files, "", ""),
    program("zcat", Files, "f", ""),
    program("zfs get", Words, "Hpr", "-d= -o= -t="),
    program("zfs list", Words, "Hpr", "-d= -o= -s= -S= -t="),
    program("zgrep", Zgrep, "abcEFGhHilLnoPqsvwx", "-A= -B= -C= -e=- -m= --color? --count --ignore-case").runs("scout_zgrep"),
    program("zpool list", Words, "Hpv", "-o="),
    program("zpool status", Words, "Ppvx", ""),
    program("zstdcat", Files, "", ""),
];
