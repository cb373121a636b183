"""A model behind an OpenAI-style endpoint, which is asked and never trained."""

import asyncio
import os
import sys
from collections.abc import Sequence
from typing import Any

from agentrl_lab.errors import UserError
from agentrl_lab.messages import Message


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
        import httpx2
        import openai  # slow to import, and few runs need it

        if not url.startswith(("http://", "https://")):
            raise UserError(
                f"'{url}' is not an endpoint's address, such as http://127.0.0.1:8000/v1."
            )
        key = os.environ.get("OPENAI_API_KEY")
        # A config may be someone else's, so the user must see where their key goes.
        print(f"Calling {url!a}{' with your OPENAI_API_KEY' if key else ''}.", file=sys.stderr)
        try:
            self._client = openai.AsyncOpenAI(
                base_url=url, api_key=key or "none", timeout=timeout, max_retries=retries
            )
        except httpx2.InvalidURL as error:
            raise UserError(f"{url} is not a valid address: {error}") from error
        self.url, self._slots = url, asyncio.Semaphore(concurrency)
        self._request: dict[str, Any] = {"model": model, "max_tokens": max_tokens}
        if temperature is not None:
            self._request["temperature"] = temperature

    async def reply(self, messages: Sequence[Message]) -> str:
        import openai

        chat: Any = list(messages)
        try:
            async with self._slots:
                response = await self._client.chat.completions.create(
                    messages=chat, **self._request
                )
            # Half a character, which JSON can spell, would stop a tokenizer.
            return str(response.choices[0].message.content.encode(errors="replace").decode())
        except (
            openai.AuthenticationError,
            openai.PermissionDeniedError,
            openai.NotFoundError,
        ) as error:
            # Every later request would fail in the same way.
            raise UserError(
                f"{self.url} answered {error.status_code}: {error.message!r:.200} "
                "Check the address, the model's name and OPENAI_API_KEY."
            ) from error
        except openai.OpenAIError as error:
            raise EndpointFailed(f"{self.url} failed: {str(error)!r:.200}") from error
        except (ValueError, LookupError, TypeError, AttributeError) as error:
            raise EndpointFailed(f"{self.url} answered with no chat completion.") from error
