//! Finds every instance of every entry in a photo. Each tile has a shortlist of its own, whose entries propose places. The part of
//! the photo at a place is then searched as any query is, and the best verified entry claims the features around its inliers.

use std::collections::HashMap;
use std::ops::Range;
use std::sync::Arc;

use super::{Object, Place, scene};
use crate::error::Result;
use crate::extract::Encoder;
use crate::features::Features;
use crate::gallery::{Item, View};
use crate::geometry::Outline;
use crate::image::Extent;
use crate::index::Candidates;
use crate::pipeline::Pipeline;
use crate::runtime::order::falling;
use crate::runtime::workers::Workers;
use crate::simd::Cpu;
use crate::verify::{PairReport, Proposal, Proposer, QueryVerifier, Verdict};

/// The shortlist is divided by this for a tile or a place, which show far less than a photo.
const SHORTLIST_DIVISOR: usize = 14;
/// The whole photo gets so many such runs of entries, and so does a place that is in doubt.
const RUNS: usize = 3;
/// The best evidence at a place that is in doubt, as a multiple of what verifies.
const DOUBT: Range<f32> = 0.3..1.3;
/// A proposal of less weight is chance far more often than not.
const MIN_WEIGHT: f32 = 3.0;
/// A place reaches this share of its size beyond the entry's body.
const MARGIN: f32 = 0.07;
/// A place is searched again where the winner has less than this share inside it.
const MIN_SHARE_SEEN: f32 = 0.75;
/// An entry is the whole of another if it holds that one and has this many times its area.
const WHOLE_AREA: f32 = 1.5;

/// Extracts a part of the photo anew, if its pixels are there.
pub(crate) type LookCloser<'a> = dyn Fn(Extent) -> Result<Option<Features>> + Sync + 'a;

/// One photo against one gallery.
pub(crate) struct Locator<'a> {
    pub cpu: Cpu,
    pub workers: Workers,
    pub pipeline: &'a Pipeline,
    /// Gives a window what the pipeline scores by.
    pub encoder: &'a dyn Encoder,
    pub gallery: &'a View<'a>,
    pub scene: &'a Arc<Features>,
    pub look_closer: &'a LookCloser<'a>,
}

/// What is known so far.
struct State<'a> {
    objects: &'a mut Vec<Object>,
    /// For each of them, where its inliers are in the photo.
    inliers: Vec<Vec<[f32; 2]>>,
    /// For each of the photo's features, whether it belongs to an object.
    is_claimed: Vec<bool>,
    /// The places that have been searched, each with the weight of its proposal.
    searched: Vec<(Place, f32)>,
    /// The features of the entries that have been shortlisted.
    entries: HashMap<usize, Arc<Features>>,
}

/// A verified entry, with its report and the other entries that are verified at its place.
struct Winner {
    entry: usize,
    report: PairReport,
    place: Place,
    rivals: Vec<Arc<Item>>,
}

