//! The derive's input, with its attributes read and its stored names worked out.

use proc_macro2::Ident;
use syn::ext::IdentExt;
use syn::spanned::Spanned;
use syn::{Data, DeriveInput, Fields, Generics, Index, LitStr, Member, Type};

use crate::attributes::{FIELD, Settings, TYPE, VARIANT, description, repr_words};
use crate::case::Case;
use crate::mistakes::Mistakes;

pub(crate) struct Item<'a> {
    pub ident: &'a Ident,
    pub generics: &'a Generics,
    pub settings: Settings,
    pub body: Body<'a>,
    repr: Vec<Ident>,
}

pub(crate) enum Body<'a> {
    Struct(Vec<Field<'a>>),
    Enum(Vec<Variant<'a>>),
    Union,
}

pub(crate) struct Field<'a> {
    pub member: Member,
    pub ty: &'a Type,
    pub names: Names,
    pub settings: Settings,
    pub description: Option<String>,
}

pub(crate) struct Variant<'a> {
    pub syntax: &'a syn::Variant,
    pub names: Names,
    pub fields: Vec<Field<'a>>,
}

/// What a field or a variant is called.
pub(crate) struct Names {
    /// As in the source, without `r#`.
    pub rust: String,
    pub stored: LitStr,
    pub aliases: Vec<LitStr>,
}

impl<'a> Item<'a> {
    pub(crate) fn parse(input: &'a DeriveInput, mistakes: &mut Mistakes) -> Self {
        let settings = Settings::parse(&input.attrs, &TYPE, mistakes);
        let case = settings.rename_all.as_ref().map(|setting| setting.value);
        let body = match &input.data {
            Data::Struct(data) => Body::Struct(Field::parse_all(&data.fields, case, mistakes)),
            Data::Enum(data) => Body::Enum(Vec::from_iter(data.variants.iter().map(|syntax| {
                let settings = Settings::parse(&syntax.attrs, &VARIANT, mistakes);
                let rust = syntax.ident.unraw().to_string();
                let usual = case.map_or_else(|| rust.clone(), |case| case.variant(&rust));
                let names = Names::new(rust, LitStr::new(&usual, syntax.ident.span()), &settings);
                // As in serde, `rename_all` on an enum renames its variants only.
                Variant { syntax, names, fields: Field::parse_all(&syntax.fields, None, mistakes) }
            }))),
            Data::Union(_) => Body::Union,
        };
        let repr = repr_words(&input.attrs);
        Self { ident: &input.ident, generics: &input.generics, settings, body, repr }
    }

    /// The `word` in `#[repr(word)]`, if it is there.
    pub(crate) fn repr(&self, word: &str) -> Option<&Ident> {
        self.repr.iter().find(|given| *given == word)
    }

    /// The integer type that holds an enum's discriminant, if it is one that can be stored.
    pub(crate) fn integer_repr(&self) -> Option<&Ident> {
        ["u8", "u16", "u32", "u64", "usize", "i8", "i16", "i32", "i64", "isize"]
            .iter()
            .find_map(|word| self.repr(word))
    }

    /// The fields of a struct, or of all variants.
    pub(crate) fn fields(&self) -> Vec<&Field<'a>> {
        match &self.body {
            Body::Struct(fields) => fields.iter().collect(),
            Body::Enum(variants) => variants.iter().flat_map(|variant| &variant.fields).collect(),
            Body::Union => Vec::new(),
        }
    }

    /// Whether this is an enum that lies in memory as an integer.
    pub(crate) fn is_integer(&self) -> bool {
        let Body::Enum(variants) = &self.body else { return false };
        // With one variant and no `repr`, it has no bytes.
        variants.iter().all(|variant| matches!(variant.syntax.fields, Fields::Unit))
            && (variants.len() > 1 || self.integer_repr().or(self.repr("C")).is_some())
    }
}

impl<'a> Field<'a> {
    fn parse_all(fields: &'a Fields, case: Option<Case>, mistakes: &mut Mistakes) -> Vec<Self> {
        Vec::from_iter((0..).zip(fields).map(|(index, field)| {
            let settings = Settings::parse(&field.attrs, &FIELD, mistakes);
            let (member, rust) = match &field.ident {
                Some(ident) => (Member::Named(ident.clone()), ident.unraw().to_string()),
                None => (Index { index, span: field.ty.span() }.into(), index.to_string()),
            };
            let usual = case.map_or_else(|| rust.clone(), |case| case.field(&rust));
            let names = Names::new(rust, LitStr::new(&usual, member.span()), &settings);
            Field { member, ty: &field.ty, names, settings, description: description(&field.attrs) }
        }))
    }

    /// Whether its own type says how it is stored.
    pub(crate) fn is_plain(&self) -> bool {
        !self.is_skipped() && self.settings.stored_as.is_none() && self.settings.with.is_none()
    }

    pub(crate) fn is_skipped(&self) -> bool {
        self.settings.skip.is_some()
    }
}

impl Names {
    fn new(rust: String, usual: LitStr, settings: &Settings) -> Self {
        let stored = settings.rename.as_ref().map_or(usual, |rename| rename.value.clone());
        let aliases = settings.aliases.iter().map(|alias| alias.value.clone()).collect();
        Self { rust, stored, aliases }
    }
}
