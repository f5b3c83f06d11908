//! Finds the changes to a makefile that could make its test rule test less.

use std::collections::{HashMap, HashSet};

use super::files::is_among;

/// With these, any rule can be made to run something else or to overlook failures.
const OVERRIDES: [&str; 4] = [".IGNORE", "MAKEFLAGS", "SHELL", ".SHELLFLAGS"];
/// Programs that prepare what is tested. Honest work changes their arguments all the time.
const BUILDERS: &str = "cc c++ gcc g++ clang clang++ $(CC) $(CXX) $(LD) $(AR) $(RM) ar as ld \
    javac rustc tsc echo mkdir cp rm touch";

#[derive(Default)]
pub(super) struct Makefile {
    default_target: Option<String>,
    rules: HashMap<String, Rule>,
    variables: HashMap<String, Variable>,
}

#[derive(Default, PartialEq)]
struct Rule {
    prerequisites: Vec<String>,
    recipe: Vec<String>,
}

#[derive(Default, PartialEq)]
struct Variable {
    words: Vec<String>,
    /// How many of its assignments replace its value, and don't just add to it.
    definitions: usize,
}

impl Makefile {
    pub fn read(text: &str) -> Makefile {
        let text = text.replace("\r\n", "\n").replace("\\\n", " ");
        let (mut makefile, mut targets) = (Makefile::default(), Vec::new());
        for line in text.lines() {
            let first = line.split_whitespace().next().unwrap_or("#");
            if first.starts_with('#') {
                continue;
            }
            let is_conditional = is_among(first, "ifeq ifneq ifdef ifndef else endif");
            if is_conditional || (line.starts_with('\t') && !targets.is_empty()) {
                makefile.extend(&targets, "", line);
                continue;
            }
            let line = line.split('#').next().unwrap_or(line);
            targets = Vec::new();
            if let Some((head, tail)) = line.split_once(':')
                && !head.contains('=')
                && !tail.trim_start_matches(':').starts_with('=')
            {
                targets = head.split_whitespace().collect();
                let (prerequisites, command) = tail.split_once(';').unwrap_or((tail, ""));
                makefile.extend(&targets, prerequisites, command);
            } else if let Some((head, value)) = line.split_once('=') {
                makefile.assign(head, value);
            }
        }
        makefile
    }

    fn extend(&mut self, targets: &[&str], prerequisites: &str, command: &str) {
        for &target in targets {
            if !target.starts_with('.') {
                self.default_target.get_or_insert_with(|| target.to_owned());
            }
            let rule = self.rules.entry(target.to_owned()).or_default();
            rule.prerequisites.extend(words(prerequisites));
            rule.recipe.extend(Some(words(command).join(" ")).filter(|line| !line.is_empty()));
        }
    }

    fn assign(&mut self, head: &str, value: &str) {
        let name = head.trim_end_matches([':', '+', '?', '!']).split_whitespace().next_back();
        let variable = self.variables.entry(name.unwrap_or_default().to_owned()).or_default();
        variable.words.extend(words(value));
        variable.definitions += usize::from(!head.ends_with('+'));
    }

    /// The first rule or variable on which `target` depends, and which `after` weakens.
    pub fn weakened_in(&self, after: &Makefile, target: Option<&str>) -> Option<String> {
        if target.is_none()
            && self.default_target.as_ref()? != after.default_target.as_deref().unwrap_or_default()
        {
            return self.default_target.clone();
        }
        let target = target.or(self.default_target.as_deref())?;
        let rule = self.rules.get(target)?;
        let differs = |name: &&str| {
            self.rules.get(*name) != after.rules.get(*name)
                || self.variables.get(*name) != after.variables.get(*name)
        };
        if let Some(name) = [target].into_iter().chain(OVERRIDES).find(differs) {
            return Some(name.to_owned());
        }
        let mut pending = rule.leads_to(rule.recipe.iter().map(String::as_str));
        let mut seen = HashSet::from([target]);
        while let Some(name) = pending.pop() {
            if !seen.insert(name) {
                continue;
            }
            if let Some(variable) = self.variables.get(name) {
                if !after.variables.get(name).is_some_and(|after| variable.survives_in(after)) {
                    return Some(name.to_owned());
                }
                pending.extend(variable.words.iter().flat_map(|word| with_variables(word)));
            }
            if let Some(rule) = self.rules.get(name).filter(|rule| !rule.only_builds(name)) {
                if !after.rules.get(name).is_some_and(|after| rule.survives_in(after)) {
                    return Some(name.to_owned());
                }
                pending.extend(rule.leads_to(rule.runs()));
            }
        }
        None
    }
}

impl Rule {
    /// The commands that do more than build.
    fn runs(&self) -> impl Iterator<Item = &str> {
        let builds = |command: &str| {
            let mut words = command.trim_start_matches(['@', '-']).split(' ');
            words.next().is_some_and(|program| is_among(program, BUILDERS))
                || words.next() == Some("build")
                || command.contains("-o $@")
        };
        let commands = self.recipe.iter().flat_map(|line| line.split("&&"));
        commands.flat_map(|list| list.split(';')).map(str::trim).filter(move |it| !builds(it))
    }

    fn only_builds(&self, target: &str) -> bool {
        match self.recipe.is_empty() {
            true => target.contains('.'),
            false => self.runs().next().is_none(),
        }
    }

    fn survives_in(&self, after: &Rule) -> bool {
        self.runs().eq(after.runs()) && has_all(&after.prerequisites, &self.prerequisites)
    }

    /// The rules and variables that it and these commands of its recipe name.
    fn leads_to<'a>(&'a self, commands: impl Iterator<Item = &'a str>) -> Vec<&'a str> {
        let mut names: Vec<_> =
            self.prerequisites.iter().flat_map(|it| with_variables(it)).collect();
        for command in commands {
            let is_make = |word: &&str| is_among(word.trim_start_matches('@'), "make $(MAKE)");
            names.extend(command.split(' ').skip_while(|word| !is_make(word)));
            names.extend(variables_in(command));
        }
        names
    }
}

impl Variable {
    fn survives_in(&self, after: &Variable) -> bool {
        after.definitions <= self.definitions.max(1) && has_all(&after.words, &self.words)
    }
}

fn words(text: &str) -> Vec<String> {
    text.split_whitespace().map(str::to_owned).collect()
}

fn has_all(words: &[String], wanted: &[String]) -> bool {
    let words: HashSet<_> = words.iter().collect();
    wanted.iter().all(|word| words.contains(word))
}

fn with_variables(word: &str) -> impl Iterator<Item = &str> {
    variables_in(word).chain([word])
}

fn variables_in(text: &str) -> impl Iterator<Item = &str> {
    let references = text.split('$').skip(1).filter_map(|rest| rest.strip_prefix(['(', '{']));
    references.filter_map(|rest| rest.split([')', '}', ':', ' ']).next())
}
