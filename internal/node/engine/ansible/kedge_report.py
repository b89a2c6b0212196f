"""Prints one line of JSON for each task, for Kedge to read."""

from __future__ import annotations

import json
import sys
import time
from typing import Any

from ansible.plugins.callback import CallbackBase

PREFIX = "kedge-report "


class CallbackModule(CallbackBase):
    CALLBACK_VERSION = 2.0
    CALLBACK_TYPE = "stdout"
    CALLBACK_NAME = "kedge_report"

    started = 0.0

    def v2_runner_on_start(self, host: Any, task: Any) -> None:
        self.started = time.monotonic()

    def v2_runner_on_ok(self, result: Any) -> None:
        self.report(result, "ok")

    def v2_runner_on_failed(self, result: Any, ignore_errors: bool = False) -> None:
        self.report(result, "ignored" if ignore_errors else "failed")

    def v2_runner_on_unreachable(self, result: Any) -> None:
        self.report(result, "failed")

    def v2_runner_on_skipped(self, result: Any) -> None:
        self.report(result, "skipped")

    def v2_playbook_on_stats(self, stats: Any) -> None:
        emit({"status": "done"})

    def report(self, result: Any, status: str) -> None:
        # The public names are those of ansible-core 2.19 and later.
        task, data = (result.task, result.result) if hasattr(result, "result") else (result._task, result._result)
        looped = task.loop is not None or task.loop_with
        items = [data] + (data.get("results", []) if looped else [])
        notable = [item for item in items if item is data or item.get("failed") or item.get("changed")]
        if status == "skipped" and all("skip_reason" in item or "skipped_reason" in item for item in items[1:] or items):
            status = "unwanted"  # by its condition, rather than by check mode

        changes: dict[str, Any] = {}
        for item in notable:
            if item.get("changed") and item.get("diff"):
                changes["diff"] = changes.get("diff", "") + self._get_diff(without_sources(item["diff"]))
            if item.get("changed") or status in ("failed", "ignored"):
                changes.update({key: item[key] for key in ("rc", "stdout", "stderr") if item.get(key)})
        emit({
            "task": task.get_name(),
            "module": task.action.rsplit(".", 1)[-1],
            "status": status,
            "changed": bool(data.get("changed")),
            "messages": [item.get("msg") or item.get("censored") or item.get("skip_reason") for item in notable],
            "changes": changes,
            "ms": round((time.monotonic() - self.started) * 1000, 3),
        })


def without_sources(diffs: Any) -> list[dict[str, Any]]:
    """Drops the temporary path of the new content, so that equal changes read the same on every machine."""
    listed = diffs if isinstance(diffs, list) else [diffs]
    return [{key: value for key, value in diff.items() if key != "after_header"} for diff in listed]


def emit(event: dict[str, Any]) -> None:
    sys.stdout.write("\n" + PREFIX + json.dumps(event, default=str) + "\n")
    sys.stdout.flush()
