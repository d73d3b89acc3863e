//! Names of models on the hub, and the revisions at which the default ones are pinned.

use std::fmt::{self, Display};
use std::path::Path;

/// The name of a model's weights, in a folder and on the hub.
#[cfg(feature = "network")]
pub(super) const WEIGHTS_FILE: &str = "model.safetensors";

/// A model whose weights the library's metrics, codebooks and users' galleries depend on.
struct Pin {
    repository: &'static str,
    commit: &'static str,
    #[cfg_attr(not(feature = "hub"), expect(dead_code))]
    sha256: &'static str,
}

const PINS: [Pin; 3] = [
    Pin {
        repository: "timm/resnet50.a1_in1k",
        commit: "767268603ca0cb0bfe326fa87277f19c419566ef",
        sha256: "773525d5821de224f8f30c33377b7a795d7863e08522698200d3217d3f2a41bb",
    },
    Pin {
        repository: "timm/resnet50.tv_in1k",
        commit: "78f3ecfdb38e06d9b8397f662e7ab8fee96026fa",
        sha256: "5d061a3c593d795bfe682d9b152bafbcf550579873492def3515b46db1189888",
    },
    Pin {
        repository: "facebook/dinov2-small",
        commit: "ed25f3a31f01632728cabb09d1542f84ab7b0056",
        sha256: "ae1e99fcefd534ed978cdeb8326f08030c96e28b7a81ffcbc98a857c84d14be1",
    },
];

/// `owner/name`, at a commit, a tag or a branch.
#[derive(Clone, Copy, PartialEq)]
pub(crate) struct HubName<'a> {
    pub repository: &'a str,
    pub revision: &'a str,
}

impl<'a> HubName<'a> {
    /// From `owner/name` or `owner/name@revision`; `None` for a path, and for whatever lies on the disk.
    pub fn of(model: &'a Path) -> Option<Self> {
        let text = model
            .to_str()
            .filter(|text| !text.ends_with(".safetensors") && !text.to_lowercase().ends_with(".onnx"))?;
        let (repository, revision) = text.split_once('@').unwrap_or_else(|| {
            (text, PINS.iter().find(|pin| pin.repository == text).map_or("main", |pin| pin.commit))
        });
        let (owner, name) = repository.split_once('/')?;
        let is_name = [owner, name, revision].into_iter().all(is_plain) && !model.exists();
        is_name.then_some(Self { repository, revision })
    }

    /// What the weights must hash to, if they are pinned.
    #[cfg(feature = "hub")]
    pub fn sha256(self) -> Option<&'static str> {
        PINS.iter()
            .find(|pin| (pin.repository, pin.commit) == (self.repository, self.revision))
            .map(|pin| pin.sha256)
    }
}

impl Display for HubName<'_> {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        write!(out, "{}@{}", self.repository, self.revision)
    }
}

/// Whether a text is safe as one part of a path or of a URL.
pub(super) fn is_plain(part: &str) -> bool {
    part.starts_with(|first: char| first.is_ascii_alphanumeric())
        && part.chars().all(|letter| letter.is_ascii_alphanumeric() || "._-".contains(letter))
}
