//! The only module that uses git2. "Not found" becomes `None` here.

mod attribute_patterns;
mod attributes;
mod chain;
mod dates;
mod destination;
mod hasher;
mod history;
mod locks;
mod loose;
mod objects;
mod pack;
mod pruning;
mod publish;
mod refs;
mod repo_pool;
mod sharing;
mod trees;
mod verification;

use std::cell::{OnceCell, RefCell};
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, bail};
use git2::{ErrorCode, Repository, RepositoryState};
use rustc_hash::FxHashMap;

use crate::storage::fs::{Sharing, allow_missing};
use attribute_patterns::PatternSuffixes;

pub(crate) use attributes::ATTRIBUTES_FILE;
pub(crate) use chain::CommitChainBuilder;
pub(crate) use git2::Oid;
pub(crate) use hasher::{Hasher, oid_bytes};
pub(crate) use history::CommitInfo;
pub(crate) use objects::PendingObjects;
pub(crate) use publish::{FileStat, IndexEdit, IndexLock, PreparedIndex};
pub(crate) use refs::BranchUpdate;
pub(crate) use repo_pool::RepoPool;
pub(crate) use trees::{FileDelta, TreeReader};
pub(crate) use verification::DamagedObject;

const FILE_MODE: u32 = 0o100_644;
const ISOLATED_CONFIG: &str =
    "[core]\nfsyncObjectFiles=true\nlogAllRefUpdates=true\n[user]\nname=Dormouse\nemail=dormouse@localhost\n";

pub struct Repo {
    inner: Repository,
    root: PathBuf,
    /// See [`Self::load_committed_attributes`].
    attribute_repository: OnceCell<Repository>,
    /// By directory, from every attributes file that applies in it.
    pattern_suffixes: RefCell<FxHashMap<String, PatternSuffixes>>,
}

/// The checked-out branch. A new repository has no commit yet.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Head {
    pub branch: String,
    pub commit: Option<Oid>,
}

impl Repo {
    pub fn open(root: &Path) -> Result<Self> {
        let root_display = root.display();
        let inner = match Repository::open(root) {
            Ok(inner) if inner.workdir().is_some() => inner,
            Ok(_) => bail!("{root_display} is a bare repository; point --root at a clone with working files"),
            Err(error) if error.code() == ErrorCode::NotFound => {
                // libgit2 also answers "not found" for a repository that it may not read, or one that has lost a file.
                let git_entry = allow_missing(root.join(".git/HEAD").symlink_metadata());
                if git_entry.with_context(|| format!("cannot read the repository in {root_display}"))?.is_some() {
                    bail!(
                        "the git directory of {root_display} is incomplete ({}); restore it from a clone",
                        error.message()
                    );
                }
                bail!(
                    "{root_display} is not a memory store (no git repository there); run `dormouse init`, or name your store with --root"
                )
            }
            Err(error) if error.code() == ErrorCode::Owner => {
                bail!("{root_display} belongs to another user; run as that user, or add it to git's safe.directory")
            }
            Err(error) if !error.message().contains("unsupported") => {
                bail!("cannot open the repository in {root_display}: {}", error.message())
            }
            Err(error) => bail!(
                "{root_display} is in a repository format that Dormouse cannot use ({}); use an ordinary full clone",
                error.message()
            ),
        };
        let root = inner.workdir().expect("checked above").canonicalize()?;
        Ok(Self { inner, root, attribute_repository: OnceCell::new(), pattern_suffixes: RefCell::default() })
    }

    pub fn init(root: &Path) -> Result<Self> {
        let is_new_directory = !root.exists();
        Sharing::PRIVATE.create_directories(root).with_context(|| format!("cannot create {}", root.display()))?;
        let inner = Repository::init_opts(root, git2::RepositoryInitOptions::new().initial_head("main")?)
            .with_context(|| format!("cannot create a repository at {}", root.display()))?;
        // memhtml's `.gitattributes` names this driver for its generated files.
        inner.config()?.set_bool("merge.ours.driver", true)?;
        let repo = Self::open(root)?;
        // The user's global configuration may set `core.sharedRepository` for every new repository.
        let sharing = repo.read_sharing()?;
        sharing.apply_recursively(repo.git_dir())?;
        if is_new_directory {
            sharing.apply_to_path(repo.root())?;
        }
        Ok(repo)
    }

