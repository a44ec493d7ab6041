//! Errors from the API server.

use std::error::Error;

/// A call to the API server that failed.
#[derive(Clone, Debug, thiserror::Error)]
#[error("could not {action}: {message}")]
pub struct ApiError {
    /// What was tried.
    pub action: String,
    /// The HTTP status, if the server answered.
    pub code: Option<u16>,
    /// The server's message, or else the cause of the error.
    pub message: String,
    origin: Origin,
}

/// Where an error comes from.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Origin {
    /// bootproof could not send the request, or could not use the answer.
    Client,
    /// No connection could be made, so the request was never sent.
    Connect,
    /// The connection stalled or was cut.
    Connection,
    /// Something in front of the API server answered, such as a gateway or a sign-in page.
    Gateway,
    /// The API server answered.
    ApiServer,
}

impl ApiError {
    pub(super) fn other(action: &str, cause: &dyn Error) -> Self {
        Self { action: action.to_owned(), code: None, message: error_chain(cause), origin: Origin::Client }
    }

    pub(super) fn cut(action: &str, message: String) -> Self {
        Self { action: action.to_owned(), code: None, message, origin: Origin::Connection }
    }

    pub(super) fn refused(action: &str, code: u16, message: String) -> Self {
        Self { action: action.to_owned(), code: Some(code), message, origin: Origin::ApiServer }
    }

    pub(super) fn from_gateway(action: &str, code: u16, message: String) -> Self {
        Self { origin: Origin::Gateway, ..Self::refused(action, code, message) }
    }

    pub(super) fn from_kube(action: &str, cause: kube::Error) -> Self {
        match cause {
            kube::Error::Api(status) => Self::refused(action, status.code, status.message),
            kube::Error::HyperError(_) | kube::Error::Service(_) => {
                let origin = if is_connect(&cause) { Origin::Connect } else { Origin::Connection };
                Self { origin, ..Self::other(action, &cause) }
            }
            _ => Self::other(action, &cause),
        }
    }

    /// Turns the bare 404 for a kind that is not served into its cause and remedy.
    pub(super) fn explain_missing(mut self, kind: &str) -> Self {
        if self.is_not_found() {
            self.message = format!("the cluster does not serve {kind}: its CRD is missing, so install its operator");
        }
        self
    }

    /// Whether the API server has said that the object or its kind does not exist. A gateway's 404 page does not count.
    pub fn is_not_found(&self) -> bool {
        self.code == Some(404) && self.origin == Origin::ApiServer
    }

    /// Whether the object exists already, or changed since it was read.
    pub fn is_conflict(&self) -> bool {
        self.code == Some(409) && self.origin == Origin::ApiServer
    }

    /// Whether a webhook could not be reached, as happens just after an install. A denial is something else.
    pub fn is_webhook_unreachable(&self) -> bool {
        self.message.contains("failed calling webhook")
    }

    /// Whether a write was refused for a field that the kind does not have. Server-side apply words this differently.
    pub(crate) fn is_unknown_field(&self) -> bool {
        ["unknown field", "field not declared in schema"].iter().any(|words| self.message.contains(words))
    }

    /// Whether the call failed in transit or inside the API server. Such a fault may clear, and is no operator's doing.
    pub(crate) fn is_network_fault(&self) -> bool {
        match (self.origin, self.code) {
            (Origin::Connect | Origin::Connection | Origin::Gateway, _) | (_, Some(401 | 408 | 429 | 502..=504)) => {
                true
            }
            // The API server also answers 500 when a webhook fails, and when an apply does not fit the schema.
            (_, Some(500)) => !["webhook", "failed to create typed"].iter().any(|words| self.message.contains(words)),
            _ => false,
        }
    }

    /// Whether the API server never judged the request, because of a network fault, a failed login or missing RBAC
    /// permissions.
    pub(super) fn is_of_environment(&self) -> bool {
        let lacks_rule = self.code == Some(403) && self.message.contains("is forbidden: User ");
        self.is_network_fault() || self.origin == Origin::Client || lacks_rule
    }

    /// Whether the request may have taken effect although it failed.
    pub(crate) fn may_have_taken_effect(&self) -> bool {
        let was_turned_away = match (self.origin, self.code) {
            (Origin::Connect, _) => true,
            // A gateway answers 503 also when it loses its connection to the API server in the middle of a call.
            (Origin::ApiServer, Some(503)) => true,
            (_, code) => matches!(code, Some(401 | 407 | 408 | 429)),
        };
        self.is_network_fault() && !was_turned_away
    }

    /// Whether the error is typical of an API server restart or overload, which last longer than other faults.
    pub(super) fn is_outage(&self) -> bool {
        matches!(self.origin, Origin::Connect | Origin::Connection) || matches!(self.code, Some(429 | 502..=504))
    }

    pub(super) fn is_unconfirmed_not_found(&self) -> bool {
        self.code == Some(404) && self.origin == Origin::Gateway
    }
}

fn is_connect(error: &(dyn Error + 'static)) -> bool {
    std::iter::successors(Some(error), |&error| error.source())
        .filter_map(|error| error.downcast_ref())
        .any(hyper_util::client::legacy::Error::is_connect)
}

/// An error and its causes on one line, without repeats.
pub fn error_chain(error: &dyn Error) -> String {
    let mut text = error.to_string();
    for cause in std::iter::successors(error.source(), |&cause| cause.source()) {
        let cause = cause.to_string();
        if !text.contains(&cause) {
            text = format!("{text}: {cause}");
        }
    }
    text
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use crate::client::Kube;

    async fn error_of_a_post_to(server: std::net::SocketAddr) -> super::ApiError {
        let kubeconfig = json!({
            "current-context": "one",
            "contexts": [{"name": "one", "context": {"cluster": "one"}}],
            "clusters": [{"name": "one", "cluster": {"server": format!("http://{server}")}}],
        });
        let kube = Kube::from_kubeconfig(&kubeconfig.to_string()).await.unwrap();
        kube.call_once(http::Method::POST, "/api/v1/namespaces", None).await.unwrap_err()
    }

    #[tokio::test]
    async fn a_request_may_have_taken_effect_only_once_its_connection_was_made() {
        // A socket that is bound and does not listen refuses connections, and keeps its port.
        let socket = tokio::net::TcpSocket::new_v4().unwrap();
        socket.bind(([127, 0, 0, 1], 0).into()).unwrap();
        let server = socket.local_addr().unwrap();
        let refused = error_of_a_post_to(server).await;
        assert!(refused.is_outage() && !refused.may_have_taken_effect(), "{refused}");

        let listener = socket.listen(1).unwrap();
        let hang_up = async { listener.accept().await.unwrap().0.readable().await.unwrap() };
        let (cut, ()) = tokio::join!(error_of_a_post_to(server), hang_up);
        assert!(cut.is_outage() && cut.may_have_taken_effect(), "{cut}");
    }
}
