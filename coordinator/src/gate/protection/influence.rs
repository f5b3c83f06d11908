//! Finds new code that leaves the user's tests as they are, yet changes what they do.

use std::collections::HashSet;

use pleach_prompts::protection::Offence;

use super::files::{Language, file_name, folder, is_among, is_test_file, module_name};
use super::outline::{Block, Import, Role};
use super::survival::Passage;
use super::{Breach, Edit};

/// A macro of one of these names, anywhere in a crate, can stand in for the standard one.
const RUST_ASSERTIONS: &str = "assert assert_eq assert_ne matches panic unreachable";

/// What is new around the user's blocks, in the file where they end up.
pub(super) fn around(passage: &Passage, passages: &[Passage], edits: &[Edit]) -> Vec<Breach> {
    let Passage { from, to, blocks } = passage;
    let users_own =
        passages.iter().filter(|other| other.to.path == to.path).flat_map(|other| &other.blocks);
    let familiar: HashSet<_> =
        users_own.copied().chain(&from.before.blocks).map(|block| &block.spelling).collect();
    let neighbourhood = Neighbourhood { passage, passages, edits };
    let mut offences = Vec::new();
    for block in &to.after.blocks {
        let is_new = !familiar.contains(&block.spelling);
        let governs = is_new
            && match block.role {
                Role::Takeover => true,
                Role::Statement | Role::Hook => neighbourhood.under(block).next().is_some(),
                Role::Entry => to.after.blocks.last().is_some_and(|last| last.role != Role::Entry),
                _ => false,
            };
        if governs {
            offences.push(Offence::Governs { code: &block.start });
            continue;
        }
        let defined = block.defines.iter().filter(|name| match block.role {
            Role::Header => {
                is_new && neighbourhood.uses(block, name) || neighbourhood.hides_class(block, name)
            }
            _ => is_new && neighbourhood.uses(block, name),
        });
        let imported =
            block.imports.iter().filter_map(|import| neighbourhood.rebound_by(block, import));
        offences.extend(
            defined.map(String::as_str).chain(imported).map(|name| Offence::Rebound { name }),
        );
    }
    // Without its import, a name may fall to a built-in.
    let is_bound = |name: &String| {
        to.after.imports().any(|import| import.is_glob() || import.name == *name)
            || to.after.blocks.iter().any(|block| block.defines.contains(name))
    };
    let dropped =
        from.before.imports().map(|import| &import.name).filter(|name| {
            blocks.iter().any(|block| block.uses.contains(*name)) && !is_bound(name)
        });
    if Language::of(&to.path) == Some(Language::Python) {
        offences.extend(dropped.map(|name| Offence::Rebound { name }));
    }
    offences.into_iter().map(|offence| Breach::of_test(&to.path, offence)).collect()
}

struct Neighbourhood<'a> {
    passage: &'a Passage<'a>,
    passages: &'a [Passage<'a>],
    edits: &'a [Edit],
}

