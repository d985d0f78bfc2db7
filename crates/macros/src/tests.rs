use proc_macro2::TokenStream;
use quote::quote;
use syn::parse_quote;

use crate::{constructor, model, operation, record, service};

#[track_caller]
fn assert_has(expansion: &TokenStream, part: TokenStream) {
    let [expansion, part] = [expansion, &part].map(|tokens| tokens.to_string().replace(' ', ""));
    assert!(expansion.contains(&part), "{part} is not in {expansion}");
}

#[test]
fn a_mistake_in_an_operation_is_explained() {
    let plain = "struct A {}";
    for (arguments, item, advice) in [
        ("get = 1", plain, "start with the address"),
        (r#""a/b/c", own"#, plain, "the reply's type must follow"),
        (r#""a/b/c" -> () own"#, plain, "expected `,`"),
        (r#""a/b/c" -> (), own, own"#, plain, "`own` is given twice"),
        (r#""a/b/c" -> (), own, public"#, plain, "`public` cannot be combined with `own`"),
        (r#""a/b/c" -> (), get = "/a", put = "/a""#, plain, "`put` cannot be combined with `get`"),
        (r#""a/b/c" -> (), upload = &[]"#, plain, "an upload needs"),
        (r#""a/b/c" -> ()"#, "struct A { a: ByteStream }", "needs its media types"),
        (r#""a/b/c" -> ()"#, "struct A(ByteStream, ItemStream<u8>);", "one stream at most"),
        (r#""a/b/c" -> ()"#, "struct A<T>(T);", "cannot be generic"),
    ] {
        let item = syn::parse_str(item).unwrap();
        let error = operation::implement(arguments.parse().unwrap(), &item).unwrap_err();
        assert!(error.to_string().contains(advice), "{arguments}: {error}");
    }
}

#[test]
fn a_mistake_in_new_is_explained() {
    for (item, advice) in [
        ("struct A { #[new(default)] a: u8 }", "only a `#[non_exhaustive]` struct"),
        ("#[non_exhaustive] struct A { #[new(into)] a: u8 }", "expected `required`"),
        ("#[non_exhaustive] struct A { #[new(default)] #[new(required)] a: u8 }", "given twice"),
    ] {
        let error = constructor::expand(&mut syn::parse_str(item).unwrap()).unwrap_err();
        assert!(error.to_string().contains(advice), "{item}: {error}");
    }
}

#[test]
fn a_mistake_leaves_the_type_in_place() {
    let expansion = operation::expand(quote!(), parse_quote! { struct A {} });
    assert_has(&expansion, quote! { struct A {} });
    assert_has(&expansion, quote!(compile_error!));
}

#[test]
fn options_become_calls_in_their_order() {
    let arguments = quote!("a/b/c" -> Page<B>, own, upload = &["text/csv"],);
    let expansion = operation::expand(arguments, parse_quote! { struct A { file: ByteStream } });
    assert_has(
        &expansion,
        quote!(
            type Reply = Page<B>;
        ),
    );
    let own = quote!(ebl_bus::Spec::own(ebl_bus::Spec::new("a/b/c"),));
    assert_has(&expansion, quote!(ebl_bus::Spec::upload(#own, &["text/csv"])));
    assert_has(
        &expansion,
        quote!(
            #[serde(skip)]
            file
        ),
    );
    assert_has(&expansion, quote!(Some(&mut self.file)));
}

#[test]
fn new_takes_what_json_requires_unless_told_otherwise() {
    let expansion = model::expand(parse_quote! {
        #[non_exhaustive]
        pub struct A {
            name: String,
            count: u8,
            note: Option<String>,
            paging: Paging,
            #[serde(default)] flag: bool,
            #[new(required)] parent: Option<u8>,
            #[new(default = 7)] days: u8,
            #[serde(default = "ten")] size: u8,
        }
    });
    let name = quote!(name: impl ::core::convert::Into<String>);
    assert_has(&expansion, quote!(pub fn new(#name, count: u8, parent: Option<u8>)));
    assert_has(&expansion, quote!(parent, days: 7, size: ten()));
}

#[test]
fn what_is_written_by_hand_is_not_repeated() {
    let expansion = model::expand(parse_quote! {
        #[derive(Clone, std::fmt::Debug, Eq)]
        #[serde(rename_all = "UPPERCASE", crate = "serde")]
        enum A { B }
    });
    for word in ["Clone", "Debug", "Copy", " Eq", "rename_all", "crate"] {
        assert_eq!(expansion.to_string().matches(word).count(), 1, "{word} in {expansion}");
    }
}

#[test]
fn a_mistake_in_a_service_is_explained() {
    let (get, good) = (r#"#[operation("a/get/b")]"#, "async fn f(cx: &Context) -> Result<()> {}");
    for (attribute, function, advice) in [
        ("#[operation(own)]", good, "start with its name"),
        (r#"#[operation("a")]"#, good, "no type can be named after this"),
        (r#"#[operation("a/get/b", flatten = c)]"#, good, "there is no such parameter"),
        (get, "fn f(cx: &Context) -> Result<()> {}", "must be an `async fn`"),
        (get, "async fn f(id: String) -> Result<()> {}", "last parameter is `cx: &Context`"),
        (get, "async fn f(_: u8, cx: &Context) -> Result<()> {}", "give it a name"),
        (get, "async fn f(cx: &Context) -> Vec<u8> {}", "returns `Result<Reply>`"),
        (r#"#[job("a", own)]"#, good, "only the option `person`"),
        (r#"#[job("a")]"#, "async fn f(&self, tx: &Tx) {}", "no `self`"),
    ] {
        let block = syn::parse_str(&format!("impl A {{ {attribute} {function} }}")).unwrap();
        let error = service::expand(quote!("a"), block).unwrap_err();
        assert!(error.to_string().contains(advice), "{attribute} {function}: {error}");
    }
}

#[test]
fn a_mistake_in_a_record_is_explained() {
    for (arguments, advice) in [
        ("", "start with its name"),
        (r#""a", owner"#, "write `owner = …`"),
        (r#""a", indexes = [b]"#, "a record's options are"),
    ] {
        let error = record::implement(arguments.parse().unwrap(), &parse_quote! { struct A {} });
        assert!(error.unwrap_err().to_string().contains(advice), "{arguments}");
    }
}
