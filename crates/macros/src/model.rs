//! The derives and serde attributes that inputs, replies and records share.

use proc_macro2::TokenStream;
use quote::quote;
use syn::{Attribute, Data, DeriveInput, Field, Path, PathSegment, parse_quote};

use crate::constructor;
use crate::syntax::{is_of, is_stream, says};

pub(crate) fn expand(mut item: DeriveInput) -> TokenStream {
    let mut traits: Vec<Path> = vec![
        parse_quote!(::core::fmt::Debug),
        parse_quote!(serde::Serialize),
        parse_quote!(serde::Deserialize),
        parse_quote!(utoipa::ToSchema),
    ];
    add_serde(&mut item.attrs, "crate", quote!(crate = "serde"));
    if !matches!(&item.data, Data::Struct(data) if data.fields.iter().any(is_stream)) {
        traits.push(parse_quote!(::core::clone::Clone));
    }
    match &mut item.data {
        Data::Struct(data) => data.fields.iter_mut().for_each(annotate),
        Data::Enum(data) => {
            add_serde(&mut item.attrs, "rename_all", quote!(rename_all = "snake_case"));
            if data.variants.iter().all(|variant| variant.fields.is_empty()) {
                traits.push(parse_quote!(::core::marker::Copy));
                traits.push(parse_quote!(::core::cmp::PartialEq));
                traits.push(parse_quote!(::core::cmp::Eq));
            }
        }
        // The derives refuse it.
        Data::Union(_) => {}
    }
    let constructor = constructor::expand(&mut item).unwrap_or_else(|e| e.into_compile_error());
    let is_derived = |name: &PathSegment| says(&item.attrs, "derive", &name.ident.to_string());
    traits.retain(|path| !path.segments.last().is_some_and(is_derived));
    quote! {
        #[derive(#(#traits),*)]
        #item
        #constructor
    }
}

/// These types are of use in one way only.
fn annotate(field: &mut Field) {
    if is_stream(field) {
        add_serde(&mut field.attrs, "skip", quote!(skip));
    } else if is_of(field, &["Paging", "MergePatch"]) {
        add_serde(&mut field.attrs, "flatten", quote!(flatten));
    }
}

fn add_serde(attributes: &mut Vec<Attribute>, name: &str, option: TokenStream) {
    if !says(attributes, "serde", name) {
        attributes.push(parse_quote!(#[serde(#option)]));
    }
}
