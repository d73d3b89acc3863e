//! Small sets of images in which it is known which show the same thing, to learn and to test a verdict on.

use image::imageops::{self, FilterType};
use image::{DynamicImage, Rgb, RgbImage};
use rand::RngExt;

use crate::studio::{Studio, paste, size_of};
use crate::troubles::Watermark;
use crate::{Trouble, seeded};

/// What a family shows.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Kind {
    OneWatermarkTwoPhotos,
    OneTilingTwoPhotos,
    OneApplicationTwoPages,
    OneDesignTwoColours,
    OneDeskTwoObjects,
    OneGridTwoPuzzles,
    OneSeriesTwoCovers,
    OneWordTwoSigns,
    TwoCodes,
    TwoPagesOrWalls,
    MirrorImages,
    /// Photos of an object under one trouble.
    Troubled(Trouble),
    /// The same file, and copies of it.
    Copies,
    /// In this and the next, no image shows the object alone.
    TwoPhotos,
    OneObjectTwoDesks,
    ObjectAtTopEdge,
    ObjectRepeated,
    TransparentLogo,
    /// This and the next need `detail = "full"`.
    SmallObjectInLargePhoto,
    CropOfLargePhoto,
}

use Kind::*;

/// One image of a family.
pub struct Shot {
    /// Shots of the same thing have the same number.
    pub subject: usize,
    /// Whether a gallery would hold it. Two shots of which neither is one make no pair.
    pub is_reference: bool,
    pub image: DynamicImage,
}

pub struct Family(pub Vec<Shot>);

impl Family {
    /// The indices of a query and a reference, and whether they show the same thing.
    pub fn pairs(&self) -> Vec<([usize; 2], bool)> {
        let all =
            (0..self.0.len()).flat_map(|query| (0..self.0.len()).map(move |reference| [query, reference]));
        all.filter(|&[query, reference]| {
            self.0[reference].is_reference && (!self.0[query].is_reference || query > reference)
        })
        .map(|pair| (pair, self.0[pair[0]].subject == self.0[pair[1]].subject))
        .collect()
    }

    /// The first image of each subject is its reference.
    fn of<T: Into<DynamicImage>>(subjects: impl IntoIterator<Item = Vec<T>>) -> Self {
        let shots = subjects.into_iter().enumerate().flat_map(|(subject, images)| {
            images.into_iter().enumerate().map(move |(index, image)| Shot {
                subject,
                is_reference: index == 0,
                image: image.into(),
            })
        });
        Self(shots.collect())
    }
}

impl Kind {
    /// Those with two subjects that share a part.
    pub const DIFFERENT: [Self; 11] = [
        OneWatermarkTwoPhotos,
        OneTilingTwoPhotos,
        OneApplicationTwoPages,
        OneDesignTwoColours,
        OneDeskTwoObjects,
        OneGridTwoPuzzles,
        OneSeriesTwoCovers,
        OneWordTwoSigns,
        TwoCodes,
        TwoPagesOrWalls,
        MirrorImages,
    ];

    /// Those with one subject.
    pub fn same() -> impl Iterator<Item = Self> {
        let others = [
            Copies,
            TwoPhotos,
            OneObjectTwoDesks,
            ObjectAtTopEdge,
            ObjectRepeated,
            TransparentLogo,
            SmallObjectInLargePhoto,
            CropOfLargePhoto,
        ];
        Trouble::ALL.into_iter().map(Troubled).chain(others)
    }

    pub fn needs_full_detail(self) -> bool {
        matches!(self, SmallObjectInLargePhoto | CropOfLargePhoto)
    }

