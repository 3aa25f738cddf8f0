"""The progress of a local job, shown just as the client shows that of a remote one."""

from dataclasses import asdict

from bao_client import display

from bao_service.jobs.progress import Progress


class Display(display.ProgressDisplay):
    """Shows a job's notes and progress on a console."""

    def progress(self, progress: Progress) -> None:
        self.show(asdict(progress))


def progress_line(progress: Progress) -> str:
    """Return all of a job's progress as one line."""
    return display.progress_line(asdict(progress))
