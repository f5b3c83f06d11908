//! Splits a shell script into simple commands, and quotes words for a shell.
//!
//! The parser handles what people and models ordinarily write, and accepts any text, valid or not.
//! It expands nothing, so it is no defence against a script that hides what it runs.

use std::iter::Peekable;
use std::mem;
use std::str::Chars;

/// A command's words, without quotes and redirections.
pub type Words = Vec<String>;

/// The text that stands in a word for a command substitution, whose output is unknown.
pub const SUBSTITUTION: &str = "$(…)";

/// Deeper subshells are read as part of the one around them, so that the stack can't overflow.
const MAX_NESTING: usize = 32;

/// Reserved words that can come before a command's program.
const KEYWORDS: &[&str] = &[
    "!", "{", "}", "do", "done", "elif", "else", "esac", "fi", "if", "then", "time", "until",
    "while",
];

/// One part of a script. The commands of a substitution come before the command that contains it.
pub enum Element {
    /// The words between two separators, including keywords such as `if` and `for`.
    Command(Vec<Word>),
    /// The start of `( … )` or of a substitution.
    SubshellStart,
    SubshellEnd,
    /// The text of a here-document.
    HereDocument(String),
}

/// A word without its quotes.
pub struct Word {
    pub text: String,
    /// Whether the word follows `<` or `<<<`. The targets of other redirections are left out.
    pub is_input: bool,
}

/// Quotes text so that a shell reads it as one word. NUL characters, which no word can hold, are dropped.
pub fn quote(text: &str) -> String {
    let text = text.replace('\0', "");
    shlex::try_quote(&text).map(String::from).unwrap_or_default()
}

/// The program and arguments of each simple command in a script.
pub fn commands(script: &str) -> Vec<Words> {
    let mut commands = Vec::new();
    for element in parse(script) {
        let Element::Command(words) = element else { continue };
        let words: Words = words
            .into_iter()
            .filter(|word| !word.is_input)
            .map(|word| word.text)
            .skip_while(|word| KEYWORDS.contains(&word.as_str()))
            .collect();
        // The words after `for` and `case` are data, not a command.
        if words.first().is_some_and(|first| first != "for" && first != "case") {
            commands.push(words);
        }
    }
    commands
}

/// All the parts of a script, for callers that need more than [`commands`] gives.
pub fn parse(script: &str) -> Vec<Element> {
    let mut parser = Parser::new(script, 0);
    parser.read_commands(None);
    parser.elements
}

struct Parser<'a> {
    chars: Peekable<Chars<'a>>,
    elements: Vec<Element>,
    /// The here-documents whose text starts on the next line.
    pending_here_documents: Vec<PendingHereDocument>,
    nesting: usize,
}

struct PendingHereDocument {
    delimiter: String,
    /// Whether the shell runs the substitutions in the text, as it does if the delimiter is unquoted.
    is_expanded: bool,
}