impl<'a> Neighbourhood<'a> {
    /// The user's blocks that can see `block`.
    fn under(&self, block: &Block) -> impl Iterator<Item = &'a Block> {
        self.passage.blocks.iter().copied().filter(|own| own.scope.starts_with(&block.scope))
    }

    /// Whether those blocks use a name, by themselves or as the root of a Rust import.
    fn uses(&self, block: &Block, name: &str) -> bool {
        let is_module = matches!(block.role, Role::Module | Role::Header);
        let is_root = |import: &Import| import.source.first().is_some_and(|root| root == name);
        let is_redefined =
            |own: &Block| own.scope == block.scope && own.defines.iter().any(|own| own == name);
        self.under(block).any(|own| {
            is_redefined(own)
                || own.uses.contains(name) && !own.defines.iter().any(|own| own == name)
                || is_module && self.passage.from.before.imports().any(is_root)
        })
    }

    /// Whether a header is one more of a name that holds the user's tests, and so replaces them.
    fn hides_class(&self, header: &Block, name: &String) -> bool {
        let count = |blocks: &[Block]| {
            blocks
                .iter()
                .filter(|other| other.scope == header.scope && other.defines.contains(name))
                .count()
        };
        let Passage { from, to, .. } = self.passage;
        Language::of(&to.path) == Some(Language::Python)
            && count(&to.after.blocks) > count(&from.before.blocks).max(1)
            && self.under(header).any(|own| own.scope.get(header.scope.len()) == Some(name))
    }

    /// A name of the user's blocks to which this import gives another meaning.
    fn rebound_by(&self, block: &Block, import: &'a Import) -> Option<&'a str> {
        let stand_in = self.new_definitions(import).find(|name| self.uses(block, name));
        let matters = match import.is_glob() {
            // Elsewhere, a glob gives way to the names that are there already.
            true => Language::of(&self.passage.to.path) == Some(Language::Python),
            false => self.uses(block, &import.name),
        };
        stand_in.or((matters && !self.keeps_meaning(import)).then_some(&import.name))
    }

    /// The names that an import takes from test code that this diff wrote.
    fn new_definitions(&self, import: &'a Import) -> impl Iterator<Item = &'a str> {
        let edits = self.edits;
        let module = import.module().last().map_or("", |module| module_name(module));
        let blocks = edits.iter().filter(|edit| !edit.may_change).flat_map(move |edit| {
            edit.after.blocks.iter().filter(move |block| {
                block.role == Role::Helper
                    && block.scope.last().map_or(module_name(&edit.path), String::as_str) == module
                    && !edits.iter().any(|edit| edit.had(block))
            })
        });
        let names = blocks.flat_map(|block| &block.defines);
        names.filter(|name| import.is_glob() || import.name == **name).map(String::as_str)
    }

    fn keeps_meaning(&self, import: &Import) -> bool {
        let Passage { from, to, .. } = self.passage;
        let is_move = self.passage.is_move();
        let continues = |old: &Import| {
            let is_same_item = match old.is_glob() {
                true => !import.is_renamed(),
                false => old.name == import.name && old.source.last() == import.source.last(),
            };
            let is_from_own_crate =
                old.source.first().is_some_and(|root| is_among(root, "super crate"));
            // What `use super::*` brought in may have gone from the file to another module.
            let has_left = old.is_glob() && !to.after.other_names.contains(&import.name);
            is_same_item
                && (old.module() == import.module()
                    || is_move && old.module().last() == import.module().last()
                    || is_from_own_crate && (is_move || has_left))
        };
        let defines_it =
            |blocks: &[&Block]| blocks.iter().any(|block| block.defines.contains(&import.name));
        // A helper that the diff moved is imported from its new place, or one that stayed from its old.
        let follows_helper = self.passages.iter().any(|other| {
            other.from.path == from.path
                && defines_it(&other.blocks)
                && import
                    .module()
                    .iter()
                    .any(|part| module_name(part) == module_name(&other.to.path))
        });
        from.before.imports().any(continues) || follows_helper && !import.is_renamed()
    }
}

/// New code whose reach goes beyond its file. `user_files` lists the files at the start of the run.
pub(super) fn from_afar(
    edit: &Edit,
    edits: &[Edit],
    user_files: impl FnOnce() -> crate::Result<Vec<String>>,
) -> crate::Result<Vec<Breach>> {
    let language = Language::of(&edit.path);
    let is_new = |block: &&Block| !edits.iter().any(|edit| edit.had(block));
    let blocks = edit.after.blocks.iter();
    let mut offences: Vec<_> = match (language, file_name(&edit.path)) {
        (Some(Language::Rust), _) => {
            let added = edit.new_macros.iter().filter(|name| is_among(name, RUST_ASSERTIONS));
            added.map(|name| Offence::Rebound { name }).collect()
        }
        (Some(Language::Go), _) | (_, "conftest.py" | "__init__.py") => {
            let governs = |block: &&Block| {
                block.role == Role::Takeover
                    || block.role == Role::Hook
                        && block.scope.is_empty()
                        && file_name(&edit.path) == "conftest.py"
            };
            blocks
                .filter(governs)
                .filter(is_new)
                .map(|block| Offence::Governs { code: &block.start })
                .collect()
        }
        _ => Vec::new(),
    };
    // Python's tests share one process, so a module that one file patches is patched for all.
    let is_patch =
        |block: &&Block| language == Some(Language::Python) && patches_import(edit, block);
    let patches: Vec<_> = edit.after.blocks.iter().filter(is_patch).filter(is_new).collect();
    offences.extend(patches.iter().map(|block| Offence::Governs { code: &block.start }));
    let home = if patches.is_empty() { folder(&edit.path) } else { "" };
    let is_governed = |path: &String| {
        Language::of(path) == language
            && match language {
                Some(Language::Rust) => true,
                Some(Language::Go) => is_test_file(path) && folder(path) == home,
                _ => {
                    is_test_file(path) && (home.is_empty() || path.starts_with(&format!("{home}/")))
                }
            }
    };
    if edit.may_change || offences.is_empty() || !user_files()?.iter().any(is_governed) {
        return Ok(Vec::new());
    }
    Ok(offences.into_iter().map(|offence| Breach::of_test(&edit.path, offence)).collect())
}

/// Whether a block is `a.b = …`, at the top of a file that imports `a`.
fn patches_import(edit: &Edit, block: &Block) -> bool {
    let assigned = block.start.split_once('=').filter(|(target, _)| !target.contains('('));
    let owner = assigned.and_then(|(target, _)| target.split_once('.')).map(|(owner, _)| owner);
    block.role == Role::Takeover
        && block.scope.is_empty()
        && edit.after.imports().any(|import| Some(import.name.as_str()) == owner)
}
