//! Docker, Compose, ZFS and the system log of a host.

use serde::Deserialize;

use crate::Scout;
use crate::fault::{Kind, Result, refuse};
use crate::ssh::{Exit, Script};
use crate::target::{Target, one_line};
use crate::text::{Excerpt, decode};

const LOG_LINES: u32 = 100;
const SNAPSHOTS: usize = 50;

/// What a host's address can name, beside its files.
pub(crate) enum Service<'a> {
    Containers,
    ContainerLogs(&'a str),
    Projects,
    ProjectFiles(&'a str),
    ProjectLogs(&'a str),
    Pools,
    Snapshots,
    Pool(&'a str),
    Datasets(&'a str),
    Syslog,
}

/// Each service's path and description, as clients see them listed.
pub(crate) const SERVICES: [(&str, &str); 10] = [
    ("docker", "Docker containers"),
    ("docker/{container}/logs", "A container's logs"),
    ("compose", "Compose projects"),
    ("compose/{project}", "A Compose project's files"),
    ("compose/{project}/logs", "A Compose project's logs"),
    ("zfs", "ZFS pools"),
    ("zfs/snapshots", "The newest ZFS snapshots"),
    ("zfs/{pool}", "A ZFS pool's status"),
    ("zfs/{pool}/datasets", "A ZFS pool's datasets"),
    ("syslog", "The system log"),
];

#[derive(Deserialize)]
#[serde(rename_all = "PascalCase")]
struct Project {
    name: String,
    #[serde(default)]
    status: String,
    #[serde(default)]
    config_files: String,
}

impl<'a> Service<'a> {
    pub(crate) fn at(path: &'a str) -> Option<Self> {
        Some(match Vec::from_iter(path.trim_end_matches('/').split('/'))[..] {
            ["docker"] => Self::Containers,
            ["docker", name, "logs"] => Self::ContainerLogs(name),
            ["compose"] => Self::Projects,
            ["compose", name] => Self::ProjectFiles(name),
            ["compose", name, "logs"] => Self::ProjectLogs(name),
            ["zfs"] => Self::Pools,
            ["zfs", "snapshots"] => Self::Snapshots,
            ["zfs", name] => Self::Pool(name),
            ["zfs", name, "datasets"] => Self::Datasets(name),
            ["syslog"] => Self::Syslog,
            _ => return None,
        })
    }
}

impl Scout {
    pub(crate) async fn service(&self, host: &str, path: &str) -> Result<Excerpt> {
        let unknown = || Kind::NotFound.because(format!("{host} has no {}", one_line(path)));
        Ok(self.service_text(host, &Service::at(path).ok_or_else(unknown)?).await?.into())
    }

    async fn service_text(&self, host: &str, service: &Service<'_>) -> Result<String> {
        let logs = format!("logs --tail {LOG_LINES} --timestamps");
        match *service {
            Service::Containers => {
                let list = r"docker ps -a --format '{{.Names}}\t{{.Status}}\t{{.Image}}'";
                Ok(table("NAME\tSTATUS\tIMAGE", &self.ask(host, list).await?))
            }
            Service::ContainerLogs(name) => {
                self.ask(host, &format!("docker {logs} {} 2>&1", plain(name)?)).await
            }
            Service::Projects => {
                let row = |p: Project| format!("{}\t{}\t{}\n", p.name, p.status, p.config_files);
                let rows: String = self.projects(host).await?.into_iter().map(row).collect();
                Ok(table("NAME\tSTATUS\tFILES", &rows))
            }
            Service::ProjectFiles(name) => self.project_files(host, name).await,
            Service::ProjectLogs(name) => {
                // Compose has no complaint about a project that does not exist.
                let name = plain(name)?;
                self.project(host, name).await?;
                self.ask(host, &format!("docker compose -p {name} {logs} 2>&1")).await
            }
            Service::Pools => {
                let rows =
                    self.ask(host, "zpool list -H -o name,size,alloc,free,cap,health").await?;
                Ok(table("NAME\tSIZE\tALLOC\tFREE\tCAP\tHEALTH", &rows))
            }
            Service::Snapshots => {
                let list = "zfs list -H -t snapshot -o name,used,creation -S creation";
                let rows = self.ask(host, list).await?;
                let newest: String = rows.split_inclusive('\n').take(SNAPSHOTS).collect();
                let more =
                    (newest.len() < rows.len()).then(|| format!("[the newest {SNAPSHOTS}]\n"));
                Ok(table("NAME\tUSED\tCREATION", &newest) + &more.unwrap_or_default())
            }
            Service::Pool(name) => self.ask(host, &format!("zpool status {}", plain(name)?)).await,
            Service::Datasets(name) => {
                let list =
                    format!("zfs list -H -r -o name,used,avail,refer,mountpoint {}", plain(name)?);
                Ok(table("NAME\tUSED\tAVAIL\tREFER\tMOUNTPOINT", &self.ask(host, &list).await?))
            }
            Service::Syslog => self.syslog(host).await,
        }
    }

    async fn ask(&self, host: &str, command: &str) -> Result<String> {
        let output = self.run(host, &Script::new(format!("command {command}"))).await?;
        if output.is_not_installed() {
            let program = command.split(' ').next().unwrap_or(command);
            return Err(Kind::NotFound.because(format!("{host} has no `{program}`")));
        }
        let said = match (self.report(&output), output.exit) {
            (Ok(answer), Exit::Status(0) | Exit::TooLong) => return Ok(answer.body.to_string()),
            (Err(fault), Exit::TimedOut) => return Err(fault),
            (Ok(answer), _) => answer.to_string(),
            (Err(fault), _) => fault.message,
        };
        let missing = said.to_lowercase().contains("no such") || said.contains("not exist");
        let kind = if missing { Kind::NotFound } else { Kind::Failed };
        Err(kind.because(format!("{host}: {}", said.trim())))
    }

    async fn projects(&self, host: &str) -> Result<Vec<Project>> {
        let listed = self.ask(host, "docker compose ls --format json --all").await?;
        let odd =
            |error| Kind::Failed.because(format!("{host}: Compose's list is not JSON: {error}"));
        serde_json::from_str(&listed).map_err(odd)
    }

    async fn project(&self, host: &str, name: &str) -> Result<Project> {
        let found = self.projects(host).await?.into_iter().find(|project| project.name == name);
        let none = || format!("{host} has no Compose project '{}'", one_line(name));
        found.ok_or_else(|| Kind::NotFound.because(none()))
    }

    async fn project_files(&self, host: &str, name: &str) -> Result<String> {
        let mut documents = Vec::new();
        for path in self.project(host, name).await?.config_files.split(',') {
            let target = Target::new(host, path)?;
            let file = self.read_whole(&target).await?;
            documents.push(format!("# {target}\n{}", self.masker("").mask(&decode(&file))));
        }
        Ok(documents.join("\n---\n"))
    }

    async fn syslog(&self, host: &str) -> Result<String> {
        // A failure to connect must not be taken for a missing log.
        self.pool.lease(host).await?;
        let journal = format!("journalctl --no-pager -n {LOG_LINES} -q");
        let files =
            ["syslog", "messages"].map(|name| format!("tail -n {LOG_LINES} /var/log/{name}"));
        for command in [journal].into_iter().chain(files) {
            match self.ask(host, &command).await {
                Ok(lines) if !lines.trim().is_empty() => return Ok(lines),
                Err(fault) if !matches!(fault.kind, Kind::NotFound | Kind::Failed) => {
                    return Err(fault);
                }
                _ => {}
            }
        }
        let tried = "the journal, /var/log/syslog or /var/log/messages";
        Err(Kind::NotFound.because(format!("nothing can be read from {tried} on {host}")))
    }
}

/// A name that is neither an option nor anything to a shell.
fn plain(name: &str) -> Result<&str> {
    let fits = name.starts_with(|c: char| c.is_ascii_alphanumeric())
        && name.chars().all(|c| c.is_ascii_alphanumeric() || "_.:-".contains(c));
    if fits { Ok(name) } else { refuse(format!("`{}` is not a valid name", one_line(name))) }
}

/// Lines of tab-separated cells, in columns.
fn table(header: &str, rows: &str) -> String {
    let lines = || [header].into_iter().chain(rows.lines());
    let width = |column| {
        let cells = lines().filter_map(|line| line.split('\t').nth(column));
        cells.map(|cell| cell.chars().count()).max().unwrap_or(0).min(80)
    };
    let widths = Vec::from_iter((0..header.split('\t').count()).map(width));
    let padded = |line: &str| {
        let cells = line.split('\t').zip(&widths).map(|(cell, width)| format!("{cell:width$}  "));
        cells.collect::<String>().trim_end().to_owned() + "\n"
    };
    lines().map(padded).collect()
}
