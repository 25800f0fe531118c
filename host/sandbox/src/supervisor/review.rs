//! What is made of a confined command once it has ended: its denials, or the grants that it needs.

use std::path::{Path, PathBuf};

use crate::grants::access::Access;
use crate::grants::denials::{self, Denials};
use crate::grants::read_only::ReadOnlyPaths;
use crate::learn::Usage;
use crate::learn::variables;
use crate::protocol::{Denial, Findings, Status};

/// What has to be kept from a command's start, to judge it by at its end.
pub enum Review {
    Unconfined,
    Confined {
        access: Access,
        cwd: PathBuf,
    },
    Learning {
        /// The real path of its project. A remote command has none.
        project: Option<PathBuf>,
        /// The real path of the folder that it would be able to write by default.
        dir: Option<PathBuf>,
        argv: Vec<String>,
        /// The variables that it has only because it is unconfined.
        withheld: Vec<(String, String)>,
        /// What a grant of the folder around it wouldn't open.
        read_only: ReadOnlyPaths,
    },
}

impl Review {
    /// Judges the command by what was `noted` while it ran, the end of its `stderr`, and how it ended.
    pub fn conclude(&self, noted: &Denials, stderr: &str, status: &Status, scratch: &Path) -> (Vec<Denial>, Findings) {
        match self {
            Review::Unconfined => (Vec::new(), Findings::default()),
            Review::Confined { access, cwd } => {
                let exit_code = if let Status::Exited(code) = status { Some(*code) } else { None };
                noted.guess_from(stderr, access, cwd, exit_code);
                let denials = noted.take();
                let may_lack_grant = match &denials[..] {
                    [] => denials::complains_of_refusal(stderr),
                    some => some.iter().any(Denial::can_be_granted),
                };
                let private_folder = scratch.to_str().map(String::from);
                (denials, Findings { may_lack_grant, learned: None, private_folder })
            }
            Review::Learning { project, dir, argv, withheld, read_only } => {
                let usage = Usage::of(noted.take());
                let mut learned = usage.grants(project.as_deref(), dir.as_deref(), scratch, read_only);
                // `sandbox.env` passes this machine's variables, not a remote host's.
                learned.extend(project.iter().flat_map(|project| variables::used(withheld, argv, &usage, project)));
                (Vec::new(), Findings { learned: Some(learned), ..Findings::default() })
            }
        }
    }
}
