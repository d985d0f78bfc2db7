//! `new` for a `#[non_exhaustive]` struct, which other crates have no other way to build.

use std::mem;

use proc_macro2::TokenStream;
use quote::quote;
use syn::{Attribute, Data, DataStruct, DeriveInput, Error, Expr, Field, Fields, Result, Token};

use crate::syntax::{is_of, says};

/// Where `new` gets a field from.
enum Source {
    Parameter,
    IntoParameter,
    Default,
    Value(Box<Expr>),
}

/// Also takes the `#[new(…)]` attributes off the fields.
pub(crate) fn expand(item: &mut DeriveInput) -> Result<TokenStream> {
    let Data::Struct(DataStruct { fields: Fields::Named(fields), .. }) = &mut item.data else {
        return Ok(TokenStream::new());
    };
    let choices: Vec<_> = fields.named.iter_mut().map(take_choices).collect();
    if !item.attrs.iter().any(|attribute| attribute.path().is_ident("non_exhaustive")) {
        return match choices.iter().flatten().next() {
            Some(choice) => {
                Err(Error::new_spanned(choice, "only a `#[non_exhaustive]` struct gets `new`"))
            }
            None => Ok(TokenStream::new()),
        };
    }

    let (mut parameters, mut values) = (Vec::new(), Vec::new());
    for (field, choices) in fields.named.iter().zip(&choices) {
        let Field { ident: name, ty, .. } = field;
        let source = match &choices[..] {
            [] => usual_source(field, says(&item.attrs, "serde", "default")),
            [choice] => chosen_source(choice)?,
            [_, second, ..] => return Err(Error::new_spanned(second, "`new` is given twice")),
        };
        values.push(match source {
            Source::Parameter => {
                parameters.push(quote!(#name: #ty));
                quote!(#name)
            }
            Source::IntoParameter => {
                parameters.push(quote!(#name: impl ::core::convert::Into<#ty>));
                quote!(#name: #name.into())
            }
            Source::Default => quote!(#name: ::core::default::Default::default()),
            Source::Value(value) => quote!(#name: #value),
        });
    }

    let DeriveInput { vis, ident: name, generics, attrs, .. } = item;
    let (impl_generics, generics, where_clause) = generics.split_for_impl();
    let default = (parameters.is_empty() && !says(attrs, "derive", "Default")).then(|| {
        quote! {
            impl #impl_generics ::core::default::Default for #name #generics #where_clause {
                fn default() -> Self {
                    Self::new()
                }
            }
        }
    });
    Ok(quote! {
        impl #impl_generics #name #generics #where_clause {
            /// Takes the required fields. The rest can be set afterwards.
            #vis fn new(#(#parameters),*) -> Self {
                Self { #(#values),* }
            }
        }
        #default
    })
}

fn take_choices(field: &mut Field) -> Vec<Attribute> {
    let attributes = mem::take(&mut field.attrs).into_iter();
    let (choices, others) = attributes.partition(|attribute| attribute.path().is_ident("new"));
    field.attrs = others;
    choices
}

/// What JSON may leave out, `new` leaves out too.
fn usual_source(field: &Field, all_have_defaults: bool) -> Source {
    let has_default = all_have_defaults || says(&field.attrs, "serde", "default");
    if let Some(function) = field.attrs.iter().find_map(serde_default) {
        Source::Value(Box::new(syn::parse_quote!(#function())))
    } else if has_default || is_of(field, &["Option", "Paging"]) {
        Source::Default
    } else if is_of(field, &["String", "Secret", "ClientUid"]) {
        Source::IntoParameter
    } else {
        Source::Parameter
    }
}

/// The `function` of `#[serde(default = "function")]`.
fn serde_default(attribute: &Attribute) -> Option<syn::ExprPath> {
    let list = attribute.meta.require_list().ok().filter(|list| list.path.is_ident("serde"))?;
    let mut rest = list.tokens.clone().into_iter().skip_while(|it| it.to_string() != "default");
    let is_assigned = rest.nth(1)?.to_string() == "=";
    syn::parse2::<syn::LitStr>(rest.next().filter(|_| is_assigned)?.into()).ok()?.parse().ok()
}

fn chosen_source(choice: &Attribute) -> Result<Source> {
    const EXPECTED: &str = "expected `required`, `default` or `default = value`";
    choice.parse_args_with(|input: syn::parse::ParseStream<'_>| {
        let word: syn::Ident = input.parse().map_err(|error| Error::new(error.span(), EXPECTED))?;
        match word.to_string().as_str() {
            "required" => Ok(Source::Parameter),
            "default" if input.parse::<Option<Token![=]>>()?.is_some() => {
                input.parse().map(Source::Value)
            }
            "default" => Ok(Source::Default),
            _ => Err(Error::new(word.span(), EXPECTED)),
        }
    })
}
