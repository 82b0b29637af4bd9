//! The programs that a query may run, and each one's options.
//!
//! Nothing is listed that writes, starts a program or reads further options from a file, in the GNU,
//! BSD or BusyBox version. That leaves out `awk`, `sed`, `xargs` and `git` altogether.

pub(super) struct Program {
    /// With its subcommand, if it has such.
    pub(super) name: &'static str,
    pub(super) operands: Operands,
    /// Letters that are options by themselves. `#` allows `-100` for `-n 100`.
    pub(super) flags: &'static str,
    /// Further options. After one, `=` says that it takes a value, and `=-` that the value may start
    /// with a dash. `?` says that it may have a value attached.
    pub(super) options: &'static str,
}

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Operands {
    None,
    Words,
    /// Only `+FORMAT`: any other would set the clock.
    Format,
    Files,
    /// A second one would be written to.
    OneFile,
    /// The first is no file, unless an option has given the pattern.
    PatternAndFiles,
}

const fn program(
    name: &'static str,
    operands: Operands,
    flags: &'static str,
    options: &'static str,
) -> Program {
    Program { name, operands, flags, options }
}

const ENDS: &str = "-n=- -c=- --lines= --bytes= --quiet --verbose";
const UNITS: &str = "-t= --type= --state= --all --failed --full --no-pager --no-legend --plain";

use Operands::{Files, OneFile, PatternAndFiles, Words};

