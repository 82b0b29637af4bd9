use std::borrow::Cow;
use std::sync::Arc;

use base64::prelude::{BASE64_STANDARD, Engine};
use serde::{Deserialize, Serialize};

use crate::secrets::Secrets;

/// Text, and the images that go with it.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Content {
    /// All of the text.
    pub text: String,
    /// The images, in order. [`parts`](Self::parts) says where in the text each stands.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub images: Vec<Image>,
}

/// One part of a [`Content`].
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum ContentPart<'a> {
    /// Text, which is never empty.
    Text(&'a str),
    /// An image.
    Image(&'a Image),
}

impl Content {
    /// Adds an image after all that is there.
    #[must_use]
    pub fn image(mut self, image: Image) -> Self {
        self.push_image(image);
        self
    }

    /// Adds an image after all that is there.
    pub fn push_image(&mut self, image: Image) {
        self.images.push(Image { at: None, ..image });
    }

    /// Adds text after all that is there, images included.
    pub fn push_text(&mut self, text: &str) {
        if text.is_empty() {
            return;
        }
        for image in self.images.iter_mut().rev().take_while(|image| image.at.is_none()) {
            image.at = Some(self.text.len());
        }
        self.text.push_str(text);
    }

    /// Adds other content after all that is there.
    pub fn append(&mut self, more: &Self) {
        for part in more.parts() {
            match part {
                ContentPart::Text(text) => self.push_text(text),
                ContentPart::Image(image) => self.push_image(image.clone()),
            }
        }
    }

    /// The text and the images in their order. If `text` was rewritten, each image stays as near
    /// to its place as it can.
    pub fn parts(&self) -> impl Iterator<Item = ContentPart<'_>> {
        let mut images = self.images.iter().peekable();
        let mut from = 0;
        std::iter::from_fn(move || {
            let at = images.peek().and_then(|image| image.at).unwrap_or(usize::MAX);
            let to = self.text.floor_char_boundary(at);
            if to <= from {
                return images.next().map(ContentPart::Image);
            }
            let text = &self.text[from..to];
            from = to;
            Some(ContentPart::Text(text))
        })
    }

    /// Masks the text. The images keep their places.
    pub fn mask(&mut self, secrets: &Secrets) {
        let Cow::Owned(text) = secrets.mask(&self.text) else { return };
        let mut masked = Self::default();
        for part in self.parts() {
            match part {
                ContentPart::Text(text) => masked.push_text(&secrets.mask(text)),
                ContentPart::Image(image) => masked.push_image(image.clone()),
            }
        }
        // The parts give only the places, since a secret may lie across two of them.
        *self = Self { text, images: masked.images };
    }
}

impl From<String> for Content {
    fn from(text: String) -> Self {
        Self { text, images: Vec::new() }
    }
}

impl From<&str> for Content {
    fn from(text: &str) -> Self {
        text.to_owned().into()
    }
}

impl From<&String> for Content {
    fn from(text: &String) -> Self {
        text.clone().into()
    }
}

/// A PNG, JPEG, GIF or WebP image: the kinds that models take.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Image {
    media_type: String,
    base64: Arc<str>,
    /// How many bytes of its content's text come before it; `None` for all.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    at: Option<usize>,
}

impl Image {
    /// An image from a file's bytes; `None` unless they are of one of the four kinds.
    pub fn from_bytes(bytes: &[u8]) -> Option<Self> {
        // Providers refuse an image whose declared type is not its real one, so the bytes decide.
        let media_type = match bytes {
            [0x89, b'P', b'N', b'G', ..] => "image/png",
            [0xff, 0xd8, 0xff, ..] => "image/jpeg",
            [b'G', b'I', b'F', b'8', ..] => "image/gif",
            [b'R', b'I', b'F', b'F', _, _, _, _, b'W', b'E', b'B', b'P', ..] => "image/webp",
            _ => return None,
        };
        let base64 = BASE64_STANDARD.encode(bytes).into();
        Some(Self { media_type: media_type.into(), base64, at: None })
    }

    /// An image from standard Base64; `None` unless that decodes to one of the four kinds.
    pub fn from_base64(data: &str) -> Option<Self> {
        Self::from_bytes(&BASE64_STANDARD.decode(data).ok()?)
    }

    /// The media type, such as `image/png`.
    pub fn media_type(&self) -> &str {
        &self.media_type
    }

    /// The file, in standard Base64.
    pub fn base64(&self) -> &str {
        &self.base64
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;
    use crate::{MASK, Secret};

    fn gif() -> Image {
        Image::from_bytes(b"GIF89a").unwrap()
    }

    fn around_an_image(before: &str, after: &str) -> Content {
        let mut content = Content::from(before).image(gif());
        content.push_text(after);
        content
    }

    fn outline(content: &Content) -> Vec<&str> {
        let parts = content.parts().map(|part| match part {
            ContentPart::Text(text) => text,
            ContentPart::Image(_) => "<image>",
        });
        parts.collect()
    }

    #[test]
    fn an_image_is_known_by_its_bytes() {
        assert_eq!(gif().media_type(), "image/gif");
        assert_eq!(Image::from_bytes(b"<svg/>"), None);
        assert_eq!(Image::from_base64("not base64"), None);
    }

    #[test]
    fn text_and_images_keep_their_order_through_json() {
        let content = around_an_image("Before:", "After:").image(gif());
        let stored: Content = serde_json::from_value(json!(content)).unwrap();
        assert_eq!(outline(&stored), ["Before:", "<image>", "After:", "<image>"]);
        assert_eq!(outline(&around_an_image("", "What is it?")), ["<image>", "What is it?"]);
        let image = json!({"media_type": "image/gif", "base64": "R0lGODlh"});
        assert_eq!(json!(Content::from("a").image(gif())), json!({"text": "a", "images": [image]}));
    }

    #[test]
    fn rewritten_text_is_given_whole_with_every_image() {
        let mut content = around_an_image("abcd", "ef");
        content.text = "天天".into();
        assert_eq!(outline(&content), ["天", "<image>", "天"]);
        content.text.clear();
        assert_eq!(outline(&content), ["<image>"]);
    }

    #[test]
    fn masking_keeps_the_places_and_finds_a_secret_across_an_image() {
        let secrets: Secrets = [Secret::from("sesame-1234")].into_iter().collect();
        let mut content = around_an_image("sesame-1234", "then");
        content.mask(&secrets);
        assert_eq!(outline(&content), [MASK, "<image>", "then"]);
        let mut content = around_an_image("sesame", "-1234");
        content.mask(&secrets);
        assert_eq!((&*content.text, content.images.len()), (MASK, 1));
    }
}