impl Parser<'_> {
    fn new(script: &str, nesting: usize) -> Parser<'_> {
        let chars = script.chars().peekable();
        Parser { chars, elements: Vec::new(), pending_here_documents: Vec::new(), nesting }
    }

    /// Consumes the next character if it is `expected`.
    fn eat(&mut self, expected: char) -> bool {
        self.chars.next_if_eq(&expected).is_some()
    }

    fn read_while(&mut self, accepts: impl Fn(char) -> bool) -> String {
        let mut text = String::new();
        while let Some(c) = self.chars.next_if(|&c| accepts(c)) {
            text.push(c);
        }
        text
    }

    /// Reads the text before `end`, and consumes `end` too.
    fn read_until(&mut self, end: char) -> String {
        let text = self.read_while(|c| c != end);
        self.eat(end);
        text
    }

    /// Reads commands up to and including `closer`, or to the end of the script.
    fn read_commands(&mut self, closer: Option<char>) {
        let mut words = Vec::new();
        while let Some(&next) = self.chars.peek() {
            if Some(next) == closer {
                self.chars.next();
                break;
            }
            match next {
                ' ' | '\t' => {
                    self.chars.next();
                }
                '#' => {
                    self.read_while(|c| c != '\n');
                }
                '<' | '>' => {
                    if let Some(text) = self.read_redirection(closer) {
                        words.push(Word { text, is_input: true });
                    }
                }
                ';' | '&' | '|' | '\n' | '(' | ')' => {
                    self.chars.next();
                    // `&>` is a redirection, so the command goes on.
                    if next == '&' && self.chars.peek() == Some(&'>') {
                        continue;
                    }
                    self.end_command(mem::take(&mut words));
                    match next {
                        '\n' => self.read_here_documents(),
                        '(' => self.read_subshell(')'),
                        _ => {}
                    }
                }
                _ => {
                    let text = self.read_word(closer);
                    let is_file_descriptor = matches!(self.chars.peek(), Some('<' | '>'))
                        && text.chars().all(|c| c.is_ascii_digit());
                    if !is_file_descriptor && !text.is_empty() {
                        words.push(Word { text, is_input: false });
                    }
                }
            }
        }
        self.end_command(words);
    }

    fn end_command(&mut self, words: Vec<Word>) {
        if !words.is_empty() {
            self.elements.push(Element::Command(words));
        }
    }

    fn read_subshell(&mut self, closer: char) {
        if self.nesting >= MAX_NESTING {
            return;
        }
        self.nesting += 1;
        self.elements.push(Element::SubshellStart);
        self.read_commands(Some(closer));
        self.elements.push(Element::SubshellEnd);
        self.nesting -= 1;
    }

    fn read_word(&mut self, closer: Option<char>) -> String {
        let continues_word = |c: &char| Some(*c) != closer && !" \t\n;&|()<>".contains(*c);
        let mut word = String::new();
        while let Some(c) = self.chars.next_if(continues_word) {
            match c {
                '\'' => word.push_str(&self.read_until('\'')),
                '"' => self.read_expanded_text(Some('"'), &mut word),
                c => self.push_character(c, &mut word),
            }
        }
        word
    }

    /// Reads text in which only escapes and substitutions are special, as between double quotes.
    fn read_expanded_text(&mut self, closer: Option<char>, word: &mut String) {
        while let Some(c) = self.chars.next() {
            if Some(c) == closer {
                break;
            }
            self.push_character(c, word);
        }
    }

    /// Adds `c` to a word, or else the escape or substitution that `c` starts.
    fn push_character(&mut self, c: char, word: &mut String) {
        match c {
            '\\' => match self.chars.next() {
                Some('\n') | None => {}
                Some(escaped) => word.push(escaped),
            },
            '`' => {
                self.read_subshell('`');
                word.push_str(SUBSTITUTION);
            }
            '$' if self.eat('(') => {
                let is_arithmetic = self.chars.peek() == Some(&'(');
                let pending_before = self.pending_here_documents.len();
                self.read_subshell(')');
                if is_arithmetic {
                    // In `$(( … ))`, `<<` is a shift and starts no here-document.
                    self.pending_here_documents.truncate(pending_before);
                }
                word.push_str(SUBSTITUTION);
            }
            c => word.push(c),
        }
    }

    /// Reads a redirection or a process substitution. Returns the word after `<` or `<<<`.
    fn read_redirection(&mut self, closer: Option<char>) -> Option<String> {
        let operator = self.read_while(|c| "<>&|".contains(c));
        if self.eat('(') {
            self.read_subshell(')');
            return None;
        }
        // A dash belongs to the operator in `<<-` and `>&-`.
        self.eat('-');
        self.read_while(|c| c == ' ' || c == '\t');
        let is_quoted = matches!(self.chars.peek(), Some('\'' | '"' | '\\'));
        let target = self.read_word(closer);
        match operator.as_str() {
            "<" | "<<<" if !target.is_empty() => Some(target),
            "<<" => {
                let pending = PendingHereDocument { delimiter: target, is_expanded: !is_quoted };
                self.pending_here_documents.push(pending);
                None
            }
            _ => None,
        }
    }

    fn read_here_documents(&mut self) {
        for pending in mem::take(&mut self.pending_here_documents) {
            let mut text = String::new();
            while self.chars.peek().is_some() {
                let line = self.read_until('\n');
                if line.trim_start_matches('\t') == pending.delimiter {
                    break;
                }
                if pending.is_expanded {
                    let mut line_parser = Parser::new(&line, self.nesting);
                    line_parser.read_expanded_text(None, &mut String::new());
                    self.elements.append(&mut line_parser.elements);
                }
                text.push_str(&line);
                text.push('\n');
            }
            self.elements.push(Element::HereDocument(text));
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
    fn parsing_keeps_subshells_keywords_input_files_and_here_documents() {
        let show_word = |word: &Word| {
            if word.is_input { format!("<{}", word.text) } else { word.text.clone() }
        };
        let show = |element: &Element| match element {
            Element::Command(words) => words.iter().map(show_word).collect::<Vec<_>>().join(" "),
            Element::SubshellStart => "(".to_owned(),
            Element::SubshellEnd => ")".to_owned(),
            Element::HereDocument(text) => format!("{text:?}"),
        };
        for (script, expected) in [
            ("(cd a; b) && c `d`", "(/cd a/b/)/(/d/)/c $(…)"),
            ("for x in a b; do c; done", "for x in a b/do c/done"),
            ("a <in 1 >out 2>&1 <<<text", "a <in 1 <text"),
            ("a <<END\nb\nEND\nc", r#"a/"b\n"/c"#),
        ] {
            let found: Vec<_> = parse(script).iter().map(show).collect();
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
