//! MPI jobs, launched from an ordinary `#[test]`.

use std::ffi::{OsStr, OsString};
use std::path::PathBuf;
use std::time::Duration;
use std::{env, thread};

use mpi::topology::SimpleCommunicator;
use mpi::traits::Communicator;
use tempfile::TempDir;

use crate::process::{self, Finished};
use crate::rank::{self, Role};
use crate::{launcher, scratch};

/// Runs `body` on every rank of one job for each rank count, and fails the test if any rank fails.
///
/// The ranks run the test function up to this call, so a step before it that must happen once goes
/// in [`in_parent`](crate::in_parent). What follows a test's last job runs in the parent alone.
#[track_caller]
pub fn on_ranks(counts: impl IntoIterator<Item = usize>, body: impl Fn(&SimpleCommunicator)) {
    for ranks in counts {
        Job::new(ranks).on_world(&body).succeeded();
    }
}

/// One MPI job, made of ranks that run the current test, ranks of other programs, or both.
#[must_use]
pub struct Job {
    ranks: usize,
    programs: Vec<(usize, Vec<OsString>)>,
    variables: Vec<(OsString, OsString)>,
    preloads: Vec<PathBuf>,
    wrapper: Vec<OsString>,
    limit: Duration,
}

impl Job {
    /// A job whose first `ranks` ranks run the current test.
    pub fn new(ranks: usize) -> Self {
        Self {
            ranks,
            programs: Vec::new(),
            variables: Vec::new(),
            preloads: Vec::new(),
            wrapper: Vec::new(),
            limit: process::default_limit(),
        }
    }

    /// A job of other programs only, to end with [`launch`](Self::launch).
    pub fn of(ranks: usize, program: impl AsRef<OsStr>, args: &[&dyn AsRef<OsStr>]) -> Self {
        Self::new(0).and(ranks, program, args)
    }

    /// Adds ranks that run another program, after those so far.
    pub fn and(
        mut self,
        ranks: usize,
        program: impl AsRef<OsStr>,
        args: &[&dyn AsRef<OsStr>],
    ) -> Self {
        let mut line = vec![program.as_ref().into()];
        line.extend(args.iter().map(|arg| arg.as_ref().into()));
        self.programs.push((ranks, line));
        self
    }

    /// Sets an environment variable for the launcher and all ranks.
    pub fn env(mut self, name: impl AsRef<OsStr>, value: impl AsRef<OsStr>) -> Self {
        self.variables.push((name.as_ref().into(), value.as_ref().into()));
        self
    }

    /// Preloads a shared object, such as a PMPI shim.
    pub fn preload(mut self, library: impl Into<PathBuf>) -> Self {
        self.preloads.push(library.into());
        self
    }

    /// Runs the test's ranks under a tool, such as `["valgrind", "-q"]`.
    pub fn under(mut self, tool: impl IntoIterator<Item: Into<OsString>>) -> Self {
        self.wrapper = tool.into_iter().map(Into::into).collect();
        self
    }

    /// Replaces the time after which the job is ended and the test fails.
    pub fn timeout(mut self, limit: Duration) -> Self {
        self.limit = limit;
        self
    }

    /// Runs `body` between the start and the end of MPI. A panic ends the job at once.
    #[track_caller]
    pub fn on_world(self, body: impl FnOnce(&SimpleCommunicator)) -> Outcome {
        let size = self.size();
        self.run(|| {
            rank::with_world(|world| {
                let cause = "MPIEXEC must name the launcher of the MPI that the tests link to";
                assert_eq!(world.size() as usize, size, "{cause}");
                body(world);
            })
        })
    }

    /// Runs `body` as if it were `main`: it starts and ends MPI itself, and a panic unwinds.
    #[track_caller]
    pub fn run(self, body: impl FnOnce()) -> Outcome {
        match rank::next_role() {
            Role::Parent(number) => Outcome(Some(self.supervise(number))),
            Role::Rank => rank::run(self.limit, body),
            Role::Bystander => Outcome(None),
        }
    }

