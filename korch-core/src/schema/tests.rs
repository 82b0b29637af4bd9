use serde_json::{Value, json};

use super::document::Schema;

fn trip() -> Schema {
    let fields = json!({"city": {"type": "string"}, "days": {"type": "integer"},
            "note": {"type": ["string", "null"]}});
    json!({"type": "object", "properties": fields, "required": ["city"]}).into()
}

#[test]
fn null_is_absent_only_where_the_schema_allows_none() {
    let mut value = json!({"city": "Austin", "days": null, "note": null});
    assert_eq!(trip().check(&mut value), Ok(()));
    assert_eq!(value, json!({"city": "Austin", "note": null}));
    assert!(trip().check(&mut json!({"city": null})).unwrap_err().contains("city"));
}

#[test]
fn a_fault_names_its_field() {
    let why = trip().check(&mut json!({"city": "Austin", "days": "two"})).unwrap_err();
    assert_eq!(why, "`days` is not of type \"integer\"");
}

#[test]
fn a_broken_schema_is_reported_and_checks_nothing() {
    let schema = Schema::from(json!({"$ref": "https://example.com/elsewhere.json"}));
    assert!(schema.compile().is_err());
    assert_eq!(schema.check(&mut json!(7)), Ok(()));
}

fn checked(schema: &Value, mut value: Value) -> Result<Value, String> {
    let before = value.clone();
    let result = Schema::from(schema.clone()).check(&mut value);
    assert!(result.is_ok() || value == before);
    result.map(|()| value)
}

#[test]
fn quoted_values_are_read_at_any_depth() {
    let item = json!({"type": "object", "properties": {
        "n": {"allOf": [{"type": "integer"}, {"minimum": 1}]},
        "on": {"oneOf": [{"type": "boolean"}, {"type": "null"}]},
        "a/b": {"enum": [1, 2]},
        "code": {"type": "string"},
        "any": {"type": ["string", "integer"]},
        "more": {"anyOf": [{"type": "array", "items": {"$ref": "#/$defs/item"}}, {"type": "null"}]},
    }});
    let schema = json!({"$ref": "#/$defs/item", "$defs": {"item": item}});
    let inner = json!([{"n": "20.0", "on": "False", "more": "null", "code": null}]).to_string();
    let given = json!({"n": "7", "a/b": "2", "code": "007", "any": "5", "more": inner});
    let more = json!([{"n": 20, "on": false, "more": null}]);
    let read = json!({"n": 7, "a/b": 2, "code": "007", "any": "5", "more": more});
    assert!(Schema::from(schema.clone()).validate(&given).is_err());
    assert_eq!(checked(&schema, given), Ok(read));
    let many = json!({"more": vec![json!({"n": "1", "on": "true"}); 500]});
    assert_eq!(checked(&schema, many).unwrap()["more"][499], json!({"n": 1, "on": true}));
    assert!(checked(&schema, json!({"n": "0"})).unwrap_err().contains("minimum"));
}

