//! What is known of one path without reading it.

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct FileInfo {
    pub kind: FileKind,
    /// Its permission bits, with the set-id and sticky bits. 0 if the server doesn't tell them.
    pub mode: u32,
    /// Its length in bytes, if the server tells it.
    pub len: Option<u64>,
    /// Whose it is, if the server tells that.
    pub owner: Option<FileOwner>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum FileKind {
    File,
    Folder,
    Link,
    /// A device, a socket or a FIFO, or something whose kind the server doesn't tell.
    Other,
    Hidden,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct FileOwner {
    pub user: u32,
    pub group: u32,
}

impl FileInfo {
    /// A path at which this user may not look.
    pub const HIDDEN: FileInfo = FileInfo { kind: FileKind::Hidden, mode: 0, len: None, owner: None };

    pub fn is_folder(&self) -> bool {
        self.kind == FileKind::Folder
    }
}

impl FileKind {
    pub fn of_mode(mode: u32) -> FileKind {
        match mode & 0o170_000 {
            0o100_000 => FileKind::File,
            0o040_000 => FileKind::Folder,
            0o120_000 => FileKind::Link,
            _ => FileKind::Other,
        }
    }
}
