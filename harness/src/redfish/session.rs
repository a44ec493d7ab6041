//! Logging in and out.

use std::sync::atomic::{AtomicBool, Ordering};

use futures::FutureExt;
use futures::future::BoxFuture;
use serde_json::{Value, json};

use super::answer::Answer;
use super::resources::{link, text};
use super::wire::{Proof, Request, Wire};
use super::{Credentials, Error, ROOT};

/// How the client proves who it is.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Auth {
    /// A session if the BMC offers sessions, and otherwise Basic. Only a [tolerant](super::Client::tolerant) client
    /// retries a refused login with Basic.
    Auto,
    /// A session token, renewed once after a 401.
    Session,
    /// HTTP Basic on every request.
    Basic,
}

#[derive(Clone)]
struct Login {
    proof: Proof,
    /// The URL of the session, which is deleted to log out.
    session: Option<String>,
    /// Why no session was opened, if the BMC offers sessions.
    refusal: Option<Error>,
}

enum State {
    Out,
    /// A login in progress. Its future is kept here, so that cancelling a caller does not lose an opened session.
    Opening(BoxFuture<'static, Result<Login, Error>>),
    In(Login),
    /// The password was refused. It is not sent again, since BMCs lock an account after a few wrong passwords.
    Rejected(Error),
}

impl State {
    async fn finish_opening(&mut self) -> Result<(), Error> {
        if let Self::Opening(opening) = self {
            let opened = opening.await;
            *self = Self::Out;
            *self = Self::In(opened?);
        }
        Ok(())
    }
}

/// An account, and its login at one BMC.
pub(super) struct Session {
    credentials: Credentials,
    auth: Auth,
    state: tokio::sync::Mutex<State>,
    was_let_in: AtomicBool,
}

impl Session {
    pub(super) fn new(credentials: Credentials, auth: Auth) -> Self {
        Self { credentials, auth, state: State::Out.into(), was_let_in: false.into() }
    }

    /// Sends a request with a login. Returns the answer, whatever its status.
    pub(super) async fn send(&self, wire: &Wire, request: &Request) -> Result<Answer, Error> {
        let (login, is_new) = self.login(wire).await?;
        let answer = wire.send(request, &login.proof).await?;
        match (&login.proof, answer.status) {
            // A BMC forgets its sessions when it restarts. Some BMCs answer 403 to an expired session.
            (Proof::Token(token), status @ (401 | 403)) if wire.is_tolerant || (status == 401 && !is_new) => {
                self.give_up(wire, token).await;
                wire.send(request, &self.login(wire).await?.0.proof).await
            }
            (Proof::Basic(_), 401) if wire.is_tolerant && !self.was_let_in.load(Ordering::Relaxed) => {
                let own =
                    Error::Refused { call: answer.call, status: 401, message: answer.refusal.unwrap_or_default() };
                let error = login.refusal.unwrap_or(own);
                *self.state.lock().await = State::Rejected(error.clone());
                Err(error)
            }
            _ => {
                // Anybody may read the root, so a read of it does not show that the login works.
                let needs_login = request.link.trim_end_matches('/') != ROOT;
                self.was_let_in.fetch_or(needs_login && answer.refusal.is_none(), Ordering::Relaxed);
                Ok(answer)
            }
        }
    }

    /// Ends the session. A session that could not be ended is kept, for another try.
    pub(super) async fn log_out(&self, wire: &Wire) -> Result<(), Error> {
        let mut state = self.state.lock().await;
        state.finish_opening().await?;
        let State::In(login) = &*state else { return Ok(()) };
        let ended = close(wire, login).await;
        if ended.as_ref().err().is_none_or(|error| matches!(error.status(), Some(401 | 404))) {
            *state = State::Out;
        }
        ended
    }

    pub(super) async fn outlives_logout(&self, wire: &Wire, path: &str) -> Result<bool, Error> {
        let proof @ Proof::Token(_) = self.login(wire).await?.0.proof else { return Ok(false) };
        self.log_out(wire).await?;
        Ok(wire.send(&Request::get(path), &proof).await.and_then(Answer::accepted).is_ok())
    }

