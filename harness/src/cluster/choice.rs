//! Decides which cluster a command acts on.
//!
//! Flags, variables and config can name a cluster, and so can a state folder and the run that `--rerun-failed` repeats.
//! None of these beats another: if two name different clusters, the command is refused before it touches either.

use super::{State, StateFolder};
use crate::config::{ClusterKind, Config, ConfigError, ExistingCluster};
use crate::kubeconfig::{self, ApiServer, Login, Origin};

/// The one cluster that all sources agree on.
pub(crate) struct Choice {
    pub(crate) kind: ClusterKind,
    /// The cluster's API server, unless the cluster has yet to boot or its kubeconfig cannot be read.
    pub(crate) server: Option<ApiServer>,
    /// The logins to that server, in the order in which to try them.
    pub(crate) logins: Vec<Login>,
}

impl Choice {
    /// Chooses the cluster. `recorded` is the state folder with its state, if the folder names a cluster.
    pub(crate) fn of(config: &Config, recorded: Option<(&StateFolder, &State)>) -> Result<Self, ConfigError> {
        let choice = match recorded {
            Some((folder, state)) => Self::recorded(config, folder, state),
            None => Self::named(config),
        };
        choice.and_then(|choice| choice.check_rerun(config).map(|()| choice)).map_err(ConfigError)
    }

    fn named(config: &Config) -> Result<Self, String> {
        if config.cluster.is_none() && is_named(&config.existing) {
            return Err("a kubeconfig or a context is given, which names a cluster that exists: add `--cluster \
                        existing`, or `--cluster local` to boot a lab instead"
                .into());
        }
        let kind = config.cluster.unwrap_or_default();
        // The provider's own check reports a kubeconfig that cannot be read.
        let login = (kind == ClusterKind::Existing).then(|| read(&config.existing).ok()).flatten();
        let server = login.as_ref().and_then(|login| ApiServer::of(&login.cluster).ok());
        Ok(Self { kind, server, logins: Vec::from_iter(login) })
    }

    fn recorded(config: &Config, folder: &StateFolder, state: &State) -> Result<Self, String> {
        let (kind, shown) = (state.cluster, folder.path().display());
        if let Some(asked) = config.cluster.filter(|asked| *asked != kind) {
            return Err(format!(
                "{shown} names a cluster of kind {kind}, not {asked}: drop `--cluster`, or use another folder"
            ));
        }
        let name = match kind {
            ClusterKind::Kind => config.kind.name.as_deref(),
            ClusterKind::Openshift => config.openshift.name.as_deref(),
            ClusterKind::Local | ClusterKind::Existing => None,
        };
        if let Some((asked, name)) = name.zip(state.plan["name"].as_str()).filter(|(asked, name)| asked != name) {
            return Err(format!(
                "{shown} names the cluster {name}, not {asked}: drop `{kind}.name`, or use another folder"
            ));
        }

        let copy = Origin::file(&folder.clone().holding(state).kubeconfig());
        // A state from release 0.1 has the server only in its kubeconfig.
        let server = state.api_server.clone().or_else(|| ApiServer::of(&copy.read().ok()?.cluster).ok());
        let Some(server) = server else { return Ok(Self { kind, server: None, logins: Vec::new() }) };
        let logins = match asked_login(config, state)? {
            Some(login) => {
                let asked = ApiServer::of(&login.cluster).map_err(unreadable)?;
                if !asked.is(&server) {
                    return Err(format!(
                        "the state folder {shown} names the cluster at {server}, but the kubeconfig's context {} is \
                         for {}: give that folder's cluster with `--kubeconfig` and `--context`, or another folder \
                         with `--state`",
                        login.context,
                        asked.unlike(&server)
                    ));
                }
                vec![login]
            }
            None => Vec::new(),
        };
        let is_exact = !logins.is_empty() && is_named(&config.existing);
        let logins = if is_exact { logins } else { known_logins(state, &copy, &server) };
        Ok(Self { kind, server: Some(server), logins })
    }

    /// Refuses a rerun on another cluster. If the earlier run booted its cluster, any cluster of that kind will do.
    fn check_rerun(&self, config: &Config) -> Result<(), String> {
        let Some(earlier) = &config.earlier_cluster else { return Ok(()) };
        let (then, now) = match (&earlier.server, &self.server) {
            _ if earlier.kind != self.kind.to_string() => {
                (format!("a cluster of kind {}", earlier.kind), format!("one of kind {}", self.kind))
            }
            (Some(then), Some(now)) if !then.is(now) => (format!("the cluster at {then}"), now.unlike(then)),
            (Some(then), None) if self.kind != ClusterKind::Existing => {
                (format!("the cluster at {then}"), "a new one".into())
            }
            _ => return Ok(()),
        };
        Err(format!(
            "the run that `--rerun-failed` names was on {then}, and this one would be on {now}: give that run's \
             `--cluster`, `--config`, `--kubeconfig` or `--state`; or, to change cluster, replace `--rerun-failed` \
             with `--scenario {}`",
            config.scenarios.join(",")
        ))
    }
}

fn is_named(existing: &ExistingCluster) -> bool {
    existing.kubeconfig.is_some() || existing.context.is_some()
}

fn read(existing: &ExistingCluster) -> Result<Login, String> {
    existing.origin()?.read()
}

fn unreadable(cause: String) -> String {
    format!("the kubeconfig cannot be compared with the state folder: {cause}")
}

/// The login that the user asks for beside a state folder, if any.
///
/// `KUBECONFIG` is often set for other programs, so it counts only together with `--cluster existing`.
fn asked_login(config: &Config, state: &State) -> Result<Option<Login>, String> {
    let (existing, has_variable) = (&config.existing, kubeconfig::variable().is_some());
    let login = match (config.cluster, &state.origin) {
        (Some(kind), _) if kind != ClusterKind::Existing => return Ok(None),
        (Some(_), _) if has_variable && !is_named(existing) => return Ok(read(existing).ok()),
        _ if !is_named(existing) => return Ok(None),
        (_, Some(origin)) if existing.kubeconfig.is_none() && !has_variable && !origin.files.is_empty() => {
            origin.with_context(existing.context.clone()).read()
        }
        _ => read(existing),
    };
    login.map(Some).map_err(unreadable)
}

/// Every login to `server` that is at hand. The folder's copy comes last, since its token is the oldest.
fn known_logins(state: &State, copy: &Origin, server: &ApiServer) -> Vec<Login> {
    let mut origins = Vec::new();
    if state.cluster == ClusterKind::Existing {
        // `oc login` as another user adds a context, and makes that the current one.
        origins.extend(state.origin.iter().flat_map(|origin| [origin.clone(), origin.with_context(None)]));
        origins.extend(Origin::named_by(None, None));
    }
    origins.extend([copy.with_context(state.origin.as_ref().and_then(|origin| origin.context.clone())), copy.clone()]);
    let mut logins = Vec::<Login>::new();
    for login in origins.iter().filter_map(|origin| origin.read().ok()).filter(|login| login.reaches(server)) {
        if logins.iter().all(|known| known.user != login.user || known.cluster != login.cluster) {
            logins.push(login);
        }
    }
    logins
}
