//! The images as training sees them: what the frozen backbone made of each, and which belong together.

use std::collections::{HashMap, HashSet};
use std::path::PathBuf;
use std::sync::Arc;

use anyhow::{Context, Result, ensure};
use hz_rerank::toolbox::head::{HeadKind, Plain, Tensor};
use hz_rerank::toolbox::number_labels;
use hz_rerank::{Config, Engine, Entry, Features, Gallery, Item, Overrides, Profile};
use ndarray::{Array1, Array3};
use toml::Table;

use crate::recipe::Recipe;

/// With the default recipe they take 12 GB.
const MAX_IMAGES: usize = 50_000;
const MAX_TUNED_IMAGES: usize = 5000;
/// Without labels, so many of an image's verified results are its positives, and of the others its hard negatives.
const PARTNERS: usize = 5;
/// What a head brings with it, unless the user says otherwise.
const BACKBONE: &str =
    "profile = 'hybrid'\n[network]\nmodel = 'timm/resnet50.tv_in1k'\nside = 320\nskip_flat = false";

/// An image to train on.
pub struct Sample {
    pub path: PathBuf,
    /// Its class, and then any wider ones that it also belongs to.
    pub labels: Vec<Vec<u8>>,
}

pub(crate) struct Image {
    pub path: PathBuf,
    pub features: Arc<Features>,
    pub tiles: Plain,
    /// The input of the backbone's last stage, if that is to be trained.
    pub before: Option<Array3<f32>>,
    /// The teacher's embedding, what it pooled, and its attention.
    pub taught: Option<[Array1<f32>; 3]>,
    pub class: usize,
    pub tags: Vec<usize>,
    /// x₁, y₁, x₂, y₂ as shares of the image.
    pub object: Option<[f32; 4]>,
}

/// What geometry says of one image, where no labels do.
#[derive(Default)]
pub(crate) struct Neighbours {
    pub positives: Vec<usize>,
    pub negatives: Vec<usize>,
    verified: HashSet<usize>,
}

pub struct Corpus {
    pub(crate) images: Vec<Image>,
    pub(crate) neighbours: Option<Vec<Neighbours>>,
    pub(crate) engine: Arc<Engine>,
    /// The keys of the configuration that the head is to bring with it.
    pub(crate) brought: Table,
    /// Those with nothing to see, which are left out.
    pub blank: Vec<PathBuf>,
}

/// The keys of the engine that extracts for training, and those that the head brings.
fn keys_of(recipe: &Recipe, given: &Overrides) -> Result<(Overrides, Table)> {
    ensure!(
        ["head", "pooling", "summary"].iter().all(|key| !given.sets(key)),
        "head, [pooling] and [summary] do not apply to training"
    );
    let keys = Config::overrides_in(BACKBONE)?.then(given.clone());
    let profile = Config::with(keys.clone())?.profile;
    ensure!(profile.takes_head(), "a head needs the profile hybrid or delg");
    let is_delg = profile == Profile::Delg || recipe.kind == HeadKind::Delf;
    let of_profile =
        Config::overrides_in(if is_delg { "profile = 'delg'\nnetwork.global_scales = [1]" } else { "" })?;
    let mut brought = Table::try_from(keys.clone().then(of_profile))?;
    brought.retain(|key, _| ["profile", "extract", "dense", "network", "onnx"].contains(&key));
    if let Some(network) = brought.get_mut("network").and_then(toml::Value::as_table_mut) {
        network.remove("cache_dir");
    }
    // Any pooling but the default asks for a transformer's patches.
    let layers = 1 + usize::from(recipe.tune_epochs > 0);
    let for_maps = format!(
        "profile = 'hybrid'\nnetwork = {{ scales = [1], global_scales = [] }}\npooling = {{ methods = ['spoc'], layers = {layers} }}"
    );
    Ok((keys.then(Config::overrides_in(&for_maps)?), brought))
}

