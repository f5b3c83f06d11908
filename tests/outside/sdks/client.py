"""Streams one reply with a provider's own SDK, and prints what the SDK made of it."""

import json
import sys
from typing import Any

import anthropic
import openai

Result = dict[str, Any]


def messages(url: str, prompt: str) -> Result:
    client = anthropic.Anthropic(base_url=url, api_key="dummy", max_retries=0)
    with client.messages.stream(
        model="m", max_tokens=1000, messages=[{"role": "user", "content": prompt}]
    ) as stream:
        message = stream.get_final_message()
    details = message.stop_details
    return {
        "calls": [block.input for block in message.content if block.type == "tool_use"],
        "stop": details.explanation if details else message.stop_reason,
        "tier": message.usage.inference_geo,
        "output": message.usage.output_tokens,
    }


def responses(url: str, prompt: str) -> Result:
    client = openai.OpenAI(base_url=f"{url}/v1", api_key="dummy", max_retries=0)
    with client.responses.stream(model="m", input=prompt) as stream:
        for event in stream:
            if event.type == "response.failed" and event.response.error:
                return {"error": event.response.error.message}
            if event.type == "response.incomplete" and event.response.incomplete_details:
                return {"stop": event.response.incomplete_details.reason}
        response = stream.get_final_response()
    calls = [item.arguments for item in response.output if item.type == "function_call"]
    return {
        "calls": [json.loads(arguments) for arguments in calls],
        "tier": response.service_tier,
        "output": response.usage.output_tokens if response.usage else None,
    }


def chat(url: str, prompt: str) -> Result:
    client = openai.OpenAI(base_url=f"{url}/v1", api_key="dummy", max_retries=0)
    with client.chat.completions.stream(
        model="m",
        messages=[{"role": "user", "content": prompt}],
        stream_options={"include_usage": True},
    ) as stream:
        completion = stream.until_done().current_completion_snapshot
    choice = completion.choices[0]
    return {
        "calls": [json.loads(call.function.arguments) for call in choice.message.tool_calls or []],
        "stop": choice.finish_reason,
        "tier": completion.service_tier,
        "output": completion.usage.completion_tokens if completion.usage else None,
    }


def main() -> None:
    url, *prompts = sys.argv[1:]
    results: dict[str, Result] = {}
    for wire in (messages, responses, chat):
        for prompt in prompts:
            try:
                result = wire(url, prompt)
            except (anthropic.APIError, openai.APIError) as error:
                result = {"error": error.message}
            results[f"{wire.__name__} {prompt}"] = result
    print(json.dumps(results))


if __name__ == "__main__":
    main()
