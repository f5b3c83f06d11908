//! Works out how a run uses its forge, and tries the token before anything is spent.

use pleach_forge::{Address, Forge};
use pleach_git::{Oid, Remote, Repo};

use super::target::Target;
use crate::core::{ForgeTerms, RunState};
use crate::lead::forge::Connection;
use crate::lead::{RunMode, RunRequest};
use crate::settings::{PullMode, Settings};
use crate::{Problem, Result};

const DEFAULT_REMOTE: &str = "origin";

/// `None` if the run has nothing to do with a forge. A run with pull requests starts from the
/// remote's branch, so `target` is moved to that.
pub(super) fn for_new_run(
    repo: &Repo,
    request: &RunRequest,
    settings: &mut Settings,
    target: &mut Target,
    notes: &mut Vec<String>,
) -> Result<Option<(ForgeTerms, Connection)>> {
    if !matches!(request.order, RunMode::Goal(_) | RunMode::Plan(_)) {
        settings.use_forge(None, None);
    }
    let (mode, label) = (settings.all.pr, settings.all.issues.clone());
    if mode.is_none() && label.is_none() {
        return Ok(None);
    }
    if mode == Some(PullMode::Task) && settings.all.until_green == Some(true) {
        return Err(no_common_branch("--until-green"));
    }
    if mode == Some(PullMode::Task)
        && (settings.all.score.minimize.is_some() || settings.all.score.maximize.is_some())
    {
        return Err(no_common_branch("a score"));
    }
    let terms = new_terms(settings, &target.name, mode.is_some());
    let connection = connect(repo, settings, &terms.remote)?;
    connection.check_access()?;
    if mode.is_none() {
        return Ok(Some((terms, connection)));
    }

    let ForgeTerms { remote, base, .. } = &terms;
    let Some(tip) = remote_tip(repo, &connection, base)? else {
        return Err(Problem::new(
            format!("{remote} has no branch `{base}` for pull requests to be merged into"),
            "Name one that it has with --into BRANCH, or push this one first.",
        ));
    };
    if !target.is_new && !repo.contains(&tip, &target.tip)? {
        notes.push(format!(
            "the run starts from {remote}'s {base}, without the commits that you have not pushed"
        ));
    }
    if repo
        .load_file(&tip, ".gitattributes")?
        .is_some_and(|text| pleach_text::from_output(&text).contains("filter=lfs"))
    {
        notes.push(
            "pleach pushes no Git LFS files; if a task adds any, upload them with `git lfs push`"
                .into(),
        );
    }
    target.tip = tip;
    settings.flag_test_edits_by_default();
    Ok(Some((terms, connection)))
}

/// A run keeps its way of using the forge. It may gain a pull request for the whole run, or a label.
pub(super) fn for_resumed_run(
    repo: &Repo,
    request: &RunRequest,
    state: &RunState,
    settings: &mut Settings,
) -> Result<Option<(ForgeTerms, Connection)>> {
    let earlier = state.terms.forge.as_ref();
    let mode = match (state.pull_mode(), request.flags.pr) {
        (None, Some(PullMode::Run)) => Some(PullMode::Run),
        (mode, asked) if asked.is_none() || asked == mode => mode,
        _ => {
            let cause = format!(
                "run {} was not started with this --pr, and can't change to it",
                state.run.id
            );
            return Err(Problem::new(cause, "Leave out --pr, or start a new run."));
        }
    };
    let label = request.flags.issues.clone().or(earlier.and_then(|terms| terms.label.clone()));
    settings.use_forge(mode, label.clone());
    if mode.is_none() && label.is_none() {
        return Ok(None);
    }
    let mut terms = earlier.cloned().unwrap_or_else(|| new_terms(settings, &state.run.into, false));
    terms.pull_requests = mode;
    terms.label = label;
    let connection = connect(repo, settings, &terms.remote)?;
    // A run that has reached its forge before waits out an outage, as it would have without a restart.
    if earlier.is_none() || mode != state.pull_mode() {
        let default_branch = connection.check_access()?;
        if mode.is_some() && remote_tip(repo, &connection, &terms.base)?.is_none() {
            terms.base = default_branch;
        }
    }
    Ok(Some((terms, connection)))
}

pub(super) fn no_common_branch(what: &str) -> Problem {
    Problem::new(
        format!("{what} needs one branch that has all the work, and --pr task has none"),
        "Use --pr run.",
    )
}

fn new_terms(settings: &Settings, base: &str, has_own_target: bool) -> ForgeTerms {
    ForgeTerms {
        pull_requests: settings.all.pr,
        label: settings.all.issues.clone(),
        remote: settings.all.forge.remote.clone().unwrap_or(DEFAULT_REMOTE.into()),
        base: base.to_owned(),
        branch_prefix: format!("pleach/{:06x}/", fastrand::u32(..1 << 24)),
        has_own_target,
    }
}

fn connect(repo: &Repo, settings: &Settings, remote: &str) -> Result<Connection> {
    let Some(url) = repo.remote_url(remote)? else {
        return Err(Problem::new(
            format!("--pr and --issues need a remote called `{remote}`, and there is none"),
            "Add it with `git remote add`, or name another with forge.remote in your own settings file.",
        ));
    };
    let address = Address::of_remote(&url)?;
    let site = address.site().map(str::to_owned);
    let own = &settings.all.forge;
    let forge = Forge::find(address, own.api_url.as_deref(), own.token_env.as_deref())?;
    let remote = Remote {
        name: remote.to_owned(),
        login: site.map(|site| (site, forge.token().to_owned())),
    };
    Ok(Connection { forge, remote })
}

fn remote_tip(repo: &Repo, connection: &Connection, branch: &str) -> Result<Option<Oid>> {
    Ok(repo.fetch_branches(&connection.remote, &[branch.to_owned()])?.remove(branch))
}

impl Connection {
    /// Tries the token, and returns the repository's default branch.
    fn check_access(&self) -> Result<String> {
        Ok(self.forge.repository()?.default_branch)
    }
}