impl Locator<'_> {
    /// Adds the objects to a list, which has those found so far if the call is interrupted.
    pub fn locate(&self, objects: &mut Vec<Object>) -> Result<()> {
        let is_claimed = vec![false; self.scene.len()];
        let state = &mut State {
            objects,
            inliers: Vec::new(),
            is_claimed,
            searched: Vec::new(),
            entries: HashMap::new(),
        };
        if !self.scene.is_builtin() {
            // Other features cannot be cut into windows.
            let shortlist = self.shortlist(self.scene.clone(), self.pipeline.shortlist)?;
            let winner = self.winner_among(state, self.scene, &shortlist)?;
            return winner.map_or(Ok(()), |winner| self.accept(state, winner));
        }
        for tile in scene::tiles(self.scene) {
            // An object and its look-alikes may fill a shortlist, so a tile is searched again without it.
            while self.search_tile(state, tile)? {}
        }
        Ok(())
    }

    /// Whether it gave a new object.
    fn search_tile(&self, state: &mut State, tile: Extent) -> Result<bool> {
        let indices = scene::window(self.scene, &Outline::of(tile), |index| !state.is_claimed[index]);
        let window = self.encoder.encode(self.scene.subset(&indices, tile).into())?;
        // From a thousand entries on, each tenfold has about two more runs of them that score well by chance.
        let runs = (2 * self.gallery.count().max(100).ilog10() as usize - 4).max(1);
        let length = self.length(if tile == self.scene.extent { runs.max(RUNS) } else { runs });
        let shortlist = self.shortlist(window.clone(), length)?;
        self.fetch(state, &shortlist)?;
        let proposer = Proposer::new(self.cpu, &window);
        let proposals =
            self.workers.try_map(&shortlist, |entry| Ok(proposer.propose(&state.entries[entry])))?;
        let mut proposals: Vec<_> =
            shortlist.into_iter().zip(proposals).filter_map(|(entry, found)| Some((entry, found?))).collect();
        proposals.sort_by_key(|(_, proposal)| falling(proposal.weight));
        let count = state.objects.len();
        for (entry, Proposal { transform, weight, points, inliers }) in
            proposals.into_iter().filter(|(_, proposal)| proposal.weight >= MIN_WEIGHT)
        {
            let Some(place) = Place::new(&state.entries[&entry], transform, &points) else { continue };
            let claimed = inliers.iter().filter(|&&inlier| state.is_claimed[indices[inlier]]).count();
            let is_known = 2 * claimed > inliers.len()
                || state.objects.iter().any(|object| object.place.is_at(&place))
                || state.searched.iter().any(|(other, before)| weight < 2.0 * before && other.is_at(&place));
            if !is_known {
                state.searched.push((place, weight));
                self.search_place(state, entry, place)?;
            }
        }
        Ok(state.objects.len() > count)
    }

    /// Searches the place that an entry proposes.
    fn search_place(&self, state: &mut State, entry: usize, proposed: Place) -> Result<()> {
        let Some(mut winner) = self.winner_at(state, entry, proposed.body)? else { return Ok(()) };
        if winner.place.body.share_in(&proposed.body.widened(MARGIN)) < MIN_SHARE_SEEN {
            let Some(whole) = self.winner_at(state, winner.entry, winner.place.body)? else {
                return Ok(());
            };
            winner = whole;
        }
        self.accept(state, winner)
    }

    /// Searches the part of the photo where an entry's body would be, and looks closer if that leaves doubt.
    fn winner_at(&self, state: &mut State, entry: usize, body: Outline) -> Result<Option<Winner>> {
        let (run, outline) = (self.length(1), body.widened(MARGIN));
        let indices = scene::window(self.scene, &outline, |_| true);
        let window = self
            .encoder
            .encode(self.scene.subset_with_picture(&indices, outline.within(self.scene.extent)).into())?;
        let mut shortlist = self.shortlist(window.clone(), self.length(RUNS) - 1)?;
        shortlist.retain(|&other| other != entry);
        shortlist.insert(0, entry);
        let verifier = self.pipeline.verifier.prepare(&window);
        let (mut verdicts, mut best) = (Vec::new(), 0.0);
        for entries in shortlist.chunks(run) {
            verdicts.extend(self.verdicts(state, &*verifier, entries)?);
            verdicts.sort_by_key(|(_, verdict)| falling(verdict.evidence));
            best = verdicts[0].1.evidence;
            if !DOUBT.contains(&best) {
                break;
            }
        }
        if DOUBT.contains(&best)
            && let Some(closer) = (self.look_closer)(body.widened(2.0 * MARGIN).within(self.scene.extent))?
        {
            let likeliest: Vec<_> = verdicts.iter().take(run.div_ceil(2)).map(|&(entry, _)| entry).collect();
            if let Some(winner) =
                self.winner_among(state, &*self.encoder.encode(closer.into())?, &likeliest)?
            {
                return Ok(Some(winner));
            }
        }
        self.winner(state, &*verifier, verdicts)
    }

    fn winner_among(
        &self,
        state: &mut State,
        window: &Features,
        entries: &[usize],
    ) -> Result<Option<Winner>> {
        let verifier = self.pipeline.verifier.prepare(window);
        let verdicts = self.verdicts(state, &*verifier, entries)?;
        self.winner(state, &*verifier, verdicts)
    }

    fn verdicts(
        &self,
        state: &mut State,
        verifier: &dyn QueryVerifier,
        entries: &[usize],
    ) -> Result<Vec<(usize, Verdict)>> {
        self.fetch(state, entries)?;
        self.workers.try_map(entries, |&entry| Ok((entry, verifier.verdict(&state.entries[&entry])?)))
    }

    /// The best verified entry or, if that is a detail of another under its label, the whole.
    fn winner(
        &self,
        state: &State,
        verifier: &dyn QueryVerifier,
        mut verdicts: Vec<(usize, Verdict)>,
    ) -> Result<Option<Winner>> {
        verdicts.retain(|(_, verdict)| verdict.evidence >= 1.0);
        verdicts.sort_by_key(|(_, verdict)| falling(verdict.evidence));
        let Some(&(_, detail)) = verdicts.first() else { return Ok(None) };
        let items = verdicts.iter().map(|&(entry, _)| Ok(self.gallery.record(entry)?.item.clone()));
        let mut items = items.collect::<Result<Vec<_>>>()?;
        let is_whole = |(&(_, whole), item): (&(usize, Verdict), &Arc<Item>)| {
            let holds = whole.outline.zip(detail.outline).is_some_and(|(whole, detail)| {
                whole.area() > WHOLE_AREA * detail.area() && detail.share_in(&whole) > 0.9
            });
            holds && item.label == items[0].label && 2.0 * whole.evidence > detail.evidence
        };
        let chosen = verdicts.iter().zip(&items).position(is_whole).unwrap_or(0);
        let entry = verdicts[chosen].0;
        let report = verifier.report(&state.entries[&entry])?;
        let place = report
            .transform
            .and_then(|transform| Place::new(&state.entries[&entry], transform, &report.points));
        items.remove(chosen);
        Ok(place.map(|place| Winner { entry, report, place, rivals: items }))
    }

    /// The length of a shortlist of so many runs.
    fn length(&self, runs: usize) -> usize {
        runs * self.pipeline.shortlist.div_ceil(SHORTLIST_DIVISOR)
    }

    /// The best entries for a window.
    fn shortlist(&self, window: Arc<Features>, length: usize) -> Result<Vec<usize>> {
        let scorer = &self.pipeline.scorer;
        let scores =
            scorer.scores(self.workers, &scorer.prepare_query(self.workers, window)?, self.gallery)?;
        Ok(scores.shortlist(length, |_| true)?.unwrap_or_default())
    }

    fn fetch(&self, state: &mut State, entries: &[usize]) -> Result<()> {
        let new: Vec<_> =
            entries.iter().copied().filter(|entry| !state.entries.contains_key(entry)).collect();
        let features = self.workers.try_map(&new, |&entry| self.gallery.features(entry))?;
        state.entries.extend(new.into_iter().zip(features));
        Ok(())
    }

    /// Makes a winner an object, unless its place has a better one.
    fn accept(&self, state: &mut State, Winner { entry, report, place, rivals }: Winner) -> Result<()> {
        let Some((transform, outline)) = report.transform.zip(report.outline) else { return Ok(()) };
        let (record, extent) = (self.gallery.record(entry)?, state.entries[&entry].extent);
        scene::explained(self.scene, &report, extent).for_each(|index| state.is_claimed[index] = true);
        let object = Object {
            item: record.item.clone(),
            data: self.gallery.data(&record)?,
            similarity: report.similarity,
            inliers: report.inliers.len(),
            transform,
            outline,
            place,
            rivals,
        };
        let points: Vec<_> = report.points.iter().map(|&[point, _]| point).collect();
        let is_there = |&known: &usize| {
            let theirs = &state.objects[known].place;
            theirs.is_at(&place)
                || place.overlies(theirs, &state.inliers[known])
                || theirs.overlies(&place, &points)
        };
        let there: Vec<_> = (0..state.objects.len()).filter(is_there).collect();
        let beats = |known: &Object| {
            let is_whole = |whole: &Object, detail: &Object| {
                whole.item.label == detail.item.label
                    && whole.place.core.area() > WHOLE_AREA * detail.place.core.area()
                    && whole.outline.area() > WHOLE_AREA * detail.outline.area()
            };
            is_whole(&object, known) || !is_whole(known, &object) && object.similarity > known.similarity
        };
        if there.iter().all(|&known| beats(&state.objects[known])) {
            for &known in there.iter().rev() {
                state.objects.remove(known);
                state.inliers.remove(known);
            }
            state.objects.push(object);
            state.inliers.push(points);
        }
        Ok(())
    }
}
