//! Reads `#[h5mpi(...)]` and `#[repr(...)]`.

use proc_macro2::{Ident, TokenStream, TokenTree};
use syn::ext::IdentExt;
use syn::parse::{Parse, ParseStream};
use syn::{Attribute, Error, Expr, ExprLit, Lit, LitStr, Path, Result, Token, Type, parenthesized};

use crate::case::Case;
use crate::mistakes::Mistakes;

/// Where an attribute stands, and the keys that it takes there.
pub(crate) struct Place {
    name: &'static str,
    keys: &'static [&'static str],
}

pub(crate) const TYPE: Place = Place {
    name: "type",
    keys: &["size", "align", "no_padding", "schema", "rename_all", "crate", "no_bridges", "unsafe"],
};
pub(crate) const FIELD: Place = Place {
    name: "field",
    keys: &["offset", "rename", "alias", "default", "skip", "lossy", "as", "with", "units"],
};
pub(crate) const VARIANT: Place = Place { name: "variant", keys: &["rename", "alias"] };

/// One setting, with its key kept for the sake of its span.
pub(crate) struct Setting<T = ()> {
    pub key: Ident,
    pub value: T,
}

/// The settings of a type, a field or a variant. Those of another place stay empty.
#[derive(Default)]
pub(crate) struct Settings {
    pub size: Option<Setting<Expr>>,
    pub align: Option<Setting<Expr>>,
    pub no_padding: Option<Setting>,
    pub schema: Option<Setting<Expr>>,
    pub rename_all: Option<Setting<Case>>,
    pub runtime: Option<Setting<Path>>,
    pub no_bridges: Option<Setting>,
    pub unsafe_bridges: Option<Setting>,

    pub offset: Option<Setting<Expr>>,
    pub rename: Option<Setting<LitStr>>,
    pub aliases: Vec<Setting<LitStr>>,
    pub default: Option<Setting<Option<Expr>>>,
    pub skip: Option<Setting>,
    pub lossy: Option<Setting>,
    pub stored_as: Option<Setting<Type>>,
    pub with: Option<Setting<Path>>,
    pub units: Option<Setting<LitStr>>,
}

impl Settings {
    pub(crate) fn parse(attributes: &[Attribute], place: &Place, mistakes: &mut Mistakes) -> Self {
        let mut settings = Self::default();
        for attribute in attributes.iter().filter(|attribute| attribute.path().is_ident("h5mpi")) {
            let list = attribute.parse_args_with(|input: ParseStream<'_>| {
                while !input.is_empty() {
                    if let Err(error) = settings.parse_one(input, place) {
                        mistakes.push(error);
                        while !at_end_of_setting(input) {
                            input.parse::<TokenTree>()?;
                        }
                    }
                    input.parse::<Option<Token![,]>>()?;
                }
                Ok(())
            });
            list.unwrap_or_else(|error| mistakes.push(error));
        }
        settings
    }

    fn parse_one(&mut self, input: ParseStream<'_>, place: &Place) -> Result<()> {
        let key = &input.call(Ident::parse_any)?;
        let name = key.to_string();
        match place.keys.iter().copied().find(|known| *known == name).unwrap_or_default() {
            "size" => set(&mut self.size, key, value(input, key, "64")?),
            "align" => set(&mut self.align, key, value(input, key, "8")?),
            "no_padding" => set(&mut self.no_padding, key, flag(input, key)?),
            "schema" => set(&mut self.schema, key, value(input, key, "0")?),
            "rename_all" => set(&mut self.rename_all, key, value(input, key, "\"camelCase\"")?),
            "crate" => set(&mut self.runtime, key, value::<ModulePath>(input, key, "path")?.0),
            "no_bridges" => set(&mut self.no_bridges, key, flag(input, key)?),
            "unsafe" => set(&mut self.unsafe_bridges, key, bridges(input, key)?),
            "offset" => set(&mut self.offset, key, value(input, key, "8")?),
            "rename" => set(&mut self.rename, key, value(input, key, "\"name\"")?),
            "alias" => value(input, key, "\"name\"")
                .map(|value| self.aliases.push(Setting { key: key.clone(), value })),
            "default" if at_end_of_setting(input) => set(&mut self.default, key, None),
            "default" => set(&mut self.default, key, Some(value(input, key, "1.0")?)),
            "skip" => set(&mut self.skip, key, flag(input, key)?),
            "lossy" => set(&mut self.lossy, key, flag(input, key)?),
            "as" => set(&mut self.stored_as, key, value(input, key, "[f64; 3]")?),
            "with" => set(&mut self.with, key, value::<ModulePath>(input, key, "module")?.0),
            "units" => set(&mut self.units, key, value(input, key, "\"m/s\"")?),
            _ => Err(Error::new(key.span(), unknown(&name, place))),
        }?;
        if at_end_of_setting(input) { Ok(()) } else { Err(input.error("expected `,`")) }
    }
}

