//! The training loop: epochs, validation, early stopping, and the checkpoint from which it resumes.

use std::collections::BTreeMap;
use std::f64::consts::PI;
use std::path::Path;

use anyhow::{Result, ensure};
use candle_core::{DType, Var};
use hz_rerank::toolbox::head::{self, BACKBONE, Description, Head, Parameters, Tensor, Tensors};
use hz_rerank::{FileKind, NewFile};
use rand::SeedableRng;
use rand_chacha::ChaCha8Rng;
use rayon::prelude::*;
use serde::{Deserialize, Serialize};
use twox_hash::XxHash3_64;

use crate::backbone::Stage;
use crate::batches::{self, Split};
use crate::corpus::Corpus;
use crate::losses::{Batch, Truth};
use crate::recipe::Recipe;
use crate::start;
use crate::store::{Frozen, Learning, PRIVATE, Store};
use crate::tracked::{Tracked, sure};
use crate::validation::Validation;

const CHECKPOINT: &str = "hz-rerank checkpoint";
/// In a checkpoint, before the names of the best epoch's weights.
const BEST: &str = "training.best.";
const MIN_STEPS: usize = 4;

/// The progress of a training.
#[derive(Clone, Copy, Debug)]
pub enum Event {
    /// Before the first epoch, with the held-out mAP.
    Started {
        map: f64,
    },
    Resumed {
        epoch: usize,
    },
    Epoch {
        epoch: usize,
        loss: f64,
        map: f64,
        is_best: bool,
    },
    /// Training ends, with the best epoch before.
    Diverged {
        epoch: usize,
    },
}

#[derive(Serialize)]
pub struct Trained {
    /// The head's file.
    #[serde(skip)]
    pub file: Vec<u8>,
    pub images: usize,
    pub classes: usize,
    #[serde(skip)]
    pub held_out: Vec<std::path::PathBuf>,
    pub epochs: usize,
    pub best_epoch: usize,
    /// Of the held-out images by the head alone.
    pub map: f64,
    pub window: f64,
    /// The cosine from which the head agrees.
    #[serde(rename = "line")]
    pub threshold: f32,
}

/// All of a checkpoint but its tensors.
#[derive(Default, Serialize, Deserialize)]
struct Progress {
    /// A hash of the images and the recipe.
    task: String,
    window: f64,
    /// Those that are done or were passed over.
    epoch: usize,
    best_epoch: usize,
    best_score: f64,
    map: f64,
    #[serde(rename = "line")]
    threshold: f32,
}

struct Trainer<'a> {
    corpus: &'a Corpus,
    recipe: &'a Recipe,
    split: Split,
    store: Store,
    /// Once it is trained too.
    stage: Option<Stage>,
    best: Tensors,
    progress: Progress,
}

/// Trains a head. If `checkpoint` is of this same task, training goes on from it, and ends as if it had never stopped.
pub fn train(
    corpus: &Corpus,
    recipe: &Recipe,
    checkpoint: Option<&Path>,
    tell: &(dyn Fn(Event) + Sync),
) -> Result<Trained> {
    let pool = rayon::ThreadPoolBuilder::new().num_threads(corpus.engine.config().threads).build()?;
    pool.install(|| Trainer::new(corpus, recipe, checkpoint, tell)?.run(checkpoint, tell))
}

impl<'a> Trainer<'a> {
    fn new(
        corpus: &'a Corpus,
        recipe: &'a Recipe,
        checkpoint: Option<&Path>,
        tell: &dyn Fn(Event),
    ) -> Result<Self> {
        let split = Split::new(corpus, recipe)?;
        let of_image = |hash, image: &crate::corpus::Image| {
            let truth = format!("{:?}", (image.class, &image.tags, &image.taught));
            [truth.into_bytes(), image.features.to_bytes()]
                .iter()
                .fold(hash, |hash, part| XxHash3_64::oneshot_with_seed(hash, part))
        };
        let task = format!(
            "{:x}",
            corpus.images.iter().fold(XxHash3_64::oneshot(format!("{recipe:?}").as_bytes()), of_image)
        );
        let saved = checkpoint.and_then(|path| std::fs::read(path).ok()).and_then(|bytes| {
            Some((
                toml::from_str::<Progress>(&head::text_of(&bytes, CHECKPOINT)?)
                    .ok()
                    .filter(|saved| saved.task == task)?,
                head::read_tensors(&bytes).ok()?,
            ))
        });
        if let Some((progress, mut tensors)) = saved {
            let best = tensors
                .extract_if(.., |name, _| name.starts_with(BEST))
                .map(|(name, values)| (name[BEST.len()..].into(), values))
                .collect();
            let store = Store::new(recipe.seed.into(), DType::F32);
            store.restore(&tensors);
            tell(Event::Resumed { epoch: progress.epoch });
            return Ok(Self { corpus, recipe, split, store, stage: None, best, progress });
        }
        let (store, window) = start::fitted(corpus, &split, recipe)?;
        let progress = Progress { task, window, best_score: f64::MIN, ..Progress::default() };
        let mut trainer = Self { corpus, recipe, split, store, stage: None, best: Tensors::new(), progress };
        tell(Event::Started { map: trainer.validate()?.map });
        Ok(trainer)
    }

