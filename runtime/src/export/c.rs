//! A header for C and C++.

use super::model::{Body, Definition, Element, Member, Span, definitions, integer_name, list};
use super::names::{Rules, Scope, Symbols, is_one_of};
use super::request::Export;
use crate::error::Result;
use crate::layout::{Scalar, Variant};

/// The keywords of both languages, and the lower-case macros of their compilers and headers.
const RESERVED: &str = "alignas alignof and and_eq asm assert auto bitand bitor bool break case \
    catch char class co_await co_return co_yield compl complex concept const const_cast consteval \
    constexpr constinit continue contract_assert decltype default delete do double dynamic_cast \
    else enum errno explicit export extern false float for friend goto i386 if imaginary inline \
    int linux long math_errhandling mutable namespace new noexcept noreturn not not_eq nullptr \
    offsetof operator or or_eq private protected public register reinterpret_cast requires \
    restrict return short signed sizeof st_atime st_ctime st_mtime static static_assert \
    static_cast std stderr stdin stdout struct switch template this thread_local throw true try \
    typedef typeid typename typeof typeof_unqual union unix unsigned using virtual void volatile \
    while xor xor_eq I";

const RULES: Rules = Rules {
    ignores_case: false,
    max_len: usize::MAX,
    is_reserved: |name| {
        // Headers define too many macros in capitals to list, but no short ones except `I`.
        let like_a_macro = name.len() > 2 && !name.contains(|letter: char| letter.is_lowercase());
        let of_a_library = ["MPI", "PMPI", "H5", "h5mpi_", "PRI", "SCN"];
        like_a_macro
            || of_a_library.iter().any(|prefix| name.starts_with(prefix))
            || name.ends_with("_t")
            || is_one_of(RESERVED, name)
    },
};

impl Export {
    /// A header for C11 and C++11, with static assertions of every size and offset.
    ///
    /// # Errors
    ///
    /// If a type is not a struct or an enum, stores nothing, takes 2 GiB or more, or has arrays
    /// nested more than 32 deep.
    pub fn c(&self) -> Result<String> {
        let definitions = definitions(self)?;
        let mut globals = Scope::new(&RULES);
        let name = Scope::new(&RULES).claim(&self.name);
        let guard = format!("H5MPI_EXPORT_{name}");
        let symbols = Symbols::of(&definitions, &format!("{name}_"), &mut globals);
        let mut header =
            Header { out: String::new(), symbols: &symbols, globals, aligns: Vec::new() };

        emit!(header.out, "/* Written by h5mpi from Rust types. Do not edit. */");
        emit!(header.out, "#ifndef {guard}\n#define {guard}\n");
        header.out += include_str!("support/basics.h");
        let mut members = definitions.iter().flat_map(Definition::members);
        if members.any(|member| matches!(member.element, Element::Complex(_))) {
            emit!(header.out, "\n{}", include_str!("support/complex.h").trim_end());
        }
        if self.mpi {
            emit!(header.out, "\n{}", include_str!("support/mpi.h").trim_end());
        }
        if self.hdf5 {
            emit!(header.out, "\n{}", include_str!("support/hdf5.h").trim_end());
        }
        for (definition, symbols) in definitions.iter().zip(&symbols) {
            let align = match definition.body {
                Body::Enum(repr, variants) => {
                    header.enumeration(symbols, repr, variants);
                    definition.layout.align()
                }
                Body::Struct(_) => header.structure(symbols, definition),
            };
            header.aligns.push(align);
            if self.mpi && !definition.members().is_empty() {
                header.mpi_function(symbols, definition);
            }
            if self.hdf5 {
                header.hdf5_function(symbols, definition);
            }
        }
        emit!(header.out, "\n#endif");
        Ok(header.out)
    }
}

struct Header<'a> {
    out: String,
    symbols: &'a [Symbols],
    globals: Scope,
    /// The alignment in C of each definition so far.
    aligns: Vec<usize>,
}

