//! The attributes `service`, `operation`, `model` and `record`. The bus and the store export and
//! document them.
//!
//! Utoipa's derive needs the name `utoipa` in scope, and cannot be told another path. So the
//! expansions find `ebl_bus`, `ebl_store` and `serde` in the same way: as dependencies, or from
//! `ebl::prelude`.

#![expect(
    missing_docs,
    reason = "`ebl-bus` and `ebl-store` have the docs, where their examples can be compiled"
)]

mod constructor;
mod model;
mod operation;
mod record;
mod service;
mod syntax;
#[cfg(test)]
mod tests;

use proc_macro::TokenStream;

#[proc_macro_attribute]
pub fn operation(arguments: TokenStream, item: TokenStream) -> TokenStream {
    operation::expand(arguments.into(), syn::parse_macro_input!(item)).into()
}

#[proc_macro_attribute]
pub fn model(arguments: TokenStream, item: TokenStream) -> TokenStream {
    syn::parse_macro_input!(arguments as syn::parse::Nothing);
    model::expand(syn::parse_macro_input!(item)).into()
}

#[proc_macro_attribute]
pub fn record(arguments: TokenStream, item: TokenStream) -> TokenStream {
    record::expand(arguments.into(), syn::parse_macro_input!(item)).into()
}

#[proc_macro_attribute]
pub fn service(arguments: TokenStream, item: TokenStream) -> TokenStream {
    let expansion = service::expand(arguments.into(), syn::parse_macro_input!(item));
    expansion.unwrap_or_else(syn::Error::into_compile_error).into()
}
