"""The tool loop of the `api` backend."""

import asyncio
import threading
import time
from typing import cast

import msgspec
from pydantic_ai import exceptions
from pydantic_ai.direct import model_request
from pydantic_ai.messages import (
    BinaryContent,
    CachePoint,
    ModelMessage,
    ModelRequest,
    ModelResponse,
    ToolReturnPart,
    UserContent,
    UserPromptPart,
)
from pydantic_ai.models import Model, ModelRequestParameters
from pydantic_ai.settings import ModelSettings, ThinkingEffort
from pydantic_ai.tools import ToolDefinition

from demur.core.calls import Answer, Failure, FailureCode, Usage
from demur.core.policy import Reviewer
from demur.panel.backends import Call
from demur.panel.backends.failures import refusal, too_slow
from demur.panel.backends.models import NO_KEY, catalogue, key_of, vendor_of
from demur.panel.backends.pictures import Picture, pictures_of
from demur.panel.backends.prices import priced
from demur.panel.backends.schemas import portable
from demur.panel.backends.tools import Tools, parameters_of

MAX_TURNS = 30
MAX_READ_CHARACTERS = 300_000
REPORT = "report"

_OWN_PART = "\n## Your seat\n"
_LAST_TURN = "You have no reading left. Give your report now, and list what you could not read as coverage gaps."
_CODES: dict[type[Exception], FailureCode] = {
    exceptions.ModelQuotaExceededError: "quota",
    exceptions.ModelAuthenticationError: "login",
    exceptions.ModelConnectionError: "outage",
}
# Seats start together, and the SDKs' circular imports can fail when two threads run them at once.
_importing = threading.Lock()


def converse(call: Call) -> Answer | Failure:
    if isinstance(pictures := pictures_of(call), Failure):
        return pictures
    messages: list[ModelMessage] = [ModelRequest([_question(call, pictures)])]
    with _importing:
        model = _model(call.reviewer)
    try:
        text = asyncio.run(_talk(call, model, messages))
    except TimeoutError:
        return too_slow(call.timeout, _usage(call, messages))
    except Exception as error:  # An answer that is not the protocol can raise anything inside an SDK.
        return _failure(call.reviewer, error, _usage(call, messages))
    if text is None:
        cause = "the model kept reading and gave no report"
        return Failure("budget", cause, "Use a stronger model, or split the change.", usage=_usage(call, messages))
    return Answer(text, cast(ModelResponse, messages[-1]).model_name, _usage(call, messages))


def _question(call: Call, pictures: list[Picture]) -> UserPromptPart:
    """A vendor caches what the seats share only if told where it ends. Other servers may take nothing but a string."""
    prompt = call.prompt
    shared, heading, own = prompt.partition(_OWN_PART)
    content: list[UserContent] = [shared, CachePoint(), heading + own] if own and vendor_of(call.reviewer) else [prompt]
    content += [BinaryContent(picture.content, media_type=picture.media_type) for picture in pictures]
    return UserPromptPart(content if len(content) > 1 else prompt)


async def _talk(call: Call, model: Model, messages: list[ModelMessage]) -> str | None:
    """Adds every turn to `messages`, so that a failed call can still be charged."""
    tools = Tools(call.snapshot.resolve(), time.monotonic() + call.timeout)
    parameters, settings = _parameters(call, tools), _settings(call.reviewer, model)
    read = 0
    async with asyncio.timeout(call.timeout), model:
        for turn in range(1, MAX_TURNS + 1):
            response = await model_request(
                model, messages, model_settings=settings, model_request_parameters=parameters
            )
            messages.append(response)
            if reports := [use for use in response.tool_calls if use.tool_name == REPORT]:
                return reports[-1].args_as_json_str()
            if not response.parts:
                raise exceptions.UnexpectedModelBehavior(f"an empty answer (finish reason: {response.finish_reason})")
            if not response.tool_calls:
                return response.text or ""
            if "tool_choice" in settings:  # it was told to stop reading
                break
            results: list[ToolReturnPart | UserPromptPart] = []
            for use in response.tool_calls:
                result = tools.use(use.tool_name, use.args_as_dict()) if read < MAX_READ_CHARACTERS else "Not run."
                read += len(result)
                results.append(ToolReturnPart(use.tool_name, result, use.tool_call_id))
            if turn == MAX_TURNS - 1 or read >= MAX_READ_CHARACTERS:
                results.append(UserPromptPart(_LAST_TURN))
                settings["tool_choice"] = "none"
            messages.append(ModelRequest(results))
    return None


