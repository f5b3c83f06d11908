//! Finds the simple commands in a shell script, so that rules can look at each.
//!
//! This reads what a model ordinarily writes. It expands nothing, and is no defence against a script
//! that hides what it runs.

use std::iter::Peekable;
use std::str::Chars;

/// A command's words, without quotes and redirections.
pub type Words = Vec<String>;

const MAX_NESTING: usize = 32;

/// These only give shape to the command that follows them.
const KEYWORDS: &[&str] = &[
    "!", "{", "}", "do", "done", "elif", "else", "esac", "fi", "if", "then", "time", "until",
    "while",
];

/// Quotes text so that a shell reads it as one word. NUL characters, which no word can hold, are dropped.
pub fn quote(text: &str) -> String {
    let text = text.replace('\0', "");
    shlex::try_quote(&text).map(String::from).unwrap_or_default()
}

pub fn commands(script: &str) -> Vec<Words> {
    let mut reader = Reader::new(script, 0);
    reader.list(None);
    reader.found
}

struct Reader<'a> {
    chars: Peekable<Chars<'a>>,
    found: Vec<Words>,
    /// Those whose text starts on the next line.
    here_documents: Vec<HereDocument>,
    nesting: usize,
}

struct HereDocument {
    end: String,
    is_expanded: bool,
}

impl Reader<'_> {
    fn new(script: &str, nesting: usize) -> Reader<'_> {
        let chars = script.chars().peekable();
        Reader { chars, found: Vec::new(), here_documents: Vec::new(), nesting }
    }

    /// Reads commands up to and including `closer`.
    fn list(&mut self, closer: Option<char>) {
        let mut words = Words::new();
        while let Some(&next) = self.chars.peek() {
            match next {
                _ if Some(next) == closer => {
                    self.chars.next();
                    break;
                }
                ' ' | '\t' => _ = self.chars.next(),
                '#' => while self.chars.next_if(|&c| c != '\n').is_some() {},
                '<' | '>' => self.redirection(closer),
                ';' | '&' | '|' | '\n' | '(' | ')' => {
                    self.chars.next();
                    if next == '&' && self.chars.peek() == Some(&'>') {
                        continue;
                    }
                    self.finish(std::mem::take(&mut words));
                    match next {
                        '\n' => self.skip_here_documents(),
                        '(' => self.nested(')'),
                        _ => {}
                    }
                }
                _ => {
                    let word = self.word(closer);
                    let is_descriptor = matches!(self.chars.peek(), Some('<' | '>'))
                        && word.chars().all(|c| c.is_ascii_digit());
                    if !is_descriptor && !word.is_empty() {
                        words.push(word);
                    }
                }
            }
        }
        self.finish(words);
    }

    fn finish(&mut self, words: Words) {
        let words: Words =
            words.into_iter().skip_while(|word| KEYWORDS.contains(&word.as_str())).collect();
        if words.first().is_some_and(|first| first != "for" && first != "case") {
            self.found.push(words);
        }
    }

    fn nested(&mut self, closer: char) {
        if self.nesting < MAX_NESTING {
            self.nesting += 1;
            self.list(Some(closer));
            self.nesting -= 1;
        }
    }

    fn word(&mut self, closer: Option<char>) -> String {
        let mut word = String::new();
        while let Some(c) =
            self.chars.next_if(|&c| Some(c) != closer && !" \t\n;&|()<>".contains(c))
        {
            match c {
                '\'' => word.extend(self.chars.by_ref().take_while(|&c| c != '\'')),
                '"' => self.quoted(Some('"'), &mut word),
                c => self.character(c, &mut word),
            }
        }
        word
    }

    /// Reads text in which only escapes and substitutions count.
    fn quoted(&mut self, closer: Option<char>, word: &mut String) {
        while let Some(c) = self.chars.next().filter(|&c| Some(c) != closer) {
            self.character(c, word);
        }
    }

    fn character(&mut self, c: char, word: &mut String) {
        let closer = match c {
            '\\' => return word.extend(self.chars.next().filter(|&c| c != '\n')),
            '`' => '`',
            '$' if self.chars.next_if_eq(&'(').is_some() => ')',
            c => return word.push(c),
        };
        let known = self.here_documents.len();
        let is_arithmetic = closer == ')' && self.chars.peek() == Some(&'(');
        self.nested(closer);
        if is_arithmetic {
            // There, `<<` is a shift.
            self.here_documents.truncate(known);
        }
        word.push_str("$(…)");
    }

    fn redirection(&mut self, closer: Option<char>) {
        let operator: String =
            std::iter::from_fn(|| self.chars.next_if(|&c| "<>&|".contains(c))).collect();
        if self.chars.next_if_eq(&'(').is_some() {
            return self.nested(')');
        }
        self.chars.next_if_eq(&'-');
        while self.chars.next_if(|&c| c == ' ' || c == '\t').is_some() {}
        let is_expanded = !matches!(self.chars.peek(), Some('\'' | '"' | '\\'));
        let target = self.word(closer);
        if operator == "<<" {
            self.here_documents.push(HereDocument { end: target, is_expanded });
        }
    }

    fn skip_here_documents(&mut self) {
        for HereDocument { end, is_expanded } in std::mem::take(&mut self.here_documents) {
            while self.chars.peek().is_some() {
                let line: String = self.chars.by_ref().take_while(|&c| c != '\n').collect();
                if line.trim_start_matches('\t') == end {
                    break;
                }
                if is_expanded {
                    let mut inner = Reader::new(&line, self.nesting);
                    inner.quoted(None, &mut String::new());
                    self.found.append(&mut inner.found);
                }
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_simple_command_is_found() {
        for (script, expected) in [
            ("a 1 && b || c; d | e & f\ng", "a 1/b/c/d/e/f/g"),
            ("a 'x; y' \"z && w\" v\\;u", "a x; y z && w v;u"),
            ("a $(b `c`) \"$(d)\" '$(no)' <(e)", "c/b $(…)/d/e/a $(…) $(…) $(no)"),
            (">log a 2>&1 1 &>/dev/null <in 2", "a 1 2"),
            ("if ! a; then (b; { c; }); fi", "a/b/c"),
            ("for x in $(a); do b $x; done", "a/b $x"),
            ("a \\\n  1 # it's; no\nb", "a 1/b"),
            ("a <<'END' | b\nit's $(no)\nEND\nc", "a/b/c"),
            ("a <<-END\n\tit's $(b)\n\tEND\nc", "a/b/c"),
            ("a \"$(b <<'END'\n) \"\nEND\n)\"; c", "b/a $(…)/c"),
            ("a $((1 << 2))\nb", "1/a $(…)/b"),
        ] {
            let found: Vec<_> = commands(script).iter().map(|words| words.join(" ")).collect();
            assert_eq!(found.join("/"), expected, "{script}");
        }
    }

    #[test]
    fn any_text_is_read_to_its_end() {
        let pieces = ["$(", "(", ")", "`", "'", "\"", "<<", ">", "&", "\\", "\n", "#", "é", " "];
        let mut random = fastrand::Rng::with_seed(1);
        for _ in 0..2_000 {
            let script: String = (0..20).filter_map(|_| random.choice(pieces)).collect();
            assert!(commands(&script).iter().all(|words| !words.is_empty()), "{script}");
        }
        assert!(commands(&("(".repeat(100_000) + "a")).contains(&vec!["a".to_owned()]));
    }
}
