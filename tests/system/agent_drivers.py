"""Points the real Codex, opencode and Gemini CLI at a scripted model that runs shell commands."""

from __future__ import annotations

from crush_driver import ScriptedModel
from harness import Box, need
from scripted_apis import GeminiHandler, ResponsesHandler
from scripted_model import Step


class Codex(ScriptedModel):
    key = "OPENAI_API_KEY"
    settings = ".codex/config.toml"

    def __init__(self, box: Box, commands: list[str]) -> None:
        self.command = [need("codex"), "exec", "-s", "danger-full-access", "Go."]
        steps = [Step("exec_command", {"cmd": command}) for command in commands]
        super().__init__(box, steps, ResponsesHandler)
        self.env = {self.key: "fake"}
        self.settings_file = box.write(
            box.home / self.settings,
            'model = "scripted"\nmodel_provider = "scripted"\n'
            '[model_providers.scripted]\nname = "Scripted"\nwire_api = "responses"\n'
            f'base_url = "{self.url}/v1"\nenv_key = "{self.key}"\n',
        )


class Opencode(ScriptedModel):
    key = "OPENROUTER_API_KEY"
    settings = ".config/opencode/opencode.json"

    def __init__(self, box: Box, commands: list[str]) -> None:
        self.command = [need("opencode"), "run", "Go."]
        steps = [Step("bash", {"command": command, "description": "step"}) for command in commands]
        super().__init__(box, steps)
        self.env = {self.key: "fake", "npm_config_fetch_retries": "0"}
        provider = {
            "npm": "@ai-sdk/openai-compatible",
            "options": {"baseURL": f"{self.url}/v1", "apiKey": f"{{env:{self.key}}}"},
            "models": {"scripted": {"name": "Scripted"}},
        }
        self.settings_file = box.write(
            box.home / self.settings,
            {
                "model": "scripted/scripted",
                "provider": {"scripted": provider},
                "permission": "allow",
            },
        )


class Gemini(ScriptedModel):
    key = "GEMINI_API_KEY"
    settings = ".gemini/settings.json"

    def __init__(self, box: Box, commands: list[str]) -> None:
        self.command = [need("gemini"), "--yolo", "--skip-trust", "-m", "scripted", "-p", "Go."]
        steps = [Step("run_shell_command", {"command": command}) for command in commands]
        super().__init__(box, steps, GeminiHandler)
        self.env = {self.key: "fake", "GOOGLE_GEMINI_BASE_URL": self.url}
        self.settings_file = box.write(
            box.home / self.settings,
            {
                "security": {"auth": {"selectedType": "gemini-api-key"}},
                "privacy": {"usageStatisticsEnabled": False},
            },
        )
