//! Starts a confined process, as `posix_spawn` would, with the restrictions applied before `execve`.

use std::convert::Infallible;
use std::ffi::{CStr, CString, c_char, c_int, c_void};
use std::io;
use std::mem::MaybeUninit;
use std::os::fd::OwnedFd;
use std::os::unix::ffi::OsStrExt;
use std::ptr::null;
use std::sync::Arc;

use rustix::process::{Pid, Resource, Rlimit};
use rustix::thread::{CapabilitySet, CapabilitySets};

use super::errors::{checked, refused_by_kernel};
use super::ruleset;
use crate::backend::launch::{Launch, describe_exec_error};
use crate::grants::ProcessLimits;

const STACK_LEN: usize = 64 << 10;

/// What a new process is confined by, other than the seccomp filter, which it inherits from the thread that starts it.
pub struct Restrictions {
    /// Its Landlock ruleset. With none, as while its grants are being learnt, it also keeps its capabilities.
    pub ruleset: Option<Arc<OwnedFd>>,
    pub limits: ProcessLimits,
    /// Whether it keeps `CAP_DAC_OVERRIDE`, whose reach Landlock bounds. Every other capability always goes.
    pub overrides_modes: bool,
}

/// How far the child has got, which decides how its failure is worded.
#[derive(Clone, Copy)]
enum Stage {
    Prepare,
    Confine,
    Execute,
}

/// What the child needs, and where it leaves its error. It runs in the supervisor's memory until it calls `execve`.
struct Child<'a> {
    restrictions: &'a Restrictions,
    program: &'a CStr,
    cwd: &'a CStr,
    argv: &'a [*const c_char],
    environment: &'a [*const c_char],
    stdio: &'a [OwnedFd; 3],
    stage: Stage,
    error: Option<io::Error>,
}

/// Starts `launch` under `restrictions`, in a session of its own, and returns its process id.
pub fn spawn(launch: Launch, restrictions: &Restrictions) -> Result<Pid, String> {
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
        error: None,
    };
    let mut stack = [MaybeUninit::<u128>::uninit(); STACK_LEN / size_of::<u128>()];
    let flags = libc::CLONE_VM | libc::CLONE_VFORK | libc::SIGCHLD;
    // SAFETY: CLONE_VFORK suspends this thread until the child has called `execve` or exited, so
    // `child` and `stack` outlive its use of them, and nothing else touches them meanwhile.
    let id = unsafe { libc::clone(enter, stack.as_mut_ptr_range().end.cast(), flags, (&raw mut child).cast()) };
    let Some(id) = Pid::from_raw(id.max(0)) else {
        return Err(format!("can't start a process: {}", io::Error::last_os_error()));
    };
    let Some(error) = child.error else { return Ok(id) };
    _ = rustix::process::waitpid(Some(id), rustix::process::WaitOptions::empty());
    Err(match child.stage {
        Stage::Prepare => format!("can't prepare the command in {}: {error}", launch.cwd.display()),
        Stage::Confine => refused_by_kernel(&error),
        Stage::Execute => describe_exec_error(&launch.program, &error),
    })
}

/// The capabilities that a confined command keeps, if its caller has them.
pub fn kept_capabilities(overrides_modes: bool) -> CapabilitySet {
    if overrides_modes { CapabilitySet::DAC_OVERRIDE } else { CapabilitySet::empty() }
}

/// Blocks every signal for the calling thread, or none.
pub fn block_signals(all: bool) {
    let mut signals = MaybeUninit::uninit();
    // SAFETY: either call fills in the set before it is read.
    unsafe {
        _ = if all { libc::sigfillset(signals.as_mut_ptr()) } else { libc::sigemptyset(signals.as_mut_ptr()) };
        libc::pthread_sigmask(libc::SIG_SETMASK, signals.as_ptr(), std::ptr::null_mut());
    }
}

extern "C" fn enter(child: *mut c_void) -> c_int {
    // SAFETY: `spawn` passed its `Child`, and is suspended while this runs.
    let child = unsafe { &mut *child.cast::<Child>() };
    let Err(error) = child.become_command();
    child.error = Some(error);
    127
}

impl Child<'_> {
    /// Confines this process and runs the program. It may make only system calls, and must not allocate:
    /// another thread of the supervisor may hold any lock.
    fn become_command(&mut self) -> io::Result<Infallible> {
        rustix::process::setsid()?;
        // This succeeds only for the terminal that `pty` asked for.
        _ = rustix::process::ioctl_tiocsctty(&self.stdio[1]);
        // SAFETY: restoring a default disposition has no preconditions. Rust ignores SIGPIPE.
        unsafe { libc::signal(libc::SIGPIPE, libc::SIG_DFL) };
        rustix::process::chdir(self.cwd)?;
        self.apply_limits()?;

        self.stage = Stage::Confine;
        if let Some(ruleset) = &self.restrictions.ruleset {
            let kept =
                kept_capabilities(self.restrictions.overrides_modes) & rustix::thread::capabilities(None)?.permitted;
            // With no_new_privs, which comes next, `execve` can't give root the others back.
            rustix::thread::set_capabilities(
                None,
                CapabilitySets { effective: kept, permitted: kept, inheritable: CapabilitySet::empty() },
            )?;
            ruleset::enforce(ruleset)?;
        }
        // SAFETY: this closes nothing yet, and the child has a table of its own.
        checked(unsafe { libc::syscall(libc::SYS_close_range, 3, u32::MAX, libc::CLOSE_RANGE_CLOEXEC) })?;

        self.stage = Stage::Execute;
        rustix::stdio::dup2_stdin(&self.stdio[0])?;
        rustix::stdio::dup2_stdout(&self.stdio[1])?;
        rustix::stdio::dup2_stderr(&self.stdio[2])?;
        block_signals(false);
        // SAFETY: both arrays hold C strings that outlive the call, and end in a null pointer.
        unsafe { libc::execve(self.program.as_ptr(), self.argv.as_ptr(), self.environment.as_ptr()) };
        Err(io::Error::last_os_error())
    }

    fn apply_limits(&self) -> io::Result<()> {
        let ProcessLimits { memory, cpu_seconds, file_size } = self.restrictions.limits;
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
}
