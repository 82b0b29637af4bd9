"""Judges requests by the types in a provider's official SDK.

Usage: judge.py PROVIDER. It reads a JSON list of requests, and prints for each why the SDK refuses it, or null.
"""

import json
import re
import sys
import warnings
from collections.abc import Callable
from typing import Any
from urllib.parse import unquote

import jsonschema
import pydantic

Request = dict[str, Any]
Judge = Callable[[Request], None]


def by_typed_dict(params: Any) -> Judge:
    """The SDKs of OpenAI and Anthropic describe a body as a TypedDict. A key that it lacks is refused."""
    schema = pydantic.TypeAdapter(params).json_schema()
    for definition in [schema, *schema["$defs"].values()]:
        if "properties" in definition:
            definition.setdefault("additionalProperties", False)
    validator = jsonschema.Draft202012Validator(schema)
    return lambda request: validator.validate(request["body"])


def openai_responses() -> Judge:
    from openai.types.responses.response_create_params import ResponseCreateParamsStreaming

    return by_typed_dict(ResponseCreateParamsStreaming)


def openai_chat() -> Judge:
    from openai.types.chat.completion_create_params import CompletionCreateParamsStreaming

    return by_typed_dict(CompletionCreateParamsStreaming)


def anthropic() -> Judge:
    from anthropic.types.message_create_params import MessageCreateParamsStreaming

    return by_typed_dict(MessageCreateParamsStreaming)


def gemini() -> Judge:
    from google.genai import types

    members: dict[str, Any] = {
        "contents": list[types.Content],
        "systemInstruction": types.Content,
        "tools": list[types.Tool],
        "toolConfig": types.ToolConfig,
        "generationConfig": types.GenerationConfig,
    }

    def judge(request: Request) -> None:
        with warnings.catch_warnings():
            # The SDK only warns of a value that is not in an enum.
            warnings.simplefilter("error", UserWarning)
            for name, value in request["body"].items():
                pydantic.TypeAdapter(members[name]).validate_python(value)

    return judge


def check_strings(value: Any, shape: Any) -> None:
    """botocore leaves a string's enum and pattern to the service."""
    if shape.type_name == "structure" and not shape.is_document_type:
        for name, member in value.items():
            check_strings(member, shape.members[name])
    elif shape.type_name == "list":
        for item in value:
            check_strings(item, shape.member)
    elif shape.type_name == "string":
        fits = re.fullmatch(shape.metadata.get("pattern", "(?s).*"), value) and value in (shape.enum or [value])
        if not fits:
            raise ValueError(f"{value!r} is no {shape.name}")


def check_signature(request: Request) -> None:
    from botocore.auth import SigV4Auth
    from botocore.awsrequest import AWSRequest
    from botocore.credentials import Credentials

    headers = request["headers"]
    names, given = re.findall(r"SignedHeaders=(\S+), Signature=(\w+)", headers["authorization"])[0]
    url = f"http://{headers['host']}{request['path']}"
    signed = AWSRequest("POST", url, {name: headers[name] for name in names.split(";")}, request["text"].encode())
    signed.context["timestamp"] = headers["x-amz-date"]
    signer = SigV4Auth(Credentials("AKIDEXAMPLE", "a-secret-key", "a-session-token"), "bedrock", "eu-west-1")
    if signer.signature(signer.string_to_sign(signed, signer.canonical_request(signed)), signed) != given:
        raise ValueError("the signature differs")


def bedrock() -> Judge:
    from botocore.loaders import Loader
    from botocore.model import ServiceModel
    from botocore.validate import validate_parameters

    service = ServiceModel(Loader().load_service_model("bedrock-runtime", "service-2"))
    operation = service.operation_model("ConverseStream")

    def judge(request: Request) -> None:
        (model,) = re.findall(operation.http["requestUri"].format(modelId="([^/]+)"), request["path"])
        parameters = {"modelId": unquote(model), **request["body"]}
        validate_parameters(parameters, operation.input_shape)
        check_strings(parameters, operation.input_shape)
        check_signature(request)

    return judge


JUDGES = {
    "openai-responses": openai_responses,
    "openai-chat": openai_chat,
    "anthropic": anthropic,
    "gemini": gemini,
    "bedrock": bedrock,
}


def verdict(judge: Judge, request: Request) -> str | None:
    try:
        judge(request)
    except Exception as error:  # noqa: BLE001 - each SDK refuses with errors of its own
        return f"{type(error).__name__}: {error}"[:1000]
    return None


if __name__ == "__main__":
    chosen = JUDGES[sys.argv[1]]()
    json.dump([verdict(chosen, request) for request in json.load(sys.stdin)], sys.stdout)