def _settings(reviewer: Reviewer, model: Model) -> ModelSettings:
    settings = ModelSettings(max_retries=0, cache=True)
    if reviewer.effort and not model.profile.get("supports_thinking") and not vendor_of(reviewer):
        # `thinking` is dropped for any model that the library does not know to think.
        settings["extra_body"] = {"reasoning_effort": reviewer.effort}
    elif reviewer.effort:
        settings["thinking"] = cast(ThinkingEffort, reviewer.effort)
    return settings


def _parameters(call: Call, tools: Tools) -> ModelRequestParameters:
    reading = [
        ToolDefinition(
            name=name,
            description=tool.__doc__,
            parameters_json_schema=portable(msgspec.json.schema(parameters_of(tool))),
        )
        for name, tool in tools.offered().items()
    ]
    if not call.request.schema:
        return ModelRequestParameters(function_tools=reading)
    schema = portable(call.request.schema)
    report = ToolDefinition(name=REPORT, description="Give your report.", parameters_json_schema=schema, kind="output")
    return ModelRequestParameters(function_tools=reading, output_mode="tool", output_tools=[report])


def _model(reviewer: Reviewer) -> Model:
    # Never None: an SDK given no key takes its vendor's from the environment, whatever the server.
    name, key = reviewer.model or "", key_of(reviewer) or NO_KEY
    vendor, vendors = vendor_of(reviewer), catalogue().vendors
    if vendor == vendors["anthropic"]:
        from pydantic_ai.models.anthropic import AnthropicModel
        from pydantic_ai.providers.anthropic import AnthropicProvider

        return AnthropicModel(name, provider=AnthropicProvider(api_key=key))
    if vendor == vendors["google"]:
        from pydantic_ai.models.google import GoogleModel
        from pydantic_ai.providers.google import GoogleProvider

        return GoogleModel(name, provider=GoogleProvider(api_key=key))
    from pydantic_ai.models.openai import OpenAIChatModel, OpenAIResponsesModel
    from pydantic_ai.providers.openai import OpenAIProvider

    provider = OpenAIProvider(base_url=reviewer.base_url, api_key=key)
    chat = OpenAIChatModel(name, provider=provider)
    needs_responses = vendor or chat.profile.get("openai_chat_function_tools_require_reasoning_off")
    return OpenAIResponsesModel(name, provider=provider) if needs_responses else chat


def _usage(call: Call, messages: list[ModelMessage]) -> Usage:
    total = Usage()
    for response in messages:
        if isinstance(response, ModelResponse):
            used = response.usage
            total += priced(
                [response.model_name, call.reviewer.model],
                inputs=used.input_tokens,
                cached=used.cache_read_tokens,
                written=used.cache_write_tokens,
                outputs=used.output_tokens,
            )
    return total


def _failure(reviewer: Reviewer, error: Exception, usage: Usage) -> Failure:
    code = next((code for kind, code in _CODES.items() if isinstance(error, kind)), None)
    status, said = None, str(error) or type(error).__name__
    if isinstance(error, exceptions.ModelHTTPError):
        body = error.body.get("error", error.body) if isinstance(error.body, dict) else error.body
        status = error.status_code
        said = f"HTTP {status}: {body.get('message', body) if isinstance(body, dict) else body}"
    retry_after = error.retry_after if isinstance(error, exceptions.ModelAPIError) else None
    return refusal(reviewer, said, status=status, code=code, detail=str(error), retry_after=retry_after, usage=usage)
