//! Aggregated selective match kernels (Tolias, Avrithis and Jégou, 2013), with 32-bit signatures and weak
//! geometric consistency (Jégou, Douze and Schmid, 2008): only words that agree on the image's rotation add up.

use std::f32::consts::TAU;

use super::Vocabulary;
use crate::features::{Family, Features, SIFT_DIMENSIONS, Signature};
use crate::runtime::order::sorted_by;
use crate::runtime::workers::Workers;
use crate::simd::{Cpu, dispatch};

/// Words for each descriptor of a query; a gallery image has one.
const QUERY_WORDS: usize = 3;
/// From so many images on, chance outscores a true image that shares few words. A query of few features then takes more words for
/// each, up to a number for each and a number in all.
const LARGE_GALLERY: usize = 30_000;
const MAX_QUERY_WORDS: usize = 8;
const WIDE_QUERY: usize = 2048;
/// Past so many images, that number in all falls, so that the postings do not grow.
const WIDEST_UP_TO: usize = 100_000;
/// Angles are told apart in so many parts of a full circle.
pub(crate) const ORIENTATION_BINS: usize = 8;
/// Perspective and rounding spread a true rotation, so the orientation bins beside the best one count this much.
const NEIGHBOUR_SHARE: f32 = 0.3;
/// Signs that differ by this much add nothing; a firm one counts 3 and any other 1.
const UNRELATED: u32 = 38;
/// Weights are integers on this scale, so that sums do not depend on their order. No sum passes 2³².
const FULL_WEIGHT: u32 = 4096;
/// Frequencies count this many typical images beside the gallery's, so that one of one or two has weights too.
const PRIOR_IMAGES: f32 = 50.0;
const PRIOR_SHARE: f32 = 0.03;
/// A word in fewer of the images gains no more weight.
const RAREST_SHARE: f32 = 3e-4;
/// A query reads only a share of its postings if it has taken more words, or if they stand in more images than this on average.
const LONG_LIST: u64 = 1500;
const READ_SHARE: f64 = 0.6;
/// There, a word counts as twice as frequent for such a detour, and a posting must be closer than chance usually makes it.
const DOUBLING_DETOUR: f32 = 1200.0;
const CHANCE_CLOSENESS: u32 = 14;

/// One word of an image. A gallery keeps only its signs and orientation bin, but a query also knows which signs are
/// beyond doubt.
#[derive(Clone, Copy)]
pub(crate) struct Word {
    pub number: u16,
    /// Of the angle of its first feature.
    orientation_bin: u8,
    signs: u32,
    /// The dimensions in which the residual is larger than its mean.
    firm: u32,
    /// How much further it lies from a feature than that one's nearest word, in halves of a squared distance.
    detour: u16,
    /// In the gallery at hand.
    weight: u32,
    /// There, a posting that is no closer than this adds nothing.
    floor: u32,
}

/// The words of a query, in rising order.
pub(crate) struct QueryWords {
    all: Vec<Word>,
    per_descriptor: usize,
}

#[cfg(test)]
impl QueryWords {
    pub fn of(Signature { words, signs, orientation_bins }: &Signature) -> Self {
        let word = |((&number, &signs), &orientation_bin)| Word {
            number,
            orientation_bin,
            signs,
            firm: signs,
            detour: 0,
            weight: 0,
            floor: 0,
        };
        let all = words.iter().zip(signs).zip(orientation_bins).map(word).collect();
        Self { all, per_descriptor: QUERY_WORDS }
    }
}

impl Word {
    /// What a query's word adds to an image that has it with these signs.
    #[inline(always)]
    pub fn term(self, signs: u32) -> u32 {
        let difference = self.signs ^ signs;
        let closeness =
            UNRELATED.saturating_sub(difference.count_ones() + 2 * (difference & self.firm).count_ones());
        if closeness > self.floor { closeness * closeness * closeness * self.weight / FULL_WEIGHT } else { 0 }
    }

    /// The orientation bin of the rotation from a query's word to an image's, given the low bits of that one's orientation bin.
    #[inline(always)]
    pub fn rotation(self, orientation_bin: u32) -> u32 {
        orientation_bin.wrapping_sub(self.orientation_bin.into()) % ORIENTATION_BINS as u32
    }
}

/// Finds the words of built-in features.
#[derive(Clone, Copy)]
pub(crate) struct Aggregator<'a> {
    pub cpu: Cpu,
    pub workers: Workers,
    pub vocabulary: &'a Vocabulary,
}

