//! Counts the work that a schema's references multiply.
//!
//! To say what is wrong with a value, each branch is tried on it anew, so forty references that
//! each name the next one twice would make one check last for days.

use std::ptr;

use foldhash::HashMap;
use jsonschema::{Draft, ReferencingError, Registry};
use serde_json::{Map, Value};

pub(super) const MAX_BRANCHES: usize = 1_000_000;

/// Each kind of reference, and the anchor by which another part can stand in for its target.
const REFERENCES: [(&str, Option<&str>); 3] = [
    ("$ref", None),
    ("$dynamicRef", Some("$dynamicAnchor")),
    ("$recursiveRef", Some("$recursiveAnchor")),
];

/// The parts of a schema, with the root first.
pub(super) struct Branches(Vec<Part>);

/// The parts that are tried wherever this one is, by what they are tried on.
#[derive(Default)]
struct Part {
    same_value: Vec<usize>,
    named_fields: HashMap<String, usize>,
    other_fields: Vec<usize>,
    every_field: Vec<usize>,
    first_items: Vec<usize>,
    every_item: Vec<usize>,
}

impl Branches {
    /// `None` for a schema with no reference, whose work grows only with its size.
    pub(super) fn of(root: &Value) -> Result<Option<Self>, ReferencingError> {
        if !has_references(root) {
            return Ok(None);
        }
        // The validator's own resolver, set up as it does, so that both find the same targets.
        let draft = Draft::default().detect(root);
        let resource = draft.create_resource_ref(root);
        let base = resource.id().unwrap_or("json-schema:///");
        let registry = Registry::new().add(base, resource)?.draft(draft);
        let registry = registry.skip_ignored_conditionals().prepare()?;
        let resolver =
            registry.resolver(jsonschema::uri::from_str(base)?).in_subresource(resource)?;

        let mut numbers = HashMap::default();
        numbers.insert((ptr::from_ref(root), resolver.base_uri()), 0);
        let (mut found, mut parts) = (vec![(root, resolver, draft)], Vec::new());
        let (mut anchors, mut dynamic) = (HashMap::<_, Vec<_>>::default(), Vec::new());
        while let Some((schema, resolver, draft)) = found.get(parts.len()).cloned() {
            let mut number = |place| {
                found.push(place);
                let (schema, resolver, _) = &found[found.len() - 1];
                let key = (ptr::from_ref(*schema), resolver.base_uri());
                let number = *numbers.entry(key).or_insert(found.len() - 1);
                found.truncate(numbers.len());
                number
            };
            let mut part = Part::of(schema, |inner| {
                let draft = draft.detect(inner);
                let resolver = resolver.in_subresource(draft.create_resource_ref(inner)).ok()?;
                Some(number((inner, resolver, draft)))
            });
            for (keyword, anchor) in REFERENCES {
                let anchor_of = |schema: &Value| Some((anchor, schema.get(anchor?)?.to_string()));
                if let Some(anchor) = anchor_of(schema) {
                    anchors.entry(anchor).or_default().push(parts.len());
                }
                // One that dangles is the validator's to report, if it is in use.
                let target = schema[keyword].as_str().and_then(|to| resolver.lookup(to).ok());
                let Some(target) = target else { continue };
                let anchor = anchor_of(target.contents());
                let target = number(target.into_inner());
                match anchor {
                    Some(anchor) => dynamic.push((parts.len(), anchor)),
                    None => part.same_value.push(target),
                }
            }
            parts.push(part);
        }
        // Where a dynamic reference lands depends on the way to it, so every candidate counts.
        let mut candidates = HashMap::default();
        for (anchor, same_value) in anchors {
            candidates.insert(anchor, parts.len());
            parts.push(Part { same_value, ..Part::default() });
        }
        for (from, anchor) in dynamic {
            parts[from].same_value.extend(candidates.get(&anchor));
        }
        Ok(Some(Self(parts)))
    }

    /// Whether the branches of all parts, with references written out, are within the limit.
    pub(super) fn are_few(&self) -> bool {
        self.keep_to_limit((0..self.0.len()).map(|part| (part, &Value::Null)).collect())
    }

