//! The states that assisted-service gives a host.

macro_rules! states {
    ($($name:ident = $text:literal,)*) => {
        /// An Agent's `status.debugInfo.state`.
        #[derive(Clone, Debug, PartialEq, Eq)]
        #[non_exhaustive]
        pub enum AgentState {
            $($name,)*
            /// A state that this release has no name for. It is empty until the Agent has a status.
            Other(String),
        }

        impl AgentState {
            /// The state as the API spells it.
            pub const fn as_str(&self) -> &str {
                match self {
                    $(Self::$name => $text,)*
                    Self::Other(text) => text.as_str(),
                }
            }
        }

        impl From<&str> for AgentState {
            fn from(text: &str) -> Self {
                match text {
                    $($text => Self::$name,)*
                    _ => Self::Other(text.to_owned()),
                }
            }
        }
    };
}

states! {
    DiscoveringUnbound = "discovering-unbound",
    InsufficientUnbound = "insufficient-unbound",
    KnownUnbound = "known-unbound",
    DisconnectedUnbound = "disconnected-unbound",
    DisabledUnbound = "disabled-unbound",
    Binding = "binding",
    Discovering = "discovering",
    Insufficient = "insufficient",
    PendingForInput = "pending-for-input",
    Known = "known",
    Disconnected = "disconnected",
    PreparingFailed = "preparing-failed",
    Installing = "installing",
    InstallingInProgress = "installing-in-progress",
    InstallingPendingUserAction = "installing-pending-user-action",
    AddedToExistingCluster = "added-to-existing-cluster",
    Error = "error",
    Cancelled = "cancelled",
    ResettingPendingUserAction = "resetting-pending-user-action",
    Unbinding = "unbinding",
    UnbindingPendingUserAction = "unbinding-pending-user-action",
    Reclaiming = "reclaiming",
    ReclaimingRebooting = "reclaiming-rebooting",
}

impl AgentState {
    /// Whether the host belongs to no cluster.
    pub fn is_unbound(&self) -> bool {
        matches!(
            self,
            Self::DiscoveringUnbound
                | Self::InsufficientUnbound
                | Self::KnownUnbound
                | Self::DisconnectedUnbound
                | Self::DisabledUnbound
        )
    }

    /// Whether the host fails a validation.
    pub fn is_insufficient(&self) -> bool {
        matches!(self, Self::Insufficient | Self::InsufficientUnbound)
    }

    /// Whether the host's install has begun and has not ended.
    pub fn is_installing(&self) -> bool {
        matches!(self, Self::Installing | Self::InstallingInProgress | Self::InstallingPendingUserAction)
    }

    /// Whether the host is leaving its cluster, and must be booted into discovery by a BMC or a person.
    pub fn is_unbinding(&self) -> bool {
        matches!(self, Self::Unbinding | Self::UnbindingPendingUserAction)
    }

    /// Whether the host is leaving its cluster, and boots itself into discovery.
    pub fn is_reclaiming(&self) -> bool {
        matches!(self, Self::Reclaiming | Self::ReclaimingRebooting)
    }

    /// Whether the host has failed, fails a validation, or waits for someone to act.
    pub fn needs_attention(&self) -> bool {
        self.is_insufficient()
            || matches!(
                self,
                Self::Error
                    | Self::PreparingFailed
                    | Self::InstallingPendingUserAction
                    | Self::ResettingPendingUserAction
                    | Self::UnbindingPendingUserAction
            )
    }
}

impl std::fmt::Display for AgentState {
    fn fmt(&self, out: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        out.write_str(self.as_str())
    }
}

impl serde::Serialize for AgentState {
    fn serialize<S: serde::Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.serialize_str(self.as_str())
    }
}

#[cfg(test)]
mod tests {
    use super::AgentState;

    #[test]
    fn a_state_keeps_its_spelling_whether_or_not_it_is_known() {
        for (text, state) in
            [("known-unbound", AgentState::KnownUnbound), ("joining", AgentState::Other("joining".into()))]
        {
            assert_eq!(AgentState::from(text), state);
            assert_eq!(serde_json::json!(state), text);
        }
    }
}
