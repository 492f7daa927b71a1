"""`config import`: the imported policy gives the answers that the original gave."""

import json

import pytest
from harness import SECRET


def srt(network=None, filesystem=None, **more):
    return {
        "network": {"allowedDomains": [], "deniedDomains": [], **(network or {})},
        "filesystem": {"denyRead": [], "allowWrite": [], "denyWrite": [], **(filesystem or {})},
        **more,
    }


class Imported:
    def __init__(self, box, settings):
        self.box = box
        result = box.cli("config", "import", box.write("settings.json", settings), check=True)
        self.notes = result.stderr
        self.policy = box.write(box.root / "imported.json", result.stdout)

    def expect(self, op, allowed=(), denied=()):
        for status, targets in enumerate((allowed, denied)):
            for target in targets:
                target = target.replace("~/", f"{self.box.home}/")
                result = self.box.cli("why", "-p", self.policy, op, target)
                assert result.returncode == status, (result, self.policy.read_text())


@pytest.mark.parametrize("extra", [srt(), {"allowPty": True}], ids=["srt", "fence"])
def test_an_imported_policy_runs_commands(box, extra):
    files = {"denyRead": ["~/.ssh"], "allowWrite": ["."], "denyWrite": ["locked"]}
    imported = Imported(box, {**extra, "filesystem": files})
    script = (
        "echo a > a; git add a; git commit -qm a 2>/dev/null && echo committed; cat ~/homework;"
        "touch locked ~/new .git/hooks/pre-commit; cat ~/.ssh/id_ed25519"
    )
    result = box.guard_sh(script, options=["-p", imported.policy])
    assert result.stdout == "committed\nessay" and SECRET not in result.stdout, result
    for name in ("locked", box.home / "new", ".git/hooks/pre-commit"):
        assert not (box.project / name).exists()


def test_nothing_is_granted_that_the_original_did_not(box):
    imported = Imported(box, srt())
    imported.expect("read", allowed=["~/homework", "a"], denied=["/dev/pts/77"])
    imported.expect("write", allowed=["/dev/null"], denied=["a", "/tmp/a", "~/.cache/uv/a"])
    imported.expect("net", denied=["github.com", "pypi.org"])


def test_allow_read_reopens_in_srt_but_not_in_fence(box):
    files = {"denyRead": ["~/private", "~/one"], "allowRead": ["~/private/open", "~/one"]}
    imported = Imported(box, srt(filesystem=files))
    assert "as sandbox-runtime" in imported.notes
    imported.expect("read", allowed=["~/private/open/a", "~/one"], denied=["~/private/a"])

    imported = Imported(box, {"filesystem": files})
    assert "as Fence" in imported.notes and "reading ~/private/open: left out" in imported.notes
    imported.expect("read", denied=["~/private/open/a", "~/one", "~/private/a"])


def test_a_write_deny_wins_from_above(box):
    (box.home / "link").symlink_to(box.project / "vendor/linked")
    (box.project / "vendor/linked").mkdir(parents=True)
    allows = [".", "vendor/mine", "a/dist/keep", "~/link", "~/private/out"]
    files = {"allowWrite": allows, "denyWrite": ["vendor", "**/dist"], "denyRead": ["~/private"]}
    imported = Imported(box, srt(filesystem=files))
    denied = ["vendor/mine/a", "a/dist/keep/a", "vendor/linked/a", "~/private/out/a"]
    imported.expect("write", allowed=["a/b"], denied=denied)


def test_a_glob_does_not_reach_into_a_denied_tree(box):
    files = {"allowWrite": ["src/**/*.c", "keys/**"], "denyWrite": ["src/made", "**/*.{key,pem}"]}
    imported = Imported(box, {"filesystem": files})
    imported.expect("write", allowed=["src/a/b.c", "keys/a"], denied=["src/made/b.c", "keys/a.pem"])


def test_paths_stay_literal_where_they_were(box):
    literal = {"path": "we*rd", "literal": True}
    files = {"allowWrite": ["$HOME", literal, "*.log", "app"], "denyWrite": ["app/[id]"]}
    imported = Imported(box, srt(filesystem=files))
    imported.expect(
        "write",
        allowed=["$HOME/a", "we*rd", "app/a"],
        denied=["~/a", "weird", "a.log", "app/[id]/a"],
    )
    assert '"*.log": not carried over' in imported.notes