#[test]
fn a_reading_that_loses_something_is_refused() {
    for text in ["007", "1.5", "25000000000000000001", "", "1,000", "true", "\"1\""] {
        assert!(checked(&json!({"type": "integer"}), json!(text)).is_err(), "{text}");
    }
    assert!(checked(&json!({"type": "number"}), json!("0.1234567890123456789")).is_err());
    assert!(checked(&json!({"type": "object"}), json!(r#"{"a": 1, "a": 2}"#)).is_err());
    assert!(checked(&json!({"type": "boolean"}), json!("1")).is_err());
    assert!(checked(&json!({"type": "string"}), json!(1)).is_err());
}

#[test]
fn branches_may_give_one_reading_but_not_two() {
    let branch = |a, b| json!({"properties": {"a": a, "b": b}});
    let (text, small) = (json!({"type": "string"}), json!({"type": "integer", "maximum": 5}));
    let schema = json!({"anyOf": [branch(&text, &small), branch(&small, &text)]});
    assert!(checked(&schema, json!({"a": "1", "b": "2"})).is_err());
    assert_eq!(checked(&schema, json!({"a": "9", "b": "2"})), Ok(json!({"a": "9", "b": 2})));
    assert_eq!(checked(&schema, json!({"a": "1", "b": "x"})), Ok(json!({"a": 1, "b": "x"})));
    let list = json!({"items": schema});
    assert!(checked(&list, json!(vec![json!({"a": "1", "b": "2"}); 200])).is_err());
}

#[test]
fn an_answer_is_found_wherever_it_stands() {
    for text in [
        r#"{"city": "A}"}"#,
        "\u{feff}```json\r\n{\"city\": \"A}\"}\r\n```\r\n",
        "I looked [1] at {it}, 5\" wide.\n\n{\"city\": \"A}\"}",
        "{\"city\": \"A}\"}\nI hope that helps :-[",
        "The tool gave {\"ok\": 1}, so:\n```\n{\"city\": \"A}\"}\n```\nThat is `{\"city\":\"A}\"}`.",
        r#""{\"city\": \"A}\"}""#,
    ] {
        assert_eq!(trip().read_answer(text), Ok(json!({"city": "A}"})), "{text}");
    }
    let numbers = Schema::of::<Vec<u32>>();
    assert_eq!(numbers.read_answer("As [1] says, it is [2, 3]."), Ok(json!([2, 3])));
    assert_eq!(numbers.read_answer("None found: []"), Ok(json!([])));
    assert!(numbers.read_answer("I cannot say [1].").is_err());
    assert_eq!(Schema::of::<u32>().read_answer("It is:\n```json\n42\n```"), Ok(json!(42)));
}

#[test]
fn an_answer_with_no_single_reading_says_why() {
    for (text, why) in [
        ("Austin", "not JSON"),
        (r#"Here: {"days": 2}"#, "city"),
        (r#"{"city": "A"} or {"city": "B"}"#, "more than one"),
        (r#"Like {"city": "A"}. Mine: {"city": 7}"#, "more than one"),
        (r#"Like {"city": "A"}. Mine: {"city": "B"#, "more than one"),
        (r#"So {"trips": [oops, {"city": "A"}]}"#, "not JSON"),
        (r#"So {"trips": [{"city": "A"}, {"ci"#, "not JSON"),
        (r#"So {"city": "A", "days": 25000000000000000001}"#, "exactly"),
        (r#"{"city": "A", "city": "B"}"#, "twice"),
        (&"[".repeat(100_000), "not JSON"),
    ] {
        let said = trip().read_answer(text).unwrap_err();
        assert!(said.contains(why), "{text}: {said}");
    }
}

#[test]
fn text_is_an_answer_only_where_a_string_is_asked_for() {
    let string = Schema::of::<String>();
    for text in ["Paris", "42", "1e-400", "Use {\"a\": 1}.", "Say:\n```\n\"hi\"\n```"] {
        assert_eq!(string.read_answer(text), Ok(json!(text)));
    }
    assert_eq!(string.read_answer(" \"Paris\"\n"), Ok(json!("Paris")));
    let choice =
        Schema::from(json!({"$ref": "#/$defs/a", "$defs": {"a": {"enum": ["yes", "no"]}}}));
    assert_eq!(choice.read_answer("```\nyes\n```"), Ok(json!("yes")));
    assert!(choice.read_answer("maybe").unwrap_err().contains("yes"));
    assert!(Schema::from(json!({"required": ["a"]})).read_answer("Sorry.").is_err());
}

fn deploy() -> Schema {
    let options = json!({"type": "object", "properties": {
        "force": {"type": "boolean", "default": false},
        "zone": {"type": "string"},
        "wait": {"default": 1},
    }});
    let schema = json!({
        "type": "object",
        "properties": {
            "target": {"$ref": "#/$defs/target", "default": "production"},
            "replicas": {"type": "integer", "minimum": 1},
            "options": {"anyOf": [{"$ref": "#/$defs/options"}, {"type": "null"}], "default": {"zone": "eu", "wait": 2}},
            "labels": {"type": "object", "additionalProperties": {"type": "string"}},
            "tags": {"type": "array", "items": {"type": "string"}},
            "free": {"type": "object"},
        },
        "allOf": [{"properties": {"dry": {"default": true}}}],
        "oneOf": [{"properties": {"mode": {"default": "a"}}}, {"properties": {"mode": {}}}],
        "$defs": {"target": {"enum": ["staging", "production"], "default": "staging"}, "options": options},
    });
    schema.into()
}

#[test]
fn a_default_is_given_where_it_is_certain() {
    let default = |path: &str| deploy().default_of(&path.split('.').collect::<Vec<_>>()).cloned();
    assert_eq!(default("target"), Some(json!("production")));
    assert_eq!(default("options.force"), Some(json!(false)));
    assert_eq!(default("options.zone"), Some(json!("eu")));
    assert_eq!(default("dry"), Some(json!(true)));
    assert_eq!(["replicas", "options.wait", "mode", "other"].map(default), [const { None }; 4]);
}

#[test]
fn a_value_that_can_never_be_there_is_refused() {
    let possible = json!({"target": "staging", "replicas": 2.0, "options": {"force": true}, "dry": 1,
        "labels": {"any": "x"}, "tags": ["x"], "free": {"a": {"b": 1}}, "mode": "b"});
    assert_eq!(deploy().can_hold(&[], &possible), Ok(()));
    assert_eq!(deploy().can_hold(&["options"], &Value::Null), Ok(()));
    for (when, why) in [
        (json!({"tagret": "staging"}), "did you mean `target`?"),
        (json!({"options": {"forse": true}}), "`options.forse`; did you mean `force`?"),
        (json!({"options": {"force": "yes"}}), "boolean"),
        (json!({"target": "prod"}), "production"),
        (json!({"replicas": "1"}), "`replicas` cannot be \"1\""),
        (json!({"replicas": 0}), "minimum"),
        (json!({"replicas": {"n": 1}}), "no object"),
        (json!({"labels": {"any": 1}}), "string"),
        (json!({"tags": [1]}), "string"),
    ] {
        let said = deploy().can_hold(&[], &when).unwrap_err();
        assert!(said.contains(why), "{when}: {said}");
    }
}

#[test]
fn references_in_a_circle_leave_a_question_open() {
    let schema = Schema::from(json!({"anyOf": [{"type": "null"}, {"$ref": "#"}, {"$ref": "#"}]}));
    assert_eq!((schema.default_of(&["a"]), schema.can_hold(&["a"], &json!(1))), (None, Ok(())));
}