    fn run(mut self, checkpoint: Option<&Path>, tell: &dyn Fn(Event)) -> Result<Trained> {
        let Self { corpus, recipe, .. } = self;
        let mut epochs = self.progress.epoch;
        while self.progress.epoch < recipe.epochs + recipe.tune_epochs {
            epochs = self.progress.epoch + 1;
            if !self.advance(tell)? {
                ensure!(
                    self.progress.best_epoch > 0,
                    "the loss diverged in epoch {epochs}, before any was better than the start; \
                     lower the rate, or the losses' weights"
                );
                tell(Event::Diverged { epoch: epochs });
                break;
            }
            checkpoint.into_iter().try_for_each(|path| self.save(path))?;
        }
        let Progress { best_epoch, map, window, threshold, .. } = self.progress;
        let backbone = corpus.engine.toolbox().backbone_hash()?;
        let description = Description {
            backbone,
            threshold,
            architecture: recipe.architecture(),
            config: corpus.brought.clone(),
        };
        let file = Head::file_of(&description, &self.best)?;
        let held_out = self.split.held_out.iter().map(|&image| corpus.images[image].path.clone()).collect();
        Ok(Trained {
            file,
            images: corpus.images.len(),
            classes: corpus.classes(),
            held_out,
            epochs,
            best_epoch,
            map,
            window,
            threshold,
        })
    }

    fn save(&self, path: &Path) -> Result<()> {
        let mut tensors = self.store.tensors(|_| true);
        tensors.extend(self.best.iter().map(|(name, values)| (format!("{BEST}{name}"), values.clone())));
        Ok(NewFile::new(path, FileKind::Checkpoint)?.commit(&head::write_tensors(
            &tensors,
            CHECKPOINT,
            toml::to_string(&self.progress)?,
        )?)?)
    }

    /// One epoch; false if it diverged.
    fn advance(&mut self, tell: &dyn Fn(Event)) -> Result<bool> {
        let (recipe, done) = (self.recipe, self.progress.epoch);
        let phase = if done < recipe.epochs {
            0..recipe.epochs
        } else {
            recipe.epochs..recipe.epochs + recipe.tune_epochs
        };
        if done >= recipe.epochs && self.stage.is_none() {
            if done == recipe.epochs {
                self.store.restore(&self.best);
            }
            self.stage = Some(Stage::new(self.corpus.engine.toolbox().last_stage()?, &self.store));
        }
        let mut rng = ChaCha8Rng::seed_from_u64(u64::from(recipe.seed) << 32 | (done + 1) as u64);
        let steps = self
            .split
            .training()
            .len()
            .div_ceil(recipe.classes_per_batch * recipe.images_per_class)
            .max(MIN_STEPS);
        let mut loss = 0.0;
        for step in 0..steps {
            let time = (done - phase.start) as f64 + (step + 1) as f64 / steps as f64;
            let share = (time / recipe.warm_up_epochs)
                .min(0.5 + 0.5 * (PI * time / (phase.len() as f64 + 0.5)).cos());
            let (own, gradients) = self.gradients(&mut rng)?;
            loss += own / steps as f64;
            if !loss.is_finite() {
                return Ok(false);
            }
            // A head that is trained already only follows the backbone.
            let rate = if self.stage.is_some() { 0.1 * recipe.rate } else { recipe.rate };
            self.store.descend(gradients, |name| {
                share * if name.starts_with(BACKBONE) { recipe.tune_rate } else { rate }
            });
        }
        self.progress.epoch += 1;
        let (validation, Progress { epoch, best_epoch, .. }) = (self.validate()?, &mut self.progress);
        if validation.score().is_nan() {
            return Ok(false);
        }
        tell(Event::Epoch { epoch: *epoch, loss, map: validation.map, is_best: best_epoch == epoch });
        if *epoch >= phase.start.max(*best_epoch) + recipe.patience {
            *epoch = phase.end;
        }
        Ok(true)
    }

