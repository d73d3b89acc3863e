//! Pictures of entries.

use image::RgbImage;

use super::{Engine, Entry, kinds};
use crate::draw::{self, Thumbnail};
use crate::error::Result;
use crate::features::Features;
use crate::image::{Image, Source};
use crate::objects::Object;
use crate::runtime::files::load;
use crate::verify::PairReport;

/// The longer side of each image of a pair, and of a photo with its objects.
const SIDE_PX: u32 = 720;
const PHOTO_PX: u32 = 1600;

impl Engine {
    /// An entry's image or, if it has none, its keypoints.
    pub fn thumbnail(&self, entry: &Entry, longer_side: u32) -> Result<Thumbnail> {
        let of_image = |image: &Image| match image.source {
            Source::Encoded(bytes) if Features::is_file(bytes) => Ok(None),
            _ => Thumbnail::of_image(self.cpu, image, longer_side).map(Some),
        };
        let found = match entry {
            Entry::Image(image) => of_image(image)?,
            Entry::Path(path) if !kinds::is_delf(path) => {
                load("entry", path, |bytes| of_image(&Source::Encoded(bytes).into()))?
            }
            _ => None,
        };
        found.map_or_else(|| Ok(Thumbnail::of_features(&*self.extract(entry)?, longer_side)), Ok)
    }

    /// The picture of a photo with the objects that were located in it, each under a name.
    pub fn draw_objects(&self, photo: &Entry, objects: &[(&Object, String)]) -> Result<RgbImage> {
        Ok(draw::objects(self.thumbnail(photo, PHOTO_PX)?, objects))
    }

    /// The picture of what [`verify_pair`](Self::verify_pair) reported of two entries.
    pub fn draw_pair(&self, query: &Entry, gallery: &Entry, report: &PairReport) -> Result<RgbImage> {
        Ok(draw::pair(report, [&self.thumbnail(query, SIDE_PX)?, &self.thumbnail(gallery, SIDE_PX)?]))
    }
}
