//! A [`Question`] as an elicitation, and the result as a [`Response`].

use korch_core::{Question, Response};
use rmcp::model::{
    ElicitRequest, ElicitRequestParams, ElicitResult, ElicitationAction, ElicitationSchema,
    InputRequest,
};
use serde::Deserialize;
use serde_json::{Value, json};

const ANSWER: &str = "answer";

pub(super) struct Form {
    question: Question,
    /// The question's own schema, if it is flat enough for MCP. Otherwise there is one text field.
    fields: Option<ElicitationSchema>,
}

impl Form {
    pub(super) fn new(question: Question) -> Self {
        let schema = question.schema.as_ref();
        let fields = schema.and_then(|own| ElicitationSchema::deserialize(own.as_value()).ok());
        Self { question, fields }
    }

    pub(super) fn params(&self) -> ElicitRequestParams {
        let requested_schema = self.fields.clone().unwrap_or_else(|| {
            let hint = match &self.question.schema {
                Some(schema) => format!("JSON that fits {}", schema.as_value()),
                None => "Your answer".to_owned(),
            };
            ElicitationSchema::builder()
                .required_string_property(ANSWER, |field| field.description(hint))
                .build_unchecked()
        });
        let message = self.question.text.clone();
        ElicitRequestParams::FormElicitationParams { meta: None, message, requested_schema }
    }

    pub(super) fn request(&self) -> InputRequest {
        InputRequest::Elicitation(ElicitRequest::new(self.params()))
    }

    pub(super) fn read_json(&self, result: Value) -> Response {
        match serde_json::from_value(result) {
            Ok(result) => self.read(result),
            Err(_) => Response::Unanswered("the client brought no answer".into()),
        }
    }

    pub(super) fn read(&self, result: ElicitResult) -> Response {
        match result.action {
            ElicitationAction::Accept => {}
            ElicitationAction::Decline => return Response::Declined("the person declined".into()),
            _ => return Response::Unanswered("the person closed the form".into()),
        }
        match self.answer(result.content.unwrap_or_else(|| json!({}))) {
            Ok(answer) => Response::Answered(answer),
            Err(why) => Response::Unanswered(format!("the answer does not fit the form: {why}")),
        }
    }

    fn answer(&self, mut content: Value) -> Result<String, String> {
        if self.fields.is_none() {
            let text = content.get(ANSWER).and_then(Value::as_str).ok_or("it has no text")?;
            if self.question.schema.is_none() {
                return Ok(text.to_owned());
            }
            content = serde_json::from_str(text).unwrap_or_else(|_| text.into());
        }
        self.question.schema.iter().try_for_each(|schema| schema.check(&mut content))?;
        Ok(content.to_string())
    }
}