    /// Runs a job made by [`of`](Self::of).
    #[track_caller]
    pub fn launch(self) -> Outcome {
        assert_eq!(self.ranks, 0, "ranks of the test need a body");
        self.run(|| ())
    }

    fn size(&self) -> usize {
        self.ranks + self.programs.iter().map(|(ranks, _)| ranks).sum::<usize>()
    }

    fn test_line(&self) -> Vec<OsString> {
        // The test harness names each test's thread after it.
        let thread = thread::current();
        let test = thread.name().expect("a job is launched from the test's own thread");
        let mut line = self.wrapper.clone();
        line.push(env::current_exe().expect("the test program").into());
        line.extend([test, "--exact", "--include-ignored", "--nocapture", "-q"].map(Into::into));
        line
    }

    #[track_caller]
    fn supervise(self, number: usize) -> Report {
        let directory = TempDir::with_prefix("h5mpi-job-").expect("a temporary directory");
        let mut command = launcher::crowded(directory.path(), &self.preloads);
        let own = (self.ranks > 0).then(|| (self.ranks, self.test_line()));
        for (index, (ranks, line)) in own.iter().chain(&self.programs).enumerate() {
            command.args((index > 0).then_some(":")).arg("-n").arg(ranks.to_string()).args(line);
        }
        if own.iter().chain(&self.programs).count() > 1 {
            // With this part of PMIx, Debian 13's launcher crashes on a job of several programs.
            command.env("PMIX_MCA_pmdl", "^ompi");
        }
        command
            .env(rank::JOB, number.to_string())
            .env(rank::MARKS, directory.path())
            .env(scratch::VARIABLE, scratch())
            .env("RUST_MIN_STACK", (8 << 20).to_string())
            .envs(self.variables.iter().cloned());
        println!("job {number}, on {} ranks", self.size());
        let Finished { status, stdout, stderr } = process::finish(&mut command, self.limit);
        let output = stdout + &stderr;
        let output: Vec<_> =
            output.lines().filter(|line| !matches!(*line, "" | "running 1 test")).collect();
        let output = output.join("\n");
        // Shown if the test fails, now or later, and under `--nocapture`.
        println!("{output}");
        let all = |stage| rank::count_marks(directory.path(), stage) == self.ranks;
        assert!(all(rank::STARTED), "not every rank reached the body of the job ({status})");
        Report { status, output, all_ended: all(rank::ENDED) }
    }
}

struct Report {
    status: std::process::ExitStatus,
    output: String,
    all_ended: bool,
}

/// How a job ended. Only the parent knows: on a rank of a later job, the checks do nothing.
#[must_use = "check that the job `succeeded` or `failed`"]
pub struct Outcome(Option<Report>);

impl Outcome {
    /// Asserts that every rank finished its body and exited with 0.
    #[track_caller]
    pub fn succeeded(&self) -> &Self {
        if let Some(report) = &self.0 {
            assert!(report.status.success(), "the job failed ({})", report.status);
            assert!(report.all_ended, "a rank exited in the middle of the job's body");
        }
        self
    }

    /// Asserts that the job ended by itself, in failure.
    #[track_caller]
    pub fn failed(&self) -> &Self {
        if let Some(report) = &self.0 {
            assert!(!report.status.success(), "the job should have failed");
        }
        self
    }

    /// Asserts that the job's standard output or standard error holds `text`.
    #[track_caller]
    pub fn printed(&self, text: &str) -> &Self {
        if let Some(report) = &self.0 {
            assert!(report.output.contains(text), "the job did not print {text:?}");
        }
        self
    }

    /// Gives `check` the job's standard output, followed by its standard error.
    pub fn inspect(&self, check: impl FnOnce(&str)) -> &Self {
        if let Some(report) = &self.0 {
            check(&report.output);
        }
        self
    }
}
