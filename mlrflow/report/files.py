"""Every file of a report, by its path within the output folder."""

from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any

from mlrflow.config import Project
from mlrflow.errors import ConfigError
from mlrflow.report import pages
from mlrflow.report.document import Page, Slugs
from mlrflow.report.formats import r_script, spreadsheets, templates
from mlrflow.report.tidy import tidy
from mlrflow.results import Results

Files = dict[str, bytes | Iterable[bytes]]


def render(results: Results) -> Files:
    project, options = results.project, results.project.config.report
    files: Files = {f"tables/{name}.csv": spreadsheets.table_csv(rows) for name, rows in tidy(results.stored).items()}
    slugs = Slugs()
    for name, model in results.models.items():
        if model.scores and options.row_level:
            files[f"tables/scores-{slugs(name)}.csv"] = spreadsheets.scores_csv(model.scores)
    if {"html", "markdown"} & set(options.formats):
        for folder, page in pages.web_pages(results).items():
            own = _web_files("report", page, project, results.stored)
            files |= {f"{folder}/{name}".removeprefix("/"): content for name, content in own.items()}
    if "latex" in options.formats:
        page = pages.paper(results)
        files["report.tex"] = templates.render("report.tex", _overrides(project), page=page, results=results.stored)
        files |= {f"figures/{name}.pdf": image for name, image in _images(page, "pdf").items()}
    if "docx" in options.formats:
        from mlrflow.report.formats import word

        page = pages.paper(results)
        files["report.docx"] = word.render(page, _images(page, "png"))
    return files | (r_script.render(results) if "r" in options.formats else {})


def render_html(results: Results) -> str:
    """The main page alone."""
    page = pages.web_pages(results)[""]
    return templates.render(
        "report.html", _overrides(results.project), page=page, images=_images(page, "svg"), results=results.stored
    ).decode()


def render_index(project: Project, periods: Mapping[str, Mapping[str, Any]]) -> dict[str, bytes]:
    """`periods` has each period's stored results."""
    return _web_files("index", pages.index_page(project, dict(sorted(periods.items()))), project, periods)


def _web_files(stem: str, page: Page, project: Project, stored: Mapping[str, Any]) -> dict[str, bytes]:
    formats, files = project.config.report.formats, {}
    extensions = [extension for name, extension in (("html", "html"), ("markdown", "md")) if name in formats]
    images = _images(page, "svg") if extensions else {}
    for extension in extensions:
        name = f"{stem}.{extension}"
        files[name] = templates.render(name, _overrides(project), page=page, images=images, results=stored)
    return files | {f"figures/{name}.svg": image for name, image in images.items() if "md" in extensions}


def _images(page: Page, file_format: str) -> dict[str, bytes]:
    if not page.figures:
        return {}
    from mlrflow.report.figures import canvas

    return canvas.render(page.figures, file_format)


def _overrides(project: Project) -> Path | None:
    if (name := project.config.report.templates) is None:
        return None
    if not (folder := (project.folder / name).resolve()).is_dir():
        with project.at("report", "templates"):
            raise ConfigError(f"there is no folder '{name}' beside the config.")
    return folder