impl Aggregator<'_> {
    /// Gives built-in features the signature of a gallery image, unless they have it.
    pub fn sign(self, features: &Features) {
        // Not `get_or_init`, which would hold a lock while other threads are set to work.
        if let Family::Sift { signature, .. } = &features.family
            && signature.get().is_none()
        {
            let all = self.aggregate(features, 1);
            _ = signature.set(Signature {
                words: all.iter().map(|word| word.number).collect(),
                signs: all.iter().map(|word| word.signs).collect(),
                orientation_bins: all.iter().map(|word| word.orientation_bin).collect(),
            });
        }
    }

    /// The words of a query; `None` for other features.
    pub fn query(self, features: &Features) -> Option<QueryWords> {
        features.is_builtin().then(|| self.query_words(features, QUERY_WORDS))
    }

    /// More words for built-in features, if a gallery of so many images calls for them.
    pub fn wider_query(self, features: &Features, images: usize) -> Option<QueryWords> {
        let per_descriptor = words_per_descriptor(features.len(), images);
        (per_descriptor > QUERY_WORDS).then(|| self.query_words(features, per_descriptor))
    }

    fn query_words(self, features: &Features, per_descriptor: usize) -> QueryWords {
        QueryWords { all: self.aggregate(features, per_descriptor), per_descriptor }
    }

    fn aggregate(self, features: &Features, words: usize) -> Vec<Word> {
        let Self { cpu, workers, vocabulary } = self;
        let codes = &features.codes;
        let bright = features.classes()[0].end;
        let share = workers.share(codes.len(), 64);
        let assigned = workers.map((0..codes.len()).step_by(share), |first| {
            let mut assigned = Vec::with_capacity(share * words);
            let mut found = Vec::new();
            dispatch!(cpu, isa => for row in first..(first + share).min(codes.len()) {
                vocabulary.nearest(isa, codes, row, words, &mut found);
                let word = |leaf: u16| 2 * u32::from(leaf) + u32::from(row >= bright);
                let detour = |leaf: u32| (leaf >> 16) - (found[0] >> 16);
                // The word, the row and the detour take 16 bits each, so that one sort of integers groups them.
                assigned.extend(found.iter().map(|&leaf| {
                    u64::from(word(leaf as u16) << 16 | row as u32) << 16 | u64::from(detour(leaf))
                }));
            });
            assigned
        });
        let mut assigned = assigned.concat();
        assigned.sort_unstable();

        let mut all = Vec::with_capacity(assigned.len());
        dispatch!(cpu, _ => for members in assigned.chunk_by(|a, b| a >> 32 == b >> 32) {
            let number = (members[0] >> 32) as u16;
            let centre = &vocabulary.leaves.row(usize::from(number / 2))[..SIFT_DIMENSIONS];
            let mut residual = [0i32; SIFT_DIMENSIONS];
            for &member in members {
                let code = &codes.row(usize::from((member >> 16) as u16))[..SIFT_DIMENSIONS];
                for (sum, (&value, &centre)) in residual.iter_mut().zip(code.iter().zip(centre)) {
                    *sum += i32::from(value) - i32::from(centre);
                }
            }
            let (total, mut signs, mut firm) = (residual.iter().map(|sum| sum.abs()).sum::<i32>(), 0, 0);
            for (bit, &sum) in residual.iter().enumerate() {
                signs |= u32::from(sum > 0) << bit;
                firm |= u32::from(sum.abs() * SIFT_DIMENSIONS as i32 > total) << bit;
            }
            // Upright edges lie in the middle of an orientation bin.
            let turns = features.keypoints[usize::from((members[0] >> 16) as u16)].angle / TAU + 2.0;
            let orientation_bin = ((turns * ORIENTATION_BINS as f32 + 0.5) as usize % ORIENTATION_BINS) as u8;
            let detour = members.iter().map(|&member| member as u16).min().unwrap_or(0);
            all.push(Word { number, orientation_bin, signs, firm, detour, weight: 0, floor: 0 });
        });
        all
    }
}

fn words_per_descriptor(descriptors: usize, images: usize) -> usize {
    let in_all =
        if images < LARGE_GALLERY { 0 } else { WIDE_QUERY * WIDEST_UP_TO / images.max(WIDEST_UP_TO) };
    (in_all / descriptors.max(1)).clamp(QUERY_WORDS, MAX_QUERY_WORDS)
}

/// In how many of a gallery's images each word stands.
#[derive(Default)]
pub(crate) struct Frequencies {
    pub counts: Vec<u32>,
}

impl Frequencies {
    pub fn new<'a>(words: usize, signatures: impl Iterator<Item = &'a Signature>) -> Self {
        let mut frequencies = Self { counts: vec![0; words] };
        for signature in signatures {
            for &word in &signature.words {
                if let Some(count) = frequencies.counts.get_mut(usize::from(word)) {
                    *count += 1;
                }
            }
        }
        frequencies
    }
}

/// The squared inverse document frequency of a word that stands in `count` of so many images, from 0 to 1.
fn weight(count: u32, images: usize) -> f32 {
    let share = (count as f32 + PRIOR_SHARE * PRIOR_IMAGES) / (images as f32 + PRIOR_IMAGES);
    (share.ln() / RAREST_SHARE.ln()).min(1.0).powi(2)
}

