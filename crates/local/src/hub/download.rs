//! Brings files into the cache. A cancelled or cut download leaves its part, and the next goes on from there.

use std::fs::{self, File, TryLockError};
use std::io::{self, Read};
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

use ring::digest::{Context, SHA1_FOR_LEGACY_USE_ONLY, SHA256};
use strands_http::percent_encode;
use tokio::io::AsyncWriteExt;

use super::{Entry, Hub, HubError, Listing, Size, folder, is_hex, within};
use crate::Notify;

/// How many attempts in a row may add nothing to a file.
const IDLE_ATTEMPTS: u32 = 3;
const PAUSE: Duration = Duration::from_millis(250);
/// Progress is told at each tenth, and at least this often.
const LONGEST_SILENCE: Duration = Duration::from_secs(30);

impl Hub {
    /// Downloads those of `files` that the cache lacks, in order, and gives the snapshot's directory.
    pub async fn download(
        &self,
        listing: &Listing,
        files: &[&str],
        notify: &Notify,
    ) -> Result<PathBuf, HubError> {
        let Listing { repo, commit, .. } = listing;
        let root = self.cache_dir().join(folder(repo));
        let (blobs, snapshot) = (root.join("blobs"), root.join("snapshots").join(commit));
        let mut wanted = Vec::new();
        for &file in files {
            let missing = || HubError::NoSuchFile { repo: repo.clone(), file: file.to_owned() };
            let entry = listing.files.iter().find(|entry| entry.path == file).ok_or_else(missing)?;
            // The hub hides the checksums of a gated repository from those who may not have its files.
            let hash = entry.hash().ok_or(HubError::NotServed { repo: repo.clone(), status: 401 })?;
            wanted.push((entry, hash, blobs.join(hash)));
        }

        let (mut total, mut present) = (0_u64, 0_u64);
        for (entry, _, blob) in wanted.iter().filter(|(entry, _, blob)| length(blob) != Some(entry.size)) {
            total = total.saturating_add(entry.size);
            present += length(&part_of(blob)).unwrap_or(0).min(entry.size);
        }
        HubError::make_room(&blobs, total - present)?;
        if total > 0 {
            let verb = if present > 0 { "resuming the download of" } else { "downloading" };
            notify(format!("{verb} {repo} ({}) into {}", Size(total), self.cache_dir().display()));
        }
        let notify = (!self.is_on("HF_HUB_DISABLE_PROGRESS_BARS")).then_some(notify);
        let mut progress = Progress { notify, total, before: 0, told: (present, Instant::now()) };

        for (entry, hash, blob) in wanted {
            if length(&blob) != Some(entry.size) {
                let lock = self.cache_dir().join(".locks").join(folder(repo)).join(format!("{hash}.lock"));
                let _lock = acquire(&lock, notify).await.map_err(HubError::write(&lock))?;
                // Whoever held the lock may have done the work.
                if length(&blob) != Some(entry.size) {
                    self.complete(listing, entry, &part_of(&blob), &mut progress).await?;
                    admit(entry, &blob).await?;
                }
                progress.before += entry.size;
            }
            let path = snapshot.join(&entry.path);
            let target = format!("{}blobs/{hash}", "../".repeat(entry.path.split('/').count() + 1));
            link(&target, &path).map_err(HubError::write(&path))?;
        }
        let main = root.join("refs/main");
        make_parent(&main).and_then(|()| fs::write(&main, commit)).map_err(HubError::write(&main))?;
        Ok(snapshot)
    }

    /// Makes `part` as long as the file, for as long as attempts add to it.
    async fn complete(
        &self,
        listing: &Listing,
        entry: &Entry,
        part: &Path,
        progress: &mut Progress<'_>,
    ) -> Result<(), HubError> {
        let (mut furthest, mut idle) = (length(part).unwrap_or(0), 0);
        loop {
            let cause = match self.append(listing, entry, part, progress).await {
                Err(HubError::Network(cause)) => cause,
                other => return other,
            };
            let done = length(part).unwrap_or(0);
            (furthest, idle) = if done > furthest { (done, 0) } else { (furthest, idle + 1) };
            if idle == IDLE_ATTEMPTS {
                let (file, done, total) = (entry.path.clone(), Size(done), Size(entry.size));
                return Err(HubError::Cut { file, done, total, cause });
            }
            tokio::time::sleep(PAUSE * idle).await;
        }
    }

