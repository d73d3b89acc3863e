//! From a backbone's map to an embedding, for every kind of head.
//!
//! A map of any size is first reduced to a square of tiles. A head weighs the tiles by where they lie and, for
//! most kinds, by what they show, and pools them into one or more branches, each of which is projected.

use serde::{Deserialize, Serialize};

use super::Tensor;
use crate::error::{Result, check_range};

/// The least value of a tile, which GeM takes the logarithm of.
const FLOOR: f64 = 1e-3;
const LEARNERS: usize = 4;
const STRIPES: usize = 3;
const SHARPNESS: f64 = 10.0;
/// NetVLAD's words, and the dimensions of the cells that it assigns.
pub const WORDS: [usize; 2] = [16, 64];

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum HeadKind {
    /// A projection of GeM with a learned power.
    Gem,
    /// Noh et al., 2017, with the local reduction of DELG.
    Delf,
    /// Gu, Li and Xie, 2018.
    AttentionGem,
    /// Jun et al., 2019.
    Cgd,
    /// Kim et al., 2018.
    Abe,
    Netvlad,
    Stripes,
    /// Luo et al., 2019.
    Bnneck,
    /// GeM inside a box that it proposes.
    Proposal,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Architecture {
    pub kind: HeadKind,
    /// Tiles along each side.
    pub grid: usize,
    /// Of the embedding.
    pub dimensions: usize,
    /// The channels of an attention's hidden layer, and of DELF's local descriptors.
    pub hidden: usize,
}

/// How a weight begins, unless the trainer knows better.
#[derive(Clone, Copy)]
pub enum Start {
    Value(f32),
    Random,
    Identity,
    /// Fitted to the data, and not trained.
    Fitted,
}

pub trait Parameters<T: Tensor> {
    fn get(&self, name: &str, rows: usize, columns: usize, start: Start) -> Result<T>;

    /// The mean and the variance for a batch norm of these rows.
    fn moments(&self, rows: &T) -> Result<[T; 2]> {
        let get = |name| self.get(name, 1, rows.dims()[2], Start::Fitted);
        Ok([get("neck.mean")?, get("neck.variance")?])
    }
}

/// For a batch of B images.
pub struct Pooled<T> {
    /// Each 1 × B × its length, with unit rows.
    pub branches: Vec<T>,
    /// B × 1 × tiles; each row sums to 1.
    pub attention: T,
    /// DELF's centred unit cells, and what their reduction keeps of them.
    pub reconstruction: Option<[T; 2]>,
    /// A proposal: B × 1 × 4 of x₁, y₁, x₂, y₂ as shares of the image, and each tile's objectness as a logit.
    pub proposal: Option<[T; 2]>,
}

/// Each 1 × B × dimensions.
pub struct Embedded<T> {
    pub features: T,
    /// Before any batch norm, for the losses on distances.
    pub metric: T,
    pub parts: Vec<T>,
}

impl Architecture {
    pub fn check(&self) -> Result<()> {
        check_range("grid", self.grid, STRIPES..=32)?;
        check_range("dimensions", self.dimensions, LEARNERS..=2048)?;
        check_range("hidden", self.hidden, 1..=2048)
    }

    /// The x and y of each tile's centre, as shares of the image.
    pub fn centres(&self) -> impl Iterator<Item = [f32; 2]> {
        let grid = self.grid;
        (0..grid * grid).map(move |tile| [tile % grid, tile / grid].map(|at| (at as f32 + 0.5) / grid as f32))
    }

    /// From rows × columns × channels to 1 × tiles × channels, by GeM. DELF's attention is later applied to single
    /// cells, so it gets those.
    pub fn tiles<T: Tensor>(&self, map: &T) -> T {
        let ([rows, columns, channels], grid) = (map.dims(), self.grid);
        let shares = |side: usize| {
            let span = |tile: usize| match self.kind {
                HeadKind::Delf => (2 * tile + 1) * side / (2 * grid)..(2 * tile + 1) * side / (2 * grid) + 1,
                _ => tile * side / grid..((tile + 1) * side).div_ceil(grid),
            };
            let share = |(tile, cell)| f32::from(span(tile).contains(&cell)) / span(tile).len() as f32;
            map.constant([1, grid, side], ndarray::indices((grid, side)).into_iter().map(share).collect())
        };
        let positive = map.relu();
        let cubes = (positive.square() * positive).reshape([1, rows, columns * channels]);
        let bands = shares(rows).matmul(&cubes).reshape([grid, columns, channels]);
        let means = T::join(&vec![shares(columns); grid], 0).matmul(&bands);
        ((means + FLOOR.powi(3)).ln() * (1.0 / 3.0)).exp().reshape([1, grid * grid, channels])
    }

    /// `erased` is added to the logits of the tiles' weights.
    pub fn pool<T: Tensor>(
        &self,
        own: &impl Parameters<T>,
        tiles: &T,
        erased: Option<T>,
    ) -> Result<Pooled<T>> {
        let [batch, count, channels] = tiles.dims();
        let along = |value: &dyn Fn([f32; 2]) -> f32| {
            tiles.constant([1, 1, count], self.centres().map(value).collect())
        };
        let place = along(&|[x, y]| -10.0 * ((x - 0.5).powi(2) + (y - 0.5).powi(2)))
            * own.get("centre", 1, 1, Start::Value(0.0))?
            + erased.unwrap_or_else(|| tiles.constant([batch, 1, 1], vec![0.0; batch]));
        let layer = |name: &str, input: &T, outputs, start| -> Result<T> {
            Ok(input.dot(&own.get(name, input.dims()[2], outputs, start)?)
                + own.get(&format!("{name}.bias"), 1, outputs, Start::Value(0.0))?)
        };
        // B × outputs × tiles. It begins flat, so that the projection that is fitted first still fits.
        let attend = |outputs, start| {
            layer("score", &layer("hidden", tiles, self.hidden, Start::Random)?.relu(), outputs, start)
                .map(|scores| scores.t())
        };
        let gem = |weights: &T, tiles: &T| -> Result<T> {
            let power = own.get("power", 1, 1, Start::Value(3.0))?;
            Ok((weights.matmul(&(tiles.ln() * power.clone()).exp()).ln() / power).exp())
        };
        let reduce = |outputs: usize| -> Result<[T; 3]> {
            let centred = tiles.unit() - own.get("reduce.mean", 1, channels, Start::Fitted)?;
            let matrix = own.get("reduce", channels, outputs.min(channels), Start::Random)?;
            Ok([centred.dot(&matrix), centred, matrix])
        };

        let flat = Start::Value(0.0);
        let mut attention = place.softmax();
        let mut reconstruction = None;
        let mut proposal = None;
        let branches = match self.kind {
            HeadKind::Gem => vec![gem(&attention, tiles)?],
            HeadKind::Bnneck => vec![attention.matmul(tiles)],
            HeadKind::Cgd => vec![
                attention.matmul(tiles),
                (tiles.clone() * attention.sqrt().t()).max(1),
                gem(&attention, tiles)?,
            ],
            HeadKind::AttentionGem => {
                vec![gem(&attention, &(tiles.clone() * (attend(channels, flat)?.t().sigmoid() + 1.0)))?]
            }
            HeadKind::Abe => {
                let weights = (attend(LEARNERS, Start::Random)? + place).softmax();
                let pooled = gem(&weights, tiles)?;
                attention = weights.mean(1);
                (0..LEARNERS).map(|learner| pooled.narrow(1, learner, 1)).collect()
            }
            HeadKind::Stripes => {
                let stripe = |at: usize| {
                    along(&|[_, y]| if (y * STRIPES as f32) as usize == at { 0.0 } else { -100.0 })
                };
                vec![(T::join(&[0, 1, 2].map(stripe), 1) + place).softmax().matmul(tiles)]
            }
            HeadKind::Delf => {
                let [local, centred, matrix] = reduce(self.hidden)?;
                attention = ((attend(1, flat)?.softplus() + 1e-6).ln() + place).softmax();
                reconstruction = Some([centred, local.dot(&matrix.t())]);
                vec![attention.matmul(&tiles.unit())]
            }
            HeadKind::Netvlad => {
                let cells = reduce(WORDS[1])?[0].unit();
                let words = own.get("words", WORDS[0], cells.dims()[2], Start::Random)?;
                let shares =
                    ((cells.dot(&words.t()) * 2.0 - words.square().sum(2).t()) * SHARPNESS).softmax().t()
                        * attention.clone();
                vec![(shares.matmul(&cells) - shares.sum(2) * words).unit()]
            }
            HeadKind::Proposal => {
                // Each tile gives its objectness and its distances to the four sides, and the box is their weighted mean.
                let found = attend(5, flat)?;
                let [x, y] = [0, 1].map(|axis| along(&|centre| centre[axis]));
                let objectness = found.narrow(1, 0, 1);
                let both = T::join(&[x.clone(), y.clone(), x, y], 1);
                let outwards = tiles.constant([1, 4, 1], vec![-1.0, -1.0, 1.0, 1.0]);
                let sides = both.clone() + found.narrow(1, 1, 4).sigmoid() * outwards.clone();
                let corners = (sides * objectness.softmax()).sum(2);
                attention =
                    (place - ((both - corners.clone()) * outwards * 20.0).softplus().sum(1)).softmax();
                proposal = Some([corners.t(), objectness]);
                vec![gem(&attention, tiles)?]
            }
        };
        let rows = |branch: T| branch.reshape([1, batch, branch.dims()[1] * branch.dims()[2]]).unit();
        Ok(Pooled { branches: branches.into_iter().map(rows).collect(), attention, reconstruction, proposal })
    }

    /// The name of a branch's projection, and its outputs. ABE's learners share one.
    pub fn projection(&self, branch: usize, branches: &[impl Tensor]) -> (String, usize) {
        let name = format!("branch{}", if self.kind == HeadKind::Abe { 0 } else { branch });
        (name, (self.dimensions / branches.len()).min(branches[branch].dims()[2]))
    }

    pub fn embed<T: Tensor>(&self, own: &impl Parameters<T>, branches: &[T]) -> Result<Embedded<T>> {
        let project = |(index, branch): (usize, &T)| {
            let (name, outputs) = self.projection(index, branches);
            let inputs = branch.dims()[2];
            let centred = branch.clone() - own.get(&format!("{name}.mean"), 1, inputs, Start::Fitted)?;
            let whitened =
                centred.dot(&own.get(&format!("{name}.whitening"), inputs, outputs, Start::Fitted)?);
            Ok(whitened.dot(&own.get(&name, outputs, outputs, Start::Identity)?))
        };
        let parts = branches.iter().enumerate().map(project).collect::<Result<Vec<T>>>()?;
        let metric = if let [only] = &parts[..] {
            only.clone()
        } else {
            T::join(&parts.iter().map(T::unit).collect::<Vec<_>>(), 2)
        };
        let mut features = metric.clone();
        if self.kind == HeadKind::Bnneck {
            let [mean, variance] = own.moments(&metric)?;
            features = (features - mean) / (variance + 1e-5).sqrt()
                * own.get("neck", 1, metric.dims()[2], Start::Value(1.0))?;
        }
        Ok(Embedded { features, metric, parts })
    }
}
