use korch_core::Content;

/// The most that any provider takes in one image, in bytes of Base64.
const MAX_IMAGE_BYTES: usize = 5 << 20;

/// Cuts text and images down to size, and says how much is missing.
pub(super) fn truncate(content: &mut Content, max_bytes: usize, max_images: usize) {
    let bytes = content.text.len();
    if bytes > max_bytes {
        let kept = &content.text[..content.text.floor_char_boundary(max_bytes)];
        content.text =
            format!("{kept}\n[cut short: {} more bytes are not shown]", bytes - kept.len());
    }
    let images = content.images.len();
    content.images.retain(|image| image.base64().len() <= MAX_IMAGE_BYTES);
    content.images.truncate(max_images);
    let missing = images - content.images.len();
    if missing > 0 {
        content.text +=
            &format!("\n[{missing} of {images} images are not shown: too large or too many]");
    }
}
