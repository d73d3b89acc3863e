//! Principal components and whitening.

use nalgebra::{DMatrix, SymmetricEigen};
use ndarray::{Array1, Array2, ArrayBase, ArrayView2, ArrayViewMut2, Axis, Data, Ix2, s};

use super::normalise;
use crate::error::{Result, ensure};
use crate::features::MAX_DIMENSIONS;
use crate::runtime::memory;

/// The eigenvectors take a time that grows with the cube of the rows or of the dimensions, whichever are fewer.
const MAX_RANK: usize = 4096;
/// A supervised whitening looks at no more principal components than this, unless it is to keep more.
const MAX_SPAN: usize = 512;
/// Rows that are held as doubles at once.
const BATCH: usize = 1024;
/// Rows that are projected at once, whose centred copy stays in the cache.
const PROJECTED_BATCH: usize = 256;

/// How a [`Pca`] is fitted.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct PcaOptions {
    /// How many components are kept.
    pub dimensions: usize,
    /// Each is divided by its variance to this power: 0 leaves it as it is and ½ whitens it.
    pub whitening: f64,
    /// This share of the mean variance of the kept components is added to each before that.
    pub shrinkage: f64,
}

/// The map x ↦ `matrix` · (x − `mean`).
#[derive(Clone, Debug, PartialEq)]
pub struct Pca {
    mean: Array1<f32>,
    matrix: Array2<f32>,
}

impl Pca {
    /// From a mean, and a matrix with a row for each output.
    pub fn new(mean: Array1<f32>, matrix: Array2<f32>) -> Result<Self> {
        let (outputs, inputs) = matrix.dim();
        check_sizes(inputs, outputs)?;
        ensure!(
            mean.len() == inputs,
            Argument,
            "a mean of {} values does not fit rows of {inputs}",
            mean.len()
        );
        let finite = mean.iter().chain(&matrix).all(|value| value.is_finite());
        ensure!(finite, Argument, "the projection holds NaN or an infinite value");
        Ok(Self { mean, matrix: matrix.as_standard_layout().into_owned() })
    }

    /// Components that the rows do not span, being too few or too alike, are 0.
    pub fn fit(rows: ArrayView2<f32>, options: PcaOptions) -> Result<Self> {
        let (PcaOptions { dimensions, whitening, shrinkage }, (count, inputs)) = (options, rows.dim());
        check_sizes(inputs, dimensions)?;
        ensure!(count > 0, Argument, "there are no rows to fit");
        ensure!(
            count.min(inputs) <= MAX_RANK,
            Limit,
            "both rows and dimensions are past the limit of {MAX_RANK}"
        );
        ensure!(
            (0.0..=0.5).contains(&whitening),
            Argument,
            "whitening is {whitening}; it must be from 0 to 0.5"
        );
        ensure!(
            (0.0..=1e6).contains(&shrinkage),
            Argument,
            "shrinkage is {shrinkage}; it must be from 0 to 10⁶"
        );
        ensure!(
            rows.iter().all(|value| value.is_finite()),
            Argument,
            "the rows hold NaN or an infinite value"
        );

        // Doubles: two copies of a batch of rows, or of all where they are few, and four square matrices.
        let (rank, held_rows) = (count.min(inputs), if count < inputs { count } else { BATCH });
        let _claim = memory::claim(8 * (2 * (held_rows + dimensions) * inputs + 4 * rank * rank), "the PCA")?;
        let mut mean = Array1::zeros(inputs);
        rows.outer_iter().for_each(|row| mean.zip_mut_with(&row, |sum, &value| *sum += f64::from(value)));
        mean /= count as f64;
        let centred = |rows: ArrayView2<f32>| rows.mapv(f64::from) - &mean;
        // With fewer rows than dimensions, their products have the same eigenvalues and are the smaller problem.
        let (scatters, mut components) = if count < inputs {
            let centred = centred(rows);
            let (scatters, mixtures) = leading(&centred.dot(&centred.t()), dimensions);
            (scatters, mixtures.dot(&centred))
        } else {
            let mut scatter = Array2::zeros((inputs, inputs));
            for batch in rows.axis_chunks_iter(Axis(0), BATCH).map(centred) {
                ndarray::linalg::general_mat_mul(1.0, &batch.t(), &batch, 1.0, &mut scatter);
            }
            leading(&scatter, dimensions)
        };
        let variances = scatters / (count - 1).max(1) as f64;
        // Below this, a variance is the rounding of the rows.
        let noise = 1e-12 * (variances[0] + mean.dot(&mean));
        let floor = shrinkage * variances.mean().unwrap_or_default();
        for (mut component, variance) in components.outer_iter_mut().zip(variances) {
            // An eigenvector's sign is free; its largest element is made positive.
            let largest =
                component.fold(0.0f64, |top, &value| if value.abs() > top.abs() { value } else { top });
            let length = component.dot(&component).sqrt().copysign(largest);
            component *= if variance > noise { (variance + floor).powf(-whitening) / length } else { 0.0 };
        }
        Self::new(mean.mapv(|value| value as f32), components.mapv(|value| value as f32))
    }