    pub fn root(&self) -> &Path {
        &self.root
    }

    pub fn git_dir(&self) -> &Path {
        self.inner.path()
    }

    /// The directory with the objects and refs. It differs from [`Self::git_dir`] in a linked worktree.
    pub fn get_common_directory(&self) -> &Path {
        self.inner.commondir()
    }

    pub fn get_hasher(&self) -> Hasher {
        Hasher(self.inner.object_format())
    }

    pub fn get_head_commit(&self) -> Result<Option<Oid>> {
        self.resolve_ref("HEAD")
    }

    /// The commit that a full ref name points at.
    fn resolve_ref(&self, name: &str) -> Result<Option<Oid>> {
        allow_not_found(self.inner.refname_to_id(name))
    }

    /// HEAD, if commits may be added to it now.
    pub fn get_writable_head(&self) -> Result<Head> {
        let operation = match self.inner.state() {
            RepositoryState::Clean => None,
            RepositoryState::Merge => Some("merge"),
            RepositoryState::Revert | RepositoryState::RevertSequence => Some("revert"),
            RepositoryState::CherryPick | RepositoryState::CherryPickSequence => Some("cherry-pick"),
            RepositoryState::Bisect => Some("bisect"),
            _ => Some("rebase"),
        };
        if let Some(operation) = operation {
            bail!("a git {operation} is in progress in {}; finish or abort it first", self.root.display());
        }
        let head = self.inner.find_reference("HEAD")?;
        let Some(branch) = head.symbolic_target_bytes().map(|name| String::from_utf8_lossy(name).into_owned()) else {
            bail!("HEAD is detached in {}; check out a branch first", self.root.display());
        };
        if branch.starts_with("refs/heads/sleep/") {
            bail!("HEAD is on memhtml's {branch}; run `memhtml sleep merge`, or check out your own branch");
        }
        Ok(Head { commit: self.resolve_ref(&branch)?, branch })
    }

    pub fn read_blob(&self, blob: Oid) -> Result<Vec<u8>> {
        Ok(self
            .inner
            .odb()?
            .read(blob)
            .with_context(|| format!("cannot read git object {blob}; run `git fsck`"))?
            .data()
            .to_vec())
    }

    pub fn has_uncommitted_changes(&self) -> Result<bool> {
        Ok(!self.inner.statuses(Some(git2::StatusOptions::new().include_untracked(true)))?.is_empty())
    }

    /// True also after a failed lookup, so that a file which the user keeps out of git is never committed.
    pub fn is_ignored(&self, path: &str) -> bool {
        self.inner.is_path_ignored(path).unwrap_or_else(|error| {
            tracing::warn!("cannot read git's ignore rules for {path}: {}", error.message());
            true
        })
    }

    /// A second handle that ignores the user's git settings and syncs what it writes.
    fn open_isolated(&self) -> Result<Repository> {
        let repository = Repository::open(&self.root)?;
        repository.set_config(&git2::Config::create_from_str(ISOLATED_CONFIG)?)?;
        Ok(repository)
    }
}

/// Whether `cause` comes from libgit2.
pub(crate) fn is_library_error(cause: &(dyn std::error::Error + 'static)) -> bool {
    cause.is::<git2::Error>()
}

fn allow_not_found<T>(result: Result<T, git2::Error>) -> Result<Option<T>> {
    match result {
        Ok(value) => Ok(Some(value)),
        Err(error) if matches!(error.code(), ErrorCode::NotFound | ErrorCode::UnbornBranch) => Ok(None),
        Err(error) => Err(error.into()),
    }
}
