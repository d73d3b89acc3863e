//! The eight ways in which stored pixels can lie.

/// What makes stored pixels upright: a transposition, then a flip along x and along y.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(super) struct Orientation {
    pub transpose: bool,
    pub flip: [bool; 2],
}

impl Orientation {
    #[cfg(feature = "codecs")]
    pub fn from_exif(value: u8) -> Self {
        Self { transpose: value >= 5, flip: [matches!(value, 2 | 3 | 6 | 7), matches!(value, 3 | 4 | 7 | 8)] }
    }

    /// This orientation followed by clockwise quarter turns.
    pub fn turned(self, quarter_turns: u8) -> Self {
        (0..quarter_turns).fold(self, |o, _| Self { transpose: !o.transpose, flip: [!o.flip[1], o.flip[0]] })
    }

    /// Carries a pair of values, one for each axis, between the stored and the upright image.
    pub fn axes<T>(self, [x, y]: [T; 2]) -> [T; 2] {
        if self.transpose { [y, x] } else { [x, y] }
    }

    /// Turns packed grey pixels of the stored `size` upright.
    pub fn apply(self, mut pixels: Vec<u8>, size: [usize; 2]) -> crate::Result<Vec<u8>> {
        let [width, _] = self.axes(size);
        if self.transpose {
            let mut upright = crate::runtime::memory::zeroed(pixels.len(), "the pixels")?;
            crate::simd::transpose(&pixels, size[0], &mut upright);
            pixels = upright;
        }
        if self.flip[1] {
            pixels.reverse();
        }
        if self.flip[0] != self.flip[1] {
            pixels.chunks_exact_mut(width).for_each(<[u8]>::reverse);
        }
        Ok(pixels)
    }
}
