//! Notes which files a command uses while its grants are being learnt. The kernel makes each call, so nothing here
//! has to be safe from a command that lies.

use std::io::Read;
use std::path::{Path, PathBuf};

use rustix::fs::{Access, OFlags};

use crate::backend::linux::seccomp::file_call::{FileCall, PathArgument, opens_through_link, opens_to_write};
use crate::backend::linux::seccomp::listener::Call;
use crate::grants::denials::Denials;
use crate::learn::{FileUse, note_file};
use crate::paths;

/// Names for what a process has open already. To the supervisor they would mean its own descriptors.
const OWN_DESCRIPTORS: &[&str] = &["/dev/fd", "/dev/stdin", "/dev/stdout", "/dev/stderr"];

/// Notes what `request` needs, unless it is going to fail anyway.
pub fn note(call: &Call, request: &FileCall, needs: &Denials) {
    let existing = |at: &PathArgument, follow, access| {
        let file = at.pin(call, follow).ok().filter(|_| !OWN_DESCRIPTORS.iter().any(|own| at.path.starts_with(own)))?;
        rustix::fs::access(file.handle(), access).ok()?;
        file.location().ok().filter(|location| location.is_absolute() && file.has_name())
    };
    let entry = |at: &PathArgument, must_exist: Option<bool>| {
        let entry = at.entry(call).filter(|entry| rustix::fs::access(entry.folder.handle(), Access::WRITE_OK).is_ok());
        let location = entry.map(|entry| entry.location);
        location.filter(|location| must_exist.is_none_or(|exists| exists == location.symlink_metadata().is_ok()))
    };
    let note = |usage, path: Option<PathBuf>| path.into_iter().for_each(|path| note_file(needs, usage, &path));
    match request {
        FileCall::Open(_, flags, _) if flags.contains(OFlags::PATH) => {}
        FileCall::Open(at, flags, _) => {
            let (usage, access) = match opens_to_write(*flags) {
                true => (FileUse::Write, Access::WRITE_OK),
                false => (FileUse::Read, Access::READ_OK),
            };
            note(usage, existing(at, opens_through_link(*flags), access));
            note(FileUse::Entry, entry(at, Some(false)).filter(|_| flags.contains(OFlags::CREATE)));
        }
        FileCall::MakeFolder(at, _) | FileCall::MakeNode(at, _) | FileCall::MakeSymlink(at, _) => {
            note(FileUse::Entry, entry(at, Some(false)));
        }
        FileCall::Remove(at, _) => note(FileUse::Entry, entry(at, Some(true))),
        // Landlock lets a file be linked only from where it could be moved.
        FileCall::Rename(from, to, _) | FileCall::Link(from, to, _) => {
            if let Some(from) = entry(from, Some(true)) {
                note(FileUse::Entry, Some(from));
                note(FileUse::Entry, entry(to, None));
            }
        }
        FileCall::Truncate(at, _) => note(FileUse::Write, existing(at, true, Access::WRITE_OK)),
        FileCall::Execute(at) => existing(at, true, Access::EXEC_OK).iter().for_each(|path| note_program(path, needs)),
    }
}

/// Notes a program that is run, and the interpreter on its first line, which the kernel opens unseen.
pub fn note_program(program: &Path, needs: &Denials) {
    note_file(needs, FileUse::Run, program);
    let mut start = Vec::new();
    if program.is_file() {
        _ = std::fs::File::open(program).and_then(|file| file.take(256).read_to_end(&mut start));
    }
    let start = String::from_utf8_lossy(&start);
    let interpreter = start.strip_prefix("#!").and_then(|line| line.split_whitespace().next()).map(Path::new);
    if let Some(interpreter) = interpreter.filter(|path| path.is_absolute()) {
        note_file(needs, FileUse::Run, &paths::real(interpreter));
    }
}
