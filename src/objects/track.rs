//! Objects through the frames of a video. A frame is searched only now and then; in between, known objects are followed.

use super::Object;
use super::flow::{Frame, Template};
use crate::error::{Result, ensure};
use crate::geometry::Transform;

/// While every object is followed, one frame in so many is searched, and at least one in so many seconds.
const SEARCH_FRAMES: u64 = 12;
const SEARCH_SECONDS: f64 = 0.7;
/// While one is followed and another is in doubt, one frame in so many is.
const UNSETTLED_FRAMES: u64 = 4;
/// An object that is missed for no longer than this is still there, and one is followed for so long after it was verified.
const BRIDGE_SECONDS: f64 = 1.0;
const FOLLOW_SECONDS: f64 = 5.0;
/// An object appears once it is verified with this similarity, or in two frames.
const SURE_SIMILARITY: f32 = 0.72;
/// A followed outline moves this share of the way to where a search finds it, unless that has far more inliers.
const CORRECTION: f32 = 0.35;

/// What a frame shows of a track.
#[derive(Clone, Copy, Debug, PartialEq, Eq, serde::Serialize)]
#[serde(rename_all = "lowercase")]
pub enum TrackState {
    /// It is reported for the first time.
    Appeared,
    /// It is in view.
    Visible,
    /// It is blurred or covered, or has just left, and has its last outline.
    Hidden,
    /// It is reported for the last time.
    Gone,
}

/// One appearance of an object.
#[derive(Clone, Debug, PartialEq)]
pub struct Track {
    /// It lasts while the object is in view, and counts appearances from 1.
    pub number: u64,
    /// What the frame shows of it.
    pub state: TrackState,
    /// Its outline and transform are those of the frame, and the rest is of its best sighting.
    pub object: Object,
    /// The first and the last frame in which it was seen, counted from 0.
    pub frames: [u64; 2],
    /// Their times.
    pub seconds: [f64; 2],
}

/// A frame's number and time.
#[derive(Clone, Copy)]
struct Moment {
    frame: u64,
    seconds: f64,
}

/// An object in the frame from which it is followed.
struct Keyframe {
    object: Object,
    seconds: f64,
    /// `None` if it cannot be followed.
    template: Option<Template>,
}

struct Followed {
    /// Its number is 0 until it has appeared.
    track: Track,
    sightings: u32,
    /// The searches in a row that found another entry in its place.
    contradictions: u32,
    /// When it was last verified.
    verified_seconds: f64,
    key: Keyframe,
    /// From the keyframe to the last in which it was seen, and what the frame before that added.
    motion: Transform,
    velocity: Transform,
}

impl Followed {
    fn new(object: Object, frame: Option<&Frame>, now: Moment) -> Self {
        let template = frame.map(|frame| Template::new(frame, &object.place.core));
        let key = Keyframe { object: object.clone(), seconds: now.seconds, template };
        let track = Track {
            number: 0,
            state: TrackState::Visible,
            object,
            frames: [now.frame; 2],
            seconds: [now.seconds; 2],
        };
        Self {
            track,
            sightings: 1,
            contradictions: 0,
            verified_seconds: now.seconds,
            key,
            motion: Transform::identity(),
            velocity: Transform::identity(),
        }
    }

    fn is_seen(&self, now: Moment) -> bool {
        self.track.frames[1] == now.frame
    }

    /// Gives whether the object is sharp, if it is found.
    fn follow(&mut self, frame: &Frame, now: Moment) -> Option<bool> {
        let Keyframe { object: then, template, .. } = &self.key;
        let template = template.as_ref().filter(|_| now.seconds - self.verified_seconds <= FOLLOW_SECONDS)?;
        let velocity = std::mem::replace(&mut self.velocity, Transform::identity());
        let (motion, is_sharp) = template
            .follow(frame, self.motion.then(velocity))
            .or_else(|| template.follow(frame, self.motion))?;
        if self.track.frames[1] + 1 == now.frame {
            self.velocity =
                self.motion.inverse()?.then(motion).affine_at(self.track.object.place.core.at([0.5; 2]));
        }
        let object = &mut self.track.object;
        object.transform = motion.inverse()?.then(then.transform);
        (object.outline, object.place, self.motion) =
            (then.outline.moved(motion), then.place.moved(motion), motion);
        (self.track.frames[1], self.track.seconds[1]) = (now.frame, now.seconds);
        Some(is_sharp)
    }

