use std::borrow::Cow;

use serde::{Deserialize, Serialize};

use super::file::{File, Image};
use crate::secrets::Secrets;

/// Text, and the files that go with it.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Content {
    /// All of the text.
    pub text: String,
    /// The files, in order. [`parts`](Self::parts) says where in the text each stands.
    #[serde(default, alias = "images", skip_serializing_if = "Vec::is_empty")]
    pub files: Vec<File>,
}

/// One part of a [`Content`].
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum ContentPart<'a> {
    /// Text, which is never empty.
    Text(&'a str),
    /// A file.
    File(&'a File),
}

impl Content {
    /// Adds a file after all that is there.
    #[must_use]
    pub fn file(mut self, file: File) -> Self {
        self.push_file(file);
        self
    }

    /// Adds an image after all that is there.
    #[must_use]
    pub fn image(self, image: Image) -> Self {
        self.file(image.into())
    }

    /// Adds a file after all that is there.
    pub fn push_file(&mut self, mut file: File) {
        file.at = None;
        self.files.push(file);
    }

    /// Adds text after all that is there, files included.
    pub fn push_text(&mut self, text: &str) {
        if text.is_empty() {
            return;
        }
        for file in self.files.iter_mut().rev().take_while(|file| file.at.is_none()) {
            file.at = Some(self.text.len());
        }
        self.text.push_str(text);
    }

    /// Adds other content after all that is there.
    pub fn append(&mut self, more: &Self) {
        for part in more.parts() {
            match part {
                ContentPart::Text(text) => self.push_text(text),
                ContentPart::File(file) => self.push_file(file.clone()),
            }
        }
    }

    /// The text and the files in their order. If `text` was rewritten, each file stays as near
    /// to its place as it can.
    pub fn parts(&self) -> impl Iterator<Item = ContentPart<'_>> {
        let mut files = self.files.iter().peekable();
        let mut from = 0;
        std::iter::from_fn(move || {
            let at = files.peek().and_then(|file| file.at).unwrap_or(usize::MAX);
            let to = self.text.floor_char_boundary(at);
            if to <= from {
                return files.next().map(ContentPart::File);
            }
            let text = &self.text[from..to];
            from = to;
            Some(ContentPart::Text(text))
        })
    }

    /// Makes each text file a part of the text, as a model [reads](File::tagged_text) it.
    pub fn inline_text_files(&mut self) {
        if self.files.iter().all(|file| file.text().is_none()) {
            return;
        }
        let mut inlined = Self::default();
        for part in self.parts() {
            match part {
                ContentPart::Text(text) => inlined.push_text(text),
                ContentPart::File(file) => match file.tagged_text() {
                    Some(text) => inlined.push_text(&text),
                    None => inlined.push_file(file.clone()),
                },
            }
        }
        *self = inlined;
    }

    /// Masks the text, the text files and the files' names. The files keep their places.
    pub fn mask(&mut self, secrets: &Secrets) {
        for file in &mut self.files {
            file.mask(secrets);
        }
        let Cow::Owned(text) = secrets.mask(&self.text) else { return };
        let mut masked = Self::default();
        for part in self.parts() {
            match part {
                ContentPart::Text(text) => masked.push_text(&secrets.mask(text)),
                ContentPart::File(file) => masked.push_file(file.clone()),
            }
        }
        // The parts give only the places, since a secret may lie across two of them.
        *self = Self { text, files: masked.files };
    }
}

impl From<String> for Content {
    fn from(text: String) -> Self {
        Self { text, files: Vec::new() }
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
            ContentPart::File(_) => "<image>",
        });
        parts.collect()
    }

    #[test]
    fn text_and_images_keep_their_order_through_json() {
        let content = around_an_image("Before:", "After:").image(gif());
        let stored: Content = serde_json::from_value(json!(content)).unwrap();
        assert_eq!(outline(&stored), ["Before:", "<image>", "After:", "<image>"]);
        assert_eq!(outline(&around_an_image("", "What is it?")), ["<image>", "What is it?"]);
        let image = json!({"media_type": "image/gif", "file_data": "R0lGODlh"});
        assert_eq!(json!(Content::from("a").image(gif())), json!({"text": "a", "files": [image]}));
    }

    #[test]
    fn an_image_of_format_1_is_a_file() {
        let old =
            json!({"text": "a", "images": [{"media_type": "image/gif", "base64": "R0lGODlh"}]});
        assert_eq!(Content::deserialize(old).unwrap(), Content::from("a").image(gif()));
    }

    #[test]
    fn a_text_file_and_its_name_are_masked() {
        let secrets: Secrets = [Secret::from("sesame-1234")].into_iter().collect();
        let file = |secret| File::from_text(format!("KEY={secret}")).named(secret);
        let mut content = Content::from("a").file(file("sesame-1234"));
        content.mask(&secrets);
        assert_eq!(content.files, [file(MASK)]);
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
        assert_eq!((&*content.text, content.files.len()), (MASK, 1));
    }
}
