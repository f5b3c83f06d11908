//! Keeps the start and the end of an output of any size, in bounded memory.

use std::collections::VecDeque;

use pleach_prompts::agent::Note;

pub struct OutputCapture {
    /// The limit for `head`, and also for `tail`.
    half: usize,
    head: Vec<u8>,
    tail: VecDeque<u8>,
    /// How many bytes were dropped between the two.
    omitted: u64,
}

impl OutputCapture {
    pub fn new(limit: usize) -> OutputCapture {
        OutputCapture { half: limit / 2, head: Vec::new(), tail: VecDeque::new(), omitted: 0 }
    }

    pub fn push(&mut self, bytes: &[u8]) {
        let room_in_head = self.half - self.head.len();
        let (head, rest) = bytes.split_at(bytes.len().min(room_in_head));
        self.head.extend(head);
        // Make room first, so that the tail never grows past its half.
        let (skipped, rest) = rest.split_at(rest.len().saturating_sub(self.half));
        let displaced = (self.tail.len() + rest.len()).saturating_sub(self.half);
        self.tail.drain(..displaced);
        self.tail.extend(rest);
        self.omitted += (skipped.len() + displaced) as u64;
    }

    pub fn is_truncated(&self) -> bool {
        self.omitted > 0
    }

    /// The start and the end, with no note between them.
    pub fn into_ends(self) -> String {
        OutputCapture { omitted: 0, ..self }.into_text()
    }

    pub fn into_text(self) -> String {
        let mut bytes = self.head;
        if self.omitted > 0 {
            bytes.extend(format!("\n{}\n", Note::Omitted { bytes: self.omitted }).bytes());
        }
        bytes.extend(self.tail);
        pleach_text::from_output(&bytes)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_same_ends_are_kept_however_the_output_arrives() {
        for (output, kept) in [
            ("0123456789abcdefghij", "0123\n[... 12 bytes left out ...]\nghij"),
            ("012é567", "012é567"),
        ] {
            for size in 1..=output.len() {
                let mut capture = OutputCapture::new(8);
                for chunk in output.as_bytes().chunks(size) {
                    capture.push(chunk);
                }
                assert_eq!(capture.into_text(), kept);
            }
        }
    }
}
