//! The list of hosts, and whether each answers.

use std::time::Duration;

use futures::{StreamExt, stream};

use crate::Scout;
use crate::fault::{Kind, Result};
use crate::ssh::{Config, address};
use crate::target::Target;

const PROBE_TIMEOUT: Duration = Duration::from_secs(10);
const HOSTS_AT_ONCE: usize = 32;

impl Scout {
    /// How many hosts one call works on at a time.
    pub(crate) fn fan_out(&self) -> usize {
        self.settings.max_pool_size.clamp(1, HOSTS_AT_ONCE)
    }

    pub(crate) async fn hosts(&self) -> Result<String> {
        let config = &Config::load(&self.settings).await?;
        if config.hosts.is_empty() {
            let file = self.settings.ssh_config.display();
            return Ok(format!("No SSH hosts configured in {file}."));
        }
        let hosts = stream::iter(config.hosts.clone());
        let lines = hosts.map(|host| async { (self.status(&host, config).await, host) });
        let mut lines: Vec<_> = lines.buffer_unordered(self.fan_out()).collect().await;
        lines.sort_unstable_by(|(_, a), (_, b)| a.cmp(b));
        Ok(lines.into_iter().fold("Available hosts:".into(), |all, (line, _)| all + "\n" + &line))
    }

    async fn status(&self, host: &str, config: &Config) -> String {
        let limit = self.settings.command_timeout;
        let address = tokio::time::timeout(limit, address(host, config, &self.settings)).await;
        let address = address.ok().and_then(Result::ok).unwrap_or("?".into());
        let probe = async {
            // A connection from before says nothing of now, so the host is asked something.
            let root = Target::new(host, "/")?;
            match self.pool.lease_listed(host, config).await?.stat(&root).await {
                Err(fault) if fault.kind == Kind::Lost => self.pool.lease(host).await.map(drop),
                answer => answer.map(drop),
            }
        };
        let (sign, state, why) = match tokio::time::timeout(PROBE_TIMEOUT, probe).await {
            Ok(Ok(())) => ('✓', "online", String::new()),
            Ok(Err(fault)) if fault.kind == Kind::Failed => ('!', "unusable", format!(": {fault}")),
            Ok(Err(fault)) => ('✗', "offline", format!(": {fault}")),
            Err(_) => ('✗', "offline", format!(": no answer within {PROBE_TIMEOUT:?}")),
        };
        format!("  [{sign}] {host} ({state}) -> {address}{why}")
    }
}
