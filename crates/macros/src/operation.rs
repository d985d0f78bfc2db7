//! `impl Operation`, from the attribute's arguments.
//!
//! Each option becomes a call of the `Spec` method of its name, with the option's span. So the
//! compiler reports an unknown option or a malformed value in its place, and `Spec` has the only
//! list of options and the only rules for their values.

use proc_macro2::TokenStream;
use quote::{quote, quote_spanned};
use syn::parse::{Parse, ParseStream};
use syn::spanned::Spanned;
use syn::{Data, DeriveInput, Error, Fields, Ident, LitStr, Member, Result, Token, Type};

use crate::model;
use crate::syntax::{self, Setting, is_stream};

/// Of the options in one group, the last would silently win.
const EXCLUSIVE: [&[&str]; 3] = [
    &["get", "post", "put", "patch", "delete"],
    &["public", "own", "operator", "internal"],
    &["filtered", "or_owner"],
];

/// `"context/verb/noun" -> Reply, flag, name = value`
struct Arguments {
    address: LitStr,
    reply: Type,
    options: Vec<Setting>,
}

impl Parse for Arguments {
    fn parse(input: ParseStream<'_>) -> Result<Self> {
        let address: LitStr = input.parse().map_err(|error| {
            Error::new(error.span(), r#"start with the address, as in `"note/get/note" -> Note`"#)
        })?;
        if input.parse::<Option<Token![->]>>()?.is_none() {
            let advice = "the reply's type must follow the address: `-> Note`, or `-> ()` for none";
            return Err(Error::new(address.span(), advice));
        }
        let reply = input.parse()?;
        let options = syntax::options(input)?;
        for (place, (name, _)) in options.iter().enumerate() {
            options[..place].iter().try_for_each(|(earlier, _)| check_compatible(earlier, name))?;
        }
        Ok(Self { address, reply, options })
    }
}

fn check_compatible(earlier: &Ident, name: &Ident) -> Result<()> {
    let has = |group: &[&str], option: &Ident| group.iter().any(|member| option == member);
    if EXCLUSIVE.iter().any(|group| has(group, earlier) && has(group, name)) {
        Err(Error::new(name.span(), format!("`{name}` cannot be combined with `{earlier}`")))
    } else {
        Ok(())
    }
}

/// The type is kept whatever is wrong, so that its uses are not reported as well.
pub(crate) fn expand(arguments: TokenStream, item: DeriveInput) -> TokenStream {
    let implementation = implement(arguments, &item).unwrap_or_else(Error::into_compile_error);
    let model = model::expand(item);
    quote!(#model #implementation)
}

pub(crate) fn implement(arguments: TokenStream, item: &DeriveInput) -> Result<TokenStream> {
    let Arguments { address, reply, options } = syn::parse2(arguments)?;
    if !item.generics.params.is_empty() {
        let advice = "an address has one input type, so an operation cannot be generic";
        return Err(Error::new(item.generics.span(), advice));
    }
    let upload = options.iter().map(|(name, _)| name).find(|name| *name == "upload");
    let inflow = stream_field(item, upload)?.map(|field| {
        quote! {
            fn inflow(&mut self) -> ::core::option::Option<&mut dyn ebl_bus::Inflow> {
                ::core::option::Option::Some(&mut self.#field)
            }
        }
    });
    let mut spec = quote_spanned!(address.span()=> ebl_bus::Spec::new(#address));
    for (name, value) in &options {
        spec = quote_spanned!(name.span()=> ebl_bus::Spec::#name(#spec, #value));
    }
    let name = &item.ident;
    Ok(quote! {
        impl ebl_bus::Operation for #name {
            type Reply = #reply;
            const SPEC: ebl_bus::Spec = #spec;
            #inflow
        }
        // An associated constant is checked only where it is used.
        const _: ebl_bus::Spec = <#name as ebl_bus::Operation>::SPEC;
    })
}

/// The field that takes the upload. Either is of no use without the other.
fn stream_field(item: &DeriveInput, upload: Option<&Ident>) -> Result<Option<Member>> {
    let fields = if let Data::Struct(data) = &item.data { &data.fields } else { &Fields::Unit };
    let fields = fields.iter().zip(fields.members());
    let streams: Vec<_> = fields.filter(|(field, _)| is_stream(field)).collect();
    match (&streams[..], upload) {
        ([], None) => Ok(None),
        ([(_, member)], Some(_)) => Ok(Some(member.clone())),
        ([], Some(upload)) => {
            Err(Error::new(upload.span(), "an upload needs a `ByteStream` or `ItemStream` field"))
        }
        ([(field, _)], None) => {
            let advice = r#"a stream needs its media types, as in `upload = &["text/csv"]`"#;
            Err(Error::new_spanned(&field.ty, advice))
        }
        ([_, (second, _), ..], _) => {
            Err(Error::new_spanned(&second.ty, "an operation takes one stream at most"))
        }
    }
}
