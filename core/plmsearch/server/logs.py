"""A server's log: one JSON object a line."""

import json
import logging
from datetime import UTC, datetime

from plmsearch.runtime.calls import CURRENT_CALL


class JsonFormatter(logging.Formatter):
    def __init__(self, service: str) -> None:
        super().__init__()
        self._service = service

    def format(self, record: logging.LogRecord) -> str:
        line = {
            "time": datetime.fromtimestamp(record.created, UTC).isoformat(timespec="milliseconds"),
            "level": record.levelname.lower(),
            "service": self._service,
            "message": record.getMessage(),
        }
        call = {"request_id": request_id} if (request_id := CURRENT_CALL.get().id) else {}
        return json.dumps(line | call | getattr(record, "fields", {}))
