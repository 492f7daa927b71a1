"""The scripted model, spoken through the APIs that Codex and Gemini CLI use."""

from __future__ import annotations

import json

from scripted_model import Handler, Json


class TranslatingHandler(Handler):
    """Asks the player in chat-completions terms; subclasses translate both ways."""

    def read_request(self) -> Json:
        return json.loads(self.rfile.read(int(self.headers["Content-Length"])))

    def play(self, request: Json, outputs: list[str]) -> Json:
        messages = [{"role": "tool", "content": output} for output in outputs]
        return self.server.player.reply({"tools": request.get("tools"), "messages": messages})

    def send_events(self, events: list[Json]) -> None:
        self._send("text/event-stream", "".join(f"data: {json.dumps(e)}\n\n" for e in events))


class ResponsesHandler(TranslatingHandler):
    """OpenAI's Responses API, streamed."""

    def do_POST(self) -> None:
        request = self.read_request()
        outputs = [i["output"] for i in request["input"] if i.get("type") == "function_call_output"]
        message = self.play(request, outputs)
        if "tool_calls" in message:
            call = message["tool_calls"][0]
            item = {"type": "function_call", "call_id": call["id"], **call["function"]}
        else:
            content = [{"type": "output_text", "text": message["content"]}]
            item = {"type": "message", "role": "assistant", "content": content}
        response = {"id": f"response_{len(outputs)}"}
        self.send_events(
            [
                {"type": "response.created", "response": response},
                {"type": "response.output_item.done", "item": item},
                {"type": "response.completed", "response": response},
            ]
        )


class GeminiHandler(TranslatingHandler):
    """Google's generateContent API, streamed or not."""

    def do_POST(self) -> None:
        request = self.read_request()
        parts = [part for content in request["contents"] for part in content["parts"]]
        answers = [p["functionResponse"]["response"] for p in parts if "functionResponse" in p]
        message = self.play(request, [answer.get("output", str(answer)) for answer in answers])
        if "tool_calls" in message:
            function = message["tool_calls"][0]["function"]
            call = {"name": function["name"], "args": json.loads(function["arguments"])}
            part: Json = {"functionCall": call}
        else:
            part = {"text": message["content"]}
        candidate = {"content": {"role": "model", "parts": [part]}, "finishReason": "STOP"}
        if "streamGenerateContent" in self.path:
            self.send_events([{"candidates": [candidate]}])
        else:
            self._send("application/json", json.dumps({"candidates": [candidate]}))
