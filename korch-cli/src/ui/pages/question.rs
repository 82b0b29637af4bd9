//! A question's form, made from its schema, and the answer that is read from it.

use korch::{Pause, PauseKind, Schema};
use maud::{Markup, html};
use serde_json::{Map, Value};

use super::Problem;
use super::parts::{plain, text};
use crate::ui::fields::Fields;

/// Goes before the names of a question's fields, to keep them apart from the form's own.
const PREFIX: &str = "field.";

struct Field<'a> {
    /// None if it is the whole answer.
    name: Option<&'a str>,
    /// As the form has it, and with its `$ref` followed.
    schemas: [&'a Value; 2],
    is_required: bool,
    input: Input,
}

enum Input {
    /// Each value with its label.
    OneOf(Vec<(Value, String)>),
    SomeOf(Vec<(Value, String)>),
    Number {
        step: &'static str,
    },
    Text,
    Json,
}

fn schema_of(pause: &Pause) -> Option<&Schema> {
    pause.schema.as_ref().filter(|_| pause.kind == PauseKind::Question)
}

fn fields(form: &Value) -> Vec<Field<'_>> {
    let Some(properties) = form["properties"].as_object() else {
        return vec![Field::new(form, None, form)];
    };
    properties.iter().map(|(name, schema)| Field::new(form, Some(name), schema)).collect()
}

fn resolved<'a>(form: &'a Value, schema: &'a Value) -> &'a Value {
    let target = schema["$ref"].as_str().and_then(|it| form.pointer(it.strip_prefix('#')?));
    target.unwrap_or(schema)
}

fn has_type(schema: &Value, name: &str) -> bool {
    let types = &schema["type"];
    types == name || types.as_array().is_some_and(|types| types.iter().any(|it| it == name))
}

fn options(schema: &Value) -> Option<Vec<(Value, String)>> {
    let labelled = |value: &Value, label: &Value| {
        (value.clone(), label.as_str().map_or_else(|| plain(value).into(), String::from))
    };
    if let Some(values) = schema["enum"].as_array() {
        let named = values.iter().enumerate();
        return Some(named.map(|(at, value)| labelled(value, &schema["enumNames"][at])).collect());
    }
    if has_type(schema, "boolean") {
        return Some(vec![(true.into(), "Yes".into()), (false.into(), "No".into())]);
    }
    let branches = schema["oneOf"].as_array().or(schema["anyOf"].as_array())?;
    branches.iter().map(|it| Some(labelled(it.get("const")?, &it["title"]))).collect()
}

impl<'a> Field<'a> {
    fn new(form: &'a Value, name: Option<&'a str>, own: &'a Value) -> Self {
        let schema = resolved(form, own);
        let input = match (options(schema), options(resolved(form, &schema["items"]))) {
            (Some(options), _) => Input::OneOf(options),
            (_, Some(options)) => Input::SomeOf(options),
            _ if has_type(schema, "string") => Input::Text,
            _ if has_type(schema, "number") => Input::Number { step: "any" },
            _ if has_type(schema, "integer") => Input::Number { step: "1" },
            _ => Input::Json,
        };
        let mut required = form["required"].as_array().into_iter().flatten();
        let is_required = name.is_none_or(|name| required.any(|it| it == name));
        Self { name, schemas: [own, schema], is_required, input }
    }

    fn keyword(&self, name: &str) -> Option<&'a Value> {
        self.schemas.iter().find_map(|schema| schema.get(name)).filter(|it| !it.is_null())
    }

    fn key(&self) -> String {
        self.name.map_or("text".into(), |name| format!("{PREFIX}{name}"))
    }

    fn title(&self) -> &str {
        self.keyword("title").and_then(Value::as_str).or(self.name).unwrap_or("Your answer")
    }

    fn render(&self) -> Markup {
        let (key, default, is_required) = (self.key(), self.keyword("default"), self.is_required);
        let filled = default.map(|it| text(&plain(it)).into_owned());
        let limit = |name| self.keyword(name).and_then(Value::as_number);
        let kind = match self.keyword("format").and_then(Value::as_str) {
            Some(kind @ ("email" | "date")) => kind,
            Some("uri") => "url",
            _ => "text",
        };
        let caption = html! {
            span { (text(self.title())) @if !is_required { " " small { "(optional)" } } }
            @if let Some(help) = self.keyword("description").and_then(Value::as_str) { small { (text(help)) } }
        };
        let control = html! {
            @match &self.input {
                Input::OneOf(options) => select name=(key) required[is_required] {
                    option value="" {}
                    @for (value, label) in options {
                        option value=(value) selected[Some(value) == default] { (text(label)) }
                    }
                },
                Input::SomeOf(options) => @for (value, label) in options {
                    @let is_default = default.and_then(Value::as_array).is_some_and(|it| it.contains(value));
                    label.box { input type="checkbox" name=(key) value=(value) checked[is_default]; (text(label)) }
                },
                Input::Number { step } => {
                    // A step counts from the minimum.
                    @let min = limit("minimum").filter(|it| *step == "any" || !it.is_f64());
                    input type="number" name=(key) step=(step) min=[min] max=[limit("maximum")] required[is_required] value=[&filled];
                },
                Input::Text if self.name.is_some() => {
                    input type=(kind) name=(key) required[is_required] value=[&filled] autocomplete="off";
                },
                Input::Text | Input::Json => {
                    @let hint = matches!(self.input, Input::Json).then_some("Text or JSON");
                    textarea name=(key) rows="2" placeholder=[hint] required[is_required] { (filled.unwrap_or_default()) }
                },
            }
        };
        html! {
            @if matches!(self.input, Input::SomeOf(_)) { fieldset { legend { (caption) } (control) } }
            @else { label { (caption) (control) } }
        }
    }

    /// None if it is left empty.
    fn read(&self, form: &Fields) -> Option<Value> {
        let key = self.key();
        let parse = |typed: &str| match self.input {
            Input::Text => typed.into(),
            _ => korch::parse_json(typed).unwrap_or_else(|_| typed.into()),
        };
        let mut values = form.all(&key).filter(|typed| !typed.is_empty()).map(parse).peekable();
        match self.input {
            Input::SomeOf(_) if self.is_required || values.peek().is_some() => {
                Some(values.collect())
            }
            _ => values.next(),
        }
    }
}

/// The fields of a question that has a schema.
pub fn form(pause: &Pause) -> Option<Markup> {
    let fields = fields(schema_of(pause)?.as_value());
    Some(html! { @for field in fields { (field.render()) } })
}

/// The answer in a form that was sent: JSON for a question that has a schema, and else its text.
pub fn answer_to(pause: &Pause, form: &Fields) -> Result<String, Problem> {
    let Some(schema) = schema_of(pause) else { return Ok(form.get("text").into()) };
    let mut answer = Value::Object(Map::new());
    for field in fields(schema.as_value()) {
        match (field.name, field.read(form)) {
            (Some(name), Some(value)) => answer[name] = value,
            (None, Some(value)) => answer = value,
            _ if field.is_required => {
                return Err(Problem::new(format_args!("“{}” is required.", field.title())));
            }
            _ => {}
        }
    }
    let refused = |why| Problem::new(format_args!("The answer does not fit: {why}"));
    schema.check(&mut answer).map_err(refused)?;
    Ok(answer.to_string())
}
