//! Which images are held out, and which make each batch.

use anyhow::{Result, ensure};
use hz_rerank::toolbox::head::Tensor;
use ndarray::{Array3, Axis};
use rand::seq::{IndexedRandom, SliceRandom};
use rand::{RngExt, SeedableRng};
use rand_chacha::ChaCha8Rng;

use crate::corpus::Corpus;
use crate::recipe::{Loss, Recipe};
use crate::store::Store;
use crate::tracked::Tracked;

/// More would only make each epoch's validation slow.
const MAX_HELD_OUT: usize = 1000;
/// The latest embedding of each class, for the mining of hard ones.
pub const SEEN: &str = "training.seen";
/// How seldom each image is to be drawn, under adaptive sampling.
pub const EASE: &str = "training.ease";

pub struct Split {
    /// The images to train on: of each class or, without labels, all in one.
    pub classes: Vec<Vec<usize>>,
    pub held_out: Vec<usize>,
}

impl Split {
    /// Every image that is held out has another of its object among the rest.
    pub fn new(corpus: &Corpus, recipe: &Recipe) -> Result<Self> {
        let mut rng = ChaCha8Rng::seed_from_u64(recipe.seed.into());
        let count = corpus.images.len();
        let (mut order, mut is_held, mut is_needed): (Vec<_>, _, _) =
            ((0..count).collect(), vec![false; count], vec![false; count]);
        order.shuffle(&mut rng);
        let mut classes = vec![Vec::new(); corpus.classes()];
        order.iter().for_each(|&image| classes[corpus.images[image].class].push(image));
        let wanted = ((recipe.held_out * count as f64).ceil() as usize).min(MAX_HELD_OUT);
        let mut held_out = Vec::new();
        for &image in &order {
            let own = corpus
                .neighbours
                .as_ref()
                .map_or(&classes[corpus.images[image].class], |all| &all[image].positives);
            let partner = own.iter().find(|&&other| other != image && !is_held[other]);
            if let Some(&partner) = partner.filter(|_| held_out.len() < wanted && !is_needed[image]) {
                (is_held[image], is_needed[partner]) = (true, true);
                held_out.push(image);
            }
        }
        classes.iter_mut().for_each(|members| members.retain(|&image| !is_held[image]));
        ensure!(
            !recipe.labels || classes.len() > 1,
            "the images are all of one class; sort them into a folder for each object, or pass --no-labels"
        );
        let cause = if recipe.labels { "every class has one image" } else { "no two images are verified" };
        ensure!(
            !held_out.is_empty(),
            "{cause}, so nothing shows how one object varies, and a head can be neither trained nor checked; add more photos of some objects, or search without a head: the default verifier tells most look-alikes apart from one picture of each"
        );
        Ok(Self { classes, held_out })
    }

    pub fn training(&self) -> Vec<usize> {
        self.classes.concat()
    }

    /// Runs of `images_per_class` images that are alike, of different objects.
    pub fn batch(&self, corpus: &Corpus, recipe: &Recipe, store: &Store, rng: &mut ChaCha8Rng) -> Vec<usize> {
        let ease = store.peek(EASE).map(|ease| ease.values());
        let draw = |members: &[usize], count: usize, rng: &mut ChaCha8Rng| -> Vec<usize> {
            let weight =
                |&image: &usize| 1.0 - ease.as_ref().map_or(0.0, |ease| f64::from(ease[(0, 0, image)]));
            let drawn = members
                .sample_weighted(rng, count, weight)
                .into_iter()
                .flatten()
                .copied()
                .collect::<Vec<_>>();
            drawn.into_iter().cycle().take(count).collect()
        };
        let Some(neighbours) = &corpus.neighbours else {
            return self
                .chosen_classes(recipe, store, rng)
                .into_iter()
                .flat_map(|class| draw(&self.classes[class], recipe.images_per_class, rng))
                .collect();
        };
        let mut batch = Vec::<usize>::new();
        let usable = |images: &[usize]| {
            images.iter().copied().filter(|image| !self.held_out.contains(image)).collect::<Vec<_>>()
        };
        for run in 0..recipe.classes_per_batch {
            // Every other anchor is a hard negative of the one before.
            let rivals = if run % 2 == 1 {
                usable(&neighbours[batch[batch.len() - recipe.images_per_class]].negatives)
            } else {
                Vec::new()
            };
            let anchor = draw(if rivals.is_empty() { &self.classes[0] } else { &rivals }, 1, rng)[0];
            let partners = Some(usable(&neighbours[anchor].positives))
                .filter(|all| !all.is_empty())
                .unwrap_or(vec![anchor]);
            batch.push(anchor);
            batch.extend(draw(&partners, recipe.images_per_class - 1, rng));
        }
        batch
    }

