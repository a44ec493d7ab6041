//! Why a request to a registry failed, and what the user can do about it.
//!
//! A message holds no URL and no text from the registry, since a redirect's URL or an answer may carry a credential.

use std::error::Error;
use std::{fmt, io};

use oci_client::errors::{DigestError, OciDistributionError, OciErrorCode};

#[derive(Debug)]
pub(super) enum Failure {
    /// The registry wants a login, or refused the login that was sent. This holds the origin of that login, if any.
    Refused(Option<String>),
    NotFound,
    Unreachable(String),
    Untrusted(String),
    Silent,
    Cut(String),
    Throttled,
    Status(u16),
    WrongDigest {
        expected: String,
        actual: String,
    },
    WrongSize {
        digest: String,
        expected: u64,
    },
    Malformed(String),
    Disk(io::Error),
}

impl Failure {
    /// Whether the same request may succeed a moment later.
    pub(super) fn is_transient(&self) -> bool {
        matches!(self, Self::Cut(_) | Self::Throttled | Self::Status(408 | 500..))
    }

    /// Explains an error in the middle of a blob.
    pub(super) fn of_stream(error: io::Error) -> Self {
        match error.downcast::<DigestError>() {
            Ok(error) => OciDistributionError::from(error).into(),
            Err(error) => Self::Cut(root_cause(&error)),
        }
    }

    fn of_request(error: reqwest::Error) -> Self {
        let error = error.without_url();
        let is_about_certificate = |cause: &(dyn Error + 'static)| {
            matches!(cause.downcast_ref::<rustls::Error>(), Some(rustls::Error::InvalidCertificate(_)))
        };
        match root_cause(&error) {
            cause if causes(&error).any(is_about_certificate) => Self::Untrusted(cause),
            _ if error.is_timeout() => Self::Silent,
            cause if error.is_connect() => Self::Unreachable(cause),
            cause if error.is_builder() || error.is_redirect() => Self::Malformed(cause),
            cause => Self::Cut(cause),
        }
    }
}

impl From<OciDistributionError> for Failure {
    fn from(error: OciDistributionError) -> Self {
        use OciDistributionError as Oci;
        use OciErrorCode as Code;
        match error {
            Oci::RequestError(error) => Self::of_request(error),
            Oci::AuthenticationFailure(_) | Oci::UnauthorizedError { .. } => Self::Refused(None),
            Oci::ServerError { code: 403, .. } => Self::Refused(None),
            Oci::ServerError { code: 404, .. } => Self::NotFound,
            Oci::ServerError { code: 429, .. } => Self::Throttled,
            Oci::ServerError { code, .. } => Self::Status(code),
            Oci::RegistryError { envelope, .. } => match envelope.errors.first().map(|error| &error.code) {
                Some(Code::Unauthorized | Code::Denied) => Self::Refused(None),
                Some(Code::Toomanyrequests) => Self::Throttled,
                Some(Code::NameUnknown | Code::ManifestUnknown | Code::BlobUnknown | Code::NotFound) => Self::NotFound,
                Some(code) => Self::Malformed(format!("it gave the error code {}", serde_json::json!(code))),
                None => Self::Malformed("it gave an error without a code".into()),
            },
            Oci::DigestError(DigestError::VerificationError { expected, actual }) => {
                Self::WrongDigest { expected, actual }
            }
            other => Self::Malformed(other.to_string()),
        }
    }
}

impl fmt::Display for Failure {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        const DAMAGED: &str = "the registry or a proxy holds a damaged copy, so push the image again or use a mirror";
        match self {
            Self::Refused(Some(login)) => write!(
                out,
                "the registry refused {login}: renew it, and check that the repository exists and that the \
                 login may pull from it"
            ),
            Self::Refused(None) => write!(
                out,
                "the registry refused a pull without a login: check the repository's name, and set `pullSecret` to a \
                 file with a login for it (credential helpers are not run)"
            ),
            Self::NotFound => write!(
                out,
                "the registry does not have it: check the repository and the tag or digest, and that the push finished"
            ),
            Self::Unreachable(cause) => write!(
                out,
                "cannot reach the registry ({cause}): check its name, HTTPS_PROXY and NO_PROXY, or name a mirror in \
                 `install.mirrors`; only a registry on loopback may speak plain HTTP"
            ),
            Self::Untrusted(cause) => write!(
                out,
                "the registry's certificate is not trusted ({cause}): set SSL_CERT_FILE to a PEM file with its CA"
            ),
            Self::Silent => write!(
                out,
                "the registry did not answer in time: check the network and HTTPS_PROXY, or name a mirror in \
                 `install.mirrors`"
            ),
            Self::Cut(cause) => {
                write!(
                    out,
                    "the download was cut on every try ({cause}): check the network and any proxy, and run again"
                )
            }
            Self::Throttled => write!(
                out,
                "the registry limits the rate of pulls: wait, log in with `pullSecret`, or name a mirror in \
                 `install.mirrors`"
            ),
            Self::Status(code) => {
                write!(out, "the registry answered with HTTP status {code}: check it and any proxy, and run again")
            }
            Self::WrongDigest { expected, actual } => {
                write!(out, "what arrived has the digest {actual} instead of {expected}: {DAMAGED}")
            }
            Self::WrongSize { digest, expected } => {
                write!(out, "what arrived for the digest {digest} is longer than its {expected} bytes: {DAMAGED}")
            }
            Self::Malformed(cause) => write!(
                out,
                "the answer is not what an OCI registry gives ({cause}): check the registry's name and any proxy"
            ),
            Self::Disk(cause) => {
                write!(out, "cannot write to the cache ({cause}): free some space, or set BOOTPROOF_CACHE")
            }
        }
    }
}

impl Error for Failure {}

/// An error and its causes, including the error that an `io::Error` wraps, which `io::Error::source` skips.
fn causes<'a>(error: &'a (dyn Error + 'static)) -> impl Iterator<Item = &'a (dyn Error + 'static)> {
    std::iter::successors(Some(error), |&error| match error.downcast_ref::<io::Error>() {
        Some(wrapper) => wrapper.get_ref().map(|inner| inner as &(dyn Error + 'static)),
        None => error.source(),
    })
}

fn root_cause(error: &(dyn Error + 'static)) -> String {
    causes(error).last().unwrap_or(error).to_string()
}
