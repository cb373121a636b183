"""A model behind an OpenAI-style endpoint, which is asked and never trained."""

import asyncio
import os
from collections.abc import Sequence
from contextlib import suppress
from typing import Any
from urllib.parse import urlsplit

from agentrl_lab.errors import UserError
from agentrl_lab.messages import Message
from agentrl_lab.utils.log import log

OPENAI = "https://api.openai.com"
KEY, KEY_IS_FOR = "AGENTRL_LAB_API_KEY", "AGENTRL_LAB_API_URL"
LOOPBACK = ("localhost", "127.0.0.1", "::1")
THINKING_TOKENS = 8192
HEADERS = ("host", "authorization", "accept", "content-", "user-agent", "connection")


def key_variable(url: str) -> str | None:
    """The variable whose key this address may have. A config names the address, and may be someone
    else's, so only the user's own variables decide."""
    address, trusted = urlsplit(url), os.environ.get(KEY_IS_FOR)
    if address[:2] == urlsplit(OPENAI)[:2]:
        return "OPENAI_API_KEY"
    is_trusted = address[:2] == urlsplit(trusted)[:2] if trusted else address.hostname in LOOPBACK
    return KEY if is_trusted else None


async def _without_openai_headers(request: Any) -> None:
    """The client adds the user's organisation, project and own headers, which are OpenAI's."""
    for name in list(request.headers):
        if not name.lower().startswith(HEADERS):
            del request.headers[name]


class EndpointFailed(Exception):
    """This request got no usable reply. A later one may."""


class Endpoint:
    """The OpenAI client retries, and obeys a `Retry-After` header of up to two minutes."""

    def __init__(
        self,
        url: str,
        model: str,
        max_tokens: int,
        temperature: float | None,
        concurrency: int,
        timeout: float,
        retries: int,
    ) -> None:
        import openai  # slow to import, and few runs need it

        if not url.startswith(("http://", "https://")):
            raise UserError(
                f"'{url}' is not an endpoint's address, such as http://127.0.0.1:8000/v1."
            )
        try:
            variable = key_variable(url)
            key = os.environ.get(variable) if variable else None
            hooks = [] if variable == "OPENAI_API_KEY" else [_without_openai_headers]
            self._client = openai.AsyncOpenAI(
                base_url=url,
                api_key=key or "none",
                default_headers={"Authorization": f"Bearer {key or 'none'}"},
                http_client=openai.DefaultAsyncHttpxClient(event_hooks={"request": hooks}),
                timeout=timeout,
                max_retries=retries,
            )
        except Exception as error:  # its kind depends on the version of the client
            raise UserError(f"{url} is not a valid address: {error}") from error
        log.warning(f"conversations go to {url!a}{f' with your {variable}' if key else ''}.")
        self.url, self._slots = url, asyncio.Semaphore(concurrency)
        self._request: dict[str, Any] = {"model": model, "max_tokens": max_tokens}
        if temperature is not None:
            self._request["temperature"] = temperature

    async def reply(self, messages: Sequence[Message], *, whole: bool = False) -> str:
        """With `whole`, a reply that was cut short is a failure."""
        message, is_whole, _ = await self.complete(list(messages))
        if whole and not is_whole:
            raise EndpointFailed(f"{self.url} cut its reply short.")
        if not isinstance(text := message.get("content"), str):
            raise EndpointFailed(f"{self.url} answered with no chat completion.")
        # Half a character, which JSON can spell, would stop a tokenizer.
        return text.encode(errors="replace").decode()

    async def choose_model(self) -> str:
        """Where no name was given, take the only one that the endpoint lists."""
        import openai

        if not self._request["model"]:
            names = ["default"]
            with suppress(openai.OpenAIError, ValueError, TypeError, AttributeError):
                listed = await self._client.with_options(max_retries=0, timeout=30).models.list()
                names = [str(model.id) for model in listed.data] or names
            if len(names) > 1:
                raise UserError(f"Choose one of its models with model=NAME: {names!s:.400}")
            self._request["model"] = names[0]
        return str(self._request["model"])

    async def complete(self, messages: Any, **options: Any) -> tuple[dict[str, Any], bool, int]:
        """The reply in OpenAI's form, whether it is whole, and how many tokens it has."""
        import openai

        try:
            async with self._slots:
                answer = await self._ask(messages, options)
            choice, count = answer.choices[0], getattr(answer.usage, "completion_tokens", 0)
            is_whole = choice.finish_reason not in ("length", "content_filter")
            return choice.message.to_dict(warnings=False), is_whole, int(count or 0)
        except (
            openai.AuthenticationError,
            openai.PermissionDeniedError,
            openai.NotFoundError,
        ) as error:
            # Every later request would fail in the same way.
            raise UserError(
                f"{self.url} answered {error.status_code}: {error.message!r:.200} "
                f"Check the address, the model's name and the key. OPENAI_API_KEY goes only to "
                f"{OPENAI}. For another host, set {KEY}, and {KEY_IS_FOR} to its address."
            ) from error
        except openai.OpenAIError as error:
            raise EndpointFailed(f"{self.url} failed: {str(error)!r:.200}") from error
        except (ValueError, LookupError, TypeError, AttributeError) as error:
            raise EndpointFailed(f"{self.url} answered with no chat completion.") from error

    async def _ask(self, messages: Any, options: dict[str, Any]) -> Any:
        """OpenAI's reasoning models refuse `max_tokens` and `temperature`, and say which."""
        import openai

        while True:
            sent = self._request
            try:
                create = self._client.chat.completions.create
                return await create(messages=messages, **sent, **options)
            except openai.BadRequestError as error:
                is_unsupported = str(error.code).startswith("unsupported")
                refused = error.param if is_unsupported else None
                if refused not in sent.keys() & {"max_tokens", "temperature"}:
                    raise
                if refused == "max_tokens":  # the other limit also counts their hidden thinking
                    sent = sent | {"max_completion_tokens": sent[refused] + THINKING_TOKENS}
                self._request = {key: value for key, value in sent.items() if key != refused}
