//! The features file; `docs/formats.md` gives its layout.

use std::sync::OnceLock;

use super::container::{Container, Reader, Writer};
use super::kind::{BINARY, FLOAT, SIFT};
use super::{Arrays, Descriptors, Encoded, Family, Features, Keypoint, SIFT_DIMENSIONS, Signature, Tokens};
use crate::error::Result;
use crate::image::{Extent, MIN_PICTURE_SIDE, Picture, Plane, Tints};
use crate::simd::Codes;

const FILE: Container = Container { name: "features", magic: *b"\x89HZFEAT\n", version: 5 };

impl Features {
    /// Whether `bytes` begin as a features file does.
    pub(crate) fn is_file(bytes: &[u8]) -> bool {
        bytes.len() >= 4 && FILE.magic.starts_with(&bytes[..bytes.len().min(FILE.magic.len())])
    }

    /// Refuses a file of this length, by its first bytes, if it is truncated or newer than the library.
    pub(crate) fn check_header(head: &[u8], length: u64) -> Result<()> {
        FILE.check_header(head, length).map(drop)
    }

    /// Checks that `bytes` are a whole features file, without reading the features.
    pub(crate) fn check_frame(bytes: &[u8]) -> Result<()> {
        FILE.open(bytes)?.skip().map(drop)
    }

    /// The bytes of a features file.
    pub fn to_bytes(&self) -> Vec<u8> {
        self.write(self.signed().unwrap_or(&Signature::default()), &self.global)
    }

    /// The file without the signature and the global descriptor, which a gallery keeps in its index.
    pub(crate) fn to_local_bytes(&self) -> Vec<u8> {
        self.write(&Signature::default(), &[])
    }

    /// The length of that file.
    pub(crate) fn local_file_length(&self) -> usize {
        let mut counter = Writer::counting();
        self.write_body(&mut counter, &Signature::default(), &[]);
        Container::sealed_length(counter.length() as u64) as usize
    }

    fn write(&self, signature: &Signature, global: &[f32]) -> Vec<u8> {
        Container { version: self.version(), ..FILE }.seal(|file| self.write_body(file, signature, global))
    }

    /// The oldest version that holds them, so that older libraries get a file that they can read.
    fn version(&self) -> u32 {
        match (&self.picture, &self.encoded) {
            _ if self.is_upright || self.tokens.is_some() => 5,
            (Some(_), _) => 4,
            (None, Some(_)) => 3,
            (None, None) => 1 + u32::from(self.is_builtin() || self.is_from_network()),
        }
    }

    fn write_body(&self, file: &mut Writer, signature: &Signature, global: &[f32]) {
        file.count(self.len());
        file.count(self.codes.dimensions());
        file.count(global.len());
        file.many(&[
            self.kind().family(),
            self.has_scales.into(),
            self.has_angles.into(),
            (!self.strengths.is_empty()).into(),
        ]);
        if self.version() >= 5 {
            file.one([self.has_picture(), self.is_upright, self.tokens.is_some()].map(u8::from));
        }
        file.one(self.extent);
        match self.has_picture() {
            true => self.keypoints.iter().for_each(|keypoint| file.one(keypoint.packed(self.extent))),
            false => file.many(&self.keypoints),
        }
        file.many(&self.strengths);
        file.many(global);
        match &self.family {
            Family::Sift { codebook, bright, .. } => {
                file.one(*codebook);
                file.count(*bright);
                file.count(signature.words.len());
                file.many(self.codes.padded());
                signature.write(file);
            }
            Family::Float(floats) => file.many(&floats.values),
            Family::Binary(bytes) => file.many(bytes),
        }
        if self.version() >= 2 {
            file.one(u8::from(self.network.is_some()));
            file.many(self.network.as_slice());
        }
        self.picture.iter().for_each(|picture| write_picture(file, picture));
        self.tokens.iter().for_each(|tokens| tokens.write(file));
        if self.version() >= 4 {
            file.one(u8::from(self.encoded.is_some()));
        }
        if let Some(Encoded { codebook, code }) = &self.encoded {
            file.one(*codebook);
            file.text(code);
        }
    }

