//! `impl Record`, from the attribute's arguments.

use proc_macro2::TokenStream;
use quote::{ToTokens, quote};
use syn::{DeriveInput, Error, Expr, Result};

use crate::model;
use crate::syntax::{Named, take};

/// The type is kept whatever is wrong, so that its uses are not reported as well.
pub(crate) fn expand(arguments: TokenStream, item: DeriveInput) -> TokenStream {
    let implementation = implement(arguments, &item).unwrap_or_else(Error::into_compile_error);
    let model = model::expand(item);
    quote!(#model #implementation)
}

pub(crate) fn implement(arguments: TokenStream, item: &DeriveInput) -> Result<TokenStream> {
    let Named { name: noun, mut options } = syn::parse2(arguments)?;
    let mut fields = |option| take(&mut options, option);
    let (owner, ends) = (fields("owner")?, fields("expires_at")?);
    let (mut plain, unique, words) = (fields("index")?, fields("unique")?, fields("words")?);
    let folder = fields("resource")?;
    if let Some((option, _)) = options.first() {
        let advice = "a record's options are `owner`, `expires_at`, `index`, `unique`, `words` and `resource`";
        return Err(Error::new(option.span(), advice));
    }

    let owned = (!owner.is_empty()).then(|| quote!(.owned()));
    plain.retain(|field| !owner.iter().any(|owner| name_of(owner) == name_of(field)));
    plain.extend(owner.iter().cloned());
    let mut names = Vec::from_iter(plain.iter().chain(&unique).map(name_of));
    names.extend((!words.is_empty()).then(|| "words".into()));
    let (plain_names, unique_names) = (plain.iter().map(name_of), unique.iter().map(name_of));
    let words = (!words.is_empty()).then(|| {
        quote! {
            let texts = [#(ebl_store::index_text(&self.#words)),*].into_iter().flatten();
            index.words("words", &::std::vec::Vec::from_iter(texts).join(" "));
        }
    });
    let name = &item.ident;
    Ok(quote! {
        impl ebl_store::Record for #name {
            const KIND: ebl_store::Kind = ebl_store::Kind::new(#noun) #owned;
            const INDEXES: ::core::option::Option<&[&str]> = ::core::option::Option::Some(&[#(#names),*]);

            fn id(&self) -> ::std::string::String {
                self.id.to_string()
            }

            fn index(&self, #[allow(unused)] index: &mut ebl_store::Index) {
                #(if let Some(text) = ebl_store::index_text(&self.#plain) {
                    index.add(#plain_names, [text]);
                })*
                #(if let Some(text) = ebl_store::index_text(&self.#unique) {
                    index.unique(#unique_names, [text]);
                })*
                #words
            }

            #(fn resource(&self) -> ebl_bus::Resource {
                ebl_bus::Resource::new([#folder, &*self.id.to_string()])
            })*

            #(fn person(&self) -> ::core::option::Option<::std::string::String> {
                self.#owner.clone().into()
            })*

            #(fn expires_at(&self) -> ::core::option::Option<ebl_store::__private::Timestamp> {
                self.#ends.into()
            })*
        }
    })
}

/// As it is written, such as `draft.title`.
fn name_of(field: &Expr) -> String {
    field.to_token_stream().to_string().replace(' ', "")
}
