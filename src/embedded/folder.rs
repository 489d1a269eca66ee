//! The data folder: its files, its lock, and how other commands find its node. Whether a process is running is always
//! decided by a file lock, which the kernel releases when the holder dies.

use std::fs::{self, DirBuilder, File, TryLockError};
use std::io::{self, BufReader, ErrorKind};
use std::net::{Ipv4Addr, Ipv6Addr, SocketAddr};
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::{DirBuilderExt, MetadataExt, OpenOptionsExt, symlink};
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, bail, ensure};
use nix::unistd::geteuid;
use serde::{Deserialize, Serialize};
use sha2::{Digest, Sha256};
use tempfile::NamedTempFile;

use super::Keys;

const LOCK: &str = "node.lock";
const NODE: &str = "node.json";

/// A socket's path has at most 103 bytes on macOS and 107 on Linux, and our sockets add 23 to the folder's path.
const MAX_SOCKET_FOLDER_BYTES: usize = 80;

#[derive(Clone)]
pub struct Folder {
    path: PathBuf,
}

/// What a node with a private stack tells other commands while it runs.
#[derive(Serialize, Deserialize)]
pub struct RunningNode {
    pub url: String,
    pub redis_url: Option<String>,
    /// The keys that the node accepts. Flags may have overridden those in the folder.
    pub keys: Keys,
}

impl Folder {
    /// Names a folder, which need not exist yet.
    pub fn at(path: &Path) -> Result<Self> {
        let resolved = path.canonicalize().or_else(|_| std::path::absolute(path));
        Ok(Self { path: resolved.with_context(|| format!("cannot find the data folder {}", path.display()))? })
    }

    pub fn path(&self) -> &Path {
        &self.path
    }

    /// Creates the folder if it is missing, and locks it for this process.
    pub fn occupy(&self) -> Result<FolderLock> {
        let shown = self.path.display();
        let unusable = || format!("cannot use {shown} as the data folder (choose another with --data-dir)");
        DirBuilder::new().recursive(true).mode(0o700).create(&self.path).with_context(unusable)?;
        let lock = open_private(&self.path.join(LOCK)).with_context(unusable)?;
        ensure!(
            lock.metadata()?.uid() == geteuid().as_raw(),
            "the data folder {shown} belongs to another user: run as that user, or choose another with --data-dir"
        );
        if !try_lock(&lock).with_context(unusable)? {
            bail!(
                "the data folder {shown} is in use by another node, or by a backup or restore: \
                 stop that one, or choose another with --data-dir"
            );
        }
        let folder_lock = FolderLock { folder: Self::at(&self.path)?, announcement: None, _lock: lock };
        folder_lock.folder.make_link()?;
        Ok(folder_lock)
    }

    /// Returns the node that is serving from this folder now. A file left by a killed node is ignored, because another
    /// program may have its port by now and must not be sent the admin key.
    pub fn running_node(&self) -> Result<Option<RunningNode>> {
        let path = self.path.join(NODE);
        let unreadable = || format!("cannot read {}", path.display());
        let Some(file) = if_found(File::open(&path)).with_context(unreadable)? else { return Ok(None) };
        match file.try_lock_shared() {
            Ok(()) => Ok(None),
            Err(TryLockError::WouldBlock) => serde_json::from_reader(BufReader::new(file)).with_context(unreadable),
            Err(TryLockError::Error(error)) => Err(error).with_context(unreadable),
        }
    }

    /// Returns a path to this folder that fits a socket's address and needs no quoting in a URL or a server's settings.
    /// That is the folder's own path if possible, and otherwise a symbolic link. It depends only on the folder's path,
    /// so URLs stay valid across a restart.
    pub(super) fn short_path(&self) -> PathBuf {
        self.link().unwrap_or_else(|| self.path.clone())
    }

    fn link(&self) -> Option<PathBuf> {
        let bytes = self.path.as_os_str().as_bytes();
        let plain = bytes.iter().all(|byte| byte.is_ascii_alphanumeric() || b"/._-".contains(byte));
        (!plain || bytes.len() > MAX_SOCKET_FOLDER_BYTES)
            .then(|| format!("/tmp/doorbuster-{}-{}", geteuid(), hex::encode(&Sha256::digest(bytes)[..8])).into())
    }

    fn make_link(&self) -> Result<()> {
        let Some(link) = self.link() else { return Ok(()) };
        // A killed node may have left the link. Another user's link is not reused, since they could redirect it later.
        let ours = link.symlink_metadata().is_ok_and(|link| link.uid() == geteuid().as_raw())
            && link.read_link().is_ok_and(|target| target == self.path);
        if ours {
            return Ok(());
        }
        symlink(&self.path, &link).with_context(|| format!("cannot link {} to the data folder", link.display()))
    }

    /// Writes a temporary file that only the user can read. The caller renames it into place.
    pub(super) fn draft(&self, content: &impl Serialize) -> Result<NamedTempFile> {
        let mut draft = NamedTempFile::new_in(&self.path)?;
        serde_json::to_writer_pretty(&mut draft, content)?;
        draft.as_file().sync_all()?;
        Ok(draft)
    }

    /// Syncs the folder, so that files created or renamed in it survive a power cut.
    pub(super) fn sync(&self) -> io::Result<()> {
        File::open(&self.path)?.sync_all()
    }
}

/// The exclusive right to run servers in a data folder. Dropping it releases the lock.
pub struct FolderLock {
    folder: Folder,
    announcement: Option<File>,
    _lock: File,
}

impl FolderLock {
    pub fn folder(&self) -> &Folder {
        &self.folder
    }

    /// Lets other commands find the node that listens on `address`.
    pub fn announce(&mut self, mut address: SocketAddr, redis_url: Option<String>, keys: Keys) -> Result<()> {
        if address.ip().is_unspecified() {
            address.set_ip(if address.is_ipv4() { Ipv4Addr::LOCALHOST.into() } else { Ipv6Addr::LOCALHOST.into() });
        }
        let draft = self.folder.draft(&RunningNode { url: format!("http://{address}"), redis_url, keys })?;
        draft.as_file().lock()?;
        self.announcement = Some(draft.persist(self.folder.path.join(NODE))?);
        Ok(())
    }
}

impl Drop for FolderLock {
    fn drop(&mut self) {
        // Errors are ignored, because the next node works even if the file or the link is left behind.
        let _ = fs::remove_file(self.folder.path.join(NODE));
        let _ = self.folder.link().map(fs::remove_file);
    }
}

/// Opens or creates a file that only the user can read, without truncating it.
pub(super) fn open_private(path: &Path) -> io::Result<File> {
    File::options().read(true).append(true).create(true).mode(0o600).open(path)
}

/// Takes the file's lock, unless another process has it.
pub(super) fn try_lock(file: &File) -> io::Result<bool> {
    match file.try_lock() {
        Ok(()) => Ok(true),
        Err(TryLockError::WouldBlock) => Ok(false),
        Err(TryLockError::Error(error)) => Err(error),
    }
}

pub(super) fn if_found<T>(result: io::Result<T>) -> io::Result<Option<T>> {
    match result {
        Err(error) if error.kind() == ErrorKind::NotFound => Ok(None),
        other => other.map(Some),
    }
}
