//! The `h5mpi` command, run as a user runs it.

mod import;
mod ours;
mod show;

use std::fs;
use std::process::Command;

use h5mpi_suite::{python, run, scratch};

struct Output {
    code: i32,
    stdout: String,
    stderr: String,
}

/// Runs a shell command in the test's directory, where `h5mpi` is the command under test.
fn shell(line: &str) -> Output {
    let script = format!("h5mpi() {{ \"$0\" \"$@\"; }}; ({line}) 2>stderr; echo $? >code");
    let mut bash = Command::new("bash");
    bash.args(["-o", "pipefail", "-c", &script, env!("CARGO_BIN_EXE_h5mpi-command")]);
    let stdout = run(bash.current_dir(scratch()));
    let [code, stderr] =
        ["code", "stderr"].map(|name| fs::read_to_string(scratch().join(name)).unwrap());
    Output { code: code.trim().parse().unwrap(), stdout, stderr }
}

/// The output of a command that must succeed with no warning.
#[track_caller]
fn quietly(line: &str) -> String {
    let Output { code, stdout, stderr } = shell(line);
    assert_eq!((code, stderr.as_str()), (0, ""), "{line}");
    stdout
}

/// Writes `run.h5`.
fn write_run() {
    python(
        "
        kind = h5py.enum_dtype({'ION': 0, 'free electron': 5}, 'u1')
        point = np.dtype([('x', '>f4'), ('y', '>f4')])
        record = np.dtype([('type', kind), ('Mass', 'f8'), ('path', point, 2), ('at', point), ('ok', '?')], align=True)
        with h5py.File('run.h5', 'w') as f:
            rows = [(5 * (n % 2), n / 4, [(n, .1), (2, 3)], (0, -1), n > 0) for n in range(7)]
            f.create_dataset('step/particles', data=np.array(rows, record), chunks=(4,), shuffle=True)
            f['point'], f['plain'] = point, np.arange(3)
            f['step'].attrs['origin'] = np.array((1, 2), point)
            notes = [('text', h5py.string_dtype()), ('tags', h5py.vlen_dtype('i2')), ('about', h5py.ref_dtype)]
            f['notes'] = np.array([('héllo', np.arange(n, dtype='i2'), f.ref) for n in [12, 2]], notes)
        ",
        &[],
    );
}

#[test]
fn help_version_and_exit_codes() {
    assert!(quietly("h5mpi --version").starts_with("h5mpi 0."));
    assert!(quietly("h5mpi --help").contains("import"));
    assert!(quietly("h5mpi import --help").contains("PATH@ATTRIBUTE"));
    write_run();
    for (code, line, words) in [
        (2, "h5mpi", "Usage"),
        (2, "h5mpi import run.h5", "<OBJECT>"),
        (2, "h5mpi import run.h5 point --name 'X {} fn main'", "capital letter"),
        (2, "h5mpi show run.h5 point --rows many", "many"),
        (1, "h5mpi show gone.h5", "gone.h5"),
        (1, "echo text >text.h5; h5mpi show text.h5", "text.h5"),
        (1, "head -c 3000 run.h5 >cut.h5; h5mpi import cut.h5 point", "truncated"),
        (1, "h5mpi import run.h5 step/particle", "did you mean `particles`"),
        (1, "h5mpi show run.h5 step@orign", "did you mean `origin`"),
        (1, "h5mpi show run.h5 stop@origin", "`step`"),
        (1, "h5mpi import run.h5 point >/dev/full", "cannot write the output"),
    ] {
        let output = shell(line);
        assert_eq!((output.code, output.stdout.as_str()), (code, ""), "{line}");
        assert!(output.stderr.contains(words), "{line}: {}", output.stderr);
        assert!(code == 2 || output.stderr.lines().count() == 1, "{line}: {}", output.stderr);
    }
}
