//! Aggregated selective match kernels (Tolias, Avrithis and Jégou, 2013), with 32-bit signatures.

use super::Vocabulary;
use crate::features::{SIFT_DIMENSIONS, Signature};
use crate::simd::{Codes, Cpu, dispatch};
use crate::workers::Workers;

/// Words for each descriptor of a query; a gallery image has one.
pub(crate) const QUERY_WORDS: usize = 3;
/// Weights and selectivities are integers on this scale, so that sums do not depend on their order.
const ONE: f32 = 4096.0;
/// Signs that differ in this many of their 32 bits add nothing.
const UNRELATED_BITS: f32 = 20.0;
/// Frequencies count this many typical images beside the gallery's, so that one of one or two has weights too.
const PRIOR_IMAGES: f32 = 50.0;
const PRIOR_SHARE: f32 = 0.03;
/// A word in fewer of the images gains no more weight.
const RAREST_SHARE: f32 = 3e-4;

/// The signature of descriptors whose first `bright` are bright blobs, with `words` words for each.
pub(crate) fn signature(
    cpu: Cpu,
    workers: Workers,
    vocabulary: &Vocabulary,
    codes: &Codes,
    bright: usize,
    words: usize,
) -> Signature {
    let share = workers.share(codes.len(), 64);
    let assigned = workers.map((0..codes.len()).step_by(share), |first| {
        let (mut assigned, mut found) = (Vec::with_capacity(share * words), Vec::new());
        dispatch!(cpu, isa => for row in first..(first + share).min(codes.len()) {
            vocabulary.nearest(isa, codes, row, words, &mut found);
            let word = |leaf: u16| 2 * u32::from(leaf) + u32::from(row >= bright);
            assigned.extend(found.iter().map(|&(_, leaf)| word(leaf) << 16 | row as u32));
        });
        assigned
    });
    let mut assigned = assigned.concat();
    assigned.sort_unstable();

    let mut signature = Signature::default();
    dispatch!(cpu, _ => for members in assigned.chunk_by(|a, b| a >> 16 == b >> 16) {
        let word = (members[0] >> 16) as u16;
        let centre = &vocabulary.leaves.row(usize::from(word / 2))[..SIFT_DIMENSIONS];
        let mut residual = [0i32; SIFT_DIMENSIONS];
        for &member in members {
            let code = &codes.row(usize::from(member as u16))[..SIFT_DIMENSIONS];
            for (sum, (&value, &centre)) in residual.iter_mut().zip(code.iter().zip(centre)) {
                *sum += i32::from(value) - i32::from(centre);
            }
        }
        signature.words.push(word);
        signature.signs.push(residual.iter().enumerate().fold(0, |signs, (bit, &sum)| signs | u32::from(sum > 0) << bit));
    });
    signature.words.shrink_to_fit();
    signature.signs.shrink_to_fit();
    signature
}

/// In how many of a gallery's images each word stands.
#[derive(Default)]
pub(crate) struct Frequencies {
    pub images: usize,
    pub counts: Vec<u32>,
}

impl Frequencies {
    pub fn new<'a>(words: usize, signatures: impl Iterator<Item = &'a Signature>) -> Self {
        let mut frequencies = Self { images: 0, counts: vec![0; words] };
        for signature in signatures {
            frequencies.images += 1;
            for &word in &signature.words {
                if let Some(count) = frequencies.counts.get_mut(usize::from(word)) {
                    *count += 1;
                }
            }
        }
        frequencies
    }

    /// The squared inverse document frequency, from 0 to 1.
    fn weight(&self, word: u16) -> f32 {
        let share = (self.counts[usize::from(word)] as f32 + PRIOR_SHARE * PRIOR_IMAGES)
            / (self.images as f32 + PRIOR_IMAGES);
        (share.ln() / RAREST_SHARE.ln()).min(1.0).powi(2)
    }
}

/// A query's signature as a table over all words.
pub(crate) struct Probe {
    cpu: Cpu,
    /// Each word's signs and weight; the weight is 0 where the query lacks the word.
    table: Vec<(u32, u32)>,
    /// For each Hamming distance.
    selectivity: [u32; 33],
    weight: f32,
    words: Vec<u16>,
}

impl Probe {
    pub fn new(cpu: Cpu, query: &Signature, frequencies: &Frequencies) -> Self {
        let mut table = vec![(0, 0); frequencies.counts.len()];
        let mut total = 0.0;
        for (&word, &signs) in query.words.iter().zip(&query.signs) {
            let weight = (frequencies.weight(word) * ONE).ceil();
            table[usize::from(word)] = (signs, weight as u32);
            total += weight;
        }
        let selectivity =
            std::array::from_fn(|bits| ((1.0 - bits as f32 / UNRELATED_BITS).max(0.0).powi(3) * ONE) as u32);
        Self { cpu, table, selectivity, weight: total, words: query.words.clone() }
    }

    /// From 0, with no word in common, to about 1 for the same image.
    pub fn score(&self, image: &Signature) -> f32 {
        let mut sum = 0u64;
        dispatch!(self.cpu, _ => for (&word, &signs) in image.words.iter().zip(&image.signs) {
            let (query_signs, weight) = self.table.get(usize::from(word)).copied().unwrap_or_default();
            sum += self.term(weight, signs ^ query_signs);
        });
        self.normalise(sum, image.words.len())
    }

    /// Each of the query's words, with its signs and weight.
    pub fn words(&self) -> impl Iterator<Item = (usize, u32, u32)> {
        self.words
            .iter()
            .map(|&word| usize::from(word))
            .map(|word| (word, self.table[word].0, self.table[word].1))
    }

    /// What a shared word adds, given the bits in which its signs differ.
    #[inline(always)]
    pub fn term(&self, weight: u32, difference: u32) -> u64 {
        u64::from(weight * self.selectivity[difference.count_ones() as usize])
    }

    /// The score of an image with so many words, from the sum of its terms.
    pub fn normalise(&self, sum: u64, image_words: usize) -> f32 {
        if sum == 0 {
            return 0.0;
        }
        let mean_weight = self.weight / self.words.len() as f32;
        let sizes = (self.words.len() as f32 / QUERY_WORDS as f32 * image_words.max(1) as f32).sqrt();
        sum as f32 / (ONE * mean_weight * sizes)
    }
}
