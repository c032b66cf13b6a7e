//! The types to declare, each once and after those that it holds.

use crate::error::{Result, ensure, error};
use crate::layout::{Field, Kind, Layout, Scalar, Variant};

/// HDF5 and NumPy allow no more.
const MAX_DIMENSIONS: usize = 32;

/// What an `Export` asks for.
#[derive(Clone, Debug)]
pub(super) struct Request {
    pub name: String,
    pub types: Vec<(String, &'static Layout)>,
    pub mpi: bool,
    pub hdf5: bool,
}

pub(super) struct Model<'a> {
    pub export: &'a Request,
    pub definitions: Vec<Definition>,
    /// What tells each definition from the others.
    identities: Vec<Identity>,
}

type Identity = (&'static str, u64, usize);

pub(super) struct Definition {
    /// Not yet an identifier of any language, nor unique.
    pub name: String,
    pub layout: &'static Layout,
    pub body: Body,
}

pub(super) enum Body {
    Enum(Scalar, &'static [Variant]),
    /// The stored fields, in declared order.
    Struct(Vec<Member>),
}

pub(super) struct Member {
    pub field: &'static Field,
    pub element: Element,
    /// The alignment of the element in Rust.
    pub align: usize,
    /// Row-major, and empty unless the field is an array.
    pub dims: Vec<usize>,
}

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Element {
    Scalar(Scalar),
    /// With the type of its two parts.
    Complex(Scalar),
    /// With its size.
    Text(usize),
    /// The enum at this index of the definitions.
    Enum(usize, Scalar),
    /// The struct at this index of the definitions.
    Struct(usize),
}

/// A stretch of a struct's bytes.
pub(super) enum Slot {
    /// The member at this index.
    Member(usize),
    /// This many bytes of padding and skipped fields.
    Gap(usize),
}

impl<'a> Model<'a> {
    pub(super) fn new(export: &'a Request) -> Result<Self> {
        let mut model = Self { export, definitions: Vec::new(), identities: Vec::new() };
        for (name, layout) in &export.types {
            layout.require_data()?;
            let size = layout.size();
            ensure!(
                i32::try_from(size).is_ok(),
                Limit,
                "`{name}` takes {size} bytes, and an exported type must take less than 2 GiB"
            );
            ensure!(
                matches!(layout.kind(), Kind::Struct(_) | Kind::Sequence(_) | Kind::Enum { .. }),
                Input,
                "`{name}` is not stored as a struct or an enum, so there is nothing to declare: \
                 export a struct that holds it"
            );
            model.define(layout, name, true)?;
        }
        Ok(model)
    }

    /// Gives the index of the definition. Only a name that the user `chose` gets a second one.
    fn define(&mut self, layout: &'static Layout, name: &str, chose: bool) -> Result<usize> {
        let wanted = identity(layout);
        let given = self.export.types.iter().find(|(_, layout)| identity(layout) == wanted);
        let name = given.filter(|_| !chose).map_or(name, |(name, _)| name);
        let known = (self.identities.iter().zip(&self.definitions))
            .position(|(identity, known)| *identity == wanted && (!chose || known.name == name));
        if let Some(index) = known {
            return Ok(index);
        }
        let body = match layout.kind() {
            Kind::Enum { repr, variants } => Body::Enum(repr, variants),
            _ => {
                let fields = layout.stored_fields();
                let members = fields.map(|(field, layout)| self.member(name, field, layout));
                Body::Struct(members.collect::<Result<_>>()?)
            }
        };
        self.definitions.push(Definition { name: name.to_owned(), layout, body });
        self.identities.push(wanted);
        Ok(self.definitions.len() - 1)
    }

    fn member(
        &mut self,
        owner: &str,
        field: &'static Field,
        mut layout: &'static Layout,
    ) -> Result<Member> {
        let mut dims = Vec::new();
        // Tuples and sequences have no name of their own.
        let after_field = format!("{owner}_{}", field.name());
        let element = loop {
            break match layout.kind() {
                Kind::Array { element, len } => {
                    dims.push(len);
                    layout = element;
                    continue;
                }
                Kind::Variable(_) => unreachable!("`Export::with` takes only a fixed size"),
                Kind::Scalar(scalar) => Element::Scalar(scalar),
                Kind::Complex(parts) if parts[0].size() == 4 => Element::Complex(Scalar::F32),
                Kind::Complex(_) => Element::Complex(Scalar::F64),
                Kind::Str => Element::Text(layout.size()),
                Kind::Enum { repr, .. } => {
                    Element::Enum(self.define(layout, layout.name(), false)?, repr)
                }
                Kind::Struct(_) | Kind::Sequence(_) => {
                    let unnamed =
                        matches!(layout.name(), "tuple" | "FixedVec" | "SMatrix" | "Unit");
                    let name = if unnamed { &after_field } else { layout.name() };
                    Element::Struct(self.define(layout, name, false)?)
                }
            };
        };
        if dims.len() > MAX_DIMENSIONS {
            let (name, rank) = (field.rust_name(), dims.len());
            let cause = format!("has {rank} dimensions, and the limit is {MAX_DIMENSIONS}");
            return Err(error!(Limit, "field `{name}` of `{owner}` {cause}"));
        }
        Ok(Member { field, element, align: layout.align(), dims })
    }

    /// Whether any struct has a member that passes the test.
    pub(super) fn uses(&self, test: impl Fn(&Member) -> bool) -> bool {
        self.definitions.iter().flat_map(Definition::members).any(test)
    }
}

fn identity(layout: &Layout) -> Identity {
    (layout.name(), layout.memory_fingerprint(), layout.align())
}

impl Definition {
    /// None for an enum.
    pub(super) fn members(&self) -> &[Member] {
        match &self.body {
            Body::Struct(members) => members,
            Body::Enum(..) => &[],
        }
    }

    /// All the bytes of a struct, in memory order.
    pub(super) fn slots(&self) -> Vec<Slot> {
        let mut members = Vec::from_iter(self.members().iter().enumerate());
        members.sort_by_key(|(_, member)| member.field.offset());
        let (mut slots, mut end) = (Vec::new(), 0);
        for (index, Member { field, .. }) in members {
            slots.extend([Slot::Gap(field.offset() - end), Slot::Member(index)]);
            end = field.offset() + field.size();
        }
        slots.push(Slot::Gap(self.layout.size() - end));
        slots.retain(|slot| !matches!(slot, Slot::Gap(0)));
        slots
    }
}

impl Member {
    /// The units and the description of the field, with each text as `quote` gives it.
    pub(super) fn labels(&self, quote: impl Fn(&str) -> String) -> Vec<String> {
        let units = self.field.units().map(|units| format!("in {}", quote(units)));
        units.into_iter().chain(self.field.description().map(quote)).collect()
    }

    /// The length of the member's block in an MPI struct.
    pub(super) fn mpi_len(&self) -> usize {
        let each = if let Element::Text(size) = self.element { size } else { 1 };
        each * self.dims.iter().product::<usize>()
    }
}

impl Element {
    /// The name of MPI's own type for it, or else the index of the struct that it is.
    pub(super) fn mpi_type(self) -> Result<String, usize> {
        Ok(match self {
            Self::Scalar(Scalar::Bool) => "MPI_C_BOOL".into(),
            Self::Scalar(Scalar::F32) => "MPI_FLOAT".into(),
            Self::Scalar(Scalar::F64) => "MPI_DOUBLE".into(),
            Self::Scalar(scalar) | Self::Enum(_, scalar) => {
                format!("MPI_{}_T", integer_name(scalar).to_uppercase())
            }
            Self::Complex(Scalar::F32) => "MPI_C_FLOAT_COMPLEX".into(),
            Self::Complex(_) => "MPI_C_DOUBLE_COMPLEX".into(),
            Self::Text(_) => "MPI_UINT8_T".into(),
            Self::Struct(index) => return Err(index),
        })
    }

    /// What the declared type fails to say.
    pub(super) fn remark(self) -> Option<&'static str> {
        match self {
            Self::Scalar(Scalar::Char) => Some("a Unicode scalar value"),
            Self::Scalar(Scalar::F16) => Some("the bits of an IEEE binary16"),
            Self::Text(_) => Some("UTF-8, filled with zero bytes if shorter"),
            _ => None,
        }
    }
}

/// The integer that holds a scalar's bits, such as `uint16`.
pub(super) fn integer_name(scalar: Scalar) -> String {
    format!("{}int{}", if scalar.is_signed() { "" } else { "u" }, 8 * scalar.size())
}

/// Numbers between commas.
pub(super) fn list(numbers: impl IntoIterator<Item = impl ToString>) -> String {
    Vec::from_iter(numbers.into_iter().map(|number| number.to_string())).join(", ")
}
