//! The toolbox on a caller's own arrays, with an engine's threads and options.

use ndarray::{Array1, Array2, ArrayView2, Axis};

use super::{Toolbox, poolings};
use crate::error::{Result, ensure};
use crate::extract::dense::Map;
use crate::features::check_finite;
use crate::index::normalise;
use crate::toolbox::{Focus, Mixture, Pooling, Quantiser, Rows, Scored, kmeans, nearest_by_cosine};

const MAX_BOXES: usize = 10_000;

fn finite<'a>(name: &str, rows: ArrayView2<'a, f32>) -> Result<Rows<'a>> {
    let rows = Rows::of_view(name, rows)?;
    check_finite(name, rows.values, rows.dimensions).map(|()| rows)
}

impl Toolbox<'_> {
    /// One descriptor of length 1, as `[pooling]` says. `maps` has, scale after scale, the map of each of so many layers.
    pub fn pool_maps(
        self,
        maps: &[Map],
        layers: usize,
        boxes: &[[f32; 4]],
        mask: Option<Map>,
    ) -> Result<Array1<f32>> {
        let count = maps.len();
        ensure!(
            count > 0 && count.is_multiple_of(layers),
            Argument,
            "{count} maps do not make scales of {layers} layers"
        );
        ensure!(boxes.len() <= MAX_BOXES, Limit, "{} boxes are past the limit of {MAX_BOXES}", boxes.len());
        let is_sound =
            |&[x1, y1, x2, y2]: &[f32; 4]| 0.0 <= x1.min(y1) && x1 <= x2 && y1 <= y2 && x2.max(y2) <= 1.0;
        let fault = boxes.iter().position(|corners| !is_sound(corners));
        ensure!(
            fault.is_none(),
            Argument,
            "boxes[{}] is not x1, y1, x2, y2 as shares of the map, from 0 to 1",
            fault.unwrap_or_default()
        );
        let has_rmac = self.engine.config.pooling.methods.contains(&Pooling::Rmac);
        ensure!(
            has_rmac || boxes.is_empty() && mask.is_none(),
            Config,
            "boxes and a mask need \"rmac\" among pooling.methods"
        );
        let mask = mask
            .map(|mask| {
                mask.cells().map(|cells| cells.sum_axis(Axis(2))).map_err(|error| error.about("mask"))
            })
            .transpose()?;
        let focus = Focus { boxes, mask: mask.as_ref().map(|mask| mask.view()) };
        let mut sum = Array1::zeros(0);
        let poolings = poolings(self.engine.cpu, &self.engine.config, self.engine.config.pooling.clone());
        for (scale, maps) in maps.chunks(layers).enumerate() {
            let read = |(layer, map): (usize, _)| {
                Map::in_place(map)
                    .map_err(|error| error.about(format_args!("maps[{}]", scale * layers + layer)))
            };
            let cells = maps.iter().enumerate().map(read).collect::<Result<Vec<_>>>()?;
            let pooled =
                poolings.pool_with(&cells.iter().map(|cells| cells.view()).collect::<Vec<_>>(), focus)?;
            ensure!(
                pooled.sum().is_finite(),
                Argument,
                "maps[{}] or a later layer holds NaN, or a value that is infinite or too large",
                scale * layers
            );
            ensure!(
                scale == 0 || pooled.len() == sum.len(),
                Argument,
                "the maps of scale {scale} have other channels than the first"
            );
            sum = if scale == 0 { pooled } else { sum + pooled };
        }
        normalise(sum.view_mut());
        Ok(sum)
    }

    fn seed(self) -> u64 {
        self.engine.config.summary.seed.into()
    }

    /// The centres of so many clusters, under `summary.seed`.
    pub fn fit_kmeans(self, rows: ArrayView2<f32>, clusters: usize) -> Result<Array2<f32>> {
        self.engine
            .pool
            .run(|workers| kmeans(self.engine.cpu, workers, finite("rows", rows)?, clusters, self.seed()))
    }

    /// A mixture of so many Gaussians.
    pub fn fit_mixture(self, rows: ArrayView2<f32>, clusters: usize) -> Result<Mixture> {
        self.engine.pool.run(|workers| {
            Mixture::fit(self.engine.cpu, workers, finite("rows", rows)?, clusters, self.seed())
        })
    }

    /// A product quantiser whose codes have a byte for each of so many subspaces.
    pub fn fit_quantiser(self, rows: ArrayView2<f32>, subspaces: usize) -> Result<Quantiser<'static>> {
        self.engine.pool.run(|workers| {
            Quantiser::fit(self.engine.cpu, workers, finite("rows", rows)?, subspaces, self.seed())
        })
    }

    /// A byte for each subspace of each row.
    pub fn encode(self, quantiser: &Quantiser, rows: ArrayView2<f32>) -> Result<Vec<u8>> {
        self.engine.pool.run(|workers| quantiser.encode(self.engine.cpu, workers, finite("rows", rows)?))
    }

    /// For each query, the nearest of the codes, best first.
    pub fn search_codes(
        self,
        quantiser: &Quantiser,
        queries: ArrayView2<f32>,
        codes: &[u8],
        top_k: usize,
    ) -> Result<Vec<Vec<Scored>>> {
        self.engine.pool.run(|workers| {
            quantiser.search(self.engine.cpu, workers, finite("queries", queries)?, codes, top_k)
        })
    }

    /// For each query, the gallery's rows of the highest cosine, best first.
    pub fn search_vectors(
        self,
        queries: ArrayView2<f32>,
        gallery: ArrayView2<f32>,
        top_k: usize,
    ) -> Result<Vec<Vec<Scored>>> {
        let (queries, gallery) = (Rows::of_view("queries", queries)?, Rows::of_view("gallery", gallery)?);
        let (ours, theirs) = (queries.dimensions, gallery.dimensions);
        ensure!(ours == theirs, Incompatible, "the queries have {ours} dimensions, and the gallery {theirs}");
        self.engine.pool.run(|workers| nearest_by_cosine(self.engine.cpu, workers, queries, gallery, top_k))
    }
}
