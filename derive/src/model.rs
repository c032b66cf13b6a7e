//! The derive's input, with its attributes read and its stored names worked out.

use proc_macro2::Ident;
use syn::ext::IdentExt;
use syn::spanned::Spanned;
use syn::{Data, DeriveInput, Generics, Index, LitStr, Member, Type};

use crate::attributes::{Settings, repr_words};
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
}

pub(crate) struct Variant<'a> {
    pub syntax: &'a syn::Variant,
    pub names: Names,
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
        let settings = Settings::of_type(&input.attrs, mistakes);
        let case = settings.rename_all.as_ref().map(|setting| setting.value);
        let body = match &input.data {
            Data::Struct(data) => {
                Body::Struct(Vec::from_iter((0..).zip(&data.fields).map(|(index, field)| {
                    let settings = Settings::of_field(&field.attrs, mistakes);
                    let (member, rust) = match &field.ident {
                        Some(ident) => (Member::Named(ident.clone()), ident.unraw().to_string()),
                        None => (Index { index, span: field.ty.span() }.into(), index.to_string()),
                    };
                    let usual = case.map_or_else(|| rust.clone(), |case| case.field(&rust));
                    let names = Names::new(rust, LitStr::new(&usual, member.span()), &settings);
                    Field { member, ty: &field.ty, names, settings }
                })))
            }
            Data::Enum(data) => Body::Enum(Vec::from_iter(data.variants.iter().map(|syntax| {
                let settings = Settings::of_variant(&syntax.attrs, mistakes);
                let rust = syntax.ident.unraw().to_string();
                let usual = case.map_or_else(|| rust.clone(), |case| case.variant(&rust));
                let names = Names::new(rust, LitStr::new(&usual, syntax.ident.span()), &settings);
                Variant { syntax, names }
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

    /// Empty unless this is a struct.
    pub(crate) fn fields(&self) -> &[Field<'a>] {
        match &self.body {
            Body::Struct(fields) => fields,
            Body::Enum(_) | Body::Union => &[],
        }
    }
}

impl Field<'_> {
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
