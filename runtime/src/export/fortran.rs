//! A Fortran module.

use super::model::{Body, Definition, Element, Member, Span, definitions, list};
use super::names::{Rules, Scope, Symbols, is_one_of};
use super::request::Export;
use crate::error::{Result, ensure};
use crate::layout::{Scalar, Variant};

const MAX_LINE: usize = 132;
const MAX_RANK: usize = 15;
const ORDER: &str = if cfg!(target_endian = "big") { "BE" } else { "LE" };

/// Fortran has no keywords, so anything may be the name of a component.
const COMPONENTS: Rules = Rules { ignores_case: true, max_len: 63, is_reserved: |_| false };

/// In a module, though, names must keep clear of the intrinsic types and of what it uses.
const GLOBALS: Rules = Rules {
    is_reserved: |name| {
        const RESERVED: &str = "character complex doublecomplex doubleprecision integer logical \
            real byte char hdf5 ibset iso_c_binding mpi";
        ["c_", "h5", "mpi_"].iter().any(|prefix| name.starts_with(prefix))
            || name.ends_with("_t")
            || is_one_of(RESERVED, name)
    },
    ..COMPONENTS
};

/// With room for the endings of the support modules.
const MODULE: Rules = Rules { max_len: 48, ..GLOBALS };

impl Export {
    /// A Fortran 2008 module of `bind(C)` types, which uses `mpi_f08` and `hdf5`.
    ///
    /// # Errors
    ///
    /// As for [`c`](Self::c), and for what Fortran cannot express: a field that packing has
    /// misaligned, more than 15 dimensions, or a stored name that ends in a space.
    pub fn fortran(&self) -> Result<String> {
        let definitions = definitions(self)?;
        check(&definitions, self)?;
        let name = Scope::new(&MODULE).claim(&self.name);
        let mut globals = Scope::new(&GLOBALS);
        for ending in ["", "_mpi_support", "_hdf5_support"] {
            globals.claim(&format!("{name}{ending}"));
        }
        let symbols = Symbols::of(&definitions, "", &mut globals);
        let mut module = Module { out: String::new(), name: &name, symbols: &symbols };

        emit!(module.out, "! Written by h5mpi from Rust types. Do not edit.\n");
        let support = |text: &str| text.replace("ORDER", ORDER).replace("MODULE", &name);
        if self.mpi {
            emit!(module.out, "{}", support(include_str!("support/mpi.f90")));
        }
        if self.hdf5 {
            emit!(module.out, "{}", support(include_str!("support/hdf5.f90")));
        }
        emit!(module.out, "module {name}\n  use, intrinsic :: iso_c_binding\n  implicit none");
        let all = || definitions.iter().zip(&symbols);
        for (definition, symbols) in all() {
            match definition.body {
                Body::Enum(repr, variants) => module.constants(symbols, repr, variants),
                Body::Struct(_) => module.structure(symbols, definition),
            }
        }
        emit!(module.out, "\ncontains");
        for (definition, symbols) in all() {
            if self.mpi && !definition.members().is_empty() {
                module.mpi_function(symbols, definition);
            }
            if self.hdf5 {
                module.hdf5_function(symbols, definition);
            }
        }
        emit!(module.out, "end module");
        Ok(module.out)
    }
}

/// Refuses what Fortran cannot express.
fn check(definitions: &[Definition], export: &Export) -> Result<()> {
    let mut aligns = Vec::new();
    for Definition { name, layout, body } in definitions {
        let (mut align, mut stored_names) = (1, Vec::new());
        match body {
            Body::Enum(_, variants) => stored_names.extend(variants.iter().map(Variant::name)),
            Body::Struct(members) => {
                for member in members {
                    let (field, offset) = (member.field.rust_name(), member.field.offset());
                    let needed = match member.element {
                        Element::Struct(index) => aligns[index],
                        _ => member.align,
                    };
                    ensure!(
                        offset % needed == 0 && layout.size() % needed == 0,
                        Schema,
                        "Fortran has no packed types: field `{field}` of `{name}` needs alignment \
                         {needed}, but is at offset {offset} in a struct of {} bytes",
                        layout.size()
                    );
                    let rank = dims(member).len();
                    ensure!(
                        rank <= MAX_RANK,
                        Limit,
                        "field `{field}` of `{name}` has {rank} dimensions, and Fortran allows \
                         {MAX_RANK}"
                    );
                    align = align.max(needed);
                    stored_names.push(member.field.name());
                }
            }
        }
        aligns.push(align);
        for stored in stored_names {
            ensure!(
                !(export.hdf5 && stored.ends_with(' ')),
                Schema,
                "`{name}` has the stored name {stored:?}, and HDF5's Fortran interface drops the \
                 spaces at the end of a name"
            );
        }
    }
    Ok(())
}