    async fn append(
        &self,
        Listing { repo, commit, .. }: &Listing,
        entry: &Entry,
        part: &Path,
        progress: &mut Progress<'_>,
    ) -> Result<(), HubError> {
        let failed = HubError::write(part);
        let mut file =
            tokio::fs::File::options().create(true).append(true).open(part).await.map_err(&failed)?;
        let mut done = length(part).unwrap_or(0);
        if done >= entry.size {
            return Ok(());
        }
        let path: Vec<_> = entry.path.split('/').map(percent_encode).collect();
        let url = self.url(&format!("{repo}/resolve/{commit}/{}", path.join("/")))?;
        let timeout = self.timeout("HF_HUB_DOWNLOAD_TIMEOUT");
        let mut response = self.get(repo, url, done, timeout).await?;
        if response.status() != 206 {
            file.set_len(0).await.map_err(&failed)?;
            done = 0;
        }
        while done < entry.size {
            let ended = || HubError::Network("the connection closed early".into());
            let chunk = within(timeout, response.chunk()).await?.ok_or_else(ended)?;
            file.write_all(&chunk).await.map_err(&failed)?;
            // No write may be in flight when the next attempt measures the file.
            file.flush().await.map_err(&failed)?;
            done += chunk.len() as u64;
            progress.reach(done);
        }
        file.sync_all().await.map_err(&failed)
    }
}

impl Entry {
    /// The name of its blob.
    fn hash(&self) -> Option<&str> {
        let (hash, length) = self.lfs.as_ref().map_or((&self.oid, 40), |pointer| (&pointer.oid, 64));
        is_hex(hash, length).then_some(hash)
    }

    fn matches(&self, path: &Path) -> io::Result<bool> {
        let mut digest = Context::new(if self.lfs.is_some() { &SHA256 } else { &SHA1_FOR_LEGACY_USE_ONLY });
        if self.lfs.is_none() {
            digest.update(format!("blob {}\0", self.size).as_bytes());
        }
        let (mut file, mut buffer) = (File::open(path)?, vec![0; 1 << 20]);
        while let count @ 1.. = file.read(&mut buffer)? {
            digest.update(&buffer[..count]);
        }
        Ok(self.hash() == Some(&strands_http::hex(digest.finish().as_ref())))
    }
}

struct Progress<'a> {
    notify: Option<&'a Notify>,
    total: u64,
    /// The size of the files that are done.
    before: u64,
    told: (u64, Instant),
}

impl Progress<'_> {
    fn reach(&mut self, offset: u64) {
        let (done, (told, when)) = (self.before + offset, self.told);
        let percent = |bytes: u64| bytes * 100 / self.total.max(1);
        let is_due = percent(done) / 10 > percent(told) / 10 || when.elapsed() > LONGEST_SILENCE;
        if let Some(notify) = self.notify.filter(|_| is_due) {
            notify(format!("downloaded {} of {} ({}%)", Size(done), Size(self.total), percent(done)));
            self.told = (done, Instant::now());
        }
    }
}

/// Makes a blob of a finished part, or deletes the part if it is not what the hub listed.
async fn admit(entry: &Entry, blob: &Path) -> Result<(), HubError> {
    let (own, part) = (entry.clone(), part_of(blob));
    let check = tokio::task::spawn_blocking(move || own.matches(&part)).await;
    let part = part_of(blob);
    if check.map_err(io::Error::other).flatten().map_err(HubError::write(&part))? {
        return fs::rename(&part, blob).map_err(HubError::write(blob));
    }
    fs::remove_file(&part).map_err(HubError::write(&part))?;
    Err(HubError::Corrupt(entry.path.clone()))
}

/// Takes the lock that `huggingface_hub` takes. It polls, so that a cancel ends the wait.
async fn acquire(path: &Path, mut notify: Option<&Notify>) -> io::Result<File> {
    make_parent(path)?;
    let file = File::options().create(true).append(true).open(path)?;
    loop {
        match file.try_lock() {
            Ok(()) => return Ok(file),
            Err(TryLockError::Error(error)) => return Err(error),
            Err(TryLockError::WouldBlock) => {
                notify
                    .take()
                    .inspect(|notify| notify("waiting for another download of the same file".into()));
                tokio::time::sleep(PAUSE).await;
            }
        }
    }
}

fn link(target: &str, path: &Path) -> io::Result<()> {
    make_parent(path)?;
    match std::os::unix::fs::symlink(target, path) {
        Err(error) if error.kind() == io::ErrorKind::AlreadyExists => Ok(()),
        other => other,
    }
}

fn make_parent(path: &Path) -> io::Result<()> {
    path.parent().map_or(Ok(()), fs::create_dir_all)
}

fn part_of(blob: &Path) -> PathBuf {
    blob.with_extension("incomplete")
}

fn length(path: &Path) -> Option<u64> {
    fs::metadata(path).ok().map(|metadata| metadata.len())
}
