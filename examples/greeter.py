"""A service on EBL's bus in Python, which greets its caller by name. docs/wire.md is its protocol.

It needs `pip install nats-py`, and these variables:

  NATS_URL    tls://greeter:PASSWORD@host:4222
  NATS_CA     the PEM file of NATS's certificate authority, unless the system knows it
  EBL_TOKEN   an API key of its own that allows user/get/user
"""

import asyncio
import json
import logging
import os
import ssl
from dataclasses import dataclass
from typing import Any

import nats
from nats.aio.client import Client
from nats.aio.msg import Msg

Json = dict[str, Any]

GREETINGS = {"en": "Hello", "de": "Hallo", "fr": "Bonjour"}

ANNOUNCEMENT: Json = {
    "about": "Greetings, from Python.",
    "operations": [
        {
            "address": "greeter/get/greeting",
            "summary": "Be greeted by name",
            "route": "GET ~/greeter/greetings/{language}",
            "input": {
                "type": "object",
                "properties": {"language": {"type": "string", "enum": list(GREETINGS)}},
                "required": ["language"],
                "additionalProperties": False,
            },
            "reply": {"type": "object", "properties": {"text": {"type": "string"}}, "required": ["text"]},
        }
    ],
}


@dataclass
class Greeter:
    connection: Client
    token: str

    async def ask(self, subject: str, question: Json, seconds: float) -> Json:
        """A node's answer, which has either `reply` or `error`."""
        try:
            answer = await self.connection.request(subject, json.dumps(question).encode(), seconds)
        except nats.errors.Error as error:
            return {"error": {"kind": "unavailable", "detail": f"no node answers: {error}"}}
        outcome: Json = json.loads(answer.data)
        return outcome

    async def greet(self, call: Json) -> Json:
        caller = call["caller"]
        if caller["kind"] != "user":
            return {"error": {"kind": "invalid", "code": "not_a_user", "detail": "only users have names"}}
        question = {
            "token": self.token,
            "client": caller["client"],
            "address": "user/get/user",
            "input": {"id": caller["id"]},
            "request_id": call["request_id"],
        }
        answer = await self.ask("ebl.from.greeter.call", question, call["timeout_ms"] / 1000)
        if "error" in answer:
            # Passed on, a refusal of this service's own key would read as one of the caller's.
            logging.getLogger("greeter").error("cannot get a user: %s", answer["error"]["detail"])
            return {"error": {"kind": "unavailable", "detail": "the greeter cannot look up your name"}}
        name = answer["reply"].get("display_name") or answer["reply"]["username"]
        return {"reply": {"text": f"{GREETINGS[call['input']['language']]}, {name}!"}}

    async def handle(self, message: Msg) -> None:
        await message.respond(json.dumps(await self.greet(json.loads(message.data))).encode())

    async def serve(self) -> None:
        await self.connection.subscribe("ebl.to.greeter.call.get.greeting", queue="greeter", cb=self.handle)
        while True:
            answer = await self.ask("ebl.from.greeter.announce", ANNOUNCEMENT, 2)
            if "error" in answer:
                logging.getLogger("greeter").warning("not announced: %s", answer["error"]["detail"])
            await asyncio.sleep(2)


async def main() -> None:
    connection = await nats.connect(
        os.environ["NATS_URL"],
        tls=ssl.create_default_context(cafile=os.environ.get("NATS_CA")),
        inbox_prefix="ebl.to.greeter.inbox",
        max_reconnect_attempts=-1,
    )
    await Greeter(connection, os.environ["EBL_TOKEN"]).serve()


if __name__ == "__main__":
    asyncio.run(main())
