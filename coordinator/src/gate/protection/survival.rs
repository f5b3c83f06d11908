//! Follows each of the user's blocks through a diff, and names those that don't come out unchanged.

use std::collections::{BTreeMap, HashMap, VecDeque};

use pleach_prompts::protection::Offence;

use super::files::{Language, extension, is_among, module_name};
use super::outline::{Block, Role};
use super::{Breach, Edit};

/// The user's blocks that went from one file to another, or stayed in theirs.
pub(super) struct Passage<'a> {
    pub from: &'a Edit,
    pub to: &'a Edit,
    /// As they stand in `to`.
    pub blocks: Vec<&'a Block>,
}

impl Passage<'_> {
    pub fn is_move(&self) -> bool {
        self.from.path != self.to.path
    }
}

/// The blocks after the diff that no earlier block has claimed, by spelling and then by file.
type Unclaimed<'a> = HashMap<&'a [u8], BTreeMap<usize, VecDeque<(usize, &'a Block)>>>;

pub(super) fn follow(edits: &[Edit]) -> (Vec<Passage<'_>>, Vec<Breach>) {
    let mut unclaimed = Unclaimed::new();
    for (file, edit) in edits.iter().enumerate() {
        for (place, block) in edit.after.blocks.iter().enumerate() {
            let places = unclaimed.entry(&block.spelling).or_default().entry(file).or_default();
            places.push_back((place, block));
        }
    }
    let mut arrivals: BTreeMap<(usize, usize), Vec<&Block>> = BTreeMap::new();
    let (mut gone, mut breaches) = (Vec::new(), Vec::new());
    for (file, edit) in edits.iter().enumerate() {
        let mut furthest = 0;
        for block in edit.guarded() {
            let places =
                unclaimed.get_mut(block.spelling.as_slice()).and_then(|files| files.get_mut(&file));
            let Some((place, stayed)) = places.and_then(VecDeque::pop_front) else {
                gone.push((file, edit, block));
                continue;
            };
            // A statement that jumps ahead, such as an exit, can cut off what it used to follow.
            if place < furthest
                && matches!(block.role, Role::Statement | Role::Takeover | Role::Entry)
            {
                breaches.push(loss(edit, block));
            }
            furthest = furthest.max(place);
            arrivals.entry((file, file)).or_default().push(stayed);
        }
    }
    // Tests go first, because what else may leave a file depends on where they went.
    gone.sort_by_key(|(.., block)| block.role != Role::Test);
    for (file, edit, block) in gone {
        let keeps_tests = || {
            let stayed = arrivals.get(&(file, file));
            stayed.is_some_and(|blocks| blocks.iter().any(|block| block.role == Role::Test))
        };
        let may_leave = match block.role {
            Role::Test | Role::Helper => true,
            Role::WholeFile => edit.is_deleted,
            _ => !keeps_tests(),
        };
        let mut files = unclaimed.get_mut(block.spelling.as_slice()).into_iter().flatten();
        let arrival =
            files.find_map(|(&to, places)| Some((to, places.pop_front_if(|_| may_leave)?.1)));
        if let Some((to, moved)) = arrival {
            arrivals.entry((file, to)).or_default().push(moved);
            continue;
        }
        let mut destinations = arrivals.keys().filter(|&&(from, to)| from == file && to != file);
        let has_twin_there = block.role != Role::Test
            && destinations.any(|&(_, to)| edits.get(to).is_some_and(|to| to.has(block)));
        if !(may_leave && has_twin_there || is_excused(edit, block, edits)) {
            breaches.push(loss(edit, block));
        }
    }
    let passages = arrivals.into_iter().filter_map(|((from, to), blocks)| {
        Some(Passage { from: edits.get(from)?, to: edits.get(to)?, blocks })
    });
    (passages.collect(), breaches)
}

fn is_excused(edit: &Edit, block: &Block, edits: &[Edit]) -> bool {
    match (block.role, edit.after.blocks.as_slice()) {
        // It goes with its file, whose blocks are followed for themselves.
        (Role::Module, _) => {
            edits.iter().any(|other| other.is_deleted && module_name(&other.path) == block.name())
        }
        (Role::WholeFile, [after]) => only_appends(&edit.path, &block.spelling, &after.spelling),
        _ => false,
    }
}

/// Whether a shell script only gained lines at its end that can't hide an earlier failure.
fn only_appends(path: &str, before: &[u8], after: &[u8]) -> bool {
    let (Ok(before), Ok(after)) = (str::from_utf8(before), str::from_utf8(after)) else {
        return false;
    };
    let Some(added) = after.strip_prefix(before) else { return false };
    let is_own_line = before.ends_with('\n') || added.starts_with('\n');
    let says = |words| {
        added.split(|c: char| !c.is_alphanumeric() && c != '_').any(|word| is_among(word, words))
    };
    if extension(path) == "bats" {
        return is_own_line && !says("setup teardown setup_file teardown_file exit bats");
    }
    // A script's status is that of its last command, unless a failure ends it on the spot.
    let mut lines =
        before.lines().map(str::trim).filter(|line| !line.is_empty() && !line.starts_with('#'));
    let stops_at_failure =
        lines.clone().any(|line| line.starts_with("set -e")) && !before.contains("set +e");
    let last = lines.next_back().unwrap_or_default();
    let escapes_errexit =
        last.starts_with('!') || last.contains("&&") || last.ends_with(['\\', '|']);
    let is_shell = is_among(extension(path), "sh bash zsh") || before.starts_with("#!");
    is_shell
        && is_own_line
        && (last.ends_with("|| exit 1") || stops_at_failure && !escapes_errexit)
        && !says("trap")
}

fn loss(edit: &Edit, block: &Block) -> Breach {
    let (is_test, name) = (block.role == Role::Test, block.name());
    let is_unreadable = edit.after.blocks.iter().any(|block| block.role == Role::WholeFile);
    let offence = match block.role {
        Role::WholeFile if edit.is_deleted => Offence::FileRemoved,
        Role::WholeFile => Offence::FileChanged,
        _ if is_unreadable && Language::of(&edit.path).is_some() => Offence::Unreadable,
        _ if edit.after.blocks.iter().any(|after| after.name() == name) => {
            Offence::Changed { is_test, name }
        }
        _ => Offence::Removed { is_test, name },
    };
    Breach::of_test(&edit.path, offence)
}
