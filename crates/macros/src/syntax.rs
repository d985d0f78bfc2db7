//! What the attributes share in reading their arguments and their items.

use proc_macro2::TokenTree;
use syn::parse::{Parse, ParseStream};
use syn::{Attribute, Error, Expr, Field, Ident, LitStr, Meta, Result, Token, Type};

/// `name` or `name = value`
pub(crate) type Setting = (Ident, Option<Expr>);

/// `"name", flag, option = value`
pub(crate) struct Named {
    pub(crate) name: LitStr,
    pub(crate) options: Vec<Setting>,
}

impl Parse for Named {
    fn parse(input: ParseStream<'_>) -> Result<Self> {
        let name =
            input.parse().map_err(|e| Error::new(e.span(), "start with its name, in quotes"))?;
        Ok(Self { name, options: options(input)? })
    }
}

/// The rest of the arguments, each after a comma.
pub(crate) fn options(input: ParseStream<'_>) -> Result<Vec<Setting>> {
    let mut options = Vec::<Setting>::new();
    while !input.is_empty() {
        input.parse::<Token![,]>()?;
        if input.is_empty() {
            break;
        }
        let name: Ident = input.parse()?;
        if options.iter().any(|(earlier, _)| *earlier == name) {
            return Err(Error::new(name.span(), format!("`{name}` is given twice")));
        }
        let value = input.parse::<Option<Token![=]>>()?.map(|_| input.parse()).transpose()?;
        options.push((name, value));
    }
    Ok(options)
}

/// Removes the option `name`, and gives its values: `name = a` has one, and `name = [a, b]` two.
pub(crate) fn take(options: &mut Vec<Setting>, name: &str) -> Result<Vec<Expr>> {
    match options.extract_if(.., |(option, _)| option == name).next() {
        None => Ok(Vec::new()),
        Some((_, Some(Expr::Array(list)))) => Ok(list.elems.into_iter().collect()),
        Some((_, Some(value))) => Ok(vec![value]),
        Some((name, None)) => Err(Error::new(name.span(), format!("write `{name} = …`"))),
    }
}

/// Whether the field's type has one of these names, whatever its module and its arguments.
pub(crate) fn is_of(field: &Field, names: &[&str]) -> bool {
    let mut ty = &field.ty;
    // A `macro_rules` wraps the types that it passes on.
    while let Type::Group(group) = ty {
        ty = &group.elem;
    }
    let Type::Path(ty) = ty else { return false };
    ty.path.segments.last().is_some_and(|last| names.iter().any(|name| last.ident == name))
}

pub(crate) fn is_stream(field: &Field) -> bool {
    is_of(field, &["ByteStream", "ItemStream"])
}

/// Whether one of the attributes is `#[name(…, word, …)]`.
pub(crate) fn says(attributes: &[Attribute], name: &str, word: &str) -> bool {
    let is_word = |token| matches!(token, TokenTree::Ident(ident) if ident == word);
    attributes.iter().any(|attribute| match &attribute.meta {
        Meta::List(list) => {
            list.path.is_ident(name) && list.tokens.clone().into_iter().any(is_word)
        }
        _ => false,
    })
}
