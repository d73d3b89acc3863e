//! What is trained, and how.

use std::collections::BTreeMap;
use std::path::PathBuf;

use anyhow::{Result, ensure};
use hz_rerank::toolbox::head::{Architecture, HeadKind};
use serde::{Deserialize, Serialize};

/// `docs/training.md` gives each one's formula and source.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Loss {
    Contrastive,
    Triplet,
    ListwiseAp,
    Hdml,
    NPair,
    DistilAbsolute,
    DistilRelative,
    DistilHint,
    DistilAttention,
    // From here on, they need labels.
    Softmax,
    Sphereface,
    Cosface,
    Arcface,
    Adacos,
    P2sgrad,
    Adaptiveface,
    Centre,
    ContrastiveCentre,
    Uniformface,
    Regularface,
    Promotion,
    Alignment,
    MultiLabel,
    Matching,
    Prototypical,
    Maml,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Recipe {
    pub kind: HeadKind,
    pub grid: usize,
    pub dimensions: usize,
    pub hidden: usize,
    /// Each with its weight. None means ArcFace or, without labels, the contrastive loss.
    pub losses: BTreeMap<Loss, f64>,
    pub labels: bool,
    pub seed: u32,
    pub epochs: usize,
    /// Further ones, in which the backbone's last stage is trained too.
    pub tune_epochs: usize,
    pub rate: f64,
    pub tune_rate: f64,
    pub warm_up_epochs: f64,
    /// Training stops after so many epochs that are no better on the held-out images.
    pub patience: usize,
    pub held_out: f64,
    pub classes_per_batch: usize,
    pub images_per_class: usize,
    /// The share of images in which a random box is erased.
    pub erasing: f64,
    pub scale: f64,
    pub margin: f64,
    pub smoothing: f64,
    /// The deviation of the window over the image's centre, as a share of its side; 0 is no window. By default it is chosen.
    pub window: Option<f64>,
    /// The share of held-out pairs of one object that are to pass the head's threshold.
    pub recall: f64,
    /// A head to distil.
    pub teacher: Option<PathBuf>,
}

impl Default for Recipe {
    fn default() -> Self {
        Self {
            kind: HeadKind::Gem,
            grid: 7,
            dimensions: 256,
            hidden: 128,
            losses: BTreeMap::new(),
            labels: true,
            seed: 0,
            epochs: 12,
            tune_epochs: 0,
            rate: 4e-3,
            tune_rate: 1e-5,
            warm_up_epochs: 1.5,
            patience: 4,
            held_out: 0.15,
            classes_per_batch: 16,
            images_per_class: 4,
            erasing: 0.5,
            scale: 30.0,
            margin: 0.4,
            smoothing: 0.1,
            window: None,
            recall: 0.8,
            teacher: None,
        }
    }
}

impl Recipe {
    pub fn architecture(&self) -> Architecture {
        Architecture { kind: self.kind, grid: self.grid, dimensions: self.dimensions, hidden: self.hidden }
    }

    pub(crate) fn losses(&self) -> Vec<(Loss, f64)> {
        let usual = if self.labels { Loss::Arcface } else { Loss::Contrastive };
        if self.losses.is_empty() { vec![(usual, 1.0)] } else { self.losses.clone().into_iter().collect() }
    }

    pub(crate) fn uses(&self, loss: Loss) -> bool {
        self.losses.contains_key(&loss)
    }

    pub fn check(&self) -> Result<()> {
        self.architecture().check()?;
        let numbers = [
            ("epochs", self.epochs as f64, 0.0..=1e4),
            ("tune_epochs", self.tune_epochs as f64, 0.0..=1e4),
            ("rate", self.rate, 0.0..=1e6),
            ("tune_rate", self.tune_rate, 0.0..=1e6),
            ("warm_up_epochs", self.warm_up_epochs, 0.0..=1e4),
            ("patience", self.patience as f64, 1.0..=1e4),
            ("held_out", self.held_out, 0.01..=0.5),
            ("classes_per_batch", self.classes_per_batch as f64, 2.0..=64.0),
            ("images_per_class", self.images_per_class as f64, 2.0..=16.0),
            ("erasing", self.erasing, 0.0..=1.0),
            ("scale", self.scale, 1.0..=256.0),
            ("margin", self.margin, 0.0..=1.0),
            ("smoothing", self.smoothing, 0.0..=0.9),
            ("window", self.window.filter(|&window| window != 0.0).unwrap_or(1.0), 0.1..=10.0),
            ("recall", self.recall, 0.01..=1.0),
        ];
        for (key, value, range) in numbers
            .into_iter()
            .chain(self.losses.values().map(|&weight| ("a loss's weight", weight, 0.0..=1e6)))
        {
            ensure!(
                range.contains(&value),
                "{key} is {value}; it must be from {} to {}",
                range.start(),
                range.end()
            );
        }
        let distils = self.losses.range(Loss::DistilAbsolute..=Loss::DistilAttention).next().is_some();
        ensure!(
            distils == self.teacher.is_some(),
            "a teacher and a distil-… loss go together; give both or neither"
        );
        if let Some((loss, _)) = self.losses.range(Loss::Softmax..).next().filter(|_| !self.labels) {
            anyhow::bail!("the loss {} needs labels", toml::Value::try_from(loss)?);
        }
        ensure!(
            self.labels || self.kind != HeadKind::Proposal,
            "the head \"proposal\" needs labels, to find each class's object"
        );
        Ok(())
    }
}
