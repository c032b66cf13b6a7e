//! An error, with the row and the field path of the value that caused it.
#![forbid(unsafe_code)]

use std::fmt::Display;

use crate::error::{Error, ErrorKind};

pub(crate) type Outcome<T = ()> = Result<T, Box<Fault>>;

/// Each caller adds its part of the path and the row as the error returns through it, so that a run
/// that succeeds tracks neither.
#[derive(Debug)]
pub(crate) struct Fault {
    /// The index of the faulty value among those that the present function was given.
    pub(crate) row: usize,
    /// From that value to the cause, such as `.hits[3].layer`.
    path: String,
    error: Error,
    /// False if no value is at fault, as when a disk fails. The row and the path then mean nothing.
    is_of_value: bool,
}

impl Fault {
    /// The value in `row` is invalid, or does not survive conversion.
    #[cold]
    pub(crate) fn new(row: usize, problem: String) -> Box<Self> {
        Self::of(row, Error::new(ErrorKind::Value, problem))
    }

    /// The list in `row` is too long for its `FixedVec`.
    #[cold]
    pub(crate) fn past_capacity(row: usize, len: u64, capacity: usize) -> Box<Self> {
        Self::new(
            row,
            format!("{len} items do not fit in {capacity}: they need FixedVec<_, {len}>"),
        )
    }

    #[cold]
    pub(crate) fn of(row: usize, error: Error) -> Box<Self> {
        Box::new(Self { row, path: String::new(), error, is_of_value: true })
    }

    /// The same fault, seen from the record that holds the value at the path `outer`.
    #[cold]
    pub(crate) fn inside(mut self: Box<Self>, outer: &str) -> Box<Self> {
        self.path.insert_str(0, outer);
        self
    }

    /// The same fault, seen from the struct or the variant that has the field `name`.
    #[cold]
    pub(crate) fn in_field(self: Box<Self>, name: &str) -> Box<Self> {
        self.inside(&format!(".{name}"))
    }

    /// The same fault, for values that are counted in another way.
    #[cold]
    pub(crate) fn renumbered(mut self: Box<Self>, row: impl FnOnce(usize) -> usize) -> Box<Self> {
        self.row = row(self.row);
        self
    }

    /// A fault among all the items of lists of these lengths, seen from the lists.
    #[cold]
    pub(crate) fn in_lists(self: Box<Self>, lens: &[u64], is_text: bool) -> Box<Self> {
        let mut item = self.row as u64;
        for (list, &len) in lens.iter().enumerate() {
            if item < len {
                let fault = self.renumbered(|_| list);
                return if is_text { fault } else { fault.inside(&format!("[{item}]")) };
            }
            item -= len;
        }
        self
    }

    /// The error, for a run that began at `first_row` of its table.
    pub(crate) fn at_row(&self, first_row: usize) -> Error {
        self.at_index("row", first_row)
    }

    /// [`at_row`](Self::at_row) for values that have another name than "row".
    pub(crate) fn at_index(&self, noun: &str, first: usize) -> Error {
        let index = first + self.row;
        let error = self.at(format_args!("{noun} {index}"));
        if self.is_of_value { error.with_row(index) } else { error }
    }

    /// The error, for a record that is better named by `place`.
    pub(crate) fn at(&self, place: impl Display) -> Error {
        match self.field() {
            _ if !self.is_of_value => self.error.clone(),
            "" => self.error.clone().within(place),
            path => {
                self.error.clone().within(format_args!("field `{path}`, {place}")).with_field(path)
            }
        }
    }

    /// The error, for a value that is not one of several.
    pub(crate) fn alone(&self) -> Error {
        match self.field() {
            "" => self.error.clone(),
            path => self.error.clone().within(format_args!("field `{path}`")).with_field(path),
        }
    }

    fn field(&self) -> &str {
        if self.is_of_value { self.path.strip_prefix('.').unwrap_or(&self.path) } else { "" }
    }
}

impl From<Error> for Box<Fault> {
    fn from(error: Error) -> Self {
        Self::new(Fault { row: 0, path: String::new(), error, is_of_value: false })
    }
}
