//! Turns a kubeconfig's user into credentials, in kubectl's order of precedence.

use std::path::Path;

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use http::HeaderValue;
use jiff::{SignedDuration, Timestamp};
use percent_encoding::percent_decode_str;
use url::Url;

use super::plugin;
use crate::files::read_text;
use crate::kubeconfig::{Login, User};

/// How long a token from a file is used. A kubelet replaces a service account's token well before it expires.
const REREAD_AFTER: SignedDuration = SignedDuration::from_mins(1);
const TOKEN_LIMIT: u64 = 1 << 20;

#[derive(Default)]
pub(super) struct Credentials {
    pub(super) authorization: Option<HeaderValue>,
    /// The PEM of a client certificate and of its key.
    pub(super) certificate: Option<[Vec<u8>; 2]>,
    pub(super) expires: Option<Timestamp>,
    /// The values to mask in output.
    pub(super) secrets: Vec<String>,
}

impl Credentials {
    pub(super) async fn of(login: &Login) -> Result<Self, String> {
        let (user, mut credentials) = (&login.user, Self::default());
        // A server with no scheme is plain HTTP. Its user may not know that, so it gets no credentials.
        if !login.cluster.server.contains("://") {
            return Ok(credentials);
        }
        credentials.secrets.extend([&user.token, &user.password].map(|secret| secret.0.clone()));
        credentials.certificate = user.certificate()?;
        if let Some(token) = token_of(user)? {
            credentials.set_token(&token)?;
            credentials.expires = user.token_file.given().map(|_| Timestamp::now() + REREAD_AFTER);
        } else if let Some(name) = user.username.given() {
            credentials.set_password(name, &user.password)?;
        } else if let Some(exec) = user.exec.as_ref().filter(|_| credentials.certificate.is_none()) {
            let status = plugin::run(exec, &login.cluster).await?;
            status.token.given().into_iter().try_for_each(|token| credentials.set_token(token))?;
            let pems = status.client_certificate_data.given().zip(status.client_key_data.given());
            credentials.certificate = pems.map(|(chain, key)| [chain.into(), key.into()]);
            credentials.expires = status.expiration_timestamp;
        }
        if let Some((name, password)) = user_and_password(&login.cluster.url()?)
            && credentials.authorization.is_none()
        {
            credentials.set_password(&name, &password)?;
        }
        credentials.secrets.extend(credentials.certificate.iter().map(|[_, key]| STANDARD.encode(key)));
        Ok(credentials)
    }

    fn set_token(&mut self, token: &str) -> Result<(), String> {
        self.secrets.push(token.to_owned());
        self.authorization = Some(header(format!("Bearer {token}"))?);
        Ok(())
    }

    fn set_password(&mut self, name: &str, password: &str) -> Result<(), String> {
        self.secrets.push(password.to_owned());
        self.authorization = Some(basic(name, password)?);
        Ok(())
    }
}

/// The value of a header for HTTP's basic authentication.
pub(super) fn basic(name: &str, password: &str) -> Result<HeaderValue, String> {
    header(format!("Basic {}", STANDARD.encode(format!("{name}:{password}"))))
}

fn header(text: String) -> Result<HeaderValue, String> {
    let mut value = HeaderValue::try_from(text.trim_end())
        .map_err(|_| "the token has a line break or a control character in it: copy it again")?;
    value.set_sensitive(true);
    Ok(value)
}

fn token_of(user: &User) -> Result<Option<String>, String> {
    let from_file = user.token_file.given().map(|path| read_text(Path::new(path), TOKEN_LIMIT));
    match (from_file, user.token.given(), &user.auth_provider) {
        (Some(Ok(token)), ..) if !token.trim().is_empty() => Ok(Some(token.trim().to_owned())),
        (_, Some(token), _) => Ok(Some(token.to_owned())),
        (Some(Ok(_)), ..) => Err(format!("the `tokenFile` {} is empty: log in again", &*user.token_file)),
        (Some(Err(cause)), ..) => Err(cause),
        (None, None, Some(provider)) => {
            let token = provider.config.as_ref().and_then(|config| config.get("id-token")?.given());
            match (token, &*provider.name) {
                (Some(token), _) => Ok(Some(token.to_owned())),
                (None, "oidc") => Err("its `auth-provider` has no `id-token`: run kubectl once to get one".into()),
                (None, name) => Err(format!("kubectl no longer has the `auth-provider` {name}: use an `exec` plugin")),
            }
        }
        (None, None, None) => Ok(None),
    }
}

pub(super) fn user_and_password(url: &Url) -> Option<(String, String)> {
    let decoded = |part: &str| percent_decode_str(part).decode_utf8_lossy().into_owned();
    let is_given = !url.username().is_empty() || url.password().is_some();
    is_given.then(|| (decoded(url.username()), decoded(url.password().unwrap_or_default())))
}
