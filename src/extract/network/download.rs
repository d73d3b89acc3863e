//! Fetching one file from the model hub, with the time-outs, retries and redirects of its own client.

use std::io::Read;
use std::sync::Arc;
use std::time::Duration;

use ureq::http::{Response, StatusCode, Uri};
use ureq::tls::{RootCerts, TlsConfig};
use ureq::{Agent, Body};

use crate::error::{Error, Result, ensure, error};
use crate::runtime::files::MAX_FILE_BYTES;

const RETRIES: u32 = 5;
const FIRST_PAUSE: Duration = Duration::from_millis(250);
const LONGEST_PAUSE: Duration = Duration::from_secs(30);
const MAX_REDIRECTS: usize = 10;
const DEFAULT_TIMEOUT_SECONDS: f64 = 10.0;

#[derive(Default)]
pub(super) struct Fetched {
    pub bytes: Vec<u8>,
    /// What the hub says that the file is.
    pub commit: Option<String>,
    pub etag: Option<String>,
}

enum Failure {
    Final(Error),
    /// One that may pass, perhaps after a time that the server has named.
    Passing(Error, Option<Duration>),
}

impl From<ureq::Error> for Failure {
    fn from(cause: ureq::Error) -> Self {
        use std::io::ErrorKind::{ConnectionAborted, ConnectionReset, UnexpectedEof};
        let may_pass = match &cause {
            ureq::Error::Io(cause) => {
                matches!(cause.kind(), ConnectionAborted | ConnectionReset | UnexpectedEof)
            }
            cause => matches!(cause, ureq::Error::Timeout(_)),
        };
        if may_pass { Self::Passing(error!(Io, "{cause}"), None) } else { Self::Final(error!(Io, "{cause}")) }
    }
}

pub(super) fn variable(name: &str) -> Option<String> {
    std::env::var(name).ok().filter(|value| !value.is_empty())
}

pub(super) fn is_set(name: &str) -> bool {
    variable(name).is_some_and(|value| ["1", "on", "yes", "true"].contains(&&*value.to_lowercase()))
}

pub(super) fn fetch(url: &str, token: Option<&str>) -> Result<Fetched> {
    ensure!(!is_set("HF_HUB_OFFLINE"), Io, "HF_HUB_OFFLINE is set");
    let seconds = variable("HF_HUB_DOWNLOAD_TIMEOUT").and_then(|text| text.parse().ok());
    let timeout = Duration::try_from_secs_f64(seconds.unwrap_or(DEFAULT_TIMEOUT_SECONDS)).ok();
    #[expect(deprecated, reason = "ring lacks post-quantum key exchange, but builds far faster than aws-lc")]
    let tls = TlsConfig::builder()
        .root_certs(RootCerts::PlatformVerifier)
        .unversioned_rustls_crypto_provider(Arc::new(rustls::crypto::ring::default_provider()));
    let agent = Agent::config_builder()
        .tls_config(tls.build())
        .timeout_connect(timeout)
        .timeout_per_read(timeout)
        .http_status_as_error(false)
        .max_redirects(0)
        .build()
        .new_agent();
    let (mut fetched, mut retries) = (Fetched::default(), 0);
    loop {
        match fetched.resume(&agent, url, token) {
            Ok(()) => return Ok(fetched),
            Err(Failure::Passing(_, pause)) if retries < RETRIES => {
                std::thread::sleep(pause.unwrap_or(FIRST_PAUSE * (1 << retries)).min(LONGEST_PAUSE));
                retries += 1;
            }
            Err(Failure::Passing(error, _) | Failure::Final(error)) => return Err(error),
        }
    }
}

impl Fetched {
    /// Goes on from the bytes that have come.
    fn resume(&mut self, agent: &Agent, url: &str, token: Option<&str>) -> Result<(), Failure> {
        let mut response = self.request(agent, url, token)?;
        match response.status() {
            StatusCode::OK => self.bytes.clear(),
            StatusCode::PARTIAL_CONTENT => {}
            status if status.is_server_error() || status == StatusCode::TOO_MANY_REQUESTS => {
                let pause = header(&response, "retry-after").and_then(|text| text.parse().ok());
                return Err(Failure::Passing(
                    error!(Io, "the answer is {status}"),
                    pause.map(Duration::from_secs),
                ));
            }
            status => return Err(Failure::Final(error!(Io, "the answer is {status}"))),
        }
        let length = response.body().content_length().unwrap_or(0).min(MAX_FILE_BYTES);
        let no_room = || Failure::Final(error!(Limit, "there is not enough memory for the file"));
        self.bytes.try_reserve_exact(length as usize).map_err(|_| no_room())?;
        let mut body = response.body_mut().with_config().limit(MAX_FILE_BYTES).reader();
        match body.read_to_end(&mut self.bytes) {
            Err(cause) if cause.kind() == std::io::ErrorKind::OutOfMemory => Err(no_room()),
            outcome => Ok(outcome.map(drop).map_err(ureq::Error::from)?),
        }
    }

    /// Follows redirects by hand, since it is the first of them that names the commit. The token goes to the hub alone.
    fn request(&mut self, agent: &Agent, url: &str, token: Option<&str>) -> Result<Response<Body>, Failure> {
        let origin = |uri: &Uri| {
            format!(
                "{}://{}",
                uri.scheme_str().unwrap_or_default(),
                uri.authority().map_or("", |own| own.as_str())
            )
        };
        let parse =
            |url: &str| url.parse::<Uri>().map_err(|cause| Failure::Final(error!(Io, "{url:?}: {cause}")));
        let mut uri = parse(url)?;
        let hub = origin(&uri);
        for _ in 0..=MAX_REDIRECTS {
            let mut request = agent.get(&uri);
            if let Some(token) = token.filter(|_| origin(&uri) == hub) {
                request = request.header("Authorization", format!("Bearer {token}"));
            }
            if !self.bytes.is_empty() {
                request = request.header("Range", format!("bytes={}-", self.bytes.len()));
            }
            let response = request.call()?;
            if let Some(commit) = header(&response, "x-repo-commit") {
                let etag = header(&response, "x-linked-etag").or(header(&response, "etag"));
                self.commit.get_or_insert_with(|| commit.into());
                self.etag = self
                    .etag
                    .take()
                    .or(etag.map(|etag| etag.trim_start_matches("W/").trim_matches('"').into()));
            }
            uri = match header(&response, "location").filter(|_| response.status().is_redirection()) {
                Some(path) if path.starts_with('/') => parse(&(origin(&uri) + path))?,
                Some(location) => parse(location)?,
                None => return Ok(response),
            };
        }
        Err(Failure::Final(error!(Io, "it redirects more than {MAX_REDIRECTS} times")))
    }
}

fn header<'a>(response: &'a Response<Body>, name: &str) -> Option<&'a str> {
    response.headers().get(name)?.to_str().ok()
}
