//! Finds the changes to a makefile that could make its test rule test less.

use std::collections::{HashMap, HashSet};

/// With these, any rule can be made to run something else or to overlook failures.
const GLOBAL_SETTINGS: &[&str] = &[".IGNORE", "MAKEFLAGS", "SHELL", ".SHELLFLAGS"];
const CONDITIONALS: &[&str] = &["ifeq", "ifneq", "ifdef", "ifndef", "else", "endif"];
/// Programs that prepare what is tested. Ordinary work often changes their arguments.
const BUILD_PROGRAMS: &[&str] = &[
    "cc", "c++", "gcc", "g++", "clang", "clang++", "$(CC)", "$(CXX)", "$(LD)", "$(AR)", "$(RM)",
    "ar", "as", "ld", "javac", "rustc", "tsc", "echo", "mkdir", "cp", "rm", "touch",
];

#[derive(Default)]
pub(super) struct Makefile {
    default_target: Option<String>,
    rules: HashMap<String, MakeRule>,
    variables: HashMap<String, Variable>,
}

#[derive(Default, PartialEq)]
struct MakeRule {
    prerequisites: Vec<String>,
    /// The recipe's lines, with single spaces between their words.
    recipe: Vec<String>,
}

#[derive(Default, PartialEq)]
struct Variable {
    /// The words of all its assignments.
    words: Vec<String>,
    /// The number of assignments that replace its value, as `=` does and `+=` does not.
    definitions: usize,
}

impl Makefile {
    pub fn parse(text: &str) -> Makefile {
        let text = text.replace("\r\n", "\n").replace("\\\n", " ");
        let mut makefile = Makefile::default();
        // The targets of the rule whose recipe is being read.
        let mut targets = Vec::new();
        for line in text.lines() {
            let Some(first_word) = line.split_whitespace().next() else { continue };
            if first_word.starts_with('#') {
                continue;
            }
            // A conditional counts as a line of the recipe, since it can turn the recipe off.
            let is_recipe_line = line.starts_with('\t') && !targets.is_empty();
            if is_recipe_line || CONDITIONALS.contains(&first_word) {
                makefile.add_to_rules(&targets, "", line);
                continue;
            }
            let line = line.split_once('#').map_or(line, |(code, _comment)| code);
            targets.clear();
            if let Some((target_list, rest)) = split_rule(line) {
                targets.extend(target_list.split_whitespace());
                let (prerequisites, command) = rest.split_once(';').unwrap_or((rest, ""));
                makefile.add_to_rules(&targets, prerequisites, command);
            } else if let Some((left_side, value)) = line.split_once('=') {
                makefile.add_assignment(left_side, value);
            }
        }
        makefile
    }

    fn add_to_rules(&mut self, targets: &[&str], prerequisites: &str, recipe_line: &str) {
        let recipe_line = words(recipe_line).join(" ");
        for &target in targets {
            if self.default_target.is_none() && !target.starts_with('.') {
                self.default_target = Some(target.to_owned());
            }
            let rule = self.rules.entry(target.to_owned()).or_default();
            rule.prerequisites.extend(words(prerequisites));
            if !recipe_line.is_empty() {
                rule.recipe.push(recipe_line.clone());
            }
        }
    }

    /// `left_side` is all that comes before the `=`, such as `export CFLAGS +`.
    fn add_assignment(&mut self, left_side: &str, value: &str) {
        let name = left_side.trim_end_matches([':', '+', '?', '!']).split_whitespace().next_back();
        let variable = self.variables.entry(name.unwrap_or_default().to_owned()).or_default();
        variable.words.extend(words(value));
        if !left_side.ends_with('+') {
            variable.definitions += 1;
        }
    }

    /// The name of the first rule or variable on which `target` depends, and which `after` weakens.
    /// Without a target, the default one is checked.
    pub fn first_weakened(&self, after: &Makefile, target: Option<&str>) -> Option<String> {
        let target = match target {
            Some(target) => target,
            None if self.default_target != after.default_target => {
                return self.default_target.clone();
            }
            None => self.default_target.as_deref()?,
        };
        let rule = self.rules.get(target)?;
        // The test rule itself and the global settings may not change at all.
        for &name in [target].iter().chain(GLOBAL_SETTINGS) {
            if self.rules.get(name) != after.rules.get(name)
                || self.variables.get(name) != after.variables.get(name)
            {
                return Some(name.to_owned());
            }
        }
        self.first_weakened_dependency(after, target, rule).map(str::to_owned)
    }

