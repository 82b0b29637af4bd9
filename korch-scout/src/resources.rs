//! The fleet as MCP resources.

use base64::prelude::{BASE64_STANDARD, Engine};
use korch_core::{async_trait, mask_credentials};
use korch_mcp::server::{ErrorData, Resource, ResourceContents, ResourceTemplate, Resources};
use serde_json::Value;

use crate::Scout;
use crate::address::{Address, is_page};
use crate::fault::{Result, refuse};
use crate::files::Contents;
use crate::look::Look;
use crate::pages::{self, Heading};
use crate::services::{SERVICES, Service};
use crate::ssh::Config;
use crate::target::one_line;
use crate::text::{Ends, Page, decode};
use crate::tools::without_blanks;

const HOSTS: &str = "hosts://list";
const APP: &str = "ui://scout-app/viewer.html";
const APP_TYPE: &str = "text/html;profile=mcp-app";

pub(crate) struct Fleet(pub(crate) Scout);

#[async_trait]
impl Resources for Fleet {
    async fn list(&self) -> Result<Vec<Resource>, ErrorData> {
        let hosts = (HOSTS.to_owned(), "The hosts, and whether each answers".to_owned());
        let fixed = self.addresses().await?.into_iter().filter(|(uri, _)| !uri.contains('{'));
        let resource = |(uri, about)| Resource::new(&uri, &uri).with_description(about);
        let app = self.app("scout").map(|uri| {
            resource((uri, "The viewer for the tool's results".into())).with_mime_type(APP_TYPE)
        });
        Ok([hosts].into_iter().chain(fixed).map(resource).chain(app).collect())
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
        let address = look.plain_read()?;
        let contents = self.contents_at(&address, look.page()).await.ok()?;
        page(&address, look.page(), contents).await.ok()
    }

    fn app(&self, _: &str) -> Option<String> {
        self.0.settings.enable_ui.then(|| APP.to_owned())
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
        if uri == APP {
            return Ok(ResourceContents::text(pages::app(), uri).with_mime_type(APP_TYPE));
        }
        let (address, lines) = Address::of_uri(uri)?;
        match self.contents_at(&address, lines).await? {
            Contents::Binary(file) => self.blob(uri, file),
            contents if self.0.settings.enable_ui || is_page(uri) => {
                page(&address, lines, contents).await
            }
            Contents::Text(text) => Ok(ResourceContents::text(text.to_string(), uri)),
            Contents::Folder(folder) => {
                let ((host, path), listing) = (address.parts(), folder.listing());
                let name = one_line(&format!("{host}:{path}"));
                Ok(ResourceContents::text(format!("# Directory: {name}\n\n{listing}"), uri))
            }
        }
    }

    async fn contents_at(&self, address: &Address, lines: Option<Page>) -> Result<Contents> {
        match address {
            Address::Path(target) => self.0.read(target, lines, usize::MAX).await,
            Address::Service { host, path } => {
                let text = self.0.service(host, path).await?;
                Ok(Contents::Text(match lines {
                    Some(lines) => text.page(lines)?,
                    None => text,
                }))
            }
        }
    }

    fn blob(&self, uri: &str, file: Ends) -> Result<ResourceContents> {
        let (name, text) = (one_line(uri), decode(&file.start));
        if !file.is_whole() {
            refuse(format!("{name} is binary and over SCOUT_MAX_FILE_SIZE; beam it"))
        } else if self.0.settings.mask_secrets && mask_credentials(&text) != text {
            refuse(format!("{name} is binary and holds a secret, which cannot be masked; beam it"))
        } else {
            let blob = ResourceContents::blob(BASE64_STANDARD.encode(&file.start), uri);
            Ok(blob.with_mime_type("application/octet-stream"))
        }
    }
}

async fn page(
    address: &Address,
    lines: Option<Page>,
    contents: Contents,
) -> Result<ResourceContents> {
    let (host, path) = address.parts();
    let heading = Heading { host: host.into(), path };
    let is_service = matches!(address, Address::Service { .. });
    let draw = move || {
        let service = Service::at(&heading.path).filter(|_| is_service);
        Ok(match (contents, service) {
            (Contents::Binary(_), _) => return refuse("a binary file has no page"),
            (Contents::Folder(folder), _) => pages::explorer(&heading, &folder),
            (Contents::Text(text), None) => pages::file(&heading, text),
            (Contents::Text(text), Some(Service::ProjectFiles(_))) => {
                pages::code(&heading, text, "yaml")
            }
            (
                Contents::Text(text),
                Some(Service::ContainerLogs(_) | Service::ProjectLogs(_) | Service::Syslog),
            ) => pages::log(&heading, text),
            (Contents::Text(text), Some(_)) => pages::code(&heading, text, ""),
        })
    };
    let html = tokio::task::spawn_blocking(draw).await??;
    Ok(ResourceContents::text(html, address.page_uri(lines)).with_mime_type("text/html"))
}