#[rustfmt::skip]
pub(super) const PROGRAMS: &[Program] = &[
    program("basename", Words, "", ""),
    program("cat", Files, "AbEnsTv", "--number --show-all"),
    program("cmp", Files, "ls", ""),
    program("cut", Files, "s", "-b=- -c=- -d=- -f=- --bytes= --characters= --delimiter= --fields= --complement"),
    program("date", Operands::Format, "uR", "--utc --iso-8601?"),
    program("df", Files, "ahHiklPT", "-t= -x= --human-readable --inodes --total --output?"),
    program("diff", Files, "abBciNqrsuwy", "-U= -x= --brief --recursive --unified? --exclude="),
    program("dirname", Words, "", ""),
    program("docker images", Words, "aq", "--all --digests --filter= --format= --no-trunc"),
    program("docker inspect", Words, "s", "-f= --format= --type="),
    program("docker logs", Words, "ft", "-n= --follow --since= --tail= --timestamps --until="),
    program("docker ps", Operands::None, "alqs", "-f= -n= --all --filter= --format= --no-trunc"),
    program("docker stats", Words, "a", "--all --format= --no-stream"),
    program("du", Files, "abchkLmsx", "-d= -t= --all --apparent-size --exclude= --human-readable --max-depth= --summarize --total"),
    program("echo", Words, "n", ""),
    program("file", Files, "bhiL", "--brief --mime --mime-type"),
    program("free", Operands::None, "bghkmtw", "--human"),
    program("grep", PatternAndFiles, "abcEFGhHiIlLnoPqrRsvwxz",
        "-A= -B= -C= -e=- -m= --after-context= --before-context= --color? --context= --count --exclude= \
         --exclude-dir= --extended-regexp --files-with-matches --files-without-match --fixed-strings \
         --ignore-case --include= --invert-match --line-buffered --line-number --max-count= --no-filename \
         --only-matching --perl-regexp --recursive --regexp= --text --with-filename --word-regexp"),
    program("head", Files, "#qv", ENDS),
    program("hostname", Operands::None, "fiIs", ""),
    program("id", Words, "gGnu", ""),
    program("journalctl", Words, "aefkqrx",
        "-b -g= -n= -o= -p= -S=- -t= -u= -U=- --boot? --disk-usage --follow --grep= --lines= --list-boots \
         --no-pager --output= --priority= --reverse --since= --unit= --until= --user --utc"),
    program("jq", PatternAndFiles, "acejMnrRsS", "--compact-output --raw-output --slurp --sort-keys"),
    program("ls", Files, "1aAcdFghHilLnoprRsStuUX",
        "--all --almost-all --color? --full-time --group-directories-first --human-readable --recursive \
         --reverse --sort= --time-style="),
    program("lsblk", Files, "abdfJlmnp", "-o= --output="),
    program("md5sum", Files, "", ""),
    program("nl", Files, "", "-b= -w="),
    program("ps", Words, "aAefFHlwx", "-C= -o= -p= -u= --forest --no-headers --sort="),
    program("pwd", Operands::None, "LP", ""),
    program("readlink", Files, "efm", ""),
    program("realpath", Files, "em", ""),
    program("rg", PatternAndFiles, "abcFHiIlLnNoPqsSuUvwx",
        "-A= -B= -C= -e=- -g= -m= -M= -r= -t= -T= --after-context= --before-context= --case-sensitive \
         --color= --column --context= --count --count-matches --files --files-with-matches \
         --files-without-match --fixed-strings --follow --glob= --heading --hidden --iglob= --ignore-case \
         --invert-match --json --line-number --max-columns= --max-count= --max-depth= --max-filesize= \
         --multiline --no-filename --no-heading --no-ignore --no-line-number --no-messages --only-matching \
         --pcre2 --regexp= --replace= --smart-case --sort= --sortr= --stats --text --trim --type= \
         --type-list --type-not= --vimgrep --with-filename --word-regexp"),
    program("sha1sum", Files, "", ""),
    program("sha256sum", Files, "", ""),
    program("sort", Files, "bdfghMnrsuV",
        "-k= -t=- --field-separator= --human-numeric-sort --ignore-case --key= --numeric-sort --reverse \
         --stable --unique --version-sort"),
    program("ss", Words, "46aeHlnpstux", ""),
    program("stat", Files, "Lt", "-c= --dereference --format= --printf="),
    program("systemctl cat", Words, "", "--no-pager"),
    program("systemctl is-active", Words, "", ""),
    program("systemctl is-enabled", Words, "", ""),
    program("systemctl list-timers", Words, "al", UNITS),
    program("systemctl list-units", Words, "al", UNITS),
    program("systemctl show", Words, "", "-p= --no-pager --property= --value"),
    program("systemctl status", Words, "l", "-n= --full --lines= --no-pager"),
    program("tac", Files, "", ""),
    program("tail", Files, "#fFqv", ENDS),
    program("tr", Words, "cds", ""),
    program("tree", Files, "adDfFhiprstu", "-I= -L= -P= --dirsfirst --du --noreport --prune"),
    program("uname", Operands::None, "amnoprsv", ""),
    program("uniq", OneFile, "cdiu", "-f= -s= -w= --count --ignore-case --repeated --unique"),
    program("uptime", Operands::None, "ps", ""),
    program("wc", Files, "clLmw", "--bytes --chars --lines --words"),
    program("whoami", Operands::None, "", ""),
    program("zcat", Files, "", ""),
    program("zfs get", Words, "Hpr", "-d= -o= -t="),
    program("zfs list", Words, "Hpr", "-d= -o= -s= -S= -t="),
    program("zpool list", Words, "Hpv", "-o="),
    program("zpool status", Words, "Ppvx", ""),
];

/// `find` has a grammar of its own: these stand alone ...
pub(super) const FIND_WORDS: &str = "( ) ! -a -and -o -or -not -daystart -depth -empty -executable \
    -false -ls -mount -nogroup -nouser -print -print0 -prune -quit -readable -true -writable -xdev";

/// ... and these take the next word.
pub(super) const FIND_TESTS: &str = "-amin -atime -cmin -ctime -gid -group -iname -inum -ipath -iregex \
    -links -lname -maxdepth -mindepth -mmin -mtime -name -newer -newermt -path -perm -printf -regex \
    -regextype -size -type -uid -user -wholename";
