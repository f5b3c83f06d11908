//! The `read` tool: shows a range of a file's lines, or an image.

use pleach_prompts::agent::{NotUtf8, Note, ToolError};

use super::files::has_unknown_encoding;
use super::{Effect, ToolOutput, Toolbox};
use crate::agents::image::{self, CheckedImage};

/// Shows up to `limit` lines, starting at line `offset`, which counts from 1.
pub fn run(
    tools: &Toolbox,
    path: &str,
    offset: Option<usize>,
    limit: Option<usize>,
) -> Result<ToolOutput, ToolError> {
    let file = tools.files.resolve(path)?;
    let bytes = tools.files.read_bytes(&file)?;
    match image::check(&bytes) {
        Some(Ok(CheckedImage { image, caption })) => {
            return Ok(ToolOutput {
                images: vec![image],
                ..ToolOutput::new(caption, Effect::Unchanged)
            });
        }
        Some(Err(note)) => return Ok(ToolOutput::new(note, Effect::Failed)),
        None => {}
    }
    let text = file.decode(&bytes)?;

    let first_line = offset.unwrap_or(1).max(1);
    let max_lines = match limit {
        None | Some(0) => usize::MAX,
        Some(limit) => limit,
    };
    let mut output = show_lines(&text, first_line, max_lines, tools.max_result_bytes())?;
    if output.text.contains(char::REPLACEMENT_CHARACTER) && has_unknown_encoding(&bytes) {
        output.add_line(NotUtf8::BytesReplaced);
    }
    output.touched_file = file.path_in_tree();
    Ok(output)
}

fn show_lines(
    text: &str,
    first: usize,
    max_lines: usize,
    max_bytes: usize,
) -> Result<ToolOutput, ToolError> {
    let total = text.lines().count();
    if total == 0 {
        return Ok(ToolOutput::new(Note::EmptyFile, Effect::Unchanged));
    }
    if first > total {
        return Err(ToolError::PastTheEnd { total });
    }

    let mut output = ToolOutput::new("", Effect::Unchanged);
    let mut shown_lines = 0;
    for line in text.split_inclusive('\n').skip(first - 1).take(max_lines) {
        if output.text.len() + line.len() > max_bytes {
            // Show the start of a line that is too long by itself, so that the model can move on.
            if shown_lines == 0 {
                output.text += &line[..line.floor_char_boundary(max_bytes)];
                output.add_line(Note::LongLine { line: first });
                shown_lines = 1;
            }
            break;
        }
        output.text += line;
        shown_lines += 1;
    }
    if shown_lines < total || output.text.trim().is_empty() {
        output.add_line(Note::SomeLines { first, last: first + shown_lines - 1, total });
    }
    Ok(output)
}
