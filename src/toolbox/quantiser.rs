//! Product quantisation with asymmetric search (Jégou, Douze and Schmid, 2011).

use std::sync::OnceLock;

use ndarray::{Array2, CowArray, Ix2, s};

use super::Rows;
use super::clusters::{Points, kmeans};
use super::search::{MIN_BLOCK, best};
use super::top_k::Scored;
use crate::error::{Result, ensure};
use crate::features::check_finite;
use crate::runtime::workers::Workers;
use crate::simd::products::{Block, Lanes};
use crate::simd::{Cpu, Isa, dispatch, f32x16, prelude::*, squared_distance};

pub(crate) const CENTROIDS: usize = 256;
/// The tables of so many subspaces, for a block of queries, stay in the cache.
const CACHED_SUBSPACES: usize = 16;
/// Codes whose sums are held while the tables change.
const CACHED_CODES: usize = 2048;

/// A vector is cut into equal parts, and each is kept as the byte that names its nearest centroid.
pub struct Quantiser<'a> {
    /// 256 packed rows, each with one centroid of every subspace.
    pub centroids: CowArray<'a, f32, Ix2>,
    subspaces: usize,
    /// Each subspace's centroids, once they are needed.
    parts: OnceLock<Vec<Array2<f32>>>,
}

fn part_length(dimensions: usize, subspaces: usize) -> Result<usize> {
    ensure!(
        subspaces > 0 && dimensions.is_multiple_of(subspaces),
        Argument,
        "{dimensions} dimensions cannot be cut into {subspaces} equal subspaces"
    );
    Ok(dimensions / subspaces)
}

fn columns(rows: Rows, part: usize, length: usize) -> Array2<f32> {
    rows.view().slice(s![.., part * length..(part + 1) * length]).as_standard_layout().into_owned()
}

impl<'a> Quantiser<'a> {
    /// From centroids that were fitted before.
    pub fn new(centroids: CowArray<'a, f32, Ix2>, subspaces: usize) -> Result<Self> {
        let (count, dimensions) = centroids.dim();
        ensure!(
            count == CENTROIDS && centroids.is_standard_layout(),
            Argument,
            "there must be {CENTROIDS} packed centroids, not {count}"
        );
        part_length(dimensions, subspaces).map(|_| Self { centroids, subspaces, parts: OnceLock::new() })
    }

    /// With fewer rows than centroids, the rows themselves serve, and repeat.
    pub(crate) fn fit(cpu: Cpu, workers: Workers, rows: Rows, subspaces: usize, seed: u64) -> Result<Self> {
        let length = part_length(rows.dimensions, subspaces)?;
        let k = rows.len().clamp(1, CENTROIDS);
        let parts = workers.try_map(0..subspaces, |part| {
            let _claim = crate::runtime::memory::claim(4 * rows.len() * length, "the quantiser")?;
            kmeans(cpu, workers.within(subspaces), Rows::of(&columns(rows, part, length)), k, seed)
        })?;
        let centroids = Array2::from_shape_fn((CENTROIDS, rows.dimensions), |(row, column)| {
            parts[column / length][(row % k, column % length)]
        });
        Self::new(centroids.into(), subspaces)
    }

