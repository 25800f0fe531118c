//! Starts a confined process, as `posix_spawn` would, with the restrictions applied before `execve`.

use std::convert::Infallible;
use std::ffi::{CStr, CString, c_char, c_int, c_void};
use std::io;
use std::os::fd::{FromRawFd, OwnedFd};
use std::os::unix::ffi::OsStrExt;
use std::ptr::{null, null_mut};

use rustix::process::{Pid, Resource, Rlimit};
use rustix::thread::{CapabilitySet, CapabilitySets};

use super::{OPT_OUT, ruleset};
use crate::grants::Limits;
use crate::job::{Launch, describe_exec_error};

const STACK_LEN: usize = 64 << 10;

pub struct Restrictions<'a> {
    pub ruleset: &'a OwnedFd,
    pub filter: &'a [libc::sock_filter],
    pub limits: Limits,
    /// Keep `CAP_DAC_OVERRIDE`, whose reach Landlock bounds. Every other capability always goes.
    pub overrides_modes: bool,
}

#[derive(Clone, Copy)]
enum Stage {
    Prepare,
    Confine,
    Execute,
}

/// Shared with the child, which runs in the supervisor's memory until it calls `execve`.
struct Child<'a> {
    restrictions: &'a Restrictions<'a>,
    program: &'a CStr,
    cwd: &'a CStr,
    argv: &'a [*const c_char],
    environment: &'a [*const c_char],
    stdio: &'a [OwnedFd; 3],
    stage: Stage,
    listener: Option<c_int>,
    error: Option<io::Error>,
}

/// Returns the process, and the listener for its trapped calls.
pub fn spawn(launch: Launch, restrictions: &Restrictions<'_>) -> Result<(Pid, OwnedFd), String> {
    let text = |bytes: &[u8]| CString::new(bytes).map_err(|_| "a command or a variable holds a NUL byte".to_string());
    let pointers = |strings: &[CString]| strings.iter().map(|each| each.as_ptr()).chain([null()]).collect::<Vec<_>>();
    let argv: Vec<CString> = launch.argv.iter().map(|word| text(word.as_bytes())).collect::<Result<_, _>>()?;
    let variables =
        launch.environment.iter().map(|(name, value)| text(&[name.as_bytes(), b"=", value.as_bytes()].concat()));
    let variables: Vec<CString> = variables.collect::<Result<_, _>>()?;
    let mut child = Child {
        restrictions,
        program: &text(launch.program.as_os_str().as_bytes())?,
        cwd: &text(launch.cwd.as_os_str().as_bytes())?,
        argv: &pointers(&argv),
        environment: &pointers(&variables),
        stdio: &launch.stdio,
        stage: Stage::Prepare,
        listener: None,
        error: None,
    };
    let mut stack = Box::<[u128]>::new_uninit_slice(STACK_LEN / size_of::<u128>());
    // The descriptor table is shared at first, so that the listener lands in the supervisor's.
    let flags = libc::CLONE_VM | libc::CLONE_VFORK | libc::CLONE_FILES | libc::SIGCHLD;
    // SAFETY: CLONE_VFORK suspends this thread until the child has called `execve` or exited, so
    // `child` and `stack` outlive its use of them, and nothing else touches them meanwhile.
    let id = unsafe { libc::clone(enter, stack.as_mut_ptr_range().end.cast(), flags, (&raw mut child).cast()) };
    let Some(id) = Pid::from_raw(id.max(0)) else {
        return Err(format!("can't start a process: {}", io::Error::last_os_error()));
    };
    // SAFETY: the child made this descriptor in our table, and nothing else owns it.
    let listener = child.listener.map(|fd| unsafe { OwnedFd::from_raw_fd(fd) });
    let error = match (child.error, listener) {
        (None, Some(listener)) => return Ok((id, listener)),
        (error, _) => error.unwrap_or_else(|| io::Error::other("it was killed")),
    };
    _ = rustix::process::waitpid(Some(id), rustix::process::WaitOptions::empty());
    Err(match child.stage {
        Stage::Prepare => format!("can't prepare the command in {}: {error}", launch.cwd.display()),
        Stage::Confine if error.raw_os_error() == Some(libc::EBUSY) => {
            format!(
                "the sandbox can't start inside another that traps system calls, so the command was not run. {OPT_OUT}"
            )
        }
        Stage::Confine => format!("the kernel refused the sandbox ({error}), so the command was not run. {OPT_OUT}"),
        Stage::Execute => describe_exec_error(&launch.program, &error),
    })
}

extern "C" fn enter(child: *mut c_void) -> c_int {
    // SAFETY: `spawn` passed its `Child`, and is suspended while this runs.
    let child = unsafe { &mut *child.cast::<Child>() };
    let Err(error) = child.become_command();
    child.error = Some(error);
    127
}