    /// A family made of these photos or, if there are none, of rendered scenes.
    pub fn render(self, seed: u64, photos: &[RgbImage]) -> Family {
        let number = Self::DIFFERENT.into_iter().chain(Self::same()).position(|kind| kind == self);
        let studio = &mut Studio::new(seeded(100 + number.unwrap_or_default() as u64, seed), photos);
        let designs = match self {
            OneWatermarkTwoPhotos => return watermarked(studio, Studio::watermark),
            OneTilingTwoPhotos => return watermarked(studio, Studio::tiling),
            OneDeskTwoObjects => return on_one_desk(studio),
            OneApplicationTwoPages => studio.pages(),
            OneDesignTwoColours => studio.flavours(),
            OneGridTwoPuzzles => studio.grids(),
            OneSeriesTwoCovers => studio.series(),
            OneWordTwoSigns => studio.signs(),
            TwoCodes => studio.codes(),
            TwoPagesOrWalls => studio.textures(),
            MirrorImages => {
                let artwork = object(studio);
                [imageops::flip_horizontal(&artwork), artwork]
            }
            TransparentLogo => {
                let logo = studio.logo();
                let photos =
                    [(); 2].map(|()| studio.printed(&logo)).map(|card| ordinary_photo(studio, &card).into());
                return Family::of([[DynamicImage::from(logo)].into_iter().chain(photos).collect()]);
            }
            _ => return Family::of([self.one_subject(studio)]),
        };
        Family::of(designs.map(|design| {
            let photo =
                if studio.chance(0.8) { ordinary_photo(studio, &design) } else { copy(studio, &design) };
            vec![design, photo]
        }))
    }

    fn one_subject(self, studio: &mut Studio) -> Vec<RgbImage> {
        let object = object(studio);
        match self {
            Troubled(trouble) => {
                let mut troubles = vec![trouble];
                let alone = studio.photograph(&object, &troubles);
                troubles.extend(
                    studio.chance(0.5).then(|| studio.one_of(&[Trouble::OtherLight, Trouble::Blurred])),
                );
                let other = if studio.chance(0.3) && trouble_is_of_the_camera(trouble) {
                    studio.develop(object.clone(), &troubles)
                } else {
                    studio.photograph(&object, &troubles)
                };
                vec![object, alone, other]
            }
            Copies => vec![object.clone(), copy(studio, &object), object],
            TwoPhotos => (0..3).map(|_| ordinary_photo(studio, &object)).collect(),
            OneObjectTwoDesks => {
                let (frame, share, slack) =
                    (studio.frame(), studio.number(0.4..0.85), studio.one_of(&[0.03, 0.2, 0.45]));
                let on_a_desk = |_| {
                    let (desk, share) = (studio.photo(frame), share * studio.number(0.88..1.12));
                    on_desk(studio, &object, desk, share, slack)
                };
                (0..3).map(on_a_desk).collect()
            }
            ObjectAtTopEdge => at_top_edge(studio),
            ObjectRepeated => {
                let mut images = vec![repeated(studio, &object), object];
                images.rotate_left(studio.one_of(&[0, 1]));
                images
            }
            _ => in_large_photo(studio, object, self == CropOfLargePhoto),
        }
    }
}

/// A hand-held photo of an object before one of these photos, with the troubles that ordinary photos have now and then.
pub fn photo_before(object: &RgbImage, seed: u64, photos: &[RgbImage]) -> RgbImage {
    ordinary_photo(&mut Studio::new(seeded(99, seed), photos), object)
}

fn trouble_is_of_the_camera(trouble: Trouble) -> bool {
    matches!(
        trouble,
        Trouble::Blurred | Trouble::Watermarked | Trouble::OtherLight | Trouble::Grey | Trouble::Dim
    )
}

fn object(studio: &mut Studio) -> RgbImage {
    let size = studio.format();
    studio.artwork(size)
}

fn ordinary_photo(studio: &mut Studio, object: &RgbImage) -> RgbImage {
    let troubles = studio.mild_troubles();
    studio.photograph(object, &troubles)
}

/// Resized, and perhaps trimmed.
fn copy(studio: &mut Studio, image: &RgbImage) -> RgbImage {
    let (size, trim) = (size_of(image), studio.one_of(&[1e-4, 0.1, 0.25]));
    let [left, top, right, bottom] = [0, 1, 0, 1].map(|axis| studio.part(size[axis], 0.0..trim));
    let trimmed =
        imageops::crop_imm(image, left, top, size[0] - left - right, size[1] - top - bottom).to_image();
    scaled(&trimmed, studio.number(0.3..1.0))
}

fn scaled(image: &RgbImage, scale: f32) -> RgbImage {
    let [width, height] = size_of(image).map(|side| (side as f32 * scale) as u32);
    imageops::resize(image, width, height, FilterType::Triangle)
}

