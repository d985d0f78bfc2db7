//! A JSON Schema on the first line, and a value on the rest. The fuzzer's limits on time and memory
//! show a cost that was not foreseen.
#![no_main]

use ebl_api::json_schema::{Budget, Schema};

libfuzzer_sys::fuzz_target!(|text: &str| {
    let (schema, value) = text.split_once('\n').unwrap_or((text, "null"));
    let [Ok(schema), Ok(value)] = [schema, value].map(serde_json::from_str) else { return };
    if let Ok(schema) = Schema::compile(&schema, &mut Budget::default()) {
        let outcome = schema.check(&value);
        assert!(outcome.is_ok() || !schema.is_quick(&value), "a quick check is refused");
    }
});
