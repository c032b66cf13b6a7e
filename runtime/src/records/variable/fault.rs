//! An error, and the way from a record to the value that caused it.
#![forbid(unsafe_code)]

use crate::convert;
use crate::error::{Error, ErrorKind};

pub(crate) type Outcome<T = ()> = Result<T, Box<Fault>>;

pub(crate) struct Fault {
    error: Error,
    /// Which value of the present tile holds the cause, if one does.
    index: Option<usize>,
    /// From that value to the cause, such as `.hits[3].layer`.
    path: String,
}

impl Fault {
    #[cold]
    pub(crate) fn at(index: usize, error: Error) -> Box<Self> {
        Box::new(Self { error, index: Some(index), path: String::new() })
    }

    /// The fault of a plan whose run began at index `first`.
    #[cold]
    pub(crate) fn of_plan(first: usize, fault: &convert::Fault) -> Box<Self> {
        let error = Error::new(ErrorKind::Value, &fault.problem);
        Box::new(Self { error, index: Some(first + fault.row), path: fault.path.clone() })
    }

    /// The same fault, seen from the struct or the variant that has the field `name`.
    #[cold]
    pub(crate) fn in_field(mut self: Box<Self>, name: &str) -> Box<Self> {
        self.path = format!(".{name}{}", self.path);
        self
    }

    /// The same fault, for values that are counted in another way.
    #[cold]
    pub(crate) fn renumbered(
        mut self: Box<Self>,
        number: impl FnOnce(usize) -> usize,
    ) -> Box<Self> {
        self.index = self.index.map(number);
        self
    }

    /// The same fault in item `first + index` of lists of these lengths, seen from the lists.
    #[cold]
    pub(crate) fn in_lists(
        mut self: Box<Self>,
        first: usize,
        lens: impl IntoIterator<Item = usize>,
        is_text: bool,
    ) -> Box<Self> {
        let Some(mut item) = self.index.map(|index| first + index) else { return self };
        for (list, len) in lens.into_iter().enumerate() {
            if item < len {
                self.index = Some(list);
                if !is_text {
                    self.path.insert_str(0, &format!("[{item}]"));
                }
                break;
            }
            item -= len;
        }
        self
    }

    /// The error, with its field and its row, for a tile that starts at `first_row`.
    #[cold]
    pub(crate) fn into_error(self, first_row: usize) -> Error {
        let path = self.path.strip_prefix('.').unwrap_or(&self.path);
        let (error, row) = (self.error, self.index.map(|index| first_row + index));
        match (path, row) {
            (_, None) => error,
            ("", Some(row)) => error.within(format_args!("row {row}")).with_row(row),
            (_, Some(row)) => error
                .within(format_args!("field `{path}`, row {row}"))
                .with_field(path)
                .with_row(row),
        }
    }
}

impl From<Error> for Box<Fault> {
    fn from(error: Error) -> Self {
        Self::new(Fault { error, index: None, path: String::new() })
    }
}