    /// Whether those that this value meets are. Recursion multiplies them at each of its levels.
    pub(super) fn are_few_for(&self, value: &Value) -> bool {
        self.keep_to_limit(vec![(0, value)])
    }

    fn keep_to_limit(&self, mut open: Vec<(usize, &Value)>) -> bool {
        let mut count = 0;
        while let Some((part, value)) = open.pop() {
            let (part, before) = (&self.0[part], open.len());
            // Looking at a field or an item is work too, even where nothing is tried on it.
            count += value.as_object().map_or(0, Map::len) + value.as_array().map_or(0, Vec::len);
            let mut try_on = |value, parts: &[usize]| {
                open.extend(parts.iter().map(|part| (*part, value)));
                count + open.len() - before <= MAX_BRANCHES
            };
            let mut items = value.as_array().into_iter().flatten().enumerate();
            let is_within = try_on(value, &part.same_value)
                && value.as_object().into_iter().flatten().all(|(name, field)| {
                    let named = part.named_fields.get(name).map(std::slice::from_ref);
                    try_on(field, named.unwrap_or(&part.other_fields))
                        && try_on(field, &part.every_field)
                })
                && items.all(|(at, item)| {
                    try_on(item, part.first_items.get(at..=at).unwrap_or_default())
                        && try_on(item, &part.every_item)
                });
            if !is_within {
                return false;
            }
            count += open.len() - before;
        }
        true
    }
}

impl Part {
    /// All but its references. `number` is shown each schema that stands inside this one.
    fn of<'a>(schema: &'a Value, mut number: impl FnMut(&'a Value) -> Option<usize>) -> Self {
        let mut part = Self::default();
        for (keyword, value) in schema.as_object().into_iter().flatten() {
            let listed = value.as_array().into_iter().flatten();
            let named = value.as_object().into_iter().flatten();
            match keyword.as_str() {
                "allOf" | "anyOf" | "oneOf" => {
                    part.same_value.extend(listed.filter_map(&mut number))
                }
                "not" | "if" | "then" | "else" => part.same_value.extend(number(value)),
                "dependentSchemas" | "dependencies" => {
                    part.same_value.extend(named.filter_map(|(_, inner)| number(inner)));
                }
                "properties" => part
                    .named_fields
                    .extend(named.filter_map(|(name, inner)| Some((name.clone(), number(inner)?)))),
                "additionalProperties" | "unevaluatedProperties" => {
                    part.other_fields.extend(number(value));
                }
                "patternProperties" => {
                    part.every_field.extend(named.filter_map(|(_, inner)| number(inner)));
                }
                "propertyNames" => part.every_field.extend(number(value)),
                "prefixItems" | "items" if value.is_array() => {
                    part.first_items = listed.filter_map(&mut number).collect();
                }
                "items" | "additionalItems" | "unevaluatedItems" | "contains" => {
                    part.every_item.extend(number(value));
                }
                "contentSchema" => _ = number(value),
                "$defs" | "definitions" => named.for_each(|(_, inner)| _ = number(inner)),
                _ => {}
            }
        }
        part
    }
}

