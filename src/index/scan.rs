//! The gallery of one call. For so few queries, a scan costs less than making an inverted file.

use std::borrow::Cow;
use std::sync::OnceLock;

use super::Candidates;
use super::asmk::{Frequencies, Probe, QueryWords};
use crate::error::Result;
use crate::features::{Kind, Listed};
use crate::runtime::workers::Workers;
use crate::simd::Cpu;

pub(crate) struct Scan {
    pub gallery: Vec<Listed>,
    frequencies: Frequencies,
    identities: OnceLock<Vec<u64>>,
}

impl Scan {
    pub fn new(words: usize, gallery: Vec<Listed>) -> Self {
        Self {
            frequencies: Frequencies::new(words, gallery.iter().filter_map(|entry| entry.signature())),
            gallery,
            identities: OnceLock::new(),
        }
    }
}

impl Candidates for Scan {
    fn count(&self) -> usize {
        self.gallery.len()
    }

    fn check_kinds(&self, check: &mut dyn FnMut(Kind) -> Result<()>) -> Result<()> {
        self.gallery.iter().enumerate().try_for_each(|(index, entry)| {
            check(entry.kind()).map_err(|error| error.about(format_args!("against gallery[{index}]")))
        })
    }

    fn global(&self, index: usize) -> (&[f32], &[u8]) {
        self.gallery[index].global()
    }

    fn identities(&self) -> Cow<'_, [u64]> {
        self.identities.get_or_init(|| self.gallery.iter().map(|entry| entry.fingerprint()).collect()).into()
    }

    fn asmk(&self, cpu: Cpu, workers: Workers, words: &QueryWords) -> Result<Vec<f32>> {
        let probe = Probe::new(words, self.count(), &|word| self.frequencies.counts[usize::from(word)]);
        let table = probe.table(self.frequencies.counts.len());
        let score = |entry: &Listed| entry.signature().map_or(0.0, |image| probe.score(cpu, &table, image));
        Ok(workers
            .map(self.gallery.chunks(workers.share(self.count(), 16)), |part| {
                part.iter().map(score).collect::<Vec<_>>()
            })
            .concat())
    }
}
