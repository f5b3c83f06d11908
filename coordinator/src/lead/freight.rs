//! What travels to a remote worker ahead of each job, and the files that come back from it.
//!
//! The worker only names a tree. The lead checks that, makes the commit and chooses the branch.

use std::collections::{BTreeMap, VecDeque};
use std::fs::File;
use std::io::{self, Write};
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};
use std::time::SystemTime;

use pleach_git::{Oid, Repo};
use pleach_worker::files_under;
use pleach_worker::protocol::{INCLUDED, Job, JobKind, Outcome, ToWorker, sent_as};

use super::context::blocking;
use super::process::Stream;

/// Each stands for its whole history, so a few are enough.
const MOST_IDS_REMEMBERED: usize = 6;

const MOST_PACK_BYTES: u64 = 2 << 30;

/// What one remote worker has been sent.
pub(super) struct Freight {
    unsent: Vec<Oid>,
    /// The newest of the commits and trees that it has.
    has: VecDeque<Oid>,
    files: BTreeMap<PathBuf, Parcel>,
    receipt: Option<Receipt>,
}

#[derive(PartialEq)]
struct Parcel {
    from: PathBuf,
    is_program: bool,
    stamp: (u64, Option<SystemTime>),
}

/// What has come back from the running job.
struct Receipt {
    start: Oid,
    branch: Option<String>,
    saved: Option<Oid>,
    pack: Option<(File, u64)>,
}

impl Freight {
    pub fn new(unsent: Vec<Oid>) -> Freight {
        Freight { unsent, has: VecDeque::new(), files: BTreeMap::new(), receipt: None }
    }

    /// Sends what the worker lacks for the job.
    pub async fn send_ahead(
        &mut self,
        job: &mut Job,
        repo: &Repo,
        stream: &Stream,
    ) -> io::Result<()> {
        let mut wanted = vec![job.base().clone(), job.commit.clone()];
        wanted.dedup();
        wanted.retain(|id| !self.has.contains(id));
        if !wanted.is_empty() {
            let (pack, all) = (
                tempfile::tempfile()?,
                [std::mem::take(&mut self.unsent), wanted.clone()].concat(),
            );
            blocking(|| repo.write_pack(&all, self.has.make_contiguous(), &pack))
                .map_err(io::Error::other)?;
            stream.send_in_parts(&ToWorker::Pack, pack).await?;
            wanted.into_iter().for_each(|id| self.remember(id));
        }
        let mut files = blocking(|| parcels(job, repo))?;
        // An agent's job and its check need different ones, so what it has already is left there.
        let is_stale = |(name, parcel): (&PathBuf, &Parcel)| {
            parcel_of(&parcel.from).as_ref() != Some(parcel)
                || (name.starts_with(INCLUDED) && !files.contains_key(name))
        };
        if blocking(|| self.files.iter().any(is_stale)) {
            stream.send(&ToWorker::NewFiles, &[]).await?;
            self.files.clear();
        }
        files.retain(|path, _| !self.files.contains_key(path));
        for (path, parcel) in files {
            let message = ToWorker::File { path: path.clone(), is_program: parcel.is_program };
            stream.send_in_parts(&message, File::open(&parcel.from)?).await?;
            self.files.insert(path, parcel);
        }
        let branch = match &job.kind {
            JobKind::Agent(agent) => Some(agent.branch.clone()),
            JobKind::Hooks(hooks) => Some(Some(hooks.branch.clone())),
            JobKind::Check(_) => None,
        };
        self.receipt = branch.map(|branch| Receipt {
            start: job.commit.clone(),
            branch,
            saved: None,
            pack: None,
        });
        Ok(())
    }

    pub fn take_part(&mut self, part: &[u8]) -> io::Result<()> {
        let pack = &mut self.receipt()?.pack;
        let (mut file, size) =
            pack.take().map_or_else(|| tempfile::tempfile().map(|file| (file, 0)), Ok)?;
        let size = size + part.len() as u64;
        if size > MOST_PACK_BYTES {
            return Err(io::Error::other(format!(
                "it sent over {} GiB of files at once",
                MOST_PACK_BYTES >> 30
            )));
        }
        file.write_all(part)?;
        *pack = Some((file, size));
        Ok(())
    }

    /// Checks the files that the last parts brought, and keeps them on the job's branch.
    pub fn take_files(&mut self, tree: Oid, repo: &Repo) -> io::Result<()> {
        let Receipt { start, branch, saved, pack } = self.receipt()?;
        let (pack, _) =
            pack.take().ok_or_else(|| io::Error::other("it named files that it had not sent"))?;
        let commit = blocking(|| {
            repo.admit_tree(&tree, start, &pack)?;
            repo.save_work(&tree, start, branch.as_deref(), saved.as_ref())
        });
        *saved = Some(
            commit.map_err(|error| io::Error::other(format!("its files were refused: {error}")))?,
        );
        Ok(())
    }

    /// The outcome with the lead's own commit in place of the one that the worker names.
    pub fn settle(&mut self, mut outcome: Outcome, repo: &Repo) -> io::Result<Outcome> {
        if let Outcome::Worked { commit, .. } | Outcome::Hooked { commit, .. } = &mut outcome {
            let Receipt { start, saved, .. } = self.receipt()?;
            *commit = saved.as_ref().unwrap_or(start).clone();
            self.remember(repo.tree_of(commit).map_err(io::Error::other)?);
        }
        self.receipt = None;
        Ok(outcome)
    }

    fn receipt(&mut self) -> io::Result<&mut Receipt> {
        self.receipt
            .as_mut()
            .ok_or_else(|| io::Error::other("it sent files, though its job was only to test"))
    }

    fn remember(&mut self, id: Oid) {
        self.has.push_front(id);
        self.has.truncate(MOST_IDS_REMEMBERED);
    }
}

/// The files outside git that a job needs, by the names under which they are sent.
fn parcels(job: &mut Job, repo: &Repo) -> io::Result<BTreeMap<PathBuf, Parcel>> {
    let included = repo.included_files().map_err(io::Error::other)?.into_iter();
    let included = included
        .filter_map(|path| Some((Path::new(INCLUDED).join(&path), repo.checkout()?.join(path))));
    let outside = job.outside_paths().into_iter().flat_map(|path| match path.is_dir() {
        true => files_under(path).iter().map(|file| path.join(file)).collect(),
        false => vec![path.clone()],
    });
    let files = included.chain(outside.map(|path| (sent_as(&path), path)));
    Ok(files.filter_map(|(name, from)| Some((name, parcel_of(&from)?))).collect())
}

fn parcel_of(from: &Path) -> Option<Parcel> {
    let file = from.metadata().ok().filter(|file| file.is_file())?;
    let is_program = file.permissions().mode() & 0o111 != 0;
    Some(Parcel { from: from.to_owned(), is_program, stamp: (file.len(), file.modified().ok()) })
}
