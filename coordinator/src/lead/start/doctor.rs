//! The checks that come before a run, each reported on its own.

use std::collections::HashSet;
use std::fs;
use std::path::{Path, PathBuf};

use pleach_git::{Oid, Repo};

use super::choices::{self, Choices};
use super::trial_slot::{GATE, baseline, remove_slot};
use super::{preflight, target};
use crate::amount::Size;
use crate::core::{Rule, Score, Verdict};
use crate::home::Home;
use crate::lead::Request;
use crate::lead::pool::Slot;
use crate::settings::{Crew, Layer, Settings};
use crate::text::{some_of, tail};
use crate::{Problem, Result, disk};

pub enum Finding {
    Fine(String),
    /// A run would start, but may not go as the user expects.
    Doubtful(Problem),
    Broken(Problem),
}

/// Tells `report` what each check finds. Only a folder that is in no repository is an error.
pub fn examine(request: &Request, report: &mut dyn FnMut(&str, Finding)) -> Result<()> {
    let repo = Repo::discover(&request.dir)?;
    let mut doctor = Doctor { repo: &repo, request, report };
    let (major, minor) = pleach_git::MINIMUM_VERSION;
    let git = repo.require_supported_git().map_err(Problem::from);
    doctor.check("git", git, |()| format!("{major}.{minor} or newer"));
    let target = target::choose(&repo, request.into.as_deref());
    doctor.check("target", target, |target| format!("work lands on {}", target.name));
    let tip = target::starting_commit(&repo, request.into.as_deref())
        .or_else(|_| target::starting_commit(&repo, None))?;
    doctor.check("signing", preflight::signs_commits(&repo), |&signs| {
        if signs { "a commit can be signed" } else { "off" }.to_owned()
    });
    let unseen = preflight::unseen_files(&repo);
    let mend = "Commit what they need.";
    doctor.doubt("files", unseen, "all is committed", mend);
    if doctor.check_settings(&tip).is_none() {
        let cause = "set-up and the tests were not tried";
        doctor.say("trial", Finding::Doubtful(Problem::new(cause, "Mend the above first.")));
        doctor.check_ignored(&tip, None);
    }
    Ok(())
}

struct Doctor<'a> {
    repo: &'a Repo,
    request: &'a Request,
    report: &'a mut dyn FnMut(&str, Finding),
}

impl Doctor<'_> {
    fn say(&mut self, check: &str, finding: Finding) {
        (self.report)(check, finding)
    }

    fn check<T>(&mut self, name: &str, found: Result<T>, fine: impl Fn(&T) -> String) -> Option<T> {
        let finding = found.as_ref().map(fine).map_err(Problem::clone);
        self.say(name, finding.map_or_else(Finding::Broken, Finding::Fine));
        found.ok()
    }

    fn doubt(&mut self, name: &str, doubt: Result<Option<String>>, fine: &str, mend: &str) {
        let finding = match doubt {
            Ok(None) => Finding::Fine(fine.to_owned()),
            Ok(Some(cause)) => Finding::Doubtful(Problem::new(cause, mend)),
            Err(problem) => Finding::Broken(problem),
        };
        self.say(name, finding);
    }

    /// All that depends on the settings. `None` if that did not get as far as the trial.
    fn check_settings(&mut self, tip: &Oid) -> Option<()> {
        let (repo, request) = (self.repo, self.request);
        let settings = Settings::load(repo, &request.flags, request.ignores_user_file)
            .and_then(|settings| Ok((settings.rule(repo, tip, &Rule::default())?, settings)));
        let (rule, settings) = self.check("settings", settings, |_| "valid".into())?;
        let crew = choices::crew(repo, request, &settings, &rule, tip, std::iter::empty());
        let crew = self.check("agent", crew, describe_crew);
        self.check("disk", free_disk(repo, &settings), |free| format!("{free} free"));
        let policy = choices::policy(repo, request, &settings, &rule);
        let policy = self.check("sandbox", policy, |policy| match settings.has_local_slots() {
            true => pleach_worker::sandbox::describe(policy),
            false => "chosen on each remote machine".into(),
        });
        let programs = choices::require_programs(repo, tip, &settings, &rule);
        let programs = self.check("setup", programs, |()| {
            rule.setup.clone().unwrap_or_else(|| "none is set or found".into())
        });
        let none = rule.test.is_none().then(|| preflight::NO_TEST_COMMAND.to_owned());
        let mend = "A planner will choose one. To choose yourself, set `test` under [gate] in pleach.toml.";
        self.doubt("test", Ok(none), rule.test.as_deref().unwrap_or_default(), mend);

        let (policy, (), _) = (policy?, programs?, rule.test.as_ref()?);
        let choices = crew.map_or_else(|| idle_crew(repo), Ok).and_then(|crew| {
            Choices::of(repo, request, &request.flags, tip, settings, (crew, rule, policy))
        });
        if let Err(problem) = choices.and_then(|choices| self.try_slot(choices, tip)) {
            self.say("trial", Finding::Broken(problem));
        }
        Some(())
    }

    /// Tests the target as a run would at its start, and removes all that it took to do so.
    fn try_slot(&mut self, choices: Choices, tip: &Oid) -> Result<()> {
        let home = Home::of(self.repo);
        let _lock = home.become_lead()?;
        let slot = home.slots()?.join(Slot::Gate(GATE).name());
        remove_slot(self.repo, &slot)?;
        let files = home.new_run(true, 0)?;
        match baseline(self.repo, choices, tip, &files) {
            Ok(Verdict::Pass(score)) => self.say("trial", describe_pass(&score)),
            Ok(Verdict::Fail(failure) | Verdict::CouldNotRun(failure)) => {
                let log = failure.log.and_then(|log| fs::read_to_string(files.log(&log)).ok());
                let log = log.unwrap_or_default();
                let cause =
                    format!("in a fresh worktree, {}\n{}", failure.summary, tail(&log, 600));
                let mend = "Install or commit what is missing, or set worktree.setup or gate.test. \
                            If the tests are meant to fail until the work is done, add --allow-red.";
                self.say("trial", Finding::Broken(Problem::new(cause, mend)));
            }
            Err(problem) => self.say("trial", Finding::Broken(problem)),
        }
        self.check_ignored(tip, Some(&slot.join("tree")));
        fs::remove_dir_all(files.dir()).map_err(Problem::at(files.dir()))?;
        remove_slot(self.repo, &slot)
    }

    /// `tree` shows what a slot really gets. With none, only a missing list can be told.
    fn check_ignored(&mut self, tip: &Oid, tree: Option<&Path>) {
        let Some(checkout) = self.repo.checkout() else { return };
        if tree.is_none() && checkout.join(".worktreeinclude").exists() {
            return;
        }
        let missing = ignored_settings(self.repo, checkout, tip).map(|mut files| {
            files.retain(|file| !tree.is_some_and(|tree| tree.join(file).exists()));
            let cause = format!("workers won't have the ignored {}", some_of(&files, 5));
            (!files.is_empty()).then_some(cause)
        });
        let mend = "If builds or tests need such a file, name it in .worktreeinclude.";
        self.doubt("ignored", missing, "no file such as .env is left behind", mend);
    }
}

