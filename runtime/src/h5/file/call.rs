//! A call on a file, as the ranks compare it and as its errors name it.

use std::fmt::{self, Display};
use std::path::Path;

use crate::comm::group::ProcessGroup;
use crate::error::{Error, Result, error};
use crate::layout::Layout;

#[derive(Clone, Copy)]
pub(crate) struct Call<'a> {
    verb: &'a str,
    name: &'a str,
    detail: &'a dyn Display,
    layout: Option<&'a Layout>,
    pub(super) touches_rows: bool,
}

impl<'a> Call<'a> {
    /// Its errors begin "cannot `verb` `name` in the file".
    pub(crate) fn new(verb: &'a str, name: &'a str) -> Self {
        Self { verb, name, detail: &"", layout: None, touches_rows: true }
    }

    /// With records of this type.
    pub(crate) fn of(self, layout: &'a Layout) -> Self {
        Self { layout: Some(layout), ..self }
    }

    /// With other arguments that must be the same on all ranks, one a line.
    pub(crate) fn with(self, detail: &'a dyn Display) -> Self {
        Self { detail, ..self }
    }

    /// It neither reads nor changes rows that exist, so those of a background file can stay in memory.
    pub(crate) fn leaving_rows_alone(self) -> Self {
        Self { touches_rows: false, ..self }
    }

    /// Fails together unless all ranks make this call. The type is spelled out only if they differ.
    #[cfg_attr(not(feature = "parallel"), expect(unused_variables))]
    pub(super) fn agree(self, ranks: &ProcessGroup) -> Result<()> {
        let checked = self.layout.map_or(Ok(()), Layout::require_data);
        #[cfg(feature = "parallel")]
        if let Some(comm) = ranks.comm() {
            let schema = self.layout.map_or(0, Layout::schema_fingerprint);
            let rest = crate::layout::digest(&Self { layout: None, ..self }.to_string());
            return comm.agree_by_digest("the call", schema ^ rest, &self, checked);
        }
        checked
    }

    #[cold]
    pub(super) fn failed(self, error: Error, path: &Path) -> Error {
        error.within(format_args!("cannot {} `{}` in {}", self.verb, self.name, path.display()))
    }

    #[cold]
    pub(super) fn reentered(self) -> Error {
        let Self { verb, name, .. } = self;
        error!(
            Input,
            "cannot {verb} `{name}` within another call on the file, such as from a default"
        )
    }
}

impl Display for Call<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { verb, name, detail, layout, .. } = self;
        let schema = layout.map(Layout::schema_lines).unwrap_or_default();
        write!(f, "a call to {verb} {name:?}\n{schema}{detail}")
    }
}
