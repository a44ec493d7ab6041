//! Reads the SSH key that config names.

use super::Config;
use crate::files::read_text;

/// The public key that lets a person into a discovery host: the configured one, or else one of the user's own.
pub(crate) fn ssh_key(config: &Config) -> Result<Option<String>, String> {
    let own = || {
        ["id_ed25519.pub", "id_rsa.pub"]
            .iter()
            .filter_map(|name| Some(std::env::home_dir()?.join(".ssh").join(name)))
            .find(|path| path.is_file())
    };
    let Some(path) = config.ssh_key.clone().or_else(own) else { return Ok(None) };
    match read_text(&path, 1 << 20)?.trim() {
        key if ["ssh-", "ecdsa-", "sk-"].iter().any(|kind| key.starts_with(kind)) => Ok(Some(key.to_owned())),
        _ => Err(format!("{} is not an SSH public key: set `sshKey` to a .pub file", path.display())),
    }
}
