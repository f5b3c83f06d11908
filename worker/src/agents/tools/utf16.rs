//! Lets `edit` splice text into a file that declares itself as UTF-16 with a byte order mark.

const BOM_BYTES: usize = 2;
const BYTES_PER_UNIT: usize = 2;

#[derive(Clone, Copy)]
pub enum Utf16 {
    LittleEndian,
    BigEndian,
}

impl Utf16 {
    pub fn from_bom(file: &[u8]) -> Option<Utf16> {
        match file {
            [0xff, 0xfe, ..] => Some(Utf16::LittleEndian),
            [0xfe, 0xff, ..] => Some(Utf16::BigEndian),
            _ => None,
        }
    }

    pub fn encode(self, text: &str) -> Vec<u8> {
        let to_bytes = match self {
            Utf16::LittleEndian => u16::to_le_bytes,
            Utf16::BigEndian => u16::to_be_bytes,
        };
        text.encode_utf16().flat_map(to_bytes).collect()
    }

    /// Converts an offset in a file's decoded text to the offset of the same character in the file.
    pub fn offset_in_file(text: &str, offset: usize) -> usize {
        BOM_BYTES + BYTES_PER_UNIT * text[..offset].encode_utf16().count()
    }
}
