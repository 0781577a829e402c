"""The `api` backend's conversation: a pydantic-ai agent reads the snapshot through tools, and then reports."""

import asyncio
import threading
from typing import Any, cast

import pydantic_ai
from pydantic_ai import Agent, StructuredDict, Tool, ToolOutput, exceptions
from pydantic_ai.messages import BinaryContent, CachePoint, ModelResponse, UserContent, UserPromptPart
from pydantic_ai.models import Model
from pydantic_ai.settings import ModelSettings, ThinkingEffort

from demur.core.calls import Answer, Failure, FailureCode, Usage
from demur.core.policy import Reviewer
from demur.panel.backends import Call
from demur.panel.backends.agent import every_use_failed
from demur.panel.backends.failures import refusal, too_slow
from demur.panel.backends.models import NO_KEY, catalogue, is_openrouter, key_of, priced, vendor_of
from demur.panel.backends.pictures import Picture, pictures_of
from demur.panel.backends.schemas import portable
from demur.panel.backends.spending import is_at_cap, stopped_at_cap
from demur.panel.backends.tools import SnapshotTools

pydantic_ai.BANNER_ENABLED = False

_MOST_TURNS = 30
_REPORT = "report"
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
    with _importing:
        model = _model(call.reviewer)
    responses: list[ModelResponse] = []
    tools = SnapshotTools(call)
    try:
        text = asyncio.run(_run(call, model, tools, _prompt(call, pictures), responses))
    except TimeoutError:
        return too_slow(call.timeout, _usage(call, responses))
    except Exception as error:  # An answer that is not the protocol can raise anything inside an SDK.
        return _failure(call.reviewer, error, _usage(call, responses))
    if isinstance(text, Failure):
        return text
    return Answer(text, responses[-1].model_name, _usage(call, responses), every_use_failed(tools.successes))


def _prompt(call: Call, pictures: list[Picture]) -> str | list[UserContent]:
    """A vendor caches what the seats share only if told where it ends. Other servers may take nothing but a string."""
    prompt = call.full_prompt()
    shared, heading, own = prompt.partition(_OWN_PART)
    content: list[UserContent] = [shared, CachePoint(), heading + own] if own and vendor_of(call.reviewer) else [prompt]
    content += [BinaryContent(picture.content, media_type=picture.media_type) for picture in pictures]
    return content if len(content) > 1 else prompt


async def _run(
    call: Call, model: Model, tools: SnapshotTools, prompt: str | list[UserContent], responses: list[ModelResponse]
) -> str | Failure:
    """The answer's text. Fills `responses`, so that a failed call is charged too."""
    functions = [Tool(tool, sequential=True) for tool in tools.offered()]
    for each in call.functions:
        functions.append(
            Tool.from_schema(tools.adopted(each), each.name, each.description, each.schema, sequential=True)
        )
    settings, outputs = _settings(call.reviewer, model), list[Any]([str])
    if schema := call.request.schema:
        outputs.append(ToolOutput(StructuredDict(portable(schema)), name=_REPORT, description="Give your report."))
    agent = Agent(
        model,
        tools=functions,
        output_type=outputs,
        model_settings=lambda _: settings,
        retries={"tools": _MOST_TURNS, "output": 0},
    )
    async with asyncio.timeout(call.timeout), agent, agent.iter(prompt) as run:
        async for node in run:
            if Agent.is_model_request_node(node) and (len(responses) == _MOST_TURNS - 1 or tools.is_spent):
                node.request.parts = [*node.request.parts, UserPromptPart(_LAST_TURN)]
                settings["tool_choice"] = "none"
            elif Agent.is_call_tools_node(node):
                responses.append(node.model_response)
                uses = node.model_response.tool_calls
                # A report is taken as it was written, since demur validates and repairs it alike for every backend.
                if reports := [use for use in uses if use.tool_name == _REPORT]:
                    return reports[-1].args_as_json_str()
                spent = _usage(call, responses)
                if uses and "tool_choice" in settings:
                    cause = "the model kept reading and gave no report"
                    return Failure("budget", cause, "Use a stronger model, or split the change.", usage=spent)
                if uses and is_at_cap(call, spent, node.model_response.usage.input_tokens):
                    return stopped_at_cap(spent)
    return responses[-1].text or ""


def _settings(reviewer: Reviewer, model: Model) -> ModelSettings:
    settings = ModelSettings(max_retries=0, cache=True)
    if reviewer.effort and not model.profile.get("supports_thinking") and not vendor_of(reviewer):
        # `thinking` is dropped for any model that the library does not know to think.
        settings["extra_body"] = {"reasoning_effort": reviewer.effort}
    elif reviewer.effort:
        settings["thinking"] = cast(ThinkingEffort, reviewer.effort)
    return settings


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
    if is_openrouter(reviewer):  # some of its models need their `reasoning_details` sent back
        from pydantic_ai.models.openrouter import OpenRouterModel
        from pydantic_ai.providers.openrouter import OpenRouterProvider

        return OpenRouterModel(name, provider=OpenRouterProvider(base_url=reviewer.base_url, api_key=key))
    from pydantic_ai.models.openai import OpenAIChatModel, OpenAIResponsesModel
    from pydantic_ai.providers.openai import OpenAIProvider

    provider = OpenAIProvider(base_url=reviewer.base_url, api_key=key)
    chat = OpenAIChatModel(name, provider=provider)
    needs_responses = vendor or chat.profile.get("openai_chat_function_tools_require_reasoning_off")
    return OpenAIResponsesModel(name, provider=provider) if needs_responses else chat


def _usage(call: Call, responses: list[ModelResponse]) -> Usage:
    total = Usage()
    for response in responses:
        total += priced(
            [response.model_name, call.reviewer.model],
            inputs=response.usage.input_tokens,
            cached=response.usage.cache_read_tokens,
            written=response.usage.cache_write_tokens,
            outputs=response.usage.output_tokens,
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
