//! A file as text, in a form from which the very same bytes can be made again.

use encoding_rs::{Encoding, UTF_8, UTF_16BE, UTF_16LE, WINDOWS_1252};

const BOM: &str = "\u{feff}";

pub struct Text {
    pub content: String,
    encoding: &'static Encoding,
    bom: &'static str,
}

impl Text {
    /// `None` for a binary file.
    pub fn decode(bytes: &[u8]) -> Option<Text> {
        let declared = Encoding::for_bom(bytes).map_or(UTF_8, |(encoding, _)| encoding);
        // Any bytes survive a trip through Windows-1252, so it stands in for all older encodings.
        let (encoding, text) = [declared, WINDOWS_1252].into_iter().find_map(|encoding| {
            Some((encoding, encoding.decode_without_bom_handling_and_without_replacement(bytes)?))
        })?;
        let (bom, content) = text.strip_prefix(BOM).map_or(("", &*text), |rest| (BOM, rest));
        (!content.contains('\0')).then(|| Text { content: content.to_owned(), encoding, bom })
    }

    /// `None` if the content now has a character that the file's encoding lacks.
    pub fn encode(&self) -> Option<Vec<u8>> {
        let text = [self.bom, &self.content].concat();
        if self.encoding == UTF_16LE {
            Some(text.encode_utf16().flat_map(u16::to_le_bytes).collect())
        } else if self.encoding == UTF_16BE {
            Some(text.encode_utf16().flat_map(u16::to_be_bytes).collect())
        } else {
            let (bytes, _, is_lossy) = self.encoding.encode(&text);
            (!is_lossy).then(|| bytes.into_owned())
        }
    }
}
