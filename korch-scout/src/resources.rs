//! The fleet as MCP resources.

use base64::prelude::{BASE64_STANDARD, Engine};
use korch_core::async_trait;
use korch_mcp::server::{ErrorData, Resource, ResourceContents, ResourceTemplate, Resources};
use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, percent_decode_str, utf8_percent_encode};
use serde_json::Value;

use crate::Scout;
use crate::fault::{Kind, Result, refuse};
use crate::files::{Contents, text_of};
use crate::look::Look;
use crate::pages::{self, Heading};
use crate::services::{SERVICES, Service};
use crate::ssh::Config;
use crate::target::{Target, one_line};
use crate::tools::without_blanks;

const HOSTS: &str = "hosts://list";
const ESCAPED: &AsciiSet =
    &NON_ALPHANUMERIC.remove(b'/').remove(b'.').remove(b'-').remove(b'_').remove(b'~');

pub(crate) struct Fleet(pub(crate) Scout);

#[async_trait]
impl Resources for Fleet {
    async fn list(&self) -> Result<Vec<Resource>, ErrorData> {
        let hosts = (HOSTS.to_owned(), "The hosts, and whether each answers".to_owned());
        let fixed = self.addresses().await?.into_iter().filter(|(uri, _)| !uri.contains('{'));
        let resource = |(uri, about)| Resource::new(&uri, &uri).with_description(about);
        Ok([hosts].into_iter().chain(fixed).map(resource).collect())
    }

    async fn templates(&self) -> Result<Vec<ResourceTemplate>, ErrorData> {
        let any = ("scout://{host}/{path*}".to_owned(), "A file or folder on a host".to_owned());
        let open = self.addresses().await?.into_iter().filter(|(uri, _)| uri.contains('{'));
        let template = |(uri, about)| ResourceTemplate::new(&uri, &uri).with_description(about);
        Ok([any].into_iter().chain(open).map(template).collect())
    }

    async fn read(&self, uri: &str) -> Result<Vec<ResourceContents>, ErrorData> {
        Ok(vec![self.contents(uri).await?])
    }

    async fn illustrate(&self, _: &str, args: &Value) -> Option<ResourceContents> {
        if !self.0.settings.enable_ui {
            return None;
        }
        let look: Look = serde_json::from_value(without_blanks(args.clone())).ok()?;
        let target = look.plain_read()?;
        match self.0.read(&target).await.ok()? {
            Contents::File(file) if file.is_binary() => None,
            contents => file_page(target, contents).await.ok(),
        }
    }
}

impl Fleet {
    /// Each host's addresses and their descriptions. A client refuses the whole list for one
    /// address that is no URI, so a host whose name cannot be a scheme is left out.
    async fn addresses(&self) -> Result<Vec<(String, String)>> {
        let is_scheme = |host: &&String| {
            host.starts_with(|c: char| c.is_ascii_alphabetic())
                && host.chars().all(|c| c.is_ascii_alphanumeric() || "+-.".contains(c))
                && *host != "scout"
        };
        let mut addresses = Vec::new();
        for host in Config::load(&self.0.settings).await?.hosts.iter().filter(is_scheme) {
            let paths = SERVICES.into_iter().chain([("{path*}", "A file or folder")]);
            addresses.extend(
                paths.map(|(at, it)| (format!("{host}://{at}"), format!("{it} on {host}"))),
            );
        }
        Ok(addresses)
    }

    async fn contents(&self, uri: &str) -> Result<ResourceContents> {
        if uri.trim_end_matches('/') == HOSTS {
            return Ok(ResourceContents::text(self.0.hosts().await?, uri));
        }
        let unknown = || format!("`{}` is not host://path or scout://host/path", one_line(uri));
        let (scheme, rest) =
            uri.split_once("://").ok_or_else(|| Kind::NotFound.because(unknown()))?;
        let Ok(rest) = percent_decode_str(rest).decode_utf8() else { return refuse(unknown()) };
        let (host, path) = match (scheme, Service::at(&rest)) {
            ("scout", _) => rest.split_once('/').unwrap_or((&rest, "")),
            (host, Some(service)) => return self.service(uri, host, &rest, service).await,
            (host, None) => (host, &*rest),
        };
        let from_home = path == "~" || path.starts_with("~/");
        let absolute = format!("/{}", path.trim_start_matches('/'));
        let target = Target::new(host, if from_home { path } else { &absolute })?;
        Ok(match self.0.read(&target).await? {
            Contents::File(file) if file.is_binary() && file.truncated => {
                return refuse(format!("{target} is binary and over SCOUT_MAX_FILE_SIZE; beam it"));
            }
            Contents::File(file) if file.is_binary() => {
                ResourceContents::blob(BASE64_STANDARD.encode(file.bytes), uri)
                    .with_mime_type("application/octet-stream")
            }
            contents if self.0.settings.enable_ui => file_page(target, contents).await?,
            Contents::File(file) => ResourceContents::text(file.text(), uri),
            Contents::Folder(folder) => {
                ResourceContents::text(format!("# Directory: {target}\n\n{}", folder.text()), uri)
            }
        })
    }

    async fn service(
        &self,
        uri: &str,
        host: &str,
        path: &str,
        service: Service<'_>,
    ) -> Result<ResourceContents> {
        let text = self.0.service(host, &service).await?;
        if !self.0.settings.enable_ui {
            return Ok(ResourceContents::text(text, uri));
        }
        let draw: fn(&Heading, &str) -> String = match service {
            Service::ContainerLogs(_) | Service::ProjectLogs(_) | Service::Syslog => pages::log,
            Service::ProjectFiles(_) => |heading, text| pages::code(heading, text, "yaml"),
            _ => |heading, text| pages::code(heading, text, ""),
        };
        let heading = Heading { host: host.into(), path: path.into(), note: None };
        page(heading, move |heading| draw(heading, &text)).await
    }
}

async fn file_page(target: Target, contents: Contents) -> Result<ResourceContents> {
    let note = match &contents {
        Contents::File(file) => file.note(),
        Contents::Folder(folder) => folder.note(),
    };
    let heading = Heading { host: target.host.clone(), path: target.written_path(), note };
    page(heading, move |heading| match contents {
        Contents::Folder(folder) => pages::explorer(heading, &folder),
        Contents::File(file) => pages::file(heading, &text_of(&file.bytes)),
    })
    .await
}

async fn page(
    heading: Heading,
    draw: impl FnOnce(&Heading) -> String + Send + 'static,
) -> Result<ResourceContents> {
    let place = format!("{}/{}", heading.host, heading.path.trim_start_matches('/'));
    let uri = format!("ui://scout/{}", utf8_percent_encode(&place, ESCAPED));
    let html = tokio::task::spawn_blocking(move || draw(&heading)).await?;
    Ok(ResourceContents::text(html, uri).with_mime_type("text/html"))
}