    fn rows(&self) -> Rows<'_> {
        Rows { values: self.centroids.as_slice().unwrap_or_default(), dimensions: self.centroids.ncols() }
    }

    fn part_length(&self) -> usize {
        self.centroids.ncols() / self.subspaces
    }

    fn parts(&self) -> Result<&[Array2<f32>]> {
        if self.parts.get().is_none() {
            check_finite("centroids", self.rows().values, self.centroids.ncols())?;
        }
        Ok(self.parts.get_or_init(|| {
            (0..self.subspaces).map(|part| columns(self.rows(), part, self.part_length())).collect()
        }))
    }

    fn check(&self, rows: Rows) -> Result<()> {
        let (ours, theirs) = (self.centroids.ncols(), rows.dimensions);
        ensure!(
            ours == theirs,
            Incompatible,
            "the quantiser takes {ours} dimensions, and the vectors have {theirs}"
        );
        Ok(())
    }

    pub(crate) fn encode(&self, cpu: Cpu, workers: Workers, rows: Rows) -> Result<Vec<u8>> {
        self.check(rows)?;
        let _claim = crate::runtime::memory::claim(2 * rows.len() * self.subspaces, "the codes")?;
        let parts = self.parts()?;
        let batches = workers.try_map(rows.chunks(1024), |rows| {
            let mut codes = vec![0; rows.len() * self.subspaces];
            for (part, centroids) in parts.iter().enumerate() {
                let points = Points::new(cpu, Rows::of(&columns(rows, part, centroids.ncols())));
                let nearest = points.assign(Workers::INLINE, centroids);
                codes[part..]
                    .iter_mut()
                    .step_by(self.subspaces)
                    .zip(nearest)
                    .for_each(|(code, nearest)| *code = nearest as u8);
            }
            Ok(codes)
        })?;
        Ok(batches.concat())
    }

    pub(crate) fn decode(&self, code: &[u8]) -> Vec<f32> {
        let length = self.part_length();
        code.iter()
            .take(self.subspaces)
            .enumerate()
            .flat_map(|(part, &byte)| &self.rows().row(byte.into())[part * length..][..length])
            .copied()
            .collect()
    }

    /// What each byte adds to the score of each query of a block: minus half its squared distance.
    #[inline(always)]
    fn tables<I: Isa>(&self, isa: I, parts: &[Array2<f32>], queries: Rows) -> Vec<Lanes> {
        let mut tables = Vec::with_capacity(self.subspaces * CENTROIDS);
        for (part, centroids) in parts.iter().enumerate() {
            let own = columns(queries, part, centroids.ncols());
            let mut halves = Lanes([[0.0; 16]; 2]);
            halves
                .0
                .as_flattened_mut()
                .iter_mut()
                .zip(own.outer_iter())
                .for_each(|(half, row)| *half = row.dot(&row) / 2.0);
            Block::new(Rows::of(&own).values, own.ncols()).scan(isa, Rows::of(centroids).values, &mut tables);
            let [low, high] = halves.load(isa);
            for (entry, centroid) in tables[part * CENTROIDS..].iter_mut().zip(Rows::of(centroids).iter()) {
                let half = crate::simd::products::dot(isa, centroid, centroid) / 2.0;
                let products = entry.load(isa);
                *entry = Lanes([*(products[0] - low - half), *(products[1] - high - half)]);
            }
        }
        tables
    }

    /// One query's table, for [`score`].
    pub(crate) fn table(&self, cpu: Cpu, query: &[f32]) -> Vec<[f32; CENTROIDS]> {
        let length = self.part_length();
        let mut table = vec![[0.0; CENTROIDS]; self.subspaces];
        dispatch!(cpu, isa => for (byte, centroids) in self.rows().iter().enumerate() {
            for (table, (own, centroid)) in table.iter_mut().zip(query.chunks_exact(length).zip(centroids.chunks_exact(length))) {
                table[byte] = -0.5 * match length {
                    8 => squared_distance(isa, &own[..8], &centroid[..8]),
                    16 => squared_distance(isa, &own[..16], &centroid[..16]),
                    _ => squared_distance(isa, own, centroid),
                };
            }
        });
        table
    }

    /// For each query, the `count` nearest codes. A score is 1 less half the squared distance, which for unit vectors is the cosine.
    pub(crate) fn search(
        &self,
        cpu: Cpu,
        workers: Workers,
        queries: Rows,
        codes: &[u8],
        count: usize,
    ) -> Result<Vec<Vec<Scored>>> {
        self.check(queries)?;
        ensure!(
            queries.view().pow2().sum().is_finite(),
            Argument,
            "the queries hold values too large to square"
        );
        let length = self.subspaces;
        best(workers, queries, [codes.len() / length, count], |blocks, range, top_k| {
            let codes = &codes[range.start * length..range.end * length];
            for (&block, top_k) in blocks.iter().zip(top_k) {
                top_k.first = range.start;
                if block.len() < MIN_BLOCK {
                    for (query, table) in block.iter().map(|query| self.table(cpu, query)).enumerate() {
                        check_finite("the distances to subspace", table.as_flattened(), CENTROIDS)?;
                        scan(&table, codes, |row, score| top_k.offer(query, row, score));
                    }
                    continue;
                }
                let parts = self.parts()?;
                dispatch!(cpu, isa => {
                    let tables = self.tables(isa, parts, block);
                    for (batch, codes) in codes.chunks(CACHED_CODES * length).enumerate() {
                        let mut sums = vec![[f32x16::splat(isa, 1.0); 2]; codes.len() / length];
                        for (group, tables) in tables.as_chunks::<CENTROIDS>().0.chunks(CACHED_SUBSPACES).enumerate() {
                            for (sum, code) in sums.iter_mut().zip(codes.chunks_exact(length)) {
                                let [mut low, mut high] = *sum;
                                for (table, &byte) in tables.iter().zip(&code[group * CACHED_SUBSPACES..]) {
                                    let terms = table[usize::from(byte)].load(isa);
                                    (low, high) = (low + terms[0], high + terms[1]);
                                }
                                *sum = [low, high];
                            }
                        }
                        for (row, &sum) in sums.iter().enumerate() {
                            top_k.offer_all(isa, batch * CACHED_CODES + row, sum);
                        }
                    }
                });
            }
            Ok(())
        })
    }
}

/// Gives `take` the index and the score of each code.
#[inline(always)]
fn scan(table: &[[f32; CENTROIDS]], codes: &[u8], mut take: impl FnMut(usize, f32)) {
    // The usual lengths are unrolled.
    macro_rules! of_length {
        ($length:expr) => {
            codes
                .chunks_exact($length)
                .enumerate()
                .for_each(|(row, code)| take(row, score(&table[..$length], code)))
        };
    }
    match table.len() {
        8 => of_length!(8),
        16 => of_length!(16),
        32 => of_length!(32),
        64 => of_length!(64),
        length => of_length!(length),
    }
}

#[inline(always)]
pub(crate) fn score(table: &[[f32; CENTROIDS]], code: &[u8]) -> f32 {
    let (tables, other_tables) = table.as_chunks::<8>();
    let (bytes, other_bytes) = code.as_chunks::<8>();
    let mut sums = [1.0, -0.0];
    // Loads are the limit, so eight bytes come in one.
    for (tables, &bytes) in tables.iter().zip(bytes) {
        let word = u64::from_le_bytes(bytes);
        let term = |at: usize| tables[at][usize::from((word >> (8 * at)) as u8)];
        sums = [
            sums[0] + ((term(0) + term(1)) + (term(2) + term(3))),
            sums[1] + ((term(4) + term(5)) + (term(6) + term(7))),
        ];
    }
    other_tables
        .iter()
        .zip(other_bytes)
        .fold(sums[0] + sums[1], |sum, (table, &byte)| sum + table[usize::from(byte)])
}
