//! Renders the demo's folders: one picture of each class for the gallery, and photos of it as queries.

use std::path::{Path, PathBuf};

use image::RgbImage;

const CLASSES: u64 = 40;
const QUERIES_PER_CLASS: u64 = 2;

fn main() -> Result<(), Box<dyn std::error::Error>> {
    let root = PathBuf::from(std::env::args_os().nth(1).ok_or("usage: hz-scenes FOLDER")?);
    for class in 0..CLASSES {
        let (picture, name) = (hz_scenes::scene(class), format!("scene-{class:02}"));
        save(&picture, &root.join("gallery").join(&name), "picture.jpg")?;
        for view in 0..QUERIES_PER_CLASS {
            let (photo, _) = hz_scenes::photograph(&picture, class * QUERIES_PER_CLASS + view);
            save(&photo, &root.join("query").join(&name), &format!("photo-{view}.jpg"))?;
        }
    }
    Ok(())
}

fn save(image: &RgbImage, folder: &Path, name: &str) -> image::ImageResult<()> {
    std::fs::create_dir_all(folder)?;
    image.save(folder.join(name))
}