fn has_references(root: &Value) -> bool {
    let mut open = vec![root];
    while let Some(value) = open.pop() {
        if REFERENCES.iter().any(|(keyword, _)| value[keyword].is_string()) {
            return true;
        }
        open.extend(value.as_array().into_iter().flatten());
        open.extend(value.as_object().into_iter().flat_map(|fields| fields.values()));
    }
    false
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};

    use crate::Schema;

    /// Each level names the next twice. `N` in `name` and `reference` stands for a level's number.
    fn doubling(levels: usize, root: &Value, name: &Value, reference: &Value) -> Schema {
        let at = |level: usize, text: &Value| -> Value {
            serde_json::from_str(&text.to_string().replace('N', &level.to_string())).unwrap()
        };
        let mut root = root.clone();
        root["properties"] = json!({"a": at(0, reference), "b": {"$ref": "#"}});
        for level in 0..=levels {
            let (mut part, next) = (at(level, name), at(level + 1, reference));
            part["anyOf"] = if level < levels { json!([next, next]) } else { json!([false]) };
            root["definitions"][format!("d{level}")] = part;
        }
        root.into()
    }

    #[test]
    fn references_that_multiply_meet_a_limit_however_they_are_written() {
        let draft = |name| json!({"$schema": format!("http://json-schema.org/{name}/schema#")});
        let (plain, to) = (json!({}), |target| json!({"$ref": target}));
        for (root, name, reference) in [
            (&plain, json!({}), to("#/definitions/dN")),
            (&plain, json!({}), to("#/definitions/%64N")),
            (&plain, json!({"$anchor": "aN"}), to("#aN")),
            (&plain, json!({"$id": "urn:part:N"}), to("urn:part:N")),
            (&plain, json!({"$dynamicAnchor": "aN"}), json!({"$dynamicRef": "#aN"})),
            (&plain, json!({}), json!({"dependentSchemas": {"a": to("#/definitions/dN")}})),
            (&json!({"$id": "in/root"}), json!({}), to("root#/definitions/dN")),
            (&json!({"$id": "in/root"}), json!({"$id": "pN"}), to("pN")),
            (&draft("draft-07"), json!({"$id": "#aN"}), to("#aN")),
            (&draft("draft-06"), json!({"$id": "pN"}), to("pN")),
        ] {
            let few = doubling(8, root, &name, &reference);
            let mut value = json!({"a": {}});
            (0..9).for_each(|_| value = json!({"a": value}));
            assert!(few.check(&mut value).unwrap_err().starts_with("`a"), "{reference}");
            let refusal = doubling(40, root, &name, &reference).compile().unwrap_err();
            assert!(refusal.to_string().contains("1000000 branches"), "{reference}: {refusal}");
        }
    }

    #[test]
    fn the_limit_counts_what_a_dynamic_reference_may_land_on() {
        let mut inner = json!({"$id": "urn:inner", "$dynamicRef": "#a0"});
        let mut outer = json!({"$id": "urn:outer", "$ref": "urn:inner"});
        for level in 0..=40 {
            let name = format!("a{level}");
            let next = json!({"$dynamicRef": format!("urn:inner#a{}", (level + 1).min(40))});
            let choices = if level < 40 { json!([next, next]) } else { json!([false]) };
            inner["$defs"][&name] = json!({"$dynamicAnchor": name});
            outer["$defs"][&name] = json!({"$dynamicAnchor": name, "anyOf": choices});
        }
        outer["$defs"]["inner"] = inner;
        assert!(Schema::from(outer).compile().unwrap_err().to_string().contains("branches"));
    }

    #[test]
    fn the_limit_is_a_million_branches() {
        let wide = |more: usize| {
            let references = vec![json!({"$ref": "#/$defs/wide"}); 499];
            // The root has 499 × 1,001 branches, each reference 1,000, and `wide` 999: 999,498.
            let defs =
                json!({"wide": {"allOf": vec![true; 999]}, "more": {"allOf": vec![true; more]}});
            Schema::from(json!({"allOf": references, "$defs": defs})).compile()
        };
        assert!(wide(502).is_ok() && wide(503).is_err());
    }

    #[test]
    fn a_fault_deep_in_a_recursive_value_meets_the_limit() {
        let sum = |name| json!({"type": "object", "properties": {"op": {"const": name}, "of": {"$ref": "#"}}});
        let schema = Schema::from(json!({"anyOf": [{"type": "integer"}, sum("+"), sum("-")]}));
        let nested = |depth, leaf| (0..depth).fold(leaf, |of, _| json!({"op": "+", "of": of}));
        assert_eq!(schema.check(&mut nested(60, json!(1))), Ok(()));
        assert_eq!(schema.check(&mut nested(5, Value::Null)), Ok(()));
        assert!(schema.check(&mut nested(60, json!("x"))).unwrap_err().contains("too many"));
    }

    #[test]
    fn a_schema_may_refer_to_the_schema_of_schemas() {
        for draft in ["draft/2020-12", "draft/2019-09"] {
            let meta = format!("https://json-schema.org/{draft}/schema");
            let schema =
                Schema::from(json!({"$schema": meta, "properties": {"a": {"$ref": meta}}}));
            let why = schema.check(&mut json!({"a": {"not": {"title": 1}}})).unwrap_err();
            assert!(why.starts_with("`a/not/title`"), "{why}");
        }
    }
}