def test_a_denied_host_beats_a_nearer_allow(box):
    network = {
        "allowedDomains": ["api.ads.test", "git.example.test", "*.cdn.test:443", "mixed.test"],
        "deniedDomains": ["*.ads.test", "*:22", "bad.cdn.test"],
        "deniedResolvedAddresses": ["10.0.0.0/8", "fd00::/8"],
        "denyWrite": [{"path": ["mixed.test/upload/*"]}],
        "allowRead": ["readonly.test"],
        "allowLocalPorts": [5432],
    }
    Imported(box, srt(network)).expect(
        "net",
        allowed=["git.example.test:443", "a.cdn.test:443", "localhost:5432"],
        denied=["api.ads.test", "git.example.test:22", "bad.cdn.test:443", "a.cdn.test:80"]
        + ["mixed.test", "readonly.test", "localhost:5433"],
    )


def test_masked_credentials_are_denied(box):
    credentials = {
        "files": [{"path": "~/homework", "mode": "mask"}],
        "envVars": [{"name": "PLAIN_NAME", "mode": "mask"}],
    }
    imported = Imported(box, srt(filesystem={"allowRead": ["~/homework"]}, credentials=credentials))
    assert imported.notes.count("denied instead of masked") == 2
    script = 'echo "[$PLAIN_NAME][$OTHER]"; cat ~/homework'
    env = {"PLAIN_NAME": "a", "OTHER": "b"}
    assert box.guard_sh(script, options=["-p", imported.policy], env=env).stdout == "[][b]\n"


def test_fence_commands(box):
    command = {"deny": ["git push", "npm  publish", "gh pr merge"], "allow": ["gh pr"]}
    Imported(box, {"command": command}).expect(
        "run",
        allowed=["gh pr merge 1", "git status", "dd of=a"],
        denied=["git -C x push", "npm publish", "reboot", "dd if=/dev/zero"],
    )
    Imported(box, {"command": {"useDefaults": False}}).expect("run", allowed=["reboot"])


def test_fence_extends_files_templates_and_the_users_base(box):
    box.write(box.home / ".config/fence/fence.jsonc", '{"extends": "code-strict", /* mine */}')
    box.write("team/base.json", {"extends": "@base", "Network": {"DeniedDomains": ["pypi.org"]}})
    files = {"defaultDenyRead": False, "denyRead": None}
    imported = Imported(box, {"extends": "./team/base.json", "filesystem": files})
    imported.expect("net", allowed=["github.com"], denied=["pypi.org", "statsig.anthropic.com"])
    imported.expect("read", allowed=["a", "/usr/bin/env"], denied=["~/homework"])
    imported.expect("write", allowed=["a"], denied=["a/.env"])


def test_every_lost_key_is_listed_and_stays_a_comment(box):
    settings = srt({"tlsTerminate": {}, "allowAllUnixSockets": True}, ripgrep={"command": "rg"})
    settings['odd\n"write": {"allow": ["/"]},'] = 1
    imported = Imported(box, settings)
    for key in ("network.tlsTerminate", "network.allowAllUnixSockets", "ripgrep", "odd"):
        assert f"agentguard: {key}" in imported.notes
        assert f"// - {key}" in imported.policy.read_text()
    imported.expect("write", denied=["a"])


def test_settings_saved_on_windows(box):
    text = json.dumps(srt({"allowedDomains": ["a.test"]}), indent=2)
    plain = box.cli("config", "import", box.write("plain.json", text), check=True)
    (box.project / "saved.json").write_bytes(text.replace("\n", "\r\n").encode("utf-16"))
    assert box.cli("config", "import", "saved.json").stdout == plain.stdout


@pytest.mark.parametrize(
    ("settings", "cause"),
    [
        ('{\n"network": [', "settings.json:2"),
        ([], "object"),
        ({"name": "a-package"}, "neither Fence nor sandbox-runtime"),
        ({"filesystem": {"denyRead": "~/.ssh"}}, "filesystem.denyRead: expected a list"),
        ({"network": {"deniedDomains": ["http://a.test/"]}}, "network.deniedDomains"),
        ({"command": {"deny": ["git\u00a0push"]}}, "no-break"),
        ({"extends": "./settings.json"}, "extend each other"),
        ({"extends": "./missing.json"}, "missing.json"),
        ({"extends": "hermes"}, "fence config show"),
        ({"credentials": {"files": []}, "command": {"deny": []}}, "both"),
    ],
)
def test_bad_settings_print_no_policy(box, settings, cause):
    result = box.cli("config", "import", box.write("settings.json", settings))
    assert (result.returncode, result.stdout) == (125, "")
    assert cause in result.stderr
