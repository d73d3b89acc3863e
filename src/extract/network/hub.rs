//! The model hub's cache, laid out and found as `huggingface_hub` does it, so that both share their files.

use std::path::{Path, PathBuf};

use super::download::{self, variable};
use super::names::{HubName, WEIGHTS_FILE, is_plain};
use crate::error::{Result, ensure, error};
use crate::extract::weights::Weights;
use crate::runtime::files::AtomicFile;

/// The file of a model in the cache, fetched if it is not there yet, and the commit that it is of. A branch that was
/// fetched once is not looked up again, so its weights never change under features that were made with them.
pub(super) fn cached(name: HubName, cache_dir: Option<&Path>) -> Result<(PathBuf, String)> {
    let root = cache_dir.map(Path::to_owned).or_else(default_cache);
    let root = root.ok_or_else(|| error!(Config, "this user has no cache folder; set network.cache_dir"))?;
    let folder = root.join(format!("models--{}", name.repository.replace('/', "--")));
    let snapshot = |commit: &str| folder.join("snapshots").join(commit).join(WEIGHTS_FILE);
    let reference = folder.join("refs").join(name.revision);
    let known = std::fs::read_to_string(&reference).ok().map(|text| text.trim().to_owned());
    let known = known.filter(|commit| is_plain(commit)).unwrap_or_else(|| name.revision.into());
    if snapshot(&known).is_file() {
        return Ok((snapshot(&known), known));
    }

    let endpoint = variable("HF_ENDPOINT").unwrap_or_else(|| "https://huggingface.co".into());
    let url = format!(
        "{}/{}/resolve/{}/{WEIGHTS_FILE}",
        endpoint.trim_end_matches('/'),
        name.repository,
        name.revision
    );
    let fetched = download::fetch(&url, token().as_deref()).map_err(|cause| {
        let advice = "Check the name, or put that file in a folder and set network.model to the folder";
        crate::Error::new(
            cause.kind(),
            format_args!("no file or folder has this name, and {url} cannot be fetched: {cause}. {advice}"),
        )
    })?;
    let digest = ring::digest::digest(&ring::digest::SHA256, &fetched.bytes);
    let sha256: String = digest.as_ref().iter().map(|byte| format!("{byte:02x}")).collect();
    // A proxy's page or a changed file must not stay in the cache. The hub's tag for a large file is its SHA-256.
    let expected = name.sha256().or(fetched.etag.as_deref().filter(|etag| etag.len() == sha256.len()));
    let advice = "put the right file in a folder and set network.model to the folder";
    ensure!(
        expected.is_none_or(|expected| expected == sha256),
        Format,
        "{url} gave a file whose SHA-256 is {sha256}, not {}; {advice}",
        expected.unwrap_or_default()
    );
    Weights::new(&fetched.bytes).map_err(|cause| error!(Format, "{url} gave {cause}; {advice}"))?;

    let is_commit = name.revision.len() == 40 && name.revision.bytes().all(|digit| digit.is_ascii_hexdigit());
    let commit = fetched
        .commit
        .filter(|commit| !is_commit && is_plain(commit))
        .unwrap_or_else(|| name.revision.into());
    let store = || {
        write(&folder.join("blobs").join(&sha256), &fetched.bytes)?;
        link(&sha256, &snapshot(&commit)).or_else(|_| write(&snapshot(&commit), &fetched.bytes))?;
        if commit == name.revision { Ok(()) } else { write(&reference, commit.as_bytes()) }
    };
    store().map_err(|cause| {
        error!(Io, "cannot keep it in {} ({cause}); set network.cache_dir", folder.display())
    })?;
    Ok((snapshot(&commit), commit))
}

fn write(path: &Path, bytes: &[u8]) -> Result<()> {
    std::fs::create_dir_all(path.parent().unwrap_or(path))?;
    let mut file = AtomicFile::new(path)?;
    file.writer().write_all(bytes)?;
    file.commit()
}

/// Makes a snapshot's file a link to its blob. Where that cannot be done, it is a copy.
fn link(blob: &str, snapshot: &Path) -> std::io::Result<()> {
    std::fs::create_dir_all(snapshot.parent().unwrap_or(snapshot))?;
    let target = Path::new("../../blobs").join(blob);
    #[cfg(unix)]
    return std::os::unix::fs::symlink(target, snapshot);
    #[cfg(not(unix))]
    return std::fs::hard_link(snapshot.with_file_name(target), snapshot);
}

/// The path that an environment variable names, with `~` for the user's home.
fn path_in(name: &str) -> Option<PathBuf> {
    let path = PathBuf::from(std::env::var_os(name).filter(|value| !value.is_empty())?);
    path.strip_prefix("~").map_or(Some(path.clone()), |below| Some(std::env::home_dir()?.join(below)))
}

fn home() -> Option<PathBuf> {
    let caches = || path_in("XDG_CACHE_HOME").or_else(|| Some(std::env::home_dir()?.join(".cache")));
    path_in("HF_HOME").or_else(|| Some(caches()?.join("huggingface")))
}

fn default_cache() -> Option<PathBuf> {
    path_in("HF_HUB_CACHE").or_else(|| path_in("HUGGINGFACE_HUB_CACHE")).or_else(|| Some(home()?.join("hub")))
}

fn token() -> Option<String> {
    let saved =
        || std::fs::read_to_string(path_in("HF_TOKEN_PATH").or_else(|| Some(home()?.join("token")))?).ok();
    let token = variable("HF_TOKEN").or_else(|| variable("HUGGING_FACE_HUB_TOKEN")).or_else(saved)?;
    Some(token.trim().to_owned())
        .filter(|token| !token.is_empty() && !download::is_set("HF_HUB_DISABLE_IMPLICIT_TOKEN"))
}