    /// Whitens the differences within `pairs` of rows, then keeps the directions in which all rows differ most
    /// (Radenović, Tolias and Chum, 2018). `shrinkage` times their mean variance is added to that of the differences.
    pub fn fit_pairs(
        rows: ArrayView2<f32>,
        pairs: &[[usize; 2]],
        dimensions: usize,
        shrinkage: f64,
    ) -> Result<Self> {
        let (count, inputs) = rows.dim();
        ensure!(
            !pairs.is_empty(),
            Argument,
            "no two images share a label or are verified, so there is no pair to learn from"
        );
        let fault = pairs.iter().position(|pair| pair.iter().any(|&row| row >= count));
        ensure!(
            fault.is_none(),
            Argument,
            "pairs[{}] names a row past the {count} that there are",
            fault.unwrap_or_default()
        );
        check_sizes(inputs, dimensions)?;
        // Everything happens in the span of the rows, which for few rows is a far smaller space.
        let span = Self::fit(
            rows,
            PcaOptions {
                dimensions: inputs.min(count).min(MAX_SPAN).max(dimensions),
                whitening: 0.0,
                shrinkage,
            },
        )?;
        let rank = span.matrix.outer_iter().take_while(|row| row.iter().any(|&weight| weight != 0.0)).count();
        let span = Self { matrix: span.matrix.slice(s![..rank.max(1), ..]).to_owned(), mean: span.mean };
        let _claim = memory::claim(count * 24 * span.matrix.nrows(), "the PCA")?;
        let points = span.apply(rows, false)?.mapv(f64::from);
        let mut within = Array2::zeros((points.ncols(), points.ncols()));
        for batch in pairs.chunks(BATCH) {
            let side = |which: usize| {
                points.select(Axis(0), &batch.iter().map(|pair| pair[which]).collect::<Vec<_>>())
            };
            let differences = side(0) - side(1);
            ndarray::linalg::general_mat_mul(
                1.0 / pairs.len() as f64,
                &differences.t(),
                &differences,
                1.0,
                &mut within,
            );
        }
        let (variances, directions) = leading(&within, points.ncols());
        let floor = (shrinkage * variances.mean().unwrap_or_default()).max(1e-9 * variances[0]).max(1e-20);
        let whitening = directions / (variances + floor).sqrt().insert_axis(Axis(1));
        let whitened = points.dot(&whitening.t());
        let rotation = leading(&whitened.t().dot(&whitened), dimensions).1;
        Self::new(span.mean, rotation.dot(&whitening).mapv(|weight| weight as f32).dot(&span.matrix))
    }

    /// From DELF's parameters: the first `dimensions` rows of its projection, or all for `None`, whitened if
    /// there are variances.
    pub fn from_delf(
        mean: Vec<f32>,
        mut values: Vec<f32>,
        variances: Option<Vec<f32>>,
        dimensions: Option<usize>,
    ) -> Result<Self> {
        let (inputs, given) = (mean.len(), values.len());
        ensure!(
            inputs > 0 && given > inputs && given % inputs == 0,
            Format,
            "the projection's {given} values do not make several rows as long as the mean, which has {inputs}"
        );
        let (rows, outputs) = (given / inputs, dimensions.unwrap_or(given / inputs));
        ensure!(
            outputs <= rows,
            Argument,
            "{outputs} dimensions are wanted, and the projection has {rows} rows"
        );
        values.truncate(outputs * inputs);
        let mut matrix = Array2::from_shape_vec((outputs, inputs), values).expect("the length was checked");
        if let Some(variances) = variances {
            let positive = variances.iter().take_while(|&&variance| variance > 0.0).count();
            ensure!(
                positive >= outputs,
                Format,
                "{outputs} variances are needed, and {positive} are above 0"
            );
            matrix.outer_iter_mut().zip(variances).for_each(|(mut row, variance)| row /= variance.sqrt());
        }
        Self::new(mean.into(), matrix)
    }

