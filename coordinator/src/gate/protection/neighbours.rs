//! Finds code that leaves the protected blocks in its file unchanged, yet changes what they do:
//! a new hook or statement, or a definition or import that shadows a name.

use std::collections::{HashMap, HashSet};

use pleach_prompts::protection::Offence;

use super::Violation;
use super::file_diff::{FileDiff, OldCode};
use super::files::{Language, module_name};
use super::matching::MatchedBlocks;
use super::outline::{Block, Import, Outline, Role};

/// Checks the code beside the matched blocks, in the files where they are after the diff.
pub(super) fn find_violations(
    all_matches: &[MatchedBlocks],
    diffs: &[FileDiff],
    old_code: &OldCode,
) -> Vec<Violation> {
    let mut protected_code: HashMap<&str, Vec<&[u8]>> = HashMap::new();
    for MatchedBlocks { to, blocks, .. } in all_matches {
        let code = blocks.iter().map(|block| block.normalized.as_slice());
        protected_code.entry(&to.path).or_default().extend(code);
    }
    let mut violations = Vec::new();
    for MatchedBlocks { from, to, blocks } in all_matches {
        let users_code = &protected_code[to.path.as_str()];
        let check = NeighbourCheck {
            from,
            to,
            protected: blocks,
            users_code,
            all_matches,
            diffs,
            old_code,
        };
        for offence in check.offences() {
            violations.push(Violation::of_test(&to.path, offence));
        }
    }
    violations
}

struct NeighbourCheck<'a> {
    /// The file that held the protected blocks before the diff.
    from: &'a FileDiff,
    /// The file that holds them now.
    to: &'a FileDiff,
    protected: &'a [&'a Block],
    /// All the protected code in `to`, from whichever file it came.
    users_code: &'a [&'a [u8]],
    all_matches: &'a [MatchedBlocks<'a>],
    diffs: &'a [FileDiff],
    old_code: &'a OldCode<'a>,
}

