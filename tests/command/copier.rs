//! `copier TYPE COPY FILE OBJECT [ATTRIBUTE]` reads an object as one of the imported types, and
//! writes it to a new file. `corpus.py` adds the types and the list `COPIERS` to this source.

use std::process::ExitCode;

use h5mpi::{File, H5MpiType, Result, Storage};

type Copier = fn(&File, &str, Option<&str>, &File) -> Result<()>;

fn copy<T: H5MpiType>(from: &File, object: &str, attribute: Option<&str>, to: &File) -> Result<()> {
    let records: Vec<T> = match attribute {
        Some(name) => from.read_attribute_values(object, name)?,
        None => from.read(object)?,
    };
    to.write_with("rows", &records, &Storage::new().variable_length())
}

fn run(args: &[String]) -> Result<()> {
    let (_, copier) = COPIERS.iter().find(|(name, _)| *name == args[1]).expect("a known type");
    let (to, from) = (File::create(&args[2])?, File::open(&args[3])?);
    let copied = copier(&from, &args[4], args.get(5).map(String::as_str), &to);
    to.close().and(copied)
}

fn main() -> ExitCode {
    match run(&Vec::from_iter(std::env::args())) {
        Ok(()) => ExitCode::SUCCESS,
        Err(error) => {
            eprintln!("{error}");
            ExitCode::FAILURE
        }
    }
}
