use serde_json::json;

use super::*;

fn compile(schema: &Value) -> Result<Schema> {
    Schema::compile(schema, &mut Budget::default())
}

#[track_caller]
fn assert_past<T>(outcome: Result<T>, limit: &str) {
    let error = outcome.err().expect("a refusal");
    assert!(error.code() == "schema_too_costly" && error.detail().contains(limit), "{error}");
}

/// Definitions that are each made by `link` from a reference to the next.
fn chain(length: usize, link: impl Fn(Value) -> Value) -> Value {
    let to = |n| json!({"$ref": format!("#/$defs/{n}")});
    let links = (0..length).map(|n| (n.to_string(), link(to(n + 1))));
    let last = (length.to_string(), json!({"type": "string"}));
    json!({"$ref": "#/$defs/0", "$defs": Value::from_iter(links.chain([last]))})
}

fn nested(depth: usize, leaf: Value) -> Value {
    (0..depth).fold(leaf, |inner, _| json!([inner]))
}

#[test]
fn ordinary_schemas_work_and_say_where_a_value_is_wrong() {
    let schema = compile(&json!({
        "$id": "https://example.com/person",
        "properties": {
            "name": {"pattern": r"^[\p{L} '-]{1,100}$"},
            "motto": {"pattern": r"^\p{L}+( \p{L}+)*$"},
            "home": {"$ref": "address"},
            "friends": {"items": {"$ref": "#"}, "uniqueItems": true},
        },
        "unevaluatedProperties": false,
        "$defs": {"a": {"$id": "address", "properties": {"zip": {"$ref": "#zip"}}, "$defs": {"z": {"$anchor": "zip", "pattern": r"^\d{5}$"}}}},
    }))
    .unwrap();
    let person =
        |zip| json!({"name": "Zoë", "motto": "nie müde", "friends": [{"home": {"zip": zip}}]});
    assert!(schema.check(&person("23552")).unwrap().is_none());
    assert_eq!(schema.check(&person("235")).unwrap().unwrap().path, ".friends.0.home.zip");
    let crowd =
        json!({"friends": Value::from_iter((0..2000).map(|n| person(&*format!("{n:05}").leak())))});
    assert!(schema.check(&crowd).unwrap().is_none());
    assert!(schema.is_quick(&person("23552")) && !schema.is_quick(&crowd));
}

#[test]
fn references_that_multiply_are_refused_through_any_keyword() {
    for link in [
        |next: Value| json!({"anyOf": [next, next]}),
        |next: Value| json!({"allOf": [next], "not": next}),
        |next: Value| json!({"if": next, "else": next}),
        |next: Value| json!({"dependentSchemas": {"a": next, "b": next}}),
        |next: Value| json!({"oneOf": [next], "unevaluatedProperties": false}),
    ] {
        assert!(compile(&chain(5, link)).is_ok());
        assert_past(compile(&chain(30, link)), "expanded size");
    }
    let mut hidden = chain(30, |next| json!({"anyOf": [next, next]}));
    hidden["$id"] = "inner".into();
    let schema = json!({"properties": {"a": {"$ref": "inner"}}, "$defs": {"x": hidden}});
    assert_past(compile(&schema), "expanded size");
}

#[test]
fn work_that_multiplies_with_the_depth_of_a_value_is_refused() {
    for schema in [
        json!({"type": "array", "anyOf": [{"items": {"$ref": "#"}}, {"contains": {"$ref": "#"}}]}),
        json!({"$dynamicAnchor": "a", "type": "array", "items": {"$dynamicRef": "#a"}, "contains": {"$dynamicRef": "#a"}}),
    ] {
        let schema = compile(&schema).unwrap();
        assert!(schema.check(&nested(5, 1.into())).unwrap().is_some());
        assert_past(schema.check(&nested(40, 1.into())), "expanded size");
    }
}

#[test]
fn circles_and_deep_nesting_are_refused_before_the_stack_overflows() {
    assert_past(compile(&json!({"items": {"not": {"$ref": "#/items"}}})), "nesting");
    assert_past(compile(&chain(1000, |next| next)), "nesting");
    let deepest = compile(&chain(126, |next| json!({"anyOf": [next]}))).unwrap();
    assert!(deepest.check(&1.into()).unwrap().is_some());
    let long = compile(&chain(1500, |next| json!({"items": next}))).unwrap();
    assert!(long.check(&nested(60, 1.into())).unwrap().is_none());
    let anchors =
        json!({"$dynamicAnchor": "a", "$defs": {"b": {"$id": "b", "$dynamicAnchor": "a"}}});
    assert_past(compile(&anchors), "$dynamicAnchor");
}

#[test]
fn patterns_and_locations_count_by_what_they_compile_to() {
    let patterns = |count, pattern: fn(usize) -> String| json!({"allOf": Value::from_iter((0..count).map(|n| json!({"pattern": pattern(n)})))});
    assert!(compile(&patterns(100, |n| format!("^[a-z]+-{n}$"))).is_ok());
    assert!(compile(&patterns(1000, |_| r"^\p{L}+$".into())).is_ok());
    assert_past(compile(&patterns(1500, |n| format!(r"\p{{L}}{{150}}{n}"))), "compiled size");
    assert_past(compile(&patterns(1, |_| r"(\p{L})".repeat(200))), "compiled size");
    assert!(compile(&patterns(1, |_| r"(?i)^\p{L}+$".into())).is_ok());
    assert_past(compile(&patterns(1, |_| r"(?i)\p{Any}".repeat(20))), "compiled size");
    assert_past(compile(&patterns(1, |_| "a".repeat(5000))), "4096 bytes");
    let below = json!({"anyOf": vec![json!({"type": "null"}); 1500]});
    assert_past(compile(&json!({"properties": {"n".repeat(30_000): below}})), "compiled size");

    let slow = compile(&patterns(1, |_| "^(?:a|b)*a[ab]{9000}c".into())).unwrap();
    assert!(slow.check(&"ab".into()).unwrap().is_some());
    assert_past(slow.check(&"ab".repeat(30_000).into()), "expanded size");
}

#[test]
fn a_value_with_too_many_errors_to_collect_still_gets_its_verdict() {
    let choices = Value::from_iter(0..2000);
    let schema = compile(&json!({"anyOf": [{"items": {"enum": choices}}]})).unwrap();
    assert!(schema.check(&vec![7; 5000].into()).unwrap().is_none());
    let violation = schema.check(&vec![-1; 5000].into()).unwrap().unwrap();
    assert!(violation.message.contains("too large"), "{violation:?}");
}