    /// Forgets the session with that token, unless another caller has replaced it.
    async fn give_up(&self, wire: &Wire, token: &str) {
        let mut state = self.state.lock().await;
        if let State::In(login) = &*state
            && matches!(&login.proof, Proof::Token(current) if current == token)
        {
            if wire.is_tolerant {
                // Close the old session anyway, in case the token was refused for a reason other than expiry.
                drop(close(wire, login).await);
            }
            *state = State::Out;
        }
    }

    /// The login to use, and whether it was made just now.
    async fn login(&self, wire: &Wire) -> Result<(Login, bool), Error> {
        let (mut state, mut is_new) = (self.state.lock().await, false);
        loop {
            match &*state {
                State::Out => *state = State::Opening(open(wire.clone(), self.credentials.clone(), self.auth).boxed()),
                State::Opening(_) => {
                    is_new = true;
                    state.finish_opening().await?;
                }
                State::In(login) => return Ok((login.clone(), is_new)),
                State::Rejected(error) => return Err(error.clone()),
            }
        }
    }
}

async fn close(wire: &Wire, login: &Login) -> Result<(), Error> {
    let Some(session) = &login.session else { return Ok(()) };
    wire.send(&Request::delete(session), &login.proof).await?.accepted().map(drop)
}

async fn open(wire: Wire, account: Credentials, auth: Auth) -> Result<Login, Error> {
    let basic = |session, refusal| Ok(Login { proof: Proof::Basic(account.clone()), session, refusal });
    if auth == Auth::Basic {
        return basic(None, None);
    }
    let (sessions, answer) = match create(&wire, &account).await {
        Ok(created) => created,
        Err(error) if auth == Auth::Session => return Err(error),
        Err(Error::Missing { .. } | Error::Refused { status: 404 | 405 | 501, .. }) => return basic(None, None),
        Err(error @ Error::Refused { status: 400.., .. }) if wire.is_tolerant => return basic(None, Some(error)),
        Err(error) => return Err(error),
    };
    let by_id = || answer.json["Id"].as_str().map(|id| format!("{}/{id}", sessions.trim_end_matches('/')));
    let session =
        answer.header("location").map(str::to_owned).or_else(|| text(&answer.json["@odata.id"])).or_else(by_id);
    match answer.header("x-auth-token") {
        Some(token) => Ok(Login { proof: Proof::Token(token.to_owned()), session, refusal: None }),
        None if auth == Auth::Auto => basic(session, None),
        None => Err(Error::missing(&sessions, "an X-Auth-Token in its answer")),
    }
}

/// Returns the collection of sessions, and its answer to the login.
async fn create(wire: &Wire, account: &Credentials) -> Result<(String, Answer), Error> {
    let root = read_root(|request| async move { wire.send(&request, &Proof::None).await }).await;
    let usual = || wire.is_tolerant.then(|| format!("{ROOT}/SessionService/Sessions"));
    let sessions = match root {
        Ok(root) => link(&root["Links"]["Sessions"]).or_else(usual),
        // The standard says that the root needs no login, but some BMCs require one.
        Err(Error::Refused { status: 401 | 403, .. }) if wire.is_tolerant => usual(),
        Err(error) => return Err(error),
    };
    let sessions = sessions.ok_or_else(|| Error::missing(ROOT, "a link to Sessions"))?;
    let body = json!({"UserName": account.username, "Password": account.password});
    let answer = wire.send(&Request { is_login: true, ..Request::post(&sessions, body) }, &Proof::None).await?;
    Ok((sessions, answer.accepted()?))
}

/// Reads the service's root. Some BMCs serve it only with a slash at its end.
pub(super) async fn read_root<F: Future<Output = Result<Answer, Error>>>(
    send: impl Fn(Request) -> F,
) -> Result<Value, Error> {
    let mut answer = send(Request::get(ROOT)).await?;
    if answer.status == 404 {
        answer = send(Request::get(&format!("{ROOT}/"))).await?;
    }
    Ok(answer.accepted()?.json)
}