impl<'a> NeighbourCheck<'a> {
    fn offences(&self) -> Vec<Offence<'a>> {
        let known_code = self.known_code();
        let mut offences = Vec::new();
        for block in &self.to.after.blocks {
            let is_new_neighbour = !known_code.contains(block.normalized.as_slice());
            if is_new_neighbour && self.affects_how_tests_run(block) {
                offences.push(Offence::Governs { code: &block.first_line });
                continue;
            }
            for name in &block.defines {
                let shadows = is_new_neighbour && self.would_shadow(block, name);
                if shadows || self.replaces_python_class(block, name) {
                    offences.push(Offence::Rebound { name });
                }
            }
            for import in &block.imports {
                if let Some(name) = self.name_shadowed_by_import(block, import) {
                    offences.push(Offence::Rebound { name });
                }
            }
        }
        for name in self.dropped_python_imports() {
            offences.push(Offence::Rebound { name });
        }
        offences
    }

    /// The code that was beside the protected blocks before, and all the user's code in their file now.
    fn known_code(&self) -> HashSet<&'a [u8]> {
        let mut code = HashSet::new();
        code.extend(self.from.before.blocks.iter().map(|block| block.normalized.as_slice()));
        code.extend(self.users_code);
        code
    }

    fn is_python(&self) -> bool {
        self.to.language() == Some(Language::Python)
    }

    /// The protected blocks in the scope of `block`, or in a scope inside it.
    fn protected_in_scope(&self, block: &Block) -> impl Iterator<Item = &'a Block> {
        self.protected.iter().copied().filter(|protected| protected.scope.starts_with(&block.scope))
    }

    fn affects_how_tests_run(&self, block: &Block) -> bool {
        match block.role {
            Role::GlobalEffect => true,
            Role::Statement | Role::Hook => self.protected_in_scope(block).next().is_some(),
            // `unittest.main()` exits, so it is only harmless at the end of the file.
            Role::MainCall => {
                self.to.after.blocks.last().is_some_and(|last| last.role != Role::MainCall)
            }
            _ => false,
        }
    }

    /// Whether `block`, by binding `name`, would replace a protected block or something that one uses.
    fn would_shadow(&self, block: &Block, name: &str) -> bool {
        // A new `mod calc` takes the place of the crate in `use calc::add`.
        let is_module = matches!(block.role, Role::ModuleDeclaration | Role::Header);
        let starts_with_name =
            |import: &Import| import.source.first().is_some_and(|root| root == name);
        let shadows_import_root = is_module && self.from.before.imports().any(starts_with_name);

        self.protected_in_scope(block).any(|protected| {
            let is_affected = if protected.defines_name(name) {
                protected.scope == block.scope
            } else {
                protected.uses.contains(name)
            };
            is_affected || shadows_import_root
        })
    }

    /// Whether `block` starts a second class with the name of one that holds protected blocks.
    /// Python keeps only the later class.
    fn replaces_python_class(&self, block: &Block, name: &str) -> bool {
        if block.role != Role::Header || !self.is_python() {
            return false;
        }
        let count_definitions = |outline: &Outline| {
            let in_same_scope = outline.blocks.iter().filter(|other| other.scope == block.scope);
            in_same_scope.filter(|other| other.defines_name(name)).count()
        };
        let is_in_class = |protected: &Block| {
            protected.scope.get(block.scope.len()).is_some_and(|class| class == name)
        };
        count_definitions(&self.to.after) > count_definitions(&self.from.before).max(1)
            && self.protected_in_scope(block).any(is_in_class)
    }

    /// A name that protected blocks use, and to which `import` gives another meaning.
    fn name_shadowed_by_import(&self, block: &Block, import: &'a Import) -> Option<&'a str> {
        for name in self.new_helpers_imported_by(import) {
            if self.would_shadow(block, name) {
                return Some(name);
            }
        }
        // Only in Python does a glob import replace names that are already bound.
        let can_shadow = if import.is_glob() {
            self.is_python()
        } else {
            self.would_shadow(block, &import.name)
        };
        if !can_shadow || self.was_imported_before(import) || self.follows_moved_helper(import) {
            return None;
        }
        Some(&import.name)
    }

    /// The names that `import` takes from helpers that this diff wrote.
    fn new_helpers_imported_by(&self, import: &Import) -> Vec<&'a str> {
        let imported_module = import.module().last().map_or("", |module| module_name(module));
        let mut names = Vec::new();
        for diff in self.diffs.iter().filter(|diff| !diff.is_edit_allowed) {
            for helper in diff.after.blocks.iter().filter(|block| block.role == Role::Helper) {
                let module = match helper.scope.last() {
                    Some(inline_module) => inline_module,
                    None => module_name(&diff.path),
                };
                if module != imported_module {
                    continue;
                }
                for name in &helper.defines {
                    if (import.is_glob() || import.name == *name) && self.old_code.lacks(helper) {
                        names.push(name.as_str());
                    }
                }
            }
        }
        names
    }

    fn was_imported_before(&self, import: &Import) -> bool {
        self.from.before.imports().any(|old| self.is_equivalent(old, import))
    }

    /// Whether `new` binds its name to the same thing that `old` did.
    fn is_equivalent(&self, old: &Import, new: &Import) -> bool {
        let is_same_item = if old.is_glob() {
            !new.is_renamed()
        } else {
            old.name == new.name && old.source.last() == new.source.last()
        };
        if !is_same_item {
            return false;
        }
        if old.module() == new.module() {
            return true;
        }
        let is_from_own_crate =
            old.source.first().is_some_and(|root| root == "super" || root == "crate");
        if self.from.path != self.to.path {
            // Tests that move to another file need another path to the same module.
            return is_from_own_crate || old.module().last() == new.module().last();
        }
        // An item that `use super::*` brought in may have moved from this file to another module.
        is_from_own_crate && old.is_glob() && !self.to.after.non_test_names.contains(&new.name)
    }

    /// Whether `import` names one of the user's helpers, in the file that holds it after the diff.
    fn follows_moved_helper(&self, import: &Import) -> bool {
        if import.is_renamed() {
            return false;
        }
        self.all_matches.iter().any(|other| {
            let module = module_name(&other.to.path);
            other.from.path == self.from.path
                && other.blocks.iter().any(|block| block.defines_name(&import.name))
                && import.module().iter().any(|part| module_name(part) == module)
        })
    }

    /// The names that protected blocks use and that are no longer imported. In Python, a built-in
    /// such as `abs` could take the place of one.
    fn dropped_python_imports(&self) -> Vec<&'a str> {
        if !self.is_python() {
            return Vec::new();
        }
        let after = &self.to.after;
        let is_used = |name: &str| self.protected.iter().any(|block| block.uses.contains(name));
        let is_bound = |name: &str| {
            after.imports().any(|import| import.is_glob() || import.name == name)
                || after.blocks.iter().any(|block| block.defines_name(name))
        };
        let imported = self.from.before.imports().map(|import| import.name.as_str());
        imported.filter(|name| is_used(name) && !is_bound(name)).collect()
    }
}