impl Corpus {
    /// `keys` are the library's configuration. `progress` is called for each image that a network has seen.
    pub fn extract(
        samples: &[Sample],
        recipe: &Recipe,
        keys: &Overrides,
        progress: impl Fn() + Sync,
    ) -> Result<Self> {
        recipe.check()?;
        let limit = if recipe.tune_epochs > 0 { MAX_TUNED_IMAGES } else { MAX_IMAGES };
        ensure!(
            samples.len() <= limit,
            "{} images are past the limit of {limit}; train on a part of them",
            samples.len()
        );
        let (own, mut brought) = keys_of(recipe, keys)?;
        let engine = Engine::new(Config::with(own)?)?;
        let architecture = recipe.architecture();
        let model = engine.config().network.model.to_str().context("network.model is not UTF-8")?;
        brought["network"]
            .as_table_mut()
            .into_iter()
            .for_each(|network| _ = network.insert("model".into(), model.into()));
        let entries: Vec<_> = samples.iter().map(|sample| Entry::Path(&sample.path)).collect();
        let taught = recipe
            .teacher
            .as_ref()
            .map(|head| teach(head, keys, &entries, recipe.grid, &progress).context("the teacher"))
            .transpose()?;
        let extracted = engine.toolbox().extract_with_maps(&entries, &progress, |features, maps| {
            let tiles = maps.last().map(|map| architecture.tiles(&Plain::from(map.clone())));
            Ok(tiles.map(|tiles| (Arc::new(features), tiles, (maps.len() > 1).then(|| maps[0].clone()))))
        })?;
        let mut images = Vec::new();
        let mut blank = Vec::new();
        let mut kept = Vec::new();
        let mut taught = taught.into_iter().flatten();
        for (sample, extracted) in samples.iter().zip(extracted) {
            match (extracted, taught.next()) {
                (None, _) | (_, Some(None)) => blank.push(sample.path.clone()),
                (Some((features, tiles, before)), taught) => {
                    images.push(Image {
                        path: sample.path.clone(),
                        features,
                        tiles,
                        before,
                        taught: taught.flatten(),
                        class: 0,
                        tags: Vec::new(),
                        object: None,
                    });
                    kept.push(sample);
                }
            }
        }
        let mut corpus = Self { images, neighbours: None, engine: engine.into(), brought, blank };
        if recipe.labels {
            corpus.label(&kept);
        } else {
            corpus.find_neighbours()?;
        }
        if recipe.kind == HeadKind::Proposal {
            corpus.find_objects()?;
        }
        Ok(corpus)
    }

    /// One picture in several folders has the labels of all.
    fn label(&mut self, samples: &[&Sample]) {
        let classes = number_labels(samples.iter().map(|sample| sample.labels.first()));
        let mut tags = number_labels(samples.iter().flat_map(|sample| sample.labels.iter().map(Some)))
            .into_iter()
            .flatten();
        let pictures = number_labels(
            self.images.iter().map(|image| Some(twox_hash::XxHash3_64::oneshot(&image.features.to_bytes()))),
        );
        let mut shared = HashMap::<_, Vec<_>>::new();
        samples.iter().zip(&pictures).for_each(|(sample, picture)| {
            shared.entry(picture).or_default().extend(tags.by_ref().take(sample.labels.len()))
        });
        for ((image, class), picture) in self.images.iter_mut().zip(classes).zip(&pictures) {
            (image.class, image.tags) = (class.unwrap_or_default(), shared[picture].clone());
        }
    }