/// A second exposure from a camera that stood still, or nearly.
fn again(studio: &mut Studio, photo: &RgbImage) -> RgbImage {
    let by = studio.one_of(&[0.0, 0.01, 0.04, 0.08]);
    let moved = if by > 0.0 { studio.moved(photo, by) } else { photo.clone() };
    let troubles = if studio.chance(0.3) { vec![Trouble::OtherLight] } else { Vec::new() };
    studio.develop(moved, &troubles)
}

fn watermarked<'a>(studio: &mut Studio<'a>, mark: fn(&mut Studio<'a>, [u32; 2]) -> Watermark) -> Family {
    let frame = studio.frame();
    let mark = mark(studio, frame);
    Family::of([(); 2].map(|()| {
        let photo = studio.photo(frame);
        vec![mark.on(&photo), mark.on(&again(studio, &photo))]
    }))
}

/// Each object is put near the middle twice.
fn on_one_desk(studio: &mut Studio) -> Family {
    let (frame, share, slack) = (studio.frame(), studio.number(0.5..0.85), studio.one_of(&[0.01, 0.1, 0.4]));
    let desk = studio.photo(frame);
    Family::of([(); 2].map(|()| {
        let object = object(studio);
        (0..2).map(|_| on_desk(studio, &object, desk.clone(), share, slack)).collect()
    }))
}

/// The object fills a `share` of the desk's width or height, and lies off its middle by up to `slack` times the room.
fn on_desk(studio: &mut Studio, object: &RgbImage, mut desk: RgbImage, share: f32, slack: f32) -> RgbImage {
    let frame = size_of(&desk);
    let object = scaled(
        object,
        share * (frame[0] as f32 / object.width() as f32).min(frame[1] as f32 / object.height() as f32),
    );
    let place =
        [0, 1].map(|axis| studio.part(frame[axis] - size_of(&object)[axis], 0.5 - slack..0.5 + slack));
    paste(&mut desk, &object, place);
    again(studio, &desk)
}

/// A banner with a title in the top sixth of two scenes, at different places.
fn at_top_edge(studio: &mut Studio) -> Vec<RgbImage> {
    let mut banner = studio.artwork([560, 260]);
    studio.pen(70.0, banner.get_pixel(280, 130).0).write(&mut banner, [20, 90], &studio.words(2));
    let banner = scaled(&banner, studio.number(0.36..0.46));
    let photos = [0.0..0.3, 0.6..1.0].map(|places| {
        let mut photo = studio.photo([960, 720]);
        paste(
            &mut photo,
            &banner,
            [studio.part(960 - banner.width(), places), studio.part(121 - banner.height(), 0.0..1.0)],
        );
        studio.develop(photo, &[])
    });
    photos.into()
}

/// From 2 to 24 copies side by side.
fn repeated(studio: &mut Studio, object: &RgbImage) -> RgbImage {
    let [columns, rows] = studio.one_of(&[[2, 1], [2, 1], [3, 1], [3, 2], [5, 2], [7, 3], [6, 4]]);
    let (object, gap) =
        (scaled(object, if columns > 3 { 0.45 } else { 0.65 }), studio.rng.random_range(0..30));
    let pitch = size_of(&object).map(|side| side + gap);
    let mut shelf =
        RgbImage::from_pixel(columns * pitch[0] + gap, rows * pitch[1] + gap, Rgb(studio.colour()));
    for index in 0..columns * rows {
        paste(&mut shelf, &object, [gap + index % columns * pitch[0], gap + index / columns * pitch[1]]);
    }
    if studio.chance(0.6) { again(studio, &shelf) } else { shelf }
}

/// A 5 MP mosaic of photos with the object in it at 320 px, or a square cut from the mosaic.
fn in_large_photo(studio: &mut Studio, object: RgbImage, is_crop: bool) -> Vec<RgbImage> {
    let mut mosaic = RgbImage::new(2560, 1920);
    for index in 0..16 {
        paste(&mut mosaic, &studio.photo([640, 480]), [index % 4 * 640, index / 4 * 480]);
    }
    let place = [studio.part(2200, 0.0..1.0), studio.part(1560, 0.0..1.0)];
    if is_crop {
        return vec![imageops::crop_imm(&mosaic, place[0], place[1], 300, 300).to_image(), mosaic];
    }
    let small = scaled(&object, 320.0 / 560.0);
    paste(&mut mosaic, &studio.develop(small, &[]), place);
    vec![object, mosaic]
}
