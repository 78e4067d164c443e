"""Messages to the user, on standard error."""

import logging
import sys


class _Handler(logging.Handler):
    def emit(self, record: logging.LogRecord) -> None:
        prefix = f"{record.levelname.lower()}: " if record.levelno >= logging.WARNING else ""
        # Looked up each time, as a progress bar redirects the stream while it shows.
        sys.stderr.write(f"{prefix}{self.format(record)}\n")
        sys.stderr.flush()


def configure_logging(level: int) -> None:
    logger = logging.getLogger("mathsnlp_bids")
    logger.handlers = [_Handler()]
    logger.setLevel(level)