/// In a large gallery, the words that tell most for the postings that they cost: the rare ones, and those near their features.
fn pruned(words: Vec<Word>, is_wide: bool, frequency: &dyn Fn(u16) -> u32) -> Vec<Word> {
    let postings: u64 = words.iter().map(|word| u64::from(frequency(word.number))).sum();
    if !is_wide && postings <= LONG_LIST * words.len() as u64 {
        return words;
    }
    let cost = |word: &Word| frequency(word.number) as f32 * (1.0 + f32::from(word.detour) / DOUBLING_DETOUR);
    let (mut kept, mut read) = (Vec::new(), 0.0);
    for word in sorted_by(&words, |word| cost(word).to_bits()) {
        if read < READ_SHARE * postings as f64 {
            read += f64::from(frequency(word.number));
            kept.push(Word { floor: CHANCE_CLOSENESS, ..word });
        }
    }
    sorted_by(&kept, |word| word.number.into())
}

/// A query's words, weighted for one gallery.
pub(crate) struct Probe {
    pub words: Vec<Word>,
    /// The sum that the query's own image has, over the square root of its words.
    unit: f32,
}

impl Probe {
    /// `frequency` tells in how many of the gallery's `images` a word stands.
    pub fn new(query: &QueryWords, images: usize, frequency: &dyn Fn(u16) -> u32) -> Self {
        let weighted = |word: &Word| Word {
            weight: (weight(frequency(word.number), images) * FULL_WEIGHT as f32).ceil() as u32,
            ..*word
        };
        let words =
            pruned(query.all.iter().map(weighted).collect(), query.per_descriptor > QUERY_WORDS, frequency);
        let mean = words.iter().map(|word| word.term(word.signs) as f32).sum::<f32>() / words.len() as f32;
        Self { unit: mean * (words.len() as f32 / query.per_descriptor as f32).sqrt(), words }
    }

    /// For each word of the vocabulary, its place among the query's; past the last where the query lacks it.
    pub fn table(&self, words: usize) -> Vec<u32> {
        let mut table = vec![u32::MAX; words];
        (0..).zip(&self.words).for_each(|(place, word)| table[usize::from(word.number)] = place);
        table
    }

    /// From 0, with no word in common, to about 1 for the same image.
    pub fn score(&self, cpu: Cpu, table: &[u32], image: &Signature) -> f32 {
        const AT_ONCE: usize = 256;
        let (mut sums, mut shared) = ([0; ORIENTATION_BINS], [(0, 0); AT_ONCE]);
        dispatch!(cpu, _ => for (part, numbers) in image.words.chunks(AT_ONCE).enumerate() {
            // One word in ten is shared, at random, so those are first gathered without a branch.
            let mut count = 0;
            for (at, &number) in (part * AT_ONCE..).zip(numbers) {
                let place = table.get(usize::from(number)).copied().unwrap_or(u32::MAX);
                shared[count % AT_ONCE] = (at as u32, place);
                count += usize::from(place != u32::MAX);
            }
            for &(at, place) in &shared[..count] {
                let word = self.words[place as usize];
                sums[word.rotation(image.orientation_bins[at as usize].into()) as usize] += word.term(image.signs[at as usize]);
            }
        });
        self.score_of(&sums, image.words.len())
    }

    /// The score of an image with so many words, from the sum of its terms for each rotation.
    #[inline(always)]
    pub fn score_of(&self, sums: &[u32; ORIENTATION_BINS], image_words: usize) -> f32 {
        let sums = sums.map(|sum| sum as f32);
        let around = |bin: usize| {
            sums[bin]
                + NEIGHBOUR_SHARE
                    * (sums[(bin + 1) % ORIENTATION_BINS]
                        + sums[(bin + ORIENTATION_BINS - 1) % ORIENTATION_BINS])
        };
        let best = (0..ORIENTATION_BINS).map(around).fold(0.0, f32::max);
        if best <= 0.0 { 0.0 } else { best / (self.unit * (image_words.max(1) as f32).sqrt()) }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_query_of_few_features_in_a_large_gallery_takes_more_words() {
        let cases =
            [(250, 29_999), (250, 100_000), (250, 200_000), (250, 1_000_000), (1000, 50_000), (0, 50_000)];
        assert_eq!(
            cases.map(|(features, images)| words_per_descriptor(features, images)),
            [3, 8, 4, 3, 3, 8]
        );
    }

    #[test]
    fn where_lists_are_long_the_most_frequent_words_are_left_out() {
        let signature =
            Signature { words: vec![0, 1, 2, 3], signs: vec![0; 4], orientation_bins: vec![0; 4] };
        let read = |unit: u32| {
            let frequency = |word: u16| unit * [4, 1, 3, 2][usize::from(word)];
            let probe = Probe::new(&QueryWords::of(&signature), 100_000, &frequency);
            probe.words.iter().map(|word| word.number).collect::<Vec<_>>()
        };
        assert_eq!((read(600), read(601)), (vec![0, 1, 2, 3], vec![1, 2, 3]));
    }
}
