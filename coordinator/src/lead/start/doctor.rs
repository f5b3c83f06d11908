//! `pleach doctor`: the checks that come before a run, each reported on its own.

use std::collections::HashSet;
use std::fs;
use std::path::{Path, PathBuf};

use pleach_git::{Oid, Repo};

use super::config::{self, RunConfig};
use super::{live_check, preflight, rule, target, trial};
use crate::amount::Size;
use crate::branches::starting_commit;
use crate::core::{ReasonCode, Score, Verdict};
use crate::gate::logs;
use crate::home::Home;
use crate::lead::{RunMode, RunRequest};
use crate::settings::{Crew, Layer, ModelChoice, Rule, Settings};
use crate::text::{some_of, tail};
use crate::{Problem, Result, disk, journal};

const HOOK_FIX: &str = "Let in what the hook needs with sandbox.read, or install it with worktree.setup. \
    The `pre-commit` program needs `pre-commit install-hooks` first.";

pub enum Finding {
    Fine(String),
    /// A run would start, but may not go as the user expects.
    Doubtful(Problem),
    Broken(Problem),
}

/// Tells `report` what each check finds. Only a folder that is in no repository is an error.
pub fn doctor(request: &RunRequest, report: &mut dyn FnMut(&str, Finding)) -> Result<()> {
    let repo = Repo::discover(&request.dir)?;
    let into = request.into.as_deref();
    let mut doctor = Doctor { repo: &repo, request, report, has_failed: false };

    let (major, minor) = pleach_git::MINIMUM_VERSION;
    let git = repo.require_supported_git().map_err(Problem::from);
    doctor.check("git", git, |()| format!("{major}.{minor} or newer"));
    doctor.check("target", target::choose(&repo, into), |target| {
        format!("work lands on {}", target.name)
    });
    // A bad `--into` has just been reported, and the other checks can do without it.
    let tip = starting_commit(&repo, into).or_else(|_| starting_commit(&repo, None))?;
    doctor.check("signing", preflight::signs_commits(&repo), |&signs| {
        if signs { "a commit can be signed" } else { "off" }.to_owned()
    });
    let uncommitted = preflight::uncommitted_files_note(&repo);
    doctor.warn_if_any("files", uncommitted, "all is committed", "Commit what they need.");
    for run in Home::of(&repo).runs() {
        if let Err(problem) = journal::refuse_newer(&run.journal()) {
            doctor.say("runs", Finding::Doubtful(problem));
        }
    }

    match doctor.check_settings(&tip) {
        Some(config) => {
            if let Err(problem) = config.and_then(|config| doctor.run_trial(config, &tip)) {
                doctor.say("trial", Finding::Broken(problem));
            }
        }
        None => {
            let mut problem = Problem::plain("set-up and the tests were not tried");
            if doctor.has_failed {
                problem.mend = Some("Fix the problems above first.".into());
            }
            doctor.say("trial", Finding::Doubtful(problem));
            doctor.check_ignored_files(&tip, None);
        }
    }
    Ok(())
}

struct Doctor<'a> {
    repo: &'a Repo,
    request: &'a RunRequest,
    report: &'a mut dyn FnMut(&str, Finding),
    has_failed: bool,
}

