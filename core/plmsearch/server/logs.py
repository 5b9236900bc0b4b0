"""This module formats a server's log as one JSON object to a line."""

import json
import logging
from datetime import UTC, datetime

from plmsearch.runtime.calls import CURRENT_CALL


class JsonFormatter(logging.Formatter):
    """A formatter that adds the service's name, the current call's id, and any `extra={"fields": {...}}`."""

    def __init__(self, service: str) -> None:
        super().__init__()
        self._service = service

    def format(self, record: logging.LogRecord) -> str:
        entry = {
            "time": datetime.fromtimestamp(record.created, UTC).isoformat(timespec="milliseconds"),
            "level": record.levelname.lower(),
            "service": self._service,
            "message": record.getMessage(),
        }
        request_id = CURRENT_CALL.get().id
        if request_id:
            entry["request_id"] = request_id
        return json.dumps(entry | getattr(record, "fields", {}))
