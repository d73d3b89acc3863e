//! The fixed camera of an engine, which may be changed while calls are under way.

use std::sync::{Arc, PoisonError, RwLock};

use super::Entry;
use crate::error::{Result, error};
use crate::image::{Camera, Image, Source};
use crate::runtime::files::load;
use crate::runtime::process::PerProcess;
use crate::simd::Cpu;

pub(super) struct CameraSlot(PerProcess<RwLock<Option<Arc<Camera>>>>);

impl Default for CameraSlot {
    fn default() -> Self {
        Self(PerProcess::new(RwLock::default()))
    }
}

impl CameraSlot {
    fn slot(&self) -> &RwLock<Option<Arc<Camera>>> {
        self.0.get(|parent| RwLock::new(parent.try_read().ok().and_then(|camera| camera.clone())))
    }

    pub fn get(&self) -> Option<Arc<Camera>> {
        self.slot().read().unwrap_or_else(PoisonError::into_inner).clone()
    }

    pub fn set(&self, cpu: Cpu, background: Option<&Entry>, mask: Option<&Entry>) -> Result<()> {
        let camera = with_image("background", background, |background| {
            with_image("mask", mask, |mask| Camera::new(cpu, background, mask))
        })?;
        *self.slot().write().unwrap_or_else(PoisonError::into_inner) =
            background.or(mask).map(|_| Arc::new(camera));
        Ok(())
    }
}

pub(super) fn with_image<T>(
    name: &str,
    entry: Option<&Entry>,
    job: impl FnOnce(Option<&Image>) -> Result<T>,
) -> Result<T> {
    match entry {
        None => job(None),
        Some(Entry::Image(image)) => job(Some(image)),
        Some(Entry::Path(path)) => {
            job(Some(&Source::Encoded(&load(name, path, |bytes| Ok(bytes.to_vec()))?).into()))
        }
        Some(Entry::Features(_)) => Err(error!(Argument, "the {name} must be an image, not features")),
    }
}