    fn entries(&self) -> Vec<Entry<'static>> {
        self.images.iter().map(|image| Entry::Features(image.features.clone())).collect()
    }

    /// In the order of the images.
    fn gallery(&self) -> Result<Gallery> {
        let gallery = Gallery::new(self.engine.clone())?;
        let item = |(index, image): (usize, &Image)| Item {
            id: index.to_string().into(),
            label: Some(image.class.to_string().into()),
        };
        gallery.add(self.images.iter().enumerate().map(item).collect(), &self.entries(), false)?;
        Ok(gallery)
    }

    fn find_neighbours(&mut self) -> Result<()> {
        let entries = self.entries();
        let shortlist = self.engine.config().shortlist;
        let of_row = |(own, hits): (usize, Vec<hz_rerank::Found>)| {
            let (verified, others): (Vec<_>, Vec<_>) = hits
                .iter()
                .map(|found| &found.hit)
                .filter(|hit| hit.index != own)
                .partition(|hit| hit.is_verified());
            let best = |hits: &[&hz_rerank::Hit]| hits.iter().map(|hit| hit.index).take(PARTNERS).collect();
            Neighbours {
                positives: best(&verified),
                negatives: best(&others),
                verified: verified.iter().map(|hit| hit.index).collect(),
            }
        };
        self.neighbours =
            Some(self.gallery()?.search(&entries, shortlist)?.into_iter().enumerate().map(of_row).collect());
        Ok(())
    }

    fn find_objects(&mut self) -> Result<()> {
        let found = self.gallery()?.assess(|| {})?;
        for (image, (_, found)) in self.images.iter_mut().zip(found) {
            let extent = image.features.extent();
            image.object = found.object.map(|[x1, y1, x2, y2]| {
                [x1 / extent.width, y1 / extent.height, x2 / extent.width, y2 / extent.height]
            });
        }
        ensure!(
            self.images.iter().any(|image| image.object.is_some()),
            "no two images of a class are verified, so there are no boxes to learn proposals from"
        );
        Ok(())
    }

    pub(crate) fn classes(&self) -> usize {
        self.images.iter().map(|image| image.class + 1).max().unwrap_or(0)
    }

    /// Whether two images show one object; `None` where that is not known.
    pub(crate) fn are_alike(&self, a: usize, b: usize) -> Option<bool> {
        let Some(all) = &self.neighbours else { return Some(self.images[a].class == self.images[b].class) };
        let either = |holds: fn(&Neighbours, &usize) -> bool| holds(&all[a], &b) || holds(&all[b], &a);
        let is_positive = a == b || either(|own, other| own.positives.contains(other));
        (is_positive || !either(|own, other| own.verified.contains(other))).then_some(is_positive)
    }

    /// Each image's features under an engine with a head of this corpus's backbone and grid.
    pub fn embedded(&self, engine: &Engine) -> Result<Vec<Entry<'static>>> {
        self.images
            .iter()
            .map(|image| Ok(Entry::Features(engine.toolbox().embedded(&image.features, &image.tiles)?)))
            .collect()
    }
}

fn teach(
    head: &std::path::Path,
    given: &Overrides,
    entries: &[Entry],
    grid: usize,
    progress: &(impl Fn() + Sync),
) -> Result<Vec<Option<[Array1<f32>; 3]>>> {
    head.to_str().context("its path is not UTF-8")?;
    // It has a backbone of its own, so it takes only what belongs to this machine.
    let own = Config::with(given.clone())?;
    let mut config = Config::with((&Config { head: Some(head.into()), ..Config::default() }).into())?;
    (config.threads, config.network.cache_dir) = (own.threads, own.network.cache_dir);
    let engine = Engine::new(config)?;
    let head = engine.toolbox().head().context("it has no head")?;
    let theirs = head.description.architecture.grid;
    ensure!(theirs == grid, "it has a grid of {theirs}; set grid = {theirs}");
    Ok(engine.toolbox().extract_with_maps(entries, progress, |_, maps| {
        let applied = maps.last().map(|map| head.apply(&head.tiles(map.view()))).transpose()?;
        let flat = |values: Plain| values.0.into_iter().collect();
        Ok(applied.map(|(pooled, embedding)| {
            [embedding, flat(Plain::join(&pooled.branches, 2)), flat(pooled.attention)]
        }))
    })?)
}
