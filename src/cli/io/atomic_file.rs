//! Replaces a file atomically: the contents are written to a temporary file, which is then renamed.

use std::fs::{self, File};
use std::io::{self, Write};
use std::path::{Path, PathBuf};
use tempfile::TempPath;

pub(crate) struct AtomicFile {
    file: File,
    /// `None` for a device or pipe, which cannot be replaced and is written directly.
    target: Option<PathBuf>,
    /// `None` if the temporary file is anonymous (`O_TMPFILE`). It then has no path until it is
    /// committed, so that even a killed process leaves no file behind.
    temp_path: Option<TempPath>,
}

impl AtomicFile {
    pub fn new(path: &Path) -> io::Result<AtomicFile> {
        let metadata = fs::metadata(path).ok();
        if is_stream(path) || path.is_dir() {
            return Ok(AtomicFile {
                file: File::options().append(true).open(path)?,
                target: None,
                temp_path: None,
            });
        }
        let permissions = metadata.map(|metadata| metadata.permissions());
        if permissions.as_ref().is_some_and(fs::Permissions::readonly) {
            return Err(io::Error::new(io::ErrorKind::PermissionDenied, "the file is read-only"));
        }
        // A symbolic link is followed, not replaced.
        let target = fs::canonicalize(path).or_else(|_| std::path::absolute(path))?;
        let (file, temp_path) = match anonymous_file::create(parent_directory(&target)) {
            Some(file) => (file, None),
            None => create_sibling_file(&target, |temp_path| File::create_new(temp_path))
                .map(|(file, temp_path)| (file, Some(temp_path)))?,
        };
        permissions.map_or(Ok(()), |permissions| file.set_permissions(permissions))?;
        Ok(AtomicFile { file, target: Some(target), temp_path })
    }

    pub fn commit(self) -> io::Result<()> {
        let Some(target) = self.target else {
            return Ok(());
        };
        self.file.sync_all()?;
        let temp_path = match self.temp_path {
            Some(temp_path) => temp_path,
            None => {
                create_sibling_file(&target, |temp_path| {
                    anonymous_file::link(&self.file, temp_path)
                })?
                .1
            }
        };
        Ok(temp_path.persist(target)?)
    }
}

/// Returns `true` if `path` is a device, a pipe or a file descriptor such as `/dev/stdout`, which
/// is written directly and never replaced.
pub(crate) fn is_stream(path: &Path) -> bool {
    // These may resolve to a regular file, which the shell has opened and other processes write to.
    let descriptor_paths = ["/dev/stdout", "/dev/stderr", "/dev/fd", "/proc/self/fd"];
    descriptor_paths.iter().any(|prefix| path.starts_with(prefix))
        || fs::metadata(path).is_ok_and(|metadata| !metadata.is_file() && !metadata.is_dir())
}

impl Write for AtomicFile {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.file.write(bytes)
    }

    fn flush(&mut self) -> io::Result<()> {
        self.file.flush()
    }
}

fn parent_directory(target: &Path) -> &Path {
    target.parent().unwrap_or(target)
}

/// Calls `create` with a unique path in the directory of `target`. The file is removed when the
/// returned `TempPath` is dropped.
fn create_sibling_file<T>(
    target: &Path,
    create: impl FnMut(&Path) -> io::Result<T>,
) -> io::Result<(T, TempPath)> {
    let temp_file =
        tempfile::Builder::new().prefix(".mtl-").make_in(parent_directory(target), create)?;
    Ok(temp_file.into_parts())
}

#[cfg(target_os = "linux")]
mod anonymous_file {
    use super::*;
    use nix::fcntl::{AT_FDCWD, AtFlags, OFlag};
    use std::os::fd::AsRawFd;
    use std::os::unix::fs::OpenOptionsExt;

    pub fn create(directory: &Path) -> Option<File> {
        let flags = OFlag::O_TMPFILE.bits();
        let file = File::options().write(true).custom_flags(flags).open(directory);
        file.ok().filter(|file| build_descriptor_path(file).exists())
    }

    pub fn link(file: &File, temp_path: &Path) -> io::Result<()> {
        let flags = AtFlags::AT_SYMLINK_FOLLOW;
        Ok(nix::unistd::linkat(AT_FDCWD, &build_descriptor_path(file), AT_FDCWD, temp_path, flags)?)
    }

    fn build_descriptor_path(file: &File) -> PathBuf {
        format!("/proc/self/fd/{}", file.as_raw_fd()).into()
    }
}

#[cfg(not(target_os = "linux"))]
mod anonymous_file {
    use super::*;

    pub fn create(_: &Path) -> Option<File> {
        None
    }

    pub fn link(_: &File, _: &Path) -> io::Result<()> {
        Err(io::ErrorKind::Unsupported.into())
    }
}