struct Module<'a> {
    out: String,
    name: &'a str,
    symbols: &'a [Symbols],
}

impl Module<'_> {
    /// Adds a statement, which is ASCII. Between two `&`, it may be broken at any place.
    fn statement(&mut self, mut text: String, remarks: &[String]) {
        while text.len() > MAX_LINE {
            let rest = text.split_off(MAX_LINE - 1);
            emit!(self.out, "{text}&");
            text = format!("      &{rest}");
        }
        let comment = if remarks.is_empty() { "" } else { " ! " };
        emit!(self.out, "{text}{comment}{}", remarks.join("; "));
    }

    fn constants(&mut self, symbols: &Symbols, repr: Scalar, variants: &[Variant]) {
        let (kind, unused_bits) = (integer_kind(repr), 128 - 8 * repr.size());
        self.out.push('\n');
        for (constant, variant) in symbols.constants.iter().zip(variants) {
            // The same bits as a signed number. Standard Fortran cannot spell the lowest.
            let signed = variant.value() << unused_bits >> unused_bits;
            let value = if signed == i128::MIN >> unused_bits {
                format!("ibset(0_{kind}, {})", 8 * repr.size() - 1)
            } else {
                format!("{signed}_{kind}")
            };
            self.statement(format!("  integer({kind}), parameter :: {constant} = {value}"), &[]);
        }
    }

    fn structure(&mut self, symbols: &Symbols, definition: &Definition) {
        let (members, mut scope) = (definition.members(), Scope::new(&COMPONENTS));
        let names = scope.claim_all(members.iter().map(|member| member.field.name()));
        emit!(self.out, "\n  type, bind(C) :: {}", symbols.name);
        for span in definition.spans() {
            match span {
                Span::Member(index) => self.component(&members[index], &names[index]),
                Span::Gap(size) => {
                    let name = scope.claim("padding");
                    emit!(
                        self.out,
                        "    integer(c_int8_t), private :: {name}({size}) = 0_c_int8_t"
                    );
                }
            }
        }
        emit!(self.out, "  end type");
    }

    fn component(&mut self, member: &Member, name: &str) {
        let mut remarks = member.remarks(name, |text| format!("\"{}\"", text.escape_default()));
        let element = match member.element {
            Element::Scalar(Scalar::Bool) => "logical(c_bool)".into(),
            Element::Scalar(Scalar::F32) => "real(c_float)".into(),
            Element::Scalar(Scalar::F64) => "real(c_double)".into(),
            Element::Scalar(scalar) => {
                if scalar.is_integer() && !scalar.is_signed() {
                    remarks.push("unsigned".into());
                }
                format!("integer({})", integer_kind(scalar))
            }
            Element::Complex(Scalar::F32) => "complex(c_float_complex)".into(),
            Element::Complex(_) => "complex(c_double_complex)".into(),
            Element::Text(_) => "character(kind=c_char)".into(),
            Element::Enum(index, repr) => {
                remarks.push(self.symbols[index].name.clone());
                format!("integer({})", integer_kind(repr))
            }
            Element::Struct(index) => format!("type({})", self.symbols[index].name),
        };
        let dims = dims(member);
        let shape = if dims.is_empty() { String::new() } else { format!("({})", list(dims)) };
        self.statement(format!("    {element} :: {name}{shape}"), &remarks);
    }

    fn mpi_function(&mut self, symbols: &Symbols, definition: &Definition) {
        let (members, count) = (definition.members(), definition.members().len());
        emit!(self.out, "\n  ! A new committed datatype, for MPI_Type_free.");
        emit!(self.out, "  function {}() result(datatype)", symbols.mpi_function);
        emit!(self.out, "    use mpi_f08\n    use {}_mpi_support", self.name);
        emit!(self.out, "    type(MPI_Datatype) :: datatype, parts({count})");
        emit!(self.out, "    integer :: lens({count}), offsets({count})");
        for (i, member) in (1..).zip(members) {
            let nested = |index: usize| format!("{}()", self.symbols[index].mpi_function);
            let part = member.element.mpi_type().unwrap_or_else(nested);
            let (len, offset) = (member.mpi_len(), member.field.offset());
            let text =
                format!("    offsets({i}) = {offset}; lens({i}) = {len}; parts({i}) = {part}");
            self.statement(text, &[]);
        }
        let size = definition.layout.size();
        emit!(
            self.out,
            "    datatype = h5mpi_struct(lens, offsets, parts, {size})\n  end function"
        );
    }

    fn hdf5_function(&mut self, symbols: &Symbols, definition: &Definition) {
        emit!(self.out, "\n  ! A new memory type, for h5tclose_f; negative on failure.");
        emit!(self.out, "  function {}() result(id)", symbols.hdf5_function);
        emit!(self.out, "    use hdf5\n    use {}_hdf5_support", self.name);
        emit!(self.out, "    integer(hid_t) :: id");
        match &definition.body {
            Body::Enum(repr, variants) => {
                emit!(self.out, "    integer({}), target :: value", integer_kind(*repr));
                emit!(self.out, "    id = h5mpi_enum({})", hdf5_number(*repr));
                for (constant, variant) in symbols.constants.iter().zip(*variants) {
                    emit!(self.out, "    value = {constant}");
                    let label = literal(variant.name());
                    self.statement(format!("    call h5mpi_label(id, {label}, c_loc(value))"), &[]);
                }
            }
            Body::Struct(members) => {
                emit!(self.out, "    id = h5mpi_compound({})", definition.layout.size());
                for member in members {
                    let mut part = self.hdf5_element(member.element);
                    if !member.dims.is_empty() {
                        part = format!("h5mpi_array({part}, [{}])", list(member.dims.iter().rev()));
                    }
                    let (name, offset) = (literal(member.field.name()), member.field.offset());
                    self.statement(
                        format!("    call h5mpi_member(id, {name}, {offset}, {part})"),
                        &[],
                    );
                }
            }
        }
        emit!(self.out, "  end function");
    }

    /// An expression that makes a new type.
    fn hdf5_element(&self, element: Element) -> String {
        match element {
            Element::Scalar(Scalar::Bool) => "h5mpi_bool()".into(),
            Element::Scalar(Scalar::F16) => "h5mpi_f16()".into(),
            Element::Scalar(scalar) => format!("h5mpi_copy({})", hdf5_number(scalar)),
            Element::Complex(part) => {
                format!("h5mpi_complex({}, {})", hdf5_number(part), part.size())
            }
            Element::Text(size) => format!("h5mpi_text({size})"),
            Element::Enum(index, _) | Element::Struct(index) => {
                format!("{}()", self.symbols[index].hdf5_function)
            }
        }
    }
}

/// Column-major. An interoperable string is an array of characters.
fn dims(member: &Member) -> Vec<usize> {
    let text = if let Element::Text(size) = member.element { Some(size) } else { None };
    text.into_iter().chain(member.dims.iter().rev().copied()).collect()
}

fn integer_kind(scalar: Scalar) -> String {
    format!("c_int{}_t", 8 * scalar.size())
}

fn hdf5_number(scalar: Scalar) -> String {
    let family = match scalar {
        _ if scalar.is_float() => "IEEE_F",
        _ if scalar.is_signed() => "STD_I",
        _ => "STD_U",
    };
    format!("H5T_{family}{}{ORDER}", 8 * scalar.size())
}

/// An expression for the bytes of `text`. Some compilers take a backslash for an escape.
fn literal(text: &str) -> String {
    let is_plain = |byte: &u8| matches!(byte, b' '..=b'~') && !b"'\\&!".contains(byte);
    let runs = text.as_bytes().chunk_by(|one, next| is_plain(one) && is_plain(next));
    let pieces = runs.map(|run| match run {
        [byte] if !is_plain(byte) => format!("char({byte})"),
        _ => format!("'{}'", String::from_utf8_lossy(run)),
    });
    Vec::from_iter(pieces).join(" // ")
}