    fn tiles(&self, own: &impl Parameters<Tracked>, image: usize) -> Result<Tracked> {
        let image = &self.corpus.images[image];
        Ok(match self.stage.as_ref().zip(image.before.as_ref()) {
            Some((stage, before)) => self.recipe.architecture().tiles(&stage.run(own, before)?),
            None => Tracked::new(&image.tiles.0),
        })
    }

    /// Keeps the weights if they are the best so far.
    fn validate(&mut self) -> Result<Validation> {
        let architecture = self.recipe.architecture();
        let own = Frozen(&self.store);
        let branches =
            start::branches(self.corpus, architecture, &self.store, |image| self.tiles(&own, image))?;
        let mut validation =
            Validation::new(self.corpus, &self.split, &start::embeddings(architecture, &own, &branches)?);
        if validation.score() > self.progress.best_score {
            let Progress { epoch, best_epoch, best_score, map, threshold, .. } = &mut self.progress;
            (*best_epoch, *best_score, *map, *threshold) =
                (*epoch, validation.score(), validation.map, validation.threshold(self.recipe.recall));
            self.best = self.store.tensors(|name| !name.starts_with(PRIVATE));
        }
        Ok(validation)
    }

    /// The loss of a new batch, and its gradients.
    fn gradients(&self, rng: &mut ChaCha8Rng) -> Result<(f64, BTreeMap<String, Tracked>)> {
        let (Self { corpus, recipe, store, .. }, architecture) = (self, self.recipe.architecture());
        let images = self.split.batch(corpus, recipe, store, rng);
        let mut tiles = Tracked::join(
            &images.par_iter().map(|&image| self.tiles(&Frozen(store), image)).collect::<Result<Vec<_>>>()?,
            0,
        );
        if self.stage.is_some() {
            tiles = Tracked(sure(Var::from_tensor(&tiles.0)).as_tensor().clone());
        }
        let pooled =
            architecture.pool(&Learning(store), &tiles, Some(batches::erased(recipe, images.len(), rng)))?;
        let embedded = architecture.embed(&Learning(store), &pooled.branches)?;
        let truth = self.truth(&images);
        let batch = Batch { recipe, store, truth: &truth, pooled, embedded };
        let loss = batch.total();
        batches::remember(corpus, recipe, store, &images, &batch.unit(), || batch.cosines());
        let all = loss.0.backward()?;
        let mut gradients = store.gradients(&all);
        // A whole batch's activations would not fit, so the stage runs again for each image, with the gradient of its tiles.
        if let Some(by_tiles) =
            all.get(&tiles.0).filter(|_| self.stage.is_some()).map(|by_tiles| Tracked(by_tiles.detach()))
        {
            for part in images.iter().enumerate().collect::<Vec<_>>().chunks(rayon::current_num_threads()) {
                let of_image = |&(at, &image): &(usize, &usize)| {
                    let product = self.tiles(&Learning(store), image)? * by_tiles.narrow(0, at, 1);
                    Ok(store.gradients(&product.0.sum_all()?.backward()?))
                };
                for (name, new) in
                    part.par_iter().map(of_image).collect::<Result<Vec<_>>>()?.into_iter().flatten()
                {
                    let sum = gradients.remove(&name).map_or(new.clone(), |old| old + new);
                    gradients.insert(name, sum);
                }
            }
        }
        Ok((loss.number(), gradients))
    }

    fn truth(&self, batch: &[usize]) -> Truth {
        let corpus = self.corpus;
        let images = batch.iter().map(|&image| &self.corpus.images[image]);
        let labels = corpus.images.iter().flat_map(|image| &image.tags).max().map_or(0, |last| last + 1);
        let taught =
            images.clone().map(|image| image.taught.as_ref()).collect::<Option<Vec<_>>>().map(|all| {
                let row = |values: &ndarray::Array1<f32>| {
                    Tracked::new(&values.view().insert_axis(ndarray::Axis(0)).insert_axis(ndarray::Axis(0)))
                };
                [0, 1, 2]
                    .map(|part| Tracked::join(&all.iter().map(|own| row(&own[part])).collect::<Vec<_>>(), 1))
            });
        Truth {
            classes: images.clone().map(|image| image.class).collect(),
            sizes: self.split.classes.iter().map(Vec::len).collect(),
            tags: images
                .clone()
                .map(|image| (0..labels).map(|tag| image.tags.contains(&tag)).collect())
                .collect(),
            alike: batch.iter().flat_map(|&a| batch.iter().map(move |&b| corpus.are_alike(a, b))).collect(),
            objects: images.map(|image| image.object).collect(),
            taught,
        }
    }
}