impl Header<'_> {
    fn enumeration(&mut self, symbols: &Symbols, repr: Scalar, variants: &[Variant]) {
        let name = &symbols.name;
        emit!(self.out, "\ntypedef {}_t {name};", integer_name(repr));
        let constants = symbols.constants.iter().zip(variants);
        // Before C23, an enumerator is an `int`.
        if variants.iter().all(|variant| i32::try_from(variant.value()).is_ok()) {
            let lines = constants.map(|(constant, v)| format!("    {constant} = {},\n", v.value()));
            emit!(self.out, "enum {{\n{}}};", String::from_iter(lines));
        } else {
            for (constant, variant) in constants {
                emit!(self.out, "static const {name} {constant} = {};", integer(variant.value()));
            }
        }
    }

    /// Gives the struct's alignment in C, which only packing can keep below that in Rust.
    fn structure(&mut self, Symbols { name, .. }: &Symbols, definition: &Definition) -> usize {
        let (members, layout) = (definition.members(), definition.layout);
        // In C++ a member may not have the name of a type that the struct uses.
        let mut scope = self.globals.clone();
        let names = scope.claim_all(members.iter().map(|member| member.field.name()));

        let natural = members.iter().map(|member| self.align(member)).max().unwrap_or(1);
        let mut pack = layout.align();
        while members.iter().any(|m| m.field.offset() % self.align(m).min(pack) != 0) {
            pack /= 2;
        }
        let packed = pack < natural;
        let align = if packed { pack } else { layout.align() };

        self.out.push('\n');
        if packed {
            emit!(self.out, "#pragma pack(push, {pack})");
        }
        emit!(self.out, "typedef struct {name} {{");
        let mut raise = (align > natural).then(|| format!("alignas({align}) "));
        for span in definition.spans() {
            let declaration = match span {
                Span::Member(index) => self.declaration(&members[index], &names[index]),
                Span::Gap(size) => format!("unsigned char {}[{size}];", scope.claim("padding")),
            };
            emit!(self.out, "    {}{declaration}", raise.take().unwrap_or_default());
        }
        emit!(self.out, "}} {name};");
        if packed {
            emit!(self.out, "#pragma pack(pop)");
        }

        let mut assert = |what: String, value: usize| {
            emit!(self.out, "static_assert({what} == {value}, \"as in Rust\");");
        };
        assert(format!("sizeof({name})"), layout.size());
        if align == layout.align() {
            assert(format!("alignof({name})"), align);
        }
        for (member, member_name) in members.iter().zip(&names) {
            assert(format!("offsetof({name}, {member_name})"), member.field.offset());
        }
        align
    }

    fn align(&self, member: &Member) -> usize {
        if let Element::Struct(index) = member.element { self.aligns[index] } else { member.align }
    }

    fn declaration(&self, member: &Member, name: &str) -> String {
        let mut dims = String::from_iter(member.dims.iter().map(|len| format!("[{len}]")));
        let element = match member.element {
            Element::Scalar(Scalar::Bool) => "bool".into(),
            Element::Scalar(Scalar::F32) => "float".into(),
            Element::Scalar(Scalar::F64) => "double".into(),
            Element::Scalar(scalar) => format!("{}_t", integer_name(scalar)),
            Element::Complex(part) => format!("h5mpi_complex_{}", part.name()),
            Element::Text(size) => {
                dims += &format!("[{size}]");
                "char".into()
            }
            Element::Enum(index, _) | Element::Struct(index) => self.symbols[index].name.clone(),
        };
        let remarks = member.remarks(name, literal);
        let remarks = String::from_iter(remarks.iter().map(|remark| format!(" /* {remark} */")));
        format!("{element} {name}{dims};{remarks}")
    }

    fn mpi_function(&mut self, Symbols { mpi_function, .. }: &Symbols, definition: &Definition) {
        let (members, size) = (definition.members(), definition.layout.size());
        emit!(self.out, "\n/* A new committed datatype, for MPI_Type_free. */");
        emit!(self.out, "static inline MPI_Datatype {mpi_function}(void) {{");
        let lens = list(members.iter().map(Member::mpi_len));
        emit!(self.out, "    const int lens[] = {{{lens}}};");
        let offsets = list(members.iter().map(|member| member.field.offset()));
        emit!(self.out, "    const MPI_Aint offsets[] = {{{offsets}}};");
        emit!(self.out, "    MPI_Datatype parts[] = {{");
        for member in members {
            let nested = |index: usize| format!("{}()", self.symbols[index].mpi_function);
            emit!(self.out, "        {},", member.element.mpi_type().unwrap_or_else(nested));
        }
        let arguments = format!("{}, lens, offsets, parts, {size}", members.len());
        emit!(self.out, "    }};\n    return h5mpi_mpi_struct({arguments});\n}}");
    }

    fn hdf5_function(&mut self, symbols: &Symbols, definition: &Definition) {
        let Symbols { name, hdf5_function, constants, .. } = symbols;
        emit!(self.out, "\n/* A new memory type, for H5Tclose; negative on failure. */");
        emit!(self.out, "static inline hid_t {hdf5_function}(void) {{");
        match &definition.body {
            Body::Enum(repr, variants) => {
                emit!(self.out, "    hid_t type = H5Tenum_create({});", hdf5_number(*repr));
                emit!(self.out, "    const {name} values[] = {{{}}};", list(constants));
                for (index, variant) in variants.iter().enumerate() {
                    let label = literal(variant.name());
                    emit!(self.out, "    h5mpi_hdf5_label(&type, {label}, &values[{index}]);");
                }
            }
            Body::Struct(members) => {
                emit!(
                    self.out,
                    "    hid_t type = H5Tcreate(H5T_COMPOUND, {});",
                    definition.layout.size()
                );
                for (index, member) in members.iter().enumerate() {
                    let mut part = self.hdf5_element(member.element);
                    if let rank @ 1.. = member.dims.len() {
                        let dims = list(&member.dims);
                        emit!(self.out, "    const hsize_t dims{index}[] = {{{dims}}};");
                        part = format!("h5mpi_hdf5_array({part}, {rank}, dims{index})");
                    }
                    let (name, offset) = (literal(member.field.name()), member.field.offset());
                    emit!(self.out, "    h5mpi_hdf5_member(&type, {name}, {offset}, {part});");
                }
            }
        }
        emit!(self.out, "    return type;\n}}");
    }

    /// An expression that makes a new type.
    fn hdf5_element(&self, element: Element) -> String {
        match element {
            Element::Scalar(Scalar::Bool) => "h5mpi_hdf5_bool()".into(),
            Element::Scalar(Scalar::F16) => "h5mpi_hdf5_f16()".into(),
            Element::Scalar(scalar) => format!("H5Tcopy({})", hdf5_number(scalar)),
            Element::Complex(part) => format!("h5mpi_hdf5_complex({})", hdf5_number(part)),
            Element::Text(size) => format!("h5mpi_hdf5_text({size})"),
            Element::Enum(index, _) | Element::Struct(index) => {
                format!("{}()", self.symbols[index].hdf5_function)
            }
        }
    }
}

fn hdf5_number(scalar: Scalar) -> String {
    match scalar {
        Scalar::F32 => "H5T_NATIVE_FLOAT".into(),
        Scalar::F64 => "H5T_NATIVE_DOUBLE".into(),
        _ => format!("H5T_NATIVE_{}", integer_name(scalar).to_uppercase()),
    }
}

/// C has no negative literals, and the lowest number's opposite is too large for one.
fn integer(value: i128) -> String {
    match i64::try_from(value) {
        Ok(i64::MIN) => "INT64_MIN".into(),
        Ok(value) => value.to_string(),
        Err(_) => format!("UINT64_C({value})"),
    }
}

/// A string literal that is also safe in a comment, and from trigraphs.
fn literal(text: &str) -> String {
    let escaped = text.bytes().map(|byte| match byte {
        b' '..=b'~' if !b"\"\\?*".contains(&byte) => char::from(byte).to_string(),
        _ => format!("\\{byte:03o}"),
    });
    format!("\"{}\"", String::from_iter(escaped))
}
