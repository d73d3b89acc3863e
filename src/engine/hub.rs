//! Models by name, fetched once from the model hub into a cache folder.

use std::env::var;
use std::path::{Path, PathBuf};
use std::time::Duration;

use ureq::tls::{RootCerts, TlsConfig};

use super::files::{MAX_FILE_BYTES, NewFile};
use super::models::WEIGHTS_FILE;
use crate::error::{Result, ensure, error};
use crate::extract::Weights;

/// The file of a model in the cache, fetched if it is not there yet.
pub(super) fn cached(name: &str, cache_dir: Option<&Path>) -> Result<PathBuf> {
    let root = cache_dir.map(Path::to_owned).or_else(|| Some(dirs::cache_dir()?.join("hz-rerank")));
    let folder = root
        .ok_or_else(|| error!(Config, "this user has no cache folder; set network.cache_dir"))?
        .join(name);
    let path = folder.join(WEIGHTS_FILE);
    if path.is_file() {
        return Ok(path);
    }
    let endpoint = var("HF_ENDPOINT").unwrap_or_else(|_| "https://huggingface.co".into());
    let url = format!("{}/{name}/resolve/main/{WEIGHTS_FILE}", endpoint.trim_end_matches('/'));
    let bytes = fetch(&url).map_err(|cause| {
        error!(Io, "no file or folder has this name, and {url} cannot be fetched: {cause}. Check the name, or put that \
                    file in a folder and set network.model to the folder")
    })?;
    let store = || {
        std::fs::create_dir_all(&folder)
            .map_err(Into::into)
            .and_then(|()| NewFile::new(&path)?.commit(&bytes))
    };
    store().map_err(|cause| {
        error!(Io, "cannot keep it in {} ({cause}); set network.cache_dir", folder.display())
    })?;
    Ok(path)
}

fn fetch(url: &str) -> Result<Vec<u8>> {
    let offline =
        var("HF_HUB_OFFLINE").is_ok_and(|value| ["1", "on", "yes", "true"].contains(&&*value.to_lowercase()));
    ensure!(!offline, Io, "HF_HUB_OFFLINE is set");
    let tls = TlsConfig::builder().root_certs(RootCerts::PlatformVerifier);
    let [connect, answer, body] = [30, 300, 3600].map(|seconds| Some(Duration::from_secs(seconds)));
    let config = ureq::config::Config::builder().tls_config(tls.build()).timeout_connect(connect);
    let mut request =
        config.timeout_recv_response(answer).timeout_recv_body(body).build().new_agent().get(url);
    if let Ok(token) = var("HF_TOKEN") {
        request = request.header("Authorization", format!("Bearer {}", token.trim()));
    }
    let bytes = request
        .call()
        .and_then(|mut response| response.body_mut().with_config().limit(MAX_FILE_BYTES).read_to_vec());
    let bytes = bytes.map_err(|cause| error!(Io, "{cause}"))?;
    // A proxy's page or a cut transfer must not stay in the cache.
    Weights::new(&bytes).map(drop).map(|()| bytes)
}