    /// Takes in a sighting of its own object.
    fn confirm(&mut self, mut seen: Object, frame: Option<&Frame>, now: Moment) {
        let (known, Keyframe { object: key, seconds: key_seconds, .. }) = (&self.track.object, &self.key);
        // A sighting with far fewer inliers is of a blurred or covered frame, and a poor one to follow from.
        if self.is_seen(now) && 2 * seen.inliers < key.inliers && now.seconds - key_seconds <= BRIDGE_SECONDS
        {
            (self.sightings, self.contradictions, self.verified_seconds) =
                (self.sightings + 1, 0, now.seconds);
            return;
        }
        let (inliers, is_better) = (seen.inliers, seen.similarity > known.similarity);
        if seen.item == known.item && self.is_seen(now) && 2 * key.inliers > inliers {
            let outline = known.outline.towards(&seen.outline, CORRECTION);
            let correction = outline.transform_to(&seen.outline);
            (seen.outline, seen.transform) = correction
                .map_or((seen.outline, seen.transform), |to_seen| (outline, to_seen.then(seen.transform)));
        }
        let object = match (is_better, seen.item == known.item) {
            (true, _) => seen,
            (false, true) => Object {
                outline: seen.outline,
                place: seen.place,
                transform: seen.transform,
                data: seen.data,
                ..known.clone()
            },
            // A rival's outline is not that of its own entry, which is known only if that was followed to this frame.
            (false, false) if self.is_seen(now) => known.clone(),
            (false, false) => Object { similarity: known.similarity, ..seen },
        };
        let ([first, _], [start, _]) = (self.track.frames, self.track.seconds);
        let mut fresh = Self::new(object, frame, now);
        fresh.key.object.inliers = inliers;
        let track = Track {
            number: self.track.number,
            frames: [first, now.frame],
            seconds: [start, now.seconds],
            ..fresh.track
        };
        *self = Self { track, sightings: self.sightings + 1, velocity: self.velocity, ..fresh };
    }

    /// Whether a sighting is of its entry, or of one that was verified together with that.
    fn may_be(&self, seen: &Object) -> bool {
        let known = &self.track.object;
        known.item == seen.item || seen.rivals.contains(&known.item) || known.rivals.contains(&seen.item)
    }
}

/// The objects that are in view, or were a moment ago.
#[derive(Default)]
pub(crate) struct Tracks {
    all: Vec<Followed>,
    appearances: u64,
    last: Option<Moment>,
    searched: Option<Moment>,
}

impl Tracks {
    /// Takes in the next frame, which has no pixels if it came as features. `search` locates its objects. After an error, the frame
    /// counts as one that was not searched.
    pub fn update(
        &mut self,
        frame: Option<&Frame>,
        seconds: f64,
        search: impl FnOnce() -> Result<Vec<Object>>,
    ) -> Result<Vec<Track>> {
        let before = self.last.map_or(f64::MIN, |last| last.seconds);
        ensure!(
            seconds.is_finite() && seconds >= before,
            Argument,
            "seconds is {seconds}; it must be finite, and must not fall from frame to frame"
        );
        let now = *self.last.insert(Moment { frame: self.last.map_or(0, |last| last.frame + 1), seconds });
        let sharp = self
            .all
            .iter_mut()
            .filter_map(|followed| followed.follow(frame?, now))
            .filter(|&is_sharp| is_sharp)
            .count();
        if self.is_search_due(now, sharp > 0) {
            self.take_in(search()?, frame, now);
            self.searched = Some(now);
        }
        Ok(self.report(now))
    }

    /// Ends every track, as the end of a video does.
    pub fn finish(&mut self) -> Vec<Track> {
        let appeared = std::mem::take(self).all.into_iter().filter(|followed| followed.track.number > 0);
        appeared.map(|followed| Track { state: TrackState::Gone, ..followed.track }).collect()
    }

