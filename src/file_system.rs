//! The interface through which models are loaded, and its implementation on the operating system.

use crate::source::MAX_SOURCE_BYTES;
use std::cell::RefCell;
use std::fs::File;
use std::io::{self, Read};
use std::path::{Component, Path, PathBuf};

/// Read-only access to files, which may be on a disk, in an editor or in memory.
pub trait FileSystem {
    fn read_file(&self, path: &Path) -> io::Result<String>;

    /// Returns the same path for all spellings of one file's path, without resolving symbolic
    /// links. The file need not exist.
    fn normalize_path(&self, path: &Path) -> PathBuf;

    /// Lists the regular files and the directories in `directory`, without symbolic links.
    fn list_directory(&self, directory: &Path) -> io::Result<Vec<DirectoryEntry>>;
}

/// An item of [`FileSystem::list_directory`].
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct DirectoryEntry {
    /// The path of the listed directory, joined with the entry's name.
    pub path: PathBuf,
    pub is_directory: bool,
}

/// The operating system's files. A relative path starts at the current directory.
#[derive(Clone, Copy, Debug, Default)]
pub struct OsFileSystem;

impl FileSystem for OsFileSystem {
    fn read_file(&self, path: &Path) -> io::Result<String> {
        read_text(path)
    }

    fn normalize_path(&self, path: &Path) -> PathBuf {
        remove_parent_components(&std::path::absolute(path).unwrap_or_else(|_| path.to_owned()))
    }

    fn list_directory(&self, directory: &Path) -> io::Result<Vec<DirectoryEntry>> {
        let entries = std::fs::read_dir(directory)?.flatten().filter_map(|entry| {
            let file_type = entry.file_type().ok()?;
            (file_type.is_dir() || file_type.is_file())
                .then(|| DirectoryEntry { path: entry.path(), is_directory: file_type.is_dir() })
        });
        Ok(entries.collect())
    }
}

/// Reads files with a callback, and normalizes paths like [`OsFileSystem`]. It cannot list
/// directories.
pub(crate) struct CallbackFileSystem<F>(RefCell<F>);

impl<F: FnMut(&Path) -> io::Result<String>> CallbackFileSystem<F> {
    pub fn new(read_file: F) -> CallbackFileSystem<F> {
        CallbackFileSystem(RefCell::new(read_file))
    }
}

impl<F: FnMut(&Path) -> io::Result<String>> FileSystem for CallbackFileSystem<F> {
    fn read_file(&self, path: &Path) -> io::Result<String> {
        self.0.borrow_mut()(path)
    }

    fn normalize_path(&self, path: &Path) -> PathBuf {
        OsFileSystem.normalize_path(path)
    }

    fn list_directory(&self, _: &Path) -> io::Result<Vec<DirectoryEntry>> {
        Err(io::ErrorKind::Unsupported.into())
    }
}

/// Removes each `..` of `absolute_path` with the component before it, without reading any file.
pub fn remove_parent_components(absolute_path: &Path) -> PathBuf {
    let mut normalized = PathBuf::new();
    for component in absolute_path.components() {
        match component {
            Component::ParentDir => drop(normalized.pop()),
            other => normalized.push(other),
        }
    }
    normalized
}

/// Reads a file that is UTF-8, or UTF-16 with a byte order mark.
pub(crate) fn read_text(path: &Path) -> io::Result<String> {
    let file = File::open(path)?;
    let mut bytes =
        Vec::with_capacity(file.metadata()?.len().min(MAX_SOURCE_BYTES as u64) as usize + 1);
    if file.take(MAX_SOURCE_BYTES as u64).read_to_end(&mut bytes)? == MAX_SOURCE_BYTES {
        return Err(build_size_error());
    }
    match encoding_rs::UTF_8.decode(&bytes) {
        (text, _, false) => Ok(text.into_owned()),
        (text, _, true) => {
            let line_number = 1 + text
                .chars()
                .take_while(|&character| character != '\u{FFFD}')
                .filter(|&character| character == '\n')
                .count();
            Err(build_encoding_error(line_number))
        }
    }
}

pub(crate) fn build_encoding_error(line_number: usize) -> io::Error {
    io::Error::other(format!("line {line_number} is not UTF-8; save the file as UTF-8"))
}

pub(crate) fn build_size_error() -> io::Error {
    io::Error::other(format!("the file is larger than {} MiB", MAX_SOURCE_BYTES >> 20))
}
