//! The secrets in a server's settings.

use korch_core::Secret;

use super::{McpServerConfig, Variables};

impl McpServerConfig {
    /// The secrets in its variables, headers, arguments and address, and in the unused entries of
    /// the file that it was loaded from. Its connectors carry them.
    pub fn secrets(&self) -> Vec<Secret> {
        let mut secrets = self.own_secrets();
        secrets.extend(self.nearby_secrets.iter().cloned());
        secrets.sort();
        secrets.dedup();
        secrets
    }

    /// Its [`secrets`](Self::secrets) as far as these variables are set, also if it is disabled or
    /// could not be expanded.
    pub fn secrets_with(&self, variables: &Variables) -> Vec<Secret> {
        let mut expanded = self.clone();
        _ = expanded.expand_values(variables);
        expanded.secrets()
    }

    pub(super) fn own_secrets(&self) -> Vec<Secret> {
        let words = self.args.iter().map(String::as_str);
        let flags = words.clone().zip(words.clone().skip(1)).filter(|(flag, value)| {
            flag.starts_with('-') && !flag.contains('=') && !value.starts_with('-')
        });
        let query = self.url.iter().filter_map(|url| Some(url.split_once('?')?.1.split('&')));
        // Headers also travel as arguments, as in `--header "Authorization: Bearer …"`.
        let pairs = words.chain(query.flatten()).filter_map(|pair| pair.split_once(['=', ':']));
        let pairs = pairs.filter(|(name, _)| !name.contains(['/', ' ']));
        let unnamed = self.args.iter().chain(&self.command).chain(&self.url).map(|it| ("", &**it));
        let settings = self.env.iter().chain(&self.headers).map(|(name, it)| (&**name, &**it));
        let named = flags.chain(pairs).chain(unnamed).chain(settings);
        let oauth = self.oauth.iter().flat_map(|oauth| [&oauth.client_secret, &oauth.private_key]);
        let proofs = oauth.flatten().filter(|proof| !proof.starts_with("${"));
        (named.flat_map(|(name, value)| Secret::in_setting(name, value)))
            .chain(proofs.map(|proof| Secret::from(&**proof)))
            .chain(self.expanded_secrets.iter().chain(&self.looked_up).cloned())
            .collect()
    }
}
