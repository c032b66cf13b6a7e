//! What a headerless file cannot say about itself.

#![forbid(unsafe_code)]

use crate::comm::info::Hints;
use crate::convert::{Class, Format, Order, TextPadding};
use crate::error::{Result, ensure};
use crate::layout::Layout;

#[derive(Clone, Debug, Default)]
pub(super) struct Settings {
    pub(super) padded: bool,
    pub(super) order: Option<Order>,
    pub(super) hints: Hints,
}

impl Settings {
    /// How records lie in the file.
    pub(super) fn format(&self, layout: &Layout) -> Result<Format> {
        layout.require_data()?;
        let mut format = if self.padded { Format::memory(layout) } else { Format::stored(layout) };
        as_in_c(&mut format, layout.name())?;
        Ok(format.in_order(self.order.unwrap_or(Order::NATIVE)))
    }

    /// A line for each thing that shapes the file, for the ranks to compare.
    pub(super) fn lines(&self, layout: &Layout) -> String {
        let records = match self.padded {
            true => format!("padded records with layout {:#x}", layout.memory_fingerprint()),
            false => "packed records".to_owned(),
        };
        let order = self.order.unwrap_or(Order::NATIVE);
        format!("{}\n{records}\n{order:?}-endian numbers\n{}", layout.schema_lines(), self.hints)
    }
}

/// Ends each string at its first zero byte, and refuses fields that the compiler has reordered.
fn as_in_c(format: &mut Format, name: &str) -> Result<()> {
    match &mut format.class {
        Class::Text(padding) => *padding = TextPadding::Terminator,
        Class::Array { element, .. } => as_in_c(element, name)?,
        Class::Struct { members, .. } => {
            for pair in members.windows(2) {
                ensure!(
                    pair[0].offset <= pair[1].offset,
                    Schema,
                    "padded records need C's layout, but in `{name}` the compiler has put `{}` \
                     before `{}`: add #[repr(C)]",
                    pair[1].name,
                    pair[0].name
                );
            }
            members.iter_mut().try_for_each(|member| as_in_c(&mut member.format, name))?;
        }
        _ => {}
    }
    Ok(())
}

/// The number of records of `size` in a file of `bytes`.
pub(super) fn count_records(bytes: usize, size: usize, layout: &Layout) -> Result<usize> {
    let (whole, rest) = (bytes / size, bytes % size);
    let guess = match [layout.size(), layout.packed_size()] {
        [padded, _] if bytes.is_multiple_of(padded) => {
            format!("; padded ones of {padded} would fit")
        }
        [_, packed] if bytes.is_multiple_of(packed) => {
            format!("; packed ones of {packed} would fit")
        }
        _ => String::new(),
    };
    ensure!(
        rest == 0,
        Format,
        "its {bytes} bytes are {whole} `{}` records of {size} bytes, and {rest} bytes more{guess}",
        layout.name()
    );
    Ok(whole)
}