impl Doctor<'_> {
    fn say(&mut self, name: &str, finding: Finding) {
        self.has_failed |= matches!(finding, Finding::Broken(_));
        (self.report)(name, finding)
    }

    /// Reports a check as fine or broken, and returns its value if it is fine.
    fn check<T>(
        &mut self,
        name: &str,
        result: Result<T>,
        describe: impl Fn(&T) -> String,
    ) -> Option<T> {
        match result {
            Ok(value) => {
                self.say(name, Finding::Fine(describe(&value)));
                Some(value)
            }
            Err(problem) => {
                self.say(name, Finding::Broken(problem));
                None
            }
        }
    }

    /// Reports a check as doubtful if it has a warning.
    fn warn_if_any(&mut self, name: &str, warning: Result<Option<String>>, fine: &str, fix: &str) {
        let finding = match warning {
            Ok(None) => Finding::Fine(fine.to_owned()),
            Ok(Some(cause)) => Finding::Doubtful(Problem::new(cause, fix)),
            Err(problem) => Finding::Broken(problem),
        };
        self.say(name, finding);
    }

    /// Runs the checks that depend on the settings. Returns the configuration for the trial, or
    /// `None` if something that the trial needs has been reported as missing.
    fn check_settings(&mut self, tip: &Oid) -> Option<Result<RunConfig>> {
        let Doctor { repo, request, .. } = *self;
        let loaded = load_settings(repo, request, tip);
        let (settings, rule) = self.check("settings", loaded, |_| "valid".into())?;
        let crew = config::checked_crew(repo, request, &settings, &rule, tip, &[]);
        let crew = self.check("agent", crew, describe_crew);
        if request.checks_providers
            && let Some(crew) = &crew
        {
            self.try_models(crew, &settings);
        }
        self.check("disk", free_disk(repo, &settings), |free| format!("{free} free"));
        let policy = config::sandbox_policy(repo, request, &settings, &rule);
        let policy = self.check("sandbox", policy, |policy| {
            if settings.has_local_slots() {
                pleach_worker::sandbox::describe(policy)
            } else {
                "chosen on each remote machine".into()
            }
        });
        let programs = config::require_programs(repo, tip, &settings, &rule);
        let programs = self.check("setup", programs, |()| {
            rule.setup.clone().unwrap_or_else(|| "none is set or found".into())
        });
        let Some(test) = &rule.test else {
            let fix = "Set `test` under [gate] in pleach.toml, or have an agent propose one with \
                       `pleach init --ask`. In a new project, a run's planner chooses one.";
            self.say("test", Finding::Doubtful(Problem::new(preflight::NO_TEST_COMMAND, fix)));
            return None;
        };
        self.say("test", Finding::Fine(test.clone()));
        if let Ok(Some(passed_over)) = rule::passed_over(repo, tip, &rule) {
            let fix = "If those tests must pass too, set `test` under [gate] in pleach.toml.";
            self.say("test", Finding::Doubtful(Problem::new(passed_over, fix)));
        }

        let (Some(policy), Some(())) = (policy, programs) else { return None };
        if let Err(problem) =
            config::require_tests_of_the_slot(repo, tip, &settings, &rule, &policy)
        {
            return Some(Err(problem));
        }
        let terms = config::new_terms(request, &settings, rule);
        let crew = match crew {
            Some(crew) => Ok(crew),
            None => crew_without_key(),
        };
        Some(crew.and_then(|crew| RunConfig::assemble(repo, tip, settings, terms, crew, policy)))
    }

    /// Tries each role's model. Roles that have the same model and effort share one trial.
    fn try_models(&mut self, crew: &Crew, settings: &Settings) {
        let mut trials: Vec<(Vec<&str>, &ModelChoice)> = Vec::new();
        for (role, member) in crew.members() {
            let Some(choice) = &member.model else {
                let cause =
                    format!("{role}: not tried, since its calls do not go through the meter");
                self.say("live", Finding::Doubtful(Problem::plain(cause)));
                continue;
            };
            let is_same = |other: &ModelChoice| {
                other.name == choice.name && other.model.effort == choice.model.effort
            };
            match trials.iter_mut().find(|(_, other)| is_same(other)) {
                Some((roles, _)) => roles.push(role),
                None => trials.push((vec![role], choice)),
            }
        }
        for (roles, choice) in trials {
            let mut finding =
                live_check::try_model(choice, settings).unwrap_or_else(Finding::Broken);
            let (Finding::Fine(text)
            | Finding::Doubtful(Problem { cause: text, .. })
            | Finding::Broken(Problem { cause: text, .. })) = &mut finding;
            *text = format!("{} ({}): {text}", roles.join(", "), choice.name);
            self.say("live", finding);
        }
    }

    /// Tests the target as a run would at its start, and removes all that it took to do so.
    fn run_trial(&mut self, mut config: RunConfig, tip: &Oid) -> Result<()> {
        let home = Home::of(self.repo);
        let start = home.lock_start()?;
        let lead = start.become_lead()?;
        config.terms.lead = lead.number;
        let slot = home.slots()?.join(lead.number.slot_name(trial::SLOT));
        trial::remove_slot(self.repo, &slot)?;
        let files = home.new_run(true, 0)?;
        drop(start);
        let target = target::choose(self.repo, self.request.into.as_deref());
        let target = target.map(|target| target.name).unwrap_or_default();
        let finding = match trial::test_target(self.repo, config, &target, tip, &files) {
            Ok(Verdict::Pass(score)) => describe_pass(&score),
            Ok(Verdict::Fail(failure) | Verdict::CouldNotRun(failure)) => {
                let log = failure.log.and_then(|log| logs::read(&files, &log)).unwrap_or_default();
                let cause =
                    format!("in a fresh worktree, {}\n{}", failure.summary, tail(&log, 600));
                let fix = if failure.code == ReasonCode::HookRefused {
                    HOOK_FIX
                } else {
                    "Install or commit what is missing, or set worktree.setup or gate.test. \
                     `pleach init --ask` has an agent propose both. \
                     If the tests are meant to fail until the work is done, add --allow-red."
                };
                Finding::Broken(Problem::new(cause, fix))
            }
            Err(problem) => Finding::Broken(problem),
        };
        let has_failed = matches!(finding, Finding::Broken(_));
        self.say("trial", finding);
        if has_failed && is_hidden(&slot) && !self.repo.checkout().is_some_and(is_hidden) {
            let cause = format!(
                "the worktree's path, {}, has a hidden folder, which can be the cause if a program ignores or refuses hidden files",
                slot.display()
            );
            let fix = "To move the worktrees, set XDG_STATE_HOME to a folder such as ~/state.";
            self.say("path", Finding::Doubtful(Problem::new(cause, fix)));
        }
        self.check_ignored_files(tip, Some(&slot.join("tree")));
        fs::remove_dir_all(files.dir()).map_err(Problem::at(files.dir()))?;
        trial::remove_slot(self.repo, &slot)
    }

    /// Warns of ignored files such as `.env` that a slot would lack. `tree` is the trial's worktree.
    fn check_ignored_files(&mut self, tip: &Oid, tree: Option<&Path>) {
        let Some(checkout) = self.repo.checkout() else { return };
        // Without a trial, there is no telling which files `.worktreeinclude` brings along.
        if tree.is_none() && checkout.join(".worktreeinclude").exists() {
            return;
        }
        let warning = ignored_settings_files(self.repo, checkout, tip).map(|mut files| {
            files.retain(|file| !tree.is_some_and(|tree| tree.join(file).exists()));
            if files.is_empty() {
                return None;
            }
            Some(format!("workers won't have the ignored {}", some_of(&files, 5)))
        });
        let fix = "If builds or tests need such a file, name it in .worktreeinclude.";
        self.warn_if_any("ignored", warning, "no file such as .env is left behind", fix);
    }
}