    /// What is subtracted from each input.
    pub fn mean(&self) -> &Array1<f32> {
        &self.mean
    }

    /// One packed row for each output.
    pub fn matrix(&self) -> &Array2<f32> {
        &self.matrix
    }

    /// With `normalised`, rows are scaled to length 1 before and after, as DELF does.
    pub fn apply(
        &self,
        rows: ArrayBase<impl Data<Elem = f32>, Ix2>,
        normalised: bool,
    ) -> Result<Array2<f32>> {
        let given = rows.ncols();
        let inputs = self.mean.len();
        ensure!(
            given == inputs,
            Incompatible,
            "the PCA takes {inputs} dimensions, and the descriptors have {given}"
        );
        let scale =
            |mut rows: ArrayViewMut2<f32>| rows.outer_iter_mut().filter(|_| normalised).for_each(normalise);
        let floats = rows.nrows() * self.matrix.nrows() + rows.nrows().min(PROJECTED_BATCH) * inputs;
        let _claim = memory::claim(4 * floats, "the projected rows")?;
        let mut projected = Array2::zeros((rows.nrows(), self.matrix.nrows()));
        let batches = rows.axis_chunks_iter(Axis(0), PROJECTED_BATCH);
        for (batch, mut own) in batches.zip(projected.axis_chunks_iter_mut(Axis(0), PROJECTED_BATCH)) {
            let mut batch = batch.to_owned();
            scale(batch.view_mut());
            ndarray::linalg::general_mat_mul(1.0, &(batch - &self.mean), &self.matrix.t(), 0.0, &mut own);
            scale(own);
        }
        Ok(projected)
    }

    /// Only the first so many outputs, if it has them.
    pub(crate) fn leading(self, outputs: usize) -> Option<Self> {
        let has_them = (1..=self.matrix.nrows()).contains(&outputs);
        let matrix = has_them.then(|| self.matrix.slice(s![..outputs, ..]).to_owned())?;
        Some(Self { matrix, mean: self.mean })
    }

    /// The same map, up to a factor, with half-precision weights, whose file is half as large.
    #[cfg(feature = "network")]
    pub(crate) fn rounded(self) -> Self {
        let top = self.matrix.fold(f32::MIN_POSITIVE, |top, weight| top.max(weight.abs()));
        Self {
            matrix: self.matrix.mapv(|weight| half::f16::from_f32(weight / top).to_f32()),
            mean: self.mean,
        }
    }
}

fn check_sizes(inputs: usize, outputs: usize) -> Result<()> {
    ensure!(
        inputs <= MAX_DIMENSIONS,
        Limit,
        "{inputs} dimensions are past a PCA's limit of {MAX_DIMENSIONS}"
    );
    ensure!((1..=inputs).contains(&outputs), Argument, "a PCA of {inputs} dimensions cannot keep {outputs}");
    Ok(())
}

/// The largest eigenvalues of a symmetric matrix, falling, and their eigenvectors as rows; zeros past its size.
fn leading(matrix: &Array2<f64>, count: usize) -> (Array1<f64>, Array2<f64>) {
    let side = matrix.nrows();
    let eigen = SymmetricEigen::new(DMatrix::from_iterator(side, side, matrix.iter().copied()));
    let largest = eigen.eigenvalues.amax().max(f64::MIN_POSITIVE);
    let shares: Vec<_> = eigen.eigenvalues.iter().map(|value| (value / largest) as f32).collect();
    let (mut values, mut vectors) = (Array1::zeros(count), Array2::zeros((count, side)));
    for (rank, index) in crate::runtime::order::highest(&shares, count, |_| true).into_iter().enumerate() {
        values[rank] = eigen.eigenvalues[index].max(0.0);
        vectors.slice_mut(s![rank, ..]).assign(&ndarray::aview1(eigen.eigenvectors.column(index).as_slice()));
    }
    (values, vectors)
}
