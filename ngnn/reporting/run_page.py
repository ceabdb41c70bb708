"""Writes the `report.html` in a single run's folder."""

from pathlib import Path

from ngnn.output_folder import OutputFolder
from ngnn.reporting import html
from ngnn.reporting.boards import build_boards
from ngnn.reporting.document import Document
from ngnn.runs import records
from ngnn.settings.reports import ReportSettings

FILE = "report.html"


def write_run_page(folder: Path) -> Path:
    record = records.read(folder / records.RESULT_FILE)
    options = ReportSettings(title=f"{record.method} on {record.dataset.name}")
    document = Document(options, build_boards([record], [], options), [], {record.run_id: folder})
    OutputFolder(folder).write_text(FILE, html.page(document))
    return folder / FILE
