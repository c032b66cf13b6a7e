//! Writes the layout constant, its assertions and the bridges.

use std::collections::HashSet;

use proc_macro2::{Span, TokenStream, TokenTree};
use quote::{ToTokens, format_ident, quote, quote_spanned};
use syn::ext::IdentExt;
use syn::spanned::Spanned;
use syn::{Error, Generics};

use crate::attributes::Setting;
use crate::model::{Body, Field, Item, Names, Variant};

pub(crate) fn item(item: &Item<'_>) -> TokenStream {
    let writer = Writer::new(item);
    let (runtime, ident) = (&writer.runtime, item.ident);
    let layout = writer.layout();
    let assertions = writer.assertions();
    let bounds = writer.bounds();

    let mut output;
    if item.generics.params.is_empty() {
        // Each in a constant of its own, so that all failures are reported, used type or not.
        output = writer.implementation(&bounds, &layout);
        for (span, assertion) in assertions {
            let layout = respan(quote!(<#ident as #runtime::H5MpiType>::LAYOUT), span);
            output.extend(quote!(#[allow(deprecated)]));
            output.extend(quote_spanned!(span=> const _: () = #layout.#assertion;));
        }
    } else {
        // The numbers exist only for an instance, so they are checked when its layout is used.
        let checks = assertions.into_iter().map(|(span, assertion)| {
            let layout = respan(quote!(__layout), span);
            quote_spanned!(span=> #layout.#assertion;)
        });
        let body = quote!({ let __layout = #layout; #(#checks)* __layout });
        output = writer.implementation(&bounds, &body);
    }
    output.extend(writer.marker(&bounds));
    output.extend(writer.bridges(&bounds));
    output
}

/// Reports the mistakes from inside an implementation, so that uses of the type add no errors.
pub(crate) fn fallback(item: &Item<'_>, error: &Error) -> TokenStream {
    let writer = Writer::new(item);
    let errors = error.clone().into_iter().map(Error::into_compile_error);
    let bounds = writer.own_bounds();
    let mut output = writer.implementation(&bounds, &quote!({ #(#errors)* }));
    output.extend(writer.unsafe_impl(Span::call_site(), &bounds));
    output.extend(writer.bridges(&bounds));
    output
}

struct Writer<'a> {
    item: &'a Item<'a>,
    /// The path to the `h5mpi` crate.
    runtime: TokenStream,
}

impl<'a> Writer<'a> {
    fn new(item: &'a Item<'a>) -> Self {
        let given = item.settings.runtime.as_ref();
        Self { item, runtime: given.map_or(quote!(::h5mpi), |path| path.value.to_token_stream()) }
    }

    fn implementation(&self, bounds: &TokenStream, layout: &TokenStream) -> TokenStream {
        let (runtime, ident) = (&self.runtime, self.item.ident);
        let (parameters, arguments, _) = self.item.generics.split_for_impl();
        quote! {
            #[automatically_derived]
            #[allow(deprecated)]
            unsafe impl #parameters #runtime::H5MpiType for #ident #arguments where #bounds {
                const LAYOUT: &'static #runtime::layout::Layout = #layout;
            }
        }
    }

    fn layout(&self) -> TokenStream {
        let runtime = &self.runtime;
        let name = self.item.ident.unraw().to_string();
        let fields = match &self.item.body {
            Body::Enum(variants) if self.item.is_integer() => return self.integer(&name, variants),
            Body::Enum(variants) => return self.union(&name, variants),
            _ => self.item.fields().into_iter().map(|field| {
                let member = &field.member;
                self.field(field, &quote!(#runtime::__private::offset_of!(Self, #member)))
            }),
        };
        let layout = if self.item.repr("transparent").is_some() {
            quote!(transparent::<Self>(#name, &[#(#fields),*]))
        } else {
            quote!(of::<Self>(#name, #runtime::layout::Kind::Struct(&[#(#fields),*])))
        };
        let constructor = self.constructor();
        quote!({ let _ = #constructor; &#runtime::layout::Layout::#layout })
    }

    /// A closure that compiles only if the struct has these fields, of these types, and no others.
    /// An attribute macro below the derive may rewrite the struct after the derive has read it.
    fn constructor(&self) -> TokenStream {
        let fields = self.item.fields();
        let values = Vec::from_iter((0..fields.len()).map(|index| format_ident!("__field{index}")));
        let types = fields.iter().map(|field| field.ty);
        let members = fields.iter().map(|field| &field.member);
        quote!(|#(#values: #types),*| Self { #(#members: #values),* })
    }

    /// A fieldless enum.
    fn integer(&self, name: &str, variants: &[Variant<'_>]) -> TokenStream {
        let runtime = &self.runtime;
        let idents = variants.iter().map(|variant| &variant.syntax.ident);
        let variants = variants.iter().map(|Variant { syntax, names, .. }| {
            let ident = &syntax.ident;
            self.variant(names, &quote!(Self::#ident as ::core::primitive::i128))
        });
        let layout = match self.item.integer_repr() {
            Some(repr) => {
                quote!(of_enum::<Self, ::core::primitive::#repr>(#name, &[#(#variants),*]))
            }
            None => quote!(of_plain_enum::<Self>(#name, &[#(#variants),*], &[#(Self::#idents),*])),
        };
        quote!(&#runtime::layout::Layout::#layout)
    }

    /// An enum with data. The compiler gives no offsets for it, so it is reached by matching.
    fn union(&self, name: &str, variants: &[Variant<'_>]) -> TokenStream {
        let runtime = &self.runtime;
        let (mut layouts, mut positions, mut addresses, mut values) =
            (vec![], vec![], vec![], vec![]);
        for (position, Variant { syntax, names, fields }) in variants.iter().enumerate() {
            let ident = &syntax.ident;
            let members = Vec::from_iter(fields.iter().map(|field| &field.member));
            let bound =
                Vec::from_iter((0..fields.len()).map(|index| format_ident!("__field{index}")));
            let types = fields.iter().map(|field| field.ty);
            let placeholders = fields.iter().map(|field| self.placeholder(field));
            let variant = self.variant(names, &quote!(#position as ::core::primitive::i128));
            let fields = fields.iter().map(|field| self.field(field, &quote!(0)));
            layouts.push(quote!(#variant.with_fields(&[#(#fields),*])));
            positions.push(quote!(Self::#ident { .. } => #position));
            addresses.push(quote! {
                Self::#ident { #(#members: #bound),* } =>
                    [#(#runtime::layout::address::<#types>(#bound),)* 0][__index]
            });
            values.push(quote!(Self::#ident { #(#members: #placeholders),* }));
        }
        let (first, later) = (&values[0], &values[1..]);
        let numbers = 1..values.len();
        quote! {
            &#runtime::layout::Layout::of::<Self>(#name, #runtime::layout::Kind::Variable(
                &#runtime::layout::Variable::union::<Self>(
                    || #first,
                    &[#(#layouts),*],
                    &#runtime::layout::Matches::<Self> {
                        variant: |__value| match __value { #(#positions),* },
                        field: |__value, __index| match __value { #(#addresses),* },
                        make: |__position| match __position { #(#numbers => #later,)* _ => #first },
                    },
                ),
            ))
        }
    }

    /// A function that gives the field's `default = expr`, or else the default of its type.
    fn default(Field { ty, settings, .. }: &Field<'_>) -> TokenStream {
        match &settings.default {
            Some(Setting { value: Some(value), .. }) => quote!(|| #value),
            _ => quote_spanned!(ty.span()=> <#ty as ::core::default::Default>::default),
        }
    }

    /// The value of a variant's field until it is read.
    fn placeholder(&self, field: &Field<'_>) -> TokenStream {
        let (runtime, ty) = (&self.runtime, field.ty);
        if field.is_plain() {
            quote!(#runtime::layout::placeholder::<#ty>())
        } else if field.settings.stored_as.is_some() {
            quote!(<#ty as #runtime::__private::Zeroable>::zeroed())
        } else {
            let default = Self::default(field);
            quote!(::core::convert::identity::<fn() -> #ty>(#default)())
        }
    }

    fn field(&self, field: &Field<'_>, offset: &TokenStream) -> TokenStream {
        let Field { ty, names, settings, description, .. } = field;
        let (runtime, name) = (&self.runtime, &names.rust);
        if field.is_skipped() {
            let default = Self::default(field);
            return quote!(#runtime::layout::Field::skipped::<#ty>(#name, #offset, #default));
        }
        let mut output = match (&settings.stored_as, &settings.with) {
            (None, None) => quote!(#runtime::layout::Field::new::<#ty>(#name, #offset)),
            (Some(Setting { key, value }), _) => {
                let unknown = quote!(#[allow(unused_imports)] use #runtime::layout::Unknown as _;);
                let runtime = respan(runtime.clone(), key.span());
                quote_spanned! {key.span()=>
                    #runtime::layout::Field::stored_as::<#ty, #value>(#name, #offset).keeping_meaning(
                        { #unknown #runtime::layout::Probe::<#ty>::OWN },
                        { #unknown #runtime::layout::Probe::<#ty>::ELEMENT },
                    )
                }
            }
            (_, Some(Setting { key, value })) => {
                let (runtime, default) =
                    (respan(runtime.clone(), key.span()), Self::default(field));
                // A closure lets the function take `&str` for a `String`, and the like.
                let to_stored = quote!(|__value| #value::to_stored(__value));
                let type_name = ty.to_token_stream().to_string().replace(' ', "");
                quote_spanned! {key.span()=>
                    #runtime::layout::Field::converted(#name, #offset, &#runtime::layout::Layout::of::<#ty>(
                        #type_name,
                        #runtime::layout::Kind::Variable(&#runtime::layout::Variable::with::<#ty, _, _>(
                            #default,
                            &#runtime::layout::With(#to_stored, #value::from_stored),
                        )),
                    ))
                }
            }
        };
        if names.stored.value() != *name {
            let stored = &names.stored;
            output.extend(quote!(.with_name(#stored)));
        }
        output.extend(with_aliases(names));
        if settings.default.is_some() {
            let default = Self::default(field);
            output.extend(quote!(.with_default::<#ty>(#default)));
        }
        output.extend(settings.lossy.as_ref().map(|_| quote!(.with_rounding())));
        output.extend(
            settings.units.as_ref().map(|Setting { value, .. }| quote!(.with_units(#value))),
        );
        output.extend(description.as_ref().map(|text| quote!(.with_description(#text))));
        output
    }

    fn variant(&self, names: &Names, value: &TokenStream) -> TokenStream {
        let (runtime, name, aliases) = (&self.runtime, &names.stored, with_aliases(names));
        quote!(#runtime::layout::Variant::new(#name, #value) #aliases)
    }

    /// Calls to methods of the layout, each with the place to blame if it fails.
    fn assertions(&self) -> Vec<(Span, TokenStream)> {
        let Item { ident, generics, settings, .. } = self.item;
        let mut all = Vec::new();
        let mut add = |span, call| all.push((span, call));
        // An instance of a generic type may well be empty, inside a record that is not.
        if generics.params.is_empty() {
            add(ident.span(), quote_spanned!(ident.span()=> assert_not_empty()));
        }
        if let Some(packed) = self.item.repr("packed") {
            let reason = "a `repr(packed)` struct does not align its fields";
            add(packed.span(), quote_spanned!(packed.span()=> assert_fixed_size(#reason)));
        }
        if let Some(Setting { key, .. }) = &settings.unsafe_bridges {
            let reason = "the `mpi` and `hdf5` crates move a record as its bytes";
            add(key.span(), quote_spanned!(key.span()=> assert_fixed_size(#reason)));
        }
        if let Some(Setting { key, value }) = &settings.size {
            add(key.span(), quote_spanned!(key.span()=> assert_size(#value)));
        }
        if let Some(Setting { key, value }) = &settings.align {
            add(key.span(), quote_spanned!(key.span()=> assert_align(#value)));
        }
        if let Some(Setting { key, .. }) = &settings.no_padding {
            add(key.span(), quote_spanned!(key.span()=> assert_no_padding()));
        }
        if let Some(Setting { key, value }) = &settings.schema {
            add(key.span(), quote_spanned!(key.span()=> assert_schema(#value)));
        }
        for (index, Field { settings, .. }) in self.item.fields().iter().enumerate() {
            if let Some(Setting { key, value }) = &settings.offset {
                add(key.span(), quote_spanned!(key.span()=> assert_offset_at(#index, #value)));
            }
        }
        all
    }

    /// The type's own `where` clause, and what the trait asks of every type.
    fn own_bounds(&self) -> TokenStream {
        let generics = self.item.generics;
        let given = generics.where_clause.iter().flat_map(|clause| &clause.predicates);
        let lives = (!generics.params.is_empty()).then(|| quote!(Self: 'static,));
        quote!(#(#given,)* #lives)
    }

    /// Bounds go on the types of fields, not on parameters, which may be mere markers.
    fn bounds(&self) -> TokenStream {
        let (runtime, generics) = (&self.runtime, self.item.generics);
        let is_generic = |ty: &syn::Type| mentions(ty.to_token_stream(), generics);
        let mut bounds = self.own_bounds();
        if generics.params.is_empty() {
            return bounds;
        }
        for field @ Field { ty, settings, .. } in self.item.fields() {
            let stored = settings.stored_as.as_ref().map_or(*ty, |stored_as| &stored_as.value);
            if !field.is_skipped() && settings.with.is_none() && is_generic(stored) {
                bounds.extend(quote!(#stored: #runtime::H5MpiType,));
            }
            if settings.stored_as.is_some() && is_generic(ty) {
                bounds.extend(quote!(#ty: #runtime::__private::Pod,));
            }
            let by_trait = match &settings.default {
                Some(default) => default.value.is_none(),
                None => field.is_skipped() || settings.with.is_some(),
            };
            if by_trait && is_generic(ty) {
                bounds.extend(quote!(#ty: ::core::default::Default,));
            }
        }
        bounds
    }

    /// Marks the type as bridged: on the user's word, or if all its fields are.
    fn marker(&self, bounds: &TokenStream) -> Option<TokenStream> {
        if let Some(opt_in) = &self.item.settings.unsafe_bridges {
            // With the user's own span, `forbid(unsafe_code)` sees it.
            return Some(self.unsafe_impl(opt_in.key.span(), bounds));
        }
        let fields = self.item.fields();
        let is_more_than_bytes =
            |field: &&Field<'_>| field.is_skipped() || field.settings.with.is_some();
        if !matches!(self.item.body, Body::Struct(_)) || fields.iter().any(is_more_than_bytes) {
            return None;
        }
        let runtime = &self.runtime;
        let mut seen = HashSet::new();
        let types = (fields.iter().filter(|field| field.settings.stored_as.is_none()))
            .map(|field| field.ty.to_token_stream())
            .filter(|ty| seen.insert(ty.to_string()));
        // Without a binder, a bound that names no parameter and is false would be an error.
        let bounds = quote!(#bounds #(for<'__any> #types: #runtime::layout::Bridged,)*);
        Some(self.unsafe_impl(Span::call_site(), &bounds))
    }

    fn unsafe_impl(&self, span: Span, bounds: &TokenStream) -> TokenStream {
        let (runtime, ident) = (&self.runtime, self.item.ident);
        let (parameters, arguments, _) = self.item.generics.split_for_impl();
        quote_spanned! {span=>
            #[automatically_derived]
            #[allow(deprecated)]
            unsafe impl #parameters #runtime::layout::Bridged for #ident #arguments where #bounds {}
        }
    }

    /// The runtime defines these macros as real or as empty, by its own features.
    fn bridges(&self, bounds: &TokenStream) -> Option<TokenStream> {
        let (runtime, ident) = (&self.runtime, self.item.ident);
        let (parameters, arguments, _) = self.item.generics.split_for_impl();
        let header = quote!([#parameters] [#ident #arguments] [#bounds]);
        self.item.settings.no_bridges.is_none().then(|| {
            quote! {
                #runtime::__mpi_bridge! { #header }
                #runtime::__hdf5_bridge! { #header }
            }
        })
    }
}

fn with_aliases(Names { aliases, .. }: &Names) -> Option<TokenStream> {
    (!aliases.is_empty()).then(|| quote!(.with_aliases(&[#(#aliases),*])))
}

/// Whether `tokens` name a type or const parameter.
fn mentions(tokens: TokenStream, generics: &Generics) -> bool {
    tokens.into_iter().any(|token| match token {
        TokenTree::Group(group) => mentions(group.stream(), generics),
        TokenTree::Ident(ident) => {
            generics.type_params().any(|parameter| parameter.ident == ident)
                || generics.const_params().any(|parameter| parameter.ident == ident)
        }
        TokenTree::Punct(_) | TokenTree::Literal(_) => false,
    })
}

/// Moves `tokens` to `place` in error messages, and leaves what their names mean.
fn respan(tokens: TokenStream, place: Span) -> TokenStream {
    let moved = |mut token: TokenTree| {
        token.set_span(token.span().located_at(place));
        token
    };
    tokens.into_iter().map(moved).collect()
}