    /// For the N-pair loss, each further class is the one that is most like those chosen, among twice as many.
    fn chosen_classes(&self, recipe: &Recipe, store: &Store, rng: &mut ChaCha8Rng) -> Vec<usize> {
        let all = self.classes.len();
        let count = recipe.classes_per_batch.min(self.classes.len());
        let mut classes = rand::seq::index::sample(rng, all, all.min(2 * count)).into_vec();
        if let Some(seen) = store
            .peek(SEEN)
            .filter(|_| recipe.uses(Loss::NPair))
            .map(|seen| seen.values().remove_axis(Axis(0)))
        {
            for next in 1..count {
                let likeness = |at: usize| {
                    classes[..next]
                        .iter()
                        .map(|&chosen| seen.row(chosen).dot(&seen.row(classes[at])))
                        .fold(f32::MIN, f32::max)
                };
                let hardest = (next..classes.len())
                    .max_by(|&a, &b| likeness(a).total_cmp(&likeness(b)))
                    .unwrap_or(next);
                classes.swap(next, hardest);
            }
        }
        classes.truncate(count);
        classes
    }
}

/// Notes what a batch has shown, for the choice of later ones. `cosines` are to each class's weight.
pub fn remember(
    corpus: &Corpus,
    recipe: &Recipe,
    store: &Store,
    batch: &[usize],
    embeddings: &Tracked,
    cosines: impl FnOnce() -> Tracked,
) {
    let kept = |name, rows, columns| {
        store.peek(name).map_or(Array3::zeros((1, rows, columns)), |kept| kept.values())
    };
    if recipe.uses(Loss::NPair) {
        let mut seen = kept(SEEN, corpus.classes(), embeddings.dims()[2]);
        let new = embeddings.values();
        batch.iter().zip(new.rows()).for_each(|(&image, row)| {
            seen.slice_mut(ndarray::s![0, corpus.images[image].class, ..]).assign(&row)
        });
        store.set(SEEN, Tracked::new(&seen));
    }
    if recipe.uses(Loss::Adaptiveface) {
        let mut ease = kept(EASE, 1, corpus.images.len());
        for (&image, cosines) in batch.iter().zip(cosines().values().rows()) {
            let own = cosines[corpus.images[image].class];
            let is_right = cosines.iter().all(|&other| other <= own);
            ease[(0, 0, image)] = if is_right { (ease[(0, 0, image)] + 0.2).min(0.8) } else { 0.0 };
        }
        store.set(EASE, Tracked::new(&ease));
    }
}

/// Random erasing (Zhong et al., 2020), as logits that take a box of each image's tiles out of the pooling.
pub fn erased(recipe: &Recipe, images: usize, rng: &mut ChaCha8Rng) -> Tracked {
    let mut logits = Array3::zeros((images, 1, recipe.grid * recipe.grid));
    for mut row in logits.rows_mut() {
        let is_erased = rng.random_bool(recipe.erasing);
        let [x, y] = rng.random::<[f32; 2]>();
        let [across, down] = [(); 2].map(|()| rng.random_range(0.1..0.35));
        for (logit, [u, v]) in row.iter_mut().zip(recipe.architecture().centres()) {
            *logit = if is_erased && (u - x).abs() < across && (v - y).abs() < down { -30.0 } else { 0.0 };
        }
    }
    Tracked::new(&logits)
}
