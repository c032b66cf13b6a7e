//! Child processes with a time limit.

use std::io::{Read, Seek};
use std::os::unix::process::CommandExt;
use std::process::{Child, Command, ExitStatus, Stdio};
use std::time::{Duration, Instant};
use std::{env, fs, thread};

/// The time after which a child counts as hung. `H5MPI_TEST_TIMEOUT` sets it, in seconds.
pub(crate) fn default_limit() -> Duration {
    let seconds = env::var("H5MPI_TEST_TIMEOUT").map(|text| text.parse().expect("whole seconds"));
    Duration::from_secs(seconds.unwrap_or(if crate::large() { 900 } else { 90 }))
}

pub(crate) struct Finished {
    pub(crate) status: ExitStatus,
    pub(crate) stdout: String,
    pub(crate) stderr: String,
}

/// Runs a command to its end. Past the limit, ends it and fails the test.
#[track_caller]
pub(crate) fn finish(command: &mut Command, limit: Duration) -> Finished {
    // Files, unlike pipes, neither fill up nor wait for a stray grandchild.
    let logs = [(); 2].map(|()| tempfile::tempfile().expect("a temporary file"));
    let [stdout, stderr] = logs.each_ref().map(|log| log.try_clone().expect("a descriptor"));
    let mut child = spawn(command.stdin(Stdio::null()).stdout(stdout).stderr(stderr));
    let status = wait(&mut child, limit);
    if status.is_none() {
        end(&mut child);
    }
    let [stdout, stderr] = logs.map(text);
    let Some(status) = status else {
        panic!("{:?} still ran after {limit:?}\n{stdout}{stderr}", command.get_program());
    };
    Finished { status, stdout, stderr }
}

/// HDF5 opens files without close-on-exec, so a child would keep the locks on the files of every
/// test that runs beside this one. It inherits none, and HDF5 stands still until it has let go.
#[track_caller]
fn spawn(command: &mut Command) -> Child {
    // SAFETY: `fcntl` is async-signal-safe, and harmless on a descriptor that is not open.
    unsafe {
        command.pre_exec(|| {
            for descriptor in 3..1024 {
                libc::fcntl(descriptor, libc::F_SETFD, libc::FD_CLOEXEC);
            }
            Ok(())
        })
    };
    match hdf5::sync::sync(|| command.spawn()) {
        Ok(child) => child,
        Err(error) => panic!(
            "cannot run {:?}: {error}; `./dev test` installs what the tests need",
            command.get_program()
        ),
    }
}

fn wait(child: &mut Child, limit: Duration) -> Option<ExitStatus> {
    let start = Instant::now();
    loop {
        let status = child.try_wait().expect("the child's status");
        if status.is_some() || start.elapsed() > limit {
            return status;
        }
        thread::sleep(Duration::from_millis(5));
    }
}

/// Asks first, because a launcher takes its ranks with it only when it gets the chance.
fn end(child: &mut Child) {
    // SAFETY: the child has not been waited for, so the id is still its own.
    unsafe { libc::kill(child.id() as libc::pid_t, libc::SIGTERM) };
    if wait(child, Duration::from_secs(10)).is_none() {
        child.kill().and_then(|()| child.wait()).expect("the child ends");
    }
}

fn text(mut log: fs::File) -> String {
    let mut bytes = Vec::new();
    log.rewind().and_then(|()| log.read_to_end(&mut bytes)).expect("the child's output");
    String::from_utf8_lossy(&bytes).into_owned()
}
