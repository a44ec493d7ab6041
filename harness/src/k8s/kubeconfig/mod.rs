//! Reads kubeconfigs as kubectl does. No error quotes a kubeconfig's text, which holds credentials.

mod api_server;
mod entries;
mod file;
#[cfg(test)]
mod tests;

use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

pub use self::api_server::ApiServer;
pub(crate) use self::entries::{Cluster, Exec, Text, User};
use self::file::Kubeconfig;
use crate::files::resolve;

/// Where a context is read from.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct Origin {
    /// The kubeconfigs. The first one that has an entry or a current context wins.
    pub(crate) files: Vec<PathBuf>,
    /// The context, if it is not the current one.
    pub(crate) context: Option<String>,
}

/// One context of a kubeconfig, with its cluster and its user. Its paths are absolute.
#[derive(Clone, PartialEq)]
pub(crate) struct Login {
    pub(crate) context: String,
    pub(crate) cluster: Cluster,
    pub(crate) user: User,
    pub(crate) namespace: Text,
    /// The files that the context came from, where a later login will put its credentials.
    pub(crate) origin: Option<Origin>,
}

impl Origin {
    /// The current context of one file.
    pub(crate) fn file(path: &Path) -> Self {
        Self { files: vec![absolute(path)], context: None }
    }

    /// What kubectl would read with these flags: `--kubeconfig`, or else `KUBECONFIG`, or else `~/.kube/config`.
    pub(crate) fn named_by(kubeconfig: Option<&Path>, context: Option<&str>) -> Result<Self, String> {
        let files = match (kubeconfig, variable()) {
            (Some(file), _) => vec![absolute(file)],
            (None, Some(list)) => {
                let files = std::env::split_paths(&list).filter(|file| !file.as_os_str().is_empty());
                let files: Vec<_> = files.map(|file| absolute(&file)).filter(|file| file.exists()).collect();
                if files.is_empty() {
                    return Err(format!("KUBECONFIG is {}, which names no file that exists", list.display()));
                }
                files
            }
            (None, None) => vec![absolute(Path::new("~/.kube/config"))],
        };
        Ok(Self { files, context: context.filter(|name| !name.is_empty()).map(Into::into) })
    }

    /// This origin's files, with another context.
    pub(crate) fn with_context(&self, context: Option<String>) -> Self {
        Self { files: self.files.clone(), context }
    }

    /// Reads the files as they are now.
    pub(crate) fn read(&self) -> Result<Login, String> {
        let mut merged = Kubeconfig::default();
        for file in &self.files {
            merged.append(Kubeconfig::read(file)?);
        }
        let mut login = merged.login(self.context.as_deref())?;
        // Remember only regular files: a pipe cannot be read again, and its path means something else to another
        // process.
        let is_lasting = self.files.iter().all(|file| file.is_file());
        login.origin = is_lasting.then(|| self.with_context(Some(login.context.clone())));
        Ok(login)
    }
}

impl Login {
    /// The current context of a kubeconfig's text.
    pub(crate) fn parse(text: &str) -> Result<Self, String> {
        Kubeconfig::parse(text.as_bytes())?.login(None)
    }

    /// A kubeconfig with this context alone, so that no other cluster's credentials are copied anywhere.
    pub(crate) fn to_kubeconfig(&self) -> String {
        let name = &self.context;
        let context = json!({"cluster": name, "user": name, "namespace": self.namespace});
        let kubeconfig = json!({
            "apiVersion": "v1",
            "kind": "Config",
            "current-context": name,
            "contexts": [{"name": name, "context": without_empty_fields(context)}],
            "clusters": [{"name": name, "cluster": without_empty_fields(json!(self.cluster))}],
            "users": [{"name": name, "user": without_empty_fields(json!(self.user))}],
        });
        format!("{kubeconfig:#}")
    }

    /// Whether this login leads to `server`.
    pub(crate) fn reaches(&self, server: &ApiServer) -> bool {
        ApiServer::of(&self.cluster).is_ok_and(|own| own.is(server))
    }
}

/// The value of `KUBECONFIG`, unless it is empty.
pub(crate) fn variable() -> Option<std::ffi::OsString> {
    std::env::var_os("KUBECONFIG").filter(|list| !list.is_empty())
}

fn absolute(path: &Path) -> PathBuf {
    resolve(path, &std::env::current_dir().unwrap_or_default())
}

fn without_empty_fields(mut entry: Value) -> Value {
    if let Value::Object(fields) = &mut entry {
        fields.retain(|_, value| !value.is_null() && *value != "");
        fields.values_mut().for_each(|value| *value = without_empty_fields(value.take()));
    }
    entry
}