fn at_end_of_setting(input: ParseStream<'_>) -> bool {
    input.is_empty() || input.peek(Token![,])
}

fn set<T>(slot: &mut Option<Setting<T>>, key: &Ident, value: T) -> Result<()> {
    match slot.replace(Setting { key: key.clone(), value }) {
        None => Ok(()),
        Some(_) => Err(Error::new(key.span(), format!("`{key}` is given twice"))),
    }
}

fn value<T: Parse>(input: ParseStream<'_>, key: &Ident, example: &str) -> Result<T> {
    if input.parse::<Option<Token![=]>>()?.is_none() || at_end_of_setting(input) {
        let message = format!("`{key}` needs a value, as in `{key} = {example}`");
        return Err(Error::new(key.span(), message));
    }
    input.parse()
}

fn flag(input: ParseStream<'_>, key: &Ident) -> Result<()> {
    if at_end_of_setting(input) {
        return Ok(());
    }
    Err(Error::new(key.span(), format!("`{key}` takes no value")))
}

/// The rest of `unsafe(bridges)`.
fn bridges(input: ParseStream<'_>, key: &Ident) -> Result<()> {
    if input.peek(syn::token::Paren) {
        let inner;
        parenthesized!(inner in input);
        if inner.parse::<TokenStream>()?.to_string() == "bridges" {
            return Ok(());
        }
    }
    Err(Error::new(key.span(), "expected `unsafe(bridges)`"))
}

fn unknown(name: &str, place: &Place) -> String {
    let here = place.name;
    if let Some(home) = [TYPE, FIELD].iter().find(|other| other.keys.contains(&name)) {
        return format!("`{name}` belongs on a {}, not on a {here}", home.name);
    }
    let distance = |key: &str| strsim::damerau_levenshtein(name, key);
    let spelt = |key: &&'static str| if *key == "unsafe" { "unsafe(bridges)" } else { *key };
    let keys = place.keys.iter().map(spelt);
    match keys.clone().min_by_key(|key| distance(key)) {
        Some(key) if distance(key) <= key.len().div_ceil(3) => {
            format!("unknown attribute `{name}`: did you mean `{key}`?")
        }
        _ => {
            let keys = keys.collect::<Vec<_>>().join("`, `");
            format!("unknown attribute `{name}`: a {here} takes `{keys}`")
        }
    }
}

/// A path, bare or quoted as serde has it.
struct ModulePath(Path);

impl Parse for ModulePath {
    fn parse(input: ParseStream<'_>) -> Result<Self> {
        match input.parse::<Option<LitStr>>()? {
            Some(quoted) => quoted.parse_with(Path::parse_mod_style),
            None => input.call(Path::parse_mod_style),
        }
        .map(Self)
    }
}

/// The words in `#[repr(...)]`, without their arguments. The compiler reports malformed ones.
pub(crate) fn repr_words(attributes: &[Attribute]) -> Vec<Ident> {
    let mut words = Vec::new();
    for attribute in attributes.iter().filter(|attribute| attribute.path().is_ident("repr")) {
        let _ = attribute.parse_nested_meta(|meta| {
            words.extend(meta.path.get_ident().cloned());
            if meta.input.peek(syn::token::Paren) {
                meta.input.parse::<TokenTree>()?;
            }
            Ok(())
        });
    }
    words
}

/// The first paragraph of a doc comment, on one line.
pub(crate) fn description(attributes: &[Attribute]) -> Option<String> {
    let docs = attributes.iter().filter(|attribute| attribute.path().is_ident("doc"));
    let text =
        Vec::from_iter(docs.filter_map(|doc| match &doc.meta.require_name_value().ok()?.value {
            Expr::Lit(ExprLit { lit: Lit::Str(line), .. }) => Some(line.value().replace('\0', "")),
            _ => None,
        }))
        .join("\n");
    let paragraph = text.trim().lines().map(str::trim).take_while(|line| !line.is_empty());
    Some(Vec::from_iter(paragraph).join(" ")).filter(|text| !text.is_empty())
}
