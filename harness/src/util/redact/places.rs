//! Finds the secrets that are recognisable only by their position, such as the login in a URL.
//!
//! No secret found here includes a quote or half of an escape, so JSON is still JSON once they are masked.

use std::ops::Range;
use std::sync::LazyLock;

use regex::bytes::Regex;

/// A login is looked for no further than this from the start of its URL.
const LONGEST_LOGIN: usize = 8 << 10;

/// What comes before a token, and the token.
static TOKEN: LazyLock<Regex> = LazyLock::new(|| {
    let places = [
        // assisted-service signs its URLs in the path or in the query.
        "/byapikey/|/bytoken/|api_key=|image_token=",
        // Any other signed URL. JSON from Go writes `&` as \u0026, and XML as &amp;.
        r"(?:[?&]|&amp;|\\u0026)[\w-]{0,32}(?i:token|password|secret|signature|credential|apikey)=|[?&]sig=",
        // OpenShift's installer ends by printing kubeadmin's password.
        r#"kubeadmin[\\",]* (?:and )?password: [\\"]*"#,
        r#"[Aa]uthorization[\\"':=\[ ]+(?:Bearer|Basic) "#,
    ];
    let (url_safe, base64) = ("[A-Za-z0-9._~%-]", "[A-Za-z0-9._~+/=-]");
    let pattern = format!("(?-u)(?:{})({url_safe}+)|{}({base64}+)", places[..3].join("|"), places[3]);
    Regex::new(&pattern).expect("the pattern is valid")
});

/// What comes before a login: the end of a scheme, or the name of a proxy setting, whose URL may have no scheme.
static BEFORE_LOGIN: LazyLock<Regex> = LazyLock::new(|| {
    Regex::new(r#"(?-u)://|(?:proxy|Proxy|PROXY)[\\"']*[:=] ?[\\"']*"#).expect("the pattern is valid")
});

pub(super) fn find(bytes: &[u8]) -> impl Iterator<Item = Range<usize>> {
    let tokens = TOKEN.captures_iter(bytes).filter_map(|found| Some(found.get(1).or(found.get(2))?.range()));
    tokens.chain(logins(bytes))
}

/// Each `user:password` before an `@`. The user is included, since some sites take a token as the user's name.
pub(super) fn logins(bytes: &[u8]) -> impl Iterator<Item = Range<usize>> {
    BEFORE_LOGIN.find_iter(bytes).filter_map(|found| {
        let (before, rest) = bytes.split_at(found.end());
        let login = login(word(rest))?;
        // A user with no password is a token on the web, and only a name elsewhere, as in ssh://git@host.
        let is_secret = login.contains(&b':') || before.ends_with(b"http://") || before.ends_with(b"https://");
        let password = login.rsplit(|byte| *byte == b':').next()?;
        let is_variable = password.starts_with(b"$(") || password.starts_with(b"${");
        (is_secret && !is_variable && !login.is_empty()).then(|| found.end()..found.end() + login.len())
    })
}

/// The start of `rest`, up to a space, a quote, an escape of either, or the next URL.
fn word(rest: &[u8]) -> &[u8] {
    let mut length = 0;
    while length < LONGEST_LOGIN {
        length += match &rest[length..] {
            [] | [..=b' ' | b'"', ..] | [b'\\', b'"' | b'n' | b'r' | b't', ..] | [b':', b'/', b'/', ..] => break,
            [b'\\', b'\\', ..] => 2,
            _ => 1,
        };
    }
    &rest[..length]
}

/// The part before the `@` in `url`, which is given without its scheme.
fn login(url: &[u8]) -> Option<&[u8]> {
    let is_at = |byte: &u8| *byte == b'@';
    let authority = url.split(|byte| b"/?#".contains(byte)).next()?;
    let end = authority.iter().rposition(is_at).or_else(|| {
        // People leave `/`, `?` and `#` unescaped in a password. Digits after the colon are a port instead.
        let after_colon = &authority[authority.iter().position(|byte| *byte == b':')? + 1..];
        let is_host =
            authority.starts_with(b"[") || (!after_colon.is_empty() && after_colon.iter().all(u8::is_ascii_digit));
        url.iter().position(is_at).filter(|_| !is_host)
    })?;
    // An image's `name:tag@sha256:...` has the form of a login.
    (!url[end..].starts_with(b"@sha256:")).then(|| &url[..end])
}
