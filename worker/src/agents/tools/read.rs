//! The `read` tool: a run of lines, exactly as they are in the file.

use pleach_prompts::agent::{Note, ToolError};

use super::{Answer, Effect};

pub fn lines(
    text: &str,
    offset: Option<usize>,
    limit: Option<usize>,
    max_bytes: usize,
) -> Result<Answer, ToolError> {
    let mut answer = Answer::new("", Effect::Looked);
    let (skipped, total) = (offset.unwrap_or(1).saturating_sub(1), text.lines().count());
    if total == 0 {
        answer.note(Note::EmptyFile);
        return Ok(answer);
    }
    if skipped >= total {
        return Err(ToolError::PastTheEnd { total });
    }

    let limit = limit.filter(|&limit| limit > 0).unwrap_or(total);
    let mut last = skipped;
    for line in text.split_inclusive('\n').skip(skipped).take(limit) {
        if answer.text.len() + line.len() <= max_bytes {
            answer.text += line;
            last += 1;
            continue;
        }
        if last == skipped {
            answer.text += line.split_at(line.floor_char_boundary(max_bytes)).0;
            last += 1;
            answer.note(Note::LongLine { line: last });
        }
        break;
    }
    if skipped > 0 || last < total || answer.text.trim().is_empty() {
        answer.note(Note::SomeLines { first: skipped + 1, last, total });
    }
    Ok(answer)
}