fn checked(result: libc::c_long) -> io::Result<c_int> {
    if result < 0 { Err(io::Error::last_os_error()) } else { Ok(result as c_int) }
}

impl Child<'_> {
    /// Only system calls here: another thread of the supervisor may hold any lock.
    fn become_command(&mut self) -> io::Result<Infallible> {
        rustix::process::setsid()?;
        // This succeeds only for the terminal that `pty` asked for.
        _ = rustix::process::ioctl_tiocsctty(&self.stdio[1]);
        // SAFETY: restoring a default disposition has no preconditions. Rust ignores SIGPIPE.
        unsafe { libc::signal(libc::SIGPIPE, libc::SIG_DFL) };
        rustix::process::chdir(self.cwd)?;
        self.apply_limits()?;

        self.stage = Stage::Confine;
        let kept = if self.restrictions.overrides_modes { CapabilitySet::DAC_OVERRIDE } else { CapabilitySet::empty() };
        let kept = kept & rustix::thread::capabilities(None)?.permitted;
        // With no_new_privs, which comes next, `execve` can't give root the others back.
        rustix::thread::set_capabilities(
            None,
            CapabilitySets { effective: kept, permitted: kept, inheritable: CapabilitySet::empty() },
        )?;
        ruleset::enforce(self.restrictions.ruleset)?;
        self.listener = Some(self.install_filter()?);
        let private_and_closing = libc::CLOSE_RANGE_UNSHARE | libc::CLOSE_RANGE_CLOEXEC;
        // SAFETY: this closes nothing yet, and from here on the child has a table of its own.
        checked(unsafe { libc::syscall(libc::SYS_close_range, 3, u32::MAX, private_and_closing) })?;

        self.stage = Stage::Execute;
        rustix::stdio::dup2_stdin(&self.stdio[0])?;
        rustix::stdio::dup2_stdout(&self.stdio[1])?;
        rustix::stdio::dup2_stderr(&self.stdio[2])?;
        // SAFETY: both arrays hold C strings that outlive the call, and end in a null pointer.
        unsafe { libc::execve(self.program.as_ptr(), self.argv.as_ptr(), self.environment.as_ptr()) };
        Err(io::Error::last_os_error())
    }

    fn apply_limits(&self) -> io::Result<()> {
        let Limits { memory, cpu_seconds, file_size } = self.restrictions.limits;
        // The CPU's hard limit comes a second later, so that the signal names the cause.
        for (resource, limit, slack) in
            [(Resource::Data, memory, 0), (Resource::Cpu, cpu_seconds, 1), (Resource::Fsize, file_size, 0)]
        {
            if let Some(limit) = limit {
                let most = rustix::process::getrlimit(resource).maximum.unwrap_or(u64::MAX);
                let limit =
                    Rlimit { current: Some(limit.min(most)), maximum: Some(limit.saturating_add(slack).min(most)) };
                rustix::process::setrlimit(resource, limit)?;
            }
        }
        Ok(())
    }

    fn install_filter(&self) -> io::Result<c_int> {
        let filter = self.restrictions.filter;
        let program = libc::sock_fprog { len: filter.len() as u16, filter: filter.as_ptr().cast_mut() };
        let install = |flags: libc::c_ulong| {
            let flags = flags | libc::SECCOMP_FILTER_FLAG_NEW_LISTENER;
            // SAFETY: `program` points at `len` instructions, which the kernel only reads.
            checked(unsafe {
                libc::syscall(libc::SYS_seccomp, libc::SECCOMP_SET_MODE_FILTER, flags, &raw const program)
            })
        };
        // From Linux 5.19, a signal can't interrupt a call that the supervisor has begun to answer.
        match install(libc::SECCOMP_FILTER_FLAG_WAIT_KILLABLE_RECV) {
            Err(error) if error.raw_os_error() == Some(libc::EINVAL) => install(0),
            installed => installed,
        }
    }
}

/// A terminal that neither echoes input nor turns `\n` into `\r\n`: its master, and the command's side.
pub fn open_pty() -> io::Result<(OwnedFd, OwnedFd)> {
    let (mut master, mut terminal) = (0, 0);
    // SAFETY: `openpty` fills in two new descriptors, and `termios` is plain data that
    // `tcgetattr` fills in before it is changed.
    unsafe {
        checked(libc::openpty(&raw mut master, &raw mut terminal, null_mut(), null(), null()).into())?;
        let pair = (OwnedFd::from_raw_fd(master), OwnedFd::from_raw_fd(terminal));
        let mut modes: libc::termios = std::mem::zeroed();
        checked(libc::tcgetattr(terminal, &raw mut modes).into())?;
        modes.c_lflag &= !libc::ECHO;
        modes.c_oflag &= !libc::ONLCR;
        checked(libc::tcsetattr(terminal, libc::TCSANOW, &raw const modes).into())?;
        Ok(pair)
    }
}
