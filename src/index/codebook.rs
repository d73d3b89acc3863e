//! What the extractor has learned, and its file; `docs/formats.md` gives the layout.

use super::{Projection, RAW_DIMENSIONS, Vocabulary};
use crate::error::Result;
use crate::features::SIFT_DIMENSIONS;
use crate::features::container::Container;
use crate::simd::{Codes, Cpu};

const FILE: Container = Container { name: "codebook", magic: *b"\x89HZCODE\n", version: 1 };

pub(crate) struct Codebook {
    pub projection: Projection,
    pub vocabulary: Vocabulary,
    /// The file's checksum, which features carry.
    pub hash: u64,
}

impl Codebook {
    /// Made by `make codebook`; `docs/method.md` names its sources. Once released it never changes, since
    /// stored features are comparable only under the codebook that made them.
    /// The smallest core has none, since an export brings its own.
    pub fn builtin_file() -> &'static [u8] {
        if cfg!(smallest) { &[] } else { include_bytes!("builtin.codebook") }
    }

    pub fn is_file(bytes: &[u8]) -> bool {
        bytes.starts_with(&FILE.magic)
    }

    pub fn from_bytes(cpu: Cpu, bytes: &[u8]) -> Result<Self> {
        let mut file = FILE.open(bytes)?;
        let (branches, leaves) = (file.count()?, file.count()?);
        let projection = Projection { mean: file.many(RAW_DIMENSIONS)?, weights: file.many(RAW_DIMENSIONS)? };
        let sizes = file.many(branches)?;
        let mut centres = |count: usize| -> Result<Option<Codes>> {
            Ok(Codes::from_rows(SIFT_DIMENSIONS, &file.many(count.saturating_mul(SIFT_DIMENSIONS))?))
        };
        let centres = centres(branches)?.zip(centres(leaves)?);
        let hash = file.finish()?;
        let finite =
            projection.mean.iter().chain(projection.weights.as_flattened()).all(|value| value.is_finite());
        let vocabulary = centres.and_then(|(branches, leaves)| Vocabulary::new(cpu, branches, leaves, sizes));
        let vocabulary =
            vocabulary.filter(|_| finite).ok_or_else(|| file.corrupt("a value is out of range"))?;
        Ok(Self { projection, vocabulary, hash })
    }

    /// The file that holds a projection and a vocabulary.
    pub fn file_of(projection: &Projection, vocabulary: &Vocabulary) -> Vec<u8> {
        FILE.seal(|file| {
            file.count(vocabulary.branches.len());
            file.count(vocabulary.leaves.len());
            file.many(&projection.mean);
            file.many(&projection.weights);
            file.many(&vocabulary.sizes);
            vocabulary.branches.rows().chain(vocabulary.leaves.rows()).for_each(|centre| file.many(centre));
        })
    }
}