    fn is_search_due(&self, now: Moment, is_sharp: bool) -> bool {
        let missed = |followed: &Followed| now.frame - followed.track.frames[1];
        // An object that is missed in one frame is most likely blurred, and one that is missed for long has left.
        let is_following =
            self.all.iter().any(|followed| missed(followed) <= 1 && followed.key.template.is_some());
        let Some(then) = self.searched.filter(|_| is_following) else { return true };
        let is_in_doubt = |followed: &Followed| {
            followed.track.number == 0
                || followed.contradictions > 0
                || (2..SEARCH_FRAMES).contains(&missed(followed))
        };
        let interval = if self.all.iter().any(is_in_doubt) { UNSETTLED_FRAMES } else { SEARCH_FRAMES };
        // A search would find little in a blurred frame, so it waits a while for a sharp one.
        now.frame - then.frame >= interval + if is_sharp { 0 } else { UNSETTLED_FRAMES }
            || now.seconds - then.seconds >= SEARCH_SECONDS
    }

    fn take_in(&mut self, objects: Vec<Object>, frame: Option<&Frame>, now: Moment) {
        let mut is_taken = vec![false; self.all.len()];
        let mut elsewhere = Vec::new();
        for seen in objects {
            let at_place = (0..is_taken.len())
                .filter(|&at| !is_taken[at] && self.all[at].track.object.place.is_at(&seen.place));
            match at_place.min_by_key(|&at| !self.all[at].may_be(&seen)) {
                Some(at) if self.all[at].may_be(&seen) => {
                    self.all[at].confirm(seen, frame, now);
                    is_taken[at] = true;
                }
                Some(at) if self.all[at].is_seen(now) => {
                    // A look-alike may win in one poor frame. If it wins again, it has taken the object's place.
                    let followed = &mut self.all[at];
                    followed.contradictions += 1;
                    if followed.contradictions > 1 {
                        followed.key.template = None;
                        elsewhere.push(seen);
                    }
                }
                _ => elsewhere.push(seen),
            }
        }
        // Where like objects have crossed, the one behind may have been followed onto the one in front.
        for at in (0..is_taken.len()).filter(|&at| !is_taken[at]) {
            let own = &self.all[at].track.object;
            let is_there = |other: &Followed| other.may_be(own) && other.track.object.place.is_at(&own.place);
            if self.all[at].is_seen(now)
                && self.all.iter().zip(&is_taken).any(|(other, &is_taken)| is_taken && is_there(other))
            {
                (self.all[at].key.template, self.all[at].track.frames[1]) = (None, now.frame - 1);
            }
        }
        for seen in elsewhere {
            // An object that was lost may have moved far meanwhile.
            let distance = |at: usize| {
                let [here, there] =
                    [&seen, &self.all[at].track.object].map(|object| object.place.core.at([0.5; 2]));
                (here[0] - there[0]).hypot(here[1] - there[1]) as u32
            };
            let lost =
                (0..is_taken.len()).filter(|&at| !self.all[at].is_seen(now) && self.all[at].may_be(&seen));
            match lost.min_by_key(|&at| distance(at)) {
                Some(at) => self.all[at].confirm(seen, frame, now),
                None => self.all.push(Followed::new(seen, frame, now)),
            }
        }
    }

    fn report(&mut self, now: Moment) -> Vec<Track> {
        let mut tracks = Vec::new();
        self.all.retain_mut(|followed| {
            let is_seen = followed.is_seen(now);
            let Followed { track, sightings, verified_seconds, .. } = followed;
            // One that has not appeared is not kept by being followed.
            let has_ended = now.seconds - if track.number > 0 { track.seconds[1] } else { *verified_seconds }
                > BRIDGE_SECONDS;
            track.state = match (has_ended, is_seen) {
                (true, _) => TrackState::Gone,
                (_, true) => TrackState::Visible,
                (_, false) => TrackState::Hidden,
            };
            if track.number == 0 && (*sightings > 1 || track.object.similarity >= SURE_SIMILARITY) {
                self.appearances += 1;
                (track.number, track.state) = (self.appearances, TrackState::Appeared);
            }
            tracks.extend((track.number > 0).then(|| track.clone()));
            track.state != TrackState::Gone
        });
        tracks
    }
}
