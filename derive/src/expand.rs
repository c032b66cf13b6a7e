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
        if let Body::Enum(variants) = &self.item.body {
            let repr = self.item.integer_repr();
            let variants = variants.iter().map(|variant| self.variant(variant));
            return quote! {
                &#runtime::layout::Layout::of_enum::<Self, ::core::primitive::#repr>(
                    #name, &[#(#variants),*]
                )
            };
        }
        let fields = self.item.fields().iter().map(|field| self.field(field));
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

    fn field(&self, field: &Field<'_>) -> TokenStream {
        let Field { member, ty, names, settings } = field;
        let (runtime, name) = (&self.runtime, &names.rust);
        let offset = quote!(#runtime::__private::offset_of!(Self, #member));
        let default = match &settings.default {
            Some(Setting { value: Some(value), .. }) => quote!(|| #value),
            _ if settings.default.is_some() || field.is_skipped() => {
                quote_spanned!(ty.span()=> <#ty as ::core::default::Default>::default)
            }
            _ => TokenStream::new(),
        };
        if field.is_skipped() {
            return quote!(#runtime::layout::Field::skipped::<#ty>(#name, #offset, #default));
        }
        let mut output = match &settings.stored_as {
            None => quote!(#runtime::layout::Field::new::<#ty>(#name, #offset)),
            Some(Setting { key, value }) => {
                let runtime = respan(runtime.clone(), key.span());
                quote_spanned! {key.span()=>
                    #runtime::layout::Field::stored_as::<#ty, #value>(#name, #offset)
                }
            }
        };
        if names.stored.value() != *name {
            let stored = &names.stored;
            output.extend(quote!(.with_name(#stored)));
        }
        output.extend(with_aliases(names));
        output.extend(settings.default.as_ref().map(|_| quote!(.with_default::<#ty>(#default))));
        output.extend(settings.lossy.as_ref().map(|_| quote!(.with_rounding())));
        output
    }

    fn variant(&self, Variant { syntax, names }: &Variant<'_>) -> TokenStream {
        let (runtime, ident, name) = (&self.runtime, &syntax.ident, &names.stored);
        let aliases = with_aliases(names);
        quote! {
            #runtime::layout::Variant::new(#name, Self::#ident as ::core::primitive::i128) #aliases
        }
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
            if !field.is_skipped() && is_generic(stored) {
                bounds.extend(quote!(#stored: #runtime::H5MpiType,));
            }
            if settings.stored_as.is_some() && is_generic(ty) {
                bounds.extend(quote!(#ty: #runtime::__private::Pod,));
            }
            let by_trait = match &settings.default {
                Some(default) => default.value.is_none(),
                None => field.is_skipped(),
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
        if fields.is_empty() || fields.iter().any(Field::is_skipped) {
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
