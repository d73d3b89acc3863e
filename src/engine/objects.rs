//! A gallery's ways to say what is where: locating, tracking, and its own pairs.

use std::sync::Arc;

use super::resolve::Resolver;
use super::{Engine, Entry, Gallery, Profile};
use crate::error::{ErrorKind, Result, ensure};
use crate::extract::{Encoder, Unencoded};
use crate::features::Features;
use crate::gallery::Item;
use crate::image::{Detail, Extent, Image, Role};
use crate::objects::{
    Frame, ImagePair, Located, Locator, LookCloser, Object, PairSearch, Track, Tracks, groups,
};
use crate::pipeline::Pipeline;
use crate::runtime::order::falling;
use crate::runtime::workers::Workers;

/// A pair has two chances to be shortlisted, so a shortlist that extends begins at this share of its length.
const PAIRS_SHORTLIST_DIVISOR: usize = 4;

/// The verified pairs within a gallery.
#[derive(Clone, Debug, PartialEq)]
pub struct Pairing {
    /// The gallery's list, which pairs and groups index.
    pub items: Vec<Arc<Item>>,
    /// In the order of their earlier entry.
    pub pairs: Vec<ImagePair>,
    /// Entries that show one thing. Each is in one group at most.
    pub groups: Vec<Vec<usize>>,
}

impl Engine {
    fn check_verifies(&self) -> Result<()> {
        ensure!(self.config.shortlist > 0, Config, "shortlist = 0 verifies nothing, so nothing can be found");
        self.encoder.check()
    }

    /// What scores and verifies features that are derived from built-in ones. They lack what a network gives, and so a head.
    fn pipeline_of_derived(&self, features: &Features) -> (&Pipeline, &dyn Encoder) {
        let sample = || features.subset(&[0][..features.len().min(1)], Extent::of([1, 1]));
        match features.is_builtin() && self.encoder.encode(sample().into()).is_err() {
            true => (&self.local_pipeline, &Unencoded),
            false => (&self.pipeline, &*self.encoder),
        }
    }
}

impl Gallery {
    /// Every instance of every entry in a photo, with one winner for each place. If the call is [interrupted](crate::Interrupt), it
    /// gives what it has so far where `may_be_partial`, and otherwise an error.
    pub fn locate(&self, query: &Entry, may_be_partial: bool) -> Result<Located> {
        self.engine().check_verifies()?;
        let mut objects = Vec::new();
        let outcome = self.engine().pool.run(|workers| {
            let resolver = Resolver::new(self.engine());
            resolver.with_image(query, |image| {
                self.locate_in(workers, &resolver, (query, image), Detail::Full, &mut objects)
            })
        });
        objects.sort_by_key(|object| falling(object.similarity));
        match outcome {
            Err(error) if may_be_partial && error.kind() == ErrorKind::Interrupted => {
                Ok(Located { objects, is_partial: true })
            }
            Err(error) => Err(query.blame("query", error)),
            Ok(()) => Ok(Located { objects, is_partial: false }),
        }
    }

    /// Adds to `objects` those of an entry, which has this image unless it is features.
    fn locate_in(
        &self,
        workers: Workers,
        resolver: &Resolver,
        (entry, image): (&Entry, Option<&Image>),
        detail: Detail,
        objects: &mut Vec<Object>,
    ) -> Result<()> {
        let engine = self.engine();
        let mut locate = |scene: &Arc<Features>, look_closer: &LookCloser| {
            let (pipeline, encoder) = engine.pipeline_of_derived(scene);
            self.with_view(|gallery| {
                objects.clear();
                Locator { cpu: engine.cpu, workers, pipeline, encoder, gallery, scene, look_closer }
                    .locate(objects)
            })
        };
        let Some(image) = image.filter(|_| engine.config.profile != Profile::Delg) else {
            return locate(&resolver.features(workers, entry, Role::Query)?, &|_| Ok(None));
        };
        let (sift, plan) = (&engine.sift, engine.sift.scene_plan(detail));
        image.decoded(&|width, height| plan.0.decoding_scale(width, height), |image| {
            let foreground = resolver.foreground(image, Role::Query)?;
            let extract = |image: &Image, plan| sift.features(workers, image, foreground.as_ref(), plan);
            locate(&extract(image, plan)?.into(), &|extent| {
                image.part(extent)?.map(|part| extract(&part, sift.place_plan())).transpose()
            })
        })
    }

    /// All verified pairs of entries, and their groups. `with_mirrored` also finds mirrored copies, in twice the time. `progress` is
    /// called for each entry.
    pub fn pairs(&self, with_mirrored: bool, progress: impl Fn() + Sync) -> Result<Pairing> {
        let (engine, config) = (self.engine(), self.engine().config());
        engine.check_verifies()?;
        let shortlist =
            config.shortlist.div_ceil(if config.extend_shortlist { PAIRS_SHORTLIST_DIVISOR } else { 1 });
        self.with_collection(|gallery, view| {
            view.keep_postings();
            let items: Vec<_> = view.records()?.iter().map(|record| record.item.clone()).collect();
            let (pipeline, encoder) = match with_mirrored && !items.is_empty() {
                true => engine.pipeline_of_derived(&*(gallery.features)(0)?),
                false => (&engine.pipeline, &*engine.encoder),
            };
            let search = PairSearch {
                pipeline,
                encoder,
                gallery,
                hashes: &view.hashes()?,
                shortlist,
                with_mirrored,
                is_wanted: &|_, _| true,
            };
            let pairs = engine.pool.run(|workers| search.pairs(workers, &progress))?;
            Ok(Pairing { groups: groups(items.len(), &pairs), items, pairs })
        })
    }
}

/// Follows a gallery's entries through the frames of one video.
pub struct Tracker {
    gallery: Arc<Gallery>,
    tracks: Tracks,
}

impl Tracker {
    /// It sees the gallery as that is at each frame.
    pub fn new(gallery: Arc<Gallery>) -> Result<Self> {
        gallery.engine().check_verifies()?;
        Ok(Self { gallery, tracks: Tracks::default() })
    }

    /// The gallery whose entries it follows.
    pub fn gallery(&self) -> &Arc<Gallery> {
        &self.gallery
    }

    /// Takes in the next frame, which was taken so many `seconds` after any start, and gives the tracks in the order of their
    /// first sighting. After an error it can go on with the next frame.
    pub fn update(&mut self, entry: &Entry, seconds: f64) -> Result<Vec<Track>> {
        let Self { gallery, tracks } = self;
        let engine = gallery.engine();
        let tracks = engine.pool.run(|workers| {
            let resolver = Resolver::new(engine);
            resolver.with_image(entry, |image| {
                let frame = image.map(|image| Frame::new(engine.cpu, workers, image)).transpose()?.flatten();
                tracks.update(frame.as_ref(), seconds, || {
                    let mut objects = Vec::new();
                    gallery
                        .locate_in(workers, &resolver, (entry, image), engine.config.detail, &mut objects)
                        .map(|()| objects)
                })
            })
        });
        tracks.map_err(|error| entry.blame("frame", error))
    }

    /// Ends the video, and gives the tracks that were left, all gone. The next frame begins another.
    pub fn finish(&mut self) -> Vec<Track> {
        self.tracks.finish()
    }
}
