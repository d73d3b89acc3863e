//! What the shortlist needs of an image's features, which is about a twelfth of them.

use std::sync::Arc;

use super::{Features, Kind, Signature};

pub(crate) struct Brief {
    kind: Kind,
    signature: Option<Signature>,
    global: Vec<f32>,
    code: Vec<u8>,
    fingerprint: u64,
}

/// A gallery image as far as it is at hand.
#[derive(Clone)]
pub(crate) enum Listed {
    Whole(Arc<Features>),
    Brief(Arc<Brief>),
}

impl Listed {
    /// The same without the local features. Its signature, if the scorer wants one, has been worked out.
    pub fn brief(&self) -> Self {
        let (kind, signature, (global, code)) = (self.kind(), self.signature().cloned(), self.global());
        Self::Brief(
            Brief {
                kind,
                signature,
                global: global.into(),
                code: code.into(),
                fingerprint: self.fingerprint(),
            }
            .into(),
        )
    }

    pub fn whole(&self) -> Option<&Arc<Features>> {
        if let Self::Whole(features) = self { Some(features) } else { None }
    }

    pub fn kind(&self) -> Kind {
        match self {
            Self::Whole(features) => features.kind(),
            Self::Brief(brief) => brief.kind,
        }
    }

    pub fn signature(&self) -> Option<&Signature> {
        match self {
            Self::Whole(features) => features.signature(),
            Self::Brief(brief) => brief.signature.as_ref(),
        }
    }

    /// The global descriptor and its compressed code. Either may be empty.
    pub fn global(&self) -> (&[f32], &[u8]) {
        match self {
            Self::Whole(features) => (&features.global, features.code()),
            Self::Brief(brief) => (&brief.global, &brief.code),
        }
    }

    pub fn fingerprint(&self) -> u64 {
        match self {
            Self::Whole(features) => features.fingerprint(),
            Self::Brief(brief) => brief.fingerprint,
        }
    }

    /// The memory that it takes.
    pub fn bytes(&self) -> usize {
        match self {
            Self::Whole(features) => features.bytes(),
            Self::Brief(brief) => {
                let words = brief.signature.as_ref().map_or(0, |signature| signature.words.len());
                size_of::<Brief>() + 7 * words + size_of_val(&*brief.global) + brief.code.len()
            }
        }
    }
}