fn is_hidden(path: &Path) -> bool {
    path.iter().any(|name| name.as_encoded_bytes().starts_with(b"."))
}

fn load_settings(repo: &Repo, request: &RunRequest, tip: &Oid) -> Result<(Settings, Rule)> {
    let settings = Settings::load(repo, &request.flags, request.ignores_user_file)?;
    let mut rule = rule::resolve(repo, tip, &settings.all, &Rule::default())?;
    // These are an agent's proposal. As flags, they would let files that they name into the sandbox.
    if let RunMode::Plan(plan) = &request.order {
        rule = Rule {
            test: plan.test.clone(),
            setup: plan.setup.clone(),
            is_setup_detected: false,
            new_project: false,
            ..rule
        };
    }
    Ok((settings, rule))
}

/// The trial starts no agent, so it can go on with one that needs no key.
fn crew_without_key() -> Result<Crew> {
    let flags = Layer { agent_command: Some("true".into()), ..Layer::default() };
    Settings::with_project(Layer::default(), &flags, true)?.crew(std::iter::empty())
}

/// The free space on the fuller of the two disks that a run writes to.
fn free_disk(repo: &Repo, settings: &Settings) -> Result<Size> {
    let places = [Home::of(repo).slots()?, repo.common_dir().to_owned()];
    let measured = places.iter().filter_map(|dir| Some((disk::free(dir)?, dir)));
    let Some((free, dir)) = measured.min_by_key(|(free, _)| free.0) else {
        return Err(Problem::plain("the free space can't be measured"));
    };
    let floor = settings.free_disk();
    if free < floor {
        let cause = format!(
            "only {free} is free for {}, and caps.free_disk asks for {floor}",
            dir.display()
        );
        return Err(Problem::new(cause, "Free some space, or lower caps.free_disk."));
    }
    Ok(free)
}

/// Files of local settings that git ignores, in the folders that have committed files.
fn ignored_settings_files(repo: &Repo, checkout: &Path, tip: &Oid) -> Result<Vec<String>> {
    let committed: HashSet<PathBuf> = repo.files(tip)?.into_iter().map(PathBuf::from).collect();
    let uncommitted: HashSet<PathBuf> =
        repo.uncommitted_files()?.into_iter().map(PathBuf::from).collect();
    let mut folders: HashSet<&Path> = committed.iter().filter_map(|file| file.parent()).collect();
    folders.insert(Path::new(""));

    let mut found = Vec::new();
    for folder in folders {
        for path in disk::entries(&checkout.join(folder)) {
            let name = path.file_name().unwrap_or_default();
            let file = folder.join(name);
            let is_ignored = !committed.contains(&file) && !uncommitted.contains(&file);
            if is_ignored && is_local_settings_name(&name.to_string_lossy()) && path.is_file() {
                found.push(file.display().to_string());
            }
        }
    }
    found.sort();
    Ok(found)
}

fn is_local_settings_name(name: &str) -> bool {
    name.split('.').skip(1).any(|part| ["env", "envrc", "local", "npmrc"].contains(&part))
}

fn describe_crew(crew: &Crew) -> String {
    let members = crew.members().map(|(role, member)| match &member.model {
        Some(model) => format!("{role}: {} with {}", member.name(), model.describe()),
        None => format!("{role}: {}", member.name()),
    });
    members.collect::<Vec<_>>().join("\n")
}

fn describe_pass(score: &Score) -> Finding {
    let state = if score.green { "green" } else { "not green yet, which a run would allow" };
    let mut result = format!("a fresh worktree is {state}");
    if let Some(tally) = score.tally {
        result += &format!(
            " ({} passing, {} failing, {} skipped)",
            tally.passed, tally.failed, tally.skipped
        );
    }
    if !score.unreadable.is_empty() {
        let cause = format!(
            "{result}, but neither JUnit XML nor TAP is in {}",
            some_of(&score.unreadable, 3)
        );
        return Finding::Doubtful(Problem::new(cause, "Narrow gate.results."));
    }
    match &score.hint {
        None => Finding::Fine(result),
        Some(hint) => Finding::Doubtful(Problem::new(
            format!("{result}, but there are no per-test results"),
            format!("For results per test, {hint}."),
        )),
    }
}
