//! Checks that an image is one that providers accept, before it is put in a conversation.

use base64::prelude::{BASE64_STANDARD, Engine};
use imagesize::ImageType;
use pleach_prompts::agent::ImageNote;

use crate::protocol::Image;

/// Anthropic's limit is 5 MB, which it applies to the image in base64.
const MAX_BYTES: usize = 3_750_000;
const MAX_SIDE_PIXELS: usize = 8000;

/// An image that can be sent, and a line that describes it.
pub struct CheckedImage {
    pub image: Image,
    pub caption: String,
}

/// Gives `None` unless the bytes are PNG, JPEG, GIF or WebP. The error is a note for the model.
pub fn check(bytes: &[u8]) -> Option<Result<CheckedImage, String>> {
    let media_type = match imagesize::image_type(bytes).ok()? {
        ImageType::Png => "image/png",
        ImageType::Jpeg => "image/jpeg",
        ImageType::Gif => "image/gif",
        ImageType::Webp => "image/webp",
        _ => return None,
    };
    let imagesize::ImageSize { width, height } = imagesize::blob_size(bytes).ok()?;
    if bytes.len() > MAX_BYTES || width.max(height) > MAX_SIDE_PIXELS {
        let note = ImageNote::TooLarge { max_bytes: MAX_BYTES, max_pixels: MAX_SIDE_PIXELS };
        return Some(Err(note.to_string()));
    }
    let image = Image { media_type: media_type.into(), base64: BASE64_STANDARD.encode(bytes) };
    Some(Ok(CheckedImage { image, caption: ImageNote::Shown { width, height }.to_string() }))
}

pub fn check_base64(text: &str) -> Option<Result<CheckedImage, String>> {
    check(&BASE64_STANDARD.decode(text).ok()?)
}