    /// Reads a features file of this or any earlier release.
    pub fn from_bytes(bytes: &[u8]) -> Result<Self> {
        let mut file = FILE.open(bytes)?;
        let (count, dimensions, global) = (file.count()?, file.count()?, file.count()?);
        Arrays::check_limits(count, dimensions, global)?;
        let [family, has_scales, has_angles, has_strengths] = file.one::<[u8; 4]>()?;
        let [has_picture, is_upright, has_tokens] = match file.version {
            5.. => file.one::<[u8; 3]>()?.map(|flag| flag != 0),
            version => [version == 4, false, false],
        };
        if family != SIFT {
            crate::error::unless_smallest!("read features other than built-in ones");
        }
        let extent = file.one::<Extent>()?;
        let keypoints = match has_picture {
            true => file.many(count)?.into_iter().map(|packed| Keypoint::unpacked(packed, extent)).collect(),
            false => file.many(count)?,
        };
        let strengths = file.many::<f32>(if has_strengths != 0 { count } else { 0 })?;
        let global = file.many::<f32>(global)?;
        let (family, codes) = match family {
            SIFT if dimensions == SIFT_DIMENSIONS => read_sift(&mut file, count)?,
            _ if file.version >= 4 => {
                return Err(file.corrupt("its version is for built-in descriptors, and it has none"));
            }
            FLOAT => {
                let values = file.many(count * dimensions)?;
                code(&file, &keypoints, Descriptors::Float { values: &values, dimensions }, &global)?
            }
            BINARY => {
                let (row_bytes, bytes) = (dimensions / 8, file.many(count * (dimensions / 8))?);
                code(&file, &keypoints, Descriptors::Binary { bytes: &bytes, row_bytes }, &global)?
            }
            _ => return Err(file.corrupt("its descriptors are of no known kind")),
        };
        let network = (file.version >= 2 && file.one::<u8>()? != 0).then(|| file.one()).transpose()?;
        let picture = has_picture.then(|| read_picture(&mut file)).transpose()?;
        let tokens = has_tokens.then(|| Tokens::read(&mut file)).transpose()?;
        let encoded = if file.version == 3 || file.version >= 4 && file.one::<u8>()? != 0 {
            Some(Encoded { codebook: file.one()?, code: file.text()?.to_vec() })
        } else {
            None
        };
        file.finish()?;
        let (has_scales, has_angles) = (has_scales != 0, has_angles != 0);
        let features = Self {
            extent,
            keypoints,
            has_scales,
            has_angles,
            strengths,
            family,
            codes,
            global,
            network,
            encoded,
            picture,
            is_upright,
            tokens,
            signer: Default::default(),
        };
        features.check_keypoints().map_err(|cause| file.corrupt(cause))?;
        Ok(features)
    }
}

impl Signature {
    pub fn write(&self, file: &mut Writer) {
        file.many(&self.signs);
        file.many(&self.words);
        file.many(&self.orientation_bins);
    }

    pub fn read(file: &mut Reader, words: usize) -> Result<Self> {
        Ok(Self { signs: file.many(words)?, words: file.many(words)?, orientation_bins: file.many(words)? })
    }
}

fn write_picture(file: &mut Writer, picture: &Picture) {
    picture.luma.size.into_iter().for_each(|side| file.count(side));
    file.one([picture.tints.chroma.is_some(), picture.tints.opacity.is_some()].map(u8::from));
    picture.planes().for_each(|plane| file.many(&plane.pixels));
}

fn read_picture(file: &mut Reader) -> Result<Picture> {
    let size = [file.count()?, file.count()?];
    if size.iter().any(|&side| side < MIN_PICTURE_SIDE || side % 2 != 0) {
        return Err(file.corrupt("its picture has an impossible size"));
    }
    let [has_chroma, has_opacity] = file.one::<[u8; 2]>()?;
    let mut plane =
        |size: [usize; 2]| file.many(size[0].saturating_mul(size[1])).map(|pixels| Plane { pixels, size });
    let (luma, half) = (plane(size)?, size.map(|side| side / 2));
    let chroma = if has_chroma != 0 { Some([plane(half)?, plane(half)?]) } else { None };
    let opacity = (has_opacity != 0).then(|| plane(half)).transpose()?;
    Ok(Picture { luma, tints: Tints { chroma, opacity } })
}

fn read_sift(file: &mut Reader, count: usize) -> Result<(Family, Codes)> {
    let (codebook, bright, words) = (file.one()?, file.count()?, file.count()?);
    let codes = Codes::from_rows(SIFT_DIMENSIONS, bytemuck::cast_slice(file.take(count * SIFT_DIMENSIONS)?));
    let signature = OnceLock::new();
    match (file.version, words) {
        (_, 0) => {}
        // It lacks the orientation bins, so it is worked out anew.
        (..=1, _) => _ = file.take(words.saturating_mul(6))?,
        _ => _ = signature.set(Signature::read(file, words)?),
    }
    let codes = codes.filter(|_| bright <= count).ok_or_else(|| file.corrupt("a value is out of range"))?;
    Ok((Family::Sift { codebook, bright, signature }, codes))
}

/// Checks and codes stored descriptors as if a caller had just passed them.
fn code(
    file: &Reader,
    keypoints: &[Keypoint],
    descriptors: Descriptors,
    global: &[f32],
) -> Result<(Family, Codes)> {
    let points: Vec<_> = keypoints.iter().map(Keypoint::point).collect();
    let arrays = Arrays {
        points: &points,
        descriptors,
        scales: None,
        angles: None,
        strengths: None,
        global,
        size: None,
    };
    let features = Features::from_arrays(&arrays).map_err(|cause| file.corrupt(cause))?;
    Ok((features.family, features.codes))
}
