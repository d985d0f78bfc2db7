//! What can be told of a type from how it is written.

use proc_macro2::TokenTree;
use syn::{Attribute, Field, Meta, Type};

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
