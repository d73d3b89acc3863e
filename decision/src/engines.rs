//! The engines that extract features and shortlist them.

use std::io::Cursor;
use std::path::PathBuf;
use std::sync::Arc;

use anyhow::{Context, Result};
use hz_rerank::image::{Detail, Image, Region, Source};
use hz_rerank::learning::Observer;
use hz_rerank::{Config, Engine, Entry, Features, Profile};
use image::codecs::jpeg::JpegEncoder;
use image::{DynamicImage, ImageFormat};
use rand::{RngExt, SeedableRng};
use rand_chacha::ChaCha8Rng;
use rayon::prelude::*;

/// A trimmed image loses up to one part in so many on each side.
const TRIM: u32 = 7;

/// Those of one decision. None verifies, so what is learned does not depend on the decision that is built in. All shortlist by ASMK alone.
pub struct Engines {
    pub builtin: Engine,
    pub compact: Engine,
    pub full_detail: Engine,
    /// Only for upright features.
    pub places: Option<Engine>,
    pub observer: Observer,
}

impl Engines {
    pub fn new(upright: bool) -> Result<Self> {
        let engine = |profile, detail| {
            let mut config =
                Config { threads: 1, shortlist: 0, global_weight: 0.0, detail, ..Config::of(profile) };
            config.extract.upright = upright;
            Engine::new(config)
        };
        Ok(Self {
            builtin: engine(Profile::Builtin, Detail::Standard)?,
            compact: engine(Profile::Compact, Detail::Standard)?,
            full_detail: engine(Profile::Builtin, Detail::Full)?,
            places: upright.then(|| engine(Profile::Places, Detail::Standard)).transpose()?,
            observer: Observer::new()?,
        })
    }

    pub fn are_upright(&self) -> bool {
        self.places.is_some()
    }

    /// Each profile's.
    pub fn all(&self) -> impl Iterator<Item = &Engine> {
        [&self.builtin, &self.compact].into_iter().chain(&self.places)
    }
}

/// The features of image files. With a `seed`, each is trimmed at random, which gives it other keypoints and other chance matches.
pub fn extract(engine: &Engine, paths: &[PathBuf], seed: Option<u64>) -> Result<Vec<Arc<Features>>> {
    let features = |(index, path): (usize, &PathBuf)| {
        let bytes = std::fs::read(path).with_context(|| path.display().to_string())?;
        let mut image = Image::from(Source::Encoded(&bytes));
        if let Some(seed) = seed {
            let (mut rng, [width, height]) =
                (ChaCha8Rng::seed_from_u64(seed << 32 | index as u64), image.size()?);
            let [x, y, right, bottom] =
                [width, height, width, height].map(|side| rng.random_range(0..=side / TRIM));
            image.region = Some(Region { x, y, width: width - x - right, height: height - y - bottom });
        }
        Ok(engine.extract(&Entry::Image(image))?)
    };
    paths.par_iter().enumerate().map(features).collect()
}

/// The features of a rendered image, from the file that a user would have.
pub fn extract_rendered(engine: &Engine, image: &DynamicImage, quality: u8) -> Result<Arc<Features>> {
    let mut file = Cursor::new(Vec::new());
    match image.has_alpha() {
        true => image.write_to(&mut file, ImageFormat::Png)?,
        false => image.write_with_encoder(JpegEncoder::new_with_quality(&mut file, quality))?,
    }
    Ok(engine.extract(&Entry::Image(Source::Encoded(file.get_ref()).into()))?)
}

pub fn entries(features: &[Arc<Features>]) -> Vec<Entry<'static>> {
    features.iter().cloned().map(Entry::Features).collect()
}
