//! Learning a codebook from a user's images.

#[cfg(feature = "network")]
mod whitening;

use std::path::Path;

use super::readable::{Placed, with_readable};
use super::resolve::Resolver;
use super::{Engine, Entry};
use crate::error::{Result, check_range, ensure};
use crate::features::SIFT_DIMENSIONS;
use crate::features::mirror_code;
use crate::image::{Image, Source};
use crate::index::{Codebook, Projection, Scatter, Vocabulary};
use crate::runtime::files::load;
use crate::runtime::workers::Workers;
use crate::simd::Codes;

/// A projection needs many times more descriptors than it has dimensions.
const MIN_DESCRIPTORS: usize = 2000;
/// A few million descriptors settle the largest vocabulary; of more images, an even sample is taken.
const MAX_IMAGES: usize = 4000;
/// Images whose sums are held at once.
const BATCH: usize = 32;

impl Engine {
    /// Learns a codebook of about `words` words or, under the profiles `delg` and `places`, a PCA, and gives the bytes of its file.
    /// `progress` is called for each image that is read, with the number of reads in all.
    pub fn learn_codebook(
        &self,
        images: &[&Path],
        words: usize,
        progress: impl Fn(usize) + Sync,
    ) -> Result<Vec<u8>> {
        #[cfg(feature = "network")]
        if matches!(self.config.profile, super::Profile::Delg | super::Profile::Places) {
            return Ok(whitening::learn(self, images, progress)?.to_bytes());
        }
        check_range("words", words, 2..=1 << 16)?;
        let images = sample(images, MAX_IMAGES);
        let done = || progress(2 * images.len());
        self.on_sample(&images, |workers| {
            let mut scatter = Scatter::new(&[], &[]);
            for batch in images.chunks(BATCH) {
                let of_image = |&(index, path): &(usize, &Path)| {
                    read(index, path, |image| self.sift.scatter(image, index as u64)).inspect(|_| done())
                };
                workers.try_map(batch, of_image)?.iter().for_each(|part| scatter.add(part));
            }
            let count = scatter.count();
            ensure!(
                count >= MIN_DESCRIPTORS,
                Argument,
                "the images have {count} features; a codebook needs {MIN_DESCRIPTORS}"
            );
            let projection = Projection::learn(&scatter);

            let parts = workers.try_map(&images, |&(index, path)| {
                read(index, path, |image| self.sift.training_codes(image, &projection)).inspect(|_| done())
            })?;
            // Mirror images double the variety, and keep the vocabulary from fitting these images too closely.
            let _claim = crate::runtime::memory::claim(8 * count * (SIFT_DIMENSIONS + 8), "the vocabulary")?;
            let mut descriptors = Codes::with_capacity(SIFT_DIMENSIONS, 2 * count);
            for code in parts.iter().flat_map(Codes::rows) {
                descriptors.push(code);
                descriptors.push(&mirror_code(code));
            }
            Ok(Codebook::file_of(
                &projection,
                &Vocabulary::learn(self.cpu, workers, &descriptors, words / 2)?,
            ))
        })
    }

    /// Runs a job on a sample of images, once all of them are found readable.
    fn on_sample<T: Send>(
        &self,
        images: &[(usize, &Path)],
        job: impl FnOnce(Workers) -> Result<T> + Send,
    ) -> Result<T> {
        let entries: Vec<_> = images.iter().map(|&(index, path)| (index, Entry::Path(path))).collect();
        let placed = entries.iter().map(|(index, entry)| Placed { array: "images", index: *index, entry });
        self.pool.run(|workers| with_readable(workers, &Resolver::new(self), placed, |_| job(workers)))
    }
}

/// At most `count` of the images, evenly spread, each with its index.
fn sample<'a>(images: &[&'a Path], count: usize) -> Vec<(usize, &'a Path)> {
    images.iter().copied().enumerate().step_by(images.len().div_ceil(count).max(1)).collect()
}

fn read<T>(index: usize, path: &Path, job: impl FnOnce(&Image) -> Result<T>) -> Result<T> {
    load(format_args!("images[{index}]"), path, |bytes| job(&Source::Encoded(bytes).into()))
}
