"""No report and no transcript holds a secret, even when scenarios fail."""

import re

from tests.mostra.running import HOST, host_on, kit, python

SECRET_VALUES = {"from-the-home-store", "s3cret-from-the-host", "kept-private-123", "k-0123456789"}
SCENARIOS = "home.privacy,ports.secrets,ports.addressing,remote.relay"


def test_no_secret_is_written(tmp_path):
    leaky = host_on(python("-m", "embedded_instance.faults", "instance-logs-secrets"))
    keep, reports = tmp_path / "keep", {kind: tmp_path / kind for kind in ("junit", "html", "markdown")}
    flags = [part for kind, path in reports.items() for part in (f"--{kind}", path)]

    done = kit("--host", leaky, "--only", SCENARIOS, "--json", "--keep", keep, *flags)

    # The instance's own files tell which link secrets, sessions and CSRF tokens there were.
    ledgers = b"".join(path.read_bytes() for path in keep.glob("*/files/**/*.sqlite*"))
    issued = {found.decode() for found in re.findall(rb'"(?:secret|csrf)": ?"(\w+)"', ledgers)}
    transcripts = [*keep.glob("*/transcript.jsonl"), *keep.glob("*/stderr.txt")]
    written = (
        done.stdout + done.stderr + "".join(path.read_text() for path in [*reports.values(), *transcripts])
    )
    assert done.returncode == 1
    assert len(issued) > 10
    assert "#t=[redacted]" in written
    assert "host.secret.read" in written
    assert [secret for secret in issued | SECRET_VALUES if secret in written] == []
    assert re.findall(r'(?:ticket|session|csrf|token)\\*"?[=:] ?\\*"?[0-9A-Z]{20}', written) == []


def test_a_note_that_quotes_a_shims_log_holds_no_secret():
    logs_requests = (
        'while read -r line; do case $line in *secret/set*) echo "got $line" >&3;; esac; echo "$line"; done'
    )
    done = kit("--host", f"exec 3>&1; {logs_requests} | {HOST}", "--only", "home.privacy", "--json")
    assert '"value":"[redacted]"' in done.stderr
    assert "kept-private-123" not in done.stdout + done.stderr
