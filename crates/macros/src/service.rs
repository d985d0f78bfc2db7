//! `impl Service`, from a block of functions.
//!
//! A function that is an operation or a job stays as it is written. Its parameters become the
//! fields of a type, which gets the trait that calls it.

use proc_macro2::TokenStream;
use quote::{format_ident, quote};
use syn::{
    Attribute, DeriveInput, Error, Expr, FnArg, GenericArgument, Ident, ImplItem, ImplItemFn,
    ItemImpl, LitStr, Pat, PathArguments, Result, ReturnType, Signature, Type, parse_quote,
};

use crate::syntax::{Named, Setting, take};
use crate::{model, operation};

/// Functions of these names belong to the trait.
const CALLBACKS: [&str; 3] = ["init", "is_finished", "terminate"];

pub(crate) fn expand(arguments: TokenStream, mut block: ItemImpl) -> Result<TokenStream> {
    let Named { name: context, options: mut shared } = syn::parse2(arguments)?;
    if block.trait_.is_some() || !block.generics.params.is_empty() {
        return Err(Error::new_spanned(&block.self_ty, "write it as in `impl Notes { … }`"));
    }
    let settings = take(&mut shared, "settings")?;
    let service = block.self_ty.clone();
    let is_callback = |item: &mut ImplItem| matches!(item, ImplItem::Fn(it) if CALLBACKS.iter().any(|name| it.sig.ident == name));
    let callbacks = Vec::from_iter(block.items.extract_if(.., is_callback));

    let (mut types, mut declarations) = (Vec::new(), Vec::new());
    for item in &mut block.items {
        let ImplItem::Fn(function) = item else { continue };
        if let Some(arguments) = take_attribute(function, "operation")? {
            let (input, expansion) = handler(arguments, &shared, function, &service)?;
            declarations.push(quote!(manifest.handle::<#input>();));
            types.push(expansion);
        } else if let Some(arguments) = take_attribute(function, "job")? {
            let (job, expansion) = job(arguments, function, &service)?;
            declarations.push(quote!(ebl_store::ManifestExt::job::<#job>(manifest);));
            types.push(expansion);
        } else if function.sig.ident == "declare" {
            declarations.push(quote!(<#service>::declare(manifest);));
        }
    }
    let about = docs(&block.attrs).filter_map(|it| it.meta.require_name_value().ok());
    let about = about.map(|line| &line.value);
    Ok(quote! {
        #block
        #(#types)*
        impl ebl_bus::Service for #service {
            const CONTEXT: &str = #context;
            const ABOUT: &str = ::core::concat!(#(#about),*).trim_ascii();

            fn declare(manifest: &mut ebl_bus::Manifest<Self>) {
                #(manifest.annex(#settings.declaration());)*
                #(#declarations)*
            }

            #(#callbacks)*
        }
    })
}

fn take_attribute(function: &mut ImplItemFn, name: &str) -> Result<Option<Named>> {
    let attribute = function.attrs.extract_if(.., |it| it.path().is_ident(name)).next();
    attribute.map(|it| it.parse_args()).transpose()
}

fn docs(attributes: &[Attribute]) -> impl Iterator<Item = &Attribute> {
    attributes.iter().filter(|attribute| attribute.path().is_ident("doc"))
}

fn handler(
    Named { name: address, mut options }: Named,
    shared: &[Setting],
    function: &mut ImplItemFn,
    service: &Type,
) -> Result<(Ident, TokenStream)> {
    let verb_and_noun = address.value().split_once('/').map(|(_, rest)| rest.to_owned());
    let name = type_name(&verb_and_noun.unwrap_or_default(), &address)?;
    let flattened = take(&mut options, "flatten")?;
    let (input, fields) = input_of(function, &name, &flattened, "cx: &Context")?;
    let (reply, called) = (reply_of(&function.sig)?, &function.sig.ident);
    let options = options.iter().chain(shared).map(|(name, value)| match value {
        Some(value) => quote!(#name = #value),
        None => quote!(#name),
    });
    let input = operation::expand(quote!(#address -> #reply #(, #options)*), input);
    let worker = function.sig.receiver().map(|_| quote!(self,));
    let handler = quote! {
        impl ebl_bus::Handle<#name> for #service {
            async fn handle(
                &mut self,
                #[allow(unused)] input: #name,
                cx: &ebl_bus::Context,
            ) -> ebl_bus::Result<#reply> {
                <#service>::#called(#worker #(input.#fields,)* cx).await
            }
        }
    };
    Ok((name, quote!(#input #handler)))
}

fn job(
    Named { name: stored_as, mut options }: Named,
    function: &mut ImplItemFn,
    service: &Type,
) -> Result<(Ident, TokenStream)> {
    let person = take(&mut options, "person")?;
    if let Some((option, _)) = options.first() {
        return Err(Error::new(
            option.span(),
            "a job has only the option `person`; implement `Job` for more",
        ));
    }
    if let Some(receiver) = function.sig.receiver() {
        return Err(Error::new_spanned(receiver, "a job runs apart from the workers: no `self`"));
    }
    let name = type_name(&stored_as.value(), &stored_as)?;
    let (input, fields) = input_of(function, &name, &[], "tx: &Tx")?;
    let (input, called) = (model::expand(input), &function.sig.ident);
    let job = quote! {
        impl ebl_store::Job for #name {
            const NAME: &str = #stored_as;

            async fn run(&self, tx: &ebl_store::Tx) -> ebl_bus::Result<()> {
                <#service>::#called(#(::core::clone::Clone::clone(&self.#fields),)* tx).await
            }

            #(fn person(&self) -> ::core::option::Option<::std::string::String> {
                self.#person.clone().into()
            })*
        }
    };
    Ok((name, quote!(#input #job)))
}

/// `create/order-line` gives `CreateOrderLine`.
fn type_name(words: &str, source: &LitStr) -> Result<Ident> {
    let words = words.split(|it: char| !it.is_ascii_alphanumeric()).filter(|it| !it.is_empty());
    let name = String::from_iter(words.map(|word| word[..1].to_uppercase() + &word[1..]));
    if !name.starts_with(char::is_alphabetic) {
        let advice =
            r#"no type can be named after this; write it as in "note/get/note" or "remind""#;
        return Err(Error::new(source.span(), advice));
    }
    Ok(format_ident!("{name}", span = source.span()))
}

/// The struct of all parameters but `self` and the `last`, and its fields. It takes their attributes.
fn input_of(
    function: &mut ImplItemFn,
    name: &Ident,
    flattened: &[Expr],
    last: &str,
) -> Result<(DeriveInput, Vec<Ident>)> {
    let ImplItemFn { attrs, vis, sig, .. } = function;
    let mut parameters = Vec::from_iter(sig.inputs.iter_mut().filter_map(|input| match input {
        FnArg::Typed(parameter) => Some(parameter),
        FnArg::Receiver(_) => None,
    }));
    let ends_well = parameters.pop().is_some_and(|it| matches!(*it.ty, Type::Reference(_)));
    if sig.asyncness.is_none() || !ends_well {
        let advice = format!("this must be an `async fn` whose last parameter is `{last}`");
        return Err(Error::new(sig.ident.span(), advice));
    }
    let (mut fields, mut names) = (Vec::new(), Vec::new());
    let is =
        |option: &Expr, name: &Ident| matches!(option, Expr::Path(it) if it.path.is_ident(name));
    for parameter in parameters {
        let Pat::Ident(pattern) = &*parameter.pat else {
            return Err(Error::new_spanned(
                &parameter.pat,
                "this becomes a field, so give it a name",
            ));
        };
        let (attributes, name, ty) = (parameter.attrs.drain(..), &pattern.ident, &parameter.ty);
        let flatten = flattened.iter().any(|it| is(it, name)).then(|| quote!(#[serde(flatten)]));
        fields.push(quote!(#(#attributes)* #flatten #vis #name: #ty));
        names.push(name.clone());
    }
    if let Some(unknown) = flattened.iter().find(|it| !names.iter().any(|name| is(it, name))) {
        return Err(Error::new_spanned(unknown, "there is no such parameter"));
    }
    let docs = docs(attrs);
    Ok((parse_quote!(#(#docs)* #vis struct #name { #(#fields),* }), names))
}

/// The `T` of `-> Result<T>`.
fn reply_of(signature: &Signature) -> Result<&Type> {
    if let ReturnType::Type(_, result) = &signature.output
        && let Type::Path(result) = &**result
        && let Some(last) = result.path.segments.last().filter(|last| last.ident == "Result")
        && let PathArguments::AngleBracketed(arguments) = &last.arguments
        && let Some(GenericArgument::Type(reply)) = arguments.args.first()
    {
        return Ok(reply);
    }
    Err(Error::new(signature.ident.span(), "an operation returns `Result<Reply>`, or `Result<()>`"))
}