/// The trial starts no agent, so it goes on with one that needs no key.
fn idle_crew(repo: &Repo) -> Result<Crew> {
    let flags = Layer { agent_command: Some("true".into()), ..Layer::default() };
    choices::flags_alone(repo, &flags)?.crew(std::iter::empty())
}

fn free_disk(repo: &Repo, settings: &Settings) -> Result<Size> {
    let places = [Home::of(repo).slots()?, repo.common_dir().to_owned()];
    let fullest = places.iter().filter_map(|dir| Some((disk::free(dir)?.0, dir))).min();
    let (free, dir) = fullest.ok_or_else(|| Problem::plain("the free space can't be measured"))?;
    let (free, floor) = (Size(free), settings.free_disk());
    if free < floor {
        let cause = format!("only {free} is free for {}, and the floor is {floor}", dir.display());
        return Err(Problem::new(cause, "Free some space, or lower caps.free_disk."));
    }
    Ok(free)
}

/// Files of local settings that lie beside committed ones, and that git ignores.
fn ignored_settings(repo: &Repo, checkout: &Path, tip: &Oid) -> Result<Vec<String>> {
    let is_local = |name: &str| {
        let parts: Vec<_> = name.split('.').skip(1).collect();
        parts.iter().any(|part| ["env", "envrc", "local", "npmrc"].contains(part))
    };
    let committed: HashSet<_> = repo.files(tip)?.into_iter().map(PathBuf::from).collect();
    let uncommitted: HashSet<_> =
        repo.uncommitted_files()?.into_iter().map(PathBuf::from).collect();
    let folders: HashSet<_> =
        committed.iter().filter_map(|file| file.parent()).chain([Path::new("")]).collect();
    let mut found = Vec::new();
    for folder in folders {
        let entries = fs::read_dir(checkout.join(folder)).into_iter().flatten().flatten();
        let files = entries
            .filter(|entry| {
                is_local(&entry.file_name().to_string_lossy()) && entry.path().is_file()
            })
            .map(|entry| folder.join(entry.file_name()))
            .filter(|file| !committed.contains(file) && !uncommitted.contains(file));
        found.extend(files.map(|file| file.display().to_string()));
    }
    found.sort();
    Ok(found)
}

fn describe_crew(crew: &Crew) -> String {
    let members = crew.members().map(|(role, member)| match &member.model {
        Some(model) => format!("{role}: {} with {}", member.name(), model.name),
        None => format!("{role}: {}", member.name()),
    });
    members.collect::<Vec<_>>().join("; ")
}

fn describe_pass(score: &Score) -> Finding {
    let counts = score.tally.map(|tally| {
        format!(" ({} passing, {} failing, {} skipped)", tally.passed, tally.failed, tally.skipped)
    });
    let state = if score.green { "green" } else { "not green yet, which a run would allow" };
    let result = format!("a fresh worktree is {state}{}", counts.unwrap_or_default());
    match &score.hint {
        None => Finding::Fine(result),
        Some(hint) => Finding::Doubtful(Problem::new(
            format!("{result}, but its tests go unnamed"),
            format!("For results per test, {hint}."),
        )),
    }
}