    /// Follows the rules and variables that the test rule uses, directly or through others.
    fn first_weakened_dependency<'a>(
        &'a self,
        after: &Makefile,
        target: &'a str,
        test_rule: &'a MakeRule,
    ) -> Option<&'a str> {
        let mut pending = test_rule.dependencies(test_rule.recipe.iter().map(String::as_str));
        let mut seen = HashSet::from([target]);
        while let Some(name) = pending.pop() {
            if !seen.insert(name) {
                continue;
            }
            if let Some(variable) = self.variables.get(name) {
                if after.variables.get(name).is_none_or(|new| variable.is_weakened_by(new)) {
                    return Some(name);
                }
                pending.extend(names_in(&variable.words));
            }
            if let Some(rule) = self.rules.get(name)
                && !rule.only_builds(name)
            {
                if after.rules.get(name).is_none_or(|new| rule.is_weakened_by(new)) {
                    return Some(name);
                }
                pending.extend(rule.dependencies(rule.non_build_commands()));
            }
        }
        None
    }
}

impl MakeRule {
    fn non_build_commands(&self) -> Vec<&str> {
        self.recipe
            .iter()
            .flat_map(|line| line.split("&&"))
            .flat_map(|list| list.split(';'))
            .map(str::trim)
            .filter(|command| !is_build_command(command))
            .collect()
    }

    fn only_builds(&self, target: &str) -> bool {
        if self.recipe.is_empty() {
            // Without a recipe, `main.o: main.h` builds a file, while `all: unit` groups other rules.
            return target.contains('.');
        }
        self.non_build_commands().is_empty()
    }

    /// A rule may gain prerequisites, and may change its build commands.
    fn is_weakened_by(&self, new: &MakeRule) -> bool {
        self.non_build_commands() != new.non_build_commands()
            || !contains_all(&new.prerequisites, &self.prerequisites)
    }

    /// The rules and variables that the prerequisites and these commands of the recipe may name.
    fn dependencies<'a>(&'a self, commands: impl IntoIterator<Item = &'a str>) -> Vec<&'a str> {
        let is_make = |word: &str| matches!(word.trim_start_matches('@'), "make" | "$(MAKE)");
        let mut names = names_in(&self.prerequisites);
        for command in commands {
            names.extend(command.split(' ').skip_while(|word| !is_make(word)));
            names.extend(variables_in(command));
        }
        names
    }
}

impl Variable {
    /// A variable may gain words, but not a further assignment that replaces them.
    fn is_weakened_by(&self, new: &Variable) -> bool {
        new.definitions > self.definitions.max(1) || !contains_all(&new.words, &self.words)
    }
}

/// Splits a rule's first line at its colon. Returns `None` for assignments such as `a := b` or `a = b:c`.
fn split_rule(line: &str) -> Option<(&str, &str)> {
    let (targets, rest) = line.split_once(':')?;
    if targets.contains('=') || rest.trim_start_matches(':').starts_with('=') {
        return None;
    }
    Some((targets, rest))
}

/// Whether a command runs a build program, is like `cargo build`, or writes the rule's target.
fn is_build_command(command: &str) -> bool {
    let mut words = command.trim_start_matches(['@', '-']).split(' ');
    let program = words.next().unwrap_or_default();
    let subcommand = words.next().unwrap_or_default();
    BUILD_PROGRAMS.contains(&program) || subcommand == "build" || command.contains("-o $@")
}

fn words(text: &str) -> Vec<String> {
    text.split_whitespace().map(str::to_owned).collect()
}

fn contains_all(words: &[String], wanted: &[String]) -> bool {
    let words: HashSet<_> = words.iter().collect();
    wanted.iter().all(|word| words.contains(word))
}

/// The words themselves, each of which may name a rule, and the variables in them.
fn names_in(words: &[String]) -> Vec<&str> {
    let mut names = Vec::new();
    for word in words {
        names.extend(variables_in(word));
        names.push(word.as_str());
    }
    names
}

/// The name in each `$(NAME)` and `${NAME}`.
fn variables_in(text: &str) -> impl Iterator<Item = &str> {
    let references = text.split('$').skip(1).filter_map(|rest| rest.strip_prefix(['(', '{']));
    references.filter_map(|rest| rest.split([')', '}', ':', ' ']).next())
}
